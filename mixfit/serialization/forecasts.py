"""Encodes the result of `forecast` as a JSON document."""

from mixfit.analysis.forecast import SeriesForecast
from mixfit.analysis.forecast_context import ForecastContext
from mixfit.analysis.horizons import Horizon
from mixfit.data.calendar import format_iso_date
from mixfit.forecasting.horizon import HorizonDistribution
from mixfit.risk.measures import RiskMeasures
from mixfit.serialization import Document
from mixfit.serialization.parts import (
    build_document,
    encode_components,
    encode_drift,
    encode_source_model,
)


def encode_forecast(result: SeriesForecast) -> Document:
    """Encode the forecast of one series."""
    options = result.options
    settings = encode_predictor(
        result.context,
        result.horizon,
        result.distribution,
        result.total_transform.name,
        options.seed,
    )
    settings["drift"] = result.drift
    settings |= encode_source_model(result.context.source_model)
    if options.touch:  # simulated even if the distribution is exact
        settings["seed"] = options.seed
    if options.position is not None:
        settings["position"] = options.position
    body: Document = {
        "components": encode_components(result.mixture, result.component_tracking),
        "fit": {"converged": result.converged},
        "forecast": settings,
        "risk": [_encode_position_risk(result, measures) for measures in result.risks],
    }
    if result.price_probabilities:
        body["chances"] = [
            {"kind": event.kind, "price": event.price, "probability": event.probability}
            | ({"paths": event.path_count} if event.path_count else {})
            for event in result.price_probabilities
        ]
    body["fan"] = _encode_fan(result)
    return build_document(
        "forecast",
        result.context.data,
        body | encode_drift(result.component_tracking),
        result.warnings,
    )


def encode_risk_measures(measures: RiskMeasures) -> Document:
    """Encode VaR and ES at one level. An unreliable ES is null."""
    return {
        "level": measures.level,
        "quantile": measures.quantile,
        "var": measures.var,
        "es": measures.es if measures.is_es_reliable else None,
        "var_error": measures.var_error,
    }


def encode_estimation_window(window: int | None, close_only: bool) -> Document:
    """Encode the default forecaster's settings. A given model has no `window`."""
    return {} if window is None else {"window": window, "close_only": close_only}


def encode_horizon(horizon: Horizon, transform_name: str, path_count: int, seed: int) -> Document:
    """Encode `horizon`, and how the distribution over it was computed."""
    fields: Document = {"horizon": horizon.row_count}
    if horizon.last_row_fraction < 1:
        fields["periods"] = horizon.period_count
    return fields | {
        "date": None if horizon.dates is None else format_iso_date(horizon.dates[-1]),
        "transform": transform_name,
        "method": "simulation" if path_count else "exact",
        "paths": path_count,
        "seed": seed if path_count else None,
    }


def encode_predictor(
    context: ForecastContext,
    horizon: Horizon,
    distribution: HorizonDistribution,
    transform_name: str,
    seed: int,
) -> Document:
    """Encode the model of `context`, and how its `distribution` over `horizon` was computed."""
    fields: Document = {"model": context.kind}
    if context.sample_size is not None:
        fields["n"] = context.sample_size
        fields["volatility"] = context.predictor.predict_distribution().sd
        fields["parameters"] = context.parameters
    if context.is_resampled:
        fields["resample"] = "1d"
    fields |= encode_estimation_window(context.window, context.close_only)
    return fields | encode_horizon(horizon, transform_name, distribution.path_count, seed)


def _encode_position_risk(result: SeriesForecast, measures: RiskMeasures) -> Document:
    fields = encode_risk_measures(measures)
    fields["var_price"] = result.compute_price_at_loss(measures.var)
    fields["es_price"] = (
        result.compute_price_at_loss(measures.es) if measures.is_es_reliable else None
    )
    if result.options.position is not None:
        amount = abs(result.options.position)
        fields["var_amount"] = amount * measures.var
        fields["es_amount"] = amount * measures.es if measures.is_es_reliable else None
    return fields


def _encode_fan(result: SeriesForecast) -> Document:
    chart = result.fan
    fields: Document = {
        "steps": chart.steps.tolist(),
        "probabilities": chart.probabilities.tolist(),
        "quantiles": result.distribution.fan.quantiles.tolist(),
    }
    if chart.dates is not None:
        fields["dates"] = [format_iso_date(date) for date in chart.dates]
    if chart.origin is not None:
        fields["prices"] = chart.quantiles.tolist()
    return fields
