"""implied."""

from mixfit.execution.executor import TaskExecutor
from mixfit.options.implied import ImpliedOptions
from mixfit.pipeline.commands.chains import read_chain_jobs
from mixfit.pipeline.commands.common import to_batch_analysis
from mixfit.pipeline.request import AnalysisOutput, Command, CostEstimate, Job, Request, Shape
lazy from mixfit.analysis.implied import fit_implied_densities
lazy from mixfit.report.views.implied import IMPLIED_VIEW

SECONDS_PER_CHAIN = 0.3


def _run_implied(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    results = fit_implied_densities(job.payload, request.options, job.name, executor)
    return AnalysisOutput(IMPLIED_VIEW, results)


def _estimate_cost(request: Request, shape: Shape) -> CostEstimate:
    return CostEstimate(seconds=SECONDS_PER_CHAIN, uses_workers=True)


IMPLIED_COMMAND: Command = Command(
    name="implied",
    options_type=ImpliedOptions,
    analyze=to_batch_analysis(_run_implied),
    read_jobs=read_chain_jobs,
    estimate_cost=_estimate_cost,
)
