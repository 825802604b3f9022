"""Encoder of the `forecast` document of several series, and decoder of a book's stored risk."""

from mixfit.analysis.positions import BookPosition, ResolvedBook
from mixfit.analysis.scenario_results import Scenario
from mixfit.analysis.var_attribution import StoredBookRisk, VarChange
from mixfit.risk.scenarios import RANGE_PROBABILITIES
from mixfit.serialization import Document
from mixfit.serialization.fields import DocumentField
from mixfit.serialization.forecasts import (
    encode_estimation_window,
    encode_horizon,
    encode_risk_measures,
)
from mixfit.serialization.parts import (
    build_document,
    encode_components,
    encode_drift,
    encode_source_model,
    transpose_columns,
)
from mixfit.serialization.positions import encode_positions
lazy from mixfit.analysis.book import JointForecast
lazy from mixfit.analysis.model import SavedModel
lazy from mixfit.risk.book import BookRisk


def encode_joint_forecast(forecast: JointForecast) -> Document:
    """Encode `forecast` with the risk of its book, or else with that of each series."""
    context = forecast.context
    body: Document = {
        "series": list(context.names),
        "components": encode_components(forecast.mixture, forecast.component_tracking),
        "fit": {"converged": forecast.converged},
        "forecast": _encode_metadata(forecast),
    }
    if forecast.book is None or forecast.resolved_book is None:
        body["risk"] = _encode_marginal_risks(forecast)
    else:
        body["book"] = transpose_columns(
            series=context.names, amount=list(forecast.positions.values())
        )
        body |= encode_positions(forecast.resolved_book)
        body["risk"] = [
            _encode_book_risk(forecast.book, context.names, index)
            for index in range(len(forecast.book.risks))
        ]
        if forecast.var_changes:
            body["var_change"] = [_encode_var_change(change) for change in forecast.var_changes]
        body["scenarios"] = [_encode_scenario(item, context.names) for item in forecast.scenarios]
    return build_document(
        "forecast",
        context.provenance,
        body | encode_drift(forecast.component_tracking),
        forecast.warnings,
    )


def decode_book_risk(model: SavedModel) -> StoredBookRisk:
    """Decode the positions and the VaR of `model`, the saved forecast of a book."""
    root = DocumentField(model.document, "", model.label)
    quantities = {
        row["series"].get_text(): row["quantity"].get_optional(DocumentField.get_number)
        for row in root["positions"].get_optional_items()
    }
    book = ResolvedBook(
        positions=tuple(
            BookPosition(series=name, amount=amount, quantity=quantities.get(name))
            for name, amount in model.metadata.book
        ),
        base_currency=root["base_currency"].get_optional(DocumentField.get_text),
    )
    return StoredBookRisk(
        book=book,
        vars_by_level={
            row["level"].get_probability(): row["var_amount"].get_number()
            for row in root["risk"].get_items()
        },
        last_date=model.provenance.last_date,
        row_count=model.provenance.n,
        window=model.metadata.window,
        close_only=model.metadata.close_only,
    )


def _encode_var_change(change: VarChange) -> Document:
    return {
        "level": change.level,
        "previous_date": change.previous_date,
        "previous_var": change.previous_var,
        "total": change.total,
        "positions": change.position_effect,
        "markets": change.market_effect,
    }


def _encode_scenario(scenario: Scenario, names: tuple[str, ...]) -> Document:
    fields: Document = {"name": scenario.name, "kind": scenario.kind.value, "pnl": scenario.pnl}
    if scenario.start is not None:
        fields |= {"start": scenario.start, "end": scenario.end}
    if scenario.pnl_range is not None:
        fields["range"] = transpose_columns(
            probability=RANGE_PROBABILITIES.tolist(), pnl=scenario.pnl_range.tolist()
        )
    fields["contributions"] = transpose_columns(
        series=names,
        pnl=(scenario.contributions + 0.0).tolist(),  # addition removes negative zeros
        change=scenario.changes.tolist(),
        estimated=scenario.is_estimated.tolist(),
    )
    return fields


def _encode_metadata(forecast: JointForecast) -> Document:
    context = forecast.context
    metadata: Document = {"model": context.model_name}
    if context.sample_size is not None:
        metadata["n"] = context.sample_size
    if context.is_resampled:
        metadata["resample"] = "1d"
    metadata |= encode_estimation_window(context.window, context.close_only)
    metadata["drift"] = forecast.drift
    metadata |= encode_horizon(
        forecast.horizon, forecast.transform.name, forecast.path_count, forecast.options.seed
    )
    if forecast.book is None:  # the joint forecaster's simulation has a fixed seed
        metadata["seed"] = None
    return metadata | encode_source_model(context.source_model)


def _encode_marginal_risks(forecast: JointForecast) -> list[Document]:
    return [
        {"series": name} | encode_risk_measures(measures)
        for name, risks in zip(forecast.context.names, forecast.marginal_risks, strict=True)
        for measures in risks
    ]


def _encode_book_risk(book: BookRisk, names: tuple[str, ...], level_index: int) -> Document:
    """Encode the risk at one level. An unreliable ES is null, as is all that derives from it."""
    measures = book.risks[level_index]
    standalone = book.standalone_shortfalls[level_index]

    def encode_es(amount: float) -> float | None:
        return float(amount) if measures.is_es_reliable else None

    by_position = zip(names, book.contributions[level_index], standalone, strict=True)
    return {
        "level": measures.level,
        "var_amount": measures.var,
        "es_amount": encode_es(measures.es),
        "var_error": measures.var_error,
        "diversification": encode_es(float(standalone.sum()) - measures.es),
        "contributions": [
            {"series": name, "es_amount": encode_es(component), "es_alone": encode_es(alone)}
            for name, component, alone in by_position
        ],
    }
