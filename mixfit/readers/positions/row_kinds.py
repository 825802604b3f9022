"""Recognize the rows that are not securities with prices: cash, derivatives, totals and lots."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from mixfit.data.currency_codes import parse_currency_code
from mixfit.data.positions import Holding, HoldingKind
from mixfit.readers.positions.bonds import is_bond_name

SUM_TOLERANCE = 1e-4  # relative; the rows of a file are rounded
MAX_SUMMED_ROWS = 2_000  # searched above or below a row that may be their total
MAX_SUM_SEARCHES = 1_000  # in one table; a total that is missed is reported as unpriced

_CASH_NAME = re.compile(
    r"^\W*((total|net|free|settled|\w{3}) )?cash(\b|_)|\bcash\W*$|\bfcash\b|sweep|money ?market"
    r"|\bm?mkt (fund|fd)|bank ?(account|deposit)|deposit (account|progr)"
    r"|margin (balance|loan|debit)|^(u\.?s\.? dollars?|euros?|pounds? sterling|japanese yen)$"
    r"|^liquidit|kontant|geldmarkt|verrechnungskonto|esp[eè]ces|efectivo|現金|现金",
    re.IGNORECASE,
)
_MONEY_FUND_TICKER = re.compile(r"[A-Z]{3}XX\**|[A-Z]{4,5}\*\*")
_CASH_CLASS = re.compile(r"cash|money market|sweep|forex|currenc|\bfx\b|liquid", re.IGNORECASE)
_PENDING_NAME = re.compile(
    r"\b(pending|unsettled|payables?|receivables?)\b|^accrued\b|^(net )?other assets", re.IGNORECASE
)
_TOTAL_WORD = re.compile(
    r"\b((sub)?totals?|sum|summe|gesamt\w*|totaal|totale|totalt|balances)\b|合計|合计|总计",
    re.IGNORECASE,
)
_TOTAL_QUALIFIERS = re.compile(
    r"\b(sub|grand|accounts?|positions?|portfolio|holdings|net|market|value|assets|all)\b|\W",
    re.IGNORECASE,
)
_OPTION_CLASS = re.compile(r"\b(options?|opt|fop|calls?|puts?|warrants?)\b", re.IGNORECASE)
_OPTION_NAME = re.compile(r"^(call|put)\b.*\d|\d.*\d \$?(call|put|c|p)$|\d{6}[cp]\d", re.IGNORECASE)
_GROUP_NAME = re.compile(r"|equit(y|ies)|stocks?|etfs?|(mutual )?funds|options", re.IGNORECASE)
_FUTURE_CLASS = re.compile(r"\b(futures?|fut)\b", re.IGNORECASE)
# These currency codes are also the tickers of large companies.
_TICKER_CODES = frozenset(["COP", "NOK", "PEN", "RON", "SAR", "CLP", "PHP"])
MIN_CONTRACT_NAME_LENGTH = 9  # a shorter name is the underlying's ticker


class RowText(NamedTuple):
    """The cells of a row that say what it is."""

    names: Sequence[str]  # of every identifier column, the preferred first
    asset_class: str = ""
    account_type: str = ""  # under a heading such as "Type", where "Cash" may mean "not on margin"
    has_contract_terms: bool = False

    @property
    def is_future(self) -> bool:
        classes = f"{self.asset_class} {self.account_type}"
        return bool(_FUTURE_CLASS.search(classes)) and not _OPTION_CLASS.search(classes)

    @property
    def is_derivative(self) -> bool:
        """Whether the row is an option or a bond, which its underlying's prices do not value."""
        classes = f"{self.asset_class} {self.account_type}"
        if _OPTION_CLASS.search(classes) or any(map(_OPTION_NAME.search, self.names)):
            return True
        has_terms = self.has_contract_terms or any(map(is_bond_name, self.names))
        return has_terms and not self.is_future


