"""A change of variables that replaces nearly collinear series by their regression residuals.

The variance of a close hedge is a small difference of large terms. Shrinking a correlation, or
filtering each leg's volatility separately, changes those terms by more than the difference. The
residual has its own volatility filter and a weak correlation, so neither error arises.
"""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray
from mixfit.distributions.factor_mixture import FactorMixture

# Tuned on the tuning series of `python -m benchmarks books`.
MAX_UNEXPLAINED_VARIANCE = 0.3  # 1 - R squared of a series that is replaced by its residual
# From this width, the limit is relative to the variance that the first principal component leaves
# unexplained: a sparse regression estimates a common factor less precisely than the model does.
WIDE_PANEL_SERIES = 50
POWER_ITERATIONS = 30
MIN_REGRESSOR_T_STATISTIC = 4.0
ROWS_PER_REGRESSOR = 20
MAX_REGRESSORS = 50
MAX_ROW_NORM_SDS = 2.5  # larger rows are scaled down, so that one crash does not set a slope
RIDGE_PENALTY = 1e-12
CONSTANT_RELATIVE_RANGE = 1e-9  # rounding error in a constant rate of return
# A residual this small, relative to its series, is rounding error. It is also the scale that
# keeps the covariance matrix positive definite.
NEGLIGIBLE_RELATIVE_SD = 1e-5


class ResidualBasis(NamedTuple):
    """A linear map with unit determinant from d series to d coordinates."""

    is_residual: BoolArray  # (d,): the coordinate is a regression residual, and not the series
    is_constant: BoolArray  # (d,)
    is_redundant: BoolArray  # (d,): constant, or an exact linear combination of other series
    negligible_scales: FloatArray  # (d,): the scales of redundant coordinates
    matrix: FloatArray  # (d, d): coordinates = matrix @ series
    inverse_matrix: FloatArray

    def transform_values(self, values: FloatArray) -> FloatArray:
        """Return the coordinates of `values` (d, ...)."""
        return self.matrix @ values if self.is_residual.any() else values

    def restore_mixture(self, mixture: FactorMixture, drift: FloatArray) -> FactorMixture:
        """Return the distribution of the series, with mean `drift` (d,).

        `mixture` is the distribution of the coordinates that are not redundant.
        """
        if not (self.is_residual | self.is_redundant).any():
            return mixture._replace(drift=drift)
        modeled = np.flatnonzero(~self.is_redundant)
        mixing = self.inverse_matrix[:, modeled] * mixture.scales[..., None, :]
        redundant_mixing = (self.inverse_matrix * self.negligible_scales)[:, self.is_redundant]
        covariance = mixing @ mixture.correlation @ mixing.mT
        covariance += redundant_mixing @ redundant_mixing.T
        scales = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
        return FactorMixture(
            components=mixture.components,
            drift=drift,
            scales=scales,
            correlation=covariance / scales[..., None] / scales[..., None, :],
            factor_weights=(mixture.factor_weights / mixture.scales)
            @ self.matrix[modeled]
            * scales,
        )


class _Regression(NamedTuple):
    regressors: IntArray
    gram: FloatArray  # the regressors' correlation matrix
    coefficients: FloatArray  # in standardized units
    residual_variance: float  # as a fraction of the response's variance


def detect_constant_series(values: FloatArray) -> BoolArray:
    """Return which rows of `values` (d, n) are constant, as the returns of cash are."""
    tolerance = CONSTANT_RELATIVE_RANGE * np.abs(values).max(axis=1)
    return np.asarray(np.ptp(values, axis=1) <= tolerance)


def compute_first_principal_component(z: FloatArray) -> FloatArray:
    """Return the leading unit eigenvector of `z.T @ z`, signed to have a non-negative sum."""
    # The perturbation keeps the start from being orthogonal to a long-short eigenvector.
    vector = np.ones(z.shape[1]) + 0.1 * np.cos(np.arange(z.shape[1]))
    for _ in range(POWER_ITERATIONS):
        vector = z.T @ (z @ vector)
        vector /= np.linalg.norm(vector)
    return vector if vector.sum() >= 0 else -vector


