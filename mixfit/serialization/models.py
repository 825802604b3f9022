"""Decode documents into models. Every field that a later step relies on is validated."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mixfit.analysis.model import (
    FIT_METHODS,
    AllocationModel,
    FanChart,
    FittedModel,
    ForecastMetadata,
    ForecastModel,
    SavedModel,
    SelectionRow,
)
from mixfit.data.exogenous import ExogenousSource
from mixfit.data.series import ColumnName, Provenance
from mixfit.data.transforms import resolve_transform
from mixfit.errors import MixfitError, OptionError, ResultWarning
from mixfit.limits import MAX_MODEL_BYTES, MAX_PANEL_SERIES
from mixfit.options.record import get_option_fields
from mixfit.options.table import TRANSFORM_NAMES, TableOptions
from mixfit.readers.files.source import InputSource
from mixfit.serialization.codec import decode_documents, is_json
from mixfit.serialization.fields import DocumentField, is_number
from mixfit.serialization.migrations import migrate_document
from mixfit.serialization.mixtures import (
    decode_chain,
    decode_component_probabilities,
    decode_iterations,
    decode_mixture,
)
lazy from mixfit.serialization import implied

MAX_FAN_STEP = 1e6

# The JSON type of each table option that is not text. TableOptions validates the values.
_OPTION_GETTERS: dict[str, Callable[[DocumentField], Any]] = {
    "where": lambda field: tuple(item.get_text() for item in field.get_items()),
    "last": DocumentField.get_count,
    "half_life": DocumentField.get_positive,
    "strict": DocumentField.get_flag,
}


def read_models(source: InputSource) -> list[SavedModel]:
    """Read every document in `source`."""
    source.check_not_empty()
    label = source.label
    if not is_json(source.head):
        raise MixfitError(
            f"{label} is not a model. Fit one first, as in: mixfit gmm FILE -o model.json"
        )
    if source.rewind().seek(0, 2) > MAX_MODEL_BYTES:
        raise MixfitError(f"{label} is over {MAX_MODEL_BYTES >> 20} MB. Split it up.")
    values = list(decode_documents(source.rewind().read(), label))
    if len(values) == 1:
        return [parse_model(values[0], label)]
    return [
        parse_model(value, f"{label}, document {number}") for number, value in enumerate(values, 1)
    ]


def parse_model(document: Any, label: str) -> SavedModel:
    """Decode the JSON value `document`, of any released format. `label` names it in errors."""
    root = DocumentField(migrate_document(document, label), "", label)
    # `eval` passes a model through, with its points added.
    method = (root["model_method"] or root["method"]).get_optional(DocumentField.get_text)
    names = tuple(name.get_text() for name in root["series"].get_optional_items())
    if len(set(names)) < len(names) or len(names) > MAX_PANEL_SERIES:
        root["series"].raise_invalid(f"at most {MAX_PANEL_SERIES:,} different names")
    provenance = decode_provenance(root["data"])
    if len(provenance.members) not in (0, len(names)):
        root["data"]["members"].raise_invalid("one for each series")
    base = SavedModel(
        method=method,
        label=label,
        provenance=provenance,
        has_transform=bool(root["data"]["transform"]),
        series_names=names,
        metadata=_decode_forecast_metadata(root),
        warnings=tuple(
            ResultWarning(item["code"].get_text(), item["message"].get_text())
            for item in root["warnings"].get_optional_items()
        ),
        document=root.value,
    )
    model = _DECODERS[method](root, base) if method in _DECODERS else base
    root.check_finite()
    return model


def _decode_fitted_model(root: DocumentField, base: SavedModel) -> FittedModel:
    mixture = decode_mixture(root, base.series_names)
    components = root["components"].get_items()
    has_chain = base.method == "hmm" or root["transition"]
    has_occupancy = all(component["occupancy"] for component in components)
    return FittedModel(
        **vars(base),
        components=mixture,
        ids=_decode_component_ids(root),
        chain=decode_chain(root, mixture) if has_chain else None,
        occupancy=decode_component_probabilities(root, "occupancy") if has_occupancy else None,
        state_names=tuple(item["name"].get_text() for item in components if item["name"]),
        equal_variance=root["fit"]["equal_variance"].get_optional(DocumentField.get_flag),
        regime=root["regime"].get_optional(DocumentField.get_count),
        iterations=decode_iterations(root, mixture) if root["trace"] else (),
        selection=tuple(map(_decode_selection_row, root["selection"].get_optional_items())),
    )


def _decode_selection_row(row: DocumentField) -> SelectionRow:
    return SelectionRow(
        k=row["k"].get_count(),
        family=row["family"].get_optional(DocumentField.get_text) or "normal",
        aic=row["aic"].get_number(),
        bic=row["bic"].get_number(),
    )


def _decode_forecast_model(root: DocumentField, base: SavedModel) -> ForecastModel:
    return ForecastModel(
        **vars(base),
        # The mixture of a book is that of its P&L, and not of its series.
        components=decode_mixture(root, () if base.metadata.book else base.series_names),
        ids=_decode_component_ids(root),
        fan=_decode_fan_chart(root, base.provenance) if root["fan"] else None,
        source_model=root["forecast"]["source_model"].get_optional(
            lambda field: _decode_fitted_model(field, base)
        ),
    )


def _decode_allocation_model(root: DocumentField, base: SavedModel) -> AllocationModel:
    return AllocationModel(**vars(base))


# By `method`. The document of any other command only records its data.
_DECODERS: dict[str | None, Callable[[DocumentField, SavedModel], SavedModel]] = {
    **dict.fromkeys((*FIT_METHODS, "compare", None), _decode_fitted_model),
    "forecast": _decode_forecast_model,
    "implied": lambda root, base: implied.decode_implied_model(root, base),
    "allocate": _decode_allocation_model,
}


def _decode_table_options(data: DocumentField) -> TableOptions:
    keywords = {
        field.keyword: _OPTION_GETTERS.get(field.keyword, DocumentField.get_text)(
            data[field.keyword]
        )
        for field in get_option_fields(TableOptions)
        if data[field.keyword]
    }
    if keywords.get("holds") == "prices":
        del keywords["holds"]
    # With an adjusted close, `column` names that column and `close_column` the one to look up.
    column = (data["close_column"] or data["column"]).get_optional(DocumentField.get_text)
    adjust = bool(data["close_column"]) if data["column"] or data["column_label"] else None
    window = None
    if data["window"]:
        window = tuple(item.get_count() for item in data["window"].get_items(2))
    try:
        options = TableOptions.from_keywords(keywords, column=column, adjust=adjust, window=window)
    except OptionError as error:
        data[error.parameter or ""].raise_invalid("a valid value of that option")
    resolve_transform(options)  # validates the combination of `transform` and `holds`
    return options


def decode_provenance(data: DocumentField, is_member: bool = False) -> Provenance:
    """Decode a document's `data`, or one of its `members`."""
    get_text = DocumentField.get_text
    get_count = DocumentField.get_count
    get_number = DocumentField.get_number
    column = None
    if column_label := data["column_label"] or data["column"]:
        column = ColumnName(data["column"].get_optional(get_text), column_label.get_text())
    members = [] if is_member else data["members"].get_optional_items()
    return Provenance(
        settings=_decode_table_options(data),
        path=data["path"].get_optional(get_text),
        name=data["series"].get_optional(get_text),
        column=column,
        rows=data["rows"].get_optional(get_count),
        usable_rows=data["usable_rows"].get_optional(get_count),
        n=data["n"].get_optional(get_count),
        skipped=data["skipped"].get_optional(get_count),
        left_out=data["left_out"].get_optional(get_count),
        mean=data["mean"].get_optional(get_number),
        sd=data["sd"].get_optional(get_number),
        first_date=data["first_date"].get_optional(DocumentField.get_date),
        last_date=data["last_date"].get_optional(DocumentField.get_date),
        last_price=data["last_price"].get_optional(get_number),
        periods_per_year=data["periods_per_year"].get_optional(DocumentField.get_positive),
        checksum=data["checksum"].get_optional(get_text),
        members=tuple(decode_provenance(member, is_member=True) for member in members),
        exog=tuple(
            ExogenousSource(
                path=item["path"].get_optional(get_text),
                column=item["column"].get_text(),
                kind=item["kind"].get_text(),
                last_date=item["last_date"].get_optional(DocumentField.get_date),
            )
            for item in data["exog"].get_optional_items()
        ),
    )


