"""The role and the side of each column of an option chain, from its heading."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

CALL = "call"
PUT = "put"
SIDES_BY_WORD = frozendict(
    dict.fromkeys(("c", "call", "calls", "ce"), CALL)
    | dict.fromkeys(("p", "put", "puts", "pe"), PUT)
)
MAX_HEADING_LENGTH = 60
BARE_SIDE_RANK = 9  # of a column headed only "Calls" or "Puts", which holds prices or symbols

# Patterns of a heading's letters, without its side. Of two columns, the earlier pattern wins.
_PATTERNS_BY_ROLE = {
    "strike": ("(strike|strk|exercise)s?(price|pric|pr|px)?", "k"),
    "bid": ("(best|closing)?bids?(price|px|eod)?",),
    "ask": ("(best|closing)?(ask|offer)s?(price|px|eod)?",),
    "settlement": ("(settle(ment)?|sttlm)(price|pric|pr)?", "(mid(point)?|mark)(price)?"),
    "last": (
        "(last|latest)(sale|trade|traded)?(price|pric)?|ltp",
        "(close|cls)(price|pric)?|(option)?price",
        "premium|value",
    ),
    "expiry": (
        "(expir(y|ation|e|es)|exp|xpry|ex|maturity)(date|dt|day|time|timestamp)?",
        "expirygroup",
    ),
    "days": ("dte|days(to(exp(iry|iration)?|maturity))?",),
    "quote_date": (
        "(quote|data|asof|valuation|snapshot|pricing)(date|time|datetime|readtime)|asof",
        "date(pulled|time)?|(creation)?timestamp|traddt|(bid|ask)date|updated",
    ),
    "trade_date": ("(last)?trade(date|time)(e[ds]t)?|lasttrade|time",),
    "spot": (
        "(underlying)?(spot|stock|index)(price|last|close)?|estimateddeliveryprice",
        "underlying(last|close|value|mid)?|undrlygpric",
    ),
    "underlying_price": ("(active)?underlyingprice",),
    "root": ("(option)?root(symbol)?", "underlying(symbol)?|ticker|(act|tckr)?symb(ol)?"),
    "symbol": ("(option|contract|instrument)(symbol|name|id)?|symbol|ticker|name",),
    "side": ("(option|optn|contract)?(type|typ|tp)|right|side|flag|cp(flag)?",),
    "style": ("(exercise|option)?style|exercise(type)?",),
    "base_currency": ("base(currency|ccy)",),
    "quote_currency": ("quote(currency|ccy)",),
}
PRICE_ROLES = ("bid", "ask", "settlement", "last")


class ChainLayout(NamedTuple):
    """Candidate column indices by role, best first."""

    shared: dict[str, list[int]]
    # One element for each contract in a row. Its side is None if the headings do not name it.
    groups: list[tuple[str | None, dict[str, list[int]]]]


def parse_header(cells: Sequence[str]) -> ChainLayout | None:
    """Return the layout that the headings `cells` describe; None if they are not a header."""
    ranked: dict[tuple[str | None, str], list[tuple[int, int]]] = defaultdict(list)
    for index, cell in enumerate(cells):
        side, roles = _classify_heading(cell[:MAX_HEADING_LENGTH])
        for role, rank in roles:
            ranked[None if role == "strike" else side, role].append((rank, index))
    columns: dict[str | None, dict[str, list[int]]] = {None: {}, CALL: {}, PUT: {}}
    for (side, role), candidates in ranked.items():
        columns[side][role] = [index for _, index in sorted(candidates)]
    shared = columns[None]
    has_contracts = any(
        role in ("strike", "symbol") and min(candidates)[0] < BARE_SIDE_RANK
        for (_, role), candidates in ranked.items()
    )
    if not has_contracts:
        return None
    groups = [(side, columns[side]) for side in (CALL, PUT) if _has_prices(columns[side])]
    if _has_prices(shared) and not any(
        side_columns.keys() - {"last", "symbol"} for _, side_columns in groups
    ):
        unnamed_groups = _split_repeated_columns(cells, shared)
        if len(unnamed_groups) > 1 or not groups:
            # A column headed only "Calls" or "Puts" then holds the contract symbols.
            for (_, group), side in zip(unnamed_groups, (CALL, PUT), strict=False):
                group["symbol"] = [*columns[side].get("symbol", []), *group.get("symbol", [])]
            return ChainLayout(shared=shared, groups=unnamed_groups)
    return ChainLayout(shared=shared, groups=list(groups)) if groups else None


def _has_prices(columns: dict[str, list[int]]) -> bool:
    return any(role in columns for role in PRICE_ROLES)


def _split_repeated_columns(
    cells: Sequence[str], shared: dict[str, list[int]]
) -> list[tuple[str | None, dict[str, list[int]]]]:
    """Return two groups if price headings come twice, as on either side of the strike."""
    first: dict[str, list[int]] = {}
    second: dict[str, list[int]] = {}
    for role in (*PRICE_ROLES, "trade_date", "symbol"):
        best, *others = shared.get(role, [-1])
        duplicates = [
            index for index in others if _split_words(cells[index]) == _split_words(cells[best])
        ]
        if duplicates:
            first[role] = [best]
            second[role] = duplicates[:1]
    if _has_prices(first):
        return [(None, first), (None, second)]
    return [(None, {role: indices for role, indices in shared.items() if role != "strike"})]


def _split_words(heading: str) -> list[str]:
    """Split at case changes and punctuation. Digits, units and pandas' suffixes are dropped."""
    heading = re.sub(r"_[xy]$|\([A-Z]{3}\)$", "", heading)
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).lower())


@lru_cache(maxsize=1024)
def _classify_heading(heading: str) -> tuple[str | None, tuple[tuple[str, int], ...]]:
    """Return the side that `heading` names, and each role that it can have with its rank."""
    words = _split_words(heading)
    sides = {SIDES_BY_WORD[word] for word in words if word in SIDES_BY_WORD}
    if len(sides) > 1:
        return None, (("side", 0),)
    side = next(iter(sides), None)
    name = "".join(word for word in words if word not in SIDES_BY_WORD)
    if side is None and (match := re.fullmatch("(call|put|c|p)s?(bid|ask|last|price|mid)", name)):
        side = SIDES_BY_WORD[match[1]]
        name = match[2]
    if side and not name:
        return side, (("last", BARE_SIDE_RANK), ("symbol", BARE_SIDE_RANK))
    if "%" in heading:
        return side, ()
    return side, tuple(
        (role, rank)
        for role, patterns in _PATTERNS_BY_ROLE.items()
        for rank, pattern in enumerate(patterns)
        if re.fullmatch(pattern, name)
    )
