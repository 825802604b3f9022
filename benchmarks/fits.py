"""mixfit's univariate Python functions against scikit-learn, mclust, mlpack and exact k-means."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
lazy import ckmeans
lazy import ckwrap

import mixfit
from benchmarks import peers
from benchmarks.measure import (
    Measurement,
    TableRows,
    check_peer_installed,
    format_duration,
    format_speedup,
    measure_call,
    measure_interleaved_calls,
    print_table,
)
from benchmarks.real_data import load_held_out_returns
from benchmarks.simulated import simulate_distributions

LARGE_SAMPLE_SIZE = 1_000_000
SMALL_KMEANS_SAMPLE_SIZE = 2_000
RETURN_COUNT = 4_000
EM_ITERATION_COUNT = 20
COMPARISON_HEADERS = ["Speedup", "Peer's deficit, nats"]


def measure_large_mixtures(include_mclust: bool) -> TableRows:
    for name, values in simulate_distributions(LARGE_SAMPLE_SIZE).items():
        actual = measure_call(partial(mixfit.gmm, values, 3), trace_memory=True)
        peer = measure_call(partial(peers.fit_sklearn, values, 3), trace_memory=True)
        log_likelihood = actual.result.log_likelihood
        deficit = log_likelihood - peers.compute_log_likelihood(peer.result, values)
        row: list[object] = [name, actual, peer, format_speedup(actual, peer), f"{deficit:z,.0f}"]
        if include_mclust:
            peer = peers.measure_mclust(values, 3)
            row += [peer, format_speedup(actual, peer), f"{log_likelihood - peer.result:z,.0f}"]
        yield row


def measure_small_mixtures(include_mlpack: bool) -> TableRows:
    for name, values in load_held_out_returns(RETURN_COUNT).items():
        functions = (mixfit.gmm, peers.fit_sklearn_to_convergence, peers.fit_sklearn)
        actual, *sklearn_runs = measure_interleaved_calls(
            *(partial(function, values, 3) for function in functions)
        )
        log_likelihood = actual.result.log_likelihood
        row: list[object] = [name, format_duration(actual.seconds)]
        for peer in sklearn_runs:
            deficit = log_likelihood - peers.compute_log_likelihood(peer.result, values)
            row += [format_duration(peer.seconds), format_speedup(actual, peer), f"{deficit:z,.1f}"]
        if include_mlpack:
            peer = peers.measure_mlpack(values, 3)
            deficit = log_likelihood - peer.result
            row += [format_duration(peer.seconds), format_speedup(actual, peer), f"{deficit:z,.1f}"]
        yield row


def measure_em_iterations() -> TableRows:
    for name, values in simulate_distributions(LARGE_SAMPLE_SIZE).items():
        centers = np.quantile(values, [0.2, 0.5, 0.8])
        actual = measure_call(
            partial(mixfit.em, values, 3, centers=centers, max_iter=EM_ITERATION_COUNT, tol=0)
        )
        matching_options = {
            "means_init": centers[:, None],
            "weights_init": np.full(3, 1 / 3),
            "precisions_init": np.full((3, 1, 1), 1 / values.var()),
            "max_iter": actual.result.iterations,
            "tol": 0,
            "reg_covar": 0,
        }
        peer = measure_call(partial(peers.fit_sklearn, values, 3, **matching_options))
        peer_log_likelihood = peers.compute_log_likelihood(peer.result, values)
        difference = abs(actual.result.log_likelihood - peer_log_likelihood)
        durations = [format_duration(actual.seconds), format_duration(peer.seconds)]
        yield [name, *durations, format_speedup(actual, peer), f"{difference:.0e}"]


def measure_ckmeans(values: np.ndarray, k: int) -> Measurement:
    """Measure the Rust package `ckmeans`. The result is the inertia."""
    peer = measure_call(partial(ckmeans.ckmeans, values, k))
    return peer._replace(result=sum(cluster.var() * cluster.size for cluster in peer.result))


def measure_ckwrap(values: np.ndarray, k: int) -> Measurement:
    """Measure Ckmeans.1d.dp through `ckwrap`. The result is the inertia."""
    peer = measure_call(partial(ckwrap.ckmeans, values, k))
    return peer._replace(result=peer.result.withinss.sum())


KMEANS_PEERS = frozendict(ckmeans=measure_ckmeans, ckwrap=measure_ckwrap)


def measure_kmeans(peer_names: Sequence[str]) -> TableRows:
    for size in (LARGE_SAMPLE_SIZE, SMALL_KMEANS_SAMPLE_SIZE):
        for (name, values), k in product(simulate_distributions(size).items(), (3, 8)):
            actual = measure_call(partial(mixfit.kmeans, values, k))
            inertia = actual.result.inertia
            row: list[object] = [name, f"{size:,}", k, format_duration(actual.seconds)]
            for peer_name in peer_names:
                peer = KMEANS_PEERS[peer_name](values, k)
                if not np.isclose(inertia, peer.result, rtol=1e-9):
                    raise SystemExit(f"{name}, k={k}: inertia {inertia}, expected {peer.result}.")
                row += [format_duration(peer.seconds), format_speedup(actual, peer)]
            yield row


def print_large_mixtures(include_mclust: bool = False) -> None:
    headers = ["Distribution", "mixfit", "scikit-learn, defaults", *COMPARISON_HEADERS]
    if include_mclust:
        headers += ["mclust", *COMPARISON_HEADERS]
    title = f"gmm, {LARGE_SAMPLE_SIZE:,} values (goal: 50x scikit-learn)"
    print_table(title, headers, measure_large_mixtures(include_mclust))


def print_small_mixtures() -> None:
    headers = ["Series", "mixfit", "scikit-learn, converged", *COMPARISON_HEADERS]
    headers += ["Defaults", *COMPARISON_HEADERS]
    include_mlpack = peers.check_mlpack_installed()
    if include_mlpack:
        headers += ["mlpack", *COMPARISON_HEADERS]
    title = f"gmm, {RETURN_COUNT:,} daily returns (goal: 2x the defaults)"
    print_table(title, headers, measure_small_mixtures(include_mlpack))


def print_kmeans() -> None:
    if peer_names := list(filter(check_peer_installed, KMEANS_PEERS)):
        headers = ["Distribution", "Values", "k", "mixfit"]
        headers += [*(name, "Speedup") for name in peer_names]
        title = "kmeans (goal: 12x ckmeans on a million values, and 0.3x on 2,000)"
        print_table(title, headers, measure_kmeans(peer_names))


def main(quick: bool = False) -> None:
    print_large_mixtures(include_mclust=not quick and peers.check_mclust_installed())
    print_small_mixtures()
    print_kmeans()
    if not quick:
        headers = ["Distribution", "mixfit", "scikit-learn", "Speedup", "Log-likelihood difference"]
        title = (
            f"em, {EM_ITERATION_COUNT} iterations from one start, {LARGE_SAMPLE_SIZE:,} values "
            "(goal: 12x)"
        )
        print_table(title, headers, measure_em_iterations())
