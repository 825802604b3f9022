"""`compare`: its held-out log score beside other estimators, family recovery, and speed.

`python -m benchmarks.compare [scores|likelihoods|recovery|speed]...` runs some of the parts.
"""

import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special, stats
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold

import mixfit
from benchmarks.measure import (
    TableRows,
    format_duration,
    format_speedup,
    measure_call,
    print_table,
    report_missing_peer,
)
from benchmarks.real_data import load_held_out_series

type LogDensity = Callable[[np.ndarray], np.ndarray]

TRAINING_SIZE = 1_000
SERIES_COUNT = 12
QUICK_SERIES_COUNT = 2
PERIOD_COUNT = 16  # alternately fitted and held out, in the split by period
RECOVERY_SAMPLE_SIZE = 1_000
RECOVERY_DRAW_COUNT = 10
KERNEL_BANDWIDTH_FACTORS = np.geomspace(0.003, 1, 30)  # times the sd
MAX_PEER_K = 12

SCIPY_FAMILIES = {
    "normal": stats.norm,
    "student-t": stats.t,
    "skew-t": stats.jf_skew_t,
    "laplace": stats.laplace,
    "ged": stats.gennorm,
    "nig": stats.norminvgauss,
    "johnson-su": stats.johnsonsu,
    "lognormal": stats.lognorm,
    "gamma": stats.gamma,
}
POSITIVE_FAMILIES = ("lognormal", "gamma")
KNOWN_DISTRIBUTIONS = {
    "normal": stats.norm(),
    "student-t": stats.t(4),
    "skew-t": stats.jf_skew_t(4, 2),
    "laplace": stats.laplace(),
    "ged": stats.gennorm(1.4),
    "nig": stats.norminvgauss(1, 0.4),
    "johnson-su": stats.johnsonsu(-0.6, 1.3),
    "lognormal": stats.lognorm(0.5),
    "gamma": stats.gamma(3),
}
_MCLUST_SCRIPT = f"""
suppressMessages(library(mclust))
fit <- Mclust(scan("stdin", quiet = TRUE), G = 1:{MAX_PEER_K}, verbose = FALSE)$parameters
cat(sprintf("%.17g", c(fit$pro, fit$mean, rep_len(fit$variance$sigmasq, length(fit$pro)))))
"""


def fit_scipy_family(name: str, values: np.ndarray) -> LogDensity:
    """Fit the family `name` with SciPy, to rescaled `values`, on which its optimizer does best."""
    is_positive = name in POSITIVE_FAMILIES
    center = 0.0 if is_positive else np.median(values)
    scale = values.std()
    family = SCIPY_FAMILIES[name]
    with warnings.catch_warnings(action="ignore"):
        parameters = family.fit((values - center) / scale, **({"floc": 0} if is_positive else {}))
    return lambda x: family.logpdf((x - center) / scale, *parameters) - np.log(scale)


def compute_log_kernels(x: np.ndarray, centers: np.ndarray, bandwidths: np.ndarray) -> np.ndarray:
    z = (x[:, None] - centers) / bandwidths
    return -0.5 * z * z - np.log(np.sqrt(2 * np.pi) * bandwidths)


def fit_kernel_estimate(values: np.ndarray, groups: np.ndarray, factors: np.ndarray) -> LogDensity:
    """Fit bandwidths proportional to `factors`, by leaving out each of `groups` in turn."""
    squares = ((values[:, None] - values) / factors) ** 2
    squares[groups[:, None] == groups] = np.inf
    nearest = squares.min(axis=1)
    excesses = (squares - nearest[:, None]).astype(np.float32)

    def compute_score(bandwidth: float) -> float:
        exponents = np.maximum(excesses * np.float32(-0.5 / bandwidth**2), -50)
        log_sums = np.log(np.exp(exponents) @ (1 / factors).astype(np.float32))
        return np.mean(log_sums - nearest / (2 * bandwidth**2)) - np.log(bandwidth)

    bandwidths = factors * max(values.std() * KERNEL_BANDWIDTH_FACTORS, key=compute_score)
    return lambda x: special.logsumexp(
        compute_log_kernels(x, values, bandwidths), 1, 1 / len(values)
    )


