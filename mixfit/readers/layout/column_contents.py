"""Classify a column from its name and its cells in the head of the table."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.readers.cells.date_formats import infer_date_formats
from mixfit.readers.cells.dates import infer_time_width, parse_dates
from mixfit.readers.cells.kinds import CellKind
from mixfit.readers.cells.numbers import has_fraction, infer_decimal_mark, parse_numbers
from mixfit.readers.cells.shapes import encode_cells
from mixfit.readers.layout import names
from mixfit.readers.layout.head import InputColumn

_TRADE_SIDES = {"buy", "sell", "b", "s", "bid", "ask", "true", "false"}
_TICKER_PATTERN = r"[A-Z]{1,5}"
_MIN_PARSED_DATE_FRACTION = 0.6
_MIN_ORDERED_STEP_FRACTION = 0.9
_MAX_SERIAL_NUMBER_DIGITS = 10  # a longer integer is an epoch time
# Prices rise and fall in small steps. Calendar fields and identifiers repeat or count one way.
_MIN_REVERSE_STEP_FRACTION = 0.2
_MAX_CALENDAR_FIELD_VALUES = 31
_MAX_RELATIVE_PRICE_STEP = 0.1


def find_tickers_named_as_headings(columns: Sequence[InputColumn]) -> set[InputColumn]:
    """Return the price `columns` whose tickers, such as COIN or DAY, are also heading words."""
    named_columns = [
        column
        for column in columns
        if column.kind in (CellKind.NUMBER, CellKind.EMPTY)
        and (names.is_ticker_name(column.name) or _is_calendar_name(column.name))
    ]
    if not named_columns:
        return set()
    undated_names = [column.name for column in columns if column.kind is not CellKind.DATE]
    has_text_dates = len(undated_names) < len(columns)
    is_ticker_header = has_text_dates and all(
        name == name.upper() and names.rank_close_name(name) is None for name in undated_names
    )
    return {
        column
        for column in named_columns
        if (is_ticker_header and _is_quoted_ticker(column))
        or (_is_fluctuating(column) and (has_text_dates or not has_dates(column)))
    }


def is_numeric(column: InputColumn) -> bool:
    """Return whether `column` can hold values.

    Unparsable prices count too. Otherwise the volume could be the only candidate.
    """
    if column.kind is CellKind.EMPTY:
        return bool(column.name) and not names.is_remark_name(column.name)
    if column.kind is CellKind.TEXT:
        return 2 * sum(map(has_fraction, column.sample)) > len(column.sample)
    return column.kind is CellKind.NUMBER and not names.is_ticker_name(column.name)


def is_counter(column: InputColumn) -> bool:
    """Return whether `column` is a row number, or a count of time that is not a date."""
    if names.is_date_name(column.name):
        return True
    if column.index or len(column.sample) < 2:
        return False
    if not all(re.fullmatch(r"[0-9]{1,9}", cell) for cell in column.sample):
        return False
    numbers = [*map(int, column.sample)]
    return numbers[0] <= 1 and all(later == earlier + 1 for earlier, later in pairwise(numbers))


def has_dates(column: InputColumn) -> bool:
    """Return whether `column` holds dates, including those in a format that cannot be parsed."""
    if column.kind is CellKind.TEXT:
        digit_count = sum(len(re.findall(r"\d", cell)) for cell in column.sample)
        min_digits_per_cell = 1 if names.normalize_name(column.name) == "date" else 4
        has_digits = digit_count >= min_digits_per_cell * len(column.sample)
        return has_digits and names.has_date_word(column.name)
    if column.kind is CellKind.NUMBER and names.rank_close_name(column.name) is None:
        is_candidate = column.index == 0 or not column.name or names.has_date_word(column.name)
        return is_candidate and _has_numeric_dates(column)
    return column.kind is CellKind.DATE


def score_date_column(column: InputColumn) -> tuple[int, ...]:
    """Return a key under which the best of several date columns is the maximum."""
    is_unnamed_number = column.kind is CellKind.NUMBER and not column.name
    is_long = max(map(len, column.sample), default=0) > _MAX_SERIAL_NUMBER_DIGITS
    distinct_count = 0 if is_unnamed_number else len({*column.sample})
    return (
        column.kind is not CellKind.TEXT,
        names.is_date_name(column.name),
        distinct_count,
        column.kind is CellKind.DATE,
        is_long and is_unnamed_number,
    )


def has_compact_times(column: InputColumn) -> bool:
    """Return whether every cell of `column` is HH, HHMM or HHMMSS."""
    if not all(re.fullmatch(r"[0-9]{1,6}", cell) for cell in column.sample):
        return False
    width = infer_time_width(column.sample)
    pattern = r"([01]\d|2[0-4])([0-5]\d)*"
    return all(re.fullmatch(pattern, cell.zfill(width)) for cell in column.sample)


def can_identify_series(column: InputColumn) -> bool:
    """Return whether the cells of `column` can be tickers, whatever its name is."""
    if names.rank_close_name(column.name) is not None or {"inf", "-inf"} & {*column.sample}:
        return False  # a damaged column of numbers
    if names.is_time_name(column.name) or {*map(str.lower, column.sample)} <= _TRADE_SIDES:
        return False
    if column.kind is CellKind.NUMBER:
        is_key_column = column.index < 2 or column.name.lower().endswith("id")
        has_repeats = 2 * len({*column.sample}) <= len(column.sample)
        return is_key_column and has_repeats and not any(map(has_fraction, column.sample))
    return column.kind is CellKind.TEXT


def detect_percent_signs(column: InputColumn) -> set[bool]:
    """Return, as a set, whether each nonzero number in the head of `column` has a percent sign."""
    return {"%" in cell for cell in column.sample if not set(cell).isdisjoint("123456789")}


def find_unnamed_close(columns: Sequence[InputColumn]) -> InputColumn | None:
    """Return the close, if four adjacent `columns` are an open, a high, a low and a close.

    The high and the low are recognized by their values. The close follows the open.
    """
    samples = [_parse_sample(column) for column in columns]
    for start in range(len(columns) - 3):
        prices = np.array(samples[start : start + 4])
        is_high = (prices == prices.max(axis=0)).all(axis=1)
        is_low = (prices == prices.min(axis=0)).all(axis=1)
        if is_high.sum() == is_low.sum() == 1 and prices.max() < 2 * prices[is_low].max():
            return columns[start + int(np.flatnonzero(~is_high & ~is_low).max())]
    return None


def _is_calendar_name(name: str) -> bool:
    return names.is_date_name(name) or names.is_time_name(name)


def _is_quoted_ticker(column: InputColumn) -> bool:
    """Return whether `column` has a ticker's name, and decimals or no values yet."""
    has_quotes = column.kind is CellKind.EMPTY or any(map(has_fraction, column.sample))
    return has_quotes and re.fullmatch(_TICKER_PATTERN, column.name) is not None


