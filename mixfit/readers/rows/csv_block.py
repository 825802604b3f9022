"""Parse the planned columns of one block of delimited text with pyarrow.

A block is first read with typed columns, so that pyarrow converts its numbers and ISO dates. If it
has a cell or a row that pyarrow rejects, that block alone is read again as text.
"""

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from mixfit.arrays import BoolArray, IntArray
from mixfit.readers.cells.arrow_arrays import convert_binary_array, convert_primitive_array
from mixfit.readers.cells.dates import (
    ISO_FORMAT,
    MAX_YEAR,
    MIN_YEAR,
    NAT_TICKS,
    NUMERIC_DATE_FORMATS,
    ParsedDates,
    add_times_of_day,
    convert_numeric_dates,
    infer_time_width,
    parse_dates,
)
from mixfit.readers.cells.numbers import NULL_MARKERS, ParsedNumbers, is_plain_number, parse_numbers
from mixfit.readers.cells.shapes import TextCells, encode_cells, get_shape
from mixfit.readers.layout.dialect import Dialect
from mixfit.readers.layout.fields import repair_quotes, split_fields
from mixfit.readers.layout.head import InputColumn, TableLayout, TextRow
from mixfit.readers.rows.block import BlockLabels, ParsedBlock, ReadPlan

_ISO_SHAPE_PATTERN = r"9999-99-99([T ]99:99(:99(\.9{1,6})?)?)?"
_MIN_DATE = np.datetime64(f"{MIN_YEAR}-01-01", "us")
_DATE_UPPER_BOUND = np.datetime64(f"{MAX_YEAR + 1}-01-01", "us")
# Some writers omit trailing empty fields. A short row is valid if its field count is this common.
_COMMON_FIELD_COUNT_FRACTION = 0.05
_MAX_RARE_FIELD_COUNT_ROWS = 2

type ColumnTypes = dict[int, pa.DataType]  # by column index
type ArrowColumns = dict[int, pa.Array]


class UnpairedQuotesError(Exception):
    """A quoted cell extends past its line, so rows no longer correspond to lines."""


class CsvLines:
    """A block of UTF-8 lines, each of which ends with a line feed."""

    def __init__(self, data: bytes, delimiter: str) -> None:
        self.data = data
        self._delimiter = delimiter

    @cached_property
    def line_ends(self) -> IntArray:
        return np.flatnonzero(np.frombuffer(self.data, np.uint8) == ord("\n"))

    @cached_property
    def is_blank(self) -> BoolArray:
        return np.asarray(np.diff(self.line_ends, prepend=-1) == 1)

    def get_fields(self, index: int) -> TextRow:
        """Return the fields of the line at `index`, or an empty list if all are empty."""
        start = self.line_ends[index - 1] + 1 if index else 0
        line = self.data[start : self.line_ends[index]]
        has_content = line.strip(f' \t"\x1a{self._delimiter}'.encode())
        return split_fields(line.decode(), self._delimiter) if has_content else []


