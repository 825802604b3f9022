"""Conversions between a column and the values that are fitted."""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.errors import MixfitError
from mixfit.options.table import TableOptions
from mixfit.risk.measures import MAX_LOG_RETURN, Position

# Outside these simple returns, log1p loses precision or its argument has overflowed.
MIN_LOG1P_RETURN = -0.5
MAX_LOG1P_RETURN = 1e300


class Transform(NamedTuple):
    """What the fitted values measure: a level, a difference or a return."""

    name: str
    description_template: str  # A template that describes the values, given the column's label.
    is_change: bool = False  # As opposed to a level.
    is_relative: bool = False  # Losses are fractions of the position, rather than price units.
    is_log: bool = False
    lag: int = 0  # The number of rows before the first value.

    @property
    def needs_positive_prices(self) -> bool:
        return self.is_log or self.is_relative

    @property
    def is_compounding(self) -> bool:
        """Whether the change over several rows differs from the sum of their changes."""
        return self.is_relative and not self.is_log

    @property
    def additive_transform(self) -> Transform:
        """The corresponding transform whose changes are additive over rows."""
        return LOG_RETURN if self.is_compounding else self

    def compute_values(self, prices: FloatArray) -> FloatArray:
        """Return the values of `prices`; there is one change fewer than there are prices."""
        if not self.is_change:
            return np.log(prices) if self.is_log else prices
        with np.errstate(over="ignore", divide="ignore"):
            # In place, to save memory. Subtracting first keeps every digit of a small return.
            values = np.diff(prices)
            if self.is_relative:
                values /= prices[:-1]
            if self.is_log:
                extreme = np.flatnonzero((values < MIN_LOG1P_RETURN) | (values > MAX_LOG1P_RETURN))
                np.log1p(values, out=values)
                values[extreme] = np.log(prices[extreme + 1]) - np.log(prices[extreme])
        return values

    def make_position(self, side: int = 1) -> Position:
        """Return the position that converts values to losses; `side` is 1 if long, -1 if short."""
        return Position(self.is_log, side)

    def compute_prices(self, changes: FloatArray, last_price: FloatArray | float) -> FloatArray:
        """Return the price after each of `changes`, starting from `last_price`."""
        if self.is_log:
            return last_price * np.exp(np.minimum(changes, MAX_LOG_RETURN))
        return last_price * (1 + changes) if self.is_relative else last_price + changes

    def compute_change(self, price: float, last_price: float) -> float:
        """Return the change from `last_price` to `price`."""
        return float(self.compute_values(np.array([last_price, price]))[0])


LEVEL = Transform(name="none", description_template="{}")
LOG = Transform(name="log", description_template="log of {}", is_log=True)
DIFF = Transform(name="diff", description_template="change in {}", is_change=True, lag=1)
RETURN = Transform(
    name="return", description_template="return of {}", is_change=True, is_relative=True, lag=1
)
LOG_RETURN = RETURN._replace(
    name="log-return", description_template="log return of {}", is_log=True
)
TRANSFORMS = {transform.name: transform for transform in (LEVEL, LOG, DIFF, RETURN, LOG_RETURN)}


class InputReturnType(NamedTuple):
    """The kind of change that a column holds, as declared by `--holds`."""

    transform: Transform
    unit: float = 1.0  # The size of a cell of 1, which is 0.01 for percentages.

    def to_additive(self, column: FloatArray) -> FloatArray:
        """Convert `column` to changes that are additive over rows."""
        return np.log1p(column * self.unit) if self.transform.is_compounding else column

    def from_additive(self, totals: FloatArray) -> FloatArray:
        """Convert additive `totals` back to the column's units."""
        return np.expm1(totals) / self.unit if self.transform.is_compounding else totals

    def to_values(self, column: FloatArray, transform: Transform) -> FloatArray:
        """Convert `column` to the changes that `transform` measures."""
        if transform.is_log:
            return self.to_additive(column)
        return -self.transform.make_position().compute_loss(column * self.unit)


_INPUT_RETURN_TYPES = {
    "returns": InputReturnType(transform=RETURN),
    "percent": InputReturnType(transform=RETURN, unit=0.01),
    "log-returns": InputReturnType(transform=LOG_RETURN),
    "pnl": InputReturnType(transform=DIFF),
}


def get_input_return_type(settings: TableOptions) -> InputReturnType | None:
    """Return the kind of change that `settings.holds` declares, or None for prices."""
    return _INPUT_RETURN_TYPES.get(settings.holds or "")


def resolve_transform(settings: TableOptions) -> Transform:
    """Return the transform of `settings`. By default, a column of changes is used unchanged."""
    requested = TRANSFORMS[settings.transform]
    input_type = get_input_return_type(settings)
    if input_type is None:
        return requested
    if requested is LEVEL or requested is input_type.transform:
        return input_type.transform._replace(lag=0, description_template="{}")
    if not requested.is_change or requested.is_relative != input_type.transform.is_relative:
        raise MixfitError(
            f"`--transform {requested.name}` cannot be computed from `--holds {settings.holds}`. "
            "Omit the transform to use the column unchanged.",
            parameter="transform",
        )
    return requested._replace(lag=0)
