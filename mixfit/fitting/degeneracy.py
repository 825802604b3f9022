"""Detection of degenerate components: spurious likelihood maxima at a few close observations.

The likelihood of a mixture is unbounded, so its highest local maximum is often spurious.
docs/fitting.md states these rules for users.
"""

import math

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, normalize_log_weights
from mixfit.distributions.batch import FitConstraints, MixtureBatch

SD_FLOOR_TOLERANCE = 1.01  # an optimizer may stop this factor above the floor

# A narrow component has less than this fraction of the scale of its neighbors.
NARROW_SCALE_RATIO = 0.1
MIN_NARROW_COMPONENT_COUNT = 15  # observations
POINT_MASS_FRACTION = 0.05  # the fraction of the observations that makes one value a point mass

# Fewer observations than this form a cluster by chance anywhere, so a wider scale is suspect too.
LOW_COUNT = 5
LOW_COUNT_SCALE_RATIO = 0.5

# Limits on the number of observations that the other components expect as far out as a component.
UNLIKELY_EXPECTED_COUNT = 0.05
NEGLIGIBLE_EXPECTED_COUNT = 1e-9
MIN_OUTLIER_DISTANCE = 10  # in sds of the other components

EMPTY_COUNT = 0.5  # observations

# In a small sample, the count thresholds are capped at the sample size over these divisors.
SMALL_SAMPLE_DIVISOR = 5
EMPTY_COUNT_DIVISOR = 100


def is_at_sd_floor(scales: FloatArray, min_sd: float) -> BoolArray:
    """Return whether each of `scales` is at the lower bound `min_sd`."""
    return scales <= SD_FLOOR_TOLERANCE * min_sd


def is_nondegenerate(batch: MixtureBatch, constraints: FitConstraints) -> BoolArray:
    """Return whether each mixture of `batch` has no degenerate component, with shape (...)."""
    return np.asarray(~find_degenerate_components(batch, constraints).any(axis=-1))


def find_degenerate_components(batch: MixtureBatch, constraints: FitConstraints) -> BoolArray:
    """Return a mask (..., k) of the components of `batch` that are empty or spurious.

    A narrow component is spurious unless it is a cluster of at least sqrt(n) observations, a point
    mass at the sd floor, or an isolated outlier that the other components cannot explain.
    """
    sample_size = constraints.sample_size
    slack = constraints.degeneracy_slack
    counts = batch.weights * (sample_size * slack)
    count_cap = sample_size / SMALL_SAMPLE_DIVISOR
    required_counts = np.where(
        is_at_sd_floor(batch.scales, constraints.min_sd),
        POINT_MASS_FRACTION * sample_size,
        np.sqrt(sample_size),
    )
    is_small = counts < np.maximum(
        required_counts, np.minimum(MIN_NARROW_COMPONENT_COUNT, count_cap)
    )
    is_low_count = counts < np.minimum(LOW_COUNT, count_cap)
    # No scale ratio is below that to the widest component, so most mixtures need no further test.
    max_scales = np.maximum.reduce(batch.scales, axis=-1, keepdims=True)
    is_suspect = is_low_count | (is_small & (batch.scales < NARROW_SCALE_RATIO * max_scales))
    if batch.k == 1 or not np.count_nonzero(is_suspect):
        return np.zeros(batch.means.shape, dtype=bool)

    # Entry (i, j) approximates the log of the number of observations that component i expects as
    # far out as the mean of j. A tail probability decays like the kernel of dimension 0.
    z = (batch.means[..., None, :] - batch.means[..., None]) / batch.scales[..., None]
    neighbor_weights = batch.component_family.compute_log_kernel(z**2, dimension=0)
    neighbor_weights += np.log(batch.weights * sample_size)[..., None]
    diagonal = np.arange(batch.k)
    neighbor_weights[..., diagonal, diagonal] = -np.inf
    log_expected_counts = normalize_log_weights(neighbor_weights)
    scale_ratios = slack * batch.scales / np.vecmat(batch.scales, neighbor_weights)

    is_unlikely = log_expected_counts < math.log(UNLIKELY_EXPECTED_COUNT)
    is_narrow_spurious = (scale_ratios < NARROW_SCALE_RATIO) & is_small
    is_narrow_spurious &= ~(log_expected_counts < math.log(NEGLIGIBLE_EXPECTED_COUNT))
    if np.count_nonzero(is_narrow_spurious & is_unlikely):
        is_distant = _compute_distances_from_others(batch) > MIN_OUTLIER_DISTANCE
        is_narrow_spurious &= ~(is_unlikely & is_distant)
    is_low_count_spurious = (scale_ratios < LOW_COUNT_SCALE_RATIO) & is_low_count & ~is_unlikely
    is_empty = counts < np.minimum(EMPTY_COUNT, sample_size / EMPTY_COUNT_DIVISOR)
    return np.asarray(is_narrow_spurious | is_low_count_spurious | is_empty)


def _compute_distances_from_others(batch: MixtureBatch) -> FloatArray:
    """Return the absolute z-score (..., k) of each mean under the mixture of the others."""
    weights, means, scales, df = batch
    sds = scales * np.sqrt(df / (df - 2)) if batch.is_student else scales
    other_weights = weights[..., None, :] * (1 - np.eye(batch.k))
    other_weights /= other_weights.sum(axis=-1, keepdims=True)
    other_means = np.matvec(other_weights, means)
    second_moments = sds[..., None, :] ** 2 + (means[..., None, :] - other_means[..., None]) ** 2
    other_sds = np.sqrt(np.vecdot(other_weights, second_moments))
    return np.asarray(np.abs(means - other_means) / other_sds)
