"""The figure of the information criteria against the number of components."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixfit.analysis.model import FittedModel, SelectionRow
from mixfit.report.figures import style
from mixfit.report.figures.style import BLACK, GRAY, get_color

DETAIL_NEIGHBOR_COUNT = 2  # below the selected k
MIN_DETAIL_MAGNIFICATION = 5  # with less, the first panel shows the differences well enough


def draw_selection(title: str, model: FittedModel) -> Figure:
    """Draw BIC and AIC against k, and BIC magnified if it is flat near the selected k."""
    figure = style.create_data_figure(
        f"{title}: model selection", model.provenance, height=4.8, width=11
    )
    rows = sorted(model.selection)
    selected_k = model.components.k
    nearby_rows = [row for row in rows if row.k >= selected_k - DETAIL_NEIGHBOR_COUNT]
    panels = [rows]
    min_range = MIN_DETAIL_MAGNIFICATION * _get_bic_range(nearby_rows or rows)
    if len(nearby_rows) > 1 and _get_bic_range(rows) > min_range:
        panels.append(nearby_rows)
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    noun = "components" if model.chain is None else "states"
    for axes, panel_rows in zip(all_axes, panels, strict=True):
        if panel_rows is rows:
            axes.plot(
                [row.k for row in rows], [row.aic for row in rows], ".:", color=GRAY, label="AIC"
            )
        else:
            axes.set_title("BIC, magnified", loc="right", size=8, color=GRAY)
        _plot_bic(axes, panel_rows, selected_k)
        style.set_axis_labels(axes, f"k, the number of {noun}", "criterion (lower is better)")
    style.add_legend(all_axes[0], loc="best")
    return figure


def _get_bic_range(rows: Sequence[SelectionRow]) -> float:
    return max(row.bic for row in rows) - min(row.bic for row in rows)


def _plot_bic(axes: Axes, rows: Sequence[SelectionRow], selected_k: int) -> None:
    counts = [row.k for row in rows]
    axes.plot(counts, [row.bic for row in rows], "o-", color=get_color(0), label="BIC", zorder=3)
    for row in rows:
        if row.k == selected_k:
            label = f"selected: k = {row.k}, BIC {row.bic:,.1f}"
            axes.plot(row.k, row.bic, "o", ms=13, mfc="none", color=BLACK, label=label)
    has_several_families = len({row.family for row in rows}) > 1
    labels = [f"{row.k}\n{row.family}" if has_several_families else str(row.k) for row in rows]
    axes.set_xticks(counts, labels, parse_math=False)
    style.set_number_ticks(axes, "y")
