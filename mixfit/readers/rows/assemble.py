"""Build the raw series for one query from a parsed table."""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray, select_rows
from mixfit.data.calendar import format_iso_date
from mixfit.data.date_range import DateRange, filter_date_range
from mixfit.data.series import ColumnName, PriceColumns, RawSeries
from mixfit.data.transforms import resolve_transform
from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.options.table import TableOptions
from mixfit.readers.cells.dates import NO_OFFSET
from mixfit.readers.layout.head import InputColumn
from mixfit.readers.layout.names import is_ticker_name
from mixfit.readers.rows.block import CodeArray
from mixfit.readers.rows.order import sort_lines
from mixfit.readers.rows.scan import TableScan
from mixfit.readers.rows.selection import LabelCondition, LabelIndex
from mixfit.readers.rows.skipped import check_unparsable_cells, report_skipped_lines
from mixfit.readers.rows.stacked import check_label_jumps, check_single_ticker
from mixfit.readers.rows.table import LineStatus, ParsedTable


class SeriesQuery(NamedTuple):
    """Table options, with the columns that they name resolved."""

    options: TableOptions
    name: str | None
    values: InputColumn
    weights: InputColumn | None
    extra_columns: dict[str, InputColumn]  # by their field in the series' rows
    dates: InputColumn | None
    contracts: InputColumn | None
    conditions: tuple[LabelCondition, ...]
    date_range: DateRange
    is_newest_first: bool  # as inferred without dates

    @property
    def required_numbers(self) -> list[InputColumn]:
        return [self.values, self.weights] if self.weights else [self.values]


class _LineSelection(NamedTuple):
    valid_lines: IntArray  # in the date range
    bad_lines: IntArray  # in the date range, or without a date
    total_count: int  # in any date range
    valid_count: int


def assemble_series(query: SeriesQuery, scan: TableScan, label_index: LabelIndex) -> RawSeries:
    """Select, sort and validate the rows of `scan` for `query`."""
    options = query.options
    table = scan.table
    transform = resolve_transform(options)
    prices = table.numbers[query.values.index]
    lines, bad_lines, total_count, valid_count = _select_lines(query, scan, label_index)
    check_unparsable_cells(scan, query.required_numbers, lines.size, bad_lines)
    if not lines.size:
        raise _make_no_values_error(query, scan, label_index, bad_lines)

    lines, warnings = sort_lines(scan, lines[::-1] if query.is_newest_first else lines, prices)
    for column in scan.plan.tickers:
        if not is_ticker_name(column.name):
            check_label_jumps(scan, lines, prices, column)
        elif not _is_selected_by_ticker(query, column):
            warnings += check_single_ticker(scan, lines, prices, column)
    extra_fields = {
        field: select_rows(table.numbers[column.index], lines)
        for field, column in query.extra_columns.items()
    }
    if split_column := query.extra_columns.get("splits"):
        extra_fields["splits"] = _extract_splits(table, split_column, lines, bad_lines)
    if options.last is not None and not options.resample:
        used_count = options.last + transform.lag
        if lines.size > used_count:
            bad_lines = _drop_earlier_lines(table, bad_lines, lines[-used_count:])
    warnings += report_skipped_lines(
        scan, query.required_numbers, bad_lines, is_strict=options.strict
    )
    if transform.is_change and table.dates is None:
        message = (
            "There is no date column, so the rows are assumed to be in time order, "
            f"{'newest' if query.is_newest_first else 'oldest'} first."
        )
        warnings.append(ResultWarning(WarningCode.FILE_ORDER, message))

    locator = scan.locator
    adjusted_column = query.extra_columns.get("adjusted")
    rows = PriceColumns(
        prices=select_rows(prices, lines),
        dates=None if table.dates is None else select_rows(table.dates, lines),
        lines=lines + locator.line_offset if locator.line_offset else lines,
        weights=_extract_weights(query, scan, lines, transform.lag),
        utc_offsets=_extract_utc_offsets(table, lines),
        contracts=_extract_contracts(query, table, lines),
        **extra_fields,
    )
    return RawSeries(
        rows=rows,
        settings=options.replace_fields(
            decimal=scan.dialect.decimal, date_format=scan.dialect.date_format
        ),
        column=_get_column_name(query.values),
        label=locator.name,
        name=query.name,
        adjusted_column=_get_column_name(adjusted_column) if adjusted_column else None,
        total_row_count=total_count,
        usable_row_count=valid_count,
        skipped_row_count=bad_lines.size,
        warnings=(*scan.warnings, *warnings),
        location_noun=locator.line_word,
        is_case_sensitive=any(map(label_index.is_case_sensitive, query.conditions)),
    )


def _get_column_name(column: InputColumn) -> ColumnName:
    return ColumnName(key=column.key, label=column.label)


def _select_lines(query: SeriesQuery, scan: TableScan, label_index: LabelIndex) -> _LineSelection:
    table = scan.table
    lines = label_index.select_lines(query.conditions)
    is_valid = select_rows(table.status, lines) == np.int8(LineStatus.VALID)
    for column in query.required_numbers:
        is_valid &= ~np.isnan(select_rows(table.numbers[column.index], lines))
    valid_lines = lines if is_valid.all() else lines[is_valid]
    bad_lines = lines[~is_valid]
    valid_count = valid_lines.size
    if table.dates is not None:
        valid_lines = filter_date_range(table.dates, valid_lines, query.date_range)
        bad_lines = filter_date_range(table.dates, bad_lines, query.date_range)
    elif query.options.since is not None or query.options.until is not None:
        raise scan.locator.make_error(
            "`--since` and `--until` need dates, and no column of them was found. "
            "Pass `--date-column`, or use `--last`.",
            parameter="date_column",
        )
    return _LineSelection(
        valid_lines=valid_lines,
        bad_lines=bad_lines,
        total_count=lines.size,
        valid_count=valid_count,
    )


