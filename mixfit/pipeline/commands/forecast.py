"""forecast."""

from collections.abc import Sequence

from mixfit.errors import MixfitError
from mixfit.execution.executor import TaskExecutor
from mixfit.options.forecast import ForecastOptions
from mixfit.pipeline.commands.common import Outputs, analyze_each
from mixfit.pipeline.request import (
    AnalysisOutput,
    Command,
    CostEstimate,
    DataRequirements,
    Job,
    Request,
    Shape,
)
lazy from mixfit.analysis.book import forecast_jointly
lazy from mixfit.analysis.forecast import forecast_series_batch
lazy from mixfit.report.views.books import JOINT_FORECAST_VIEW
lazy from mixfit.report.views.forecasts import FORECAST_VIEW


def get_forecast_requirements(request: Request) -> DataRequirements:
    has_book = request.book is not None
    return DataRequirements(
        # The P&L of a position is its amount times its simple return, so sums of those are exact.
        default_transform="return" if has_book else "log-return",
        uses_bars=not request.options.estimation.close_only,
        value_count=request.options.estimation.value_count,
        is_joint=has_book,
    )


def _run_forecasts(request: Request, jobs: Sequence[Job], executor: TaskExecutor) -> Outputs:
    executor.report_progress("forecasting")
    if any(job.analysis_input.is_joint for job in jobs):
        return analyze_each(_run_joint_forecast, request, jobs, executor)
    request.options.scenarios.check_unset()
    return [
        results if isinstance(results, MixfitError) else AnalysisOutput(FORECAST_VIEW, results)
        for results in forecast_series_batch([job.analysis_input for job in jobs], request.options)
    ]


def _run_joint_forecast(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    if not job.analysis_input.is_joint:
        raise MixfitError("The input mixes joint and single-series models. Use separate runs.")
    results = forecast_jointly(job.analysis_input, request.options, job.book or request.book)
    return AnalysisOutput(JOINT_FORECAST_VIEW, results)


def _estimate_forecast_cost(request: Request, shape: Shape) -> CostEstimate:
    is_simulated = request.options.horizons != (1,) or request.options.touch
    return CostEstimate(seconds=0.2 if is_simulated else 0.002)


FORECAST_COMMAND: Command = Command(
    name="forecast",
    options_type=ForecastOptions,
    analyze=_run_forecasts,
    get_requirements=get_forecast_requirements,
    estimate_cost=_estimate_forecast_cost,
    forecasts=True,
)
