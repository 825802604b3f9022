"""describe and plot."""

from mixfit.data.panel import Panel
from mixfit.execution.executor import TaskExecutor
from mixfit.options.plot import PlotOptions
from mixfit.pipeline.commands.common import to_batch_analysis
from mixfit.pipeline.request import (
    AnalysisOutput,
    Command,
    Job,
    Request,
)
lazy from mixfit.analysis.describe import describe_data
lazy from mixfit.analysis.plotting import resolve_figure_request
lazy from mixfit.report.views.descriptions import DESCRIPTION_VIEW, JOINT_DESCRIPTION_VIEW
lazy from mixfit.report.views.plot import PLOT_VIEW


def _run_describe(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    data = job.analysis_input.required_data
    view = JOINT_DESCRIPTION_VIEW if isinstance(data, Panel) else DESCRIPTION_VIEW
    return AnalysisOutput(view, [describe_data(data)])


def _run_plot(request: Request, job: Job, executor: TaskExecutor) -> AnalysisOutput:
    result = resolve_figure_request(job.analysis_input, request.options.kind, job.window_models)
    return AnalysisOutput(PLOT_VIEW, [result])


DESCRIBE_COMMAND: Command = Command(name="describe", analyze=to_batch_analysis(_run_describe))
PLOT_COMMAND: Command = Command(
    name="plot",
    options_type=PlotOptions,
    analyze=to_batch_analysis(_run_plot),
    output_format="figure",
    requires_model=True,
    uses_weights=True,
)
