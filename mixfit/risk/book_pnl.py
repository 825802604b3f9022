"""The distribution of a book's P&L, given that of its log return."""

from collections.abc import Sequence

import numpy as np
lazy from scipy.special import ndtr, ndtri

from mixfit.arrays import FloatArray
from mixfit.distributions.families import LOG_SQRT_2PI
from mixfit.distributions.mixture import Mixture

MATCHED_NORMAL_SCORES = np.linspace(-3.3, 3.3, 23)
REPORTED_QUANTILE_WEIGHT = 30.0
MIN_ADJUSTED_WEIGHT = 1e-3  # lighter components lie beyond the matched quantiles
MAX_LOG_RETURN = 40.0
MAX_ITERATIONS = 30
NORMAL_SCORE_TOLERANCE = 1e-3
INITIAL_DAMPING = 1e-3
DAMPING_FACTOR = 5.0


def approximate_simple_return(log_return: Mixture, reported_quantiles: Sequence[float]) -> Mixture:
    """Return a normal mixture that approximates expm1 of `log_return`, with the same weights.

    Levenberg-Marquardt adjusts the linearized components until the two CDFs agree on the probit
    scale, most closely at the log returns in `reported_quantiles`.
    """
    weights = log_return.weights
    adjusted_weights = np.where(weights < MIN_ADJUSTED_WEIGHT, 0.0, weights)
    log_points = np.append(log_return.quantile(ndtr(MATCHED_NORMAL_SCORES)), reported_quantiles)
    target_scores = ndtri(log_return.cdf(log_points))
    points = np.expm1(np.minimum(log_points, MAX_LOG_RETURN))[:, None]
    point_weights = np.ones(log_points.size)
    point_weights[MATCHED_NORMAL_SCORES.size :] = REPORTED_QUANTILE_WEIGHT

    def compute_residuals(means: FloatArray, sds: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the residuals, and their Jacobian by the means (in sds) and the log sds."""
        z = (points - means) / sds
        scores = ndtri((ndtr(z) @ weights).clip(1e-15, 1 - 1e-15))
        densities = adjusted_weights * np.exp(-0.5 * z**2 - LOG_SQRT_2PI)
        slopes = point_weights * np.exp(0.5 * scores**2 + LOG_SQRT_2PI)
        jacobian = -slopes[:, None] * np.hstack([densities, densities * z])
        return point_weights * (scores - target_scores), jacobian

    means = np.expm1(np.minimum(log_return.means, MAX_LOG_RETURN))
    sds = (1 + means) * log_return.sds + np.finfo(float).tiny
    residuals, jacobian = compute_residuals(means, sds)
    damping = INITIAL_DAMPING
    for _ in range(MAX_ITERATIONS):
        if np.abs(residuals).max() < NORMAL_SCORE_TOLERANCE:
            break
        hessian = jacobian.T @ jacobian + damping * np.eye(2 * weights.size)
        step = -np.linalg.solve(hessian, jacobian.T @ residuals)
        mean_steps, log_sd_steps = np.split(step / max(1, np.abs(step).max()), 2)
        trial_means = means + sds * mean_steps
        trial_sds = sds * np.exp(log_sd_steps)
        trial_residuals, trial_jacobian = compute_residuals(trial_means, trial_sds)
        if trial_residuals @ trial_residuals < residuals @ residuals:
            means = trial_means
            sds = trial_sds
            residuals = trial_residuals
            jacobian = trial_jacobian
            damping /= DAMPING_FACTOR
        else:
            damping *= DAMPING_FACTOR
    return Mixture.build_unchecked(weights, means, sds)
