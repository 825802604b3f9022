"""Starting points that insert a component where a parent most underestimates the density.

Batches have shape (series, mixtures, k), and grids (series, 1, n).
"""

import math
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.distributions.batch import FitConstraints, MixtureBatch
from mixfit.distributions.families import LOG_SQRT_2PI
from mixfit.fitting.degeneracy import POINT_MASS_FRACTION
from mixfit.fitting.quadrature import WeightedPoints
from mixfit.fitting.univariate.derivatives import compute_scores
from mixfit.fitting.univariate.steps import compute_density_terms

# Insertion windows. The values were tuned with the search budgets.
WINDOW_STRIDE_DIVISOR = 4  # windows of one length start every quarter of that length
MIN_INTERIOR_WINDOW_LENGTH = 4  # grid points; shorter windows are placed only at the two ends
SHORT_GRID_DIVISOR = 16  # on a short grid, that minimum is the grid's length over this divisor
WINDOW_WIDTH_IN_SDS = 4  # about sqrt(2 pi e), the effective width of a normal
MAX_RELATIVE_POINT_WEIGHT = 1.5  # times the 80th percentile of the grid's weights
MIN_LOG_DENSITY_RATIO = 0.1
MIN_INSERTED_FRACTION = 0.3  # of the window's weight
MAX_INSERTED_WEIGHT = 0.9

# The score test.
MIN_SCORE_WINDOW_LENGTH = 8  # grid points; a component on fewer collapses onto one of them
MAX_SCORE_WEIGHT = 0.3  # the quadratic model is not trusted for a heavier component
MIN_LOG_DENSITY = -100.0  # keeps the squared density ratios finite
RELATIVE_INFORMATION_RIDGE = 1e-9  # per observation; duplicate components have collinear scores


class _InsertionWindows(NamedTuple):
    """Ranges of consecutive grid points, each a candidate location for a new component."""

    bounds: IntArray  # (2 * windows,): alternating start and stop indices
    lengths: IntArray  # (windows,)
    extreme_indices: IntArray  # (2,): the windows of only the minimum and only the maximum
    first_scored_index: int  # the windows are in order of length; these are long enough to score
    overlap_penalties: FloatArray  # (windows, windows): -inf if equally long and overlapping, or 0

    def sum_values(self, values: FloatArray) -> FloatArray:
        """Sum `values` (..., n) over each window, with shape (..., windows)."""
        # Differences of prefix sums would be faster, but lose all precision after an outlier.
        # The padding makes n a valid stop index.
        padded = np.concatenate([values, values[..., :1]], axis=-1)
        return np.add.reduceat(padded, self.bounds, axis=-1)[..., ::2]


