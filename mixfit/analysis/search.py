"""One interface to the four global searches: mixtures and HMMs, of one series or of several."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from mixfit.analysis.fit_methods import FIT_METHOD_TRAITS
from mixfit.analysis.model import FittedModel
from mixfit.analysis.planning import FitPlan
from mixfit.arrays import FloatArray
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.fitting.results import MixtureFit, OptimizerSettings
from mixfit.fitting.size_selection import fit_until_bic_minimum, is_larger_hmm_plausible
from mixfit.fitting.standardization import StandardizedSample, count_distinct, standardize_sample
from mixfit.fitting.univariate.gmm import (
    fit_best_mixtures,
    fit_from_start,
    fit_mixtures_until_bic_minimum,
)
from mixfit.progress import Progress, ignore_progress
lazy from mixfit.fitting.hmm.multivariate import MultivariateHmmData
lazy from mixfit.fitting.hmm.search import HmmData, HmmSearch
lazy from mixfit.fitting.hmm.univariate import UnivariateHmmData
lazy from mixfit.fitting.multivariate.gmm import MultivariateMixtureSearch
lazy from mixfit.fitting.multivariate.whitening import WhitenedSample, whiten_values

# The running time model of `estimate_fit_seconds`.
MAX_COSTED_SEARCH_ROWS = 20_000  # a longer series is searched on a subsample
MAX_CONSTANT_COST_K = 3
SECONDS_PER_ROW = 1e-7

type CandidateFits = list[MixtureFit[Any]]


class SearchProblem:
    """The standardized data of `plan`.

    A bootstrap replicate passes its own `values`, and the sd floor `min_sd` of the observed data.
    """

    def __init__(
        self, plan: FitPlan, values: FloatArray | None = None, min_sd: float | None = None
    ) -> None:
        self.plan = plan
        self._values = plan.data.values if values is None else values
        weights = plan.data.weights
        if self._values.ndim > 1:
            self._sample: StandardizedSample | WhitenedSample = whiten_values(self._values, weights)
        else:
            self._sample = standardize_sample(
                self._values, plan.component_counts[0], weights, min_sd
            )

    @property
    def static_univariate_sample(self) -> StandardizedSample | None:
        """The sample of a static mixture of one series, whose searches can be batched."""
        if isinstance(self._sample, StandardizedSample) and not self.plan.traits.is_hmm:
            return self._sample
        return None

    def search_candidates(self, progress: Progress) -> CandidateFits:
        """Return the best fit for each k and each family of the plan."""
        if self.plan.traits.is_hmm:
            return self._search_hmms(progress)
        fits: CandidateFits = []
        component_counts = self.plan.component_counts
        for family in self.plan.families:
            settings = self.plan.build_optimizer_settings(family)
            if not isinstance(self._sample, StandardizedSample):
                search = MultivariateMixtureSearch(self._sample, settings, progress)
                fits += search.fit_mixtures(component_counts)
            elif auto_range := self.plan.auto_range:
                fits += fit_mixtures_until_bic_minimum(self._sample, auto_range, settings, progress)
            else:
                fits += fit_best_mixtures([self._sample], component_counts, settings, progress)[0]
        return fits

    def fit_from_start(
        self, start: FittedModel, family: str, progress: Progress = ignore_progress
    ) -> MixtureFit[Any] | None:
        """Return the local maximum in `family` reached from `start`, or None if degenerate."""
        settings = self.plan.build_optimizer_settings(family)
        mixture = start.components
        if self.plan.traits.is_hmm:
            search = HmmSearch(self._hmm_data, settings, progress)
            return search.fit_from_start(mixture, start.transition)
        if isinstance(self._sample, StandardizedSample):
            return fit_from_start(self._sample, start.mixture, settings)
        assert isinstance(mixture, MultivariateMixture), "planning discards a start of other series"
        return MultivariateMixtureSearch(self._sample, settings, progress).fit_from_start(mixture)

    def _search_hmms(self, progress: Progress) -> CandidateFits:
        plan = self.plan
        max_k = plan.component_counts[-1]
        if isinstance(self._sample, StandardizedSample):
            max_k = count_distinct(self._sample.points.values, max_k)
        settings = plan.build_optimizer_settings(plan.families[-1])
        search = HmmSearch(self._hmm_data, settings, progress)
        fits_by_k = (
            [fit for fit in search.fit_families(k) if fit.mixture.family in plan.families]
            for k in plan.component_counts
            if k <= max_k
        )
        # With equal variances, the gain of a state says little about that of the next.
        if plan.auto_range and not plan.equal_variance:
            return fit_until_bic_minimum(fits_by_k, plan.auto_range, is_larger_hmm_plausible)
        return [*fits for fits in fits_by_k]

    @cached_property
    def _hmm_data(self) -> HmmData[Any, Any]:
        if isinstance(self._sample, StandardizedSample):
            return UnivariateHmmData(self._values, self._sample, self.plan.equal_variance)
        return MultivariateHmmData(self._sample, self.plan.equal_variance)


def search_problems(
    problems: Sequence[SearchProblem], progress: Progress = ignore_progress
) -> list[CandidateFits]:
    """Return the candidate fits of each of `problems`.

    Static mixtures of one series that share their settings are searched in one batch. Batching
    changes no result.
    """
    candidates: list[CandidateFits] = [[] for _ in problems]
    batches: defaultdict[
        tuple[tuple[int, ...], OptimizerSettings], dict[int, StandardizedSample]
    ] = defaultdict(dict)
    for index, problem in enumerate(problems):
        sample = problem.static_univariate_sample
        if sample is None or problem.plan.auto_range:
            candidates[index] = problem.search_candidates(progress)
            continue
        for family in problem.plan.families:
            settings = problem.plan.build_optimizer_settings(family)
            batches[problem.plan.component_counts, settings][index] = sample
    for (component_counts, settings), samples in batches.items():
        batch_fits = fit_best_mixtures(list(samples.values()), component_counts, settings, progress)
        for index, fits in zip(samples, batch_fits, strict=True):
            candidates[index] += fits
    return candidates


def estimate_fit_seconds(method: str, shape: tuple[int, ...], k: int) -> float:
    """Estimate the time that `method` takes to fit `k` components to values of `shape`.

    The estimate is only accurate enough to decide whether to start a process pool.
    """
    traits = FIT_METHOD_TRAITS[method]
    row_count, *column_counts = shape
    search_row_count = min(row_count, MAX_COSTED_SEARCH_ROWS)
    seconds = traits.base_seconds + traits.seconds_per_search_row * search_row_count
    seconds *= max(1, (k - MAX_CONSTANT_COST_K) * traits.cost_factor_per_component)
    if column_counts:
        seconds *= traits.joint_cost_factor
    return seconds + SECONDS_PER_ROW * row_count
