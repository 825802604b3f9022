"""A walk-forward backtest of an allocation, beside equal weights and sample minimum variance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mixfit.analysis.allocate import AllocationResult, StrategyPerformance, compute_allocation
from mixfit.analysis.allocation_problem import AllocationProblem
from mixfit.analysis.book_backtest import stack_histories
from mixfit.analysis.forecast_context import screen_changes
from mixfit.analysis.model import AnalysisInput
from mixfit.analysis.positions import ResolvedBook
from mixfit.arrays import BoolArray, FloatArray, IntArray
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.errors import MixfitError
from mixfit.execution.executor import SERIAL_EXECUTOR, TaskExecutor
from mixfit.forecasting.book import predict_book_quantiles
from mixfit.forecasting.joint import fit_joint_forecaster
from mixfit.forecasting.walk_forward import WalkForwardSchedule, WalkForwardTask, run_walk_forward
from mixfit.forecasting.windows import MIN_WINDOW_SIZE, History, has_spread
from mixfit.options.allocation import AllocationOptions
from mixfit.risk.allocation.holdings import simulate_buy_and_hold
from mixfit.risk.allocation.interior_point import minimize_objective
from mixfit.risk.allocation.objectives import ReturnModel, build_volatility_objective

STRATEGY_NAMES = ("mixfit", "equal-weights", "minimum-variance")
VAR_TAIL_PROBABILITY = 0.01
SECONDS_PER_REFIT = 0.02
SECONDS_PER_REFITTED_SERIES = 0.0012


class _Investability(NamedTuple):
    """The data that decide which series can be held at a rebalance."""

    is_cash: BoolArray  # (d,)
    first_origins: IntArray  # (d,): the first row that follows enough observed rows


class _FittedWindow(NamedTuple):
    """One window, restricted to the m series where `is_investable`."""

    is_investable: BoolArray  # (d,)
    problem: AllocationProblem
    model: ReturnModel
    history: History  # (m, rows)
    window_size: int
    returns: FloatArray  # (periods, m): from this rebalance to the next


class _HoldingPeriod(NamedTuple):
    """One strategy's results from one rebalance to the next."""

    initial_weights: FloatArray  # (d,)
    final_weights: FloatArray  # (d,): after drifting with prices
    returns: FloatArray  # (periods,): before costs
    breach_count: int


type _HoldingPeriods = dict[str, _HoldingPeriod]  # by strategy name


def run_allocation(
    analysis_input: AnalysisInput,
    options: AllocationOptions,
    executor: TaskExecutor = SERIAL_EXECUTOR,
    book: ResolvedBook | None = None,
) -> AllocationResult:
    """Compute the allocation and, if `options.rebalance` is set, backtest it on `executor`."""
    result = compute_allocation(analysis_input, options, book)
    if options.rebalance is None:
        return result
    return replace(result, strategies=_backtest_strategies(result, options.rebalance, executor))


def _backtest_strategies(
    allocation: AllocationResult, rebalance_interval: int, executor: TaskExecutor
) -> tuple[StrategyPerformance, ...]:
    context = allocation.context
    problem = allocation.problem
    panel = context.panel
    if context.chain is not None or panel is None or context.window is None:
        raise MixfitError(
            "`--rebalance` refits on every window, so its input must be tables, not a model.",
            parameter="rebalance",
        )
    screen_changes(panel, check_recent_gap=False)
    row_count, series_count = panel.values.shape
    schedule = WalkForwardSchedule.create(
        row_count, context.window, rebalance_interval, 1, series_count, refit_parameter="rebalance"
    )
    returns = -panel.transform.make_position().compute_loss(panel.values)
    history = stack_histories(panel, 1, context.close_only)._replace(
        values=np.ascontiguousarray(returns.T)
    )
    observed_counts = np.cumsum(~panel.is_imputed, axis=0)
    investability = _Investability(
        is_cash=panel.is_cash,
        first_origins=np.count_nonzero(observed_counts < MIN_WINDOW_SIZE, axis=0) + 1,
    )
    run_tasks = partial(
        run_walk_forward,
        history=history,
        outcomes=returns,
        schedule=schedule,
        executor=executor,
        seconds_per_refit=SECONDS_PER_REFIT + SECONDS_PER_REFITTED_SERIES * series_count,
    )
    rebalances: list[_HoldingPeriods] = []
    if problem.cost_rate:
        # The optimal weights depend on the holdings, so only the fits can run in parallel.
        current_weights = None
        for window in filter(None, run_tasks(partial(_fit_window, problem, investability))):
            rebalances.append(_simulate_strategies(window, current_weights))
            current_weights = rebalances[-1]["mixfit"].final_weights
    else:
        rebalances += filter(None, run_tasks(partial(_evaluate_task, problem, investability)))
    if not rebalances:
        raise MixfitError(
            f"`--rebalance` found no window of {context.window:,} rows with enough varying series "
            "to satisfy the weight bounds. Use a longer history, or a higher `--max-weight`.",
            parameter="rebalance",
        )
    return tuple(
        _summarize_strategy(name, [rebalance[name] for rebalance in rebalances], problem)
        for name in STRATEGY_NAMES
    )


