"""An adaptive kernel density estimate whose bandwidths are selected by cross-validation.

Each value's bandwidth is proportional to a power of the distance to its nearest neighbors; the
power 1/2 is Abramson's rule, and 0 a fixed bandwidth. For positive values, a third rule is
proportional to the value. The estimate averages several bandwidths of each rule with the weights
that best predict omitted blocks, so its kernel is a scale mixture of normals.
"""

import math
from typing import NamedTuple

import numpy as np

from mixfit.arrays import MIN_FLOAT32_EXPONENT, FloatArray, IntArray
from mixfit.distributions.compared import MixtureDensity
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.quadrature import compute_bin_edges
from mixfit.fitting.stacking import StackingPrior, fit_stacking_weights
from mixfit.fitting.standardization import StandardizedSample

KERNEL_BIN_COUNT = 400
NEIGHBOR_COUNT_FACTOR = 5  # times the square root of the sample size
NEIGHBOR_WINDOW_COUNT = 17
SENSITIVITIES = (0.0, 0.5)  # the powers of the neighbor distance
# The typical bandwidths are geometrically spaced, from this fraction of the typical neighbor
# distance to this fraction of the sample's scale.
MIN_BANDWIDTH_FRACTION = 1 / 20
MAX_BANDWIDTH_FRACTION = 1 / 4
BANDWIDTH_COUNT = 6
MIN_BANDWIDTH_TO_BIN_VARIANCE_RATIO = 3  # a narrower kernel would resolve the bins
MERGE_DISTANCE = 0.7  # in bandwidths
BANDWIDTH_PRIOR = StackingPrior(observation_count=100.0, temperature=8.0)


class KernelFit(NamedTuple):
    """A kernel estimate, and its effective degrees of freedom."""

    density: MixtureDensity
    effective_parameter_count: float


class _KernelBins(NamedTuple):
    """Groups of adjacent values, each with shape (bins,)."""

    counts: FloatArray
    means: FloatArray
    variances: FloatArray


