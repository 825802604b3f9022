"""Out-of-sample forecasts of one series, and the metrics that compare them with the outcomes."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mixfit.arrays import FloatArray, IntArray, iterate_chunks
from mixfit.errors import MixfitError, ResultWarning
from mixfit.forecasting.baselines import BACKTEST_MODELS, BacktestQuery, ForecastArrays
from mixfit.forecasting.forecaster import MAX_BATCH_VALUES
from mixfit.forecasting.trend import detect_persistent_drift
from mixfit.forecasting.walk_forward import (
    SIMULATED_VALUES_PER_FITTED_VALUE,
    WalkForwardExecutor,
    WalkForwardSchedule,
    WalkForwardTask,
    run_walk_forward,
)
from mixfit.forecasting.windows import History, check_finite_values, has_spread, standardize_windows
from mixfit.risk.coverage import CoverageStatistics, compute_pit_p_value, evaluate_coverage

SECONDS_PER_FITTED_VALUE = 6e-7
MAX_TASK_VALUES = 8 * MAX_BATCH_VALUES

# The origins that were forecast, and each model's forecasts with one leading axis over them.
type OriginForecasts = tuple[IntArray, list[ForecastArrays]]


class ModelComparison(NamedTuple):
    """The forecasts of several models, by name, from the same `origins`."""

    origins: IntArray
    forecasts: dict[str, ForecastArrays]
    warnings: tuple[ResultWarning, ...] = ()


class BacktestMetrics(NamedTuple):
    """The out-of-sample performance of one model."""

    name: str
    forecasts: ForecastArrays  # with one leading axis over the origins
    levels: tuple[CoverageStatistics, ...]
    pit_p: float  # p-value for uniformity of the probability integral transform (PIT)

    @property
    def log_score(self) -> float:
        return float(self.forecasts.log_densities.mean())


def compute_horizon_totals(values: FloatArray, horizon: int) -> FloatArray:
    """Return the sum of each `horizon` consecutive rows of `values`."""
    if horizon == 1:
        return values
    return np.asarray(sliding_window_view(values, horizon, axis=0).sum(axis=-1))


def forecast_out_of_sample(
    history: History,
    totals: FloatArray,
    schedule: WalkForwardSchedule,
    query: BacktestQuery,
    periods_per_year: float | None,
    executor: WalkForwardExecutor,
) -> OriginForecasts:
    """Forecast `totals` with every model in `BACKTEST_MODELS`, each from earlier rows only."""
    check_finite_values(history.values)
    values_per_refit = schedule.window + schedule.refit_interval
    if query.horizon > 1:
        values_per_refit += query.path_count * query.horizon // SIMULATED_VALUES_PER_FITTED_VALUE
    results = run_walk_forward(
        partial(_forecast_task, query, periods_per_year),
        history,
        totals,
        schedule,
        executor,
        seconds_per_refit=SECONDS_PER_FITTED_VALUE * values_per_refit,
        refits_per_task=max(1, MAX_TASK_VALUES // values_per_refit),
    )
    return collect_forecasts(results, schedule)


def collect_forecasts(
    results: Iterable[OriginForecasts], schedule: WalkForwardSchedule
) -> OriginForecasts:
    """Concatenate the tasks' `results`, copying each as it arrives to limit peak memory."""
    origins = np.empty(schedule.origin_count, np.int64)
    buffers: list[ForecastArrays] = []
    count = 0
    for task_origins, task_forecasts in results:
        if not task_origins.size:
            continue
        if not buffers:
            buffers = [_allocate_like(model, origins.size) for model in task_forecasts]
        target = slice(count, count + task_origins.size)
        count = target.stop
        origins[target] = task_origins
        for buffer, forecasts in zip(buffers, task_forecasts, strict=True):
            for buffer_field, field in zip(buffer, forecasts, strict=True):
                if buffer_field is not None:
                    buffer_field[target] = field
    if not count:
        raise MixfitError(
            f"The values are nearly constant in every window of {schedule.window:,} rows, so there "
            "is no spread to forecast. Check the column, or try a longer `--window`.",
            parameter="window",
        )
    return origins[:count], [buffer.map_arrays(lambda array: array[:count]) for buffer in buffers]


def compute_backtest_metrics(
    name: str,
    forecasts: ForecastArrays,
    realized: FloatArray,
    levels: Iterable[float],
    query: BacktestQuery,
) -> BacktestMetrics:
    """Run the coverage and PIT tests of `forecasts` against the `realized` totals."""
    side = query.position.side
    percentiles = forecasts.percentiles
    tail_probabilities = percentiles if side > 0 else 1 - percentiles
    coverages = (
        evaluate_coverage(side * (realized - quantiles), tail_probabilities, level, query.horizon)
        for quantiles, level in zip(forecasts.quantiles.T, levels, strict=True)
    )
    return BacktestMetrics(
        name=name,
        forecasts=forecasts,
        levels=tuple(coverages),
        pit_p=compute_pit_p_value(percentiles, query.horizon),
    )


def _forecast_task(
    query: BacktestQuery, periods_per_year: float | None, task: WalkForwardTask
) -> OriginForecasts:
    """Forecast the origins of `task`, except those whose window is constant."""
    window = task.schedule.window
    refit = task.schedule.refit_interval
    origin_batches = []
    forecast_batches = []
    for batch in iterate_chunks(
        task.window_starts.size, max(1, MAX_BATCH_VALUES // (window + refit))
    ):
        starts = task.window_starts[batch]
        segments = task.history.extract_segments(starts, window + refit, query.horizon)
        is_usable = has_spread(segments.values[:, :window])
        if not is_usable.any():
            continue
        segments = segments.take(is_usable)
        origin_offsets = starts[is_usable, None] + np.arange(refit)
        realized = task.outcomes.take(origin_offsets, mode="clip")
        windows = standardize_windows(segments, window)
        trend = windows.drift
        if query.horizon > 1:
            past = segments.values[:, :window]
            is_persistent = detect_persistent_drift(
                past.mean(axis=1), past.std(axis=1), window, query.is_relative, periods_per_year
            )
            trend = query.horizon * trend * is_persistent
        origins = task.first_origin + origin_offsets
        batch_query = query._replace(seeds=origins[:, 0].tolist())
        origin_batches.append(origins)
        forecast_batches.append(
            [model(windows, realized, trend, batch_query) for model in BACKTEST_MODELS.values()]
        )
    if not origin_batches:
        return np.zeros(0, np.int64), []
    origins = np.concatenate(origin_batches).ravel()
    # The last window's rows are padded to the refit interval.
    count = int(origins.searchsorted(task.first_origin + len(task.outcomes)))
    batches_by_model = zip(*forecast_batches, strict=True)
    return origins[:count], [_flatten_windows(batches, count) for batches in batches_by_model]


def _flatten_windows(batches: Sequence[ForecastArrays], count: int) -> ForecastArrays:
    """Merge the window and row axes of `batches`, and keep the first `count` origins."""

    def flatten_field(arrays: Sequence[Any]) -> Any:
        if arrays[0] is None:
            return None
        stacked = np.concatenate(arrays)
        return stacked.reshape(-1, *stacked.shape[2:])[:count]

    return ForecastArrays._make(map(flatten_field, zip(*batches, strict=True)))


def _allocate_like(forecasts: ForecastArrays, origin_count: int) -> ForecastArrays:
    return forecasts.map_arrays(lambda array: np.empty((origin_count, *array.shape[1:])))
