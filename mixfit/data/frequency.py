"""Sampling frequency: durations, periods per year, and the dates of future rows."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mixfit.arrays import DateArray, IntArray
from mixfit.data.calendar import (
    DAY,
    EPOCH_WEEKDAY,
    HOUR,
    SATURDAY,
    SECOND,
    WEEK,
    compute_weekdays,
    find_interval_change,
    infer_open_weekdays,
    infer_sampling_interval,
    to_microseconds,
)
from mixfit.data.exchange_holidays import list_future_holidays
from mixfit.errors import MixfitError
from mixfit.limits import TRADING_DAYS_PER_YEAR

DAYS_PER_YEAR = 365.25
# Annual, quarterly, monthly, weekly, trading days, calendar days.
CONVENTIONAL_FREQUENCIES = np.array([1.0, 4.0, 12.0, 52.0, TRADING_DAYS_PER_YEAR, 365.0])
CONVENTION_TOLERANCE = 0.05
MAX_CLOSURE_INTERVALS = 12  # A longer step between two days is missing data.
MIN_DAYS_TO_COUNT_CLOSURES = 100  # Fewer days hold too few weekends and holidays for a rate.
MAX_SAMPLE_ROW_COUNT = 100_000
MAX_SAMPLE_DAY_COUNT = 1_000
SCHEDULE_LOOKBACK = 8 * WEEK
MIN_MONTHLY_INTERVAL = 27 * DAY
MEAN_MONTH = round(30.44 * DAY)
MIN_MONTH_END_OFFSET = np.timedelta64(25, "D")  # From the first of the month.
_MICROSECONDS_PER_UNIT = {
    "s": SECOND,
    "m": 60 * SECOND,
    "min": 60 * SECOND,
    "h": HOUR,
    "d": DAY,
    "w": WEEK,
}
_MONTHS_PER_UNIT = {"mo": 1, "y": 12}


class CalendarDuration(NamedTuple):
    """A length of calendar time. One of the two fields is zero."""

    microseconds: int
    months: int

    @classmethod
    def from_text(cls, text: str, option: str) -> CalendarDuration:
        """Parse `text`, such as "4h", which is the value of the command-line `option`."""
        match = re.fullmatch(
            r"(?P<count>[0-9]{1,4})? ?(?P<unit>s|m|min|h|d|w|mo|y)", text.strip().lower()
        )
        if not match or not (count := int(match["count"] or 1)):
            raise MixfitError(
                f"`{option} {text!r}` is not a length of time: expected one such as 15min, 4h, "
                "30d, 1w, 3mo or 1y.",
                parameter=option.removeprefix("--").replace("-", "_"),
            )
        return cls(
            microseconds=count * _MICROSECONDS_PER_UNIT.get(match["unit"], 0),
            months=count * _MONTHS_PER_UNIT.get(match["unit"], 0),
        )

    @property
    def years(self) -> float:
        return self.months / 12 + self.microseconds / (365 * DAY)

    def add_to_date(self, date: np.datetime64) -> np.datetime64:
        """Return `date` plus this duration, clipped to the end of a shorter month."""
        month = date.astype("datetime64[M]")
        target_month = month + np.timedelta64(self.months, "M")
        following_month = (target_month + np.timedelta64(1, "M")).astype("datetime64[us]")
        month_end = following_month - np.timedelta64(1, "us")
        shifted: np.datetime64 = min(target_month + (date - month), month_end)
        return shifted + np.timedelta64(self.microseconds, "us")

    def compute_bins(self, dates: DateArray) -> IntArray:
        """Return the bin number of each of `dates`, at this bin length. Weeks start on Monday."""
        if self.months:
            return dates.astype("datetime64[M]").view(np.int64) // self.months
        offset = 0 if self.microseconds % WEEK else EPOCH_WEEKDAY * DAY
        return (to_microseconds(dates) + offset) // self.microseconds


def estimate_periods_per_year(dates: DateArray) -> float | None:
    """Return the recent number of rows per year, or the market convention within 5% of it.

    The result is None if `dates` cover fewer than three days, which do not show the trading hours.
    """
    return _estimate_periods_per_year(to_microseconds(dates[-MAX_SAMPLE_ROW_COUNT:]).tobytes())


@lru_cache(maxsize=4)  # the series of one table usually share their dates
def _estimate_periods_per_year(date_bytes: bytes) -> float | None:
    recent_dates = np.frombuffer(date_bytes, "datetime64[us]")
    day_numbers = to_microseconds(recent_dates[find_interval_change(recent_dates) :]) // DAY
    is_day_start = np.diff(day_numbers, prepend=day_numbers[:1] - 1) > 0
    day_starts = np.flatnonzero(is_day_start)[-MAX_SAMPLE_DAY_COUNT:]
    if day_starts.size < 3:
        return None
    days = day_numbers[day_starts]
    steps = np.diff(days)
    interval = np.median(steps)
    is_short = days.size < MIN_DAYS_TO_COUNT_CLOSURES
    if interval == 1 and is_short and np.is_busday(days.view("datetime64[D]")).all():
        days_per_year = TRADING_DAYS_PER_YEAR
    else:
        mean_step = steps[steps <= MAX_CLOSURE_INTERVALS * interval].mean()
        days_per_year = _round_to_convention(float(DAYS_PER_YEAR / mean_step))
    # The first and the last day may be incomplete.
    rows_per_day = float(np.diff(day_starts)[1:].mean())
    return _round_to_convention(days_per_year * rows_per_day)


def _round_to_convention(frequency: float) -> float:
    is_close = np.abs(frequency / CONVENTIONAL_FREQUENCIES - 1) < CONVENTION_TOLERANCE
    return float(CONVENTIONAL_FREQUENCIES[is_close.argmax()]) if is_close.any() else frequency


def predict_future_dates(dates: DateArray, count: int) -> DateArray | None:
    """Predict the dates of the next rows, from the market's weekly schedule and its holidays.

    Parameters
    ----------
    dates : ndarray of datetime64, shape (rows,)
        The dates so far, in ascending order. The exchange is inferred from the days they lack.
    count : int
        The number of future rows.

    Returns
    -------
    ndarray of datetime64, shape (count,), or None
        None if `dates` have no positive sampling interval.
    """
    interval = infer_sampling_interval(dates)
    if interval <= 0:
        return None
    last_date = dates[-1].astype("datetime64[us]")
    if interval >= MIN_MONTHLY_INTERVAL:
        return _predict_monthly_dates(last_date, round(interval / MEAN_MONTH), count)
    if interval <= DAY + HOUR:
        times = to_microseconds(dates[-MAX_SAMPLE_ROW_COUNT:])
        schedule = _infer_weekly_schedule(times[times > times[-1] - SCHEDULE_LOOKBACK], interval)
        if schedule is not None:
            return _predict_scheduled_dates(dates, schedule, count)
    return np.asarray(last_date + np.timedelta64(interval, "us") * np.arange(1, count + 1))


def _predict_monthly_dates(last_date: np.datetime64, month_count: int, count: int) -> DateArray:
    """Return `count` dates, `month_count` months apart, on the same day or at the month's end."""
    month = last_date.astype("datetime64[M]")
    months = month + np.timedelta64(month_count, "M") * np.arange(1, count + 1)
    if last_date - month < MIN_MONTH_END_OFFSET:
        return np.asarray(months + (last_date - month))
    following_months = (months + np.timedelta64(1, "M")).astype("datetime64[us]")
    return np.asarray(following_months - np.timedelta64(1, "D"))


