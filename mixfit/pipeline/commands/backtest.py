"""backtest."""

from functools import partial

from mixfit.execution.executor import TaskExecutor
from mixfit.options.forecast import BacktestOptions
from mixfit.pipeline.commands.common import estimate_linear_cost, to_batch_analysis
from mixfit.pipeline.commands.forecast import get_forecast_requirements
from mixfit.pipeline.request import (
    AnalysisOutput,
    Command,
    DataRequirements,
    Job,
    Request,
)
lazy from mixfit.analysis.book_backtest import backtest_series_or_panel
lazy from mixfit.report.views.backtests import BACKTEST_VIEW


def _get_backtest_requirements(request: Request) -> DataRequirements:
    return get_forecast_requirements(request)._replace(value_count=None)


def _run_backtest(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    book = job.book or request.book
    results = backtest_series_or_panel(job.analysis_input, request.options, book, executor)
    return AnalysisOutput(BACKTEST_VIEW, results)


BACKTEST_COMMAND: Command = Command(
    name="backtest",
    options_type=BacktestOptions,
    analyze=to_batch_analysis(_run_backtest),
    get_requirements=_get_backtest_requirements,
    estimate_cost=partial(estimate_linear_cost, 3e-5, uses_workers=True),
    forecasts=True,
)
