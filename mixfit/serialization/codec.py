"""Documents to bytes and back."""

import json
import re
from collections.abc import Iterator
from typing import Any

from mixfit.errors import MixfitError
from mixfit.serialization import Document

_WHITESPACE = re.compile(r"\s*")
_DETECTION_BYTES = 4096


def encode_document(document: Document, is_indented: bool = False) -> bytes:
    text = json.dumps(document, indent=2 if is_indented else None, allow_nan=False)
    return text.encode() + b"\n"


def is_json(head: bytes) -> bool:
    """Return whether `head`, the start of a file, opens a JSON object or a list of objects."""
    text = head[:_DETECTION_BYTES].decode("utf-8-sig", "replace")
    return re.match(r'\s*(\[\s*)?\{\s*("|\}|$)', text) is not None


def decode_documents(content: bytes, label: str) -> Iterator[Any]:
    """Yield each JSON value in `content`, whether indented, one to a line, or in a list."""
    text = content.decode("utf-8-sig", "replace")
    decoder = json.JSONDecoder()
    position = 0
    while (whitespace := _WHITESPACE.match(text, position)) and whitespace.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, whitespace.end())
        except (ValueError, RecursionError) as error:
            raise MixfitError(
                f"{label} is not valid JSON: {error}. If it was truncated or edited, fit again."
            ) from None
        yield from value if isinstance(value, list) else [value]
