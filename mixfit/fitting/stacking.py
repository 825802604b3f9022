"""Stacking: the weights of an average of densities that maximize its held-out log score."""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray, exponentiate_in_place, normalize_log_weights

MIN_PRIOR_COUNT = 1e-4  # for each candidate; a barrier that keeps its weight positive
INITIAL_EM_STEP_COUNT = 5
MAX_NEWTON_STEPS = 40
WEIGHT_TOLERANCE = 1e-5
MAX_WEIGHT_DECREASE_FACTOR = 10  # in one step
MIN_STACKING_WEIGHT = 1e-3
MIN_STACKING_COUNT = 0.5  # a lower weight is retained if it accounts for this many values


class StackingPrior(NamedTuple):
    """A Dirichlet prior that shrinks the noisy optimal weights toward the best candidates."""

    observation_count: float
    temperature: float  # a prior weight falls by a factor of e for this many nats of total score


CANDIDATE_PRIOR = StackingPrior(observation_count=5.0, temperature=5.0)


def fit_grouped_stacking_weights(
    log_densities: FloatArray, point_weights: FloatArray, group_indices: IntArray
) -> FloatArray:
    """Stack groups of candidates, each first averaged with weights that follow their scores.

    Otherwise many similar candidates, such as mixtures with each k, would win weight by chance.
    `group_indices` has shape (candidates,). The rest is as in `fit_stacking_weights`.
    """
    totals = log_densities @ point_weights
    shares = np.empty(totals.size)
    group_log_densities = []
    for group in range(group_indices.max() + 1):
        is_member = group_indices == group
        log_shares = (totals[is_member] - totals[is_member].max()) / CANDIDATE_PRIOR.temperature
        log_shares -= np.logaddexp.reduce(log_shares)
        shares[is_member] = np.exp(log_shares)
        log_joint = log_densities[is_member] + log_shares[:, None]
        group_log_densities.append(normalize_log_weights(log_joint))
    weights = fit_stacking_weights(np.array(group_log_densities), point_weights, CANDIDATE_PRIOR)
    return _drop_negligible_weights(weights[group_indices] * shares, float(point_weights.sum()))


def fit_stacking_weights(
    log_densities: FloatArray, point_weights: FloatArray, prior: StackingPrior
) -> FloatArray:
    """Find the maximum a posteriori weights of an average of densities.

    Parameters
    ----------
    log_densities : ndarray of shape (candidates, m)
        The finite log density of each point under fits that excluded it.
    point_weights : ndarray of shape (m,)
        The number of values that each point represents.
    prior : StackingPrior

    Returns
    -------
    ndarray of shape (candidates,)
        They sum to 1. Negligible weights are set to 0.
    """
    totals = log_densities @ point_weights
    prior_weights = np.exp((totals - totals.max()) / prior.temperature)
    prior_counts = prior.observation_count * prior_weights / prior_weights.sum() + MIN_PRIOR_COUNT
    total_count = point_weights.sum() + prior_counts.sum()
    densities = log_densities.copy()
    exponentiate_in_place(densities)

    weights = np.full(totals.size, 1 / totals.size)
    for step_index in range(INITIAL_EM_STEP_COUNT + MAX_NEWTON_STEPS):
        responsibilities = weights[:, None] * densities / (weights @ densities)
        counts = responsibilities @ point_weights
        if step_index < INITIAL_EM_STEP_COUNT:
            weights = (counts + prior_counts) / total_count
            continue
        # EM converges slowly when the densities are similar. This is Newton's method in relative
        # changes of the weights, with the barrier's curvature raised for a weight that must vanish.
        surpluses = total_count * weights - counts
        curvature = (responsibilities * point_weights) @ responsibilities.T
        curvature += np.diag(np.maximum(prior_counts, surpluses))
        changes = np.linalg.solve(curvature, prior_counts - surpluses)
        changes *= min(1.0, (1 - 1 / MAX_WEIGHT_DECREASE_FACTOR) / max(-changes.min(), 1e-12))
        previous = weights
        weights = weights * (1 + changes)
        weights /= weights.sum()
        if np.abs(weights - previous).max() < WEIGHT_TOLERANCE:
            break
    return _drop_negligible_weights(weights, total_count)


def _drop_negligible_weights(weights: FloatArray, value_count: float) -> FloatArray:
    weights = weights * (weights >= min(MIN_STACKING_WEIGHT, MIN_STACKING_COUNT / value_count))
    return np.asarray(weights / weights.sum())
