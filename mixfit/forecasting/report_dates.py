"""Regressors for periodic news, such as earnings reports, inferred from a series' own bars.

A report leaves an opening gap, a wide range and a burst of volume, and tends to recur on the same
weekday of later quarters. One such day says little, but several at the seasonal lags mark a
schedule. The constants were tuned on the tuning stocks of `python -m benchmarks range_models`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfit.arrays import FloatArray
from mixfit.forecasting import volatility

# The logistic model of a row's news score. Its inputs are logs of ratios to their recent sizes.
NEWS_INTERCEPT = -2.3
GAP_SLOPE = 0.9
RANGE_SLOPE = 2.2
VOLUME_SLOPE = 1.3
GAP_RATIO_BOUNDS = (0.3, 6)
RANGE_RATIO_BOUNDS = (0.5, 4)
TYPICAL_GAP_FRACTION = 0.5  # of a move; imputes a missing gap
TYPICAL_NEWS_SCORE = 0.08  # imputes the score of a row that is not observed
LAG_WEIGHTS = np.array([1.0, 1, 1, 2, 1])  # a report is likeliest to recur after a year
RECENT_NEWS_RATE = np.array([0.16])


class NewsRegressors(NamedTuple):
    """Regressors in the order of `volatility.COEFFICIENT_NAMES`."""

    transient: list[FloatArray]  # each (windows, rows + 1): known only on the row before
    scheduled: list[FloatArray]  # each (windows, rows + horizon): known a quarter in advance


def compute_news_scores(
    moves: FloatArray,
    ranges: FloatArray | None,
    gaps: FloatArray | None,
    volume_surprises: FloatArray,
    states: FloatArray,
) -> FloatArray:
    """Return how much each row (windows, rows) looks like a day of company news, from 0 to 1."""
    states = states[..., :-1]
    activity = volatility.compute_activity(states)
    move_ratios = np.abs(moves) / activity
    range_ratios = (move_ratios + 1) / 2
    gap_ratios = TYPICAL_GAP_FRACTION * move_ratios
    if ranges is not None:
        observed = ranges / states[:, volatility.STATE_MEDIUM_RANGE]
        range_ratios = np.where(np.isnan(ranges), range_ratios, observed)
    if gaps is not None:
        observed = np.abs(gaps) / activity
        gap_ratios = np.where(np.isnan(gaps), gap_ratios, observed)
    log_odds = (
        NEWS_INTERCEPT
        + GAP_SLOPE * np.log(gap_ratios.clip(*GAP_RATIO_BOUNDS))
        + RANGE_SLOPE * np.log(range_ratios.clip(*RANGE_RATIO_BOUNDS))
        + VOLUME_SLOPE * volume_surprises
    )
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def build_news_regressors(
    news_scores: FloatArray, volume_surprises: FloatArray, lags: NDArray[Any] | None
) -> NewsRegressors:
    """Build the regressors from `news_scores` (windows, rows), and the `lags` of daily rows.

    A report is due where the scores at the lags (windows, 5, rows + horizon) are high. It is less
    likely if there was news in the last days, and more likely if the volume has just risen.
    """
    recent_news = volatility.compute_ewma(news_scores, RECENT_NEWS_RATE, TYPICAL_NEWS_SCORE)
    transient = [_lag_one_row(news_scores), recent_news]
    if lags is None:
        return NewsRegressors(transient=transient, scheduled=[])
    due = sum_at_seasonal_lags(news_scores, lags, TYPICAL_NEWS_SCORE)
    next_due = due[:, : news_scores.shape[1] + 1]
    transient += [next_due * recent_news, next_due * _lag_one_row(volume_surprises)]
    return NewsRegressors(transient=transient, scheduled=[due, due * due])


def sum_at_seasonal_lags(values: FloatArray, lags: NDArray[Any], default: float) -> FloatArray:
    """Return the weighted sum of `values` (windows, rows) at the `lags` (windows, 5, n) of n rows.

    `default` replaces a value that is not observed.
    """
    window_count, row_count = values.shape
    lagged_rows = np.arange(lags.shape[-1]) - lags
    is_observed = (lags > 1) & (lagged_rows >= 0) & (lagged_rows < row_count)
    lagged_rows += row_count * np.arange(window_count)[:, None, None]
    lagged_values = values.take(lagged_rows, mode="clip")
    return np.asarray(LAG_WEIGHTS @ np.where(is_observed, lagged_values, default))


def _lag_one_row(values: FloatArray) -> FloatArray:
    return np.hstack([np.zeros((len(values), 1)), values])
