"""Approximation of a stacked density by a normal mixture of few components.

The mixture minimizes the Kullback-Leibler divergence from the stack, on an adaptive quadrature
grid. Components are split where the divergence is largest, until it is negligible.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from mixfit.arrays import FloatArray
from mixfit.distributions.batch import FitConstraints, MixtureBatch
from mixfit.distributions.compared import MixtureDensity, StackedDensity
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.quadrature import WeightedPoints, compute_bin_edges
from mixfit.fitting.standardization import StandardizedSample
from mixfit.fitting.univariate.newton import run_newton
from mixfit.fitting.univariate.steps import run_e_step, run_m_step

MAX_STACK_COMPONENTS = 100
COMPONENT_COUNTS = (14, 22, 36, 60, MAX_STACK_COMPONENTS)  # after each round of splits
INITIAL_CUT_SCORES = np.array([-4.0, -3.0, -1.9, -0.7, 0.7, 1.9, 3.0, 4.0])  # normal scores
# A divergence is negligible if it costs this many nats over the whole sample, within the bounds.
MAX_TOTAL_DIVERGENCE = 0.25
DIVERGENCE_TOLERANCE_BOUNDS = (5e-5, 2.5e-4)  # nats per value

DATA_BIN_COUNT = 300
TAIL_EXTENTS = np.geomspace(0.002, 3, 24)  # beyond each extreme value, in ranges of the values
MAX_BISECTION_ROUNDS = 24
MAX_CELL_LOG_CURVATURE = 0.02  # of the log density at the midpoint, from the mean at the ends
MAX_CELL_LOG_CHANGE = 1.0
MIN_CELL_MASS = 1e-9

PSEUDO_SAMPLE_SIZE = 1e5
EM_STEP_COUNT = 15
NEWTON_TOLERANCE = 0.1  # nats, on the pseudo-sample
NEWTON_ROUND_COUNT = 2
NEWTON_STEPS_PER_ROUND = 7
NEWTON_DAMPING = 1e-3
SPLIT_OFFSET = 0.5  # in sds


class ReducedStack(NamedTuple):
    """A normal `mixture`, and its Kullback-Leibler `divergence` from the stack, in nats."""

    mixture: Mixture
    divergence: float


class _DensityGrid(NamedTuple):
    """A quadrature rule of `nodes` and `widths`, with a density's values at the nodes."""

    nodes: FloatArray
    widths: FloatArray
    log_densities: FloatArray

    @property
    def masses(self) -> FloatArray:
        return np.asarray(self.widths * np.exp(self.log_densities))


def reduce_stack(stack: StackedDensity, sample: StandardizedSample) -> ReducedStack:
    """Write `stack` as a normal mixture of at most `MAX_STACK_COMPONENTS` components.

    Parameters
    ----------
    stack : StackedDensity
    sample : StandardizedSample
        The values that it was fitted to. They locate its modes, and bound the range that is
        approximated.

    Returns
    -------
    ReducedStack
        In the original units. A stack of small normal mixtures is reproduced exactly.
    """
    if (exact := _concatenate_normal_mixtures(stack)) is not None:
        return ReducedStack(mixture=exact, divergence=0.0)

    def compute_log_density(z: FloatArray) -> FloatArray:
        return stack.log_pdf(sample.center + sample.scale * z) + math.log(sample.scale)

    fitting_grid, checking_grid = _build_grids(compute_log_density, sample)
    masses = fitting_grid.masses
    has_mass = masses > MIN_CELL_MASS**2
    points = WeightedPoints(
        fitting_grid.nodes[has_mass], PSEUDO_SAMPLE_SIZE * masses[has_mass] / masses.sum()
    )
    optimize_mixture = partial(_optimize_mixture, points, sample.min_sd)
    mixture = optimize_mixture(_build_initial_mixture(points))
    divergences = _compute_local_divergences(checking_grid, mixture)
    best = ReducedStack(mixture=mixture, divergence=float(divergences.sum()))
    tolerance = np.clip(MAX_TOTAL_DIVERGENCE / sample.sample_size, *DIVERGENCE_TOLERANCE_BOUNDS)
    for k in COMPONENT_COUNTS:
        if best.divergence < tolerance:
            break
        errors = mixture.compute_responsibilities(checking_grid.nodes) @ divergences
        mixture = optimize_mixture(_split_worst_components(mixture, errors, k))
        divergences = _compute_local_divergences(checking_grid, mixture)
        if divergences.sum() < best.divergence:
            best = ReducedStack(mixture=mixture, divergence=float(divergences.sum()))
    return best._replace(mixture=best.mixture.apply_affine_transform(sample.center, sample.scale))


def _concatenate_normal_mixtures(stack: StackedDensity) -> Mixture | None:
    """Return `stack` as one mixture, or None if it has other members or too many components."""
    parts = []
    for weight, member in zip(stack.weights, stack.members, strict=True):
        if not isinstance(member, MixtureDensity) or member.is_log or member.mixture.df:
            return None
        parts.append([weight * member.mixture.weights, member.mixture.means, member.mixture.scales])
    weights, means, scales = np.hstack(parts)
    if weights.size > MAX_STACK_COMPONENTS:
        return None
    return Mixture.build_unchecked(weights, means, scales)


