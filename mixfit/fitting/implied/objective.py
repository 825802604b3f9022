"""Pricing errors of a lognormal mixture whose mean is the forward, with their Jacobian.

Prices are undiscounted, on a forward of 1. Parameters have shape (starts, 3, k): the logits of the
weights, the locations, and the logs of the excess sds. The last two are in units of the
at-the-money sd.
"""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr

from mixfit.arrays import FloatArray

# No component can be a spike: each sd has a floor, which grows with the distance from the center.
MIN_RELATIVE_SD = 0.15
SD_FLOOR_SLOPE = 0.2
# Normal priors settle what the quotes leave open. Precisions are per squared half spread.
PRIOR_MEANS = np.array([[0.0], [0.0], [-0.3]])
PRIOR_PRECISIONS = np.array([[0.01], [0.01], [0.1]])
PARAMETER_LIMITS = np.array([[20.0], [25.0], [3.5]])
MAX_LOG_FORWARD = 30.0
# The roughness penalty is on the third derivative of the log density, which is zero for a normal
# and in an exponential tail. Its grid, and the scale of the derivative, widen away from the money.
ROUGHNESS_WEIGHT = 0.1
ROUGHNESS_GRID_STEP = 0.2  # in the inverse hyperbolic sine of the log strike over the sd
ROUGHNESS_SCALE_EXPONENT = 1.15
ROUGHNESS_GRID_LIMITS = (1.5, 4.0)  # its least and greatest extent on each side, in those units


class PricingProblem(NamedTuple):
    """Quotes on a forward of 1. Arrays have shape (n,)."""

    strikes: FloatArray
    signs: FloatArray  # 1 for a call, and -1 for a put
    mids: FloatArray
    half_spreads: FloatArray
    atm_sd: float  # of the log price at expiry, implied at the money
    grid: FloatArray  # log prices, with shape (g,)
    roughness_operator: FloatArray  # from log densities on the grid to penalties: (g, g - 3)


class LognormalComponents(NamedTuple):
    """Arrays of shape (starts, k)."""

    weights: FloatArray
    log_forwards: FloatArray  # the log of each component's mean
    sds: FloatArray


def build_roughness_operator(strikes: FloatArray, atm_sd: float) -> tuple[FloatArray, FloatArray]:
    """Return the `grid` and the `roughness_operator` of a PricingProblem with sorted `strikes`."""
    extents = np.arcsinh(np.log(strikes[[0, -1]]) / atm_sd) * [-1, 1]
    lower_count, upper_count = np.ceil(extents.clip(*ROUGHNESS_GRID_LIMITS) / ROUGHNESS_GRID_STEP)
    grid = np.sinh(ROUGHNESS_GRID_STEP * np.arange(-lower_count, upper_count + 1))
    operator = np.eye(grid.size)
    for order in (1, 2, 3):
        operator = order * np.diff(operator) / (grid[order:] - grid[:-order])
    scales = np.hypot(1, (grid[1:-2] + grid[2:-1]) / 2) ** ROUGHNESS_SCALE_EXPONENT
    return atm_sd * grid, ROUGHNESS_WEIGHT * math.sqrt(ROUGHNESS_GRID_STEP) * scales**3 * operator


def unpack_parameters(parameters: FloatArray, atm_sd: float) -> LognormalComponents:
    """Convert unconstrained `parameters` to components whose mean price is 1."""
    logits, locations, log_excess_sds = parameters.transpose(1, 0, 2)
    weights = np.exp(logits)
    weights /= weights.sum(axis=1, keepdims=True)
    log_forwards = (atm_sd * locations).clip(-MAX_LOG_FORWARD, MAX_LOG_FORWARD)
    log_forwards -= np.log((weights * np.exp(log_forwards)).sum(axis=1, keepdims=True))
    variances = MIN_RELATIVE_SD**2 + (SD_FLOOR_SLOPE * locations) ** 2 + np.exp(2 * log_excess_sds)
    return LognormalComponents(weights, log_forwards, atm_sd * np.sqrt(variances))


def compute_residuals(
    parameters: FloatArray, problem: PricingProblem
) -> tuple[FloatArray, FloatArray]:
    """Return the pricing errors in half spreads followed by the penalties, and their derivatives.

    Returns
    -------
    residuals : ndarray of shape (starts, n + g - 3)
    jacobian : ndarray of shape (starts, 3 * k, n + g - 3)
    """
    atm_sd = problem.atm_sd
    weights, log_forwards, sds = (
        column[..., None] for column in unpack_parameters(parameters, atm_sd)
    )
    forward_weights = weights * np.exp(log_forwards)
    signs = problem.signs
    d1 = (log_forwards - np.log(problem.strikes)) / sds + sds / 2
    deltas = forward_weights * signs * ndtr(signs * d1)
    values = deltas - weights * (signs * problem.strikes) * ndtr(signs * (d1 - sds))
    vegas = forward_weights / math.sqrt(2 * math.pi) * np.exp(-0.5 * d1 * d1)

    z = (problem.grid - log_forwards) / sds + sds / 2
    log_joint = np.log(weights / sds) - 0.5 * z * z
    log_densities = np.logaddexp.reduce(log_joint, axis=1, keepdims=True)
    responsibilities = np.exp(log_joint - log_densities)
    operator = problem.roughness_operator

    def join_terms(price_terms: FloatArray, density_terms: FloatArray) -> FloatArray:
        return np.concatenate([price_terms / problem.half_spreads, density_terms @ operator], 2)

    residuals = join_terms(values.sum(axis=1, keepdims=True) - problem.mids, log_densities)
    # Derivatives in each component's log weight, log forward and sd, and then the chain rule.
    by_log_weight = join_terms(values, responsibilities)
    by_log_forward = join_terms(deltas, responsibilities * z / sds)
    by_sd = join_terms(vegas, responsibilities * ((z * z - 1) / sds - z))
    by_half_variance = atm_sd**2 / sds * by_sd
    by_common_weight = by_log_weight.sum(axis=1, keepdims=True)
    by_common_forward = by_log_forward.sum(axis=1, keepdims=True)
    _, locations, log_excess_sds = parameters.transpose(1, 0, 2)[..., None]
    by_logit = (
        by_log_weight - weights * by_common_weight - (forward_weights - weights) * by_common_forward
    )
    by_location = atm_sd * (by_log_forward - forward_weights * by_common_forward)
    by_location += SD_FLOOR_SLOPE**2 * locations * by_half_variance
    by_log_excess_sd = np.exp(2 * log_excess_sds) * by_half_variance
    return residuals[:, 0], np.concatenate([by_logit, by_location, by_log_excess_sd], axis=1)


def compute_robust_losses(residuals: FloatArray, scale: float) -> FloatArray:
    """Return the pseudo-Huber loss: the square of a small residual, and linear beyond `scale`."""
    return 2 * scale**2 * (np.sqrt(1 + (residuals / scale) ** 2) - 1)


def estimate_atm_sd(strikes: FloatArray, time_values: FloatArray) -> float:
    """Return the median of Black's implied sd at the three strikes nearest to a forward of 1."""
    sds = np.geomspace(1e-5, 8.0, 300)
    estimates = []
    for index in np.argsort(np.abs(np.log(strikes)))[:3]:
        strike = strikes[index]
        distance = abs(math.log(strike))
        d1 = sds / 2 - distance / sds
        grid_values = min(strike, 1) * ndtr(d1) - max(strike, 1) * ndtr(d1 - sds)
        estimates.append(np.interp(time_values[index], grid_values, sds))
    return float(np.median(estimates))
