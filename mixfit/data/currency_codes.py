"""Currency codes, and their recognition in cells, headings and series names."""

import re

CURRENCY_CODES = frozenset(
    """
    AED ARS AUD BDT BGN BHD BRL CAD CHF CLP CNH CNY COP CZK DKK EGP EUR GBP GEL GHS HKD HUF IDR
    ILS INR ISK JOD JPY KES KRW KWD KZT LKR MAD MXN MYR NGN NOK NZD OMR PEN PHP PKR PLN QAR RON
    RSD RUB SAR SEK SGD THB TND TRY TWD UAH USD UYU VND ZAR
    """.split()  # noqa: SIM905
)
# Prices on some exchanges are quoted in hundredths of the currency.
MINOR_UNITS = frozendict(GBX="GBP", ZAC="ZAR", ILA="ILS")  # each with its currency
MINOR_UNIT_SIZE = 0.01
_CODE_ALIASES = frozendict(
    {"GBp": "GBX", "ZAc": "ZAC", "RMB": "CNY", "EURO": "EUR", "YEN": "JPY", "US DOLLAR": "USD"}
)
_DOLLARS = ("USD", "CAD", "AUD", "NZD", "HKD", "SGD", "TWD", "MXN", "ARS", "CLP", "COP")
# The currencies that use each symbol, the most common first. Longer symbols come first.
_CURRENCIES_BY_SYMBOL: frozendict[str, tuple[str, ...]] = frozendict(
    {
        "US$": ("USD",),
        "CA$": ("CAD",),
        "AU$": ("AUD",),
        "NZ$": ("NZD",),
        "HK$": ("HKD",),
        "NT$": ("TWD",),
        "MX$": ("MXN",),
        "CN¥": ("CNY",),
        "C$": ("CAD",),
        "A$": ("AUD",),
        "S$": ("SGD",),
        "R$": ("BRL",),
        "$": _DOLLARS,
        "€": ("EUR",),
        "£": ("GBP",),
        "pence": ("GBX",),
        "¥": ("JPY", "CNY", "CNH"),
        "￥": ("JPY", "CNY", "CNH"),
        "円": ("JPY",),
        "元": ("CNY", "CNH", "TWD"),
        "₹": ("INR",),
        "Rs": ("INR", "PKR"),
        "₩": ("KRW",),
        "원": ("KRW",),
        "₽": ("RUB",),
        "₺": ("TRY",),
        "₪": ("ILS",),
        "฿": ("THB",),
        "zł": ("PLN",),
        "Kč": ("CZK",),
        "Ft": ("HUF",),
        "Fr.": ("CHF",),
        "kr": ("SEK", "NOK", "DKK", "ISK"),
    }
)
_SYMBOL_PATTERN = re.compile(
    "|".join(
        rf"(?<![A-Za-z]){re.escape(symbol)}(?![a-z])" if symbol[0].isalpha() else re.escape(symbol)
        for symbol in _CURRENCIES_BY_SYMBOL
    )
)
# The suffixes that Yahoo Finance and Stooq give to the tickers of each exchange.
EXCHANGE_CURRENCIES = frozendict(
    (suffix, currency)
    for currency, suffixes in {
        "USD": "US",
        "EUR": "DE PA AS MI MC BR HE VI LS IR",
        "GBX": "L UK",
        "JPY": "T JP",
        "CAD": "TO",
        "AUD": "AX",
        "HKD": "HK",
        "CHF": "SW",
        "SEK": "ST",
        "NOK": "OL",
        "DKK": "CO",
        "INR": "NS BO",
        "KRW": "KS KQ",
        "CNY": "SS SZ",
        "TWD": "TW",
        "SGD": "SI",
        "BRL": "SA",
        "NZD": "NZ",
    }.items()
    for suffix in suffixes.split()
)
_PAIR_PATTERN = re.compile(r"(?:CLOSE )?(?:C:|\^)?([A-Z]{3})[-/_. ]?([A-Z]{3})(?:=X)?(?: CLOSE)?")


def parse_currency_code(text: str) -> str | None:
    """Return the code that `text` is, in any case, or None."""
    code = _CODE_ALIASES.get(text) or _CODE_ALIASES.get(text.upper(), text.upper())
    return code if code in CURRENCY_CODES or code in MINOR_UNITS else None


def find_currency(text: str, likely_codes: tuple[str | None, ...] = ()) -> str | None:
    """Return the currency of a code or symbol within `text`.

    A symbol that several currencies share, such as "$", is the first of `likely_codes` to use it.
    """
    for word in re.findall(r"(?<![A-Za-z])(?:[A-Z]{3}|GBp)(?![A-Za-z])", text):
        if code := parse_currency_code(word):
            return code
    if not (match := _SYMBOL_PATTERN.search(text)):
        return None
    codes = _CURRENCIES_BY_SYMBOL[match[0]]
    return next((code for code in likely_codes if code in codes), codes[0])


def get_major_unit(code: str) -> tuple[str, float]:
    """Return the currency of `code` and the size of its unit: ("GBP", 0.01) for pence."""
    return (MINOR_UNITS[code], MINOR_UNIT_SIZE) if code in MINOR_UNITS else (code, 1.0)


def parse_currency_pair(name: str) -> tuple[str, str] | None:
    """Return ("EUR", "USD") for a series `name` such as "EURUSD=X": the price of EUR in USD."""
    name = name.upper()
    if re.fullmatch("[A-Z]{3}=X", name):  # Yahoo Finance omits a leading USD
        name = f"USD{name}"
    match = _PAIR_PATTERN.fullmatch(name)
    if match and match[1] != match[2] and CURRENCY_CODES.issuperset(match.groups()):
        return match[1], match[2]
    return None


def infer_quote_currency(series_name: str) -> str | None:
    """Return the currency that a name such as "7203.T" or "BTC-USD" implies, if any."""
    name = series_name.upper()
    if match := re.fullmatch(r".+\.([A-Z]{1,2})", name):
        return EXCHANGE_CURRENCIES.get(match[1])
    if match := re.fullmatch(r"[A-Z0-9]{2,10}[-_/]([A-Z]{3})|[A-Z]{3,5}(USD|EUR)T?", name):
        return parse_currency_code(match[1] or match[2])
    return None
