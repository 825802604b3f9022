"""A primal-dual interior-point method for convex objectives of bounded weights that sum to 1.

Each weight is its lower bound plus one or two bounded segments: from the lower bound to the current
weight, and from there to the upper bound. Transaction costs are linear in the segments. The
segments are eliminated from the Newton system, so an iteration takes one Cholesky factorization of
order d, with or without costs, and the iteration count hardly depends on d.
"""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.errors import MixfitError
from mixfit.risk.allocation.constraints import BUDGET_TOLERANCE, TransactionCosts, WeightBounds
from mixfit.risk.allocation.linear_algebra import factorize_hessian
from mixfit.risk.allocation.objectives import Objective, ObjectiveEvaluation

# Duality gaps, relative to the scale of the objective times the budget above the lower bounds.
# The solver stops at the first. If rounding stalls it, it accepts the second.
TARGET_GAP = 1e-9
MAX_ACCEPTED_GAP = 1e-5
MAX_ITERATIONS = 200
MAX_STALLED_ITERATIONS = 20  # convergence is irregular at the kink of a riskless portfolio
MAX_BACKTRACKING_STEPS = 60
FRACTION_TO_BOUNDARY = 0.995
ARMIJO_COEFFICIENT = 0.1
# A predicted decrease below this fraction of the objective's scale is lost in rounding.
MERIT_RESOLUTION = 1e-13
# The total complementarity stays above this fraction of the duality gap. Otherwise the iterates
# reach the bounds before the nonlinear objective has converged.
MIN_COMPLEMENTARITY_TO_GAP_RATIO = 0.01
MIN_SEGMENT_WIDTH = 1e-14
# Interior iterates never reach a bound, so a weight within this distance of one is moved onto it.
SNAP_DISTANCE = 1e-6
# The derivatives of a segment's lower and upper slack with respect to the segment.
SLACK_SIGNS = np.array([[1.0], [-1.0]])


class _Segments(NamedTuple):
    """The n variables of the solver. Each is between 0 and its width, and they sum to `budget`."""

    base_weights: FloatArray  # (d,): the weights when every segment is 0
    series_indices: IntArray  # (n,)
    widths: FloatArray  # (n,)
    cost_slopes: FloatArray  # (n,)
    budget: float

    def sum_by_series(self, values: FloatArray) -> FloatArray:
        """Add up the `values` (n,) of each series' segments, as (d,)."""
        return np.asarray(np.bincount(self.series_indices, values, self.base_weights.size), float)

    def compute_weights(self, slacks: FloatArray) -> FloatArray:
        lower_slacks, _ = slacks
        return self.base_weights + self.sum_by_series(lower_slacks)

    def compute_gradient(self, evaluation: ObjectiveEvaluation) -> FloatArray:
        return evaluation.gradient[self.series_indices] + self.cost_slopes

    def compute_duality_gap(self, slacks: FloatArray, gradient: FloatArray) -> float:
        """Return the Frank-Wolfe gap, which bounds the suboptimality of a convex objective."""
        order = np.argsort(gradient)
        marginal_rank = min(
            int(self.widths[order].cumsum().searchsorted(self.budget)), order.size - 1
        )
        reduced_costs = gradient - gradient[order[marginal_rank]]
        return float(np.vdot(slacks, np.maximum(SLACK_SIGNS * reduced_costs, 0)))


class _PrimalDualPoint(NamedTuple):
    slacks: FloatArray  # (2, n): the distance of each segment from 0 and from its width
    duals: FloatArray  # (2, n): the multipliers of those bounds
    evaluation: ObjectiveEvaluation


class _SearchDirection(NamedTuple):
    slack_steps: FloatArray
    dual_steps: FloatArray
    barrier_parameter: float
    merit_slope: float  # the directional derivative of the barrier function


