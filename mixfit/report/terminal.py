"""Blocks as text on standard error, or as a string.

Tables are laid out here, and rich only styles and wraps for a terminal. Output to a pipe or a log
therefore avoids importing rich, which takes longer than a small fit.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

lazy from rich.cells import cell_len
lazy from rich.console import Console
lazy from rich.text import Text as RichText

from mixfit.errors import format_for_cli
from mixfit.report.blocks import Block, TableBlock, TableColumn, TextBlock
from mixfit.report.formatting import sanitize_line, sanitize_text

DEFAULT_WIDTH = 80
COLUMN_GAP = 2
NARROW_COLUMN_GAP = 1
STYLE_VARIABLES = {"FORCE_COLOR", "TTY_COMPATIBLE"}  # with these, rich may style a pipe
_RICH_STYLES = {
    "title": "bold",
    "strong": "bold",
    "aside": "dim",
    "good": "green",
    "bad": "bold red",
}
_WARNING_PREFIX = "Warning: "
_ASCII_FALLBACKS = str.maketrans("█─", "#-")


class _OutputLine(NamedTuple):
    text: str
    rich_style: str = ""
    is_paragraph: bool = False
    is_warning: bool = False


def print_blocks(blocks: Iterable[Block]) -> None:
    """Print `blocks` on standard error. Off a terminal a paragraph stays on one line, for grep."""
    stream = sys.stderr
    if stream is None:
        return
    lines = list(_iter_lines(blocks, _get_terminal_width()))
    if not (stream.encoding or "utf-8").lower().startswith("utf"):
        lines = [line._replace(text=line.text.translate(_ASCII_FALLBACKS)) for line in lines]
    if stream.isatty() or os.environ.keys() & STYLE_VARIABLES:
        _print_styled_lines(lines)
    else:
        stream.write("".join(f"{line.text}\n" for line in lines))
        stream.flush()


def format_blocks(blocks: Iterable[Block], width: int = 100) -> str:
    """Format `blocks` as unstyled text, with tables at most `width` characters wide."""
    return "\n".join(line.text for line in _iter_lines(blocks, width)).strip("\n")


def _get_terminal_width() -> int:
    """Return COLUMNS, or else the width of any standard stream that is a terminal."""
    columns = os.environ.get("COLUMNS", "")
    if columns.isdecimal():
        return int(columns) or DEFAULT_WIDTH
    for file_descriptor in (2, 1, 0):
        with suppress(OSError, ValueError):
            return os.get_terminal_size(file_descriptor).columns or DEFAULT_WIDTH
    return DEFAULT_WIDTH


def _print_styled_lines(lines: Iterable[_OutputLine]) -> None:
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    styled_lines: list[RichText] = []
    for line in lines:
        text = RichText(line.text, line.rich_style)
        if line.is_warning:
            text.stylize("bold yellow", 0, len(_WARNING_PREFIX))
        if line.is_paragraph and console.is_terminal:
            styled_lines.extend(text.wrap(console, console.width, overflow="fold"))
        else:
            styled_lines.append(text)
    if styled_lines:
        console.print(RichText("\n").join(styled_lines), soft_wrap=True)


def _iter_lines(blocks: Iterable[Block], width: int) -> Iterator[_OutputLine]:
    is_after_table = False
    for block in blocks:
        if isinstance(block, TextBlock):
            if is_after_table:
                yield _OutputLine("")
            yield _format_paragraph(block)
        elif isinstance(block, TableBlock):
            yield from _iter_table_lines(block, width)
        is_after_table = isinstance(block, TableBlock)


def _format_paragraph(block: TextBlock) -> _OutputLine:
    text = sanitize_text(format_for_cli(block.text))
    if block.tone == "warning":
        return _OutputLine(_WARNING_PREFIX + text, is_paragraph=True, is_warning=True)
    return _OutputLine(text, _RICH_STYLES.get(block.tone, ""), is_paragraph=True)


def _iter_table_lines(table: TableBlock, width: int) -> Iterator[_OutputLine]:
    """Lay out `table`. Columns beyond `width` continue below, with the first column repeated."""
    columns = list(table.columns)
    for group in table.optional_column_groups:
        if _measure_table([*columns, *group], NARROW_COLUMN_GAP) <= width:
            columns.extend(group)
    gap = COLUMN_GAP
    if _measure_table(columns, NARROW_COLUMN_GAP) <= width < _measure_table(columns, COLUMN_GAP):
        gap = NARROW_COLUMN_GAP
    label_column, *value_columns = columns
    section = [label_column]
    for column in value_columns:
        if len(section) > 1 and _measure_table([*section, column], gap) > width:
            yield from _iter_section_lines(section, gap)
            section = [label_column]
        section.append(column)
    yield from _iter_section_lines(section, gap)


def _iter_section_lines(columns: Sequence[TableColumn], gap: int) -> Iterator[_OutputLine]:
    header_height = 1 + max(column.title.count("\n") for column in columns)
    padded_columns = [_pad_column(column, header_height) for column in columns]
    rows = [(" " * gap).join(cells).rstrip() for cells in zip(*padded_columns, strict=True)]
    yield _OutputLine("")
    yield from (_OutputLine(row, "bold") for row in rows[:header_height])
    yield _OutputLine("─" * _measure_table(columns, gap), "dim")
    yield from map(_OutputLine, rows[header_height:])


def _pad_column(column: TableColumn, header_height: int) -> list[str]:
    """Return the title of `column` on `header_height` lines, then its cells, at equal width."""
    lines = _list_column_lines(column)
    blank_line_count = header_height - 1 - column.title.count("\n")
    width = max(map(_measure_text, lines))
    pad_text = str.ljust if column.alignment == "left" else str.rjust
    return [
        pad_text(line, width + len(line) - _measure_text(line))
        for line in [""] * blank_line_count + lines
    ]


def _list_column_lines(column: TableColumn) -> list[str]:
    return [*sanitize_text(column.title).split("\n"), *map(sanitize_line, column.cells)]


def _measure_table(columns: Sequence[TableColumn], gap: int) -> int:
    widths = (max(map(_measure_text, _list_column_lines(column))) for column in columns)
    return sum(widths) + gap * (len(columns) - 1)


def _measure_text(text: str) -> int:
    """Return the display width of `text`, in which East Asian characters take two cells."""
    return len(text) if text.isascii() else cell_len(text)
