"""Exogenous predictors of volatility, and their point-in-time alignment with a series' rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from mixfit.arrays import DateArray, FloatArray, IntArray
from mixfit.data.calendar import (
    DAY,
    HOUR,
    SECOND,
    SUNDAY,
    WEEK,
    compute_weekdays,
    format_iso_date,
    infer_sampling_interval,
    to_microseconds,
)
from mixfit.errors import ResultWarning

# A level is carried forward for the longer of these, which covers a long weekend.
MAX_LEVEL_AGE = 5 * DAY
MAX_LEVEL_AGE_INTERVALS = 2
MAX_FREQUENCY_RATIO = 1.2  # between two intervals of the same frequency; months differ in length
# The categories of a row under an indicator. News after the close moves the following row.
NO_EVENT = 0
EVENT_ROW = 1
ROW_AFTER_EVENT = 2

type ExogenousKind = Literal["level", "indicator"]


class ExogenousSource(NamedTuple):
    """A predictor as a document records it. The fields have the names of the JSON keys."""

    path: str | None  # absolute; None if it cannot be read again
    column: str
    kind: str
    last_date: str | None = None


class Timestamps(NamedTuple):
    """Wall-clock dates in ascending order, and their offsets from UTC in seconds if known."""

    dates: DateArray
    utc_offsets: IntArray | None = None

    @property
    def interval(self) -> int:
        """The sampling interval in microseconds. A single date counts as a day."""
        return infer_sampling_interval(self.dates) or DAY

    @property
    def is_intraday(self) -> bool:
        return self.interval < DAY - HOUR

    def append_dates(self, dates: DateArray) -> Timestamps:
        """Return these timestamps followed by `dates`, which keep the last UTC offset."""
        offsets = self.utc_offsets
        return Timestamps(
            dates=np.append(self.dates, dates),
            utc_offsets=None if offsets is None else np.pad(offsets, (0, dates.size), mode="edge"),
        )

    def to_comparable_times(self, other: Timestamps) -> IntArray:
        """Return microseconds that compare with those of `other`: whole days, unless intraday."""
        times = to_microseconds(self.dates)
        if not self.is_intraday:
            return times // DAY * DAY
        if self.utc_offsets is not None and other.utc_offsets is not None and other.is_intraday:
            return times - SECOND * self.utc_offsets
        return times

    def compute_bar_ends(self, other: Timestamps) -> IntArray:
        """Return when each bar ends, comparable with `other`. A timestamp is the bar's start."""
        return self.to_comparable_times(other) + (self.interval if self.is_intraday else DAY)


@dataclass(frozen=True, eq=False)
class ExogenousSeries:
    """One dated column of an `--exog` table."""

    label: str  # for messages
    path: str | None
    column: str
    timestamps: Timestamps
    values: FloatArray
    warnings: tuple[ResultWarning, ...] = ()  # from reading its table

    @cached_property
    def kind(self) -> ExogenousKind:
        """An indicator holds only 0 and 1 and is known in advance. A level is known afterward."""
        return "indicator" if np.isin(self.values, (0, 1)).all() else "level"

    @cached_property
    def source(self) -> ExogenousSource:
        return ExogenousSource(
            path=self.path,
            column=self.column,
            kind=self.kind,
            last_date=format_iso_date(self.timestamps.dates[-1]),
        )


def compute_release_times(timestamps: Timestamps, rows: Timestamps) -> IntArray:
    """Return when the level at each of `timestamps` is known, comparable with `rows`.

    Weekly and monthly data is often dated by the start of its period, and is then known at its end.
    """
    ends = timestamps.compute_bar_ends(rows)
    interval = timestamps.interval
    if interval < WEEK or interval < MAX_FREQUENCY_RATIO * rows.interval:
        return ends
    days = timestamps.dates.astype("datetime64[D]")
    if interval == WEEK:
        is_period_start = np.isin(compute_weekdays(to_microseconds(timestamps.dates)), (SUNDAY, 0))
    else:
        is_period_start = days - days.astype("datetime64[M]") < np.timedelta64(4, "D")
    if is_period_start.mean() <= 0.5:
        return ends
    return np.asarray(np.append(ends[1:], ends[-1] + interval) - DAY)


def find_known_levels(predictor: ExogenousSeries, rows: Timestamps) -> IntArray:
    """Return the index of the latest level known at the close of each of `rows`.

    The index is -1 where there is none, or where it is too old to be carried forward.
    """
    release_times = compute_release_times(predictor.timestamps, rows)
    closing_times = rows.compute_bar_ends(predictor.timestamps)
    indices = release_times.searchsorted(closing_times, side="right") - 1
    max_age = max(MAX_LEVEL_AGE, MAX_LEVEL_AGE_INTERVALS * predictor.timestamps.interval)
    return np.where(closing_times - release_times[indices] <= max_age, indices, -1)


def align_levels(predictor: ExogenousSeries, rows: Timestamps) -> FloatArray:
    """Return the level of `predictor` known at the close of each of `rows`, or NaN."""
    indices = find_known_levels(predictor, rows)
    return np.where(indices < 0, np.nan, predictor.values[indices])


def categorize_event_rows(predictor: ExogenousSeries, rows: Timestamps) -> IntArray:
    """Return NO_EVENT, EVENT_ROW or ROW_AFTER_EVENT for each of `rows`.

    An event while the market is closed belongs to the next row. An event without a time of day
    applies to all the intraday rows of its date.
    """
    events = predictor.timestamps
    event_times = events.to_comparable_times(rows)[predictor.values == 1]
    ends = rows.compute_bar_ends(events)
    boundaries = np.append(ends[0] - rows.interval, ends)
    is_event = np.diff(event_times.searchsorted(boundaries)) > 0
    if rows.is_intraday and not events.is_intraday:
        is_event |= np.isin(to_microseconds(rows.dates) // DAY * DAY, event_times)
    categories = np.full(ends.size, NO_EVENT)
    categories[1:][is_event[:-1]] = ROW_AFTER_EVENT
    categories[is_event] = EVENT_ROW
    return categories
