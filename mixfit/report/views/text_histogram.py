"""A distribution in characters: a stem-and-leaf display, or a histogram for larger samples."""

import math
from collections.abc import Iterator

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.report.bins import compute_display_range, iter_excluded_tails, round_up_step
from mixfit.report.blocks import Block, TableBlock, TableColumn, TextBlock
from mixfit.report.formatting import format_number, make_formatter

TARGET_LINE_COUNT = 16
MAX_LEAVES_PER_LINE = 50
MAX_BAR_LENGTH = 40


def build_distribution_blocks(values: FloatArray) -> Iterator[Block]:
    """Yield a stem-and-leaf display or a histogram of `values`, with notes on omitted outliers."""
    low, high = compute_display_range(values)
    bin_width = round_up_step((high - low) / TARGET_LINE_COUNT)
    displayed_values = values[(values >= low) & (values <= high)]
    table = None
    if values.size <= TARGET_LINE_COUNT * MAX_LEAVES_PER_LINE:
        table = _build_stem_and_leaf_table(displayed_values, bin_width)
    if table is None:
        yield _build_histogram_table(displayed_values, low, high, bin_width)
    else:
        yield table
        key_value = format_number(12 * _compute_leaf_unit(bin_width), 2)
        yield TextBlock(f"1 | 2 stands for {key_value}.", "aside")
    for tail in iter_excluded_tails(values, low, high):
        yield TextBlock(f"{tail.value_count:,} more {tail.side}, to {tail.extreme:.6g}.", "aside")


def _compute_leaf_unit(bin_width: float) -> float:
    return 10.0 ** math.floor(math.log10(bin_width * 0.99))


def _build_stem_and_leaf_table(values: FloatArray, bin_width: float) -> TableBlock | None:
    """Build lines that each cover `bin_width`. Return None if `values` have too many digits or
    a line has too many leaves.
    """
    leaf_unit = _compute_leaf_unit(bin_width)
    units_per_line = round(bin_width / leaf_unit)
    sorted_values = np.sort(values)
    if np.abs(sorted_values).max() > 1e15 * leaf_unit:
        return None
    magnitudes = np.floor(np.abs(sorted_values) / leaf_unit + 1e-9).astype(np.int64)
    # Lines of negative values count down from -1, so that the stem -0 differs from 0.
    line_offsets = magnitudes // units_per_line
    line_indices = np.where(sorted_values < 0, -1 - line_offsets, line_offsets)
    stems = []
    leaf_cells = []
    for line_index in range(line_indices[0], line_indices[-1] + 1):
        leaves = magnitudes[line_indices == line_index] % 10
        if leaves.size > MAX_LEAVES_PER_LINE:
            return None
        sign = "-" if line_index < 0 else ""
        stems.append(f"{sign}{max(line_index, -1 - line_index) * units_per_line // 10}")
        leaf_cells.append("| " + "".join(map(str, leaves)))
    columns = [TableColumn("stem", stems), TableColumn("leaves", leaf_cells, is_left_aligned=True)]
    return TableBlock("Stem-and-leaf display", columns)


def _build_histogram_table(
    values: FloatArray, low: float, high: float, bin_width: float
) -> TableBlock:
    first_bin = math.floor(low / bin_width)
    last_bin = math.floor(high / bin_width)
    bin_indices = np.floor(values / bin_width - first_bin + 1e-9).astype(np.int64)
    counts = np.bincount(bin_indices.clip(0, last_bin - first_bin))
    format_edge = make_formatter(bin_width, [low, high], digits=1)
    lower_edges = [format_edge((first_bin + index) * bin_width) for index in range(counts.size)]
    bar_lengths = np.ceil(counts / counts.max() * MAX_BAR_LENGTH).astype(int)
    columns = [
        TableColumn("from", lower_edges),
        TableColumn("count", [f"{count:,}" for count in counts]),
        TableColumn("", ["█" * length for length in bar_lengths], is_left_aligned=True),
    ]
    return TableBlock("Histogram", columns)
