"""Prices and exchange rates with known last values, and a book resolved without a forecast."""

import numpy as np
import pandas as pd

from mixfit.errors import SeriesFailure
from mixfit.pipeline.inputs import resolve_inputs
from mixfit.pipeline.memory import MemoryTable
from mixfit.pipeline.registry import build_request

LAST_PRICES = frozendict(ALFA=90.0, BETA=80.0, GAMA=100.0)
LAST_RATES = frozendict(EURUSD=1.25, USDJPY=150.0, GBPUSD=1.6, USDSEK=10.0, USDCAD=1.25)


def simulate_market(last_values=LAST_PRICES | LAST_RATES, row_count=300):
    """Return independent random walks on business days that end at `last_values`."""
    rng = np.random.default_rng(5)
    log_prices = rng.normal(0, 0.01, (row_count, len(last_values))).cumsum(axis=0)
    prices = np.exp(log_prices - log_prices[-1]) * list(last_values.values())
    dates = pd.bdate_range(end="2024-07-12", periods=row_count, name="Date")
    return pd.DataFrame(prices, dates, list(last_values))


MARKET = simulate_market()


def resolve_job(book, prices=MARKET, **keywords):
    request = build_request("forecast", {"book": book, **keywords}, returns_object=True)
    sources = prices if isinstance(prices, list) else MemoryTable(prices)
    (job,) = resolve_inputs(request, sources).jobs
    if isinstance(job, SeriesFailure):
        raise job.error
    return job


def resolve_book(book, prices=MARKET, **keywords):
    return resolve_job(book, prices, **keywords).book
