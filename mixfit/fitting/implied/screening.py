"""Model-free checks of option quotes: static arbitrage, and the noise in single prices."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mixfit.arrays import BoolArray, FloatArray, IntArray
from mixfit.fitting.implied.quotes import Quotes

ARBITRAGE_TOLERANCE = 1e-9  # relative to the forward: rounding error
NOISE_STENCIL_SIZE = 5  # strikes: their fourth divided difference removes any cubic
NOISE_MEDIAN_MULTIPLE = 3.0  # of the median error: two sds of a normal error


def estimate_spreads(quotes: Quotes) -> Quotes:
    """Give single prices the spread that their tick size and their roughness suggest.

    The error of a price is taken to grow as its square root.
    """
    prices = quotes.mids
    tick = np.diff(np.unique(np.append(prices.round(10), 0.0))).min(initial=prices.min())
    errors = [np.zeros(0)]
    for is_call in (True, False):
        side = quotes.select_rows(quotes.is_call == is_call)
        if side.size >= NOISE_STENCIL_SIZE:
            strikes = sliding_window_view(side.strikes / side.strikes[-1], NOISE_STENCIL_SIZE)
            values = sliding_window_view(side.mids, NOISE_STENCIL_SIZE)
            gaps = strikes[:, :, None] - strikes[:, None, :] + np.eye(NOISE_STENCIL_SIZE)
            coefficients = 1 / gaps.prod(axis=2)
            variances = (coefficients**2 * values).sum(axis=1)
            errors.append(np.abs((coefficients * values).sum(axis=1)) / np.sqrt(variances))
    all_errors = np.concatenate(errors)
    noise = np.median(all_errors) if all_errors.size else 0.0
    half_spreads = np.maximum(tick, NOISE_MEDIAN_MULTIPLE * noise * np.sqrt(prices))
    return quotes._replace(bids=prices - half_spreads, asks=prices + half_spreads)


def find_arbitrage_free(quotes: Quotes, forward: float, discount_factor: float) -> BoolArray:
    """Select quotes through whose spreads a decreasing, convex curve of call values can pass.

    Parameters
    ----------
    quotes : Quotes
        One for each strike. Puts are converted to calls by parity.
    forward, discount_factor : float

    Returns
    -------
    ndarray of bool, shape (n,)
        False for the quotes to leave out. The one in most violations goes first.
    """
    strikes = quotes.strikes / forward
    parity_shifts = np.where(quotes.is_call, 0, 1 - strikes)
    bids = quotes.bids / (discount_factor * forward) + parity_shifts
    asks = quotes.asks / (discount_factor * forward) + parity_shifts
    is_kept: BoolArray = (asks > np.maximum(1 - strikes, 0)) & (bids < 1)
    while is_kept.any():
        indices = np.flatnonzero(is_kept)
        # A call of strike zero is worth the forward.
        hull_strikes = np.append(0.0, strikes[indices])
        hull_asks = np.append(1.0, asks[indices])
        vertices = _find_lower_hull(hull_strikes, hull_asks)
        vertices = vertices[: hull_asks[vertices].argmin() + 1]
        ceilings = np.interp(strikes[indices], hull_strikes[vertices], hull_asks[vertices])
        violations = np.flatnonzero(bids[indices] - ceilings > ARBITRAGE_TOLERANCE) + 1
        if not violations.size:
            break
        # A violation involves a bid, and the two asks that bound it. A tie goes against the bid.
        segments = vertices.searchsorted(violations)
        counts = np.zeros(hull_strikes.size)
        counts[violations] = 1.5
        np.add.at(counts, vertices[segments - 1], 1)
        np.add.at(counts, vertices[segments[segments < vertices.size]], 1)
        is_kept[indices[counts[1:].argmax()]] = False
    return is_kept


def _find_lower_hull(x: FloatArray, y: FloatArray) -> IntArray:
    """Return the indices of the lower convex hull of points with increasing `x`."""
    hull: list[tuple[int, float, float]] = []
    for index, (next_x, next_y) in enumerate(zip(x.tolist(), y.tolist(), strict=True)):
        while len(hull) > 1:
            _, first_x, first_y = hull[-2]
            _, last_x, last_y = hull[-1]
            if (last_y - first_y) * (next_x - first_x) < (next_y - first_y) * (last_x - first_x):
                break
            hull.pop()
        hull.append((index, next_x, next_y))
    return np.array([index for index, _, _ in hull])
