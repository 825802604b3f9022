"""Simulate the daily closes of an imaginary stock in yen, and a dollar-yen exchange rate."""

import sys

import numpy as np
import pandas as pd

rng = np.random.default_rng(7)
dates = pd.bdate_range("2019-01-01", "2024-12-31", name="Date")
rate_returns = 0.0002 + 0.0045 * rng.standard_t(6, dates.size)
# An exporter gains when the yen weakens.
stock_returns = 0.0003 + 0.4 * rate_returns + 0.012 * rng.standard_t(5, dates.size)
closes = {
    "AUTO": (1500 * np.exp(stock_returns.cumsum())).round(1),
    "USDJPY": (110 * np.exp(rate_returns.cumsum())).round(2),
}
pd.DataFrame(closes, dates).to_csv(sys.stdout, lineterminator="\n")
