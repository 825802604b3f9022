"""A book's P&L in past periods, and conditional on given moves of its series."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mixfit.arrays import FloatArray, IntArray
from mixfit.distributions.mixture import Mixture
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.risk.measures import MAX_LOG_RETURN

RANGE_PROBABILITIES = np.array([0.05, 0.95])
SIMULATION_BUDGET = 4_000_000  # paths times series
MAX_PATHS = 200_000
# A conditional sd below this fraction of the unconditional one is rounding error.
MIN_CONDITIONAL_SD_RATIO = 1e-7
# Of the regression in `calibrate_betas`. Tuned on the tuning stocks of the `scenarios` benchmark.
BETA_HALF_LIFE_ROWS = 60.0
MAX_BETA_BLOCK_ROWS = 5  # sums of this many rows cover the lag between markets' closing hours
SINGULAR_VALUE_TOLERANCE = 1e-10


class ConditionalMixture(NamedTuple):
    """The distribution of x, a normal mixture `prior`, given ``constraints @ x == targets``."""

    prior: MultivariateMixture
    constraints: FloatArray  # (m, d)
    targets: FloatArray  # (m,)
    weights: FloatArray  # (k,): the posterior probability of each component
    gains: FloatArray  # (k, d, m): the regression of x on ``constraints @ x``

    @property
    def means(self) -> FloatArray:
        """The conditional mean of each component, shape (k, d)."""
        surprises = self.targets - self.prior.means @ self.constraints.T
        return np.asarray(self.prior.means + np.matvec(self.gains, surprises))

    @property
    def variances(self) -> FloatArray:
        """The conditional variance of each series in each component, shape (k, d)."""
        explained = np.vecdot(self.gains, self.prior.covariances @ self.constraints.T)
        return np.asarray(np.maximum(self.prior.sds**2 - explained, 0.0))

    def project_onto(self, amounts: FloatArray) -> Mixture:
        """Return the conditional distribution of ``amounts @ x``."""
        residual_amounts = amounts - (amounts @ self.gains) @ self.constraints
        variances = np.vecdot(np.matvec(self.prior.covariances, residual_amounts), residual_amounts)
        min_sds = MIN_CONDITIONAL_SD_RATIO * self.prior.sds @ np.abs(amounts)
        return Mixture.build_unchecked(
            self.weights, self.means @ amounts, np.sqrt(np.maximum(variances, min_sds**2))
        )

    def sample(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Return `count` draws, shape (count, d), by correcting draws of `prior` (Matheron)."""
        labels = rng.choice(self.weights.size, size=count, p=self.weights)
        draws = self.prior.sample_components(labels, rng)
        for component in np.unique(labels).tolist():
            is_member = labels == component
            surprises = self.targets - draws[is_member] @ self.constraints.T
            draws[is_member] += surprises @ self.gains[component].T
        return draws


class ConditionalPnl(NamedTuple):
    """The P&L of a book under a `ConditionalMixture`."""

    changes: FloatArray  # (d,): each series' expected simple return, or difference
    pnl_range: FloatArray  # the quantiles at RANGE_PROBABILITIES


def project_mixture(joint: MultivariateMixture, constraints: FloatArray) -> MultivariateMixture:
    """Return the distribution of `constraints` (m, d) times the series of the normal `joint`."""
    return MultivariateMixture(
        weights=joint.weights,
        means=joint.means @ constraints.T,
        scale_matrices=constraints @ joint.covariances @ constraints.T,
    )


def calibrate_betas(
    joint: MultivariateMixture,
    constraints: FloatArray,
    targets: FloatArray,
    changes: FloatArray,
    row_count: int,
) -> MultivariateMixture:
    """Shift `joint` so that its regression on the constraints predicts as recent data does.

    A forecaster's correlations are winsorized and shrunk. That suits a density, but attenuates
    the betas, so a large shock would cost a book too little.

    Parameters
    ----------
    joint : MultivariateMixture
        The forecast of the total of d series over `row_count` rows.
    constraints, targets : ndarray
        As for `condition_mixture`. The distribution of the constrained combinations is unchanged.
    changes : ndarray of shape (d, n)
        The past changes, from which the betas are estimated by exponentially weighted regression.
    row_count : int
    """
    block_size = min(row_count, MAX_BETA_BLOCK_ROWS)
    totals = sliding_window_view(changes, block_size, axis=1).sum(axis=2)
    ages = np.arange(totals.shape[1])[::-1]
    weights = 0.5 ** (ages / (BETA_HALF_LIFE_ROWS * block_size**0.5))
    centered = totals - np.average(totals, axis=1, weights=weights, keepdims=True)
    scaled = centered * np.sqrt(weights)
    regressors = constraints @ scaled
    covariances = constraints @ joint.covariance
    model_betas = np.linalg.solve(covariances @ constraints.T, covariances).T
    residuals = scaled - model_betas @ regressors
    corrections = residuals @ np.linalg.pinv(regressors, rtol=SINGULAR_VALUE_TOLERANCE)
    return replace(joint, means=joint.means + corrections @ (targets - constraints @ joint.mean))


def condition_mixture(
    joint: MultivariateMixture, constraints: FloatArray, targets: FloatArray
) -> ConditionalMixture:
    """Condition a normal mixture on linear combinations of its series.

    Parameters
    ----------
    joint : MultivariateMixture
        Normal components over d series.
    constraints : ndarray of shape (m, d)
        Linearly independent combinations. A row of the identity matrix fixes one series.
    targets : ndarray of shape (m,)
        The value of each combination.

    Returns
    -------
    ConditionalMixture
        Each component is conditioned as a normal, and reweighted by its density at `targets`.
    """
    marginal = project_mixture(joint, constraints)
    return ConditionalMixture(
        prior=joint,
        constraints=constraints,
        targets=targets,
        weights=marginal.compute_responsibilities(targets[None])[:, 0],
        gains=np.linalg.solve(marginal.covariances, constraints @ joint.covariances).mT,
    )


def compute_conditional_pnl(
    conditional: ConditionalMixture, amounts: FloatArray, *, is_log: bool, seed: int
) -> ConditionalPnl:
    """Return the expected changes, and the range of the P&L of `amounts` (d,).

    The expectations are exact. So is the range, unless `is_log`: a sum of lognormals is simulated
    from `seed`.
    """
    if not is_log:
        return ConditionalPnl(
            changes=conditional.weights @ conditional.means,
            pnl_range=conditional.project_onto(amounts).quantile(RANGE_PROBABILITIES),
        )
    log_growth = np.minimum(conditional.means + conditional.variances / 2, MAX_LOG_RETURN)
    rng = np.random.default_rng(seed)
    draws = conditional.sample(min(SIMULATION_BUDGET // amounts.size, MAX_PATHS), rng)
    pnl = np.expm1(np.minimum(draws, MAX_LOG_RETURN)) @ amounts
    return ConditionalPnl(
        changes=conditional.weights @ np.expm1(log_growth),
        pnl_range=np.quantile(pnl, RANGE_PROBABILITIES),
    )


def find_worst_periods(pnl: FloatArray, row_count: int, max_count: int) -> IntArray:
    """Return the first rows of up to `max_count` losing periods that do not overlap, worst first.

    `pnl[i]` is the P&L over the `row_count` rows from row i.
    """
    remaining = pnl.copy()
    first_rows: list[int] = []
    while len(first_rows) < max_count and remaining.min(initial=0.0) < 0:
        first_row = int(remaining.argmin())
        first_rows.append(first_row)
        remaining[max(first_row - row_count + 1, 0) : first_row + row_count] = 0.0
    return np.array(first_rows, dtype=np.int64)
