"""mixfit.implied: repricing, recovery of known densities, stability beside SVI, and speed.

`python -m benchmarks.implied TABLE...` prints only the named tables. Those of real chains need
MIXFIT_REFERENCE_DATA.
"""

import os
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
lazy import oipd
lazy from oipd.core.errors import CalculationError

import mixfit
from benchmarks import implied_chains
from benchmarks.measure import (
    MIXFIT_COMMAND,
    TableRows,
    check_peer_installed,
    format_duration,
    format_speedup,
    measure_call,
    measure_process,
    print_table,
)
from mixfit.api.implied import ImpliedResult
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.implied.quotes import Quotes
from mixfit.fitting.implied.search import fit_implied_mixture
from mixfit.risk.option_pricing import price_european_options

CBOE_FILE = "cboe_spx_2022-06-10.csv.gz"
# Cboe's worked example gives 35,924 and 46,394 minutes to expiry.
NEAR_TERMS = {"date": "2020-01-27T09:46", "expiry": "2020-02-21T08:30"}
NEXT_TERMS = {"date": "2020-01-27T09:46", "expiry": "2020-02-28T15:00"}
PUBLISHED_FORWARDS = {"cboe_paper_near.tsv": 1962.89996, "cboe_paper_next.tsv": 1962.40006}
# The method's constants were chosen on other chains, and on other parameters of these models.
HELD_OUT_CHAINS = {
    "spx_2013-06-24.csv": {"date": "2013-06-24", "expiry": "2013-08-16"},
    "cboe_paper_near.tsv": NEAR_TERMS,
    "cboe_paper_next.tsv": NEXT_TERMS,
    CBOE_FILE: {},
}
CBOE_SAMPLE_EXPIRIES = ("2022-06-24", "2022-07-15", "2022-12-16", "2023-12-15")
KNOWN_MODELS = {
    "Heston": implied_chains.make_heston(0.04, 0.05, 2.0, 0.6, -0.7),
    "Jump diffusion": implied_chains.make_jump_diffusion(0.15, 0.8, -0.12, 0.1),
    "NIG": implied_chains.make_nig(15.0, -6.0, 0.5),
}
FOLD_COUNT = 5
SEED_COUNT = 10
PERTURBATION_COUNT = 20
PEER_PERTURBATION_COUNT = 8
PEER_STABILITY_CHAINS = ("spx_2013-06-24.csv", "cboe_paper_near.tsv", "Cboe SPX, 2022-12-16")
TAIL_PROBABILITIES = [0.01, 0.99]
MIN_MODE_HEIGHT = 0.05  # relative to the highest density


def get_chain_path(name: str) -> Path:
    return Path(os.environ["MIXFIT_REFERENCE_DATA"], "chains", name)


def fit_chain(name: str, **terms: object) -> list[ImpliedResult]:
    results = mixfit.implied(get_chain_path(name), **(HELD_OUT_CHAINS[name] | terms))
    return results if isinstance(results, list) else [results]


def iter_sample_fits() -> Iterator[tuple[str, ImpliedResult]]:
    for name in HELD_OUT_CHAINS:
        if name == CBOE_FILE:
            for result in fit_chain(name, expiry=CBOE_SAMPLE_EXPIRIES):
                yield f"Cboe SPX, {result.expiry}", result
        else:
            yield name, fit_chain(name)[0]


def get_quotes(result: ImpliedResult) -> Quotes:
    table = result.quotes
    columns = (table.index, table["side"] == "call", table["bid"], table["ask"])
    return Quotes._make(column.to_numpy() for column in columns)


def check_within_spreads(mixture: Mixture, quotes: Quotes, result: ImpliedResult) -> np.ndarray:
    options = price_european_options(mixture, result.forward, quotes.strikes.tolist(), 1, 0).options
    values = np.where(quotes.is_call, [row.call for row in options], [row.put for row in options])
    return np.abs(result.discount_factor * values - quotes.mids) <= quotes.half_spreads


def cross_validate(result: ImpliedResult) -> np.ndarray:
    """Return whether each quote is repriced by a fit, k included, that did not see its fold."""
    quotes = get_quotes(result)
    is_within = np.zeros(quotes.size, bool)
    for fold in range(FOLD_COUNT):
        is_held_out = np.arange(quotes.size) % FOLD_COUNT == fold
        training = quotes.select_rows(~is_held_out)
        mixture = fit_implied_mixture(training, result.forward, result.discount_factor).mixture
        held_out = quotes.select_rows(is_held_out)
        is_within[is_held_out] = check_within_spreads(mixture, held_out, result)
    return is_within


