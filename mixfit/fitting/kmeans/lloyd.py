"""Lloyd's algorithm on sorted values, at O(k log n) per iteration.

An iteration touches only about k numbers, so it uses Python floats: for the usual k, NumPy's
overhead per call would exceed the work several times.
"""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from operator import mul, sub, truediv
from typing import Any, NamedTuple

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.fitting.kmeans.clusters import PrefixSums, replace_empty_clusters
from mixfit.fitting.optimizers.result import StopReason

MIN_CLUSTER_WEIGHT = 1e-16  # observations


class LloydPath(NamedTuple):
    """The initial centers and those after each iteration."""

    centers: list[list[float]]
    reductions: list[float]  # for each of `centers`, the total sum of squares minus the inertia
    cuts: list[int]  # the k + 1 cuts of the last iteration
    stop_reason: StopReason


def run_lloyd(
    sorted_values: FloatArray,
    prefix_sums: PrefixSums,
    centers: list[float],
    max_iter: int,
    tol: float,
) -> LloydPath:
    """Iterate from sorted `centers` until none changes by more than `tol`, or `max_iter` times."""
    # Indexing a memoryview gives Python floats, without a copy of the array.
    values: Any = sorted_values.data
    cumulative_sums: Any = prefix_sums.cumulative_sums.data
    cumulative_weights: Any = range(len(values) + 1)
    if prefix_sums.cumulative_weights is not None:
        cumulative_weights = prefix_sums.cumulative_weights.data

    def assign_values(centers: list[float]) -> list[int]:
        interior = [bisect_right(values, 0.5 * (left + right)) for left, right in pairwise(centers)]
        return [0, *interior, len(values)]

    cuts = assign_values(centers)
    weights = _sum_clusters(cumulative_weights, cuts)
    sums = _sum_clusters(cumulative_sums, cuts)
    initial_reduction = sum(
        center * (2 * total - weight * center)
        for center, total, weight in zip(centers, sums, weights, strict=True)
    )
    center_history = [centers]
    reductions = [initial_reduction]
    stop_reason = StopReason.MAX_ITER
    for _ in range(max_iter):
        cuts = assign_values(centers)
        if len(set(cuts)) < len(cuts):
            cuts = replace_empty_clusters(sorted_values, np.array(cuts)).tolist()
        weights = _sum_clusters(cumulative_weights, cuts)
        if 0 in weights:  # the rounding of the prefix sums has absorbed a cluster's weight
            weights = [weight or MIN_CLUSTER_WEIGHT for weight in weights]
        sums = _sum_clusters(cumulative_sums, cuts)
        centers = list(map(truediv, sums, weights, strict=True))
        center_history.append(centers)
        reductions.append(sum(map(mul, sums, centers, strict=True)))
        if max(map(abs, map(sub, centers, center_history[-2], strict=True))) <= tol:
            stop_reason = StopReason.TOLERANCE
            break
    return LloydPath(
        centers=center_history, reductions=reductions, cuts=cuts, stop_reason=stop_reason
    )


def _sum_clusters(cumulative: Sequence[float], cuts: list[int]) -> list[float]:
    """Return the difference of `cumulative` across each cluster of `cuts`."""
    return [cumulative[stop] - cumulative[start] for start, stop in pairwise(cuts)]
