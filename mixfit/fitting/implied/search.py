"""Fit a lognormal mixture to option quotes, and choose k by leave-one-out cross-validation."""

import math
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.implied.objective import (
    PARAMETER_LIMITS,
    PRIOR_MEANS,
    PRIOR_PRECISIONS,
    PricingProblem,
    build_roughness_operator,
    compute_residuals,
    compute_robust_losses,
    estimate_atm_sd,
    unpack_parameters,
)
from mixfit.fitting.implied.quotes import Quotes

MAX_AUTO_K = 8
MIN_HALF_SPREAD = 5e-5  # in sds of the price, so that a locked quote has a finite weight
LOSS_SCALE = 1.5  # half spreads, beyond which the loss is linear
MAX_LEVERAGE = 0.95
SCREENING_ITERATIONS = 8  # of every start, before only the best continues
MAX_ITERATIONS = 150
# A step that gains less, in squared half spreads or relative to the cost, ends the iteration.
ABSOLUTE_TOLERANCE = 0.003
RELATIVE_TOLERANCE = 1e-3
INITIAL_DAMPING = 1.0
MAX_DAMPING = 1e14
MAX_STEP = 1.5
# One more component must lower the mean held-out loss by both of these.
MIN_RELATIVE_IMPROVEMENT = 0.01
MIN_ABSOLUTE_IMPROVEMENT = 0.001
MAX_UNIMPROVED_COUNT = 2


class CandidateScore(NamedTuple):
    """How well the fit with `k` components prices each strike when it is left out."""

    k: int
    held_out_loss: float  # in squared half spreads for each quote, with the roughness penalty
    held_out_within_spread: float


class ImpliedFit(NamedTuple):
    """A mixture of the log price at expiry, in order of its means."""

    mixture: Mixture
    fitted_prices: FloatArray  # of the quotes
    atm_sd: float
    converged: bool
    scores: list[CandidateScore]


class _Solution(NamedTuple):
    parameters: FloatArray  # (1, 3, k)
    residuals: FloatArray
    score: CandidateScore
    converged: bool


def count_parameters(k: int) -> int:
    """Return the free parameters of `k` lognormals whose mean is fixed."""
    return 3 * k - 2


def fit_implied_mixture(
    quotes: Quotes, forward: float, discount_factor: float, k: int | None = None
) -> ImpliedFit:
    """Fit a mixture of lognormals with the mean `forward` to `quotes`.

    Minimizes the pseudo-Huber loss of pricing errors in half spreads, plus a roughness penalty and
    weak priors, by Levenberg-Marquardt. Each k starts from the solution with one component fewer.

    Parameters
    ----------
    quotes : Quotes
        European options, one for each strike.
    forward, discount_factor : float
    k : int, optional
        The number of components. By default it minimizes the leave-one-out loss, which is computed
        from the leverages of the linearized fit.

    Returns
    -------
    ImpliedFit
    """
    unit = forward * discount_factor
    strikes = quotes.strikes / forward
    time_values = quotes.mids / unit - quotes.compute_intrinsic_values(forward) / forward
    atm_sd = estimate_atm_sd(strikes, time_values)
    grid, roughness_operator = build_roughness_operator(strikes, atm_sd)
    problem = PricingProblem(
        strikes=strikes,
        signs=np.where(quotes.is_call, 1.0, -1.0),
        mids=quotes.mids / unit,
        half_spreads=np.maximum(quotes.half_spreads / unit, MIN_HALF_SPREAD * atm_sd),
        atm_sd=atm_sd,
        grid=grid,
        roughness_operator=roughness_operator,
    )
    best = solution = _solve_from_starts(np.zeros((1, 3, 1)), problem, LOSS_SCALE)
    scores = [solution.score]
    for next_k in range(2, (k or MAX_AUTO_K) + 1):
        is_stalled = next_k - best.score.k > MAX_UNIMPROVED_COUNT
        if k is None and (is_stalled or count_parameters(next_k) >= quotes.size):
            break
        # While most errors are large, a linear loss would only slow the screening of starts.
        scale = LOSS_SCALE * max(1.0, float(np.median(np.abs(solution.residuals))))
        solution = _solve_from_starts(_build_starts(solution.parameters[0]), problem, scale)
        scores.append(solution.score)
        required_loss = (1 - MIN_RELATIVE_IMPROVEMENT) * best.score.held_out_loss
        if k or solution.score.held_out_loss < required_loss - MIN_ABSOLUTE_IMPROVEMENT:
            best = solution
    weights, log_forwards, sds = (row[0] for row in unpack_parameters(best.parameters, atm_sd))
    means = math.log(forward) + log_forwards - sds**2 / 2
    return ImpliedFit(
        mixture=Mixture(weights, means, sds).select_components(np.argsort(means)),
        fitted_prices=quotes.mids + unit * problem.half_spreads * best.residuals,
        atm_sd=atm_sd,
        converged=best.converged,
        scores=scores,
    )