def measure_repricing() -> TableRows:
    for name in HELD_OUT_CHAINS:
        results = fit_chain(name)
        fitted = [check_within_spreads(item.mixture, get_quotes(item), item) for item in results]
        held_out = [cross_validate(result) for result in results]
        arbitrage_count = sum(
            item.to_dict()["implied"]["excluded"]["arbitrage"] for item in results
        )
        row: list[object] = [name, len(results), f"{sum(map(len, fitted)):,}", arbitrage_count]
        for checks in (fitted, held_out):
            row += [f"{np.concatenate(checks).mean():.1%}", f"{min(map(np.mean, checks)):.1%}"]
        yield row


def measure_cdf_error(density: implied_chains.KnownDensity, strike_count: int, seed: int) -> float:
    result = mixfit.implied(implied_chains.simulate_chain(density, strike_count, seed))
    return float(np.abs(result.mixture.cdf(np.log(density.prices)) - density.cdf).max())


def measure_recovery() -> TableRows:
    for name, function in KNOWN_MODELS.items():
        for days in (30, 180):
            density = implied_chains.invert_characteristic_function(function, days)
            row: list[object] = [f"{name}, {days} days"]
            for strike_count in (150, 50):
                errors = [measure_cdf_error(density, strike_count, i) for i in range(SEED_COUNT)]
                row += [f"{np.median(errors):.4f}", f"{max(errors):.4f}"]
            yield row


def perturb_quotes(quotes: Quotes, rng: np.random.Generator) -> Quotes:
    """Move each mid to a uniform point within its spread, and keep the spread's width."""
    shifts = quotes.half_spreads * rng.uniform(-1, 1, quotes.size)
    return quotes._replace(bids=quotes.bids + shifts, asks=quotes.asks + shifts)


def describe_peaks(mixture: Mixture) -> tuple[int, float]:
    """Return the number of modes of the log price's density, and its greatest height."""
    density = mixture.pdf(np.linspace(*mixture.quantile([0.001, 0.999]), 4000))
    is_mode = (density[1:-1] > density[:-2]) & (density[1:-1] > density[2:])
    return int((density[1:-1][is_mode] > MIN_MODE_HEIGHT * density.max()).sum()), density.max()


def measure_expiry_stability(result: ImpliedResult) -> list[object]:
    rng = np.random.default_rng(0)
    quotes = get_quotes(result)
    terms = (result.forward, result.discount_factor)
    quantiles = []
    peaks = []
    for _ in range(PERTURBATION_COUNT):
        perturbed = perturb_quotes(quotes, rng)
        fit = fit_implied_mixture(perturbed, *terms)
        svi = implied_chains.fit_svi(perturbed, *terms, fit.atm_sd)
        quantiles.append(
            [
                np.exp(fit.mixture.quantile(TAIL_PROBABILITIES)),
                implied_chains.compute_svi_quantiles(svi, terms[0], fit.atm_sd, TAIL_PROBABILITIES),
            ]
        )
        peaks.append(describe_peaks(fit.mixture))
    sds = 1e4 * np.std(quantiles, axis=0, ddof=1) / result.forward
    mode_counts, heights = np.transpose(peaks)
    mode_count, height = describe_peaks(result.mixture)
    svi = implied_chains.fit_svi(quotes, *terms, fit.atm_sd)
    svi_values = np.prod(terms) * implied_chains.price_svi(
        svi, quotes.strikes / terms[0], quotes.is_call
    )
    return [
        *(f"{sd:.1f}" for sd in sds.T.ravel()),
        f"{np.mean(np.abs(svi_values - quotes.mids) <= quotes.half_spreads):.0%}",
        int((mode_counts > mode_count).sum()),
        f"{heights.max() / height:.2f}",
    ]


def measure_stability() -> TableRows:
    for name, result in iter_sample_fits():
        yield [name, *measure_expiry_stability(result)]


def measure_forwards() -> TableRows:
    for name, expected in PUBLISHED_FORWARDS.items():
        (result,) = fit_chain(name)
        strikes, call_bids, call_asks, put_bids, put_asks = np.loadtxt(get_chain_path(name)).T
        index = np.abs(strikes - expected).argmin()
        lowest = (strikes + call_bids - put_asks)[index]
        highest = (strikes + call_asks - put_bids)[index]
        yield [name, f"{result.forward:.2f}", f"{expected:.2f}", f"{lowest:.2f} to {highest:.2f}"]