def classify_holding(holding: Holding, text: RowText, has_quantities: bool) -> Holding:
    """Return `holding` as cash or a pending item, if it is one. Other rows are unchanged."""
    if text.is_future or (text.is_derivative and holding.price != 1):
        return holding
    code = parse_currency_code(holding.name) if holding.name.isupper() else None
    is_cash_class = _CASH_CLASS.search(text.asset_class) is not None
    has_cash_name = any(map(_CASH_NAME.search, text.names))
    is_at_par = (
        not holding.quantity
        or holding.price == 1
        or math.isclose(holding.quantity, holding.value or 0, rel_tol=SUM_TOLERANCE)
    )
    if holding.series is not None:
        # CASH and USD are tickers too.
        lacks_quantity = has_quantities and holding.quantity is None
        is_cash = bool(code or _CASH_NAME.search(holding.name)) and (
            is_cash_class or lacks_quantity
        )
    elif any(map(_PENDING_NAME.search, text.names)) and is_at_par:
        return holding._replace(kind=HoldingKind.PENDING)
    elif code:
        is_cash = is_cash_class or has_cash_name or code not in _TICKER_CODES
        is_cash = is_cash or holding.currency == code
    else:
        is_money_fund = _MONEY_FUND_TICKER.fullmatch(holding.name)
        is_cash_type = _CASH_CLASS.search(text.account_type) and (
            holding.value is not None or holding.price == 1
        )
        is_cash = is_cash_class or (is_at_par and bool(is_money_fund or is_cash_type))
        has_cash_word = any(re.search(r"\bcash\b", name, re.IGNORECASE) for name in text.names)
        is_cash = is_cash or (has_cash_word and holding.price == 1)
        is_cash = is_cash or (has_cash_name and (is_at_par or holding.value is None))
    if not is_cash:
        return holding
    holding = holding._replace(kind=HoldingKind.CASH, series=None)
    if holding.value is None and holding.quantity is not None:
        holding = holding._replace(value=holding.quantity * (holding.price or 1.0))
    if code and holding.quantity is not None and holding.currency != code:
        return holding._replace(value=holding.quantity, currency=code, value_currency=code)
    if code and holding.currency is None:
        return holding._replace(currency=code, value_currency=holding.value_currency or code)
    return holding


def mark_totals(holdings: Sequence[Holding], has_quantities: bool) -> list[Holding]:
    """Return `holdings`, in file order, with the totals and subtotals among them marked."""
    marked = list(holdings)
    searches = itertools.count()

    def is_sum(index: int, min_count: int) -> bool:
        return next(searches) < MAX_SUM_SEARCHES and _is_sum_of_neighbors(marked, index, min_count)

    for index, holding in enumerate(marked):
        if holding.series is not None or holding.kind is HoldingKind.PENDING:
            continue
        has_total_word = _TOTAL_WORD.search(holding.name) is not None
        lacks_quantity = holding.quantity is None or not holding.name
        if has_total_word:
            is_total = not _TOTAL_QUALIFIERS.sub("", _TOTAL_WORD.sub("", holding.name))
            if holding.kind is not HoldingKind.CASH:
                is_total = is_total or (has_quantities and holding.quantity is None)
            is_total = is_total or is_sum(index, min_count=1)
        elif holding.kind is HoldingKind.SECURITY and lacks_quantity and not _is_code(holding.name):
            min_count = 1 if _GROUP_NAME.fullmatch(holding.name) else 2
            is_total = is_sum(index, min_count)
        else:
            is_total = False
        if is_total:
            marked[index] = holding._replace(kind=HoldingKind.TOTAL)
    return marked


def find_lot_rows(holdings: Sequence[Holding], is_marked: Sequence[bool]) -> set[int]:
    """Return the indices of the rows that only break down the position above them.

    `is_marked` says which rows have a lot's number or acquisition date.
    """
    lots: set[int] = set()
    for index, parent in enumerate(holdings):
        if index in lots or is_marked[index] or not parent.name:
            continue
        stop = index + 1
        while stop < len(holdings) and (
            not holdings[stop].name or (holdings[stop].name == parent.name and is_marked[stop])
        ):
            stop += 1
        sums = itertools.accumulate(map(get_size, holdings[index + 1 : stop]))
        for count, total in enumerate(sums, 1):
            if math.isclose(total, get_size(parent), rel_tol=SUM_TOLERANCE):
                lots.update(range(index + 1, index + 1 + count))
                break
    return lots


def is_contract_name(name: str) -> bool:
    """Return whether `name` can denote one option or bond, as an ISIN does, and not its issuer."""
    return len(name) >= MIN_CONTRACT_NAME_LENGTH and any(map(str.isdigit, name))


def _is_code(name: str) -> bool:
    return name.isupper() and len(name) <= len("BRK.B")


def get_size(holding: Holding) -> float:
    """Return the value of `holding`, or else its quantity."""
    return (holding.quantity if holding.value is None else holding.value) or 0.0


def _is_sum_of_neighbors(holdings: Sequence[Holding], index: int, min_count: int) -> bool:
    """Return whether row `index` is the sum of at least `min_count` rows just above or below."""
    size = get_size(holdings[index])
    above = reversed(holdings[max(index - MAX_SUMMED_ROWS, 0) : index])
    for neighbors in (above, holdings[index + 1 : index + 1 + MAX_SUMMED_ROWS]):
        sizes = (get_size(item) for item in neighbors if item.kind is not HoldingKind.TOTAL)
        for count, total in enumerate(itertools.accumulate(filter(None, sizes)), 1):
            if count >= min_count and math.isclose(total, size, rel_tol=SUM_TOLERANCE):
                return True
    return False
