"""Maximum likelihood fits of the textbook families, for several samples at once.

Coordinates are (location, log scale, *shape) in standardized units, with shape (problems, p).
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import combinations

import numpy as np
from scipy import special

from mixfit.arrays import FloatArray
from mixfit.distributions.compared import MixtureDensity
from mixfit.distributions.mixture import Mixture
from mixfit.distributions.parametric import (
    GammaDensity,
    GeneralizedErrorFamily,
    LaplaceFamily,
    ParametricDensity,
    ParametricFamily,
)
from mixfit.fitting.quadrature import WeightedPoints, compress_points
from mixfit.fitting.standardization import StandardizedSample

type LogDensityFunction = Callable[[FloatArray, Sequence[FloatArray]], FloatArray]

COARSE_BIN_COUNT = 48
COARSE_TOLERANCE = 1e-6  # nats per value
FINAL_TOLERANCE = 1e-7  # nats
MAX_NEWTON_STEPS = 80
DIFFERENCE_STEP = 2e-4
MIN_CURVATURE = 1e-9  # per value
MAX_STEP_LENGTH = 2.0  # in any coordinate
STEP_FRACTIONS = np.array([2, 1, 0.5, 0.2, 0.05, 0.01, 0.001])  # the trials of the line search
INITIAL_LOG_SCALE = -1.0
MAX_LOG_SCALE = 80.0

CUSP_SMOOTHING = 0.02  # in scales
CUSP_SEARCH_ROUNDS = 2
CUSP_CANDIDATE_COUNT = 48  # points on each side of the location

UNIFORM_LIMIT_BETA = 1e9
UNIFORM_LIMIT_MARGIN = 10  # the extreme values then cost exp(-10) nats each

GAMMA_NEWTON_STEPS = 5
MAX_ITERATED_GAMMA_SHAPE = 1e4  # above it, the initial approximation is exact to rounding


def fit_normal(sample: StandardizedSample, is_log: bool = False) -> MixtureDensity:
    """Fit a normal to `sample`, which holds the logs of the values if `is_log`."""
    _, mean, variance = sample.points.compute_moments()
    standardized = Mixture.build_unchecked(np.ones(1), np.array([mean]), np.sqrt([variance]))
    return MixtureDensity(standardized.apply_affine_transform(sample.center, sample.scale), is_log)


def fit_laplace(sample: StandardizedSample) -> ParametricDensity:
    """Fit a Laplace distribution to the unweighted `sample`, whose center is its median."""
    scale = sample.scale * float(np.abs(sample.points.values).mean())
    return ParametricDensity(family=LaplaceFamily(), location=sample.center, scale=scale)


def fit_gamma(values: FloatArray) -> GammaDensity:
    """Fit a gamma distribution with its origin at 0 to positive `values` (n,)."""
    mean = float(values.mean())
    ratios = values / mean
    log_gap = max(float(np.mean(ratios - 1 - np.log(ratios))), np.finfo(float).eps ** 2)
    # Minka's approximation, and Newton's method on log(shape) - digamma(shape) = log_gap.
    shape = (3 - log_gap + math.sqrt((log_gap - 3) ** 2 + 24 * log_gap)) / (12 * log_gap)
    if shape < MAX_ITERATED_GAMMA_SHAPE:
        for _ in range(GAMMA_NEWTON_STEPS):
            residual = math.log(shape) - special.digamma(shape) - log_gap
            shape -= float(residual / (1 / shape - special.polygamma(1, shape)))
    return GammaDensity(shape=float(shape), mean=mean)


def fit_family(
    family: ParametricFamily, samples: Sequence[StandardizedSample]
) -> list[ParametricDensity]:
    """Fit `family` to each of `samples`, from several starts on coarse quadrature grids.

    Parameters
    ----------
    family : ParametricFamily
    samples : sequence of StandardizedSample
        They are optimized as one batch. No result depends on the other samples.

    Returns
    -------
    list of ParametricDensity
        In the original units. `refine_family_fit` gives the maximum on the sample itself.
    """
    grids = _stack_grids([compress_points(item.fine_grid, COARSE_BIN_COUNT) for item in samples])
    bounds = np.array([_get_bounds(family, sample) for sample in samples])
    starts = np.array([(0.0, INITIAL_LOG_SCALE, *shape) for shape in family.shape_starts])
    sample_indices = np.arange(len(samples)).repeat(len(starts))
    has_cusp = isinstance(family, GeneralizedErrorFamily)
    coordinates, scores = _maximize_scores(
        partial(_compute_smoothed_log_density, family) if has_cusp else family.compute_log_density,
        grids.select_series(sample_indices),
        np.tile(starts, (len(samples), 1)),
        bounds[sample_indices],
        COARSE_TOLERANCE,
    )
    best_starts = scores.reshape(len(samples), -1).argmax(axis=1)
    coordinates = coordinates[np.arange(len(samples)) * len(starts) + best_starts]
    if has_cusp:
        bounds[:, 0] = coordinates[:, :1]
        coordinates, _ = _maximize_scores(
            family.compute_log_density, grids, coordinates, bounds, COARSE_TOLERANCE
        )
    return [
        _build_density(family, sample, row)
        for sample, row in zip(samples, coordinates, strict=True)
    ]


def refine_family_fit(start: ParametricDensity, sample: StandardizedSample) -> ParametricDensity:
    """Maximize the likelihood of the fine grid of `sample`, from `start`."""
    family = start.family
    location = (start.location - sample.center) / sample.scale
    coordinates: FloatArray = np.array(
        [[location, math.log(start.scale / sample.scale), *start.shape]]
    )
    bounds = _get_bounds(family, sample)[None]
    maximize = partial(
        _maximize_scores,
        family.compute_log_density,
        _stack_grids([sample.fine_grid]),
        tol=FINAL_TOLERANCE / sample.sample_size,
    )
    coordinates, _ = maximize(coordinates, bounds)
    if isinstance(family, GeneralizedErrorFamily):
        # For beta <= 1 the likelihood has a cusp at each value, where Newton's method stalls.
        for _ in range(CUSP_SEARCH_ROUNDS):
            coordinates[0, 0] = _search_cusps(family, sample.fine_grid, coordinates[0])
            bounds[0, 0] = coordinates[0, 0]
            coordinates, _ = maximize(coordinates, bounds)
    return _build_density(family, sample, coordinates[0])


def select_uniform_limit(fit: ParametricDensity, sample: StandardizedSample) -> ParametricDensity:
    """Return `fit`, or the uniform limit of its family if that has a higher likelihood on `sample`.

    The generalized error distribution approaches that limit as beta grows, often beyond a local
    maximum. Other families have none.
    """
    if not isinstance(fit.family, GeneralizedErrorFamily):
        return fit
    low, high = sample.points.values[[0, -1]]
    scale = (high - low) / 4 * (1 + UNIFORM_LIMIT_MARGIN / UNIFORM_LIMIT_BETA)
    coordinates = np.array([(low + high) / 2, math.log(scale), math.log(UNIFORM_LIMIT_BETA)])
    values = sample.center + sample.scale * sample.fine_grid.values
    return max(
        fit,
        _build_density(fit.family, sample, coordinates),
        key=lambda density: float(density.log_pdf(values) @ sample.fine_grid.weights),
    )


def _search_cusps(family: ParametricFamily, grid: WeightedPoints, coordinates: FloatArray) -> float:
    """Return the best of the location in `coordinates`, its neighbors and the mode of `grid`."""
    index = int(grid.values.searchsorted(coordinates[0]))
    nearest = grid.values[max(0, index - CUSP_CANDIDATE_COUNT) : index + CUSP_CANDIDATE_COUNT]
    distinct_values, indices = np.unique(grid.values, return_inverse=True)
    mode = distinct_values[np.bincount(indices, grid.weights).argmax()]
    locations = np.unique([coordinates[0], mode, *nearest])
    trials = np.tile(coordinates, (locations.size, 1))
    trials[:, 0] = locations
    scores = _compute_scores(family.compute_log_density, _stack_grids([grid]), trials[None])
    return float(trials[scores.argmax(), 0])


def _compute_smoothed_log_density(
    family: ParametricFamily, z: FloatArray, shape: Sequence[FloatArray]
) -> FloatArray:
    return family.compute_log_density(np.sqrt(z * z + CUSP_SMOOTHING**2), shape)


def _get_bounds(family: ParametricFamily, sample: StandardizedSample) -> FloatArray:
    """Return the lower and upper bound of each coordinate, with shape (p, 2)."""
    log_scale_bounds = (math.log(sample.min_sd / 2), MAX_LOG_SCALE)
    return np.array([(-np.inf, np.inf), log_scale_bounds, *family.shape_bounds])


def _build_density(
    family: ParametricFamily, sample: StandardizedSample, coordinates: FloatArray
) -> ParametricDensity:
    location, log_scale, *shape = coordinates.tolist()
    return ParametricDensity(
        family=family,
        location=sample.center + sample.scale * location,
        scale=sample.scale * math.exp(log_scale),
        shape=tuple(shape),
    )


def _stack_grids(grids: Sequence[WeightedPoints]) -> WeightedPoints:
    """Pad `grids` to one length with weights of zero, and scale each one's weights to sum to 1."""
    values = np.zeros((len(grids), max(grid.values.size for grid in grids)))
    weights = np.zeros_like(values)
    for index, grid in enumerate(grids):
        values[index, : grid.values.size] = grid.values
        weights[index, : grid.values.size] = grid.weights / grid.total_weight
    return WeightedPoints(values, weights)


