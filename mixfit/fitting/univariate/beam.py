"""One level of the beam search: generate starts, screen them by EM, and optimize the best.

Batches have shape (series, starts, k) unless stated.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.distributions.batch import FitConstraints, MixtureBatch, concatenate_batches
from mixfit.fitting.degeneracy import is_nondegenerate
from mixfit.fitting.quadrature import WeightedPoints
from mixfit.fitting.standardization import StandardizedSample
from mixfit.fitting.univariate.initialization import (
    MEAN_SPLIT,
    SCALE_SPLIT,
    duplicate_largest_component,
    remove_components,
    split_components,
)
from mixfit.fitting.univariate.insertion import ComponentInserter
from mixfit.fitting.univariate.pruning import optimize_with_pruning
from mixfit.fitting.univariate.ranking import CandidateRanking, rank_candidates
from mixfit.fitting.univariate.search_budget import SearchBudget
from mixfit.fitting.univariate.steps import compute_log_likelihoods, run_e_step, run_m_step

DUPLICATE_DISTANCE = 0.2  # between components, as defined in `ranking`
MAX_FLOAT32_RANGE = 1e5  # in sd floors; for a wider sample, float32 cannot resolve every scale
FALLBACK_LOG_LIKELIHOOD = -1e30  # ranks below every real maximum, but not as a failure (-inf)

REINSERTION_PARENT_MULTIPLE = 2  # of the beam width


class CandidateBeam(NamedTuple):
    """The best distinct local maxima for one k, in descending order of log-likelihood.

    Those that are non-degenerate only by the budget's slack come last. A series with fewer
    candidates than another repeats them cyclically. `select_series` drops the series axis and those
    repeats.
    """

    mixtures: MixtureBatch  # (series, candidates, k)
    log_likelihoods: FloatArray  # (series, candidates)
    starts: MixtureBatch  # (series, candidates, k): the start that led to each candidate
    candidate_counts: IntArray  # (series,): without repeats
    start_counts: IntArray  # (series,): the starts that were tried
    maximum_counts: IntArray  # (series,): the distinct non-degenerate maxima that were found

    def select_series(self, series_index: int) -> CandidateBeam:
        """Return the beam of the series at `series_index`."""
        selection = np.s_[series_index, : self.candidate_counts[series_index]]
        return CandidateBeam(
            mixtures=self.mixtures.select_mixtures(selection),
            log_likelihoods=self.log_likelihoods[selection],
            starts=self.starts.select_mixtures(selection),
            candidate_counts=self.candidate_counts[series_index],
            start_counts=self.start_counts[series_index],
            maximum_counts=self.maximum_counts[series_index],
        )


class ParentBatch(NamedTuple):
    """Mixtures with k - 1 components, from which starts with k are derived."""

    mixtures: MixtureBatch  # (series, parents, k - 1), with cyclic repeats
    counts: IntArray  # (series,): without repeats


def get_screening_dtype(sample: StandardizedSample) -> type:
    """Return float32 if it is precise enough to screen starts on `sample`, or else float64."""
    value_range = sample.points.values[-1] - sample.points.values[0]
    return np.float32 if value_range < MAX_FLOAT32_RANGE * sample.min_sd else np.float64


class BeamSearcher:
    """The operations of the search on `grids` of one length, one for each of `samples`.

    Attributes
    ----------
    grid : WeightedPoints of shape (series, 1, n)
    """

    def __init__(
        self,
        samples: Sequence[StandardizedSample],
        grids: Sequence[WeightedPoints],
        equal_variance: bool,
    ) -> None:
        values, weights = np.array(grids).swapaxes(0, 1)[:, :, None]
        self.grid = WeightedPoints(values, weights)
        self._series_count = len(samples)
        self._constraints = FitConstraints(
            sample_size=np.array([sample.sample_size for sample in samples])[:, None, None],
            min_sd=np.array([sample.min_sd for sample in samples])[:, None, None],
            equal_variance=equal_variance,
        )
        screening_dtype = get_screening_dtype(samples[0])
        self._screening_values = values.astype(screening_dtype)
        self._screening_weights = weights.astype(screening_dtype)

    @cached_property
    def _inserter(self) -> ComponentInserter:
        return ComponentInserter(self.grid, self._constraints)

    def run_em_step(self, batch: MixtureBatch) -> tuple[MixtureBatch, FloatArray]:
        """Return `batch` after one EM step, and its log-likelihoods before that step."""
        statistics = run_e_step(self._screening_values, self._screening_weights, batch)
        return run_m_step(batch, statistics, self._constraints), statistics.log_likelihood

    def build_single_normal_beam(self, moment_estimates: MixtureBatch) -> CandidateBeam:
        """Return the beam for one normal component, whose `moment_estimates` are the maximum."""
        mixtures = self._constraints.constrain_parameters(moment_estimates)
        ones = np.ones(self._series_count, np.int64)
        return CandidateBeam(
            mixtures=mixtures,
            log_likelihoods=compute_log_likelihoods(self.grid, mixtures),
            starts=mixtures,
            candidate_counts=ones,
            start_counts=ones,
            maximum_counts=ones,
        )

    def build_beam(
        self,
        extra_starts: Sequence[MixtureBatch],
        parents: ParentBatch | None,
        budget: SearchBudget,
    ) -> CandidateBeam:
        """Search from `extra_starts`, and from the splits and insertions of `parents`."""
        starts, start_counts = self._generate_starts(extra_starts, parents, budget)
        screened, ranking = self._screen_starts(starts, budget.screening_em_steps, budget)
        if budget.shortlist_size:
            shortlist, _ = ranking.select_best(budget.shortlist_size)
            starts = starts.select_starts(shortlist)
            screened, ranking = self._screen_starts(
                screened.select_starts(shortlist), budget.shortlist_em_steps, budget
            )
        order = ranking.order[:, : ranking.distinct_counts.max()]
        maxima, log_likelihoods = self._optimize_ranked_starts(
            screened.select_starts(order), ranking, budget
        )
        optimized_starts = starts.select_starts(order[:, : log_likelihoods.shape[1]])

        # If every start of a series fails, its search continues from its first start.
        fallback = starts.select_mixtures(np.s_[:, :1])
        has_maximum = (log_likelihoods > -np.inf).any(axis=1, keepdims=True)
        fallback_log_likelihoods = np.where(has_maximum, -np.inf, FALLBACK_LOG_LIKELIHOOD)
        return self._select_beam(
            maxima=concatenate_batches([maxima, fallback]),
            log_likelihoods=np.concatenate([log_likelihoods, fallback_log_likelihoods], axis=1),
            starts=concatenate_batches([optimized_starts, fallback]),
            start_counts=start_counts,
            budget=budget,
        )

    def remove_and_reinsert_components(
        self, beam: CandidateBeam, budget: SearchBudget
    ) -> CandidateBeam:
        """Search again from the candidates of `beam` less one component, and merge the beams."""
        # Borderline parents would displace those that differ most from the best.
        strict_budget = budget._replace(degeneracy_slack=1.0)
        reduced, ranking = self._screen_starts(
            remove_components(beam.mixtures), budget.screening_em_steps, strict_budget
        )
        parent_indices, parent_counts = ranking.select_best(
            REINSERTION_PARENT_MULTIPLE * budget.beam_width
        )
        parents = ParentBatch(mixtures=reduced.select_starts(parent_indices), counts=parent_counts)
        new_beam = self.build_beam([], parents, budget)
        merged = self._select_beam(
            maxima=concatenate_batches([beam.mixtures, new_beam.mixtures]),
            log_likelihoods=np.hstack([beam.log_likelihoods, new_beam.log_likelihoods]),
            starts=concatenate_batches([beam.starts, new_beam.starts]),
            start_counts=beam.start_counts + new_beam.start_counts,
            budget=budget,
        )
        # Each count is a lower bound on the number of distinct maxima in the union.
        counts = [beam.maximum_counts, new_beam.maximum_counts, merged.maximum_counts]
        return merged._replace(maximum_counts=np.max(counts, axis=0))

    def find_local_maxima(
        self, series_indices: IntArray, starts: MixtureBatch, budget: SearchBudget
    ) -> tuple[MixtureBatch, FloatArray]:
        """Optimize `starts` (m, k), each on the grid of its entry in `series_indices` (m,).

        Returns the final mixtures and their log-likelihoods, which are -inf for a start that was
        pruned, did not converge or is degenerate.
        """
        grid = WeightedPoints(
            self.grid.values[series_indices, 0], self.grid.weights[series_indices, 0]
        )
        constraints = self._get_relaxed_constraints(budget).select_series((series_indices, 0))
        return optimize_with_pruning(grid, starts, series_indices, constraints, budget)

    def _generate_starts(
        self,
        extra_starts: Sequence[MixtureBatch],
        parents: ParentBatch | None,
        budget: SearchBudget,
    ) -> tuple[MixtureBatch, IntArray]:
        """Return all starts, and each series' number of them, excluding repeated parents."""
        extra_count = sum(batch.means.shape[1] for batch in extra_starts)
        start_counts = np.full(self._series_count, extra_count)
        derived_starts = []
        if parents is not None:
            mixtures, parent_counts = parents
            derived_starts = [
                duplicate_largest_component(mixtures),
                split_components(mixtures, MEAN_SPLIT, SCALE_SPLIT),
                self._inserter.insert_components(mixtures, parent_counts, budget.insertion_count),
            ]
            if score_count := budget.score_insertion_count:
                derived_starts.append(
                    self._inserter.insert_by_score_test(mixtures, parent_counts, score_count)
                )
                start_counts += score_count
            # Each parent gives two splits of each component, and insertions at two extremes.
            start_counts += 1 + parent_counts * (2 * mixtures.k + 2) + budget.insertion_count
        return self._constraints.constrain_parameters(
            concatenate_batches([*derived_starts, *extra_starts])
        ), start_counts

    def _screen_starts(
        self, batch: MixtureBatch, step_count: int, budget: SearchBudget
    ) -> tuple[MixtureBatch, CandidateRanking]:
        """Run `step_count` EM steps from `batch`, and rank the results."""
        # The work arrays inherit this memory order, in which sums over components are contiguous.
        batch = batch.map_fields(lambda field: field.transpose(2, 0, 1).copy().transpose(1, 2, 0))
        for _ in range(step_count):
            batch, log_likelihoods = self.run_em_step(batch)
        constraints = self._get_relaxed_constraints(budget)
        return batch, rank_candidates(batch, log_likelihoods, constraints, DUPLICATE_DISTANCE)

    def _get_relaxed_constraints(self, budget: SearchBudget) -> FitConstraints:
        return self._constraints._replace(degeneracy_slack=budget.degeneracy_slack)

    def _optimize_ranked_starts(
        self, batch: MixtureBatch, ranking: CandidateRanking, budget: SearchBudget
    ) -> tuple[MixtureBatch, FloatArray]:
        """Optimize in place the distinct starts of `batch`, which is in the order of `ranking`.

        Starts that will become degenerate rank highest after a few EM steps. Therefore a series
        takes further groups until it has half as many valid maxima as a group has starts. Returns
        the leading columns of `batch` and their log-likelihoods, which are -inf unless valid.
        """
        column_count = batch.means.shape[1]
        log_likelihoods = np.full((self._series_count, column_count), -np.inf)
        is_pending = np.arange(column_count) < ranking.distinct_counts[:, None]
        used_count = 0
        while True:
            is_eligible = is_pending & (is_pending.cumsum(axis=1) <= budget.newton_batch_size)
            selection = is_eligible.nonzero()
            series_indices, columns = selection
            if not columns.size:
                break
            maxima, log_likelihoods[selection] = self.find_local_maxima(
                series_indices, batch.select_mixtures(selection), budget
            )
            for field, optimized_field in zip(batch, maxima, strict=True):
                field[selection] = optimized_field
            used_count = max(used_count, int(columns.max()) + 1)
            is_valid = log_likelihoods > -np.inf
            if budget.degeneracy_slack > 1:
                is_valid &= is_nondegenerate(batch, self._constraints)
            valid_counts = is_valid.sum(axis=1, keepdims=True)
            is_pending &= ~is_eligible & (2 * valid_counts < budget.newton_batch_size)
        leading_columns = np.s_[:, :used_count]
        return batch.select_mixtures(leading_columns), log_likelihoods[leading_columns]

    def _select_beam(
        self,
        *,
        maxima: MixtureBatch,
        log_likelihoods: FloatArray,
        starts: MixtureBatch,
        start_counts: IntArray,
        budget: SearchBudget,
    ) -> CandidateBeam:
        """Keep each series' best `budget.beam_width` distinct `maxima`, with their `starts`."""
        is_valid = log_likelihoods > FALLBACK_LOG_LIKELIHOOD
        ranking = rank_candidates(
            maxima, log_likelihoods, self._constraints, DUPLICATE_DISTANCE, is_valid
        )
        if budget.degeneracy_slack > 1:
            is_borderline = ~is_nondegenerate(maxima, self._constraints)
            ranking = ranking.demote_candidates(is_borderline, budget.beam_width)
        best_indices, candidate_counts = ranking.select_best(budget.beam_width)
        return CandidateBeam(
            mixtures=maxima.select_starts(best_indices),
            log_likelihoods=log_likelihoods[np.arange(self._series_count)[:, None], best_indices],
            starts=starts.select_starts(best_indices),
            candidate_counts=candidate_counts,
            start_counts=start_counts,
            maximum_counts=ranking.nondegenerate_counts,
        )
