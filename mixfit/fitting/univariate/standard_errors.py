"""Sandwich standard errors of a fitted mixture that are robust to serial dependence (HAC)."""

import math
from typing import NamedTuple

import numpy as np

from mixfit.arrays import CHUNK_SIZE, FloatArray, iterate_chunks
from mixfit.distributions.batch import FitConstraints, MixtureBatch
from mixfit.distributions.mixture import Mixture
from mixfit.errors import StatisticUnavailableError
from mixfit.fitting.degeneracy import is_at_sd_floor
from mixfit.fitting.quadrature import WeightedPoints
from mixfit.fitting.results import MixtureFit
from mixfit.fitting.univariate.derivatives import compute_derivatives, compute_scores
from mixfit.fitting.univariate.newton import compute_feasible_basis
from mixfit.fitting.univariate.steps import compute_density_terms

MAX_BLOCK_COUNT = 4096  # bounds the cost of the autocovariances
MIN_EFFECTIVE_SAMPLE_SIZE = 30  # the usual minimum for a normal approximation
MIN_INFORMATION_EIGENVALUE = 1e-9  # per observation; below it, the parameters are not identified
MIN_AUTOCORRELATION_TIME = 0.25  # bounds the effect of negative sample autocorrelations


class StandardErrors(NamedTuple):
    """The standard errors of a mixture's parameters, each with shape (k,)."""

    weights: FloatArray
    means: FloatArray
    sds: FloatArray


def compute_standard_errors(
    values: FloatArray,
    weights: FloatArray | None,
    fit: MixtureFit[Mixture],
    equal_variance: bool,
) -> StandardErrors:
    """Estimate the standard error of each weight, mean and sd of `fit`.

    Parameters
    ----------
    values : ndarray of shape (n,)
        The fitted observations, in time order.
    weights : ndarray of shape (n,) or None
        Their observation weights.
    fit : MixtureFit
    equal_variance : bool
        Whether the components of `fit` share one scale.

    Raises
    ------
    StatisticUnavailableError
        If `fit` is not at an interior, identified maximum, or the effective sample is too small.
    """
    mixture = fit.mixture
    if not fit.converged:
        raise StatisticUnavailableError("the fit has not converged")
    if is_at_sd_floor(mixture.scales, fit.min_sd).any():
        raise StatisticUnavailableError(
            f"a component has the smallest sd allowed, {fit.min_sd:.3g}, which is not an estimate"
        )
    points = WeightedPoints(values, None if weights is None else weights / weights.mean())
    parameters = MixtureBatch.from_mixture(mixture)
    batch = parameters.select_mixtures(None)
    derivatives = compute_derivatives(points, batch)
    constraints = FitConstraints(sample_size=values.size, min_sd=0.0, equal_variance=equal_variance)
    (basis,) = compute_feasible_basis(batch, derivatives.gradient, constraints)
    basis = basis[:, basis.any(axis=0)]
    information = basis.T @ derivatives.negative_hessian[0] @ basis
    if np.linalg.eigvalsh(information)[0] < MIN_INFORMATION_EIGENVALUE * values.size:
        raise StatisticUnavailableError(
            f"some of the {mixture.k} components are not identifiable; try a smaller k"
        )

    sensitivity = _compute_jacobian(mixture) @ basis @ np.linalg.solve(information, basis.T)
    influences = sensitivity @ _sum_block_scores(points, parameters)  # (3k, blocks)
    variances, autocorrelation_times = np.array(list(map(_estimate_sum_variance, influences))).T
    effective_sample_size = influences.shape[1] / autocorrelation_times.max()
    if effective_sample_size < MIN_EFFECTIVE_SAMPLE_SIZE:
        raise StatisticUnavailableError(
            "the series is so persistent or short that its effective sample size is about "
            f"{effective_sample_size:.0f}, below the minimum of {MIN_EFFECTIVE_SAMPLE_SIZE}; "
            "fit its returns (`--transform log-return`), or use more rows"
        )
    weight_errors, mean_errors, sd_errors = np.sqrt(variances).reshape(3, -1)
    return StandardErrors(weights=weight_errors, means=mean_errors, sds=sd_errors)


def _compute_jacobian(mixture: Mixture) -> FloatArray:
    """Differentiate the weights, means and sds by the coordinates of `derivatives`, as (3k, p)."""
    k = mixture.k
    jacobian = np.diag(np.concatenate([mixture.weights, mixture.scales, mixture.sds]))
    jacobian[:k, :k] -= np.outer(mixture.weights, mixture.weights)
    if mixture.df is None:
        return jacobian
    df_column = np.append(np.zeros(2 * k), mixture.sds) / (2 - mixture.df)
    return np.column_stack([jacobian, df_column])


def _sum_block_scores(points: WeightedPoints, parameters: MixtureBatch) -> FloatArray:
    """Sum the scores over consecutive blocks of `points`, with shape (p, blocks)."""
    block_length = math.ceil(points.values.size / MAX_BLOCK_COUNT)
    block_sums = []
    for chunk in iterate_chunks(
        points.values.size, block_length * max(1, CHUNK_SIZE // block_length)
    ):
        chunk_points = points.select_range(chunk.start, chunk.stop)
        scores = compute_scores(compute_density_terms(chunk_points.values, parameters), parameters)
        scores[: parameters.k] -= parameters.weights[:, None]
        block_starts = range(0, chunk_points.values.size, block_length)
        block_sums.append(np.add.reduceat(scores * chunk_points.weights, block_starts, axis=1))
    return np.hstack(block_sums)


def _estimate_sum_variance(series: FloatArray) -> tuple[float, float]:
    """Return the variance of the sum of a zero-mean `series`, and its autocorrelation time.

    This is Geyer's (1992) initial positive sequence estimator: it adds pairs of autocovariances up
    to the first pair that is not positive.
    """
    power_spectrum = np.abs(np.fft.rfft(series, 2 * series.size)) ** 2
    autocovariances = np.fft.irfft(power_spectrum)[: series.size // 2 * 2]
    independent_variance = autocovariances[0]
    if independent_variance <= 0:  # the weight of a single component is constant
        return 0.0, 1.0
    pair_sums = autocovariances.reshape(-1, 2).sum(axis=1)
    is_initial_positive = np.logical_and.accumulate(pair_sums > 0)
    variance = max(
        2 * pair_sums[is_initial_positive].sum() - independent_variance,
        MIN_AUTOCORRELATION_TIME * independent_variance,
    )
    return variance, variance / independent_variance
