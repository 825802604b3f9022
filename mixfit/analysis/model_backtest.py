"""The part of a backtest that refits and forecasts with a given gmm, em or hmm model."""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from mixfit.analysis.backtest_refits import (
    RefitSpecification,
    WindowFit,
    build_convergence_warnings,
)
from mixfit.analysis.model import FittedModel
from mixfit.arrays import FloatArray, IntArray
from mixfit.data.panel import PreparedData
from mixfit.execution.executor import TaskExecutor
from mixfit.forecasting.backtest import ModelComparison, collect_forecasts
from mixfit.forecasting.baselines import BacktestQuery, ForecastArrays
from mixfit.forecasting.model_backtest import forecast_fitted_model
from mixfit.forecasting.trend import detect_persistent_drift
from mixfit.forecasting.walk_forward import WalkForwardSchedule, WalkForwardTask
from mixfit.forecasting.windows import History


class _RefitForecasts(NamedTuple):
    origins: IntArray
    forecasts: ForecastArrays
    converged: bool


class _FittedModelBacktest(NamedTuple):
    """What a worker needs to forecast with the refits of a given model."""

    specification: RefitSpecification
    query: BacktestQuery
    periods_per_year: float | None
    amounts: FloatArray | None

    def forecast_task(self, task: WalkForwardTask) -> list[_RefitForecasts]:
        return [
            self._forecast_window(fit, task.schedule.window)
            for fit in self.specification.fit_windows(task)
        ]

    def _forecast_window(self, fit: WindowFit, window: int) -> _RefitForecasts:
        is_multi_period = self.query.horizon > 1
        window_values = np.atleast_2d(fit.history.values)[:, :window]
        is_persistent = detect_persistent_drift(
            window_values.mean(axis=1),
            window_values.std(axis=1),
            window,
            self.query.is_relative,
            self.periods_per_year,
        )
        forecasts = forecast_fitted_model(
            fit.model.components,
            fit.model.transition,
            fit.history.values.T,
            fit.outcomes,
            self.query._replace(seeds=[fit.first_origin]),
            keeps_drift=is_persistent | (not is_multi_period),
            compounds=is_multi_period and self.specification.plan.data.transform.is_compounding,
            amounts=self.amounts,
        )
        origins = fit.first_origin + np.arange(len(fit.outcomes))
        return _RefitForecasts(origins=origins, forecasts=forecasts, converged=fit.converged)


def add_fitted_model(
    comparison: ModelComparison,
    model: FittedModel,
    data: PreparedData,
    totals: FloatArray,
    *,
    schedule: WalkForwardSchedule,
    query: BacktestQuery,
    executor: TaskExecutor,
    amounts: FloatArray | None = None,
) -> ModelComparison:
    """Return `comparison` with the forecasts of `model`'s refits first, named by its method.

    `totals` are the outcomes from each row of `data`, and `amounts` the book of a joint model.
    Only the origins from which every model has a forecast are kept.
    """
    specification = RefitSpecification.from_model(model, data, schedule.window)
    backtest = _FittedModelBacktest(
        specification=specification,
        query=query,
        periods_per_year=data.provenance.periods_per_year,
        amounts=amounts,
    )
    task_results = specification.run_refits(
        backtest.forecast_task, History(data.values.T), totals, schedule, executor
    )
    refits = [*task_refits for task_refits in task_results]
    if not np.isin([refit.origins[0] for refit in refits], comparison.origins).any():
        raise specification.make_unfitted_error(schedule.window)
    model_origins, (model_forecasts,) = collect_forecasts(
        ((refit.origins, [refit.forecasts]) for refit in refits), schedule
    )
    origins, model_rows, other_rows = np.intersect1d(
        model_origins, comparison.origins, assume_unique=True, return_indices=True
    )
    forecasts = {specification.method: model_forecasts.map_arrays(itemgetter(model_rows))}
    for name, arrays in comparison.forecasts.items():
        forecasts[name] = arrays.map_arrays(itemgetter(other_rows))
    warnings = build_convergence_warnings(sum(not refit.converged for refit in refits))
    return ModelComparison(origins=origins, forecasts=forecasts, warnings=warnings)
