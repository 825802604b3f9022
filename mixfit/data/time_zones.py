"""Recovery of trading dates from local midnights that were saved in another time zone."""

import numpy as np

from mixfit.arrays import DateArray, IntArray
from mixfit.data.calendar import (
    DAY,
    FRIDAY,
    HOUR,
    SATURDAY,
    SECOND,
    SUNDAY,
    compute_weekdays,
    infer_sampling_interval,
    to_microseconds,
)

MIN_ROW_COUNT = 5
SAMPLE_ROW_COUNT = 1_000
OFFSET_RESOLUTION = HOUR // 4  # Every UTC offset in use is a multiple of 15 minutes.
MAX_TIME_OF_DAY_COUNT = 3  # Two zones may switch to daylight saving time on different dates.
EARLIEST_MIDNIGHT_IN_UTC = 11 * HOUR  # New Zealand in summer.
# Exchanges in these zones trade from Sunday to Thursday.
MIN_MIDDLE_EAST_OFFSET_SECONDS = 2 * 3_600
MAX_MIDDLE_EAST_OFFSET_SECONDS = 4 * 3_600
# UTC times of day, in hours, of local midnights that no major market uses for its close.
MIDNIGHT_HOURS_IN_UTC = (
    frozenset({22.0, 23.0, 0.0}),  # Western and central Europe
    frozenset({18.5}),  # India
    frozenset({15.0}),  # Japan and Korea
    frozenset({13.0, 14.0}),  # Eastern Australia
)


def infer_trading_dates(dates: DateArray, utc_offsets: IntArray | None) -> DateArray | None:
    """Return the trading dates of daily or coarser rows that are stamped on the previous day.

    Midnight on Monday in Berlin is 23:00 on Sunday in UTC. Such rows are recognized by a week that
    runs from Sunday to Thursday, or by a UTC time of day that is typical of a local midnight.

    Parameters
    ----------
    dates : ndarray of datetime64, shape (rows,)
        Wall-clock times in ascending order. The last may be an intraday quote.
    utc_offsets : ndarray of int, shape (rows,), or None
        Seconds east of UTC, if the source states them.

    Returns
    -------
    ndarray of datetime64, shape (rows,), or None
        None if `dates` already fall on their trading dates.
    """
    if dates.size < MIN_ROW_COUNT or infer_sampling_interval(dates) < DAY - HOUR:
        return None
    sample = slice(-SAMPLE_ROW_COUNT, -1)
    sample_offsets = None if utc_offsets is None else utc_offsets[sample]
    if not _is_previous_day_stamp(to_microseconds(dates[sample]), sample_offsets):
        return None
    times = to_microseconds(dates)
    shifts = -times % DAY
    if shifts[-1] % OFFSET_RESOLUTION or abs(shifts[-1] - shifts[-2]) > HOUR:
        shifts[-1] = shifts[-2]  # An intraday quote keeps its local time of day.
    return (times + shifts).view("datetime64[us]")


def _is_previous_day_stamp(times: IntArray, utc_offsets: IntArray | None) -> bool:
    """Return whether `times`, in microseconds, are local midnights seen from a zone to the west."""
    times_of_day = times % DAY
    if not times_of_day.any() or (times_of_day % OFFSET_RESOLUTION).any():
        return False
    distinct_times = set(times_of_day.tolist())
    if len(distinct_times) > MAX_TIME_OF_DAY_COUNT:
        return False
    earliest_time = min(distinct_times - {0})
    weekday_counts = np.bincount(compute_weekdays(times[times_of_day > 0]), minlength=7)
    is_utc = utc_offsets is not None and not utc_offsets.any()
    if weekday_counts[SUNDAY] and not weekday_counts[FRIDAY]:
        if utc_offsets is None or is_utc:
            return bool(earliest_time >= EARLIEST_MIDNIGHT_IN_UTC)
        return bool(
            utc_offsets.min() < MIN_MIDDLE_EAST_OFFSET_SECONDS
            or utc_offsets.max() > MAX_MIDDLE_EAST_OFFSET_SECONDS
        )
    if not is_utc or (weekday_counts[FRIDAY] and not weekday_counts[SATURDAY:].any()):
        return False
    hours = {time / HOUR for time in distinct_times}
    return any(hours <= midnight_hours for midnight_hours in MIDNIGHT_HOURS_IN_UTC)


def to_instants(dates: DateArray, utc_offsets: IntArray | None) -> IntArray:
    """Return microseconds since the epoch in UTC; without `utc_offsets`, on the wall clock."""
    if utc_offsets is None:
        return to_microseconds(dates)
    return to_microseconds(dates) - utc_offsets.astype(np.int64) * SECOND
