"""Options that give a number for each series, inline or in a file: books and expected returns."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard

from mixfit.analysis.model import SavedModel
from mixfit.errors import OptionError, get_option_name
from mixfit.options.parsers import make_named_numbers_parser, parse_fraction
from mixfit.options.record import parse_option
from mixfit.readers.files.source import open_source
from mixfit.readers.locator import SourceLocator
lazy from mixfit.options.book import BookOptions
lazy from mixfit.pipeline.positions_source import (
    BookSource,
    load_book_file,
    load_book_value,
    load_saved_book,
)
lazy from mixfit.readers.cell_rows import CellTable, read_cell_rows, read_frame_cells
lazy from mixfit.readers.positions.read import read_named_texts

type OptionalBookSource = BookSource | None

MAX_FILE_NAME_LENGTH = 250  # a longer inline value would make `exists` raise
BOOK_KEYWORDS = ("book", "current")
BOOK_OPTION_KEYWORDS = (
    "book_column",
    "book_encoding",
    "book_sheet",
    "book_units",
    "exclude_unpriced",
    "base_currency",
)


class NamedNumberOptions(NamedTuple):
    """The loaded options, by keyword. The numbers of a position table are empty until matched."""

    numbers: dict[str, dict[str, float]]
    paths: dict[str, str]  # of the files that were read
    book_source: OptionalBookSource


def load_named_numbers(keywords: Mapping[str, Any]) -> NamedNumberOptions:
    """Load each such option in `keywords`."""
    paths = {
        keyword: os.fspath(value)
        for keyword in (*BOOK_KEYWORDS, "expected_returns")
        if _is_path(value := keywords.get(keyword))
    }
    numbers = {}
    if book_source := _load_book_source(keywords, paths):
        numbers[book_source.keyword] = book_source.amounts
    if (value := keywords.get("expected_returns")) is not None:
        numbers["expected_returns"] = _load_expected_returns(value, paths.get("expected_returns"))
    return NamedNumberOptions(numbers=numbers, paths=paths, book_source=book_source)


def _is_path(value: Any) -> TypeGuard[str | os.PathLike[str]]:
    if isinstance(value, str):
        return "=" not in value or Path(value[:MAX_FILE_NAME_LENGTH]).exists()
    return isinstance(value, os.PathLike)


def _load_book_source(keywords: Mapping[str, Any], paths: Mapping[str, str]) -> BookSource | None:
    keyword = next((item for item in BOOK_KEYWORDS if keywords.get(item) is not None), None)
    if keyword is None:
        for name in BOOK_OPTION_KEYWORDS:
            if keywords.get(name) is not None and keywords[name] is not False:
                message = (
                    f"`{get_option_name(name)}` requires `--book`, or in allocate `--current`."
                )
                raise OptionError(message, parameter=name)
        return None
    options = BookOptions.from_keywords(keywords)
    value = keywords[keyword]
    if keyword in paths:
        return load_book_file(keyword, paths[keyword], options)
    if isinstance(value, SavedModel):
        return load_saved_book(keyword, value, options)
    return load_book_value(keyword, value, options)


def _load_expected_returns(value: Any, path: str | None) -> dict[str, float]:
    if path is not None:
        with open_source(path) as source:
            source.check_not_empty()
            return _read_expected_returns(read_cell_rows(source), SourceLocator(source.label))
    if getattr(value, "ndim", None) == 2 and hasattr(value, "columns"):
        locator = SourceLocator("the DataFrame of expected_returns", "row", line_offset=-2)
        return _read_expected_returns(read_frame_cells(value, locator.name), locator)
    return parse_option("expected_returns", value, make_named_numbers_parser(parse_fraction))


def _read_expected_returns(cells: CellTable, locator: SourceLocator) -> dict[str, float]:
    rows = read_named_texts(cells, locator)
    returns: dict[str, float] = {}
    for name, text, line in rows:
        try:
            if name in returns:
                raise ValueError("expected one row for each series.")
            returns[name] = parse_fraction(text)
        except ValueError as error:
            message = f"the expected return of {name} is {text}; {error}"
            raise locator.make_error(message, lines=[line], parameter="expected_returns") from None
    if len({text.endswith("%") for name, text, _ in rows if returns[name]}) > 1:
        message = "only some numbers have a %. Write them all alike."
        raise locator.make_error(message, parameter="expected_returns")
    return returns
