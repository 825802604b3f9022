"""Exchange holidays, from the calendar that matches a series' own dates.

The `holidays` library is imported only when the dates or the prices suggest a holiday calendar.
"""

import math
import warnings
from functools import cache, lru_cache

import numpy as np
lazy import holidays

from mixfit.arrays import BoolArray, DateArray, FloatArray, IntArray
from mixfit.data.calendar import (
    DAY,
    HOUR,
    NO_INDICES,
    compute_weekdays,
    infer_open_weekdays,
    infer_sampling_interval,
    to_microseconds,
)

# Currency and commodity markets have no exchange calendar, and close on these dates only.
CHRISTMAS_AND_NEW_YEAR = "christmas-and-new-year"
# Market identifier codes that are tried first, and that win a tie.
PRIMARY_CALENDARS = ("XNYS", CHRISTMAS_AND_NEW_YEAR, "XLON", "XETR", "ENX", "XJPX", "XHKG", "XTSE")
# Months and days. Nearly every exchange closes on at least one of them.
COMMON_HOLIDAYS = ((1, 1), (5, 1), (12, 25))
INFERENCE_DAY_COUNT = 730  # Calendar days; an exchange's rules change over longer periods.
MAX_CLOSURE_DAY_COUNT = 12  # Calendar days between two rows; a longer step is missing data.
MAX_ABSENT_FRACTION = 0.25  # Of trading days; a sparser series matches every calendar by chance.
MIN_MATCH_FRACTION = 0.9  # Of a calendar's holidays, which must be closures in the series.
MIN_MATCH_COUNT = 2
MIN_SECONDARY_MATCH_COUNT = 3  # There are many secondary calendars, so chance matches are likelier.
MAX_UNEXPLAINED_FRACTION = 0.1
MAX_CHANCE_MATCH_PROBABILITY = 1e-3
MAX_FILLED_ABSENT_FRACTION = 0.015  # An exchange's own file lacks 2% to 7% of the weekdays.


def list_future_holidays(dates: DateArray, last_day: int) -> IntArray:
    """Return the holidays of the exchanges that `dates` follow, up to `last_day`.

    `last_day` and the result are in days since the epoch. The result starts in the year of the
    last of `dates`, and is empty if no calendar matches.
    """
    times = to_microseconds(dates)
    recent_days = times[times.searchsorted(times[-1] - INFERENCE_DAY_COUNT * DAY) :] // DAY
    days = _drop_repeated_days(recent_days)
    calendars = _infer_calendars(days.tobytes())
    holiday_arrays = [_list_holidays(name, int(days[-1]), last_day) for name in calendars]
    return np.concatenate([days[:0], *holiday_arrays])


def find_filled_holidays(dates: DateArray, prices: FloatArray) -> IntArray:
    """Return the indices of daily rows that repeat the previous price on an exchange holiday."""
    if not DAY - HOUR <= infer_sampling_interval(dates) <= DAY + HOUR:
        return NO_INDICES
    is_repeat = prices[1:] == prices[:-1]
    if np.count_nonzero(is_repeat) < MIN_MATCH_COUNT:
        return NO_INDICES
    days = to_microseconds(dates[1:]) // DAY
    if not _has_filled_holiday_signs(days, is_repeat):
        return NO_INDICES
    is_filled = np.zeros(days.size, bool)
    best_score = 0
    for name in _list_calendars():
        is_holiday = np.isin(days, _list_holidays(name, int(days[0]), int(days[-1])))
        is_match = is_holiday & is_repeat
        match_count = np.count_nonzero(is_match)
        mismatch_count = np.count_nonzero(is_holiday) - match_count
        if match_count - mismatch_count <= best_score:
            continue
        if _is_significant_match(is_holiday, is_repeat):
            best_score = int(match_count - mismatch_count)
            is_filled = is_match
            if np.array_equal(is_filled, is_repeat):
                break
    return np.flatnonzero(is_filled) + 1


def _is_significant_match(is_holiday: BoolArray, is_repeat: BoolArray) -> bool:
    """Return whether the price repeats on nearly all holidays, and not by chance."""
    match_count = np.count_nonzero(is_holiday & is_repeat)
    if match_count < max(MIN_MATCH_COUNT, MIN_MATCH_FRACTION * np.count_nonzero(is_holiday)):
        return False
    other_repeats = is_repeat[~is_holiday]
    repeat_rate = (np.count_nonzero(other_repeats) + 1) / (other_repeats.size + 1)
    return bool(match_count * math.log(repeat_rate) < math.log(MAX_CHANCE_MATCH_PROBABILITY))


def _has_filled_holiday_signs(days: IntArray, is_repeat: BoolArray) -> bool:
    """Screen `days` without the library: every weekday has a row, and a common holiday repeats."""
    common_holidays = _mask_common_holidays(days.tobytes())
    return any(
        not mask.any() or is_repeat[mask].mean() >= MIN_MATCH_FRACTION for mask in common_holidays
    )


