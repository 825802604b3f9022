"""Statistics that tables and figures display, derived from results that are already computed."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple
lazy from statistics import NormalDist

import numpy as np

from mixfit.analysis.model import MixtureModel
from mixfit.arrays import FloatArray, IntArray
from mixfit.data.panel import Panel, PreparedData
from mixfit.data.series import PreparedSeries
from mixfit.distributions.mixture import Mixture
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.fitting.quadrature import WeightedPoints
from mixfit.fitting.results import MixtureFit
lazy from mixfit.distributions import scoring
lazy from mixfit.fitting.bootstrap import LikelihoodRatioTest
lazy from mixfit.risk.coverage import CoverageStatistics, bin_percentiles

SIGNIFICANCE_LEVEL = 0.05
MIN_EXPECTED_BREACHES = 2.0  # with fewer non-overlapping breaches, Kupiec's test has no power
NORMAL_975_QUANTILE = 1.959963984540054
ELLIPSE_TAIL_PROBABILITY = 0.05
QQ_POINTS_PER_GRID = 200

type CoverageVerdict = Literal["too_many", "too_few", "inconclusive", "clustered", "not_rejected"]


class RegimeAssignment(NamedTuple):
    """Component `probabilities` with shape (k, n), and the most probable of `regimes` (n,)."""

    probabilities: FloatArray
    regimes: IntArray


class QuantilePoints(NamedTuple):
    """The points of a Q-Q plot: plotting positions, and the quantiles at them."""

    probabilities: FloatArray
    observed: FloatArray
    normal: FloatArray


def compute_likelihood_scale(fit: MixtureFit[Any]) -> float:
    """Return the factor from the weighted log-likelihood of `fit` to its effective sample size."""
    return fit.effective_n / fit.total_weight


def select_k_by_tests(tests: Sequence[LikelihoodRatioTest]) -> int | None:
    """Return the first k that `tests` do not reject against k + 1, or None if all are rejected."""
    return next((test.k for test in tests if test.p_value > SIGNIFICANCE_LEVEL), None)


def compute_component_quantiles(mixture: Mixture) -> tuple[FloatArray, FloatArray]:
    """Return the 2.5% and the 97.5% quantile of each component of `mixture`."""
    standard_quantile = np.array(NORMAL_975_QUANTILE)
    if mixture.df is not None:
        standard_quantile = mixture.component_family.compute_quantile(np.array(0.975))
    half_widths = standard_quantile * mixture.scales
    return mixture.means - half_widths, mixture.means + half_widths


def compute_cluster_ranges(centers: FloatArray, low: float, high: float) -> FloatArray:
    """Return the part of `low` to `high` that is nearest to each of `centers`, shape (k, 2)."""
    order = np.argsort(centers)
    midpoints = (centers[order[:-1]] + centers[order[1:]]) / 2
    boundaries = np.concatenate([[low], midpoints.clip(low, high), [high]])
    ranges = np.empty((centers.size, 2))
    ranges[order] = np.column_stack([boundaries[:-1], boundaries[1:]])
    return ranges


def compute_mean_correlations(correlations: FloatArray) -> FloatArray:
    """Return each series' mean correlation with the others, from `correlations` (..., d, d)."""
    return np.asarray((correlations.sum(axis=-1) - 1) / max(correlations.shape[-1] - 1, 1))


def compute_coverage_ellipse(
    mixture: MultivariateMixture, component_index: int, series_indices: list[int]
) -> FloatArray:
    """Return the outline, shape (2, 100), that holds 95% of a component in two of its series."""
    df = mixture.df
    if df is None:
        squared_radius = -2 * np.log(ELLIPSE_TAIL_PROBABILITY)
    else:
        squared_radius = df * (ELLIPSE_TAIL_PROBABILITY ** (-2 / df) - 1)
    scale_matrix = mixture.scale_matrices[component_index][np.ix_(series_indices, series_indices)]
    eigenvalues, eigenvectors = np.linalg.eigh(scale_matrix)
    angles = np.linspace(0, 2 * np.pi, 100)
    semi_axes = eigenvectors * np.sqrt(squared_radius * eigenvalues.clip(0))
    center = mixture.means[component_index, series_indices, None]
    return np.asarray(center + semi_axes @ [np.cos(angles), np.sin(angles)])


