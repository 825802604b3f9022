"""Formatting of text and numbers for display. Numbers are rounded and never truncated."""

import math
import re
from collections.abc import Callable, Iterable

type NumberFormatter = Callable[[float], str]

# Control characters, bidirectional overrides and lone surrogates.
_UNSAFE_CHARACTERS = re.compile(
    r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
MAX_FIXED_POINT_VALUE = 1e13
MAX_FIXED_POINT_DECIMALS = 8
MIN_DISPLAYED_PROBABILITY = 1e-4
_PERIOD_NAMES: dict[float | None, str] = {
    1: "year",
    4: "quarter",
    12: "month",
    52: "week",
    252: "trading day",
    365: "calendar day",
}


def sanitize_text(text: str) -> str:
    """Replace the characters in `text` that could control a terminal or reorder its output."""
    return _UNSAFE_CHARACTERS.sub("?", text)


def sanitize_line(text: str) -> str:
    """Sanitize `text` and replace its newlines with spaces."""
    return sanitize_text(text).replace("\n", " ")


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`, as in "1,200 values"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def get_period_name(periods_per_year: float | None) -> str:
    """Return the singular name of one sampling period, such as "trading day" for 252 a year."""
    return _PERIOD_NAMES.get(periods_per_year, "period")


def format_periods(count: int, periods_per_year: float | None) -> str:
    """Format `count` sampling periods, as in "10 trading days"."""
    return format_count(count, get_period_name(periods_per_year))


def capitalize_first(text: str) -> str:
    """Uppercase the first character of `text`, leaving the others unchanged."""
    return text[:1].upper() + text[1:]


def make_formatter(spread: float, values: Iterable[float], digits: int = 4) -> NumberFormatter:
    """Return one formatter for all `values` that shows `digits` significant digits of `spread`."""
    max_magnitude = max(map(abs, values), default=0.0)
    spread = max(spread or max_magnitude, 1e-13 * max_magnitude) or 1.0
    last_digit_exponent = math.floor(math.log10(spread)) - digits + 1
    has_few_zeros = last_digit_exponent >= -MAX_FIXED_POINT_DECIMALS or max_magnitude >= 0.01
    if max_magnitude < MAX_FIXED_POINT_VALUE and has_few_zeros:
        return f"{{:z,.{max(0, -last_digit_exponent)}f}}".format
    first_digit_exponent = math.floor(math.log10(max(max_magnitude, spread)))
    return f"{{:z.{first_digit_exponent - last_digit_exponent}e}}".format


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` with at least `digits` significant digits."""
    return make_formatter(abs(value), [value], digits)(value)


def format_percent(fraction: float, decimals: int = 1) -> str:
    """Format `fraction` as a percentage, exceeding `decimals` if it would otherwise show as 0."""
    if 1e-8 < abs(fraction) < 10.0 ** -(decimals + 2):
        decimals = -1 - math.floor(math.log10(abs(fraction)))
    return f"{fraction:z,.{decimals}%}"


def format_amount(amount: float, scale: float | None = None) -> str:
    """Format `amount` with the precision that suits `scale`, by default its own magnitude."""
    scale = abs(amount) if scale is None else scale
    if 10 <= scale < 1_000:
        return f"{amount:z,.2f}"
    return make_formatter(scale, [amount])(amount)


def format_probability(probability: float) -> str:
    """Format `probability` as a percentage that never rounds to 0% or 100%."""
    if probability < MIN_DISPLAYED_PROBABILITY:
        return "under 0.01%"
    if probability > 1 - MIN_DISPLAYED_PROBABILITY:
        return "over 99.99%"
    return format_percent(probability, 1 if 0.01 < probability < 0.99 else 2)


def format_p_value(probability: float) -> str:
    """Format the p-value `probability` to three decimals."""
    return f"{probability:.3f}" if probability >= 0.001 else "<0.001"


def format_level(probability: float) -> str:
    """Format `probability` as an unrounded percentage, as in "97.5%"."""
    return f"{100 * probability:.10g}%"


def select_row_indices(row_count: int, max_rows: int = 20) -> list[int]:
    """Return all indices below `row_count`, or a subset if there are more than `max_rows`.

    The subset has the first rows, five geometrically spaced rows and the last two.
    """
    if row_count <= max_rows:
        return list(range(row_count))
    head_count = max_rows // 5
    middle = (round(head_count * (row_count / head_count) ** (i / 6)) - 1 for i in range(1, 6))
    return sorted({*range(head_count), *middle, row_count - 2, row_count - 1})
