"""Axes that show a distribution: histograms, densities and Q-Q plots."""

from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from mixfit.analysis import summaries
from mixfit.arrays import FloatArray
from mixfit.data.series import PreparedSeries
from mixfit.distributions.mixture import Mixture
from mixfit.report.bins import compute_display_range, compute_histogram_edges, iter_excluded_tails
from mixfit.report.figures import style
from mixfit.report.figures.style import BLACK, GRAY, LIGHT_GRAY, get_color
from mixfit.report.formatting import format_count, format_percent, make_formatter
lazy from mixfit.analysis.density_band import CONFIDENCE_LEVEL, DensityBand

BAND_COLOR = "#2fb5a8"
TOP_MARGIN_FACTOR = 1.08
MAX_PEAK_TO_HISTOGRAM_RATIO = 1.5  # a higher peak is clipped, so that it does not flatten the bars


type _OptionalBand = DensityBand | None  # an alias keeps the import lazy


class DensityDetails(NamedTuple):
    """The requested number of histogram bins, and the confidence band to draw."""

    bin_count: int | None = None
    band: _OptionalBand = None
    has_components: bool = True  # False if they only approximate a density, and are not drawn


DEFAULT_DETAILS = DensityDetails()


class Histogram(NamedTuple):
    """Bin `edges` and `densities`, and a note on the values outside the bins."""

    edges: FloatArray
    densities: FloatArray
    excluded_note: str

    @property
    def max_density(self) -> float:
        return float(self.densities.max())

    @property
    def legend_location(self) -> Literal["upper left", "upper right"]:
        """The corner above the lower bars."""
        left, _, right = np.array_split(self.densities, 3)
        return "upper left" if left.max() < 0.9 * right.max(initial=0.0) else "upper right"

    def format_axes(self, axes: Axes, x_label: str, max_density: float) -> None:
        """Fit the limits of `axes` to the bins and to `max_density`, and label them."""
        margin = 0.02 * (self.edges[-1] - self.edges[0])
        axes.set_xlim(self.edges[0] - margin, self.edges[-1] + margin)
        axes.set_ylim(0, TOP_MARGIN_FACTOR * max_density)
        style.set_axis_labels(axes, x_label, "density")
        style.set_number_ticks(axes, "x")
        style.set_number_ticks(axes, "y")
        if self.excluded_note:
            axes.set_title(f"Not shown: {self.excluded_note}", loc="right", size=8, color=GRAY)


def build_histogram(
    series: PreparedSeries,
    mixture: Mixture | None = None,
    bin_count: int | None = None,
    *,
    include_tails: bool = False,
) -> Histogram:
    """Bin the weighted values of `series`, in `bin_count` bins or in enough to resolve `mixture`.

    `include_tails` excludes only extreme outliers.
    """
    values = series.values
    weights = series.weights
    low, high = compute_display_range(values)
    if include_tails:
        margin = 2 * (high - low)
        included_values = values[(values >= low - margin) & (values <= high + margin)]
        low = min(low, float(included_values.min()))
        high = max(high, float(included_values.max()))
    edges = compute_histogram_edges(values, low, high, mixture, bin_count)
    counts, _ = np.histogram(values, edges.size - 1, (edges[0], edges[-1]), weights=weights)
    total_weight = values.size if weights is None else weights.sum()
    notes = [
        f"{format_count(tail.value_count, 'value')} {tail.side}, to {tail.extreme:,.6g}"
        for tail in iter_excluded_tails(values, edges[0], edges[-1])
    ]
    densities = counts / (total_weight * np.diff(edges))
    return Histogram(edges=edges, densities=densities, excluded_note="; ".join(notes))


