"""Parse formatted numbers, and infer the decimal mark of a file."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from mixfit.arrays import BoolArray, FloatArray
from mixfit.options.table import DECIMAL_MARKS
from mixfit.readers.cells.arrow_arrays import convert_primitive_array
from mixfit.readers.cells.shapes import ShapeGroup, TextCells, get_shape, group_by_shape

# The markers that pyarrow converts to nulls. `is_missing_marker` accepts these and more.
NULL_MARKERS = ("", ".", "-", "null", "NULL", "NA", "N/A", "n/a", "NaN", "nan", "None", "#N/A")
_MISSING_PATTERN = re.compile(
    r"[-.?*:_\u2013\u2014\u2026]*|#(?!9)\S*|#n/a .*|n[./]? ?[adc]\.?|-?nan|nat|null|nil|none"
    r"|<na>|\\n|missing|no data|holiday|bank holiday|closed|k\.a\.|err:9+",
    re.IGNORECASE,
)

_CURRENCY_SYMBOLS = "$¢£¤¥฿\u20a0-\u20c0￥￡＄元円원"  # noqa: RUF001
_CURRENCY_CODES = (
    "USDT?|USDC|EUR|GB[PXp]|JPY|CHF|[ACHNST][ADGKUWZ]D|CN[HY]|RMB|INR|BRL|MXN|ZAR|[DNS][EKO]K|PLN"
    "|CZK|HUF|RON|RUB|TRY|TL|KRW|IDR|THB|ILS|BTC|ETH|[Kk]r\\.?|zł|Kč|Ft|Fr\\.|Rs\\.?|Rp|lei|руб\\.?"  # noqa: RUF001
)
_CURRENCY = rf"(?:[A-Z]{{0,3}}[{_CURRENCY_SYMBOLS}]|{_CURRENCY_CODES})"
_SIGN = r"[-+\u2212\u2013]"
_SUFFIX_EXPONENTS = {"k": 3, "K": 3, "M": 6, "B": 9, "T": 12}


class ParsedNumbers(NamedTuple):
    """A column of numbers."""

    values: FloatArray  # NaN where the cell is not a number
    is_missing: BoolArray  # the cell is empty or a missing-value marker


def parse_numbers(cells: TextCells, decimal: str) -> ParsedNumbers:
    """Parse numbers that may have a currency, digit grouping, parentheses or a suffix.

    Parameters
    ----------
    cells : ndarray of bytes, shape (n,)
        UTF-8 text, as from `encode_cells`.
    decimal : {".", ","}
        The decimal mark, as from `infer_decimal_mark`.

    Returns
    -------
    ParsedNumbers
        Arrays of shape (n,). "4.25%" is 4.25, "(5)" is -5, and "1.5M" is 1,500,000.
    """
    values = np.full(cells.size, np.nan)
    is_missing = np.zeros(cells.size, bool)
    for group in group_by_shape(cells):
        if match := _compile_number_pattern(decimal).fullmatch(group.shape):
            values[group.indices] = _parse_shape_group(group, match, decimal)
        else:
            is_missing[group.indices] = is_missing_marker(group.shape)
    return ParsedNumbers(values=values, is_missing=is_missing)


def is_missing_marker(text: str) -> bool:
    """Return whether `text` states that there is no value, as opposed to being unparsable."""
    return _MISSING_PATTERN.fullmatch(get_shape(text.strip())) is not None


def has_fraction(text: str) -> bool:
    """Return whether `text`, which need not be a number, has a decimal mark between digits."""
    return re.search(r"\d[.,]\d", text) is not None


def is_plain_number(text: str, decimal: str) -> bool:
    """Return whether `text` has only characters that pyarrow's float conversion accepts."""
    return text in NULL_MARKERS or not text.strip(f"0123456789eE+-{decimal}")


