"""Filtering of volatility states from the high-low range, which is less noisy than the close.

The range of a row has a gamma distribution with one mean for each state and a common shape. The
constants were chosen on the tuning series of `benchmarks/real_data.py`.
"""

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, normalize_log_weights
from mixfit.distributions.forward_backward import compute_state_probabilities

EM_ITERATIONS = 3
RANGE_TEMPERING = 0.8  # exponent of the likelihood: ranges are autocorrelated within a state
MAX_LOG_LIKELIHOOD_RATIO = 1.8  # of one row, so that a single outlier does not change the state
MIN_RANGE_FRACTION = 0.5  # of the rows of the window
MIN_RELATIVE_GAIN = 0.5  # of the log-likelihood that filtering the changes gains on the window
MIN_LOG_DISPERSION = 1e-6
MIN_STATE_WEIGHT = 1e-12


def filter_states_by_range(
    log_densities: FloatArray, transition: FloatArray, ranges: FloatArray, window: int
) -> FloatArray | None:
    """Return state probabilities that are filtered from `ranges`.

    Parameters
    ----------
    log_densities : ndarray of shape (k, n)
        The log density of each row's change in each state. It serves for rows without a range.
    transition : ndarray of shape (k, k)
        The row-stochastic transition matrix.
    ranges : ndarray of shape (n,)
        The positive range of each row, or NaN.
    window : int
        The number of leading rows on which the distribution of the range is estimated.

    Returns
    -------
    ndarray of shape (k, n), or None
        None if the window's ranges are mostly missing, or predict its changes poorly.
    """
    has_range = np.isfinite(ranges)
    if has_range[:window].mean() < MIN_RANGE_FRACTION:
        return None
    window_densities = log_densities[:, :window]
    evidence = log_densities
    for _ in range(EM_ITERATIONS + 1):
        smoothed = compute_state_probabilities(evidence[:, :window], transition, smoothed=True)
        range_evidence = _compute_range_evidence(ranges, has_range, smoothed)
        evidence = np.where(has_range, range_evidence, log_densities)
    filtered = compute_state_probabilities(evidence, transition)

    change_filtered = compute_state_probabilities(window_densities, transition)
    occupancy = np.broadcast_to(change_filtered.mean(axis=1, keepdims=True), window_densities.shape)
    static_score, change_score, range_score = (
        _sum_predictive_log_densities(window_densities, transition, probabilities)
        for probabilities in (occupancy, change_filtered, filtered[:, :window])
    )
    if range_score - static_score < MIN_RELATIVE_GAIN * (change_score - static_score):
        return None
    return filtered


def _compute_range_evidence(
    ranges: FloatArray, has_range: BoolArray, smoothed: FloatArray
) -> FloatArray:
    """Fit the rows that `smoothed` (k, window) covers, and return (k, n) log-likelihood ratios."""
    (fitted_rows,) = np.nonzero(has_range[: smoothed.shape[1]])
    weights = smoothed[:, fitted_rows] + MIN_STATE_WEIGHT
    state_weights = weights.sum(axis=1)
    means = weights @ ranges[fitted_rows] / state_weights
    mean_log_range = np.log(ranges[fitted_rows]).mean()
    dispersion = state_weights @ np.log(means) / state_weights.sum() - mean_log_range
    dispersion = max(dispersion, MIN_LOG_DISPERSION)
    # The closed-form approximation of the maximum-likelihood shape, accurate to 1.5%.
    shape = (3 - dispersion + np.sqrt((dispersion - 3) ** 2 + 24 * dispersion)) / (12 * dispersion)
    evidence = -RANGE_TEMPERING * shape * (ranges / means[:, None] + np.log(means)[:, None])
    # Saturating the ratios together keeps the order of more than two states.
    evidence -= evidence.max(axis=0)
    limit = MAX_LOG_LIKELIHOOD_RATIO * (len(means) - 1)
    return np.asarray(evidence * limit / np.maximum(-evidence.min(axis=0), limit))


def _sum_predictive_log_densities(
    log_densities: FloatArray, transition: FloatArray, filtered: FloatArray
) -> float:
    """Return the log-likelihood of each row but the first, given `filtered` at the row before."""
    log_joint = log_densities[:, 1:] + np.log(transition.T @ filtered[:, :-1])
    return float(normalize_log_weights(log_joint).sum())
