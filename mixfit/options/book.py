"""Options that say how to read a book."""

from dataclasses import dataclass
from typing import Annotated, Any

from mixfit.options.parsers import make_choice_parser, parse_flag, parse_text
from mixfit.options.record import OptionRecord

BOOK_UNITS = ("money", "quantity", "weight")
CURRENCY_CODE_LENGTH = 3


def _parse_currency_code(value: Any) -> str:
    is_code = isinstance(value, str) and value.isascii() and value.isalpha()
    if not is_code or len(value) != CURRENCY_CODE_LENGTH:
        raise ValueError("expected a three-letter currency code, such as USD.")
    return str(value).upper()


@dataclass(frozen=True, kw_only=True)
class BookOptions(OptionRecord):
    """How `--book` or `--current` is read and valued."""

    column: Annotated[str | None, parse_text, "book_column"] = None
    encoding: Annotated[str | None, parse_text, "book_encoding"] = None
    sheet: Annotated[str | None, parse_text, "book_sheet"] = None
    units: Annotated[str | None, make_choice_parser(BOOK_UNITS), "book_units"] = None
    exclude_unpriced: Annotated[bool, parse_flag] = False
    base_currency: Annotated[str | None, _parse_currency_code] = None
