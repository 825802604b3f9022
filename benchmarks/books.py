"""Calibration of a book's value at risk, and the joint log score beside DCC-GJR with t errors.

`main(held_out=False)` uses the tuning series, and the default uses the others.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy import multiarch

import mixfit
from benchmarks.forecasting import format_breach_rate
from benchmarks.measure import (
    TableRows,
    check_peer_installed,
    format_duration,
    format_speedup,
    measure_call,
    print_table,
)
from benchmarks.real_data import iter_reference_series, load_stock_panel
from mixfit.execution.executor import SERIAL_EXECUTOR
from mixfit.forecasting.backtest import compute_horizon_totals
from mixfit.forecasting.baselines import BacktestQuery
from mixfit.forecasting.features import combine_bar_measures
from mixfit.forecasting.joint_backtest import evaluate_book
from mixfit.forecasting.walk_forward import WalkForwardSchedule, run_walk_forward
from mixfit.forecasting.windows import History
from mixfit.risk.measures import Position

WINDOW = 1000
SHORT_HISTORY_WINDOW = 500
REFIT_INTERVAL = 60
TAIL_PROBABILITY = 0.01
PATH_COUNT = 4000
HORIZONS = (1, 10)
TRACKING_ERRORS_BP = (1, 10, 50)
STOCKS_PER_BOOK = 8


class BookCase(NamedTuple):
    """A book, and the table row in which its breaches are pooled."""

    group: str
    bars: list[pd.DataFrame]  # Close, and optionally Open, High, Low and Volume, of each position
    amounts: list[float]


def load_bars(group: str, held_out: bool) -> list[pd.DataFrame]:
    return [
        pd.read_csv(market.path, index_col=0, parse_dates=True)
        for market in iter_reference_series()
        if market.group == group and market.is_held_out == held_out
    ]


def build_history(bars: list[pd.DataFrame], dates: pd.Index) -> History:
    """Return the log returns, ranges, volumes and opening gaps of `bars` on `dates`."""

    def stack_column(name: str) -> np.ndarray:
        return np.array([frame.reindex(index=dates, columns=[name])[name] for frame in bars], float)

    lows = stack_column("Low")
    lows[lows <= 0] = np.nan
    log_closes = np.log(stack_column("Close"))
    returns = np.diff(log_closes)
    gaps = np.log(stack_column("Open"))[:, 1:] - log_closes[:, :-1]
    return History(
        values=returns,
        ranges=combine_bar_measures(returns, np.log(stack_column("High") / lows)[:, 1:], gaps),
        volumes=stack_column("Volume")[:, 1:],
        gaps=gaps,
    )


def compute_percentiles(case: BookCase, horizon: int) -> pd.Series:
    """Return the out-of-sample percentile of each realized P&L, as `backtest --book` does."""
    dates = pd.concat([frame["Close"] for frame in case.bars], axis=1, join="inner").dropna().index
    history = build_history(case.bars, dates)
    row_count = history.values.shape[1]
    window = WINDOW if row_count > 2 * WINDOW else SHORT_HISTORY_WINDOW
    query = BacktestQuery(
        breach_probabilities=np.array([TAIL_PROBABILITY]),
        position=Position(is_log=True),
        horizon=horizon,
        is_relative=True,
        path_count=PATH_COUNT,
    )
    results = run_walk_forward(
        partial(evaluate_book, np.array(case.amounts, float), query, None),
        history,
        compute_horizon_totals(history.values.T, horizon),
        WalkForwardSchedule.create(row_count, window, REFIT_INTERVAL, horizon),
        SERIAL_EXECUTOR,
        seconds_per_refit=0,
    )
    percentiles = np.concatenate([forecasts.percentiles for forecasts in results])
    return pd.Series(percentiles, dates[1 + window :][: percentiles.size])


def generate_hedges(stocks: list[pd.DataFrame], rng: np.random.Generator) -> Iterator[BookCase]:
    """Yield stocks against simulated trackers, with normal or t errors, and inverse funds."""
    for index, stock in enumerate(stocks[:4]):
        returns = stock["Close"].pct_change().fillna(0)
        for error_bp in TRACKING_ERRORS_BP:
            errors = rng.standard_normal(len(stock))
            if index % 2:
                errors = rng.standard_t(4, len(stock)) / 2**0.5
            tracker = (1 + returns + error_bp * 1e-4 * errors).cumprod().to_frame()
            yield BookCase(f"Tracker, {error_bp} bp", [stock, tracker], [1, -1])
        inverse = (1 - returns + 2e-4 * rng.standard_normal(len(stock))).cumprod().to_frame()
        yield BookCase("Inverse fund, both long", [stock, inverse], [1, 1])
        yield BookCase("Inverse fund, both short", [stock, inverse], [-1, -1])


def generate_stock_books(
    stocks: list[pd.DataFrame], rng: np.random.Generator
) -> Iterator[BookCase]:
    for start in range(0, len(stocks) - STOCKS_PER_BOOK + 1, STOCKS_PER_BOOK // 2):
        bars = stocks[start : start + STOCKS_PER_BOOK]
        concentrated = rng.dirichlet(np.full(STOCKS_PER_BOOK, 0.3))
        for side, name in ((1, "long"), (-1, "short")):
            yield BookCase(f"Stocks, {name}", bars, [side] * STOCKS_PER_BOOK)
            yield BookCase(f"Stocks, {name}", bars, list(side * concentrated))
        signs = rng.permutation(np.resize([1.0, -1.0], STOCKS_PER_BOOK))
        yield BookCase("Stocks, long-short", bars, list(signs))
        yield BookCase("Stocks, long-short", bars[:2], [1, -1])


def generate_small_books(group: str, series: list[pd.DataFrame]) -> Iterator[BookCase]:
    """Yield each of `series` alone, all together, and in pairs, on both sides."""
    for side, name in ((1, "long"), (-1, "short")):
        for bars in series:
            yield BookCase(f"{group}, {name}", [bars], [side])
        yield BookCase(f"{group}, {name}", series, [side] * len(series))
        for pair in pairwise(series):
            yield BookCase(f"{group}, long-short", list(pair), [side, -side])


def generate_asynchronous_books(series: list[pd.DataFrame]) -> Iterator[BookCase]:
    """Yield pairs in which one leg is priced at the open, and the other at the close."""
    for first, second in pairwise(series):
        opens = second["Open"].to_frame("Close")
        yield BookCase("Closing hours, long-short", [first, opens], [1, -1])
        yield BookCase("Closing hours, long-short", [second, opens], [-1, 1])
        yield BookCase("Closing hours, long", [first, opens], [1, 1])


def generate_cases(held_out: bool) -> Iterator[BookCase]:
    rng = np.random.default_rng(int(held_out))
    stocks = load_bars("Stocks", held_out)
    if not stocks:
        return
    yield from generate_hedges(stocks, rng)
    yield from generate_stock_books(stocks, rng)
    yield from generate_small_books("Currencies", load_bars("FX", held_out))
    yield from generate_small_books("Coins", load_bars("Coins", held_out))
    yield from generate_asynchronous_books(load_bars("Funds", held_out) + stocks[:2])


def measure_calibration(held_out: bool) -> TableRows:
    cases_by_group: dict[str, list[BookCase]] = {}
    for case in generate_cases(held_out):
        cases_by_group.setdefault(case.group, []).append(case)
    for group, cases in cases_by_group.items():
        breach_rates = []
        for horizon in HORIZONS:
            percentiles = pd.concat([compute_percentiles(case, horizon) for case in cases])
            breach_rates.append(format_breach_rate(percentiles < TAIL_PROBABILITY))
        yield [group, len(cases), f"{percentiles.size:,}", *breach_rates]


def compute_dcc_log_densities(returns: np.ndarray) -> np.ndarray:
    """Return the out-of-sample log density of each row of `returns` after the first window."""
    log_densities = []
    with warnings.catch_warnings(action="ignore"):
        for origin in range(WINDOW, len(returns), REFIT_INTERVAL):
            fit = multiarch.DCC(returns[origin - WINDOW : origin], vol="gjr", dist="t").fit(se=None)
            filtered = fit.apply(returns[origin - WINDOW : origin + REFIT_INTERVAL])
            log_densities.append(np.array(filtered.loglik_obs)[WINDOW:])
    return np.concatenate(log_densities)


def compare_log_scores(stocks: pd.DataFrame) -> TableRows:
    for panel in (stocks.iloc[:, :8], stocks.iloc[:, 8:16], stocks):
        series_count = panel.shape[1]
        mixfit_run = measure_call(partial(mixfit.backtest, panel, book=dict.fromkeys(panel, 1)))
        dcc_run = measure_call(partial(compute_dcc_log_densities, np.diff(np.log(panel), axis=0)))
        gains = mixfit_run.result.daily["mixfit_log_density"] - dcc_run.result
        yield [
            series_count,
            f"{1000 * gains.mean() / series_count:+.1f}",
            format_duration(mixfit_run.seconds),
            format_speedup(mixfit_run, dcc_run),
        ]


def main(held_out: bool = True) -> None:
    print_table(
        "Breaches of a book's 99% VaR (goals: 0.8% to 1.2% at one day, 0.6% to 1.6% at ten)",
        ["Books", "Count", "Forecasts", "One day", "Ten days"],
        measure_calibration(held_out),
    )
    if not check_peer_installed("multiarch"):
        return
    print_table(
        "Joint log score over DCC, in thousandths of a nat per value (goals: +10, 5x)",
        ["Stocks", "Gain", "Backtest time", "Ratio"],
        compare_log_scores(load_stock_panel(held_out)),
    )
