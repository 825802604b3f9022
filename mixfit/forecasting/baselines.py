"""The models that a backtest compares. Each forecasts the rows after a batch of windows."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr

from mixfit.arrays import FloatArray, iterate_chunks
from mixfit.distributions.batch import MixtureBatch
from mixfit.distributions.empirical import compute_sorted_quantiles
from mixfit.fitting.univariate.steps import compute_density_terms
from mixfit.forecasting.forecaster import (
    VolatilityModelBatch,
    add_break_component,
    fit_volatility_models,
)
from mixfit.forecasting.innovations import GRID, bin_innovations, fit_innovation_mixture
from mixfit.forecasting.windows import StandardizedWindows
from mixfit.risk.measures import Position, compute_batch_quantiles

WEAK_PRIOR_COUNT = 30.0  # just enough to keep a component from collapsing
STATIC_EM_ITERATIONS = 20
SIMULATED_EM_ITERATIONS = 60
KERNEL_CHUNK_SIZE = 256


class BacktestQuery(NamedTuple):
    """What every model must forecast at each origin."""

    breach_probabilities: FloatArray  # the probability of a VaR breach at each level
    position: Position
    horizon: int
    is_relative: bool  # the values are returns
    path_count: int  # to simulate at each refit, for a horizon beyond one row
    # One for each window. With a single seed, every refit would repeat the same sampling error.
    seeds: Sequence[int] = ()


class ForecastArrays(NamedTuple):
    """A model's forecasts at each origin, in the values' units."""

    quantiles: FloatArray  # (windows, origins, levels): the totals at which VaR is breached
    shortfalls: FloatArray | None  # ES, of the same shape; None for a baseline
    log_densities: FloatArray  # (windows, origins), at the realized totals
    percentiles: FloatArray  # (windows, origins): the CDF at the realized totals

    def map_arrays(self, function: Callable[[FloatArray], FloatArray]) -> ForecastArrays:
        return ForecastArrays._make(None if array is None else function(array) for array in self)


# Takes the windows, the realized totals (windows, origins), and the drift (windows,) of a total.
type BacktestModel = Callable[
    [StandardizedWindows, FloatArray, FloatArray, BacktestQuery], ForecastArrays
]


def forecast_filtered_mixture(
    windows: StandardizedWindows, realized: FloatArray, trend: FloatArray, query: BacktestQuery
) -> ForecastArrays:
    """Forecast with the default model."""
    filters = fit_volatility_models(windows, query.horizon)
    return forecast_with_filters(filters, windows, realized, trend, query)


def forecast_with_filters(
    filters: VolatilityModelBatch,
    windows: StandardizedWindows,
    realized: FloatArray,
    trend: FloatArray,
    query: BacktestQuery,
) -> ForecastArrays:
    """Forecast with the default model, given `filters` that were fitted to `windows`."""
    if query.horizon == 1:
        scales = filters.scales[:, windows.size :]
        innovations = filters.innovations
    else:
        scales = filters.predict_horizon_scales(query.horizon)
        innovations = _simulate_standardized_totals(filters, scales[:, :1], query)
    scales = scales[:, : realized.shape[1]]
    mixtures = add_break_component(innovations, scales * windows.unit[:, None], query.is_relative)
    mixtures = mixtures._replace(means=mixtures.means + trend[:, None, None])
    # The break component is too light to affect VaR, so quantiles are proportional to the scale.
    first_quantiles = (
        compute_var_quantiles(mixtures.select_mixtures(np.s_[:, 0]), query) - trend[:, None]
    )
    scale_ratios = scales / scales[:, :1]
    quantiles = trend[:, None, None] + first_quantiles[:, None] * scale_ratios[..., None]
    log_densities, percentiles = compute_log_density_and_cdf(mixtures, realized[..., None])
    return ForecastArrays(
        quantiles=quantiles,
        shortfalls=query.position.compute_shortfall(mixtures, quantiles),
        log_densities=log_densities[..., 0],
        percentiles=percentiles[..., 0],
    )


def forecast_static_mixture(
    windows: StandardizedWindows, realized: FloatArray, trend: FloatArray, query: BacktestQuery
) -> ForecastArrays:
    """Forecast with a mixture fitted to the window's totals, without a volatility filter."""
    totals, unit = _compute_window_totals(windows, query.horizon)
    fitted = fit_innovation_mixture(totals, WEAK_PRIOR_COUNT, STATIC_EM_ITERATIONS)
    means = trend[:, None] + unit * fitted.means
    mixtures = MixtureBatch.from_normal_parameters(fitted.weights, means, unit * fitted.scales)
    return _evaluate_static_mixtures(mixtures, realized, query)


