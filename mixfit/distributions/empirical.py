"""Sample moments and quantiles, which need no fitted model."""

import math
from collections.abc import Iterator
from typing import NamedTuple
lazy from statistics import NormalDist

import numpy as np

from mixfit.arrays import CHUNK_SIZE, FloatArray, iterate_chunks

QUANTILE_PROBABILITIES = (0.001, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.999)

_UNIT_WEIGHTS = np.ones(CHUNK_SIZE)


class WeightedMoments(NamedTuple):
    """The total weight, mean and variance of weighted values. The divisor is the total weight."""

    total_weight: float
    mean: float
    variance: float


class Moments(NamedTuple):
    """Sample moments with divisor n, and the Jarque-Bera test. The fields are JSON keys."""

    mean: float
    sd: float
    skewness: float
    excess_kurtosis: float
    jarque_bera: float
    jarque_bera_p: float


class QuantileComparison(NamedTuple):
    """A sample quantile beside that of the normal distribution with the same mean and sd."""

    probability: float
    observed: float
    normal: float


def iterate_weighted_chunks(
    values: FloatArray, weights: FloatArray | None
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Yield cache-sized chunks of `values` and `weights` (..., n). None means unit weights."""
    for chunk in iterate_chunks(values.shape[-1]):
        if weights is None:
            yield values[..., chunk], _UNIT_WEIGHTS[: chunk.stop - chunk.start]
        else:
            yield values[..., chunk], weights[..., chunk]


def compute_weighted_moments(
    values: FloatArray, weights: FloatArray | None = None
) -> WeightedMoments:
    """Compute the mean and variance of `values` (n,) by the two-pass algorithm."""
    total_weight = float(values.size if weights is None else weights.sum())
    # Subtracting one of the values first avoids cancellation when the offset dwarfs the spread.
    offset = values[values.size // 2]
    deviation_sum = sum(
        chunk_weights @ (chunk_values - offset)
        for chunk_values, chunk_weights in iterate_weighted_chunks(values, weights)
    )
    mean = offset + deviation_sum / total_weight
    square_sum = sum(
        chunk_weights @ np.square(chunk_values - mean)
        for chunk_values, chunk_weights in iterate_weighted_chunks(values, weights)
    )
    return WeightedMoments(
        total_weight=total_weight, mean=float(mean), variance=float(square_sum / total_weight)
    )


def compute_moments(values: FloatArray) -> Moments:
    """Compute the first four moments of `values` (n,), which must not be constant."""
    sample_size, mean, variance = compute_weighted_moments(values)
    sd = math.sqrt(variance)
    skewness = 0.0
    kurtosis = 0.0
    for chunk in iterate_chunks(values.size):
        z = (values[chunk] - mean) / sd
        squares = z * z
        skewness += float(squares @ z) / sample_size
        kurtosis += float(squares @ squares) / sample_size
    jarque_bera = sample_size / 6 * (skewness**2 + (kurtosis - 3) ** 2 / 4)
    return Moments(
        mean=mean,
        sd=sd,
        skewness=skewness,
        excess_kurtosis=kurtosis - 3,
        jarque_bera=jarque_bera,
        # The survival function of chi-squared with two degrees of freedom.
        jarque_bera_p=math.exp(-jarque_bera / 2),
    )


def compare_quantiles(
    sorted_values: FloatArray, sample_moments: Moments
) -> list[QuantileComparison]:
    """Compare the quantiles of `sorted_values` with those of a normal with `sample_moments`."""
    observed_quantiles = compute_sorted_quantiles(
        sorted_values, np.array(QUANTILE_PROBABILITIES)
    ).tolist()
    normal = NormalDist(sample_moments.mean, sample_moments.sd)
    return [
        QuantileComparison(
            probability=probability, observed=observed, normal=normal.inv_cdf(probability)
        )
        for probability, observed in zip(QUANTILE_PROBABILITIES, observed_quantiles, strict=True)
    ]


def compute_sorted_quantiles(sorted_values: FloatArray, probabilities: FloatArray) -> FloatArray:
    """Return `np.quantile` at `probabilities` along the last axis of `sorted_values`."""
    positions = probabilities * (sorted_values.shape[-1] - 1)
    lower_indices = np.minimum(positions.astype(np.int64), sorted_values.shape[-1] - 2)
    lower = sorted_values[..., lower_indices]
    upper = sorted_values[..., lower_indices + 1]
    return np.asarray(lower + (positions - lower_indices) * (upper - lower))