class CsvBlockParser:
    """Parses blocks of one file. `parse_block` can run on several threads at once."""

    def __init__(self, layout: TableLayout, plan: ReadPlan, dialect: Dialect) -> None:
        self._layout = layout
        self._plan = plan
        self._dialect = dialect
        # Fields beyond the header must be empty, or the row's cells may be in the wrong columns.
        self._overflow_indices = range(0)
        if layout.field_count > len(layout.columns):
            self._overflow_indices = range(layout.filled_width, layout.field_count)
        untyped = dict.fromkeys(self._overflow_indices, pa.binary())
        for column in plan.labels:
            untyped[column.index] = pa.dictionary(pa.int32(), pa.binary())
        self._text_types = {column.index: pa.binary() for column in plan.columns} | untyped
        self._native_types = self._text_types | self._select_native_types() | untyped

    def parse_block(self, data: bytes, line_count: int) -> ParsedBlock:
        """Parse the `line_count` lines in `data`, a block from `TextTable.iter_blocks`."""
        lines = _normalize_quoting(data, self._layout.delimiter)
        columns = self._read_regular_rows(lines)
        if columns is None:
            columns, is_ragged = self._read_irregular_rows(lines, line_count)
        else:
            is_ragged = np.zeros(line_count, bool)
        if any(len(array) != line_count for array in columns.values()):
            raise UnpairedQuotesError
        texts = {
            index: convert_binary_array(array)
            for index, array in columns.items()
            if array.type == pa.binary()
        }
        labels = {c.index: _convert_labels(columns[c.index]) for c in self._plan.labels}
        if self._overflow_indices:
            is_ragged |= self._find_overflowing_rows(lines, texts, labels)
        numbers = {
            column.index: self._convert_numbers(columns[column.index], texts.get(column.index))
            for column in self._plan.numbers
        }
        return ParsedBlock(
            lines=lines,
            is_ragged=is_ragged,
            numbers=numbers,
            dates=self._convert_dates(columns, texts),
            labels=labels,
            texts=texts,
        )

    def _select_native_types(self) -> ColumnTypes:
        """Return the types of the columns whose cells in the head pyarrow can convert."""
        date_column = self._plan.dates
        numeric_columns = self._plan.numbers
        types = {}
        if date_column and self._dialect.date_format in NUMERIC_DATE_FORMATS:
            numeric_columns.append(date_column)
        elif date_column and self._dialect.date_format == ISO_FORMAT and _is_iso(date_column):
            types[date_column.index] = pa.timestamp("us")
        for column in numeric_columns:
            if all(is_plain_number(cell, self._dialect.decimal) for cell in column.sample):
                types[column.index] = pa.float64()
        if self._plan.times:
            types.pop(self._plan.times.index, None)
        return types

    def _read_regular_rows(self, lines: CsvLines) -> ArrowColumns | None:
        """Read typed columns, or return None if a row or a cell of `lines` needs the text path."""
        if self._layout.field_count < self._layout.filled_width:
            return None
        try:
            columns = self._read_columns(lines.data, self._native_types, self._layout.field_count)
        except pa.ArrowInvalid:
            return None
        return columns if all(map(_is_in_valid_range, columns.values())) else None

    def _read_irregular_rows(
        self, lines: CsvLines, line_count: int
    ) -> tuple[ArrowColumns, BoolArray]:
        """Read text columns from rows of any field count, and return which rows are ragged."""
        layout = self._layout
        field_counts = np.where(lines.is_blank, 1, layout.field_count)
        irregular_indices = []

        def record_row(row: arrow_csv.InvalidRow) -> str:
            irregular_indices.append(row.number - 1)
            field_counts[row.number - 1] = row.actual_columns
            return "skip"

        is_ragged = np.zeros(line_count, bool)
        try:
            columns = self._read_columns(
                lines.data, self._text_types, layout.field_count, invalid_row_handler=record_row
            )
            if irregular_indices:
                width = max(layout.field_count, len(layout.columns))
                line_texts = lines.data.split(b"\n")
                for index in np.flatnonzero(field_counts > width).tolist():
                    fields = lines.get_fields(index)
                    is_ragged[index] = any(fields[layout.filled_width :])
                    line_texts[index] = _join_fields(fields[:width], layout.delimiter)
                data = b"\n".join(line_texts)
                columns = self._read_columns(data, self._text_types, width, pad_short_rows=True)
        except pa.ArrowInvalid as error:
            raise UnpairedQuotesError from error
        max_rare_rows = max(_MAX_RARE_FIELD_COUNT_ROWS, _COMMON_FIELD_COUNT_FRACTION * line_count)
        is_rare = np.bincount(field_counts)[field_counts] <= max_rare_rows
        return columns, is_ragged | ((field_counts < layout.filled_width) & is_rare)

    def _find_overflowing_rows(
        self, lines: CsvLines, texts: dict[int, TextCells], labels: dict[int, BlockLabels]
    ) -> BoolArray:
        """Return which `lines` are wider than the header and have content in an unnamed field."""
        overflow_columns = (
            texts[index]
            if index in texts
            else encode_cells(labels[index].texts)[labels[index].codes]
            for index in self._overflow_indices
        )
        has_overflow: BoolArray = np.logical_or.reduce(
            [np.strings.strip(cells) != b"" for cells in overflow_columns]
        )
        for index in np.flatnonzero(has_overflow).tolist():
            has_overflow[index] = len(lines.get_fields(index)) > len(self._layout.columns)
        return has_overflow

    def _read_columns(
        self,
        data: bytes,
        types: ColumnTypes,
        field_count: int,
        *,
        invalid_row_handler: Callable[[arrow_csv.InvalidRow], str] | None = None,
        pad_short_rows: bool = False,
    ) -> ArrowColumns:
        # Blocks are parsed in parallel instead: only the serial reader numbers invalid rows.
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(
                column_names=[*map(str, range(field_count))],
                use_threads=False,
                block_size=len(data) + 1,
            ),
            arrow_csv.ParseOptions(
                delimiter=self._layout.delimiter,
                ignore_empty_lines=False,
                invalid_row_handler=invalid_row_handler,
                pad_short_rows=pad_short_rows,
            ),
            arrow_csv.ConvertOptions(
                column_types={str(index): data_type for index, data_type in types.items()},
                include_columns=[*map(str, types)],
                include_missing_columns=True,
                null_values=NULL_MARKERS,
                decimal_point=self._dialect.decimal,
            ),
        )
        return {
            index: column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
            for index, column in zip(types, table.columns, strict=True)
        }

    def _convert_numbers(self, array: pa.Array, cells: TextCells | None) -> ParsedNumbers:
        if cells is not None:
            return parse_numbers(cells, self._dialect.decimal)
        values = convert_primitive_array(array, "float64", np.nan)
        return ParsedNumbers(values=values, is_missing=np.isnan(values))

    def _convert_dates(
        self, columns: ArrowColumns, texts: dict[int, TextCells]
    ) -> ParsedDates | None:
        if self._plan.dates is None:
            return None
        index = self._plan.dates.index
        date_format = self._dialect.date_format or ""
        if index in texts:
            dates = parse_dates(texts[index], date_format, self._dialect.decimal)
        elif date_format in NUMERIC_DATE_FORMATS:
            numbers = convert_primitive_array(columns[index], "float64", np.nan)
            dates = convert_numeric_dates(numbers, date_format)
        else:
            ticks = convert_primitive_array(columns[index], "int64", NAT_TICKS)
            dates = ParsedDates(local_times=ticks.view("datetime64[us]"))
        if time_column := self._plan.times:
            time_width = infer_time_width(time_column.sample)
            dates = add_times_of_day(dates, texts[time_column.index], time_width)
        return dates


