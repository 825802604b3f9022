"""Encodes the results of kmeans, em, gmm and hmm as JSON documents."""

from typing import Any

from mixfit.analysis.fit import FitResult
from mixfit.analysis.model import Iteration
from mixfit.data.panel import Panel
from mixfit.fitting.results import MixtureFit
from mixfit.serialization import Document
from mixfit.serialization.parts import (
    build_document,
    encode_components,
    encode_drift,
    transpose_columns,
)
lazy from mixfit.fitting.kmeans.fit import KMeansFit


def encode_fit(result: FitResult) -> Document:
    """Return the JSON document of `result`."""
    body: Document = {}
    if isinstance(result.data, Panel):
        body["series"] = list(result.data.names)
    if isinstance(result.fit, MixtureFit):
        body |= _encode_mixture_fit(result, result.fit)
    else:
        body |= _encode_clustering(result, result.fit)
    body |= encode_drift(result.component_tracking)
    if result.plan.options.trace:
        body["approach"] = _encode_iterations(result, result.search_trace, first_number=0)
        body["trace"] = _encode_iterations(result, result.trace, first_number=1)
    return build_document(result.method, result.data.provenance, body, result.warnings)


def _encode_clustering(result: FitResult, fit: KMeansFit) -> Document:
    bounds = transpose_columns(
        low=fit.cluster_minima[result.component_order].tolist(),
        high=fit.cluster_maxima[result.component_order].tolist(),
    )
    summary = {"inertia": fit.inertia, "optimal": fit.optimal, "best_inertia": fit.best_inertia}
    return {
        "components": _encode_components(result, bounds),
        "fit": _encode_convergence(fit) | summary,
        "breaks": fit.breaks.tolist(),
    }


def _encode_mixture_fit(result: FitResult, fit: MixtureFit[Any]) -> Document:
    summary = _encode_convergence(fit) | _encode_criteria(fit)
    summary["effective_n"] = fit.effective_n
    summary["equal_variance"] = result.plan.equal_variance
    if fit.min_sd:
        summary["min_sd"] = fit.min_sd
    if result.log_likelihood_gain is not None:
        summary["gain"] = result.log_likelihood_gain
    components = _encode_components(result, _encode_component_statistics(result))
    body: Document = {"components": components, "fit": summary}
    chain = result.chain
    if chain is not None and chain.filtered_probabilities is not None:
        body["transition"] = chain.transition.tolist()
        body["durations"] = [state.duration for state in result.states]
        body["current"] = chain.filtered_probabilities.tolist()
        if result.regime is not None:
            body["regime"] = result.regime
    if result.plan.options.is_k_selected_by_bic:
        body["selection"] = [
            {"k": candidate.mixture.k} | _encode_criteria(candidate)
            for candidate in result.best_fits_by_k
        ]
    if result.ratio_tests:
        body["tests"] = [
            {"k": test.k, "statistic": test.statistic, "p_value": test.p_value, "draws": test.draws}
            for test in result.ratio_tests
        ]
    if fit.search_summaries:
        body["search"] = [
            {
                "k": search.k,
                "starts": search.start_count,
                "maxima": search.maximum_count,
                "best": search.best_log_likelihood,
                "lead": search.runner_up_margin,
            }
            for search in fit.search_summaries
        ]
    return body


def _encode_convergence(fit: MixtureFit[Any] | KMeansFit) -> Document:
    return {
        "converged": fit.converged,
        "stop_reason": str(fit.stop_reason),
        "iterations": fit.iterations,
    }


def _encode_criteria(fit: MixtureFit[Any]) -> Document:
    return {
        "log_likelihood": fit.log_likelihood,
        "aic": fit.aic,
        "bic": fit.bic,
        "family": fit.mixture.family,
    }


def _encode_components(result: FitResult, extra_fields: list[Document]) -> list[Document]:
    components = encode_components(result.mixture, result.component_tracking)
    return [component | fields for component, fields in zip(components, extra_fields, strict=True)]


def _encode_component_statistics(result: FitResult) -> list[Document]:
    """Return each component's standard errors or hidden state summary, if `result` has them."""
    if result.standard_errors:
        weights, means, sds = (
            field[result.component_order].tolist() for field in result.standard_errors
        )
        return transpose_columns(se=transpose_columns(weight=weights, mean=means, sd=sds))
    if result.states:
        return [
            {"name": state.name, "occupancy": state.occupancy, "volatility": state.volatility}
            for state in result.states
        ]
    return [{} for _ in range(result.mixture.k)]


def _encode_iterations(
    result: FitResult, iterations: tuple[Iteration, ...], first_number: int
) -> list[Document]:
    rows = []
    for number, (mixture, objective) in enumerate(iterations, first_number):
        row: Document = {"iteration": number}
        if result.plan.traits.is_clustering:
            row["centers"] = mixture.means.tolist()
            row["inertia"] = objective
        else:
            row["means"] = mixture.means.tolist()
            row["variances"] = (mixture.sds**2).tolist()
            row["weights"] = mixture.weights.tolist()
            if mixture.df is not None:
                row["df"] = mixture.df
            row["log_likelihood"] = objective
        rows.append(row)
    return rows