def get_component_weights(model: MixtureModel) -> FloatArray:
    """Return the weights of `model`; for hidden states, their occupancy in the sample."""
    return model.components.weights if model.occupancy is None else model.occupancy


def assign_regimes(model: MixtureModel, data: PreparedData) -> RegimeAssignment:
    """Classify each row of `data` under `model`, by filtering if it has hidden states."""
    probabilities = scoring.compute_regime_probabilities(
        data.values, model.components, model.transition, model.is_kmeans
    )
    return RegimeAssignment(
        probabilities=probabilities, regimes=scoring.find_most_probable_regimes(probabilities)
    )


def compute_standardized_average(panel: Panel, mixture: MultivariateMixture) -> FloatArray:
    """Average the series of `panel` in units of their sd under `mixture`; cumulate changes."""
    average = (panel.values / np.sqrt(mixture.covariance.diagonal())).mean(axis=1)
    return np.asarray(average.cumsum() if panel.transform.is_change else average)


def fit_normal(series: PreparedSeries) -> Mixture:
    """Return the normal with the weighted mean and sd of `series`."""
    _, mean, variance = WeightedPoints(series.values, series.weights).compute_moments()
    sd = max(variance**0.5, 1e-150)
    return Mixture.build_unchecked(np.ones(1), np.array([mean]), np.array([sd]))


def fit_joint_normal(panel: Panel) -> MultivariateMixture:
    """Return the multivariate normal with the mean and covariance of `panel`."""
    covariance = np.atleast_2d(np.cov(panel.values.T, bias=True))
    return MultivariateMixture(np.ones(1), panel.values.mean(axis=0)[None], covariance[None])


def compute_quantile_points(series: PreparedSeries) -> QuantilePoints:
    """Select order statistics of `series`: all of those in the tails, and a few hundred between."""
    n = series.values.size
    tail_ranks = np.geomspace(1, n, QQ_POINTS_PER_GRID).astype(np.int64) - 1
    even_ranks = np.linspace(0, n - 1, QQ_POINTS_PER_GRID).astype(np.int64)
    ranks = np.unique([*tail_ranks, *(n - 1 - tail_ranks), *even_ranks])
    if series.weights is None:
        probabilities = (ranks + 0.5) / n
        observed = np.sort(series.values)[ranks]
    else:
        order = np.argsort(series.values)
        weights = series.weights[order] / series.weights.sum()
        probabilities = (np.cumsum(weights) - weights / 2)[ranks].clip(1e-12, 1 - 1e-12)
        observed = series.values[order[ranks]]
    normal = fit_normal(series)
    z_scores = np.array([*map(NormalDist().inv_cdf, probabilities)])
    return QuantilePoints(
        probabilities=probabilities, observed=observed, normal=normal.mean + normal.sd * z_scores
    )


def compute_drawdowns(returns: FloatArray) -> FloatArray:
    """Return the fractional decline from the running peak of wealth, given simple `returns`."""
    wealth = np.cumprod(1 + returns)
    return np.asarray(wealth / np.maximum.accumulate(wealth).clip(min=1) - 1)


def classify_coverage(coverage: CoverageStatistics, horizon: int) -> CoverageVerdict:
    """Summarize Kupiec's and Christoffersen's tests of a VaR over `horizon` periods."""
    if coverage.kupiec_p < SIGNIFICANCE_LEVEL:
        return "too_many" if coverage.breaches > coverage.expected else "too_few"
    if coverage.expected < MIN_EXPECTED_BREACHES * horizon:
        return "inconclusive"
    return "clustered" if coverage.christoffersen_p < SIGNIFICANCE_LEVEL else "not_rejected"


def compute_pit_frequencies(pit_values: FloatArray, bin_count: int) -> FloatArray:
    """Return the fraction of `pit_values` in each of `bin_count` equal bins from 0 to 1."""
    counts = bin_percentiles(pit_values, bin_count)
    return np.asarray(counts / counts.sum())
