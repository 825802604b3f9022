"""Decides which past trends a forecast may extrapolate: only those that resemble interest."""

import numpy as np
from numpy.typing import ArrayLike

from mixfit.arrays import BoolArray
from mixfit.limits import TRADING_DAYS_PER_YEAR

MIN_DRIFT_T_STATISTIC = 6.0
ACCRUAL_MEAN_TO_SD_RATIO = 0.3  # bull markets stay below this
DETERMINISTIC_MEAN_TO_SD_RATIO = 1.0  # above this, few rows move against the trend
MAX_ANNUAL_INTEREST_RATE = 0.25


def detect_persistent_drift(
    mean: ArrayLike,
    sd: ArrayLike,
    sample_size: int,
    is_relative: bool,
    periods_per_year: float | None,
) -> BoolArray:
    """Return whether each `mean` is a drift that a forecast may extrapolate.

    `mean` and `sd` are per-period moments of `sample_size` changes. If `is_relative`, the changes
    are returns, and `periods_per_year` annualizes `mean` for comparison with an interest rate.
    """
    absolute_mean = np.abs(np.asarray(mean, float))
    mean_to_sd_ratio = absolute_mean / np.maximum(sd, 1e-300)
    if is_relative:
        annual_rate = absolute_mean * (periods_per_year or TRADING_DAYS_PER_YEAR)
        resembles_interest = annual_rate < MAX_ANNUAL_INTEREST_RATE
    else:
        resembles_interest = mean_to_sd_ratio > 2 * ACCRUAL_MEAN_TO_SD_RATIO
    is_significant = mean_to_sd_ratio * sample_size**0.5 > MIN_DRIFT_T_STATISTIC
    is_deterministic = mean_to_sd_ratio > DETERMINISTIC_MEAN_TO_SD_RATIO
    is_accrual = (mean_to_sd_ratio > ACCRUAL_MEAN_TO_SD_RATIO) & resembles_interest
    return np.asarray(is_significant & (is_deterministic | is_accrual))
