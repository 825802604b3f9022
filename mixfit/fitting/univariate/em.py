"""The EM algorithm for a normal mixture: one start, and no acceleration."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from mixfit.distributions.batch import FitConstraints, MixtureBatch
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.diagnostics import compute_outlier_bounds
from mixfit.fitting.kmeans.clusters import (
    compute_cluster_moments,
    compute_prefix_sums,
    merge_duplicates,
)
from mixfit.fitting.kmeans.partition import find_optimal_cuts
from mixfit.fitting.optimizers.result import Iterate, OptimizationResult, StopReason
from mixfit.fitting.quadrature import WeightedPoints
from mixfit.fitting.results import (
    MixtureFit,
    OptimizerSettings,
    build_mixture_fit,
    unstandardize_iterates,
    validate_initial_means,
)
from mixfit.fitting.standardization import StandardizedSample
from mixfit.fitting.univariate.derivatives import compute_derivatives
from mixfit.fitting.univariate.newton import compute_effective_tolerance, propose_step
from mixfit.fitting.univariate.refinement import optimize_with_refinement
from mixfit.fitting.univariate.steps import run_chunked_e_step, run_m_step
from mixfit.progress import Progress, ignore_progress

MAX_OUTLIER_VARIANCE_RATIO = 25  # of the variance with outliers to the variance without them
PROGRESS_INTERVAL = 100  # iterations
# After a failed convergence check, the next one waits for the iteration count over this divisor.
CHECK_BACKOFF_DIVISOR = 50


def fit_em(
    sample: StandardizedSample,
    k: int,
    settings: OptimizerSettings,
    centers: ArrayLike | None = None,
    start: Mixture | None = None,
    progress: Progress = ignore_progress,
) -> MixtureFit[Mixture]:
    """Fit `k` normal components to `sample` by expectation-maximization.

    Parameters
    ----------
    sample : StandardizedSample
    k : int
    settings : OptimizerSettings
    centers : array_like of shape (k,), optional
        The initial means in the original units; by default, the optimal k-means centers. The
        initial weights are equal, and the initial variances are that of the sample.
    start : Mixture, optional
        The initial mixture. It takes precedence over `centers`.
    progress : callable
        Receives status messages.
    """
    constraints = sample.get_constraints(settings.equal_variance)
    if start is None:
        initial = _build_initial_mixture(sample, k, centers)
    else:
        validate_initial_means(start.means, k, "start")
        initial = sample.standardize_mixture(start).replace_df(None)
    result = optimize_with_refinement(
        sample, lambda grid: _run_em(grid, initial, constraints, settings, progress)
    )
    initial_log_likelihood = float(run_chunked_e_step(sample.fine_grid, initial).log_likelihood)
    initial_steps = unstandardize_iterates(sample, [Iterate(initial, initial_log_likelihood)])
    return replace(
        build_mixture_fit(sample, result, settings),
        compute_search_path=partial(tuple, initial_steps),
    )


def _build_initial_mixture(
    sample: StandardizedSample, k: int, centers: ArrayLike | None
) -> MixtureBatch:
    if centers is None:
        points = merge_duplicates(sample.points)
        cuts = find_optimal_cuts(points, compute_prefix_sums(points), k)
        means = compute_cluster_moments(points, cuts).means
    else:
        validate_initial_means(centers, k, "centers")
        means = sample.standardize_values(centers)
    sd = max(np.sqrt(_compute_initial_variance(sample.points)), sample.min_sd)
    return MixtureBatch.from_normal_parameters(
        weights=np.full(k, 1 / k), means=means, sds=np.full(k, sd)
    )


def _compute_initial_variance(points: WeightedPoints) -> float:
    """Return the variance of `points`, excluding outliers if they dominate it.

    Under a variance that one outlier has inflated, all other points get equal responsibilities,
    and EM never separates their clusters.
    """
    variance = points.compute_moments().variance
    start, stop = points.values.searchsorted(compute_outlier_bounds(points.values)).tolist()
    if stop - start == points.values.size:
        return variance
    inlier_variance = points.select_range(start, stop).compute_moments().variance
    return inlier_variance if variance > MAX_OUTLIER_VARIANCE_RATIO * inlier_variance else variance


def _run_em(
    points: WeightedPoints,
    parameters: MixtureBatch,
    constraints: FitConstraints,
    settings: OptimizerSettings,
    progress: Progress,
) -> OptimizationResult[MixtureBatch]:
    """Iterate from `parameters` until a Newton step would gain less than `settings.tol`.

    EM also takes small steps on a plateau, so a small step only triggers that check.
    """
    statistics = run_chunked_e_step(points, parameters)
    iterates: list[Iterate[MixtureBatch]] = []
    next_check = 1
    for iteration in range(1, settings.max_iter + 1):
        previous_log_likelihood = statistics.log_likelihood
        parameters = run_m_step(parameters, statistics, constraints)
        statistics = run_chunked_e_step(points, parameters)
        log_likelihood = statistics.log_likelihood
        iterates.append(Iterate(parameters, float(log_likelihood)))
        if iteration % PROGRESS_INTERVAL == 0:
            progress(f"EM iteration {iteration:,}")
        tolerance = compute_effective_tolerance(
            settings.tol, constraints.sample_size, log_likelihood
        )
        is_check_due = iteration >= min(next_check, settings.max_iter)
        if is_check_due and log_likelihood - previous_log_likelihood < tolerance:
            if _predict_remaining_gain(points, parameters, constraints) < tolerance:
                return OptimizationResult(iterates=iterates, stop_reason=StopReason.TOLERANCE)
            next_check = iteration + 1 + iteration // CHECK_BACKOFF_DIVISOR
    return OptimizationResult(iterates=iterates, stop_reason=StopReason.MAX_ITER)


def _predict_remaining_gain(
    points: WeightedPoints, parameters: MixtureBatch, constraints: FitConstraints
) -> float:
    batch = parameters.select_mixtures(None)
    proposal = propose_step(batch, compute_derivatives(points, batch), constraints, np.zeros(1))
    return float(proposal.predicted_gains[0])
