"""Runs of a repeated price: back-filled starts, frozen ends and stale stretches."""

import math
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.data.calendar import NO_INDICES

MIN_RUN_LENGTH = 5  # Rows with one price.
MIN_FOLLOWING_ROW_COUNT = 5
FOLLOWING_ROW_COUNT = 250  # Rows after a flat start that show how often the price normally repeats.
MAX_FLAT_START_REPEAT_RATE = 0.5  # A price that repeats more often is a step function.
MAX_FLAT_START_PROBABILITY = 1e-4
MIN_FROZEN_ROW_COUNT = 15
FROZEN_LOOKBACK_ROW_COUNT = 1_000
MIN_ACTIVE_FRACTION = 0.7  # Of rows with a price change; in thinner trading, repeats are normal.
MAX_STALE_RUN_PROBABILITY = 0.01  # That chance produces such a run anywhere in the series.
MAX_REPEAT_RATE = 0.9


class StaleRuns(NamedTuple):
    """Runs of one price that are too long for chance."""

    start_indices: IntArray
    lengths: IntArray
    repeat_fraction: float  # Of all rows that have a predecessor.


def count_flat_start_rows(prices: FloatArray) -> int:
    """Return how many leading rows of `prices` repeat the next row, if too many for chance.

    Back-filling before a listing produces such a run. The first real price is not counted.
    """
    if prices.size < MIN_RUN_LENGTH or (prices[:MIN_RUN_LENGTH] != prices[0]).any():
        return 0
    run_length = int(np.argmax(prices != prices[0]))
    following = prices[run_length : run_length + FOLLOWING_ROW_COUNT]
    if not run_length or following.size < MIN_FOLLOWING_ROW_COUNT:
        return 0
    repeat_rate = (np.count_nonzero(following[1:] == following[:-1]) + 1) / (following.size + 1)
    is_improbable = (run_length - 1) * math.log(repeat_rate) < math.log(MAX_FLAT_START_PROBABILITY)
    return run_length - 1 if is_improbable and repeat_rate < MAX_FLAT_START_REPEAT_RATE else 0


def count_frozen_end_rows(prices: FloatArray) -> int:
    """Return how many trailing rows repeat a price that used to change, or 0 if only a few do."""
    recent = prices[-FROZEN_LOOKBACK_ROW_COUNT:]
    change_indices = np.flatnonzero(np.diff(recent))
    if not change_indices.size:
        return 0
    frozen_count = int(recent.size - 2 - change_indices[-1])
    was_active = change_indices.size > MIN_ACTIVE_FRACTION * change_indices[-1]
    return frozen_count if was_active and frozen_count >= MIN_FROZEN_ROW_COUNT else 0


def find_stale_runs(prices: FloatArray) -> StaleRuns:
    """Return the runs of one price that the overall repeat rate of `prices` does not explain."""
    is_repeat = prices[1:] == prices[:-1]
    if not is_repeat.any():
        return StaleRuns(start_indices=NO_INDICES, lengths=NO_INDICES, repeat_fraction=0.0)
    repeat_fraction = float(np.count_nonzero(is_repeat) / is_repeat.size)
    edges = np.flatnonzero(np.diff(is_repeat, prepend=False, append=False))
    start_indices = edges[::2]
    lengths = edges[1::2] - start_indices + 1
    chance_length = np.log(is_repeat.size / MAX_STALE_RUN_PROBABILITY) / -np.log(
        min(repeat_fraction, MAX_REPEAT_RATE)
    )
    is_long = lengths >= max(MIN_RUN_LENGTH, min(chance_length, is_repeat.size / 2))
    return StaleRuns(
        start_indices=start_indices[is_long],
        lengths=lengths[is_long],
        repeat_fraction=repeat_fraction,
    )
