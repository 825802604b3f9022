"""The Diebold-Mariano test of whether two forecasters have the same expected log score."""

import math
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray

SIGNIFICANCE_LEVEL = 0.05
MIN_HORIZONS_PER_TEST = 10  # non-overlapping forecasts; with fewer, the variance is not estimable
MIN_RELATIVE_STANDARD_ERROR = 1e-12  # of the scores; below it, their differences are rounding


class DieboldMarianoTest(NamedTuple):
    """A two-sided test. The last three fields are None if the variance cannot be estimated."""

    difference: float  # the mean score minus that of the reference
    lag_count: int  # of the Newey-West estimator
    standard_error: float | None = None
    statistic: float | None = None
    p_value: float | None = None

    @property
    def is_significant(self) -> bool:
        return self.p_value is not None and self.p_value < SIGNIFICANCE_LEVEL


def compute_diebold_mariano(
    scores: FloatArray, reference_scores: FloatArray, horizon: int = 1
) -> DieboldMarianoTest:
    """Test whether `scores` and `reference_scores` have the same mean.

    The standard error is heteroskedasticity and autocorrelation consistent (HAC).

    Parameters
    ----------
    scores, reference_scores : ndarray of shape (n,)
        The log scores of two forecasters on the same outcomes, in time order.
    horizon : int, default 1
        The number of rows that each forecast spans. Consecutive forecasts begin one row apart.

    Returns
    -------
    DieboldMarianoTest
    """
    differences = scores - reference_scores
    size = differences.size
    mean = float(differences.mean())
    lag_count = choose_lag_count(size, horizon)
    if size < MIN_HORIZONS_PER_TEST * horizon:
        return DieboldMarianoTest(difference=mean, lag_count=lag_count)
    standard_error = estimate_hac_standard_error(differences - mean, lag_count)
    if not standard_error > MIN_RELATIVE_STANDARD_ERROR * abs(reference_scores).mean():
        return DieboldMarianoTest(difference=mean, lag_count=lag_count)
    statistic = mean / standard_error
    return DieboldMarianoTest(
        difference=mean,
        lag_count=lag_count,
        standard_error=standard_error,
        statistic=statistic,
        p_value=compute_normal_p_value(statistic),
    )


def choose_lag_count(size: int, horizon: int = 1) -> int:
    """Return Newey and West's lag count for `size` values, plus two for each row of overlap."""
    return min(int(4 * (size / 100) ** (2 / 9)) + 2 * (horizon - 1), size - 1)


def estimate_hac_standard_error(residuals: FloatArray, lag_count: int) -> float:
    """Return the Newey-West standard error of the mean of `residuals`, with a Bartlett kernel."""
    # The kernel-weighted sum of autocovariances equals the sum of squares of moving sums.
    width = lag_count + 1
    cumulative = np.pad(residuals, (width, lag_count))
    np.cumsum(cumulative, out=cumulative)
    moving_sums = cumulative[width:] - cumulative[:-width]
    return math.sqrt(moving_sums @ moving_sums / width) / residuals.size


def compute_normal_p_value(statistic: float) -> float:
    """Return the two-sided p-value of a standard normal `statistic`."""
    return math.erfc(abs(statistic) / math.sqrt(2))
