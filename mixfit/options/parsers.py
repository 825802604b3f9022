"""Parsers of option values, shared by both front ends.

A parser takes command-line text or a Python value, and returns the validated value. It raises
ValueError with a description of the expected value; `record.py` adds the name of the option.
"""

import math
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta
from typing import Any

from mixfit.errors import MixfitError, get_option_name
from mixfit.limits import MAX_ABSOLUTE_VALUE

type Parser[T] = Callable[[Any], T]

MAX_SEED = 2**32 - 1
_DURATION_UNITS = frozendict(s="seconds", m="minutes", h="hours", d="days", w="weeks")


class Percentage(float):
    """A fraction that was written with a percent sign, and so cannot be in the wrong unit."""


def parse_flag(value: Any) -> bool:
    if isinstance(value, str) or value not in (True, False):
        raise ValueError("expected True or False.")
    return bool(value)


def parse_text(value: Any) -> str:
    """Accept text, or an integer such as the number of a column."""
    if isinstance(value, bool) or not (isinstance(value, str) or hasattr(value, "__index__")):
        raise ValueError("expected text.")
    return str(value)


def parse_path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("expected a file name that is not empty.")
    return os.fspath(value)


def parse_date(value: Any) -> str:
    """Return ISO 8601 text for a date object. The data layer parses the text."""
    return value.isoformat() if isinstance(value, date) else str(value)


def make_choice_parser(choices: tuple[str, ...]) -> Parser[str]:
    def parse_choice(value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise ValueError(f"expected one of {', '.join(choices)}.")
        return value

    return parse_choice


def make_integer_parser(minimum: int, maximum: int | None = None) -> Parser[int]:
    expected = f">= {minimum:,}" if maximum is None else f"from {minimum:,} to {maximum:,}"

    def parse_integer(value: Any) -> int:
        try:
            number = int(value) if isinstance(value, str) else operator.index(value)
        except TypeError, ValueError:
            number = None
        if number is None or isinstance(value, bool) or number < minimum:
            raise ValueError(f"expected an integer {expected}.")
        if maximum is not None and number > maximum:
            raise ValueError(f"expected an integer {expected}.")
        return number

    return parse_integer


parse_count = make_integer_parser(1)
parse_seed = make_integer_parser(0, MAX_SEED)


def parse_number(value: Any) -> float:
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        raise ValueError("expected a number.") from None
    if isinstance(value, bool) or not abs(number) < MAX_ABSOLUTE_VALUE:
        raise ValueError(f"expected a finite number below {MAX_ABSOLUTE_VALUE:g} in magnitude.")
    return number


def parse_positive(value: Any) -> float:
    if (number := parse_number(value)) <= 0:
        raise ValueError("expected a number > 0.")
    return number


def parse_nonnegative(value: Any) -> float:
    if (number := parse_number(value)) < 0:
        raise ValueError("expected a number >= 0.")
    return number


def parse_number_or_percentage(value: Any) -> float:
    """Accept 0.05 or "5%"."""
    if isinstance(value, Percentage):
        return value
    if isinstance(value, str) and value.strip().endswith("%"):
        percent = parse_number(value.strip().removesuffix("%"))
        # Shifting the decimal exponent gives the double nearest to 0.975 for "97.5%".
        mantissa, _, exponent = f"{percent:.14e}".partition("e")
        return Percentage(f"{mantissa}e{int(exponent) - 2}")
    return parse_number(value)


def describe_expected_fraction(number: float) -> str:
    return f"expected a fraction. For {number:g}%, pass {number / 100:g} or {number:g}%."


def make_fraction_parser(limit: float) -> Parser[float]:
    """Return a parser that refuses a bare number of magnitude >= `limit` as a percentage."""

    def parse_fraction(value: Any) -> float:
        number = parse_number_or_percentage(value)
        if abs(number) >= limit and not isinstance(number, Percentage):
            raise ValueError(describe_expected_fraction(number))
        return number

    return parse_fraction


parse_fraction = make_fraction_parser(1.0)


def check_fraction(value: float, keyword: str) -> None:
    """Apply `parse_fraction` to an option whose unit is known only once the data is read."""
    try:
        parse_fraction(value)
    except ValueError as error:
        message = f"Invalid `{get_option_name(keyword)} {value:g}`: {error}"
        raise MixfitError(message, parameter=keyword) from None


def parse_probability(value: Any) -> float:
    number = parse_number_or_percentage(value)
    if 1 < number < 100 and not isinstance(number, Percentage):
        raise ValueError(describe_expected_fraction(number))
    if not 0 < number < 1:
        raise ValueError("expected a probability above 0 and below 1.")
    return float(number)


def parse_confidence_level(value: Any) -> float:
    if (level := parse_probability(value)) < 0.5:
        raise ValueError(
            "expected a confidence level from 0.5 to below 1. "
            f"For the worst {100 * level:g}%, pass {1 - level:g}."
        )
    return level


def parse_duration(value: Any) -> timedelta:
    if match := re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]+)?) ?([smhdw])", str(value).lower()):
        return timedelta(**{_DURATION_UNITS[match[2]]: float(match[1])})
    raise ValueError("expected a length of time such as 90m, 36h, 4d or 2w.")


