"""The quotes of one expiry."""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray


class Quotes(NamedTuple):
    """Option quotes in order of strike. A single price is both the bid and the ask."""

    strikes: FloatArray
    is_call: BoolArray
    bids: FloatArray
    asks: FloatArray

    @property
    def size(self) -> int:
        return self.strikes.size

    @property
    def mids(self) -> FloatArray:
        return (self.bids + self.asks) / 2

    @property
    def half_spreads(self) -> FloatArray:
        return (self.asks - self.bids) / 2

    def select_rows(self, selection: BoolArray | IntArray) -> Quotes:
        return Quotes._make(column[selection] for column in self)

    def compute_intrinsic_values(self, forward: float) -> FloatArray:
        """Return each option's payoff at the price `forward`."""
        return np.where(self.is_call, forward - self.strikes, self.strikes - forward).clip(0)