def fit_kernel_density(sample: StandardizedSample, block_indices: IntArray) -> KernelFit:
    """Fit an adaptive kernel estimate, with bandwidths by leave-one-block-out cross-validation.

    Parameters
    ----------
    sample : StandardizedSample
        Unweighted values. No bandwidth is below its `min_sd`.
    block_indices : ndarray of int of shape (n,)
        The block of each sorted value. There must be at least two blocks.

    Returns
    -------
    KernelFit
        The density is in the original units. Kernels that nearly coincide are merged.
    """
    values = sample.points.values
    edges = np.arange(values.size + 1)
    if values.size > KERNEL_BIN_COUNT:
        edges = compute_bin_edges(sample.points, KERNEL_BIN_COUNT)
    bins = _merge_bins(_KernelBins(np.ones(values.size), values, np.zeros(values.size)), edges[:-1])
    bandwidths = _build_bandwidths(sample, bins, (edges[:-1] + edges[1:]) // 2)

    block_count = int(block_indices.max()) + 1
    cells = np.arange(edges.size - 1).repeat(np.diff(edges)) * block_count + block_indices
    counts = np.bincount(cells, minlength=bins.counts.size * block_count).reshape(-1, block_count)
    is_occupied = counts > 0
    other_counts = bins.counts[:, None] - counts
    # The last column gives the density of all blocks.
    source_weights = np.column_stack([other_counts, bins.counts])
    source_weights /= source_weights.sum(axis=0).clip(1)
    densities = np.array([_smooth_bins(bins, row, source_weights) for row in bandwidths])
    held_out_log_densities = np.log(densities[..., :-1][:, is_occupied])
    weights = fit_stacking_weights(
        held_out_log_densities, counts[is_occupied].astype(float), BANDWIDTH_PRIOR
    )

    # The trace of the smoother: the sum of each value's share of the density at itself.
    self_densities = weights @ (bandwidths**2 + 2 * bins.variances) ** -0.5 / values.size
    return KernelFit(
        density=MixtureDensity(
            _build_mixture(bins, bandwidths, weights).apply_affine_transform(
                sample.center, sample.scale
            )
        ),
        effective_parameter_count=float(
            bins.counts @ (self_densities / (weights @ densities[..., -1]))
        ),
    )


def _merge_bins(bins: _KernelBins, starts: IntArray) -> _KernelBins:
    """Merge the ranges of `bins` that begin at `starts`, preserving their first two moments."""
    counts = np.add.reduceat(bins.counts, starts)
    means = np.add.reduceat(bins.counts * bins.means, starts) / counts
    deviations = bins.means - means.repeat(np.diff(starts, append=bins.means.size))
    variances = np.add.reduceat(bins.counts * (bins.variances + deviations**2), starts) / counts
    return _KernelBins(counts=counts, means=means, variances=variances)


def _build_bandwidths(sample: StandardizedSample, bins: _KernelBins, ranks: IntArray) -> FloatArray:
    """Return the candidate bandwidths (candidates, bins) of `bins`, which are at `ranks`."""
    values = sample.points.values
    neighbor_count = min(values.size // 2, round(NEIGHBOR_COUNT_FACTOR * math.sqrt(values.size)))
    offsets = np.linspace(0, neighbor_count, NEIGHBOR_WINDOW_COUNT).astype(np.int64)
    starts = (ranks - offsets[:, None]).clip(0, values.size - 1 - neighbor_count)
    radii = np.maximum(bins.means - values[starts], values[starts + neighbor_count] - bins.means)
    distances = np.maximum(radii.min(axis=0), sample.min_sd)
    typical_distance = math.exp(bins.counts @ np.log(distances) / values.size)
    central_range = values[-1 - values.size // 8] - values[values.size // 8]
    typical_bandwidths = np.geomspace(
        MIN_BANDWIDTH_FRACTION * typical_distance,
        max(MAX_BANDWIDTH_FRACTION * central_range, typical_distance),
        BANDWIDTH_COUNT,
    )
    factors = [(distances / typical_distance) ** sensitivity for sensitivity in SENSITIVITIES]
    if sample.center + sample.scale * values[0] > 0:
        # A price moves by amounts that are proportional to it.
        levels = sample.center + sample.scale * bins.means
        factors.append(levels / math.exp(bins.counts @ np.log(levels) / values.size))
    bandwidths = np.vstack([np.outer(typical_bandwidths, row) for row in factors])
    bin_floors = np.sqrt(MIN_BANDWIDTH_TO_BIN_VARIANCE_RATIO * bins.variances)
    return np.asarray(np.maximum(bandwidths, np.maximum(bin_floors, sample.min_sd)))


def _smooth_bins(
    bins: _KernelBins, bandwidths: FloatArray, source_weights: FloatArray
) -> FloatArray:
    """Return sqrt(2 pi) times the density in each bin, for each column of `source_weights`."""
    variances = bins.variances[:, None] + (bandwidths**2 + bins.variances)
    precisions = np.reciprocal(variances, out=variances)
    exponents = np.square(bins.means[:, None] - bins.means)
    exponents *= -0.5 * precisions
    kernels = np.exp(np.maximum(exponents, MIN_FLOAT32_EXPONENT).astype(np.float32))
    return np.asarray((kernels * np.sqrt(precisions)) @ source_weights)


def _build_mixture(bins: _KernelBins, bandwidths: FloatArray, weights: FloatArray) -> Mixture:
    """Return the average with `weights` of the estimates with each row of `bandwidths`."""
    parts = []
    for weight, row in zip(weights[weights > 0], bandwidths[weights > 0], strict=True):
        steps = np.diff(bins.means) / np.minimum(row[1:], row[:-1]) + np.abs(np.diff(np.log(row)))
        cells = np.cumulative_sum(steps.clip(max=1), include_initial=True) // MERGE_DISTANCE
        kernels = _KernelBins(weight * bins.counts, bins.means, bins.variances + row**2)
        parts.append(_merge_bins(kernels, np.flatnonzero(np.diff(cells, prepend=-1))))
    counts, means, variances = np.hstack(parts)
    return Mixture.build_unchecked(counts / counts.sum(), means, np.sqrt(variances))
