"""Figures of a fitted model, mostly over its data."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from mixfit.analysis import summaries
from mixfit.analysis.apply import describe_model_quantity
from mixfit.analysis.model import FittedModel, ForecastModel, MixtureModel
from mixfit.analysis.plotting import check_density_options, check_recorded_history
from mixfit.data.panel import PreparedData
from mixfit.data.series import PreparedSeries
from mixfit.distributions.mixture import Mixture
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.errors import MixfitError
from mixfit.options.plot import DEFAULT_DENSITY_OPTIONS, DensityOptions
from mixfit.report.figures import density, style, timeline
from mixfit.report.figures.density import DensityDetails
from mixfit.report.figures.style import BLACK, get_color
from mixfit.report.formatting import format_count, format_percent
from mixfit.report.labels import make_value_formatter
lazy from mixfit.analysis.density_band import estimate_density_band
lazy from mixfit.analysis.implied_model import ImpliedModel
lazy from mixfit.report.figures.forecasts import draw_fan_chart
lazy from mixfit.report.figures.implied import draw_implied_density
lazy from mixfit.report.figures.joint import draw_joint_model
lazy from mixfit.report.figures.selection import draw_selection
lazy from mixfit.report.figures.trace import draw_trace

ZONE_LEGEND_COLUMNS = 3
WINDOW_LEGEND_COLUMNS = 8
MAX_MARKED_WINDOWS = 60


def draw_model(
    kind: str,
    model: MixtureModel,
    data: PreparedData | None,
    options: DensityOptions = DEFAULT_DENSITY_OPTIONS,
) -> Figure:
    """Draw `model` over `data`. `kind` is "fit" for --plot, or a --kind of the plot command."""
    check_recorded_history(model, kind)
    check_density_options(options, kind, model, data)
    if not model.has_series:
        assert isinstance(model, ImpliedModel)
        return draw_implied_density(model)
    title = _format_model_title(model)
    series = data if isinstance(data, PreparedSeries) else None
    if kind == "fan" and isinstance(model, ForecastModel):
        return draw_fan_chart(model, series)
    if kind == "trace" and isinstance(model, FittedModel):
        return draw_trace(title, model, series, options.bins)
    if kind == "selection" and isinstance(model, FittedModel):
        return draw_selection(title, model)
    if isinstance(model.components, MultivariateMixture):
        return draw_joint_model(
            kind, title, model, None if isinstance(data, PreparedSeries) else data
        )
    if series is None:
        return _draw_without_data(title, model)
    if kind == "qq":
        return _draw_quantiles(title, model, series)
    if kind == "regimes":
        return _draw_regimes(title, model, series)
    band = None
    if options.band and isinstance(model, FittedModel):
        band = estimate_density_band(
            series.values,
            series.weights,
            _get_sample_mixture(model),
            options.band,
            equal_variance=bool(model.equal_variance),
        )
    draw_figure = {
        "fit": _draw_fit,
        "density": _draw_densities,
        "report": _draw_overview,
        "zones": _draw_zones,
    }[kind]
    details = DensityDetails(
        bin_count=options.bins, band=band, has_components=_has_components(model)
    )
    return draw_figure(title, model, series, details)


def draw_description(series: PreparedSeries, bin_count: int | None = None) -> Figure:
    """Draw the histogram and the Q-Q plot of `series` against a fitted normal."""
    title = "Data and fitted normal"
    figure = style.create_data_figure(title, series.provenance, height=4.8, width=11)
    density_axes, quantile_axes = figure.subplots(1, 2, width_ratios=[3, 2])
    normal = summaries.fit_normal(series)
    density.plot_density(
        density_axes,
        series,
        normal,
        "normal, same mean and sd",
        DensityDetails(bin_count=bin_count),
    )
    density.plot_quantiles(quantile_axes, series, None)
    return figure


def draw_rolling_fit(models: Sequence[MixtureModel]) -> Figure:
    """Draw the parameters of `models`, one for each window. Joint ones are averaged over series."""
    provenance = models[-1].provenance
    window_count = format_count(len(models), "window")
    subtitle = f"{provenance.quantity}, {window_count} of {provenance.n or 0:,} values"
    if name := style.get_series_label(provenance):
        subtitle = f"{name}: {subtitle}"
    component_ids = sorted({*model.ids for model in models})
    height = 7.8 + style.compute_legend_height(len(component_ids), WINDOW_LEGEND_COLUMNS)
    figure = style.create_figure("Rolling-window parameters", subtitle, height=height)
    parameters = {
        "mean": [model.components.means for model in models],
        "sd": [model.components.sds for model in models],
        "weight": [model.components.weights for model in models],
    }
    all_axes = figure.subplots(len(parameters), sharex=True)
    end_dates = [model.provenance.last_date for model in models]
    if all(end_dates):
        dates = np.array(end_dates, dtype="datetime64[us]")
        x = timeline.to_time_coordinates(all_axes[-1], dates, np.arange(dates.size))
    else:
        windows = (model.provenance.settings.window or (0, 0) for model in models)
        x = np.array([stop for _, stop in windows], float)
    for axes, (name, window_values) in zip(all_axes, parameters.items(), strict=True):
        values_by_id = [
            dict(zip(model.ids, map(np.mean, values), strict=True))
            for model, values in zip(models, window_values, strict=True)
        ]
        for index, component_id in enumerate(component_ids):
            axes.plot(
                x,
                [values.get(component_id, np.nan) for values in values_by_id],
                marker="." if len(models) <= MAX_MARKED_WINDOWS else "",
                linestyle="-" if index < len(style.PALETTE) else style.get_line_style(index),
                color=get_color(index),
                linewidth=1.2,
                ms=3,
                label=f"id {component_id}",
            )
        timeline.format_time_axes(axes, name)
    all_axes[-1].set_xlabel("end of the window")
    style.add_legend_above(all_axes[0], WINDOW_LEGEND_COLUMNS)
    return figure


def _format_model_title(model: MixtureModel) -> str:
    k = model.components.k
    family = "Student t" if model.components.family == "t" else "Gaussian"
    return {
        "kmeans": f"k-means, {format_count(k, 'cluster')}",
        "hmm": f"Hidden Markov model, {format_count(k, f'{family} state')}",
        "em": f"Gaussian mixture by EM, {format_count(k, 'component')}",
        "forecast": "Forecast distribution",
        "compare": "Stacked density",
    }.get(model.method or "", f"{family} mixture, {format_count(k, 'component')}")


def _get_sample_mixture(model: MixtureModel) -> Mixture:
    """Return the mixture of `model`, with hidden states weighted by their occupancy."""
    return (
        model.mixture if model.occupancy is None else model.mixture.replace_weights(model.occupancy)
    )


def _has_components(model: MixtureModel) -> bool:
    """Return whether the components of `model` mean anything apart from their sum."""
    return model.method != "compare"


def _get_legend_height(model: MixtureModel) -> float:
    return style.compute_component_legend_height(model.mixture.k) if _has_components(model) else 0.0


def _get_regime_legend_height(model: MixtureModel) -> float:
    return style.compute_legend_height(model.mixture.k, timeline.REGIME_LEGEND_COLUMNS)


def _draw_without_data(title: str, model: MixtureModel) -> Figure:
    mixture = _get_sample_mixture(model)
    subtitle = f"mean {mixture.mean:.6g}, sd {mixture.sd:.6g}"
    figure = style.create_figure(title, subtitle, height=5 + _get_legend_height(model))
    axes = figure.subplots()
    low, high = mixture.quantile([0.0005, 0.9995])
    density.plot_mixture_curves(axes, mixture, low, high, "mixture")
    axes.set_ylim(bottom=0)
    density.label_component_peaks(axes, mixture)
    style.set_axis_labels(axes, describe_model_quantity(model), "density")
    style.set_number_ticks(axes, "x")
    style.add_component_legend(axes, mixture.k, loc="upper right")
    return figure


def _draw_fit(
    title: str, model: MixtureModel, series: PreparedSeries, details: DensityDetails
) -> Figure:
    legend_height = _get_legend_height(model)
    if model.chain is None:
        figure = style.create_data_figure(title, series.provenance, height=5 + legend_height)
        _plot_histogram(figure.subplots(), model, series, details)
        return figure
    figure = style.create_data_figure(title, series.provenance, height=9 + legend_height)
    histogram_figure, regime_figure = style.split_figure(figure, [3.3 + legend_height, 5])
    _plot_histogram(histogram_figure.subplots(), model, series, details)
    _plot_regimes(regime_figure, model, series)
    return figure


def _draw_densities(
    title: str, model: MixtureModel, series: PreparedSeries, details: DensityDetails
) -> Figure:
    height = 8 + _get_legend_height(model)
    figure = style.create_data_figure(title, series.provenance, height=height)
    linear_axes, log_axes = figure.subplots(2)
    _plot_histogram(linear_axes, model, series, details)
    density.plot_log_density(log_axes, series, _get_sample_mixture(model), details)
    return figure


def _draw_quantiles(title: str, model: MixtureModel, series: PreparedSeries) -> Figure:
    figure = style.create_data_figure(title, series.provenance, height=6.5)
    density.plot_quantiles(figure.subplots(), series, _get_sample_mixture(model))
    return figure


def _draw_regimes(title: str, model: MixtureModel, series: PreparedSeries) -> Figure:
    height = 6.3 + _get_regime_legend_height(model)
    figure = style.create_data_figure(title, series.provenance, height=height)
    _plot_regimes(figure, model, series)
    return figure


def _draw_overview(
    title: str, model: MixtureModel, series: PreparedSeries, details: DensityDetails
) -> Figure:
    heights = [3.4 + _get_legend_height(model), 3.4, 4.9 + _get_regime_legend_height(model)]
    height = style.TITLE_INCHES + sum(heights)
    figure = style.create_data_figure(title, series.provenance, height=height, width=11)
    histogram_figure, tail_figure, regime_figure = style.split_figure(figure, heights)
    mixture = _get_sample_mixture(model)
    _plot_histogram(histogram_figure.subplots(), model, series, details)
    log_axes, quantile_axes = tail_figure.subplots(1, 2)
    density.plot_log_density(log_axes, series, mixture, details)
    density.plot_quantiles(quantile_axes, series, mixture)
    _plot_regimes(regime_figure, model, series)
    return figure


def _draw_zones(
    title: str, model: MixtureModel, series: PreparedSeries, details: DensityDetails
) -> Figure:
    """Draw the prices over each cluster's range, or each component's mean ± one sd."""
    if series.transform.is_change:
        raise MixfitError(
            "`--kind zones` requires a model of price levels, but this one has "
            f"`--transform {series.transform.name}`. Use `--kind regimes`.",
            parameter="kind",
        )
    mixture = _get_sample_mixture(model)
    values = series.values
    height = 5.3 + style.compute_legend_height(mixture.k, ZONE_LEGEND_COLUMNS)
    figure = style.create_data_figure(title, series.provenance, height=height, width=11)
    price_axes, histogram_axes = figure.subplots(1, 2, sharey=True, width_ratios=[4, 1])
    if model.is_kmeans:
        zones = summaries.compute_cluster_ranges(
            mixture.means, float(values.min()), float(values.max())
        )
    else:
        zones = np.column_stack([mixture.means - mixture.sds, mixture.means + mixture.sds])
    format_value = make_value_formatter(mixture, 3)
    for index, (low, high) in enumerate(zones):
        color = get_color(index)
        weight = format_percent(mixture.weights[index], 0)
        label = f"{index + 1}: {weight}, {format_value(low)} to {format_value(high)}"
        price_axes.axhspan(low, high, color=color, alpha=0.22, linewidth=0)
        histogram_axes.axhspan(low, high, color=color, alpha=0.22, linewidth=0)
        price_axes.axhline(mixture.means[index], color=color, lw=1.2, linestyle="--", label=label)
    indices = timeline.select_line_indices(values)
    x = timeline.to_time_coordinates(price_axes, series.dates, indices)
    price_axes.plot(x, values[indices], color=BLACK, linewidth=1)
    histogram = density.build_histogram(series, mixture, details.bin_count)
    histogram_axes.stairs(
        histogram.densities, histogram.edges, orientation="horizontal", fill=True, color="#9aa2ab"
    )
    if not model.is_kmeans:
        y = np.linspace(histogram.edges[0], histogram.edges[-1], 400)
        histogram_axes.plot(mixture.pdf(y), y, color=BLACK, linewidth=1.2)
    _, auto_limit = histogram_axes.get_xlim()
    histogram_axes.set(xlim=(0, min(auto_limit, 3 * histogram.max_density)), xticks=[])
    weight_column = series.settings.weights
    x_label = f"density by {weight_column}" if weight_column else "density"
    style.set_axis_labels(histogram_axes, x_label)
    timeline.format_time_axes(price_axes, series.provenance.quantity)
    style.add_legend_above(price_axes, ZONE_LEGEND_COLUMNS)
    return figure


def _plot_histogram(
    axes: Axes, model: MixtureModel, series: PreparedSeries, details: DensityDetails
) -> None:
    if model.is_kmeans:
        density.plot_clusters(axes, series, model.mixture, details.bin_count)
    else:
        density.plot_density(axes, series, _get_sample_mixture(model), details=details)


def _plot_regimes(figure: Figure | SubFigure, model: MixtureModel, series: PreparedSeries) -> None:
    """Plot the values colored by regime, below the prices if they are changes in prices."""
    assignment = summaries.assign_regimes(model, series)
    regimes = assignment.regimes
    dates = series.dates
    if series.transform.lag:
        price_axes, value_axes, probability_axes = figure.subplots(
            3, sharex=True, height_ratios=[3, 2, 1]
        )
        prices = series.rows.prices[series.row_selector]
        timeline.plot_regime_line(price_axes, dates, prices, regimes, series.column.label)
    else:
        value_axes, probability_axes = figure.subplots(2, sharex=True, height_ratios=[4, 1])
    plot_values = timeline.plot_regime_line
    if series.transform.is_change:
        plot_values = timeline.plot_regime_points
    plot_values(value_axes, dates, series.values, regimes, series.provenance.quantity)
    timeline.plot_regime_probabilities(
        probability_axes, dates, assignment.probabilities, model.regime_names
    )
