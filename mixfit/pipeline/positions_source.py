"""The value of `--book` or `--current`, before its names are matched to series."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mixfit.analysis.model import SavedModel
from mixfit.data.currency_codes import parse_currency_code
from mixfit.data.panel import OptionalConversion
from mixfit.data.positions import Holding, HoldingKind, HoldingList, SeriesMatcher
from mixfit.errors import MixfitError, OptionError, get_option_name
from mixfit.options.book import BookOptions
from mixfit.options.parsers import Percentage, parse_number_or_percentage, split_named_values
from mixfit.options.record import parse_option
from mixfit.options.table import TableOptions
from mixfit.readers.files.source import InputSource, open_source
from mixfit.readers.locator import SourceLocator
from mixfit.serialization.codec import is_json
lazy from mixfit.readers.cell_rows import CellTable, read_cell_rows, read_frame_cells
lazy from mixfit.readers.positions.read import read_holdings, select_position_sheet
lazy from mixfit.serialization.models import read_models
lazy from mixfit.serialization.positions_decoding import decode_holdings

type CellTables = Sequence[CellTable]

MAX_SEARCHED_SHEETS = 50
_INLINE_LOCATOR = SourceLocator("the book")
_NO_HOLDINGS = HoldingList(())


@dataclass(frozen=True, kw_only=True)
class BookSource:
    """A position table, whose reading depends on the series, or else a list of holdings."""

    keyword: str  # "book" or "current"
    options: BookOptions
    tables: CellTables = ()  # one, or the sheets of a workbook, with the active sheet first
    locator: SourceLocator = _INLINE_LOCATOR
    holding_list: HoldingList = _NO_HOLDINGS

    @property
    def option(self) -> str:
        return get_option_name(self.keyword)

    @property
    def is_empty(self) -> bool:
        """Whether nothing was given, which selects the book of the input document."""
        return not self.tables and not self.holding_list.holdings

    @property
    def amounts(self) -> dict[str, float]:
        """The numbers as they were given; empty for a table."""
        return {
            item.name: item.value or item.quantity or 0.0 for item in self.holding_list.holdings
        }

    def match_holdings(self, names: Sequence[str]) -> HoldingList:
        """Return the holdings, each with the series among `names` that it denotes."""
        matcher = SeriesMatcher(names)
        if self.tables:
            cells = self.tables[0]
            locator = self.locator
            if len(self.tables) > 1:
                cells = select_position_sheet(self.tables, matcher.find_series, locator.name)
            if cells.other_sheet_names:
                locator = locator._replace(name=f"{locator.name}, sheet {cells.sheet_name!r}")
            return read_holdings(cells, matcher.find_series, self.options, locator)
        holdings = [self._match_holding(item, matcher) for item in self.holding_list.holdings]
        return self.holding_list._replace(holdings=holdings)

    def _match_holding(self, holding: Holding, matcher: SeriesMatcher) -> Holding:
        if holding.kind is not HoldingKind.SECURITY:
            return holding
        series = matcher.find_series(holding.name)
        code = parse_currency_code(holding.name)
        if series is None and code and self.options.base_currency:
            return holding._replace(
                kind=HoldingKind.CASH,
                value=holding.quantity if holding.value is None else holding.value,
                currency=code,
                value_currency=holding.value_currency or code,
            )
        return holding._replace(series=series)


def load_book_file(keyword: str, path: str, options: BookOptions) -> BookSource:
    """Load a position file, the weights of an allocation, or the book of a forecast."""
    with open_source(path) as source:
        source.check_not_empty()
        if is_json(source.head):
            return load_saved_book(keyword, read_models(source)[0], options)
        tables = _read_tables(source, options)
    locator = SourceLocator(source.label, "row" if tables[0].delimiter is None else "line")
    return BookSource(keyword=keyword, options=options, tables=tables, locator=locator)


def _read_tables(source: InputSource, options: BookOptions) -> list[CellTable]:
    """Read the table of `source`; of a workbook, `options.sheet` or else every visible sheet."""
    try:
        cells = read_cell_rows(source, TableOptions(sheet=options.sheet, encoding=options.encoding))
    except MixfitError as error:
        if error.parameter not in ("sheet", "encoding"):
            raise
        message = error.message.replace(f"`--{error.parameter}", f"`--book-{error.parameter}")
        raise MixfitError(message, parameter=f"book_{error.parameter}") from error
    if cells.delimiter is None:
        _refuse_encoding(options)
    other_names = cells.other_sheet_names if options.sheet is None else ()
    if len(other_names) >= MAX_SEARCHED_SHEETS:
        raise MixfitError(
            f"{source.label} has over {MAX_SEARCHED_SHEETS} sheets. Name one with `--book-sheet`.",
            parameter="book_sheet",
        )
    return [cells, *(read_cell_rows(source, TableOptions(sheet=name)) for name in other_names)]


def load_saved_book(
    keyword: str, model: SavedModel, options: BookOptions, conversion: OptionalConversion = None
) -> BookSource:
    """Load the book of `model`, with its currencies."""
    if not model.metadata.book:
        raise MixfitError(
            f"{model.label} holds no book. Pass a table of names and amounts, or a document from "
            "allocate.",
            parameter=keyword,
        )
    _refuse_table_options(options)
    if options.units:
        message = "`--book-units` does not apply to a saved book, which has its own. Omit it."
        raise OptionError(message, parameter="book_units")
    holding_list, base = decode_holdings(model, conversion)
    options = replace(options, base_currency=options.base_currency or base)
    return BookSource(keyword=keyword, options=options, holding_list=holding_list)


def load_book_value(keyword: str, value: Any, options: BookOptions) -> BookSource:
    """Load a DataFrame, or numbers by name as text, a mapping or a Series."""
    if getattr(value, "ndim", None) == 2 and hasattr(value, "columns"):
        # The header is the reader's line 1, so the first row is at position 0.
        locator = SourceLocator(f"the DataFrame of {keyword}", "row", line_offset=-2)
        _refuse_file_options(options)
        cells = read_frame_cells(value, locator.name)
        return BookSource(keyword=keyword, options=options, tables=[cells], locator=locator)
    _refuse_table_options(options)
    holdings = parse_option(keyword, value, _parse_holdings)
    is_weights = options.units == "weight"
    if options.units is None:
        is_weights = bool(holdings) and all(isinstance(item.value, Percentage) for item in holdings)
    if options.units == "quantity":
        holdings = [item._replace(value=None, quantity=item.value) for item in holdings]
    holding_list = HoldingList(holdings=holdings, is_weights=is_weights)
    return BookSource(keyword=keyword, options=options, holding_list=holding_list)


def _refuse_encoding(options: BookOptions) -> None:
    if options.encoding is not None:
        message = "`--book-encoding` applies to a text file of positions. Omit it."
        raise OptionError(message, parameter="book_encoding")


def _refuse_file_options(options: BookOptions) -> None:
    _refuse_encoding(options)
    if options.sheet is not None:
        message = "`--book-sheet` applies to a workbook of positions. Omit it."
        raise OptionError(message, parameter="book_sheet")


def _refuse_table_options(options: BookOptions) -> None:
    _refuse_file_options(options)
    if options.column is not None:
        message = "`--book-column` applies to a position file or a DataFrame. Omit it."
        raise OptionError(message, parameter="book_column")


def _parse_holdings(value: Any) -> list[Holding]:
    """Parse numbers by name. A number may end in the currency that its series is quoted in."""
    holdings = []
    for name, item in split_named_values(value):
        match = re.fullmatch(r"(.*[\d.%]) ?([A-Za-z]{3})", item) if isinstance(item, str) else None
        code = parse_currency_code(match[2]) if match else None
        try:
            number = parse_number_or_percentage(match[1] if match and code else item)
        except ValueError as error:
            raise ValueError(f"{name} is {item}; {error}") from None
        holdings.append(
            Holding(name=name, series=None, value=number, currency=code, value_currency=code)
        )
    return holdings
