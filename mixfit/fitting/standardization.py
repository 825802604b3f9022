"""Validation, sorting and standardization of a sample, which make a fit independent of units."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from mixfit.arrays import FloatArray, IntArray, as_vector
from mixfit.distributions.batch import FitConstraints, MixtureBatch
from mixfit.distributions.families import NORMAL_FAMILY
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError
from mixfit.fitting.quadrature import WeightedPoints, compress_points
from mixfit.limits import MAX_ABSOLUTE_VALUE

FINE_GRID_BIN_COUNT = 1024
GRID_REFINEMENT_FACTOR = 6  # the ratio of the bin counts of successive grids
MIN_POINTS_PER_BIN = 6  # with fewer, compression to two nodes saves too little

MAX_STANDARDIZED_VALUE = 1e30  # keeps fourth powers finite
MIN_INITIAL_WEIGHT = 1e-100  # keeps the log weights of a given start finite
MIN_RELATIVE_WEIGHT = 1e-16  # of the largest; less is lost in the rounding of the total

# The sd floor is this fraction of the narrowest interval that holds 1 / 16 of the distinct values.
SD_FLOOR_WIDTH_DIVISOR = 100
SD_FLOOR_INTERVAL_DIVISOR = 16
TICK_SUBSAMPLE_SIZE = 2048
# Differences of rounded prices repeat only to within this fraction of the central range.
RELATIVE_TIE_TOLERANCE = 1e-10


@dataclass(frozen=True)
class StandardizedSample:
    """One series, sorted and standardized.

    Attributes
    ----------
    points : WeightedPoints
        (value - center) / scale, with weights that sum to the effective sample size.
    center, scale : float
        The median, and a power of two near the width of the central 75% of the values.
    total_weight : float
        The sum of the original weights, or the number of values if there are no weights.
    min_sd : float
        The lower bound on every scale, in standardized units.
    negligible_points : WeightedPoints or None
        Points whose weights are too small to affect the fit. If they are outliers, they can still
        affect the log-likelihood.
    """

    points: WeightedPoints
    center: float
    scale: float
    total_weight: float
    min_sd: float
    negligible_points: WeightedPoints | None = None

    @cached_property
    def sample_size(self) -> float:
        """The effective number of observations."""
        return self.points.total_weight

    @property
    def unstandardized_min_sd(self) -> float:
        """`min_sd` in the original units."""
        return self.min_sd * self.scale

    @cached_property
    def fine_grid(self) -> WeightedPoints:
        """The first quadrature grid of a final optimization. A small sample is its own grid."""
        if self.points.values.size <= MIN_POINTS_PER_BIN * FINE_GRID_BIN_COUNT:
            return self.points
        # Quadrature preserves the moments that it uses, so this saves a pass over the points.
        return compress_points(self._verification_grid, FINE_GRID_BIN_COUNT)

    @cached_property
    def _verification_grid(self) -> WeightedPoints:
        return self._build_grid(GRID_REFINEMENT_FACTOR * FINE_GRID_BIN_COUNT)

    def iterate_grids(self) -> Iterator[WeightedPoints]:
        """Yield successively finer quadrature grids, and finally the points themselves."""
        if self.fine_grid is not self.points:
            yield self.fine_grid
        grid = self._verification_grid
        bin_count = GRID_REFINEMENT_FACTOR * FINE_GRID_BIN_COUNT
        while grid is not self.points:
            yield grid
            bin_count *= GRID_REFINEMENT_FACTOR
            grid = self._build_grid(bin_count)
        yield grid

    def count_parameters(self, k: int, equal_variance: bool) -> int:
        """Return the number of free parameters of a mixture of `k` normal components."""
        return NORMAL_FAMILY.count_parameters(k, equal_variance=equal_variance)

    def get_constraints(self, equal_variance: bool) -> FitConstraints:
        """Return the constraints on a fit to this sample, with scales tied if `equal_variance`."""
        return FitConstraints(
            sample_size=self.sample_size, min_sd=self.min_sd, equal_variance=equal_variance
        )

    def standardize_values(self, values: ArrayLike) -> FloatArray:
        """Convert `values` to standardized units, clipped to `MAX_STANDARDIZED_VALUE`."""
        limit = MAX_STANDARDIZED_VALUE * self.scale
        deviations = np.asarray(values, dtype=np.float64) - self.center
        return np.asarray(np.clip(deviations, -limit, limit) / self.scale)

    def standardize_mixture(self, mixture: Mixture) -> MixtureBatch:
        """Convert `mixture` to standardized units, clipped to a valid start for an optimizer."""
        weights, means, scales, df = MixtureBatch.from_mixture(mixture)
        scales = np.clip(scales, self.unstandardized_min_sd, MAX_STANDARDIZED_VALUE * self.scale)
        return MixtureBatch(
            weights=np.maximum(weights, MIN_INITIAL_WEIGHT),
            means=self.standardize_values(means),
            scales=scales / self.scale,
            df=df,
        )

    def unstandardize_mixture(self, parameters: MixtureBatch) -> Mixture:
        """Convert the standardized `parameters` of one mixture to the original units."""
        return parameters.to_mixture().apply_affine_transform(self.center, self.scale)

    def unstandardize_log_likelihood(self, log_likelihood: float) -> float:
        """Convert a standardized `log_likelihood` to the original units and weights."""
        return self.total_weight * (log_likelihood / self.sample_size - math.log(self.scale))

    def _build_grid(self, bin_count: int) -> WeightedPoints:
        if self.points.values.size > MIN_POINTS_PER_BIN * bin_count:
            return compress_points(self.points, bin_count)
        return self.points


def standardize_sample(
    values: ArrayLike, k: int, weights: ArrayLike | None = None, min_sd: float | None = None
) -> StandardizedSample:
    """Check that `k` components can be fitted to `values`, then sort and standardize them.

    Parameters
    ----------
    values : array_like of shape (n,)
        Finite observations. They are not modified.
    k : int
        The number of components, which is the minimum number of distinct values.
    weights : array_like of shape (n,), optional
        Non-negative observation weights.
    min_sd : float, optional
        The lower bound on every scale, in the units of `values`. By default it is derived from
        the data.
    """
    points, negligible_points = _sort_points(as_vector(values, "values"), weights)
    sorted_values = points.values
    check_spread(sorted_values)
    center = float(sorted_values[sorted_values.size // 2])
    _, exponent = math.frexp(_compute_central_range(sorted_values))
    scale = 2.0**exponent  # division by a power of two is exact
    min_scale = max(
        (sorted_values[-1] - sorted_values[0]) / MAX_STANDARDIZED_VALUE, 1 / MAX_ABSOLUTE_VALUE
    )
    if scale <= min_scale:
        raise MixfitError(
            f"The values, from {sorted_values[0]:g} to {sorted_values[-1]:g}, vary on scales too "
            "extreme to fit. Remove the outliers, or try `--transform log`.",
            parameter="transform",
        )
    sorted_values -= center
    sorted_values *= 1 / scale
    if (distinct_count := count_distinct(sorted_values, k)) < k:
        raise MixfitError(
            f"There are only {distinct_count} distinct values, too few for {k} components. "
            f"Try `-k {distinct_count}` or less, or use more rows.",
            parameter="k",
        )

    total_weight: float = sorted_values.size
    if points.optional_weights is not None:
        total_weight = float(points.optional_weights.sum())
        # Rescale the weights to sum to Kish's effective sample size, so that their unit, such as
        # shares traded, does not inflate the evidence.
        weight_unit = total_weight * float(np.square(points.optional_weights / total_weight).sum())
        points = WeightedPoints(sorted_values, points.optional_weights / weight_unit)
        if negligible_points is not None:
            z = (negligible_points.values - center) / scale
            negligible_points = WeightedPoints(
                z.clip(-MAX_STANDARDIZED_VALUE, MAX_STANDARDIZED_VALUE),
                negligible_points.weights / weight_unit,
            )
    return StandardizedSample(
        points=points,
        center=center,
        scale=scale,
        total_weight=total_weight,
        min_sd=compute_sd_floor(sorted_values) if min_sd is None else min_sd / scale,
        negligible_points=negligible_points,
    )


def validate_weights(weights: ArrayLike, value_count: int) -> FloatArray:
    """Return `weights` as `value_count` finite non-negative numbers with a positive sum."""
    vector = as_vector(weights, "weights")
    if vector.size != value_count:
        raise MixfitError(
            f"There are {value_count} values but {vector.size} weights: expected one weight for "
            "each value.",
            parameter="weights",
        )
    is_valid = (vector >= 0) & (vector < MAX_ABSOLUTE_VALUE)
    if not is_valid.all():
        index = int(is_valid.argmin())
        raise MixfitError(
            f"Weights must be finite and not negative; weights[{index}] is {vector[index]:g}.",
            parameter="weights",
        )
    if not vector.any():
        raise MixfitError(
            "All weights are zero: at least one must be above zero.", parameter="weights"
        )
    return vector


def check_spread(sorted_values: FloatArray) -> None:
    """Raise unless `sorted_values` are finite and not all equal."""
    if sorted_values.size == 0:
        raise MixfitError("There are no values to fit.")
    if not -MAX_ABSOLUTE_VALUE < sorted_values[0] <= sorted_values[-1] < MAX_ABSOLUTE_VALUE:
        raise MixfitError(
            f"The values include NaN, infinity or a number beyond {MAX_ABSOLUTE_VALUE:g}. "
            "Remove those first."
        )
    if sorted_values[-1] - sorted_values[0] < 1 / MAX_ABSOLUTE_VALUE:
        raise MixfitError(
            f"There is only one distinct value, {sorted_values[0]:.12g}, so there is no spread to "
            "fit. Check the column, or use more rows."
        )


def count_distinct(sorted_values: FloatArray, limit: int) -> int:
    """Return the number of distinct `sorted_values`, or `limit` if there are more."""
    count = 0
    index = 0
    while index < sorted_values.size and count < limit:
        index = int(sorted_values.searchsorted(sorted_values[index], side="right"))
        count += 1
    return count


def estimate_tick_size(sorted_values: FloatArray) -> float:
    """Return the lower quartile of the gaps between distinct `sorted_values`, or 0 if none."""
    distinct_indices, tolerance = _subsample_distinct_indices(sorted_values)
    if distinct_indices.size < 2:
        return 0.0
    return _compute_gap_quartile(sorted_values, distinct_indices[:-1], tolerance)


def compute_sd_floor(sorted_values: FloatArray) -> float:
    """Return the lower bound on every scale, without which the likelihood is unbounded.

    It is the larger of half the tick size and a fraction of the narrowest interval that holds a
    fixed share of the distinct values. Neither depends on outliers or on gaps between clusters.
    """
    distinct_indices, tolerance = _subsample_distinct_indices(sorted_values)
    if distinct_indices.size < 2:
        return tolerance
    distinct_values = sorted_values[distinct_indices]
    span = max(1, distinct_values.size // SD_FLOOR_INTERVAL_DIVISOR)
    narrowest_width = float((distinct_values[span:] - distinct_values[:-span]).min())
    tick_size = _compute_gap_quartile(sorted_values, distinct_indices[:-1], tolerance)
    return max(tick_size / 2, narrowest_width / SD_FLOOR_WIDTH_DIVISOR)


def _subsample_distinct_indices(sorted_values: FloatArray) -> tuple[IntArray, float]:
    """Return the indices of a tie-free subsample of `sorted_values`, and the tolerance of a tie."""
    stride = max(1, sorted_values.size // TICK_SUBSAMPLE_SIZE)
    indices = np.arange(0, sorted_values.size + stride, stride)
    indices[-1] = sorted_values.size - 1
    subsample = sorted_values[indices]
    tolerance = RELATIVE_TIE_TOLERANCE * _compute_central_range(sorted_values)
    is_distinct = np.concatenate([[True], subsample[1:] - subsample[:-1] > tolerance])
    return indices[is_distinct], tolerance


def _compute_gap_quartile(sorted_values: FloatArray, indices: IntArray, tolerance: float) -> float:
    """Return the lower quartile of the gaps from `sorted_values` at `indices` to a larger value."""
    values = sorted_values[indices]
    successors = sorted_values[1:][indices]
    is_tied = successors <= values + tolerance
    successors[is_tied] = sorted_values[
        sorted_values.searchsorted(values[is_tied] + tolerance, side="right")
    ]
    gaps = successors - values
    gaps.partition(gaps.size // 4)
    return float(gaps[gaps.size // 4])


def _compute_central_range(sorted_values: FloatArray) -> float:
    """Return the range of the central 75% of `sorted_values`, or the full range if that is 0."""
    trim_count = sorted_values.size // 8
    central_range = sorted_values[-1 - trim_count] - sorted_values[trim_count]
    return float(central_range or sorted_values[-1] - sorted_values[0])


def _sort_points(
    values: FloatArray, weights: ArrayLike | None
) -> tuple[WeightedPoints, WeightedPoints | None]:
    """Return a sorted copy of the points, and separately those with negligible positive weight."""
    if weights is None:
        return WeightedPoints(np.sort(values)), None
    weights = validate_weights(weights, values.size)
    is_retained = weights > MIN_RELATIVE_WEIGHT * weights.max()
    is_negligible = ~is_retained & (weights > 0)
    negligible_points = None
    if is_negligible.any():
        negligible_points = WeightedPoints(values[is_negligible], weights[is_negligible])
    retained_values = values[is_retained]
    order = np.argsort(retained_values)
    return WeightedPoints(retained_values[order], weights[is_retained][order]), negligible_points
