"""Equal risk contributions under bounds on the weights.

For a contribution c and risk budgets b, the minimizer of ``risk(w) - c * b @ log(w)`` within the
bounds has ``w[i] * gradient[i] == c * b[i]`` for every series that is not on a bound. The sum of
the weights is not a constraint of that problem, because its multiplier would make the contributions
unequal. Instead, c is the root of ``sum(w) == 1``.
"""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray
from mixfit.errors import MixfitError
from mixfit.risk.allocation.constraints import WeightBounds
from mixfit.risk.allocation.interior_point import minimize_objective
from mixfit.risk.allocation.linear_algebra import factorize_hessian
from mixfit.risk.allocation.objectives import Objective

CONTRIBUTION_TOLERANCE = 1e-9  # relative
MAX_ACCEPTED_CONTRIBUTION_ERROR = 1e-4  # where rounding prevents the tolerance, as in a close hedge
WEIGHT_SUM_TOLERANCE = 1e-8
NEGLIGIBLE_CONTRIBUTION = 1e-7  # of the objective's scale
NEGLIGIBLE_RISK = 1e-5  # of the objective's scale
MAX_ROOT_ITERATIONS = 100
MAX_NEWTON_ITERATIONS = 100
MAX_BACKTRACKING_STEPS = 50
MAX_STEP_RATIO = 10.0  # by which one step may change the contribution, or reduce a weight
ARMIJO_COEFFICIENT = 1e-4
MERIT_RESOLUTION = 1e-12  # of the objective's scale


class _BarrierSolution(NamedTuple):
    weights: FloatArray
    sensitivities: FloatArray  # the derivatives of the weights with respect to the contribution
    contribution_error: float  # the largest relative one, among the series not on a bound


def solve_risk_parity(
    objective: Objective,
    bounds: WeightBounds,
    series_sds: FloatArray,
    risk_budgets: FloatArray | float = 1.0,
) -> FloatArray:
    """Find weights with equal risk contributions among the series that are not on a bound.

    A series on its upper bound contributes less than those, and one on its lower bound more.

    Parameters
    ----------
    objective : callable
        A convex, positively homogeneous risk measure of the weights.
    bounds : WeightBounds
        Feasible bounds. No weight is negative unless its upper bound is.
    series_sds : ndarray of shape (d,)
        The sd of each series. A riskless series cannot contribute, so it receives only the weight
        that the bounds require.
    risk_budgets : ndarray of shape (d,) or float, default 1
        Positive numbers near 1, to which the contributions are made proportional.

    Returns
    -------
    ndarray of shape (d,)
        Weights that sum to 1.
    """
    bounds = _restrict_bounds(bounds, is_riskless=series_sds == 0)
    if (unique_solution := bounds.get_unique_solution()) is not None:
        return unique_solution
    scale = float(series_sds.mean())
    inverse_sds = np.divide(1, series_sds, out=np.zeros(series_sds.size), where=series_sds > 0)
    weights = (inverse_sds / inverse_sds.sum()).clip(bounds.lower, bounds.upper)
    contribution = max(objective(weights).value, scale / weights.size) / weights.size
    bracket_low = 0.0
    bracket_high = np.inf
    for _ in range(MAX_ROOT_ITERATIONS):
        solution = _minimize_barrier_function(
            objective, bounds, weights, contribution, risk_budgets, scale
        )
        excess = float(solution.weights.sum() - 1)
        if abs(excess) < WEIGHT_SUM_TOLERANCE:
            if solution.contribution_error > MAX_ACCEPTED_CONTRIBUTION_ERROR:
                break
            return _restore_unit_sum(solution.weights, bounds)
        if excess > 0:
            bracket_high = contribution
        else:
            bracket_low = contribution
        if bracket_high < NEGLIGIBLE_CONTRIBUTION * scale:
            return _solve_degenerate_case(objective, bounds, scale)
        slope = float(solution.sensitivities.sum())
        next_contribution = _update_contribution(
            contribution, excess, slope, bracket_low, bracket_high
        )
        weights = _project_weights(
            solution.weights, (next_contribution - contribution) * solution.sensitivities, bounds
        )
        contribution = next_contribution
    raise MixfitError(
        "`--objective risk-parity` did not converge. Remove series that hedge each other almost "
        "perfectly, or use `--objective es`.",
        parameter="objective",
    )


def _restrict_bounds(bounds: WeightBounds, is_riskless: BoolArray) -> WeightBounds:
    """Exclude short positions, and fix each riskless series at its smallest feasible weight."""
    lower = np.maximum(bounds.lower, np.minimum(bounds.upper, 0))
    lower, upper = WeightBounds.from_limits(lower, bounds.upper, lower.size)
    riskless_capacities = np.where(is_riskless, upper - lower, 0)
    uninvested_weight = 1 - (upper - riskless_capacities).sum()
    if uninvested_weight > 0 and riskless_capacities.any():
        lower = lower + uninvested_weight * riskless_capacities / riskless_capacities.sum()
    return WeightBounds(lower=lower, upper=np.where(is_riskless, lower, upper))


