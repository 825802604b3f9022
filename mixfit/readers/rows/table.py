"""Read the planned columns of a whole table, block by block, into arrays indexed by line."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain, islice
from typing import Any, NamedTuple
lazy from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from mixfit.arrays import BoolArray, DateArray, FloatArray
from mixfit.errors import MixfitError
from mixfit.readers.cells.dates import NO_OFFSET, OffsetArray, ParsedDates
from mixfit.readers.cells.kinds import CellKind, classify_cell
from mixfit.readers.files.text import TextTable
from mixfit.readers.files.typed_table import TypedTable
from mixfit.readers.layout.dialect import Dialect
from mixfit.readers.layout.head import TableLayout, TextRow
from mixfit.readers.locator import SourceLocator
from mixfit.readers.rows.block import BlockLabels, CodeArray, ParsedBlock, ReadPlan
from mixfit.readers.rows.csv_block import CsvBlockParser, UnpairedQuotesError
from mixfit.readers.rows.typed_block import parse_typed_table
from mixfit.readers.size_limits import MAX_BLANK_LINES, MAX_ROWS, check_row_count

_THREAD_COUNT = 2
_PREFETCHED_BLOCKS = 4
_MAX_BLOCK_CELLS = 1 << 23  # pyarrow pads every blank or short line to the table's width
_MAX_UNPARSED_CELLS = 100  # kept for each column
_MAX_TEXT_LINES = 100_000
_BLANK_LINES_PER_ROW = 3  # allowed in addition to MAX_BLANK_LINES
_MAX_SUMMARY_ROWS = 10
_SUMMARY_PATTERN = (
    r"(?i)\W*((grand )?totals?|summe|sum|gesamt|count"
    r"|average|avg|mean|median|min(imum)?|max(imum)?|std)\b"
)
_SHORT_TICKER_PATTERN = r"[A-Z]{1,4}|[a-z]{1,4}"


class LineStatus(IntEnum):
    VALID = 0
    NOT_DATA = 1  # a blank line, a title, a header or a footer
    RAGGED = 2
    INVALID_DATE = 3
    SUMMARY = 4  # a total or another statistic


class LabelColumn(NamedTuple):
    """A dictionary-encoded column of text."""

    codes: CodeArray  # for each line
    code_by_text: dict[str, int]  # in order of first appearance


@dataclass(frozen=True, kw_only=True)
class ParsedTable:
    """Every array is indexed by line number. Dictionaries are keyed by column index."""

    status: NDArray[np.int8]
    dates: DateArray | None
    utc_offsets: OffsetArray | None  # NO_OFFSET on a line without one; None if no line has one
    numbers: dict[int, FloatArray]  # NaN where there is no number
    is_unparsable: dict[int, BoolArray]  # the cell is neither a number nor marked as missing
    labels: dict[int, LabelColumn]
    unparsed_cells: dict[int, dict[int, str]]  # the first of each column, by line
    text_lines: dict[int, TextRow]  # the lines with text, but with neither a date nor a value


class _TextChunk(NamedTuple):
    data: bytes
    line_count: int


def read_table(
    table: TextTable | TypedTable,
    layout: TableLayout,
    plan: ReadPlan,
    dialect: Dialect,
    locator: SourceLocator,
) -> ParsedTable:
    """Parse the columns of `plan` in all of `table`."""
    builder = _TableBuilder(layout, plan)
    if not isinstance(table, TextTable):
        builder.append_block(parse_typed_table(table, layout, plan, dialect))
        return builder.build_table()
    parser = CsvBlockParser(layout, plan, dialect)
    try:
        for block in _parse_concurrently(parser, _iter_body_blocks(table, layout)):
            builder.append_block(block)
            row_count = builder.line_count - builder.blank_line_count
            if builder.blank_line_count > MAX_BLANK_LINES + _BLANK_LINES_PER_ROW * row_count:
                raise locator.make_error(
                    f"{builder.blank_line_count:,} of the first {builder.line_count:,} lines are "
                    f"blank, which exceeds the limit of {MAX_BLANK_LINES:,}. Remove them."
                )
    except UnpairedQuotesError as error:
        first_line = max(builder.line_count, 1)
        raise MixfitError(
            f"{locator.name}: quotation marks do not pair up, on or after line {first_line}. "
            "Remove the unpaired ones, or try `--delimiter`.",
            line_numbers=[first_line],
        ) from error
    return builder.build_table()


def _parse_concurrently(
    parser: CsvBlockParser, blocks: Iterator[_TextChunk]
) -> Iterator[ParsedBlock]:
    """Yield the parsed `blocks` in order. pyarrow and NumPy release the GIL."""

    def parse_block(block: _TextChunk) -> ParsedBlock:
        return parser.parse_block(block.data, block.line_count)

    first_blocks = [*islice(blocks, 2)]
    if len(first_blocks) < 2:  # starting threads would take longer than parsing
        yield from map(parse_block, first_blocks)
        return
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        yield from pool.map(parse_block, chain(first_blocks, blocks), buffersize=_PREFETCHED_BLOCKS)


def _iter_body_blocks(table: TextTable, layout: TableLayout) -> Iterator[_TextChunk]:
    """Yield the text with a blank line 0 and a blank preamble, so that indices are line numbers."""
    max_block_lines = _MAX_BLOCK_CELLS // max(layout.field_count, len(layout.columns))
    last_line = -1
    for index, data in enumerate(table.iter_blocks()):
        if index == 0:
            *preamble, body = data.split(b"\n", len(layout.preamble))
            data = b"\n" * (len(preamble) + 1) + body
        is_line_end = np.frombuffer(data, np.uint8) == ord("\n")
        line_count = int(np.count_nonzero(is_line_end))
        last_line += line_count
        check_row_count(last_line - len(layout.preamble), MAX_ROWS, table.source_name)
        if line_count <= max_block_lines:
            yield _TextChunk(data=data, line_count=line_count)
            continue
        line_starts = np.append(0, np.flatnonzero(is_line_end) + 1)
        for start in range(0, line_count, max_block_lines):
            stop = min(start + max_block_lines, line_count)
            yield _TextChunk(
                data=data[line_starts[start] : line_starts[stop]], line_count=stop - start
            )


class _TableBuilder:
    """Concatenates parsed blocks, and assigns each line its status."""

    def __init__(self, layout: TableLayout, plan: ReadPlan) -> None:
        self.line_count = 0
        self.blank_line_count = 0
        self._layout = layout
        self._plan = plan
        self._required_indices = {column.index for column in plan.required_numbers}
        # A bytearray grows in place, whereas concatenating arrays needs the memory twice.
        self._buffers: defaultdict[Hashable, bytearray] = defaultdict(bytearray)
        self._label_codes: defaultdict[int, dict[str, int]] = defaultdict(dict)
        self._unparsed_cells: defaultdict[int, dict[int, str]] = defaultdict(dict)
        self._text_lines: dict[int, TextRow] = {}

    def append_block(self, block: ParsedBlock) -> None:
        """Append the lines of `block`."""
        status = np.full(block.is_ragged.size, LineStatus.VALID, np.int8)
        has_no_value = self._append_numbers(block)
        if block.dates is not None:
            has_no_date = self._append_dates(block, block.dates)
            status[has_no_date] = LineStatus.INVALID_DATE
            has_no_value &= has_no_date
        status[block.is_ragged] = LineStatus.RAGGED
        if block.dates is None:
            summary_indices = _find_summary_rows(block, self._layout, self._plan)
            status[[i for i in summary_indices if not has_no_value[i]]] = LineStatus.SUMMARY
        for index, labels in block.labels.items():
            self._append_labels(index, labels)
        if has_no_value.any():
            is_blank = self._record_text_lines(block, has_no_value)
            status[is_blank] = LineStatus.NOT_DATA
            self.blank_line_count += int(np.count_nonzero(is_blank))
        self._append_array("status", status)
        self.line_count += status.size

    def build_table(self) -> ParsedTable:
        """Return the table, which shares this builder's memory."""
        number_indices = [column.index for column in self._plan.numbers]
        has_offsets = "utc_offsets" in self._buffers
        return ParsedTable(
            status=self._get_array("status", "int8"),
            dates=self._get_array("dates", "datetime64[us]") if self._plan.dates else None,
            utc_offsets=self._get_array("utc_offsets", "int32") if has_offsets else None,
            numbers={i: self._get_array(("numbers", i), "float64") for i in number_indices},
            is_unparsable={i: self._get_array(("unparsable", i), "bool") for i in number_indices},
            labels={
                index: LabelColumn(
                    codes=self._get_array(("labels", index), "int32"), code_by_text=code_by_text
                )
                for index, code_by_text in self._label_codes.items()
            },
            unparsed_cells=self._unparsed_cells,
            text_lines=self._text_lines,
        )

    def _append_array(self, key: Hashable, array: NDArray[Any]) -> None:
        self._buffers[key] += np.ascontiguousarray(array).view(np.uint8).data

    def _get_array(self, key: Hashable, dtype: str) -> NDArray[Any]:
        return np.frombuffer(self._buffers[key], dtype)

    def _append_numbers(self, block: ParsedBlock) -> BoolArray:
        """Append the numbers of `block`, and return which lines have no required number."""
        has_no_value = np.ones(block.is_ragged.size, bool)
        for index, (values, is_missing) in block.numbers.items():
            is_absent = ~np.isfinite(values)
            is_unparsable = is_absent & ~is_missing
            if is_unparsable.any():
                values = np.where(is_absent, np.nan, values)
            self._append_array(("numbers", index), values)
            self._append_array(("unparsable", index), is_unparsable)
            if index in self._required_indices:
                self._record_unparsed_cells(block, index, is_unparsable)
                has_no_value &= is_absent
        return has_no_value

    def _append_dates(self, block: ParsedBlock, dates: ParsedDates) -> BoolArray:
        """Append `dates`, and return which lines of `block` have none."""
        assert self._plan.dates is not None
        has_no_date = np.isnat(dates.local_times)
        self._record_unparsed_cells(block, self._plan.dates.index, has_no_date)
        self._append_array("dates", dates.local_times)
        if dates.utc_offsets is not None:
            if "utc_offsets" not in self._buffers:
                self._append_array("utc_offsets", np.full(self.line_count, NO_OFFSET, np.int32))
            self._append_array("utc_offsets", dates.utc_offsets)
        elif "utc_offsets" in self._buffers:
            self._append_array("utc_offsets", np.full(has_no_date.size, NO_OFFSET, np.int32))
        return has_no_date

    def _append_labels(self, column_index: int, labels: BlockLabels) -> None:
        code_by_text = self._label_codes[column_index]
        codes = [code_by_text.setdefault(text.strip(), len(code_by_text)) for text in labels.texts]
        self._append_array(("labels", column_index), np.array(codes, np.int32)[labels.codes])

    def _record_unparsed_cells(
        self, block: ParsedBlock, column_index: int, is_unparsed: BoolArray
    ) -> None:
        cells = self._unparsed_cells[column_index]
        if len(cells) < _MAX_UNPARSED_CELLS and is_unparsed.any():
            indices = np.flatnonzero(is_unparsed & ~block.is_ragged & ~block.lines.is_blank)
            for index in indices[: _MAX_UNPARSED_CELLS - len(cells)].tolist():
                cells[self.line_count + index] = block.get_cell_text(index, column_index)

    def _record_text_lines(self, block: ParsedBlock, has_no_value: BoolArray) -> BoolArray:
        """Record the lines in `has_no_value` that have text, and return which lines are blank."""
        is_blank = block.lines.is_blank.copy()
        for index in np.flatnonzero(has_no_value & ~is_blank).tolist():
            fields = block.lines.get_fields(index)
            if not fields:
                is_blank[index] = True
            elif len(self._text_lines) < _MAX_TEXT_LINES:
                self._text_lines[self.line_count + index] = fields
        return is_blank


