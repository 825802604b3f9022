"""eval and score."""

from mixfit.execution.executor import TaskExecutor
from mixfit.options.apply import EvaluationOptions, ScoreOptions
from mixfit.pipeline.commands.common import estimate_linear_cost, to_batch_analysis
from mixfit.pipeline.request import (
    AnalysisOutput,
    Command,
    CostEstimate,
    DataRequirements,
    Job,
    Request,
    Shape,
)
lazy from mixfit.analysis.apply import evaluate_model
lazy from mixfit.analysis.scoring import score_data
lazy from mixfit.report.views.applied import EVALUATION_VIEW
lazy from mixfit.report.views.scores import SCORE_VIEW


def _run_eval(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    result = evaluate_model(job.model, request.options.at, request.options.probabilities)
    return AnalysisOutput(EVALUATION_VIEW, [result])


def _run_score(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    result = score_data(job.model, job.analysis_input, request.options, executor)
    return AnalysisOutput(SCORE_VIEW, [result])


def _get_score_requirements(request: Request) -> DataRequirements:
    options = request.options
    return DataRequirements(uses_bars=options.walk_forward and not options.close_only)


def _estimate_score_cost(request: Request, shape: Shape) -> CostEstimate:
    if request.options.walk_forward:
        return estimate_linear_cost(3e-4, request, shape, uses_workers=True)
    return estimate_linear_cost(1e-7, request, shape)


EVAL_COMMAND: Command = Command(
    name="eval",
    options_type=EvaluationOptions,
    analyze=to_batch_analysis(_run_eval),
    requires_model=True,
    reads_data=False,
    writes_input_model=True,
)
SCORE_COMMAND: Command = Command(
    name="score",
    options_type=ScoreOptions,
    analyze=to_batch_analysis(_run_score),
    get_requirements=_get_score_requirements,
    estimate_cost=_estimate_score_cost,
    output_format="csv",
    requires_model=True,
)
