"""Clusters of sorted points: their prefix sums and moments.

A partition of n sorted points into k clusters is k + 1 cuts: indices from 0 to n.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray, sort_distinct
from mixfit.fitting.quadrature import WeightedPoints

# To save memory, duplicates are merged only if the result is this short or this many times shorter.
MAX_MERGED_POINT_COUNT = 500_000
MIN_MERGE_COMPRESSION = 5


class CurvePoints(NamedTuple):
    """Points (N, S) on or near the curve of cumulative weight and cumulative weighted sum."""

    cumulative_weights: FloatArray
    cumulative_sums: FloatArray

    def select_points(self, indices: slice | BoolArray) -> CurvePoints:
        """Return the points at `indices`."""
        return CurvePoints(self.cumulative_weights[indices], self.cumulative_sums[indices])

    def reverse_direction(self) -> CurvePoints:
        """Return the same points with sums that accumulate from the right."""
        return CurvePoints(-self.cumulative_weights[::-1], -self.cumulative_sums[::-1])


class PrefixSums(NamedTuple):
    """The curve (N, S) at every index from 0 to n, up to an additive constant."""

    cumulative_weights: FloatArray | None  # None for unit weights, where it equals the index
    cumulative_sums: FloatArray

    def get_points(self, indices: IntArray) -> CurvePoints:
        """Return the points of the curve at `indices`."""
        if self.cumulative_weights is None:
            return CurvePoints(indices.astype(np.float64), self.cumulative_sums[indices])
        return CurvePoints(self.cumulative_weights[indices], self.cumulative_sums[indices])


class ClusterMoments(NamedTuple):
    """The total weight, mean and variance of each cluster, each with shape (k,)."""

    weights: FloatArray
    means: FloatArray
    variances: FloatArray

    @property
    def inertia(self) -> float:
        """The weighted within-cluster sum of squares."""
        return float(self.weights @ self.variances)


def merge_duplicates(points: WeightedPoints) -> WeightedPoints:
    """Merge equal values of `points` into one weighted point. No optimal cut separates them."""
    is_change = points.values[1:] != points.values[:-1]
    max_change_count = max(is_change.size // MIN_MERGE_COMPRESSION, MAX_MERGED_POINT_COUNT)
    if np.count_nonzero(is_change) >= min(is_change.size, max_change_count):
        return points
    edges = np.flatnonzero(np.concatenate([[True], is_change, [True]]))
    starts = edges[:-1]
    if points.optional_weights is None:
        return WeightedPoints(
            points.values[starts], np.subtract(edges[1:], starts, dtype=np.float64)
        )
    return WeightedPoints(points.values[starts], np.add.reduceat(points.optional_weights, starts))


def compute_prefix_sums(points: WeightedPoints) -> PrefixSums:
    """Accumulate centered `points` outward, so that an outlier costs precision only beyond it."""
    values, weights = points
    if weights is None:
        return PrefixSums(
            cumulative_weights=None, cumulative_sums=_accumulate_outward(values, values.size // 2)
        )
    origin_index = min(int(values.searchsorted(0.0)), values.size - 1)
    return PrefixSums(
        cumulative_weights=_accumulate_outward(weights, origin_index),
        cumulative_sums=_accumulate_outward(weights * values, origin_index),
    )


def _accumulate_outward(terms: FloatArray, origin_index: int) -> FloatArray:
    """Return the prefix sums (n + 1,) of `terms`, offset to be zero at `origin_index`."""
    sums = np.empty(terms.size + 1)
    np.add.accumulate(terms[origin_index:], out=sums[origin_index + 1 :])
    np.add.accumulate(terms[:origin_index][::-1], out=sums[:origin_index][::-1])
    np.negative(sums[:origin_index], out=sums[:origin_index])
    sums[origin_index] = 0.0
    return sums


def compute_cluster_moments(points: WeightedPoints, cuts: IntArray) -> ClusterMoments:
    """Compute the moments of the clusters of `points` between consecutive `cuts`."""
    moments = [
        points.select_range(start, stop).compute_moments()
        for start, stop in pairwise(cuts.tolist())
    ]
    weights, means, variances = np.array(moments).T
    return ClusterMoments(weights=weights, means=means, variances=variances)


def replace_empty_clusters(sorted_values: FloatArray, cuts: IntArray) -> IntArray:
    """For each empty cluster of `cuts`, split the cluster with the largest range at its middle."""
    required_size = cuts.size
    cuts = sort_distinct(cuts)
    while cuts.size < required_size:
        minima = sorted_values[cuts[:-1]]
        maxima = sorted_values[cuts[1:] - 1]
        widest_index = int((maxima - minima).argmax())
        new_cut = sorted_values.searchsorted(0.5 * (minima[widest_index] + maxima[widest_index]))
        cuts = np.insert(cuts, widest_index + 1, max(new_cut, cuts[widest_index] + 1))
    return cuts
