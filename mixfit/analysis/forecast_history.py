"""Converts a prepared series to the input of the default forecaster."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from mixfit.arrays import DateArray, FloatArray
from mixfit.data.bars import compute_opening_gaps, compute_ranges, resample_rows
from mixfit.data.calendar import DAY, to_microseconds
from mixfit.data.calendar_features import build_calendar_features
from mixfit.data.frequency import predict_future_dates
from mixfit.data.series import PreparedSeries
from mixfit.data.transforms import get_input_return_type
from mixfit.forecasting.features import combine_bar_measures
from mixfit.forecasting.seasonality import CalendarFeatures
from mixfit.forecasting.windows import History
lazy from mixfit.data.exogenous import align_levels, categorize_event_rows

CALENDAR_LOOKBACK_ROWS = 11_000  # that calendar features can refer back to: a week of minutes
CALENDAR_CACHE_SIZE = 8


def build_history(
    series: PreparedSeries,
    horizon: int,
    close_only: bool,
    window: int | None = None,
    calendar_features: CalendarFeatures | None = None,
) -> History:
    """Return the values, bars, calendar features and exogenous levels of `series`.

    The calendar features extend `horizon` rows past the values, unless they are supplied. With
    `window`, only the rows that a window of that size needs are included.
    """
    if window is not None:
        series = series.slice_values(-window - CALENDAR_LOOKBACK_ROWS)
    if calendar_features is None:
        calendar_features = _add_event_categories(
            _get_calendar_features(series.dates, horizon, window), series, horizon
        )
    levels = [
        align_levels(predictor, series.timestamps)
        for predictor in series.exogenous
        if predictor.kind == "level"
    ]
    history = History(
        values=series.values,
        calendar_features=calendar_features,
        levels=np.array(levels) if levels else None,
    )
    if close_only:
        return history

    def align_with_values(column: FloatArray | None) -> FloatArray | None:
        return None if column is None or not (column > 0).any() else column[series.row_selector]

    is_relative = series.transform.is_relative
    ranges = align_with_values(compute_ranges(series.rows, is_relative))
    gaps = compute_opening_gaps(series.rows, is_relative)
    if gaps is not None:
        gaps = gaps[series.row_selector]
    if ranges is not None:
        changes = np.log1p(series.values) if series.transform.is_compounding else series.values
        ranges = combine_bar_measures(changes, ranges, gaps)
    return history._replace(
        ranges=ranges, volumes=align_with_values(series.rows.volumes), gaps=gaps
    )


def aggregate_to_daily(series: PreparedSeries) -> PreparedSeries:
    """Return the daily totals of an intraday `series` of changes, with daily bars behind them.

    The values are summed, and not recomputed from prices, so that an excluded change stays out.
    """
    assert series.dates is not None
    rows = resample_rows(
        series.rows, "1d", get_input_return_type(series.settings), series.raw.label
    )
    assert rows.dates is not None
    day_indices = (to_microseconds(rows.dates) // DAY).searchsorted(
        to_microseconds(series.dates) // DAY
    )
    compounds = series.transform.is_compounding
    totals = np.bincount(day_indices, np.log1p(series.values) if compounds else series.values)
    positions = np.unique(day_indices[day_indices >= series.transform.lag])
    return PreparedSeries(
        raw=series.raw,
        settings=replace(series.settings, resample="1d"),
        column=series.column,
        rows=rows,
        values=np.expm1(totals[positions]) if compounds else totals[positions],
        warnings=series.warnings,
        row_indices=positions,
        exogenous=series.exogenous,
    )


def _get_calendar_features(
    dates: DateArray | None, horizon: int, window: int | None
) -> CalendarFeatures | None:
    """Return the features of `dates`. A forecast's are cached, since many series share dates."""
    if dates is None or dates.size < 3:
        return None
    if window is None:
        return _build_calendar_features(dates, horizon)
    return _build_cached_calendar_features(dates.tobytes(), dates.dtype.str, horizon)


@lru_cache(maxsize=CALENDAR_CACHE_SIZE)
def _build_cached_calendar_features(
    date_bytes: bytes, dtype: str, horizon: int
) -> CalendarFeatures | None:
    return _build_calendar_features(np.frombuffer(date_bytes, dtype), horizon)


def _build_calendar_features(dates: DateArray, horizon: int) -> CalendarFeatures | None:
    """Return features for each value and future row, each computed from the preceding date."""
    future_dates = predict_future_dates(dates, horizon - 1) if horizon > 1 else None
    features = build_calendar_features(
        dates if future_dates is None else np.append(dates, future_dates)
    )
    if features is None:
        return None
    return CalendarFeatures._make(np.hstack([feature[:, :1], feature]) for feature in features)


def _add_event_categories(
    features: CalendarFeatures | None, series: PreparedSeries, horizon: int
) -> CalendarFeatures | None:
    """Add each exogenous indicator of `series` to `features`, so that it gets seasonal factors."""
    indicators = [predictor for predictor in series.exogenous if predictor.kind == "indicator"]
    if not indicators:
        return features
    rows = series.timestamps
    future_dates = predict_future_dates(rows.dates, horizon)
    if future_dates is None:
        return features
    rows = rows.append_dates(future_dates)
    categories = np.array([categorize_event_rows(item, rows) for item in indicators], np.uint8)
    if features is None:
        no_features = np.zeros((0, rows.dates.size), np.int32)
        return CalendarFeatures(categories, no_features, no_features)
    return features._replace(categories=np.vstack([features.categories, categories]))
