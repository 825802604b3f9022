"""Weighted points, and their compression by two-point Gaussian quadrature in each of some bins.

A sum of a smooth function, such as a log density, over the compressed points approximates its sum
over the original points. It is exact for a function that is cubic within each bin.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from mixfit.arrays import CHUNK_SIZE, FloatArray, IntArray, iterate_chunks, sort_distinct
from mixfit.distributions.empirical import (
    WeightedMoments,
    compute_weighted_moments,
    iterate_weighted_chunks,
)

# The budget of bins is divided among three kinds of edge.
EQUAL_COUNT_BIN_FRACTION = 5 / 8
EQUAL_WIDTH_BIN_DIVISOR = 4
TAIL_BIN_DIVISOR = 10  # in each tail
TAIL_FRACTION = 1 / 16  # of the points; the extent of each tail

# Offsets that keep an edge from depending on the rounding of weights or of evenly spaced values.
WEIGHT_TIE_OFFSET = 1e-12
VALUE_TIE_OFFSET = 1e-7

MIN_RELATIVE_BIN_VARIANCE = 1e-12  # of the second moment; less is rounding error
MIN_PADDED_MULTIPLES = 4  # a shorter grid is not padded


class WeightedPoints(NamedTuple):
    """Values in ascending order with optional weights: raw observations or a quadrature grid.

    Both fields have shape (n,), or (..., n) for the grids of several series.
    """

    values: FloatArray
    optional_weights: FloatArray | None = None  # None means unit weights, and saves their memory

    @property
    def total_weight(self) -> float:
        return float(
            self.values.size if self.optional_weights is None else self.optional_weights.sum()
        )

    @property
    def weights(self) -> FloatArray:
        return np.ones(self.values.size) if self.optional_weights is None else self.optional_weights

    def select_range(self, start: int, stop: int) -> WeightedPoints:
        """Return the points at indices from `start` up to `stop`."""
        return WeightedPoints(
            self.values[start:stop],
            None if self.optional_weights is None else self.optional_weights[start:stop],
        )

    def iterate_chunks(self) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield the values and the weights in cache-sized chunks."""
        return iterate_weighted_chunks(self.values, self.optional_weights)

    def select_series(self, series_indices: IntArray) -> WeightedPoints:
        """Return the grids at `series_indices`. A one-dimensional grid is shared by all series."""
        if self.values.ndim == 1:
            return self
        return WeightedPoints(self.values[series_indices], self.weights[series_indices])

    def compute_moments(self) -> WeightedMoments:
        """Compute the total weight, the mean and the variance."""
        if self.optional_weights is not None:
            return compute_weighted_moments(self.values, self.optional_weights)
        # The median is within one sd of the mean, so one pass around it loses at most one bit.
        count = self.values.size
        median = float(self.values[count // 2])
        deviation_sum = 0.0
        square_sum = 0.0
        for values, weights in self.iterate_chunks():
            deviations = values - median
            deviation_sum += float(deviations @ weights)
            square_sum += float(deviations @ deviations)
        offset = deviation_sum / count
        return WeightedMoments(
            total_weight=float(count), mean=median + offset, variance=square_sum / count - offset**2
        )


def compute_bin_edges(points: WeightedPoints, bin_count: int) -> IntArray:
    """Return increasing indices, from 0 to n, that divide `points` into about `bin_count` bins.

    Equal-count edges resolve dense regions, equal-width edges sparse regions, and geometrically
    spaced ranks the tails. No edge separates equal values, and a frequent value gets its own bin.
    """
    values = points.values
    point_count = values.size

    probabilities, range_fractions, tail_exponents = _get_edge_fractions(bin_count)
    if points.optional_weights is None:
        equal_count_edges = (probabilities * point_count).astype(np.int64)
    else:
        cumulative_weights = points.optional_weights.cumsum()
        target_weights = probabilities * cumulative_weights[-1] * (1 - WEIGHT_TIE_OFFSET)
        equal_count_edges = cumulative_weights.searchsorted(target_weights)
    equal_width_edges = values.searchsorted(values[0] + range_fractions * (values[-1] - values[0]))
    tail_edges = np.rint((point_count * TAIL_FRACTION) ** tail_exponents).astype(np.int64)

    candidate_edges = np.concatenate(
        [equal_count_edges, equal_width_edges, tail_edges, point_count - tail_edges]
    )
    candidate_edges.sort()
    edge_values = values.take(candidate_edges, mode="clip")
    run_starts = values.searchsorted(edge_values)
    # A value is frequent if it fills a quarter of an average bin.
    frequent_count = max(1, point_count // (4 * bin_count))
    is_frequent = values.take(run_starts + frequent_count, mode="clip") == edge_values
    run_stops = values.searchsorted(edge_values[is_frequent], side="right")
    return sort_distinct(np.concatenate([[0, point_count], run_starts, run_stops]))


@cache
def _get_edge_fractions(bin_count: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the edges' fractions of the weight, of the range, and of the log of a tail's size."""
    equal_count_bins = int(bin_count * EQUAL_COUNT_BIN_FRACTION)
    equal_width_bins = bin_count // EQUAL_WIDTH_BIN_DIVISOR
    return (
        np.arange(1, equal_count_bins) / equal_count_bins,
        (np.arange(equal_width_bins) + 0.5 + VALUE_TIE_OFFSET) / equal_width_bins,
        np.linspace(0, 1, bin_count // TAIL_BIN_DIVISOR),
    )


def compress_points(points: WeightedPoints, bin_count: int) -> WeightedPoints:
    """Replace each of about `bin_count` bins of `points` by two nodes with its moments 0 to 3."""
    if points.values.size <= 2 * bin_count:
        return points
    edges = compute_bin_edges(points, bin_count)
    bin_minima = points.values[edges[:-1]]
    bin_maxima = points.values[edges[1:] - 1]
    midpoints = 0.5 * (bin_minima + bin_maxima)
    bin_weights, *power_sums = _compute_power_sums(points, edges, midpoints)
    first_moments, second_moments, third_moments = power_sums / bin_weights

    variances = second_moments - first_moments**2
    has_variance = variances > MIN_RELATIVE_BIN_VARIANCE * second_moments
    variances = np.where(has_variance, variances, 1.0)
    third_central = third_moments - 3 * first_moments * second_moments + 2 * first_moments**3
    # The nodes are the roots of the bin's second orthogonal polynomial, relative to its mean.
    root_centers = third_central / (2 * variances)
    root_radii = np.sqrt(root_centers**2 + variances)
    roots = np.array([root_centers - root_radii, root_centers + root_radii])
    upper_fractions = np.where(has_variance, 0.5 - 0.5 * root_centers / root_radii, 0.0)

    nodes = (midpoints + first_moments + has_variance * roots).clip(bin_minima, bin_maxima).T
    node_weights = (bin_weights * np.array([1 - upper_fractions, upper_fractions])).T
    has_weight = node_weights > 0
    return WeightedPoints(nodes[has_weight], node_weights[has_weight])


def pad_points(points: WeightedPoints, multiple: int) -> WeightedPoints:
    """Duplicate the heaviest `points` at half weight until their number divides by `multiple`.

    The distribution is unchanged, and more series get grids of one length, which can be batched.
    """
    point_count = points.values.size
    if point_count < MIN_PADDED_MULTIPLES * multiple:
        return WeightedPoints(points.values, points.weights)
    padding_count = -point_count % multiple
    repeats = np.ones(point_count, np.int64)
    repeats[np.argsort(points.weights, kind="stable")[point_count - padding_count :]] = 2
    return WeightedPoints(points.values.repeat(repeats), (points.weights / repeats).repeat(repeats))


def _compute_power_sums(
    points: WeightedPoints, edges: IntArray, midpoints: FloatArray
) -> FloatArray:
    """Return each bin's weighted sums of (value - midpoint) to the powers 0 to 3, as (4, bins)."""
    sums = np.zeros((4, midpoints.size))
    if points.optional_weights is None:
        sums[0] = edges[1:] - edges[:-1]
    for chunk in iterate_chunks(points.values.size, 2 * CHUNK_SIZE):
        first_bin = int(edges.searchsorted(chunk.start, side="right")) - 1
        stop_bin = int(edges.searchsorted(chunk.stop))
        bins = slice(first_bin, stop_bin)
        chunk_edges = edges[first_bin : stop_bin + 1] - chunk.start
        chunk_edges[0] = 0
        chunk_edges[-1] = chunk.stop - chunk.start
        bin_starts = chunk_edges[:-1]
        offsets = points.values[chunk] - midpoints[bins].repeat(chunk_edges[1:] - bin_starts)
        terms = offsets
        if points.optional_weights is not None:
            sums[0, bins] += np.add.reduceat(points.optional_weights[chunk], bin_starts)
            terms = offsets * points.optional_weights[chunk]
        for power in (1, 2, 3):
            sums[power, bins] += np.add.reduceat(terms, bin_starts)
            if power < 3:
                terms = terms * offsets
    return sums
