"""Bounds on portfolio weights, and proportional transaction costs."""

from typing import NamedTuple, Self

import numpy as np

from mixfit.arrays import BoolArray, FloatArray
from mixfit.errors import MixfitError

# The rounding error allowed in a sum of weights that should be 1.
BUDGET_TOLERANCE = 1e-11


class WeightBounds(NamedTuple):
    """The `lower` and `upper` bound on the weight of each series, both of shape (d,)."""

    lower: FloatArray
    upper: FloatArray

    @classmethod
    def from_limits(
        cls, min_weight: float | FloatArray, max_weight: float | FloatArray, series_count: int
    ) -> Self:
        """Broadcast `min_weight` and `max_weight` to `series_count` series.

        Raises
        ------
        MixfitError
            If no weights within the bounds sum to 1.
        """
        lower = np.full(series_count, min_weight, dtype=np.float64)
        upper = np.full(series_count, max_weight, dtype=np.float64)
        if lower.sum() > 1 + BUDGET_TOLERANCE:
            raise MixfitError(
                f"The minimum weights of {series_count:,} series sum to {lower.sum():.6g}, but "
                f"weights must sum to 1. `--min-weight` can be at most {1 / series_count:.6g}.",
                parameter="min_weight",
            )
        if upper.sum() < 1 - BUDGET_TOLERANCE:
            raise MixfitError(
                f"The maximum weights of {series_count:,} series sum to {upper.sum():.6g}, but "
                f"weights must sum to 1. `--max-weight` must be at least {1 / series_count:.6g}.",
                parameter="max_weight",
            )
        if (lower > upper + BUDGET_TOLERANCE).any():
            index = int(np.argmax(lower - upper))
            raise MixfitError(
                f"The minimum weight of series {index + 1} is {lower[index]:g}: expected at most "
                f"its maximum weight, {upper[index]:g}.",
                parameter="min_weight",
            )
        return cls(lower=lower, upper=np.maximum(lower, upper))

    @property
    def is_feasible(self) -> bool:
        """Whether some weights within the bounds sum to 1."""
        return bool(self.lower.sum() - BUDGET_TOLERANCE <= 1 <= self.upper.sum() + BUDGET_TOLERANCE)

    def find_interior_weights(self, weights: FloatArray) -> BoolArray:
        """Return which of `weights` are strictly between their bounds."""
        return (self.lower < weights) & (weights < self.upper)

    def get_unique_solution(self) -> FloatArray | None:
        """Return the feasible weights if either bound already sums to 1, and otherwise None."""
        if self.lower.sum() >= 1 - BUDGET_TOLERANCE:
            return self.lower
        if self.upper.sum() <= 1 + BUDGET_TOLERANCE:
            return self.upper
        return None


class TransactionCosts(NamedTuple):
    """The penalty ``rate * sum(abs(weights - current_weights))``, in the objective's units."""

    current_weights: FloatArray
    rate: float
