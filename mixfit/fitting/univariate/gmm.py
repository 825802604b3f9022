"""The best non-degenerate mixture: the search's candidates, optimized on the full sample."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.distributions.batch import NEARLY_NORMAL_DF, MixtureBatch
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.degeneracy import is_nondegenerate
from mixfit.fitting.optimizers.result import Iterate, OptimizationResult
from mixfit.fitting.quadrature import WeightedPoints
from mixfit.fitting.results import (
    MixtureFit,
    OptimizerSettings,
    SearchSummary,
    TraceStep,
    build_mixture_fit,
    unstandardize_iterates,
)
from mixfit.fitting.size_selection import AutoRange, fit_until_bic_minimum
from mixfit.fitting.standardization import StandardizedSample, count_distinct
from mixfit.fitting.univariate.beam import CandidateBeam
from mixfit.fitting.univariate.initialization import duplicate_largest_component
from mixfit.fitting.univariate.newton import run_newton
from mixfit.fitting.univariate.refinement import optimize_with_refinement
from mixfit.fitting.univariate.search import (
    iterate_lookahead_beams,
    iterate_sample_beams,
    replay_search_path,
    rescore_beams,
    run_beam_search,
)
from mixfit.fitting.univariate.steps import run_chunked_e_step
from mixfit.progress import Progress, ignore_progress

# The sum of these bounds the error of a log-likelihood from the coarse search, in nats.
SEARCH_ERROR = 2.0
SEARCH_ERROR_PER_OBSERVATION = 1e-3
# The same for a difference of two on the intermediate grid. Wider bounds changed no bootstrap
# p-value near 0.05.
RESCORING_ERROR = 0.02
RESCORING_ERROR_PER_OBSERVATION = 1e-5
# The allowance for the maxima that the lookahead of `-k auto` misses, and for its grid, in nats.
LOOKAHEAD_ERROR = 4.0
LOOKAHEAD_ERROR_PER_OBSERVATION = 2e-4
MIN_IMPROVEMENT = 1e-6  # nats; within this, the candidate that the search ranked higher is kept


def fit_best_mixtures(
    samples: Sequence[StandardizedSample],
    component_counts: Sequence[int],
    settings: OptimizerSettings,
    progress: Progress = ignore_progress,
) -> list[list[MixtureFit[Mixture]]]:
    """Fit the non-degenerate mixtures of highest likelihood that a deterministic search finds.

    Parameters
    ----------
    samples : sequence of StandardizedSample
        They are searched in batches. No result depends on the other samples.
    component_counts : sequence of int
        The values of k to fit.
    settings : OptimizerSettings
    progress : callable
        Receives status messages.

    Returns
    -------
    list of list of MixtureFit
        For each sample, one fit for each k that does not exceed its number of distinct values.
    """
    max_ks = [count_distinct(sample.points.values, max(component_counts)) for sample in samples]
    fits: list[list[MixtureFit[Mixture]]] = [[] for _ in samples]
    for max_k in set(max_ks):
        indices = [index for index, sample_max_k in enumerate(max_ks) if sample_max_k == max_k]
        group = [samples[index] for index in indices]
        group_beams = run_beam_search(
            group, max_k, settings.is_student, settings.equal_variance, progress
        )
        for index, beams in zip(indices, group_beams, strict=True):
            refiner = _CandidateRefiner(samples[index], beams, settings)
            fits[index] = [refiner.build_fit(k) for k in component_counts if k <= max_k]
    return fits


def fit_mixtures_until_bic_minimum(
    sample: StandardizedSample,
    auto_range: AutoRange,
    settings: OptimizerSettings,
    progress: Progress = ignore_progress,
) -> list[MixtureFit[Mixture]]:
    """Fit k = 1, 2, ... components to `sample`, until BIC rules out the rest of `auto_range`.

    Each fit equals that of `fit_best_mixtures`. BIC can have several local minima in k, so the
    remaining sizes are ruled out by a narrow search of each, and not by extrapolation.
    """
    max_k = count_distinct(sample.points.values, auto_range.max_k)
    equal_variance = settings.equal_variance
    beams: list[CandidateBeam] = []
    refiner = _CandidateRefiner(sample, beams, settings)
    lookahead_error = LOOKAHEAD_ERROR + LOOKAHEAD_ERROR_PER_OBSERVATION * sample.sample_size

    def iterate_fits() -> Iterator[list[MixtureFit[Mixture]]]:
        for beam in iterate_sample_beams(sample, max_k, settings.is_student, equal_variance):
            beams.append(beam)
            progress(f"searched k = {len(beams)}")
            yield [refiner.build_fit(len(beams))]

    def is_larger_k_plausible(fits: Sequence[MixtureFit[Mixture]], last_k: int) -> bool:
        best = min(fits, key=lambda fit: fit.bic)
        best_normal_count = sample.count_parameters(best.mixture.k, equal_variance)
        for beam in iterate_lookahead_beams(sample, beams[-1], last_k, equal_variance):
            extra_count = (
                sample.count_parameters(beam.mixtures.k, equal_variance) - best_normal_count
            )
            upper_bound = float(beam.log_likelihoods[0]) + lookahead_error
            optimistic_fit = replace(
                best,
                log_likelihood=sample.unstandardize_log_likelihood(upper_bound),
                parameter_count=best.parameter_count + extra_count,
            )
            if optimistic_fit.bic < best.bic:
                return True
        return False

    return fit_until_bic_minimum(
        iterate_fits(), auto_range._replace(max_k=max_k), is_larger_k_plausible
    )


def estimate_log_likelihood_gains(
    samples: Sequence[StandardizedSample], k: int, settings: OptimizerSettings, observed_gain: float
) -> FloatArray:
    """Estimate the log-likelihood increase from `k` to `k + 1` components for each of `samples`.

    Every gain is computed on a coarse quadrature grid. Gains close to `observed_gain` are
    recomputed on a finer grid, and then by a full fit with `settings`. The result, in nats with
    shape (len(samples),), is accurate enough only for comparison with `observed_gain`.
    """
    sample_size = samples[0].sample_size
    sample_beams = run_beam_search(samples, k + 1, settings.is_student, settings.equal_variance)
    null_beams = [beams[k - 1] for beams in sample_beams]
    alternative_beams = [beams[k] for beams in sample_beams]
    estimates = np.array(
        [
            alternative.log_likelihoods[0] - null.log_likelihoods[0]
            for null, alternative in zip(null_beams, alternative_beams, strict=True)
        ]
    )

    search_error = SEARCH_ERROR + SEARCH_ERROR_PER_OBSERVATION * sample_size
    close_indices = np.flatnonzero(np.abs(estimates.clip(0) - observed_gain) < 2 * search_error)
    null_maxima, alternative_maxima = rescore_beams(
        [samples[index] for index in close_indices.tolist()],
        [
            [null_beams[index] for index in close_indices.tolist()],
            [alternative_beams[index] for index in close_indices.tolist()],
        ],
        settings.equal_variance,
    )
    with np.errstate(invalid="ignore"):
        estimates[close_indices] = np.maximum(alternative_maxima - null_maxima, 0)

    rescoring_error = RESCORING_ERROR + RESCORING_ERROR_PER_OBSERVATION * sample_size
    is_still_close = np.abs(estimates[close_indices] - observed_gain) < rescoring_error
    for index in close_indices[np.isinf(null_maxima) | is_still_close].tolist():
        refiner = _CandidateRefiner(samples[index], sample_beams[index], settings)
        alternative_fit = refiner.build_fit(k + 1)
        estimates[index] = alternative_fit.log_likelihood - refiner.build_fit(k).log_likelihood
    return np.asarray(estimates.clip(0))


def fit_from_start(
    sample: StandardizedSample, start: Mixture, settings: OptimizerSettings
) -> MixtureFit[Mixture] | None:
    """Fit `sample` by Newton's method from `start`. Return None if the maximum is degenerate."""
    initial = sample.standardize_mixture(start)
    if initial.is_student != settings.is_student:
        initial = initial.replace_df(NEARLY_NORMAL_DF if settings.is_student else None)
    initial = sample.get_constraints(settings.equal_variance).constrain_parameters(initial)
    result = optimize_with_refinement(sample, partial(_optimize_start, sample, initial, settings))
    if result is None:
        return None
    fit = build_mixture_fit(sample, result, settings)
    return replace(
        fit, compute_search_path=partial(_score_path, sample, initial.select_mixtures(None))
    )


