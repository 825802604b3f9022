"""Optimization on a quadrature grid, verified on a finer grid."""

from collections.abc import Callable
from itertools import chain, pairwise

from mixfit.distributions.batch import MixtureBatch
from mixfit.fitting.optimizers.result import OptimizationResult
from mixfit.fitting.quadrature import WeightedPoints
from mixfit.fitting.standardization import StandardizedSample
from mixfit.fitting.univariate.steps import compute_log_likelihood

# Two grids agree if their log-likelihoods differ by less than the sum of these, in nats.
GRID_TOLERANCE = 1e-4
GRID_TOLERANCE_PER_OBSERVATION = 1e-8


def optimize_with_refinement[
    Result: (OptimizationResult[MixtureBatch], OptimizationResult[MixtureBatch] | None)
](sample: StandardizedSample, optimize: Callable[[WeightedPoints], Result]) -> Result:
    """Call `optimize` on finer grids of `sample` until the next grid confirms its log-likelihood.

    Returns None as soon as `optimize` does.
    """
    for grid, finer_grid in pairwise(chain(sample.iterate_grids(), [sample.points])):
        result = optimize(grid)
        if result is None:
            return result
        correction = 0.0
        if finer_grid is not grid:
            correction = compute_log_likelihood(finer_grid, result.parameters)
            correction -= result.log_likelihood
        if abs(correction) < GRID_TOLERANCE + GRID_TOLERANCE_PER_OBSERVATION * sample.sample_size:
            break
    assert result is not None
    if sample.negligible_points is not None:
        correction += compute_log_likelihood(sample.negligible_points, result.parameters)
    # One shift for every iterate keeps the trace monotonic and corrects its last value.
    return result.shift_log_likelihoods(correction)
