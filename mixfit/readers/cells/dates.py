"""Parse dates and times under one format.

pyarrow converts ISO 8601 dates without a zone while it reads a CSV block. Its `strptime` takes one
spelling of the time of day, discards UTC offsets and knows only English months, so every other
format is parsed here, by shape.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfit.arrays import DateArray, FloatArray, IntArray
from mixfit.data.calendar import DAY, SECOND
from mixfit.errors import MixfitError
from mixfit.readers.cells.numbers import parse_numbers
from mixfit.readers.cells.shapes import ShapeGroup, TextCells, get_shape, group_by_shape

type OffsetArray = NDArray[np.int32]  # seconds east of UTC

NAT_TICKS = np.iinfo(np.int64).min  # NumPy's NaT
NO_OFFSET = np.iinfo(np.int32).min
ISO_FORMAT = "%Y-%m-%d"
MIN_YEAR = 1200
MAX_YEAR = 2699

# Microseconds in one unit of each epoch format. "epoch" infers the unit from the magnitude.
_EPOCH_UNITS = {"epoch-s": 1e6, "epoch-ms": 1e3, "epoch-us": 1.0, "epoch-ns": 1e-3}
_EPOCH_MAGNITUDE_BOUNDS = (5e9, 5e12, 5e15)  # between consecutive units
_MAX_EPOCH_TICKS = 230 * 365 * DAY
_RECENT_EPOCH_TICKS = 30 * 365 * DAY
NUMERIC_DATE_FORMATS = ("epoch", "serial", *_EPOCH_UNITS)
_SERIAL_OF_1970 = 25_569
_FIRST_TWO_DIGIT_YEAR = 1950

_MONTH_PREFIXES = (
    "jan ene gen sty oca",
    "feb fev lut sub",
    "mar mrz maa mrt mae",
    "apr abr avr kwi nis",
    "may mai mag mei maj",
    "jun juin giu cze haz",
    "jul juil lug lip tem",
    "aug ago aou sie agu",
    "sep set wrz eyl",
    "oct okt out ott paz eki",
    "nov lis kas",
    "dec dez dic gru ara",
)
_ZONE_HOURS = {
    **dict.fromkeys(("Z", "z", "UTC", "utc", "GMT"), 0),
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3},
    **{"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11},
}

WORD_PATTERN = r"[^\W\d_]{3,}\.?"
_MERIDIEM = r"(?P<meridiem>[AaPp])\.?[Mm]\.?"
_ZONE = (
    r"\s*(?P<zone>[A-Z]{1,5}|z|utc)?\s*"
    r"(?:(?P<offset_sign>[-+])(?P<offset_hour>99?):?(?P<offset_minute>99)?)?"
    r"(?:\s*[(\[].*|\s+\w+/\w+|\s+[A-Z]{3,4})?"
)
_CLOCK_TIME = (
    r"(?P<hour>99?)(?=[:.h]?9|[-\s]?[AaPp]\.?[Mm])(?:[:.h]?(?P<minute>99))?"
    r"(?:[:.]?(?P<second>99)(?:[.,:\s]?(?P<fraction>9{1,6})9*)?)?"
    rf"(?:[-\s]?{_MERIDIEM})?"
)
WEEKDAY_PATTERN = rf"{WORD_PATTERN},?\s+"
# What may follow any date: a time of day, its zone, and the end of the period that it starts.
TIME_SUFFIX_PATTERN = rf"(?:(?:[Tt]|_|,?\s+(?:at\s|-\s)?){_CLOCK_TIME})?{_ZONE}(?:\s+-\s+9.*)?"
# ISO 8601 allows an hour without minutes, and so does pyarrow's conversion.
_ISO_HOUR_PATTERN = rf"(?P<year>9999)-(?P<month>99)-(?P<day>99)[T ](?P<hour>99)${_ZONE}"

_DIRECTIVE_PATTERNS = {
    "Y": "(?P<year>9999)",
    "y": "(?P<short_year>99)",
    "m": "(?P<month>99?)",
    "b": f"(?P<month_name>{WORD_PATTERN})",
    "B": f"(?P<month_name>{WORD_PATTERN})",
    "q": "(?P<quarter>9)",
    "d": "(?P<day>99?)(?:st|nd|rd|th)?",
    "a": WORD_PATTERN,
    "A": WORD_PATTERN,
    "H": "(?P<hour>99?)",
    "I": "(?P<hour>99?)",
    "M": "(?P<minute>99)",
    "S": "(?P<second>99)",
    "f": "(?P<fraction>9{1,6})9*",
    "p": _MERIDIEM,
    "z": "",  # a zone is accepted after every format
    "Z": "",
}


class ParsedDates(NamedTuple):
    """A column of dates."""

    local_times: DateArray  # the wall-clock times as written; NaT where unparsable
    utc_offsets: OffsetArray | None = None  # NO_OFFSET in a row without one; None if no row has one


def parse_dates(cells: TextCells, date_format: str, decimal: str = ".") -> ParsedDates:
    """Parse dates, each optionally followed by a time of day and a zone.

    Parameters
    ----------
    cells : ndarray of bytes, shape (n,)
        UTF-8 text, as from `encode_cells`.
    date_format : str
        A strptime format, as from `infer_date_formats`, or one of NUMERIC_DATE_FORMATS.
    decimal : {".", ","}
        The decimal mark of a numeric format.

    Returns
    -------
    ParsedDates
        Arrays of shape (n,), with times in microseconds.
    """
    if date_format in NUMERIC_DATE_FORMATS:
        return convert_numeric_dates(parse_numbers(cells, decimal).values, date_format)
    pattern = _compile_date_pattern(date_format)
    ticks = np.full(cells.size, NAT_TICKS)
    utc_offsets = None
    for group in group_by_shape(cells):
        match = pattern.fullmatch(group.shape)
        if not match and date_format == ISO_FORMAT:
            match = re.fullmatch(_ISO_HOUR_PATTERN, group.shape)
        if not match:
            continue
        midnights = _compute_midnights(group, match, date_format)
        times_of_day = _compute_times_of_day(group, match)
        is_invalid = (midnights == NAT_TICKS) | (times_of_day < 0)
        ticks[group.indices] = np.where(is_invalid, NAT_TICKS, midnights + times_of_day)
        utc_offsets = _store_utc_offsets(utc_offsets, cells.size, group, match)
    return ParsedDates(local_times=ticks.view("datetime64[us]"), utc_offsets=utc_offsets)


def infer_time_width(sample: Sequence[str]) -> int:
    """Return 2, 4 or 6 for a `sample` of HH, HHMM or HHMMSS, whose leading zeros may be absent."""
    max_length = max(map(len, sample), default=0)
    return next((width for width in (2, 4) if max_length <= width), 6)


def add_times_of_day(dates: ParsedDates, cells: TextCells, time_width: int) -> ParsedDates:
    """Return `dates` plus the times of day in `cells`. An empty cell is midnight.

    A cell of digits alone is padded to `time_width`, as from `infer_time_width`.
    """
    cells = np.strings.strip(cells)
    times_of_day = np.where(cells == b"", 0, -1)
    utc_offsets = None if dates.utc_offsets is None else dates.utc_offsets.copy()
    is_digits = np.strings.isdigit(cells)
    if is_digits.any():
        padded_cells = np.strings.ljust(np.strings.zfill(cells, time_width), 6, b"0")
        cells = np.where(is_digits, padded_cells, cells)
    for group in group_by_shape(cells):
        if match := re.fullmatch(rf"\s*{_CLOCK_TIME}{_ZONE}(?:\s*-\s*9.*)?\s*", group.shape):
            times_of_day[group.indices] = _compute_times_of_day(group, match)
            utc_offsets = _store_utc_offsets(utc_offsets, cells.size, group, match)
    durations = np.where(times_of_day < 0, NAT_TICKS, times_of_day).view("timedelta64[us]")
    return ParsedDates(local_times=dates.local_times + durations, utc_offsets=utc_offsets)


def convert_numeric_dates(numbers: FloatArray, date_format: str) -> ParsedDates:
    """Convert epoch times or spreadsheet serial `numbers`, as `date_format` names them."""
    numbers = np.where(np.abs(numbers) < 1e19, numbers, np.nan)
    if date_format == "serial":  # a fraction of a day is rarely precise to less than a second
        ticks = np.round((numbers - _SERIAL_OF_1970) * (DAY // SECOND)) * SECOND
    elif date_format == "epoch":
        ticks = numbers * _infer_epoch_units(np.abs(numbers))
    else:
        ticks = numbers * _EPOCH_UNITS[date_format]
    is_valid = np.abs(ticks) < _MAX_EPOCH_TICKS
    rounded_ticks = np.round(np.where(is_valid, ticks, 0)).astype(np.int64)
    return ParsedDates(
        local_times=np.where(is_valid, rounded_ticks, NAT_TICKS).view("datetime64[us]"),
        utc_offsets=None if date_format == "serial" else np.zeros(numbers.size, np.int32),
    )


@lru_cache(maxsize=1024)
def parse_month_name(name: str) -> int:
    """Return 1 to 12 if `name` is a month in a European language, and otherwise 0."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    for month, prefixes in enumerate(_MONTH_PREFIXES, 1):
        if ascii_name.startswith(tuple(prefixes.split())):
            return month
    return 0


