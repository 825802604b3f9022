"""JSON documents of the describe and eval commands."""

from mixfit.analysis.apply import Evaluation
from mixfit.analysis.describe import JointDescription, SeriesDescription
from mixfit.serialization import Document
from mixfit.serialization.parts import build_document, encode_warnings, transpose_columns

_TRACE_KEYS = ("trace", "approach")


def encode_description(result: SeriesDescription) -> Document:
    """Encode the `result` of describe for one series."""
    body = _encode_statistics(result)
    return build_document("describe", result.data.provenance, body, result.warnings)


def encode_joint_description(result: JointDescription) -> Document:
    """Encode the `result` of describe for a panel."""
    body = {
        "series": list(result.data.names),
        "correlation": result.correlation.tolist(),
        "descriptions": [_encode_statistics(member) for member in result.members],
    }
    return build_document("describe", result.data.provenance, body, result.warnings)


def encode_evaluation(result: Evaluation) -> Document:
    """Add the points of `result` to its model's document, which loses only its iterations."""
    model_document = result.model.document or {}
    return {key: value for key, value in model_document.items() if key not in _TRACE_KEYS} | {
        "method": "eval",
        "model_method": result.model.method or "gmm",
        "points": transpose_columns(
            x=result.x.tolist(), pdf=result.pdf.tolist(), cdf=result.cdf.tolist()
        ),
        "warnings": encode_warnings(result.warnings),
    }


def _encode_statistics(result: SeriesDescription) -> Document:
    moments = result.moments
    return {
        "moments": {
            "mean": moments.mean,
            "sd": moments.sd,
            "skewness": moments.skewness,
            "excess_kurtosis": moments.excess_kurtosis,
            "jarque_bera": moments.jarque_bera,
            "jarque_bera_p": moments.jarque_bera_p,
            "min": result.minimum,
            "max": result.maximum,
        },
        "quantiles": [
            {"p": quantile.probability, "value": quantile.observed, "normal": quantile.normal}
            for quantile in result.quantiles
        ],
        "zero_returns": result.zero_return_fraction,
        "checks": [
            {"code": finding.code, "message": finding.message, "line": finding.line}
            for finding in result.findings
        ],
    }
