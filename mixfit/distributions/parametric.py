"""The textbook families that are not mixtures, in coordinates that suit Newton's method.

A member is a location, a scale and unconstrained shape coordinates. The location and the scale
describe the center of the density at every shape. SciPy's `loc` and `scale` diverge as a skewed
family approaches one of its limits, which leaves a curved ridge in the likelihood.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, override

import numpy as np
from scipy import special

from mixfit.arrays import FloatArray

type ShapeCoordinates = Sequence[Any]  # scalars, or arrays that broadcast against z

MAX_ASYMMETRY = 9.0  # the density is then within exp(-18) of its one-sided limit
NIG_CDF_NODE_COUNT = 16_001
NIG_MIN_EXPONENT = (
    -700.0
)  # the CDF is integrated over the range where the density exceeds exp(this)
MIN_STIRLING_SHAPE = 1e4


class ParametricFamily(ABC):
    """A location-scale family. Methods take z = (value - location) / scale."""

    shape_bounds: ClassVar[tuple[tuple[float, float], ...]] = ()
    shape_starts: ClassVar[tuple[tuple[float, ...], ...]] = ((),)

    @abstractmethod
    def compute_log_density(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        """Return the log density of `z` under `shape`."""

    @abstractmethod
    def compute_cdf(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        """Return the CDF of `z` under a scalar `shape`."""

    @abstractmethod
    def to_scipy_parameters(self, shape: ShapeCoordinates) -> dict[str, float]:
        """Return the keywords of the `scipy.stats` distribution of z under a scalar `shape`."""

    def reflect_shape(self, shape: ShapeCoordinates) -> ShapeCoordinates:
        """Return the shape of -z, where z has `shape`."""
        return shape


class StudentFamily(ParametricFamily):
    """`scipy.stats.t`. The shape is log(df); unlike a mixture's df, it may be below 2."""

    shape_bounds = ((math.log(0.1), math.log(1e8)),)
    shape_starts = ((0.5,), (3.0,))

    @override
    def compute_log_density(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        df = np.exp(shape[0])
        log_normalizer = np.log(special.poch(df / 2, 0.5) / np.sqrt(np.pi * df))
        return np.asarray(log_normalizer - (df + 1) / 2 * np.log1p(z * z / df))

    @override
    def compute_cdf(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        return np.asarray(special.stdtr(math.exp(shape[0]), z))

    @override
    def to_scipy_parameters(self, shape: ShapeCoordinates) -> dict[str, float]:
        return {"df": math.exp(shape[0]), "loc": 0.0, "scale": 1.0}


class LaplaceFamily(ParametricFamily):
    """`scipy.stats.laplace`."""

    @override
    def compute_log_density(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        return np.asarray(-np.abs(z) - math.log(2))

    @override
    def compute_cdf(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        tails = np.exp(-np.abs(z)) / 2
        return np.asarray(np.where(z < 0, tails, 1 - tails))

    @override
    def to_scipy_parameters(self, shape: ShapeCoordinates) -> dict[str, float]:
        return {"loc": 0.0, "scale": 1.0}


class GeneralizedErrorFamily(ParametricFamily):
    """`scipy.stats.gennorm`. The shape is log(beta), and the scale the mean absolute deviation."""

    shape_bounds = ((math.log(0.1), math.log(1e9)),)
    shape_starts = ((0.0,), (1.0,))

    @override
    def compute_log_density(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        beta = np.exp(shape[0])
        width = self._compute_width(beta)
        log_normalizer = -np.log(2 * width) - special.gammaln(1 + 1 / beta)
        return np.asarray(log_normalizer - np.abs(z / width) ** beta)

    @override
    def compute_cdf(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        beta = math.exp(shape[0])
        distances = np.abs(z) / self._compute_width(beta)
        powers = distances**beta
        # Where the power underflows, the density is flat.
        central_tails = 1 - distances / math.gamma(1 + 1 / beta)
        tails = np.where(powers < 1e-100, central_tails, special.gammaincc(1 / beta, powers)) / 2
        return np.asarray(np.where(z < 0, tails, 1 - tails))

    @override
    def to_scipy_parameters(self, shape: ShapeCoordinates) -> dict[str, float]:
        beta = math.exp(shape[0])
        return {"beta": beta, "loc": 0.0, "scale": float(self._compute_width(beta))}

    def _compute_width(self, beta: Any) -> Any:
        return np.exp(special.gammaln(1 / beta) - special.gammaln(2 / beta))


class _HyperbolicFamily(ParametricFamily):
    """A family with a simple density of the angle u = arsinh(sinh(center) + z / width)."""

    @abstractmethod
    def _get_center_and_width(self, shape: ShapeCoordinates) -> tuple[Any, Any]: ...

    @abstractmethod
    def _compute_angle_log_density(self, angles: FloatArray, shape: ShapeCoordinates) -> Any: ...

    @override
    def compute_log_density(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        center, width = self._get_center_and_width(shape)
        sines = np.sinh(center) + z / width
        log_jacobians = -0.5 * np.log1p(sines * sines) - np.log(width)
        return np.asarray(self._compute_angle_log_density(np.arcsinh(sines), shape) + log_jacobians)

    @override
    def reflect_shape(self, shape: ShapeCoordinates) -> ShapeCoordinates:
        return shape[0], -shape[1]

    def _compute_angles(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        center, width = self._get_center_and_width(shape)
        return np.asarray(np.arcsinh(np.sinh(center) + z / width))

    def _get_location_and_scale(self, shape: ShapeCoordinates) -> dict[str, float]:
        center, width = self._get_center_and_width(shape)
        return {"loc": float(-width * np.sinh(center)), "scale": float(width)}


class JohnsonSuFamily(_HyperbolicFamily):
    """`scipy.stats.johnsonsu`. The shape is (log(b), -a / b), and the location the median."""

    shape_bounds = ((math.log(0.05), math.log(1e5)), (-MAX_ASYMMETRY, MAX_ASYMMETRY))
    shape_starts = ((0.3, 0.0), (1.5, 1.5), (1.5, -1.5))

    @override
    def _get_center_and_width(self, shape: ShapeCoordinates) -> tuple[Any, Any]:
        return shape[1], np.exp(shape[0]) / np.cosh(shape[1])

    @override
    def _compute_angle_log_density(self, angles: FloatArray, shape: ShapeCoordinates) -> Any:
        scores = np.exp(shape[0]) * (angles - shape[1])
        return shape[0] - 0.5 * math.log(2 * math.pi) - 0.5 * scores * scores

    @override
    def compute_cdf(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        scores = math.exp(shape[0]) * (self._compute_angles(z, shape) - shape[1])
        return np.asarray(special.ndtr(scores))

    @override
    def to_scipy_parameters(self, shape: ShapeCoordinates) -> dict[str, float]:
        b = math.exp(shape[0])
        return {"a": -b * shape[1], "b": b} | self._get_location_and_scale(shape)


class NormalInverseGaussianFamily(_HyperbolicFamily):
    """`scipy.stats.norminvgauss`. The location is the mean, and the scale the sd.

    The shape is (log(sqrt(a² - b²)), artanh(b / a)).
    """

    shape_bounds = ((math.log(1e-8), math.log(1e8)), (-MAX_ASYMMETRY, MAX_ASYMMETRY))
    shape_starts = ((0.0, 0.0), (3.0, 1.5), (3.0, -1.5))

    @override
    def _get_center_and_width(self, shape: ShapeCoordinates) -> tuple[Any, Any]:
        return shape[1], np.exp(shape[0] / 2) / np.cosh(shape[1])

    @override
    def _compute_angle_log_density(self, angles: FloatArray, shape: ShapeCoordinates) -> Any:
        steepness = np.exp(shape[0])
        a = steepness * np.cosh(shape[1])
        exponents = -2 * steepness * np.sinh((angles - shape[1]) / 2) ** 2
        return np.log(a / np.pi * special.k1e(a * np.cosh(angles))) + exponents

    @override
    def compute_cdf(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        radius = 2 * math.asinh(math.sqrt(-NIG_MIN_EXPONENT / 2 / math.exp(shape[0])))
        nodes = shape[1] + np.linspace(-radius, radius, NIG_CDF_NODE_COUNT)
        masses = np.exp(self._compute_angle_log_density((nodes[1:] + nodes[:-1]) / 2, shape))
        probabilities = np.cumulative_sum(masses, include_initial=True) / masses.sum()
        return np.asarray(np.interp(self._compute_angles(z, shape), nodes, probabilities))

    @override
    def to_scipy_parameters(self, shape: ShapeCoordinates) -> dict[str, float]:
        steepness = math.exp(shape[0])
        parameters = {"a": steepness * math.cosh(shape[1]), "b": steepness * math.sinh(shape[1])}
        return parameters | self._get_location_and_scale(shape)


class SkewStudentFamily(_HyperbolicFamily):
    """Jones and Faddy's skew t, `scipy.stats.jf_skew_t`.

    The shape is (log(a), log(b)), and the location the mode.
    """

    shape_bounds = ((math.log(0.05), math.log(1e5)),) * 2
    shape_starts = ((0.7, 0.7), (4.0, 1.5), (1.5, 4.0))

    @override
    def _get_center_and_width(self, shape: ShapeCoordinates) -> tuple[Any, Any]:
        left = np.exp(shape[0]) + 0.5
        right = np.exp(shape[1]) + 0.5
        center = 0.5 * np.log(left / right)
        return center, 2 * np.sqrt(left * right / (left + right)) / np.cosh(center)

    @override
    def _compute_angle_log_density(self, angles: FloatArray, shape: ShapeCoordinates) -> Any:
        a = np.exp(shape[0])
        b = np.exp(shape[1])
        # The logistic function of 2u has a beta distribution.
        exponents = 2 * np.minimum(a * angles, -b * angles)
        exponents -= (a + b) * np.log1p(np.exp(-2 * np.abs(angles)))
        return exponents + math.log(2) - special.betaln(a, b)

    @override
    def compute_cdf(self, z: FloatArray, shape: ShapeCoordinates) -> FloatArray:
        fractions = np.asarray(special.expit(2 * self._compute_angles(z, shape)), np.float64)
        return np.asarray(special.betainc(math.exp(shape[0]), math.exp(shape[1]), fractions))

    @override
    def reflect_shape(self, shape: ShapeCoordinates) -> ShapeCoordinates:
        return shape[1], shape[0]

    @override
    def to_scipy_parameters(self, shape: ShapeCoordinates) -> dict[str, float]:
        a = math.exp(shape[0])
        b = math.exp(shape[1])
        parameters = {"a": a, "b": b} | self._get_location_and_scale(shape)
        parameters["scale"] /= math.sqrt(a + b)
        return parameters


class ParametricDensity(NamedTuple):
    """One member of `family`."""

    family: ParametricFamily
    location: float
    scale: float
    shape: tuple[float, ...] = ()

    @property
    def scipy_parameters(self) -> dict[str, float]:
        """The keywords of the equivalent `scipy.stats` distribution."""
        parameters = self.family.to_scipy_parameters(self.shape)
        parameters["loc"] = self.location + self.scale * parameters["loc"]
        parameters["scale"] *= self.scale
        return parameters

    @np.errstate(over="ignore", divide="ignore")
    def log_pdf(self, values: FloatArray) -> FloatArray:
        z = (values - self.location) / self.scale
        return self.family.compute_log_density(z, self.shape) - math.log(self.scale)

    @np.errstate(over="ignore")
    def cdf(self, values: FloatArray) -> FloatArray:
        return self.family.compute_cdf((values - self.location) / self.scale, self.shape)

    @np.errstate(over="ignore")
    def sf(self, values: FloatArray) -> FloatArray:
        z = (self.location - values) / self.scale
        return self.family.compute_cdf(z, self.family.reflect_shape(self.shape))


class GammaDensity(NamedTuple):
    """The gamma distribution on the positive numbers, with `shape` and `mean`."""

    shape: float
    mean: float

    @property
    def scipy_parameters(self) -> dict[str, float]:
        """The keywords of `scipy.stats.gamma`."""
        return {"a": self.shape, "loc": 0.0, "scale": self.mean / self.shape}

    def log_pdf(self, values: FloatArray) -> FloatArray:
        shape = self.shape
        if shape < MIN_STIRLING_SHAPE:
            log_normalizer = shape * (math.log(shape) - 1) - math.lgamma(shape)
        else:
            log_normalizer = 0.5 * math.log(shape / (2 * math.pi)) - 1 / (12 * shape)
        ratios = np.where(values > 0, values / self.mean, 1.0)
        log_ratios = np.log(ratios)
        log_densities = log_normalizer + shape * (log_ratios - (ratios - 1)) - log_ratios
        return np.where(values > 0, log_densities - math.log(self.mean), -np.inf)

    def cdf(self, values: FloatArray) -> FloatArray:
        return np.asarray(special.gammainc(self.shape, self.shape * values.clip(0) / self.mean))

    def sf(self, values: FloatArray) -> FloatArray:
        return np.asarray(special.gammaincc(self.shape, self.shape * values.clip(0) / self.mean))
