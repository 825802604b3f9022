import numpy as np
import pandas as pd
import pytest
from examples import build_prices, simulate_garch
from numpy.testing import assert_allclose
from scipy import stats

import mixfit
from mixfit.analysis.horizons import count_backtest_rows, resolve_horizon
from mixfit.errors import MixfitError

pytestmark = pytest.mark.usefixtures("reduced_path_count")


def make_dates(frequency, end="2024-03-15", count=600):
    return pd.date_range(end=end, periods=count, freq=frequency).to_numpy("datetime64[us]")


@pytest.fixture(scope="module")
def hourly_prices():
    """400 days whose last six weeks are calmer than the rest."""
    daily_sds = np.where(np.arange(400) < 358, 0.04, 0.015)
    noise = np.random.default_rng(5).standard_t(6, 400 * 24 - 1) / (1.5 * 24) ** 0.5
    return build_prices(daily_sds.repeat(24)[1:] * noise, "h")


@pytest.mark.parametrize(
    ("frequency", "requested", "row_count", "date"),
    [
        ("B", "7d", 5, "2014-01-20"),
        ("B", "1mo", 23, "2014-02-13"),
        ("D", "30d", 30, "2012-12-19"),
        ("h", "2d", 48, "2010-02-18T18:00:00"),
        ("B", 5, 5, "2014-01-20"),
    ],
)
def test_forecast_counts_calendar_horizon_in_rows(returns, frequency, requested, row_count, date):
    actual = mixfit.forecast(build_prices(returns[:1050], frequency), requested).to_dict()[
        "forecast"
    ]
    assert (actual["horizon"], actual["date"]) == (row_count, date)


def test_resolve_horizon_skips_exchange_holidays():
    holidays = pytest.importorskip("holidays").financial_holidays("NYSE", years=range(2020, 2025))
    dates = pd.bdate_range("2021-01-04", "2024-12-20", freq="C", holidays=list(holidays))
    actual = resolve_horizon("12d", dates.to_numpy("datetime64[us]"), 252)
    assert actual.description == "12 calendar days (6 trading days)"
    assert actual.dates[-1] == np.datetime64("2024-12-31")


@pytest.mark.parametrize(
    ("frequency", "periods_per_year", "requested", "expected"),
    [
        ("W-FRI", 52, "4d", 4 / 7),
        ("W-FRI", 52, "10d", 10 / 7),
        ("W-FRI", 52, "1y", 52),
        ("D", 365, "36h", 1.5),
        ("B", 252, "9d", 5),
        ("ME", 12, "3mo", 3),
        ("h", 8760, "90m", 1.5),
    ],
)
def test_resolve_horizon_keeps_fraction_of_row(frequency, periods_per_year, requested, expected):
    actual = resolve_horizon(
        requested, make_dates(frequency), periods_per_year, allow_fraction=True
    )
    assert actual.period_count == pytest.approx(expected)


@pytest.mark.parametrize(
    ("frequency", "requested"),
    [("B", "2h"), ("W-FRI", "2d"), ("W-FRI", "10d")],
    ids=["hours of daily rows", "under half a row", "fraction not allowed"],
)
def test_resolve_horizon_raises_instead_of_rounding(frequency, requested):
    with pytest.raises(MixfitError) as error:
        resolve_horizon(requested, make_dates(frequency), 252 if frequency == "B" else 52)
    assert error.value.parameter == "horizon"


@pytest.mark.parametrize(
    ("frequency", "requested", "expected"),
    [("B", "1d", 1), ("B", "2w", 10), ("bh", "4h", 4), ("bh", "1w", 40), ("W", "14d", 2)],
)
def test_count_backtest_rows_returns_usual_row_count(frequency, requested, expected):
    assert count_backtest_rows(requested, make_dates(frequency), None) == expected


@pytest.mark.parametrize("day_count", [4, 10, 20])
def test_forecast_and_option_scale_with_time_between_rows(day_count):
    prices = build_prices(np.random.default_rng(0).normal(0, 0.03, 500), "W-FRI")
    model = mixfit.gmm(prices, 1, transform="log-return")
    (weekly_sd,) = model.mixture.sds
    forecast = mixfit.forecast(model, f"{day_count}d", drift=0)
    expected_quantile = stats.norm.ppf(0.01, scale=weekly_sd * (day_count / 7) ** 0.5)
    assert_allclose(forecast.mixture.quantile(0.01), expected_quantile)
    assert forecast.to_dict()["forecast"]["periods"] == pytest.approx(day_count / 7)
    options = mixfit.option(model, prices.iloc[-1], f"{day_count}d").options
    assert_allclose(options["implied_vol"], weekly_sd * (365 / 7) ** 0.5)


def test_simulated_variance_interpolates_between_rows(returns):
    prices = build_prices(returns[:1000], "W-FRI")
    variances = [mixfit.forecast(prices, time).mixture.sd ** 2 for time in ("7d", "10d", "14d")]
    assert_allclose(variances[1], np.interp(10, [7, 14], variances[::2]), rtol=0.04)


@pytest.mark.parametrize("horizon", ["30d", 720])
def test_long_intraday_horizon_agrees_with_daily_resampling(hourly_prices, horizon):
    actual = mixfit.forecast(hourly_prices, horizon)
    expected = mixfit.forecast(hourly_prices, "30d", resample="1d")
    assert_allclose(actual.risk["var"], expected.risk["var"], rtol=0.02)
    document = actual.to_dict()
    assert (document["forecast"]["horizon"], document["forecast"]["resample"]) == (720, "1d")
    assert document["fan"]["steps"][-1] == 720


def test_long_intraday_option_agrees_with_daily_resampling(hourly_prices):
    strike = hourly_prices.iloc[-1]
    actual = mixfit.option(hourly_prices, strike, "30d").options
    expected = mixfit.option(hourly_prices, strike, "30d", resample="1d").options
    assert_allclose(actual, expected, rtol=0.02)


def test_explicit_window_disables_daily_aggregation(hourly_prices):
    settings = mixfit.forecast(hourly_prices, "4d", window=1000).to_dict()["forecast"]
    assert "resample" not in settings
    assert settings["n"] == 1000


def test_long_intraday_horizon_raises_for_short_history(hourly_prices):
    with pytest.raises(MixfitError) as error:
        mixfit.forecast(hourly_prices[-900:], "30d")
    assert error.value.parameter == "horizon"


def test_default_window_spans_four_horizons():
    forecasts = mixfit.forecast(build_prices(simulate_garch(1500)), [1, 300])
    assert [forecast.to_dict()["forecast"]["n"] for forecast in forecasts] == [1000, 1200]
