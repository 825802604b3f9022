"""Parametric bootstrap likelihood-ratio tests of each k against k + 1."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mixfit.analysis.fit_warnings import is_nonstationary
from mixfit.analysis.planning import FitPlan
from mixfit.analysis.search import SearchProblem, estimate_fit_seconds, search_problems
from mixfit.arrays import FloatArray
from mixfit.data.panel import get_members
from mixfit.data.series import PreparedSeries
from mixfit.errors import MixfitError, StatisticUnavailableError
from mixfit.execution.executor import TaskExecutor, split_into_batches
from mixfit.fitting.bootstrap import (
    LikelihoodRatioTest,
    build_ratio_test,
    infer_tick_size,
    round_to_tick,
    simulate_replicate,
)
from mixfit.fitting.results import MixtureFit
from mixfit.fitting.univariate.gmm import estimate_log_likelihood_gains

# Independent draws are no valid null distribution if the lag-1 autocorrelation exceeds both.
MAX_AUTOCORRELATION = 0.3
MAX_AUTOCORRELATION_Z_SCORE = 4


class _ReplicateTask(NamedTuple):
    """The replicates of one worker. Each is seeded by its index, so batching changes no result."""

    plan: FitPlan
    null_fit: MixtureFit[Any]
    observed_statistic: float
    replicate_indices: Sequence[int]


def run_ratio_tests(
    plan: FitPlan, fits: Sequence[MixtureFit[Any]], family: str, executor: TaskExecutor
) -> tuple[LikelihoodRatioTest, ...]:
    """Test each consecutive pair of k among the `fits` of `family`.

    Raises `StatisticUnavailableError` if replicates would not resemble the data of `plan`.
    """
    _validate_null_model(plan)
    fits_by_k = {fit.mixture.k: fit for fit in fits if fit.mixture.family == family}
    replicate_count = plan.options.bootstrap or 0
    tests = []
    for k, null_fit in sorted(fits_by_k.items()):
        if k + 1 not in fits_by_k:
            continue
        pair_plan = plan._replace(component_counts=(k, k + 1), families=(family,), start=None)
        seconds_per_fit = estimate_fit_seconds(plan.options.method, plan.data.values.shape, k + 1)
        observed = _compute_statistic(null_fit, fits_by_k[k + 1])
        tasks = (
            _ReplicateTask(
                plan=pair_plan,
                null_fit=null_fit,
                observed_statistic=observed,
                replicate_indices=indices,
            )
            for indices in split_into_batches(range(replicate_count), seconds_per_fit)
        )
        null_statistics: list[float] = []
        for statistics in executor.map(_run_replicates, tasks, seconds_per_fit * replicate_count):
            null_statistics += statistics
            executor.report_progress(
                f"testing k = {k} against {k + 1}: "
                f"replicate {len(null_statistics):,} of {replicate_count:,}"
            )
        tests.append(build_ratio_test(k, observed, null_statistics))
    return tuple(tests)


def _validate_null_model(plan: FitPlan) -> None:
    data = plan.data
    if data.weights is not None:
        raise StatisticUnavailableError("weighted values cannot be simulated from the model")
    if (np.diff(data.values, axis=0) >= 0).all():  # sorted by value, so the order is not time
        return
    if is_nonstationary(data):
        raise StatisticUnavailableError(
            "the series is non-stationary, as price levels are, so no replicate resembles it and "
            "every k would be rejected; test its returns, with `--transform log-return`"
        )
    if plan.traits.is_hmm:
        return
    for series in get_members(data):
        values = series.values
        if values.size <= 3 or not values[1:-1].std():
            continue
        correlation = np.corrcoef(values[1:], values[:-1])[0, 1]
        if correlation > max(MAX_AUTOCORRELATION, MAX_AUTOCORRELATION_Z_SCORE / values.size**0.5):
            raise StatisticUnavailableError(
                f"the lag-1 autocorrelation is {correlation:.2f}, but a mixture's draws are "
                "independent; test hidden states instead, with hmm"
            )


def _compute_statistic(null_fit: MixtureFit[Any], alternative_fit: MixtureFit[Any]) -> float:
    return max(0.0, 2 * (alternative_fit.log_likelihood - null_fit.log_likelihood))


def _run_replicates(task: _ReplicateTask) -> list[float]:
    """Return the likelihood-ratio statistic of each replicate of `task`, in any order."""
    problems = _simulate_problems(task)
    samples = [sample for problem in problems if (sample := problem.static_univariate_sample)]
    if samples:
        null_mixture = task.null_fit.mixture
        settings = task.plan.build_optimizer_settings(null_mixture.family)
        replicate_gains = estimate_log_likelihood_gains(
            samples, null_mixture.k, settings, task.observed_statistic / 2
        )
        statistics = [2 * gain for gain in replicate_gains.tolist()]
    else:
        statistics = [_compute_statistic(fits[0], fits[-1]) for fits in search_problems(problems)]
    # A replicate with too few distinct values to fit is no evidence for another component.
    return statistics + [0.0] * (len(task.replicate_indices) - len(statistics))


def _simulate_problems(task: _ReplicateTask) -> list[SearchProblem]:
    """Simulate the replicates of `task`, and omit those that cannot be fitted."""
    plan = task.plan
    null_fit = task.null_fit
    members = get_members(plan.data)
    row_count = len(plan.data.values)
    transition = null_fit.transition_estimates.transition if null_fit.transition_estimates else None
    tick_sizes = [infer_tick_size(series.rows.prices) for series in members]
    problems = []
    for index in task.replicate_indices:
        rng = np.random.default_rng([plan.options.seed, null_fit.mixture.k, index])
        values = simulate_replicate(null_fit.mixture, transition, row_count, rng)
        columns = values.reshape(row_count, -1).T
        for column, series, tick_size in zip(columns, members, tick_sizes, strict=True):
            column[:] = _round_like_series(column, series, tick_size)
        try:
            problems.append(SearchProblem(plan, values, null_fit.min_sd or None))
        except MixfitError:
            continue
    return problems


def _round_like_series(values: FloatArray, series: PreparedSeries, tick_size: float) -> FloatArray:
    """Convert `values` to prices of `series`, round those to `tick_size`, and convert back."""
    if not tick_size:
        return values
    if not series.has_prices:
        return round_to_tick(values, infer_tick_size(series.values), series.values[0])
    prices = series.rows.prices
    transform = series.transform
    if transform.is_change:
        previous_prices = prices[series.value_rows - 1]
        next_prices = round_to_tick(
            transform.compute_prices(values, previous_prices), tick_size, prices[0]
        )
        if transform.is_relative:
            next_prices = np.maximum(next_prices, tick_size)
        return transform.compute_values(np.column_stack([previous_prices, next_prices]).ravel())[
            ::2
        ]
    if transform.is_log:
        rounded_prices = round_to_tick(np.exp(values), tick_size, prices[0])
        return transform.compute_values(np.maximum(rounded_prices, tick_size))
    return transform.compute_values(round_to_tick(values, tick_size, prices[0]))
