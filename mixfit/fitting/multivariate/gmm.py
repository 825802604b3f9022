"""The best non-degenerate multivariate mixture, by a greedy search over increasing k."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray, normalize_log_weights
from mixfit.distributions.batch import INITIAL_DF, NEARLY_NORMAL_DF
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.fitting.multivariate.batch import MultivariateMixtureBatch, concatenate_starts
from mixfit.fitting.multivariate.initialization import (
    compute_partition_statistics,
    generate_partition_labels,
    insert_components,
    remove_components,
    split_components,
)
from mixfit.fitting.multivariate.parameterization import CholeskyParameterization
from mixfit.fitting.multivariate.steps import (
    QuadraticFeatures,
    mask_nondegenerate_starts,
    rank_distinct_starts,
    run_e_step,
    run_m_step,
)
from mixfit.fitting.multivariate.whitening import MAX_WHITENED_MAGNITUDE, WhitenedSample
from mixfit.fitting.optimizers.bfgs import LogLikelihoodObjective, ObjectiveValue
from mixfit.fitting.optimizers.multistart import (
    COARSE_TOLERANCE,
    CoarseMaximum,
    IntermediateStageSettings,
    MultiStartOptimizer,
    ScreeningRound,
)
from mixfit.fitting.optimizers.result import Iterate, OptimizationResult, StopReason
from mixfit.fitting.results import (
    MixtureFit,
    OptimizerSettings,
    SearchSummary,
    build_mixture_fit,
    unstandardize_iterates,
)
from mixfit.progress import Progress, ignore_progress

# Tuned on the tuning cases of `python -m benchmarks joint`; run it after any change.
MIN_SEARCH_ROWS = 6_000
SEARCH_ROWS_PER_DIMENSION = 100
MIN_SUBSAMPLING_RATIO = 1.5  # of all rows to the search rows
INTERMEDIATE_STAGE_RATIO = 7  # the least ratio of the row counts of consecutive stages
RANDOM_PARTITION_COUNT = 18
INSERTION_COUNT = 18
PARENT_COUNT = 2
SPLIT_SHIFT = 0.8  # sds
SPLIT_SCALE_FACTORS = (0.75, 1.5)
EM_ITERATIONS_AFTER_REMOVAL = 6
SCREENING_SCHEDULE = (
    ScreeningRound(em_iterations=6, survivor_count=24),
    ScreeningRound(em_iterations=10, survivor_count=10),
    ScreeningRound(em_iterations=20, survivor_count=3),
)
SINGLE_COMPONENT_SCHEDULE = (ScreeningRound(em_iterations=1, survivor_count=1),)

type _Maximum = CoarseMaximum[MultivariateMixtureBatch]


class _SizeSearchResult(NamedTuple):
    maxima: list[_Maximum]  # distinct and non-degenerate, best first
    start_count: int


class _MixtureProblem:
    """The `MultiStartProblem` of a mixture of `sample`. EM runs in float32, and BFGS in float64."""

    intermediate_settings = IntermediateStageSettings(tol=COARSE_TOLERANCE, resumes_search=False)

    def __init__(
        self, sample: WhitenedSample, equal_variance: bool, rng: np.random.Generator
    ) -> None:
        self._sample = sample
        self._equal_variance = equal_variance
        row_count = sample.weights.size
        search_row_count = max(MIN_SEARCH_ROWS, SEARCH_ROWS_PER_DIMENSION * sample.dimension)
        self._stage_rows: list[slice | IntArray] = []
        if row_count > MIN_SUBSAMPLING_RATIO * search_row_count:
            self._stage_rows.append(np.sort(rng.choice(row_count, search_row_count, replace=False)))
            stride = row_count // (INTERMEDIATE_STAGE_RATIO * search_row_count)
            if stride >= INTERMEDIATE_STAGE_RATIO:
                self._stage_rows.append(slice(None, None, stride))
        self._stage_rows.append(slice(None))
        self.stage_count = len(self._stage_rows)
        self._stage_features: dict[int, QuadraticFeatures] = {}
        features = self._get_features(0)
        self.search_coordinates = features.coordinates
        self.search_sample_size = float(features.weights.sum())
        clipped = features.coordinates.clip(-MAX_WHITENED_MAGNITUDE, MAX_WHITENED_MAGNITUDE)
        self._float32_features = QuadraticFeatures(clipped.astype(np.float32), features.weights)

    def fit_partitions(
        self, labels: IntArray, k: int, is_student: bool
    ) -> MultivariateMixtureBatch:
        """Return one start for each row of `labels`, with a component for each of `k` groups."""
        statistics = compute_partition_statistics(self._float32_features, labels, k)
        df = np.full((len(labels), int(is_student)), INITIAL_DF)
        return run_m_step(statistics, df, self._sample, self._equal_variance)

    def run_em_step(
        self, batch: MultivariateMixtureBatch
    ) -> tuple[MultivariateMixtureBatch, FloatArray]:
        statistics = run_e_step(self._float32_features, batch)
        next_batch = run_m_step(statistics, batch.df, self._sample, self._equal_variance)
        return next_batch, statistics.log_likelihood

    def rank_starts(self, batch: MultivariateMixtureBatch, log_likelihoods: FloatArray) -> IntArray:
        return rank_distinct_starts(batch, log_likelihoods, self._mask_nondegenerate(batch))

    def is_nondegenerate(self, model: MultivariateMixtureBatch) -> bool:
        return bool(self._mask_nondegenerate(model)[0])

    def build_objective(
        self, model: MultivariateMixtureBatch, stage: int
    ) -> LogLikelihoodObjective[MultivariateMixtureBatch]:
        """Return the objective over k softmax coordinates for the weights, then the components."""
        features = self._get_features(stage)
        k = model.k
        parameterization = CholeskyParameterization(
            model, self._sample.covariance_floor, self._equal_variance
        )
        units = parameterization.component_units
        initial_log_weights = np.log(model.weights[0])[:, None]

        def evaluate_point(point: FloatArray) -> ObjectiveValue[MultivariateMixtureBatch]:
            weights = initial_log_weights + units * point[:k, None]
            normalize_log_weights(weights)
            trial = parameterization.build_model(point[k:])._replace(weights=weights.T)
            statistics = run_e_step(features, trial)
            counts = statistics.component_counts
            weight_gradient = units[:, 0] * (counts - trial.weights * counts.sum())
            component_gradient = parameterization.compute_gradient(point[k:], trial, statistics)
            return ObjectiveValue(
                log_likelihood=float(statistics.log_likelihood[0]),
                gradient=np.append(weight_gradient, component_gradient),
                parameters=trial,
            )

        return LogLikelihoodObjective(
            evaluate=evaluate_point,
            dimension=k + parameterization.dimension,
            sample_size=float(features.weights.sum()),
        )

    def _mask_nondegenerate(self, batch: MultivariateMixtureBatch) -> BoolArray:
        return mask_nondegenerate_starts(
            batch, self._sample, self.search_sample_size, self._equal_variance
        )

    def _get_features(self, stage: int) -> QuadraticFeatures:
        if stage > 1:
            self._stage_features.pop(stage - 1, None)  # frees the intermediate stage
        if stage not in self._stage_features:
            rows = self._stage_rows[stage]
            coordinates = self._sample.coordinates[:, rows]
            if isinstance(rows, slice) and rows.step:
                coordinates = coordinates.copy()  # a strided view makes every pass slower
            self._stage_features[stage] = QuadraticFeatures(coordinates, self._sample.weights[rows])
        return self._stage_features[stage]


class MultivariateMixtureSearch:
    """Fits mixtures to `sample` under `settings`. A fixed seed makes the search deterministic."""

    def __init__(
        self,
        sample: WhitenedSample,
        settings: OptimizerSettings,
        progress: Progress = ignore_progress,
    ) -> None:
        self._sample = sample
        self._settings = settings
        self._progress = progress
        self._rng = np.random.default_rng(0)
        self._problem = _MixtureProblem(sample, settings.equal_variance, self._rng)
        self._optimizer = MultiStartOptimizer[MultivariateMixtureBatch](
            problem=self._problem, max_iter=settings.max_iter, tol=settings.tol, progress=progress
        )

    def fit_mixtures(
        self, component_counts: Sequence[int]
    ) -> list[MixtureFit[MultivariateMixture]]:
        """Return the best non-degenerate mixture for each k of `component_counts`."""
        fits = []
        summaries: list[SearchSummary] = []
        results = self._search_sizes(max(component_counts), self._settings.is_student)
        for k, (maxima, start_count) in enumerate(results, 1):
            best, *others = maxima
            scaled = (
                best.log_likelihood * self._sample.sample_size / self._problem.search_sample_size
            )
            summary = SearchSummary(
                k=k,
                start_count=start_count,
                maximum_count=len(maxima),
                best_log_likelihood=self._sample.unstandardize_log_likelihood(scaled),
                runner_up_margin=best.log_likelihood - others[0].log_likelihood if others else None,
            )
            if k in component_counts:
                fit = self._refine_maximum(best)
                final_summary = summary._replace(best_log_likelihood=fit.log_likelihood)
                fits.append(replace(fit, search_summaries=(*summaries, final_summary)))
            summaries.append(summary)
        return fits

    def fit_from_start(self, start: MultivariateMixture) -> MixtureFit[MultivariateMixture] | None:
        """Return the local maximum reached from `start`, or None if it is degenerate."""
        model = self._sample.standardize_mixture(start).select_starts(None)
        if model.is_student != self._settings.is_student:
            model = model.replace_df(NEARLY_NORMAL_DF if self._settings.is_student else None)
        if self._settings.equal_variance:
            model, _ = self._problem.run_em_step(model)  # pools the scale matrices
        maximum = self._optimizer.optimize_start(model)
        return None if maximum is None else self._refine_maximum(maximum)

    def _search_sizes(self, max_k: int, is_student: bool) -> Iterator[_SizeSearchResult]:
        """Yield the maxima for k = 1 to `max_k`. The best of each k initialize the next."""
        normal_results = self._search_sizes(max_k, is_student=False) if is_student else None
        previous_maxima: list[_Maximum] = []
        for k in range(1, max_k + 1):
            labels = generate_partition_labels(
                self._problem.search_coordinates, k, RANDOM_PARTITION_COUNT, self._rng
            )
            batches = [self._problem.fit_partitions(labels if k > 1 else labels[:1], k, is_student)]
            if normal_results:
                normal_parents = _select_parents(next(normal_results).maxima)
                batches.append(normal_parents.replace_df(NEARLY_NORMAL_DF))
            if previous_maxima:
                batches.append(self._add_component(_select_parents(previous_maxima)))
            starts = concatenate_starts(batches)
            maxima = self._find_maxima(starts)
            start_count = starts.start_count
            if maxima and k > 2:
                starts = self._remove_and_reinsert_components(maxima[0].model)
                maxima = _deduplicate_maxima(maxima + self._find_maxima(starts))
                start_count += starts.start_count
            # The log-likelihood must not decrease with k.
            if previous_maxima and (
                not maxima or maxima[0].log_likelihood < previous_maxima[0].log_likelihood
            ):
                maxima = [_duplicate_largest_component(previous_maxima[0])]
            self._progress(f"searched k = {k} of {max_k}")
            previous_maxima = maxima
            yield _SizeSearchResult(maxima=maxima, start_count=start_count)

    def _add_component(self, parents: MultivariateMixtureBatch) -> MultivariateMixtureBatch:
        """Return starts with one more component than `parents`."""
        second_axis = -min(2, self._sample.dimension)
        coordinates = self._problem.search_coordinates
        return concatenate_starts(
            [
                split_components(parents, shift=SPLIT_SHIFT),
                split_components(parents, shift=SPLIT_SHIFT, axis=second_axis),
                split_components(parents, scale_factors=SPLIT_SCALE_FACTORS),
                insert_components(parents, coordinates, INSERTION_COUNT, self._rng),
            ]
        )

    def _remove_and_reinsert_components(
        self, model: MultivariateMixtureBatch
    ) -> MultivariateMixtureBatch:
        """Return starts in which one component of `model` is replaced."""
        reduced = remove_components(model)
        for _ in range(EM_ITERATIONS_AFTER_REMOVAL):
            reduced, log_likelihoods = self._problem.run_em_step(reduced)
        return self._add_component(reduced.select_starts(np.argsort(-log_likelihoods)))

    def _find_maxima(self, starts: MultivariateMixtureBatch) -> list[_Maximum]:
        schedule = SCREENING_SCHEDULE if starts.k > 1 else SINGLE_COMPONENT_SCHEDULE
        maxima = self._optimizer.find_maxima(starts, schedule)
        return _deduplicate_maxima(
            [maximum for maximum in maxima if self._problem.is_nondegenerate(maximum.model)]
        )

    def _refine_maximum(self, maximum: _Maximum) -> MixtureFit[MultivariateMixture]:
        result = self._optimizer.refine_maximum(maximum)
        result = result._replace(iterates=_remove_batch_axis(result.iterates))
        screening_iterates = _remove_batch_axis(self._optimizer.get_screening_iterates(maximum))
        fit = build_mixture_fit(self._sample, result, self._settings)
        return replace(
            fit,
            compute_search_path=partial(unstandardize_iterates, self._sample, screening_iterates),
        )


def _remove_batch_axis(
    iterates: Sequence[Iterate[MultivariateMixtureBatch]],
) -> list[Iterate[MultivariateMixtureBatch]]:
    return [Iterate(model.select_starts(0), log_likelihood) for model, log_likelihood in iterates]


def _select_parents(maxima: Sequence[_Maximum]) -> MultivariateMixtureBatch:
    return concatenate_starts([maximum.model for maximum in maxima[:PARENT_COUNT]])


def _deduplicate_maxima(maxima: Sequence[_Maximum]) -> list[_Maximum]:
    """Sort `maxima`, best first, and drop those within `COARSE_TOLERANCE` of their predecessor."""
    ordered = sorted(maxima, key=lambda maximum: -maximum.log_likelihood)
    gaps = -np.diff([maximum.log_likelihood for maximum in ordered], prepend=np.inf)
    return [maximum for maximum, gap in zip(ordered, gaps, strict=True) if gap > COARSE_TOLERANCE]


def _duplicate_largest_component(maximum: _Maximum) -> _Maximum:
    """Return the density of `maximum` as a mixture with one more component."""
    model = split_components(maximum.model).select_starts([maximum.model.weights.argmax()])
    iterates = [Iterate(model, maximum.log_likelihood)]
    return CoarseMaximum(OptimizationResult(iterates=iterates, stop_reason=StopReason.TOLERANCE))
