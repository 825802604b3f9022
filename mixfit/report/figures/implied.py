"""Figures of implied models: the density of the price, and the smile through the quotes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mixfit.analysis.implied_model import ImpliedModel
from mixfit.report.figures import style
from mixfit.report.figures.style import BLACK, GRAY, LIGHT_GRAY, get_color
from mixfit.report.formatting import format_count, format_probability
from mixfit.report.labels import get_file_name
lazy from mixfit.analysis.implied import ThresholdProbability

MAX_DRAWN_EXPIRIES = 6
MAX_SHADED_THRESHOLDS = 4
FIGURE_HEIGHT = 8.0


def draw_implied_density(
    model: ImpliedModel, chances: Sequence[ThresholdProbability] = ()
) -> Figure:
    """Draw the density of `model` above its smile, with history's and the areas of `chances`."""
    details = f"{format_count(model.mixture.k, 'lognormal')}, {model.quotes.size:,} quotes"
    figure = _create_figure(f"on {model.terms.expiry}", model, details)
    density_axes, smile_axes = figure.subplots(2)
    _plot_density(density_axes, model, get_color(0), "implied")
    low, high = density_axes.get_xlim()
    lowest_strike, highest_strike = model.strike_range
    label: str | None = "beyond the quoted strikes"
    for start, stop in ((low, lowest_strike), (highest_strike, high)):
        if start < stop:
            density_axes.axvspan(start, stop, color=LIGHT_GRAY, alpha=0.5, lw=0, label=label)
            label = None
    density_axes.set_xlim(low, high)
    _plot_smile(smile_axes, model, get_color(0), BLACK, "fitted")
    for axes in (density_axes, smile_axes):
        axes.axvline(model.terms.forward, color=GRAY, linestyle=":", label="forward")
    _format_axes(density_axes, smile_axes)
    _shade_chances(density_axes, model, chances[:MAX_SHADED_THRESHOLDS])
    return figure


def draw_implied_expiries(models: Sequence[ImpliedModel]) -> Figure:
    """Draw the densities and smiles of up to MAX_DRAWN_EXPIRIES of `models`, evenly spaced."""
    indices = np.unique(np.linspace(0, len(models) - 1, MAX_DRAWN_EXPIRIES + 2).round()).astype(int)
    if len(models) > MAX_DRAWN_EXPIRIES:
        indices = indices[1:-1]  # the first and the last would set the scales of the axes
    details = f"{len(indices)} of {len(models)} expiries"
    if models[0].historical:
        details += "; dashed lines are forecasts from history"
    figure = _create_figure("at each expiry", models[0], details)
    density_axes, smile_axes = figure.subplots(2)
    for color_index, index in enumerate(indices):
        model = models[index]
        color = get_color(color_index)
        _plot_density(density_axes, model, color, model.terms.expiry, is_only_model=False)
        _plot_smile(smile_axes, model, color, color, None)
    _format_axes(density_axes, smile_axes)
    return figure


def _create_figure(when: str, model: ImpliedModel, details: str) -> Figure:
    source = filter(None, [get_file_name(model.provenance), f"quotes of {model.terms.quote_date}"])
    return style.create_figure(
        f"Risk-neutral density of the price {when}",
        f"{', '.join(source)}: {details}",
        height=FIGURE_HEIGHT,
    )


def _plot_density(
    axes: Axes, model: ImpliedModel, color: str, label: str, is_only_model: bool = True
) -> None:
    prices, implied, historical = model.compute_densities()
    axes.plot(prices, implied, color=color, label=label)
    if historical is not None and is_only_model:
        axes.plot(prices, historical, "--", color=get_color(1), label="forecast from history")
    elif historical is not None:
        axes.plot(prices, historical, "--", color=color, linewidth=0.9)
    axes.margins(x=0)


def _shade_chances(
    axes: Axes, model: ImpliedModel, chances: Sequence[ThresholdProbability]
) -> None:
    """Shade the area of each of `chances` under the implied density, and list them in a corner."""
    if not chances:
        return
    prices, implied, _ = model.compute_densities()
    lines = []
    for chance in chances:
        is_beyond = prices <= chance.price if chance.kind == "below" else prices >= chance.price
        axes.fill_between(prices[is_beyond], implied[is_beyond], color=get_color(0), alpha=0.2)
        line = (
            f"{chance.kind} {chance.price:,.6g}: {format_probability(chance.probability)} implied"
        )
        if chance.historical_probability is not None:
            line += f", {format_probability(chance.historical_probability)} historical"
        lines.append(line)
    axes.text(0.015, 0.97, "\n".join(lines), transform=axes.transAxes, va="top", size=9)


def _plot_smile(
    axes: Axes, model: ImpliedModel, color: str, quote_color: str, label: str | None
) -> None:
    smile = model.compute_smile()
    strikes = model.quotes.strikes
    axes.plot(smile.strikes, smile.fitted, color=color, linewidth=1.2, label=label)
    quote_label = "bid to ask" if model.quotes.half_spreads.any() else "price"
    # A bid below the intrinsic value has no implied volatility.
    bids = np.nan_to_num(smile.bids)
    axes.vlines(strikes, bids, smile.asks, color=quote_color, linewidth=0.7, alpha=0.7)
    axes.plot(
        np.append(strikes, strikes),
        np.append(smile.bids, smile.asks),
        "_",
        color=quote_color,
        markersize=3.5,
        label=quote_label if label else None,
    )


def _format_axes(density_axes: Axes, smile_axes: Axes) -> None:
    density_axes.set_ylim(bottom=0)
    style.set_axis_labels(density_axes, "price at expiry", "density")
    # The margin keeps rounding noise in a flat smile from filling the axes.
    low, high = smile_axes.get_ylim()
    smile_axes.set_ylim(low - 0.01 * high, 1.01 * high)
    smile_axes.yaxis.set_major_formatter(PercentFormatter(1))
    style.set_axis_labels(smile_axes, "strike", "annualized implied volatility")
    for axes in (density_axes, smile_axes):
        style.set_number_ticks(axes, "x")
        if axes.get_legend_handles_labels()[0]:
            style.add_legend_above(axes, MAX_DRAWN_EXPIRIES)