def _evaluate_task(
    problem: AllocationProblem, investability: _Investability, task: WalkForwardTask
) -> _HoldingPeriods | None:
    window = _fit_window(problem, investability, task)
    return None if window is None else _simulate_strategies(window, current_weights=None)


def _fit_window(
    problem: AllocationProblem, investability: _Investability, task: WalkForwardTask
) -> _FittedWindow | None:
    """Fit the investable series of `task`. Return None if they admit no portfolio."""
    window_size = task.schedule.window
    is_varying = has_spread(task.history.values[:, :window_size])
    is_listed = investability.first_origins <= task.first_origin
    is_investable = (is_varying | investability.is_cash) & is_listed
    problem = problem.select_series(is_investable)
    if not (is_varying[is_investable].any() and problem.bounds.is_feasible):
        return None
    history = task.history.take(is_investable)
    return _FittedWindow(
        is_investable=is_investable,
        problem=problem,
        model=problem.build_return_model(fit_joint_forecaster(history, window_size)),
        history=history,
        window_size=window_size,
        returns=task.outcomes[:, is_investable],
    )


def _simulate_strategies(
    window: _FittedWindow, current_weights: FloatArray | None
) -> _HoldingPeriods:
    """Choose each strategy's weights, and hold them until the next rebalance.

    `current_weights` (d,) are the holdings of the "mixfit" strategy, which is the one that
    optimizes net of costs.
    """
    problem = window.problem
    if current_weights is not None:
        current_weights = current_weights[window.is_investable]
    optimal_weights = problem.optimize_weights(window.model, current_weights)
    optimism = problem.estimate_optimism(optimal_weights, current_weights)
    equal_weights = np.full(optimal_weights.size, 1 / optimal_weights.size)

    covariance = np.atleast_2d(np.cov(window.history.values[:, : window.window_size]))
    sample_model = ReturnModel.from_mixture(
        MultivariateMixture(np.ones(1), np.zeros((1, len(covariance))), covariance[None])
    )
    volatility = build_volatility_objective(sample_model)
    minimum_variance_weights = minimize_objective(
        volatility, problem.bounds, float(sample_model.series_sds.mean())
    )
    normal_quantile = NormalDist().inv_cdf(VAR_TAIL_PROBABILITY)
    initial_weights = (optimal_weights, equal_weights, minimum_variance_weights)
    quantiles = (
        optimism * _predict_quantiles(window, optimal_weights),
        _predict_quantiles(window, equal_weights),
        np.full(len(window.returns), normal_quantile * volatility(minimum_variance_weights).value),
    )
    return {
        name: _simulate_holding_period(window, weights, strategy_quantiles, covariance)
        for name, weights, strategy_quantiles in zip(
            STRATEGY_NAMES, initial_weights, quantiles, strict=True
        )
    }


def _predict_quantiles(window: _FittedWindow, weights: FloatArray) -> FloatArray:
    """Return the VaR quantile of the return of constant `weights` in each period of `window`."""
    probabilities = np.array([VAR_TAIL_PROBABILITY])
    return predict_book_quantiles(window.history, window.window_size, weights, probabilities)[:, 0]


def _simulate_holding_period(
    window: _FittedWindow, weights: FloatArray, quantiles: FloatArray, covariance: FloatArray
) -> _HoldingPeriod:
    """Let `weights` drift, and rescale their VaR `quantiles` by the sd under `covariance`."""
    path = simulate_buy_and_hold(weights, window.returns)
    variances = np.maximum(np.vecdot(path.weights[:-1] @ covariance, path.weights[:-1]), 0)
    if variances[0] > 0:
        quantiles = quantiles * np.sqrt(variances / variances[0])
    initial_weights = np.zeros(window.is_investable.size)
    initial_weights[window.is_investable] = weights
    final_weights = np.zeros(window.is_investable.size)
    final_weights[window.is_investable] = path.weights[-1]
    return _HoldingPeriod(
        initial_weights=initial_weights,
        final_weights=final_weights,
        returns=path.returns,
        breach_count=int(np.count_nonzero(path.returns < quantiles)),
    )


def _summarize_strategy(
    name: str, holding_periods: Sequence[_HoldingPeriod], problem: AllocationProblem
) -> StrategyPerformance:
    """Concatenate `holding_periods`, and charge for every trade after the initial purchase."""
    initial_weights = np.array([period.initial_weights for period in holding_periods])
    final_weights = np.array([period.final_weights for period in holding_periods])
    turnovers = np.abs(initial_weights[1:] - final_weights[:-1]).sum(axis=1)
    returns = np.concatenate([period.returns for period in holding_periods])
    rebalance_rows = np.cumsum([period.returns.size for period in holding_periods])[:-1]
    returns[rebalance_rows] -= problem.cost_rate * turnovers
    tail_count = max(1, round((1 - problem.options.level) * returns.size))
    return StrategyPerformance(
        name=name,
        returns=returns,
        es=0.0 - float(np.sort(returns)[:tail_count].mean()),
        volatility=float(returns.std()),
        turnover=float(turnovers.mean()) if turnovers.size else 0.0,
        breach_count=sum(period.breach_count for period in holding_periods),
    )
