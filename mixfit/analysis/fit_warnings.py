"""Warnings about the data, the convergence and the components of a fit."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from mixfit.analysis.planning import FitPlan
from mixfit.analysis.regimes import MIN_REGIME_DURATION, StateSummary
from mixfit.arrays import FloatArray
from mixfit.data.checks import list_jump_findings
from mixfit.data.panel import Panel, PreparedData, get_members, prefix_warning
from mixfit.data.series import PreparedSeries
from mixfit.distributions.batch import MIN_DF, FitConstraints, MixtureBatch
from mixfit.distributions.comparison import compute_bhattacharyya_distances
from mixfit.distributions.mixture import Mixture
from mixfit.distributions.multivariate import AnyMixture, MultivariateMixture
from mixfit.errors import ResultWarning, WarningCode
from mixfit.fitting.degeneracy import find_degenerate_components, is_at_sd_floor
from mixfit.fitting.diagnostics import (
    compute_outlier_bounds,
    find_repeated_value,
    is_near_random_walk,
    subsample_evenly,
)
from mixfit.fitting.optimizers.result import StopReason
from mixfit.fitting.results import MixtureFit
from mixfit.limits import DEFAULT_K, MAX_JOINT_K, MAX_K
lazy from mixfit.fitting.kmeans.fit import KMeansFit
lazy from mixfit.fitting.multivariate.whitening import whiten_values

MAX_LISTED_ITEMS = 3
MAX_COLLINEARITY_ROWS = 50_000  # the most recent rows
DUPLICATE_COMPONENT_DISTANCE = 1e-7  # Bhattacharyya
DF_FLOOR_TOLERANCE = 1.001  # a ratio; the optimizer can terminate just above the bound
SUGGESTED_K_INCREASE = 4
SMOOTHNESS_BIN_COUNT = 32
MIN_SMOOTHNESS_BIN_SIZE = 10  # values
MIN_VISIBLE_DIVERGENCE = 0.01  # nats a value: the density is typically 14% off
MIN_SMOOTHNESS_GAIN_RATIO = 2.0  # to BIC's penalty for one more component


def is_nonstationary(data: PreparedData) -> bool:
    """Return whether any series of `data` is close to a random walk."""
    return any(is_near_random_walk(series.values) for series in get_members(data))


def is_too_smooth(plan: FitPlan, mixture: AnyMixture) -> bool:
    """Return whether `mixture` has the default k, and clearly misses the shape of the histogram.

    This is a G-test on bins of equal counts. Beyond what chance gives, the bins must gain a visible
    amount of log-likelihood over the mixture, and well more than BIC charges for a component.
    """
    options = plan.options
    has_default_k = options.k is None and options.centers is None and mixture.k == DEFAULT_K
    is_density = not (plan.traits.is_clustering or plan.traits.is_hmm)
    if not (has_default_k and is_density and isinstance(mixture, Mixture)):
        return False
    values = subsample_evenly(plan.data.values)
    order = np.argsort(values)
    values = values[order]
    weights: FloatArray = np.ones(values.size)
    if plan.data.weights is not None:
        weights = subsample_evenly(plan.data.weights)[order]
    if not weights.any():
        return False
    weights /= weights.sum()
    sample_size = 1 / float(weights @ weights)
    bin_count = min(int(sample_size / MIN_SMOOTHNESS_BIN_SIZE), SMOOTHNESS_BIN_COUNT)
    cumulative_weights = weights.cumsum()
    quantiles = values[cumulative_weights.searchsorted(np.arange(1, bin_count) / bin_count)]
    # An edge lies midway between two distinct values, so that rounding to ticks is no misfit.
    stops = values.searchsorted(quantiles, side="right")
    stops = stops[(np.diff(stops, prepend=0) > 0) & (stops < values.size)]
    edges = (values[stops - 1] + values[stops]) / 2
    observed = np.diff(cumulative_weights[stops - 1], prepend=0, append=1).clip(1e-300)
    expected = np.diff(_compute_cdf(mixture, edges), prepend=0, append=1).clip(1e-300)
    gain = sample_size * float(observed @ np.log(observed / expected)) - edges.size / 2
    component_penalty = 1.5 * math.log(sample_size)
    return gain > max(
        MIN_VISIBLE_DIVERGENCE * sample_size, MIN_SMOOTHNESS_GAIN_RATIO * component_penalty
    )


def generate_data_warnings(data: PreparedData) -> Iterator[ResultWarning]:
    """Yield warnings about the properties of `data` that can distort any fit."""
    if not isinstance(data, Panel):
        yield from _check_values(data)
        return
    for name, series in zip(data.names, data.members, strict=True):
        yield from (prefix_warning(name, warning) for warning in _check_values(series))
    yield from _check_columns(data)


def generate_clustering_warnings(plan: FitPlan, fit: KMeansFit) -> Iterator[ResultWarning]:
    """Yield warnings about the k-means `fit` of `plan`."""
    yield from _check_convergence(plan, fit)
    if not fit.optimal:
        yield ResultWarning(
            WarningCode.LOCAL_OPTIMUM,
            f"Lloyd's algorithm ended at a local optimum: inertia {fit.inertia:.12g} against a "
            f"minimum of {fit.best_inertia:.12g}. Omit the start to get the optimal partition.",
        )


def generate_mixture_warnings(
    plan: FitPlan,
    fit: MixtureFit[Any],
    mixture: AnyMixture,
    *,
    states: Sequence[StateSummary],
    fitted_counts: Sequence[int],
) -> Iterator[ResultWarning]:
    """Yield warnings about the likelihood `fit` of `plan`.

    `mixture` and `states` are in display order. `fitted_counts` are the values of k compared.
    """
    yield from _check_convergence(plan, fit)
    if isinstance(plan.data, PreparedSeries) and isinstance(mixture, Mixture):
        yield from _check_sd_floor(plan.data, fit, mixture)
        if not plan.traits.is_global_search:
            yield from _check_degeneracy(fit, mixture)
    yield from _check_components(plan, mixture)
    if len(states) > 1:
        yield from _check_states(plan, states)
    yield from _check_component_count(plan, mixture.k, fitted_counts)


def _compute_cdf(mixture: Mixture, x: FloatArray) -> FloatArray:
    """Return `mixture.cdf` at a few `x` without SciPy, whose import outlasts a normal fit."""
    if mixture.df is not None:
        return mixture.cdf(x)
    arguments = (mixture.means - x[:, None]) / (math.sqrt(2) * mixture.scales)
    return np.asarray(np.vectorize(math.erfc, otypes=[float])(arguments) @ mixture.weights / 2)


def _check_values(series: PreparedSeries) -> Iterator[ResultWarning]:
    values = series.values
    lower_bound, upper_bound = compute_outlier_bounds(values)
    outliers = np.flatnonzero((values < lower_bound) | (values > upper_bound))
    if outliers.size:
        distances = np.abs(values[outliers] - (lower_bound + upper_bound) / 2)
        listed_rows = outliers[np.argsort(-distances)[:MAX_LISTED_ITEMS]]
        listing = ", ".join(
            f"{values[row]:.10g} on {_format_location(series, row)}" for row in listed_rows
        )
        if outliers.size > listed_rows.size:
            listing += f" and {outliers.size - listed_rows.size:,} more"
        yield ResultWarning(
            WarningCode.OUTLIER,
            f"Far from all the other values: {listing}. An outlier can occupy a component by "
            "itself. If it is a bad print, correct it or pass `--outliers drop`.",
        )
    repeated_rows = find_repeated_value(values)
    if repeated_rows.size:
        first_row = repeated_rows[0]
        yield ResultWarning(
            WarningCode.REPEATED_VALUE,
            f"The value {values[first_row]:.10g} makes up {repeated_rows.size / values.size:.1%} "
            f"of the data, first on {_format_location(series, first_row)}.",
        )
    is_time_ordered = series.transform.is_change or series.rows.dates is not None
    if is_time_ordered and not series.settings.outliers:
        yield from (finding.to_warning(series) for finding in list_jump_findings(series))


def _format_location(series: PreparedSeries, row: int) -> str:
    return series.raw.format_lines(series.lines[row])


def _check_columns(panel: Panel) -> Iterator[ResultWarning]:
    sample = whiten_values(panel.slice_values(-MAX_COLLINEARITY_ROWS).values)
    if sample.collinear_columns.size:
        names = ", ".join(panel.names[column] for column in sample.collinear_columns)
        yield ResultWarning(
            WarningCode.DEPENDENT_COLUMNS,
            f"{names}: constant or collinear. The directions without variance were given a small "
            "fixed variance, so that no covariance matrix is singular.",
        )
    if sample.repeated_value_columns.size:
        names = ", ".join(panel.names[column] for column in sample.repeated_value_columns)
        yield ResultWarning(
            WarningCode.TIED_COLUMNS,
            f"{names}: one value is repeated so often that a component would collapse onto it, so "
            "each component's sd was floored at a quarter of the column's robust sd.",
        )


def _check_convergence(plan: FitPlan, fit: MixtureFit[Any] | KMeansFit) -> Iterator[ResultWarning]:
    if fit.converged:
        return
    if fit.stop_reason == StopReason.MAX_ITER:
        cause = "it reached the iteration limit"
        remedy = "Raise `--max-iter`"
    else:
        cause = "no step improved the objective"
        remedy = "Try a smaller k"
    if not (plan.traits.is_global_search or plan.traits.is_clustering):
        remedy += ", or use gmm"
    yield ResultWarning(
        WarningCode.NOT_CONVERGED,
        f"The fit has not converged: {cause} at iteration {fit.iterations:,}. {remedy}.",
    )


def _check_sd_floor(
    series: PreparedSeries, fit: MixtureFit[Any], mixture: Mixture
) -> Iterator[ResultWarning]:
    for index in np.flatnonzero(is_at_sd_floor(mixture.scales, fit.min_sd))[:MAX_LISTED_ITEMS]:
        row = int(np.abs(series.values - mixture.means[index]).argmin())
        yield ResultWarning(
            WarningCode.SD_AT_FLOOR,
            f"Component {index + 1} is a spike at {series.values[row]:.10g} "
            f"({_format_location(series, row)}). Its sd is at the floor, the smallest that this "
            "data can resolve.",
        )


def _check_degeneracy(fit: MixtureFit[Any], mixture: Mixture) -> Iterator[ResultWarning]:
    degenerate = np.flatnonzero(
        find_degenerate_components(
            MixtureBatch.from_mixture(mixture), FitConstraints(fit.effective_n, fit.min_sd)
        )
    )
    if degenerate.size:
        index = degenerate[0]
        yield ResultWarning(
            WarningCode.DEGENERATE_COMPONENT,
            f"Component {index + 1} is degenerate: it fits about "
            f"{mixture.weights[index] * fit.effective_n:.0f} values that are close by chance. "
            "gmm searches for a non-degenerate fit.",
        )


def _check_components(plan: FitPlan, mixture: AnyMixture) -> Iterator[ResultWarning]:
    distances = compute_bhattacharyya_distances(mixture, mixture)
    for first, second in combinations(range(mixture.k), 2):
        if distances[first, second] < DUPLICATE_COMPONENT_DISTANCE:
            remedy = "Use gmm"
            if plan.traits.is_global_search:
                remedy = "The data supports no more: try a smaller k"
            if isinstance(mixture, MultivariateMixture):
                remedy += ", `--equal-variance`, or fewer series"
            message = f"Components {first + 1} and {second + 1} are identical. {remedy}."
            yield ResultWarning(WarningCode.DUPLICATE_COMPONENTS, message)
            break
    if mixture.df is not None and mixture.df < DF_FLOOR_TOLERANCE * MIN_DF:
        yield ResultWarning(
            WarningCode.DF_AT_FLOOR,
            f"The tails are so heavy that df is at its lower bound of {MIN_DF:g}. "
            "The variance is nearly infinite, so use the scales and quantiles instead of the sds.",
        )


def _check_states(plan: FitPlan, states: Sequence[StateSummary]) -> Iterator[ResultWarning]:
    labels = {f"{number} ({state.name})": state for number, state in enumerate(states, 1)}
    short_lived = [label for label, state in labels.items() if state.is_short_lived]
    if short_lived:
        remedy = "Try a smaller k"
        if plan.families == ("normal",):
            remedy += ", or `--family t`"
        yield ResultWarning(
            WarningCode.FLEETING_STATES,
            f"State {' and '.join(short_lived)}: the expected duration is under "
            f"{MIN_REGIME_DURATION:g} rows, which models fat tails and not a regime. {remedy}.",
        )
    absorbing = [label for label, state in labels.items() if state.duration is None]
    if absorbing:
        yield ResultWarning(
            WarningCode.STATE_NEVER_LEFT,
            f"The data never leaves state {' or '.join(absorbing)}, so its duration and the "
            "stationary weights cannot be estimated. Use each state's occupancy instead.",
        )


def _check_component_count(
    plan: FitPlan, k: int, fitted_counts: Sequence[int]
) -> Iterator[ResultWarning]:
    k_limit = MAX_JOINT_K if isinstance(plan.data, Panel) else MAX_K[plan.options.method]
    min_k = min(fitted_counts)
    max_k = max(fitted_counts)
    is_k_selected_by_bic = plan.options.is_k_selected_by_bic
    if is_k_selected_by_bic and min_k < max_k and (k == max_k < k_limit or k == min_k > 1):
        suggested_range = f"1-{max_k}"
        if k == max_k:
            suggested_range = f"{min_k}-{min(max_k + SUGGESTED_K_INCREASE, k_limit)}"
        yield ResultWarning(
            WarningCode.K_AT_EDGE,
            f"BIC chose k = {k}, at the edge of the range {min_k}-{max_k}. "
            f"Try `-k {suggested_range}`.",
        )
    if k > 1 and (is_k_selected_by_bic or plan.traits.is_hmm) and is_nonstationary(plan.data):
        yield ResultWarning(
            WarningCode.PERSISTENT_SERIES,
            f"The series is non-stationary, like a random walk, so k = {k} describes the levels "
            "it has visited and is not a count of regimes. For regimes, use "
            "`--transform log-return`.",
        )
