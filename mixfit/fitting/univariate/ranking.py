"""Ranking of candidate mixtures by log-likelihood, with near-duplicates counted once."""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray
from mixfit.distributions.batch import FitConstraints, MixtureBatch
from mixfit.fitting.degeneracy import is_nondegenerate


class CandidateRanking(NamedTuple):
    """The order of each series' candidates: non-degenerate, then degenerate, then duplicates."""

    order: IntArray  # (series, starts): within each group, by descending log-likelihood
    distinct_counts: IntArray  # (series,): the number of candidates that are not duplicates
    nondegenerate_counts: IntArray  # (series,): how many of those are non-degenerate

    def select_best(self, limit: int) -> tuple[IntArray, IntArray]:
        """Return the indices of each series' best `limit` distinct candidates, and their counts.

        A series with fewer than another repeats its indices cyclically, to fill the array.
        """
        counts = np.minimum(self.distinct_counts, limit)
        ranks = np.arange(counts.max()) % counts[:, None]
        return self.order[np.arange(len(ranks))[:, None], ranks], counts

    def demote_candidates(self, is_demoted: BoolArray, limit: int) -> CandidateRanking:
        """Among the best `limit`, move those of the mask `is_demoted` (series, starts) last."""
        series_indices = np.arange(len(self.order))[:, None]
        is_beyond = (
            np.arange(self.order.shape[1]) >= np.minimum(self.distinct_counts, limit)[:, None]
        )
        ranks = np.lexsort((is_demoted[series_indices, self.order], is_beyond))
        return self._replace(order=self.order[series_indices, ranks])


def rank_candidates(
    batch: MixtureBatch,
    log_likelihoods: FloatArray,
    constraints: FitConstraints,
    duplicate_distance: float,
    is_valid: BoolArray | None = None,
) -> CandidateRanking:
    """Rank the candidates of `batch` (series, starts, k) by `log_likelihoods` (series, starts).

    A candidate is a duplicate if it is within `duplicate_distance` of a better one, or if its
    log-likelihood is -inf. `is_valid` masks the non-degenerate candidates, if they are known.
    """
    is_failed = np.isneginf(log_likelihoods)
    if is_valid is None:
        is_valid = is_nondegenerate(batch, constraints) & ~is_failed
    order = np.lexsort((-log_likelihoods, ~is_valid))
    series_indices = np.arange(len(order))[:, None]
    is_earlier = np.tri(order.shape[1], k=-1, dtype=bool)
    later_indices, _ = find_duplicate_pairs(
        batch.select_starts(order), is_earlier, duplicate_distance
    )
    is_duplicate = is_failed[series_indices, order]
    is_duplicate.put(later_indices, True)
    is_distinct = ~is_duplicate
    final_order = order[series_indices, is_duplicate.argsort(axis=1, kind="stable")]
    return CandidateRanking(
        order=final_order,
        distinct_counts=is_distinct.sum(axis=1),
        nondegenerate_counts=(is_valid[series_indices, order] & is_distinct).sum(axis=1),
    )


def find_duplicate_pairs(
    batch: MixtureBatch, is_compared: BoolArray, max_distance: float
) -> tuple[IntArray, IntArray]:
    """Return the flat indices of the pairs in `batch` (..., starts, k) within `max_distance`.

    Only the pairs in the mask `is_compared` (starts, starts) are considered. The distance between
    mixtures is the Hausdorff distance between their sets of components. That between components is
    |mean difference| / smaller scale + |log scale difference|.
    """
    start_count = len(is_compared)
    fields = np.array([batch.means, batch.scales, np.log(batch.scales)])
    fields = fields.reshape(3, -1, batch.k).swapaxes(1, 2).copy()  # (3, k, mixtures)

    # Duplicates have similar minimum and maximum scales, which excludes most pairs cheaply.
    for reduction in (np.minimum, np.maximum):
        extremes = reduction.reduce(fields[2]).reshape(-1, 1, start_count)
        is_compared = is_compared & (np.abs(extremes.mT - extremes) < max_distance)
    first_indices, offsets = np.divmod(is_compared.ravel().nonzero()[0], start_count)
    if not first_indices.size:
        return first_indices, offsets
    second_indices = first_indices - first_indices % start_count + offsets

    # Gather both members of each pair, so that they broadcast to (k, k, pairs).
    first_means, first_scales, first_logs = fields.take(first_indices, axis=2)[:, :, None]
    second_means, second_scales, second_logs = fields.take(second_indices, axis=2)[:, None]
    distances = np.abs(first_means - second_means) / np.minimum(first_scales, second_scales)
    distances += np.abs(first_logs - second_logs)
    is_close = distances < max_distance
    is_duplicate = np.logical_and.reduce(is_close.any(axis=0) & is_close.any(axis=1))
    return first_indices[is_duplicate], second_indices[is_duplicate]
