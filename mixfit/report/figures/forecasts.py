"""Figures of forecasts: fan charts and VaR backtests."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mixfit.analysis import summaries
from mixfit.analysis.apply import describe_model_quantity
from mixfit.analysis.model import FanChart, ForecastModel
from mixfit.arrays import DateArray, FloatArray
from mixfit.data.calendar import format_iso_date
from mixfit.data.series import PreparedSeries, Provenance
from mixfit.report.figures import style, timeline
from mixfit.report.figures.style import BLACK, GRAY, LIGHT_GRAY, get_color
from mixfit.report.formatting import (
    format_count,
    format_level,
    format_periods,
    get_period_name,
    make_formatter,
)
lazy from mixfit.analysis.backtest import BacktestAnalysis

MIN_HISTORY_ROWS = 20
HISTORY_TO_HORIZON_RATIO = 3
MAX_ORIGIN_MISMATCH = 0.02  # relative; beyond it the series is not the one that was forecast
MIN_ANNOTATION_SPACING = 0.04  # as a fraction of the axes' height
MAX_BACKTEST_PANELS = 4
PIT_BIN_COUNT = 20


class PriceHistory(NamedTuple):
    """The prices up to the origin of a fan chart."""

    prices: FloatArray
    dates: DateArray | None = None


def draw_fan_chart(model: ForecastModel, series: PreparedSeries | None) -> Figure:
    """Draw the forecast quantiles in `model`, after the recent prices of `series`."""
    chart = model.fan
    provenance = model.provenance
    assert chart is not None
    if chart.dates is None:
        horizon = f"{format_periods(int(chart.steps[-1]), provenance.periods_per_year)} ahead"
    else:
        horizon = f"to {format_iso_date(chart.dates[-1])}"
    if chart.origin is None:
        title = f"Forecast change {horizon}"
        y_label = describe_model_quantity(model)
    else:
        title = f"Forecast price {horizon}"
        y_label = provenance.column.label if provenance.column else "price"
    figure = style.create_data_figure(title, provenance)
    history = _select_price_history(chart, provenance.last_date, series)
    plot_fan(figure.subplots(), chart, provenance, y_label, history)
    return figure


def plot_fan(
    axes: Axes,
    chart: FanChart,
    provenance: Provenance,
    y_label: str,
    history: PriceHistory | None = None,
) -> None:
    """Plot the quantile bands of `chart` from the last date of `provenance`, after `history`."""
    origin = chart.origin or 0.0
    history = history or PriceHistory(prices=np.array([origin]))
    history_x = np.arange(1.0 - history.prices.size, 1)
    forecast_x = np.append(0.0, chart.steps)
    x_label = ""
    if chart.dates is not None and provenance.last_date:
        dates = np.append(np.datetime64(provenance.last_date, "us"), chart.dates)
        forecast_x = timeline.to_time_coordinates(axes, dates, np.arange(dates.size))
        history_x = np.full(history.prices.size, forecast_x[0])
        if history.dates is not None:
            history_indices = np.arange(history.dates.size)
            history_x = timeline.to_time_coordinates(axes, history.dates, history_indices)
    else:
        period_name = get_period_name(provenance.periods_per_year)
        x_label = f"{period_name}s from {provenance.last_date or 'the last observation'}"
    axes.plot(history_x, history.prices, color=BLACK, linewidth=1.2)
    curves = np.vstack([np.full(chart.probabilities.size, origin), chart.quantiles]).T
    median_index = len(curves) // 2
    for index in range(median_index):
        axes.fill_between(
            forecast_x,
            curves[index],
            curves[-1 - index],
            color=get_color(0),
            alpha=min(1.0, 0.18 + 0.14 * index),
            linewidth=0,
            label=" to ".join(map(format_level, chart.probabilities[[index, -1 - index]])),
        )
    axes.plot(forecast_x, curves[median_index], color=get_color(0), linewidth=1.2, label="median")
    if chart.var:
        var_level, var_position = chart.var
        label = f"{format_level(var_level)} VaR"
        axes.plot(forecast_x[-1], var_position, "<", color=get_color(2), label=label)
    timeline.format_time_axes(axes, y_label)
    axes.set_xlabel(x_label)
    axes.margins(x=0.015)
    if chart.origin is not None:
        prices = np.append(curves, history.prices)
        style.set_price_scale(axes, prices.min(), prices.max())
    _annotate_final_quantiles(axes, forecast_x[-1], curves[:, -1])
    style.add_legend_above(axes, 5)


def draw_backtests(results: Sequence[BacktestAnalysis]) -> Figure:
    """Draw the VaR breaches and the PIT histogram for each horizon in `results`."""
    title = "Out-of-sample value at risk and realized values"
    if len(results) > MAX_BACKTEST_PANELS:
        title += f", first {MAX_BACKTEST_PANELS} horizons"
        results = results[:MAX_BACKTEST_PANELS]
    provenance = results[0].data.provenance
    figure = style.create_data_figure(title, provenance, height=1 + 3.6 * len(results), width=11)
    axes_rows = figure.subplots(len(results), 2, width_ratios=[3.3, 1], squeeze=False)
    for (breach_axes, pit_axes), result in zip(axes_rows, results, strict=True):
        _plot_breaches(breach_axes, result)
        _plot_pit_histogram(pit_axes, result.metrics[0].forecasts.percentiles)
    return figure


def _select_price_history(
    chart: FanChart, last_date: str | None, series: PreparedSeries | None
) -> PriceHistory | None:
    """Return the recent prices of `series` up to `last_date`, if they end at the chart's origin."""
    if series is None or chart.origin is None:
        return None
    dates = series.rows.dates
    prices = series.rows.prices
    stop = prices.size
    if dates is not None and last_date:
        stop = int(dates.searchsorted(np.datetime64(last_date), "right"))
    if not stop or not np.isclose(prices[stop - 1], chart.origin, rtol=MAX_ORIGIN_MISMATCH):
        return None
    row_count = max(MIN_HISTORY_ROWS, HISTORY_TO_HORIZON_RATIO * int(chart.steps[-1]))
    if dates is not None and chart.dates is not None:
        # A step of the forecast may span many rows of the series.
        first_date = dates[stop - 1] - HISTORY_TO_HORIZON_RATIO * (
            chart.dates[-1] - dates[stop - 1]
        )
        row_count = max(row_count, stop - int(dates.searchsorted(first_date)))
    rows = slice(max(0, stop - row_count), stop)
    return PriceHistory(prices=prices[rows], dates=None if dates is None else dates[rows])


