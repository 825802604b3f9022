"""Read a table under the dialect of its head, and validate that dialect against the rest."""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import DateArray, FloatArray
from mixfit.errors import ResultWarning
from mixfit.options.table import TableOptions
from mixfit.readers.cells.date_formats import is_day_month_order_certain
from mixfit.readers.cells.numbers import has_fraction
from mixfit.readers.files.text import TextTable
from mixfit.readers.files.typed_table import TypedTable
from mixfit.readers.layout.dialect import (
    Dialect,
    ExtraSamples,
    check_decimal_ambiguity,
    infer_dialect,
)
from mixfit.readers.layout.head import InputColumn, TableLayout
from mixfit.readers.locator import SourceLocator
from mixfit.readers.rows.block import ReadPlan
from mixfit.readers.rows.headers_and_footers import mark_headers_and_footers
from mixfit.readers.rows.table import LineStatus, ParsedTable, read_table

_MAX_FAILURE_FRACTION = 0.05
_ALWAYS_TOLERATED_FAILURES = 2
_DATE_SAMPLE_SIZE = 200
_FRACTION_SAMPLE_SIZE = 100
_MAX_FOOTER_LINES = 20
_CENTURY_WRAP_STEP = np.timedelta64(90 * 365, "D")


class TableScan(NamedTuple):
    """The result of one pass over a table."""

    table: ParsedTable
    plan: ReadPlan
    dialect: Dialect
    locator: SourceLocator
    warnings: tuple[ResultWarning, ...]


def scan_table(
    raw_table: TextTable | TypedTable,
    layout: TableLayout,
    plan: ReadPlan,
    options: TableOptions,
    locator: SourceLocator,
) -> TableScan:
    """Read the columns of `plan`, and read them again if later rows change the dialect."""

    def read_rows(dialect: Dialect) -> tuple[ParsedTable, list[ResultWarning]]:
        table = read_table(raw_table, layout, plan, dialect, locator)
        return table, mark_headers_and_footers(table, layout, plan, locator)

    def resolve_dialect(extra_samples: ExtraSamples) -> Dialect:
        return infer_dialect(
            layout, plan.required_numbers, plan.dates, options, extra_samples, locator
        )

    head_dialect = resolve_dialect({})
    table, warnings = read_rows(head_dialect)
    extra_samples = _collect_extra_samples(table, plan, head_dialect)
    dialect = resolve_dialect(extra_samples) if extra_samples else head_dialect
    if dialect.decimal != head_dialect.decimal or dialect.date_format != head_dialect.date_format:
        del table  # so that two tables are never in memory
        table, warnings = read_rows(dialect)
    _check_ragged_rows(table, layout, locator)
    if plan.dates is not None and table.dates is not None:
        _check_invalid_dates(table, plan.dates, dialect, locator)
        _check_date_ambiguity(table.dates, plan.dates, dialect, locator)
    warnings += check_decimal_ambiguity(dialect, layout, locator)
    return TableScan(
        table=table, plan=plan, dialect=dialect, locator=locator, warnings=tuple(warnings)
    )


def is_failure_rate_excessive(failure_count: int, total_count: int) -> bool:
    """Return whether `failure_count` of `total_count` indicates a wrong format, not bad cells."""
    tolerated_count = max(_ALWAYS_TOLERATED_FAILURES, _MAX_FAILURE_FRACTION * total_count)
    return failure_count > tolerated_count or 2 * failure_count > total_count


