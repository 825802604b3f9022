"""Real price series.

The markets are in the directory that MIXFIT_REFERENCE_DATA names. Without it, the series that ship
with `skfolio` and `arch` replace them, although mixfit was tuned on some of those.
"""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
lazy from arch.data import nasdaq, sp500, wti

from mixfit.data.prepare import prepare_series
from mixfit.data.series import PreparedSeries
from mixfit.errors import SeriesFailure
from mixfit.options.table import TableOptions
from mixfit.readers.files.source import open_source
from mixfit.readers.read import HIGH_LOW_VOLUME_FIELDS, read_raw_series

TWENTY_YEAR_ROW_COUNT = 5_031


class BenchmarkSeries(NamedTuple):
    name: str
    group: str
    closes: pd.Series
    path: Path | None = None


def iter_packaged_series() -> Iterator[BenchmarkSeries]:
    """Yield the series that ship with arch and, if it is installed, skfolio."""
    yield BenchmarkSeries("S&P 500", "Indices", sp500.load()["Close"])
    yield BenchmarkSeries("Nasdaq", "Indices", nasdaq.load()["Close"])
    yield BenchmarkSeries("WTI", "Oil", wti.load()["DCOILWTICO"])
    if (package := find_spec("skfolio")) and package.origin:
        path = Path(package.origin).parent / "datasets/data/sp500_dataset.csv.gz"
        for name, closes in pd.read_csv(path, index_col=0).items():
            yield BenchmarkSeries(str(name), "Stocks", closes)


GROUP_BY_DIRECTORY = {
    "stocks": "Stocks",
    "funds": "Funds",
    "fx": "FX",
    "crypto": "Coins",
    "hourly": "Hourly bars",
}
# Nothing was tuned on the other series of these directories.
TUNING_MARKETS = {
    *("funds/DIA", "funds/XLK", "fx/EURCHF", "fx/EURUSD", "fx/XAGUSD"),
    *("crypto/BTCUSD", "crypto/DOGEUSDT", "hourly/BTCUSD", "hourly/USA500IDXUSD"),
}


class ReferenceSeries(NamedTuple):
    name: str
    group: str
    path: Path
    is_held_out: bool

    @property
    def closes(self) -> pd.Series:
        return pd.read_csv(self.path, index_col=0, parse_dates=True)["Close"]

    @property
    def series(self) -> PreparedSeries:
        """The log returns, as `mixfit forecast` reads them."""
        with open_source(str(self.path)) as source:
            (raw_series,) = read_raw_series(
                source, [TableOptions(transform="log-return")], extras=HIGH_LOW_VOLUME_FIELDS
            )
        if isinstance(raw_series, SeriesFailure):
            raise raw_series.error
        return prepare_series(raw_series)


def iter_reference_series() -> Iterator[ReferenceSeries]:
    """Yield the OHLC series of the reference data. Every second stock is held out from tuning."""
    if not (root := os.environ.get("MIXFIT_REFERENCE_DATA")):
        return
    for directory, group in GROUP_BY_DIRECTORY.items():
        for index, path in enumerate(sorted(Path(root, "markets", directory).glob("*.csv.gz"))):
            name = f"{directory}/{path.name.removesuffix('.csv.gz')}"
            is_tuning_series = index % 2 == 0 if directory == "stocks" else name in TUNING_MARKETS
            yield ReferenceSeries(
                name=name, group=group, path=path, is_held_out=not is_tuning_series
            )


def get_small_table_path() -> Path:
    """Return a table of about 1,800 daily closes: the reference BTC data, or else a sample."""
    if root := os.environ.get("MIXFIT_REFERENCE_DATA"):
        return Path(root, "btc/btc_usd.csv")
    return Path(__file__).parents[1] / "sample_data/coin.csv"


def load_stock_panel(held_out: bool = True) -> pd.DataFrame:
    """Load the closes of the stocks with a full history; without reference data, skfolio's."""
    closes = {
        series.name: series.closes
        for series in iter_reference_series()
        if series.group == "Stocks" and series.is_held_out == held_out
    }
    if not closes:
        return load_packaged_panel()[-TWENTY_YEAR_ROW_COUNT:]
    return pd.concat(closes, axis=1, sort=True).dropna(axis=1)


def load_packaged_panel() -> pd.DataFrame:
    """Load the closes of skfolio's 20 stocks."""
    closes = {
        prices.name: prices.closes for prices in iter_packaged_series() if prices.group == "Stocks"
    }
    if not closes:
        raise ModuleNotFoundError("No module named 'skfolio'", name="skfolio")
    panel = pd.concat(closes, axis=1)
    return panel.set_axis(pd.DatetimeIndex(panel.index))


def load_held_out_returns(row_count: int) -> dict[str, np.ndarray]:
    """Load the last `row_count` log returns of six held-out stocks, by ticker."""
    returns = np.log(load_stock_panel()).diff()[-row_count:].iloc[:, ::3].iloc[:, :6]
    return {name.removeprefix("stocks/"): values.to_numpy() for name, values in returns.items()}


def load_held_out_series() -> list[BenchmarkSeries]:
    """Load every held-out series; without reference data, the packaged ones."""
    reference_series = [
        BenchmarkSeries(
            name=series.name, group=series.group, closes=series.closes, path=series.path
        )
        for series in iter_reference_series()
        if series.is_held_out
    ]
    return reference_series or [
        prices._replace(closes=prices.closes.dropna()) for prices in iter_packaged_series()
    ]
