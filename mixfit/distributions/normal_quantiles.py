"""Quantiles of a batch of normal mixtures, by bracketed Newton iterations on the log of a tail."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr, ndtri

from mixfit.arrays import BoolArray, FloatArray
from mixfit.distributions.families import LOG_SQRT_2PI

MAX_ITERATIONS = 100
LOG_TAIL_TOLERANCE = 1e-11
# The tail probability over the density, in units of the smallest sd, bounds the rounding error.
MAX_CONDITION_NUMBER = 1e3


class QuantileSolution(NamedTuple):
    quantiles: FloatArray  # (..., m)
    is_accurate: BoolArray  # (..., m): false in a gap between components, where the CDF is flat


def solve_normal_quantiles(
    weights: FloatArray, means: FloatArray, sds: FloatArray, probabilities: FloatArray
) -> QuantileSolution:
    """Invert the CDF at `probabilities` (m,), for `weights`, `means` and `sds` (..., k)."""
    # An upper quantile is a lower quantile of the mirrored mixture.
    signs = np.where(probabilities <= 0.5, 1.0, -1.0)
    tails = np.minimum(probabilities, 1 - probabilities)
    weights = weights[..., None, :]
    means = signs[:, None] * means[..., None, :]
    sds = sds[..., None, :]
    density_weights = weights / sds
    component_quantiles = means + sds * ndtri(tails)[:, None]
    lower = component_quantiles.min(axis=-1)
    upper = component_quantiles.max(axis=-1)
    x = np.vecdot(weights, component_quantiles)
    for _ in range(MAX_ITERATIONS):
        z = (x[..., None] - means) / sds
        cdf = np.vecdot(weights, ndtr(z)) + 1e-300
        log_densities = -0.5 * np.minimum(z * z, 1_000) - LOG_SQRT_2PI
        inverse_slopes = cdf / np.vecdot(density_weights, np.exp(log_densities))
        residuals = np.log(cdf / tails)
        newton_x = x - residuals * inverse_slopes
        is_converged = np.abs(residuals) < LOG_TAIL_TOLERANCE
        if is_converged.all():
            break
        lower = np.where(residuals < 0, x, lower)
        upper = np.where(residuals > 0, x, upper)
        is_bracketed = (lower <= newton_x) & (newton_x <= upper)
        x = np.where(is_converged, x, np.where(is_bracketed, newton_x, (lower + upper) / 2))
    is_accurate = is_converged & (inverse_slopes < MAX_CONDITION_NUMBER * sds.min(axis=-1))
    return QuantileSolution(signs * np.where(is_accurate, newton_x, x), is_accurate)