def minimize_objective(
    objective: Objective,
    bounds: WeightBounds,
    objective_scale: float,
    costs: TransactionCosts | None = None,
) -> FloatArray:
    """Minimize a convex `objective` plus transaction `costs` over weights that sum to 1.

    Parameters
    ----------
    objective : callable
        Maps weights of shape (d,) to the value and derivatives of the objective.
    bounds : WeightBounds
        Feasible lower and upper bounds of each weight. They may be equal.
    objective_scale : float
        The typical magnitude of the objective, which sets the tolerances.
    costs : TransactionCosts, optional
        The penalty for leaving the current weights.

    Returns
    -------
    ndarray of shape (d,)
        Weights whose optimality is certified by the duality gap.
    """
    if (unique_solution := bounds.get_unique_solution()) is not None:
        return unique_solution
    segments = _build_segments(bounds, costs)
    fill_fraction = segments.budget / segments.widths.sum()
    slacks = np.outer([fill_fraction, 1 - fill_fraction], segments.widths)
    evaluation = objective(segments.compute_weights(slacks))
    gradient_range = float(np.ptp(evaluation.gradient))
    scale = max(objective_scale, gradient_range, 1e-100) * max(1, segments.budget)
    initial_gap = segments.compute_duality_gap(slacks, segments.compute_gradient(evaluation))
    iterate = _PrimalDualPoint(
        slacks=slacks, duals=initial_gap / slacks.size / slacks, evaluation=evaluation
    )

    best_gap = np.inf
    best_slacks = slacks
    stalled_count = 0
    for _ in range(MAX_ITERATIONS):
        gradient = segments.compute_gradient(iterate.evaluation)
        gap = segments.compute_duality_gap(iterate.slacks, gradient)
        stalled_count = 0 if gap < best_gap / 2 else stalled_count + 1
        if gap < best_gap:
            best_gap = gap
            best_slacks = iterate.slacks
        is_stalled = stalled_count >= MAX_STALLED_ITERATIONS
        if best_gap <= scale * (MAX_ACCEPTED_GAP if is_stalled else TARGET_GAP):
            break
        direction = _compute_search_direction(segments, iterate, gradient, gap)
        iterate = _search_line(objective, segments, iterate, direction, scale)
    if not best_gap <= MAX_ACCEPTED_GAP * scale:
        raise MixfitError(
            f"The portfolio optimizer did not converge in {MAX_ITERATIONS} iterations: the "
            f"relative duality gap is {best_gap / scale:.1e}, expected at most "
            f"{MAX_ACCEPTED_GAP:g}. Narrow `--min-weight` and `--max-weight`, or use fewer series."
        )
    return _snap_weights(segments.compute_weights(best_slacks), bounds, costs)


def _build_segments(bounds: WeightBounds, costs: TransactionCosts | None) -> _Segments:
    series_count = bounds.lower.size
    budget = float(1 - bounds.lower.sum())
    widths = bounds.upper - bounds.lower
    cost_slopes = np.zeros(series_count)
    if costs is not None:
        selling_widths = (costs.current_weights - bounds.lower).clip(0, widths)
        widths = np.concatenate([selling_widths, widths - selling_widths])
        cost_slopes = np.repeat([-costs.rate, costs.rate], series_count)
    indices = np.flatnonzero(widths > MIN_SEGMENT_WIDTH)
    return _Segments(
        base_weights=bounds.lower,
        series_indices=indices % series_count,
        widths=widths[indices],
        cost_slopes=cost_slopes[indices],
        budget=budget,
    )


def _compute_search_direction(
    segments: _Segments, iterate: _PrimalDualPoint, gradient: FloatArray, gap: float
) -> _SearchDirection:
    """Return Mehrotra's predictor-corrector direction at `iterate`, whose duality gap is `gap`."""
    slacks = iterate.slacks
    duals = iterate.duals
    series_indices = segments.series_indices
    # The barrier's curvature in each segment is diagonal. The segments of one series combine by
    # adding their inverse curvatures, and share a step in its weight in that proportion.
    inverse_curvatures = 1 / (duals / slacks).sum(axis=0)
    series_inverse_curvatures = segments.sum_by_series(inverse_curvatures)
    free_indices = np.flatnonzero(series_inverse_curvatures)
    segment_shares = inverse_curvatures / series_inverse_curvatures[series_indices]
    solve_system = factorize_hessian(
        iterate.evaluation.build_hessian(free_indices), 1 / series_inverse_curvatures[free_indices]
    )
    budget_direction = solve_system(np.ones(free_indices.size))
    # A constant does not change the direction, and removing it avoids cancellation.
    gradient = gradient - np.average(gradient, weights=inverse_curvatures)

    def solve_newton_system(targets: FloatArray, barrier_parameter: float) -> _SearchDirection:
        """Return the step toward ``slacks * duals == targets`` that keeps the sum of weights."""
        residuals = (SLACK_SIGNS * targets / slacks).sum(axis=0) - gradient
        series_residuals = segments.sum_by_series(segment_shares * residuals)
        free_steps = solve_system(series_residuals[free_indices])
        free_steps -= budget_direction * (free_steps.sum() / budget_direction.sum())
        weight_steps = np.zeros(series_residuals.size)
        weight_steps[free_indices] = free_steps
        steps = inverse_curvatures * (residuals - series_residuals[series_indices])
        # The first term moves weight between a series' segments, and sums to 0 but for rounding.
        steps += segment_shares * (weight_steps - segments.sum_by_series(steps))[series_indices]
        slack_steps = SLACK_SIGNS * steps
        return _SearchDirection(
            slack_steps=slack_steps,
            dual_steps=(targets - duals * slack_steps) / slacks - duals,
            barrier_parameter=barrier_parameter,
            merit_slope=float(gradient @ steps - barrier_parameter * (slack_steps / slacks).sum()),
        )

    predictor = solve_newton_system(np.zeros_like(slacks), 0.0)
    complementarity = float(np.vdot(slacks, duals))
    predicted_complementarity = np.vdot(
        slacks + _limit_step_length(slacks, predictor.slack_steps) * predictor.slack_steps,
        duals + _limit_step_length(duals, predictor.dual_steps) * predictor.dual_steps,
    )
    # Mehrotra's heuristic: center less when the predictor reduces the complementarity more.
    centering = min(1.0, float(predicted_complementarity / complementarity) ** 3)
    minimum_complementarity = min(complementarity, MIN_COMPLEMENTARITY_TO_GAP_RATIO * gap)
    barrier_parameter = max(centering * complementarity, minimum_complementarity) / slacks.size
    corrector = solve_newton_system(
        barrier_parameter - predictor.slack_steps * predictor.dual_steps, barrier_parameter
    )
    if corrector.merit_slope < 0:
        return corrector
    # Without the second-order term, the direction is always one of descent.
    return solve_newton_system(np.full_like(slacks, barrier_parameter), barrier_parameter)


