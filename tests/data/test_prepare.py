"""Adjustment of prices, and exclusion of the rows and changes that no holder experienced."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixfit.data.checks import reject_jumps, reject_stale_end
from mixfit.data.prepare import prepare_adjusted_prices
from mixfit.errors import MixfitError

ROW_COUNT = 600
EVENT_ROW = 400
ROW_INDICES = np.arange(ROW_COUNT)
IS_BEFORE_EVENT = ROW_INDICES < EVENT_ROW
IS_EVENT = ROW_INDICES == EVENT_ROW
RETURNS = np.random.default_rng(3).normal(0, 0.012, ROW_COUNT - 1)
PRICES = pd.Series(
    300 * np.exp(np.append(0, RETURNS.cumsum())),
    pd.bdate_range("2021-01-04", periods=ROW_COUNT, name="Date"),
    name="Close",
)


@pytest.fixture
def prepare_table(read):
    """Return a function that prepares a pandas table, by default as log returns."""

    def prepare_table(table, **options):
        return read(table.to_csv(), **{"transform": "log-return"} | options)

    return prepare_table


def get_warning_codes(series):
    return [warning.code for warning in series.warnings]


def scale_before_event(factor):
    return PRICES * np.where(IS_BEFORE_EVENT, factor, 1)


@pytest.mark.parametrize("factor", [0.01, 100, 0.1, 1000])
@pytest.mark.parametrize("pattern", ["periodic", "burst", "runs", "throughout"])
def test_prepare_drops_all_bad_prints_when_they_are_frequent(prepare_table, factor, pattern):
    rng = np.random.default_rng(4)
    is_late = (ROW_INDICES > 500) & (ROW_INDICES < 590)
    is_bad = {
        "periodic": is_late & (ROW_INDICES % 3 == 0),
        "burst": is_late & (rng.random(ROW_COUNT) < 0.55),
        "runs": ROW_INDICES % 100 // 8 == 5,
        "throughout": rng.random(ROW_COUNT) < 0.25,
    }[pattern]
    table = PRICES * np.where(is_bad, factor, 1)
    with pytest.raises(MixfitError) as raised:
        reject_jumps(prepare_table(table))
    assert_array_equal(raised.value.line_numbers, ROW_INDICES[is_bad] + 2)
    assert_allclose(prepare_table(table, outliers="drop").rows.prices, PRICES[~is_bad])


def test_prepare_uses_adjusted_close_for_changes_only(prepare_table):
    table = pd.DataFrame({"Close": scale_before_event(1.2), "Adj Close": PRICES})
    series = prepare_table(table)
    assert_allclose(series.values, RETURNS, atol=1e-12)
    assert series.column.key == "Adj Close"
    assert get_warning_codes(series) == ["adjusted_close"]
    assert_allclose(prepare_table(table, transform="none").values, table["Close"])
    assert prepare_table(table, column="Close").values.min() < -0.15
    assert prepare_table(table, until="2021").rows.prices[-1] == table["Close"]["2021-12-31"]


@pytest.mark.parametrize("adjusted", [-PRICES, scale_before_event(100), (PRICES / 40).round()])
def test_prepare_ignores_adjusted_close_when_defective(prepare_table, adjusted):
    series = prepare_table(pd.DataFrame({"Close": PRICES, "Adj Close": adjusted}))
    assert_allclose(series.values, RETURNS, atol=1e-12)
    assert get_warning_codes(series) == ["adjusted_close_unused"]


def test_prepare_uses_adjusted_close_of_selected_ticker(prepare_table):
    fields = {"Adj Close": PRICES, "Close": scale_before_event(1.2)}
    columns = {
        (field, ticker): prices**exponent
        for field, prices in fields.items()
        for ticker, exponent in (("A", 1), ("B", 2))
    }
    assert_allclose(
        prepare_table(pd.DataFrame(columns), column="B").values, 2 * RETURNS, atol=1e-12
    )


@pytest.mark.parametrize(
    ("listed_ratio", "price_ratio"), [(1.5, 1.5), (2 / 3, 1.5), (0.25, 0.25), (4, 1)]
)
def test_prepare_adjusts_listed_split_when_visible(prepare_table, listed_ratio, price_ratio):
    splits = np.where(IS_EVENT, listed_ratio, 0)
    table = pd.DataFrame({"Close": scale_before_event(price_ratio), "Stock Splits": splits})
    assert_allclose(prepare_table(table).values, RETURNS, atol=1e-12)


def test_prepare_excludes_split_change_when_ratio_is_unreadable(prepare_table):
    table = pd.DataFrame({"Close": scale_before_event(1.5), "Split": np.where(IS_EVENT, "3:2", "")})
    assert_allclose(prepare_table(table).values, np.delete(RETURNS, EVENT_ROW - 1), atol=1e-12)


def test_prepare_adjusts_listed_dividend(prepare_table):
    closes = scale_before_event(1.25)
    dividends = np.where(IS_EVENT, 0.2 * closes.iloc[EVENT_ROW - 1], 0)
    series = prepare_table(pd.DataFrame({"Close": closes, "Dividends": dividends}))
    assert_allclose(series.values, RETURNS, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "column", "event_return"),
    [
        ("Adj Close", PRICES, RETURNS[EVENT_ROW - 1]),
        ("Stock Splits", np.where(IS_EVENT, 1.5, 0), RETURNS[EVENT_ROW - 1]),
        ("Split", np.where(IS_EVENT, "3:2", ""), 0),
        ("Contract", np.where(IS_BEFORE_EVENT, "CLF22", "CLG22"), 0),
    ],
)
def test_prepare_adjusted_prices_removes_listed_event(prepare_table, name, column, event_return):
    raw = prepare_table(pd.DataFrame({"Close": scale_before_event(1.5), name: column})).raw
    prices = prepare_adjusted_prices(raw).prices
    assert_allclose(
        np.diff(np.log(prices)), np.where(IS_EVENT[1:], event_return, RETURNS), atol=1e-12
    )
    assert prices[-1] == PRICES.iloc[-1]


def test_prepare_excludes_change_across_long_gap(prepare_table):
    table = PRICES.drop(PRICES.index[200:400])
    series = prepare_table(table)
    assert_allclose(series.values, np.delete(RETURNS, range(199, 400)), atol=1e-12)
    assert series.excluded_count == 1
    assert get_warning_codes(series) == ["holes"]
    assert prepare_table(table, last=300).values.size == 300
    assert prepare_table(table, gaps="keep").values.size == 399
    reject_stale_end(series)
    with pytest.raises(MixfitError, match=r"2021-10-08 and 2022-07-18.*only 3 since") as raised:
        reject_stale_end(prepare_table(table[:203]))
    assert raised.value.line_numbers == (202,)


def test_reject_stale_end_accepts_halt_of_some_weeks(prepare_table):
    series = prepare_table(PRICES.drop(PRICES.index[-40:-2]))
    reject_stale_end(series)
    assert series.excluded_count == 1


@pytest.mark.parametrize(("open_frequency", "filled_frequency"), [("B", "D"), ("bh", "h")])
def test_prepare_drops_rows_filled_during_closures(prepare_table, open_frequency, filled_frequency):
    dates = pd.date_range("2021-01-04 09:00", periods=ROW_COUNT, freq=open_frequency, name="Date")
    filled = PRICES.set_axis(dates).asfreq(filled_frequency).ffill()
    series = prepare_table(filled)
    assert_allclose(series.values, RETURNS, atol=1e-12)
    assert series.excluded_count == filled.size - ROW_COUNT
    assert get_warning_codes(series) == ["market_shut"]


def test_prepare_keeps_repeated_prices_when_trading_is_thin(prepare_table):
    table = PRICES.where(np.random.default_rng(5).random(ROW_COUNT) < 0.15).ffill().dropna()
    assert prepare_table(table).values.size == table.size - 1


@pytest.mark.parametrize("first_row", [5, EVENT_ROW])
@pytest.mark.parametrize("fill_method", ["backward", "zero"])
def test_prepare_drops_flat_start_before_listing(prepare_table, first_row, fill_method):
    filler = PRICES.iloc[first_row] if fill_method == "backward" else 0
    table = PRICES.where(first_row <= ROW_INDICES, filler)
    series = prepare_table(table)
    assert_allclose(series.values, RETURNS[first_row:], atol=1e-12)
    assert series.excluded_count == first_row
    assert get_warning_codes(series) == ["flat_start"]
    assert not prepare_table(table, last=100).warnings


def test_prepare_drops_flat_start_from_levels_and_returns(prepare_table):
    table = PRICES.mask(IS_BEFORE_EVENT).bfill()
    assert_allclose(prepare_table(table, transform="none").values, PRICES[EVENT_ROW:])
    returns = prepare_table(table.pct_change()[1:], holds="returns")
    assert_allclose(returns.values, RETURNS[EVENT_ROW:], atol=1e-12)
    assert prepare_table(table, gaps="keep").values.size == ROW_COUNT - 1


def test_prepare_keeps_flat_start_when_price_is_a_step_function(prepare_table):
    policy_rate = pd.Series(1 + 0.25 * (ROW_INDICES // 60), PRICES.index, name="Rate")
    assert prepare_table(policy_rate, transform="diff").values.size == ROW_COUNT - 1


def test_prepare_merges_live_quote_into_its_day(prepare_table):
    quote = pd.Series([123.0], [PRICES.index[-1] + pd.Timedelta("15h41min")], name="Close")
    series = prepare_table(pd.concat([PRICES, quote]).rename_axis("Date"))
    assert_array_equal(series.rows.dates, PRICES.index)
    assert series.rows.prices[-1] == 123


def test_prepare_drops_rows_at_earlier_sampling_interval(prepare_table):
    series = prepare_table(pd.concat([PRICES[:400:5], PRICES[400:]]))
    assert_allclose(series.values, RETURNS[400:], atol=1e-12)
    assert get_warning_codes(series) == ["pace_change"]
    assert series.provenance.periods_per_year == 252


def test_prepare_raises_only_when_minus_is_a_flag(prepare_table):
    flagged = PRICES * np.where(ROW_INDICES % 3 == 1, -1, 1)
    with pytest.raises(MixfitError) as raised:
        prepare_table(flagged, transform="none")
    assert raised.value.parameter == "outliers"
    assert_array_equal(raised.value.line_numbers, ROW_INDICES[1::3] + 2)
    assert prepare_table(flagged, transform="none", outliers="drop").values.min() > 0
    clusters = np.random.default_rng(6).normal(np.sign(RETURNS) * 5, 0.3)
    for signed in (PRICES - PRICES.median(), pd.Series(clusters, PRICES.index[1:], name="Close")):
        assert_allclose(prepare_table(signed, transform="none").values, signed)


@pytest.mark.parametrize("row", [EVENT_ROW, ROW_COUNT - 1])
def test_find_jumps_ignores_rate_cut_under_differences(prepare_table, row):
    rate = np.where(row > ROW_INDICES, 0.9, 0.15) + PRICES / 1e4
    assert not any(map(len, prepare_table(rate, transform="diff").jumps))


@pytest.mark.parametrize(("bar_length", "pandas_rule"), [("1w", "W"), ("1mo", "ME"), ("3mo", "QE")])
def test_resample_matches_pandas(prepare_table, bar_length, pandas_rule):
    table = pd.DataFrame(
        {"Close": PRICES, "High": PRICES + 1, "Low": PRICES - 1, "V": 1.0 + IS_BEFORE_EVENT}
    )
    series = prepare_table(table, transform="none", resample=bar_length, weights="V")
    expected = table.resample(pandas_rule).agg({"Close": "last", "V": "sum"})
    assert_allclose([series.values, series.weights], expected.T)
    assert_allclose(series.rows.highs, PRICES.resample(pandas_rule).max())


@pytest.mark.parametrize(
    ("holds", "column"),
    [
        ("returns", np.expm1(RETURNS)),
        ("percent", 100 * np.expm1(RETURNS)),
        ("log-returns", RETURNS),
    ],
)
def test_prepare_gives_same_values_from_returns_as_from_prices(prepare_table, holds, column):
    table = pd.Series(column, PRICES.index[1:], name="R")
    assert_allclose(prepare_table(table, holds=holds).values, RETURNS, atol=1e-12)
    weekly = prepare_table(table, holds=holds, resample="1w").values[1:]
    assert_allclose(weekly, prepare_table(PRICES, resample="1w").values, atol=1e-12)
    with pytest.raises(MixfitError, match=f"--holds {holds}"):
        prepare_table(table)
