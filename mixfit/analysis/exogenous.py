"""Attaches exogenous predictors to prepared data, and names those that are stale or missing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mixfit.arrays import BoolArray
from mixfit.data.calendar import DAY, format_iso_date
from mixfit.data.exogenous import (
    ExogenousSeries,
    Timestamps,
    compute_release_times,
    find_known_levels,
)
from mixfit.data.frequency import predict_future_dates
from mixfit.data.panel import Panel, PreparedData, get_members
from mixfit.data.series import PreparedSeries
from mixfit.errors import MixfitError, ResultWarning, WarningCode

EXOGENOUS_WARNING_CODES = (WarningCode.STALE_EXOG, WarningCode.MISSING_EXOG)
MAX_UNLISTED_INTERVALS = 2  # before the first date of a table that lists only its events


def attach_predictors(
    data: PreparedData,
    predictors: Sequence[ExogenousSeries],
    window: int | None = None,
    horizon: int = 0,
) -> PreparedData:
    """Return `data` with `predictors` in place of those it has, and with their warnings.

    Parameters
    ----------
    data : PreparedSeries or Panel
    predictors : sequence of ExogenousSeries
    window : int, optional
        The number of latest values that are used. By default, all of them.
    horizon : int
        The number of rows that are forecast after the last; 0 for a backtest.
    """
    first = get_members(data)[0]
    if predictors and first.dates is None:
        raise MixfitError(
            f"`--exog` is matched by date, and {first.raw.label} has no dates. Pass "
            "`--date-column`, or values with an index of dates.",
            parameter="exog",
        )
    used_series = first if window is None else first.slice_values(-window)
    warnings = [
        warning
        for predictor in predictors
        for warning in (
            *predictor.warnings,
            *_check_coverage(predictor, used_series.timestamps, horizon),
        )
    ]

    def attach_to_series(series: PreparedSeries) -> PreparedSeries:
        kept = (item for item in series.warnings if item.code not in EXOGENOUS_WARNING_CODES)
        distinct_warnings = tuple(dict.fromkeys([*kept, *warnings]))
        return replace(series, exogenous=tuple(predictors), warnings=distinct_warnings)

    if isinstance(data, Panel):
        return replace(data, members=tuple(map(attach_to_series, data.members)))
    return attach_to_series(data)


def _check_coverage(
    predictor: ExogenousSeries, rows: Timestamps, horizon: int
) -> Iterator[ResultWarning]:
    """Yield the warnings for `predictor` on `rows`, and raise if it covers none of them."""
    is_level = predictor.kind == "level"
    is_missing = (
        find_known_levels(predictor, rows) < 0
        if is_level
        else _find_unscheduled_rows(predictor, rows)
    )
    if is_missing.all():
        first, last = map(format_iso_date, predictor.timestamps.dates[[0, -1]])
        raise MixfitError(
            f"{predictor.label} runs from {first} to {last}, and has no value for the rows from "
            f"{format_iso_date(rows.dates[0])} to {format_iso_date(rows.dates[-1])}. Pass an "
            "`--exog` table that covers them.",
            parameter="exog",
        )
    if is_missing.any():
        first, last = map(format_iso_date, rows.dates[is_missing][[0, -1]])
        yield ResultWarning(
            WarningCode.MISSING_EXOG,
            f"{predictor.label} has no value for {is_missing.sum():,} of {is_missing.size:,} rows, "
            f"between {first} and {last}, which are modeled without it.",
        )
    if not horizon:
        return
    consequence = (
        _describe_stale_level(predictor, rows)
        if is_level
        else _describe_short_schedule(predictor, rows, horizon)
    )
    if consequence:
        yield ResultWarning(WarningCode.STALE_EXOG, f"{predictor.label} {consequence}")


def _find_unscheduled_rows(predictor: ExogenousSeries, rows: Timestamps) -> BoolArray:
    """Return whether each of `rows` is outside the period that the indicator covers."""
    events = predictor.timestamps
    times = events.to_comparable_times(rows)
    row_times = rows.to_comparable_times(events)
    margin = max(events.interval, rows.interval, DAY)
    if predictor.values.all():
        margin *= MAX_UNLISTED_INTERVALS
    return np.asarray((row_times <= times[0] - margin) | (row_times >= times[-1] + margin))


def _describe_stale_level(predictor: ExogenousSeries, rows: Timestamps) -> str | None:
    """Say what the forecast uses, if the level that was due by the last of `rows` is absent."""
    origin = format_iso_date(rows.dates[-1])
    index = find_known_levels(predictor, rows)[-1]
    if index < 0:
        return f"has no recent value on {origin}, so the forecast does not use it. Update it."
    dates, offsets = predictor.timestamps
    known_dates = dates[: index + 1]
    next_date = predict_future_dates(known_dates, 1)
    if next_date is None:
        return None
    known = Timestamps(known_dates, None if offsets is None else offsets[: index + 1])
    expected = known.append_dates(next_date)
    if compute_release_times(expected, rows)[-1] > rows.compute_bar_ends(expected)[-1]:
        return None
    return (
        f"is out of date on {origin}, so the forecast uses its value of "
        f"{format_iso_date(known_dates[-1])}. Update it."
    )


def _describe_short_schedule(
    predictor: ExogenousSeries, rows: Timestamps, horizon: int
) -> str | None:
    """Say what the forecast assumes, if the indicator ends within `horizon` rows after `rows`."""
    future_dates = predict_future_dates(rows.dates, horizon)
    last_date = predictor.timestamps.dates[-1]
    unit = "datetime64[us]" if predictor.timestamps.is_intraday else "datetime64[D]"
    if future_dates is None or last_date.astype(unit) >= future_dates[-1].astype(unit):
        return None
    return (
        f"ends on {format_iso_date(last_date)}, and the forecast on "
        f"{format_iso_date(future_dates[-1])}, so no later event is assumed. Add the coming dates."
    )
