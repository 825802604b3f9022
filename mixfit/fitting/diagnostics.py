"""Tests for outliers, point masses and non-stationarity in a series."""

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.fitting.degeneracy import POINT_MASS_FRACTION

SUBSAMPLE_SIZE = 20_000

OUTLIER_RANGE_MULTIPLE = 3  # of the central 98% range; the bounds of a normal are at 16 sds
MIN_OUTLIER_SAMPLE_SIZE = 10

MIN_POINT_MASS_COUNT = 10
# Rounding repeats many values about equally often, so a point mass must be this many times as
# frequent as the value of this rank.
POINT_MASS_FREQUENCY_RATIO = 3
REFERENCE_FREQUENCY_RANK = 4

# The von Neumann ratio is 2 * (1 - lag-1 autocorrelation), so this is an autocorrelation of 0.95.
MAX_RANDOM_WALK_VON_NEUMANN_RATIO = 0.1
MIN_RANDOM_WALK_SAMPLE_SIZE = 21


def compute_outlier_bounds(values: FloatArray) -> tuple[float, float]:
    """Return the lower and upper outlier bounds of `values`: Tukey fences on the central 98%."""
    sorted_values = np.sort(subsample_evenly(values))
    if sorted_values.size < MIN_OUTLIER_SAMPLE_SIZE:
        return -np.inf, np.inf
    trim_count = max(1, sorted_values.size // 100)
    lower = float(sorted_values[trim_count])
    upper = float(sorted_values[-1 - trim_count])
    if lower == upper:
        return -np.inf, np.inf
    margin = OUTLIER_RANGE_MULTIPLE * (upper - lower)
    return lower - margin, upper + margin


def find_repeated_value(values: FloatArray) -> IntArray:
    """Return the indices of the mode of `values` if rounding cannot explain its frequency."""
    distinct_values, counts = np.unique(subsample_evenly(values), return_counts=True)
    reference_count = np.sort(counts)[-min(REFERENCE_FREQUENCY_RANK, counts.size)]
    min_count = max(
        MIN_POINT_MASS_COUNT,
        POINT_MASS_FRACTION * counts.sum(),
        POINT_MASS_FREQUENCY_RATIO * reference_count,
    )
    if counts.max() < min_count:
        return np.array([], dtype=np.int64)
    return np.flatnonzero(values == distinct_values[counts.argmax()])


def is_near_random_walk(values: FloatArray) -> bool:
    """Return whether the lag-1 autocorrelation of `values` is close to that of a random walk."""
    if values.size < MIN_RANDOM_WALK_SAMPLE_SIZE:
        return False
    previous = subsample_evenly(values[:-1])
    current = subsample_evenly(values[1:])
    mean_squared_change = np.mean((current - previous) ** 2)
    return bool(mean_squared_change < MAX_RANDOM_WALK_VON_NEUMANN_RATIO * previous.var())


def subsample_evenly(values: FloatArray) -> FloatArray:
    """Return a strided view of `values` with fewer than 2 * `SUBSAMPLE_SIZE` rows."""
    return values[:: max(1, len(values) // SUBSAMPLE_SIZE)]