def _is_selected_by_ticker(query: SeriesQuery, column: InputColumn) -> bool:
    """Return whether `query` fixes an identifier, such as an ISIN, so that `column` may change."""
    return any(
        condition.column is column or is_ticker_name(condition.column.name)
        for condition in query.conditions
    )


def _extract_splits(
    table: ParsedTable, column: InputColumn, lines: IntArray, bad_lines: IntArray
) -> FloatArray:
    """Return the split ratios of `lines`, with infinity for an unparsable one such as "3:2".

    A split that is listed on one of `bad_lines` applies to the next row that has a price.
    """
    ratios = table.numbers[column.index]
    splits = np.where(table.is_unparsable[column.index][lines], np.inf, ratios[lines])
    if table.dates is not None and bad_lines.size:
        split_lines = bad_lines[~np.isin(np.nan_to_num(ratios[bad_lines]), (0, 1))]
        next_indices = table.dates[lines].searchsorted(table.dates[split_lines])
        has_next_row = next_indices < lines.size
        splits[next_indices[has_next_row]] = ratios[split_lines[has_next_row]]
    return splits


def _extract_utc_offsets(table: ParsedTable, lines: IntArray) -> IntArray | None:
    """Return the UTC offsets of `lines` in seconds, or None unless every line has one."""
    if table.utc_offsets is None:
        return None
    utc_offsets = select_rows(table.utc_offsets, lines)
    if (utc_offsets == NO_OFFSET).any():
        return None
    if (utc_offsets == utc_offsets[0]).all():
        return np.broadcast_to(np.int64(utc_offsets[0]), lines.size)
    return utc_offsets.astype(np.int64)


def _extract_contracts(query: SeriesQuery, table: ParsedTable, lines: IntArray) -> CodeArray | None:
    """Return a code for the futures contract of each of `lines`. A blank repeats the previous."""
    if query.contracts is None or query.contracts.index not in table.labels:
        return None
    all_codes, code_by_text = table.labels[query.contracts.index]
    codes = select_rows(all_codes, lines)
    is_filled = codes != code_by_text.get("", -1)
    source_indices = np.where(is_filled, np.arange(codes.size), np.argmax(is_filled))
    codes = codes[np.maximum.accumulate(source_indices)]
    # An expiry that changes on most rows describes a constant-maturity series, which has no rolls.
    roll_count = np.count_nonzero(codes[1:] != codes[:-1])
    return codes if 2 * roll_count < codes.size else None


def _drop_earlier_lines(table: ParsedTable, bad_lines: IntArray, used_lines: IntArray) -> IntArray:
    """Return the `bad_lines` from the first of `used_lines` on, by date or else by line number."""
    first_line = used_lines[0]
    is_ascending = first_line <= used_lines[-1]
    is_later: BoolArray = bad_lines > first_line if is_ascending else bad_lines < first_line
    if table.dates is not None:
        dates = table.dates[bad_lines]
        is_later = np.where(np.isnat(dates), is_later, dates >= table.dates[first_line])
    return bad_lines[is_later]


def _extract_weights(
    query: SeriesQuery, scan: TableScan, lines: IntArray, lag: int
) -> FloatArray | None:
    """Return the weights of `lines`, validated where they apply to a value."""
    column = query.weights
    if column is None:
        return None
    weights = select_rows(scan.table.numbers[column.index], lines)
    start = max(lag, lines.size - (query.options.last or lines.size))
    negative_indices = np.flatnonzero(weights[start:] < 0) + start
    if negative_indices.size:
        index = negative_indices[0]
        raise scan.locator.make_error(
            f"the weight {weights[index]:g} in {column.label!r} is negative. "
            "Give `--weights` a column of zero or more.",
            lines=[lines[index]],
            parameter="weights",
        )
    if lines.size > lag and not weights[start:].any():
        raise scan.locator.make_error(
            f"every weight in {column.label!r} is zero. Drop `--weights`.", parameter="weights"
        )
    return weights


def _make_no_values_error(
    query: SeriesQuery, scan: TableScan, label_index: LabelIndex, bad_lines: IntArray
) -> MixfitError:
    table = scan.table
    prefix = f"no values in {query.values.label!r}: "
    if bad_lines.size:
        if not any(query.values.sample) and not table.is_unparsable[query.values.index].any():
            cause = "it is empty. If it holds formulas, open the workbook and save it again."
            return scan.locator.make_error(prefix + cause, parameter="column")
        (warning,) = report_skipped_lines(scan, query.required_numbers, bad_lines, is_strict=False)
        return MixfitError(
            f"{scan.locator.name}: {prefix}{warning.message}",
            line_numbers=[scan.locator.get_line_number(bad_lines[0])],
        )
    if table.dates is not None:
        dates = table.dates[label_index.select_lines(query.conditions)]
        dates = dates[~np.isnat(dates)]
        if dates.size:
            return scan.locator.make_error(
                f"{prefix}`--since` and `--until` leave no rows; the dates run from "
                f"{format_iso_date(dates.min())} to {format_iso_date(dates.max())}.",
                parameter="until" if query.options.since is None else "since",
            )
    if query.conditions:
        return scan.locator.make_error(f"{prefix}no row meets every `--where`.", parameter="where")
    return scan.locator.make_error(f"{prefix}there are no rows.")
