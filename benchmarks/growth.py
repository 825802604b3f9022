"""Scaling of the Python functions: time and memory at a typical size and at ten times that size."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import mixfit
from benchmarks.implied_chains import simulate_surface
from benchmarks.measure import TableRows, format_speedup, measure_call, print_table
from benchmarks.simulated import (
    simulate_foreign_book,
    simulate_market,
    simulate_predictor,
    simulate_prices,
    simulate_regime_returns,
)


class ScalingCase(NamedTuple):
    """`make_workload` prepares the data of a size, and returns the call to measure."""

    name: str
    base_size: int
    make_workload: Callable[[int], Callable[[], object]]


def simulate_returns(sample_size: int) -> np.ndarray:
    return np.asarray(np.diff(np.log(simulate_prices(sample_size + 1, seed=11))))


def make_fit(method: str, k: int | str, row_count: int, **options: Any) -> Callable[[], object]:
    return partial(getattr(mixfit, method), simulate_returns(row_count), k, **options)


def make_bootstrap(draw_count: int) -> Callable[[], object]:
    return partial(mixfit.gmm, simulate_returns(2000), [2, 3], bootstrap=draw_count)


def make_joint_fit(method: str, row_count: int, series_count: int = 6) -> Callable[[], object]:
    return partial(getattr(mixfit, method), simulate_regime_returns(row_count, series_count), 3)


def make_backtest(horizon: int, row_count: int) -> Callable[[], object]:
    return partial(mixfit.backtest, simulate_prices(row_count), horizon)


def make_book_forecast(horizon: int, series_count: int) -> Callable[[], object]:
    prices = simulate_market(1500, series_count)
    return partial(mixfit.forecast, prices, horizon, book=dict.fromkeys(prices, 1))


def make_allocation(series_count: int, **options: Any) -> Callable[[], object]:
    return partial(mixfit.allocate, simulate_market(1500, series_count), **options)


def make_comparison(transform: str, row_count: int) -> Callable[[], object]:
    return partial(mixfit.compare, simulate_prices(row_count, seed=11), transform=transform)


def make_band(draw_count: int) -> Callable[[], object]:
    return partial(mixfit.gmm(simulate_returns(2000), 3).plot, band=draw_count)


def make_walk_forward(row_count: int) -> Callable[[], object]:
    fit = mixfit.hmm(simulate_market(row_count, 1)["T0"], 2, transform="log-return")
    return partial(fit.score, walk_forward=True)


def make_model_backtest(row_count: int) -> Callable[[], object]:
    fit = mixfit.gmm(simulate_prices(row_count), 3, transform="log-return")
    return partial(mixfit.backtest, fit)


def make_exogenous_backtest(row_count: int) -> Callable[[], object]:
    prices = simulate_market(row_count, 1)["T0"]
    return partial(mixfit.backtest, prices, exog=simulate_predictor(prices.index))


def make_paths(path_count: int) -> Callable[[], object]:
    forecast = mixfit.forecast(simulate_market(1500, 1)["T0"])
    return partial(forecast.sample, paths=path_count, horizon=30)


def make_scenarios(series_count: int) -> Callable[[], object]:
    prices, positions = simulate_foreign_book(1500, series_count)
    scenarios = {"replay": "1991-01-02:1991-03-01", "shock": {"T0": -0.1}}
    return partial(mixfit.forecast, prices, book=positions, base_currency="USD", **scenarios)


def make_implied_fit(expiry_count: int, strike_count: int = 100) -> Callable[[], object]:
    return partial(mixfit.implied, simulate_surface(expiry_count, strike_count))


CASES = [
    ScalingCase("`gmm`, rows", 500_000, partial(make_fit, "gmm", 3)),
    ScalingCase("`gmm`, k auto, rows", 500_000, partial(make_fit, "gmm", "auto")),
    ScalingCase("`gmm`, t, rows", 500_000, partial(make_fit, "gmm", 3, family="t")),
    ScalingCase("`hmm`, rows", 100_000, partial(make_fit, "hmm", 3)),
    ScalingCase("`hmm`, k auto, rows", 2_000, partial(make_fit, "hmm", "auto")),
    ScalingCase("Bootstrap, draws", 100, make_bootstrap),
    ScalingCase("Joint `gmm` of 6, rows", 100_000, partial(make_joint_fit, "gmm")),
    ScalingCase("Joint `hmm` of 6, rows", 20_000, partial(make_joint_fit, "hmm")),
    ScalingCase("Joint `gmm`, series", 5, partial(make_joint_fit, "gmm", 4000)),
    ScalingCase("`backtest`, rows", 20_000, partial(make_backtest, 1)),
    ScalingCase("`backtest`, horizon 10, rows", 5_000, partial(make_backtest, 10)),
    ScalingCase("Book forecast, series", 50, partial(make_book_forecast, 1)),
    ScalingCase("Book forecast, horizon 10, series", 50, partial(make_book_forecast, 10)),
    ScalingCase("`allocate`, series", 50, make_allocation),
    ScalingCase("`allocate` with shorts, series", 50, partial(make_allocation, min_weight=-1)),
    ScalingCase("Risk parity, series", 50, partial(make_allocation, objective="risk-parity")),
    ScalingCase("Two currencies and scenarios, series", 50, make_scenarios),
    ScalingCase("`compare` of returns, rows", 4_000, partial(make_comparison, "log-return")),
    ScalingCase("`compare` of prices, rows", 4_000, partial(make_comparison, "none")),
    ScalingCase("Density band, draws", 200, make_band),
    ScalingCase("Walk-forward regimes, rows", 5_000, make_walk_forward),
    ScalingCase("`backtest` of a `gmm`, rows", 5_000, make_model_backtest),
    ScalingCase("`backtest` with `exog`, rows", 5_000, make_exogenous_backtest),
    ScalingCase("Price paths of 30 days", 10_000, make_paths),
    ScalingCase("`implied`, strikes", 100, partial(make_implied_fit, 1)),
    ScalingCase("`implied`, expiries", 4, make_implied_fit),
]


def measure_scaling() -> TableRows:
    for case in CASES:
        base = measure_call(case.make_workload(case.base_size), trace_memory=True)
        tenfold = measure_call(case.make_workload(10 * case.base_size), trace_memory=True)
        yield [case.name, f"{case.base_size:,}", base, tenfold, format_speedup(base, tenfold)]


def main() -> None:
    headers = ["Workload, and what grows", "Base size", "Cost", "At ten times", "Time ratio"]
    print_table("Scaling", headers, measure_scaling())
