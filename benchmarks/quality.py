"""How often each library reaches the best known non-degenerate maximum, on held-out series."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

import mixfit
from benchmarks import long_search, peers
from benchmarks.measure import map_in_parallel, print_table
from benchmarks.real_data import BenchmarkSeries, load_held_out_series

SUCCESS_TOLERANCE_NATS = 0.05


class QualityCase(NamedTuple):
    kind: str  # "levels" or "returns"
    k: int
    values: np.ndarray
    family: Literal["normal", "t"] = "normal"


def iter_cases(
    series: Sequence[BenchmarkSeries], k_values: Sequence[int], family: Literal["normal", "t"]
) -> Iterator[QualityCase]:
    for prices in series:
        levels = prices.closes.to_numpy(float)
        for kind, values in (("levels", levels), ("returns", np.diff(np.log(levels)))):
            yield from (QualityCase(kind=kind, k=k, values=values, family=family) for k in k_values)


def compute_deficits(case: QualityCase, include_mclust: bool = False) -> dict[str, object]:
    """Return each library's log-likelihood deficit from the best known non-degenerate maximum.

    A peer that exceeds it, with a degenerate component, counts as a success.
    """
    values = case.values
    k = case.k
    log_likelihoods = {"mixfit": mixfit.gmm(values, k, family=case.family).log_likelihood}
    reference = long_search.find_max_log_likelihood(values, k, case.family)
    maximum = max(log_likelihoods["mixfit"], reference)
    if case.family == "normal":
        models = {
            "scikit-learn": peers.fit_sklearn(values, k),
            "converged": peers.fit_sklearn_to_convergence(values, k),
        }
        for name, model in models.items():
            log_likelihoods[name] = peers.compute_log_likelihood(model, values)
    if include_mclust:
        expressions = {
            "mclust": peers.MCLUST_DEFAULT_FIT,
            "mclust, converged": peers.MCLUST_CONVERGED_FIT,
        }
        for name, expression in expressions.items():
            log_likelihoods[name] = peers.measure_mclust(values, k, expression).result
    deficits = {name: maximum - value for name, value in log_likelihoods.items()}
    return {"kind": case.kind, "k": k} | deficits


def print_success_rates(title: str, deficits: pd.DataFrame) -> None:
    """Print how often each library's `deficits` are within tolerance, by kind and by k."""
    library_names = list(deficits.columns.drop(["kind", "k"]))
    groups = [("All", deficits), *deficits.groupby("kind")]
    groups += [(f"k = {k}", group) for k, group in deficits.groupby("k")]
    rows = []
    for label, group in groups:
        rates = (f"{(group[name] < SUCCESS_TOLERANCE_NATS).mean():.1%}" for name in library_names)
        rows.append([label, len(group), *rates, f"{group['mixfit'].max():.1f}"])
    print_table(title, ["Cases", "Fits", *library_names, "mixfit's largest deficit, nats"], rows)


def main(quick: bool = False) -> None:
    series = load_held_out_series()
    if quick:
        cases = iter_cases(series[::6], (2, 3, 4), "normal")
    else:
        cases = iter_cases(series, range(2, 7), "normal")
    evaluate_case = partial(compute_deficits, include_mclust=peers.check_mclust_installed())
    title = f"Fits within {SUCCESS_TOLERANCE_NATS} nats of the best known maximum (goal: 99%)"
    print_success_rates(title, pd.DataFrame(map_in_parallel(evaluate_case, cases)))
    if not quick:
        deficits = map_in_parallel(compute_deficits, iter_cases(series[::3], (2, 3, 4), "t"))
        print_success_rates("The same, with Student t components", pd.DataFrame(deficits))
