"""BFGS with a Wolfe line search, for log-likelihoods without an analytic Hessian.

SciPy's BFGS terminates on the gradient norm instead of the predicted log-likelihood gain, and
importing it takes longer than most of these fits.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.fitting.optimizers.result import Iterate, OptimizationResult, StopReason
from mixfit.progress import Progress, ignore_progress

MAX_FINITE_DIFFERENCE_DIMENSION = 150  # each coordinate costs one pass over the data
FINITE_DIFFERENCE_STEP = 1e-5
MIN_HESSIAN_EIGENVALUE = 1e-4  # per observation; below it, a direction is unidentified
MAX_HESSIAN_EIGENVALUE = 1e3
MAX_STORED_UPDATES = 200
MIN_CURVATURE = 1e-8  # along a step, for a BFGS update to stay positive definite
MAX_STEP_SIZE = 0.5  # in any coordinate
MAX_LINE_SEARCH_EVALUATIONS = 12
WOLFE_SUFFICIENT_INCREASE = 1e-4
WOLFE_CURVATURE = 0.9
ROUNDING_ERROR_PER_OBSERVATION = 1e-11  # nats
# An inverse Hessian built from updates alone underestimates the gain along flat directions.
GAIN_SAFETY_FACTOR = 30


class ObjectiveValue[Parameters](NamedTuple):
    """The log-likelihood and its gradient at one point, and the model parameters there."""

    log_likelihood: float
    gradient: FloatArray
    parameters: Parameters


class LogLikelihoodObjective[Parameters](NamedTuple):
    """The log-likelihood of `sample_size` observations as a function of `dimension` coordinates.

    The coordinates are unconstrained, have the initial parameters at the origin, and are scaled
    so that the Fisher information of one observation is close to the identity.
    """

    evaluate: Callable[[FloatArray], ObjectiveValue[Parameters]]
    dimension: int
    sample_size: float


class InverseHessian(NamedTuple):
    """The inverse of the negative Hessian per observation: ``initial + left.T @ right``."""

    initial: FloatArray | None  # a finite-difference estimate; None is the identity
    left: FloatArray  # (2 * update_count, dimension)
    right: FloatArray

    @classmethod
    def from_initial(cls, dimension: int, initial: FloatArray | None = None) -> InverseHessian:
        return cls(initial=initial, left=np.zeros((0, dimension)), right=np.zeros((0, dimension)))

    def multiply_vector(self, vector: FloatArray) -> FloatArray:
        initial_product = vector if self.initial is None else self.initial @ vector
        return np.asarray(initial_product + self.right @ vector @ self.left)

    def apply_update(self, step: FloatArray, gradient_decrease: FloatArray) -> InverseHessian:
        """Return the rank-two BFGS update for `step`, or `self` if its curvature is too small."""
        curvature = step @ gradient_decrease
        if curvature <= MIN_CURVATURE * (step @ step):
            return self
        previous = self
        if len(self.left) >= 2 * MAX_STORED_UPDATES:
            previous = InverseHessian.from_initial(step.size, self.initial)
        predicted_step = previous.multiply_vector(gradient_decrease)
        scaled_step = step / curvature
        correction = (
            scaled_step * (curvature + gradient_decrease @ predicted_step) / 2 - predicted_step
        )
        return InverseHessian(
            initial=self.initial,
            left=np.vstack([previous.left, scaled_step, correction]),
            right=np.vstack([previous.right, correction, scaled_step]),
        )


def maximize_bfgs[Parameters](
    objective: LogLikelihoodObjective[Parameters],
    *,
    max_iter: int,
    tol: float,
    inverse_hessian: InverseHessian | None = None,
    progress: Progress = ignore_progress,
) -> tuple[OptimizationResult[Parameters], InverseHessian]:
    """Maximize `objective` by BFGS, starting at the origin.

    Parameters
    ----------
    objective : LogLikelihoodObjective
        The log-likelihood and its gradient.
    max_iter : int
        The iteration limit.
    tol : float
        Terminate when the predicted gain is below `tol` nats, or below the rounding error.
    inverse_hessian : InverseHessian, optional
        The initial approximation. The default is the identity.
    progress : callable
        Receives a status after each iteration.

    Returns
    -------
    result : OptimizationResult
        One iterate for each step, or the initial point alone if no step was taken.
    inverse_hessian : InverseHessian
        The final approximation, from which another run can continue.
    """
    sample_size = objective.sample_size
    inverse_hessian = inverse_hessian or InverseHessian.from_initial(objective.dimension)
    attainable_tol = max(tol, ROUNDING_ERROR_PER_OBSERVATION * sample_size)
    strict_tol = attainable_tol
    if inverse_hessian.initial is None:
        strict_tol = attainable_tol / GAIN_SAFETY_FACTOR
    point: FloatArray = np.zeros(objective.dimension)
    current = objective.evaluate(point)
    iterates: list[Iterate[Parameters]] = []
    while True:
        direction = inverse_hessian.multiply_vector(current.gradient) / sample_size
        directional_derivative = float(current.gradient @ direction)
        predicted_gain = abs(directional_derivative) / 2
        if predicted_gain < strict_tol:
            stop_reason = StopReason.TOLERANCE
            break
        if len(iterates) >= max_iter:
            stop_reason = StopReason.MAX_ITER
            break
        accepted = _search_line(
            objective, point, direction, current.log_likelihood, directional_derivative
        )
        if accepted is None:
            is_converged = predicted_gain < attainable_tol
            stop_reason = StopReason.TOLERANCE if is_converged else StopReason.STALLED
            break
        previous_gradient = current.gradient
        step, current = accepted
        gradient_decrease = (previous_gradient - current.gradient) / sample_size
        inverse_hessian = inverse_hessian.apply_update(step, gradient_decrease)
        point = point + step
        iterates.append(Iterate(current.parameters, current.log_likelihood))
        progress(f"BFGS iteration {len(iterates)}")
    iterates = iterates or [Iterate(current.parameters, current.log_likelihood)]
    return OptimizationResult(iterates=iterates, stop_reason=stop_reason), inverse_hessian


def _search_line[Parameters](
    objective: LogLikelihoodObjective[Parameters],
    point: FloatArray,
    direction: FloatArray,
    log_likelihood: float,
    directional_derivative: float,
) -> tuple[FloatArray, ObjectiveValue[Parameters]] | None:
    """Return a step from `point` along `direction`, and the value of `objective` after it.

    The step satisfies the Wolfe conditions, or else is the best that was evaluated. The result is
    None if no step increases `log_likelihood` sufficiently.
    """
    max_length = float(MAX_STEP_SIZE / np.abs(direction).max())
    length = min(1.0, max_length)
    accepted = None
    for attempt in range(MAX_LINE_SEARCH_EVALUATIONS):
        trial = objective.evaluate(point + length * direction)
        gain = trial.log_likelihood - log_likelihood
        if gain > WOLFE_SUFFICIENT_INCREASE * length * abs(directional_derivative):
            accepted = (length * direction, trial)
            log_likelihood = trial.log_likelihood
            meets_curvature = trial.gradient @ direction < WOLFE_CURVATURE * directional_derivative
            has_backtracked = attempt > 0 and length < 1
            if meets_curvature or length >= max_length or has_backtracked:
                break
            length = min(4 * length, max_length)
        elif accepted:
            break
        else:
            # Backtrack to the maximum of the interpolating quadratic, by a factor of 0.1 to 0.5.
            linear_gain = length * directional_derivative
            vertex = linear_gain / (2 * (linear_gain - gain))
            length *= min(vertex, 0.5) if vertex > 0.1 else 0.1
    return accepted


def estimate_inverse_hessian[Parameters](
    objective: LogLikelihoodObjective[Parameters],
) -> InverseHessian | None:
    """Estimate the inverse Hessian of `objective` at the origin by differencing its gradient.

    The result is None for more than `MAX_FINITE_DIFFERENCE_DIMENSION` coordinates.
    """
    dimension = objective.dimension
    if dimension > MAX_FINITE_DIFFERENCE_DIMENSION:
        return None
    gradient = objective.evaluate(np.zeros(dimension)).gradient
    steps = FINITE_DIFFERENCE_STEP * np.eye(dimension)
    differences = np.array([gradient - objective.evaluate(step).gradient for step in steps])
    hessian = differences / (FINITE_DIFFERENCE_STEP * objective.sample_size)
    eigenvalues, eigenvectors = np.linalg.eigh((hessian + hessian.T) / 2)
    # Some directions are unidentified, such as the scale of a row of unnormalized probabilities.
    magnitudes = np.abs(eigenvalues)
    magnitudes = np.where(
        magnitudes < MIN_HESSIAN_EIGENVALUE, 1, np.minimum(magnitudes, MAX_HESSIAN_EIGENVALUE)
    )
    return InverseHessian.from_initial(dimension, eigenvectors / magnitudes @ eigenvectors.T)
