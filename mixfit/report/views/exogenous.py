"""Sentences about the exogenous predictors of a result."""

from collections.abc import Mapping
from pathlib import Path

from mixfit.data.series import Provenance

_PREDICTOR_SENTENCES = {
    "indicator": "Exogenous events, taken as known in advance: {}.",
    "level": "Exogenous levels, used from the row after their date: {}.",
}


def describe_predictors(
    provenance: Provenance, parameters: Mapping[str, float] | None = None
) -> list[str]:
    """Return sentences that name the exogenous predictors in `provenance`, if it has any.

    The forecaster's `parameters` give the effect of the levels on the next row.
    """
    sentences = []
    for kind, template in _PREDICTOR_SENTENCES.items():
        labels = [
            f"{source.column} of {Path(source.path).name}" if source.path else source.column
            for source in provenance.exog
            if source.kind == kind
        ]
        if labels:
            sentences.append(template.format(", ".join(labels)))
    if parameters and (factor := parameters.get("exog_factor")):
        sentences.append(f"The levels multiply the next row's volatility by {factor:.2f}.")
    return sentences