def _limit_step_length(values: FloatArray, steps: FloatArray) -> float:
    """Return the longest multiple of `steps`, up to 1, that keeps `values` safely positive."""
    return FRACTION_TO_BOUNDARY / max(FRACTION_TO_BOUNDARY, float((-steps / values).max()))


def _search_line(
    objective: Objective,
    segments: _Segments,
    iterate: _PrimalDualPoint,
    direction: _SearchDirection,
    scale: float,
) -> _PrimalDualPoint:
    """Backtrack along `direction` until the barrier function satisfies the Armijo condition."""
    step_length = _limit_step_length(iterate.slacks, direction.slack_steps)
    dual_step_length = _limit_step_length(iterate.duals, direction.dual_steps)
    segment_steps, _ = direction.slack_steps
    for _ in range(MAX_BACKTRACKING_STEPS):
        slacks = iterate.slacks + step_length * direction.slack_steps
        evaluation = objective(segments.compute_weights(slacks))
        merit_change = (
            evaluation.value
            - iterate.evaluation.value
            + step_length * segments.cost_slopes @ segment_steps
            - direction.barrier_parameter * np.log(slacks / iterate.slacks).sum()
        )
        required_change = ARMIJO_COEFFICIENT * step_length * direction.merit_slope
        if merit_change <= required_change + MERIT_RESOLUTION * scale:
            break
        # For a convex function, a negative slope at the trial point also proves a decrease. It is
        # the more precise test near a perfect hedge, whose variance suffers from cancellation.
        barrier_slope = direction.barrier_parameter * (direction.slack_steps / slacks).sum()
        if segments.compute_gradient(evaluation) @ segment_steps <= barrier_slope:
            break
        step_length /= 2
        dual_step_length /= 2
    duals = iterate.duals + dual_step_length * direction.dual_steps
    return _PrimalDualPoint(slacks=slacks, duals=duals, evaluation=evaluation)


def _snap_weights(
    weights: FloatArray, bounds: WeightBounds, costs: TransactionCosts | None
) -> FloatArray:
    """Move `weights` onto a nearby bound, current weight or zero, and restore their sum."""
    breakpoints = [np.zeros(weights.size), bounds.lower, bounds.upper]
    if costs is not None:
        breakpoints.append(costs.current_weights)
    is_snapped = np.zeros(weights.size, dtype=bool)
    for breakpoint_weights in breakpoints:
        is_near = np.abs(weights - breakpoint_weights) < SNAP_DISTANCE
        weights = np.where(is_near, breakpoint_weights, weights)
        is_snapped |= is_near
    weights = weights.clip(bounds.lower, bounds.upper)
    residual = 1 - weights.sum()
    if abs(residual) <= BUDGET_TOLERANCE and is_snapped.all():
        return weights
    capacities = bounds.upper - weights if residual > 0 else weights - bounds.lower
    if capacities[~is_snapped].sum() > abs(residual):
        capacities[is_snapped] = 0
    return np.asarray(weights + residual * capacities / capacities.sum())
