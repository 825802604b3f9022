"""Encodes the result of compare as a JSON document."""

from mixfit.analysis.compare import (
    DensityComparison,
    InSampleFit,
    RankedCandidate,
    ValidationRanking,
    ValidationScore,
)
from mixfit.distributions.compared import CandidateDensity, MixtureDensity
from mixfit.distributions.parametric import GammaDensity, ParametricDensity
from mixfit.options.compare import KERNEL_NAME, TEXTBOOK_NAMES
from mixfit.serialization import Document
from mixfit.serialization.parts import build_document, encode_components


def encode_comparison(result: DensityComparison) -> Document:
    """Return the JSON document of `result`."""
    ranking = result.ranking
    stack = _encode_score(ranking.stack_score) | _encode_in_sample_fit(result.mixture_fit)
    body: Document = {
        "comparison": {
            **_encode_verdict(ranking),
            "folds": result.fold_count,
            "blocks": ranking.block_count,
            "dependent": result.is_dependent,
            "tied_values": result.tied_count,
        },
        "candidates": [_encode_candidate(result, candidate) for candidate in ranking.candidates],
        "stack": stack | {"approximation_error": result.mixture_divergence},
        "components": encode_components(result.mixture),
    }
    for other in result.rankings[1:]:
        body["other_validation"] = {
            **_encode_verdict(other),
            "candidates": [_encode_ranked_candidate(candidate) for candidate in other.candidates],
            "stack": _encode_score(other.stack_score),
        }
    return build_document("compare", result.data.provenance, body, result.warnings)


def _encode_verdict(ranking: ValidationRanking) -> Document:
    return {"validation": ranking.scheme, "winner": ranking.winner.name, "tied": ranking.tied_names}


def _encode_score(score: ValidationScore) -> Document:
    return {
        "cv_log_score": score.log_score,
        "cv_standard_error": score.standard_error,
        "cv_difference": score.difference,
        "cv_difference_standard_error": score.difference_standard_error,
        "tied_with_best": score.is_tied,
    }


def _encode_in_sample_fit(fit: InSampleFit) -> Document:
    return {
        "log_likelihood": fit.log_likelihood,
        "ks": fit.ks,
        "anderson_darling": fit.anderson_darling,
    }


def _encode_ranked_candidate(candidate: RankedCandidate) -> Document:
    return {
        "name": candidate.name,
        **_encode_score(candidate.score),
        "stacking_weight": candidate.stacking_weight,
    }


def _encode_candidate(result: DensityComparison, candidate: RankedCandidate) -> Document:
    return {
        **_encode_ranked_candidate(candidate),
        "parameter_count": candidate.parameter_count,
        "bic": result.compute_bic(candidate),
        **_encode_in_sample_fit(result.in_sample_fits[candidate.name]),
        **_encode_parameters(candidate.name, candidate.reported_density),
    }


def _encode_parameters(name: str, density: CandidateDensity) -> Document:
    if isinstance(density, MixtureDensity) and name not in TEXTBOOK_NAMES:
        return {} if name == KERNEL_NAME else {"components": encode_components(density.mixture)}
    assert isinstance(density, MixtureDensity | ParametricDensity | GammaDensity)
    return {"parameters": density.scipy_parameters}
