"""Seasonal volatility factors by time of day and day of week, for a batch of windows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfit.arrays import FloatArray

MAX_CATEGORY_COUNT = 48  # of one calendar feature
MAX_RELATIVE_MAGNITUDE = 5.0  # to the category's typical one, so that one outlier cannot set it
SHRINKAGE_Z_SCORE = 3.0  # an effect of this many standard errors is halved
PRIOR_COUNT = 0.05  # pseudo-observations in each category
MIN_LEAVE_ONE_OUT_FACTOR = 0.5


class CalendarFeatures(NamedTuple):
    """Calendar features of each observed and future row, with shape (..., features, rows)."""

    categories: NDArray[Any]  # the row's category under each feature, such as its weekday
    # Only daily rows have the following two.
    seasonal_lags: NDArray[Any]  # how many rows back the same day of each earlier quarter is
    date_indicators: NDArray[Any]  # whether the row is in late December; whether it starts a month


def estimate_seasonal_factors(
    magnitudes: FloatArray, is_observed: FloatArray, categories: NDArray[Any]
) -> FloatArray:
    """Estimate multiplicative seasonal factors by one pass of backfitting over the features.

    Parameters
    ----------
    magnitudes : ndarray of shape (windows, window_size)
        Absolute moves, ranges or volumes, divided by their local level.
    is_observed : ndarray of shape (windows, window_size)
        1.0 for the rows to use, and 0.0 for the others.
    categories : ndarray of shape (windows, features, rows)
        The category of each row, within the window and after it.

    Returns
    -------
    ndarray of shape (windows, rows)
        Factors with a mean of 1 over each window.
    """
    window_count, window_size = magnitudes.shape
    factors = np.ones((window_count, categories.shape[-1]))
    observed_count = is_observed.sum(axis=1, keepdims=True) + 1e-9
    for feature in np.flatnonzero(np.ptp(categories[..., :window_size], axis=2).any(axis=0)):
        cells = categories[:, feature] + MAX_CATEGORY_COUNT * np.arange(window_count)[:, None]
        window_cells = cells[:, :window_size]
        counts = _sum_by_category(is_observed, window_cells)

        residuals = magnitudes * is_observed / factors[:, :window_size]
        residuals /= residuals.sum(axis=1, keepdims=True) / observed_count + 1e-300
        robust_means = np.square(
            (_sum_by_category(np.sqrt(residuals), window_cells) + 1e-9) / (counts + 1e-9)
        )
        limits = MAX_RELATIVE_MAGNITUDE * np.maximum(robust_means, 1).ravel()[window_cells]
        residuals = np.minimum(residuals, limits)

        overall_mean = residuals.sum(axis=1, keepdims=True) / observed_count + 1e-300
        totals = _sum_by_category(residuals, window_cells) + PRIOR_COUNT * overall_mean
        means = totals / (counts + PRIOR_COUNT)
        relative_errors = residuals / means.ravel()[window_cells] - is_observed
        error_variance = np.square(relative_errors).sum(axis=1, keepdims=True) / observed_count
        effects = np.log(means / overall_mean)
        evidence = np.square(effects) * counts / (error_variance + 0.01) / SHRINKAGE_Z_SCORE**2
        shrinkage = evidence / (1 + evidence)
        factors *= np.exp(effects * shrinkage).ravel()[cells]

        # Leave each row out of its factor, or in-sample residuals would be too small.
        influence = shrinkage * (3 - 2 * shrinkage) / (counts + 1)
        factors[:, :window_size] *= np.maximum(
            1 - influence.ravel()[window_cells] * relative_errors, MIN_LEAVE_ONE_OUT_FACTOR
        )
    return np.asarray(factors / factors[:, :window_size].mean(axis=1, keepdims=True))


def _sum_by_category(values: FloatArray, cells: NDArray[Any]) -> FloatArray:
    """Sum `values` (windows, rows) into (windows, categories), whose flat indices are `cells`."""
    totals = np.bincount(cells.ravel(), values.ravel(), len(values) * MAX_CATEGORY_COUNT)
    return np.asarray(totals.reshape(len(values), MAX_CATEGORY_COUNT), float)
