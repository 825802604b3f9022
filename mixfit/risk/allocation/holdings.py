"""The weights and returns of a portfolio that is not traded."""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray


class BuyAndHoldPath(NamedTuple):
    weights: FloatArray  # (n + 1, d): at the start of each period, and after the last
    returns: FloatArray  # (n,)


def simulate_buy_and_hold(weights: FloatArray, series_returns: FloatArray) -> BuyAndHoldPath:
    """Hold the initial `weights` (d,) through the simple `series_returns` (n, d).

    Weights are undefined once a leveraged portfolio has lost its whole value. That loss is
    recorded, and the next period starts again from `weights`.
    """
    path_weights = np.tile(weights, (len(series_returns) + 1, 1))
    returns = np.empty(len(series_returns))
    for row, period_returns in enumerate(series_returns):
        returns[row] = path_weights[row] @ period_returns
        if returns[row] > -1:
            path_weights[row + 1] = path_weights[row] * (1 + period_returns) / (1 + returns[row])
    return BuyAndHoldPath(weights=path_weights, returns=returns)
