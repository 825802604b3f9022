"""Classify the headings of a position file by their words."""

import re
import unicodedata
from enum import StrEnum, auto
from functools import lru_cache
from typing import NamedTuple

from mixfit.data.currency_codes import find_currency, parse_currency_code

MAX_HEADING_LENGTH = 80  # a longer cell is a sentence


class ColumnRole(StrEnum):
    """What a column of a position file holds."""

    SYMBOL = auto()  # a ticker, or a code such as an ISIN
    NAME = auto()
    VALUE = auto()
    QUANTITY = auto()
    WEIGHT = auto()
    AMOUNT = auto()  # money, unless the table suggests a quantity
    SIZE = auto()  # money or a quantity
    PRICE = auto()
    MULTIPLIER = auto()
    CURRENCY = auto()
    VALUE_CURRENCY = auto()
    SIDE = auto()
    ACTION = auto()
    ASSET_CLASS = auto()
    ACCOUNT = auto()
    SNAPSHOT_DATE = auto()
    DATE = auto()
    LOT = auto()  # the number or the acquisition date of a tax lot
    CONTRACT_TERM = auto()  # a strike, an expiry, a maturity or a coupon
    TRANSACTION = auto()  # occurs only in a list of trades
    OTHER = auto()  # known, and not needed: a cost, a gain, an underlying
    UNKNOWN = auto()


class PositionHeading(NamedTuple):
    """A classified heading. Among those of one `role`, the lowest `rank` is preferred."""

    text: str
    role: ColumnRole
    rank: int = 0
    words: str = ""  # normalized and translated
    scale: float = 1.0  # 1,000 for "in thousands", and 0.01 for a percentage

    def find_currency(self, likely_codes: tuple[str | None, ...]) -> str | None:
        """Return the currency that the heading names, as in "Value in EUR"."""
        codes = filter(None, map(parse_currency_code, _split_words(self.text)))
        return find_currency(self.text, likely_codes) or next(codes, None)


