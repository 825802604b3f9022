"""Approximation of the distribution of Monte Carlo draws by a normal mixture."""

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.distributions.batch import MixtureBatch
from mixfit.distributions.empirical import QUANTILE_PROBABILITIES, compute_sorted_quantiles
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.quadrature import compress_points
from mixfit.fitting.standardization import count_distinct, standardize_sample
from mixfit.fitting.univariate.newton import COLD_START_DAMPING, BatchedNewtonOptimizer
from mixfit.fitting.univariate.search import run_beam_search

INITIAL_COMPONENT_COUNT = 3
MAX_DOUBLING_COUNT = 2
SPLIT_SCALE_FACTORS = (0.8, 1.25)  # a doubling replaces each component by these two
GRID_BIN_COUNT = 256
COARSE_TOLERANCE = 1e-2  # nats
MAX_NEWTON_STEPS = 100
MAX_CDF_ERROR = 2.0  # in Monte Carlo standard errors

# A value with this fraction of the draws, such as the zero of paths without a price change, is a
# point mass. It gets its own component, with this fraction of the sd of the other draws.
MIN_POINT_MASS_FRACTION = 0.01
POINT_MASS_RELATIVE_SD = 0.01
MODE_SUBSAMPLE_SIZE = 5_000


def fit_mixture_approximation(draws: FloatArray) -> Mixture:
    """Fit 6 normal components to `draws` (n,), or 12 if 6 do not reproduce their quantiles.

    Simulated distributions are smooth apart from a point mass, so any local maximum is adequate.
    """
    distinct_values, counts = np.unique(draws[:MODE_SUBSAMPLE_SIZE], return_counts=True)
    mode = distinct_values[counts.argmax()]
    is_mode = draws == mode
    mode_fraction = is_mode.mean()
    if not MIN_POINT_MASS_FRACTION < mode_fraction < 1 - MIN_POINT_MASS_FRACTION:
        return _approximate_continuous(draws)
    continuous = _approximate_continuous(draws[~is_mode])
    return Mixture.build_unchecked(
        weights=np.append((1 - mode_fraction) * continuous.weights, mode_fraction),
        means=np.append(continuous.means, mode),
        scales=np.append(continuous.sds, POINT_MASS_RELATIVE_SD * continuous.sd),
    )


def _approximate_continuous(draws: FloatArray) -> Mixture:
    # The optimizer stops early, so its result would depend on the units and last digits of `draws`
    # without this standardization and rounding.
    mean = float(draws.mean())
    sd = float(draws.std()) or 1.0
    sample = standardize_sample(((draws - mean) / sd).astype(np.float32), 1)
    grid = compress_points(sample.fine_grid, GRID_BIN_COUNT)
    probabilities = np.array(QUANTILE_PROBABILITIES)
    quantiles = compute_sorted_quantiles(sample.points.values, probabilities)
    max_errors = MAX_CDF_ERROR * np.sqrt(probabilities * (1 - probabilities) / draws.size)
    constraints = sample.get_constraints(equal_variance=False)

    (beams,) = run_beam_search(
        [sample], count_distinct(sample.points.values, INITIAL_COMPONENT_COUNT)
    )
    batch = beams[-1].mixtures.select_mixtures(slice(1))
    for _ in range(MAX_DOUBLING_COUNT):
        doubled = MixtureBatch.from_normal_parameters(
            weights=np.tile(batch.weights / 2, 2),
            means=np.tile(batch.means, 2),
            sds=np.hstack([factor * batch.scales for factor in SPLIT_SCALE_FACTORS]),
        )
        optimizer = BatchedNewtonOptimizer(
            grid, doubled, constraints, COARSE_TOLERANCE, COLD_START_DAMPING
        )
        for _ in range(MAX_NEWTON_STEPS):
            if not optimizer.active_indices.size:
                break
            optimizer.take_step()
        batch = optimizer.mixtures
        mixture = batch.select_mixtures(0).to_mixture()
        if np.all(np.abs(mixture.cdf(quantiles) - probabilities) < max_errors):
            break
    return mixture.apply_affine_transform(mean + sd * sample.center, sd * sample.scale)
