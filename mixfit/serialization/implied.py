"""Encodes the result of `implied`, and decodes its model."""

import math

import numpy as np

from mixfit.analysis.implied_model import ExpiryTerms, ImpliedModel, compute_log_mean_price
from mixfit.analysis.model import SavedModel
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.implied.quotes import Quotes
from mixfit.serialization import Document
from mixfit.serialization.fields import DocumentField
from mixfit.serialization.mixtures import decode_mixture
from mixfit.serialization.parts import (
    build_document,
    encode_components,
    encode_provenance,
    transpose_columns,
)
lazy from mixfit.analysis.implied import ImpliedAnalysis

RISK_NEUTRAL_NOTE = (
    "These are risk-neutral probabilities: they include the price of risk, and are not a forecast."
)
FORWARD_TOLERANCE = 1e-4  # relative, between a document's forward and its components' mean
MAX_LOG_PRICE = 150.0
MAX_LOG_PRICE_SD = 200.0


def encode_implied_density(result: ImpliedAnalysis) -> Document:
    """Encode the density implied at one expiry."""
    model = result.model
    quotes = model.quotes
    body: Document = {
        "components": encode_components(model.mixture),
        "fit": {"converged": result.fit.converged},
        "implied": _encode_summary(result),
        "price_quantiles": [
            {"p": item.probability, "price": item.price, "extrapolated": item.is_extrapolated}
            | ({"historical_price": item.historical_price} if model.historical else {})
            for item in result.quantiles
        ],
    }
    if result.thresholds:
        body["chances"] = [
            {
                "kind": item.kind,
                "price": item.price,
                "probability": item.probability,
                "extrapolated": item.is_extrapolated,
            }
            | ({"historical_probability": item.historical_probability} if model.historical else {})
            for item in result.chances
        ]
    if model.historical and result.history_provenance and (moments := result.historical_moments):
        body["historical"] = {
            "data": encode_provenance(result.history_provenance),
            "components": encode_components(model.historical),
            "volatility": moments.volatility,
            "skewness": moments.skewness,
            "excess_kurtosis": moments.excess_kurtosis,
        }
    body["quotes"] = transpose_columns(
        strike=quotes.strikes.tolist(),
        side=np.where(quotes.is_call, "call", "put").tolist(),
        bid=quotes.bids.tolist(),
        ask=quotes.asks.tolist(),
        fitted=result.fit.fitted_prices.tolist(),
    )
    body["note"] = RISK_NEUTRAL_NOTE
    return build_document("implied", model.provenance, body, result.warnings)


def _encode_summary(result: ImpliedAnalysis) -> Document:
    terms = result.model.terms
    screened = result.screened
    exclusions = screened.exclusions
    moments = result.moments
    return {
        "expiry": terms.expiry,
        "date": terms.quote_date,
        "years": terms.years,
        "spot": terms.spot,
        "forward": terms.forward,
        "forward_source": screened.forward_source,
        "discount_factor": terms.discount_factor,
        "root": screened.root,
        "exercise": screened.exercise,
        "volatility": moments.volatility,
        "atm_volatility": result.atm_volatility,
        "skewness": moments.skewness,
        "excess_kurtosis": moments.excess_kurtosis,
        "extrapolated_moments": result.extrapolated_moments,
        "quote_count": screened.quotes.size,
        "strike_range": list(result.model.strike_range),
        "within_spread": result.within_spread,
        "held_out_within_spread": result.held_out_within_spread,
        "rmse": result.rmse,
        "excluded": {
            "duplicate": exclusions.duplicate,
            "zero": exclusions.zero,
            "crossed": exclusions.crossed,
            "stale": exclusions.stale,
            "in_the_money": exclusions.in_the_money,
            "arbitrage": exclusions.arbitrage,
        },
        "selection": [
            {"k": score.k, "held_out_loss": score.held_out_loss} for score in result.fit.scores
        ],
    }


def decode_implied_model(root: DocumentField, base: SavedModel) -> ImpliedModel:
    """Decode the document `root` of `implied`, whose common fields are in `base`."""
    section = root["implied"]
    terms = ExpiryTerms(
        expiry=section["expiry"].get_date(),
        quote_date=section["date"].get_date(),
        years=section["years"].get_number("from 1e-12 to 1,000", 1e-12, 1e3),
        forward=section["forward"].get_positive(),
        discount_factor=section["discount_factor"].get_number("from 0.001 to 1,000", 1e-3, 1e3),
        spot=section["spot"].get_optional(DocumentField.get_positive),
    )
    mixture = _decode_log_price(root)
    if abs(compute_log_mean_price(mixture) - math.log(terms.forward)) > FORWARD_TOLERANCE:
        section["forward"].raise_invalid("the mean price of the components")
    items = root["quotes"].get_items()
    if not items:
        root["quotes"].raise_invalid("at least one quote")
    quotes = Quotes(
        strikes=np.array([item["strike"].get_positive() for item in items]),
        is_call=np.array([item["side"].get_choice(("call", "put")) == "call" for item in items]),
        bids=np.array([item["bid"].get_number() for item in items]),
        asks=np.array([item["ask"].get_number() for item in items]),
    )
    return ImpliedModel(
        **vars(base),
        components=mixture,
        ids=tuple(range(1, mixture.k + 1)),
        terms=terms,
        quotes=quotes,
        historical=root["historical"].get_optional(_decode_log_price),
    )


def _decode_log_price(section: DocumentField) -> Mixture:
    mixture = decode_mixture(section, ())
    if not isinstance(mixture, Mixture) or mixture.df is not None:
        section["components"].raise_invalid("normal components of one series")
    if abs(mixture.mean) > MAX_LOG_PRICE or mixture.sds.max() > MAX_LOG_PRICE_SD:
        section["components"].raise_invalid("components of a log price")
    return mixture
