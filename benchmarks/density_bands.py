"""The coverage of the 95% confidence band of `--band`, on series whose density is known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.stats import norm

import mixfit
from benchmarks.measure import format_duration, measure_call, print_table
from mixfit.analysis.density_band import estimate_density_band

TRIAL_COUNT = 60
DRAW_COUNT = 40
FIRST_SEED = 1_000  # the constants of the band were chosen on seeds below this
PROBABILITIES = np.linspace(0.02, 0.98, 25)  # the quantiles at which coverage is counted
SCALE_MIXTURE = mixfit.Mixture(weights=[0.7, 0.3], means=[0, 0], sds=[1, 3])
TRIMODAL_MIXTURE = mixfit.Mixture(weights=[0.3, 0.5, 0.2], means=[-4, 0, 3], sds=[1, 1.2, 0.6])

type Simulator = Callable[[mixfit.Mixture, int, np.random.Generator], np.ndarray]


class BandCase(NamedTuple):
    name: str
    mixture: mixfit.Mixture
    simulate: Simulator
    sample_size: int = 2_000
    method: str = "gmm"


def make_switching_simulator(persistence: float) -> Simulator:
    """Each row keeps the previous component with probability `persistence`, or draws a new one."""

    def simulate_values(mixture: mixfit.Mixture, size: int, rng: np.random.Generator) -> np.ndarray:
        components = rng.choice(mixture.k, size, p=mixture.weights)
        run_starts = np.maximum.accumulate(np.arange(size) * (rng.random(size) >= persistence))
        return mixture.sample_components(components[run_starts], rng)

    return simulate_values


def make_autoregressive_simulator(coefficient: float) -> Simulator:
    """The values are the mixture's quantiles at the CDF of a stationary Gaussian AR(1)."""

    def simulate_values(mixture: mixfit.Mixture, size: int, rng: np.random.Generator) -> np.ndarray:
        innovations = rng.standard_normal(size)
        innovations[1:] *= (1 - coefficient**2) ** 0.5
        return mixture.quantile(norm.cdf(lfilter([1], [1, -coefficient], innovations)))

    return simulate_values


CASES = [
    BandCase("Independent, 300 values", SCALE_MIXTURE, make_switching_simulator(0), 300),
    BandCase("Independent, three modes", TRIMODAL_MIXTURE, make_switching_simulator(0)),
    BandCase("Volatility regimes of 50 rows", SCALE_MIXTURE, make_switching_simulator(0.98)),
    BandCase("The same, `hmm`", SCALE_MIXTURE, make_switching_simulator(0.98), method="hmm"),
    BandCase("AR(1) at 0.9, three modes", TRIMODAL_MIXTURE, make_autoregressive_simulator(0.9)),
    BandCase("AR(1) at 0.998, three modes", TRIMODAL_MIXTURE, make_autoregressive_simulator(0.998)),
]


def run_trial(case: BandCase, seed: int) -> tuple[float, float, bool]:
    """Return the coverage of the band, that of one from shuffled values, and if it is flagged."""
    rng = np.random.default_rng(seed)
    values = case.simulate(case.mixture, case.sample_size, rng)
    fit = getattr(mixfit, case.method)(values, case.mixture.k, family="normal")
    x = case.mixture.quantile(PROBABILITIES)
    density = case.mixture.pdf(x)
    bands = [
        estimate_density_band(series, None, fit.mixture, DRAW_COUNT)
        for series in (values, rng.permutation(values))
    ]
    coverage, shuffled_coverage = (
        float(np.mean((lower <= density) & (density <= upper)))
        for lower, upper in (band.compute_bounds(x) for band in bands)
    )
    return coverage, shuffled_coverage, not bands[0].is_reliable


def measure_coverage(case: BandCase, seeds: range) -> list[str]:
    coverages, shuffled_coverages, flags = np.transpose([run_trial(case, seed) for seed in seeds])
    standard_error = coverages.std(ddof=1) / len(seeds) ** 0.5
    return [
        case.name,
        f"{coverages.mean():.1%} ± {100 * standard_error:.1f}",
        f"{shuffled_coverages.mean():.1%}",
        f"{flags.mean():.0%}",
    ]


def main(trial_count: int = TRIAL_COUNT, first_seed: int = FIRST_SEED) -> None:
    seeds = range(first_seed, first_seed + trial_count)
    print_table(
        f"Coverage of the 95% band, in {trial_count} series of each kind",
        ["Series", "Block bootstrap", "Ignoring dependence", "Marked as unreliable"],
        (measure_coverage(case, seeds) for case in CASES),
    )
    values = SCALE_MIXTURE.sample(4_000, 0)
    mixture = mixfit.gmm(values, 3).mixture
    measurement = measure_call(lambda: estimate_density_band(values, None, mixture, 200))
    print(f"\n200 draws of 4,000 values, k = 3: {format_duration(measurement.seconds)}")
