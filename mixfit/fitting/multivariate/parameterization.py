"""Unconstrained coordinates for the means, scale matrices and df of multivariate components."""

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.fitting.multivariate.batch import MultivariateMixtureBatch
from mixfit.fitting.multivariate.steps import FeatureStatistics
from mixfit.fitting.optimizers.degrees_of_freedom import DfParameterization

MIN_SCALING_WEIGHT = 1e-4  # bounds the step unit of a nearly empty component
MIN_RELATIVE_EXCESS_VARIANCE = 1e-4  # above the floor; the gradient vanishes exactly on it


class CholeskyParameterization:
    """Coordinates centered on `model`, a batch of one: the means, Cholesky factors, and then df.

    A scale matrix is `covariance_floor` + L @ L.T, so the floor is an interior point. If
    `equal_variance`, the components share one L. The weights are held fixed.
    """

    def __init__(
        self, model: MultivariateMixtureBatch, covariance_floor: FloatArray, equal_variance: bool
    ) -> None:
        weights, means, scale_matrices, df = model.select_starts(0)
        self._weights = model.weights
        self._means = means
        self._covariance_floor = covariance_floor
        self._df = DfParameterization(df)
        self._cholesky_factors = np.linalg.cholesky(scale_matrices)
        whitening = np.linalg.inv(self._cholesky_factors)
        excess = whitening @ (scale_matrices - covariance_floor) @ whitening.mT
        eigenvalues, eigenvectors = np.linalg.eigh(excess)
        eigenvalues = np.maximum(eigenvalues, MIN_RELATIVE_EXCESS_VARIANCE)
        self._initial_factors = np.linalg.cholesky(
            eigenvectors * eigenvalues[:, None] @ eigenvectors.mT
        )
        # (k, 1): the step that changes the log-likelihood equally for every component.
        self.component_units = 1 / np.sqrt(np.maximum(weights, MIN_SCALING_WEIGHT))[:, None]
        rows, columns = np.tril_indices(len(covariance_floor))
        self._lower_triangle = (rows, columns)
        self._factor_units = np.where(rows == columns, 0.5**0.5, 1.0) * self.component_units
        if equal_variance:
            self._initial_factors = self._initial_factors[:1]
            self._factor_units = self._factor_units[:1] / self.component_units[:1]
        self.dimension = means.size + self._factor_units.size + self._df.dimension

    def build_model(self, point: FloatArray) -> MultivariateMixtureBatch:
        """Return the batch of one mixture at `point`."""
        shifts = self.component_units * point[: self._means.size].reshape(self._means.shape)
        means = self._means + np.matvec(self._cholesky_factors, shifts)
        factors = self._compute_factors(point)
        scale_matrices = np.broadcast_to(
            self._covariance_floor + factors @ factors.mT, self._cholesky_factors.shape
        )
        return MultivariateMixtureBatch(
            weights=self._weights,
            means=means[None],
            scale_matrices=scale_matrices[None],
            df=self._df.compute_df(point)[None],
        )

    def compute_gradient(
        self, point: FloatArray, model: MultivariateMixtureBatch, statistics: FeatureStatistics
    ) -> FloatArray:
        """Return the log-likelihood gradient at `point`, given its `model` and `statistics`."""
        precision_weighted_counts, first_moments, second_moments = (
            moments[0] for moments in statistics.unpack_moments()
        )
        means = model.means[0]
        scale_matrices = model.scale_matrices[0]
        precisions = np.linalg.inv(scale_matrices)
        residual_sums = first_moments - precision_weighted_counts[:, None] * means
        scatter = (
            second_moments
            - first_moments[:, :, None] * means[:, None]
            - means[:, :, None] * residual_sums[:, None]
        )
        expected_scatter = statistics.component_counts[0][:, None, None] * scale_matrices
        matrix_gradient = precisions @ (scatter - expected_scatter) @ precisions
        if len(self._initial_factors) == 1:
            matrix_gradient = matrix_gradient.sum(axis=0, keepdims=True)
        cholesky_factors = self._cholesky_factors[: len(matrix_gradient)]
        factor_gradient = cholesky_factors.mT @ matrix_gradient @ self._compute_factors(point)
        mean_gradient = np.vecmat(np.matvec(precisions, residual_sums), self._cholesky_factors)
        return np.concatenate(
            [
                (self.component_units * mean_gradient).ravel(),
                (self._factor_units * factor_gradient[:, *self._lower_triangle]).ravel(),
                self._df.compute_gradient(point, statistics.log_df_gradient),
            ]
        )

    def _compute_factors(self, point: FloatArray) -> FloatArray:
        steps = point[self._means.size :][: self._factor_units.size]
        factors = self._initial_factors.copy()
        factors[:, *self._lower_triangle] += self._factor_units * steps.reshape(
            self._factor_units.shape
        )
        return np.asarray(self._cholesky_factors[: len(factors)] @ factors)