def _is_fluctuating(column: InputColumn) -> bool:
    """Return whether the cells of `column` vary as prices or returns do."""
    values = _parse_sample(column)
    values = values[np.isfinite(values)] / 2  # so that differences cannot overflow
    steps = np.diff(values)
    steps = steps[steps != 0]
    reverse_step_count = min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    if not steps.size or reverse_step_count < _MIN_REVERSE_STEP_FRACTION * steps.size:
        return False
    if len(set(values.tolist())) <= min(_MAX_CALENDAR_FIELD_VALUES, values.size / 2):
        return False
    if (values % 0.5).any():  # not all integers
        return True
    has_small_steps = np.median(np.abs(steps)) < _MAX_RELATIVE_PRICE_STEP * np.median(values)
    return bool(has_small_steps and re.fullmatch(_TICKER_PATTERN, column.name))


def _parse_sample(column: InputColumn) -> FloatArray:
    decimal = infer_decimal_mark(column.sample) or "."
    return parse_numbers(encode_cells(column.sample), decimal).values


def _has_numeric_dates(column: InputColumn) -> bool:
    formats = infer_date_formats(column.sample)
    if not formats:
        return False
    date_format = formats[0]
    dates = parse_dates(encode_cells(column.sample), date_format).local_times
    dates = dates[~np.isnat(dates)]
    if dates.size < _MIN_PARSED_DATE_FRACTION * len(column.sample):
        return False
    is_date_name = names.is_date_name(column.name)
    if date_format == "%Y":  # next to a column of months, years repeat and define no order
        return is_date_name and len(set(dates.tolist())) == dates.size
    if date_format in ("serial", "%y%m%d"):  # any price or time of day parses under these
        is_time = names.is_time_name(column.name) and all(map(str.isdigit, column.sample))
        return not is_time and (is_date_name or "date" in column.name.lower())
    steps = np.diff(dates.view(np.int64))
    ordered_count = max((steps >= 0).sum(), (steps <= 0).sum())
    is_ordered = ordered_count >= _MIN_ORDERED_STEP_FRACTION * steps.size and steps.any()
    return bool(dates.max() < np.datetime64("2100") and (is_date_name or is_ordered))
