"""Encodes the result of `option` as a JSON document."""

from mixfit.analysis.option import ForecastBasis, OptionAnalysis
from mixfit.serialization import Document
from mixfit.serialization.forecasts import encode_predictor
from mixfit.serialization.parts import build_document


def encode_option_values(result: OptionAnalysis) -> Document:
    """Encode the option values at one expiry."""
    basis = result.basis
    terms: Document = {
        "spot": result.spot,
        "rate": result.rate,
        "yield": result.dividend_yield,
        "years": result.years,
        "periods_per_year": result.periods_per_year,
        "forward": result.valuation.forward,
    }
    options = [
        {
            "strike": option.strike,
            "call": option.call,
            "put": option.put,
            "implied_vol": option.implied_vol,
            "call_delta": option.call_delta,
            "put_delta": option.put_delta,
            "gamma": option.gamma,
            "vega": option.vega,
        }
        for option in result.valuation.options
    ]
    body: Document = {}
    if isinstance(basis, ForecastBasis):
        body["fit"] = {"converged": basis.context.converged}
        body["forecast"] = encode_predictor(
            basis.context, basis.horizon, basis.distribution, "log-return", basis.seed
        )
    else:
        terms["expiry"] = basis.terms.expiry
        for fields, option in zip(options, result.valuation.options, strict=True):
            fields["extrapolated"] = basis.is_extrapolated(option.strike)
    body |= {"terms": terms, "options": options, "note": result.note}
    return build_document("option", result.provenance, body, result.warnings)