def _predict_scheduled_dates(dates: DateArray, schedule: IntArray, count: int) -> DateArray:
    """Return the next `count` times of the weekly `schedule` after `dates`, without holidays."""
    last_week, last_offset = divmod(int(to_microseconds(dates[-1:])[0]), WEEK)
    first_slot = schedule.searchsorted(last_offset, "right")
    candidate_count = count + schedule.size
    while True:
        weeks, slots = np.divmod(first_slot + np.arange(candidate_count), schedule.size)
        times = (last_week + weeks) * WEEK + schedule[slots]
        days = times // DAY
        times = times[~np.isin(days, list_future_holidays(dates, int(days[-1])))]
        if times.size >= count:
            return np.asarray(times[:count]).view("datetime64[us]")
        candidate_count += 2 * (count - times.size) + schedule.size


def _infer_weekly_schedule(times: IntArray, interval: int) -> IntArray | None:
    """Return the sorted values of `times % WEEK` that have rows, or None for irregular `times`."""
    row_days = times // DAY
    days, row_counts = np.unique(row_days, return_counts=True)
    is_open = infer_open_weekdays(days.view("datetime64[D]"))
    if days[-1] - days[0] < 7:  # Some weekdays may not have occurred yet.
        is_open[:SATURDAY] = True
    open_day_offsets = np.flatnonzero(is_open[compute_weekdays(np.arange(7) * DAY)])
    if interval >= DAY - HOUR:
        return open_day_offsets * DAY + int(times[-1] % DAY)
    if days.size == 1 or np.count_nonzero(np.diff(times) == interval) < times.size / 2:
        return None
    # Each weekday repeats its latest complete session, which follows daylight saving changes.
    past_days = days[:-1]
    schedule = []
    for day_offset in open_day_offsets:
        candidates = np.flatnonzero(past_days % 7 == day_offset)
        if not candidates.size:
            candidates = np.arange(past_days.size)
        is_complete = row_counts[candidates] >= np.median(row_counts[candidates])
        template_day = past_days[candidates[is_complete][-1]]
        schedule.append(day_offset * DAY + np.unique(times[row_days == template_day] % DAY))
    return np.concatenate(schedule)
