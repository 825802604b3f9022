"""The change in a book's value at risk since a stored forecast, split by cause."""

from typing import NamedTuple

import numpy as np

from mixfit.analysis.book_risk import compute_book_vars
from mixfit.analysis.horizons import Horizon
from mixfit.analysis.joint_context import JointForecastContext
from mixfit.analysis.joint_variants import truncate_context
from mixfit.analysis.positions import ResolvedBook
from mixfit.arrays import FloatArray
from mixfit.errors import MixfitError
from mixfit.options.forecast import ForecastOptions


class StoredBookRisk(NamedTuple):
    """What an earlier forecast of a book recorded."""

    book: ResolvedBook
    vars_by_level: dict[float, float]
    last_date: str | None
    row_count: int | None  # of the joined history
    window: int | None
    close_only: bool


class VarChange(NamedTuple):
    """The change in VaR at one `level`, which is the sum of the two effects."""

    level: float
    previous_date: str | None
    previous_var: float
    position_effect: float
    market_effect: float

    @property
    def total(self) -> float:
        return self.position_effect + self.market_effect


def attribute_var_changes(
    context: JointForecastContext,
    horizon: Horizon,
    book: ResolvedBook,
    options: ForecastOptions,
    current_vars: FloatArray,
    stored: StoredBookRisk,
) -> tuple[VarChange, ...]:
    """Split the change from the VaR in `stored` to `current_vars`, at each level that both have.

    The position effect is the change that today's holdings would have made to the stored forecast,
    on its data and at its prices. It needs no prices of a closed position. The market effect is
    the rest: new prices, volatilities and correlations. There is no result if the settings differ,
    or if the stored forecast's data cannot be reconstructed.
    """
    settings = (context.window, context.close_only, book.base_currency)
    if settings != (stored.window, stored.close_only, stored.book.base_currency):
        return ()
    previous_vars = np.array([stored.vars_by_level.get(level, np.nan) for level in options.levels])
    try:
        position_effects = _compute_position_effects(
            context, horizon, book, options, current_vars, previous_vars, stored
        )
    except MixfitError:
        return ()
    return tuple(
        VarChange(
            level=level,
            previous_date=stored.last_date,
            previous_var=previous,
            position_effect=effect,
            market_effect=current - previous - effect,
        )
        for level, current, previous, effect in zip(
            options.levels,
            current_vars.tolist(),
            previous_vars.tolist(),
            position_effects.tolist(),
            strict=True,
        )
        if level in stored.vars_by_level
    )


def _compute_position_effects(
    context: JointForecastContext,
    horizon: Horizon,
    book: ResolvedBook,
    options: ForecastOptions,
    current_vars: FloatArray,
    previous_vars: FloatArray,
    stored: StoredBookRisk,
) -> FloatArray:
    new_row_count = _count_new_rows(context, stored)
    revalued = _revalue_at_stored_prices(context, book, stored.book, new_row_count)
    if revalued == {name: amount for name, amount in stored.book.items() if amount}:
        return np.zeros(current_vars.size)
    amounts = np.array([revalued.get(name, 0.0) for name in context.names])
    if context.chain is not None:
        # A given model is not refitted, so both books are compared under today's.
        if set(stored.book) - set(context.names):
            raise MixfitError("The model lacks a series of the stored book.")
        previous_vars = compute_book_vars(
            context, horizon, stored.book.get_amounts(context.names), options
        )
    elif not new_row_count and revalued == {name: value for name, value in book.items() if value}:
        return current_vars - previous_vars
    else:
        context = truncate_context(context, new_row_count, stored.last_date)
    return compute_book_vars(context, horizon, amounts, options) - previous_vars


def _count_new_rows(context: JointForecastContext, stored: StoredBookRisk) -> int:
    panel = context.panel
    if panel is None:
        return 0
    if panel.dates is None or stored.last_date is None:
        return max(len(panel.values) - (stored.row_count or 0), 0)
    return int(np.count_nonzero(panel.dates > np.datetime64(stored.last_date)))


def _revalue_at_stored_prices(
    context: JointForecastContext, book: ResolvedBook, stored: ResolvedBook, new_row_count: int
) -> dict[str, float]:
    """Return the non-zero amounts that the holdings of `book` had `new_row_count` rows ago.

    A position without a quantity is a fixed amount of money.
    """
    growth_by_name: dict[str, float] = {}
    if context.panel is not None and new_row_count and context.panel.transform.is_relative:
        returns = -context.panel.transform.make_position().compute_loss(
            context.panel.values[-new_row_count:]
        )
        growth_by_name = dict(zip(context.names, (1 + returns).prod(axis=0).tolist(), strict=True))
    stored_positions = {position.series: position for position in stored.positions}
    amounts = {}
    for position in book.positions:
        previous = stored_positions.get(position.series)
        if position.quantity is None:
            amounts[position.series] = position.amount
        elif previous and previous.quantity == position.quantity:
            amounts[position.series] = previous.amount
        else:
            # From returns, and not from the stored price, which a split may have changed.
            amounts[position.series] = position.amount / growth_by_name.get(position.series, 1.0)
    return {name: amount for name, amount in amounts.items() if amount}
