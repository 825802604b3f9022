"""The view of the plot command."""

from collections.abc import Sequence

lazy from matplotlib.figure import Figure

from mixfit.analysis.plotting import FigureRequest
from mixfit.options.plot import DEFAULT_DENSITY_OPTIONS, DensityOptions
from mixfit.report.blocks import TextBlock, View
from mixfit.report.views import common
lazy from mixfit.report.figures.models import draw_model, draw_rolling_fit


def _build_warning_blocks(results: Sequence[FigureRequest]) -> list[TextBlock]:
    return common.format_warnings(results[-1].warnings)


def _draw_requested_figure(
    requests: Sequence[FigureRequest], options: DensityOptions = DEFAULT_DENSITY_OPTIONS
) -> Figure:
    request = requests[0]
    if len(request.models) > 1:
        options.check_unset("the figure of a rolling fit has no histogram")
        return draw_rolling_fit(request.models)
    if not request.is_fitted_data:
        options.check_unset("the model was not fitted to these values", supported=("bins",))
    kind = "density" if request.kind == "windows" else request.kind
    return draw_model(kind, request.models[0], request.data, options)


PLOT_VIEW = View[FigureRequest](
    build_blocks=_build_warning_blocks,
    figures={"requested": _draw_requested_figure},
    density_figures={"requested": _draw_requested_figure},
)