def _find_summary_rows(block: ParsedBlock, layout: TableLayout, plan: ReadPlan) -> list[int]:
    """Return the indices of statistics at the end of an undated `block`, by their first word."""
    last_indices = np.flatnonzero(~block.lines.is_blank)[-3 * _MAX_SUMMARY_ROWS :].tolist()
    words = {index: next(filter(None, block.lines.get_fields(index)), "") for index in last_indices}
    has_row_numbers = layout.columns[0].kind is not CellKind.TEXT and len(layout.columns) > 1
    summary_indices = []
    for index in last_indices[-_MAX_SUMMARY_ROWS:]:
        word = words[index]
        if classify_cell(word) is not CellKind.TEXT or [*words.values()].count(word) > 1:
            continue
        if re.match(_SUMMARY_PATTERN, word):
            is_summary = not _is_selected_ticker(block, index, word, plan)
        else:
            is_summary = has_row_numbers and index > last_indices[0] and not re.search(r"\d", word)
        if is_summary:
            summary_indices.append(index)
    return summary_indices


def _is_selected_ticker(block: ParsedBlock, index: int, word: str, plan: ReadPlan) -> bool:
    """Return whether `word`, such as MAX, is the ticker by which the line `index` is selected.

    SUM is a ticker unless its value is the sum of the values above it.
    """
    labels = (block.labels[column.index] for column in plan.selectors)
    is_selector = any(column.texts[column.codes[index]].strip() == word for column in labels)
    if not is_selector or not re.fullmatch(_SHORT_TICKER_PATTERN, word):
        return False
    values = block.numbers[plan.required_numbers[0].index].values
    is_sum = np.count_nonzero(np.isfinite(values[:index])) > 1 and np.isclose(
        np.nansum(values[:index]), values[index]
    )
    return not (word.upper() == "SUM" and is_sum)