def fit_sklearn_mixture(values: np.ndarray) -> LogDensity:
    """Select k by BIC, on standardized `values` so that the variance floor is harmless."""
    mean = values.mean()
    sd = values.std()
    z = (values[:, None] - mean) / sd
    fits = [GaussianMixture(k, tol=1e-4, random_state=0).fit(z) for k in range(1, MAX_PEER_K + 1)]
    best = min(fits, key=lambda fit: fit.bic(z))
    return lambda x: best.score_samples((x[:, None] - mean) / sd) - np.log(sd)


def fit_mclust_mixture(values: np.ndarray) -> LogDensity | None:
    """Select k and the variance model by BIC. Return None without R and mclust."""
    if not shutil.which("Rscript"):
        return None
    text = "\n".join(map(str, values.tolist()))
    process = subprocess.run(
        ["Rscript", "-e", _MCLUST_SCRIPT], input=text, capture_output=True, text=True, check=False
    )
    if process.returncode:
        return None
    weights, means, variances = np.array(process.stdout.split(), float).reshape(3, -1)
    return mixfit.Mixture(weights, means, np.sqrt(variances)).log_pdf


def fit_peers(values: np.ndarray, is_blocked: bool) -> dict[str, LogDensity]:
    """Fit every peer to `values`. Kernel estimates leave out blocks if `is_blocked`."""
    names = [name for name in SCIPY_FAMILIES if values.min() > 0 or name not in POSITIVE_FAMILIES]
    peers = {f"SciPy {name}": fit_scipy_family(name, values) for name in names}
    _, groups = np.unique(values, return_inverse=True)  # ties must not predict each other
    if is_blocked:
        groups = np.arange(values.size) * (PERIOD_COUNT // 2) // values.size
    pilot = fit_kernel_estimate(values, groups, np.ones(values.size))
    log_pilot = pilot(values)
    peers["KDE, cross-validated"] = pilot
    abramson_factors = np.exp((log_pilot.mean() - log_pilot) / 2)
    peers["KDE, adaptive"] = fit_kernel_estimate(values, groups, abramson_factors)
    peers["scikit-learn"] = fit_sklearn_mixture(values)
    if mclust := fit_mclust_mixture(values):
        peers["mclust"] = mclust
    return peers


def split_values(closes: np.ndarray, case: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the fitted and the held-out values of `case`, each in time order."""
    values = np.diff(np.log(closes)) if case.startswith("Returns") else closes
    values = values[-2 * TRAINING_SIZE :]
    if case.endswith("period"):
        is_fitted = np.arange(values.size) * PERIOD_COUNT // values.size % 2 == 0
    else:
        is_fitted = np.random.default_rng(0).permutation(values.size) % 2 == 0
    return values[is_fitted], values[~is_fitted]


def compute_score_gains(closes: np.ndarray, case: str) -> dict[str, float]:
    """Return the stack's held-out log score less each peer's, in thousandths of a nat."""
    fitted, held_out = split_values(closes, case)
    validation = "random" if case == "Levels, at random" else None
    score = mixfit.compare(fitted, validation=validation).mixture.log_pdf(held_out).mean()
    peers = fit_peers(fitted, is_blocked=case == "Levels, by period")
    with np.errstate(all="ignore"):
        return {name: 1000 * (score - peer(held_out).mean()) for name, peer in peers.items()}


def load_closes(series_count: int) -> list[np.ndarray]:
    """Load `series_count` held-out series, spread evenly over the groups."""
    series = load_held_out_series()
    indices = np.unique(np.linspace(0, len(series) - 1, series_count).astype(int))
    return [series[index].closes.to_numpy() for index in indices]


def print_scores(quick: bool) -> None:
    all_closes = load_closes(QUICK_SERIES_COUNT if quick else SERIES_COUNT)
    cases = ("Levels, at random", "Levels, by period", "Returns, at random", "Returns, by period")
    gains = {case: [compute_score_gains(closes, case) for closes in all_closes] for case in cases}
    names = list(gains[cases[0]][0])
    if "mclust" not in names:
        report_missing_peer("R with mclust")

    def format_gains(name: str, case: str) -> str:
        values = np.array([row[name] for row in gains[case] if name in row])
        if not values.size:
            return ""
        mean = f"{values.mean():+.1f}" if values.mean() < 10_000 else "over 10,000"
        return f"{mean}; {np.median(values):+.1f}; {(values > 0).sum()}"

    print_table(
        f"The stack's gain in held-out log score on {len(all_closes)} series, in thousandths of a "
        "nat: mean; median; series won",
        ["Over", *cases],
        ([name, *(format_gains(name, case) for case in cases)] for name in names),
    )


def print_likelihoods(quick: bool) -> None:
    differences: dict[str, list[float]] = {name: [] for name in SCIPY_FAMILIES}
    for closes in load_closes(QUICK_SERIES_COUNT if quick else SERIES_COUNT):
        for case in ("Levels", "Returns"):
            values, _ = split_values(closes, case)
            names = [n for n in SCIPY_FAMILIES if case == "Levels" or n not in POSITIVE_FAMILIES]
            table = mixfit.compare(values, candidates=names, folds=2).candidates
            for name, log_likelihood in table["log_likelihood"].items():
                differences[name].append(
                    log_likelihood - fit_scipy_family(name, values)(values).sum()
                )
    print_table(
        "Log-likelihood less SciPy's, in nats",
        ["Family", "Fits", "Lowest", "Highest"],
        (
            [name, len(row), f"{min(row):z.4f}", f"{max(row):z.4f}"]
            for name, row in differences.items()
        ),
    )


def iter_recovery_rows(draw_count: int) -> TableRows:
    for family_index, (name, distribution) in enumerate(KNOWN_DISTRIBUTIONS.items()):
        rng = np.random.default_rng([1, family_index])
        results = [
            mixfit.compare(distribution.rvs(RECOVERY_SAMPLE_SIZE, random_state=rng))
            for _ in range(draw_count)
        ]
        first_count = sum(result.winner == name for result in results)
        tied_count = sum(name in result.tied for result in results)
        excluded = np.mean([1 - (1 + len(item.tied)) / len(item.candidates) for item in results])
        yield [name, first_count, first_count + tied_count, f"{excluded:.0%}"]


def print_recovery(quick: bool) -> None:
    draw_count = 1 if quick else RECOVERY_DRAW_COUNT
    print_table(
        f"{draw_count} samples of {RECOVERY_SAMPLE_SIZE:,} draws from each family",
        ["Family", "First", "First or tied", "Candidates ruled out"],
        iter_recovery_rows(draw_count),
    )


def cross_validate_with_peers(returns: np.ndarray) -> dict[str, float]:
    """Score four SciPy families, `gaussian_kde` and scikit-learn's defaults on five folds."""
    scores: dict[str, list[float]] = {}
    for training_indices, test_indices in KFold(5).split(returns):
        training = returns[training_indices]
        test = returns[test_indices]
        fold_scores = {"kde": stats.gaussian_kde(training).logpdf(test).mean()}
        for family in (stats.norm, stats.t, stats.laplace, stats.johnsonsu):
            fold_scores[family.name] = family.logpdf(test, *family.fit(training)).mean()
        for k in range(1, 9):
            fit = GaussianMixture(k, random_state=0).fit(training[:, None])
            fold_scores[f"gmm-{k}"] = fit.score(test[:, None])
        for name, score in fold_scores.items():
            scores.setdefault(name, []).append(score)
    return {name: float(np.mean(values)) for name, values in scores.items()}


def iter_speed_rows(quick: bool) -> TableRows:
    long_closes = [closes for closes in load_closes(SERIES_COUNT) if closes.size > 4_000]
    for closes in long_closes[: 1 if quick else 3]:
        returns = np.diff(np.log(closes))[-4_000:]
        actual = measure_call(partial(mixfit.compare, returns), budget_seconds=2)
        peer = measure_call(partial(cross_validate_with_peers, returns), budget_seconds=3)
        durations = [format_duration(item.seconds) for item in (actual, peer)]
        yield ["4,000 returns", *durations, format_speedup(actual, peer)]
    if quick:
        return
    returns = 1e-3 * np.random.default_rng(0).standard_t(4, 1_000_000)
    for label, values in {
        "4,000 prices": long_closes[0][-4_000:],
        "A million returns": returns,
        "A million prices": np.round(100 * np.exp(returns.cumsum() / 3), 2),
    }.items():
        yield [
            label,
            format_duration(measure_call(partial(mixfit.compare, values)).seconds),
            "",
            "",
        ]


def print_speed(quick: bool) -> None:
    print_table("Time in one process", ["", "compare", "Script", "Speedup"], iter_speed_rows(quick))


PARTS = {
    "scores": print_scores,
    "likelihoods": print_likelihoods,
    "recovery": print_recovery,
    "speed": print_speed,
}


def main(quick: bool = False) -> None:
    for print_part in PARTS.values():
        print_part(quick)


if __name__ == "__main__":
    for part_name in sys.argv[1:] or PARTS:
        PARTS[part_name](quick=False)
