"""Encoders of the parts that most documents share."""

from collections.abc import Iterable, Sequence

from mixfit.data.series import Provenance
from mixfit.distributions.multivariate import AnyMixture, MultivariateMixture
from mixfit.errors import ResultWarning, format_for_cli
from mixfit.options.record import get_option_fields
from mixfit.options.table import TableOptions
from mixfit.serialization import FORMAT, Document
lazy from mixfit.analysis.model import FittedModel
lazy from mixfit.analysis.model_drift import ComponentTracking


def build_document(
    method: str,
    provenance: Provenance,
    body: Document,
    warnings: Iterable[ResultWarning],
) -> Document:
    """Wrap `body` in the fields that every document has."""
    return {
        "format": FORMAT,
        "method": method,
        "data": encode_provenance(provenance),
        **body,
        "warnings": encode_warnings(warnings),
    }


def encode_warnings(warnings: Iterable[ResultWarning]) -> list[Document]:
    return [{"code": str(code), "message": format_for_cli(message)} for code, message in warnings]


def encode_provenance(provenance: Provenance) -> Document:
    """Encode what was read, and every option that is needed to read it again."""
    options = provenance.settings
    document: Document = {"path": provenance.path}
    if provenance.name is not None:
        document["series"] = provenance.name
    document["column"] = provenance.column.key if provenance.column else options.column
    for field in get_option_fields(TableOptions):
        document[field.keyword] = getattr(options, field.name)
    document["holds"] = options.holds or "prices"
    document["where"] = list(options.where)
    document["window"] = options.window and list(options.window)
    document["close_column"] = options.column if options.adjust else None
    if provenance.column:
        document["column_label"] = provenance.column.label
    statistics = {
        "rows": provenance.rows,
        "usable_rows": provenance.usable_rows,
        "n": provenance.n,
        "skipped": provenance.skipped,
        "left_out": provenance.left_out,
        "mean": provenance.mean,
        "sd": provenance.sd,
        "first_date": provenance.first_date,
        "last_date": provenance.last_date,
        "last_price": provenance.last_price,
        "periods_per_year": provenance.periods_per_year,
        "checksum": provenance.checksum,
    }
    nullable_keys = () if provenance.n is None else ("first_date", "last_date")
    document |= {
        key: value for key, value in statistics.items() if value is not None or key in nullable_keys
    }
    if provenance.exog:
        document["exog"] = [source._asdict() for source in provenance.exog]
    if provenance.members:
        document["members"] = [encode_provenance(member) for member in provenance.members]
    return document


def encode_components(
    mixture: AnyMixture, tracking: ComponentTracking | None = None
) -> list[Document]:
    columns: Document = {"id": tracking.ids} if tracking else {}
    columns["weight"] = mixture.weights.tolist()
    if isinstance(mixture, MultivariateMixture):
        columns["means"] = mixture.means.tolist()
        columns["covariance"] = mixture.covariances.tolist()
    else:
        columns["mean"] = mixture.means.tolist()
        columns["sd"] = mixture.sds.tolist()
    if mixture.df is not None:
        columns["df"] = [mixture.df] * mixture.k
        if not isinstance(mixture, MultivariateMixture):
            columns["scale"] = mixture.scales.tolist()
    return transpose_columns(**columns)


def encode_source_model(model: FittedModel | None) -> Document:
    """Encode the `model` that a forecast was made from, which `sample --paths` simulates."""
    if model is None:
        return {}
    fields: Document = {"components": encode_components(model.components)}
    if model.chain is not None:
        fields["transition"] = model.chain.transition.tolist()
        if model.chain.filtered_probabilities is not None:
            fields["current"] = model.chain.filtered_probabilities.tolist()
    return {"source_model": fields}


def transpose_columns(**columns: Sequence[object]) -> list[Document]:
    """Transpose `columns` of equal length into one object for each row."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def encode_drift(tracking: ComponentTracking | None) -> Document:
    """Encode how a refit differs from the stored model, if there was one."""
    if tracking is None or (drift := tracking.drift) is None:
        return {}
    components = [move._asdict() for move in drift.component_changes]
    return {"drift": {"distance": drift.distance, "since": drift.since, "components": components}}