def _collect_extra_samples(table: ParsedTable, plan: ReadPlan, dialect: Dialect) -> ExtraSamples:
    """Return cells of `table` that may contradict `dialect`."""
    samples = {
        index: [text for line, text in cells.items() if table.status[line] != LineStatus.NOT_DATA]
        for index, cells in table.unparsed_cells.items()
    }
    for column in plan.required_numbers:
        has_integer_head = column.text_sample and not any(map(has_fraction, column.sample))
        if dialect.decimal == "." and has_integer_head:
            samples[column.index] += _find_possible_thousands(table.numbers[column.index])
    date_format = dialect.date_format or ""
    if plan.dates and table.dates is not None and date_format.endswith("%y"):
        # 24/01/02 also parses in the wrong order. Only a long span of days shows which is right.
        dates = table.dates[:: table.dates.size // _DATE_SAMPLE_SIZE + 1]
        samples[plan.dates.index] += [
            date.strftime(date_format) for date in dates[~np.isnat(dates)].tolist()
        ]
    return {index: texts for index, texts in samples.items() if texts}


def _find_possible_thousands(values: FloatArray) -> list[str]:
    """Return `values` with three decimals as text, since 1.001 after 999 may mean 1001."""
    fractional_values = values[values > np.floor(values)][:_FRACTION_SAMPLE_SIZE].tolist()
    decimal_counts = (len(repr(value).partition(".")[-1]) for value in fractional_values)
    if max(decimal_counts, default=0) != 3:
        return []
    return [f"{value:.3f}" for value in fractional_values]


def _count_data_lines(table: ParsedTable) -> int:
    return int(np.count_nonzero(table.status != np.int8(LineStatus.NOT_DATA)))


def _check_ragged_rows(table: ParsedTable, layout: TableLayout, locator: SourceLocator) -> None:
    is_ragged = table.status == np.int8(LineStatus.RAGGED)
    is_ragged[[*table.text_lines]] = False
    lines = np.flatnonzero(is_ragged)
    if lines.size and is_failure_rate_excessive(lines.size, _count_data_lines(table)):
        raise locator.make_error(
            f"this row and {lines.size - 1:,} more do not have the table's {layout.filled_width} "
            f"fields. If cells contain {layout.delimiter!r}, export them in quotes; or try "
            "`--delimiter`.",
            lines=lines[:1],
            parameter="delimiter",
        )


def _check_invalid_dates(
    table: ParsedTable, column: InputColumn, dialect: Dialect, locator: SourceLocator
) -> None:
    is_invalid = table.status == np.int8(LineStatus.INVALID_DATE)
    if not is_invalid.any():
        return
    texts = table.unparsed_cells[column.index]
    data_line_count = _count_data_lines(table)
    if np.count_nonzero(is_invalid) < data_line_count:
        # Rows of statistics below the data are no evidence against the format.
        footer_start = table.status.size - _MAX_FOOTER_LINES
        is_invalid[[line for line in texts if line > footer_start and texts[line].isalpha()]] = (
            False
        )
    lines = np.flatnonzero(is_invalid)
    if is_failure_rate_excessive(lines.size, data_line_count):
        raise locator.make_error(
            f"{texts.get(int(lines[0]), '')!r} is not a date in the format "
            f"{dialect.date_format!r}, nor are {lines.size - 1:,} more in {column.label!r}. "
            "A column has one format: pass `--date-format`, or `--date-column` with another "
            "column or with none.",
            lines=lines[:1],
            parameter="date_format",
        )


def _check_date_ambiguity(
    dates: DateArray, column: InputColumn, dialect: Dialect, locator: SourceLocator
) -> None:
    if dialect.alternative_format and not is_day_month_order_certain(dates):
        raise locator.make_error(
            f"day and month cannot be told apart in dates such as {column.sample[0]!r}. "
            f"Pass `--date-format {dialect.date_format!r}` or `--date-format "
            f"{dialect.alternative_format!r}`.",
            parameter="date_format",
        )
    if "%y" in (dialect.date_format or ""):
        steps = np.abs(np.diff(dates[~np.isnat(dates)]))
        if (steps > _CENTURY_WRAP_STEP).any():
            raise locator.make_error(
                f"two-digit years are read as 1950 to 2049, and {column.label!r} crosses that "
                "limit. Export four-digit years, or pass `--date-column none`.",
                parameter="date_column",
            )
