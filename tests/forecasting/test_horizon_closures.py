"""A calendar horizon that ends while the market is closed."""

import pandas as pd
import pytest
from examples import WTI

from mixfit.analysis.horizons import resolve_horizon
from mixfit.errors import MixfitError

FRIDAY = "2018-12-14"


@pytest.mark.parametrize("requested", ["1d", "2d", "50h"])
def test_resolve_horizon_extends_weekend_to_next_row(requested):
    dates = pd.bdate_range(end=FRIDAY, periods=60).to_numpy("datetime64[us]")
    actual = resolve_horizon(requested, dates, 252)
    assert actual.description == "3 calendar days (1 trading day)"
    assert (actual.period_count, actual.years) == (1, 3 / 365)


def test_resolve_horizon_extends_night_to_next_bar():
    dates = pd.date_range(end="2018-12-12 16:00", periods=400, freq="bh").to_numpy("datetime64[us]")
    assert resolve_horizon("2h", dates, 2016).description == "17 hours (1 bar)"
    with pytest.raises(MixfitError):
        resolve_horizon("5min", dates, 2016)


def test_forecast_of_one_day_from_friday_is_that_of_next_row(run):
    actual = run("forecast", WTI, "--until", FRIDAY, "--horizon", "1d")
    assert actual.document == run("forecast", WTI, "--until", FRIDAY).document
    assert "3 calendar days (1 trading day)" in actual.stderr
