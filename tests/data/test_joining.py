"""Alignment of several series, and imputation of the changes that one of them lacks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixfit.data.joining import join_series
from mixfit.data.prepare import prepare_series
from mixfit.data.series import ColumnName, PriceColumns, RawSeries
from mixfit.errors import MixfitError
from mixfit.options.table import TableOptions

ROW_COUNT = 1_200
BETA = 1.5
MARKET_SD = 0.01
SPECIFIC_SD = 0.02


def make_raw_series(name, prices, contracts=None, **options):
    index = prices.index
    wall_clock = index.tz_localize(None)
    utc_offsets = None
    if index.tz is not None:
        utc_offsets = (wall_clock - index.tz_convert(None)).total_seconds().to_numpy(int)
    rows = PriceColumns(
        prices=prices.to_numpy(),
        dates=wall_clock.to_numpy("datetime64[us]"),
        lines=np.arange(prices.size) + 2,
        utc_offsets=utc_offsets,
        contracts=contracts,
    )
    settings = TableOptions(**{"transform": "return"} | options)
    return RawSeries(rows, settings, ColumnName(name, name), label=name, name=name)


def join_prices(prices_by_name, scope="none", required_count=None, **options):
    raw_series = [
        make_raw_series(name, prices, **options) for name, prices in prices_by_name.items()
    ]
    return join_series(raw_series, required_count, imputation_scope=scope)


def get_warning_codes(panel):
    return [warning.code for warning in panel.warnings]


@pytest.fixture
def prices():
    """Daily prices of a market, an unrelated series, a stock with known risk, and its tracker."""
    rng = np.random.default_rng(11)
    market = rng.normal(0, MARKET_SD, ROW_COUNT)
    stock = BETA * market + rng.normal(0, SPECIFIC_SD, ROW_COUNT)
    returns = {
        "market": market,
        "other": rng.normal(0, MARKET_SD, ROW_COUNT),
        "stock": stock,
        "tracker": stock + rng.normal(0, 1e-4, ROW_COUNT),
    }
    dates = pd.bdate_range("2019-01-07", periods=ROW_COUNT)
    return 100 * (1 + pd.DataFrame(returns, dates)).cumprod()


@pytest.fixture
def hourly_prices(prices):
    """The same prices around the clock, across the end of daylight saving time."""
    return prices.set_axis(pd.date_range("2023-10-10", periods=ROW_COUNT, freq="h", tz="UTC"))


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kolkata", "Europe/Berlin"])
@pytest.mark.parametrize("resample", [None, "4h"])
def test_join_matches_instants_when_intraday_offsets_differ(hourly_prices, zone, resample):
    series = dict(hourly_prices[["market", "stock"]])
    expected = join_prices(series, resample=resample)
    actual = join_prices(series | {"stock": series["stock"].tz_convert(zone)}, resample=resample)
    assert_array_equal(actual.values, expected.values)
    assert not actual.warnings


@pytest.mark.parametrize("hidden_zone", ["UTC", "Asia/Tokyo"])
def test_join_infers_time_zone_when_one_series_has_no_offsets(hourly_prices, hidden_zone):
    market = hourly_prices["market"].tz_convert("Asia/Tokyo")
    stock = hourly_prices["stock"].tz_convert(hidden_zone).tz_localize(None)
    panel = join_prices({"market": market, "stock": stock})
    assert_allclose(panel.values, hourly_prices[["market", "stock"]].pct_change()[1:], atol=1e-14)
    assert get_warning_codes(panel) == ["assumed_time_zone"]


@pytest.mark.parametrize("saved_zone", ["UTC", "America/New_York"])
@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "Europe/London", "Asia/Shanghai", "Asia/Kolkata", "Pacific/Auckland"]
)
def test_join_matches_trading_dates_when_midnights_are_converted(prices, zone, saved_zone):
    market = prices["market"].tz_localize("America/New_York").tz_convert(saved_zone)
    stock = prices["stock"].tz_localize(zone).tz_convert(saved_zone)
    panel = join_prices({"stock": stock, "market": market})
    assert_allclose(panel.values, prices[["stock", "market"]].pct_change()[1:], atol=1e-14)
    assert_array_equal(panel.dates, prices.index[1:])


@pytest.mark.parametrize("frequency", ["D", "W-MON", "MS"])
def test_prepare_restores_trading_dates_at_other_frequencies(prices, frequency):
    dates = pd.date_range("2010-01-04", periods=100, freq=frequency)
    stamps = dates.tz_localize("Europe/Paris").tz_convert("UTC")
    series = prepare_series(make_raw_series("stock", prices["stock"][:100].set_axis(stamps)))
    assert_array_equal(series.rows.dates, dates)


@pytest.mark.parametrize(
    ("zone", "close", "weekmask", "saved_zone"),
    [
        ("America/New_York", "16h", "1111100", "UTC"),
        ("America/Chicago", "17h", "1111100", "UTC"),
        ("Asia/Jerusalem", "17h", "1111001", "Asia/Jerusalem"),
    ],
)
def test_prepare_keeps_dates_when_stamps_are_closing_times(
    prices, zone, close, weekmask, saved_zone
):
    dates = pd.bdate_range("2019-01-07", periods=ROW_COUNT, freq="C", weekmask=weekmask)
    stamps = (dates + pd.Timedelta(close)).tz_localize(zone).tz_convert(saved_zone)
    series = prepare_series(make_raw_series("stock", prices["stock"].set_axis(stamps)))
    assert_array_equal(series.rows.dates, stamps.tz_localize(None))


@pytest.mark.parametrize("scope", ["none", "all"])
def test_join_does_not_warn_when_only_closures_differ(prices, scope):
    coin = prices["other"].asfreq("D").interpolate()
    market = prices["market"].drop(prices.index[5::30])
    stock = prices["stock"].drop(prices.index[::25])
    panel = join_prices({"coin": coin, "market": market, "stock": stock}, scope)
    expected = pd.concat([coin, market, stock], axis=1, join="inner").pct_change()[1:]
    assert_allclose(panel.values, expected, atol=1e-14)
    assert not panel.warnings
    assert not panel.is_imputed.any()


def test_join_uses_observed_rows_only_without_imputation(prices):
    panel = join_prices({"market": prices["market"], "stock": prices["stock"][-300:]})
    assert panel.values.shape == (299, 2)
    assert get_warning_codes(panel) == ["joined_rows"]


def test_join_imputes_beta_and_specific_risk_when_series_is_new(prices):
    series = {"stock": prices["stock"][-400:], "market": prices["market"], "other": prices["other"]}
    panel = join_prices(series, "all")
    is_imputed = panel.is_imputed[:, 0]
    assert_array_equal(is_imputed, np.arange(ROW_COUNT - 1) < ROW_COUNT - 400)
    expected = prices[list(series)].pct_change()[1:].to_numpy()
    assert_allclose(panel.values[~panel.is_imputed], expected[~panel.is_imputed], atol=1e-14)
    assert_array_equal(panel.dates, prices.index[1:])
    assert_array_equal(panel.lines[:3], [3, 4, 5])

    stock, market, _ = panel.values[is_imputed].T
    assert np.polyfit(market, stock, 1)[0] == pytest.approx(BETA, abs=0.3)
    assert np.std(stock - BETA * market) == pytest.approx(SPECIFIC_SD, rel=0.1)
    assert_array_equal(join_prices(series, "all").values, panel.values)
    assert get_warning_codes(panel) == ["imputed_history"]
    assert not panel.slice_values(-399).is_imputed.any()
    assert not join_prices(series, "all", required_count=300).warnings


@pytest.mark.parametrize("stock_start", [0, -150])
def test_join_preserves_hedge_when_tracker_is_new(prices, stock_start):
    series = dict(prices) | {
        "stock": prices["stock"][stock_start:],
        "tracker": prices["tracker"][-90:],
    }
    _, _, stock, tracker = join_prices(series, "all").values.T
    assert np.std(stock - tracker) == pytest.approx(1e-4, rel=0.3)


def test_join_excludes_weekends_when_stock_is_newer_than_coin(prices):
    coin = prices["other"].asfreq("D").interpolate()
    panel = join_prices({"coin": coin, "stock": prices["stock"][-100:]}, "all")
    assert_array_equal(panel.dates, prices.index[1:])


@pytest.mark.parametrize("scope", ["end", "all"])
def test_join_keeps_latest_rows_when_one_series_is_late(prices, scope):
    panel = join_prices({"tracker": prices["tracker"][:-4], "stock": prices["stock"]}, scope)
    assert_array_equal(panel.dates, prices.index[1:])
    assert_array_equal(np.flatnonzero(panel.is_imputed[::-1, 0]), range(4))
    assert_allclose(panel.values[-4:, 0], prices["tracker"].pct_change()[-4:], atol=5e-4)
    assert panel.members[0].provenance.last_price == prices["tracker"].iloc[-5]
    assert get_warning_codes(panel) == ["late_series"]


@pytest.mark.parametrize(
    "is_missing", [np.arange(ROW_COUNT) // 100 == 10, np.arange(ROW_COUNT) % 3 == 1]
)
def test_join_keeps_all_rows_when_one_series_is_halted_or_sparse(prices, is_missing):
    panel = join_prices(
        {"stock": prices["stock"], "tracker": prices["tracker"][~is_missing]}, "all"
    )
    assert_allclose(panel.values[:, 0], prices["stock"].pct_change()[1:], atol=1e-14)
    assert_allclose(panel.values[:, 1], panel.values[:, 0], atol=1e-3)


def test_join_imputes_when_columns_hold_returns(prices):
    returns = prices.pct_change()[1:]
    series = {"stock": returns["stock"], "tracker": returns["tracker"][-100:-2]}
    panel = join_prices(series, "all", holds="returns")
    assert_allclose(panel.values, returns[["stock", "tracker"]], atol=2e-3)


def test_join_raises_when_new_series_has_too_few_changes(prices):
    with pytest.raises(MixfitError, match="stock has 3 changes"):
        join_prices({"market": prices["market"], "stock": prices["stock"][-4:]}, "all")


def test_join_marks_cash_and_ignores_its_dates(prices):
    cash = pd.Series(1.0, prices.index[300:-50])
    panel = join_prices({"cash": cash, "stock": prices["stock"]}, "all")
    assert_array_equal(panel.is_cash, [True, False])
    assert_array_equal(panel.values[:, 0], np.zeros(ROW_COUNT - 1))
    assert not panel.is_imputed.any()
    assert not panel.warnings


@pytest.fixture
def contracts():
    return np.arange(ROW_COUNT) // 21


@pytest.mark.parametrize("transform", ["log-return", "diff"])
def test_prepare_excludes_rolls_when_contract_changes(prices, contracts, transform):
    continuous = prices["market"]
    quoted = continuous + 8 * contracts if transform == "diff" else continuous * 1.05**contracts
    changes = continuous.diff() if transform == "diff" else np.log(continuous).diff()
    is_roll = np.diff(contracts, prepend=-1) > 0
    series = prepare_series(make_raw_series("future", quoted, contracts, transform=transform))
    assert_allclose(series.values, changes[~is_roll], atol=1e-11)
    assert get_warning_codes(series) == ["contract_rolls"]

    raw_monthly = make_raw_series("future", quoted, contracts, transform=transform, resample="1mo")
    expected = changes.where(~is_roll, 0).resample("ME").sum()[1:]
    assert_allclose(prepare_series(raw_monthly).values, expected, atol=1e-11)
    other = make_raw_series("other", prices["other"], transform=transform, resample="1mo")
    assert_allclose(join_series([raw_monthly, other]).values[:, 0], expected, atol=1e-11)


def test_join_keeps_other_series_changes_on_roll_dates(prices, contracts):
    future = make_raw_series("future", prices["tracker"] * 1.05**contracts, contracts)
    stock = make_raw_series("stock", prices["stock"])
    panel = join_series([future, stock], imputation_scope="all")
    assert_allclose(panel.values, prices[["tracker", "stock"]].pct_change()[1:], atol=1e-3)
