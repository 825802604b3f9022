"""Joint gmm and hmm against scikit-learn and hmmlearn. `main(held_out=False)` is for tuning."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import mixfit
from benchmarks import peers
from benchmarks.measure import (
    TableRows,
    check_peer_installed,
    format_duration,
    format_speedup,
    map_in_parallel,
    measure_call,
    print_table,
)
from benchmarks.quality import QualityCase, print_success_rates
from benchmarks.real_data import load_stock_panel
from benchmarks.simulated import simulate_regime_returns
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.fitting.multivariate.steps import mask_nondegenerate_starts
from mixfit.fitting.multivariate.whitening import whiten_values

KMEANS_START_COUNT = 10
SKLEARN_INITIALIZATIONS = (
    *("kmeans",) * KMEANS_START_COUNT,
    *("k-means++", "random_from_data", "random") * 10,
)
QUALITY_ROW_COUNT = 1_500
RETURN_COUNT = 4_000
LARGE_SAMPLE_SIZE = 1_000_000


class PanelSlice(NamedTuple):
    first_column: int
    series_count: int
    stop_row: int


PANEL_SLICES = (
    PanelSlice(first_column=0, series_count=2, stop_row=5000),
    PanelSlice(first_column=2, series_count=3, stop_row=3000),
    PanelSlice(first_column=5, series_count=4, stop_row=4000),
    PanelSlice(first_column=9, series_count=6, stop_row=2000),
    PanelSlice(first_column=12, series_count=8, stop_row=5000),
)


class SpeedCase(NamedTuple):
    """`fit_peer` takes the values and k, and returns a scikit-learn model or a log-likelihood."""

    method: str
    values: np.ndarray
    peer_name: str
    fit_peer: Callable[[np.ndarray, int], Any]
    goal: str


def iter_quality_cases(held_out: bool) -> Iterator[QualityCase]:
    panel = load_stock_panel(held_out)
    for panel_slice in PANEL_SLICES:
        rows = slice(panel_slice.stop_row - QUALITY_ROW_COUNT, panel_slice.stop_row)
        levels = panel.iloc[rows, panel_slice.first_column :].to_numpy()
        levels = levels[:, : panel_slice.series_count]
        for kind, values in (("levels", levels), ("returns", np.diff(np.log(levels), axis=0))):
            for k in (2, 3, 4):
                yield QualityCase(kind=kind, k=k, values=values / values.std(axis=0))


def compute_deficits(case: QualityCase) -> dict[str, object]:
    """Return each library's log-likelihood deficit from the best known non-degenerate maximum.

    That is mixfit's, or the best of 40 converged scikit-learn starts.
    """
    values = case.values
    sample = whiten_values(values)
    peer_log_likelihoods = []
    nondegenerate_log_likelihoods = []
    for seed, initialization in enumerate(SKLEARN_INITIALIZATIONS):
        model = peers.fit_sklearn_to_convergence(
            values, case.k, init_params=initialization, random_state=seed
        )
        log_likelihood = peers.compute_log_likelihood(model, values)
        peer_log_likelihoods.append(log_likelihood)
        mixture = sample.standardize_mixture(
            MultivariateMixture(model.weights_, model.means_, model.covariances_)
        )
        if mask_nondegenerate_starts(
            mixture.select_starts(None), sample, sample.sample_size, False
        )[0]:
            nondegenerate_log_likelihoods.append(log_likelihood)
    log_likelihoods = {
        "mixfit": mixfit.gmm(values, case.k).log_likelihood,
        "scikit-learn": peers.compute_log_likelihood(peers.fit_sklearn(values, case.k), values),
        "converged": peer_log_likelihoods[0],
        "ten starts": max(peer_log_likelihoods[:KMEANS_START_COUNT]),
    }
    maximum = max([log_likelihoods["mixfit"], *nondegenerate_log_likelihoods])
    deficits = {name: maximum - value for name, value in log_likelihoods.items()}
    return {"kind": case.kind, "k": case.k} | deficits


def list_speed_cases(quick: bool) -> list[SpeedCase]:
    returns = np.log(load_stock_panel()).diff().to_numpy()[-RETURN_COUNT:]
    panels = [returns[:, :6]] if quick else [returns[:, :6], returns[:, 6:12]]
    panels = [values / values.std(axis=0) for values in panels]
    fit_ten_starts = partial(peers.fit_sklearn_to_convergence, n_init=KMEANS_START_COUNT)
    cases = [
        SpeedCase("gmm", values, "ten converged scikit-learn starts", fit_ten_starts, goal="5x")
        for values in panels
    ]
    large_panel = simulate_regime_returns(LARGE_SAMPLE_SIZE, 4)
    cases.append(
        SpeedCase("gmm", large_panel, "scikit-learn, defaults", peers.fit_sklearn, goal="4x")
    )
    if check_peer_installed("hmmlearn"):
        for tol in [1e-2] if quick else [1e-2, 1e-6]:
            peer_name = f"five hmmlearn starts, tol {tol:g}"
            fit_peer = partial(peers.fit_hmmlearn, tol=tol)
            cases += [SpeedCase("hmm", values, peer_name, fit_peer, goal="2x") for values in panels]
    return cases


def measure_speed(cases: list[SpeedCase]) -> TableRows:
    for case in cases:
        actual = measure_call(
            partial(getattr(mixfit, case.method), case.values, 3, family="normal")
        )
        peer = measure_call(partial(case.fit_peer, case.values, 3))
        peer_log_likelihood = peer.result
        if case.method == "gmm":
            peer_log_likelihood = peers.compute_log_likelihood(peer.result, case.values)
        deficit = actual.result.log_likelihood - peer_log_likelihood
        row_count, series_count = case.values.shape
        yield [
            f"`{case.method}`, {row_count:,} by {series_count}",
            format_duration(actual.seconds),
            case.peer_name,
            format_speedup(actual, peer),
            case.goal,
            f"{deficit:z,.1f}",
        ]


def main(quick: bool = False, held_out: bool = True) -> None:
    if not quick:
        deficits = pd.DataFrame(map_in_parallel(compute_deficits, iter_quality_cases(held_out)))
        print_success_rates("Joint fits that reach the best known maximum (goal: 90%)", deficits)
    headers = ["Fit", "mixfit", "Peer", "Speedup", "Goal", "Peer's deficit, nats"]
    print_table("Joint fits", headers, measure_speed(list_speed_cases(quick)))
