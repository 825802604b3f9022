"""The parametric bootstrap likelihood-ratio test of k components against k + 1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.multivariate import AnyMixture

STATISTIC_TIE_TOLERANCE = 1e-6
RELATIVE_ROUNDING_ERROR = 1e-9  # of the range; closer values count as equal
MAX_TICK_RESIDUAL = 0.02  # ticks
MAX_MEDIAN_GAP = 1_000  # ticks; a finer grid is indistinguishable from continuous values


class LikelihoodRatioTest(NamedTuple):
    """The test of `k` components against `k` + 1, from `draws` bootstrap replicates."""

    k: int
    statistic: float  # twice the log-likelihood gain
    p_value: float
    draws: int


def build_ratio_test(
    k: int, statistic: float, null_statistics: Sequence[float]
) -> LikelihoodRatioTest:
    """Compare the observed `statistic` with the `null_statistics` of the replicates."""
    threshold = statistic - STATISTIC_TIE_TOLERANCE
    exceedance_count = sum(value >= threshold for value in null_statistics)
    return LikelihoodRatioTest(
        k=k,
        statistic=statistic,
        p_value=(1 + exceedance_count) / (1 + len(null_statistics)),
        draws=len(null_statistics),
    )


def simulate_replicate(
    mixture: AnyMixture, transition: FloatArray | None, row_count: int, rng: np.random.Generator
) -> FloatArray:
    """Draw `row_count` rows from `mixture`: independently, or as a chain with `transition`."""
    if transition is None:
        return mixture.sample(row_count, rng)
    path = HiddenMarkovModel(mixture, transition).sample_path(row_count, rng)
    return np.concatenate([values for values, _ in path])


def infer_tick_size(values: FloatArray) -> float:
    """Return the spacing of the regular grid on which all `values` lie, or 0 if there is none."""
    gaps = np.diff(np.unique(values))
    gaps = gaps[gaps > RELATIVE_ROUNDING_ERROR * np.ptp(values)]
    if not gaps.size:
        return 0.0
    multiples = gaps / gaps.min()
    is_on_grid = np.abs(multiples - np.rint(multiples)).max() < MAX_TICK_RESIDUAL
    if is_on_grid and np.median(multiples) < MAX_MEDIAN_GAP:
        return float(gaps.sum() / np.rint(multiples).sum())
    return 0.0


def round_to_tick(values: FloatArray, tick_size: float, origin: float) -> FloatArray:
    """Round `values` to `origin` plus a multiple of `tick_size`, unless that is 0."""
    if not tick_size:
        return values
    return origin + tick_size * np.rint((values - origin) / tick_size)
