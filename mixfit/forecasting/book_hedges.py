"""Model averaging for a hedge, whose P&L need not behave like a market's return.

The forecaster's priors assume volatility clustering and heavy tails. The tracking error of a hedge
may have neither, and a few hundred rows cannot overrule the priors. Each assumption is therefore
relaxed by the posterior probability of the simpler alternative: constant volatility, and normal
innovations.
"""

import numpy as np
lazy from scipy.special import expit

from mixfit.arrays import FloatArray
from mixfit.distributions.batch import MixtureBatch
from mixfit.forecasting.baselines import compute_log_density_and_cdf
from mixfit.forecasting.forecaster import VolatilityModelBatch
from mixfit.forecasting.windows import StandardizedWindows

SIMPLE_MODEL_PRIOR_LOG_ODDS = -2.0
MAX_INNOVATION = 20.0  # bounds one row's influence on a likelihood ratio


def relax_market_priors(
    filters: VolatilityModelBatch, windows: StandardizedWindows
) -> VolatilityModelBatch:
    """Shrink `filters`, fitted to the single window in `windows`, toward an i.i.d. normal model."""
    changes = windows.moves[0, : windows.size]
    is_nonzero = changes != 0
    changes = changes[is_nonzero]

    def get_window_scales(candidate: VolatilityModelBatch) -> FloatArray:
        return np.asarray(candidate.scales[0, : windows.size][is_nonzero])

    scales = get_window_scales(filters)
    constant_scale = float(np.abs(changes).mean() / np.abs(changes / scales).mean())
    constant_probability = _compute_posterior_probability(
        _compute_log_likelihood(
            changes, np.full(changes.size, constant_scale), filters.innovations
        ),
        _compute_log_likelihood(changes, scales, filters.innovations),
    )
    filters = _shrink_volatility(filters, constant_scale, constant_probability)

    scales = get_window_scales(filters)
    shocks = filters.innovations
    # The first component is the point mass of the rows without a change.
    normal_sds = shocks.scales.copy()
    normal_sds[:, 1:] = np.sqrt(np.mean((changes / scales) ** 2))
    normal_probability = _compute_posterior_probability(
        _compute_log_likelihood(
            changes,
            scales,
            MixtureBatch.from_normal_parameters(shocks.weights, 0 * shocks.means, normal_sds),
        ),
        _compute_log_likelihood(changes, scales, shocks),
    )
    return filters._replace(
        innovations=MixtureBatch.from_normal_parameters(
            shocks.weights,
            (1 - normal_probability) * shocks.means,
            shocks.scales + normal_probability * (normal_sds - shocks.scales),
        )
    )


def _compute_log_likelihood(
    changes: FloatArray, scales: FloatArray, innovations: MixtureBatch
) -> float:
    standardized = (changes / scales).clip(-MAX_INNOVATION, MAX_INNOVATION)
    log_densities, _ = compute_log_density_and_cdf(innovations, standardized[None])
    return float(log_densities.sum() - np.log(scales).sum())


def _compute_posterior_probability(
    simple_log_likelihood: float, fitted_log_likelihood: float
) -> float:
    return float(expit(simple_log_likelihood - fitted_log_likelihood + SIMPLE_MODEL_PRIOR_LOG_ODDS))


def _shrink_volatility(
    filters: VolatilityModelBatch, constant_scale: float, weight: float
) -> VolatilityModelBatch:
    """Average the log volatility of `filters` with that of `constant_scale`, by `weight`."""
    coefficients = (1 - weight) * filters.coefficients
    coefficients[:, 0] += weight * np.log(constant_scale)  # the intercept
    return filters._replace(
        coefficients=coefficients,
        scales=filters.scales ** (1 - weight) * constant_scale**weight,
        seasonal_factors=filters.seasonal_factors ** (1 - weight),
        calendar_multipliers=filters.calendar_multipliers ** (1 - weight),
        transient_effects=(1 - weight) * filters.transient_effects,
    )