def _solve_degenerate_case(objective: Objective, bounds: WeightBounds, scale: float) -> FloatArray:
    """Return the minimum-risk weights, where no positive contribution gives a sum of 1.

    They have equal contributions for a perfect hedge, or if only one series is not on a bound.
    """
    weights = minimize_objective(objective, bounds, scale)
    evaluation = objective(weights)
    is_riskless = abs(evaluation.value) < NEGLIGIBLE_RISK * scale
    free_count = np.count_nonzero(bounds.find_interior_weights(weights))
    if is_riskless or (evaluation.value > 0 and free_count <= 1):
        return weights
    raise MixfitError(
        "`--objective risk-parity` has no solution: the series that are not on a bound cannot all "
        "add to ES, because their expected returns exceed their risk or they hedge the others. "
        "Lower `--min-weight`, or use `--objective es`.",
        parameter="objective",
    )


def _update_contribution(
    contribution: float, excess: float, slope: float, bracket_low: float, bracket_high: float
) -> float:
    """Take a Newton step on the `excess` sum of weights, or bisect if it leaves the bracket."""
    low = max(bracket_low, contribution / MAX_STEP_RATIO**2)
    high = min(bracket_high, contribution * MAX_STEP_RATIO**2)
    if slope > 0 and low < (candidate := contribution - excess / slope) < high:
        return candidate
    return float(np.sqrt(low * high))


def _project_weights(weights: FloatArray, steps: FloatArray, bounds: WeightBounds) -> FloatArray:
    """Add `steps` to `weights`, within `bounds` and the domain of the logarithm."""
    return np.maximum(weights + steps, weights / MAX_STEP_RATIO).clip(bounds.lower, bounds.upper)


def _minimize_barrier_function(
    objective: Objective,
    bounds: WeightBounds,
    weights: FloatArray,
    contribution: float,
    risk_budgets: FloatArray | float,
    scale: float,
) -> _BarrierSolution:
    """Minimize the barrier function for `contribution` by projected Newton steps from `weights`."""
    is_variable = bounds.lower < bounds.upper
    evaluation = objective(weights)
    previous_error = np.inf
    for _ in range(MAX_NEWTON_ITERATIONS):
        inverse_weights = np.divide(1, weights, out=np.zeros(weights.size), where=is_variable)
        barrier_gradient = risk_budgets * inverse_weights
        gradient = evaluation.gradient - contribution * barrier_gradient
        is_active = np.where(gradient > 0, weights <= bounds.lower, weights >= bounds.upper)
        free_indices = np.flatnonzero(is_variable & ~is_active)
        sensitivities = np.zeros(weights.size)
        if not free_indices.size:
            return _BarrierSolution(
                weights=weights, sensitivities=sensitivities, contribution_error=0.0
            )
        solve_system = factorize_hessian(
            evaluation.build_hessian(free_indices),
            contribution * (barrier_gradient * inverse_weights)[free_indices],
        )
        sensitivities[free_indices] = solve_system(barrier_gradient[free_indices])
        error = float(np.abs(gradient * weights)[free_indices].max() / contribution)
        is_stalled = previous_error <= error < MAX_ACCEPTED_CONTRIBUTION_ERROR
        if error < CONTRIBUTION_TOLERANCE or is_stalled:
            break
        previous_error = error
        steps = np.zeros(weights.size)
        steps[free_indices] = -solve_system(gradient[free_indices])
        for _ in range(MAX_BACKTRACKING_STEPS):
            trial_weights = _project_weights(weights, steps, bounds)
            trial = objective(trial_weights)
            log_ratios = np.log1p((trial_weights - weights) * inverse_weights)
            barrier_change = contribution * (risk_budgets * log_ratios).sum()
            merit_change = trial.value - evaluation.value - barrier_change
            required_change = ARMIJO_COEFFICIENT * min(gradient @ (trial_weights - weights), 0)
            if merit_change <= required_change + MERIT_RESOLUTION * scale:
                break
            # By convexity, a negative slope at the trial point proves a decrease despite rounding.
            barrier_slope = contribution * (risk_budgets * -np.expm1(-log_ratios)).sum()
            if trial.gradient @ (trial_weights - weights) <= barrier_slope:
                break
            steps /= 2
        weights = trial_weights
        evaluation = trial
    return _BarrierSolution(weights=weights, sensitivities=sensitivities, contribution_error=error)


def _restore_unit_sum(weights: FloatArray, bounds: WeightBounds) -> FloatArray:
    """Rescale the `weights` that are not on a bound, so that all sum to 1."""
    free_weights = np.where(bounds.find_interior_weights(weights), weights, 0)
    if free_weights.any():
        weights = weights + (1 - weights.sum()) * free_weights / free_weights.sum()
    return weights.clip(bounds.lower, bounds.upper)
