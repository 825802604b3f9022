"""Read a small table of any supported format as rows of text cells.

Parse the cells with `cells.numbers.parse_numbers` and `cells.dates.parse_dates`, after
`cells.shapes.encode_cells`. `cells.kinds.classify_cell` classifies a single cell.
"""

from collections.abc import Sequence
from typing import NamedTuple

lazy import pandas as pd

from mixfit.errors import MixfitError
from mixfit.options.table import TableOptions
from mixfit.readers.cells.typed import format_cell
from mixfit.readers.files.containers import open_table
from mixfit.readers.files.source import InputSource
from mixfit.readers.files.text import TextTable
from mixfit.readers.files.typed_table import TypedTable
from mixfit.readers.layout.fields import repair_quotes, resolve_delimiter, split_fields
from mixfit.readers.layout.head import split_head_lines
from mixfit.readers.size_limits import MAX_SMALL_TABLE_BYTES, MAX_SMALL_TABLE_ROWS, check_row_count
lazy from mixfit.readers.files.frames import DataFrameTable

_DEFAULT_OPTIONS = TableOptions()


class CellRow(NamedTuple):
    """One line that has content."""

    line_number: int  # from 1
    cells: list[str]  # without padding; rows may differ in length


class CellTable(NamedTuple):
    """Every nonblank line of a table, including its titles, headers and footers."""

    rows: list[CellRow]
    delimiter: str | None  # None for typed cells, which are formatted with "." and in ISO 8601
    sheet_name: str | None
    other_sheet_names: tuple[str, ...] = ()  # the workbook's other visible sheets


def read_cell_rows(source: InputSource, options: TableOptions = _DEFAULT_OPTIONS) -> CellTable:
    """Read all cells of a small table, such as a position file or an option chain.

    Parameters
    ----------
    source : InputSource
        Delimited text, which may be compressed, a workbook or a Parquet file.
    options : TableOptions
        Only `sheet`, `encoding`, `delimiter` and `decimal` apply.

    Returns
    -------
    CellTable
        The column names of a Parquet file are its line 1.

    Raises
    ------
    MixfitError
        If the file is unreadable, or exceeds MAX_SMALL_TABLE_ROWS or MAX_SMALL_TABLE_BYTES.
    """
    with open_table(source, options) as table:
        if isinstance(table, TextTable):
            return _read_text_cells(table, options)
        return _read_typed_cells(table, source.label)


def read_frame_cells(frame: pd.DataFrame, label: str) -> CellTable:
    """Read all cells of `frame`. Its column names are line 1, unless they are only positions."""
    cells = _read_typed_cells(DataFrameTable(frame), label)
    if frame.columns.dtype.kind in "iu":
        return cells._replace(rows=[row for row in cells.rows if row.line_number > 1])
    return cells


def _read_text_cells(table: TextTable, options: TableOptions) -> CellTable:
    content = bytearray()
    line_count = 0
    for block in table.iter_blocks():
        content += block
        line_count += block.count(b"\n")
        check_row_count(line_count, MAX_SMALL_TABLE_ROWS, table.source_name)
        if len(content) > MAX_SMALL_TABLE_BYTES:
            raise MixfitError(
                f"{table.source_name}: the table is larger than the limit of "
                f"{MAX_SMALL_TABLE_BYTES >> 20} MiB. Remove unneeded columns or rows."
            )
    head_lines = split_head_lines(bytes(content)) or [""]
    delimiter = resolve_delimiter(head_lines, options.delimiter, options.decimal)
    lines = repair_quotes(content.decode().split("\n"), delimiter)
    rows = _enumerate_rows([split_fields(line, delimiter) for line in lines])
    return CellTable(rows=rows, delimiter=delimiter, sheet_name=None)


def _read_typed_cells(table: TypedTable, source_name: str) -> CellTable:
    typed_rows = table.read_rows(MAX_SMALL_TABLE_ROWS + 1)
    check_row_count(len(typed_rows), MAX_SMALL_TABLE_ROWS, source_name)
    rows = [[*map(format_cell, row)] for row in typed_rows]
    if table.headings is not None:
        rows.insert(0, [name for name, *_ in table.headings])
    return CellTable(
        rows=_enumerate_rows(rows),
        delimiter=None,
        sheet_name=table.sheet_name,
        other_sheet_names=table.other_sheet_names,
    )


def _enumerate_rows(rows: Sequence[list[str]]) -> list[CellRow]:
    return [
        CellRow(line_number=line_number, cells=cells)
        for line_number, cells in enumerate(rows, 1)
        if any(cells)
    ]