@np.errstate(all="ignore")
def _compute_scores(
    compute_log_density: LogDensityFunction, grids: WeightedPoints, trials: FloatArray
) -> FloatArray:
    """Return the mean log density of `grids` (problems, n) at `trials` (problems, m, p)."""
    location, log_scale, *shape = np.moveaxis(trials, -1, 0)[..., None]
    z = (grids.values[:, None] - location) * np.exp(-log_scale)
    scores = np.matvec(compute_log_density(z, shape), grids.weights) - log_scale[..., 0]
    return np.asarray(np.where(np.isfinite(scores), scores, -np.inf))


@cache
def _build_stencil(dimension: int) -> FloatArray:
    """Return the offsets of the origin, of each axis in both directions and of each axis pair."""
    axes = np.eye(dimension)
    pairs = [first + second for first, second in combinations(axes, 2)]
    return np.asarray(np.vstack([np.zeros(dimension), axes, -axes, pairs]) * DIFFERENCE_STEP)


@np.errstate(all="ignore")
def _differentiate_scores(scores: FloatArray, dimension: int) -> tuple[FloatArray, FloatArray]:
    """Return the gradients and the Hessians, given the `scores` (problems, m) on the stencil."""
    forward, backward, pairs = np.split(
        scores[:, 1:] - scores[:, :1], [dimension, 2 * dimension], 1
    )
    rows, columns = np.triu_indices(dimension, 1)
    hessians = np.eye(dimension) * (forward + backward)[:, None]
    hessians[:, rows, columns] = pairs - forward[:, rows] - forward[:, columns]
    hessians[:, columns, rows] = hessians[:, rows, columns]
    gradients = (forward - backward) / (2 * DIFFERENCE_STEP)
    hessians /= DIFFERENCE_STEP**2
    is_finite = np.isfinite(hessians).all(axis=(1, 2))
    return np.where(is_finite[:, None], gradients, 0), np.where(
        is_finite[:, None, None], hessians, 0
    )


