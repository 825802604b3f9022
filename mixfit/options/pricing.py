"""Options of `option`."""

from dataclasses import dataclass, field
from typing import Annotated, Any
lazy from decimal import Decimal

from mixfit.options.forecast import EstimationWindowOptions, HorizonOption, parse_horizons
from mixfit.options.parsers import make_list_parser, parse_fraction, parse_positive, parse_seed
from mixfit.options.record import OptionRecord

MAX_STRIKE_COUNT = 10_000
DEFAULT_RANGE_STEP_COUNT = 10


def _parse_strike_range(value: Any) -> list[float]:
    """Accept one strike, or "LOW:HIGH[:STEP]", which includes both ends."""
    if not (isinstance(value, str) and ":" in value):
        return [parse_positive(value)]
    # Decimal arithmetic gives 0.1:0.3:0.1 the strike 0.3 exactly.
    low, high, *steps = (Decimal(repr(parse_positive(part))) for part in value.split(":"))
    if len(steps) > 1 or high <= low:
        raise ValueError("expected a range LOW:HIGH:STEP with LOW below HIGH, such as 40:60:5.")
    step = steps[0] if steps else (high - low) / DEFAULT_RANGE_STEP_COUNT
    step_count = int((high - low) / step)
    if step_count >= MAX_STRIKE_COUNT:
        raise ValueError(f"expected at most {MAX_STRIKE_COUNT:,} strikes. Use a larger step.")
    return [float(low + index * step) for index in range(step_count + 1)]


def _parse_strikes(value: Any) -> tuple[float, ...]:
    strikes = (*(*items for items in make_list_parser(_parse_strike_range)(value)),)
    if not 0 < len(strikes) <= MAX_STRIKE_COUNT:
        raise ValueError(f"expected at least one value, and at most {MAX_STRIKE_COUNT:,}.")
    return strikes


@dataclass(frozen=True, kw_only=True)
class PricingOptions(OptionRecord):
    """A model from `implied` has its own terms, and takes only `strikes`."""

    strikes: Annotated[tuple[float, ...], _parse_strikes, "strike"]
    horizons: Annotated[tuple[HorizonOption, ...] | None, parse_horizons, "horizon"] = None
    rate: Annotated[float | None, parse_fraction] = None
    dividend_yield: Annotated[float | None, parse_fraction, "yield_"] = None
    spot: Annotated[float | None, parse_positive] = None
    periods_per_year: Annotated[float | None, parse_positive] = None
    estimation: EstimationWindowOptions = field(default_factory=EstimationWindowOptions)
    seed: Annotated[int | None, parse_seed] = None
