"""A book as a single series: the return that its current positions would have had.

The one-series forecaster is fitted to that return, so a close hedge is forecast from its own small
P&L, and a book of one position has exactly the forecast of that series. The constants were tuned
on the tuning series of `python -m benchmarks books`.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mixfit.arrays import FloatArray
from mixfit.forecasting.book_hedges import relax_market_priors
from mixfit.forecasting.forecaster import (
    VolatilityModelBatch,
    add_break_component,
    fit_volatility_models,
)
from mixfit.forecasting.volatility import compute_ewma
from mixfit.forecasting.windows import History, StandardizedWindows, has_spread, standardize_windows
from mixfit.risk.measures import Position, compute_batch_quantiles

# The forecaster's priors (skew and leverage effect) describe a long position. A book whose net
# exposure is below this fraction of its gross exposure is a short position in the opposite book.
MAX_SHORT_NET_EXPOSURE = -1 / 3
MIN_BOOK_RETURN = -0.99  # a short leg can lose more than the gross exposure
ROUNDING_TOLERANCE = 1e-9  # net P&L below this fraction of the legs' P&L is rounding error
# A book is a hedge if its sd is below this fraction of the sum of its legs' sds. The legs' ranges
# and volumes then say little about its volatility.
MAX_HEDGE_SD_RATIO = 0.6
MIN_BAR_COVERAGE = 0.5  # the fraction of the book's risk that must have a range or volume

MIN_COMPOUNDING_BLOCKS = 20  # non-overlapping blocks in the window
COMPOUNDING_EWMA_RATE = np.array([0.05])
LONG_RUN_VARIANCE_WEIGHT = 0.2
# The gap between held and rebalanced totals is skewed like a chi-square. These are the ratios of
# its 99% quantile to a normal's with the same sd, in its longer and shorter tails.
HEAVY_TAIL_FACTOR = 1.7
LIGHT_TAIL_FACTOR = 1.2


class NormalizedBook(NamedTuple):
    """Positions in d series, expressed as one position of size `notional` in a portfolio."""

    weights: FloatArray  # (d,): amounts / notional
    notional: float  # the gross exposure, negative for a short book
    is_relative: bool  # the series' changes are log returns, and not price differences

    @classmethod
    def from_amounts(
        cls, amounts: FloatArray, changes: FloatArray, *, is_relative: bool
    ) -> NormalizedBook:
        """Build a book from signed `amounts` (d,), without series whose `changes` (d, n) are 0."""
        exposures = np.where(changes.any(axis=1), amounts, 0.0)
        notional = float(np.abs(exposures).sum()) or 1.0
        if exposures.sum() < MAX_SHORT_NET_EXPOSURE * notional:
            notional = -notional
        return cls(weights=exposures / notional, notional=notional, is_relative=is_relative)

    @property
    def amounts(self) -> FloatArray:
        return self.weights * self.notional

    @property
    def position(self) -> Position:
        """The map from the portfolio's change to a loss per unit of gross exposure."""
        return Position(self.is_relative, 1 if self.notional > 0 else -1)

    def combine_changes(self, changes: FloatArray) -> FloatArray:
        """Return the portfolio's change, shape (n,), given the series' `changes` (d, n)."""
        (held,) = np.nonzero(self.weights)
        if held.size == 1:
            return np.asarray(changes[held[0]])
        gains = np.expm1(changes) if self.is_relative else changes
        net_gains = self.weights @ gains
        rounding_errors = ROUNDING_TOLERANCE * (np.abs(self.weights) @ np.abs(gains))
        net_gains[np.abs(net_gains) <= rounding_errors] = 0.0
        if self.is_relative:
            return np.asarray(np.log1p(np.maximum(net_gains, MIN_BOOK_RETURN)))
        return np.asarray(net_gains)

    def is_hedge(self, changes: FloatArray) -> bool:
        """Return whether the positions largely offset each other over `changes` (d, n)."""
        total_leg_sd = np.abs(self.weights) @ changes.std(axis=1)
        return bool(self.combine_changes(changes).std() <= MAX_HEDGE_SD_RATIO * total_leg_sd)

    def compute_pnl(self, portfolio_changes: FloatArray) -> FloatArray:
        """Return the P&L in money for `portfolio_changes`."""
        return -abs(self.notional) * self.position.compute_loss(portfolio_changes)


def build_book_history(book: NormalizedBook, history: History, window_size: int) -> History:
    """Return the portfolio's history, shape (1, rows), from that of its series, (d, rows).

    Whether to use ranges and volumes is decided from the first `window_size` rows.
    """
    values = book.combine_changes(history.values)
    window_changes = history.values[:, :window_size]
    ranges = None
    volumes = None
    gaps = None
    if not book.is_hedge(window_changes):
        leg_sds = np.abs(book.weights) * window_changes.std(axis=1)
        ranges = _average_bars(history.ranges, leg_sds, window_size)
        volumes = _average_bars(history.volumes, leg_sds, window_size)
        if history.gaps is not None:
            is_held = book.weights != 0
            gaps = book.weights[None, is_held] @ history.gaps[is_held]
    return history.take(slice(1))._replace(
        values=values[None], ranges=ranges, volumes=volumes, gaps=gaps
    )


