"""The analysis behind kmeans, em, gmm and hmm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mixfit.analysis.fit_selection import run_kmeans, select_fit
from mixfit.analysis.fit_warnings import (
    generate_clustering_warnings,
    generate_data_warnings,
    generate_mixture_warnings,
)
from mixfit.analysis.model import FittedModel, Iteration, MixtureModel
from mixfit.analysis.model_drift import ComponentTracking, build_component_tracking
from mixfit.analysis.planning import FitPlan
from mixfit.analysis.regimes import StateSummary, summarize_states
from mixfit.analysis.search import CandidateFits, SearchProblem, search_problems
from mixfit.arrays import IntArray, raise_mmap_threshold
from mixfit.data.panel import Panel, PreparedData
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.multivariate import AnyMixture
from mixfit.errors import (
    MixfitError,
    ResultWarning,
    StatisticUnavailableError,
    WarningCode,
    call_capturing_error,
)
from mixfit.execution.executor import SERIAL_EXECUTOR, TaskExecutor
from mixfit.fitting.results import MixtureFit
from mixfit.progress import Progress
lazy from mixfit.analysis.bootstrap import run_ratio_tests
lazy from mixfit.distributions.scoring import compute_total_log_likelihood
lazy from mixfit.fitting.bootstrap import LikelihoodRatioTest
lazy from mixfit.fitting.kmeans.fit import KMeansFit
lazy from mixfit.fitting.univariate.standard_errors import StandardErrors, compute_standard_errors

# A dataclass evaluates its field annotations, and these aliases keep the imports lazy.
type _AnyFit = MixtureFit[Any] | KMeansFit
type _OptionalStandardErrors = StandardErrors | None
type _RatioTests = tuple[LikelihoodRatioTest, ...]


@dataclass(frozen=True)
class FitResult:
    """A fit and its diagnostics. The properties list components in `component_order`."""

    plan: FitPlan
    fit: _AnyFit
    candidate_fits: tuple[MixtureFit[Any], ...] = ()  # the best fit for each k and family
    analysis_warnings: tuple[ResultWarning, ...] = ()
    standard_errors: _OptionalStandardErrors = None  # in the component order of `fit`
    ratio_tests: _RatioTests = ()
    component_tracking: ComponentTracking | None = None
    regime: int | None = None  # the id of the state that was last reported by `--alert-regime`

    @property
    def method(self) -> str:
        return self.plan.options.method

    @property
    def data(self) -> PreparedData:
        return self.plan.data

    @property
    def converged(self) -> bool:
        return self.fit.converged

    @cached_property
    def component_order(self) -> IntArray:
        """The components of `fit` by increasing sd for changes, and by mean for levels."""
        mixture = self.fit.mixture
        first_means = mixture.means.reshape(mixture.k, -1)[:, 0]
        if not self.data.transform.is_change:
            return np.lexsort((first_means,))
        log_volumes = np.log(mixture.sds.reshape(mixture.k, -1)).sum(axis=1)
        return np.lexsort((first_means, log_volumes))

    @cached_property
    def mixture(self) -> AnyMixture:
        return self.fit.mixture.select_components(self.component_order)

    @cached_property
    def chain(self) -> HiddenMarkovModel[Any] | None:
        chain = self.fit.chain if isinstance(self.fit, MixtureFit) else None
        return chain and chain.reorder_states(self.component_order)

    @cached_property
    def states(self) -> tuple[StateSummary, ...]:
        """The hidden states, or nothing for a static model."""
        if not (isinstance(self.fit, MixtureFit) and self.fit.transition_estimates and self.chain):
            return ()
        return summarize_states(
            self.chain,
            self.data,
            occupancy=self.fit.transition_estimates.occupancy[self.component_order],
            exit_counts=self.fit.transition_estimates.exit_counts[self.component_order],
            is_ordered_by_sd=self.data.transform.is_change and not self.plan.equal_variance,
        )

    @property
    def best_fits_by_k(self) -> list[MixtureFit[Any]]:
        """For each k in increasing order, the candidate with the lowest BIC."""
        return [
            min((fit for fit in self.candidate_fits if fit.mixture.k == k), key=lambda fit: fit.bic)
            for k in sorted({fit.mixture.k for fit in self.candidate_fits})
        ]

    @cached_property
    def trace(self) -> tuple[Iteration, ...]:
        """The parameters after each iteration of the final optimizer."""
        return self._to_iterations(self.fit.trace)

    @cached_property
    def search_trace(self) -> tuple[Iteration, ...]:
        """The initial parameters, and the search's iterations between them and `trace`.

        The search maximizes an approximation of the log-likelihood, so near a maximum it can take
        steps that do not increase the exact one. Those are omitted.
        """
        if not isinstance(self.fit, MixtureFit):
            return self._to_iterations([self.fit.initial_step])
        steps = []
        previous_log_likelihood = -np.inf
        for step in self.fit.compute_search_path():
            if previous_log_likelihood < step.log_likelihood <= self.fit.trace[0].log_likelihood:
                steps.append(step)
                previous_log_likelihood = step.log_likelihood
        return self._to_iterations(steps)

    @cached_property
    def log_likelihood_gain(self) -> float | None:
        """The log-likelihood increase over an initial model, except in a refit."""
        start = self.plan.start
        if start is None or self.plan.is_refit or not isinstance(self.fit, MixtureFit):
            return None
        initial_log_likelihood = compute_total_log_likelihood(
            self.data.values, self.data.weights, start.components, start.transition
        )
        return self.fit.log_likelihood - initial_log_likelihood

    @cached_property
    def warnings(self) -> tuple[ResultWarning, ...]:
        if isinstance(self.fit, MixtureFit):
            fit_warnings = generate_mixture_warnings(
                self.plan,
                self.fit,
                self.mixture,
                states=self.states,
                fitted_counts=[fit.mixture.k for fit in self.candidate_fits],
            )
        else:
            fit_warnings = generate_clustering_warnings(self.plan, self.fit)
        return (
            *self.data.warnings,
            *generate_data_warnings(self.data),
            *fit_warnings,
            *self.analysis_warnings,
            *self.plan.warnings,
        )

    @cached_property
    def warm_start_model(self) -> FittedModel:
        """The part of `model` that initializes another fit. It computes no warnings."""
        return FittedModel(
            method=self.method,
            components=self.mixture,
            label="the fit",
            provenance=self.data.provenance,
            series_names=self.data.names if isinstance(self.data, Panel) else (),
            ids=self.component_tracking.ids
            if self.component_tracking
            else tuple(range(1, self.mixture.k + 1)),
            chain=self.chain,
            equal_variance=None if self.plan.traits.is_clustering else self.plan.equal_variance,
        )

    @property
    def model(self) -> FittedModel:
        occupancy = np.array([state.occupancy for state in self.states]) if self.states else None
        return replace(
            self.warm_start_model,
            warnings=self.warnings,
            occupancy=occupancy,
            state_names=tuple(state.name for state in self.states),
            regime=self.regime,
        )

    def split_by_k(self) -> list[FitResult]:
        """Return one result for each fit of `best_fits_by_k`."""
        options = replace(self.plan.options, k=None, bootstrap=None, seed=0)
        plan = self.plan._replace(options=options)
        return [FitResult(plan=plan, fit=fit, candidate_fits=(fit,)) for fit in self.best_fits_by_k]

    def get_iteration(self, index: int, /) -> Iteration:
        """Return item `index` of `search_trace` + `trace`, without converting all of `trace`."""
        trace_index = index - len(self.search_trace)
        if trace_index < 0:
            return self.search_trace[index]
        (iteration,) = self._to_iterations(self.fit.trace[trace_index : trace_index + 1])
        return iteration

    def track_components(self, previous_model: MixtureModel | None, /) -> FitResult:
        """Return a copy whose components are matched to those of `previous_model`."""
        return replace(
            self, component_tracking=build_component_tracking(self.mixture, previous_model)
        )

    def _to_iterations(self, steps: Sequence[Any]) -> tuple[Iteration, ...]:
        if not isinstance(self.fit, MixtureFit):
            clusters = self.fit.mixture
            steps = [(clusters.replace_means(centers), inertia) for centers, inertia in steps]
        return tuple(
            Iteration(mixture.select_components(self.component_order), objective)
            for mixture, objective in steps
        )


def run_fit(plan: FitPlan, executor: TaskExecutor = SERIAL_EXECUTOR) -> FitResult:
    """Run `plan`. `executor` reports progress and distributes bootstrap replicates."""
    (result,) = run_fits([plan], executor)
    if isinstance(result, MixfitError):
        raise result
    return result


def run_fits(
    plans: Sequence[FitPlan | MixfitError], executor: TaskExecutor = SERIAL_EXECUTOR
) -> list[FitResult | MixfitError]:
    """Return the result of each of `plans`, or its error. An error in `plans` is passed on."""
    results: list[FitResult | MixfitError] = []
    for plan, candidates in zip(plans, search_plans(plans, executor.report_progress), strict=True):
        if isinstance(plan, MixfitError):
            results.append(plan)
        elif isinstance(candidates, MixfitError):
            results.append(candidates)
        else:
            results.append(call_capturing_error(finalize_fit, plan, candidates, executor))
    return results


def search_plans(
    plans: Sequence[FitPlan | MixfitError], progress: Progress
) -> list[CandidateFits | MixfitError]:
    """Return the candidate fits of each of `plans`, or its error. kmeans and em have none.

    The search does not depend on a plan's start model, so rolling windows can run it in parallel.
    """
    raise_mmap_threshold()
    outcomes: list[CandidateFits | MixfitError] = [[] for _ in plans]
    problems: dict[int, SearchProblem] = {}
    for index, plan in enumerate(plans):
        if isinstance(plan, FitPlan) and plan.traits.is_global_search:
            try:
                problems[index] = SearchProblem(plan)
            except MixfitError as error:
                outcomes[index] = error
    for index, fits in zip(problems, search_problems([*problems.values()], progress), strict=True):
        outcomes[index] = fits
    return outcomes


def finalize_fit(
    plan: FitPlan, candidates: CandidateFits, executor: TaskExecutor = SERIAL_EXECUTOR
) -> FitResult:
    """Select the fit of `plan` given its search's `candidates`, and add requested statistics."""
    if plan.traits.is_clustering:
        return FitResult(plan=plan, fit=run_kmeans(plan))
    selection = select_fit(plan, candidates, executor.report_progress)
    best = selection.best
    warnings = list(selection.warnings)
    errors = None
    tests: _RatioTests = ()
    if plan.options.errors:
        try:
            errors = compute_standard_errors(
                plan.data.values, plan.data.weights, best, plan.equal_variance
            )
        except StatisticUnavailableError as reason:
            message = f"Standard errors are withheld: {reason}."
            warnings.append(ResultWarning(WarningCode.ERRORS_WITHHELD, message))
    if plan.options.bootstrap:
        try:
            tests = run_ratio_tests(plan, selection.candidates, best.mixture.family, executor)
        except StatisticUnavailableError as reason:
            message = f"The bootstrap is withheld: {reason}."
            warnings.append(ResultWarning(WarningCode.BOOTSTRAP_WITHHELD, message))
    return FitResult(
        plan=plan,
        fit=best,
        candidate_fits=selection.candidates,
        analysis_warnings=tuple(warnings),
        standard_errors=errors,
        ratio_tests=tests,
    )
