"""Calendar regressors for the volatility model, computed from past dates only."""

import numpy as np

from mixfit.arrays import BoolArray, DateArray, IntArray
from mixfit.data.calendar import (
    DAY,
    FRIDAY,
    HOUR,
    WEEK,
    compute_day_numbers,
    compute_weekdays,
    infer_sampling_interval,
    to_microseconds,
)
from mixfit.forecasting.seasonality import CalendarFeatures

SEASONAL_LAG_WEEKS = (13, 26, 39, 52, 104)  # Companies report quarterly, on a similar weekday.
YEAR_END_DURATION = np.timedelta64(11, "D")
MAX_SESSION_INDEX = 16  # Later bars of a session are distinguished by time of day only.
MIN_SESSION_BREAK_INTERVALS = 1.5


def build_calendar_features(dates: DateArray) -> CalendarFeatures | None:
    """Return the calendar features of the row after each of `dates`; None for coarser than daily.

    That row's own date is never used, so a backtest knows no more than the evening's forecast.
    """
    interval = infer_sampling_interval(dates)
    if not 0 < interval <= DAY + HOUR:
        return None
    if interval >= DAY - HOUR:
        return _build_daily_features(dates)
    return _build_intraday_features(to_microseconds(dates), interval)


def _build_daily_features(dates: DateArray) -> CalendarFeatures:
    days = compute_day_numbers(to_microseconds(dates))
    weekday_categories = (days % 7).astype(np.uint8)
    seasonal_lags = [_find_row_lags(days, days - 7 * weeks) for weeks in SEASONAL_LAG_WEEKS]
    is_year_end = (dates + YEAR_END_DURATION).astype("datetime64[Y]") > dates
    return CalendarFeatures(
        categories=weekday_categories[None],
        seasonal_lags=np.array(seasonal_lags, np.int32),
        date_indicators=np.array([is_year_end, _detect_month_ends(days)]),
    )


def _detect_month_ends(days: IntArray) -> BoolArray:
    """Return whether the row after each of `days` is due in another month.

    The step to that row is taken to be what it was a week earlier, or else one day.
    """
    week_lags = _find_row_lags(days, days - 7)
    earlier_rows = np.arange(days.size) - week_lags
    steps = np.where(week_lags > 0, np.diff(days, append=days[-1])[earlier_rows], 1)
    months = np.array([days, days + steps]).astype("datetime64[D]").astype("datetime64[M]")
    return np.asarray(months[0] != months[1])


def _build_intraday_features(times: IntArray, interval: int) -> CalendarFeatures:
    row_indices = np.arange(times.size)
    is_session_start = np.diff(times, prepend=times[0]) > MIN_SESSION_BREAK_INTERVALS * interval
    session_numbers = np.cumsum(is_session_start)
    session_starts = np.append(0, np.flatnonzero(is_session_start))
    index_in_session = row_indices - session_starts[session_numbers]

    # A close is expected at the median length of the last three sessions, or as a week earlier.
    lengths = np.append(np.zeros(3, np.int64), np.diff(session_starts))
    expected_lengths = np.median([lengths[:-2], lengths[1:-1], lengths[2:]], axis=0)
    is_expected_close = index_in_session + 1 == expected_lengths[session_numbers]
    week_lags = _find_row_lags(times, times - WEEK)
    was_close = (week_lags > 0) & is_session_start[row_indices - np.maximum(week_lags, 1) + 1]
    is_weekend_close = (is_expected_close | was_close) & (compute_weekdays(times) >= FRIDAY)
    categories = [
        is_expected_close + 2 * was_close + 4 * is_weekend_close,  # Three bits.
        np.minimum(index_in_session, MAX_SESSION_INDEX),
        times % DAY // max(interval, HOUR // 2),
        compute_weekdays(times + interval),
    ]
    no_features = np.zeros((0, times.size), np.int32)
    return CalendarFeatures(np.array(categories, np.uint8), no_features, no_features)


def _find_row_lags(times: IntArray, target_times: IntArray) -> IntArray:
    """Return how many rows before each row its entry of `target_times` is, or 0 if it is absent."""
    rows = times.searchsorted(target_times).clip(0, times.size - 1)
    return np.where(times[rows] == target_times, np.arange(times.size) - rows, 0).clip(0)
