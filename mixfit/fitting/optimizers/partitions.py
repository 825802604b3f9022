"""Partitions of the rows by quantiles of a sort key, which initialize a multi-start search."""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray


class QuantilePartition(NamedTuple):
    """Rows sorted by `sort_key` (n,) and cut at `quantiles` (k + 1,), which run from 0 to 1."""

    sort_key: FloatArray
    quantiles: FloatArray

    def split_rows(self) -> list[IntArray]:
        """Return the row indices of each of the k groups. No group is empty."""
        k = self.quantiles.size - 1
        boundaries = (self.quantiles * (self.sort_key.size - k)).astype(np.int64) + np.arange(k + 1)
        return np.split(np.argsort(self.sort_key, kind="stable"), boundaries[1:-1])


def compute_moving_sum(values: FloatArray, window_size: int) -> FloatArray:
    """Return the centered sum of `values` over `window_size` rows."""
    return np.convolve(values, np.ones(min(window_size, values.size)), mode="same")


def compute_upper_tail_quantiles(k: int, exponent: float) -> FloatArray:
    """Return the quantiles of `k` groups that shrink toward the upper tail if `exponent` > 1."""
    return 1 - np.linspace(0, 1, k + 1)[::-1] ** exponent


def build_volatility_partitions(magnitudes: FloatArray, k: int) -> list[QuantilePartition]:
    """Return partitions into `k` groups by short, medium and long moving sums of `magnitudes`."""
    return [
        QuantilePartition(compute_moving_sum(magnitudes, 10), compute_upper_tail_quantiles(k, 3)),
        QuantilePartition(compute_moving_sum(magnitudes, 20), np.linspace(0, 1, k + 1)),
        QuantilePartition(
            compute_moving_sum(magnitudes, 100), compute_upper_tail_quantiles(k, 1.5)
        ),
    ]
