"""Adjustment of prices for the splits, dividends and futures rolls that the table states."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.data.calendar import NO_INDICES
from mixfit.data.series import ColumnName, PriceColumns, RawSeries
from mixfit.errors import ResultWarning, WarningCode

MAX_MISSING_ADJUSTED_FRACTION = 0.05
MAX_ADJUSTED_EXCESS_JUMP = np.log(1.5)  # Of a log return of the adjusted close over the close's.
MAX_ROUNDED_AWAY_FRACTION = 0.2  # Of changes of the close that the adjusted close does not show.
# In median absolute returns. A smaller event is indistinguishable from an already adjusted price.
MIN_VISIBLE_EVENT_SIZE = 4
MAX_ROLL_FRACTION = 0.5


class AdjustedPrices(NamedTuple):
    """The result of `adjust_for_corporate_actions`."""

    rows: PriceColumns  # The last price is as quoted.
    column: ColumnName
    unknown_split_lines: IntArray  # Of splits that show in the price and have no readable ratio.
    warnings: list[ResultWarning]


def adjust_for_corporate_actions(raw: RawSeries, rows: PriceColumns) -> AdjustedPrices:
    """Adjust `rows` of the series `raw` by its adjusted close, or else by its listed events."""
    column = raw.adjusted_column
    if rows.adjusted is None or column is None or raw.settings.adjust is False:
        return _apply_listed_events(raw, rows)
    if defect := _find_adjusted_close_defect(raw, rows, rows.adjusted):
        message = f"{raw.column.label!r} was used instead of {column.label!r}, because {defect}."
        result = _apply_listed_events(raw, rows)
        warning = ResultWarning(WarningCode.ADJUSTED_CLOSE_UNUSED, message)
        return result._replace(warnings=[warning, *result.warnings])
    adjusted_rows = _apply_adjusted_close(rows, rows.adjusted)
    warnings = []
    if not np.allclose(adjusted_rows.prices, rows.prices, rtol=1e-6, atol=0):
        message = (
            f"Changes are computed from {column.label!r}, which is adjusted for splits and "
            f"dividends. For the prices as quoted, pass `-c {raw.column.key!r}`."
        )
        warnings.append(ResultWarning(WarningCode.ADJUSTED_CLOSE, message))
    return AdjustedPrices(
        rows=adjusted_rows, column=column, unknown_split_lines=NO_INDICES, warnings=warnings
    )


def _apply_listed_events(raw: RawSeries, rows: PriceColumns) -> AdjustedPrices:
    """Back-adjust `rows` for each listed split or dividend that shows in the price."""
    result = AdjustedPrices(
        rows=rows, column=raw.column, unknown_split_lines=NO_INDICES, warnings=[]
    )
    if rows.row_count < 2 or (rows.splits is None and rows.payouts is None):
        return result
    with np.errstate(all="ignore"):
        returns = np.nan_to_num(np.diff(np.log(rows.prices)), posinf=0, neginf=0)
        event_returns = np.zeros(returns.size)  # The log return that the event alone would cause.
        if rows.payouts is not None and raw.settings.adjust is not False:
            event_returns = np.nan_to_num(np.log1p(-rows.payouts[1:] / rows.prices[:-1]), neginf=0)
        if rows.splits is not None:
            # Some tables state new shares per old share, and others the reciprocal.
            sizes = np.abs(np.log(np.where(rows.splits[1:] > 0, rows.splits[1:], 1)))
            event_returns = np.where(sizes > 0, np.copysign(sizes, returns), event_returns)
    min_size = MIN_VISIBLE_EVENT_SIZE * np.median(np.abs(returns))
    is_unknown = np.isinf(event_returns)
    lines = rows.lines[1:]
    result = result._replace(unknown_split_lines=lines[is_unknown & (np.abs(returns) > min_size)])
    explains_return = np.abs(returns - event_returns) < np.abs(returns)
    is_visible = ~is_unknown & (np.abs(event_returns) > min_size) & explains_return
    if not is_visible.any():
        return result
    log_factors = np.cumsum(np.where(is_visible, event_returns, 0)[::-1])[::-1]
    message = (
        "Earlier prices were adjusted for the split or dividend on "
        f"{raw.format_lines(lines[is_visible])}."
    )
    return result._replace(
        rows=rows.scale_prices(np.exp(np.append(log_factors, 0))),
        warnings=[ResultWarning(WarningCode.LISTED_SPLIT, message)],
    )


def _apply_adjusted_close(rows: PriceColumns, adjusted: FloatArray) -> PriceColumns:
    """Scale `rows` to follow `adjusted`. A row that lacks it takes the previous row's factor."""
    is_known = (adjusted > 0) & (rows.prices > 0)
    source_rows = np.maximum.accumulate(
        np.where(is_known, np.arange(rows.row_count), is_known.argmax())
    )
    factors = adjusted[source_rows] / rows.prices[source_rows]
    scaled_rows = rows.scale_prices(factors / factors[-1])
    prices = np.where(is_known, adjusted / factors[-1], scaled_rows.prices)
    prices[-1] = rows.prices[-1]
    return replace(scaled_rows, prices=prices)


