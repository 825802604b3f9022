"""Find the currency of each row's price and value."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mixfit.data.currency_codes import (
    MINOR_UNIT_SIZE,
    find_currency,
    get_major_unit,
    parse_currency_code,
)
from mixfit.data.positions import Holding
from mixfit.options.book import BookOptions
from mixfit.readers.cell_rows import CellRow
from mixfit.readers.cells.kinds import CellKind, classify_cell
from mixfit.readers.locator import SourceLocator
from mixfit.readers.positions.columns import find_currency_column
from mixfit.readers.positions.headings import ColumnRole
from mixfit.readers.positions.sections import get_cell
from mixfit.readers.positions.tables import PositionTable

MAX_VALUE_ROUNDING = 0.02  # between a value and the quantity times the price


@dataclass(frozen=True, kw_only=True)
class CurrencyReader:
    """Reads currencies from the cells, the columns and the headings of one table."""

    table: PositionTable
    options: BookOptions
    locator: SourceLocator

    def find_currencies(self, row: CellRow) -> tuple[str | None, str | None]:
        """Return the currency of the row's price, and that of its value."""
        columns = self.table.columns
        base = self.options.base_currency
        currency = self._parse_currency_cell(row, self._currency_column)
        for index in self._currency_sign_columns:
            currency = currency or find_currency(get_cell(row.cells, index), (base,))
        if currency is None and columns.price is not None:
            currency = self.table.section.headings[columns.price].find_currency((base,))
        if columns.units == "weight":
            return currency, None
        likely_codes = (base, currency) if self._has_one_sign else (currency, base)
        heading = self.table.section.headings[columns.amount]
        value_currency = find_currency(get_cell(row.cells, columns.amount), likely_codes)
        value_currency = value_currency or heading.find_currency((base, currency))
        if columns.units == "quantity":
            return currency, currency
        if value_currency is None and "local" not in heading.words:
            value_currency = self._parse_currency_cell(row, self._value_currency_column)
        return currency, value_currency

    def assume_value_currency(self, holding: Holding) -> Holding:
        """Take a value that states no currency to be local, unless the headings imply the base."""
        headings = self.table.section.headings
        words = headings[self.table.columns.amount].words
        if "base" in words:
            return holding
        # Funds give a "Market Currency" beside values in their own.
        column = self._currency_column
        is_fund = column is not None and headings[column].words == "market currency"
        return holding._replace(
            value_currency=None if is_fund and "local" not in words else holding.currency,
            is_value_currency_assumed="local" not in words,
        )

    def _parse_currency_cell(self, row: CellRow, index: int | None) -> str | None:
        cell = get_cell(row.cells, index)
        if classify_cell(cell) is not CellKind.TEXT or re.search("total|base", cell, re.IGNORECASE):
            return None
        code = parse_currency_code(cell) or find_currency(cell, (self.options.base_currency,))
        if code is None and re.fullmatch("[A-Z]{3,4}", cell):
            return cell
        if (
            code is None
            and classify_cell(get_cell(row.cells, self.table.columns.amount)) is CellKind.NUMBER
        ):
            message = f"invalid currency {cell[:40]!r}: expected a code such as USD."
            raise self.locator.make_error(message, lines=[row.line_number])
        return code

    @cached_property
    def _currency_column(self) -> int | None:
        return find_currency_column(self.table.section)

    @cached_property
    def _value_currency_column(self) -> int | None:
        """Beside "Market Currency", a plain "Currency" is that of the value."""
        section = self.table.section
        columns = section.find_columns(ColumnRole.CURRENCY)[1:]
        for index in section.find_columns(ColumnRole.VALUE_CURRENCY):
            # An account's currency is that of "Value" only if the local value has its own column.
            has_local_value = any("local value" in heading.words for heading in section.headings)
            if "value" in section.headings[index].words or has_local_value:
                columns.insert(0, index)
        return next(iter(columns), None)

    @cached_property
    def _currency_sign_columns(self) -> list[int]:
        """The columns whose cells may show the currency of the price."""
        section = self.table.section
        values = section.find_columns(ColumnRole.VALUE)
        local_values = [index for index in values if "local" in section.headings[index].words]
        price = self.table.columns.price
        return local_values if price is None else [*local_values, price]

    @cached_property
    def _has_one_sign(self) -> bool:
        """Whether all amounts show the same currency sign, which is then the account's."""
        cells = self.table.section.get_column(self.table.columns.amount)
        currencies = set(self.table.section.get_column(self._currency_column)) - {""}
        return len(set(map(find_currency, cells)) - {None}) == 1 and len(currencies) > 1


def correct_value_currencies(holdings: Sequence[Holding]) -> list[Holding]:
    """Correct the currency of values that are evidently not the quantity times the local price.

    Such values are in the account's currency: the one whose values do agree, or else the base.
    """
    agreements: dict[str, list[bool]] = defaultdict(list)
    for item in holdings:
        is_local = item.is_value_currency_assumed and item.currency == item.value_currency
        if (
            is_local
            and item.currency
            and item.series
            and item.value
            and item.quantity
            and item.price
        ):
            ratio = abs(item.value / item.quantity / item.price / item.multiplier)
            # A price in pence may have a value in pounds under either code.
            units = (1.0, MINOR_UNIT_SIZE) if item.currency == "GBP" else (1.0,)
            agreements[item.currency].append(
                any(math.isclose(ratio, unit, rel_tol=MAX_VALUE_ROUNDING) for unit in units)
            )
    local = [code for code, results in agreements.items() if any(results)]
    converted = [code for code in agreements if code not in local]
    if not converted:
        return list(holdings)
    if all(get_major_unit(code)[1] != 1 for code in converted):
        return [
            item._replace(value_currency=get_major_unit(item.currency)[0])
            if item.currency and item.currency in converted
            else item
            for item in holdings
        ]
    if len(local) > 1 or len({item.currency for item in holdings} - {None}) == 1:
        return list(holdings)
    account_currency = next(iter(local), None)
    return [item._replace(value_currency=account_currency) for item in holdings]
