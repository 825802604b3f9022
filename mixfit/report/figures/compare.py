"""The figure of compare: the leading densities over the histogram, and their held-out scores."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixfit.analysis.compare import DensityComparison, RankedCandidate, ValidationRanking
from mixfit.distributions.compared import CandidateDensity, MixtureDensity, StackedDensity
from mixfit.options.compare import split_candidate_name
from mixfit.report.figures import style
from mixfit.report.figures.density import MAX_PEAK_TO_HISTOGRAM_RATIO, Histogram, build_histogram
from mixfit.report.figures.style import BLACK, GRAY, LIGHT_GRAY, get_color
from mixfit.report.labels import DEFAULT_GMM_CANDIDATE

LEADER_COUNT = 3  # of all rankings together, rounded down
MAX_SCORE_ROWS = 9
CURVE_POINT_COUNT = 1_500
ERROR_BAR_WIDTH = 2  # in paired standard errors
OTHER_STACK_COLOR = get_color(2)
_SCORE_TITLES = {
    "blocked": "Another period (blocked folds)",
    "random": "This histogram (random folds)",
}


class _DensityCurve(NamedTuple):
    label: str
    density: CandidateDensity | StackedDensity
    line_properties: dict[str, Any]


def draw_comparison(result: DensityComparison, bin_count: int | None = None) -> Figure:
    """Draw the leaders of `result` over a histogram of `bin_count` bins, and the rankings."""
    series = result.data
    title = f"Densities of {series.provenance.quantity}, compared out of sample"
    figure = style.create_data_figure(title, series.provenance, height=7.6, width=11.5)
    density_figure, score_figure = figure.subfigures(1, 2, squeeze=False, width_ratios=[2.1, 1])[0]
    linear_axes, log_axes = density_figure.subplots(2, height_ratios=[3, 2])
    colors = _assign_leader_colors(result)
    curves = _list_curves(result, colors)

    histogram = build_histogram(series, bin_count=bin_count)
    peak = _plot_curves(linear_axes, histogram, curves)
    tallest_bar = histogram.max_density
    max_density = np.clip(peak, tallest_bar, MAX_PEAK_TO_HISTOGRAM_RATIO * tallest_bar)
    histogram.format_axes(linear_axes, "", max_density)
    style.add_legend(linear_axes, loc=histogram.legend_location)

    histogram = build_histogram(series, bin_count=bin_count, include_tails=True)
    _plot_curves(log_axes, histogram, curves)
    histogram.format_axes(log_axes, series.provenance.quantity, histogram.max_density)
    min_density = histogram.densities[histogram.densities > 0].min() / 10
    limits = (min_density, 3 * histogram.max_density)
    log_axes.set(yscale="log", ylim=limits, ylabel="density, log scale")
    log_axes.minorticks_off()

    score_axes = score_figure.subplots(len(result.rankings), squeeze=False)[:, 0]
    for axes, ranking in zip(score_axes, result.rankings, strict=True):
        stack_color = BLACK if ranking is result.ranking else OTHER_STACK_COLOR
        _plot_scores(axes, ranking, colors | {"stack": stack_color})
        title = f"Held out in {ranking.scheme} folds"
        axes.set_title(_SCORE_TITLES[ranking.scheme] if score_axes.size > 1 else title, size=10)
    label = f"log score vs best, ± {ERROR_BAR_WIDTH} se\nhollow: significantly worse"
    score_axes[-1].set_xlabel(label)
    return figure


def _select_best_of_each_kind(ranking: ValidationRanking) -> list[RankedCandidate]:
    best: dict[str, RankedCandidate] = {}
    for candidate in ranking.candidates:
        best.setdefault(split_candidate_name(candidate.name)[0], candidate)
    return list(best.values())


def _assign_leader_colors(result: DensityComparison) -> dict[str, str]:
    leader_count = LEADER_COUNT // len(result.rankings)
    names = dict.fromkeys(
        candidate.name
        for ranking in result.rankings
        for candidate in _select_best_of_each_kind(ranking)[:leader_count]
    )
    return {name: get_color(index) for index, name in enumerate(names)}


def _list_curves(result: DensityComparison, colors: dict[str, str]) -> list[_DensityCurve]:
    has_two_schemes = len(result.rankings) > 1
    curves = []
    for ranking in result.rankings:
        suffix = f", {ranking.scheme} folds" if has_two_schemes else ""
        if ranking is result.ranking:
            properties = {"color": BLACK, "linewidth": 2.0, "zorder": 3}
            label = f"stack{suffix} (the result)"
            curves.append(_DensityCurve(label, MixtureDensity(result.mixture), properties))
        else:
            properties = {"color": OTHER_STACK_COLOR, "linewidth": 1.6, "zorder": 3}
            curves.append(_DensityCurve(f"stack{suffix}", ranking.stack, properties))
        for candidate in _select_best_of_each_kind(ranking)[: LEADER_COUNT // len(result.rankings)]:
            label = (
                f"{candidate.name} (best{suffix})"
                if candidate is ranking.winner
                else candidate.name
            )
            properties = {"color": colors[candidate.name], "linestyle": "--", "zorder": 4}
            curves.append(_DensityCurve(label, candidate.density, properties | {"linewidth": 1.2}))
    # Levels are multimodal, so a normal is no useful reference for them.
    reference_name = DEFAULT_GMM_CANDIDATE if has_two_schemes else "normal"
    for candidate in result.ranking.candidates:
        if candidate.name == reference_name and candidate.name not in colors:
            properties = {"color": GRAY, "linestyle": ":"}
            curves.append(_DensityCurve(candidate.name, candidate.density, properties))
    return curves


def _plot_curves(axes: Axes, histogram: Histogram, curves: list[_DensityCurve]) -> float:
    """Plot `curves` over `histogram`, and return the maximum density among them."""
    edges = histogram.edges
    axes.stairs(histogram.densities, edges, fill=True, color=LIGHT_GRAY, label="data")
    x = np.linspace(edges[0], edges[-1], CURVE_POINT_COUNT)
    densities = [np.exp(curve.density.log_pdf(x)) for curve in curves]
    for curve, y in zip(curves, densities, strict=True):
        axes.plot(x, y, label=curve.label, **curve.line_properties)
    return float(np.max(densities))


def _plot_scores(axes: Axes, ranking: ValidationRanking, colors: dict[str, str]) -> None:
    """Plot the score differences of the stack, the best of each kind and the default of gmm."""
    names = {item.name for item in _select_best_of_each_kind(ranking)[:MAX_SCORE_ROWS]}
    names.add(DEFAULT_GMM_CANDIDATE)
    candidates = [item for item in ranking.candidates if item.name in names]
    scores = {"stack": ranking.stack_score} | {item.name: item.score for item in candidates}
    for index, (name, score) in enumerate(scores.items()):
        color = colors.get(name, GRAY)
        axes.errorbar(
            score.difference,
            index,
            xerr=ERROR_BAR_WIDTH * score.difference_standard_error,
            color=color,
            marker="o",
            markerfacecolor=color if score.is_tied or score.difference > 0 else "white",
        )
    axes.axvline(0, color=GRAY, linewidth=0.8, zorder=0)
    style.set_category_ticks(axes, "y", list(scores))
    axes.invert_yaxis()
    axes.locator_params("x", nbins=4)
