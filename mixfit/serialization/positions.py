"""Encoder of a book's positions, for the documents of `forecast`, `backtest` and `allocate`."""

from mixfit.data.series import Provenance
from mixfit.serialization import Document
from mixfit.serialization.parts import encode_provenance
lazy from mixfit.analysis.positions import BookPosition, ResolvedBook
lazy from mixfit.data.currencies import CurrencyConversion, RateLeg


def encode_positions(book: ResolvedBook) -> Document:
    """Return the fields that describe `book`, to be merged into the body of a document."""
    body: Document = {
        "positions": [_encode_position(position) for position in book.positions],
        "excluded": [
            {"name": item.name, "amount": item.amount, "reason": item.reason.value}
            for item in book.excluded
        ],
    }
    if book.base_currency:
        body["base_currency"] = book.base_currency
    if book.conversion:
        body["exchange_rates"] = _encode_exchange_rates(book.conversion)
    if book.unpriced:
        body["unpriced_share"] = book.unpriced_share
    return body


def _encode_exchange_rates(conversion: CurrencyConversion) -> list[Document]:
    """Encode what a later step needs to convert the series again."""
    return [
        {
            "currency": code,
            "series": conversion.list_series(code),
            "legs": [_encode_leg(leg) for leg in legs],
        }
        for code, legs in conversion.legs.items()
    ]


def _encode_leg(leg: RateLeg) -> Document:
    raw = leg.raw
    provenance = Provenance(settings=raw.settings, path=raw.path, name=raw.name, column=raw.column)
    return {"exponent": leg.exponent, "data": encode_provenance(provenance)}


def _encode_position(position: BookPosition) -> Document:
    fields = {
        "series": position.series,
        "amount": position.amount,
        "quantity": position.quantity,
        "price": position.price,
        "currency": position.currency,
    }
    return {key: value for key, value in fields.items() if value is not None}
