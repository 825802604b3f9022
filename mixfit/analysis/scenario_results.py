"""The result of a stress scenario."""

from enum import StrEnum, auto
from typing import NamedTuple

from mixfit.arrays import BoolArray, FloatArray


class ScenarioKind(StrEnum):
    REPLAY = auto()
    SHOCK = auto()
    WORST = auto()  # one of the book's worst historical periods


class Scenario(NamedTuple):
    """The P&L of today's positions under one set of moves. Arrays have one entry per series."""

    name: str
    kind: ScenarioKind
    changes: FloatArray  # simple returns or differences, in the base currency
    contributions: FloatArray  # the P&L of each position
    is_estimated: BoolArray  # the change was inferred from other series, at least in part
    start: str | None = None
    end: str | None = None
    pnl_range: FloatArray | None = None  # of a shock: the quantiles at RANGE_PROBABILITIES

    @property
    def pnl(self) -> float:
        return float(self.contributions.sum())