class _RefinedCandidate(NamedTuple):
    result: OptimizationResult[MixtureBatch]
    search_start: MixtureBatch | None  # None if the result duplicates a component of a smaller fit


class _CandidateRefiner:
    """Optimizes the search's candidates on the full `sample`. `beams` are for k = 1, 2, ..."""

    def __init__(
        self, sample: StandardizedSample, beams: list[CandidateBeam], settings: OptimizerSettings
    ) -> None:
        self._sample = sample
        self._beams = beams
        self._settings = settings
        self._search_error = SEARCH_ERROR + SEARCH_ERROR_PER_OBSERVATION * sample.sample_size
        self._best_by_k: dict[int, _RefinedCandidate] = {}

    def build_fit(self, k: int) -> MixtureFit[Mixture]:
        """Return the best fit with `k` components, with a summary of the search up to `k`."""
        result, search_start = self._get_best_candidate(k)
        fit = build_mixture_fit(self._sample, result, self._settings)
        summaries = [self._summarize_beam(beam) for beam in self._beams[: k - 1]]
        summaries.append(self._summarize_beam(self._beams[k - 1], fit.log_likelihood))
        compute_search_path = partial(
            _compute_search_path, self._sample, search_start, self._settings.equal_variance
        )
        return replace(
            fit, search_summaries=tuple(summaries), compute_search_path=compute_search_path
        )

    def _get_best_candidate(self, k: int) -> _RefinedCandidate:
        if k not in self._best_by_k:
            self._best_by_k[k] = self._find_best_candidate(k)
        return self._best_by_k[k]

    def _find_best_candidate(self, k: int) -> _RefinedCandidate:
        """Refine the beam of `k`, and guarantee a log-likelihood of at least that of `k` - 1."""
        candidate = self._refine_beam(self._beams[k - 1])
        if k == 1:
            assert candidate is not None, "a single component is never degenerate"
            return candidate
        smaller_upper_bound = self._beams[k - 2].log_likelihoods.max() + self._search_error
        if candidate is not None and candidate.result.log_likelihood >= smaller_upper_bound:
            return candidate
        smaller = self._get_best_candidate(k - 1).result
        if candidate is not None and candidate.result.log_likelihood >= smaller.log_likelihood:
            return candidate
        # Every additional component is degenerate or worse, so restate the smaller fit with k.
        iterates = [
            Iterate(
                duplicate_largest_component(
                    parameters.select_mixtures(np.s_[None, None])
                ).select_mixtures((0, 0)),
                log_likelihood,
            )
            for parameters, log_likelihood in smaller.iterates
        ]
        return _RefinedCandidate(result=smaller._replace(iterates=iterates), search_start=None)

    def _refine_beam(self, beam: CandidateBeam) -> _RefinedCandidate | None:
        """Optimize each candidate of `beam` that could be the best; None if all are degenerate."""
        best_index = 0

        def optimize_candidates(grid: WeightedPoints) -> OptimizationResult[MixtureBatch] | None:
            nonlocal best_index
            best: OptimizationResult[MixtureBatch] | None = None
            for index, upper_bound in enumerate(beam.log_likelihoods + self._search_error):
                if best is not None and upper_bound <= best.log_likelihood:
                    continue
                result = _optimize_start(
                    self._sample,
                    beam.mixtures.select_mixtures(index),
                    self._settings,
                    grid,
                    target_log_likelihood=-np.inf if best is None else best.log_likelihood,
                )
                if result is None:
                    continue
                if best is None or result.log_likelihood > best.log_likelihood + MIN_IMPROVEMENT:
                    best = result
                    best_index = index
            return best

        result = optimize_with_refinement(self._sample, optimize_candidates)
        if result is None:
            return None
        return _RefinedCandidate(
            result=result, search_start=beam.starts.select_mixtures(best_index)
        )

    def _summarize_beam(
        self, beam: CandidateBeam, refined_log_likelihood: float | None = None
    ) -> SearchSummary:
        """Summarize `beam`. `refined_log_likelihood` replaces its coarse best log-likelihood."""
        best, *others = map(
            self._sample.unstandardize_log_likelihood, beam.log_likelihoods.tolist()
        )
        return SearchSummary(
            k=beam.mixtures.k,
            start_count=int(beam.start_counts),
            maximum_count=int(beam.maximum_counts),
            best_log_likelihood=best if refined_log_likelihood is None else refined_log_likelihood,
            runner_up_margin=best - others[0] if others and beam.maximum_counts > 1 else None,
        )


