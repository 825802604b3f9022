"""Colors, titles, ticks and legends of all figures. Text from a file is never parsed as math."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.legend import Legend
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator

from mixfit.data.series import Provenance
from mixfit.report.formatting import make_formatter, sanitize_line
from mixfit.report.labels import describe_preprocessing, describe_sample, get_file_name
from mixfit.report.path_redaction import label_duplicates, remove_directories

BLACK = "#1a1a1a"
GRAY = "#7a7a7a"
LIGHT_GRAY = "#cfd4da"
# The first eight suit color-blind readers. All differ by at least 20 in CIELAB.
PALETTE = (
    *("#1f6fb4", "#e69f00", "#c8322b", "#00916e", "#8e5bb5"),
    *("#56b4e9", "#8c5a3c", "#e07bb0", "#6b7d00", "#14145a"),
    *("#2fd045", "#ff00c8", "#00d5c8", "#70002e", "#d6cf00"),
    *("#2b2bff", "#0b4a3a", "#ff8a65", "#b4a0ff", "#a3c47d"),
)
_LINE_STYLES = ("--", ":", "-.", (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)))

LEGEND_FONT_SIZE = 8.5
LEGEND_ROW_INCHES = 0.18
MAX_INSET_LEGEND_COMPONENTS = 6  # a longer legend would cover the data
COMPONENT_LEGEND_COLUMNS = 3
TITLE_INCHES = 0.65

type AxisName = Literal["x", "y"]


def get_color(index: int) -> str:
    """Return the color of the component or line at `index`."""
    return PALETTE[index % len(PALETTE)]


def get_line_style(index: int) -> Any:
    """Return a dash pattern that distinguishes the lines whose `index` gives the same color."""
    return _LINE_STYLES[index // len(PALETTE) % len(_LINE_STYLES)]


def create_figure(title: str, subtitle: str, *, height: float = 5.0, width: float = 9.0) -> Figure:
    """Create a figure with `title` and `subtitle`. `height` and `width` are in inches."""
    figure = Figure(figsize=(width, height))
    figure.set_layout_engine("constrained", rect=(0.005, 0, 0.985, 1 - TITLE_INCHES / height))
    title = truncate_text(title, 110)
    subtitle = truncate_text(subtitle, 110)
    figure.text(0.015, 1 - 0.3 / height, title, size=13, weight="bold", parse_math=False)
    figure.text(0.015, 1 - 0.53 / height, subtitle, color=GRAY, parse_math=False)
    return figure


def create_data_figure(
    title: str, provenance: Provenance, *, height: float = 5.0, width: float = 9.0
) -> Figure:
    """Create a figure whose subtitle describes the data in `provenance`."""
    subtitle = ""
    if provenance.n:
        subtitle = ", ".join([describe_sample(provenance), *describe_preprocessing(provenance)])
    if name := get_series_label(provenance) or get_file_name(provenance):
        subtitle = f"{name}: {subtitle}"
    return create_figure(title, subtitle, height=height, width=width)


def get_series_label(provenance: Provenance) -> str:
    """Return the series' name without directories; files with one stem are named by path."""
    name = provenance.name or ""
    file_name = get_file_name(provenance)
    if file_name and f"/{file_name}" in name:
        name = name[name.rindex(f"/{file_name}") + 1 :]
    return remove_directories(name)


def format_series_names(names: Sequence[str], max_length: int) -> list[str]:
    """Return distinct labels for `names`, without directories and truncated to `max_length`."""
    return label_duplicates([truncate_text(remove_directories(name), max_length) for name in names])


def split_figure(figure: Figure, heights: Sequence[float]) -> list[SubFigure]:
    """Divide `figure` into rows in proportion to `heights`."""
    grid = figure.add_gridspec(len(heights), height_ratios=heights)
    return [figure.add_subfigure(grid[index]) for index in range(len(heights))]


def truncate_text(text: str, max_length: int) -> str:
    """Put `text` on one line of at most `max_length` characters."""
    text = sanitize_line(text)
    return text if len(text) <= max_length else text[: max_length - 3] + "..."


def set_axis_labels(axes: Axes, x: str = "", y: str = "") -> None:
    """Label the axes with `x` and `y`, truncated and wrapped to fit."""
    axes.set_xlabel(truncate_text(x, 70), parse_math=False)
    axes.set_ylabel(textwrap.fill(truncate_text(y, 60), 30), parse_math=False)


def set_category_ticks(
    axes: Axes, axis_name: AxisName, labels: Sequence[str], **text_properties: Any
) -> None:
    """Put `labels` at positions 0, 1, 2 and so on of one axis."""
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    axis.set_ticks(range(len(labels)), labels, parse_math=False, **text_properties)


def set_number_ticks(axes: Axes, axis_name: AxisName) -> None:
    """Label one axis with full values and thousands separators, instead of an offset."""
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    interval_count = 6
    if axis_name == "x":
        label_length = len(make_formatter((high - low) / 5, [low, high], digits=1)(high))
        interval_count = int(130 * axes.get_position().width // (label_length + 4))
    locator = MaxNLocator(max(2, min(9, interval_count)), steps=[1, 2, 5, 10])
    ticks = locator.tick_values(low, high)
    format_tick = make_formatter(1.001 * (ticks[1] - ticks[0]), ticks, digits=1)
    axis.set_major_locator(locator)
    axis.set_major_formatter(FuncFormatter(lambda value, _: format_tick(value) if value else "0"))


def set_price_scale(axes: Axes, low: float, high: float) -> None:
    """Use a log y-axis if the prices from `low` to `high` span more than a factor of four."""
    if not 0 < low < high / 4:
        set_number_ticks(axes, "y")
        return
    tick_multiples: tuple[float, ...] = (1,)
    if high < 30 * low:
        tick_multiples = (1, 1.5, 2, 3, 5, 7)
    elif high < 3_000 * low:
        tick_multiples = (1, 2, 5)
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(LogLocator(subs=tick_multiples))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.minorticks_off()


def add_legend(axes: Axes, **legend_options: Any) -> None:
    """Add a legend with an entry for every labeled artist of `axes`."""
    _disable_math(axes.legend(fontsize=LEGEND_FONT_SIZE, **legend_options))


def add_legend_above(axes: Axes, column_count: int) -> None:
    """Add a legend of `column_count` columns above `axes`."""
    add_legend(axes, loc="lower left", bbox_to_anchor=(0, 1), ncols=column_count, borderaxespad=0)


def add_component_legend(axes: Axes, k: int, **inset_options: Any) -> None:
    """Add a legend for `k` components: inside `axes` if it is short, otherwise below the figure."""
    if k <= MAX_INSET_LEGEND_COMPONENTS:
        add_legend(axes, **inset_options)
        return
    legend = axes.figure.legend(
        *axes.get_legend_handles_labels(),
        loc="outside lower center",
        ncols=COMPONENT_LEGEND_COLUMNS,
        fontsize=LEGEND_FONT_SIZE,
    )
    _disable_math(legend)


def compute_component_legend_height(k: int) -> float:
    """Return the inches that `add_component_legend` takes outside the axes for `k` components."""
    if k <= MAX_INSET_LEGEND_COMPONENTS:
        return 0.0
    return compute_legend_height(k + 2, COMPONENT_LEGEND_COLUMNS)


def compute_legend_height(entry_count: int, column_count: int) -> float:
    """Return the height in inches of a legend with `entry_count` entries in `column_count`."""
    return LEGEND_ROW_INCHES * math.ceil(entry_count / column_count)


def _disable_math(legend: Legend) -> None:
    for text in legend.get_texts():
        text.set_parse_math(False)
