"""Stress scenarios of a book: `--replay` and `--shock`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Any

from mixfit.errors import OptionError, get_option_name
from mixfit.options.parsers import (
    Percentage,
    parse_date,
    parse_number_or_percentage,
    split_named_values,
    to_tuple,
)
from mixfit.options.record import OptionRecord

MAX_SCENARIO_COUNT = 100  # of each kind

_TIMESTAMP_PATTERN = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?"
_PERIOD_PATTERN = rf"(?:(.+?) *= *)?({_TIMESTAMP_PATTERN}) *: *({_TIMESTAMP_PATTERN})"


@dataclass(frozen=True, kw_only=True)
class ReplayPeriod:
    """The period from the close of `start` to that of `end`, both in ISO 8601."""

    name: str
    start: str
    end: str

    def __str__(self) -> str:
        return f"{self.start}:{self.end}"


@dataclass(frozen=True, kw_only=True)
class Shock:
    """Simultaneous `moves` by series name: simple returns, or differences."""

    name: str
    moves: tuple[tuple[str, float], ...]

    def __str__(self) -> str:
        return self.name


def _is_date_pair(value: Any) -> bool:
    return (
        isinstance(value, tuple | list)
        and len(value) == 2
        and all(
            isinstance(item, date) or re.fullmatch(_TIMESTAMP_PATTERN, str(item)) for item in value
        )
    )


def _parse_period(value: Any) -> ReplayPeriod:
    if isinstance(value, ReplayPeriod):
        return value
    if _is_date_pair(value):
        value = ":".join(parse_date(item)[:19].removesuffix("T00:00:00") for item in value)
    if not (match := re.fullmatch(_PERIOD_PATTERN, str(value).strip())):
        raise ValueError("expected the dates of two closes, as in 2020-02-19:2020-03-23.")
    name, start, end = match.groups()
    try:
        is_ordered = datetime.fromisoformat(start) < datetime.fromisoformat(end)
    except ValueError as error:
        raise ValueError(f"expected two valid dates, but {error}.") from None
    if not is_ordered:
        raise ValueError(f"expected the start, {start}, before the end, {end}.")
    return ReplayPeriod(name=name or f"{start}:{end}", start=start, end=end)


def _parse_shock(value: Any) -> Shock:
    if isinstance(value, Shock):
        return value
    try:
        pairs = split_named_values(value)
        moves = tuple((name, parse_number_or_percentage(item)) for name, item in pairs)
    except ValueError:
        moves = ()
    if not moves:
        raise ValueError("expected the moves of one or more series, as in SPY=-10%,BTC=-30%.")
    if len({name for name, _ in moves}) < len(moves):
        raise ValueError("expected each series once. For another scenario, repeat the option.")
    for name, move in moves:
        if isinstance(move, Percentage) and move <= -1:
            raise ValueError(f"expected a move above -100% for {name}.")
    return Shock(name=",".join(f"{name}={item}" for name, item in pairs), moves=moves)


def _check_count[T](scenarios: tuple[T, ...]) -> tuple[T, ...]:
    if len(scenarios) > MAX_SCENARIO_COUNT:
        raise ValueError(f"expected at most {MAX_SCENARIO_COUNT} scenarios.")
    return tuple(dict.fromkeys(scenarios))


def _parse_replays(value: Any) -> tuple[ReplayPeriod, ...]:
    if isinstance(value, Mapping):
        items = [f"{name}={_parse_period(period)}" for name, period in value.items()]
    else:
        items = [value] if _is_date_pair(value) else list(to_tuple(value))
    return _check_count(tuple(map(_parse_period, items)))


def _parse_shocks(value: Any) -> tuple[Shock, ...]:
    items = (value,) if hasattr(value, "items") else to_tuple(value)
    return _check_count(tuple(map(_parse_shock, items)))


@dataclass(frozen=True, kw_only=True)
class ScenarioOptions(OptionRecord):
    """The scenarios that were requested. Each period and each shock is one scenario."""

    replays: Annotated[tuple[ReplayPeriod, ...], _parse_replays, "replay"] = ()
    shocks: Annotated[tuple[Shock, ...], _parse_shocks, "shock"] = ()

    def check_unset(self) -> None:
        """Raise if a scenario was requested of a forecast that has no book."""
        for keyword, scenarios in self.iter_keywords():
            if scenarios:
                raise OptionError(
                    f"`{get_option_name(keyword)}` applies to positions. Give them with `--book`, "
                    "as in SPY=10000 for one series.",
                    parameter=keyword,
                )
