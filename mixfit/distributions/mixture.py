"""A univariate mixture of normal or Student t components."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import stats
lazy from scipy.optimize.elementwise import find_root

from mixfit.arrays import FloatArray, IntArray, as_vector, iterate_chunks, normalize_log_weights
from mixfit.distributions.families import MAX_ABSOLUTE_Z, ComponentFamily, get_family
from mixfit.distributions.normal_quantiles import solve_normal_quantiles
from mixfit.errors import MixfitError

WEIGHT_SUM_TOLERANCE = 1e-6  # accepts weights that were stored in single precision
QUANTILE_BRACKET_MARGIN = 1e-6  # relative to the magnitude of the bracket's ends
QUANTILE_TOLERANCE = 1e-16  # relative to the smallest scale
WEIGHT_ROUNDING_ERROR = 1e-15  # relative, in a sum of weights


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Mixture:
    """A univariate mixture of k normal components, or of k Student t components.

    `len(mixture)` is k. Two mixtures are equal if they have the same components in the same order.

    Parameters
    ----------
    weights : array_like of shape (k,)
        Non-negative mixing weights that sum to 1.
    means : array_like of shape (k,)
        The mean of each component.
    sds : array_like of shape (k,), optional
        The standard deviation of each component. Pass either `sds` or `scales`.
    scales : array_like of shape (k,), optional
        The scale of each component: its sd if normal, and sd * sqrt(1 - 2 / df) if Student t.
    df : float, optional
        The degrees of freedom, above 2, that Student t components share. By default the
        components are normal.

    Raises
    ------
    MixfitError
        If the arguments do not define a probability distribution.

    Examples
    --------
    >>> mixture = Mixture([0.5, 0.5], [-1, 1], [1, 1])
    >>> float(mixture.cdf(0))
    0.5
    >>> Mixture([1], [0], scales=[1], df=4).sds.round(3)
    array([1.414])
    """

    weights: FloatArray
    means: FloatArray
    scales: FloatArray
    df: float | None

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        sds: ArrayLike | None = None,
        *,
        scales: ArrayLike | None = None,
        df: float | None = None,
    ) -> None:
        weights = _validate_weights(weights)
        means = _validate_vector(means, "means", weights.size)
        df = _validate_df(df)
        if sds is not None and scales is None:
            scales = _validate_scales(sds, "sds", weights.size) / np.sqrt(get_family(df).variance)
        elif scales is not None and sds is None:
            scales = _validate_scales(scales, "scales", weights.size)
        else:
            raise MixfitError("Expected exactly one of sds and scales.", parameter="sds")
        vars(self).update(weights=weights, means=means, scales=scales, df=df)

    @staticmethod
    def build_unchecked(
        weights: FloatArray, means: FloatArray, scales: FloatArray, df: float | None = None
    ) -> Mixture:
        """Wrap computed arrays of shape (k,) without validating or copying them."""
        mixture = object.__new__(Mixture)
        vars(mixture).update(weights=weights, means=means, scales=scales, df=df)
        return mixture

    def __len__(self) -> int:
        return self.k

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mixture):
            return NotImplemented
        return (
            self.df == other.df
            and np.array_equal(self.weights, other.weights)
            and np.array_equal(self.means, other.means)
            and np.array_equal(self.scales, other.scales)
        )

    def __repr__(self) -> str:
        arguments = f"weights={self.weights.tolist()}, means={self.means.tolist()}"
        if self.df is None:
            return f"Mixture({arguments}, sds={self.sds.tolist()})"
        return f"Mixture({arguments}, scales={self.scales.tolist()}, df={self.df})"

    @property
    def k(self) -> int:
        """The number of components."""
        return self.means.size

    @property
    def component_family(self) -> ComponentFamily:
        """The distribution of a standardized component."""
        return get_family(self.df)

    @property
    def family(self) -> str:
        """The name of the component family: "normal" or "t"."""
        return self.component_family.name

    @property
    def sds(self) -> FloatArray:
        """The standard deviation of each component, with shape (k,)."""
        if self.df is None:
            return self.scales
        return self.scales * math.sqrt(self.component_family.variance)

    @property
    def mean(self) -> float:
        """The mean of the mixture."""
        return float(self.weights @ self.means)

    @property
    def sd(self) -> float:
        """The standard deviation of the mixture."""
        return math.sqrt(self.weights @ (self.sds**2 + (self.means - self.mean) ** 2))

    def pdf(self, x: ArrayLike) -> FloatArray:
        """Return the probability density at `x`, with the shape of `x`."""
        return np.exp(self.log_pdf(x))

    def log_pdf(self, x: ArrayLike) -> FloatArray:
        """Return the log of the probability density at `x`, with the shape of `x`."""
        values = np.asarray(x, dtype=np.float64)
        flat_values = values.ravel()
        log_densities = np.empty(values.size)
        for chunk in iterate_chunks(values.size):
            log_densities[chunk] = normalize_log_weights(
                self._compute_log_joint(flat_values[chunk])
            )
        return log_densities.reshape(values.shape)[()]

    def cdf(self, x: ArrayLike) -> FloatArray:
        """Return the probability of a value of at most `x`, with the shape of `x`."""
        values = np.asarray(x, dtype=np.float64)
        flat_values = values.ravel()
        probabilities = np.empty(values.size)
        for chunk in iterate_chunks(values.size):
            probabilities[chunk] = np.minimum(
                self.weights @ self.compute_component_cdfs(flat_values[chunk]), 1.0
            )
        return probabilities.reshape(values.shape)[()]

    def quantile(self, p: ArrayLike) -> FloatArray:
        """Return the inverse of `cdf` at the probabilities 0 < `p` < 1, with the shape of `p`."""
        probabilities = np.asarray(p, dtype=np.float64)
        flat_probabilities = probabilities.ravel()
        is_valid = (flat_probabilities > 0) & (flat_probabilities < 1)
        if not is_valid.all():
            raise MixfitError(
                f"Invalid quantile probability {flat_probabilities[~is_valid][0]:g}: "
                "expected a number between 0 and 1, such as 0.01.",
                parameter="p",
            )
        if self.df is None:
            with np.errstate(all="ignore"):  # overflow makes the solution inaccurate
                quantiles, is_accurate = solve_normal_quantiles(
                    self.weights, self.means, self.scales, flat_probabilities
                )
            if is_accurate.all():
                return quantiles.reshape(probabilities.shape)[()]
        return self._search_quantiles(flat_probabilities).reshape(probabilities.shape)[()]

    def _search_quantiles(self, probabilities: FloatArray) -> FloatArray:
        """Invert `cdf` at `probabilities` (m,) without derivatives, also in a gap or a far tail."""
        # The components' quantiles bracket the mixture's.
        z = self.component_family.compute_quantile(probabilities)
        component_quantiles = self.means[:, None] + self.scales[:, None] * z
        lower = component_quantiles.min(axis=0)
        upper = component_quantiles.max(axis=0)
        min_scale = float(self.scales.min())
        margin = min_scale + QUANTILE_BRACKET_MARGIN * np.maximum(np.abs(lower), np.abs(upper))
        root = find_root(
            self._compute_quantile_residual,
            (lower - margin, upper + margin),
            args=(probabilities,),
            tolerances={"xatol": QUANTILE_TOLERANCE * min_scale},
        )
        return np.asarray(root.x, dtype=np.float64)

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> FloatArray:
        """Return `n` independent draws. `seed` is passed to `numpy.random.default_rng`."""
        rng = np.random.default_rng(seed)
        return self.sample_components(
            rng.choice(self.k, size=n, p=self.weights / self.weights.sum()), rng
        )

    def to_scipy(self) -> Any:
        """Return the same distribution as a `scipy.stats.Mixture`.

        It adds SciPy's methods, such as `entropy`, `mode`, `moment` and `ccdf`.
        """
        family = self.component_family
        components = [
            family.to_scipy(mean, scale)
            for mean, scale in zip(self.means.tolist(), self.scales.tolist(), strict=True)
        ]
        return stats.Mixture(components, weights=self.weights / self.weights.sum())

    def compute_log_densities(self, values: FloatArray) -> FloatArray:
        """Return each component's unweighted log density at `values` (n,), with shape (k, n)."""
        z = self._standardize_values(values)
        log_densities = self.component_family.compute_log_density(np.square(z, out=z))
        log_densities -= np.log(self.scales)[:, None]
        return log_densities

    def compute_component_cdfs(self, values: FloatArray) -> FloatArray:
        """Return each component's CDF at `values` (n,), with shape (k, n)."""
        return self.component_family.compute_cdf(self._standardize_values(values))

    def compute_responsibilities(self, values: FloatArray) -> FloatArray:
        """Return each component's posterior probability given `values` (n,), with shape (k, n)."""
        responsibilities = self._compute_log_joint(values)
        normalize_log_weights(responsibilities)
        return responsibilities

    def sample_components(
        self, component_indices: IntArray, rng: np.random.Generator
    ) -> FloatArray:
        """Return one draw from each of the components at `component_indices` (n,)."""
        z = self.component_family.sample_values(component_indices.size, rng)
        return self.means[component_indices] + self.scales[component_indices] * z

    def select_components(self, indices: IntArray | slice) -> Mixture:
        """Return the components at `indices`, in that order. The weights are not renormalized."""
        return Mixture.build_unchecked(
            self.weights[indices], self.means[indices], self.scales[indices], self.df
        )

    def replace_weights(self, weights: FloatArray) -> Mixture:
        """Return the same components with other `weights` (k,), which are not validated."""
        return Mixture.build_unchecked(weights, self.means, self.scales, self.df)

    def replace_means(self, means: FloatArray) -> Mixture:
        """Return the same components with other `means` (k,), which are not validated."""
        return Mixture.build_unchecked(self.weights, means, self.scales, self.df)

    def apply_affine_transform(self, shift: float, factor: float) -> Mixture:
        """Return the distribution of `shift` + `factor` * X."""
        return Mixture.build_unchecked(
            self.weights, shift + factor * self.means, abs(factor) * self.scales, self.df
        )

    def to_normal_mixture(self) -> Mixture:
        """Return a normal mixture, in which each t component is a run of concentric normals."""
        if self.df is None:
            return self
        nodes = self.component_family.to_scale_mixture()
        return Mixture.build_unchecked(
            weights=np.outer(self.weights, nodes.weights).ravel(),
            means=self.means.repeat(nodes.weights.size),
            scales=np.outer(self.scales, nodes.sds).ravel(),
        )

    def _standardize_values(self, values: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            z = (values - self.means[:, None]) / self.scales[:, None]
        return np.clip(z, -MAX_ABSOLUTE_Z, MAX_ABSOLUTE_Z, out=z)

    def _compute_log_joint(self, values: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return self.compute_log_densities(values) + np.log(self.weights)[:, None]

    def _compute_quantile_residual(self, x: FloatArray, p: FloatArray) -> FloatArray:
        """Return a function with the sign of cdf(`x`) - `p` that is zero only at the quantile.

        In a far tail or a gap between components, cdf(x) - p rounds to zero over a wide interval.
        It equals (the weight of the components centered below x) - p, plus or minus one tail
        probability for each component. This returns the log of the ratio of the positive terms
        of that sum to the negative ones, which does not underflow.
        """
        z = self._standardize_values(x)
        is_below = z > 0
        weight_excess = np.where(
            p <= 0.5, self.weights @ is_below - p, (1 - p) - self.weights @ ~is_below
        )
        weight_excess[np.abs(weight_excess) < WEIGHT_ROUNDING_ERROR * np.minimum(p, 1 - p)] = 0.0
        with np.errstate(divide="ignore"):
            log_tails = self.component_family.compute_log_cdf(-np.abs(z))
            log_tails += np.log(self.weights)[:, None]
            log_terms = np.vstack([log_tails, np.log(np.abs(weight_excess))])
        is_positive = np.vstack([~is_below, weight_excess > 0])
        log_positive = np.logaddexp.reduce(np.where(is_positive, log_terms, -np.inf))
        log_negative = np.logaddexp.reduce(np.where(is_positive, -np.inf, log_terms))
        return np.asarray(np.clip(log_positive - log_negative, -MAX_ABSOLUTE_Z, MAX_ABSOLUTE_Z))


def _validate_vector(values: ArrayLike, parameter: str, k: int | None = None) -> FloatArray:
    """Return a copy of `values` as a finite vector, of length `k` if that is given."""
    vector = as_vector(values, parameter).copy()
    if k is not None and vector.size != k:
        raise MixfitError(
            f"Invalid {parameter} of length {vector.size}: expected {k}, the length of weights.",
            parameter=parameter,
        )
    if not np.isfinite(vector).all():
        raise MixfitError(
            f"Invalid {parameter} {vector}: expected finite numbers.", parameter=parameter
        )
    return vector


def _validate_weights(weights: ArrayLike) -> FloatArray:
    vector = _validate_vector(weights, "weights")
    if (vector < 0).any():
        raise MixfitError(f"Invalid weights {vector}: expected numbers >= 0.", parameter="weights")
    if abs(vector.sum() - 1) > WEIGHT_SUM_TOLERANCE:
        raise MixfitError(
            f"Invalid weights {vector}: they sum to {vector.sum():.9g}, expected 1. "
            "Divide them by their sum.",
            parameter="weights",
        )
    return vector


def _validate_scales(scales: ArrayLike, parameter: str, k: int) -> FloatArray:
    vector = _validate_vector(scales, parameter, k)
    if (vector <= 0).any():
        raise MixfitError(
            f"Invalid {parameter} {vector}: expected numbers > 0.", parameter=parameter
        )
    return vector


def _validate_df(df: object) -> float | None:
    if df is None:
        return None
    if not (isinstance(df, Real) and 2 < float(df) < math.inf):
        raise MixfitError(
            f"Invalid df {df!r}: expected a finite number > 2, or None for normal components.",
            parameter="df",
        )
    return float(df)
