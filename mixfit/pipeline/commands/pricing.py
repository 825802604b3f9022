"""option."""

from functools import partial

from mixfit.execution.executor import TaskExecutor
from mixfit.options.pricing import PricingOptions
from mixfit.pipeline.commands.common import estimate_linear_cost, to_batch_analysis
from mixfit.pipeline.commands.forecast import get_forecast_requirements
from mixfit.pipeline.request import (
    AnalysisOutput,
    Command,
    Job,
    Request,
)
lazy from mixfit.analysis.option import price_options
lazy from mixfit.report.views.options import OPTION_VIEW


def _run_option(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    executor.report_progress("pricing options")
    return AnalysisOutput(OPTION_VIEW, price_options(job.analysis_input, request.options))


OPTION_COMMAND: Command = Command(
    name="option",
    options_type=PricingOptions,
    analyze=to_batch_analysis(_run_option),
    get_requirements=get_forecast_requirements,
    estimate_cost=partial(estimate_linear_cost, 2e-4),
    forecasts=True,
)
