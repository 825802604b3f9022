"""Blocks on how a fit was obtained: the search, the iterations, the choice of k and convergence."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mixfit.analysis.fit import FitResult
from mixfit.analysis.model import Iteration
from mixfit.analysis.summaries import (
    SIGNIFICANCE_LEVEL,
    compute_likelihood_scale,
    select_k_by_tests,
)
from mixfit.arrays import FloatArray
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.fitting.results import MixtureFit
from mixfit.report.blocks import Block, TableBlock, TableColumn, TextBlock
from mixfit.report.formatting import (
    NumberFormatter,
    format_count,
    format_level,
    format_number,
    format_p_value,
    make_formatter,
    select_row_indices,
)
from mixfit.report.labels import make_value_formatter
from mixfit.report.views.common import build_number_column
lazy from mixfit.fitting.kmeans.fit import KMeansFit

MIN_REPORTED_GAIN_NATS = 5e-5  # a smaller gain rounds to zero
_FAMILY_NAMES = {"normal": "normal", "t": "Student t"}
_INITIAL_MODEL_NAMES = {"kmeans": "the k-means clusters as normals", None: "the initial model"}


def build_component_columns(
    name: str, values_by_component: Iterable[FloatArray], format_value: NumberFormatter
) -> list[TableColumn]:
    """Build one column for each component, titled `name` and its number."""
    return [
        build_number_column(f"{name} {number}", values, format_value)
        for number, values in enumerate(values_by_component, 1)
    ]


def build_objective_cell(fit: MixtureFit[Any] | KMeansFit) -> dict[str, str]:
    """Build the summary cell for the inertia or the log-likelihood of `fit`."""
    if not isinstance(fit, MixtureFit):
        return {"inertia": format_number(fit.inertia)}
    return {"log-lik.": f"{_get_scaled_log_likelihood(fit):,.1f}"}


def build_search_blocks(result: FitResult) -> Iterator[Block]:
    """Yield the table of the multi-start search for each k, if `result` came from one."""
    fit = result.fit
    if not isinstance(fit, MixtureFit) or not fit.search_summaries:
        return
    search_by_k = {search.k: search for search in fit.search_summaries}
    if (
        result.plan.options.is_k_selected_by_bic
    ):  # hidden Markov models have a separate search for each k
        for candidate in result.candidate_fits:
            if candidate.mixture.family == fit.mixture.family and candidate.search_summaries:
                search_by_k[candidate.search_summaries[-1].k] = candidate.search_summaries[-1]
    searches = [search_by_k[k] for k in sorted(search_by_k)]
    scale = compute_likelihood_scale(fit)
    leads = [
        "" if search.runner_up_margin is None else f"{max(search.runner_up_margin, 0) * scale:,.2f}"
        for search in searches
    ]
    columns = [
        TableColumn("search: k", [str(search.k) for search in searches]),
        TableColumn("starts", [f"{search.start_count:,}" for search in searches]),
        TableColumn("local maxima", [f"{search.maximum_count:,}" for search in searches]),
        TableColumn(
            "best log-lik.", [f"{search.best_log_likelihood * scale:,.2f}" for search in searches]
        ),
        TableColumn("lead over next", leads),
    ]
    yield TableBlock("Multi-start search", columns)


def build_iteration_blocks(result: FitResult) -> Iterator[Block]:
    """Yield the table of iterations: all of them with --trace, and otherwise a selection."""
    fit = result.fit
    is_traced = result.plan.options.trace
    iteration_count = len(result.search_trace) + fit.iterations
    first_number = 0 if result.search_trace else 1  # 0 is the initial model
    indices = range(iteration_count) if is_traced else select_row_indices(iteration_count)
    iterations = [result.get_iteration(index) for index in indices]
    labels = [f"{index + first_number:,}" for index in indices]
    if fit.stop_reason == "optimal":
        labels[-1] = "exact"
    if isinstance(fit, MixtureFit):
        scope = "Iterations"
        if result.plan.traits.is_global_search:
            scope = f"{scope if result.search_trace else 'Final iterations'} of the best start"
        noun = "states" if result.plan.traits.is_hmm else "components"
        yield TextBlock(f"{scope}, with {_FAMILY_NAMES[fit.mixture.family]} {noun}:", "aside")
    columns = [TableColumn("iter.", labels), _build_objective_column(fit, iterations)]
    columns += _build_parameter_columns(result, iterations)
    weight_columns = []
    if isinstance(fit, MixtureFit):
        weights = np.transpose([iteration.mixture.weights for iteration in iterations])
        weight_columns = build_component_columns("w", weights, "{:.3f}".format)
    if is_traced:
        yield TableBlock("Iterations", columns + weight_columns)
    else:
        yield TableBlock("Iterations", columns, optional_column_groups=[weight_columns])


def build_selection_blocks(result: FitResult) -> Iterator[Block]:
    """Yield the information criteria and any bootstrap tests, if `result` tried several k."""
    if not result.plan.options.is_k_selected_by_bic:
        return
    fits = result.best_fits_by_k
    columns = [TableColumn("k", [str(fit.mixture.k) for fit in fits])]
    if len(result.plan.families) > 1:
        columns.append(
            TableColumn("family", [fit.mixture.family for fit in fits], is_left_aligned=True)
        )
    markers = ["selected" if fit.mixture.k == result.mixture.k else "" for fit in fits]
    columns += [
        TableColumn("log-likelihood", [f"{_get_scaled_log_likelihood(fit):,.2f}" for fit in fits]),
        TableColumn("AIC", [f"{fit.aic:,.2f}" for fit in fits]),
        TableColumn("BIC", [f"{fit.bic:,.2f}" for fit in fits]),
        TableColumn("", markers, is_left_aligned=True),
    ]
    yield TableBlock("Model selection", columns, is_summary=True)
    if result.ratio_tests:
        yield from _build_bootstrap_blocks(result)


def build_convergence_blocks(result: FitResult) -> Iterator[Block]:
    """Yield the final objective of `result` and its stop reason."""
    fit = result.fit
    if not isinstance(fit, MixtureFit):
        status = "the global minimum" if fit.optimal else "above the global minimum"
        yield TextBlock(f"Inertia {format_number(fit.inertia, 8)}, {status}.")
        criterion = "the centers no longer change"
    else:
        yield from _build_family_blocks(result, fit)
        yield from _build_likelihood_blocks(result, fit)
        criterion = "the log-likelihood gain is within tolerance"
    # The last row of an exact k-means is the dynamic program's solution, not an iteration.
    iteration_count = fit.iterations - 1 if fit.stop_reason == "optimal" else fit.iterations
    iterations = format_count(iteration_count, "iteration")
    if len(result.search_trace) > 1:
        iterations += " beyond the search"
    messages = {
        "optimal": f"Lloyd's algorithm took {iterations}; the last row is the exact optimum.",
        "tolerance": f"Converged after {iterations}: {criterion}.",
        "max_iter": f"Not converged: stopped at the limit of {iterations}.",
        "stalled": f"Not converged: no step increased the log-likelihood after {iterations}.",
    }
    yield TextBlock(messages[fit.stop_reason], "good" if fit.converged else "bad")


def _get_scaled_log_likelihood(fit: MixtureFit[Any]) -> float:
    return fit.log_likelihood * compute_likelihood_scale(fit)


def _build_objective_column(
    fit: MixtureFit[Any] | KMeansFit, iterations: Sequence[Iteration]
) -> TableColumn:
    objectives = [iteration.objective for iteration in iterations]
    if not isinstance(fit, MixtureFit):
        format_inertia = make_formatter(objectives[-1], objectives, digits=8)
        return build_number_column("inertia", objectives, format_inertia)
    scale = compute_likelihood_scale(fit)
    return TableColumn("log-lik.", [f"{objective * scale:,.4f}" for objective in objectives])


def _build_parameter_columns(
    result: FitResult, iterations: Sequence[Iteration]
) -> list[TableColumn]:
    """Build the columns of df, the means and the sds, which are shown at any width."""
    mixtures = [iteration.mixture for iteration in iterations]
    columns = []
    if result.mixture.family == "t":
        columns.append(TableColumn("df", [f"{mixture.df or math.inf:.2f}" for mixture in mixtures]))
    if isinstance(result.mixture, MultivariateMixture):
        return columns
    format_value = make_value_formatter(result.mixture)
    means = np.transpose([mixture.means for mixture in mixtures])
    if not isinstance(result.fit, MixtureFit):
        return build_component_columns("center", means, format_value)
    sds = np.transpose([mixture.sds for mixture in mixtures])
    mean_columns = build_component_columns("mean", means, format_value)
    sd_columns = build_component_columns("sd", sds, format_value)
    if result.data.transform.is_change:  # components of changes differ mostly in sd
        return columns + sd_columns + mean_columns
    return columns + mean_columns + sd_columns


def _build_bootstrap_blocks(result: FitResult) -> Iterator[Block]:
    tests = result.ratio_tests
    columns = [
        TableColumn("test", [f"{test.k} against {test.k + 1}" for test in tests]),
        TableColumn("LR statistic", [f"{test.statistic:,.2f}" for test in tests]),
        TableColumn("p", [format_p_value(test.p_value) for test in tests]),
    ]
    yield TableBlock("", columns, is_summary=True)
    selected_k = result.mixture.k
    if (tested_k := select_k_by_tests(tests)) is None:
        max_rejected_k = max(test.k for test in tests)
        decision = f"rejects every k up to {max_rejected_k}"
        agrees_with_bic = selected_k > max_rejected_k
    else:
        decision = f"does not reject k = {tested_k}"
        agrees_with_bic = selected_k == tested_k
    sample_count = f"{tests[0].draws:,} {_FAMILY_NAMES[result.mixture.family]} samples"
    text = (
        f"At {format_level(SIGNIFICANCE_LEVEL)}, a bootstrap likelihood-ratio test of "
        f"{sample_count}"
    )
    text += f" {decision}."
    if not agrees_with_bic:
        text += f" The model below has k = {selected_k}, as selected by BIC."
    yield TextBlock(text, "strong", is_summary=True)


def _build_family_blocks(result: FitResult, fit: MixtureFit[Any]) -> Iterator[TextBlock]:
    family = result.mixture.family
    text = f"The family is {_FAMILY_NAMES[family]}"
    if family == "t":
        text += f", with df {result.mixture.df or math.inf:.2f}"
    other_bics = [other.bic for other in result.candidate_fits if other.mixture.family != family]
    if other_bics:
        margin = min(other_bics) - fit.bic
        yield TextBlock(
            f"{text}: its BIC is {margin:,.1f} below the other family's best.", is_summary=True
        )
    elif family == "t" or result.plan.traits.is_hmm:
        yield TextBlock(f"{text}.", is_summary=True)


def _build_likelihood_blocks(result: FitResult, fit: MixtureFit[Any]) -> Iterator[TextBlock]:
    scale = compute_likelihood_scale(fit)
    text = f"Log-likelihood {_get_scaled_log_likelihood(fit):,.4f}"
    if scale != 1:
        text += f" at an effective sample size of {fit.effective_n:,.0f}"
    yield TextBlock(f"{text}, AIC {fit.aic:,.2f}, BIC {fit.bic:,.2f}.")
    initial_model = result.plan.start
    if result.log_likelihood_gain is None or initial_model is None:
        return
    method = initial_model.method
    initial_name = _INITIAL_MODEL_NAMES.get(method, f"the initial {method} model")
    gain = result.log_likelihood_gain * scale
    comparison = "did not improve on"
    if gain > MIN_REPORTED_GAIN_NATS:
        comparison = f"gained {gain:z,.4f} nats over"
    initial_log_likelihood = (fit.log_likelihood - result.log_likelihood_gain) * scale
    yield TextBlock(f"{result.method} {comparison} {initial_name} ({initial_log_likelihood:,.2f}).")
