"""Report the rows that have no value, and raise if there are too many."""

from collections.abc import Sequence

import numpy as np

from mixfit.arrays import IntArray
from mixfit.errors import ResultWarning, WarningCode
from mixfit.readers.cells.numbers import find_valid_decimal_marks
from mixfit.readers.files.text import ENCODING_HINT
from mixfit.readers.layout.head import InputColumn
from mixfit.readers.rows.scan import TableScan, is_failure_rate_excessive
from mixfit.readers.rows.table import LineStatus

_MAX_LISTED_LINES = 10


def check_unparsable_cells(
    scan: TableScan, columns: Sequence[InputColumn], valid_count: int, bad_lines: IntArray
) -> None:
    """Raise if so many `bad_lines` are unparsable in `columns` that the format may be wrong."""
    table = scan.table
    regular_lines = bad_lines[table.status[bad_lines] == LineStatus.VALID]
    for column in columns:
        lines = regular_lines[table.is_unparsable[column.index][regular_lines]]
        filled_count = valid_count + lines.size
        if is_failure_rate_excessive(lines.size, filled_count):
            first_line = int(lines[0])
            text = table.unparsed_cells[column.index].get(first_line, "")
            parameter, remedy = _suggest_remedy(text)
            raise scan.locator.make_error(
                f"{_describe_bad_line(scan, [column], first_line)}; in all, {lines.size:,} of its "
                f"{filled_count:,} filled cells are not. {remedy}",
                lines=[first_line],
                parameter=parameter,
            )


def report_skipped_lines(
    scan: TableScan, columns: Sequence[InputColumn], lines: IntArray, *, is_strict: bool
) -> list[ResultWarning]:
    """Return a warning that lists the skipped `lines`, if any, or raise if `is_strict`."""
    if not lines.size:
        return []
    locator = scan.locator
    first_line = int(lines[0])
    cause = _describe_bad_line(scan, columns, first_line)
    if is_strict:
        raise locator.make_error(
            f"{cause}. Correct the row, or drop `--strict` to skip it.",
            lines=[first_line],
            parameter="strict",
        )
    location = locator.format_line(first_line)
    if lines.size == 1:
        return [ResultWarning(WarningCode.SKIPPED_ROWS, f"Skipped 1 row, on {location}: {cause}.")]
    listing = ", ".join(str(locator.get_line_number(line)) for line in lines[:_MAX_LISTED_LINES])
    if lines.size > _MAX_LISTED_LINES:
        listing += f" and {lines.size - _MAX_LISTED_LINES:,} more"
    summary = f"Skipped {lines.size:,} rows, on {locator.line_word}s {listing}."
    return [ResultWarning(WarningCode.SKIPPED_ROWS, f"{summary} On {location}, {cause}.")]


def _describe_bad_line(scan: TableScan, columns: Sequence[InputColumn], line: int) -> str:
    table = scan.table

    def describe_cell(column: InputColumn) -> str:
        text = table.unparsed_cells[column.index].get(line)
        return f"{'the cell' if text is None else repr(text)} in {column.label!r}"

    status = table.status[line]
    if status == LineStatus.RAGGED:
        return "the row has fields missing, or too many"
    if status == LineStatus.SUMMARY:
        return "the row is a total or another statistic"
    if status == LineStatus.INVALID_DATE and scan.plan.dates is not None:
        alternative = f", or {scan.plan.times.label!r} is not a time" if scan.plan.times else ""
        return f"{describe_cell(scan.plan.dates)} is not a date{alternative}"
    column = next(column for column in columns if np.isnan(table.numbers[column.index][line]))
    if table.is_unparsable[column.index][line]:
        return f"{describe_cell(column)} is not a number"
    return f"{column.label!r} has no value"


def _suggest_remedy(text: str) -> tuple[str, str]:
    """Return the parameter that may make the cell `text` parsable, and a sentence that says so."""
    if "\ufffd" in text:
        return "encoding", ENCODING_HINT
    for mark in find_valid_decimal_marks(text):
        return (
            "decimal",
            f"If {mark!r} marks decimals throughout the file, pass `--decimal {mark!r}`.",
        )
    return "column", "Check `-c` and `--delimiter`."
