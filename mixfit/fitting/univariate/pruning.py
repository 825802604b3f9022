"""Newton's method from a group of starts, without the steps that cannot change the best maxima."""

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray
from mixfit.distributions.batch import FitConstraints, MixtureBatch
from mixfit.fitting.degeneracy import is_nondegenerate
from mixfit.fitting.quadrature import WeightedPoints
from mixfit.fitting.univariate.newton import COLD_START_DAMPING, BatchedNewtonOptimizer
from mixfit.fitting.univariate.ranking import find_duplicate_pairs
from mixfit.fitting.univariate.search_budget import SearchBudget

# A start is pruned if its log-likelihood, plus a multiple of its gain over the last two Newton
# steps, plus a margin in nats, is below a non-degenerate maximum of its series.
PRUNING_GAIN_MULTIPLE = 3
PRUNING_MARGIN = 10
MIN_STEPS_BEFORE_PRUNING = 3
DEGENERACY_CHECK_INTERVAL = 4  # Newton steps
MERGE_INTERVAL = 2  # Newton steps


def optimize_with_pruning(
    grid: WeightedPoints,
    starts: MixtureBatch,
    series_indices: IntArray,
    constraints: FitConstraints,
    budget: SearchBudget,
) -> tuple[MixtureBatch, FloatArray]:
    """Optimize `starts` (m, k), each on its row of `grid` (m, n) and of `constraints`.

    Starts with equal `series_indices` (m,) compete. One that approaches a better start is merged
    into it, and shares its result. Returns the final mixtures and their log-likelihoods, which are
    -inf for a start that was dominated, did not converge or is degenerate.
    """
    optimizer = BatchedNewtonOptimizer(grid, starts, constraints, budget.tol, COLD_START_DAMPING)
    is_same_series = series_indices[:, None] == series_indices
    representatives = np.arange(series_indices.size)
    history = [optimizer.log_likelihoods.copy()]
    for step_number in range(1, budget.max_newton_steps + 1):
        optimizer.take_step()
        history.append(optimizer.log_likelihoods.copy())
        if step_number % MERGE_INTERVAL == 0 and optimizer.active_indices.size:
            _merge_duplicate_starts(optimizer, is_same_series, representatives, budget)
        if step_number >= MIN_STEPS_BEFORE_PRUNING and optimizer.active_indices.size:
            _prune_dominated_starts(optimizer, is_same_series, constraints, history[-3])
        if step_number % DEGENERACY_CHECK_INTERVAL == 0 and optimizer.active_indices.size:
            active = optimizer.active_indices
            is_valid = is_nondegenerate(
                optimizer.mixtures.select_mixtures(active), constraints.select_series(active)
            )
            optimizer.deactivate_starts(~is_valid)
        if not optimizer.active_indices.size:
            break
    log_likelihoods = _get_valid_log_likelihoods(optimizer, constraints)[representatives]
    # A merged start ranks just below its representative, whose path is the one to the maximum.
    is_merged = representatives != np.arange(representatives.size)
    np.nextafter(log_likelihoods, -np.inf, out=log_likelihoods, where=is_merged)
    return optimizer.mixtures.select_mixtures(representatives), log_likelihoods


def _get_valid_log_likelihoods(
    optimizer: BatchedNewtonOptimizer, constraints: FitConstraints
) -> FloatArray:
    """Return the log-likelihood of each start at a non-degenerate maximum, and otherwise -inf."""
    is_valid = optimizer.is_converged & is_nondegenerate(optimizer.mixtures, constraints)
    return np.where(is_valid, optimizer.log_likelihoods, -np.inf)


def _merge_duplicate_starts(
    optimizer: BatchedNewtonOptimizer,
    is_same_series: BoolArray,
    representatives: IntArray,
    budget: SearchBudget,
) -> None:
    """Deactivate the starts near a better active or converged one, and update `representatives`."""
    log_likelihoods = optimizer.log_likelihoods
    is_active = np.zeros(log_likelihoods.size, bool)
    is_active[optimizer.active_indices] = True
    is_compared = is_same_series & (log_likelihoods[:, None] < log_likelihoods)
    is_compared &= is_active[:, None] & (is_active | optimizer.is_converged)
    worse_indices, better_indices = find_duplicate_pairs(
        optimizer.mixtures, is_compared, budget.merge_distance
    )
    if not worse_indices.size:
        return
    representatives[worse_indices] = better_indices
    # The better start may itself have been merged, so follow each chain to its end.
    while np.count_nonzero((successors := representatives[representatives]) != representatives):
        representatives[:] = successors
    active = optimizer.active_indices
    optimizer.deactivate_starts(representatives[active] != active)


def _prune_dominated_starts(
    optimizer: BatchedNewtonOptimizer,
    is_same_series: BoolArray,
    constraints: FitConstraints,
    earlier_log_likelihoods: FloatArray,
) -> None:
    """Deactivate starts whose gain since `earlier_log_likelihoods` is too slow to matter."""
    log_likelihoods = optimizer.log_likelihoods
    active = optimizer.active_indices
    recent_gains = log_likelihoods[active] - earlier_log_likelihoods[active]
    upper_bounds = log_likelihoods[active] + PRUNING_GAIN_MULTIPLE * recent_gains + PRUNING_MARGIN
    is_dominated_by = is_same_series[active] & (upper_bounds[:, None] < log_likelihoods)
    # Compare with all converged starts first, since the degeneracy check is expensive.
    if np.count_nonzero(is_dominated_by & optimizer.is_converged):
        is_dominated_by &= _get_valid_log_likelihoods(optimizer, constraints) > -np.inf
        optimizer.deactivate_starts(is_dominated_by.any(axis=1))