def find_valid_decimal_marks(text: str) -> list[str]:
    """Return the decimal marks under which `text` is a number: both for "1,234" and for "12"."""
    shape = get_shape(text)
    # These cases spare a run on an ordinary file from compiling the two full patterns.
    if re.search("9[-/:]9", shape):
        return []
    if re.fullmatch("-?9+", shape):
        return list(DECIMAL_MARKS)
    if re.fullmatch(r"-?9+\.9+", shape) and not shape.endswith(".999"):
        return ["."]
    return [
        mark
        for mark in DECIMAL_MARKS
        if (match := _compile_number_pattern(mark).fullmatch(shape))
        and not (match["separator"] and text[match.start("body")] == "0")
    ]


def infer_decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark that parses more of `texts`, or None for a tie."""
    valid_marks = [find_valid_decimal_marks(text) for text in texts if "." in text or "," in text]
    point_count = valid_marks.count(["."])
    comma_count = valid_marks.count([","])
    if point_count == comma_count:
        return None
    return "." if point_count > comma_count else ","


def find_ambiguous_number(texts: Sequence[str]) -> str | None:
    """Return the first of `texts`, such as "1.234", whose value depends on the decimal mark."""
    for text in texts:
        if ("." in text or "," in text) and find_valid_decimal_marks(text) == list(DECIMAL_MARKS):
            return text
    return None


@cache
def _compile_number_pattern(decimal: str) -> re.Pattern[str]:
    """Return the pattern that the shape of a number matches under the mark `decimal`."""
    point = re.escape(decimal)
    thousands_mark = "," if decimal == "." else "."
    # Groups have three digits, except that Indian grouping has two before the last group.
    grouped = (
        rf"9{{1,3}}(?P<separator>[{thousands_mark}'\u2019\s])"
        r"(?:99(?P=separator))*999(?:(?P=separator)999)*"
    )
    return re.compile(
        rf"""\s*'?(?:{_CURRENCY}\s*)?(?P<bracket>\()?
        (?:(?P<sign>{_SIGN})\s*)?(?:{_CURRENCY}\s*(?P<inner_sign>{_SIGN})?)?
        (?P<body>(?:(?:{grouped}|9+)(?:{point}9*)?|{point}9+)(?:[eE][-+]?9+)?)
        (?P<suffix>[kKMBT])?(?P<trailing_sign>-)?\s*(?:{_CURRENCY}|%|p)?(?(bracket)\))\s*""",
        re.VERBOSE,
    )


def _parse_shape_group(group: ShapeGroup, match: re.Match[str], decimal: str) -> FloatArray:
    body = group.extract_bytes(match, "body")
    plain_indices = [
        index for index, byte in enumerate(match["body"].encode()) if chr(byte) in f"9eE+-{decimal}"
    ]
    values = _parse_plain_numbers(body[:, plain_indices], decimal)
    with np.errstate(over="ignore"):
        values *= 10.0 ** _SUFFIX_EXPONENTS.get(match["suffix"], 0)
    if match["separator"]:
        values[body[:, 0] == ord("0")] = np.nan  # 0,123 is not 123
    signs = match.group("bracket", "sign", "inner_sign", "trailing_sign")
    return -values if any(sign not in (None, "+") for sign in signs) else values


def _parse_plain_numbers(characters: NDArray[np.uint8], decimal: str) -> FloatArray:
    """Convert each row of `characters` with pyarrow, which is exact and releases the GIL."""
    cell_count, width = characters.shape
    lines = np.full((cell_count, width + 1), ord("\n"), np.uint8)
    lines[:, :width] = characters
    table = arrow_csv.read_csv(
        pa.py_buffer(lines),
        arrow_csv.ReadOptions(column_names=["value"], use_threads=False),
        arrow_csv.ParseOptions(delimiter="\t"),
        arrow_csv.ConvertOptions(column_types={"value": pa.float64()}, decimal_point=decimal),
    )
    chunks = table["value"].chunks
    return np.concatenate([convert_primitive_array(chunk, "float64", np.nan) for chunk in chunks])