def fit_residual_basis(values: FloatArray) -> ResidualBasis:
    """Find the nearly collinear series among `values` (d, n), and regress each on the others.

    The best explained series is replaced first, and is then no longer available as a regressor.
    At least one series must vary.
    """
    series_count, row_count = values.shape
    is_constant = detect_constant_series(values)
    centered = np.where(is_constant[:, None], 0.0, values - values.mean(axis=1, keepdims=True))
    raw_sds = centered.std(axis=1)
    raw_sds[is_constant] = raw_sds[~is_constant].min()
    standardized = centered / raw_sds[:, None]
    row_norms = np.sqrt(np.square(standardized[~is_constant]).mean(axis=0))
    winsorized = standardized / np.maximum(row_norms / MAX_ROW_NORM_SDS, 1)
    norms = np.where(is_constant, 1.0, np.linalg.norm(winsorized, axis=1))
    correlation = winsorized @ winsorized.T / np.outer(norms, norms)
    units = raw_sds * norms

    is_available = ~is_constant
    candidates = np.flatnonzero(is_available)
    initial_variances = np.empty(candidates.size)
    for rank, index in enumerate(candidates.tolist()):
        regressors = _rank_regressors(correlation, index, is_available, row_count)
        initial_variances[rank] = _fit_regression(
            correlation, index, regressors, row_count
        ).residual_variance
    factor_weights = compute_first_principal_component((winsorized / norms[:, None]).T)
    factor_covariances = correlation @ factor_weights
    specific_variances = 1 - factor_covariances**2 / (factor_covariances @ factor_weights)
    width = min(1, candidates.size / WIDE_PANEL_SERIES)
    max_variances = MAX_UNEXPLAINED_VARIANCE * np.maximum(specific_variances, 1e-3) ** width

    matrix = np.eye(series_count)
    is_redundant = is_constant.copy()
    for rank in np.argsort(initial_variances, kind="stable").tolist():
        index = int(candidates[rank])
        if initial_variances[rank] > max_variances[index]:
            continue
        regressors = _rank_regressors(correlation, index, is_available, row_count)
        regression = _fit_stepwise_regression(correlation, index, regressors, row_count)
        if regression.residual_variance <= max_variances[index]:
            regressors = regression.regressors
            matrix[index, regressors] = -regression.coefficients * units[index] / units[regressors]
            is_available[index] = False
            is_redundant[index] = regression.residual_variance < NEGLIGIBLE_RELATIVE_SD**2
    is_residual = ~is_available & ~is_constant
    return ResidualBasis(
        is_residual=is_residual,
        is_constant=is_constant,
        is_redundant=is_redundant,
        negligible_scales=NEGLIGIBLE_RELATIVE_SD * raw_sds,
        matrix=matrix,
        inverse_matrix=np.linalg.inv(matrix) if is_residual.any() else matrix,
    )


def _rank_regressors(
    correlation: FloatArray, index: int, is_available: BoolArray, row_count: int
) -> IntArray:
    """Return the available series that are most correlated with series `index`."""
    others = np.flatnonzero(is_available)
    others = others[others != index]
    max_count = min(row_count // ROWS_PER_REGRESSOR, MAX_REGRESSORS)
    return others[np.argsort(-np.abs(correlation[index, others]), kind="stable")[:max_count]]


def _fit_regression(
    correlation: FloatArray, index: int, regressors: IntArray, row_count: int
) -> _Regression:
    """Regress series `index` on `regressors` by least squares."""
    gram = correlation[np.ix_(regressors, regressors)] + RIDGE_PENALTY * np.eye(regressors.size)
    covariances = correlation[index, regressors]
    coefficients = np.linalg.solve(gram, covariances)
    unexplained = max(1 - float(coefficients @ covariances), RIDGE_PENALTY)
    return _Regression(
        regressors=regressors,
        gram=gram,
        coefficients=coefficients,
        residual_variance=unexplained * row_count / (row_count - regressors.size),
    )


def _fit_stepwise_regression(
    correlation: FloatArray, index: int, regressors: IntArray, row_count: int
) -> _Regression:
    """Eliminate insignificant `regressors`, unless series `index` ceases to be collinear first."""
    while True:
        regression = _fit_regression(correlation, index, regressors, row_count)
        if regression.residual_variance > MAX_UNEXPLAINED_VARIANCE:
            return regression
        inflation_factors = np.abs(np.linalg.inv(regression.gram).diagonal())
        standard_errors = np.sqrt(regression.residual_variance / row_count * inflation_factors)
        t_statistics = np.abs(regression.coefficients) / standard_errors
        insignificant_count = np.count_nonzero(t_statistics < MIN_REGRESSOR_T_STATISTIC)
        if not insignificant_count:
            return regression
        # Only the weaker half: collinear regressors are all insignificant while all are present.
        regressors = np.delete(
            regressors, np.argsort(t_statistics)[: (insignificant_count + 1) // 2]
        )