def plot_density(
    axes: Axes,
    series: PreparedSeries,
    mixture: Mixture,
    model_label: str = "mixture",
    details: DensityDetails = DEFAULT_DETAILS,
) -> None:
    """Plot the histogram of `series` under the density and the components of `mixture`."""
    histogram = build_histogram(series, mixture, details.bin_count)
    edges = histogram.edges
    data_label = "data" if series.weights is None else "data, weighted"
    axes.stairs(histogram.densities, edges, fill=True, color=LIGHT_GRAY, label=data_label)
    peak_density = plot_mixture_curves(axes, mixture, edges[0], edges[-1], model_label, details)
    if details.band is not None:
        peak_density = _plot_band(axes, details.band, edges[0], edges[-1])
    tallest_bar = histogram.max_density
    max_density = np.clip(peak_density, tallest_bar, MAX_PEAK_TO_HISTOGRAM_RATIO * tallest_bar)
    histogram.format_axes(axes, series.provenance.quantity, max_density)
    if details.has_components:
        label_component_peaks(axes, mixture)
        style.add_component_legend(axes, mixture.k, loc=histogram.legend_location)
    else:
        style.add_legend(axes, loc=histogram.legend_location)


def plot_log_density(
    axes: Axes, series: PreparedSeries, mixture: Mixture, details: DensityDetails = DEFAULT_DETAILS
) -> None:
    """Plot `series`, `mixture` and a fitted normal on a log scale, which shows the tails."""
    histogram = build_histogram(series, bin_count=details.bin_count, include_tails=True)
    edges = histogram.edges
    densities = histogram.densities
    axes.stairs(densities, edges, fill=True, color=LIGHT_GRAY)
    plot_mixture_curves(axes, mixture, edges[0], edges[-1], "mixture", details)
    if details.band is not None:
        _plot_band(axes, details.band, edges[0], edges[-1])
    x = np.linspace(edges[0], edges[-1], 400)
    normal_lines = axes.plot(
        x, summaries.fit_normal(series).pdf(x), color=GRAY, linestyle=":", label="normal"
    )
    histogram.format_axes(axes, series.provenance.quantity, histogram.max_density)
    min_density = max(densities[densities > 0].min() / 5, 1e-9 * densities.max())
    axes.set(yscale="log", ylim=(min_density, 3 * densities.max()), ylabel="density, log scale")
    axes.minorticks_off()
    style.add_legend(axes, handles=normal_lines, loc=histogram.legend_location)


def plot_mixture_curves(
    axes: Axes,
    mixture: Mixture,
    low: float,
    high: float,
    model_label: str,
    details: DensityDetails = DEFAULT_DETAILS,
) -> float:
    """Plot the density and weighted components of `mixture` from `low` to `high`.

    Return the maximum of the density.
    """
    weights = mixture.weights
    means = mixture.means
    sds = mixture.sds
    x = _build_curve_grid(mixture, low, high)
    density = mixture.pdf(x)
    axes.plot(x, density, color=BLACK, linewidth=1.8, label=model_label, zorder=3)
    if mixture.k > 1 and details.has_components:
        format_value = make_formatter(float(np.median(sds)), np.abs(means) + sds, digits=3)
        for index, log_density in enumerate(mixture.compute_log_densities(x)):
            parameters = f"mean {format_value(means[index])}, sd {format_value(sds[index])}"
            axes.plot(
                x,
                weights[index] * np.exp(log_density),
                color=get_color(index),
                linewidth=1.3,
                linestyle=style.get_line_style(index),
                label=f"{index + 1}: {format_percent(weights[index], 0)}, {parameters}",
                zorder=4,
            )
    return float(density.max())


def label_component_peaks(axes: Axes, mixture: Mixture) -> None:
    """Number the peaks of `mixture` if it has too many components to identify by color alone."""
    if mixture.k > style.MAX_INSET_LEGEND_COMPONENTS:
        peaks = mixture.weights * np.exp(mixture.compute_log_densities(mixture.means).diagonal())
        _annotate_numbers(axes, mixture.means, np.minimum(peaks, 0.95 * axes.get_ylim()[1]))


