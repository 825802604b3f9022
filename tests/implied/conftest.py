import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm


@pytest.fixture
def quotes():
    """Black-Scholes quotes: forward 101, volatility 30%, rate 5%, from 2025-01-02 to 2025-03-16."""
    strikes = np.arange(70.0, 146.0, 2.5)
    sd = 0.3 * 0.2**0.5
    d1 = np.log(101 / strikes) / sd + sd / 2
    calls = np.exp(-0.01) * (101 * norm.cdf(d1) - strikes * norm.cdf(d1 - sd))
    puts = calls - np.exp(-0.01) * (101 - strikes)
    columns = {"strike": strikes}
    for side, values in (("call", calls), ("put", puts)):
        columns[f"{side}_bid"] = (0.99 * values - 0.005).round(4)
        columns[f"{side}_ask"] = (1.01 * values + 0.005).round(4)
    return pd.DataFrame(columns)


@pytest.fixture
def terms():
    return {"date": "2025-01-02", "expiry": "2025-03-16"}