def to_tuple(value: Any) -> tuple[Any, ...]:
    """Return the items of an iterable, a scalar as one item, or no items for None."""
    is_scalar = isinstance(value, str) or getattr(value, "ndim", None) == 0
    if isinstance(value, Iterable) and not is_scalar:
        return tuple(value)
    return () if value is None else (value,)


def make_repeatable_parser[T](parse_item: Parser[T]) -> Parser[tuple[T, ...]]:
    """Return a parser of one value or several. A comma is part of a value."""
    return lambda value: tuple(map(parse_item, to_tuple(value)))


def make_list_parser[T](parse_item: Parser[T]) -> Parser[tuple[T, ...]]:
    """Return a parser of one value or several, in which text is also split at commas."""

    def parse_list(value: Any) -> tuple[T, ...]:
        return tuple(parse_item(item) for part in to_tuple(value) for item in _split_commas(part))

    return parse_list


def _split_commas(value: Any) -> list[Any]:
    if not isinstance(value, str):
        return [value]
    if re.search(r"[0-9],0[0-9][0-9]", value):
        raise ValueError("commas separate the numbers of a list, so omit thousands separators.")
    return value.split(",")


def parse_conditions(value: Any) -> tuple[str, ...]:
    """Accept "COLUMN=VALUE", several of them, or a mapping from columns to values."""
    if isinstance(value, Mapping):
        return tuple(f"{column}={label}" for column, label in value.items())
    return tuple(map(parse_text, to_tuple(value)))


def split_named_values(value: Any) -> list[tuple[str, Any]]:
    """Return the (name, value) pairs of "A=1,B=2", of a mapping, or of a pandas Series."""
    if not isinstance(value, str):
        if not hasattr(value, "items"):
            raise ValueError('expected a number for each series by name, as in {"A": 5000}.')
        return [(str(name), item) for name, item in value.items()]
    pairs = []
    for part in value.split(","):
        name, _, item = part.rpartition("=")
        if not name.strip():
            raise ValueError(f"expected NAME=NUMBER, not {part!r}. Omit thousands separators.")
        pairs.append((name.strip(), item.strip()))
    return pairs


def make_named_numbers_parser(parse_item: Parser[float]) -> Parser[dict[str, float]]:
    """Return a parser of numbers by series name. The numbers of a repeated name are summed."""

    def parse_named_numbers(value: Any) -> dict[str, float]:
        numbers: dict[str, list[float]] = {}
        for name, item in split_named_values(value):
            try:
                numbers.setdefault(name, []).append(parse_item(item))
            except ValueError as error:
                raise ValueError(f"{name} is {item}; {error}") from None
        return {name: math.fsum(items) for name, items in numbers.items()}

    return parse_named_numbers
