"""Seeded synthetic series, and price files of them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from mixfit.arrays import iterate_chunks

VOLATILITY_RUN_LENGTH = 50
REGIME_RUN_LENGTH = 40


def simulate_distributions(n: int, seed: int = 1) -> dict[str, np.ndarray]:
    """Return samples of size `n` from four differently shaped distributions, by name."""
    rng = np.random.default_rng(seed)
    groups = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return {
        "random walk": 100 * np.exp(np.cumsum(rng.normal(0, n**-0.5, n))),
        "heavy tails": 0.01 * rng.standard_t(3, n),
        "tick-rounded": np.round(100 + np.cumsum(rng.normal(0, 5 * n**-0.5, n)), 2),
        "separated groups": rng.normal(np.array([10, 20, 40])[groups], np.array([1, 2, 3])[groups]),
    }


def simulate_prices(n: int, seed: int = 2) -> np.ndarray:
    """Return `n` prices near 1,000, whose returns have heavy tails and clustered volatility."""
    rng = np.random.default_rng(seed)
    run_volatilities = np.exp(rng.normal(0, 0.5, n // VOLATILITY_RUN_LENGTH + 1))
    volatilities = min(0.008, 0.3 * n**-0.5) * run_volatilities.repeat(VOLATILITY_RUN_LENGTH)[:n]
    return 1000 * np.exp(np.cumsum(volatilities * rng.standard_t(6, n)))


def simulate_regime_returns(n: int, series_count: int, seed: int = 3) -> np.ndarray:
    """Return (n, series_count) returns from three regimes of volatility and correlation."""
    rng = np.random.default_rng(seed)
    run_regimes = rng.choice(3, n // REGIME_RUN_LENGTH + 1, p=[0.55, 0.35, 0.1])
    regimes = run_regimes.repeat(REGIME_RUN_LENGTH)[:n, None]
    factor_returns = rng.normal(size=(n, 1)) * rng.uniform(0.5, 1.5, series_count)
    specific_returns = rng.normal(size=(n, series_count)) * np.array([0.7, 1.1, 1.6])[regimes]
    return factor_returns * np.array([0.4, 1.0, 2.5])[regimes] + specific_returns


def simulate_market(n: int, series_count: int) -> pd.DataFrame:
    """Return `n` daily prices of series T0, T1 and so on, from `simulate_regime_returns`."""
    dates = pd.date_range("1990-01-01", periods=n, freq="B", name="Date")
    closes = 100 * np.exp(0.01 * simulate_regime_returns(n, series_count).cumsum(axis=0))
    return pd.DataFrame(closes.round(3), dates, [f"T{index}" for index in range(series_count)])


def simulate_foreign_book(n: int, series_count: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return `n` daily prices with a EURUSD rate, and quantities of which half are in euros."""
    prices = simulate_market(n, series_count)
    positions = pd.DataFrame(
        {
            "Symbol": prices.columns,
            "Quantity": 10 * np.arange(1, series_count + 1),
            "Currency": np.resize(["USD", "EUR"], series_count),
        }
    )
    return prices.assign(EURUSD=(simulate_prices(n, seed=5) / 900).round(4)), positions


def simulate_predictor(dates: pd.Index) -> pd.Series:
    """Return a positive, persistent predictor on `dates`."""
    return pd.Series(simulate_prices(dates.size, seed=7) / 50, dates, name="Close")


def write_bars(
    path: Path, row_count: int, format_price: Callable[[float], str] = "{:.3f}".format
) -> Path:
    """Write `row_count` minute bars of six columns to `path`, with prices by `format_price`."""
    closes = simulate_prices(row_count)
    with path.open("w") as file:
        file.write("Date,Open,High,Low,Close,Volume\n")
        for chunk in iterate_chunks(row_count):
            minutes = np.arange(chunk.start, chunk.stop)
            times = np.datetime64("1930-01-01T00:00:00") + minutes.astype("timedelta64[m]")
            dates = np.strings.replace(times.astype(str), "T", " ").tolist()
            prices = map(format_price, closes[chunk].tolist())
            volumes = (minutes * 7919 % 10**6).tolist()
            file.writelines(
                f"{date},{price},{price},{price},{price},{volume}\n"
                for date, price, volume in zip(dates, prices, volumes, strict=True)
            )
    return path


def write_stacked_series(path: Path, series_count: int, return_count: int) -> Path:
    """Write `series_count` daily series to `path` in long format, with a Ticker column."""
    dates = pd.bdate_range("2010-01-01", periods=return_count + 1).strftime("%Y-%m-%d")
    closes = [simulate_prices(dates.size, seed) for seed in range(series_count)]
    columns = {
        "Date": np.tile(dates, series_count),
        "Ticker": np.repeat([f"T{index}" for index in range(series_count)], dates.size),
        "Close": np.concatenate(closes).round(2),
    }
    pd.DataFrame(columns).to_csv(path, index=False)
    return path
