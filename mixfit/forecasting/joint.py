"""The joint forecaster: a volatility filter per series, and dynamic correlations.

Nearly collinear series are modeled through their regression residuals (`joint_collinearity`).
The constants were tuned on the tuning stocks of `python -m benchmarks books`.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, iterate_chunks
from mixfit.distributions.factor_mixture import FactorComponents, FactorMixture
from mixfit.forecasting.forecaster import MAX_BATCH_VALUES, fit_volatility_models
from mixfit.forecasting.joint_collinearity import (
    ResidualBasis,
    compute_first_principal_component,
    fit_residual_basis,
)
from mixfit.forecasting.joint_components import (
    PRIOR_COMPONENTS,
    aggregate_components,
    fit_components,
)
from mixfit.forecasting.volatility import compute_ewma
from mixfit.forecasting.windows import History, standardize_windows

MAX_INNOVATION_SDS = 2.5  # one extreme row must not set a correlation
MAX_SQUARED_INNOVATION = 16
# The correlation matrix is a weighted average of three EWMA matrices.
EWMA_HALF_LIVES = np.array([14.0, 100.0, 2_000.0])
EWMA_WEIGHTS = np.array([0.18, 0.52, 0.3])
DIAGONAL_LOADING = 1e-4
# Odds of the one-factor target against the EWMA estimate.
BASE_SHRINKAGE = 0.06
SHRINKAGE_PER_SERIES = 1 / 250
# Every scale is multiplied by a power of the EWMA of the mean absolute innovation of all series.
COMMON_VOLATILITY_EXPONENT = 0.15
COMMON_VOLATILITY_HALF_LIFE = 5.0
COMMON_VOLATILITY_HORIZON_DECAY = 0.3
MIN_COMMON_VOLATILITY = 0.3
CORRELATION_UPDATE_ROWS = 20  # window rows that are standardized by the same matrix
# Forecasts use a current matrix, so their errors are smaller than those of the window's rows.
IN_SAMPLE_SCALE_CORRECTION = 0.975
# A residual may be nearly zero between rare jumps. Its scale keeps this fraction of its sd.
MIN_RESIDUAL_SCALE_RATIO = 0.25
LONG_RUN_ROWS = 250
MAX_BATCH_MATRIX_ENTRIES = 400_000


class JointForecaster(NamedTuple):
    """The model of d series, fitted to a window and filtered through the rows after it.

    Fields of size m describe the coordinates of `basis` that are not redundant.
    """

    converged: bool
    drift: FloatArray  # (d,)
    basis: ResidualBasis
    long_run_scales: FloatArray  # (m,): one-period scales over the last LONG_RUN_ROWS rows
    scales: FloatArray  # (origins, m): of the total over the horizon, from each origin
    components: FactorComponents
    factor_weights: FloatArray  # (m,)
    ewma_products: FloatArray  # (3, m, m): of the innovations, at the end of the window
    later_innovations: FloatArray  # (origins - 1, m): winsorized, after the window

    @property
    def is_constant(self) -> BoolArray:
        """Which series are riskless, shape (d,). Their forecast scales are negligible."""
        return self.basis.is_constant

    @property
    def next_distribution(self) -> FactorMixture:
        """The forecast from the end of the window."""
        return self._build_mixture(self.scales[0], self.ewma_products)

    def predict_blended(self, short_term_weight: float) -> FactorMixture:
        """Return the one-period forecast with variances blended with their long-run values.

        `short_term_weight` is the weight of the next period's variances, from 0 to 1.
        """
        variances = (
            short_term_weight * self.scales[0] ** 2
            + (1 - short_term_weight) * self.long_run_scales**2
        )
        return self._build_mixture(np.sqrt(variances), self.ewma_products)

    def iterate_forecasts(self) -> Iterator[tuple[slice, FactorMixture]]:
        """Yield (origins, forecasts from those origins), in batches of bounded memory."""
        products = self.ewma_products
        rates = (1 - 0.5 ** (1 / EWMA_HALF_LIVES))[:, None, None, None]
        batch_size = max(1, MAX_BATCH_MATRIX_ENTRIES // self.drift.size**2)
        for origins in iterate_chunks(len(self.scales), batch_size):
            z = self.later_innovations[origins].T
            outer_products = np.broadcast_to(z[:, None] * z, (*products.shape, z.shape[1]))
            running_products = compute_ewma(outer_products, rates, products[..., None])
            products = running_products[..., -1]
            by_origin = np.moveaxis(running_products[..., : origins.stop - origins.start], -1, 0)
            yield origins, self._build_mixture(self.scales[origins], by_origin)

    def _build_mixture(self, scales: FloatArray, ewma_products: FloatArray) -> FactorMixture:
        coordinates = FactorMixture(
            components=self.components,
            drift=np.zeros(self.factor_weights.size),
            scales=scales,
            correlation=_estimate_correlation(ewma_products, self.factor_weights),
            factor_weights=self.factor_weights,
        )
        return self.basis.restore_mixture(coordinates, self.drift)


class _MarginalFilters(NamedTuple):
    converged: bool
    drift: FloatArray  # (m,)
    one_period_scales: FloatArray  # (m, rows + 1)
    horizon_scales: FloatArray  # (m, origins)


def fit_joint_forecaster(history: History, window_size: int, horizon: int = 1) -> JointForecaster:
    """Fit the joint forecaster.

    Parameters
    ----------
    history : History
        The changes of d series, shape (d, rows). At least one series must vary.
    window_size : int
        The number of leading rows to fit. The end of the window and each later row is an origin.
    horizon : int
        The number of periods in the forecast total.

    Returns
    -------
    JointForecaster
        Its `drift` is per period, and its `scales` are those of the total.
    """
    window_values = history.values[:, :window_size]
    basis = fit_residual_basis(window_values)
    is_modeled = ~basis.is_redundant
    coordinates = _transform_history(history, basis).take(is_modeled)
    residual_sds = np.where(
        basis.is_residual[is_modeled], coordinates.values[:, :window_size].std(axis=1), 0.0
    )
    marginals = _fit_marginal_filters(
        coordinates, window_size, horizon, MIN_RESIDUAL_SCALE_RATIO * residual_sds
    )
    coordinate_drift = basis.transform_values(window_values.mean(axis=1))
    coordinate_drift[is_modeled] = marginals.drift

    z = (coordinates.values - marginals.drift[:, None]) / marginals.one_period_scales[:, :-1]
    z_sds = np.sqrt(np.minimum(z[:, :window_size] ** 2, MAX_SQUARED_INNOVATION).mean(axis=1))
    z /= z_sds[:, None]
    common_volatility = _filter_common_volatility(z, window_size)
    innovations = (z / common_volatility[:-1]).T
    winsorized = innovations.clip(-MAX_INNOVATION_SDS, MAX_INNOVATION_SDS)

    factor_weights = compute_first_principal_component(winsorized[:window_size])
    ewma_products, components = _fit_window(innovations[:window_size], factor_weights)
    if horizon > 1:
        components = aggregate_components(components, horizon, factor_weights.size)
    common_factor = common_volatility[window_size:] ** (
        1 / horizon**COMMON_VOLATILITY_HORIZON_DECAY
    )
    scales = IN_SAMPLE_SCALE_CORRECTION * marginals.horizon_scales * z_sds[:, None] * common_factor
    recent_scales = marginals.one_period_scales[
        :, max(0, window_size - LONG_RUN_ROWS) : window_size
    ]
    return JointForecaster(
        converged=marginals.converged,
        drift=basis.inverse_matrix @ coordinate_drift,
        basis=basis,
        long_run_scales=np.sqrt(np.square(recent_scales).mean(axis=1)) * z_sds,
        scales=scales.T,
        components=components,
        factor_weights=factor_weights,
        ewma_products=ewma_products,
        later_innovations=winsorized[window_size:],
    )


def _transform_history(history: History, basis: ResidualBasis) -> History:
    """Return `history` in the coordinates of `basis`. A residual has no range and no volume."""
    if not basis.is_residual.any():
        return history

    def mask_residuals(array: FloatArray | None) -> FloatArray | None:
        return None if array is None else np.where(basis.is_residual[:, None], np.nan, array)

    return history._replace(
        values=basis.transform_values(history.values),
        ranges=mask_residuals(history.ranges),
        volumes=mask_residuals(history.volumes),
        gaps=mask_residuals(history.gaps),
    )


def _fit_marginal_filters(
    history: History, window_size: int, horizon: int, min_scales: FloatArray
) -> _MarginalFilters:
    """Fit a volatility filter to each series, with one-period scales of at least `min_scales`."""
    series_count, row_count = history.values.shape
    drift = np.empty(series_count)
    one_period_scales = np.empty((series_count, row_count + 1))
    horizon_scales = np.empty((series_count, row_count + 1 - window_size))
    converged = True
    for batch in iterate_chunks(series_count, max(1, MAX_BATCH_VALUES // row_count)):
        windows = standardize_windows(history.take(batch), window_size)
        filters = fit_volatility_models(windows, horizon)
        units = windows.unit[:, None]
        drift[batch] = windows.drift
        one_period_scales[batch] = units * filters.scales
        if horizon > 1:
            horizon_scales[batch] = units * filters.predict_horizon_scales(horizon)
        else:
            horizon_scales[batch] = one_period_scales[batch, window_size:]
        converged &= bool(filters.converged.all())
    return _MarginalFilters(
        converged=converged,
        drift=drift,
        one_period_scales=np.maximum(one_period_scales, min_scales[:, None]),
        horizon_scales=np.maximum(horizon_scales, min_scales[:, None] * horizon**0.5),
    )


def _filter_common_volatility(z: FloatArray, window_size: int) -> FloatArray:
    """Return the common scale multiplier before each row of `z` (m, rows) and after the last."""
    mean_magnitudes = np.minimum(np.abs(z), 2 * MAX_INNOVATION_SDS).mean(axis=0)
    rate = np.array([1 - 0.5 ** (1 / COMMON_VOLATILITY_HALF_LIFE)])
    ewma = compute_ewma(mean_magnitudes / mean_magnitudes[:window_size].mean(), rate, 1.0)
    return np.asarray(np.maximum(ewma, MIN_COMMON_VOLATILITY) ** COMMON_VOLATILITY_EXPONENT)


def _estimate_correlation(ewma_products: FloatArray, factor_weights: FloatArray) -> FloatArray:
    """Average `ewma_products` (..., 3, m, m) and shrink the result toward a one-factor matrix."""
    series_count = factor_weights.size
    identity = np.eye(series_count)
    traces = np.trace(ewma_products, axis1=-2, axis2=-1)[..., None, None] + 1e-12
    covariance = (ewma_products * (EWMA_WEIGHTS[:, None, None] * series_count / traces)).sum(
        axis=-3
    )
    covariance += DIAGONAL_LOADING * identity
    sds = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
    correlation = covariance / sds[..., None] / sds[..., None, :]
    # The target keeps each series' own factor loading, so unrelated assets stay uncorrelated.
    factor_covariances = correlation @ factor_weights
    loadings = factor_covariances / np.sqrt(factor_covariances @ factor_weights)[..., None]
    loading_products = loadings[..., None] * loadings[..., None, :]
    target = loading_products * (1 - identity) * (1 - 1 / series_count) + identity
    shrinkage_odds = BASE_SHRINKAGE + SHRINKAGE_PER_SERIES * series_count
    return np.asarray(correlation + shrinkage_odds / (1 + shrinkage_odds) * (target - correlation))


def _fit_window(
    innovations: FloatArray, factor_weights: FloatArray
) -> tuple[FloatArray, FactorComponents]:
    """Return the EWMA products after `innovations` (n, m), and the fitted mixture components.

    The components are fitted out of sample: each block of rows after the first quarter is
    standardized by the correlation matrix of the rows before it.
    """
    row_count, series_count = innovations.shape
    decays = 0.5 ** (1 / EWMA_HALF_LIVES)[:, None]
    products = np.zeros((EWMA_HALF_LIVES.size, series_count, series_count))
    decompositions = []
    for rows in iterate_chunks(row_count, CORRELATION_UPDATE_ROWS):
        if rows.start >= row_count // 4:
            mixture = FactorMixture(
                components=PRIOR_COMPONENTS,
                drift=np.zeros(series_count),
                scales=np.ones(series_count),
                correlation=_estimate_correlation(products, factor_weights),
                factor_weights=factor_weights,
            )
            decompositions.append(mixture.decompose_rows(innovations[rows]))
        block = innovations[rows].clip(-MAX_INNOVATION_SDS, MAX_INNOVATION_SDS)
        row_weights = (1 - decays) * decays ** np.arange(len(block))[::-1]
        products *= decays[..., None] ** len(block)
        products += block.T * row_weights[:, None] @ block
    factor_scores, squared_residuals = np.hstack(decompositions)
    return products, fit_components(factor_scores, squared_residuals, series_count)
