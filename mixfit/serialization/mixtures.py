"""Decoders of the mixture, the hidden Markov chain and the iterations in a document."""

from typing import Any

import numpy as np

from mixfit.analysis.model import Iteration
from mixfit.arrays import FloatArray
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.mixture import Mixture
from mixfit.distributions.multivariate import AnyMixture, MultivariateMixture
from mixfit.limits import MAX_COMPONENTS, MAX_JOINT_SERIES
from mixfit.serialization.fields import DocumentField

MIN_DECODED_DF = 2.01  # the variance must exist
MAX_DECODED_DF = 1e6
# Figures copied from a table, such as three times 0.333, sum to 1 only approximately.
PROBABILITY_SUM_TOLERANCE = 2e-3
MAX_ABSOLUTE_CORRELATION = 1.001
SYMMETRY_TOLERANCE = 1e-6
MIN_CORRELATION_EIGENVALUE = 1e-13


def decode_mixture(root: DocumentField, series_names: tuple[str, ...]) -> AnyMixture:
    """Decode `components`, as a joint mixture if there are `series_names`."""
    components = root["components"].get_items()
    if not 1 <= len(components) <= MAX_COMPONENTS:
        root["components"].raise_invalid(f"a list of 1 to {MAX_COMPONENTS:,} components")
    weights = decode_component_probabilities(root, "weight")
    df = _decode_df(components)
    if series_names or components[0]["means"]:
        series_count = len(series_names)
        if not 0 < series_count <= MAX_JOINT_SERIES:
            root["series"].raise_invalid(f"the names of 1 to {MAX_JOINT_SERIES} series")
        means = np.array([item["means"].get_array(series_count) for item in components])
        matrices = np.array(
            [_decode_covariance(item["covariance"], series_count) for item in components]
        )
        scale_matrices = matrices if df is None else matrices * ((df - 2) / df)
        return MultivariateMixture(weights, means, scale_matrices, df)
    means = np.array([item["mean"].get_number() for item in components])
    scales = np.array([_decode_scale(item, df) for item in components])
    return Mixture.build_unchecked(weights, means, scales, df)


def _decode_scale(component: DocumentField, df: float | None) -> float:
    if df is None:
        return component["sd"].get_positive()
    if component["scale"]:
        return component["scale"].get_positive()
    return float(component["sd"].get_positive() * (1 - 2 / df) ** 0.5)


def _decode_df(components: list[DocumentField]) -> float | None:
    if not any(component["df"] for component in components):
        return None
    df = components[0]["df"].get_number(
        f"from {MIN_DECODED_DF} to a million", MIN_DECODED_DF, MAX_DECODED_DF
    )
    for component in components:
        if component["df"].value != df:
            component["df"].raise_invalid("the same for every component")
    return df


def _decode_covariance(field: DocumentField, series_count: int) -> FloatArray:
    matrix = field.get_array(series_count, series_count)
    sds = np.sqrt(np.maximum(matrix.diagonal(), 1e-200))
    correlation = matrix / sds / sds[:, None]
    is_bounded = np.abs(correlation).max() <= MAX_ABSOLUTE_CORRELATION
    if not is_bounded or np.abs(correlation - correlation.T).max() > SYMMETRY_TOLERANCE:
        field.raise_invalid("a symmetric matrix of covariances")
    if np.linalg.eigvalsh(correlation)[0] < MIN_CORRELATION_EIGENVALUE:
        field.raise_invalid("positive definite")
    return np.asarray((matrix + matrix.T) / 2)


def decode_chain(root: DocumentField, mixture: AnyMixture) -> HiddenMarkovModel[Any]:
    k = mixture.k
    rows = [_decode_distribution(row, row.get_items(k)) for row in root["transition"].get_items(k)]
    current = root["current"].get_optional(
        lambda field: _decode_distribution(field, field.get_items(k))
    )
    return HiddenMarkovModel.from_transition_matrix(mixture, np.array(rows), current)


def decode_component_probabilities(root: DocumentField, key: str) -> FloatArray:
    """Decode the field `key` of every component, as probabilities that sum to 1."""
    fields = [component[key] for component in root["components"].get_items()]
    values = DocumentField([field.value for field in fields], f"components[].{key}", root.label)
    return _decode_distribution(values, fields)


def _decode_distribution(parent: DocumentField, fields: list[DocumentField]) -> FloatArray:
    probabilities = np.array([field.get_probability() for field in fields])
    if abs(probabilities.sum() - 1) > PROBABILITY_SUM_TOLERANCE:
        parent.raise_invalid("numbers that add up to 1")
    return np.asarray(probabilities / probabilities.sum())


def decode_iterations(root: DocumentField, final: AnyMixture) -> tuple[Iteration, ...]:
    """Decode `approach` and `trace`. `final` supplies the parameters that a row omits."""
    rows = [*root["approach"].get_optional_items(), *root["trace"].get_items()]
    return tuple(_decode_iteration(row, final) for row in rows)


def _decode_iteration(row: DocumentField, final: AnyMixture) -> Iteration:
    k = final.k
    if row["inertia"]:
        clusters = Mixture.build_unchecked(final.weights, row["centers"].get_array(k), final.sds)
        inertia = row["inertia"].get_validated("a number", lambda value: type(value) is float)
        return Iteration(clusters, inertia)
    log_likelihood = row["log_likelihood"].get_number()
    if isinstance(final, MultivariateMixture):
        return Iteration(final, log_likelihood)
    weights = row["weights"].get_array(k).clip(1e-300, 1)
    means = row["means"].get_array(k)
    scales = np.sqrt(np.maximum(row["variances"].get_array(k), 1e-300))
    if (df := _decode_df([row])) is not None:
        scales = scales * (1 - 2 / df) ** 0.5
    return Iteration(Mixture.build_unchecked(weights, means, scales, df), log_likelihood)
