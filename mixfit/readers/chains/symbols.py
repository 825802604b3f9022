"""Contract symbols, which encode the root, the expiry, the side and the strike."""

import re
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from mixfit.readers.cells.dates import parse_month_name

OCC_STRIKE_DIGITS = 8  # with three implied decimals
COIN_EXPIRY_HOUR = 8  # UTC, at Deribit, OKX, Binance and Bybit

# SPXW220610C00800000, O:AAPL251010C00110000, .SPY240119C470.5
_OCC_PATTERN = re.compile(
    r"(?:O:|[-.+ ])?(?P<root>[A-Z][A-Z0-9.]{0,6}?)[ _]*(?P<date>[0-9]{6})(?P<side>[CP])"
    r"(?P<strike>[0-9]{1,8}(?:\.[0-9]+)?)"
)
# BTC-14MAR24-72250-C, BTC-USD-240314-72250-C, XRP_USDC-9MAR24-0d625-P
_COIN_PATTERN = re.compile(
    r"(?P<root>[A-Z][A-Z0-9_]*(?:-[A-Z_]+)?)-(?P<date>[0-9]{6}|[0-9]{1,2}[A-Z]{3}[0-9]{2})"
    r"-(?P<strike>[0-9]{1,9}(?:[.d][0-9]+)?)-(?P<side>[CP])(?:-[A-Z]+)?"
)


class ContractSymbol(NamedTuple):
    root: str
    expiry: datetime
    is_call: bool
    strike: float
    is_occ: bool  # listed in the United States


def parse_contract_symbol(text: str) -> ContractSymbol | None:
    """Parse an OCC symbol or a coin exchange's instrument name; None for any other `text`."""
    match = _OCC_PATTERN.fullmatch(text) or _COIN_PATTERN.fullmatch(text)
    if match is None:
        return None
    is_occ = match.re is _OCC_PATTERN
    expiry = _parse_expiry(match["date"], 0 if is_occ else COIN_EXPIRY_HOUR)
    if expiry is None:
        return None
    strike = float(match["strike"].replace("d", "."))
    if is_occ and len(match["strike"]) == OCC_STRIKE_DIGITS and match["strike"].isdecimal():
        strike /= 1000
    return ContractSymbol(
        root=match["root"],
        expiry=expiry,
        is_call=match["side"] == "C",
        strike=strike,
        is_occ=is_occ,
    )


@lru_cache(maxsize=1024)
def _parse_expiry(text: str, hour: int) -> datetime | None:
    try:
        if text.isdecimal():
            return datetime(2000 + int(text[:2]), int(text[2:4]), int(text[4:]), hour)
        month = parse_month_name(text[-5:-2].lower())
        return datetime(2000 + int(text[-2:]), month, int(text[:-5]), hour)
    except ValueError:
        return None
