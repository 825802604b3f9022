"""Value at risk (VaR) and expected shortfall (ES) of a book, and their Euler decomposition."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
lazy from scipy.special import ndtr

from mixfit.arrays import FloatArray, iterate_chunks
from mixfit.distributions.batch import MixtureBatch
from mixfit.distributions.families import LOG_SQRT_2PI
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.univariate.approximation import fit_mixture_approximation
from mixfit.risk.measures import (
    Position,
    RiskMeasures,
    compute_batch_quantiles,
    compute_risk_measures,
    compute_tail_probabilities,
)

SIMULATION_BUDGET = 25_000_000  # paths times series
MIN_PATHS = 20_000
MAX_PATHS = 400_000
MAX_BATCH_VALUES = 2_000_000
MAX_SIMULATED_LOG_RETURN = 40  # its exponential is finite in float32


class MultivariateNormalMixture(Protocol):
    """A mixture of k multivariate normals over d series, in any representation."""

    @property
    def weights(self) -> FloatArray:
        """The component weights, shape (k,)."""

    @property
    def means(self) -> FloatArray:
        """The component means, shape (k, d)."""

    @property
    def sds(self) -> FloatArray:
        """The component sds, shape (k, d)."""

    def compute_covariances_with(self, amounts: FloatArray) -> FloatArray:
        """Return each component's covariance matrix times `amounts`, shape (k, d)."""


class BookRisk(NamedTuple):
    """The risk of a book, in the currency of its amounts."""

    mixture: Mixture  # of the P&L
    path_count: int  # the Monte Carlo path count; 0 for a closed form
    risks: list[RiskMeasures]  # one per confidence level
    contributions: FloatArray  # (levels, d): component ES, which sums to the book's ES
    standalone_shortfalls: FloatArray  # (levels, d): standalone ES


def compute_pnl_mixture(joint: MultivariateNormalMixture, amounts: FloatArray) -> Mixture:
    """Return the distribution of `amounts` times the series of `joint`."""
    sds = np.sqrt(joint.compute_covariances_with(amounts) @ amounts)
    return Mixture.build_unchecked(joint.weights, joint.means @ amounts, sds)


def compute_marginal_shortfalls(
    joint: MultivariateNormalMixture, amounts: FloatArray, quantile: float, tail_probability: float
) -> FloatArray:
    """Return the gradient of ES by `amounts`: each series' mean loss given P&L below `quantile`."""
    means = joint.means
    covariances = joint.compute_covariances_with(amounts)
    sds = np.sqrt(covariances @ amounts)
    z = (quantile - means @ amounts) / sds
    densities = np.exp(-0.5 * z**2 - LOG_SQRT_2PI) / sds
    tail_losses = joint.weights * densities @ covariances - joint.weights * ndtr(z) @ means
    return np.asarray(tail_losses / tail_probability)


def compute_standalone_shortfalls(
    joint: MultivariateNormalMixture, amounts: FloatArray, levels: Sequence[float], *, is_log: bool
) -> FloatArray:
    """Return each position's own ES, shape (levels, d). If `is_log`, `joint` is of log returns."""
    probabilities = compute_tail_probabilities(levels)
    shortfalls = np.zeros((amounts.size, probabilities.size))
    for side in (1, -1):
        is_held = side * amounts > 0
        sds = joint.sds.T[is_held]
        means = joint.means.T[is_held]
        marginals = MixtureBatch.from_normal_parameters(
            np.broadcast_to(joint.weights, sds.shape), means, sds
        )
        quantiles = side * compute_batch_quantiles(
            marginals._replace(means=side * means), probabilities
        )
        shortfalls[is_held] = Position(is_log, side).compute_shortfall(marginals, quantiles)
    return np.asarray(shortfalls.T * np.abs(amounts))


def compute_exact_book_risk(
    joint: MultivariateNormalMixture, amounts: FloatArray, levels: Sequence[float]
) -> BookRisk:
    """Return the closed-form risk of a book whose P&L is `amounts` times the series of `joint`."""
    mixture = compute_pnl_mixture(joint, amounts)
    risks = compute_risk_measures(mixture, Position(), levels)
    gradients = [
        compute_marginal_shortfalls(joint, amounts, estimate.quantile, 1 - estimate.level)
        for estimate in risks
    ]
    return BookRisk(
        mixture=mixture,
        path_count=0,
        risks=risks,
        contributions=amounts * np.array(gradients),
        standalone_shortfalls=compute_standalone_shortfalls(joint, amounts, levels, is_log=False),
    )


def simulate_book_risk(
    sample_totals: Callable[[int], FloatArray],
    amounts: FloatArray,
    levels: Sequence[float],
    *,
    is_log: bool,
) -> BookRisk:
    """Estimate a book's risk by Monte Carlo. `sample_totals(n)` returns total changes (n, d)."""
    path_count = min(max(SIMULATION_BUDGET // amounts.size, MIN_PATHS), MAX_PATHS)
    scaled_position_pnl = np.empty((amounts.size, path_count), np.float32)
    book_pnl = np.empty(path_count)
    for batch in iterate_chunks(path_count, max(1, MAX_BATCH_VALUES // amounts.size)):
        changes = sample_totals(batch.stop - batch.start)
        if is_log:
            changes = np.expm1(np.minimum(changes, MAX_SIMULATED_LOG_RETURN))
        position_pnl = changes * amounts
        scaled_position_pnl[:, batch] = position_pnl.T / np.abs(amounts).max()
        book_pnl[batch] = position_pnl.sum(axis=1)
    mixture = fit_mixture_approximation(book_pnl)
    risks = compute_risk_measures(mixture, Position(), levels, path_count)
    worst_first = np.argsort(book_pnl)
    tail_counts = np.maximum(
        1, np.rint(compute_tail_probabilities(levels) * path_count).astype(int)
    )
    contributions = -np.array(
        [
            scaled_position_pnl[:, worst_first[:count]].mean(axis=1, dtype=float)
            for count in tail_counts
        ]
    )
    scaled_position_pnl.sort(axis=1)
    standalone = -np.array(
        [scaled_position_pnl[:, :count].mean(axis=1, dtype=float) for count in tail_counts]
    )
    # The fitted mixture's ES differs slightly from the sample's.
    shortfalls = np.array([[estimate.es] for estimate in risks])
    factors = shortfalls / contributions.sum(axis=1, keepdims=True)
    return BookRisk(
        mixture=mixture,
        path_count=path_count,
        risks=risks,
        contributions=contributions * factors,
        standalone_shortfalls=standalone * factors,
    )
