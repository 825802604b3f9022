"""Recognize a bond that is listed under the stock ticker of its issuer."""

import re
from collections.abc import Sequence

from mixfit.data.positions import Holding

MIN_NOTIONAL_RATIO = 5.0  # prices per 100 of face value give 10 or 100; most exchange rates less

_COUPON = r"\d ?%|\d[.,]\d{1,4}|\d \d/[248]"
_MATURITY = r"\d\d?/\d\d/\d\d|20\d\d-\d\d-\d\d|\d\d?[ -]?[A-Z]{3}[ -]?\d\d|\d\d/\d\d\b|due\b"
_BOND_NAME = re.compile(
    rf"\d ?% .*(\b20\d\d\b|\d/\d\d/\d\d)|({_COUPON}) ({_MATURITY})"
    r"|\b(bonds?|notes?|nts?|debentures?|frn|anleihe)\b.*\b(20\d\d|due)\b"
    r"|\b(senior|sr|subordinated|convertible)\.? (unsecured )?(notes?|nts?)\b",
    re.IGNORECASE,
)
_FUND_WORD = re.compile(
    r"\b(etfs?|etns?|etps?|funds?|fd|\w*fonds|index|ucits|ishares|spdr|vanguard|invesco)\b",
    re.IGNORECASE,
)
_BOND_TYPE = re.compile(r"\b(bond|note|debenture|corp|\w*anleihe|obligation)\b", re.IGNORECASE)
# An asset class, to which bond funds belong too.
_BOND_CLASS = re.compile(
    r"\b(bonds|notes|debentures|fixed[-_ ]?(income|interest)|debt|\w*anleihen|renten|obligations"
    r"|obligaties|renta fija)\b",
    re.IGNORECASE,
)


def is_bond_name(name: str) -> bool:
    """Return whether `name` describes a bond, as by its coupon and maturity."""
    return _BOND_NAME.search(name) is not None and not _FUND_WORD.search(name)


def find_bond_class(classes: Sequence[str], names: Sequence[str]) -> str:
    """Return the first of `classes` that names bonds, unless one of them or `names` is a fund's."""
    for text in classes:
        if _BOND_TYPE.search(text) or _BOND_CLASS.search(text):
            return "" if any(map(_FUND_WORD.search, [*classes, *names])) else text.strip()
    return ""


def mark_unpriced_bonds(holdings: Sequence[Holding], *, is_weights: bool) -> list[Holding]:
    """Return `holdings` with the bonds among those that have a `bond_class` left without a series.

    A row of a class such as "Fixed Income" is taken as a fund, unless its series also has rows of
    another class, or its price is per 100 of face value. If `is_weights`, no value shows that.
    """
    stock_series = {holding.series for holding in holdings if not holding.bond_class}
    result = []
    for holding in holdings:
        is_bond = bool(holding.bond_class) and (
            _BOND_TYPE.search(holding.bond_class) is not None
            or holding.series in stock_series
            or (not is_weights and _has_face_value_price(holding))
        )
        name = f"{holding.name} ({holding.bond_class})"
        result.append(holding._replace(name=name, series=None, price=None) if is_bond else holding)
    return result


def _has_face_value_price(holding: Holding) -> bool:
    if not (holding.value and holding.quantity and holding.price):
        return False
    if holding.currency != holding.value_currency:
        return False
    ratio = abs(holding.quantity * holding.price / holding.value)
    return not 1 / MIN_NOTIONAL_RATIO < ratio < MIN_NOTIONAL_RATIO
