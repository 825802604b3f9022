"""Detection of jumps that resemble a bad print or an unadjusted split, not a market move.

Step i leads from price i to price i + 1. Its size is the absolute log ratio of their magnitudes.
A segment is the run of prices between two jumps.
"""

import math
from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray, iterate_chunks
from mixfit.data.calendar import NO_INDICES
from mixfit.data.transforms import Transform

MIN_PRICE_COUNT = 4
MIN_JUMP_RATIO = 1.75  # Oil lost a third in one day of 1991, so a 3:2 split is not detectable.
MAX_MARKET_MOVE_SIZE = np.log(2.7)
MIN_UNIT_ERROR_SIZE = np.log(5.0)
MAX_RATE_CHANGE_SIZE = np.log(30.0)  # For differences: an interest rate can fall by a large ratio.
MIN_JUMP_TO_SCALE_RATIO = 9
MIN_REVERSE_SPLIT_TO_SCALE_RATIO = 1.5 * MIN_JUMP_TO_SCALE_RATIO
POWER_OF_TEN_TOLERANCE = 0.03  # In decades.
WHOLE_RATIO_TOLERANCE = 0.06
NEIGHBORHOOD_RADIUS = 20
MAX_NEIGHBORHOOD_JUMP_COUNT = 12
# Without the two adjacent steps, which share a price with the jump.
SURROUNDING_OFFSETS = np.r_[-NEIGHBORHOOD_RADIUS:-1, 2 : NEIGHBORHOOD_RADIUS + 1]
FOLLOWING_OFFSETS = np.r_[1:7]
MIN_CONFIRMATION_ROW_COUNT = 3
MAX_TRANSIENT_LENGTH = 30  # Rows at a wrong level; a longer segment is a lasting change of units.
LEVEL_LOOKBACK_COUNT = 8
MAX_LEVEL_TOLERANCE = 0.5
MAX_TICK_MULTIPLE = 2.5
MAX_LOW_VOLATILITY = 0.03
MAX_MINORITY_SIGN_FRACTION = 0.01  # With more, the series crosses zero and ratios are meaningless.
MIN_EXTREME_MAGNITUDE_RATIO = 5  # To the 99th percentile, in a series that crosses zero.

SIGN_SAMPLE_SIZE = 20_000
MIN_SIGN_SAMPLE_SIZE = 12
MAX_SIGN_FLIP_SIZE = 0.25
RANDOM_WALK_LAG = 8
MIN_RANDOM_WALK_RATIO = 1.6  # Of the median change at RANDOM_WALK_LAG to that at lag 1.


class Jumps(NamedTuple):
    """Indices into the prices."""

    bad_prints: IntArray  # Prices far from their neighbors.
    splits: IntArray  # The first price at each new level.


NO_JUMPS = Jumps(bad_prints=NO_INDICES, splits=NO_INDICES)


