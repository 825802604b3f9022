"""Turn the rows of a table of positions into holdings."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from mixfit.data.positions import Holding, HoldingKind
from mixfit.options.book import BookOptions
from mixfit.readers.cell_rows import CellRow
from mixfit.readers.cells.kinds import CellKind, classify_cell
from mixfit.readers.locator import SourceLocator
from mixfit.readers.positions.bonds import find_bond_class, is_bond_name
from mixfit.readers.positions.columns import (
    BUY_PATTERN,
    SELL_PATTERN,
    find_short_column,
)
from mixfit.readers.positions.headings import ColumnRole, classify_heading
from mixfit.readers.positions.numbers import parse_column
from mixfit.readers.positions.row_currencies import CurrencyReader, correct_value_currencies
from mixfit.readers.positions.row_kinds import (
    RowText,
    classify_holding,
    find_lot_rows,
    get_size,
    is_contract_name,
    mark_totals,
)
from mixfit.readers.positions.sections import SeriesLookup, get_cell, has_number
from mixfit.readers.positions.tables import PositionTable

MAX_NAME_LENGTH = 100
MIN_PERCENT_WEIGHT = 3.0  # a larger weight is a percentage, and not a multiple of the capital
MAX_MINIMAL_WIDTH = 3  # in a table of so few columns, an empty amount is a mistake
OPTION_MULTIPLIER = 100.0
_SHORT_PATTERN = re.compile(r"shorts?|sh|leer(verkauf)?|売建?", re.IGNORECASE)
_LONG_PATTERN = re.compile(r"l|longs?|買建?", re.IGNORECASE)
_SIDE_TITLE_PATTERN = re.compile(
    r"(?P<side>long|short)s?( (\w+ )?(positions|holdings|stocks|equities))?:?", re.IGNORECASE
)
# At most three words, and not two classes as in "Stocks and bonds".
_GROUP_TITLE_PATTERN = re.compile(r"(?!.*\b(and|und)\b)\w+( \w+){0,2}:?", re.IGNORECASE)
_SHORT_TITLE_PATTERN = re.compile(r"\bshort (\w+ )?(positions|holdings)\b|^shorts?$", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class HoldingReader:
    """Reads the rows of one table."""

    table: PositionTable
    find_series: SeriesLookup
    options: BookOptions
    decimal: str
    locator: SourceLocator

    def read_holdings(self) -> tuple[list[Holding], int]:
        """Return the holdings of the table, and the number of lots that were skipped."""
        section = self.table.section
        has_quantities = self.table.columns.quantity is not None
        holdings = []
        is_marked = []
        for index, row in enumerate(section.rows):
            if holding := self._read_row(index, row):
                holdings.append(holding)
                is_marked.append(self._has_lot_marker(row))
        lots = find_lot_rows(holdings, is_marked)
        if not (self._lot_columns or any(is_marked) or section.find_columns(ColumnRole.ACCOUNT)):
            self._refuse_unmarked_lots(holdings)
        holdings = [item for index, item in enumerate(holdings) if index not in lots]
        holdings = correct_value_currencies(mark_totals(holdings, has_quantities))
        return [
            item if item.name else item._replace(name=f"line {item.line_number}")
            for item in holdings
        ], len(lots)

    def _refuse_unmarked_lots(self, holdings: Sequence[Holding]) -> None:
        """Raise if a row is the sum of the next rows of its name, which may be lots."""
        if self.table.columns.is_trade_list:
            return
        for name, group in groupby(holdings, key=lambda holding: holding.name):
            first, *others = group
            total = sum(map(get_size, others))
            if first.series and len(others) > 1 and math.isclose(total, get_size(first)):
                raise self.locator.make_error(
                    f"the first row of {name!r} is the sum of the next {len(others):,}, which may "
                    "be its lots or more positions. Keep one row for it.",
                    lines=[first.line_number or 0],
                )

    def _read_row(self, index: int, row: CellRow) -> Holding | None:
        columns = self.table.columns
        text = self._get_row_text(row)
        name, series = self._match_row(text)
        amount = self._amounts[index]
        quantity = self._quantities[index]
        self._check_row(row, name, series, amount, quantity)
        if amount is None and (quantity is None or columns.units == "weight"):
            return self._read_row_without_amount(row, name, text)
        value = None if columns.units == "quantity" else amount
        if text.is_future and columns.units == "money" and self._notionals[index]:
            value = self._notionals[index]
        currency, value_currency = self._currencies.find_currencies(row)
        bond_class = find_bond_class(
            [text.asset_class, text.account_type, self._group_titles[index]], text.names
        )
        is_bond = bool(bond_class) or any(map(is_bond_name, text.names))
        is_option = text.is_derivative and not is_bond
        default_multiplier = OPTION_MULTIPLIER if is_option and series else 1.0
        is_ticker_match = series is not None and not is_contract_name(name)
        holding = Holding(
            name=name,
            series=series,
            value=value,
            quantity=quantity,
            price=self._prices[index],
            multiplier=self._multipliers[index] or default_multiplier,
            currency=currency,
            value_currency=value_currency,
            bond_class=bond_class if is_ticker_match and not text.is_future else "",
            line_number=row.line_number,
        )
        if value is not None and columns.units == "money" and value_currency is None:
            holding = self._currencies.assume_value_currency(holding)
        holding = self._apply_side(holding, row)
        if text.is_derivative and series is None and not self._multipliers[index]:
            holding = holding._replace(price=None)  # per share or per 100 of face value
        is_repeated = series is None or self._identifier_counts[name] > 1
        if is_repeated and self._has_row_marker(row, "total", "subtotal", "all accounts"):
            return holding._replace(kind=HoldingKind.TOTAL, name=name or "Total", series=None)
        holding = classify_holding(holding, text, columns.quantity is not None)
        if holding.series is None and not (holding.value or holding.quantity):
            return holding._replace(kind=HoldingKind.EMPTY) if name else None
        return holding

    def _read_row_without_amount(self, row: CellRow, name: str, text: RowText) -> Holding | None:
        """Return None for a title or a footnote, and otherwise a holding of unknown size."""
        cell = get_cell(row.cells, self.table.columns.amount)
        kinds = [*map(classify_cell, row.cells)]
        if not name or (CellKind.NUMBER not in kinds and not _is_ticker(name)):
            return None
        holding = Holding(name=name, series=None, line_number=row.line_number)
        holding = classify_holding(holding, text, has_quantities=False)
        if holding.kind is HoldingKind.SECURITY and classify_cell(cell) is not CellKind.TEXT:
            return holding._replace(kind=HoldingKind.EMPTY)
        return holding

    def _get_row_text(self, row: CellRow) -> RowText:
        names = [get_cell(row.cells, index) for index in self.table.columns.identifiers]
        class_columns, type_columns, term_columns = self._descriptor_columns
        terms = (get_cell(row.cells, index) for index in term_columns)
        return RowText(
            names=[name[:MAX_NAME_LENGTH] for name in names if self._is_name(name)],
            asset_class=" ".join(get_cell(row.cells, index) for index in class_columns),
            account_type=" ".join(get_cell(row.cells, index) for index in type_columns),
            has_contract_terms=any(
                classify_cell(term) is not CellKind.EMPTY and term.strip("0.") for term in terms
            ),
        )

    def _is_name(self, cell: str) -> bool:
        is_text = classify_cell(cell) is not CellKind.EMPTY and not _is_date(cell)
        return is_text or cell == "NA" or self.find_series(cell) is not None

    def _match_row(self, text: RowText) -> tuple[str, str | None]:
        """Return the name of a row, and the series that the first of its names matches."""
        for name in text.names:
            is_underlying = text.is_derivative and not is_contract_name(name)
            if not is_underlying and (series := self.find_series(name)):
                return name, series
        if text.is_derivative and text.names and self.find_series(text.names[0]):
            details = [*text.names[1:], text.asset_class, text.account_type, "contract"]
            return f"{text.names[0]} ({next(filter(str.strip, details)).strip()})", None
        return next(iter(text.names), ""), None

    def _check_row(
        self,
        row: CellRow,
        name: str,
        series: str | None,
        amount: float | None,
        quantity: float | None,
    ) -> None:
        """Raise if the row of a position has too many cells, or no valid amount."""
        width = len(self.table.section.headings)
        columns = self.table.columns
        cell = get_cell(row.cells, columns.amount)
        is_position = series is not None or amount is not None
        if is_position and any(row.cells[width:]):
            message = (
                f"the row of {name!r} has more cells than the header's {width}. Quote any number "
                "or name that contains the delimiter."
            )
            raise self.locator.make_error(message, lines=[row.line_number])
        is_missing = classify_cell(cell) is CellKind.EMPTY
        has_fallback = is_missing and quantity is not None and columns.units == "money"
        # Exports also list tickers that are only watched, or that head a group of options.
        is_unheld = not cell and columns.quantity is not None and width > MAX_MINIMAL_WIDTH
        if series is not None and amount is None and not (has_fallback or is_unheld):
            message = f"{name!r} has no readable number: got {cell[:40]!r}. Correct it."
            raise self.locator.make_error(message, lines=[row.line_number])

    def _apply_side(self, holding: Holding, row: CellRow) -> Holding:
        """Give the value and the quantity one sign, which is negative for a short position."""
        is_short = (holding.quantity or 0) < 0 or row.line_number in self._short_lines
        is_buy = False
        headings = self.table.section.headings
        for index in self._side_columns:
            cell = get_cell(row.cells, index)
            if _SHORT_PATTERN.fullmatch(cell) or SELL_PATTERN.fullmatch(cell):
                is_short = True
            elif _LONG_PATTERN.fullmatch(cell) or BUY_PATTERN.fullmatch(cell):
                is_buy = True
            elif headings[index].words.removeprefix("is ") == "short":
                is_short |= cell.casefold() not in ("", "n", "no", "false", "0")
            elif cell and holding.series and headings[index].role is ColumnRole.SIDE:
                message = f"invalid side {cell[:40]!r}: expected Long, Short, Buy or Sell."
                raise self.locator.make_error(message, lines=[row.line_number])
        value = holding.value
        quantity = holding.quantity
        if self.table.columns.is_trade_list and not is_short:
            # The money of a trade is a cash flow, whose sign is opposite to the position's.
            is_purchase = is_buy or quantity is not None
            return holding._replace(value=value and (abs(value) if is_purchase else 0.0))
        if not is_short and (value is None or value >= 0):
            return holding
        return holding._replace(value=value and -abs(value), quantity=quantity and -abs(quantity))

    def _has_row_marker(self, row: CellRow, *markers: str) -> bool:
        """Return whether a cell that is not an identifier declares the row one of `markers`."""
        return any(
            cell.casefold() in markers and index not in self.table.columns.identifiers
            for index, cell in enumerate(row.cells)
        )

    def _has_lot_marker(self, row: CellRow) -> bool:
        identifier = get_cell(row.cells, self.table.columns.identifiers[0])
        if _is_date(identifier) or self._has_row_marker(row, "lot"):
            return True
        kinds = (classify_cell(get_cell(row.cells, index)) for index in self._lot_columns)
        return any(kind in (CellKind.DATE, CellKind.NUMBER) for kind in kinds)

    def _parse_column(self, index: int | None) -> list[float | None]:
        section = self.table.section
        if index is None:
            return [None] * len(section.rows)
        scale = section.headings[index].scale
        numbers = parse_column(section.get_column(index), self.decimal)
        if (short_index := find_short_column(section, index)) is not None:
            shorts = parse_column(section.get_column(short_index), self.decimal)
            numbers = [
                long if short is None else (long or 0.0) - abs(short)
                for long, short in zip(numbers, shorts, strict=True)
            ]
        return [number and number * scale for number in numbers]

    @cached_property
    def _currencies(self) -> CurrencyReader:
        return CurrencyReader(table=self.table, options=self.options, locator=self.locator)

    @cached_property
    def _amounts(self) -> list[float | None]:
        columns = self.table.columns
        section = self.table.section
        amounts = self._parse_column(columns.amount)
        if columns.units != "weight" or section.headings[columns.amount].scale != 1:
            return amounts
        cells = section.get_column(columns.amount)
        signs = {"%" in cell for cell, amount in zip(cells, amounts, strict=True) if amount}
        if len(signs) > 1:
            raise self.locator.make_error("only some numbers have a %. Write them all alike.")
        magnitudes = [abs(amount or 0) for amount in amounts]
        is_percent = (
            max(magnitudes) > MIN_PERCENT_WEIGHT or sum(magnitudes) > 10 * MIN_PERCENT_WEIGHT
        )
        if True in signs or is_percent:
            return [amount and amount / 100 for amount in amounts]
        return amounts

    @cached_property
    def _quantities(self) -> list[float | None]:
        return self._parse_column(self.table.columns.quantity)

    @cached_property
    def _prices(self) -> list[float | None]:
        return self._parse_column(self.table.columns.price)

    @cached_property
    def _multipliers(self) -> list[float | None]:
        return self._parse_column(self._find_column(ColumnRole.MULTIPLIER))

    @cached_property
    def _notionals(self) -> list[float | None]:
        section = self.table.section
        values = section.find_columns(ColumnRole.VALUE)
        notionals = (index for index in values if "notional" in section.headings[index].words)
        return self._parse_column(next(notionals, None))

    def _find_column(self, role: ColumnRole) -> int | None:
        return next(iter(self.table.section.find_columns(role)), None)

    @cached_property
    def _descriptor_columns(self) -> tuple[list[int], list[int], list[int]]:
        """The columns of the asset class, of an unspecified type, and of a contract's terms."""
        section = self.table.section
        type_rank = classify_heading("Type").rank
        classes = section.find_columns(ColumnRole.ASSET_CLASS)
        return (
            [index for index in classes if section.headings[index].rank < type_rank],
            [index for index in classes if section.headings[index].rank == type_rank],
            section.find_columns(ColumnRole.CONTRACT_TERM),
        )

    @cached_property
    def _lot_columns(self) -> list[int]:
        return self.table.section.find_columns(ColumnRole.LOT, ColumnRole.DATE)

    @cached_property
    def _side_columns(self) -> list[int]:
        section = self.table.section
        columns = section.find_columns(ColumnRole.SIDE, ColumnRole.ACTION, ColumnRole.SIZE)
        columns += self._descriptor_columns[1]
        for index in section.find_columns(ColumnRole.UNKNOWN):
            cells = {cell.casefold() for cell in section.get_column(index)} - {""}
            is_side = cells <= {"long", "short"} or self.table.columns.is_trade_list
            if is_side and index not in self.table.columns.identifiers:
                columns.append(index)
        return [index for index in columns if index not in self.table.columns.identifiers]

    @cached_property
    def _short_lines(self) -> set[int]:
        """The lines under a title or a subheading that declares them short."""
        section = self.table.section
        is_short = _SHORT_TITLE_PATTERN.search(section.label or section.title) is not None
        lines = set()
        for row in section.rows:
            text = " ".join(filter(None, row.cells))
            if not has_number(row) and (match := _SIDE_TITLE_PATTERN.fullmatch(text)):
                is_short = match["side"].casefold() == "short"
            if is_short:
                lines.add(row.line_number)
        return lines

    @cached_property
    def _group_titles(self) -> list[str]:
        """For each row, the subheading above it, or else the title of the table, if it is short."""
        title = self.table.section.title
        titles = []
        for row in self.table.section.rows:
            texts = [*filter(None, row.cells)]
            if len(texts) == 1 and not has_number(row) and not self.find_series(texts[0]):
                title = texts[0]
            titles.append(title if _GROUP_TITLE_PATTERN.fullmatch(title) else "")
        return titles

    @cached_property
    def _identifier_counts(self) -> Counter[str]:
        return Counter(self.table.section.get_column(self.table.columns.identifiers[0]))


def _is_date(cell: str) -> bool:
    """Return whether `cell` is a date, and not an option such as "ALFA 01/17/2025 100.00 C"."""
    return classify_cell(cell) is CellKind.DATE and not re.match("[A-Z]{1,6} .{12}", cell)


def _is_ticker(name: str) -> bool:
    return name.isupper() and " " not in name
