"""Holdings as a book states them, and the matching of their names to price series."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from mixfit.data.currency_codes import EXCHANGE_CURRENCIES, parse_currency_code

# "NASDAQ:AAPL", "AAPL:xnas", "AAPL NASDAQ", "AAPL US Equity" and "AAPL*" all denote AAPL.
_TICKER_AFFIXES = re.compile(
    r"^[A-Z]{2,8}: ?|(:x[a-z]{3}| [A-Z]{2} Equity|[ .]US| (NASDAQ(\.\w+)?|NYSE|ARCA|AMEX|BATS)"
    r"|-EQ| ?\*{1,3})$"
)


class HoldingKind(StrEnum):
    """What a row of a book is."""

    SECURITY = auto()
    UNPRICED = auto()  # a security that an earlier run excluded
    CASH = auto()
    PENDING = auto()
    TOTAL = auto()
    EMPTY = auto()


class Holding(NamedTuple):
    """One row of a book, before it is valued. `value` and `quantity` are signed."""

    name: str
    series: str | None  # None if no price series matches
    kind: HoldingKind = HoldingKind.SECURITY
    value: float | None = None  # money or a weight; if None, the quantity is valued
    quantity: float | None = None
    price: float | None = None  # as the book states it
    multiplier: float = 1.0
    currency: str | None = None  # of the price
    value_currency: str | None = None  # None for the base currency
    is_value_currency_assumed: bool = False  # the book does not state it
    bond_class: str = ""  # the type or class, if it names bonds and nothing names a fund
    line_number: int | None = None


class HoldingList(NamedTuple):
    """The holdings of a book, and how they were read."""

    holdings: Sequence[Holding]
    is_weights: bool = False
    description: str = ""


class SeriesMatcher:
    """Finds the series that a name denotes, by successively looser spellings.

    A spelling that fits two series matches neither.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = set(names)
        self._by_spelling: dict[tuple[int, str], set[str]] = defaultdict(set)
        self._matches: dict[str, str | None] = {}
        for name in names:
            self._by_spelling[0, name.casefold()].add(name)
            for level, spelling in enumerate(_iter_series_spellings(name), 1):
                self._by_spelling[level, _normalize_symbol(spelling)].add(name)

    def find_series(self, name: str) -> str | None:
        """Return the series that `name` denotes, or None."""
        if name in self._exact:
            return name or None
        if name not in self._matches:
            self._matches[name] = self._search_spellings(name)
        return self._matches[name]

    def _search_spellings(self, name: str) -> str | None:
        keys = [(0, name.casefold())]
        symbol = _TICKER_AFFIXES.sub("", name)
        for spelling in dict.fromkeys([name, symbol]):
            keys += [(level, _normalize_symbol(spelling)) for level in (1, 2, 3)]
        for key in keys:
            if key[1] and (matches := self._by_spelling.get(key)):
                return next(iter(matches)) if len(matches) == 1 else None
        return None


def _iter_series_spellings(name: str) -> Iterator[str]:
    """Yield `name`, then without "Close", then without its exchange or currency."""
    yield name
    symbol = re.sub(r"^close | close$", "", name, flags=re.IGNORECASE)
    yield symbol
    if match := re.fullmatch(
        r"(.+)\.(\w{1,2})|(.+?)[-_/]?(USD)T?|(.+)[-_/](\w{3})", symbol.upper()
    ):
        stem, suffix = filter(None, match.groups())
        is_listing = suffix in EXCHANGE_CURRENCIES or parse_currency_code(suffix)
        if is_listing and not parse_currency_code(stem):  # EUR is cash, not the series EURUSD
            yield stem


def _normalize_symbol(symbol: str) -> str:
    """Return one spelling for BRK.B, BRK/B and BRK B, and for 0700 and 700."""
    return re.sub(r"[-./ _]+", "-", symbol.casefold().strip()).lstrip("0")
