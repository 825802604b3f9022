"""The figure of a fit's iterations: the objective, and the model at a few of them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mixfit.analysis.model import FittedModel
from mixfit.data.series import PreparedSeries
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.report.figures import density, style
from mixfit.report.figures.style import BLACK, LIGHT_GRAY, get_color

MAX_LINEAR_AXIS_ITERATIONS = 60
_SNAPSHOT_COLOR_INDICES = (1, 3, 4, 0)


def draw_trace(
    title: str, model: FittedModel, series: PreparedSeries | None, bin_count: int | None
) -> Figure:
    """Draw the iterations saved in `model`, over the histogram of `series` if there is one."""
    figure = style.create_data_figure(
        f"{title}: convergence", model.provenance, height=4.8, width=11
    )
    snapshot_colors = _select_snapshots(len(model.iterations) - 1)
    if isinstance(model.components, MultivariateMixture):
        _plot_objective(figure.subplots(), model, snapshot_colors)
    else:
        objective_axes, density_axes = figure.subplots(1, 2, width_ratios=[2, 3])
        _plot_objective(objective_axes, model, snapshot_colors)
        _plot_snapshots(density_axes, model, series, snapshot_colors, bin_count)
    return figure


def _select_snapshots(last_index: int) -> dict[int, str]:
    """Return colors for iteration 0 and a few geometrically spaced ones up to `last_index`."""
    positions = np.geomspace(1, max(last_index, 1), len(_SNAPSHOT_COLOR_INDICES))
    indices = np.unique(np.rint([0, *positions]).astype(int).clip(0, last_index)).tolist()
    colors = map(get_color, _SNAPSHOT_COLOR_INDICES)
    return dict(zip(indices, colors, strict=False)) | {last_index: BLACK}


def _plot_objective(axes: Axes, model: FittedModel, snapshot_colors: dict[int, str]) -> None:
    objectives = np.array([iteration.objective for iteration in model.iterations])
    indices = list(snapshot_colors)
    axes.plot(objectives, color=LIGHT_GRAY, linewidth=2, zorder=1)
    axes.scatter(indices, objectives[indices], c=list(snapshot_colors.values()), zorder=2)
    style.set_axis_labels(axes, "iteration", "inertia" if model.is_kmeans else "log-likelihood")
    style.set_number_ticks(axes, "y")
    if objectives.size - 1 > MAX_LINEAR_AXIS_ITERATIONS:
        axes.set_xscale("symlog", linthresh=1)
        axes.set_xlim(left=-0.1)
    else:
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))


def _plot_snapshots(
    axes: Axes,
    model: FittedModel,
    series: PreparedSeries | None,
    snapshot_colors: dict[int, str],
    bin_count: int | None,
) -> None:
    if series is None:
        low, high = model.mixture.quantile([0.001, 0.999])
        x = np.linspace(low, high, 600)
    else:
        histogram = density.build_histogram(series, model.mixture, bin_count)
        x = np.linspace(histogram.edges[0], histogram.edges[-1], 600)
        axes.stairs(histogram.densities, histogram.edges, fill=True, color=LIGHT_GRAY)
        histogram.format_axes(axes, model.provenance.quantity, 1.15 * histogram.max_density)
    for rank, (index, color) in enumerate(snapshot_colors.items()):
        mixture = model.iterations[index].mixture
        assert not isinstance(mixture, MultivariateMixture)
        label = f"iteration {index:,}"
        if model.is_kmeans:
            heights = np.full(mixture.k, 0.9 - 0.15 * rank)
            transform = axes.get_xaxis_transform()
            axes.plot(mixture.means, heights, "o", color=color, label=label, transform=transform)
        else:
            line_width = 1.8 if index == len(model.iterations) - 1 else 1.1
            axes.plot(x, mixture.pdf(x), color=color, linewidth=line_width, label=label)
    style.add_legend_above(axes, 3)
