"""Find the columns of one table that identify its positions and give their size."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mixfit.data.currency_codes import parse_currency_code
from mixfit.errors import MixfitError
from mixfit.options.book import BookOptions
from mixfit.readers.cells.kinds import CellKind, classify_cell
from mixfit.readers.locator import SourceLocator
from mixfit.readers.positions.headings import ColumnRole, classify_heading
from mixfit.readers.positions.sections import SeriesLookup, TableSection

MAX_LISTED_HEADINGS = 12
BUY_PATTERN = re.compile(r"(\w+ )?(buy|bought|bot|bto|btc|purchase|kauf|koop|achat)\b.*|b", re.I)
SELL_PATTERN = re.compile(r"(\w+ )?(sell|sold|sld|sto|stc|sale|verkauf|verkoop|vente)\b.*|s", re.I)
_UNITS_BY_ROLE = frozendict(
    {ColumnRole.VALUE: "money", ColumnRole.QUANTITY: "quantity", ColumnRole.WEIGHT: "weight"}
)
_AMOUNT_ROLES = (*_UNITS_BY_ROLE, ColumnRole.AMOUNT, ColumnRole.SIZE)
_IDENTIFIER_ROLES = (ColumnRole.SYMBOL, ColumnRole.NAME, ColumnRole.SIZE, ColumnRole.UNKNOWN)
# A value of at most this rank is today's by its heading, and so is not that of a trade.
_MAX_CURRENT_VALUE_RANK = classify_heading("Current Value").rank
_UNITS_REMEDY = "`--book-units money`, `--book-units quantity` or `--book-units weight`"


class PositionColumns(NamedTuple):
    """Indices of the columns of a table of positions."""

    identifiers: list[int]  # the one that best matches the price series comes first
    amount: int
    units: str  # of `amount`, one of BOOK_UNITS
    quantity: int | None
    price: int | None
    is_trade_list: bool


def find_position_columns(
    section: TableSection, find_series: SeriesLookup, options: BookOptions, locator: SourceLocator
) -> PositionColumns:
    """Return the columns of `section`, or raise with the option that would settle them."""
    identifiers = find_identifier_columns(section, find_series)
    has_trades = is_trade_list(section)
    if not identifiers:
        raise _make_error(section, locator, "no column holds the names of series. Add one.")
    selector = _AmountSelector(
        section=section, identifier=identifiers[0], options=options, locator=locator
    )
    if has_trades and options.column is None:
        quantity = next(iter(selector.find_numeric(ColumnRole.QUANTITY)), None)
        column = "NAME" if quantity is None else _format_heading(section, quantity)
        message = (
            "this is a list of trades, not of positions. Export the positions or, if it has every "
            f"trade, net them with `--book-column {column}`."
        )
        raise _make_error(section, locator, message, "book_column")
    amount = selector.find_amount_column()
    if amount == identifiers[0]:
        message = f"`--book-column` is the column of names, {_format_heading(section, amount)}."
        raise _make_error(section, locator, f"{message} Pass that of the amounts.", "book_column")
    units = options.units or selector.infer_units(amount)
    quantities = selector.find_numeric(ColumnRole.QUANTITY) or selector.find_numeric(
        ColumnRole.SIZE, ColumnRole.AMOUNT
    )
    if units == "quantity":
        quantities = [amount]
    elif section.headings[amount].role is not ColumnRole.VALUE:
        quantities = [
            index for index in selector.find_numeric(ColumnRole.QUANTITY) if index != amount
        ]
    prices = [] if has_trades else selector.find_numeric(ColumnRole.PRICE)
    return PositionColumns(
        identifiers=[index for index in identifiers if index != amount],
        amount=amount,
        units=units,
        quantity=next(iter(quantities), None),
        price=next((index for index in prices if index != amount), None),
        is_trade_list=has_trades,
    )


def find_identifier_columns(section: TableSection, find_series: SeriesLookup) -> list[int]:
    """Return the columns that name the positions, from the one that matches the most series."""
    keys = {}
    for index, heading in enumerate(section.headings):
        kind = section.kinds[index]
        is_named = heading.role in (ColumnRole.SYMBOL, ColumnRole.NAME)
        is_eligible = heading.role in _IDENTIFIER_ROLES or (index == 0 and kind is CellKind.TEXT)
        if not is_eligible or (kind is not CellKind.TEXT and not is_named and index):
            continue
        match_count = len(set(map(find_series, set(section.get_column(index)))) - {None})
        if match_count or is_named:
            is_matching_symbol = match_count > 0 and heading.role is ColumnRole.SYMBOL
            keys[index] = (not is_matching_symbol, -match_count, not is_named, heading.rank)
    if not keys and not section.label and CellKind.TEXT in section.kinds:
        return [section.kinds.index(CellKind.TEXT)]
    return sorted(keys, key=keys.__getitem__)


def find_currency_column(section: TableSection) -> int | None:
    """Return the column of the currencies that the positions are quoted in."""
    if columns := section.find_columns(ColumnRole.CURRENCY):
        return columns[0]
    for index, heading in enumerate(section.headings):
        cells = set(section.get_column(index)) - {""}
        is_unlabeled = heading.role in (ColumnRole.UNKNOWN, ColumnRole.VALUE)
        if index and is_unlabeled and cells and all(map(parse_currency_code, cells)):
            return index
    return None


def find_short_column(section: TableSection, index: int) -> int | None:
    """Return the column such as "Short Qty" that is netted with "Long Qty" at `index`, if any."""
    words = section.headings[index].words
    mirrored = re.sub(r"\blong\b", "short", words)
    all_words = [heading.words for heading in section.headings]
    return all_words.index(mirrored) if mirrored != words and mirrored in all_words else None


def _has_cash_flows(section: TableSection) -> bool:
    """Return whether some amount is negative where its quantity is positive, as for a purchase."""
    amounts = section.get_column(next(iter(section.find_columns(ColumnRole.AMOUNT)), None))
    quantities = section.get_column(next(iter(section.find_columns(ColumnRole.QUANTITY)), None))
    return any(
        re.match(r"\W?[-(]\W?\d", amount) and re.match(r"\+?[0.,]*[1-9]", quantity)
        for amount, quantity in zip(amounts, quantities, strict=True)
    )


def is_trade_list(section: TableSection) -> bool:
    """Return whether the rows of `section` are trades, by its headings, sides or cash flows."""
    values = section.find_columns(ColumnRole.VALUE)
    if values and section.headings[values[0]].rank <= _MAX_CURRENT_VALUE_RANK:
        return False
    if section.find_columns(ColumnRole.TRANSACTION):
        return True
    has_dates = CellKind.DATE in section.kinds
    if has_dates and _has_cash_flows(section):
        return True
    roles = (ColumnRole.ACTION, ColumnRole.SIDE, ColumnRole.ASSET_CLASS, ColumnRole.UNKNOWN)
    for index in section.find_columns(*roles):
        cells = [cell for cell in set(section.get_column(index)) if len(cell) > 1]
        if (has_dates or section.headings[index].role is ColumnRole.ACTION) and any(
            BUY_PATTERN.fullmatch(cell) or SELL_PATTERN.fullmatch(cell) for cell in cells
        ):
            return index > 0 or section.headings[index].role is not ColumnRole.UNKNOWN
    return False


class _AmountSelector(NamedTuple):
    section: TableSection
    identifier: int
    options: BookOptions
    locator: SourceLocator

    def find_numeric(self, *roles: ColumnRole) -> list[int]:
        """Return the columns with one of `roles` that hold a number, the preferred first."""
        return [
            index
            for index in self.section.find_columns(*roles)
            if index != self.identifier
            and any(
                classify_cell(cell) is CellKind.NUMBER for cell in self.section.get_column(index)
            )
        ]

    def find_amount_column(self) -> int:
        if self.options.column is not None:
            return self._find_requested_column(self.options.column)
        for role, units in _UNITS_BY_ROLE.items():
            if self.options.units not in (None, units):
                continue
            if candidates := self.find_numeric(role):
                return self._select_preferred(candidates)
        candidates = self.find_numeric(ColumnRole.AMOUNT, ColumnRole.SIZE) or self.find_numeric(
            *_AMOUNT_ROLES
        )
        if not candidates and not self.find_numeric(ColumnRole.PRICE):
            candidates = self.find_numeric(ColumnRole.UNKNOWN)
        if len(candidates) == 1:
            return candidates[0]
        if not candidates and self.find_numeric(ColumnRole.PRICE):
            message = (
                "this is a watchlist: it has prices, and no values, quantities or weights. If a "
                "column does hold the positions, pass `--book-column` and `--book-units`."
            )
            raise _make_error(self.section, self.locator, message, "book_column")
        raise self._make_column_error(candidates or range(len(self.section.headings)))

    def infer_units(self, index: int) -> str:
        section = self.section
        heading = section.headings[index]
        numbers = [cell for cell in section.get_column(index) if re.search(r"\d", cell)]
        if heading.role is not ColumnRole.QUANTITY and any("%" in cell for cell in numbers):
            return "weight"
        if heading.role in _UNITS_BY_ROLE:
            return _UNITS_BY_ROLE[heading.role]
        has_prices = bool(self.find_numeric(ColumnRole.PRICE))
        if heading.role is ColumnRole.AMOUNT:
            is_coin = section.headings[self.identifier].words in ("coin", "token", "crypto")
            has_quantities = bool(self.find_numeric(ColumnRole.QUANTITY))
            if has_quantities or heading.find_currency(()) or not (has_prices or is_coin):
                return "money"
        if heading.role is ColumnRole.SIZE and has_prices and heading.words != "total":
            return "quantity" if "balance" not in heading.words else self._refuse_units(index)
        has_currency = heading.find_currency(()) or any(re.search("[$€£¥]", n) for n in numbers)
        if has_currency or not heading.text:
            return "money"
        return self._refuse_units(index)

    def _refuse_units(self, index: int) -> str:
        message = (
            f"the heading {self.section.headings[index].text!r} does not say whether its numbers "
            f"are money or quantities. Pass {_UNITS_REMEDY}."
        )
        raise _make_error(self.section, self.locator, message, "book_units")

    def _find_requested_column(self, key: str) -> int:
        texts = [heading.text.casefold() for heading in self.section.headings]
        if key.strip().casefold() in texts:
            return texts.index(key.strip().casefold())
        if re.fullmatch("[0-9]{1,6}", key) and 1 <= int(key) <= len(texts):
            return int(key) - 1
        message = (
            f"there is no column {key!r} for `--book-column`. There are: "
            f"{_list_headings(self.section, range(len(texts)))}."
        )
        raise _make_error(self.section, self.locator, message, "book_column")

    def _select_preferred(self, candidates: Sequence[int]) -> int:
        """Select among columns of one role: by rank, then the account's currency over the local."""
        base = self.options.base_currency

        def compute_key(index: int) -> tuple[int, bool, bool, bool]:
            heading = self.section.headings[index]
            currency = heading.find_currency((base,))
            is_base = "base" in heading.words or (base is not None and currency == base)
            return heading.rank, not is_base, "local" in heading.words, currency is None

        best_key = min(map(compute_key, candidates))
        tied = [index for index in candidates if compute_key(index) == best_key]
        shorts = {find_short_column(self.section, index) for index in tied}
        tied = [index for index in tied if index not in shorts]
        if any(self.section.get_column(i) != self.section.get_column(tied[0]) for i in tied[1:]):
            raise self._make_column_error(tied)
        return tied[0]

    def _make_column_error(self, candidates: Sequence[int]) -> MixfitError:
        message = (
            "cannot tell which column holds the amounts, among "
            f"{_list_headings(self.section, candidates)}. Name it with `--book-column`."
        )
        return _make_error(self.section, self.locator, message, "book_column")


def _format_heading(section: TableSection, index: int) -> str:
    text = section.headings[index].text.replace("`", "'")
    return text if text.isalnum() else repr(text)


def _list_headings(section: TableSection, indices: Sequence[int]) -> str:
    labels = [
        repr(section.headings[index].text[:40]) if section.headings[index].text else str(index + 1)
        for index in indices[:MAX_LISTED_HEADINGS]
    ]
    return ", ".join([*labels, "..."] if len(indices) > MAX_LISTED_HEADINGS else labels)


def _make_error(
    section: TableSection, locator: SourceLocator, message: str, parameter: str | None = None
) -> MixfitError:
    return locator.make_error(message, lines=[section.line_number], parameter=parameter)
