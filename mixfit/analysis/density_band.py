"""A pointwise confidence band for a fitted density, by the circular block bootstrap."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from mixfit.arrays import FloatArray, IntArray
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.quadrature import WeightedPoints, compress_points
from mixfit.fitting.standardization import standardize_sample
from mixfit.fitting.univariate.newton import run_newton

CONFIDENCE_LEVEL = 0.95
MIN_BLOCK_COUNT = 8
BLOCK_LENGTH_FACTOR = 1.5  # coverage needs longer blocks than those of least mean squared error
MIN_EFFECTIVE_SAMPLE_SIZE = 30  # with fewer, the band is too narrow

REFIT_BIN_COUNT = 128
REFIT_BINS_PER_COMPONENT = 32
REFIT_TOLERANCE = 0.01  # nats; a standard error of the parameters is 0.5
MAX_REFIT_ITERATIONS = 40
# A resample repeats values, onto which a component could collapse.
MIN_REFIT_SCALE_RATIO = 0.25  # to the smallest fitted scale


class DensityBand(NamedTuple):
    """The fitted `mixture`, and its refits to resamples of blocks of `block_length` values."""

    mixture: Mixture
    refits: tuple[Mixture, ...]
    block_length: int
    critical_value: float  # the half-width, in bootstrap sds
    effective_sample_size: float

    @property
    def is_reliable(self) -> bool:
        return self.effective_sample_size >= MIN_EFFECTIVE_SAMPLE_SIZE

    def compute_bounds(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the lower and upper bounds of the density at `x`.

        The band is symmetric in the square root of the density, which stabilizes its variance.
        """
        root_density = np.sqrt(self.mixture.pdf(x))
        root_refits = np.sqrt([refit.pdf(x) for refit in self.refits])
        half_width = self.critical_value * root_refits.std(axis=0, ddof=1)
        return np.maximum(root_density - half_width, 0) ** 2, (root_density + half_width) ** 2


class _Dependence(NamedTuple):
    autocorrelation_time: float  # in rows: the long-run variance over the variance
    mean_lag: (
        float  # in rows: blocks of length b understate a variance by the fraction mean_lag / b
    )


def estimate_density_band(
    values: FloatArray,
    weights: FloatArray | None,
    mixture: Mixture,
    draw_count: int,
    *,
    equal_variance: bool = False,
) -> DensityBand:
    """Refit `mixture` to circular block bootstrap resamples of `values`.

    The block length follows Politis and White (2004). The critical value is a quantile of Student's
    t, which allows for the number of blocks and of draws, and is scaled up by the dependence that
    the blocks cut. The draws have a fixed seed.

    Parameters
    ----------
    values : ndarray of shape (n,)
        The observations that `mixture` was fitted to, in time order.
    weights : ndarray of shape (n,) or None
        Their observation weights.
    mixture : Mixture
    draw_count : int
        The number of resamples, at least 2.
    equal_variance : bool
        Whether the components share one scale.

    Returns
    -------
    DensityBand
    """
    sample = standardize_sample(values, mixture.k, weights)
    start = sample.standardize_mixture(mixture)
    constraints = sample.get_constraints(equal_variance)
    constraints = constraints._replace(
        min_sd=max(constraints.min_sd, MIN_REFIT_SCALE_RATIO * float(start.scales.min()))
    )
    start = constraints.constrain_parameters(start)
    order = np.argsort(values)
    sorted_values = sample.standardize_values(values[order])
    sorted_weights = np.ones(values.size) if weights is None else weights[order]
    dependence = _estimate_dependence(values, sorted_values, order)
    block_length = _select_block_length(dependence, round(sample.sample_size))

    rng = np.random.default_rng(0)
    bin_count = max(REFIT_BIN_COUNT, REFIT_BINS_PER_COMPONENT * mixture.k)
    refits: list[Mixture] = []
    while len(refits) < draw_count:
        draw_weights = _draw_row_counts(values.size, block_length, rng)[order] * sorted_weights
        if not (is_drawn := draw_weights > 0).any():
            continue
        draw_weights *= sample.sample_size / draw_weights.sum()
        points = WeightedPoints(sorted_values[is_drawn], draw_weights[is_drawn])
        result = run_newton(
            compress_points(points, bin_count),
            start,
            constraints,
            tol=REFIT_TOLERANCE,
            max_iter=MAX_REFIT_ITERATIONS,
        )
        refits.append(sample.unstandardize_mixture(result.parameters))

    block_count = max(sample.sample_size / block_length, 2.0)
    # Overlapping blocks have 1.5 times the degrees of freedom of separate ones.
    df = 1 / (1 / (1.5 * (block_count - 1)) + 1 / (draw_count - 1))
    variance_factor = (1 + min(dependence.mean_lag / block_length, 1)) / (1 - 1 / block_count)
    return DensityBand(
        mixture=mixture,
        refits=tuple(refits),
        block_length=block_length,
        critical_value=float(stdtrit(df, (1 + CONFIDENCE_LEVEL) / 2)) * math.sqrt(variance_factor),
        effective_sample_size=sample.sample_size / dependence.autocorrelation_time,
    )


def _estimate_dependence(
    values: FloatArray, sorted_values: FloatArray, order: IntArray
) -> _Dependence:
    """Return the stronger dependence of the ranks of `values` and of their absolute deviations.

    The first detects a persistent level, and the second volatility clustering.
    """
    ranks = np.empty(values.size)
    ranks[order] = sorted_values.searchsorted(sorted_values)
    ranks[order] += sorted_values.searchsorted(sorted_values, side="right")  # ties share a rank
    ranks -= ranks.mean()
    estimates = [_estimate_series_dependence(series) for series in (ranks, np.abs(ranks))]
    return _Dependence(
        autocorrelation_time=max(estimate.autocorrelation_time for estimate in estimates),
        mean_lag=max(estimate.mean_lag for estimate in estimates),
    )


def _estimate_series_dependence(series: FloatArray) -> _Dependence:
    """Sum the autocovariances of `series` over Geyer's (1992) initial positive sequence."""
    power_spectrum = np.abs(np.fft.rfft(series - series.mean(), 2 * series.size)) ** 2
    autocovariances = np.fft.irfft(power_spectrum)[: series.size // 2 * 2]
    if not autocovariances.size or autocovariances[0] <= 0:
        return _Dependence(autocorrelation_time=1.0, mean_lag=0.0)
    pair_count = np.logical_and.accumulate(autocovariances.reshape(-1, 2).sum(axis=1) > 0).sum()
    autocorrelations = autocovariances[1 : 2 * pair_count] / autocovariances[0]
    autocorrelation_time = max(1 + 2 * float(autocorrelations.sum()), 1.0)
    lag_sum = 2 * float(autocorrelations @ np.arange(1, autocorrelations.size + 1))
    return _Dependence(
        autocorrelation_time=autocorrelation_time, mean_lag=max(lag_sum, 0) / autocorrelation_time
    )


def _select_block_length(dependence: _Dependence, sample_size: int) -> int:
    length = BLOCK_LENGTH_FACTOR * (1.5 * dependence.mean_lag**2 * sample_size) ** (1 / 3)
    return max(min(round(length), sample_size // MIN_BLOCK_COUNT), 1)


def _draw_row_counts(sample_size: int, block_length: int, rng: np.random.Generator) -> IntArray:
    """Return how often each row occurs in one resample of circular blocks."""
    starts = rng.integers(sample_size, size=round(sample_size / block_length))
    rows = (starts[:, None] + np.arange(block_length)) % sample_size
    return np.bincount(rows.ravel(), minlength=sample_size)