@cache
def _build_insertion_windows(point_count: int) -> _InsertionWindows:
    """Build windows over `point_count` points, whose lengths are powers of two up to half."""
    ranges = []
    for exponent in range(max(1, (point_count // 2).bit_length())):
        length = 2**exponent
        starts = np.arange(0, point_count - length + 1, max(1, length // WINDOW_STRIDE_DIVISOR))
        if length < min(MIN_INTERIOR_WINDOW_LENGTH, point_count / SHORT_GRID_DIVISOR):
            starts = starts[[0, -1]]  # so few points form a valid component only as outliers
        ranges.append([starts, starts + length])
    starts, stops = np.hstack(ranges)
    lengths = stops - starts
    is_overlapping = (starts < stops[:, None]) & (starts[:, None] < stops)
    is_overlapping &= lengths == lengths[:, None]
    return _InsertionWindows(
        bounds=np.column_stack([starts, stops]).ravel(),
        lengths=lengths,
        extreme_indices=np.flatnonzero(lengths == 1)[[0, -1]],
        first_scored_index=int(lengths.searchsorted(MIN_SCORE_WINDOW_LENGTH)),
        overlap_penalties=np.where(is_overlapping, -np.inf, 0).astype(np.float32),
    )


class ComponentInserter:
    """Inserts a component where a parent most underestimates the density of `grid`."""

    def __init__(self, grid: WeightedPoints, constraints: FitConstraints) -> None:
        point_count = grid.values.shape[-1]
        # Cap the weight of a repeated value that is too rare to be a point mass. Otherwise every
        # insertion would be placed on it, and be degenerate.
        typical_weight = np.sort(grid.weights)[..., point_count * 4 // 5, None]
        weights = np.where(
            grid.weights < POINT_MASS_FRACTION * constraints.sample_size,
            np.minimum(grid.weights, MAX_RELATIVE_POINT_WEIGHT * typical_weight),
            grid.weights,
        )
        self._values = grid.values
        self._weights = weights
        self._uncapped_weights = grid.weights
        self._sample_size = constraints.sample_size
        self._windows = _build_insertion_windows(point_count)

        # The moments of each window, with shape (series, 1, windows).
        counts, sums, square_sums = self._windows.sum_values(
            np.array([weights, weights * grid.values, weights * grid.values * grid.values])
        )
        self._counts = counts
        self._means = sums / counts
        variances = square_sums / counts - self._means**2
        self._sds = np.sqrt(np.maximum(variances, constraints.min_sd**2))

    def insert_components(
        self, parents: MixtureBatch, parent_counts: IntArray, start_count: int
    ) -> MixtureBatch:
        """Return starts with k + 1 components, as (series, start_count + 2 * parents, k + 1).

        `start_count` starts are divided among the first `parent_counts` (series,) of `parents`, in
        order of estimated gain. Every parent also gets a component at each extreme value.
        """
        gains, unexplained_fractions = self._estimate_gains(parents)
        series_count, padded_parent_count, _ = gains.shape
        gains[..., self._windows.extreme_indices] = -np.inf
        parent_indices, window_indices = self._select_windows(gains, parent_counts, start_count)

        # The gain at an outlier is underestimated, since the other components shrink once it has
        # its own. Therefore both extremes are always included.
        extremes = np.empty((2, series_count, 2, padded_parent_count), np.int64)
        extremes[0] = np.arange(padded_parent_count)
        extremes[1] = self._windows.extreme_indices[:, None]
        parent_indices, window_indices = np.concatenate(
            [(parent_indices, window_indices), extremes.reshape(2, series_count, -1)], axis=-1
        )

        series_indices = np.arange(series_count)[:, None]
        fractions = unexplained_fractions[series_indices, parent_indices, window_indices]
        counts = self._counts[series_indices, 0, window_indices]
        counts *= np.maximum(fractions, MIN_INSERTED_FRACTION)
        weights = np.minimum(counts / self._sample_size[:, 0], MAX_INSERTED_WEIGHT)
        return self._append_components(parents, parent_indices, window_indices, weights)

    def insert_by_score_test(
        self, parents: MixtureBatch, parent_counts: IntArray, start_count: int
    ) -> MixtureBatch:
        """Like `insert_components`, ranking the windows by a score test, and without the extremes.

        This finds a broad, slight excess, which pays only after the other components adjust.
        """
        shape = (*parents.means.shape[:2], self._windows.lengths.size)
        gains = np.full(shape, -np.inf)
        weights = np.full(shape, MAX_SCORE_WEIGHT)
        scored = slice(self._windows.first_scored_index, None)
        gains[..., scored], weights[..., scored] = self._run_score_tests(parents)
        parent_indices, window_indices = self._select_windows(gains, parent_counts, start_count)
        weights = weights[np.arange(len(gains))[:, None], parent_indices, window_indices]
        return self._append_components(parents, parent_indices, window_indices, weights)

    def _select_windows(
        self, gains: FloatArray, parent_counts: IntArray, start_count: int
    ) -> tuple[IntArray, IntArray]:
        """Return the parent and the window (series, start_count) of the starts. Alters `gains`."""
        # Greedy non-maximum suppression: take the best window, then exclude those it overlaps.
        ranked_windows = []
        for _ in range(math.ceil(start_count / int(parent_counts.min()))):
            best_windows = gains.argmax(axis=-1)
            ranked_windows.append(best_windows)
            gains += self._windows.overlap_penalties.take(best_windows, axis=0)
        ranks, parent_indices = np.divmod(np.arange(start_count), parent_counts[:, None])
        series_indices = np.arange(len(gains))[:, None]
        return parent_indices, np.array(ranked_windows)[ranks, series_indices, parent_indices]

    def _append_components(
        self,
        parents: MixtureBatch,
        parent_indices: IntArray,
        window_indices: IntArray,
        weights: FloatArray,
    ) -> MixtureBatch:
        """Add to the selected `parents` a component with a window's moments and with `weights`."""
        children = parents.select_starts(parent_indices)
        selection = (np.arange(len(weights))[:, None, None], 0, window_indices[..., None])
        weights = weights[..., None]
        return MixtureBatch(
            weights=np.concatenate([children.weights * (1 - weights), weights], axis=-1),
            means=np.concatenate([children.means, self._means[selection]], axis=-1),
            scales=np.concatenate([children.scales, self._sds[selection]], axis=-1),
            df=children.df,
        )

    @cached_property
    def _window_densities(self) -> FloatArray:
        """The normal density of each scored window on the grid, as (series, n, windows)."""
        scored = slice(self._windows.first_scored_index, None)
        sds = self._sds[..., scored]
        densities: FloatArray = self._values.mT - self._means[..., scored]
        densities *= densities
        densities *= -0.5 / (sds * sds)
        densities -= np.log(sds) + LOG_SQRT_2PI
        np.maximum(densities, 2 * MIN_LOG_DENSITY, out=densities)
        np.exp(densities, out=densities)
        return densities

    def _run_score_tests(self, parents: MixtureBatch) -> tuple[FloatArray, FloatArray]:
        """Return the gain and the weight (series, parents, windows) of each scored window's normal.

        They maximize the quadratic model of Rao's score test for a weight of zero, in which the
        parameters of the parent are nuisance parameters.
        """
        densities = self._window_densities
        terms = compute_density_terms(self._values, parents)
        inverse_densities = np.exp(-np.maximum(terms.log_density, MIN_LOG_DENSITY))
        ratio_weights = self._uncapped_weights * inverse_densities
        weight_scores = np.maximum(ratio_weights @ densities - self._sample_size, 0)
        information = (ratio_weights * inverse_densities) @ (densities * densities)

        scores = compute_scores(terms, parents)
        ridge = RELATIVE_INFORMATION_RIDGE * self._sample_size
        nuisance_information = (scores * self._uncapped_weights[:, None]) @ scores.mT
        eigenvalues, eigenvectors = np.linalg.eigh(nuisance_information)
        whitened = eigenvectors.mT @ scores / np.sqrt(np.abs(eigenvalues) + ridge)[..., None]
        cross_information = (whitened * ratio_weights[:, :, None]) @ densities[:, None]
        information = np.maximum(information - np.square(cross_information).sum(axis=2), ridge)

        weights = np.minimum(weight_scores / information, MAX_SCORE_WEIGHT)
        gains = weights * (weight_scores - 0.5 * weights * information)
        return gains, np.maximum(weights, 1 / self._sample_size).clip(max=MAX_SCORE_WEIGHT)

    def _estimate_gains(self, parents: MixtureBatch) -> tuple[FloatArray, FloatArray]:
        """Return each window's gain, and the fraction of its weight that a parent cannot explain.

        Both have shape (series, parents, windows). The gain is the Poisson log-likelihood ratio of
        the window's observed count to its expected count.
        """
        weighted_log_densities = (
            compute_density_terms(self._values, parents).log_density * self._weights
        )
        mean_log_densities = self._windows.sum_values(weighted_log_densities) / self._counts
        empirical_densities = self._counts / (self._sample_size * WINDOW_WIDTH_IN_SDS * self._sds)
        log_ratios = np.log(empirical_densities) - mean_log_densities
        unexplained_fractions = -np.expm1(-np.maximum(log_ratios, MIN_LOG_DENSITY_RATIO))
        return self._counts * (log_ratios - unexplained_fractions), unexplained_fractions
