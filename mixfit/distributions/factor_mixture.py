"""A one-factor mixture of multivariate normals whose components share a correlation matrix.

Each component scales the market factor by one variance and all orthogonal directions by another,
so memory and work are those of one matrix, whatever the number of components.
"""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, normalize_log_weights
from mixfit.distributions.batch import MixtureBatch
from mixfit.distributions.families import LOG_SQRT_2PI
from mixfit.distributions.multivariate import MultivariateMixture


class FactorComponents(NamedTuple):
    """Component parameters for series of unit scale. Every field has shape (k,)."""

    weights: FloatArray
    factor_means: FloatArray
    factor_variances: FloatArray
    residual_variances: FloatArray  # of each direction orthogonal to the factor

    def compute_log_joint(
        self, factor_scores: FloatArray, squared_residuals: FloatArray, series_count: int
    ) -> FloatArray:
        """Return log(weight * density), shape (k, n), for `FactorMixture.decompose_rows` output."""
        log_normalizers = (
            np.log(self.weights)
            - np.log(self.factor_variances) / 2
            - (series_count - 1) * np.log(self.residual_variances) / 2
            - series_count * LOG_SQRT_2PI
        )
        deviations = factor_scores - self.factor_means[:, None]
        return np.asarray(
            log_normalizers[:, None]
            - deviations**2 / (2 * self.factor_variances[:, None])
            - squared_residuals / (2 * self.residual_variances[:, None])
        )


class FactorMixture(NamedTuple):
    """The joint distribution of d series.

    `scales` and `correlation` may have a leading axis, with one distribution per forecast origin.
    """

    components: FactorComponents
    drift: FloatArray  # (d,)
    scales: FloatArray  # (..., d)
    correlation: FloatArray  # (..., d, d)
    factor_weights: FloatArray  # (..., d): the combination of scaled series that is the factor

    @property
    def weights(self) -> FloatArray:
        return self.components.weights

    @property
    def loadings(self) -> FloatArray:
        """The change in each series per sd of the factor, shape (..., d)."""
        factor_covariances = np.matvec(self.correlation, self.factor_weights)
        return np.asarray(self.scales * factor_covariances / self._factor_sd[..., None])

    @property
    def means(self) -> FloatArray:
        """The component means, shape (..., k, d)."""
        return self.drift + self.components.factor_means[:, None] * self.loadings[..., None, :]

    @property
    def sds(self) -> FloatArray:
        """The component sds of a single distribution, shape (k, d)."""
        return np.sqrt(self._combine_variances(self.scales**2, self.loadings**2))

    @property
    def _factor_sd(self) -> FloatArray:
        factor_covariances = np.matvec(self.correlation, self.factor_weights)
        return np.asarray(np.sqrt(np.vecdot(factor_covariances, self.factor_weights)))

    def _combine_variances(self, total: FloatArray, factor_part: FloatArray) -> FloatArray:
        """Return (..., k, m) second moments from unit-scale `total` and `factor_part` (..., m)."""
        residual_variances = self.components.residual_variances[:, None]
        excess_variances = self.components.factor_variances[:, None] - residual_variances
        return np.asarray(
            residual_variances * total[..., None, :] + excess_variances * factor_part[..., None, :]
        )

    def compute_covariances_with(self, amounts: FloatArray) -> FloatArray:
        """Return each component's covariance matrix times `amounts`, shape (..., k, d)."""
        loadings = self.loadings
        total = self.scales * np.matvec(self.correlation, self.scales * amounts)
        return self._combine_variances(total, loadings * (loadings @ amounts)[..., None])

    def compute_weighted_sum(self, amounts: FloatArray) -> MixtureBatch:
        """Return the distribution of the sum of the series weighted by `amounts`."""
        means = self.means @ amounts
        sds = np.sqrt(self.compute_covariances_with(amounts) @ amounts)
        return MixtureBatch.from_normal_parameters(
            np.broadcast_to(self.weights, means.shape), means, sds
        )

    def select_series(self, mask: BoolArray) -> FactorMixture:
        """Return the marginal of the series in `mask`. The others must have no factor weight."""
        if mask.all():
            return self
        return FactorMixture(
            components=self.components,
            drift=self.drift[mask],
            scales=self.scales[..., mask],
            correlation=self.correlation[..., mask, :][..., mask],
            factor_weights=self.factor_weights[..., mask],
        )

    def decompose_rows(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the factor scores and squared residual Mahalanobis distances of `x` (n, d)."""
        z = (x - self.drift) / self.scales
        if self.correlation.ndim == 2:
            precision_times_z = np.linalg.solve(self.correlation, z.T).T
        else:
            precision_times_z = np.linalg.solve(self.correlation, z[..., None])[..., 0]
        factor_scores = np.vecdot(z, self.factor_weights) / self._factor_sd
        return factor_scores, np.maximum(np.vecdot(z, precision_times_z) - factor_scores**2, 0)

    def log_pdf(self, x: FloatArray) -> FloatArray:
        """Return the log density of each row of `x` (n, d)."""
        log_scale_determinant = (
            np.log(self.scales).sum(axis=-1) + np.linalg.slogdet(self.correlation).logabsdet / 2
        )
        log_joint = self.components.compute_log_joint(*self.decompose_rows(x), self.drift.size)
        return np.asarray(normalize_log_weights(log_joint) - log_scale_determinant)

    def to_dense(self) -> MultivariateMixture:
        """Return a single distribution with an explicit covariance matrix per component."""
        total = self.correlation * np.outer(self.scales, self.scales)
        factor_part = np.outer(self.loadings, self.loadings)
        covariances = self._combine_variances(total.ravel(), factor_part.ravel())
        return MultivariateMixture(self.weights, self.means, covariances.reshape(-1, *total.shape))
