"""The exact univariate k-means partition, also where clusters differ greatly in scale."""

from functools import cache
from typing import NamedTuple

import numpy as np

from mixfit.arrays import IntArray
from mixfit.fitting.kmeans.branch_and_bound import run_branch_and_bound
from mixfit.fitting.kmeans.clusters import PrefixSums, compute_cluster_moments, compute_prefix_sums
from mixfit.fitting.quadrature import WeightedPoints

# With less inertia than this fraction of the objective, rounding error can hide the best cuts.
MIN_RELATIVE_INERTIA = 1e-6
# A cheap necessary condition for that: the ratio of the squared widest cluster to the squared gap.
MAX_SQUARED_WIDTH_TO_GAP_RATIO = 1e-4


class _Partition(NamedTuple):
    inertia: float
    cuts: IntArray


def find_optimal_cuts(points: WeightedPoints, prefix_sums: PrefixSums, k: int) -> IntArray:
    """Return the cuts (k + 1,) of the partition of `points` into `k` with the least inertia."""
    cuts, objective = run_branch_and_bound(points, prefix_sums, k)
    forced_cut = _find_forced_cut(points, cuts, objective)
    if forced_cut is None:
        return cuts
    return _partition_around_cut(points, forced_cut, k)


def _find_forced_cut(points: WeightedPoints, cuts: IntArray, objective: float) -> int | None:
    """Return one of `cuts` whose gap is so wide that rounding may have misplaced the other cuts.

    It is provably optimal, since a cluster that spans the gap exceeds the inertia of `cuts`.
    """
    interior_cuts = cuts[1:-1]
    if interior_cuts.size < 2:
        return None
    values = points.values
    gaps = values[interior_cuts] - values[interior_cuts - 1]
    squared_gap = gaps.max() ** 2
    squared_width = np.square(values[cuts[1:] - 1] - values[cuts[:-1]]).max()
    if squared_width > MAX_SQUARED_WIDTH_TO_GAP_RATIO * squared_gap:
        return None
    inertia = compute_cluster_moments(points, cuts).inertia
    cut = int(interior_cuts[gaps.argmax()])
    min_spanning_inertia = float(
        squared_gap * points.select_range(cut - 1, cut + 1).weights.min() / 2
    )
    if 0 < inertia < min(min_spanning_inertia, MIN_RELATIVE_INERTIA * objective):
        return cut
    return None


def _partition_around_cut(points: WeightedPoints, forced_cut: int, k: int) -> IntArray:
    """Solve the two sides of `forced_cut` separately, each recentered, with `k` clusters in all."""

    @cache
    def partition_range(start: int, stop: int, cluster_count: int) -> _Partition:
        values, weights = points.select_range(start, stop)
        centered = WeightedPoints(values - values[values.size // 2], weights)
        prefix_sums = compute_prefix_sums(centered)
        cuts, objective = run_branch_and_bound(centered, prefix_sums, cluster_count)
        inner_cut = _find_forced_cut(centered, cuts, objective)
        if inner_cut is not None:
            return allocate_clusters(start, start + inner_cut, stop, cluster_count)
        inertia = compute_cluster_moments(centered, cuts).inertia
        return _Partition(inertia=inertia, cuts=start + cuts)

    def allocate_clusters(start: int, cut: int, stop: int, cluster_count: int) -> _Partition:
        min_left_count = max(1, cluster_count - (stop - cut))
        max_left_count = min(cluster_count - 1, cut - start)
        partitions = []
        for left_count in range(min_left_count, max_left_count + 1):
            left = partition_range(start, cut, left_count)
            right = partition_range(cut, stop, cluster_count - left_count)
            cuts = np.append(left.cuts, right.cuts[1:])
            partitions.append(_Partition(inertia=left.inertia + right.inertia, cuts=cuts))
        return min(partitions, key=lambda partition: partition.inertia)

    return allocate_clusters(0, forced_cut, points.values.size, k).cuts
