"""Converts a requested horizon to rows and dates, and a yearly drift to a mean per row."""

import math
from typing import NamedTuple

import numpy as np

from mixfit.arrays import DateArray
from mixfit.data.calendar import (
    DAY,
    HOUR,
    format_iso_date,
    infer_sampling_interval,
    to_microseconds,
)
from mixfit.data.frequency import CalendarDuration, predict_future_dates
from mixfit.data.series import Provenance
from mixfit.errors import MixfitError
from mixfit.forecasting.horizon import MAX_HORIZON, check_horizon
from mixfit.forecasting.trend import detect_persistent_drift
from mixfit.options.forecast import DriftOption, HorizonOption
from mixfit.options.parsers import check_fraction

MAX_DAILY_INTERVAL = DAY + HOUR  # microseconds; allows for a change of clocks
MIN_PERIOD_COUNT = 0.5  # the shape of one row says little about a much shorter time
WHOLE_ROW_TOLERANCE = 0.02  # rows: 30 days count as one month
MAX_BACKTEST_ROUNDING = 0.05  # relative
TYPICAL_ORIGIN_COUNT = 250  # the recent rows from which a backtest's horizon is measured
TRADING_DAYS_PER_YEAR_RANGE = (200, 350)
MIN_INTRADAY_PERIODS_PER_YEAR = 400
PERIOD_NAMES = {1: "year", 4: "quarter", 12: "month", 52: "week", 365: "calendar day"}


class Horizon(NamedTuple):
    """A forecast horizon, which may end partway through its last row."""

    row_count: int
    dates: DateArray | None  # when each row is due
    years: float | None  # set if the horizon was requested in calendar time
    last_row_fraction: float = 1.0
    description: str = ""  # such as "10 calendar days (6 trading days)"

    @property
    def period_count(self) -> float:
        """The length in rows, including the fraction."""
        return self.row_count - 1 + self.last_row_fraction


def resolve_horizon(
    requested: HorizonOption,
    dates: DateArray | None,
    periods_per_year: float | None,
    *,
    allow_fraction: bool = False,
) -> Horizon:
    """Resolve a row count or a calendar time to the rows that follow `dates`.

    Parameters
    ----------
    requested : int or str
        A row count, or a time such as ``"30d"``. A time that ends while the market is closed,
        before the next row, is extended to that row.
    dates : ndarray of datetime64, or None
        The dates of the observed rows. Without them, a time is converted by `periods_per_year`.
    periods_per_year : float or None
        The number of rows in a year.
    allow_fraction : bool, default False
        Whether the caller applies `Horizon.last_row_fraction`. If not, a time that ends between
        two rows is refused.

    Returns
    -------
    Horizon
    """
    if not _is_calendar_time(requested):
        row_count = _parse_row_count(requested)
        return Horizon(
            row_count=row_count,
            dates=None if dates is None else predict_future_dates(dates, row_count),
            years=None,
            description=describe_periods(row_count, periods_per_year),
        )
    span = CalendarDuration.from_text(str(requested), "--horizon")
    period_count = None if dates is None else _count_scheduled_periods(span, dates)
    if period_count is None:
        period_count = span.years * require_periods_per_year(
            periods_per_year, f"`--horizon {requested}`"
        )
        if dates is None and not allow_fraction and _is_trading_daily(periods_per_year):
            period_count = max(round(period_count), 1)  # the count varies with the weekday
    if period_count < MIN_PERIOD_COUNT:
        next_row_span = None if dates is None else _extend_past_closure(span, dates)
        if next_row_span is None:
            raise _build_short_horizon_error(requested, dates)
        span = next_row_span
        period_count = 1
    row_count, fraction = split_period_count(period_count)
    check_horizon(row_count)
    if fraction < 1 and not allow_fraction:
        raise _build_fraction_error(requested, period_count)

    future_dates = None if dates is None else predict_future_dates(dates, row_count)
    if dates is not None and future_dates is not None and fraction < 1:
        future_dates = np.append(future_dates[:-1], span.add_to_date(dates[-1]))
    description = _describe_span(span)
    periods = describe_periods(row_count - 1 + fraction, periods_per_year)
    if periods != description:
        description += f" ({periods})"
    return Horizon(
        row_count=row_count,
        dates=future_dates,
        years=span.years,
        last_row_fraction=fraction,
        description=description,
    )


