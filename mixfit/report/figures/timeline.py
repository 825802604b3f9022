"""Axes with time on the x-axis."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.dates import date2num

from mixfit.arrays import DateArray, FloatArray, IntArray
from mixfit.report.figures import style

DOWNSAMPLING_BUCKET_COUNT = 2_500
MAX_SCATTER_POINTS = 10_000
MAX_PROBABILITY_POINTS = 800
REGIME_LEGEND_COLUMNS = 7


def select_line_indices(values: FloatArray) -> IntArray:
    """Downsample `values` for a line plot: return the indices of each bucket's extremes."""
    bucket_size = values.size // DOWNSAMPLING_BUCKET_COUNT
    if bucket_size < 4:
        return np.arange(values.size)
    buckets = values[: values.size // bucket_size * bucket_size].reshape(-1, bucket_size)
    offsets = np.arange(len(buckets)) * bucket_size
    minima = offsets + buckets.argmin(axis=1)
    maxima = offsets + buckets.argmax(axis=1)
    return np.unique([0, *minima, *maxima, *range(buckets.size, values.size)])


def to_time_coordinates(axes: Axes, dates: DateArray | None, indices: IntArray) -> FloatArray:
    """Return x-coordinates for the rows at `indices`. With `dates`, make the x-axis a date axis."""
    if dates is None:
        return indices.astype(np.float64) + 1
    axes.xaxis_date()
    return np.asarray(date2num(dates[indices]))  # type: ignore[no-untyped-call]


def format_time_axes(axes: Axes, y_label: str) -> None:
    """Set the limits, the grid, the ticks and `y_label` of `axes`, after plotting."""
    axes.margins(x=0.005)
    axes.autoscale_view()
    axes.grid(axis="y", color="#eeeeee")
    axes.set_axisbelow(True)
    style.set_axis_labels(axes, y=y_label)
    style.set_number_ticks(axes, "y")


def plot_regime_line(
    axes: Axes, dates: DateArray | None, values: FloatArray, regimes: IntArray, y_label: str
) -> None:
    """Plot `values` as a line colored by `regimes`."""
    indices = select_line_indices(values)
    points = np.column_stack([to_time_coordinates(axes, dates, indices), values[indices]])
    # One segment for each run of a regime renders much faster than one for each row.
    run_starts = np.flatnonzero(np.diff(regimes[indices], prepend=-1))
    segments = [
        points[max(start - 1, 0) : stop] for start, stop in pairwise([*run_starts, indices.size])
    ]
    colors = [style.get_color(regime) for regime in regimes[indices[run_starts]]]
    axes.add_collection(LineCollection(segments, colors=colors, linewidths=0.9))
    format_time_axes(axes, y_label)


def plot_regime_points(
    axes: Axes, dates: DateArray | None, values: FloatArray, regimes: IntArray, y_label: str
) -> None:
    """Plot `values` as points colored by `regimes`."""
    stride = max(1, values.size // MAX_SCATTER_POINTS)
    indices = np.union1d(select_line_indices(values), np.arange(0, values.size, stride))
    for regime in np.unique(regimes[indices]):
        regime_indices = indices[regimes[indices] == regime]
        x = to_time_coordinates(axes, dates, regime_indices)
        axes.plot(x, values[regime_indices], ".", color=style.get_color(int(regime)), ms=2.2)
    format_time_axes(axes, y_label)


def plot_regime_probabilities(
    axes: Axes, dates: DateArray | None, probabilities: FloatArray, regime_names: Sequence[str]
) -> None:
    """Plot `probabilities`, with shape (k, n), as stacked areas labeled with `regime_names`."""
    k, row_count = probabilities.shape
    bucket_starts = np.arange(0, row_count, max(1, row_count // MAX_PROBABILITY_POINTS))
    bucket_sizes = np.diff(bucket_starts, append=row_count)
    axes.stackplot(
        to_time_coordinates(axes, dates, bucket_starts),
        np.add.reduceat(probabilities, bucket_starts, axis=1) / bucket_sizes,
        colors=[style.get_color(index) for index in range(k)],
        labels=regime_names,
        linewidth=0,
    )
    axes.set(ylim=(0, 1), yticks=[0, 1])
    axes.margins(x=0.005)
    style.set_axis_labels(axes, "observation" if dates is None else "", "probability")
    style.add_legend(
        axes,
        loc="lower right",
        bbox_to_anchor=(1, 0.97),
        ncols=min(k, REGIME_LEGEND_COLUMNS),
        borderaxespad=0,
    )
