"""Upgrade the documents of earlier releases to the current format."""

from typing import Any

from mixfit.errors import MixfitError
from mixfit.serialization import FORMAT, Document
from mixfit.serialization.fields import DocumentField

READABLE_FORMATS = ("mixfit/1", FORMAT)


def migrate_document(value: Any, label: str) -> Document:
    """Return the JSON `value` in the current format. `label` names it in an error."""
    root = DocumentField(value, "", label)
    _check_format(root)
    document: Document = value
    if document["format"] == "mixfit/1":
        document = _migrate_from_format_1(root)
    return document


def _check_format(root: DocumentField) -> None:
    stated = root["format"].value
    if isinstance(stated, str) and stated.startswith("mixfit/") and stated not in READABLE_FORMATS:
        raise MixfitError(
            f"{root.label}: format is {stated!r}, and this mixfit reads "
            f"{' and '.join(READABLE_FORMATS)}. The file is from a newer version: upgrade mixfit."
        )
    if stated is None and not (root["components"] or root["method"]):
        raise MixfitError(
            f"{root.label} is JSON, but not a table and not a mixfit model, which has a format "
            "field. If it holds prices, convert it to CSV."
        )
    root["format"].get_choice(READABLE_FORMATS)


def _migrate_from_format_1(root: DocumentField) -> Document:
    """Write out the fields that the first release did not record."""
    document: Document = root.value | {"format": FORMAT}
    data = root["data"]
    if data["checksum"] and not data["gaps"]:
        # Before `--gaps` existed, every change was used.
        document["data"] = document["data"] | {"gaps": "keep"}
    if data["rows"] and not data["usable_rows"]:
        document["data"] = document["data"] | {"usable_rows": _estimate_usable_row_count(data)}
    forecast = root["forecast"]
    if forecast["n"] and data["n"] and not forecast["window"]:
        # A forecaster fitted to fewer values than the table has was limited by its window.
        value_count = forecast["n"].get_count()
        if 0 < value_count < data["n"].get_count():
            document["forecast"] = forecast.value | {"window": value_count}
    return document


def _estimate_usable_row_count(data: DocumentField) -> int:
    skipped_count = data["skipped"].get_optional(DocumentField.get_count) or 0
    row_count = max(data["rows"].get_count() - skipped_count, 0)
    if data["last"] or data["since"] or data["until"]:
        # `skipped` covers the selected rows only, so their rate is applied to the whole table.
        value_count = data["n"].get_optional(DocumentField.get_count) or 1
        return int(row_count * value_count / (value_count + skipped_count))
    return row_count
