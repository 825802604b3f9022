"""Decoders of the positions and exchange rates that a document records."""

from typing import NamedTuple

from mixfit.analysis.model import AllocationModel, SavedModel
from mixfit.data.currencies import CurrencyConversion
from mixfit.data.positions import Holding, HoldingKind, HoldingList
from mixfit.data.series import Provenance
from mixfit.serialization.fields import DocumentField
from mixfit.serialization.models import decode_provenance


class RecordedCurrency(NamedTuple):
    """One entry of `exchange_rates`."""

    code: str
    series_names: list[str]
    legs: list[tuple[Provenance, int]]  # each quoted rate, and its exponent


def decode_exchange_rates(model: SavedModel) -> tuple[str, list[RecordedCurrency]]:
    """Return the base currency of `model`, and the currencies that were converted to it."""
    root = _get_root(model)
    currencies = []
    for item in root["exchange_rates"].get_optional_items():
        legs = [
            (
                decode_provenance(leg["data"]),
                leg["exponent"].get_validated("1 or -1", lambda value: value in (1, -1)),
            )
            for leg in item["legs"].get_items()
        ]
        if not legs:
            item["legs"].raise_invalid("at least one exchange rate")
        names = [name.get_text() for name in item["series"].get_optional_items()]
        currencies.append(
            RecordedCurrency(code=item["currency"].get_text(), series_names=names, legs=legs)
        )
    return root["base_currency"].get_text(), currencies


def decode_holdings(
    model: SavedModel, conversion: CurrencyConversion | None = None
) -> tuple[HoldingList, str | None]:
    """Return the book of `model`, and its base currency if it was converted to one.

    A model that has no document takes its currencies from the `conversion` of its data.
    """
    root = _get_root(model)
    is_allocation = isinstance(model, AllocationModel)
    base = root["base_currency"].get_optional(DocumentField.get_text)
    recorded = decode_exchange_rates(model)[1] if root["exchange_rates"] else []
    if conversion and not recorded:
        base = conversion.base
        recorded = [
            RecordedCurrency(code=code, series_names=conversion.list_series(code), legs=[])
            for code in conversion.legs
        ]
    codes = {item.code for item in recorded}
    currencies = {name: item.code for item in recorded for name in (item.code, *item.series_names)}
    # The `positions` of an allocation are the current ones, and not its weights.
    positions = [] if is_allocation else root["positions"].get_optional_items()
    quantities = {
        item["series"].get_text(): item["quantity"].get_optional(DocumentField.get_number)
        for item in positions
    }
    holdings = [
        Holding(
            name=name,
            series=None,
            kind=HoldingKind.CASH if name in codes else HoldingKind.SECURITY,
            value=amount,
            quantity=None if name in codes else quantities.get(name),
            currency=currencies.get(name, base if recorded else None),
            value_currency=base,
        )
        for name, amount in model.metadata.book
        if amount or name not in codes
    ]
    for item in [] if is_allocation else root["excluded"].get_optional_items():
        if (reason := item["reason"].get_text()) in (HoldingKind.UNPRICED, HoldingKind.CASH):
            holdings.append(
                Holding(
                    name=item["name"].get_text(),
                    series=None,
                    kind=HoldingKind(reason),
                    value=item["amount"].get_optional(DocumentField.get_number),
                )
            )
    return HoldingList(holdings=holdings, is_weights=is_allocation), base if recorded else None


def _get_root(model: SavedModel) -> DocumentField:
    return DocumentField(model.document or {}, "", model.label)