# Abbreviations and other languages, by the English words that replace them.
_SYNONYMS = {
    "market": "mkt mrkt marche mercado mercato markt",
    "value": "val values valuation wert waarde valeur valor valore varde vaerdi verdi wartosc arvo",
    "market value": "mv mktval mktvalue marketvalue marktwert kurswert marktwaarde marknadsvarde "
    "markedsverdi markedsvaerdi valorisation controvalore depotwert positionswert gesamtwert "
    "市值 最新市值 評価額 時価評価額 평가금액",
    "current": "cur curr present aktuell aktueller huidige actuel actuelle actual atual",
    "local": "lokale lokaler locale",
    "quantity": "qty qnty quantities stuck stueck stucke stuckzahl stk anzahl menge bestand "
    "nominale aantal antal antall quantite qte cantidad quantidade qtd quantita ilosc liczba "
    "titulos volym coins "
    "数量 持仓数量 持有数量 股数 保有数量 保有株数 株数 수량 보유수량",
    "shares": "share shs",
    "price": "px prc ltp cmp kurs koers slotkoers schlusskurs cours prix precio preco prezzo preis "
    "现价 現在値 현재가",
    "cost": "einstand einstandswert einstandskurs kaufwert kaufkurs kaufpreis achat revient compra "
    "carico aankoop gav anskaffningsvarde wac",
    "weight": "weights weighting wt wgt allocation gewicht gewichtung weging poids "
    "ponderation peso",
    "percent": "pct percentage",
    "market currency": "marktwahrung marktvaluta",
    "asset class": "anlageklasse beleggingscategorie",
    "type": "typ",
    "coupon": "cpn kupon cupon cedola",
    "maturity": "falligkeit faelligkeit echeance vencimiento scadenza",
    "currency": "ccy crncy wahrung waehrung valuta devise moneda divisa moeda 通貨 币种",
    "symbol": "symbols sym symbool symbole simbolo ticker tickers tkr epic ric tradingsymbol "
    "stockticker emittententicker kortnamn 代码 证券代码 コード 銘柄コード 종목코드",
    "name": "names naam nom nombre nome namn navn bezeichnung wertpapier libelle produkt producto "
    "produit prodotto titre 名称 证券名称 銘柄 銘柄名 종목명",
    "date": "datum fecha",
    "amount": "amounts amt betrag bedrag montant importe",
    "account": "acct konto depot compte",
    "position": "positions pos",
    "holding": "holdings",
}
_TRANSLATIONS = frozendict(
    (synonym, words)
    for words, synonyms in _SYNONYMS.items()
    for synonym in unicodedata.normalize("NFKC", synonyms).split()
)
_SCALES = frozendict(
    {"000": 1e3, "000s": 1e3, "k": 1e3, "thousands": 1e3, "bps": 1e-4, "bp": 1e-4}
    | dict.fromkeys(["m", "mm", "mn", "mio", "million", "millions"], 1e6)
)
_FILLER_WORDS = frozenset(["in", "of", "the", "de", "di", "du", "en", "s", *_SCALES])
# With one of these words, a value or a quantity is not that of the position today.
_OTHER_MEASURES = (
    "costs?|basis|paid|gains?|loss|change|chg|chng|pl|pnl|p l|profit|(un)?reali[sz]ed"
    "|day|days|today|daily|prior|previous|prev|book|invested|purchase|buy|entry|average|avg"
    "|income|dividends?|accrued|yield|margin|pledged|outstanding|target|initial|opening|start|starting"
    "|beginning|fees?|commissions?|cap|returns?|high|low|underlying|lent|borrowed|discrepant|term"
    "|period|rate|ratio|delta|extrinsic|intrinsic|benchmark|tax|loan|collateral|field|original"
)
# The first pattern that matches all the words decides. The order within a role is its rank.
_RULES = (
    (ColumnRole.OTHER, r"(.* )?exp ratio( .*)?"),
    (ColumnRole.CONTRACT_TERM, r"(.* )?(strike|expiry|expiration|exp|maturity)( .*)?|put call"),
    (ColumnRole.CONTRACT_TERM, r"coupon( rate)?( percent)?"),
    (
        ColumnRole.TRANSACTION,
        r"(.* )?(proceeds|(net|principal|gross) amount|settle(ment)? date|(order|trade) id"
        r"|(trans|transaction) (code|date|id)|run date|activity date|xfer)( .*)?",
    ),
    (ColumnRole.ACTION, r"action|activity( type)?|(transaction|trade|order)( type)?|buy sell"),
    (
        ColumnRole.LOT,
        r"(tax )?lots?( (id|number|no|date))?|(date )?(acquired|opened|purchased|bought)"
        r"|(purchase|acquisition|open|trade|buy|entry) (date|time|date time)|date purchase"
        r"|open|kaufdatum",
    ),
    (
        ColumnRole.SNAPSHOT_DATE,
        r"(as|as at|asof|snapshot|cob|stichtag)( date)?"
        r"|(report|reporting|position|holding|statement|business|value|effective) date",
    ),
    (ColumnRole.DATE, r"date( time)?|timestamp|time|day"),
    (ColumnRole.OTHER, rf"(.* )?({_OTHER_MEASURES})( .*)?"),
    (ColumnRole.CURRENCY, r"(market|local|price|trading|quote|instrument|listing) currency"),
    (ColumnRole.CURRENCY, r"(market|last|current) price currency"),
    (ColumnRole.CURRENCY, r"currency( (code|primary))?|current|(position|asset) currency"),
    (ColumnRole.VALUE_CURRENCY, r"((market )?value|base|account|reporting|fund) currency"),
    (ColumnRole.WEIGHT, r"(.* )?weight( .*)?"),
    (
        ColumnRole.WEIGHT,
        r"(?=.*percent)"
        r"(percent|account|portfolio|net|assets|nav|fund|total|market|value|holding| )+",
    ),
    (ColumnRole.OTHER, r".*percent.*"),
    (ColumnRole.PRICE, r"(.* )?(last|current|mark|market|clos(e|ing)|latest) price( .*)?"),
    (ColumnRole.PRICE, r"last|close|closing|mark|nav|quote|value (per )?(shares|unit)|unit value"),
    (ColumnRole.PRICE, r"(.* )?price( .*)?|bid|ask"),
    (ColumnRole.VALUE, r"(.* )?(market value|value market)( .*)?"),
    (ColumnRole.VALUE, r"(.* )?((current|position|holding|closing|ending) value|value current).*"),
    (ColumnRole.QUANTITY, r"(.* )?(quantity|shares|units)( .*)?|contracts|nominal|par value"),
    (ColumnRole.VALUE, r"((total|net|base|local|dollar|account|currency) )*value( .*)?|worth"),
    (ColumnRole.VALUE, r"((net|market|base) )?exposure( .*)?|equity|money|dollars|"),
    (ColumnRole.VALUE, r"notional( .*)?"),
    (ColumnRole.AMOUNT, r"((net|total|base|local|dollar) )?amount( (held|base|local))?"),
    (ColumnRole.SIZE, r"((net|current|total) )?(position|holding|balance|size)( size)?|held|total"),
    (ColumnRole.MULTIPLIER, r"mult|(contract )?multiplier|contract size|point value"),
    (ColumnRole.SIDE, r"(position )?(side|direction)|long short|l|ls|b|(is )?short"),
    (ColumnRole.ASSET_CLASS, r"((asset|security|sec|instrument|product|investment) )(class|type)"),
    (ColumnRole.ASSET_CLASS, r"(asset )?category|class|sector"),
    (ColumnRole.ASSET_CLASS, r"(position )?type"),
    (ColumnRole.ACCOUNT, r"(client )?account( .*)?|portfolio( name)?|broker"),
    (ColumnRole.SYMBOL, r"(.* )?symbol( .*)?|series|coin|token|crypto"),
    (ColumnRole.SYMBOL, r"(.* )?(isin|cusip|sedol|wkn|figi|identifier)( .*)?|(\w+ )?(code|id)"),
    (ColumnRole.NAME, r"(financial )?instrument|asset|security|stock|scrip|contract|slice"),
    (ColumnRole.NAME, r"(.* )?(name|description)|product|company|investment|issuer"),
    (ColumnRole.NAME, r"fund"),
)
_COMPILED_RULES = tuple((role, re.compile(pattern)) for role, pattern in _RULES)


