"""The figure of score: the regimes over time, and the risk of the row after each."""

from collections.abc import Callable, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from mixfit.analysis.regime_statistics import TAIL_LEVEL
from mixfit.analysis.scoring import ScoringResult
from mixfit.data.panel import Panel
from mixfit.report.figures import style, timeline
from mixfit.report.formatting import capitalize_first, format_level, get_period_name
from mixfit.report.regime_labels import describe_switches, format_change, get_sample_label

TIMELINE_INCHES = 4.6
BAR_INCHES = 0.26  # for each regime
BAR_MARGIN_INCHES = 1.0
MAX_PLOTTED_REGIMES = 20  # in the bar charts


def draw_scores(result: ScoringResult) -> Figure:
    """Draw the labels of `result` over the prices, and what followed each regime."""
    k = result.mixture.k
    heights = [
        TIMELINE_INCHES + style.compute_legend_height(k, timeline.REGIME_LEGEND_COLUMNS),
        BAR_MARGIN_INCHES + BAR_INCHES * min(k, MAX_PLOTTED_REGIMES),
    ]
    title = f"{capitalize_first(get_sample_label(result))} regimes"
    if result.walk_forward:
        title += f", refitted to the previous {result.walk_forward.window:,} values"
    figure = style.create_data_figure(
        title, result.data.provenance, height=style.TITLE_INCHES + sum(heights), width=10
    )
    timeline_figure, outcome_figure = style.split_figure(figure, heights)
    _plot_timeline(timeline_figure, result)
    _plot_outcomes(outcome_figure, result)
    return figure


def _plot_timeline(figure: SubFigure, result: ScoringResult) -> None:
    level_axes, probability_axes = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    levels = result.levels
    if isinstance(result.data, Panel):
        label = "cumulative average change"
    else:
        label = result.data.column.label
        if not result.has_prices:
            label = f"cumulative {label}"
    timeline.plot_regime_line(level_axes, result.dates, levels, result.scores.regimes, label)
    if result.has_prices:
        style.set_price_scale(level_axes, float(levels.min()), float(levels.max()))
    timeline.plot_regime_probabilities(
        probability_axes, result.dates, result.scores.probabilities, result.model.regime_names
    )


def _plot_outcomes(figure: SubFigure, result: ScoringResult) -> None:
    statistics = result.statistics
    heading = f"The regime switches {describe_switches(result)}"
    if statistics.separation:
        heading += f"; separation {statistics.separation.ratio:.2f}"
    figure.suptitle(heading, x=0.01, ha="left", size=10.5, weight="bold")
    periods_per_year = result.data.provenance.periods_per_year
    period = get_period_name(periods_per_year)
    outcomes = statistics.outcomes[:MAX_PLOTTED_REGIMES]
    all_axes = figure.subplots(1, 4, sharey=True)
    durations = [item.mean_duration for item in outcomes]
    _plot_bars(all_axes[0], f"mean duration, {period}s", durations, "{:,.1f}".format)
    volatility = "annualized volatility" if periods_per_year else "volatility"
    risks = {
        volatility: [item.next_volatility for item in outcomes],
        f"{format_level(TAIL_LEVEL)} VaR": [item.next_var for item in outcomes],
        "worst loss": [item.worst_next_loss for item in outcomes],
    }
    format_value = partial(format_change, is_relative=statistics.is_relative)
    for axes, (name, values) in zip(all_axes[1:], risks.items(), strict=True):
        _plot_bars(axes, f"next {period}:\n{name}", values, format_value)
    names = result.model.regime_names[:MAX_PLOTTED_REGIMES]
    style.set_category_ticks(all_axes[0], "y", [style.truncate_text(name, 20) for name in names])
    all_axes[0].invert_yaxis()


def _plot_bars(
    axes: Axes, title: str, values: Sequence[float | None], format_value: Callable[[float], str]
) -> None:
    indices = range(len(values))
    bars = axes.barh(
        indices,
        [value or 0.0 for value in values],
        color=[style.get_color(index) for index in indices],
    )
    labels = ["too few rows" if value is None else format_value(value) for value in values]
    axes.bar_label(bars, labels, padding=3, size=style.LEGEND_FONT_SIZE)
    axes.set_title(title, loc="left", size=9, weight="normal")
    axes.margins(x=0.3)
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)
