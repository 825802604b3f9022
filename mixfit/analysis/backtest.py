"""Walk-forward backtests of one series, and what those of several series share with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixfit.analysis.forecast import SeriesForecast
from mixfit.analysis.forecast_context import (
    check_model_of_changes,
    require_single_series,
    resolve_estimation_window,
    screen_changes,
    select_estimation_sample,
)
from mixfit.analysis.forecast_history import build_history
from mixfit.analysis.horizons import Horizon, count_backtest_rows, describe_periods
from mixfit.analysis.model import AnalysisInput, FittedModel, check_model_against_data
from mixfit.analysis.positions import ResolvedBook
from mixfit.arrays import FloatArray, IntArray
from mixfit.data.panel import Panel, PreparedData, get_members
from mixfit.errors import MixfitError, ResultWarning, WarningCode, call_capturing_error
from mixfit.execution.executor import SERIAL_EXECUTOR, TaskExecutor
from mixfit.forecasting.backtest import (
    BacktestMetrics,
    ModelComparison,
    compute_backtest_metrics,
    compute_horizon_totals,
    forecast_out_of_sample,
)
from mixfit.forecasting.baselines import BACKTEST_MODELS, BacktestQuery
from mixfit.forecasting.walk_forward import WalkForwardSchedule
from mixfit.forecasting.windows import MIN_HORIZONS_PER_WINDOW, MIN_WINDOW_SIZE
from mixfit.options.forecast import BacktestOptions, EstimationWindowOptions, HorizonOption
from mixfit.risk.measures import Position, compute_tail_probabilities
from mixfit.risk.score_comparison import DieboldMarianoTest, compute_diebold_mariano
lazy from mixfit.analysis.joint_context import aggregate_panel_to_daily
lazy from mixfit.analysis.model_backtest import add_fitted_model

MIN_RECENT_ORIGINS = 250
MAX_RECENT_ORIGINS = 1_000
MAX_RECENT_VALUES = 50_000  # origins times series


@dataclass(frozen=True)
class BacktestAnalysis:
    """The result of a walk-forward backtest at one horizon."""

    options: BacktestOptions
    data: PreparedData
    schedule: WalkForwardSchedule
    close_only: bool
    position: Position
    origins: IntArray  # the index of the first value of each evaluated horizon
    realized: FloatArray  # the total over that horizon, or the book's P&L
    metrics: tuple[BacktestMetrics, ...]  # any given model, the default forecaster, the baselines
    book: ResolvedBook | None = None
    source_model: FittedModel | None = None
    is_resampled: bool = False  # `data` holds the daily totals of intraday rows
    refit_warnings: tuple[ResultWarning, ...] = ()

    @cached_property
    def score_tests(self) -> tuple[DieboldMarianoTest, ...]:
        """The test of each later model's log score against the first model's."""
        reference, *others = (metrics.forecasts.log_densities for metrics in self.metrics)
        return tuple(
            compute_diebold_mariano(scores, reference, self.schedule.horizon) for scores in others
        )

    @property
    def refit_count(self) -> int:
        return np.unique((self.origins - self.schedule.window) // self.schedule.refit_interval).size

    @property
    def horizon_description(self) -> str:
        return describe_periods(self.schedule.horizon, self.data.provenance.periods_per_year)

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        warnings = (*self.data.warnings, *self.refit_warnings)
        skipped_count = self.schedule.origin_count - self.origins.size
        if not skipped_count:
            return warnings
        message = f"{skipped_count:,} rows were not forecast, because their windows were flat."
        return (*warnings, ResultWarning(WarningCode.FLAT_WINDOWS, message))


class BacktestSample(NamedTuple):
    """The rows that are backtested at one horizon, and the window that is fitted to them."""

    data: PreparedData
    horizon: int  # in rows of `data`
    window: int
    close_only: bool
    is_resampled: bool = False


def backtest_series(
    analysis_input: AnalysisInput,
    options: BacktestOptions,
    executor: TaskExecutor = SERIAL_EXECUTOR,
) -> list[BacktestAnalysis]:
    """Backtest the one series of `analysis_input`, with a result for each horizon in `options`."""
    model = require_testable_model(analysis_input)
    screen_changes(require_single_series(analysis_input.required_data), check_recent_gap=False)
    samples = [
        select_backtest_sample(analysis_input, horizon, options.estimation)
        for horizon in options.horizons
    ]
    return [_backtest_horizon(sample, model, options, executor) for sample in samples]


def require_testable_model(analysis_input: AnalysisInput) -> FittedModel | None:
    """Return the fitted model of `analysis_input`, if any. Raise if it cannot forecast."""
    model = analysis_input.fitted_model
    if model is not None:
        check_model_of_changes(model)
        check_model_against_data(model, analysis_input.required_data, is_data_explicit=True)
    return model


def select_backtest_sample(
    analysis_input: AnalysisInput, requested: HorizonOption, estimation: EstimationWindowOptions
) -> BacktestSample:
    """Choose the rows and the window as `forecast` does for the `requested` horizon.

    A given model is always of the rows that it was fitted to. Daily totals have a whole number of
    days as their horizon, and a window of at most half of them.
    """
    data = analysis_input.required_data
    series = get_members(data)[0]
    periods_per_year = series.provenance.periods_per_year
    row_count = count_backtest_rows(requested, series.rows.dates, periods_per_year)
    horizon = Horizon(
        row_count=row_count,
        dates=None,
        years=None,
        description=describe_periods(row_count, periods_per_year),
    )
    if analysis_input.fitted_model:
        window, close_only = resolve_estimation_window(estimation, analysis_input)
        if estimation.window is None:
            window = max(window, MIN_HORIZONS_PER_WINDOW * row_count)
        return BacktestSample(data=data, horizon=row_count, window=window, close_only=close_only)
    sample = select_estimation_sample(series, horizon, estimation, analysis_input)
    window = sample.window
    if sample.is_resampled:
        data = aggregate_panel_to_daily(data) if isinstance(data, Panel) else sample.series
        row_count = round(sample.horizon.period_count)
        min_window = max(MIN_WINDOW_SIZE, MIN_HORIZONS_PER_WINDOW * row_count)
        window = max(min(window, len(data.values) // 2), min_window)
        if len(data.values) < window + row_count:
            raise MixfitError(
                f"A horizon of {horizon.description} is forecast from daily totals. Its backtest "
                f"needs at least {window + row_count:,} days, and there are {len(data.values):,}. "
                "Use a longer history, or set `--window` to model the intraday rows.",
                parameter="horizon",
            )
    return BacktestSample(
        data=data,
        horizon=row_count,
        window=window,
        close_only=sample.close_only,
        is_resampled=sample.is_resampled,
    )


def select_recent_backtest(
    data: PreparedData | None, model: FittedModel | None, options: BacktestOptions
) -> tuple[AnalysisInput, BacktestOptions]:
    """Return `model` with the latest rows of `data`, and `options` with a window that fits."""
    if data is None:
        raise MixfitError("The model's data cannot be read again.")
    window = options.estimation.value_count
    row_count = len(data.values)
    window = min(window, max(row_count // 2, MIN_WINDOW_SIZE))
    series_count = data.values.size // row_count
    origin_count = max(MIN_RECENT_ORIGINS, MAX_RECENT_VALUES // series_count)
    recent_data = data.slice_values(-window - min(origin_count, MAX_RECENT_ORIGINS))
    estimation = EstimationWindowOptions(window=window, close_only=options.estimation.close_only)
    return AnalysisInput(recent_data, model), replace(options, estimation=estimation)


def backtest_recent_var(forecasts: Sequence[SeriesForecast]) -> BacktestAnalysis | MixfitError:
    """Backtest the one-row VaR behind `forecasts` on the latest rows, or return why it cannot be.

    The `forecasts` are of one series. The HTML report shows the result below them.
    """
    forecast = min(forecasts, key=lambda forecast: forecast.horizon.row_count)
    context = forecast.context
    options = BacktestOptions(
        levels=forecast.options.levels,
        position=forecast.options.position,
        estimation=EstimationWindowOptions(window=context.window, close_only=context.close_only),
    )
    return call_capturing_error(
        lambda: backtest_series(
            *select_recent_backtest(context.series, context.source_model, options)
        )[0]
    )


def _backtest_horizon(
    sample: BacktestSample,
    model: FittedModel | None,
    options: BacktestOptions,
    executor: TaskExecutor,
) -> BacktestAnalysis:
    series = require_single_series(sample.data)
    horizon = sample.horizon
    schedule = WalkForwardSchedule.create(series.values.size, sample.window, options.refit, horizon)
    transform = series.transform
    history = build_history(series, horizon, sample.close_only)
    if horizon > 1 and transform.is_compounding:
        history = history._replace(values=np.log1p(history.values))
        transform = transform.additive_transform
    position = transform.make_position(options.side)
    query = BacktestQuery(
        breach_probabilities=compute_tail_probabilities(options.levels),
        position=position,
        horizon=horizon,
        is_relative=transform.is_relative,
        path_count=schedule.path_count,
    )
    totals = compute_horizon_totals(history.values, horizon)
    origins, model_forecasts = forecast_out_of_sample(
        history, totals, schedule, query, series.provenance.periods_per_year, executor
    )
    comparison = ModelComparison(origins, dict(zip(BACKTEST_MODELS, model_forecasts, strict=True)))
    if model is not None:
        comparison = add_fitted_model(
            comparison, model, series, totals, schedule=schedule, query=query, executor=executor
        )
    realized = totals[comparison.origins]
    metrics = (
        compute_backtest_metrics(name, forecasts, realized, options.levels, query)
        for name, forecasts in comparison.forecasts.items()
    )
    return BacktestAnalysis(
        options=options,
        data=series,
        schedule=schedule,
        close_only=sample.close_only,
        position=position,
        origins=comparison.origins,
        realized=realized,
        metrics=tuple(metrics),
        source_model=model,
        is_resampled=sample.is_resampled,
        refit_warnings=comparison.warnings,
    )
