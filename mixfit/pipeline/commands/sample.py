"""sample."""

from dataclasses import replace

from mixfit.errors import OptionError, get_option_name
from mixfit.execution.executor import TaskExecutor
from mixfit.options.sample import DEFAULT_DRAW_COUNT, SampleOptions
from mixfit.pipeline.commands.common import to_batch_analysis
from mixfit.pipeline.request import AnalysisOutput, Command, DataRequirements, Job, Request
lazy from mixfit.analysis.price_paths import prepare_price_paths
lazy from mixfit.analysis.sampling import prepare_sample
lazy from mixfit.report.views.sample import PATHS_VIEW, SAMPLE_VIEW


def _get_draw_requirements(request: Request) -> DataRequirements:
    """Draws need no table, so any option that describes one is refused."""
    inputs = request.inputs
    keywords = [*inputs.overrides, *(keyword for keyword, value in inputs.iter_keywords() if value)]
    if keywords:
        message = f"`{get_option_name(keywords[0])}` requires `--paths`: draws do not use the data."
        raise OptionError(message, parameter=keywords[0])
    return DataRequirements()


def _run_sample(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    if job.analysis_input.is_data_explicit:
        raise OptionError("A table requires `--paths`: draws do not use the data.")
    options = request.options
    result = prepare_sample(job.model, options.n or DEFAULT_DRAW_COUNT, options.seed, job.name)
    return AnalysisOutput(SAMPLE_VIEW, [result])


def _run_paths(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    result = prepare_price_paths(job.analysis_input, request.options, job.name)
    return AnalysisOutput(PATHS_VIEW, [result])


def _get_path_requirements(request: Request) -> DataRequirements:
    return DataRequirements(default_transform="log-return", uses_bars=True)


def _select_variant(options: SampleOptions) -> Command | None:
    """Paths start from the last row, so unlike draws they read the data, as `forecast` does."""
    if options.paths is None:
        return None
    return replace(
        SAMPLE_COMMAND,
        analyze=to_batch_analysis(_run_paths),
        get_requirements=_get_path_requirements,
        reads_data=True,
        forecasts=True,
    )


SAMPLE_COMMAND: Command = Command(
    name="sample",
    options_type=SampleOptions,
    analyze=to_batch_analysis(_run_sample),
    get_requirements=_get_draw_requirements,
    output_format="csv",
    requires_model=True,
    reads_data=False,
    select_variant=_select_variant,
)
