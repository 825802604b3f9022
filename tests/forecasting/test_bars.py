import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mixfit

REPORT_INTERVAL = 65  # business days: 13 weeks


@pytest.fixture(scope="module")
def bars():
    """Brownian bars, with a wide range, a gap and high volume every 13 weeks."""
    rng = np.random.default_rng(0)
    row_count = 16 * REPORT_INTERVAL + 1
    factors = np.where(np.arange(row_count) % REPORT_INTERVAL, 1, 4)
    gaps = 0.004 * factors**1.5 * rng.standard_normal(row_count)
    paths = 0.002 * factors[:, None] * rng.standard_normal((row_count, 25)).cumsum(axis=1)
    closes = (gaps + paths[:, -1]).cumsum()
    opens = closes - paths[:, -1]
    log_prices = {
        "Open": opens,
        "High": opens + paths.max(axis=1, initial=0),
        "Low": opens + paths.min(axis=1, initial=0),
        "Close": closes,
    }
    prices = 50 * np.exp(pd.DataFrame(log_prices, pd.bdate_range("2020-01-06", periods=row_count)))
    return prices.assign(Volume=1e6 * factors * rng.lognormal(0, 0.2, row_count))


def test_forecast_widens_on_day_of_recurring_report(bars):
    assert mixfit.forecast(bars[:-1]).mixture.sd > 1.8 * mixfit.forecast(bars[:-4]).mixture.sd


def test_forecast_uses_open_and_adjusts_it_with_close(bars):
    expected = mixfit.forecast(bars).mixture.sd
    quoted = bars.assign(**{"Adj Close": bars["Close"]})
    quoted.iloc[:-3, :4] *= 1.05
    assert_allclose(mixfit.forecast(quoted).mixture.sd, expected, rtol=1e-6)
    assert mixfit.forecast(bars.drop(columns="Open")).mixture.sd != pytest.approx(expected)
