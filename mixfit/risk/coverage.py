"""Backtests of VaR, ES and the probability integral transform (PIT).

Multi-period forecasts overlap, so their breaches are serially correlated. Tests of a count then
use an effective sample size, and the other tests use only non-overlapping forecasts.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import bdtr, betainc, chdtrc, ndtr, ndtri, owens_t

from mixfit.arrays import BoolArray, FloatArray, IntArray

BASEL_WINDOW_SIZE = 250
# Cumulative probabilities of the breach count, from which each Basel zone begins.
YELLOW_ZONE_PROBABILITY = 0.95
RED_ZONE_PROBABILITY = 0.9999
MAX_PIT_BIN_COUNT = 20
MIN_EXPECTED_BIN_SIZE = 10


class CoverageStatistics(NamedTuple):
    """The backtest statistics of VaR and ES at one confidence level."""

    level: float
    breaches: int  # the number of losses beyond VaR
    expected: float  # the expected number
    kupiec_p: float  # unconditional coverage
    christoffersen_p: float  # independence of consecutive breaches
    es_p: float  # Du and Escanciano's test of the number of breaches times their depth
    pinball: float  # the mean quantile loss, in the values' units; lower is better
    zone: str  # Basel's traffic light over all rows: "green", "yellow" or "red"
    zone_250: str  # the same over the latest 250 rows


def evaluate_coverage(
    margins: FloatArray, tail_probabilities: FloatArray, level: float, horizon: int = 1
) -> CoverageStatistics:
    """Backtest a sequence of VaR forecasts.

    Parameters
    ----------
    margins : ndarray of shape (n,)
        The distance of each outcome from its VaR quantile; negative for a breach.
    tail_probabilities : ndarray of shape (n,)
        The forecast probability of a loss worse than each outcome.
    level : float
        The confidence level of VaR.
    horizon : int, default 1
        The number of rows that each forecast spans. Consecutive forecasts begin one row apart.

    Returns
    -------
    CoverageStatistics
    """
    is_breach = margins < 0
    breach_rate = 1 - level
    breach_count = int(is_breach.sum())
    inflation = compute_variance_inflation(breach_rate, horizon)
    effective_breaches = breach_count / inflation
    effective_size = margins.size / inflation
    recent = is_breach[-BASEL_WINDOW_SIZE:]
    kupiec = compute_kupiec_statistic(effective_breaches, effective_size, breach_rate)
    transition_counts = count_transitions(_select_non_overlapping(is_breach, horizon))
    return CoverageStatistics(
        level=level,
        breaches=breach_count,
        expected=margins.size * breach_rate,
        kupiec_p=_compute_chi_squared_p_value(kupiec),
        christoffersen_p=_compute_chi_squared_p_value(
            compute_independence_statistic(transition_counts)
        ),
        es_p=compute_shortfall_p_value(tail_probabilities, breach_rate, inflation),
        pinball=float(np.mean(margins * (breach_rate - is_breach))),
        zone=classify_basel_zone(effective_breaches, effective_size, breach_rate),
        zone_250=classify_basel_zone(
            int(recent.sum()) / inflation, recent.size / inflation, breach_rate
        ),
    )


def compute_variance_inflation(breach_rate: float, horizon: int) -> float:
    """Return how many overlapping forecasts of a random walk equal one independent forecast."""
    correlations = 1 - np.arange(1, horizon) / horizon
    joint_rates = breach_rate - 2 * owens_t(
        ndtri(breach_rate), np.sqrt((1 - correlations) / (1 + correlations))
    )
    covariance_sum = float(np.sum(joint_rates - breach_rate**2))
    return 1 + 2 * covariance_sum / (breach_rate * (1 - breach_rate))


def compute_shortfall_p_value(
    tail_probabilities: FloatArray, breach_rate: float, inflation: float
) -> float:
    """Return the two-sided p-value of Du and Escanciano's unconditional test of ES.

    The statistic is the sum of the breaches' depths in the tail, so it responds to their number
    as well. Under the null hypothesis the number is binomial and each depth is uniform.
    """
    effective_size = max(1, round(tail_probabilities.size / inflation))
    total_depth = float(np.maximum(1 - tail_probabilities / breach_rate, 0).sum()) / inflation
    expected_count = effective_size * breach_rate
    half_width = 8 * math.sqrt(expected_count) + 8
    counts = np.arange(
        max(0, int(expected_count - half_width)),
        min(effective_size, int(expected_count + half_width)) + 1,
    )
    count_probabilities = np.diff(bdtr(counts, effective_size, breach_rate), prepend=0)
    z = (total_depth - counts / 2 + 1e-9) / np.sqrt(counts / 12 + 1e-30)
    lower_tail = count_probabilities @ ndtr(z)
    upper_tail = count_probabilities @ ndtr(-z) if total_depth else 1.0
    return float(min(1.0, 2 * min(lower_tail, upper_tail)))


def bin_percentiles(percentiles: FloatArray, bin_count: int = MAX_PIT_BIN_COUNT) -> IntArray:
    """Return the histogram of `percentiles` over `bin_count` equal bins of [0, 1]."""
    bin_indices = np.minimum(percentiles * bin_count, bin_count - 1).astype(np.int64)
    return np.bincount(bin_indices, minlength=bin_count)


def compute_pit_p_value(percentiles: FloatArray, horizon: int = 1) -> float:
    """Return the p-value of Pearson's test that the non-overlapping `percentiles` are uniform."""
    sample = _select_non_overlapping(percentiles, horizon)
    bin_count = min(MAX_PIT_BIN_COUNT, max(2, sample.size // MIN_EXPECTED_BIN_SIZE))
    counts = bin_percentiles(sample, bin_count)
    return float(chdtrc(bin_count - 1, np.square(counts - counts.mean()).sum() / counts.mean()))


def compute_kupiec_statistic(breach_count: float, sample_size: float, breach_rate: float) -> float:
    """Return the likelihood-ratio statistic for breaches occurring at `breach_rate`."""
    return _compute_likelihood_ratio(
        np.array([breach_count, sample_size - breach_count]),
        sample_size * np.array([breach_rate, 1 - breach_rate]),
    )


def count_transitions(is_breach: BoolArray) -> FloatArray:
    """Return the (2, 2) counts of consecutive pairs in `is_breach`, by previous and next value."""
    pair_codes = 2 * is_breach[:-1] + is_breach[1:]
    return np.bincount(pair_codes, minlength=4).reshape(2, 2).astype(np.float64)


def compute_independence_statistic(transition_counts: FloatArray) -> float:
    """Return Christoffersen's likelihood-ratio statistic for `transition_counts` (2, 2)."""
    marginal_products = np.outer(transition_counts.sum(axis=1), transition_counts.sum(axis=0))
    expected = marginal_products / max(transition_counts.sum(), 1)
    return _compute_likelihood_ratio(transition_counts, expected)


def classify_basel_zone(breach_count: float, sample_size: float, breach_rate: float) -> str:
    """Return Basel's zone. In 250 rows at 99%, up to 4 breaches are green and 10 are red."""
    if not breach_count:  # in a small sample, even zero has a cumulative probability above 95%
        return "green"
    probability = betainc(sample_size - breach_count + 1e-12, breach_count + 1, 1 - breach_rate)
    if probability < YELLOW_ZONE_PROBABILITY:
        return "green"
    return "yellow" if probability < RED_ZONE_PROBABILITY else "red"


def _select_non_overlapping(values: NDArray[Any], horizon: int) -> NDArray[Any]:
    """Return every `horizon`-th of `values`, ending with the last."""
    return values[(values.size - 1) % horizon :: horizon]


def _compute_likelihood_ratio(observed: FloatArray, expected: FloatArray) -> float:
    is_positive = observed > 0
    log_ratios = np.log(observed[is_positive] / expected[is_positive])
    return max(0.0, 2 * float(observed[is_positive] @ log_ratios))


def _compute_chi_squared_p_value(statistic: float) -> float:
    """Return the upper tail of a chi-squared distribution with one degree of freedom."""
    return math.erfc(math.sqrt(statistic / 2))
