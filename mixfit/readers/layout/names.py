"""Classify columns by their names."""

import re
import unicodedata
from functools import lru_cache

_CLOSE = "close|closing|closeprice|closingprice|clspric|schluss|schlusskurs|cloture|cierre"
_CLOSE += "|fechamento|chiusura|zamkniecie|slotkoers|kapanis|закрытие|收盘|收盘价|收盤價|終値|종가"
_LAST = "last|lastprice|ltp|ultimo|dernier|zuletzt|letzter"
_PRICE = "price|prices|preis|kurs|prix|cours|precio|preco|prezzo|цена"
# Words that make a name something other than the close: the previous close, its time or its change.
_NON_QUOTE_PATTERN = re.compile(
    r"%|\b(prev\w*|prior|pre|last close|yesterday\w*|yday|lag\w*|next|anterior|veille|precedent\w*"
    r"|time|date|change|chg|pct|diff|returns?|log|vol|volume|size|yield|[se]?ma\d*)\b"
)
_CLOSE_PATTERNS_BY_RANK = (
    rf"({_CLOSE})( last| price)?",
    rf"(?!.*\badj)(.* )?({_CLOSE})( .*)?",
    rf"(.* )?(adjclose|{_CLOSE})( .*)?",
    r"settle(ment)?( price)?",
    rf"(px )?({_LAST})( (traded? )?price| sale| trade)?",
    rf"({_PRICE})( ?(usdt?|eur|gbp|jpy|chf))?",
)
_DATE = "date|dates|datetime|timestamp|time|day|month|year|period|dt|ts|datum|zeit|data|fecha|dato"
_DATE += "|tarih|дата|日期|时间|日付|날짜|일자"
_TIME = "time|hour|zeit|uhrzeit|heure|hora|ora|czas|время|时间|時刻"
_TICKER = "ticker|tickers|symbol|sym|tic|isin|cusip|permno|ric|secid|instrument|asset|pair|coin"
_TICKER += "|stock|security|company|code|name|代码|股票代码"

# The other columns of a bar, by the word that replaces "close" in their names.
_ROLE_PATTERNS = {
    "opens": "open|eroffnung|erster|ouverture|apertura|abertura|otwarcie|开盘|开盘价|始値|시가",
    "highs": "high|hoch|hochst|max|maxima|maximo|massimo|haut|najwyzszy|最高|最高价|高値|고가",
    "lows": "low|tief|tiefst|min|minima|minimo|bas|najnizszy|最低|最低价|安値|저가",
    "volumes": "volume|vol|volumen|成交量|出来高|거래량",
    "adjusted": f"adjclose|(adj|adjusted) ({_CLOSE}|price)|({_CLOSE}) (adj|adjusted)|adjusted",
    "splits": "(stock )?splits?( ratio| factor| coefficient)?",
    "payouts": "(ex )?dividends?( amount)?|div cash",
}
ROLES = tuple(_ROLE_PATTERNS)
_QUOTE_WORDS = f"{_CLOSE}|{_LAST}|{_PRICE}|px|settle|settlement"
_CONTRACT = (
    r"(futures? |front |active )?(contract|expiry|expiration|delivery)"
    r"( (month|date|code|name|id|symbol|ticker))?"
)


def normalize_name(name: str) -> str:
    """Return `name` without differences of case, whitespace and Unicode composition."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def rank_close_name(name: str) -> int | None:
    """Return how specifically `name` means the closing price, from 0 (most), or None."""
    words = _extract_words(name)
    if _NON_QUOTE_PATTERN.search(words):
        return None
    for rank, pattern in enumerate(_CLOSE_PATTERNS_BY_RANK):
        if re.fullmatch(pattern, words):
            return rank
    return None


def extract_instrument_words(headings: tuple[str, ...]) -> frozenset[str]:
    """Return the words that identify the instrument, such as a ticker, in a close's `headings`."""
    return _remove_quote_words(" | ".join(map(_extract_words, headings)))


def find_instruments_for_role(headings: tuple[str, ...], role: str) -> set[frozenset[str]]:
    """Return the words of each instrument for which a column with `headings` can have `role`.

    A ticker may equal a role's word, as in ("Low", "LOW"), so each occurrence is tried by itself.
    """
    words = " | ".join(map(_extract_words, headings))
    pattern = re.compile(rf"\b({_ROLE_PATTERNS[role]})\b")
    remainders = [
        words[: match.start()] + words[match.end() :] for match in pattern.finditer(words)
    ]
    if remainders:
        remainders.append(pattern.sub("", words))
    return set(map(_remove_quote_words, remainders))


def is_contract_name(name: str, value_name: str) -> bool:
    """Return whether `name` labels the futures contract of the column `value_name`."""
    prefix = re.escape(_extract_words(value_name))
    return _is_match(rf"({prefix} )?{_CONTRACT}", name)


def is_remark_name(name: str) -> bool:
    """Return whether `name` has a word for free text, such as "notes"."""
    return _is_match(r".*\b(notes?|comments?|remarks?|flags?|status|footnotes?)\b.*", name)


def is_date_name(name: str) -> bool:
    """Return whether all of `name` means a date, as "Date" does."""
    return _is_match(f"{_DATE}|date time|trad(e|ing) da(te|y)", name)


def has_date_word(name: str) -> bool:
    """Return whether `name` contains a word for a date or a time, as "open_time" does."""
    pattern = rf"\b({_DATE}|unix\w*|epoch|y+mm\w*|dtyyyymmdd|at)\b|(date|time)$|^t$"
    return re.search(pattern, _extract_words(name)) is not None


def is_time_name(name: str) -> bool:
    """Return whether `name` means a time of day."""
    return _is_match(_TIME, name)


def is_ticker_name(name: str) -> bool:
    """Return whether `name` means an instrument's identifier, as "Symbol" does."""
    return _is_match(rf"((stock|ts|security) )?({_TICKER})( id)?", name)


def is_header_name(name: str) -> bool:
    """Return whether `name` is evidence that its row is a header."""
    return rank_close_name(name) is not None or is_date_name(name)


def _is_match(pattern: str, name: str) -> bool:
    return re.fullmatch(pattern, _extract_words(name)) is not None


def _remove_quote_words(words: str) -> frozenset[str]:
    return frozenset(re.sub(rf"\b({_QUOTE_WORDS})\b|\|", "", words).split())


@lru_cache(maxsize=4096)
def _extract_words(name: str) -> str:
    """Return `name` without case, accents, symbols or units: <PrevClose> (USD) is "prev close"."""
    name = re.sub(r"(?<=\S)\s*[(\[][^%]*[)\]]\s*$", "", name)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    unaccented = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", name))
    return " ".join(re.findall(r"[^\W_]+|%", normalize_name(unaccented)))