def _optimize_start(
    sample: StandardizedSample,
    start: MixtureBatch,
    settings: OptimizerSettings,
    grid: WeightedPoints,
    target_log_likelihood: float = -np.inf,
) -> OptimizationResult[MixtureBatch] | None:
    """Run Newton's method from `start` on `grid`. Return None if the result is degenerate."""
    constraints = sample.get_constraints(settings.equal_variance)
    result = run_newton(
        grid,
        start,
        constraints,
        tol=settings.tol,
        max_iter=settings.max_iter,
        target_log_likelihood=target_log_likelihood,
    )
    return result if is_nondegenerate(result.parameters, constraints) else None


def _compute_search_path(
    sample: StandardizedSample, search_start: MixtureBatch | None, equal_variance: bool
) -> Sequence[TraceStep[Mixture]]:
    if search_start is None:
        return ()
    return _score_path(sample, replay_search_path(sample, search_start, equal_variance))


def _score_path(sample: StandardizedSample, path: MixtureBatch) -> Sequence[TraceStep[Mixture]]:
    """Return the mixtures of `path` (iterations, k) with their log-likelihoods on `sample`."""
    log_likelihoods = run_chunked_e_step(sample.fine_grid, path).log_likelihood.tolist()
    # A rejected Newton step repeats the previous iterate.
    accepted_indices = np.flatnonzero(np.diff(log_likelihoods, prepend=-np.inf)).tolist()
    return unstandardize_iterates(
        sample,
        [
            Iterate(path.select_mixtures(index), log_likelihoods[index])
            for index in accepted_indices
        ],
    )
