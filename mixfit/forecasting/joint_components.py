"""The mixture components of the joint forecaster's standardized innovations.

The constants were tuned on the tuning stocks of `python -m benchmarks books`.
"""

import numpy as np

from mixfit.arrays import FloatArray, normalize_log_weights
from mixfit.distributions.factor_mixture import FactorComponents

PRIOR_COMPONENTS = FactorComponents(
    weights=np.array([0.206, 0.309, 0.158, 0.163, 0.063, 0.072, 0.021, 0.006, 0.002]),
    factor_means=np.array([0.15, 0.1, -0.2, 0.09, -0.53, 0.02, -0.2, -0.72, -0.57]),
    factor_variances=np.array([0.52, 0.66, 1.49, 0.76, 2.41, 1.1, 1.58, 6.2, 8.2]),
    residual_variances=np.array([0.44, 0.8, 0.86, 1.4, 1.62, 2.66, 6.3, 3.8, 20.0]),
)
PRIOR_PSEUDO_OBSERVATIONS = 150.0
# Added per component for the factor's mean and variance: a window has few rows in each tail.
FACTOR_PSEUDO_OBSERVATIONS = 10
EM_ITERATIONS = 8
MAX_FACTOR_SCORE = 15
MAX_SQUARED_RESIDUAL = 400
MAX_SQUARED_RESIDUAL_PER_SERIES = 20

# The EGARCH recursion for the log variance of multi-period paths.
SHOCK_COEFFICIENT = 0.11
LEVERAGE_COEFFICIENT = 0.18
PERSISTENCE = 0.93
PATH_COUNT = 10_000
MAX_SIMULATED_PERIODS = 250


def fit_components(
    factor_scores: FloatArray,
    squared_residuals: FloatArray,
    series_count: int,
    iteration_count: int = EM_ITERATIONS,
) -> FactorComponents:
    """Fit zero-mean components to `FactorMixture.decompose_rows` output by MAP EM."""
    prior = PRIOR_COMPONENTS
    prior_counts = PRIOR_PSEUDO_OBSERVATIONS * prior.weights
    factor_prior_counts = prior_counts + FACTOR_PSEUDO_OBSERVATIONS
    factor_scores = factor_scores.clip(-MAX_FACTOR_SCORE, MAX_FACTOR_SCORE)
    squared_residuals = np.minimum(
        squared_residuals, MAX_SQUARED_RESIDUAL + MAX_SQUARED_RESIDUAL_PER_SERIES * series_count
    )
    components = prior
    for _ in range(iteration_count):
        responsibilities = components.compute_log_joint(
            factor_scores, squared_residuals, series_count
        )
        normalize_log_weights(responsibilities)
        counts = responsibilities.sum(axis=1)
        factor_counts = counts + factor_prior_counts
        factor_sums = responsibilities @ factor_scores + factor_prior_counts * prior.factor_means
        means = factor_sums / factor_counts
        factor_squares = np.vecdot(responsibilities, (factor_scores - means[:, None]) ** 2)
        factor_squares += factor_prior_counts * prior.factor_variances
        residual_variances = prior.residual_variances
        if series_count > 1:
            residual_squares = responsibilities @ squared_residuals / (series_count - 1)
            residual_squares += prior_counts * prior.residual_variances
            residual_variances = residual_squares / (counts + prior_counts)
        components = FactorComponents(
            weights=(counts + prior_counts) / (counts + prior_counts).sum(),
            factor_means=means,
            factor_variances=factor_squares / factor_counts,
            residual_variances=residual_variances,
        )
    overall_mean = components.weights @ components.factor_means
    return components._replace(factor_means=components.factor_means - overall_mean)


def aggregate_components(
    components: FactorComponents, horizon: int, series_count: int
) -> FactorComponents:
    """Fit components to simulated `horizon`-period totals with volatility clustering."""
    rng = np.random.default_rng(0)
    period_count = min(horizon, MAX_SIMULATED_PERIODS)
    log_variances = np.zeros(PATH_COUNT)
    factor_totals = np.zeros(PATH_COUNT)
    residual_variance_totals = np.zeros(PATH_COUNT)
    for _ in range(period_count):
        labels = components.weights.cumsum()[:-1].searchsorted(rng.random(PATH_COUNT))
        factor_sds = np.sqrt(components.factor_variances[labels])
        shocks = components.factor_means[labels] + factor_sds * rng.standard_normal(PATH_COUNT)
        residual_variances = components.residual_variances[labels]
        variances = np.exp(log_variances)
        variances /= variances.mean()
        factor_totals += shocks * np.sqrt(variances)
        residual_variance_totals += residual_variances * variances
        log_variances = (
            PERSISTENCE * log_variances
            + SHOCK_COEFFICIENT * (np.abs(shocks) + np.log(residual_variances))
            - LEVERAGE_COEFFICIENT * shocks
        )
    squared_residuals = np.zeros(PATH_COUNT)
    if series_count > 1:
        chi_squares = rng.chisquare(series_count - 1, PATH_COUNT)
        squared_residuals = residual_variance_totals / period_count * chi_squares
    factor_scores = factor_totals / period_count**0.5
    return fit_components(factor_scores, squared_residuals, series_count, 3 * EM_ITERATIONS)
