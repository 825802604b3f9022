"""Walk-forward backtests of the joint forecast and of a book's value at risk."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mixfit.analysis.backtest import (
    BacktestAnalysis,
    BacktestSample,
    backtest_series,
    require_testable_model,
    select_backtest_sample,
    select_recent_backtest,
)
from mixfit.analysis.book import JointForecast
from mixfit.analysis.forecast_context import screen_changes
from mixfit.analysis.joint_context import build_histories
from mixfit.analysis.model import AnalysisInput, FittedModel
from mixfit.analysis.positions import ResolvedBook, resolve_book_amounts
from mixfit.arrays import FloatArray
from mixfit.data.panel import Panel
from mixfit.errors import MixfitError, call_capturing_error
from mixfit.execution.executor import SERIAL_EXECUTOR, TaskExecutor
from mixfit.forecasting.backtest import (
    SECONDS_PER_FITTED_VALUE,
    ModelComparison,
    collect_forecasts,
    compute_backtest_metrics,
    compute_horizon_totals,
)
from mixfit.forecasting.baselines import BacktestQuery
from mixfit.forecasting.joint_backtest import JOINT_MODEL_NAMES, evaluate_joint_task
from mixfit.forecasting.walk_forward import WalkForwardSchedule, run_walk_forward
from mixfit.forecasting.windows import History
from mixfit.options.forecast import BacktestOptions, EstimationWindowOptions
from mixfit.risk.measures import Position, compute_tail_probabilities
lazy from mixfit.analysis.model_backtest import add_fitted_model

REFIT_OVERHEAD_SECONDS = 0.005
MAX_IMPUTED_EXPOSURE = 0.05  # of the gross exposure, on the first and last rows that are scored


def backtest_series_or_panel(
    analysis_input: AnalysisInput,
    options: BacktestOptions,
    book: Mapping[str, float] | None,
    executor: TaskExecutor = SERIAL_EXECUTOR,
) -> list[BacktestAnalysis]:
    """Backtest one series or a panel, with a result for each horizon in `options`.

    For a panel without a `book`, the VaR that is tested is that of the series' average.
    """
    panel = analysis_input.required_data
    if not isinstance(panel, Panel):
        return backtest_series(analysis_input, options, executor)
    model = require_testable_model(analysis_input)
    screen_changes(panel, check_recent_gap=False)
    amounts = resolve_book_amounts(book, analysis_input.model, panel.names, options.position)
    resolved_book = None
    if isinstance(book, ResolvedBook):
        resolved_book = book
    elif amounts is not None:
        amounts_by_name = dict(zip(panel.names, amounts.tolist(), strict=True))
        resolved_book = ResolvedBook.from_amounts(amounts_by_name)
    samples = [
        select_backtest_sample(analysis_input, horizon, options.estimation)
        for horizon in options.horizons
    ]
    options = replace(options, position=None)
    return [
        _backtest_horizon(sample, model, resolved_book, options, executor) for sample in samples
    ]


def backtest_recent_book_var(forecasts: Sequence[JointForecast]) -> BacktestAnalysis | MixfitError:
    """Backtest the one-row VaR behind `forecasts` on the latest rows, or return the error."""
    forecast = min(forecasts, key=lambda forecast: forecast.horizon.row_count)
    context = forecast.context
    options = BacktestOptions(
        levels=forecast.options.levels,
        estimation=EstimationWindowOptions(window=context.window, close_only=context.close_only),
    )
    book = forecast.positions or None

    def run_backtest() -> BacktestAnalysis:
        recent_input, recent_options = select_recent_backtest(
            context.panel, context.source_model, options
        )
        return backtest_series_or_panel(recent_input, recent_options, book)[0]

    return call_capturing_error(run_backtest)


def stack_histories(panel: Panel, horizon: int, close_only: bool) -> History:
    """Return the whole history of `panel`, shape (d, rows)."""
    histories = build_histories(panel, horizon, close_only)
    return History.concatenate([history.take(None) for history in histories])


def _trim_imputed_rows(panel: Panel, amounts: FloatArray | None, window: int) -> Panel:
    """Cut `panel` so that the scored rows span only the period in which the book was observed."""
    exposures = np.ones(len(panel.names)) if amounts is None else np.abs(amounts)
    (observed_rows,) = np.nonzero(
        panel.is_imputed @ exposures < MAX_IMPUTED_EXPOSURE * exposures.sum()
    )
    if not observed_rows.size:
        return panel
    start = max(int(observed_rows[0]) - window, 0)
    stop = int(observed_rows[-1]) + 1
    return panel if stop - start == len(panel.values) else panel.slice_values(start, stop)


def _backtest_horizon(
    sample: BacktestSample,
    model: FittedModel | None,
    book: ResolvedBook | None,
    options: BacktestOptions,
    executor: TaskExecutor,
) -> BacktestAnalysis:
    panel, horizon, window, close_only, is_resampled = sample
    assert isinstance(panel, Panel)
    amounts = None if book is None else book.get_amounts(panel.names)
    panel = _trim_imputed_rows(panel, amounts, window)
    row_count, series_count = panel.values.shape
    transform = panel.transform if horizon == 1 else panel.transform.additive_transform
    schedule = WalkForwardSchedule.create(row_count, window, options.refit, horizon, series_count)
    history = stack_histories(panel, horizon, close_only)
    totals = compute_horizon_totals(history.values.T, horizon)
    query = BacktestQuery(
        breach_probabilities=compute_tail_probabilities(options.levels),
        position=transform.make_position(),
        horizon=horizon,
        is_relative=transform.is_relative,
        path_count=schedule.path_count,
    )
    results = run_walk_forward(
        partial(evaluate_joint_task, amounts, query, panel.provenance.periods_per_year),
        history,
        totals,
        schedule,
        executor,
        seconds_per_refit=REFIT_OVERHEAD_SECONDS + SECONDS_PER_FITTED_VALUE * window * series_count,
    )
    origins, model_forecasts = collect_forecasts(results, schedule)
    comparison = ModelComparison(
        origins, dict(zip(JOINT_MODEL_NAMES, model_forecasts, strict=True))
    )
    if model is not None:
        comparison = add_fitted_model(
            comparison,
            model,
            panel,
            totals,
            schedule=schedule,
            query=query,
            executor=executor,
            amounts=amounts,
        )
        origins = comparison.origins
    realized = totals[origins].mean(axis=1)
    if amounts is not None:
        realized = -query.position.compute_loss(totals[origins]) @ amounts
    # Log scores are always of log returns, so that they compare across transforms.
    log_jacobians = np.log1p(totals[origins]).sum(axis=1) if transform.is_compounding else 0.0
    metrics = (
        compute_backtest_metrics(
            name,
            forecasts._replace(log_densities=forecasts.log_densities + log_jacobians),
            realized,
            options.levels,
            query,
        )
        for name, forecasts in comparison.forecasts.items()
    )
    return BacktestAnalysis(
        options=options,
        data=panel,
        schedule=schedule,
        close_only=close_only,
        position=Position(),
        origins=origins,
        realized=realized,
        metrics=tuple(metrics),
        book=book,
        source_model=model,
        is_resampled=is_resampled,
        refit_warnings=comparison.warnings,
    )