@lru_cache(maxsize=4)  # the series of one table usually share their dates
def _mask_common_holidays(day_bytes: bytes) -> tuple[BoolArray, ...]:
    """Mask each of COMMON_HOLIDAYS in the int64 day numbers, if every weekday has a row."""
    days = np.frombuffer(day_bytes, np.int64)
    calendar_days = days.view("datetime64[D]")
    if infer_open_weekdays(calendar_days).all():
        return ()
    if _find_absent_days(_drop_repeated_days(days)).size > MAX_FILLED_ABSENT_FRACTION * days.size:
        return ()
    return tuple(_is_month_day(calendar_days, month, day) for month, day in COMMON_HOLIDAYS)


def _is_month_day(days: DateArray, month: int, day: int) -> BoolArray:
    months = days.astype("datetime64[M]")
    is_month = months.view(np.int64) % 12 == month - 1
    return np.asarray(is_month & (days - months == np.timedelta64(day - 1, "D")))


def _drop_repeated_days(days: IntArray) -> IntArray:
    """Deduplicate the sorted `days`; np.unique would sort again, and import numpy.ma."""
    return np.compress(np.diff(days, prepend=days[0] - 1) > 0, days)


def _find_absent_days(days: IntArray) -> IntArray:
    """Return the usual weekdays that the sorted, distinct `days` skip, except in long gaps."""
    is_open = infer_open_weekdays(days.view("datetime64[D]"))
    absent_days = np.setdiff1d(np.arange(days[0], days[-1]), days, assume_unique=True)
    following = days.searchsorted(absent_days)
    is_closure = days[following] - days[following - 1] <= MAX_CLOSURE_DAY_COUNT
    return np.compress(is_closure & is_open[compute_weekdays(absent_days * DAY)], absent_days)


@lru_cache(maxsize=64)
def _infer_calendars(day_bytes: bytes) -> tuple[str, ...]:
    """Return the calendars that explain the absent days, by greedy set cover.

    `day_bytes` holds sorted, distinct int64 day numbers. The rows of a joined panel skip the
    holidays of all its exchanges, so several calendars may apply.
    """
    days = np.frombuffer(day_bytes, np.int64)
    unexplained_days = _find_absent_days(days)
    if not MIN_MATCH_COUNT <= unexplained_days.size <= MAX_ABSENT_FRACTION * days.size:
        return ()
    tolerance = MAX_UNEXPLAINED_FRACTION * unexplained_days.size
    closures: dict[str, IntArray] = {}
    for name in _list_calendars():
        calendar_days = _list_holidays(name, int(days[0]), int(days[-1]))
        matches = np.intersect1d(calendar_days, unexplained_days, assume_unique=True)
        mismatch_count = np.intersect1d(calendar_days, days, assume_unique=True).size
        if matches.size < MIN_MATCH_FRACTION * (matches.size + mismatch_count):
            continue
        if not mismatch_count and unexplained_days.size - matches.size <= tolerance:
            return (name,)
        closures[name] = matches
    selected = []
    while closures and unexplained_days.size > tolerance:
        counts = {name: np.isin(closures[name], unexplained_days).sum() for name in closures}
        best = max(counts, key=counts.__getitem__)
        if counts[best] < (
            MIN_MATCH_COUNT if best in PRIMARY_CALENDARS else MIN_SECONDARY_MATCH_COUNT
        ):
            break
        selected.append(best)
        unexplained_days = np.setdiff1d(unexplained_days, closures.pop(best))
    return tuple(selected)


@cache
def _list_calendars() -> tuple[str, ...]:
    supported = holidays.list_supported_financial(include_aliases=False)
    return tuple(dict.fromkeys([*PRIMARY_CALENDARS, *supported]))


def _list_holidays(calendar_name: str, first_day: int, last_day: int) -> IntArray:
    """Return the holidays, as day numbers, of the years from `first_day` to `last_day`."""
    bounds = np.array([first_day, last_day], "datetime64[D]").astype("datetime64[Y]")
    first_year, last_year = (bounds.view(np.int64) + 1970).tolist()
    years = range(first_year, last_year + 1)
    return np.concatenate([_load_holidays(calendar_name, year) for year in years])


@cache
def _load_holidays(calendar_name: str, year: int) -> IntArray:
    if calendar_name == CHRISTMAS_AND_NEW_YEAR:
        return np.array([f"{year:04}-01-01", f"{year:04}-12-25"], "datetime64[D]").view(np.int64)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Years out of range.
        calendar = holidays.financial_holidays(calendar_name, years=year)
    return np.array(sorted(calendar), "datetime64[D]").view(np.int64)