def _is_iso(column: InputColumn) -> bool:
    shapes = set(map(get_shape, column.sample))
    return all(re.fullmatch(_ISO_SHAPE_PATTERN, shape) for shape in shapes)


def _is_in_valid_range(array: pa.Array) -> bool:
    """Return whether `array` lacks what only pyarrow accepts, such as "inf" or the year 0001."""
    if pa.types.is_floating(array.type):
        return bool(np.isfinite(convert_primitive_array(array, "float64", 0.0)).all())
    if pa.types.is_timestamp(array.type):
        ticks = convert_primitive_array(array, "int64", 0)
        extremes = np.array([ticks.min(initial=0), ticks.max(initial=0)], "datetime64[us]")
        return bool(((extremes >= _MIN_DATE) & (extremes < _DATE_UPPER_BOUND)).all())
    return True


def _convert_labels(array: pa.DictionaryArray) -> BlockLabels:
    texts = [text.decode() for text in array.dictionary.to_pylist()]
    codes = convert_primitive_array(array.indices, "int32", len(texts))
    return BlockLabels(codes=codes, texts=[*texts, ""] if array.null_count else texts)


def _join_fields(fields: TextRow, delimiter: str) -> bytes:
    return delimiter.join('"' + field.replace('"', '""') + '"' for field in fields).encode()


def _normalize_quoting(data: bytes, delimiter: str) -> CsvLines:
    """Return `data` in the form that pyarrow needs, with each row on the line where it began."""
    if delimiter == " ":
        data = re.sub(rb"(?m)^ +| +$|(?<= ) +", b"", data)
    lines = CsvLines(data, delimiter)
    if b'"' not in data:
        return lines
    characters = np.frombuffer(data, np.uint8)
    quote_positions = np.flatnonzero(characters == ord('"'))
    if (quote_positions.searchsorted(lines.line_ends) % 2).any():
        data = "\n".join(repair_quotes(data.decode().split("\n"), delimiter)).encode()
    elif not (characters[quote_positions[::2] - 1] == ord(" ")).any():
        return lines
    if delimiter != " ":  # pyarrow recognizes an opening quote only directly after the delimiter
        separator = re.escape(delimiter).encode()
        data = re.sub(rb'(?m)(?:^|(?<=%b)) +(?=")|("[^"\n]*")' % separator, rb"\1", data)
    return CsvLines(data, delimiter)
