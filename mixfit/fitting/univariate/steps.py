"""The E step and the M step, for one mixture or a batch.

`values` and `weights` have shape (n,), or (..., n) to give each mixture of the batch its own data.
Per-point arrays are computed in the dtype of `values`. Throughout, z is (value - mean) / scale.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, exponentiate_in_place, sum_records
from mixfit.distributions.batch import FitConstraints, MixtureBatch
from mixfit.fitting.quadrature import WeightedPoints

SQRT_2 = math.sqrt(2)
MIN_COMPONENT_COUNT = 1e-200  # added to divisors, so that an empty component stays finite


class SufficientStatistics(NamedTuple):
    """Each component's responsibility-weighted sums over the points, with shape (..., k).

    For Student t components, the last three also weight each point by its expected precision.
    """

    log_likelihood: FloatArray  # (...)
    component_counts: FloatArray  # the sum of 1
    precision_weighted_counts: FloatArray  # the sum of the precision weights
    z_sums: FloatArray  # the sum of z
    squared_z_sums: FloatArray  # the sum of z²


class DensityTerms(NamedTuple):
    """The intermediate arrays of a mixture's log density at n points."""

    scaled_z: FloatArray  # (..., k, n): z / sqrt(2), whose square is minus a normal's exponent
    half_squares: FloatArray  # (..., k, n): z² / 2
    joint_densities: FloatArray  # (..., k, n): proportional to the responsibilities at each point
    joint_sums: FloatArray  # (..., n): the sum of the previous field over the components
    log_density: FloatArray  # (..., n)


def compute_standardized_residuals(
    values: FloatArray, batch: MixtureBatch
) -> tuple[FloatArray, FloatArray]:
    """Return z / sqrt(2) and z² / 2 of `values` under `batch`, each with shape (..., k, n)."""
    scaled_z = values[..., None, :] - batch.means.astype(values.dtype, copy=False)[..., None]
    scaled_z *= (1 / SQRT_2 / batch.scales).astype(values.dtype, copy=False)[..., None]
    return scaled_z, scaled_z * scaled_z


def compute_component_log_densities(
    half_squares: FloatArray, batch: MixtureBatch, mixing_weights: FloatArray | float
) -> FloatArray:
    """Return the log of `mixing_weights` times each component's density, as (..., k, n)."""
    log_offsets = np.log(mixing_weights / batch.scales)[..., None]
    return batch.component_family.compute_offset_log_density(half_squares, log_offsets)


def compute_density_terms(values: FloatArray, batch: MixtureBatch) -> DensityTerms:
    """Evaluate the log density of each mixture of `batch` at `values`, with its intermediates."""
    scaled_z, half_squares = compute_standardized_residuals(values, batch)
    joint_densities = compute_component_log_densities(half_squares, batch, batch.weights)
    log_density = exponentiate_in_place(joint_densities)
    joint_sums = np.add.reduce(joint_densities, axis=-2)
    log_density += np.log(joint_sums)
    return DensityTerms(scaled_z, half_squares, joint_densities, joint_sums, log_density)


def run_e_step(
    values: FloatArray, weights: FloatArray, batch: MixtureBatch
) -> SufficientStatistics:
    """Compute the log-likelihood and sufficient statistics of weighted `values` under `batch`."""
    scaled_z, half_squares, responsibilities, joint_sums, log_density = compute_density_terms(
        values, batch
    )
    responsibilities *= (weights / joint_sums)[..., None, :]
    total_log_likelihood = np.vecdot(log_density, weights)
    return compute_sufficient_statistics(
        total_log_likelihood, responsibilities, scaled_z, half_squares, batch
    )


def compute_sufficient_statistics(
    log_likelihood: FloatArray,
    responsibilities: FloatArray,
    scaled_z: FloatArray,
    half_squares: FloatArray,
    batch: MixtureBatch,
) -> SufficientStatistics:
    """Reduce per-point arrays (..., k, n) to sufficient statistics.

    `responsibilities` include the observation weights, and are overwritten. `log_likelihood` is
    passed through to the result.
    """
    ones = _get_ones(scaled_z.shape[-1], scaled_z.dtype)
    counts = np.vecdot(responsibilities, ones).astype(np.float64, copy=False)
    precision_sums = counts
    if batch.is_student:
        responsibilities *= batch.component_family.compute_precision_weights(half_squares)
        precision_sums = np.vecdot(responsibilities, ones).astype(np.float64, copy=False)
    z_sums = SQRT_2 * np.vecdot(responsibilities, scaled_z)
    squared_z_sums = 2 * np.vecdot(responsibilities, half_squares)
    return SufficientStatistics(log_likelihood, counts, precision_sums, z_sums, squared_z_sums)


@lru_cache(maxsize=8)
def _get_ones(length: int, dtype: np.dtype[Any]) -> FloatArray:
    return np.ones(length, dtype)


def run_chunked_e_step(points: WeightedPoints, batch: MixtureBatch) -> SufficientStatistics:
    """Run the E step of `batch` over any number of `points`, in constant memory."""
    return SufficientStatistics(
        *sum_records(
            run_e_step(values, weights, batch) for values, weights in points.iterate_chunks()
        )
    )


def run_m_step(
    batch: MixtureBatch, statistics: SufficientStatistics, constraints: FitConstraints
) -> MixtureBatch:
    """Return the parameters that maximize the expected log-likelihood under `constraints`.

    `statistics` come from the E step of `batch`. The degrees of freedom are not updated.
    """
    counts = statistics.component_counts + MIN_COMPONENT_COUNT
    weights = counts / np.add.reduce(counts, axis=-1, keepdims=True)
    mean_z = statistics.z_sums / (statistics.precision_weighted_counts + MIN_COMPONENT_COUNT)
    variances = (statistics.squared_z_sums - mean_z * statistics.z_sums) / counts * batch.scales**2
    if constraints.equal_variance:
        variances[...] = np.vecdot(weights, variances)[..., None]
    scales = np.sqrt(np.maximum(variances, constraints.min_sd**2))
    return MixtureBatch(weights, batch.means + mean_z * batch.scales, scales, batch.df)


def compute_log_likelihoods(points: WeightedPoints, batch: MixtureBatch) -> FloatArray:
    """Return the log-likelihood of `points` under each mixture of `batch`, with shape (...)."""
    return np.asarray(
        sum(
            np.vecdot(compute_density_terms(values, batch).log_density, weights)
            for values, weights in points.iterate_chunks()
        )
    )


def compute_log_likelihood(points: WeightedPoints, parameters: MixtureBatch) -> float:
    """Return the log-likelihood of `points` under the `parameters` of one mixture."""
    return float(compute_log_likelihoods(points, parameters))