def forecast_normal(
    windows: StandardizedWindows, realized: FloatArray, trend: FloatArray, query: BacktestQuery
) -> ForecastArrays:
    """Forecast with a normal that has the mean and sd of the window's totals."""
    totals, unit = _compute_window_totals(windows, query.horizon)
    means = trend[:, None] + unit * totals.mean(axis=1, keepdims=True)
    sds = unit * totals.std(axis=1, keepdims=True)
    return _evaluate_static_mixtures(
        MixtureBatch.from_normal_parameters(np.ones_like(sds), means, sds), realized, query
    )


def forecast_historical(
    windows: StandardizedWindows, realized: FloatArray, trend: FloatArray, query: BacktestQuery
) -> ForecastArrays:
    """Forecast by historical simulation, with the log score of a kernel density estimate.

    The kernel is a Student t with 3 degrees of freedom. With a normal kernel, one record move
    would dominate the score.
    """
    totals, unit = _compute_window_totals(windows, query.horizon)
    totals = np.sort(totals)
    sample_size = totals.shape[1]
    origin_count = realized.shape[1]
    probabilities = (
        query.breach_probabilities if query.position.side > 0 else 1 - query.breach_probabilities
    )
    quantiles = trend[:, None] + unit * compute_sorted_quantiles(totals, probabilities)

    x = (realized - trend[:, None]) / unit
    bandwidth = sample_size**-0.2
    grid_weights = bin_innovations(totals, np.ones_like(totals)) / sample_size
    densities = np.empty(x.shape)
    for origins in iterate_chunks(origin_count, KERNEL_CHUNK_SIZE):
        kernel_root = 1 / (1 + np.square((x[:, origins, None] - GRID) / bandwidth))
        kernel_sums = np.vecdot(kernel_root * kernel_root, grid_weights[:, None])
        densities[:, origins] = kernel_sums * 2 / (np.pi * bandwidth * unit)
    ranks = np.array([sample.searchsorted(row) for sample, row in zip(totals, x, strict=True)])
    return ForecastArrays(
        quantiles=quantiles[:, None].repeat(origin_count, axis=1),
        shortfalls=None,
        log_densities=np.log(densities + 1e-300),
        percentiles=(ranks + 0.5) / (sample_size + 1),
    )


BACKTEST_MODELS: dict[str, BacktestModel] = {
    "mixfit": forecast_filtered_mixture,
    "static-mixture": forecast_static_mixture,
    "normal": forecast_normal,
    "historical": forecast_historical,
}


def compute_log_density_and_cdf(
    mixtures: MixtureBatch, realized: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the log density and the CDF of `mixtures` (..., k) at `realized` (..., n)."""
    row_terms = compute_density_terms(realized, mixtures)
    cdf = (mixtures.weights[..., None] * ndtr(2**0.5 * row_terms.scaled_z)).sum(axis=-2)
    return row_terms.log_density, cdf.clip(0, 1)


def _simulate_standardized_totals(
    filters: VolatilityModelBatch, scales: FloatArray, query: BacktestQuery
) -> MixtureBatch:
    """Fit a mixture to the simulated totals from each window's end, divided by their `scales`.

    The later origins of a window reuse this mixture with their own scales.
    """
    totals = np.zeros((len(scales), query.path_count))
    for index, seed in enumerate(query.seeds):
        model = filters.take(slice(index, index + 1))
        steps = model.simulate_innovations(query.path_count, np.random.default_rng(seed))
        for step in islice(steps, query.horizon):
            totals[index] += (step.scales * step.innovations)[0]
    standardized = (totals - totals.mean(axis=1, keepdims=True)) / scales
    return fit_innovation_mixture(standardized, WEAK_PRIOR_COUNT, SIMULATED_EM_ITERATIONS)


def _compute_window_totals(
    windows: StandardizedWindows, horizon: int
) -> tuple[FloatArray, FloatArray]:
    """Return each window's standardized overlapping totals, and their unit (windows, 1)."""
    totals = windows.moves[:, : windows.size]
    if horizon > 1:
        cumulative = np.cumsum(totals - totals.mean(axis=1, keepdims=True), axis=1)
        totals = (cumulative[:, horizon:] - cumulative[:, :-horizon]) / horizon**0.5
    return totals, windows.unit[:, None] * horizon**0.5


def _evaluate_static_mixtures(
    mixtures: MixtureBatch, realized: FloatArray, query: BacktestQuery
) -> ForecastArrays:
    log_densities, percentiles = compute_log_density_and_cdf(mixtures, realized)
    return ForecastArrays(
        quantiles=compute_var_quantiles(mixtures, query)[:, None].repeat(realized.shape[1], 1),
        shortfalls=None,
        log_densities=log_densities,
        percentiles=percentiles,
    )


def compute_var_quantiles(mixtures: MixtureBatch, query: BacktestQuery) -> FloatArray:
    """Return the totals (..., levels) at which the VaR of `mixtures` (..., k) is breached."""
    side = query.position.side
    return side * compute_batch_quantiles(
        mixtures._replace(means=side * mixtures.means), query.breach_probabilities
    )
