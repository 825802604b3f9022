"""Corrections that apply to the rows after the first in a multi-period forecast.

The volatility filter is fitted to one-row forecasts, with priors that come mostly from stocks.
Iterating it unchanged ignores serial correlation, and gives every market the downside tail of a
stock. The constants were chosen on the 10-day backtests of `python -m benchmarks forecasting`.
"""

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.forecasting.volatility import LEVERAGE_INDICES

MIN_BLOCKS = 20  # non-overlapping sums in a window, which limits the variance ratio's lag
MAX_MOVE = 10.0  # in mean absolute moves; one outlier must not decide the variance ratio
# The normal prior of the log variance ratio. Liquid markets mean-revert slightly.
LOG_RATIO_PRIOR_MEAN = -0.05
LOG_RATIO_PRIOR_VARIANCE = 0.002
SIGNIFICANT_Z_SCORE = 2.5  # beyond this, the variance ratio is taken nearly at face value
MIN_MARGINAL_VARIANCE = 1e-3  # that a later row adds to the total, relative to the first row

# Leverage is the sum of the coefficients of recent losses. It is about 0.3 in stocks, 0.1 in
# currencies and below zero in coins, where gains raise the volatility.
NON_EQUITY_LEVERAGE = 0.1
EQUITY_LEVERAGE = 0.25
INVERSE_LEVERAGE_THRESHOLDS = (0.05, 0.15)  # at each of LOG_VOLATILITY_SDS
INVERSE_LEVERAGE_GAIN = 2.5  # undoes the shrinkage toward the leverage of stocks
LOG_VOLATILITY_SDS = (0.27, 0.36)  # typical of currencies, and of coins
NON_EQUITY_JUMP_SCALES = (0.6, 1.25)


def estimate_marginal_scale(moves: FloatArray, horizon: int) -> FloatArray:
    """Estimate the sd that each later row adds to a total, relative to uncorrelated rows.

    This is the Lo-MacKinlay variance ratio at lag `horizon`, shrunk toward its prior according to
    a heteroskedasticity-robust standard error. It is well below 1 for a hedge across different
    closing hours or with a stationary tracking error, and above 1 for smoothed prices.

    Parameters
    ----------
    moves : ndarray of shape (windows, rows)
        Changes in units of their mean absolute size.
    horizon : int
        The number of rows in the total.

    Returns
    -------
    ndarray of shape (windows, 1)
    """
    window_count, row_count = moves.shape
    lag = min(horizon, row_count // MIN_BLOCKS)
    if lag < 2:
        return np.ones((window_count, 1))
    residuals = (moves - np.median(moves, axis=1, keepdims=True)).clip(-MAX_MOVE, MAX_MOVE)
    residuals -= residuals.mean(axis=1, keepdims=True)
    squares = np.square(residuals)
    variance = squares.mean(axis=1) + 1e-150
    cumulative = np.cumsum(residuals, axis=1)
    sum_variance = np.square(cumulative[:, lag:] - cumulative[:, :-lag]).mean(axis=1)
    log_ratio = np.log(sum_variance / (lag * variance * (1 - lag / row_count)) + 1e-12)

    clustering = np.maximum((squares[:, 2:] * squares[:, :-2]).mean(axis=1) / variance**2, 1)
    sampling_variance = clustering * 2 * (2 * lag - 1) * (lag - 1) / (3 * lag * row_count)
    squared_z_score = log_ratio**2 / sampling_variance + 1e-12
    weight = np.maximum(
        LOG_RATIO_PRIOR_VARIANCE / (LOG_RATIO_PRIOR_VARIANCE + sampling_variance),
        1 - (SIGNIFICANT_Z_SCORE**2 / squared_z_score) ** 2,
    )
    prior_mean = LOG_RATIO_PRIOR_MEAN * (1 - 1 / lag)
    variance_ratio = np.exp(weight * log_ratio + (1 - weight) * prior_mean)
    marginal_variance = (lag * variance_ratio - 1) / (lag - 1)
    return np.asarray(np.sqrt(np.maximum(marginal_variance, MIN_MARGINAL_VARIANCE)))[:, None]


def compute_jump_scale(coefficients: FloatArray, scales: FloatArray) -> FloatArray:
    """Return the multiplier (windows, 1) of the widest innovation component's sd.

    It is 1 where `coefficients` show the leverage of a stock. Elsewhere it follows the dispersion
    of the window's volatility `scales` (windows, rows): multi-day totals have lighter tails than
    independent jumps would give them in currencies, and heavier ones in coins.
    """
    equity_weight = np.interp(
        _compute_leverage(coefficients), [NON_EQUITY_LEVERAGE, EQUITY_LEVERAGE], [0.0, 1.0]
    )
    non_equity_scale = _interpolate_by_dispersion(scales, NON_EQUITY_JUMP_SCALES)
    return np.asarray(equity_weight + (1 - equity_weight) * non_equity_scale)


def compute_inverse_leverage(coefficients: FloatArray, scales: FloatArray) -> FloatArray:
    """Return the addition (windows, 1) to the coefficient of simulated losses; at most zero."""
    threshold = _interpolate_by_dispersion(scales, INVERSE_LEVERAGE_THRESHOLDS)
    shortfall = np.minimum(_compute_leverage(coefficients) - threshold, 0)
    return np.asarray(INVERSE_LEVERAGE_GAIN * shortfall)


def _interpolate_by_dispersion(scales: FloatArray, values: tuple[float, float]) -> FloatArray:
    """Interpolate (windows, 1) between the `values` of currencies and coins, by `scales`."""
    return np.interp(np.log(scales).std(axis=1, keepdims=True), LOG_VOLATILITY_SDS, values)


def _compute_leverage(coefficients: FloatArray) -> FloatArray:
    return np.asarray(coefficients[:, LEVERAGE_INDICES].sum(axis=1, keepdims=True))
