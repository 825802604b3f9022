"""Figures of several series: pairwise scatter plots with ellipses, and correlations by regime."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from mixfit.analysis import summaries
from mixfit.analysis.model import ForecastModel, MixtureModel
from mixfit.arrays import FloatArray, IntArray
from mixfit.data.panel import Panel
from mixfit.data.series import Provenance
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.errors import MixfitError
from mixfit.report.bins import compute_display_range
from mixfit.report.figures import style, timeline
from mixfit.report.figures.style import BLACK, get_color
from mixfit.report.formatting import format_percent

MAX_PAIRS = 6
PAIRS_PER_ROW = 3
MAX_SCATTER_POINTS = 3_000
MAX_MATRICES_PER_ROW = 5
MAX_LABELED_SERIES = 24
MAX_ANNOTATED_CELLS_PER_ROW = 18
MATRIX_ROW_INCHES = 3.0
TIMELINE_INCHES = 3.8
JOINT_KINDS = ("fit", "density", "regimes", "report")


def draw_joint_model(kind: str, title: str, model: MixtureModel, panel: Panel | None) -> Figure:
    """Draw the figure of `kind` for a joint `model`, over the data of `panel` if there is any."""
    mixture = model.components
    assert isinstance(mixture, MultivariateMixture)
    if kind not in JOINT_KINDS or len(model.series_names) < 2:
        raise MixfitError(
            f"`--kind {kind}` is not available for a joint model of {len(model.series_names)} "
            "series: expected density, regimes, report or trace, and two or more series.",
            parameter="kind",
        )
    if isinstance(model, ForecastModel):  # its components are not regimes
        normal = MultivariateMixture(np.ones(1), mixture.mean[None], mixture.covariance[None])
        return _draw_joint_normal(title, model.provenance, normal, model.series_names, None)
    has_components = kind != "regimes"
    has_timeline = kind in ("regimes", "report") or (kind == "fit" and model.chain is not None)
    heights = []
    if has_components:
        matrix_row_count = math.ceil(mixture.k / MAX_MATRICES_PER_ROW)
        heights += [_get_pairs_height(model.series_names), MATRIX_ROW_INCHES * matrix_row_count]
    if has_timeline and panel is not None:
        heights.append(TIMELINE_INCHES)
    provenance = model.provenance if panel is None else panel.provenance
    figure = style.create_data_figure(title, provenance, height=0.7 + sum(heights), width=10)
    subfigures = style.split_figure(figure, heights)
    assignment = None if panel is None else summaries.assign_regimes(model, panel)
    if has_components:
        values = None if panel is None else panel.values
        regimes = None if assignment is None else assignment.regimes
        _plot_pairs(subfigures[0], mixture, model.series_names, values, regimes, model.regime_names)
        weights = summaries.get_component_weights(model)
        titles = [
            f"{name}: {format_percent(weight, 0)}"
            for name, weight in zip(model.regime_names, weights, strict=True)
        ]
        _plot_correlations(subfigures[1], mixture.correlations, model.series_names, titles)
    if has_timeline and panel is not None and assignment is not None:
        line_axes, probability_axes = subfigures[-1].subplots(2, sharex=True, height_ratios=[3, 1])
        average = summaries.compute_standardized_average(panel, mixture)
        y_label = "mean of the standardized series"
        if panel.transform.is_change:
            y_label = f"cumulative {y_label}"
        timeline.plot_regime_line(line_axes, panel.dates, average, assignment.regimes, y_label)
        timeline.plot_regime_probabilities(
            probability_axes, panel.dates, assignment.probabilities, model.regime_names
        )
    return figure


def draw_joint_description(panel: Panel) -> Figure:
    """Draw the series of `panel` against the multivariate normal with their moments."""
    normal = summaries.fit_joint_normal(panel)
    title = "Data and fitted multivariate normal"
    return _draw_joint_normal(title, panel.provenance, normal, panel.names, panel.values)


def _draw_joint_normal(
    title: str,
    provenance: Provenance,
    normal: MultivariateMixture,
    names: Sequence[str],
    values: FloatArray | None,
) -> Figure:
    pairs_height = _get_pairs_height(names)
    figure = style.create_data_figure(title, provenance, height=pairs_height + 4, width=10)
    pairs_figure, correlation_figure = style.split_figure(figure, [pairs_height, 3.4])
    regimes = None if values is None else np.zeros(len(values), np.int64)
    _plot_pairs(pairs_figure, normal, names, values, regimes, ["normal"])
    _plot_correlations(correlation_figure, normal.correlations, names, ["correlation"])
    return figure


def _get_pairs_height(names: Sequence[str]) -> float:
    return 5.7 if len(_select_pairs(len(names))) > PAIRS_PER_ROW else 3.3


def _select_pairs(series_count: int) -> list[list[int]]:
    """Return all pairs of series indices if there are at most MAX_PAIRS, else adjacent ones."""
    if series_count == 1:
        return [[0, 0]]
    if math.comb(series_count, 2) <= MAX_PAIRS:
        return [list(pair) for pair in combinations(range(series_count), 2)]
    stride = 2 if series_count >= 2 * MAX_PAIRS else 1
    return [[index, index + 1] for index in range(0, series_count - 1, stride)][:MAX_PAIRS]


def _plot_pairs(
    figure: SubFigure,
    mixture: MultivariateMixture,
    names: Sequence[str],
    values: FloatArray | None,
    regimes: IntArray | None,
    component_names: Sequence[str],
) -> None:
    pairs = _select_pairs(len(names))
    labels = style.format_series_names(names, 24)
    row_count = math.ceil(len(pairs) / PAIRS_PER_ROW)
    all_axes = figure.subplots(row_count, min(len(pairs), PAIRS_PER_ROW), squeeze=False).ravel()
    for axes in all_axes[len(pairs) :]:
        axes.remove()
    for axes, pair in zip(all_axes, pairs, strict=False):
        for index, name in enumerate(component_names):
            ellipse = summaries.compute_coverage_ellipse(mixture, index, pair)
            axes.plot(*ellipse, color=get_color(index), linewidth=1.4, zorder=3, label=name)
        if values is not None and regimes is not None:
            _plot_scatter(axes, values[:, pair], regimes)
        axes.locator_params(nbins=4)
        style.set_axis_labels(axes, *(labels[index] for index in pair))
    figure.legend(
        *all_axes[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=MAX_MATRICES_PER_ROW,
        fontsize=style.LEGEND_FONT_SIZE,
        title="95% ellipses",
        title_fontsize=style.LEGEND_FONT_SIZE,
    )


def _plot_scatter(axes: Axes, points: FloatArray, regimes: IntArray) -> None:
    """Plot `points` (n, 2), with limits that cover the ellipses but not the outliers."""
    x, y = points.T
    x_limits = [*compute_display_range(x), *axes.get_xlim()]
    y_limits = [*compute_display_range(y), *axes.get_ylim()]
    stride = 1 + len(points) // MAX_SCATTER_POINTS
    colors = [get_color(regime) for regime in regimes[::stride]]
    axes.scatter(x[::stride], y[::stride], s=4, c=colors, alpha=0.35, linewidths=0, rasterized=True)
    axes.set(xlim=(min(x_limits), max(x_limits)), ylim=(min(y_limits), max(y_limits)))


def _plot_correlations(
    figure: SubFigure, correlations: FloatArray, names: Sequence[str], titles: Sequence[str]
) -> None:
    matrix_count = len(correlations)
    row_count = math.ceil(matrix_count / MAX_MATRICES_PER_ROW)
    column_count = math.ceil(matrix_count / row_count)
    all_axes = figure.subplots(row_count, column_count, sharey=True, squeeze=False).ravel()
    for axes in all_axes[matrix_count:]:
        axes.remove()
    labels = style.format_series_names(names, 14) if len(names) <= MAX_LABELED_SERIES else []
    font_size = 8 if len(labels) <= 12 else 5.5
    for index, axes in enumerate(all_axes[:matrix_count]):
        image = axes.imshow(correlations[index], cmap="RdBu_r", vmin=-1, vmax=1)
        title_color = get_color(index) if matrix_count > 1 else BLACK
        axes.set_title(titles[index], color=title_color, parse_math=False)
        style.set_category_ticks(axes, "x", labels, rotation=90, size=font_size)
        style.set_category_ticks(axes, "y", labels, size=font_size)
        axes.spines[:].set_visible(False)
        if len(names) * max(column_count, 3) <= MAX_ANNOTATED_CELLS_PER_ROW:
            _annotate_cells(axes, correlations[index])
        axes.set_anchor("C")
    figure.colorbar(
        image,
        ax=all_axes[:matrix_count],
        panchor=False,
        shrink=0.7,
        label="correlation",
        ticks=[-1, 0, 1],
    )


def _annotate_cells(axes: Axes, correlation: FloatArray) -> None:
    for (row, column), value in np.ndenumerate(correlation):
        color = "white" if abs(value) > 0.6 else BLACK
        axes.text(column, row, f"{value:z.2f}", ha="center", va="center", size=7.5, color=color)