def find_jumps(prices: FloatArray, transform: Transform) -> Jumps:
    """Find the bad prints and the unadjusted splits in a series.

    Parameters
    ----------
    prices : ndarray, shape (rows,)
        Oldest first.
    transform : Transform
        Under differences a large ratio is no evidence, so only a change of units counts.

    Returns
    -------
    Jumps
    """
    if prices.size < MIN_PRICE_COUNT:
        return NO_JUMPS
    if _has_both_signs(prices):
        return NO_JUMPS._replace(bad_prints=_find_extreme_magnitudes(prices))
    steps = _find_large_steps(prices)
    if not steps.size:
        return NO_JUMPS
    log_ratios = _compute_log_ratios(prices, steps)
    sizes = np.abs(log_ratios)
    scales = _estimate_local_scales(prices, steps, SURROUNDING_OFFSETS, sizes)
    min_ratios = MIN_JUMP_TO_SCALE_RATIO * np.where(sizes > MIN_UNIT_ERROR_SIZE, 0.5, 1)
    is_jump = sizes > min_ratios * scales
    steps = steps[is_jump]
    log_ratios = log_ratios[is_jump]
    sizes = sizes[is_jump]
    scales = scales[is_jump]

    uses_ratios = transform.is_relative or not transform.is_change
    if uses_ratios:
        is_unit_error = sizes > MIN_UNIT_ERROR_SIZE
        has_split_size = _has_split_size(sizes, scales)
    else:
        is_power_of_ten = _is_power_of_ten(sizes)
        is_unit_error = is_power_of_ten | (sizes > MAX_RATE_CHANGE_SIZE)
        has_split_size = is_power_of_ten & (sizes > MAX_RATE_CHANGE_SIZE)
    segment_lengths = np.diff(steps, prepend=-1, append=prices.size - 1)
    is_transient = _mask_transient_segments(log_ratios, segment_lengths, is_unit_error)
    if uses_ratios:
        is_transient |= prices[np.append(0, steps + 1)] == 0
    keeps_sign = np.sign(prices[steps]) == np.sign(prices[steps + 1])
    is_lasting = ~is_transient[:-1] & ~is_transient[1:] & keeps_sign
    # Volatility stays high after a real rally, but not after a reverse split.
    later_scales = _estimate_local_scales(prices, steps, FOLLOWING_OFFSETS, sizes)
    is_rally = (log_ratios > 0) & (sizes < MIN_REVERSE_SPLIT_TO_SCALE_RATIO * later_scales)
    return Jumps(
        bad_prints=np.flatnonzero(is_transient.repeat(segment_lengths)),
        splits=steps[is_lasting & ~is_rally & has_split_size] + 1,
    )


def select_confirmed_jumps(prices: FloatArray, jumps: Jumps) -> IntArray:
    """Return the rows of `jumps`, without those too recent to tell from a crash or a rally.

    In the latest rows of `prices`, only a fall by a whole ratio or a very large jump is confirmed.
    """
    ratios = prices[jumps.splits - 1] / prices[jumps.splits]
    rounding_errors = np.abs(np.log(ratios / np.maximum(np.rint(ratios), 1)))
    is_whole_ratio = (ratios > 1) & (rounding_errors < WHOLE_RATIO_TOLERANCE)
    has_later_rows = jumps.splits + MIN_CONFIRMATION_ROW_COUNT < prices.size
    is_unit_error = np.abs(np.log(ratios)) > MIN_UNIT_ERROR_SIZE
    return np.union1d(
        jumps.bad_prints, jumps.splits[is_whole_ratio | has_later_rows | is_unit_error]
    )


def has_sign_flags(prices: FloatArray) -> bool:
    """Return whether the sign of `prices` flips while their magnitude is continuous.

    Some vendors mark a bid-ask midpoint with a minus.
    """
    sample = prices[-SIGN_SAMPLE_SIZE:]
    flips = np.flatnonzero(np.sign(sample[1:]) * np.sign(sample[:-1]) < 0)
    if flips.size < 2 or sample.size < MIN_SIGN_SAMPLE_SIZE:
        return False
    if np.median(np.abs(_compute_log_ratios(sample, flips))) > MAX_SIGN_FLIP_SIZE:
        return False
    # Values scattered around 5 and -5 have similar magnitudes too, but those are stationary.
    magnitudes = np.abs(sample)
    distant_change = np.median(np.abs(magnitudes[RANDOM_WALK_LAG:] - magnitudes[:-RANDOM_WALK_LAG]))
    return bool(distant_change > MIN_RANDOM_WALK_RATIO * np.median(np.abs(np.diff(magnitudes))))


def _has_both_signs(prices: FloatArray) -> bool:
    if prices.min() >= 0:
        return False
    majority_count = max(np.count_nonzero(prices > 0), np.count_nonzero(prices < 0))
    return bool(prices.size - majority_count > max(2, MAX_MINORITY_SIGN_FRACTION * prices.size))


