"""Cross-validation: the test for serial dependence, the blocks of values, and standard errors."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfit.arrays import FloatArray, IntArray
from mixfit.fitting.quadrature import WeightedPoints, compress_points

MIN_BLOCK_COUNT = 20  # enough for a standard error, and for the selection of bandwidths
MIN_BLOCK_LENGTH = 2
PARTITION_SEED = 0

DEPENDENCE_LAG_COUNT = 10
DEPENDENCE_TEST_SIZE = 50_000  # the most recent values
DEPENDENCE_SIGNIFICANCE_LEVEL = 0.002
MIN_PERSISTENT_AUTOCORRELATION = 0.5

HELD_OUT_BIN_COUNT = 512  # for each block; a block of up to twice as many values is not compressed

# A candidate is distinguishable from the best if both of these are exceeded. The level is
# one-sided, and low because the best is selected from many. Below a few nats in total, the
# standard error of a difference between nested models is unreliable.
DIFFERENCE_SIGNIFICANCE_LEVEL = 0.01
MIN_DISTINGUISHABLE_TOTAL = 4.0  # nats


class SerialDependence(NamedTuple):
    """Whether successive values are dependent, and whether they stay close, as prices do."""

    is_dependent: bool
    is_persistent: bool


class HeldOutPoints(NamedTuple):
    """Every value once, as weighted points in order of fold. All arrays have shape (m,)."""

    values: FloatArray
    weights: FloatArray
    block_indices: IntArray
    fold_indices: IntArray
    is_blocked: bool

    def compute_means(self, scores: FloatArray) -> FloatArray:
        """Return the mean of each row of `scores` (rows, m)."""
        return np.asarray(scores @ self.weights / self.weights.sum())

    def compute_standard_errors(self, scores: FloatArray) -> FloatArray:
        """Return the standard error of each row's mean, clustered by block if `is_blocked`."""
        deviations = scores - self.compute_means(scores)[:, None]
        if self.is_blocked:
            block_sums = [np.bincount(self.block_indices, row * self.weights) for row in deviations]
            square_sums = np.square(block_sums).sum(axis=1)
        else:
            square_sums = deviations**2 @ self.weights
        correction = 1 + 1 / self._count_degrees_of_freedom()
        return np.asarray(np.sqrt(correction * square_sums) / self.weights.sum())

    def is_indistinguishable(self, difference: float, standard_error: float) -> bool:
        """Return whether chance can explain a mean score `difference` below the best."""
        critical_value = -special.stdtrit(
            self._count_degrees_of_freedom(), DIFFERENCE_SIGNIFICANCE_LEVEL
        )
        min_difference = MIN_DISTINGUISHABLE_TOTAL / self.weights.sum()
        return bool(abs(difference) <= max(critical_value * standard_error, min_difference))

    def _count_degrees_of_freedom(self) -> float:
        return float(self.block_indices.max() if self.is_blocked else self.weights.sum() - 1)


def detect_serial_dependence(values: FloatArray) -> SerialDependence:
    """Apply Ljung-Box tests to the ranks of `values` (n,) and to their distances from the median.

    The second test detects volatility clustering. Ranks make both valid under heavy tails.
    """
    values = values[-DEPENDENCE_TEST_SIZE:]
    sorted_values = np.sort(values)
    ranks = sorted_values.searchsorted(values) + sorted_values.searchsorted(values, side="right")
    centered_ranks = ranks / values.size - 1
    lags = np.arange(1, min(DEPENDENCE_LAG_COUNT, values.size // 5) + 1)
    correlations = np.array(
        [_compute_autocorrelations(row, lags) for row in (centered_ranks, np.abs(centered_ranks))]
    )
    statistics = values.size * (values.size + 2) * (correlations**2 @ (1 / (values.size - lags)))
    is_dependent = bool(special.chdtrc(lags.size, statistics.max()) < DEPENDENCE_SIGNIFICANCE_LEVEL)
    return SerialDependence(
        is_dependent=is_dependent,
        is_persistent=is_dependent and bool(correlations[0, 0] > MIN_PERSISTENT_AUTOCORRELATION),
    )


def assign_blocks(values: FloatArray, fold_count: int, is_blocked: bool) -> IntArray:
    """Return the block index of each of `values` (n,). Block b belongs to fold b % `fold_count`.

    Blocks are consecutive ranges if `is_blocked`, and otherwise random subsets. A run of equal
    values, such as a stale price, stays in one random subset, where it cannot predict itself.
    """
    max_blocks_per_fold = max(1, values.size // (MIN_BLOCK_LENGTH * fold_count))
    block_count = fold_count * min(math.ceil(MIN_BLOCK_COUNT / fold_count), max_blocks_per_fold)
    if is_blocked:
        return np.arange(values.size) * block_count // values.size
    run_indices = np.cumulative_sum(values[1:] != values[:-1], include_initial=True)
    # Runs as long as a block are ties in a sorted list, and must be divided.
    if np.bincount(run_indices).max() > values.size // (MIN_BLOCK_LENGTH * block_count):
        run_indices = np.arange(values.size)
    permutation = np.random.default_rng(PARTITION_SEED).permutation(run_indices[-1] + 1)
    return np.asarray(permutation[run_indices] % block_count)


def build_held_out_points(
    values: FloatArray, block_indices: IntArray, fold_count: int, is_blocked: bool
) -> HeldOutPoints:
    """Group `values` (n,) by their `block_indices` (n,), and compress long blocks."""
    blocks = sorted(range(block_indices.max() + 1), key=lambda block: block % fold_count)
    grids = [
        compress_points(WeightedPoints(np.sort(values[block_indices == block])), HELD_OUT_BIN_COUNT)
        for block in blocks
    ]
    point_blocks = np.repeat(blocks, [grid.values.size for grid in grids])
    return HeldOutPoints(
        values=np.concatenate([grid.values for grid in grids]),
        weights=np.concatenate([grid.weights for grid in grids]),
        block_indices=point_blocks,
        fold_indices=point_blocks % fold_count,
        is_blocked=is_blocked,
    )


def _compute_autocorrelations(values: FloatArray, lags: IntArray) -> FloatArray:
    deviations = values - values.mean()
    products = np.array([deviations[lag:] @ deviations[:-lag] for lag in lags])
    return np.asarray(products / (deviations @ deviations or 1.0))