def _build_grids(
    compute_log_density: Callable[[FloatArray], FloatArray], sample: StandardizedSample
) -> tuple[_DensityGrid, _DensityGrid]:
    """Return a Gauss-Legendre grid for fitting, and a midpoint grid, on cells that are bisected.

    The second has other nodes, so it exposes a component that has collapsed onto one of the first.
    """
    values = sample.points.values
    data_knots = values[compute_bin_edges(sample.points, DATA_BIN_COUNT).clip(max=values.size - 1)]
    extents = TAIL_EXTENTS * (values[-1] - values[0])
    knots = np.unique(np.concatenate([values[0] - extents, data_knots, values[-1] + extents]))
    knot_logs = compute_log_density(knots)
    cells = np.array([knots[:-1], knots[1:], knot_logs[:-1], knot_logs[1:]])
    finished = []
    for round_number in range(1, MAX_BISECTION_ROUNDS + 1):
        lows, highs, low_logs, high_logs = cells
        midpoints = (lows + highs) / 2
        middle_logs = compute_log_density(midpoints)
        is_coarse = np.abs(middle_logs - low_logs / 2 - high_logs / 2) > MAX_CELL_LOG_CURVATURE
        is_coarse |= np.abs(high_logs - low_logs) > MAX_CELL_LOG_CHANGE
        max_densities = np.exp(np.max([low_logs, middle_logs, high_logs], axis=0))
        is_coarse &= max_densities * (highs - lows) > MIN_CELL_MASS
        is_coarse &= round_number < MAX_BISECTION_ROUNDS
        finished.append(np.array([midpoints, highs - lows, middle_logs])[:, ~is_coarse])
        if not is_coarse.any():
            break
        halves = [
            [lows, midpoints, low_logs, middle_logs],
            [midpoints, highs, middle_logs, high_logs],
        ]
        cells = np.hstack([np.array(half)[:, is_coarse] for half in halves])
    rows = np.hstack(finished)
    midpoint_grid = _DensityGrid(*rows[:, rows[0].argsort()])
    offsets = np.outer(midpoint_grid.widths, [-1, 1]) / math.sqrt(12)
    nodes = (midpoint_grid.nodes[:, None] + offsets).ravel()
    fitting_grid = _DensityGrid(
        nodes=nodes,
        widths=midpoint_grid.widths.repeat(2) / 2,
        log_densities=compute_log_density(nodes),
    )
    return fitting_grid, midpoint_grid


def _build_initial_mixture(points: WeightedPoints) -> Mixture:
    """Fit one component to each range of `points` between the quantiles at fixed normal scores."""
    probabilities = np.cumsum(points.weights) / PSEUDO_SAMPLE_SIZE
    cuts = probabilities.searchsorted(special.ndtr(INITIAL_CUT_SCORES))
    edges = np.unique([0, *cuts, probabilities.size])
    # The ranges overlap by a point on each side, so that none has a variance of zero.
    counts, means, variances = np.transpose(
        [
            points.select_range(max(0, start - 1), stop + 1).compute_moments()
            for start, stop in pairwise(edges)
        ]
    )
    return Mixture.build_unchecked(counts / counts.sum(), means, 2 * np.sqrt(variances))


def _optimize_mixture(points: WeightedPoints, min_sd: float, start: Mixture) -> Mixture:
    """Improve `start` on `points` by EM and Newton's method, with no sd below `min_sd`."""
    batch = MixtureBatch.from_mixture(start)
    for _ in range(EM_STEP_COUNT):
        statistics = run_e_step(points.values, points.weights, batch)
        batch = run_m_step(batch, statistics, _get_constraints(points, min_sd, batch))
    for _ in range(NEWTON_ROUND_COUNT):
        constraints = _get_constraints(points, min_sd, batch)
        result = run_newton(
            points,
            constraints.constrain_parameters(batch),
            constraints,
            tol=NEWTON_TOLERANCE,
            max_iter=NEWTON_STEPS_PER_ROUND,
            damping=NEWTON_DAMPING,
        )
        batch = result.parameters
    return batch.to_mixture()


def _get_constraints(points: WeightedPoints, min_sd: float, batch: MixtureBatch) -> FitConstraints:
    """Bound each sd of `batch` by the spacing of `points` at its mean, so that none collapses."""
    nodes = points.values
    spacings = np.interp(batch.means, nodes[1:-1], nodes[2:] - nodes[:-2])
    return FitConstraints(sample_size=PSEUDO_SAMPLE_SIZE, min_sd=np.maximum(spacings, min_sd))


def _compute_local_divergences(grid: _DensityGrid, mixture: Mixture) -> FloatArray:
    """Return each node's non-negative term of the divergence of `mixture` from `grid`."""
    log_densities = mixture.log_pdf(grid.nodes)
    log_ratios = grid.log_densities - log_densities
    return np.asarray(grid.masses * (log_ratios - 1) + grid.widths * np.exp(log_densities))


def _split_worst_components(mixture: Mixture, errors: FloatArray, k: int) -> Mixture:
    """Split the components with the largest `errors` in two, to give at most `k` components."""
    indices = np.argsort(-errors)[: k - mixture.k]
    weights = mixture.weights.copy()
    means = mixture.means.copy()
    scales = mixture.scales.copy()
    offsets = SPLIT_OFFSET * scales[indices]
    weights[indices] /= 2
    means[indices] -= offsets
    scales[indices] *= math.sqrt(1 - SPLIT_OFFSET**2)
    return Mixture.build_unchecked(
        weights=np.append(weights, weights[indices]),
        means=np.append(means, means[indices] + 2 * offsets),
        scales=np.append(scales, scales[indices]),
    )