def _decode_forecast_metadata(root: DocumentField) -> ForecastMetadata:
    section = root["forecast"] or root["backtest"] or root["allocation"]
    positions = (root["book"] or root["weights"]).get_optional_items()
    return ForecastMetadata(
        horizon=section["horizon"].get_optional(DocumentField.get_count),
        period_count=section["periods"].get_optional(DocumentField.get_positive),
        drift=section["drift"].get_validated(
            'a number or "fitted"', lambda value: is_number(value) or value in (None, "fitted")
        ),
        has_source_model=section["model"].value in ("static-mixture", "hmm"),
        value_count=section["n"].get_optional(DocumentField.get_count),
        window=section["window"].get_optional(DocumentField.get_count) or None,
        close_only=bool(section["close_only"].get_optional(DocumentField.get_flag)),
        transform_name=section["transform"].get_optional(
            lambda field: field.get_choice(TRANSFORM_NAMES)
        ),
        book=tuple(
            (row["series"].get_text(), (row["amount"] or row["weight"]).get_number())
            for row in positions
        ),
    )


def _decode_fan_chart(root: DocumentField, data: Provenance) -> FanChart:
    fan = root["fan"]
    has_prices = bool(fan["prices"]) and data.last_price is not None
    steps = fan["steps"].get_array(None)
    probabilities = fan["probabilities"].get_array(None)
    has_median = probabilities.size % 2 == 1
    if not (steps.size and has_median and 1 <= steps.min() <= steps.max() < MAX_FAN_STEP):
        fan.raise_invalid("some steps, and probabilities on either side of a median")
    quantiles = fan["prices" if has_prices else "quantiles"].get_array(
        steps.size, probabilities.size
    )
    dates = None
    if fan["dates"]:
        texts = [item.get_date() for item in fan["dates"].get_items(steps.size)]
        dates = np.array(texts, "datetime64[us]")
    var_key = "var_price" if has_prices else "quantile"
    var_by_level = [
        (row["level"].get_probability(), row[var_key].get_number())
        for row in root["risk"].get_items()
    ]
    return FanChart(
        steps=steps.astype(np.int64),
        probabilities=probabilities,
        quantiles=quantiles,
        origin=data.last_price if has_prices else None,
        dates=dates,
        var=max(var_by_level, default=None),
    )


def _decode_component_ids(root: DocumentField) -> tuple[int, ...]:
    components = root["components"].get_items()
    if not any(component["id"] for component in components):
        return tuple(range(1, len(components) + 1))
    ids = tuple(component["id"].get_count() for component in components)
    if len(set(ids)) < len(ids):
        DocumentField(ids, "components[].id", root.label).raise_invalid(
            "different for each component"
        )
    return ids
