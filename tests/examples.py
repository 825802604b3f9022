"""Seeded series, and reference implementations to check the optimized code against."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from scipy.stats import norm

from mixfit.data.prepare import prepare_series
from mixfit.errors import SeriesFailure
from mixfit.forecasting.forecaster import fit_forecasters, select_last_window
from mixfit.forecasting.windows import History
from mixfit.readers.read import read_raw_series

ROOT = Path(__file__).parents[1]
WTI = ROOT / "sample_data/wti.csv"
COIN = ROOT / "sample_data/coin.csv"
MARKET = ROOT / "sample_data/market.csv"


def make_two_clusters():
    """300 draws of N(0, 1) and 200 of N(5, 1), shuffled."""
    rng = np.random.default_rng(1)
    return rng.permutation(np.append(rng.normal(0, 1, 300), rng.normal(5, 1, 200)))


def make_scale_mixture(n=2000, seed=2):
    """Around 0, with sd 1 four times in five and 3 otherwise."""
    rng = np.random.default_rng(seed)
    return rng.normal(0, np.where(rng.random(n) < 0.8, 1, 3))


def make_varied_sample(seed, n):
    """One of several kinds of data, by the seed."""
    rng = np.random.default_rng(seed)
    shapes = [
        rng.standard_t(3, n),
        rng.normal(size=n).cumsum(),
        rng.normal(size=n).cumsum().round(),
        rng.normal(rng.choice([0, 4, 30], n), 1),
        rng.lognormal(0, 1.5, n),
    ]
    return shapes[seed % len(shapes)]


def compute_log_likelihood(values, mixture):
    """`mixture` is a Mixture, or the array of `CommandResult.mixture`."""
    if not isinstance(mixture, np.ndarray):
        mixture = (mixture.weights, mixture.means, mixture.sds)
    weights, means, sds = mixture
    return logsumexp(norm.logpdf(values[:, None], means, sds), b=weights, axis=1).sum()


def read_series(source, settings):
    (raw,) = read_raw_series(source, [settings])
    if isinstance(raw, SeriesFailure):
        raise raw.error
    return prepare_series(raw)


def fit_forecaster(values, window=1000, horizon=1, relative=False):
    past = select_last_window(History(values), window, horizon)
    return fit_forecasters([past], horizon, relative)[0]


def simulate_garch(n, seed=7):
    """Returns of a GJR-GARCH with Student t errors, like a stock index's."""
    variance = 1e-4
    values = []
    for shock in np.random.default_rng(seed).standard_t(6, n) / np.sqrt(1.5):
        values.append(move := np.sqrt(variance) * shock)
        variance = 1.5e-6 + (0.03 + 0.12 * (move < 0)) * move**2 + 0.895 * variance
    return np.array(values)


def build_prices(returns, frequency="B"):
    dates = pd.date_range("2010-01-04", periods=len(returns) + 1, freq=frequency, name="Date")
    return pd.Series(100 * np.exp(np.append(0, np.cumsum(returns))), dates, name="Close")


def simulate_market(n=800, d=4, seed=3):
    """Prices of series A, B, C and so on, with a common factor and common volatility."""
    rng = np.random.default_rng(seed)
    common = simulate_garch(n, seed)
    specific = rng.standard_t(6, (n, d)) * np.linspace(0.004, 0.012, d)
    returns = common[:, None] * np.linspace(0.5, 1.3, d) + specific
    return pd.concat({chr(65 + i): build_prices(returns[:, i]) for i in range(d)}, axis=1)


def simulate_two_states(n, seed=0, df=None, stay=0.98):
    """Returns whose sd is 1% or 3%, in persistent regimes."""
    rng = np.random.default_rng(seed)
    states = (rng.random(n) > stay).cumsum() % 2
    shocks = rng.standard_normal(n) if df is None else rng.standard_t(df, n)
    return shocks * np.array([0.01, 0.03])[states]
