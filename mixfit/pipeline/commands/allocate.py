"""allocate."""

from functools import partial

from mixfit.execution.executor import TaskExecutor
from mixfit.options.allocation import AllocationOptions
from mixfit.pipeline.commands.common import estimate_linear_cost, to_batch_analysis
from mixfit.pipeline.request import (
    AnalysisOutput,
    Command,
    DataRequirements,
    Job,
    Request,
)
lazy from mixfit.analysis.rebalance import run_allocation
lazy from mixfit.report.views.allocations import ALLOCATION_VIEW


def _get_allocation_requirements(request: Request) -> DataRequirements:
    options = request.options
    return DataRequirements(
        default_transform="return",
        uses_bars=not options.estimation.close_only,
        value_count=None if options.rebalance else options.estimation.value_count,
        is_joint=True,
    )


def _run_allocate(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    executor.report_progress("optimizing weights")
    result = run_allocation(job.analysis_input, request.options, executor, job.book)
    return AnalysisOutput(ALLOCATION_VIEW, [result])


ALLOCATE_COMMAND: Command = Command(
    name="allocate",
    options_type=AllocationOptions,
    analyze=to_batch_analysis(_run_allocate),
    get_requirements=_get_allocation_requirements,
    estimate_cost=partial(estimate_linear_cost, 1e-7, uses_workers=True),
    forecasts=True,
)