def _find_adjusted_close_defect(
    raw: RawSeries, rows: PriceColumns, adjusted: FloatArray
) -> str | None:
    """Return the reason why the column `adjusted` is unusable, if there is one."""
    is_known = (adjusted > 0) & (rows.prices > 0)
    if np.count_nonzero(~is_known) > MAX_MISSING_ADJUSTED_FRACTION * rows.row_count:
        return f"the latter has no price on {raw.format_lines(rows.lines[~is_known])}"
    adjusted_sizes = np.abs(np.diff(np.log(adjusted[is_known])))
    quoted_sizes = np.abs(np.diff(np.log(rows.prices[is_known])))
    jumps = np.flatnonzero(adjusted_sizes - quoted_sizes > MAX_ADJUSTED_EXCESS_JUMP)
    if jumps.size:
        return f"only the latter jumps on {raw.format_lines(rows.lines[is_known][jumps + 1])}"
    rounded_away_count = np.count_nonzero((adjusted_sizes == 0) & (quoted_sizes > 0))
    if rounded_away_count > 3 + MAX_ROUNDED_AWAY_FRACTION * adjusted_sizes.size:
        return "the latter is rounded too coarsely to follow the close"
    return None


def find_rolls(rows: PriceColumns) -> IntArray:
    """Return the indices of the rows whose futures contract differs from the previous row's."""
    if rows.contracts is None:
        return NO_INDICES
    indices = np.flatnonzero(rows.contracts[1:] != rows.contracts[:-1]) + 1
    # A label that changes on most rows is the delivery date of a constant-maturity quote.
    return indices if indices.size <= MAX_ROLL_FRACTION * rows.row_count else NO_INDICES


def remove_price_changes(
    rows: PriceColumns, indices: IntArray, *, is_relative: bool
) -> PriceColumns:
    """Back-adjust earlier prices so that the change at each of `indices` is zero.

    The shift is a ratio if `is_relative`, and otherwise a difference. The last price is unchanged.
    """
    new_prices = rows.prices[indices]
    old_prices = rows.prices[indices - 1]
    if is_relative:
        ratios = np.ones(rows.row_count)
        is_valid = (new_prices > 0) & (old_prices > 0)
        ratios[indices[is_valid] - 1] = new_prices[is_valid] / old_prices[is_valid]
        return rows.scale_prices(np.cumprod(ratios[::-1])[::-1])
    differences = np.zeros(rows.row_count)
    differences[indices - 1] = new_prices - old_prices
    shifts = np.cumsum(differences[::-1])[::-1]
    return replace(
        rows,
        prices=rows.prices + shifts,
        opens=None if rows.opens is None else rows.opens + shifts,
        highs=None if rows.highs is None else rows.highs + shifts,
        lows=None if rows.lows is None else rows.lows + shifts,
    )
