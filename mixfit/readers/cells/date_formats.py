"""Infer the format of a column of dates."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mixfit.arrays import DateArray
from mixfit.readers.cells.dates import (
    TIME_SUFFIX_PATTERN,
    WEEKDAY_PATTERN,
    WORD_PATTERN,
    parse_dates,
    parse_month_name,
)
from mixfit.readers.cells.shapes import encode_cells, get_shape

_FIELD = rf"9999|99?(?:st|nd|rd|th)?|{WORD_PATTERN}"
_SEPARATOR = r"\s?[-/.,年月년월]\s?|\s|\sde\s"
_THREE_FIELD_PATTERN = (
    rf"(?P<first_field>{_FIELD})(?P<first_separator>{_SEPARATOR})"
    rf"(?P<second_field>{_FIELD})(?P<second_separator>{_SEPARATOR})(?P<third_field>{_FIELD})"
    rf"(?P<end>[.日일]?){TIME_SUFFIX_PATTERN}"
)
_FIELD_ORDERS = ("Ymd", "Ybd", "dmY", "mdY", "dbY", "bdY")
_FIELD_ORDERS_SHORT_YEAR = ("dmy", "mdy", "dby", "bdy", "ymd", "ybd")
_FIELD_SHAPES = {"Y": "9999", "y": "99", "m": "99?", "d": "99?[a-z]{0,2}", "b": WORD_PATTERN}

_FORMAT_TEMPLATES = {
    r"9{8}[Tt_\s]+9.*": "%Y%m%d",
    r"99?(?P<name>[A-Za-z]{3})9999": "%d%b%Y",
    r"9999(?P<separator>[-/M])99": "%Y{separator}%m",
    r"9999年99?月": "%Y年%m月",
    r"99?(?P<separator>[-/])9999": "%m{separator}%Y",
    rf"(?P<name>{WORD_PATTERN})(?P<separator>[-/ ])9999": "%b{separator}%Y",
    rf"(?P<name>{WORD_PATTERN})(?P<separator>[-/ ])99": "%b{separator}%y",
    rf"9999(?P<separator>[-/ ])(?P<name>{WORD_PATTERN})": "%Y{separator}%b",
    r"9999(?P<separator>[- ]?)Q9": "%Y{separator}Q%q",
    r"Q9(?P<separator>[-/ ])9999": "Q%q{separator}%Y",
}
# The most likely format comes first.
_FORMATS_BY_DIGIT_COUNT = {
    4: ("%Y",),
    5: ("serial",),
    6: ("%Y%m", "%y%m%d"),
    8: ("%Y%m%d", "%d%m%Y", "%m%d%Y"),
    10: ("%Y%m%d%H", "epoch"),
    12: ("%Y%m%d%H%M", "epoch"),
    14: ("%Y%m%d%H%M%S",),
    **dict.fromkeys((9, 11, 13, 15, 16, 18, 19), ("epoch",)),
}

_MAX_CANDIDATE_SHAPES = 5
# Scores of `_score_irregularity`. Evenly spaced digits are evenly spaced epoch times whatever they
# encode, so "epoch" ranks below every calendar format, and above implausible centuries.
_EPOCH_PENALTY = 500
_IMPLAUSIBLE_YEAR_PENALTY = 1_000
_LOG_STEP_RATIO_PER_POINT = 0.45  # above log(7 / 5), so that weekends score 0


@lru_cache(maxsize=4096)
def find_formats_for_shape(shape: str) -> tuple[str, ...]:
    """Return the formats that can write a date of `shape`. A bare number has none."""
    without_weekday = re.sub(f"^{WEEKDAY_PATTERN}", "", shape)
    if formats := _find_three_field_formats(shape) or _find_three_field_formats(without_weekday):
        return formats
    for pattern, template in _FORMAT_TEMPLATES.items():
        match = re.fullmatch(pattern, shape)
        if match and parse_month_name(match.groupdict().get("name", "jan")):
            return (template.format(**match.groupdict()),)
    return ()


def infer_date_formats(texts: Sequence[str], decimal: str = ".") -> list[str]:
    """Infer the format of a column of dates.

    Parameters
    ----------
    texts : sequence of str
        Cells of the column, in file order.
    decimal : {".", ","}
        The decimal mark, for epoch times and spreadsheet serial numbers.

    Returns
    -------
    list of str
        Empty if no format applies. Otherwise the format that parses the most cells, followed by
        the one with day and month swapped if that parses as many.
    """
    shape_counts = Counter(get_shape(re.sub(r"^(\d{6,})\.0$", r"\1", text)) for text in texts)
    shapes = [shape for shape, _ in shape_counts.most_common(_MAX_CANDIDATE_SHAPES)]
    candidates = dict.fromkeys(
        candidate
        for shape in shapes
        for candidate in find_formats_for_shape(shape) or _find_digit_formats(shape)
    )
    cells = encode_cells(texts)
    dates_by_format = {}
    for candidate in candidates:
        dates = parse_dates(cells, candidate, decimal).local_times
        dates_by_format[candidate] = dates[~np.isnat(dates)]
    max_count = max(map(len, dates_by_format.values()), default=0)
    if not max_count:
        return []
    tied = {name: dates for name, dates in dates_by_format.items() if dates.size == max_count}
    if shapes[0].isdigit():
        ranking = sorted(tied, key=lambda name: _score_irregularity(tied[name], name))
    else:
        ranking = _resolve_two_digit_year(tied)
    best_format = ranking[0]
    swapped_format = best_format.replace("%d", "%_").replace("%m", "%d").replace("%_", "%m")
    # No locale writes the month first with points as separators.
    if swapped_format in ranking[1:] and "%d.%m" not in best_format:
        return [best_format, swapped_format]
    return [best_format]


def is_day_month_order_certain(dates: DateArray) -> bool:
    """Return whether swapping day and month in `dates` would fail somewhere or change nothing."""
    days = dates[~np.isnat(dates)].astype("datetime64[D]")
    days = days[np.append(True, days[1:] != days[:-1])[: days.size]]  # intraday rows repeat a day
    months = days.astype("datetime64[M]")
    day_indices = (days - months).astype(np.int64)
    month_indices = months.astype(np.int64) % 12
    return bool((day_indices >= 12).any() or (day_indices == month_indices).all())


def _find_three_field_formats(shape: str) -> tuple[str, ...]:
    match = re.fullmatch(_THREE_FIELD_PATTERN, shape)
    if not match:
        return ()
    fields = match.group("first_field", "second_field", "third_field")
    template = f"%{{}}{match['first_separator']}%{{}}{match['second_separator']}%{{}}{match['end']}"
    return tuple(
        template.format(*order)
        for order in (*_FIELD_ORDERS, *_FIELD_ORDERS_SHORT_YEAR)
        if all(map(_is_valid_field, order, fields, strict=True))
    )


def _is_valid_field(directive: str, field_shape: str) -> bool:
    if not re.fullmatch(_FIELD_SHAPES[directive], field_shape):
        return False
    return directive != "b" or parse_month_name(field_shape) > 0


def _find_digit_formats(shape: str) -> tuple[str, ...]:
    match = re.fullmatch(r"-?(?P<digits>9+)([.,]9+)?", shape)
    formats = _FORMATS_BY_DIGIT_COUNT.get(len(match["digits"]), ()) if match else ()
    return tuple(name for name in formats if shape.isdigit() or not name.startswith("%"))


def _resolve_two_digit_year(dates_by_format: dict[str, DateArray]) -> list[str]:
    """Return the formats with the year first, or the others, whichever moves less between rows.

    15/01/24 is also 24 January 2015, but then the next row is a year later.
    """
    year_first = [name for name in dates_by_format if name.startswith("%y") and "%d" in name]
    others = [name for name in dates_by_format if name not in year_first]
    if not (year_first and others):
        return [*dates_by_format]
    min_variation = min(_compute_total_variation(dates_by_format[name]) for name in others)
    is_year_first = _compute_total_variation(dates_by_format[year_first[0]]) < min_variation / 2
    return year_first if is_year_first else others


def _score_irregularity(dates: DateArray, date_format: str) -> int:
    """Return 0 if `dates`, as parsed under `date_format`, are evenly spaced apart from weekends."""
    steps = np.diff(np.sort(dates).astype(np.float64))
    steps = steps[steps > 0]
    score = int(np.log(steps.mean() / steps.min()) / _LOG_STEP_RATIO_PER_POINT) if steps.size else 0
    if dates.min() < np.datetime64("1800") or dates.max() > np.datetime64("2100"):
        score += _IMPLAUSIBLE_YEAR_PENALTY
    if date_format == "epoch":
        score += _EPOCH_PENALTY
    return score


def _compute_total_variation(dates: DateArray) -> float:
    return float(np.abs(np.diff(dates.astype(np.float64))).sum())