def _find_extreme_magnitudes(prices: FloatArray) -> IntArray:
    """Return the indices of `prices` whose magnitude is far above the 99th percentile."""
    magnitudes = np.abs(prices)
    rank = magnitudes.size - 2 - magnitudes.size // 100
    magnitudes.partition(rank)
    if not magnitudes[rank]:
        return NO_INDICES
    return np.flatnonzero(np.abs(prices) / MIN_EXTREME_MAGNITUDE_RATIO > magnitudes[rank])


def _compute_log_ratios(prices: FloatArray, steps: IntArray) -> FloatArray:
    """Return the log ratio of the magnitudes at each of `steps`. A zero gives a finite result."""
    before, after = (
        np.log(np.maximum(np.abs(prices[rows]), 1e-300)) for rows in (steps, steps + 1)
    )
    return np.asarray(after - before)


def _find_large_steps(prices: FloatArray) -> IntArray:
    """Return the steps above `MIN_JUMP_RATIO` that are neither rounding nor usual for `prices`."""
    candidates = [NO_INDICES]
    for chunk in iterate_chunks(prices.size - 1):
        chunk_prices = prices[chunk.start : chunk.stop + 1]
        if chunk_prices.max() / MIN_JUMP_RATIO < chunk_prices.min() and chunk_prices[0] > 0:
            continue
        magnitudes = np.abs(chunk_prices)
        smaller = np.minimum(magnitudes[:-1], magnitudes[1:])
        is_large = np.abs(np.diff(magnitudes)) > (MIN_JUMP_RATIO - 1) * smaller
        candidates.append(np.flatnonzero(is_large) + chunk.start)
    steps = np.concatenate(candidates)
    if not steps.size:
        return steps
    # A price rounded to 0.1 doubles with its smallest possible change.
    tick_size = _find_smallest_change(prices)
    before = np.abs(prices[steps])
    after = np.abs(prices[steps + 1])
    is_few_ticks = np.abs(after - before) / MAX_TICK_MULTIPLE < tick_size
    is_on_tick_grid = np.minimum(before, after) / 0.99 > tick_size
    steps = steps[~(is_few_ticks & is_on_tick_grid)]
    # Clustered large steps are the series' normal behavior, unless most have one size.
    sizes = np.abs(_compute_log_ratios(prices, steps))
    starts = steps.searchsorted(steps - NEIGHBORHOOD_RADIUS)
    stops = steps.searchsorted(steps + NEIGHBORHOOD_RADIUS)
    similar_totals = np.append(0, np.cumsum(_is_similar_size(sizes, np.roll(sizes, 1))))
    is_isolated = stops - starts <= MAX_NEIGHBORHOOD_JUMP_COUNT
    is_uniform = similar_totals[stops] - similar_totals[starts] > (stops - starts) / 2
    return np.compress(is_isolated | is_uniform, steps)


def _find_smallest_change(prices: FloatArray) -> float:
    smallest = math.inf
    for chunk in iterate_chunks(prices.size - 1):
        changes = np.abs(np.diff(np.abs(prices[chunk.start : chunk.stop + 1])))
        smallest = min(smallest, float(changes.min(where=changes > 0, initial=np.inf)))
    return smallest


def _is_similar_size(sizes: FloatArray, other_sizes: FloatArray) -> BoolArray:
    return np.asarray(np.abs(sizes - other_sizes) < np.minimum(0.1 * sizes, 0.25))


def _is_power_of_ten(sizes: FloatArray) -> BoolArray:
    decades = sizes / np.log(10)
    exponents = np.rint(decades)
    return np.asarray((np.abs(decades - exponents) < POWER_OF_TEN_TOLERANCE) & (exponents > 0))