def build_long_chain(result: ImpliedResult, quotes: Quotes) -> pd.DataFrame:
    """Return `quotes`, and their other sides by parity, in a layout that both libraries read."""
    shifts = result.discount_factor * (result.forward - quotes.strikes)
    shifts = np.where(quotes.is_call, -shifts, shifts)
    table = pd.DataFrame(
        {
            "strike": np.tile(quotes.strikes, 2),
            "option_type": np.where(np.append(quotes.is_call, ~quotes.is_call), "C", "P"),
            "bid": np.append(quotes.bids, quotes.bids + shifts),
            "ask": np.append(quotes.asks, quotes.asks + shifts),
            "expiry": pd.Timestamp(result.expiry),
        }
    )
    table["bid"] = table["bid"].clip(lower=1e-3)  # oipd refuses a perturbed bid below zero
    return table.assign(last_price=(table["bid"] + table["ask"]) / 2)


def fit_oipd(chain: pd.DataFrame, result: ImpliedResult) -> np.ndarray:
    """Return the tail quantiles of oipd's SVI fit, which is given the rate and the forward."""
    terms = result.to_dict()["implied"]
    market = oipd.MarketInputs(
        risk_free_rate=-np.log(result.discount_factor) / terms["years"],
        risk_free_rate_mode="continuous",
        valuation_date=pd.Timestamp(terms["date"]),
        underlying_price=result.forward,
    )
    with warnings.catch_warnings(action="ignore"):
        curve = oipd.ProbCurve.from_chain(chain, market)
        return np.array([curve.quantile(probability) for probability in TAIL_PROBABILITIES])


def measure_peer_stability() -> TableRows:
    if not check_peer_installed("oipd"):
        return
    for name, result in iter_sample_fits():
        if name not in PEER_STABILITY_CHAINS:
            continue
        rng = np.random.default_rng(0)
        quantiles = []
        for _ in range(PEER_PERTURBATION_COUNT):
            quotes = perturb_quotes(get_quotes(result), rng)
            mixture = fit_implied_mixture(quotes, result.forward, result.discount_factor).mixture
            actual = np.exp(mixture.quantile(TAIL_PROBABILITIES))
            quantiles.append([actual, fit_oipd(build_long_chain(result, quotes), result)])
        sds = 1e4 * np.std(quantiles, axis=0, ddof=1) / result.forward
        yield [name, *(f"{sd:.1f}" for sd in sds.T.ravel())]


def measure_speed() -> TableRows:
    for name, result in iter_sample_fits():
        chain = build_long_chain(result, get_quotes(result))
        actual = measure_call(
            partial(mixfit.implied, chain, date=result.to_dict()["implied"]["date"])
        )
        row: list[object] = [name, format_duration(actual.seconds), "", ""]
        if check_peer_installed("oipd"):
            try:
                peer = measure_call(partial(fit_oipd, chain, result))
                row[2:] = [format_duration(peer.seconds), format_speedup(actual, peer)]
            except CalculationError:
                row[2] = "fails"
        yield row
    command = [*MIXFIT_COMMAND, "implied", get_chain_path(CBOE_FILE), "-q"]
    yield ["Cboe SPX, the whole command", format_duration(measure_process(command).seconds), "", ""]


TABLES = {
    "recovery": (
        f"implied: the largest CDF error, over {SEED_COUNT} noisy chains (goal: 0.005)",
        ["Density", "150 strikes: median", "worst", "50 strikes: median", "worst"],
        measure_recovery,
    ),
    "repricing": (
        "implied: out-of-the-money quotes within their spreads (goals: 97%; 95% left out)",
        ["Chain", "Expiries", "Quotes", "Arbitrage", "Fitted", "worst", "Left out", "worst"],
        measure_repricing,
    ),
    "stability": (
        "implied: the sd of tail quantiles under perturbed quotes, in basis points of the forward",
        ["Chain", "1%", "SVI", "99%", "SVI", "SVI within spread", "New modes", "Peak ratio"],
        measure_stability,
    ),
    "peer-stability": (
        "implied: the same beside oipd's SVI",
        ["Chain", "1%", "oipd", "99%", "oipd"],
        measure_peer_stability,
    ),
    "forwards": (
        "implied: the forwards of Cboe's worked example",
        ["Chain", "mixfit", "Cboe", "Spread at the nearest strike"],
        measure_forwards,
    ),
    "speed": (
        "implied: time for an expiry (goals: 20x oipd; the whole file in 10 s)",
        ["Chain", "mixfit", "oipd", "Speedup"],
        measure_speed,
    ),
}


def main(names: list[str] | None = None) -> None:
    for name in names or TABLES:
        title, headers, measure_rows = TABLES[name]
        if name == "recovery" or os.environ.get("MIXFIT_REFERENCE_DATA"):
            print_table(title, headers, measure_rows())
        else:
            print(f"\nMIXFIT_REFERENCE_DATA is not set: skipping the {name} of `implied`.")


if __name__ == "__main__":
    main(sys.argv[1:])
