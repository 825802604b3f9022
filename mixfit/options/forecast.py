"""Options of `forecast`, `backtest` and `option`."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any

from mixfit.errors import MixfitError, OptionError
from mixfit.limits import DEFAULT_LEVELS, DEFAULT_REFIT, DEFAULT_WINDOW
from mixfit.options.parsers import (
    Parser,
    make_list_parser,
    parse_confidence_level,
    parse_count,
    parse_flag,
    parse_number,
    parse_number_or_percentage,
    parse_seed,
)
from mixfit.options.record import OptionRecord
from mixfit.options.scenarios import ScenarioOptions

MAX_QUERY_COUNT = 100  # of horizons, and of price thresholds

HorizonOption = int | str  # a number of periods, or a length of time such as "30d"
DriftOption = float | str | None  # an annual rate, "fitted", or None for accrued interest only


def parse_horizon(value: Any) -> HorizonOption:
    if isinstance(value, str) and re.fullmatch(r"[1-9][0-9]{0,8} ?[a-zA-Z]+", value.strip()):
        return value.strip()
    try:
        return parse_count(value)
    except ValueError:
        raise ValueError(
            "expected a whole number of periods >= 1, or a length of time such as 30d."
        ) from None


def _make_nonempty_list_parser[T](parse_item: Parser[T]) -> Parser[tuple[T, ...]]:
    parse_list = make_list_parser(parse_item)

    def parse_nonempty_list(value: Any) -> tuple[T, ...]:
        if not (items := parse_list(value)):
            raise ValueError("expected at least one value.")
        return items

    return parse_nonempty_list


def parse_horizons(value: Any) -> tuple[HorizonOption, ...]:
    horizons = _make_nonempty_list_parser(parse_horizon)(value)
    if len(horizons) > MAX_QUERY_COUNT:
        raise ValueError(f"expected 1 to {MAX_QUERY_COUNT} horizons.")
    return horizons


def _parse_position(value: Any) -> float:
    if (amount := parse_number(value)) == 0:
        raise ValueError("expected an amount other than zero, negative for a short position.")
    return amount


def parse_drift(value: Any) -> DriftOption:
    if isinstance(value, str) and value == "fitted":
        return value
    try:
        return parse_number_or_percentage(value)
    except ValueError:
        raise ValueError("expected an annual rate, such as 0.05 or 5%, or fitted.") from None


_parse_levels = _make_nonempty_list_parser(parse_confidence_level)
_parse_prices = make_list_parser(parse_number)


@dataclass(frozen=True, kw_only=True)
class EstimationWindowOptions(OptionRecord):
    """The history that the default forecaster is fitted to. None inherits a piped forecast's."""

    window: Annotated[int | None, parse_count] = None
    close_only: Annotated[bool, parse_flag] = False

    @property
    def value_count(self) -> int:
        """The number of most recent values that a forecast from a table uses."""
        return self.window or DEFAULT_WINDOW

    def check_unset(self) -> None:
        """Raise if an option is set, because a fitted model does not use these options."""
        if self.window is None and not self.close_only:
            return
        parameter = "close_only" if self.window is None else "window"
        option = "`--close-only`" if self.window is None else "`--window`"
        raise MixfitError(
            f"{option} is for the default forecaster, and a given model is used as it is. "
            "Pass the table itself, or fit the model with `--last`.",
            parameter=parameter,
        )


@dataclass(frozen=True, kw_only=True)
class RiskOptions(OptionRecord):
    """What `forecast` and `backtest` have in common."""

    horizons: Annotated[tuple[HorizonOption, ...], parse_horizons, "horizon"] = (1,)
    levels: Annotated[tuple[float, ...], _parse_levels, "level"] = DEFAULT_LEVELS
    position: Annotated[float | None, _parse_position] = None
    estimation: EstimationWindowOptions = field(default_factory=EstimationWindowOptions)

    @property
    def side(self) -> int:
        """1 for a long position, and -1 for a short position."""
        return -1 if self.position and self.position < 0 else 1


@dataclass(frozen=True, kw_only=True)
class ForecastOptions(RiskOptions):
    drift: Annotated[DriftOption, parse_drift] = None
    above: Annotated[tuple[float, ...], _parse_prices] = ()
    below: Annotated[tuple[float, ...], _parse_prices] = ()
    touch: Annotated[tuple[float, ...], _parse_prices] = ()
    scenarios: ScenarioOptions = field(default_factory=ScenarioOptions)
    seed: Annotated[int, parse_seed] = 0

    def validate_combination(self) -> None:
        check_threshold_count(len(self.prices), "`--above`, `--below` and `--touch`")

    @property
    def prices(self) -> tuple[float, ...]:
        """Every price threshold whose probability is requested."""
        return (*self.above, *self.below, *self.touch)


@dataclass(frozen=True, kw_only=True)
class BacktestOptions(RiskOptions):
    refit: Annotated[int, parse_count] = DEFAULT_REFIT


def check_threshold_count(count: int, option_names: str) -> None:
    """Raise if `count`, the number of prices that `option_names` list, exceeds the limit."""
    if count > MAX_QUERY_COUNT:
        message = f"{option_names} list {count:,} prices; the limit is {MAX_QUERY_COUNT}."
        raise OptionError(message, parameter="above")
