"""Options of `implied`."""

from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple, override

from mixfit.options.forecast import check_threshold_count
from mixfit.options.parsers import (
    Percentage,
    make_choice_parser,
    make_integer_parser,
    make_list_parser,
    parse_fraction,
    parse_number_or_percentage,
    parse_path,
    parse_positive,
    parse_text,
)
from mixfit.options.record import OptionRecord

MAX_IMPLIED_K = 10
EXERCISE_STYLES = ("european", "american")


@dataclass(frozen=True)
class PriceHistoryInput:
    """The value of `--prices`: a list of one path, a table in memory, or an earlier result."""

    sources: Any

    @override
    def __str__(self) -> str:
        return Path(self.sources[0]).name if isinstance(self.sources, list) else "in memory"


class PriceThreshold(NamedTuple):
    """A price of `--above` or `--below`, or a change from the current price."""

    kind: str
    value: float
    is_change: bool


def _parse_timestamp(value: Any) -> str:
    """Return ISO 8601 text without a zone. Midnight stands for the whole day."""
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    try:
        timestamp = datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        raise ValueError("expected a date such as 2025-03-21, or 2025-03-21T16:00.") from None
    return timestamp.isoformat().removesuffix("T00:00:00")


def _parse_threshold(value: Any) -> float:
    number = parse_number_or_percentage(value)
    if not isinstance(number, Percentage):
        is_valid = number > 0
    else:
        is_valid = number > -1 and str(value).strip().startswith(("+", "-"))
    if not is_valid:
        raise ValueError("expected a price > 0, or a change with its sign, such as -10% or +5%.")
    return number


def _parse_price_history(value: Any) -> PriceHistoryInput:
    return value if isinstance(value, PriceHistoryInput) else PriceHistoryInput([parse_path(value)])


@dataclass(frozen=True, kw_only=True)
class ImpliedOptions(OptionRecord):
    """None takes the value from the chain."""

    expiries: Annotated[tuple[str, ...], make_list_parser(_parse_timestamp), "expiry"] = ()
    quote_date: Annotated[str | None, _parse_timestamp, "date"] = None
    spot: Annotated[float | None, parse_positive] = None
    rate: Annotated[float | None, parse_fraction] = None
    forward: Annotated[float | None, parse_positive] = None
    k: Annotated[int | None, make_integer_parser(1, MAX_IMPLIED_K)] = None
    root: Annotated[str | None, parse_text] = None
    exercise: Annotated[str | None, make_choice_parser(EXERCISE_STYLES)] = None
    above: Annotated[tuple[float, ...], make_list_parser(_parse_threshold)] = ()
    below: Annotated[tuple[float, ...], make_list_parser(_parse_threshold)] = ()
    prices: Annotated[PriceHistoryInput | None, _parse_price_history] = None

    @override
    def validate_combination(self) -> None:
        check_threshold_count(len(self.thresholds), "`--above` and `--below`")

    @property
    def thresholds(self) -> list[PriceThreshold]:
        return [
            PriceThreshold(kind=kind, value=float(value), is_change=isinstance(value, Percentage))
            for kind, values in (("above", self.above), ("below", self.below))
            for value in values
        ]