def _annotate_final_quantiles(axes: Axes, x: float, quantiles: FloatArray) -> None:
    """Label `quantiles` at `x`: the median, then from the tails inward where there is space."""
    median_index = quantiles.size // 2
    format_value = make_formatter(float(np.ptp(quantiles)), quantiles, digits=3)
    axes.get_ylim()  # applies the pending autoscaling, which the transform depends on
    points = np.column_stack([np.full(quantiles.size, x), quantiles])
    heights = (axes.transScale + axes.transLimits).transform(points)[:, 1]
    outermost_first = sorted(range(quantiles.size), key=lambda index: -abs(index - median_index))
    used_heights: list[float] = []
    for index in (median_index, *outermost_first):
        if all(abs(heights[index] - height) > MIN_ANNOTATION_SPACING for height in used_heights):
            used_heights.append(heights[index])
            axes.annotate(
                format_value(quantiles[index]),
                (x, quantiles[index]),
                (9, 0),
                textcoords="offset points",
                va="center",
                size=8.5,
                weight="bold" if index == median_index else "normal",
            )


def _plot_breaches(axes: Axes, result: BacktestAnalysis) -> None:
    first_model = result.metrics[0]
    baseline = result.metrics[1 if result.source_model else -1]
    level_index = int(np.argmax(result.options.levels))
    dates = None if result.data.dates is None else result.data.dates[result.origins]
    var_quantiles = first_model.forecasts.quantiles[:, level_index]

    def plot_line(values: FloatArray, color: str, line_width: float, label: str) -> None:
        indices = timeline.select_line_indices(values)
        x = timeline.to_time_coordinates(axes, dates, indices)
        axes.plot(x, values[indices], color=color, linewidth=line_width, label=label)

    var_level = format_level(result.options.levels[level_index])
    plot_line(result.realized, LIGHT_GRAY, 0.6, "realized")
    plot_line(baseline.forecasts.quantiles[:, level_index], GRAY, 0.9, f"{baseline.name} VaR")
    plot_line(var_quantiles, get_color(0), 0.9, f"{first_model.name} {var_level} VaR")
    breach_indices = np.flatnonzero(result.position.side * (result.realized - var_quantiles) < 0)
    axes.plot(
        timeline.to_time_coordinates(axes, dates, breach_indices),
        result.realized[breach_indices],
        ".",
        color=get_color(2),
        ms=4,
        label=(
            f"breaches: {breach_indices.size:,} of {format_count(result.origins.size, 'forecast')}"
        ),
    )
    y_label = "book P&L" if result.book else result.data.provenance.quantity
    if result.schedule.horizon > 1:
        y_label += f" over {result.horizon_description}"
    timeline.format_time_axes(axes, y_label)
    style.add_legend_above(axes, 4)


def _plot_pit_histogram(axes: Axes, pit_values: FloatArray) -> None:
    frequencies = summaries.compute_pit_frequencies(pit_values, PIT_BIN_COUNT)
    axes.stairs(frequencies, np.linspace(0, 1, PIT_BIN_COUNT + 1), fill=True, color=LIGHT_GRAY)
    axes.axhline(1 / PIT_BIN_COUNT, color=BLACK, linewidth=0.9, label="uniform (calibrated)")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    style.set_axis_labels(axes, "PIT value")
    style.add_legend_above(axes, 1)