def _build_starts(parameters: FloatArray) -> FloatArray:
    """Add a component to `parameters`, of shape (3, k): by a split, or in either tail."""
    logits, locations, log_excess_sds = parameters
    starts = []
    for index in np.argsort(-logits)[:2]:
        offset = np.array([0.0, 0.5 * math.exp(log_excess_sds[index]), 0.0])
        half = parameters[:, index] - [math.log(2), 0.0, 0.15]
        starts.append(
            np.column_stack([np.delete(parameters, index, 1), half - offset, half + offset])
        )
    for index, direction in ((locations.argmin(), -1), (locations.argmax(), 1)):
        offset = np.array([-2.5, direction * max(1.0, math.exp(log_excess_sds[index])), 0.5])
        starts.append(np.column_stack([parameters, parameters[:, index] + offset]))
    return np.array(starts)


def _solve_from_starts(starts: FloatArray, problem: PricingProblem, scale: float) -> _Solution:
    parameters, costs, _ = _minimize_cost(starts, problem, scale, SCREENING_ITERATIONS)
    best_start = parameters[[costs.argmin()]]
    parameters, _, converged = _minimize_cost(best_start, problem, LOSS_SCALE, MAX_ITERATIONS)
    residuals, jacobian = compute_residuals(parameters, problem)
    weighted, hessian = _build_normal_matrix(residuals, jacobian, LOSS_SCALE)
    leverages = (weighted[0] * np.linalg.solve(hessian[0], jacobian[0])).sum(axis=0)
    quote_count = problem.strikes.size
    errors = residuals[0, :quote_count]
    held_out = errors / (1 - leverages[:quote_count].clip(0, MAX_LEVERAGE))
    roughness = compute_robust_losses(residuals[0, quote_count:], LOSS_SCALE).sum() / quote_count
    score = CandidateScore(
        k=parameters.shape[2],
        held_out_loss=float(compute_robust_losses(held_out, LOSS_SCALE).mean() + roughness),
        held_out_within_spread=float(np.mean(np.abs(held_out) <= 1)),
    )
    return _Solution(parameters=parameters, residuals=errors, score=score, converged=converged)


def _build_normal_matrix(
    residuals: FloatArray, jacobian: FloatArray, scale: float
) -> tuple[FloatArray, FloatArray]:
    """Return the robustly weighted `jacobian`, and the Gauss-Newton Hessian with the priors."""
    weighted = jacobian / np.sqrt(1 + (residuals / scale) ** 2)[:, None]
    precisions = PRIOR_PRECISIONS.repeat(jacobian.shape[1] // 3)
    return weighted, weighted @ jacobian.transpose(0, 2, 1) + np.diag(precisions)


def _compute_costs(parameters: FloatArray, residuals: FloatArray, scale: float) -> FloatArray:
    penalties = (PRIOR_PRECISIONS * (parameters - PRIOR_MEANS) ** 2).sum(axis=(1, 2))
    return np.asarray(compute_robust_losses(residuals, scale).sum(axis=1) + penalties)


def _minimize_cost(
    starts: FloatArray, problem: PricingProblem, scale: float, max_iterations: int
) -> tuple[FloatArray, FloatArray, bool]:
    """Run Levenberg-Marquardt from each of `starts`; return parameters, costs and convergence."""
    parameters = starts.copy()
    start_count = len(parameters)
    identity = np.eye(parameters[0].size)
    residuals, jacobian = compute_residuals(parameters, problem)
    costs = _compute_costs(parameters, residuals, scale)
    dampings = INITIAL_DAMPING * (1 + costs)
    for _ in range(max_iterations):
        weighted, hessian = _build_normal_matrix(residuals, jacobian, scale)
        prior_gradients = PRIOR_PRECISIONS * (parameters - PRIOR_MEANS)
        gradients = weighted @ residuals[..., None] + prior_gradients.reshape(start_count, -1, 1)
        hessian += dampings[:, None, None] * identity
        steps = -np.linalg.solve(hessian, gradients).reshape(parameters.shape)
        steps *= MAX_STEP / np.maximum(np.abs(steps).max(axis=(1, 2), keepdims=True), MAX_STEP)
        # Geodesic acceleration: the valleys of a mixture's loss are narrow and curved.
        probe_residuals, _ = compute_residuals(
            (parameters + steps).clip(-PARAMETER_LIMITS, PARAMETER_LIMITS), problem
        )
        linear_changes = (steps.reshape(start_count, 1, -1) @ jacobian)[:, 0]
        curvatures = probe_residuals - residuals - linear_changes
        steps -= np.linalg.solve(hessian, weighted @ curvatures[..., None]).reshape(steps.shape)
        trial = (parameters + steps).clip(-PARAMETER_LIMITS, PARAMETER_LIMITS)
        trial_residuals, trial_jacobian = compute_residuals(trial, problem)
        gains = costs - _compute_costs(trial, trial_residuals, scale)
        is_better = gains > 0
        parameters[is_better] = trial[is_better]
        residuals[is_better] = trial_residuals[is_better]
        jacobian[is_better] = trial_jacobian[is_better]
        costs[is_better] -= gains[is_better]
        tolerances = ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * costs
        # A small gain shows convergence only if damping did not cause it.
        is_flat = is_better & (gains < tolerances) & (dampings < 100 * tolerances)
        if (is_flat | (dampings > MAX_DAMPING)).all():
            return parameters, costs, True
        dampings *= np.where(is_better, 0.2, 6.0)
    return parameters, costs, False
