"""The keywords that say how to read `book` or `current`."""

from typing import Literal, TypedDict


class BookKeywords(TypedDict, total=False):
    """
    book_column : str or int
        The column of a position file or DataFrame that holds the amounts.
    book_units : {"money", "quantity", "weight"}
        What the amounts are. A quantity is valued at the latest price.
    book_sheet : str or int
        The sheet of a position workbook, by name or by number from 1.
    book_encoding : str
        The text encoding of a position file. The default is UTF-8.
    exclude_unpriced : bool
        Omit positions that have no price series, and report their share of the book.
    base_currency : str
        Convert amounts and returns to this currency, through series named like ``EURUSD``.
    """

    book_column: str | int | None
    book_units: Literal["money", "quantity", "weight"] | None
    book_sheet: str | int | None
    book_encoding: str | None
    exclude_unpriced: bool
    base_currency: str | None
