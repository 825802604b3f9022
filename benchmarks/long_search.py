"""The quality benchmark's reference: the best non-degenerate maximum from 1,500 random starts.

It shares the optimizers and the degeneracy test with `mixfit.gmm`, but not its initialization.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixfit.distributions.batch import FitConstraints, MixtureBatch, concatenate_batches
from mixfit.fitting.degeneracy import is_nondegenerate
from mixfit.fitting.quadrature import WeightedPoints, compress_points
from mixfit.fitting.standardization import StandardizedSample, standardize_sample
from mixfit.fitting.univariate.newton import BatchedNewtonOptimizer
from mixfit.fitting.univariate.steps import run_e_step, run_m_step

ROUND_COUNT = 30
RANDOM_ROUND_COUNT = 10  # later rounds perturb the best maxima so far
STARTS_PER_ROUND = 50
EM_ITERATION_COUNT = 20
QUADRATURE_SIZE = 256
BEAM_SIZE = 20
PERTURBED_MAXIMUM_COUNT = 8
REFINED_MAXIMUM_COUNT = 10


class ReferenceMaximum(NamedTuple):
    log_likelihood: float
    mixture: MixtureBatch


def find_max_log_likelihood(values: np.ndarray, k: int, family: str = "normal") -> float:
    """Return the highest non-degenerate log-likelihood of `k` components, or -inf if none."""
    sample = standardize_sample(values, k)
    constraints = sample.get_constraints(False)
    rng = np.random.default_rng(k)
    grid = compress_points(sample.points, QUADRATURE_SIZE)
    beam: list[ReferenceMaximum] = []
    for round_index in range(ROUND_COUNT):
        starts = draw_random_starts(sample, k, rng)
        starts = starts.replace_df(rng.uniform(2.5, 12) if family == "t" else None)
        if round_index >= RANDOM_ROUND_COUNT and beam:
            starts = perturb_maxima(stack_mixtures(beam[:PERTURBED_MAXIMUM_COUNT]), starts, rng)
        for _ in range(EM_ITERATION_COUNT):
            starts = run_m_step(starts, run_e_step(grid.values, grid.weights, starts), constraints)
        maxima = find_nondegenerate_maxima(grid, starts, constraints, max_iter=40, tol=1e-3)
        beam = select_distinct_maxima(beam + maxima)
    if beam:
        starts = stack_mixtures(beam[:REFINED_MAXIMUM_COUNT])
        beam = find_nondegenerate_maxima(sample.points, starts, constraints, max_iter=300, tol=1e-6)
    if not beam:
        return -np.inf
    return sample.unstandardize_log_likelihood(max(maximum.log_likelihood for maximum in beam))


def draw_random_starts(
    sample: StandardizedSample, k: int, rng: np.random.Generator
) -> MixtureBatch:
    """Draw starts whose components each cover a random 1% to 100% of the sorted `sample`."""
    x = sample.points.values
    coverages = 10 ** rng.uniform(-2, 0, (STARTS_PER_ROUND, k))
    coverages[:, 0] = np.maximum(coverages[:, 0], 0.5)
    midpoints = rng.uniform(-0.02, 1.02, (STARTS_PER_ROUND, k))
    lows, means, highs = (
        x[((midpoints + side * coverages / 2) * x.size).astype(int).clip(0, x.size - 1)]
        for side in (-1, 0, 1)
    )
    sds = np.maximum((highs - lows) / 3, sample.min_sd)
    return MixtureBatch.from_normal_parameters(
        coverages / coverages.sum(axis=1, keepdims=True), means, sds
    )


def perturb_maxima(
    maxima: MixtureBatch, random_starts: MixtureBatch, rng: np.random.Generator
) -> MixtureBatch:
    """Replace one or two components of randomly chosen `maxima` with those of `random_starts`."""
    originals = maxima.select_mixtures(
        rng.integers(len(maxima.means), size=len(random_starts.means))
    )
    ranks = rng.random(random_starts.means.shape).argsort(axis=1)
    is_replaced = ranks < rng.integers(1, 3, (len(ranks), 1))
    weights = np.where(is_replaced, random_starts.weights, originals.weights)
    means = np.where(is_replaced, random_starts.means, originals.means)
    scales = np.where(is_replaced, random_starts.scales, originals.scales)
    return MixtureBatch(weights / weights.sum(axis=1, keepdims=True), means, scales, originals.df)


def find_nondegenerate_maxima(
    points: WeightedPoints,
    starts: MixtureBatch,
    constraints: FitConstraints,
    *,
    max_iter: int,
    tol: float,
) -> list[ReferenceMaximum]:
    """Run Newton's method from `starts`, and return the converged, non-degenerate results."""
    optimizer = BatchedNewtonOptimizer(points, starts, constraints, tol, damping=1e-2)
    for _ in range(max_iter):
        if optimizer.active_indices.size:
            optimizer.take_step()
    indices = np.flatnonzero(
        optimizer.is_converged & is_nondegenerate(optimizer.mixtures, constraints)
    )
    return [
        ReferenceMaximum(
            optimizer.log_likelihoods[index], optimizer.mixtures.select_mixtures(index)
        )
        for index in indices
    ]


def stack_mixtures(maxima: Sequence[ReferenceMaximum]) -> MixtureBatch:
    return concatenate_batches([maximum.mixture.select_mixtures(None) for maximum in maxima])


def select_distinct_maxima(maxima: Sequence[ReferenceMaximum]) -> list[ReferenceMaximum]:
    """Return the best of `maxima`, one for each log-likelihood rounded to 0.1 nats."""
    by_log_likelihood = {round(maximum.log_likelihood, 1): maximum for maximum in maxima}
    return [by_log_likelihood[key] for key in sorted(by_log_likelihood, reverse=True)[:BEAM_SIZE]]
