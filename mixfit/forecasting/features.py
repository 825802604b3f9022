"""Builds the volatility filter's regressors from moves, bars, volumes and the calendar."""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray
from mixfit.forecasting import volatility
from mixfit.forecasting.report_dates import build_news_regressors, compute_news_scores
from mixfit.forecasting.seasonality import CalendarFeatures, estimate_seasonal_factors
from mixfit.forecasting.windows import StandardizedWindows

TRANSIENT_RATES = (1 - 0.5 ** (1 / volatility.TRANSIENT_HALF_LIVES))[:, None]
VOLUME_SMOOTHING_RATE = np.array([0.03])
SEASONAL_LEVEL_SMOOTHING_RATE = np.array([0.015])
RELATIVE_VOLUME_BOUNDS = (0.25, 4)
BODY_DISCOUNT = 0.5  # of the move from the open to the close
MIN_RANGE_FRACTION = 0.2  # of a window's rows; with fewer valid ranges, none is used
# Winsorization limits, in mean absolute moves except where noted.
MAX_RAW_RANGE = 30
MAX_CALIBRATION_MAGNITUDE = 6
MAX_LEVEL_MAGNITUDE = 20
MAX_MAGNITUDE_TO_LEVEL_RATIO = 100


class VolatilityFeatures(NamedTuple):
    """The inputs of the volatility regression, for a batch of windows."""

    moves: FloatArray  # (windows, rows), deseasonalized
    seasonal_factors: FloatArray  # (windows, rows + horizon)
    states: FloatArray  # (windows, 13, rows + 1)
    calendar_regressors: FloatArray | None  # (windows, 4, rows + horizon): known in advance
    design: FloatArray  # (windows, p, rows + 1)
    range_fraction: FloatArray  # (windows, 1): of the window's rows whose range is used
    news_scores: FloatArray  # (windows, rows)


def build_volatility_features(windows: StandardizedWindows, horizon: int) -> VolatilityFeatures:
    """Compute the regressors of `windows`, with seasonal factors for `horizon` further rows."""
    moves = windows.moves
    calendar = windows.calendar_features
    size = windows.size
    window_count, row_count = moves.shape
    seasonal_factors = np.ones((window_count, row_count + horizon))
    range_fraction = np.zeros((window_count, 1))

    ranges = windows.ranges
    if ranges is not None:
        has_range = ~np.isnan(ranges[:, :size])
        range_fraction = has_range.mean(axis=1, keepdims=True)
        uses_ranges = range_fraction > MIN_RANGE_FRACTION
        total = np.fmin(ranges[:, :size], MAX_RAW_RANGE).sum(axis=1, where=has_range, keepdims=True)
        ranges = ranges * np.where(uses_ranges, size * range_fraction / (total + 1e-9), np.nan)
        if calendar:
            seasonal_factors = _estimate_seasonality(
                np.nan_to_num(ranges[:, :size]), has_range & uses_ranges, calendar
            )
            ranges = ranges / seasonal_factors[:, :row_count]
    if calendar:
        # Ranges estimate seasonality more precisely than moves, but omit the overnight move.
        magnitudes = np.abs(moves / seasonal_factors[:, :row_count])[:, :size]
        seasonal_factors *= _estimate_seasonality(magnitudes, moves[:, :size] != 0, calendar)
        moves = moves / seasonal_factors[:, :row_count]
    if ranges is not None:
        ranges = _rescale_ranges(ranges, moves[:, :size], has_range, range_fraction)

    gaps = None if windows.gaps is None else windows.gaps / seasonal_factors[:, :row_count]

    log_relative_volumes = np.zeros_like(moves)
    if windows.volumes is not None:
        log_relative_volumes = _compute_log_relative_volumes(windows.volumes, calendar, size)
    states = volatility.compute_states(moves, ranges, log_relative_volumes)
    volume_averages = volatility.compute_ewma(
        log_relative_volumes[:, None].repeat(2, axis=1), TRANSIENT_RATES[:2], 0.0
    )
    surprises = log_relative_volumes - volume_averages[:, 0, :-1]
    news_scores = compute_news_scores(moves, ranges, gaps, surprises, states)
    news = build_news_regressors(news_scores, surprises, windows.seasonal_lags)
    transient = [*np.moveaxis(volume_averages, 1, 0), _compute_gap_losses(gaps, states)]
    transient += news.transient
    scheduled = news.scheduled
    if calendar and scheduled:
        scheduled = [*scheduled, *np.moveaxis(calendar.date_indicators, 1, 0)]

    # Centered, so that a regressor that decays or is not yet known leaves the usual volatility.
    centered = [item - item[:, :size].mean(axis=1, keepdims=True) for item in transient + scheduled]
    design = volatility.build_design_matrix(states, centered)
    calendar_regressors = np.stack(centered[len(transient) :], axis=1) if scheduled else None
    return VolatilityFeatures(
        moves=moves,
        seasonal_factors=seasonal_factors,
        states=states,
        calendar_regressors=calendar_regressors,
        design=design,
        range_fraction=np.where(range_fraction > MIN_RANGE_FRACTION, range_fraction, 0),
        news_scores=news_scores,
    )