def _infer_epoch_units(magnitudes: FloatArray) -> FloatArray:
    """Return the microseconds in one unit of `magnitudes`, for each row or for the whole column."""
    units = np.array([*_EPOCH_UNITS.values()])
    row_units = units[np.searchsorted(_EPOCH_MAGNITUDE_BOUNDS, magnitudes)]
    is_positive = magnitudes > 0
    # Exchanges change their unit between files. Units by row then make every date recent.
    if not is_positive.any() or (magnitudes * row_units)[is_positive].min() > _RECENT_EPOCH_TICKS:
        return row_units
    upper_decile = np.quantile(magnitudes[is_positive], 0.9)
    return np.full(1, units[np.searchsorted(_EPOCH_MAGNITUDE_BOUNDS, upper_decile)])


@lru_cache(maxsize=256)
def _compile_date_pattern(date_format: str) -> re.Pattern[str]:
    """Return the pattern that the shape of a date matches under the strptime `date_format`."""
    expanded = date_format.replace("%F", ISO_FORMAT).replace("%T", "%H:%M:%S").replace("%-", "%")
    if expanded.upper() in ("ISO", "ISO8601"):
        expanded = ISO_FORMAT
    try:
        date = "".join(map(_translate_format_token, re.findall(r"%.|.", expanded)))
        if re.fullmatch(r"(%.)+|%YM%m", expanded):  # without separators, fields have full width
            date = date.replace("99?", "99") + r"(?:\.9)??"  # a float's ".0" may follow
        suffix = _ZONE if "<hour>" in date else TIME_SUFFIX_PATTERN
        pattern = re.compile(rf"\s*(?:{WEEKDAY_PATTERN})??{date}{suffix}\s*")
        if {"year", "short_year"} & pattern.groupindex.keys():
            return pattern
    except KeyError, re.error:
        pass
    raise MixfitError(
        f"`--date-format {date_format!r}` is not understood. Write it as in '%d/%m/%Y', with a "
        f"year and any of %{' %'.join(_DIRECTIVE_PATTERNS)}, or name one of: "
        f"{', '.join(NUMERIC_DATE_FORMATS)}.",
        parameter="date_format",
    )


