"""Cells of a workbook, a Parquet file or a DataFrame. Only those that hold text are parsed."""

from datetime import date, datetime, time
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfit.readers.cells.dates import NO_OFFSET, OffsetArray, ParsedDates, parse_dates
from mixfit.readers.cells.numbers import ParsedNumbers, parse_numbers
from mixfit.readers.cells.shapes import CELL_DTYPE, TextCells, encode_cells


class TypedColumn(NamedTuple):
    """A column of a typed table."""

    values: NDArray[Any]  # floats, wall-clock times, or objects with "" for a missing value
    utc_offsets: OffsetArray | None = None  # of times with a zone

    def prepend_missing(self, row_count: int) -> TypedColumn:
        """Return this column below `row_count` missing values."""
        dtype = self.values.dtype
        padding = np.full(row_count, "" if dtype.kind == "O" else None, dtype)
        utc_offsets = self.utc_offsets
        if utc_offsets is not None:
            utc_offsets = np.pad(utc_offsets, (row_count, 0), constant_values=NO_OFFSET)
        return TypedColumn(values=np.append(padding, self.values), utc_offsets=utc_offsets)


def make_zoned_column(local_times: NDArray[Any], utc_times: NDArray[Any]) -> TypedColumn:
    """Return a column of `local_times`, with their offsets from `utc_times`."""
    seconds = (local_times - utc_times).astype("timedelta64[s]").view(np.int64)
    utc_offsets = np.where(np.isnat(local_times), NO_OFFSET, seconds).astype(np.int32)
    return TypedColumn(values=local_times, utc_offsets=utc_offsets)


def format_cell(cell: object) -> str:
    """Return `cell` as one line of text, for layout detection, messages and labels."""
    if cell != cell:  # NaN or NaT
        return ""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else repr(float(cell))
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, np.datetime64):
        cell = cell.item()
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    return " ".join(str(cell).splitlines()).strip()


def convert_typed_numbers(column: TypedColumn, decimal: str) -> tuple[ParsedNumbers, TextCells]:
    """Return the numbers in `column`, and the text of the cells that had to be parsed."""
    cells = column.values
    if cells.dtype.kind == "f":
        return ParsedNumbers(values=cells, is_missing=np.isnan(cells)), np.zeros(cells.size, "S1")
    is_number = np.array([type(cell) in (int, float) for cell in cells], bool)
    texts = _encode_selected_cells(cells, ~is_number)
    values, is_missing = parse_numbers(texts, decimal)
    values[is_number] = cells[is_number].astype(np.float64)
    return ParsedNumbers(values=values, is_missing=is_missing & np.isnan(values)), texts


def convert_typed_dates(column: TypedColumn, date_format: str) -> tuple[ParsedDates, TextCells]:
    """Return the dates in `column`, and the text of the cells that had to be parsed."""
    cells = column.values
    if cells.dtype.kind == "M":
        dates = ParsedDates(local_times=cells, utc_offsets=column.utc_offsets)
        return dates, np.zeros(cells.size, "S1")
    # NumPy would convert a time with a zone to UTC, which loses its wall-clock time.
    is_naive = np.array([isinstance(cell, date) and not _has_zone(cell) for cell in cells], bool)
    is_zoned = np.array([_has_zone(cell) for cell in cells], bool)
    texts = _encode_selected_cells(cells, ~is_naive & ~is_zoned)
    local_times, utc_offsets = parse_dates(texts, date_format)
    local_times[is_naive] = cells[is_naive].astype("datetime64[us]")
    if is_zoned.any():
        if utc_offsets is None:
            utc_offsets = np.full(cells.size, NO_OFFSET, np.int32)
        local_times[is_zoned] = [cell.replace(tzinfo=None) for cell in cells[is_zoned]]
        utc_offsets[is_zoned] = [cell.utcoffset().total_seconds() for cell in cells[is_zoned]]
    return ParsedDates(local_times=local_times, utc_offsets=utc_offsets), texts


def _has_zone(cell: object) -> bool:
    return isinstance(cell, datetime) and cell.tzinfo is not None


def _encode_selected_cells(cells: NDArray[Any], is_selected: NDArray[np.bool_]) -> TextCells:
    texts = np.zeros(cells.size, CELL_DTYPE)
    texts[is_selected] = encode_cells(map(format_cell, cells[is_selected]))
    return texts