def _has_split_size(sizes: FloatArray, scales: FloatArray) -> BoolArray:
    """Stocks do lose half their value in a day, so a ratio of 2 counts only if nearly exact."""
    tolerances = np.where(scales < MAX_LOW_VOLATILITY, np.clip(4 * scales, 0.05, 0.1), 0.03)
    is_split_ratio = (sizes > MAX_MARKET_MOVE_SIZE) | (np.abs(sizes - np.log(2)) < tolerances)
    return np.asarray(is_split_ratio & (sizes > MIN_JUMP_TO_SCALE_RATIO * scales))


def _estimate_local_scales(
    prices: FloatArray, steps: IntArray, offsets: IntArray, sizes: FloatArray
) -> FloatArray:
    """Return a robust sd of the log ratios at `offsets` from each of `steps`.

    Neighbors similar to the step's own entry of `sizes` are ignored, so that repeated errors do not
    mask each other.
    """
    scales = np.empty(steps.size)
    for chunk in iterate_chunks(steps.size):
        neighbors = steps[chunk, None] + offsets
        is_included = (neighbors >= 0) & (neighbors < prices.size - 1)
        neighbor_sizes = np.abs(_compute_log_ratios(prices, np.where(is_included, neighbors, 0)))
        is_included &= ~_is_similar_size(sizes[chunk, None], neighbor_sizes)
        # Two thirds of a normal distribution lie within one sd.
        ranks = offsets.size - 1 - is_included.sum(axis=1) // 3
        sorted_sizes = np.sort(np.where(is_included, neighbor_sizes, 0))
        scales[chunk] = sorted_sizes[np.arange(ranks.size), ranks]
    return scales


def _mask_transient_segments(
    log_ratios: FloatArray, lengths: IntArray, is_unit_error: BoolArray
) -> BoolArray:
    """Return which segments are short excursions from a more common price level.

    `log_ratios` and `is_unit_error` describe the jumps, and `lengths` the segments around them.
    """
    levels = _assign_levels(log_ratios)
    level_row_counts = np.bincount(levels, lengths)[levels]
    starts = np.cumsum(lengths) - lengths
    search_offsets = np.array([-2, 2]) * MAX_TRANSIENT_LENGTH
    is_transient = np.zeros(levels.size, bool)
    for index in np.flatnonzero(lengths <= MAX_TRANSIENT_LENGTH).tolist():
        first, last = starts.searchsorted(starts[index] + search_offsets)
        row_count = level_row_counts[index]
        dominant_before, dominant_after = (
            set(levels[side][level_row_counts[side] > row_count].tolist())
            for side in (slice(max(first - 1, 0), index), slice(index + 1, last + 1))
        )
        length = lengths[index]
        if index in (0, log_ratios.size):
            # At either end no reversion is visible, so only the size of the jump is evidence.
            is_plausible = (length == 1 or row_count > length) and is_unit_error[max(index - 1, 0)]
            is_transient[index] = is_plausible and bool(dominant_before | dominant_after)
        else:
            # Markets do spike for several days, but not fivefold.
            is_plausible = length == 1 or is_unit_error[index] or row_count > 2 * length
            is_transient[index] = is_plausible and bool(dominant_before & dominant_after)
    spikes = np.flatnonzero((lengths[1:-1] == 1) & (levels[:-2] == levels[2:])) + 1
    is_transient[spikes[~is_transient[spikes - 1] & ~is_transient[spikes + 1]]] = True
    return is_transient


def _assign_levels(log_ratios: FloatArray) -> IntArray:
    """Label the segments, with equal labels wherever the `log_ratios` between them cancel."""
    log_levels = [0.0]
    labels = [0]
    for log_ratio in log_ratios.tolist():
        log_level = log_levels[labels[-1]] + log_ratio
        distances = {
            label: abs(log_levels[label] - log_level) for label in labels[-LEVEL_LOOKBACK_COUNT:]
        }
        nearest = min(distances, key=distances.__getitem__)
        if distances[nearest] > min(abs(log_ratio) / 4, MAX_LEVEL_TOLERANCE):
            nearest = len(log_levels)
            log_levels.append(log_level)
        labels.append(nearest)
    return np.array(labels)
