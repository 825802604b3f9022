"""What `--exog` adds to the log score of held-out series: with VIX, and with noise."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import mixfit
from benchmarks.market_tables import print_gains_by_group
from benchmarks.real_data import ReferenceSeries
from mixfit.data.exogenous import ExogenousSeries, Timestamps

NOISE_PERSISTENCE = 0.98
NOISE_SD = 0.07  # of a daily change, as VIX's
RANDOM_EVENT_RATE = 1 / 63  # one in a quarter


def read_vix_closes() -> pd.Series:
    path = Path(os.environ["MIXFIT_REFERENCE_DATA"], "vix.csv.gz")
    return pd.read_csv(path, index_col=0, parse_dates=True)["CLOSE"]


def load_vix() -> ExogenousSeries:
    closes = read_vix_closes()
    return ExogenousSeries(
        label="VIX",
        path=None,
        column="CLOSE",
        timestamps=Timestamps(closes.index.to_numpy("datetime64[us]")),
        values=closes.to_numpy(),
    )


def generate_noise(dates: pd.Index, rng: np.random.Generator) -> dict[str, pd.Series]:
    """Return predictors on `dates` that say nothing about any market."""
    shocks = rng.standard_normal((3, dates.size))
    columns = {
        "White noise": shocks[0],
        "Persistent noise": 20 * np.exp(lfilter([NOISE_SD], [1, -NOISE_PERSISTENCE], shocks[1])),
        "Random walk": shocks[2].cumsum(),
        "Random events": (rng.random(dates.size) < RANDOM_EVENT_RATE).astype(float),
    }
    return {name: pd.Series(values, dates) for name, values in columns.items()}


def compute_gains(market: ReferenceSeries) -> dict[str, float]:
    """Return the gain from each predictor, in thousandths of a nat a forecast."""

    def compute_score(exog: pd.Series | None) -> float:
        backtest = mixfit.backtest(market.path, outliers="drop", exog=exog)
        return 1000 * backtest.daily["mixfit_log_density"].mean()

    rng = np.random.default_rng(list(market.name.encode()))
    predictors = {"VIX": read_vix_closes(), **generate_noise(market.closes.index, rng)}
    baseline = compute_score(None)
    return {name: compute_score(values) - baseline for name, values in predictors.items()}


def main(quick: bool = False) -> None:
    title = "Gain from --exog, in thousandths of a nat a row (goals: VIX +5 on stocks, noise -0.5)"
    print_gains_by_group(title, compute_gains, range_column="VIX", quick=quick)
