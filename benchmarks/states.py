"""mixfit.hmm against hmmlearn and statsmodels."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
lazy from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import mixfit
from benchmarks import peers
from benchmarks.measure import (
    TableRows,
    check_peer_installed,
    format_duration,
    format_speedup,
    measure_call,
    print_table,
)
from benchmarks.real_data import load_held_out_returns

RETURN_COUNT = 5_000

type PeerFits = dict[str, Callable[[np.ndarray, int], float]]


def fit_statsmodels(values: np.ndarray, k: int) -> float:
    """Return the log-likelihood of statsmodels' regime-switching model with `k` states."""
    sd = values.std()
    with warnings.catch_warnings(action="ignore"):
        fit = MarkovRegression(values / sd, k, switching_variance=True).fit()
    return float(fit.llf - values.size * np.log(sd))


def select_peers(quick: bool) -> PeerFits:
    peer_fits: PeerFits = {}
    if check_peer_installed("hmmlearn"):
        peer_fits["hmmlearn, default tol"] = partial(peers.fit_hmmlearn, tol=1e-2)
        if not quick:
            peer_fits["tol 1e-6"] = partial(peers.fit_hmmlearn, tol=1e-6)
    if not quick and check_peer_installed("statsmodels"):
        peer_fits["statsmodels"] = fit_statsmodels
    return peer_fits


def measure_fits(peer_fits: PeerFits) -> TableRows:
    for name, values in load_held_out_returns(RETURN_COUNT).items():
        actual = measure_call(partial(mixfit.hmm, values, 3, family="normal"))
        both_families = measure_call(partial(mixfit.hmm, values, 3))
        row: list[object] = [
            name,
            format_duration(actual.seconds),
            format_speedup(actual, both_families),
        ]
        for fit_peer in peer_fits.values():
            peer = measure_call(partial(fit_peer, values, 3))
            row += [
                format_speedup(actual, peer),
                f"{actual.result.log_likelihood - peer.result:z,.1f}",
            ]
        yield row


def main(quick: bool = False) -> None:
    peer_fits = select_peers(quick)
    headers = ["Series", "mixfit, normal", "Both families"]
    for name in peer_fits:
        headers += [name, "Peer's deficit, nats"]
    title = (
        f"hmm, {RETURN_COUNT:,} daily returns, as multiples of the normal fit's time "
        "(goal: both families in 2.5x)"
    )
    print_table(title, headers, measure_fits(peer_fits))
