"""Convex portfolio objectives, with closed-form gradients and Hessians."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import ndtr

from mixfit.arrays import BoolArray, FloatArray, IntArray
from mixfit.distributions.batch import MixtureBatch
from mixfit.distributions.factor_mixture import FactorMixture
from mixfit.distributions.families import LOG_SQRT_2PI
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.risk.measures import compute_batch_quantiles

# Volatility and ES are not differentiable at a riskless portfolio. This fraction of the mean sd of
# the series is added, in quadrature, to the sd of every portfolio. Its square is well above the
# rounding error of a variance.
RELATIVE_SD_FLOOR = 3e-7


class ReturnModel(NamedTuple):
    """A Gaussian mixture of the simple returns of d series, with k components.

    The covariance of component i is ``sum(coefficients[i, j] * basis_matrices[j])``, so a factor
    mixture needs two matrices for any k. A series may have zero variance.
    """

    probabilities: FloatArray  # (k,)
    means: FloatArray  # (k, d)
    coefficients: FloatArray  # (k, m)
    basis_matrices: FloatArray  # (m, d, d)

    @classmethod
    def from_mixture(cls, mixture: FactorMixture | MultivariateMixture) -> Self:
        """Convert `mixture`, which is a single forecast with normal components."""
        if isinstance(mixture, MultivariateMixture):
            coefficients = np.eye(mixture.k)
            basis_matrices = mixture.covariances
        else:
            residual_variances = mixture.components.residual_variances
            factor_excesses = mixture.components.factor_variances - residual_variances
            loadings = mixture.loadings
            coefficients = np.column_stack([residual_variances, factor_excesses])
            covariance = mixture.correlation * np.outer(mixture.scales, mixture.scales)
            basis_matrices = np.array([covariance, np.outer(loadings, loadings)])
        return cls(
            probabilities=mixture.weights,
            means=mixture.means,
            coefficients=coefficients,
            basis_matrices=basis_matrices,
        )

    @property
    def series_sds(self) -> FloatArray:
        """The within-component sd of each series, as (d,)."""
        diagonals = np.diagonal(self.basis_matrices, axis1=1, axis2=2)
        return np.asarray(np.sqrt(self.probabilities @ self.coefficients @ diagonals))

    def remove_risk(self, is_riskless: BoolArray) -> Self:
        """Return the model in which the series where `is_riskless` always return their mean."""
        if not is_riskless.any():
            return self
        return self._replace(
            means=np.where(is_riskless, self.probabilities @ self.means, self.means),
            basis_matrices=self.basis_matrices * np.outer(~is_riskless, ~is_riskless),
        )

    def multiply_covariances(self, weights: FloatArray) -> FloatArray:
        """Return the covariance matrix of each component times `weights`, as (k, d)."""
        return np.asarray(self.coefficients @ (self.basis_matrices @ weights))


class ObjectiveEvaluation(NamedTuple):
    """An objective's value and derivatives at one point.

    The Hessian is stored as a weighted sum of the component covariances of `model` and of the
    outer products of `vectors`, so that a line search does not assemble it.
    """

    value: float
    gradient: FloatArray  # (d,)
    model: ReturnModel
    covariance_coefficients: FloatArray  # (k,)
    vectors: FloatArray  # (r, d)
    vector_coefficients: FloatArray  # (r,)

    def build_hessian(self, indices: IntArray) -> FloatArray:
        """Return the block of the Hessian for the series at the ascending `indices`."""
        matrices = self.model.basis_matrices
        if indices.size < self.gradient.size:
            matrices = matrices.take(indices, axis=1).take(indices, axis=2)
        vectors = self.vectors[:, indices]
        coefficients = self.covariance_coefficients @ self.model.coefficients
        hessian = (coefficients @ matrices.reshape(coefficients.size, -1)).reshape(indices.size, -1)
        hessian += (vectors.T * self.vector_coefficients) @ vectors
        return np.asarray(hessian)


type Objective = Callable[[FloatArray], ObjectiveEvaluation]


def build_shortfall_objective(model: ReturnModel, level: float) -> Objective:
    """Return the expected shortfall at confidence `level` as a function of the weights.

    ES is the minimum over the quantile of the Rockafellar-Uryasev function. Its Hessian is the
    Schur complement that eliminates the quantile from that function's Hessian.
    """
    tail_probability = 1 - level
    variance_floor = _compute_variance_floor(model)
    mean_returns = model.probabilities @ model.means
    centered_means = model.means - mean_returns

    def evaluate_shortfall(weights: FloatArray) -> ObjectiveEvaluation:
        covariance_times_weights = model.multiply_covariances(weights)
        means = centered_means @ weights
        sds = np.sqrt(np.maximum(covariance_times_weights @ weights, 0) + variance_floor)
        portfolio_returns = MixtureBatch.from_normal_parameters(model.probabilities, means, sds)
        (quantile,) = compute_batch_quantiles(portfolio_returns, np.array([tail_probability]))
        z = (quantile - means) / sds
        tail_shares = model.probabilities * ndtr(z) / tail_probability
        densities = model.probabilities * np.exp(-0.5 * z**2 - LOG_SQRT_2PI) / tail_probability
        sd_gradients = covariance_times_weights / sds[:, None]
        curvatures = densities / sds
        quantile_gradients = centered_means + z[:, None] * sd_gradients
        quantile_gradients -= curvatures @ quantile_gradients / max(curvatures.sum(), 1e-300)
        centered_shortfall = densities @ sds + tail_shares @ (quantile - means) - quantile
        return ObjectiveEvaluation(
            value=float(centered_shortfall - mean_returns @ weights),
            gradient=densities @ sd_gradients - tail_shares @ centered_means - mean_returns,
            model=model,
            covariance_coefficients=curvatures,
            vectors=np.concatenate([quantile_gradients, sd_gradients]),
            vector_coefficients=np.concatenate([curvatures, -curvatures]),
        )

    return evaluate_shortfall


def build_volatility_objective(model: ReturnModel) -> Objective:
    """Return the portfolio sd, which has the minimizer of the variance and the units of a cost."""
    variance_floor = _compute_variance_floor(model)
    centered_means = model.means - model.probabilities @ model.means

    def evaluate_volatility(weights: FloatArray) -> ObjectiveEvaluation:
        between_components = centered_means * (centered_means @ weights)[:, None]
        covariance_times_weights = model.probabilities @ (
            model.multiply_covariances(weights) + between_components
        )
        sd = float(np.sqrt(max(covariance_times_weights @ weights, 0) + variance_floor))
        gradient = covariance_times_weights / sd
        return ObjectiveEvaluation(
            value=sd,
            gradient=gradient,
            model=model,
            covariance_coefficients=model.probabilities / sd,
            vectors=np.vstack([centered_means, gradient]),
            vector_coefficients=np.append(model.probabilities, -1) / sd,
        )

    return evaluate_volatility


def build_utility_objective(model: ReturnModel, risk_aversion: float) -> Objective:
    """Return the negative certainty-equivalent return under exponential utility."""
    log_probabilities = np.log(model.probabilities + 1e-300)

    def evaluate_utility(weights: FloatArray) -> ObjectiveEvaluation:
        risk_gradients = risk_aversion * model.multiply_covariances(weights)
        exponents = log_probabilities + risk_aversion * (risk_gradients / 2 - model.means) @ weights
        log_total = np.logaddexp.reduce(exponents)
        tilted_probabilities = np.exp(exponents - log_total)
        component_gradients = risk_gradients - model.means
        gradient = tilted_probabilities @ component_gradients
        return ObjectiveEvaluation(
            value=float(log_total / risk_aversion),
            gradient=gradient,
            model=model,
            covariance_coefficients=risk_aversion * tilted_probabilities,
            vectors=component_gradients - gradient,
            vector_coefficients=risk_aversion * tilted_probabilities,
        )

    return evaluate_utility


def _compute_variance_floor(model: ReturnModel) -> float:
    return max(float(RELATIVE_SD_FLOOR * model.series_sds.mean()) ** 2, 1e-200)