@lru_cache(maxsize=4096)
def classify_heading(text: str) -> PositionHeading:
    """Return the role of the heading `text`."""
    if len(text) > MAX_HEADING_LENGTH:
        return PositionHeading(text=text, role=ColumnRole.UNKNOWN)
    all_words = _split_words(text)
    kept = [
        _TRANSLATIONS.get(word, word)
        for word in all_words
        if word not in _FILLER_WORDS and not parse_currency_code(word)
    ]
    words = " ".join(kept)
    heading = PositionHeading(text=text, role=ColumnRole.UNKNOWN, words=words)
    if not words and not heading.find_currency(()):  # a currency alone heads a column of money
        return heading
    scale = next((_SCALES[word] for word in all_words if word in _SCALES), 1.0)
    if "percent" in kept:
        scale = 0.01
    for rank, (role, pattern) in enumerate(_COMPILED_RULES):
        if pattern.fullmatch(words):
            return heading._replace(role=role, rank=rank, scale=scale)
    return heading


def _split_words(text: str) -> list[str]:
    """Return the lowercase words of `text`, without accents, splitting camel case too."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
    decomposed = unicodedata.normalize("NFKD", text.replace("%", " percent ").casefold())
    letters = re.sub(r"[\u0300-\u036f]", "", decomposed).replace("æ", "ae")
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", letters))
