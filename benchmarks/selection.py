"""`gmm -k auto` against the k with the lowest BIC in an explicit range, on held-out returns."""

from collections import Counter

import numpy as np

import mixfit
from benchmarks.measure import map_in_parallel, print_table
from benchmarks.real_data import BenchmarkSeries, load_held_out_series

MAX_K = 8


def classify_selection(series: BenchmarkSeries) -> str:
    """Describe the choice of `-k auto` on the log returns of `series`, and where it stopped."""
    returns = np.diff(np.log(series.closes.to_numpy(float)))
    automatic = mixfit.gmm(returns, "auto")
    expected_k = mixfit.gmm(returns, range(1, MAX_K + 1)).k
    if automatic.k > MAX_K:
        return f"A k above {MAX_K}, where the range selects {expected_k}"
    if automatic.k != expected_k:
        return "Another k"
    return f"The same k, stopping at k + {len(automatic.selection) - automatic.k}"


def main() -> None:
    outcomes = Counter(map_in_parallel(classify_selection, load_held_out_series()))
    title = f"`-k auto` beside `-k 1-{MAX_K}` (goal: the same k)"
    print_table(title, ["Outcome", "Series"], outcomes.most_common())
