"""Dequantization: tied values are spread over an interval, so that no spike can profit by them."""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.fitting.standardization import RELATIVE_TIE_TOLERANCE, estimate_tick_size

GOLDEN_RATIO_FRACTION = 0.6180339887498949
# A value is a point mass if it is this many times as frequent as its neighbors on both sides.
POINT_MASS_COUNT_RATIO = 4
NEIGHBOR_COUNT = 2  # on each side
MIN_GRID_FRACTION = 0.9  # of the gaps, which must be multiples of the tick size
GRID_TOLERANCE = 0.01  # in ticks


class DequantizedValues(NamedTuple):
    """Values without ties, in the order of the originals, which were ascending."""

    values: FloatArray
    tied_count: int  # the values that were moved
    tick_size: float  # the typical gap between distinct values


def dequantize_values(sorted_values: FloatArray) -> DequantizedValues:
    """Spread each group of ties in `sorted_values` (n,) evenly over an interval around it.

    On a tick grid the interval is one tick, so the mean log density of the group bounds the log
    probability of its tick from below. Off a grid it extends halfway to the adjacent values. A
    point mass, such as the zero returns of stale prices, is spread over an interval that holds
    twice as many other values. Positive values stay positive.
    """
    value_count = sorted_values.size
    trim_count = value_count // 8
    central_range = sorted_values[-1 - trim_count] - sorted_values[trim_count]
    is_distinct = np.diff(sorted_values) > RELATIVE_TIE_TOLERANCE * central_range
    tick_size = estimate_tick_size(sorted_values)
    if is_distinct.all() or not is_distinct.any():
        return DequantizedValues(values=sorted_values, tied_count=0, tick_size=tick_size)

    starts = np.flatnonzero(np.append(True, is_distinct))
    counts = np.diff(starts, append=value_count)
    centers = sorted_values[starts]
    gaps = np.diff(centers)
    tick_counts = gaps / tick_size
    is_on_grid = np.abs(tick_counts - np.rint(tick_counts).clip(1)) < GRID_TOLERANCE
    if is_on_grid.mean() >= MIN_GRID_FRACTION:
        widths = np.full(centers.size, tick_size)
    else:
        widths = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))

    padded_counts = np.pad(counts, NEIGHBOR_COUNT)
    offsets = [offset for offset in range(2 * NEIGHBOR_COUNT + 1) if offset != NEIGHBOR_COUNT]
    neighbor_counts = np.max([padded_counts[offset:][: counts.size] for offset in offsets], axis=0)
    for index in np.flatnonzero(counts > POINT_MASS_COUNT_RATIO * neighbor_counts):
        # On a coarse grid, the mode is much more frequent than its neighbors by rounding alone.
        if counts[index] < value_count / 2 or neighbor_counts[index] < counts[index] ** 0.5:
            radius = _find_neighbor_radius(sorted_values, int(starts[index]), int(counts[index]))
            widths[index] = max(widths[index], 2 * radius)

    widths[counts == 1] = 0
    centers_by_value = centers.repeat(counts)
    widths_by_value = widths.repeat(counts)
    # A low-discrepancy sequence also spreads the ties of any one period evenly.
    ranks = np.arange(value_count) - starts.repeat(counts)
    fractions = (0.5 + ranks * GOLDEN_RATIO_FRACTION) % 1 - 0.5
    if sorted_values[0] > 0:
        widths_by_value = np.minimum(widths_by_value, centers_by_value)
    return DequantizedValues(
        values=sorted_values + fractions * widths_by_value,
        tied_count=int(counts[counts > 1].sum()),
        tick_size=tick_size,
    )


def _find_neighbor_radius(sorted_values: FloatArray, start: int, count: int) -> float:
    """Return the distance from the `count` ties at `start` that includes 2 * `count` others.

    It includes at most half of the other values.
    """
    neighbor_count = max(1, min(2 * count, (sorted_values.size - count) // 2))
    below = sorted_values[max(0, start - neighbor_count) : start]
    above = sorted_values[start + count :][:neighbor_count]
    distances = np.abs(np.concatenate([below, above]) - sorted_values[start])
    return float(np.partition(distances, neighbor_count - 1)[neighbor_count - 1])
