"""The bootstrap likelihood-ratio test: its speed against mclust's, and its type I error rate."""

from functools import partial
from typing import NamedTuple

import numpy as np

import mixfit
from benchmarks import peers
from benchmarks.measure import (
    TableRows,
    format_duration,
    format_speedup,
    map_in_parallel,
    measure_call,
    print_table,
)

TIMED_SAMPLE_SIZE = 2_000
TIMED_DRAW_COUNT = 999
MCLUST_TEST = 'mclustBootstrapLRT(x, "V", nboot = %d, maxG = k, verbose = FALSE)$obs[1]'
TRIAL_SAMPLE_SIZE = 400
TRIAL_DRAW_COUNT = 19  # a 5% test is exact with 19, 39, 59 and so on
TRIAL_COUNTS = {"gmm": 1000, "hmm": 400}


class NullHypothesis(NamedTuple):
    method: str
    k: int
    tick_size: float = 0.0


NULL_HYPOTHESES = [
    *(NullHypothesis("gmm", k, tick_size) for k in (1, 2) for tick_size in (0, 0.25)),
    NullHypothesis("hmm", 1),
]


def simulate_mixture(k: int, sample_size: int, seed: int) -> np.ndarray:
    """Draw from a standard normal; if `k` is 2, 30% of the values have sd 3."""
    rng = np.random.default_rng([k, seed])
    return rng.normal(0, np.where(rng.random(sample_size) < 0.3 * (k - 1), 3, 1))


def measure_speed() -> TableRows:
    for name, k in (("One normal", 1), ("Two normals", 2)):
        values = simulate_mixture(k, TIMED_SAMPLE_SIZE, 0)
        actual = measure_call(partial(mixfit.gmm, values, range(1, 3), bootstrap=TIMED_DRAW_COUNT))
        peer = peers.measure_mclust(values, 1, MCLUST_TEST % TIMED_DRAW_COUNT)
        yield [
            name,
            format_duration(actual.seconds),
            format_duration(peer.seconds),
            format_speedup(actual, peer),
        ]


def is_rejected(hypothesis: NullHypothesis, seed: int) -> bool:
    """Return whether a 5% test rejects `hypothesis` on a sample for which it is true."""
    k = hypothesis.k
    values = simulate_mixture(k, TRIAL_SAMPLE_SIZE, seed)
    if hypothesis.tick_size:
        values = hypothesis.tick_size * np.rint(values / hypothesis.tick_size)
    fit = getattr(mixfit, hypothesis.method)(
        values, range(k, k + 2), family="normal", bootstrap=TRIAL_DRAW_COUNT, seed=seed
    )
    return bool(fit.tests["p_value"][k] <= 0.05)


def measure_rejection_rates() -> TableRows:
    for hypothesis in NULL_HYPOTHESES:
        trial_count = TRIAL_COUNTS[hypothesis.method]
        rejections = map_in_parallel(partial(is_rejected, hypothesis), range(trial_count))
        name = f"`{hypothesis.method}`, {hypothesis.k} against {hypothesis.k + 1}"
        yield [name, hypothesis.tick_size or "", trial_count, f"{np.mean(rejections):.1%}"]


def main() -> None:
    if peers.check_mclust_installed():
        title = f"{TIMED_DRAW_COUNT} draws, 1 against 2, on {TIMED_SAMPLE_SIZE:,} values (goal: 1x)"
        print_table(title, ["Values", "mixfit", "mclust", "Speedup"], measure_speed())
    title = f"A 5% test of a true k, on {TRIAL_SAMPLE_SIZE} values (goal: 3% to 7%)"
    print_table(
        title, ["Test", "Tick size, in sds", "Trials", "Rejected"], measure_rejection_rates()
    )
