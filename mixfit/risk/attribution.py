"""The attribution of a book's expected shortfall (ES) to its positions and currencies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.distributions.factor_mixture import FactorMixture
from mixfit.risk.book import (
    compute_marginal_shortfalls,
    compute_pnl_mixture,
    compute_standalone_shortfalls,
)
from mixfit.risk.measures import Position, RiskMeasures, compute_risk_measures

# The effective sample size of the joint forecaster's exponentially weighted correlations.
MAX_EFFECTIVE_SAMPLE_SIZE = 250
MIN_SIGNIFICANT_T_STATISTIC = 2.5


class ShortfallAttribution(NamedTuple):
    """Both arrays have shape (levels, d)."""

    contributions: FloatArray
    standalone: FloatArray


def attribute_shortfalls(
    joint: FactorMixture,
    amounts: FloatArray,
    risks: Sequence[RiskMeasures],
    *,
    is_log: bool,
    sample_size: int | None = None,
    currency_indices: IntArray | None = None,
) -> ShortfallAttribution:
    """Attribute a book's ES, estimated by another model, to its positions.

    Parameters
    ----------
    joint : FactorMixture
        The joint distribution of the series' changes, which are log returns if `is_log`.
    amounts : ndarray of shape (d,)
        The signed positions.
    risks : sequence of RiskMeasures
        The book's risk at each level.
    sample_size : int, optional
        The number of rows that `joint` was estimated from. Without it, `joint` is taken as exact.
    currency_indices : ndarray of shape (d,), optional
        For each converted series, the index of its currency's series; otherwise its own index.
        The part of a contribution that comes from the exchange rate goes to that series.

    Returns
    -------
    contributions : ndarray of shape (levels, d)
        The component ES under `joint`, plus the gap between the two models' ES in proportion to
        each position's share of the variance. Each row sums to the ES in `risks`.
    standalone : ndarray of shape (levels, d)
        Each position's own ES under `joint`. It takes the more of that gap the less the book is
        diversified, so that for a single position it equals the ES in `risks`.
    """
    levels = [estimate.level for estimate in risks]
    shortfalls = np.array([[estimate.es] for estimate in risks])
    covariances = joint.weights @ joint.compute_covariances_with(amounts)
    variance = float(amounts @ covariances)
    gradients = np.array(
        [
            compute_marginal_shortfalls(joint, amounts, estimate.quantile, 1 - estimate.level)
            for estimate in compute_risk_measures(
                compute_pnl_mixture(joint, amounts), Position(), levels
            )
        ]
    )
    gradients += (shortfalls - gradients @ amounts[:, None]) * covariances / variance
    contributions = amounts * gradients

    position_sds = np.abs(amounts) * np.sqrt(joint.weights @ joint.sds**2)
    if sample_size is not None:
        noise_scale = 1 / (variance * min(sample_size, MAX_EFFECTIVE_SAMPLE_SIZE))
        if noise_scale * position_sds @ position_sds > 1:
            covariance = np.tensordot(joint.weights, joint.to_dense().covariances, 1)
            residual_covariance = covariance - np.outer(covariances, covariances) / variance
            share_covariance = noise_scale * residual_covariance * np.outer(amounts, amounts)
            contributions = _shrink_noise(contributions, shortfalls, share_covariance)
    if currency_indices is not None:
        (converted,) = np.nonzero(currency_indices != np.arange(amounts.size))
        currency_parts = amounts[converted] * gradients[:, currency_indices[converted]]
        contributions[:, converted] -= currency_parts
        np.add.at(contributions.T, currency_indices[converted], currency_parts.T)

    concentration = np.sqrt(variance) / position_sds.sum()
    standalone = compute_standalone_shortfalls(joint, amounts, levels, is_log=is_log)
    gaps = shortfalls - concentration * standalone.sum(axis=1, keepdims=True)
    standalone += gaps * concentration * position_sds / position_sds.sum()
    return ShortfallAttribution(contributions=contributions, standalone=standalone)


def _shrink_noise(
    contributions: FloatArray, shortfalls: FloatArray, share_covariance: FloatArray
) -> FloatArray:
    """Remove the differences among `contributions` (levels, d) that are only sampling error.

    A position's share of the ES is the slope of its P&L on the book's, and `share_covariance` is
    the sampling covariance of those slopes. Between the legs of a close hedge, their standard
    error is several times the whole ES. Each principal direction whose standard error exceeds the
    ES is shrunk toward zero, unless it is significant. These directions sum to zero, so the total
    is unchanged.
    """
    variances, directions = np.linalg.eigh(share_covariance)
    is_noisy = variances > 1
    directions = directions[:, is_noisy]
    noise_variances = variances[is_noisy] * shortfalls**2
    differences = contributions @ directions
    excess_squares = differences**2 - MIN_SIGNIFICANT_T_STATISTIC**2 * noise_variances
    signal_variances = np.maximum(excess_squares, shortfalls**2)
    retained = np.minimum(signal_variances / (noise_variances + np.finfo(float).tiny), 1)
    return np.asarray(contributions - ((1 - retained) * differences) @ directions.T)