def _maximize_scores(
    compute_log_density: LogDensityFunction,
    grids: WeightedPoints,
    starts: FloatArray,
    bounds: FloatArray,
    tol: float,
) -> tuple[FloatArray, FloatArray]:
    """Run a projected Newton's method with finite differences from `starts`, within `bounds`.

    A problem ends when a step gains less than `tol` nats per value. Returns the coordinates and
    their mean log densities.
    """
    coordinates = starts.clip(bounds[..., 0], bounds[..., 1])
    problem_count, dimension = coordinates.shape
    best_scores = np.full(problem_count, -np.inf)
    active = np.arange(problem_count)
    for _ in range(MAX_NEWTON_STEPS):
        current = coordinates[active]
        lower, upper = np.moveaxis(bounds[active], -1, 0)
        compute_scores = partial(_compute_scores, compute_log_density, grids.select_series(active))
        units = np.ones_like(current)
        units[:, 0] = np.exp(current[:, 1])  # the location moves in units of the scale
        scores = compute_scores(current[:, None] + units[:, None] * _build_stencil(dimension))
        gradients, hessians = _differentiate_scores(scores, dimension)

        is_free = np.where(gradients > 0, current < upper, current > lower)
        curvatures, axes = np.linalg.eigh(hessians * is_free[:, None] * is_free[:, :, None])
        slopes = np.vecmat(gradients * is_free, axes)
        # With absolute curvatures, the step is an ascent direction at a saddle point too.
        lengths = slopes / (np.abs(curvatures) + MIN_CURVATURE)
        steps = units * is_free * np.matvec(axes, lengths.clip(-MAX_STEP_LENGTH, MAX_STEP_LENGTH))
        trials = current[:, None] + STEP_FRACTIONS[:, None] * steps[:, None]
        trials = trials.clip(lower[:, None], upper[:, None])
        trial_scores = compute_scores(trials)

        new_scores = trial_scores.max(axis=1)
        is_improved = new_scores > scores[:, 0]
        best_trials = trials[np.arange(active.size), trial_scores.argmax(axis=1)]
        coordinates[active[is_improved]] = best_trials[is_improved]
        best_scores[active] = np.maximum(new_scores, scores[:, 0])
        active = active[new_scores > scores[:, 0] + tol]
        if not active.size:
            break
    return coordinates, best_scores
