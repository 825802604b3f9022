"""Option quotes: all those of a table, and those of one expiry."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, DateArray, FloatArray, IntArray


class ContractRows(NamedTuple):
    """One element for each contract. A missing value is NaN, NaT or an empty string."""

    line_numbers: IntArray
    strikes: FloatArray
    is_call: BoolArray
    bids: FloatArray
    asks: FloatArray
    prices: FloatArray  # a settlement, mid, mark or last price
    spots: FloatArray
    underlying_prices: FloatArray  # may be those of a future with the option's expiry
    days_to_expiry: FloatArray
    expiries: DateArray
    quote_dates: DateArray
    trade_dates: DateArray  # of the last trade
    roots: np.ndarray[tuple[int], np.dtype[np.str_]]
    exercise_styles: np.ndarray[tuple[int], np.dtype[np.str_]]

    def select_rows(self, selection: BoolArray | IntArray) -> ContractRows:
        return ContractRows._make(column[selection] for column in self)


@dataclass(frozen=True, kw_only=True)
class OptionChain:
    """A table of option quotes as it was read."""

    label: str  # for messages
    path: str | None
    rows: ContractRows
    is_last_price: bool  # `rows.prices` are those of the last trade, which may be old
    is_inverse: bool  # the table states that prices are in units of the underlying
    is_side_assumed: bool  # the table does not say whether it lists calls or puts
    is_us_listed: bool  # its contracts have OCC symbols
    has_header: bool
    skipped_lines: tuple[int, ...]  # rows with an unreadable strike, side, expiry or price
