"""Figures of a book's risk and of an allocation."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import PercentFormatter

from mixfit.analysis import summaries
from mixfit.analysis.scenario_results import Scenario, ScenarioKind
from mixfit.arrays import DateArray, FloatArray
from mixfit.report.figures import style, timeline
from mixfit.report.figures.forecasts import plot_fan
from mixfit.report.figures.style import GRAY, LIGHT_GRAY, get_color
from mixfit.report.formatting import format_level
from mixfit.report.labels import label_positions
from mixfit.risk.measures import RiskMeasures
from mixfit.risk.scenarios import RANGE_PROBABILITIES
lazy from mixfit.analysis.allocate import AllocationResult
lazy from mixfit.analysis.book import JointForecast

MAX_BAR_GROUPS = 20
MAX_SCENARIO_BARS = 12
BAR_HEIGHT = 0.4
_STRATEGY_COLORS = (get_color(0), GRAY, *style.PALETTE[1:])


def draw_book(result: JointForecast) -> Figure:
    """Draw the fan chart of the book's P&L, each position's ES, and the scenarios."""
    book = result.book
    provenance = result.context.provenance
    assert book is not None
    title = f"Book P&L over {result.horizon.description}"
    scenarios = result.scenarios[:MAX_SCENARIO_BARS]
    heights = [4.3, 0.9 + 0.28 * len(scenarios)] if scenarios else [4.3]
    figure = style.create_data_figure(title, provenance, height=0.7 + sum(heights), width=11)
    subfigures = style.split_figure(figure, heights)
    if scenarios:
        _plot_scenarios(subfigures[1].subplots(), scenarios, book.risks[0])
    if not book.risks[0].is_es_reliable:
        plot_fan(subfigures[0].subplots(), result.fan, provenance, "book P&L")
        return figure
    fan_axes, bar_axes = subfigures[0].subplots(1, 2, width_ratios=[3, 2])
    plot_fan(fan_axes, result.fan, provenance, "book P&L")
    bars = {"component ES": book.contributions[0], "standalone ES": book.standalone_shortfalls[0]}
    names = label_positions(result.context.names, result.context.series_currencies.values())
    _plot_bar_pairs(bar_axes, names, bars, sort_values=book.contributions[0])
    style.set_axis_labels(bar_axes, f"{format_level(book.risks[0].level)} expected shortfall")
    style.set_number_ticks(bar_axes, "x")
    return figure


def _plot_scenarios(axes: Axes, scenarios: Sequence[Scenario], measures: RiskMeasures) -> None:
    """Plot the P&L of `scenarios`, with the range of each shock, against the VaR in `measures`."""
    colors = [LIGHT_GRAY if item.kind == ScenarioKind.WORST else get_color(0) for item in scenarios]
    axes.barh(range(len(scenarios)), [item.pnl for item in scenarios], 0.6, color=colors)
    range_label = f"{' to '.join(map(format_level, RANGE_PROBABILITIES))} of a shock"
    for index, scenario in enumerate(scenarios):
        if scenario.pnl_range is not None:
            axes.plot(scenario.pnl_range, [index, index], "k|-", linewidth=0.9, label=range_label)
            range_label = ""
    var_label = f"{format_level(measures.level)} VaR"
    axes.axvline(-measures.var, color=GRAY, linestyle="--", linewidth=0.9, label=var_label)
    axes.axvline(0, color=GRAY, linewidth=0.6)
    style.set_category_ticks(axes, "y", [style.truncate_text(item.name, 30) for item in scenarios])
    axes.invert_yaxis()
    style.set_axis_labels(axes, "scenario P&L")
    style.set_number_ticks(axes, "x")
    style.add_legend_above(axes, 2)


def draw_allocation(result: AllocationResult) -> Figure:
    """Draw the weights and their component ES, and any walk-forward drawdowns."""
    heights = [4.3, 3.0] if result.strategies else [4.3]
    figure = style.create_data_figure(
        "Weights and risk contributions",
        result.context.provenance,
        height=0.7 + sum(heights),
        width=10,
    )
    subfigures = style.split_figure(figure, heights)
    chosen = result.optimal
    reference = result.current or result.equal_weight
    reference_name = "current" if result.current else "equal"
    names = result.context.names
    weight_axes, risk_axes = subfigures[0].subplots(1, 2)
    weights = {"optimal": chosen.weights, reference_name: reference.weights}
    contributions = {
        "optimal": chosen.risk.contributions[0],
        reference_name: reference.risk.contributions[0],
    }
    _plot_bar_pairs(weight_axes, names, weights, sort_values=chosen.weights)
    _plot_bar_pairs(risk_axes, names, contributions, sort_values=chosen.weights)
    style.set_axis_labels(weight_axes, "weight")
    style.set_axis_labels(risk_axes, f"{format_level(result.options.level)} component ES")
    for axes in (weight_axes, risk_axes):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    if result.strategies:
        panel = result.context.panel
        _plot_drawdowns(subfigures[1], result, None if panel is None else panel.dates)
    return figure


def _plot_drawdowns(figure: SubFigure, result: AllocationResult, dates: DateArray | None) -> None:
    axes = figure.subplots()
    for strategy, color in zip(result.strategies, _STRATEGY_COLORS, strict=False):
        drawdowns = summaries.compute_drawdowns(strategy.returns)
        strategy_dates = None if dates is None else dates[-drawdowns.size :]
        x = timeline.to_time_coordinates(axes, strategy_dates, np.arange(drawdowns.size))
        axes.plot(x, drawdowns, color=color, linewidth=0.9, label=strategy.name)
    timeline.format_time_axes(axes, "walk-forward drawdown")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    style.add_legend_above(axes, len(result.strategies))


def _plot_bar_pairs(
    axes: Axes,
    names: Sequence[str],
    values_by_label: dict[str, FloatArray],
    *,
    sort_values: FloatArray,
) -> None:
    """Plot two bars for each of the `names` with the largest absolute `sort_values`."""
    indices = np.argsort(-np.abs(sort_values), kind="stable")[:MAX_BAR_GROUPS]
    offsets = (-BAR_HEIGHT / 2, BAR_HEIGHT / 2)
    colors = (get_color(0), LIGHT_GRAY)
    for (label, values), offset, color in zip(
        values_by_label.items(), offsets, colors, strict=True
    ):
        positions = np.arange(indices.size) + offset
        axes.barh(positions, values[indices], BAR_HEIGHT, color=color, label=label)
    labels = style.format_series_names(names, 14)
    style.set_category_ticks(axes, "y", [labels[index] for index in indices])
    axes.invert_yaxis()
    axes.axvline(0, color=GRAY, linewidth=0.6)
    style.add_legend_above(axes, 2)
