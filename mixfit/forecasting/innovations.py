"""The Gaussian mixture of the innovations (moves over their volatility), for a batch of windows."""

import numpy as np

from mixfit.arrays import FloatArray, normalize_log_weights
from mixfit.distributions.batch import FitConstraints, MixtureBatch, concatenate_batches
from mixfit.fitting.univariate.steps import (
    SufficientStatistics,
    compute_density_terms,
    run_e_step,
    run_m_step,
)
from mixfit.forecasting import priors

PRIOR_COUNT = 800.0  # pseudo-observations; tuned on `python -m benchmarks forecasting`
EM_ITERATIONS = 5
MAX_INNOVATION = 20.0  # beyond this, one value would set the sd of a whole component
MIN_COMPONENT_SD = 0.5
# A spread, a sum or a simulation may have nearly normal innovations, though no market does. The
# penalty keeps a calm window of a market from being classified as one.
NEARLY_NORMAL_MIXTURE = MixtureBatch.from_normal_parameters(
    np.array([[0.39, 0.5, 0.1, 0.01]]), np.zeros((1, 4)), np.array([[1.1, 1.15, 1.2, 1.4]])
)
NEARLY_NORMAL_PENALTY = 8.0  # nats

# Innovations are binned on a grid that is uniform in arcsinh, and so finest near zero.
GRID_SIZE = 64
GRID_CENTER = (GRID_SIZE - 1) / 2
GRID_DENSITY = (GRID_SIZE - 1) / (2 * np.arcsinh(MAX_INNOVATION))
GRID = np.sinh((np.arange(GRID_SIZE) - GRID_CENTER) / GRID_DENSITY)


def bin_innovations(innovations: FloatArray, weights: FloatArray) -> FloatArray:
    """Linearly bin `innovations` (windows, rows) with `weights` onto `GRID`."""
    x = innovations.clip(-MAX_INNOVATION, MAX_INNOVATION)
    arcsinh = np.copysign(np.log(np.abs(x) + np.sqrt(x * x + 1)), x)  # faster than np.arcsinh
    positions = arcsinh * GRID_DENSITY + GRID_CENTER
    lower_indices = np.minimum(positions.astype(np.int64), GRID_SIZE - 2)
    upper_weights = (positions - lower_indices) * weights
    cells = (lower_indices + GRID_SIZE * np.arange(len(x))[:, None]).ravel()
    cell_count = len(x) * GRID_SIZE
    lower_totals = np.bincount(cells, (weights - upper_weights).ravel(), cell_count)
    upper_totals = np.bincount(cells + 1, upper_weights.ravel(), cell_count)
    return np.asarray(lower_totals + upper_totals, float).reshape(len(x), GRID_SIZE)


def fit_innovation_mixture(
    innovations: FloatArray, prior_count: float = PRIOR_COUNT, iterations: int = EM_ITERATIONS
) -> MixtureBatch:
    """Fit a five-component mixture to each window by maximum a posteriori EM.

    Parameters
    ----------
    innovations : ndarray of shape (windows, rows)
    prior_count : float
        The number of prior pseudo-observations. One window has too few extreme values to
        estimate its tails.
    iterations : int
        The number of EM iterations from the prior.

    Returns
    -------
    MixtureBatch of shape (windows, 5)
        Narrowest component first. That one represents the innovations that are zero.
    """
    row_count = innovations.shape[1]
    is_nonzero = (innovations != 0).astype(float)
    grid_weights = bin_innovations(innovations, is_nonzero)
    prior = _select_prior(grid_weights)
    mixtures = prior
    for _ in range(iterations):
        statistics = run_e_step(GRID, grid_weights, mixtures)
        statistics = add_prior_statistics(statistics, mixtures, prior, prior_count)
        mixtures = run_m_step(mixtures, statistics, FitConstraints(row_count, MIN_COMPONENT_SD))
    nonzero_fraction = is_nonzero.sum(axis=1, keepdims=True) / (row_count + 1)
    # A point mass at zero would inflate the log score. This component narrows only as zeros
    # dominate, so that it never adds much variance.
    return MixtureBatch.from_normal_parameters(
        np.hstack([1 - nonzero_fraction, nonzero_fraction * mixtures.weights]),
        np.hstack([np.zeros_like(nonzero_fraction), mixtures.means]),
        np.hstack([MIN_COMPONENT_SD * np.sqrt(nonzero_fraction), mixtures.scales]),
    )


def add_prior_statistics(
    statistics: SufficientStatistics,
    mixtures: MixtureBatch,
    prior: MixtureBatch,
    prior_count: float,
) -> SufficientStatistics:
    """Add `prior_count` pseudo-observations from `prior` to the E-step `statistics`."""
    prior_counts = prior_count * prior.weights
    offsets = (prior.means - mixtures.means) / mixtures.scales
    second_moments = offsets**2 + (prior.scales / mixtures.scales) ** 2
    counts = statistics.component_counts + prior_counts
    return SufficientStatistics(
        log_likelihood=statistics.log_likelihood,
        component_counts=counts,
        precision_weighted_counts=counts,
        z_sums=statistics.z_sums + prior_counts * offsets,
        squared_z_sums=statistics.squared_z_sums + prior_counts * second_moments,
    )


def _select_prior(grid_weights: FloatArray) -> MixtureBatch:
    """Average the asset classes' mixtures by their posterior probabilities given `grid_weights`."""
    candidates = concatenate_batches([priors.INNOVATION_MIXTURES, NEARLY_NORMAL_MIXTURE])
    posterior = np.vecdot(
        grid_weights[:, None], compute_density_terms(GRID, candidates).log_density
    )[..., None]
    posterior[:, -1] -= NEARLY_NORMAL_PENALTY
    normalize_log_weights(posterior)  # in place: log-likelihoods become probabilities
    average = candidates.map_fields(lambda field: (posterior * field).sum(axis=1))
    return average._replace(weights=average.weights / average.weights.sum(axis=1, keepdims=True))
