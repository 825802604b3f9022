"""Damped, saddle-free Newton's method for a batch of mixtures.

The coordinates are those of `derivatives`. The damping follows Levenberg-Marquardt, and the bounds
on the scales and on df are handled by an active set.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray
from mixfit.distributions.batch import MAX_DF, MIN_DF, FitConstraints, MixtureBatch
from mixfit.fitting.optimizers.result import Iterate, OptimizationResult, StopReason
from mixfit.fitting.quadrature import WeightedPoints
from mixfit.fitting.univariate.derivatives import LogLikelihoodDerivatives, compute_derivatives
from mixfit.fitting.univariate.steps import MIN_COMPONENT_COUNT, SQRT_2, compute_log_likelihoods

# Damping is added to the eigenvalues of the negative Hessian, per observation.
WARM_START_DAMPING = 1e-6  # for a start near a maximum
COLD_START_DAMPING = 1e-2
DAMPING_DECREASE_FACTOR = 5  # after an accepted step
DAMPING_INCREASE_FACTOR = 8  # after a rejected step
DAMPING_INCREMENT = 1e-5  # after a rejected step
MAX_DAMPING = 1e8  # a start that needs more has stalled

MIN_EIGENVALUE = 1e-12  # per observation
ACTIVE_BOUND_TOLERANCE = 1e-9  # relative to the sd floor
RELATIVE_ROUNDING_ERROR = 1e-14  # of a log-likelihood
# For a gain below this many nats the quadratic model is accurate, so the step is not re-evaluated.
MAX_UNVERIFIED_GAIN = 1e-6
# A run is assumed to gain at most this multiple of its predicted gain, plus this margin in nats.
TARGET_GAIN_MULTIPLE = 5
TARGET_MARGIN = 1.0


class NewtonProposal(NamedTuple):
    """The mixtures after one damped step, and the gain in nats predicted for an undamped step."""

    batch: MixtureBatch
    predicted_gains: FloatArray  # (starts,): half the squared Newton decrement


@cache
def _get_coordinate_basis(k: int, df_count: int, equal_variance: bool) -> FloatArray:
    """Return the identity matrix, with its `k` scale columns merged if `equal_variance`."""
    identity = np.eye(3 * k + df_count)
    if equal_variance:
        tied_scales = identity[:, 2 * k : 3 * k].sum(axis=1, keepdims=True)
        return np.hstack([identity[:, : 2 * k], tied_scales, identity[:, 3 * k :]])
    return identity


def compute_feasible_basis(
    batch: MixtureBatch, gradient: FloatArray, constraints: FitConstraints
) -> FloatArray:
    """Return columns that span the feasible directions, with shape (starts, p, directions).

    Each column is scaled to about unit Fisher information, which preconditions the damping. A scale
    or df at a bound, whose `gradient` points out of the feasible region, gets a column of zeros.
    """
    k = batch.k
    lengths = batch.weights**-0.5
    scales = batch.scales
    scale_gradient = gradient[:, 2 * k : 3 * k]
    scale_lengths: FloatArray | float = lengths / SQRT_2
    if constraints.equal_variance:
        scales = scales[:, :1]
        scale_gradient = scale_gradient.sum(axis=1, keepdims=True)
        scale_lengths = 1 / SQRT_2
    is_above_floor = scales > constraints.min_sd * (1 + ACTIVE_BOUND_TOLERANCE)
    column_lengths = [lengths, lengths, scale_lengths * (is_above_floor | (scale_gradient > 0))]
    if batch.is_student:
        is_df_free = np.where(gradient[:, -1:] > 0, batch.df < MAX_DF, batch.df > MIN_DF)
        column_lengths.append(batch.df * is_df_free)
    basis = _get_coordinate_basis(k, batch.df.shape[-1], constraints.equal_variance)
    return np.asarray(basis * np.concatenate(column_lengths, axis=1)[:, None, :])


def propose_step(
    batch: MixtureBatch,
    derivatives: LogLikelihoodDerivatives,
    constraints: FitConstraints,
    damping: FloatArray,
) -> NewtonProposal:
    """Take one Newton step from each mixture of `batch`, with its own `damping` (starts,)."""
    basis = compute_feasible_basis(batch, derivatives.gradient, constraints)
    reduced_hessian = basis.swapaxes(1, 2) @ derivatives.negative_hessian @ basis
    eigenvalues, eigenvectors = np.linalg.eigh(reduced_hessian)
    directions = basis @ eigenvectors
    directional_derivatives = np.vecmat(derivatives.gradient, directions)
    # With absolute eigenvalues, the step is an ascent direction at a saddle point too.
    eigenvalues = np.abs(eigenvalues) + MIN_EIGENVALUE * constraints.sample_size
    damped_eigenvalues = eigenvalues + constraints.sample_size * damping[:, None]
    step = np.matvec(directions, directional_derivatives / damped_eigenvalues)
    # Shorten the step, if necessary, so that no coordinate changes by more than 1.
    step /= np.maximum.reduce(np.abs(step), axis=1, keepdims=True, initial=1.0)

    k = batch.k
    factors = np.exp(step)
    weights = batch.weights * factors[:, :k] + MIN_COMPONENT_COUNT
    weights /= np.add.reduce(weights, axis=1, keepdims=True)
    means = batch.means + batch.scales * step[:, k : 2 * k]
    scales = np.maximum(batch.scales * factors[:, 2 * k : 3 * k], constraints.min_sd)
    df = (batch.df * factors[:, -1:]).clip(MIN_DF, MAX_DF) if batch.is_student else batch.df
    gains = 0.5 * np.vecdot(directional_derivatives, directional_derivatives / eigenvalues)
    return NewtonProposal(MixtureBatch(weights, means, scales, df), gains)


def compute_effective_tolerance(
    tol: float, sample_size: Any, log_likelihood: FloatArray
) -> FloatArray:
    """Return `tol`, or the rounding error of `log_likelihood` if that is larger."""
    rounding_error = RELATIVE_ROUNDING_ERROR * (sample_size + abs(log_likelihood))
    return np.asarray(np.maximum(tol, rounding_error))


class BatchedNewtonOptimizer:
    """Newton's method from many starts at once.

    Parameters
    ----------
    points : WeightedPoints of shape (n,) or (starts, n)
        The data, shared by all starts or separate for each.
    starts : MixtureBatch of shape (starts, k)
    constraints : FitConstraints
        Shared by all starts, or with one row for each.
    tol : float
        A start has converged when its predicted gain is below this many nats.
    damping : float
        The initial damping of every start.

    Attributes
    ----------
    mixtures : MixtureBatch of shape (starts, k)
        The latest iterate of every start. Each step updates it in place.
    log_likelihoods : ndarray of shape (starts,)
    is_converged : ndarray of bool of shape (starts,)
    active_indices : ndarray of int
        The starts that have not converged, stalled or been deactivated.
    predicted_gains : ndarray
        The gains in nats that the last step predicted, for the starts that took it.
    """

    def __init__(
        self,
        points: WeightedPoints,
        starts: MixtureBatch,
        constraints: FitConstraints,
        tol: float,
        damping: float = WARM_START_DAMPING,
    ) -> None:
        start_count = len(starts.means)
        self._tol = tol
        self._sample_sizes = np.zeros(start_count) + np.ravel(constraints.sample_size)

        # These have rows for the active starts only.
        self._points = points
        self._constraints = constraints
        self._current = starts
        self._derivatives = compute_derivatives(points, starts)
        self._damping = np.full(start_count, damping)

        self.active_indices = np.arange(start_count)
        self.mixtures = starts.map_fields(np.copy)
        self.log_likelihoods = self._derivatives.log_likelihood.copy()
        self.is_converged = np.zeros(start_count, dtype=bool)
        self.predicted_gains: FloatArray = np.full(start_count, np.inf)

    def take_step(self) -> None:
        """Advance every active start. A step that lowers the log-likelihood is rejected."""
        current = self._current
        derivatives = self._derivatives
        proposed, gains = propose_step(current, derivatives, self._constraints, self._damping)
        is_converged = gains < compute_effective_tolerance(
            self._tol, self._sample_sizes[self.active_indices], derivatives.log_likelihood
        )
        if np.count_nonzero(is_converged) < is_converged.size:
            new_derivatives = compute_derivatives(self._points, proposed)
        elif is_converged.size == 1 and self._tol < MAX_UNVERIFIED_GAIN:
            new_derivatives = derivatives._replace(
                log_likelihood=derivatives.log_likelihood + gains
            )
        else:  # this is the last step, so it needs no gradient or Hessian
            new_derivatives = derivatives._replace(
                log_likelihood=compute_log_likelihoods(self._points, proposed)
            )

        # The negated comparison also rejects NaN.
        is_rejected = ~(new_derivatives.log_likelihood >= derivatives.log_likelihood)
        if np.count_nonzero(is_rejected):
            for new_field, old_field in zip(
                (*proposed, *new_derivatives), (*current, *derivatives), strict=True
            ):
                new_field[is_rejected] = old_field[is_rejected]
        self.predicted_gains = gains
        self._current = proposed
        self._derivatives = new_derivatives
        self._damping = np.where(
            is_rejected,
            self._damping * DAMPING_INCREASE_FACTOR + DAMPING_INCREMENT,
            self._damping / DAMPING_DECREASE_FACTOR,
        )

        for field, active_field in zip(self.mixtures, proposed, strict=True):
            field[self.active_indices] = active_field
        self.log_likelihoods[self.active_indices] = new_derivatives.log_likelihood
        self.is_converged[self.active_indices] = is_converged
        self.deactivate_starts(is_converged | (self._damping > MAX_DAMPING))

    def deactivate_starts(self, is_finished: BoolArray) -> None:
        """Stop optimizing the active starts that the mask `is_finished` selects."""
        if not np.count_nonzero(is_finished):
            return
        (remaining,) = np.logical_not(is_finished).nonzero()
        self.active_indices = self.active_indices[remaining]
        if not remaining.size:
            return
        self._points = self._points.select_series(remaining)
        self._constraints = self._constraints.select_series(remaining)
        self._current = self._current.select_mixtures(remaining)
        self._derivatives = LogLikelihoodDerivatives(
            *(field[remaining] for field in self._derivatives)
        )
        self._damping = self._damping[remaining]


def run_newton(
    points: WeightedPoints,
    start: MixtureBatch,
    constraints: FitConstraints,
    *,
    tol: float,
    max_iter: int,
    damping: float = WARM_START_DAMPING,
    target_log_likelihood: float = -np.inf,
) -> OptimizationResult[MixtureBatch]:
    """Maximize the log-likelihood of `points` from one `start` (k,), recording every iterate.

    `max_iter` counts rejected steps too. The run stops as stalled once its predicted gain is far
    too small to reach `target_log_likelihood`. The other parameters are those of
    `BatchedNewtonOptimizer`.
    """
    optimizer = BatchedNewtonOptimizer(
        points, start.select_mixtures(None), constraints, tol, damping
    )
    iterates: list[Iterate[MixtureBatch]] = []
    while optimizer.active_indices.size and len(iterates) < max_iter:
        optimizer.take_step()
        parameters = optimizer.mixtures.select_mixtures(0).map_fields(np.copy)
        iterates.append(Iterate(parameters, float(optimizer.log_likelihoods[0])))
        attainable_gain = TARGET_GAIN_MULTIPLE * optimizer.predicted_gains[0] + TARGET_MARGIN
        if iterates[-1].log_likelihood + attainable_gain < target_log_likelihood:
            optimizer.deactivate_starts(np.ones(optimizer.active_indices.size, bool))
    if optimizer.is_converged[0]:
        stop_reason = StopReason.TOLERANCE
    elif optimizer.active_indices.size:
        stop_reason = StopReason.MAX_ITER
    else:
        stop_reason = StopReason.STALLED
    return OptimizationResult(iterates=iterates, stop_reason=stop_reason)
