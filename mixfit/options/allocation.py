"""Options of `allocate`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

from mixfit.errors import OptionError
from mixfit.limits import DEFAULT_RISK_AVERSION, OBJECTIVES
from mixfit.options.forecast import EstimationWindowOptions
from mixfit.options.parsers import (
    Percentage,
    describe_expected_fraction,
    make_choice_parser,
    make_fraction_parser,
    parse_confidence_level,
    parse_count,
    parse_nonnegative,
    parse_positive,
    split_named_values,
    to_tuple,
)
from mixfit.options.record import OptionRecord, make_invalid_value_error

MAX_ABSOLUTE_WEIGHT = 100.0
# A bare bound from this magnitude up is likelier a percentage than a multiple of the capital.
MIN_SUSPECT_WEIGHT = 3.0
MAX_RISK_AVERSION = 1e6
MAX_COST_BASIS_POINTS = 10_000


def parse_weight_bound(value: Any) -> float:
    bound = make_fraction_parser(MIN_SUSPECT_WEIGHT)(value)
    if abs(bound) > MAX_ABSOLUTE_WEIGHT:
        raise ValueError(f"expected a weight of at most {MAX_ABSOLUTE_WEIGHT:.0%} in magnitude.")
    return bound


class WeightRange(NamedTuple):
    """The bounds on one weight. None leaves that side to `min_weight` or `max_weight`."""

    lower: float | None
    upper: float | None


def parse_weight_range(value: Any) -> WeightRange:
    """Accept "MIN:MAX" or a pair. Either side may be empty or None."""
    sides = value.split(":") if isinstance(value, str) else to_tuple(value)
    if len(sides) != 2:
        raise ValueError("expected MIN:MAX, as in 0:10%.")
    lower, upper = (None if side in (None, "") else parse_weight_bound(side) for side in sides)
    if lower is not None and upper is not None and lower > upper:
        raise ValueError(f"expected a minimum of at most the maximum, {upper:g}.")
    return WeightRange(lower=lower, upper=upper)


def _parse_bounds(value: Any) -> dict[str, WeightRange]:
    try:
        pairs = split_named_values(value)
    except ValueError:
        raise ValueError("expected NAME=MIN:MAX for each series, as in A=0:10%,B=20%:.") from None
    bounds = {}
    for name, item in pairs:
        if name in bounds:
            raise ValueError(f"expected each series once, and {name} is repeated.")
        try:
            bounds[name] = parse_weight_range(item)
        except ValueError as error:
            raise ValueError(f"{name} is {item}; {error}") from None
    return bounds


@dataclass(frozen=True, kw_only=True)
class AllocationOptions(OptionRecord):
    objective: Annotated[str, make_choice_parser(OBJECTIVES)] = "es"
    level: Annotated[float, parse_confidence_level] = 0.975
    min_weight: Annotated[float, parse_weight_bound] = 0.0
    max_weight: Annotated[float, parse_weight_bound] = 1.0
    bounds: Annotated[Mapping[str, WeightRange] | None, _parse_bounds] = None
    risk_aversion: Annotated[float | None, parse_positive] = None
    # The pipeline loads these two, since either may be a file.
    expected_returns: Annotated[Mapping[str, float] | None, dict] = None  # annual
    current: Annotated[Mapping[str, float] | None, dict] = None  # empty for a position table
    cost: Annotated[float | None, parse_nonnegative] = None  # basis points of the amount traded
    rebalance: Annotated[int | None, parse_count] = None
    estimation: EstimationWindowOptions = field(default_factory=EstimationWindowOptions)

    def validate_combination(self) -> None:
        # Without short positions no weight exceeds 1, so a higher bound must be a percentage.
        ranges = (self.bounds or {}).values()
        if self.min_weight >= 0 and all((lower or 0) >= 0 for lower, _ in ranges):
            upper_bounds = [("bounds", upper) for _, upper in ranges]
            for keyword, upper in [("max_weight", self.max_weight), *upper_bounds]:
                if upper is not None and upper > 1 and not isinstance(upper, Percentage):
                    expectation = describe_expected_fraction(upper)
                    raise make_invalid_value_error(keyword, f"{upper:g}", expectation)
        if self.risk_aversion is not None:
            self._check_risk_aversion(self.risk_aversion)
        if self.cost is not None:
            self._check_cost(self.cost)
        if self.expected_returns is not None and self.objective == "variance":
            message = "`--expected-returns` has no effect on `--objective variance`. Omit it."
            raise OptionError(message, parameter="expected_returns")

    def _check_risk_aversion(self, risk_aversion: float) -> None:
        if self.objective != "utility":
            message = "`--risk-aversion` requires `--objective utility`."
            raise OptionError(message, parameter="risk_aversion")
        if risk_aversion >= MAX_RISK_AVERSION:
            expectation = f"expected a number below {MAX_RISK_AVERSION:g}."
            raise make_invalid_value_error("risk_aversion", risk_aversion, expectation)

    def _check_cost(self, cost: float) -> None:
        if self.current is None and not self.rebalance:
            raise OptionError("`--cost` requires `--current` or `--rebalance`.", parameter="cost")
        if cost > MAX_COST_BASIS_POINTS:
            expectation = f"expected 0 to {MAX_COST_BASIS_POINTS:,} basis points."
            raise make_invalid_value_error("cost", cost, expectation)
        if cost and self.objective == "risk-parity":
            message = "`--cost` has no effect on `--objective risk-parity`, which has one solution."
            raise OptionError(message, parameter="cost")

    @property
    def effective_risk_aversion(self) -> float:
        """`risk_aversion`, or its default."""
        return self.risk_aversion or DEFAULT_RISK_AVERSION

    @property
    def levels(self) -> tuple[float, ...]:
        """The confidence levels at which the risk of the result is reported."""
        return tuple(dict.fromkeys([self.level, 0.99]))
