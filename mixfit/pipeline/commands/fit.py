"""kmeans, em, gmm and hmm."""

from collections.abc import Sequence

from mixfit.errors import MixfitError, call_capturing_error
from mixfit.execution.executor import TaskExecutor
from mixfit.options.fit import FitOptions
from mixfit.pipeline.commands.common import Outputs, analyze_each
from mixfit.pipeline.request import (
    AnalysisOutput,
    Command,
    CostEstimate,
    Job,
    Request,
    Shape,
)
lazy from mixfit.analysis.fit import run_fits
lazy from mixfit.analysis.planning import FitPlan, build_fit_plan
lazy from mixfit.analysis.rolling import fit_rolling_windows
lazy from mixfit.analysis.search import estimate_fit_seconds
lazy from mixfit.report.views.fits import FIT_VIEW, ROLLING_FIT_VIEW


def _run_fits(request: Request, jobs: Sequence[Job], executor: TaskExecutor) -> Outputs:
    if request.options.rolling:
        return analyze_each(_run_rolling_fit, request, jobs, executor)
    plans = [call_capturing_error(_plan_fit, request.options, job) for job in jobs]
    return [
        result if isinstance(result, MixfitError) else AnalysisOutput(FIT_VIEW, [result])
        for result in run_fits(plans, executor)
    ]


def _plan_fit(options: FitOptions, job: Job) -> FitPlan:
    return build_fit_plan(
        options, job.analysis_input.required_data, job.analysis_input.fitted_model, job.stored_fit
    )


def _run_rolling_fit(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    options = request.options
    data = job.analysis_input.required_data
    fits = fit_rolling_windows(
        options, data, job.analysis_input.fitted_model, options.rolling, options.every, executor
    )
    return AnalysisOutput(ROLLING_FIT_VIEW, list(fits))


def _estimate_fit_cost(request: Request, shape: Shape) -> CostEstimate:
    options = request.options
    fit_count = 1 + (options.bootstrap or 0)
    if options.rolling:
        step = options.every or options.rolling / 10
        fit_count *= max(1, shape[0] - options.rolling) / step
        shape = (options.rolling, *shape[1:])
    seconds_per_fit = estimate_fit_seconds(
        options.method, shape, max(options.get_component_counts(False))
    )
    return CostEstimate(
        seconds=fit_count * seconds_per_fit,
        uses_workers=bool(options.rolling or options.bootstrap),
    )


def _define_fit_command(name: str, uses_weights: bool) -> Command:
    return Command(
        name=name,
        options_type=FitOptions,
        analyze=_run_fits,
        estimate_cost=_estimate_fit_cost,
        is_fit=True,
        uses_weights=uses_weights,
    )


KMEANS_COMMAND: Command = _define_fit_command("kmeans", uses_weights=True)
EM_COMMAND: Command = _define_fit_command("em", uses_weights=True)
GMM_COMMAND: Command = _define_fit_command("gmm", uses_weights=True)
HMM_COMMAND: Command = _define_fit_command("hmm", uses_weights=False)
