"""compare."""

from mixfit.execution.executor import TaskExecutor
from mixfit.options.compare import CompareOptions
from mixfit.pipeline.commands.common import to_batch_analysis
from mixfit.pipeline.request import AnalysisOutput, Command, CostEstimate, Job, Request, Shape
lazy from mixfit.analysis.compare import compare_densities
lazy from mixfit.report.views.compare import COMPARISON_VIEW

SECONDS_PER_FOLD = 0.08
SECONDS_PER_VALUE_AND_FOLD = 2e-7


def _run_compare(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    data = job.analysis_input.required_data
    result = compare_densities(data, request.options, executor.report_progress)
    return AnalysisOutput(COMPARISON_VIEW, [result])


def _estimate_cost(request: Request, shape: Shape) -> CostEstimate:
    seconds_per_fold = SECONDS_PER_FOLD + SECONDS_PER_VALUE_AND_FOLD * shape[0]
    return CostEstimate(seconds=request.options.folds * seconds_per_fold)


COMPARE_COMMAND: Command = Command(
    name="compare",
    options_type=CompareOptions,
    analyze=to_batch_analysis(_run_compare),
    estimate_cost=_estimate_cost,
)
