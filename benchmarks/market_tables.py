"""Tables of log-score gains on the held-out markets."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from benchmarks.measure import map_in_parallel, print_table
from benchmarks.real_data import ReferenceSeries, iter_reference_series

QUICK_MARKET_STRIDE = 5


def print_gains_by_group(
    title: str,
    compute_gains: Callable[[ReferenceSeries], dict[str, float]],
    *,
    range_column: str,
    quick: bool,
) -> None:
    """Print the mean of `compute_gains` in each group, and the range of `range_column`."""
    markets = [market for market in iter_reference_series() if market.is_held_out]
    if not markets:
        print(f"\n{title}: skipped, because MIXFIT_REFERENCE_DATA is not set.")
        return
    markets = markets[:: QUICK_MARKET_STRIDE if quick else 1]
    gains = pd.DataFrame(map_in_parallel(compute_gains, markets))
    groups = gains.groupby(np.array([market.group for market in markets]), sort=False)
    print_table(
        title,
        ["Group", "Series", *gains.columns, f"Range: {range_column}"],
        [
            [
                group,
                len(rows),
                *(f"{gain:+z.2f}" for gain in rows.mean()),
                f"{rows[range_column].min():+.1f} to {rows[range_column].max():+.1f}",
            ]
            for group, rows in groups
        ],
    )