def combine_bar_measures(
    changes: FloatArray, ranges: FloatArray, gaps: FloatArray | None
) -> FloatArray:
    """Return a linear Garman-Klass measure of each bar's volatility, in the units of `ranges`.

    The part of a range that the net move from the open explains is discounted. Without `gaps`, the
    bar is taken to open at the previous close.
    """
    known_gaps = np.zeros_like(changes) if gaps is None else np.where(np.isnan(gaps), 0, gaps)
    bodies = np.minimum(np.abs(changes - known_gaps), ranges)
    return np.asarray(ranges - BODY_DISCOUNT * bodies)


def _compute_gap_losses(gaps: FloatArray | None, states: FloatArray) -> FloatArray:
    """Return the EWMA (windows, rows + 1) of the opening losses, relative to the activity."""
    activity = volatility.compute_activity(states)
    if gaps is None:
        return np.zeros_like(activity)
    limits = volatility.JUMP_CAP * states[:, volatility.STATE_LEVEL, :-1]
    losses = np.where(np.isnan(gaps), 0, -gaps).clip(-limits, limits)
    return np.asarray(volatility.compute_ewma(losses, TRANSIENT_RATES[2], 0.0) / activity)


def _rescale_ranges(
    ranges: FloatArray, window_moves: FloatArray, has_range: BoolArray, range_fraction: FloatArray
) -> FloatArray:
    """Scale `ranges` to the mean of the absolute `window_moves`, which impute missing ones."""
    size = window_moves.shape[1]
    magnitudes = np.minimum(np.abs(window_moves), MAX_CALIBRATION_MAGNITUDE)
    nonzero_count = np.count_nonzero(window_moves, axis=1, keepdims=True)
    mean_magnitude = magnitudes.sum(axis=1, keepdims=True) / nonzero_count
    window_ranges = np.fmin(ranges[:, :size], MAX_CALIBRATION_MAGNITUDE)
    range_total = window_ranges.sum(axis=1, where=has_range, keepdims=True)
    return np.asarray(ranges * mean_magnitude * size * range_fraction / (range_total + 1e-9))


def _compute_log_relative_volumes(
    volumes: FloatArray, calendar: CalendarFeatures | None, window_size: int
) -> FloatArray:
    """Return the log of each of `volumes` over its recent average; 0 where it is missing."""
    is_observed = volumes > 0
    volumes = np.where(is_observed, volumes, 0)
    first_quarter = np.s_[:, : window_size // 4]
    observed_count = is_observed[first_quarter].sum(axis=1, keepdims=True)
    initial_mean = volumes[first_quarter].sum(axis=1, keepdims=True) / (observed_count + 1e-9)
    volumes = volumes / np.where(initial_mean > 0, initial_mean, np.inf)
    is_observed &= initial_mean > 0
    if calendar:
        factors = _estimate_seasonality(
            volumes[:, :window_size], is_observed[:, :window_size], calendar
        )
        volumes = volumes / factors[:, : volumes.shape[1]]
    average = volatility.compute_masked_ewma(volumes, is_observed, VOLUME_SMOOTHING_RATE)[:, :-1]
    relative_volumes = np.where(is_observed, volumes / average, 1)
    return np.asarray(np.log(relative_volumes.clip(*RELATIVE_VOLUME_BOUNDS)))


def _estimate_seasonality(
    magnitudes: FloatArray, is_observed: BoolArray, calendar: CalendarFeatures
) -> FloatArray:
    """Return the seasonal factors of `magnitudes`, measured against their slow EWMA."""
    level = volatility.compute_masked_ewma(
        np.minimum(magnitudes, MAX_LEVEL_MAGNITUDE), is_observed, SEASONAL_LEVEL_SMOOTHING_RATE
    )
    ratios = np.minimum(magnitudes / level[:, :-1], MAX_MAGNITUDE_TO_LEVEL_RATIO)
    return estimate_seasonal_factors(ratios, is_observed.astype(float), calendar.categories)