def _average_bars(
    bars: FloatArray | None, leg_sds: FloatArray, window_size: int
) -> FloatArray | None:
    """Average ranges or volumes `bars` (d, rows) by `leg_sds`, in the largest leg's units.

    The result has shape (1, rows), with NaN where too little of the risk has a value.
    """
    if bars is None:
        return None
    is_known = ~np.isnan(bars)
    known_bars = np.where(is_known, bars, 0.0)
    known_counts = is_known[:, :window_size].sum(axis=1)
    means = known_bars[:, :window_size].sum(axis=1) / np.maximum(known_counts, 1)
    shares = np.where(means > 0, leg_sds / leg_sds.sum(), 0.0)
    if shares.sum() < MIN_BAR_COVERAGE:
        return None
    unit_factors = means[shares.argmax()] / np.where(means > 0, means, 1.0)
    coverage = shares @ is_known
    coverage[coverage < MIN_BAR_COVERAGE] = np.nan
    return np.asarray((shares * unit_factors) @ known_bars / coverage)[None]


def adapt_volatility_models(
    book: NormalizedBook,
    changes: FloatArray,
    filters: VolatilityModelBatch,
    windows: StandardizedWindows,
) -> VolatilityModelBatch:
    """Return the portfolio's `filters`, with relaxed priors if `book` is a hedge over `changes`."""
    if book.is_hedge(changes[:, : windows.size]):
        return relax_market_priors(filters, windows)
    return filters


def estimate_compounding_factors(
    book: NormalizedBook,
    changes: FloatArray,
    filters: VolatilityModelBatch,
    windows: StandardizedWindows,
    horizon: int,
) -> FloatArray:
    """Return the sd of the buy-and-hold total over `horizon` periods, relative to the summed one.

    Summing the portfolio's returns assumes rebalancing every period. Held positions drift apart
    by an amount proportional to their variance, which dominates the risk of a fund held against
    its inverse. That proportion is estimated from the window of the series' `changes` (d, rows),
    and compared with the variance under the portfolio's `filters` and `windows`. There is one
    factor per origin, which is exactly 1 for a single position.
    """
    window_size = windows.size
    if horizon == 1 or not book.is_relative or np.count_nonzero(book.weights) == 1:
        return np.ones(changes.shape[1] - window_size + 1)
    portfolio_changes = book.combine_changes(changes)
    leg_squares = np.abs(book.weights) @ changes**2
    leg_variances = _filter_variance(leg_squares, window_size)

    block_size = min(horizon, max(window_size // MIN_COMPOUNDING_BLOCKS, 2))
    held_totals = book.combine_changes(_sum_blocks(changes[:, :window_size], block_size))
    gaps = held_totals - _sum_blocks(portfolio_changes[:window_size], block_size)
    # Relative to each block's realized variance, the gap has a stable distribution.
    block_variances = _sum_blocks(leg_squares[:window_size], block_size)
    unit_losses = -book.position.side * gaps / (block_variances + np.finfo(float).tiny)
    unit_losses -= unit_losses.mean()
    is_loss_skewed = (unit_losses**3).sum() > 0
    tail_factor = HEAVY_TAIL_FACTOR if is_loss_skewed else LIGHT_TAIL_FACTOR
    unit_sd = tail_factor * unit_losses.std() * horizon
    gap_variances = (unit_sd * leg_variances[window_size:]) ** 2
    innovation_sd = filters.innovations.select_mixtures(0).to_mixture().sd
    summed_sds = windows.unit * innovation_sd * filters.predict_horizon_scales(horizon)[0]
    return np.asarray(np.sqrt(1 + gap_variances / summed_sds**2))


def _filter_variance(squares: FloatArray, window_size: int) -> FloatArray:
    """Return the EWMA before each of `squares` and after the last, shrunk to the window's mean."""
    mean_square = float(squares[:window_size].mean())
    ewma = compute_ewma(squares, COMPOUNDING_EWMA_RATE, mean_square)
    return (1 - LONG_RUN_VARIANCE_WEIGHT) * ewma + LONG_RUN_VARIANCE_WEIGHT * mean_square


def _sum_blocks(values: FloatArray, block_size: int) -> FloatArray:
    """Return the sums of all `block_size` consecutive entries along the last axis of `values`."""
    return np.asarray(sliding_window_view(values, block_size, axis=-1).sum(axis=-1))


def predict_book_quantiles(
    history: History, window_size: int, amounts: FloatArray, probabilities: FloatArray
) -> FloatArray:
    """Return one-period P&L quantiles of fixed `amounts` (d,) from each origin.

    `history` holds simple returns, shape (d, rows). The result has shape
    (rows - window_size + 1, len(probabilities)).
    """
    book = NormalizedBook.from_amounts(amounts, history.values, is_relative=True)
    log_history = history._replace(values=np.log1p(history.values))
    portfolio = build_book_history(book, log_history, window_size)
    window_values = portfolio.values[:, :window_size]
    if not has_spread(window_values).all():
        shape = (history.values.shape[1] - window_size + 1, probabilities.size)
        return np.full(shape, book.compute_pnl(np.median(window_values, axis=1)))
    windows = standardize_windows(portfolio, window_size)
    filters = adapt_volatility_models(
        book, log_history.values, fit_volatility_models(windows, 1), windows
    )
    scales = windows.unit[:, None] * filters.scales[:, window_size:]
    mixtures = add_break_component(filters.innovations, scales, True).select_mixtures(0)
    side = book.position.side
    oriented = mixtures._replace(means=side * (mixtures.means + windows.drift))
    return book.compute_pnl(side * compute_batch_quantiles(oriented, probabilities))