def count_backtest_rows(
    requested: HorizonOption, dates: DateArray | None, periods_per_year: float | None
) -> int:
    """Return the number of rows that the `requested` horizon usually spans within `dates`."""
    if not _is_calendar_time(requested):
        return _parse_row_count(requested)
    span = CalendarDuration.from_text(str(requested), "--horizon")
    interval = 0 if dates is None else infer_sampling_interval(dates)
    if dates is None or interval <= 0:
        return resolve_horizon(requested, None, periods_per_year).row_count
    duration = int((span.add_to_date(dates[-1]) - dates[-1]) / np.timedelta64(1, "us"))
    if duration < DAY or (span.microseconds and interval > MAX_DAILY_INTERVAL):
        period_count = duration / interval
    elif span.months:
        period_count = span.years * require_periods_per_year(
            periods_per_year, f"`--horizon {requested}`"
        )
        if interval <= MAX_DAILY_INTERVAL:
            period_count = round(period_count)
    else:
        times = to_microseconds(dates)
        # A backtest has no origin within one horizon of the end.
        origin_count = max(int(times.searchsorted(times[-1] - duration, side="right")), 1)
        origins = np.linspace(origin_count // 2, origin_count - 1, TYPICAL_ORIGIN_COUNT, dtype=int)
        row_counts = times.searchsorted(times[origins] + duration, side="right") - 1 - origins
        period_count = math.ceil(np.median(row_counts))
    if period_count < MIN_PERIOD_COUNT:
        raise _build_short_horizon_error(requested, None)
    if abs(round(period_count) / period_count - 1) > MAX_BACKTEST_ROUNDING:
        raise _build_fraction_error(requested, period_count)
    check_horizon(round(period_count))
    return round(period_count)


def split_period_count(period_count: float) -> tuple[int, float]:
    """Return the rows that `period_count` reaches into, and the fraction of the last one."""
    if abs(period_count - round(period_count)) < WHOLE_ROW_TOLERANCE:
        return round(period_count), 1.0
    return math.ceil(period_count), period_count % 1


def describe_periods(period_count: float, periods_per_year: float | None) -> str:
    """Return text such as "6 trading days", in the unit that `periods_per_year` implies."""
    if _is_trading_daily(periods_per_year):
        unit = "trading day"
    elif periods_per_year and periods_per_year >= MIN_INTRADAY_PERIODS_PER_YEAR:
        unit = "bar"
    else:
        unit = PERIOD_NAMES.get(round(periods_per_year or 0), "row")
    return _format_count(period_count, unit)


def require_periods_per_year(periods_per_year: float | None, dependent_option: str) -> float:
    """Return `periods_per_year`, or raise an error that says `dependent_option` needs it."""
    if not periods_per_year:
        raise MixfitError(
            f"{dependent_option} needs to know how long a row is, and no dates show it. "
            "Try `--date-column`.",
            parameter="date_column",
        )
    return periods_per_year


def resolve_drift_per_row(
    drift: DriftOption, horizon: int, sample: Provenance, is_hand_written: bool
) -> float | None:
    """Return the mean change per row for the option `drift`, or None to keep the model's mean.

    Without `drift`, the mean of `sample` is extrapolated over `horizon` rows only if it is
    interest: any other past trend has no predictive value.
    """
    if isinstance(drift, str):  # "fitted"
        return None
    if drift is not None:
        if sample.transform.is_relative:
            check_fraction(drift, "drift")
        return (
            drift / require_periods_per_year(sample.periods_per_year, "`--drift`") if drift else 0.0
        )
    if horizon == 1 or is_hand_written:
        return None
    is_persistent = detect_persistent_drift(
        sample.mean or 0,
        sample.sd or 1,
        sample.n or 0,
        sample.transform.is_relative,
        sample.periods_per_year,
    )
    return None if is_persistent else 0.0


def _is_calendar_time(requested: HorizonOption) -> bool:
    return isinstance(requested, str) and not requested.strip().isdecimal()


def _is_trading_daily(periods_per_year: float | None) -> bool:
    lowest, highest = TRADING_DAYS_PER_YEAR_RANGE
    return lowest < (periods_per_year or 0) < highest


def _parse_row_count(requested: HorizonOption) -> int:
    if not float(requested).is_integer():
        raise MixfitError(
            f"`--horizon {requested}` is not a whole number of rows.", parameter="horizon"
        )
    check_horizon(int(requested))
    return int(requested)


def _count_scheduled_periods(span: CalendarDuration, dates: DateArray) -> float | None:
    """Count the rows due within `span` after `dates`; None if the calendar cannot tell."""
    interval = infer_sampling_interval(dates)
    if interval <= 0 or (span.months and interval > MAX_DAILY_INTERVAL):
        return None
    last_time = int(to_microseconds(dates[-1:])[0])
    end_time = int(to_microseconds(np.array([span.add_to_date(dates[-1])]))[0])
    max_row_count = min((end_time - last_time) // interval + 2, MAX_HORIZON + 1)
    future_dates = predict_future_dates(dates, max_row_count)
    if future_dates is None:
        return None
    times = np.append(last_time, to_microseconds(future_dates))
    whole_count = int(times.searchsorted(end_time, side="right")) - 1
    if whole_count == max_row_count:
        return whole_count
    row_end = int(times[whole_count + 1])
    row_start = int(times[whole_count])
    if interval <= MAX_DAILY_INTERVAL:  # nights, weekends and holidays are not trading time
        row_start = max(row_start, row_end - interval)
    return whole_count + max(end_time - row_start, 0) / (row_end - row_start)


def _extend_past_closure(span: CalendarDuration, dates: DateArray) -> CalendarDuration | None:
    """Return the time to the next row, if `span` falls short of it only because of a closure."""
    next_dates = predict_future_dates(dates, 1)
    interval = infer_sampling_interval(dates)
    if next_dates is None or span.microseconds < MIN_PERIOD_COUNT * interval:
        return None
    microseconds = int((next_dates[0] - dates[-1]) / np.timedelta64(1, "us"))
    return CalendarDuration(microseconds=microseconds, months=0)


def _describe_span(span: CalendarDuration) -> str:
    if span.months % 12:
        return _format_count(span.months, "month")
    if span.months:
        return _format_count(span.months // 12, "year")
    for unit, microseconds in (("calendar day", DAY), ("hour", HOUR), ("minute", HOUR // 60)):
        if span.microseconds % microseconds == 0:
            return _format_count(span.microseconds // microseconds, unit)
    return _format_count(span.microseconds / 1e6, "second")


def _format_count(count: float, unit: str) -> str:
    return f"1 {unit}" if count == 1 else f"{round(count, 2):,g} {unit}s"


def _build_short_horizon_error(requested: HorizonOption, dates: DateArray | None) -> MixfitError:
    next_dates = None if dates is None else predict_future_dates(dates, 1)
    next_row = (
        "" if next_dates is None else f": the next is due on {format_iso_date(next_dates[0])}"
    )
    return MixfitError(
        f"`--horizon {requested}` is shorter than one row{next_row}. Use `--horizon 1` for the "
        "next row, a longer time, or finer rows.",
        parameter="horizon",
    )


def _build_fraction_error(requested: HorizonOption, period_count: float) -> MixfitError:
    return MixfitError(
        f"`--horizon {requested}` is {period_count:.2f} rows, and this analysis needs a whole "
        f"number of rows. Use `--horizon {math.ceil(period_count)}`, or finer rows.",
        parameter="horizon",
    )