def plot_clusters(
    axes: Axes, series: PreparedSeries, mixture: Mixture, bin_count: int | None = None
) -> None:
    """Plot the histogram of `series`, colored by the nearest k-means center in `mixture`."""
    histogram = build_histogram(series, mixture, bin_count)
    edges = histogram.edges
    centers = mixture.means
    max_density = histogram.max_density
    format_value = make_formatter(float(np.median(mixture.sds)), centers, digits=3)
    cluster_ranges = summaries.compute_cluster_ranges(centers, edges[0], edges[-1])
    for index, (low, high) in enumerate(cluster_ranges):
        weight = format_percent(mixture.weights[index], 0)
        axes.stairs(
            histogram.densities,
            edges.clip(low, high),
            fill=True,
            color=get_color(index),
            alpha=0.7,
            label=f"{index + 1}: {weight}, center {format_value(centers[index])}",
        )
    if mixture.k > style.MAX_INSET_LEGEND_COMPONENTS:
        _annotate_numbers(axes, centers, np.full(mixture.k, 1.02 * max_density))
    axes.vlines(centers, 0, 1.02 * max_density, BLACK, "--", linewidth=1, label="centers")
    histogram.format_axes(axes, series.provenance.quantity, max_density)
    style.add_component_legend(
        axes,
        mixture.k,
        loc=histogram.legend_location,
        frameon=True,
        edgecolor="none",
        framealpha=0.9,
    )


def plot_quantiles(axes: Axes, series: PreparedSeries, mixture: Mixture | None) -> None:
    """Draw a Q-Q plot of `series` against a fitted normal and, if there is one, `mixture`."""
    points = summaries.compute_quantile_points(series)
    normal_color = get_color(0) if mixture is None else GRAY
    axes.plot(points.normal, points.observed, ".", color=normal_color, ms=4, label="normal")
    if mixture is not None:
        quantiles = mixture.quantile(points.probabilities)
        axes.plot(quantiles, points.observed, ".", color=get_color(0), ms=4, label="mixture")
    median = float(np.median(points.observed))
    axes.axline((median, median), slope=1, color=BLACK, linewidth=0.8, label="perfect fit")
    style.set_axis_labels(axes, "theoretical quantile", series.provenance.quantity)
    style.set_number_ticks(axes, "x")
    style.set_number_ticks(axes, "y")
    style.add_legend(axes, loc="upper left")


def _build_curve_grid(mixture: Mixture, low: float, high: float) -> FloatArray:
    # A grid around each mean resolves the peaks of components that are narrower than a pixel.
    local_grid = (mixture.means[:, None] + mixture.scales[:, None] * np.linspace(-5, 5, 41)).ravel()
    local_grid = local_grid[(local_grid > low) & (local_grid < high)]
    return np.union1d(np.linspace(low, high, 600), local_grid)


def _plot_band(axes: Axes, band: DensityBand, low: float, high: float) -> float:
    """Shade `band` from `low` to `high`, and return the maximum of its upper bound."""
    x = _build_curve_grid(band.mixture, low, high)
    lower, upper = band.compute_bounds(x)
    label = f"{CONFIDENCE_LEVEL:.0%} pointwise band, blocks of {band.block_length:,}"
    if not band.is_reliable:
        label += f"\n(unreliable: effective sample size {band.effective_sample_size:.0f})"
    axes.fill_between(x, lower, upper, color=BAND_COLOR, alpha=0.25, lw=0, label=label, zorder=2)
    return float(upper.max())


def _annotate_numbers(axes: Axes, x: FloatArray, y: FloatArray) -> None:
    for index, point in enumerate(zip(x, y, strict=True)):
        axes.annotate(
            str(index + 1),
            point,
            (0, 4),
            textcoords="offset points",
            ha="center",
            size=8,
            bbox={"facecolor": "white", "edgecolor": get_color(index), "pad": 1},
            zorder=5,
        )
