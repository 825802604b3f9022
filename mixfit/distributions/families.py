"""The location-scale families of mixture components: normal and Student t.

A family describes its standard member, which has location 0 and scale 1. Arguments are therefore
standardized: `z` is (x - mean) / scale, `squared_distances` is z² or the squared Mahalanobis
distance, and `half_squares` is z² / 2.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, override

import numpy as np
lazy from scipy import stats
lazy from scipy.special import (
    chdtr,
    digamma,
    fdtr,
    gammaincinv,
    gammaln,
    log_ndtr,
    ndtr,
    ndtri,
    stdtr,
    stdtrit,
)

from mixfit.arrays import FloatArray

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
MAX_ABSOLUTE_Z = 1e150  # the square of a larger z overflows float64
MIN_CDF = 1e-308  # near the smallest normal float64; keeps a log CDF finite

# The discretization of a t as a scale mixture of normals. With these values, its quantiles agree
# with those of the t to 1% out to a probability of 0.999.
SCALE_NODE_COUNT = 11
TAIL_NODE_COUNT = 60  # further nodes, which are merged into the widest one
HIGH_PRECISION_TAIL_PROBABILITY = 2e-3  # of a precision above that of the narrowest node
LOW_PRECISION_TAIL_PROBABILITY = 4e-4  # of a precision below that of the widest node


class NormalScaleMixture(NamedTuple):
    """Zero-mean normals, narrowest first, whose mixture approximates a standard distribution."""

    weights: FloatArray
    sds: FloatArray


class ComponentFamily(ABC):
    """The distribution of one standardized component, in one or several dimensions."""

    __slots__ = ()

    name: ClassVar[str]  # the value of `--family` and of the JSON field `family`
    shape_parameter_count: ClassVar[int]  # parameters that all components share

    @property
    @abstractmethod
    def variance(self) -> float | FloatArray:
        """The variance of the standard member, which converts a squared scale to a variance."""

    @abstractmethod
    def compute_log_normalizer(self, dimension: int = 1) -> float | FloatArray:
        """Return the log density at the origin of a space of `dimension` dimensions."""

    @abstractmethod
    def compute_log_kernel(self, squared_distances: FloatArray, dimension: int = 1) -> FloatArray:
        """Return the log density minus its normalizer. Overwrites `squared_distances`."""

    def compute_log_density(self, squared_distances: FloatArray, dimension: int = 1) -> FloatArray:
        """Return the log density in `dimension` dimensions. Overwrites `squared_distances`."""
        log_densities = self.compute_log_kernel(squared_distances, dimension)
        log_densities += self.compute_log_normalizer(dimension)
        return log_densities

    @abstractmethod
    def compute_offset_log_density(
        self, half_squares: FloatArray, log_offsets: FloatArray
    ) -> FloatArray:
        """Return the univariate log density plus `log_offsets`, in the dtype of `half_squares`.

        This is the E step's form of `compute_log_density`. It adds `log_offsets` (..., k, 1) to
        the normalizer first, which saves a pass over `half_squares` (..., k, n).
        """

    @abstractmethod
    def compute_precision_weights(self, half_squares: FloatArray, dimension: int = 1) -> FloatArray:
        """Return the posterior mean of each observation's latent precision: its M step weight."""

    @abstractmethod
    def compute_cdf(self, z: FloatArray) -> FloatArray:
        """Return the univariate CDF at `z`."""

    @abstractmethod
    def compute_log_cdf(self, z: FloatArray) -> FloatArray:
        """Return the log of the univariate CDF at `z`."""

    @abstractmethod
    def compute_distance_cdf(self, squared_distances: FloatArray, dimension: int) -> FloatArray:
        """Return the CDF of the squared Mahalanobis distance in `dimension` dimensions."""

    @abstractmethod
    def compute_quantile(self, probabilities: FloatArray) -> FloatArray:
        """Return the univariate quantiles at `probabilities`."""

    @abstractmethod
    def sample_values(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Return independent univariate draws, with shape (count,)."""

    @abstractmethod
    def sample_vectors(self, count: int, dimension: int, rng: np.random.Generator) -> FloatArray:
        """Return independent spherical draws, with shape (count, dimension)."""

    @abstractmethod
    def to_scale_mixture(self) -> NormalScaleMixture:
        """Return the standard member as a finite scale mixture of normals."""

    @abstractmethod
    def to_scipy(self, mean: float, scale: float) -> Any:
        """Return the member with this `mean` and `scale` as a `scipy.stats` random variable."""

    def count_parameters(self, k: int, dimension: int = 1, *, equal_variance: bool = False) -> int:
        """Return the number of free parameters of a mixture of `k` components.

        With `equal_variance`, the components share one scale or scale matrix.
        """
        matrix_count = 1 if equal_variance else k
        scale_count = matrix_count * dimension * (dimension + 1) // 2
        return (k - 1) + k * dimension + scale_count + self.shape_parameter_count


class NormalFamily(ComponentFamily):
    """The standard normal distribution."""

    __slots__ = ()

    name = "normal"
    shape_parameter_count = 0

    @property
    @override
    def variance(self) -> float:
        return 1.0

    @override
    def compute_log_normalizer(self, dimension: int = 1) -> float:
        return -dimension * LOG_SQRT_2PI

    @override
    def compute_log_kernel(self, squared_distances: FloatArray, dimension: int = 1) -> FloatArray:
        squared_distances *= -0.5
        return squared_distances

    @override
    def compute_offset_log_density(
        self, half_squares: FloatArray, log_offsets: FloatArray
    ) -> FloatArray:
        return (log_offsets - LOG_SQRT_2PI).astype(half_squares.dtype, copy=False) - half_squares

    @override
    def compute_precision_weights(self, half_squares: FloatArray, dimension: int = 1) -> FloatArray:
        return np.ones_like(half_squares)

    @override
    def compute_cdf(self, z: FloatArray) -> FloatArray:
        return np.asarray(ndtr(z))

    @override
    def compute_log_cdf(self, z: FloatArray) -> FloatArray:
        return np.asarray(log_ndtr(z))

    @override
    def compute_distance_cdf(self, squared_distances: FloatArray, dimension: int) -> FloatArray:
        return np.asarray(chdtr(dimension, squared_distances))

    @override
    def compute_quantile(self, probabilities: FloatArray) -> FloatArray:
        return np.asarray(ndtri(probabilities))

    @override
    def sample_values(self, count: int, rng: np.random.Generator) -> FloatArray:
        return rng.standard_normal(count)

    @override
    def sample_vectors(self, count: int, dimension: int, rng: np.random.Generator) -> FloatArray:
        return rng.standard_normal((count, dimension))

    @override
    def to_scale_mixture(self) -> NormalScaleMixture:
        return NormalScaleMixture(weights=np.ones(1), sds=np.ones(1))

    @override
    def to_scipy(self, mean: float, scale: float) -> Any:
        return stats.Normal(mu=mean, sigma=scale)


class StudentTFamily(ComponentFamily):
    """The standard Student t distribution with `df` > 2 degrees of freedom.

    For a batch of mixtures, `df` is an array that broadcasts against the other arguments.
    Sampling and the conversions need a scalar.
    """

    __slots__ = ("df",)

    name = "t"
    shape_parameter_count = 1

    def __init__(self, df: float | FloatArray) -> None:
        self.df: FloatArray = np.asarray(df)

    @property
    @override
    def variance(self) -> FloatArray:
        return self.df / (self.df - 2)

    def compute_kernel_exponent(self, dimension: int = 1) -> FloatArray:
        """Return the power of (1 + squared distance / df) in the density."""
        return -(self.df + dimension) / 2

    @override
    def compute_log_normalizer(self, dimension: int = 1) -> FloatArray:
        half_dimension = dimension / 2
        log_gamma_ratio = gammaln(self.df / 2 + half_dimension) - gammaln(self.df / 2)
        return np.asarray(log_gamma_ratio - half_dimension * np.log(np.pi * self.df))

    @override
    def compute_log_kernel(self, squared_distances: FloatArray, dimension: int = 1) -> FloatArray:
        squared_distances /= self.df
        log_kernel = np.log1p(squared_distances, out=squared_distances)
        log_kernel *= self.compute_kernel_exponent(dimension)
        return log_kernel

    @override
    def compute_offset_log_density(
        self, half_squares: FloatArray, log_offsets: FloatArray
    ) -> FloatArray:
        dtype = half_squares.dtype
        df = self.df.astype(dtype, copy=False)
        # log is faster than log1p, and a sum of log densities needs only absolute accuracy.
        log_densities = half_squares * (2 / df)
        log_densities += 1
        np.log(log_densities, out=log_densities)
        log_densities *= -(df + 1) / 2
        log_densities += (log_offsets + self.compute_log_normalizer()).astype(dtype, copy=False)
        return log_densities

    @override
    def compute_precision_weights(self, half_squares: FloatArray, dimension: int = 1) -> FloatArray:
        half_df = self.df.astype(half_squares.dtype, copy=False) / 2
        return (half_df + dimension / 2) / (half_df + half_squares)

    def compute_df_scores(self, half_squares: FloatArray) -> FloatArray:
        """Return the derivative of the univariate log density with respect to log(df)."""
        half_df = self.df / 2
        normalizer_score = half_df * (digamma(half_df + 0.5) - digamma(half_df)) - 0.5
        return np.asarray(
            normalizer_score
            - half_df * np.log1p(half_squares / half_df)
            + self.compute_precision_weights(half_squares) * half_squares
        )

    @override
    def compute_cdf(self, z: FloatArray) -> FloatArray:
        return np.asarray(stdtr(self.df, z))

    @override
    def compute_log_cdf(self, z: FloatArray) -> FloatArray:
        return np.log(np.maximum(self.compute_cdf(z), MIN_CDF))

    @override
    def compute_distance_cdf(self, squared_distances: FloatArray, dimension: int) -> FloatArray:
        return np.asarray(fdtr(dimension, self.df, squared_distances / dimension))

    @override
    def compute_quantile(self, probabilities: FloatArray) -> FloatArray:
        return np.asarray(stdtrit(self.df, probabilities)).clip(-MAX_ABSOLUTE_Z, MAX_ABSOLUTE_Z)

    @override
    def sample_values(self, count: int, rng: np.random.Generator) -> FloatArray:
        return rng.standard_t(float(self.df), count)

    @override
    def sample_vectors(self, count: int, dimension: int, rng: np.random.Generator) -> FloatArray:
        vectors = rng.standard_normal((count, dimension))
        vectors *= np.sqrt(self.df / rng.chisquare(float(self.df), (count, 1)))
        return vectors

    @override
    def to_scale_mixture(self) -> NormalScaleMixture:
        """Discretize the gamma-distributed precision by the trapezoidal rule in its logarithm.

        Truncating the low-precision tail keeps E[exp(X)], and so an expected price, finite.
        """
        shape = float(self.df) / 2
        probabilities = [1 - HIGH_PRECISION_TAIL_PROBABILITY, LOW_PRECISION_TAIL_PROBABILITY]
        log_upper, log_lower = np.log(gammaincinv(shape, probabilities))
        last_node = SCALE_NODE_COUNT - 1
        spacing = (log_lower - log_upper) / last_node
        log_nodes = log_upper + spacing * np.arange(SCALE_NODE_COUNT + TAIL_NODE_COUNT)
        weights = np.exp(shape * log_nodes - np.exp(log_nodes) - gammaln(shape))
        weights /= weights.sum()
        sds = np.sqrt(shape) * np.exp(-log_nodes / 2)
        # The merged node preserves the mean absolute value, and so the expected shortfall.
        tail_weight = weights[last_node:].sum()
        tail_sd = weights[last_node:] @ sds[last_node:] / tail_weight
        return NormalScaleMixture(
            weights=np.append(weights[:last_node], tail_weight),
            sds=np.append(sds[:last_node], tail_sd),
        )

    @override
    def to_scipy(self, mean: float, scale: float) -> Any:
        return scale * stats.make_distribution(stats.t)(df=float(self.df)) + mean


NORMAL_FAMILY = NormalFamily()


def get_family(df: float | FloatArray | None) -> ComponentFamily:
    """Return the Student t family with `df` degrees of freedom, or the normal if `df` is None."""
    return NORMAL_FAMILY if df is None else StudentTFamily(df)