def _translate_format_token(token: str) -> str:
    """Return the pattern for `token`, which is a directive such as "%d" or a literal character."""
    if len(token) == 2:
        return _DIRECTIVE_PATTERNS[token.removeprefix("%")]
    return r"\s*" if token.isspace() else re.escape(get_shape(token))


def _compute_midnights(group: ShapeGroup, match: re.Match[str], date_format: str) -> IntArray:
    """Return microseconds from 1970 to each cell's midnight, or NAT_TICKS for an invalid date."""
    fields = match.groupdict()
    year = group.extract_integers(match, "year")
    if fields.get("short_year"):
        short_year = group.extract_integers(match, "short_year")
        year = (short_year - _FIRST_TWO_DIGIT_YEAR) % 100 + _FIRST_TWO_DIGIT_YEAR
    named_month = parse_month_name(fields.get("month_name") or "jan")
    month = group.extract_integers(match, "month", default=named_month)
    if fields.get("month") == "9" and date_format in ("%Y.%m", "%Y.%-m"):
        month = np.where(month == 1, 10, month)  # written as a number, 1901.10 loses its zero
    if fields.get("quarter"):
        month = 3 * group.extract_integers(match, "quarter") - 2
    day = group.extract_integers(match, "day", default=1)

    # Calendar arithmetic is slow, so it is done once for each month that the cells span.
    epoch_months = (year - 1970) * 12 + month - 1
    month_indices = epoch_months - epoch_months.min()
    spanned_months = np.arange(epoch_months.min(), epoch_months.max() + 2).view("datetime64[M]")
    month_starts = spanned_months.astype("datetime64[D]").view(np.int64)
    epoch_days = month_starts[month_indices] + day - 1
    is_valid_day = (day >= 1) & (epoch_days < month_starts[month_indices + 1])
    is_valid_month = (month >= 1) & (month <= 12) & (year >= MIN_YEAR) & (year <= MAX_YEAR)
    return np.where(is_valid_day & is_valid_month, epoch_days * DAY, NAT_TICKS)


def _compute_times_of_day(group: ShapeGroup, match: re.Match[str]) -> IntArray:
    """Return microseconds from midnight for each cell, or -1 for an invalid time."""
    fields = match.groupdict()
    hour = group.extract_integers(match, "hour")
    minute = group.extract_integers(match, "minute")
    second = group.extract_integers(match, "second")
    is_valid = (hour <= 24) & (minute < 60) & (second <= 60)
    if meridiem := fields.get("meridiem"):
        hour = hour % 12 + (12 if meridiem in "Pp" else 0)
    fraction_digits = len(fields.get("fraction") or "")
    microsecond = group.extract_integers(match, "fraction") * 10 ** (6 - fraction_digits)
    ticks = ((hour * 60 + minute) * 60 + second) * SECOND + microsecond
    return np.asarray(np.where(is_valid, ticks, -1))


def _store_utc_offsets(
    utc_offsets: OffsetArray | None, row_count: int, group: ShapeGroup, match: re.Match[str]
) -> OffsetArray | None:
    """Write any offsets of `group` into `utc_offsets`, which is allocated if it is None."""
    if match["offset_sign"]:
        hours = group.extract_integers(match, "offset_hour")
        minutes = 60 * hours + group.extract_integers(match, "offset_minute")
        seconds = minutes * (60 if match["offset_sign"] == "+" else -60)
    elif match["zone"] in _ZONE_HOURS:
        seconds = np.array([3600 * _ZONE_HOURS[match["zone"]]])
    else:
        return utc_offsets
    if utc_offsets is None:
        utc_offsets = np.full(row_count, NO_OFFSET, np.int32)
    utc_offsets[group.indices] = seconds
    return utc_offsets
