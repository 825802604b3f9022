"""Findings about gaps, stale prices and jumps, and their treatment under `--outliers`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arch.data import nasdaq, sp500, wti
from numpy.testing import assert_allclose, assert_array_equal

from mixfit.data.checks import list_findings, reject_jumps, reject_stale_end
from mixfit.data.prepare import prepare_series
from mixfit.data.series import MAX_LISTED_COUNT
from mixfit.errors import MixfitError

ROW_COUNT = 300


@pytest.fixture
def prices():
    return 100 * np.exp(np.cumsum(np.random.default_rng(1).normal(0, 0.015, ROW_COUNT)))


@pytest.fixture
def make_series(read):
    """Return a factory of series whose row i is on line i + 2 and has weight i + 1."""

    def make_series(prices, dates=None, transform="log-return"):
        dates = pd.bdate_range("2020-01-01", periods=len(prices)) if dates is None else dates
        frame = pd.DataFrame({"Date": dates, "Close": prices, "W": np.arange(len(prices)) + 1})
        return read(frame.to_csv(index=False), transform=transform, weights="W")

    return make_series


def apply_outlier_policy(series, policy):
    raw = series.raw
    return prepare_series(replace(raw, settings=replace(raw.settings, outliers=policy)))


def list_codes_and_lines(series):
    return [(finding.code, finding.line) for finding in list_findings(series)]


def make_session_bars(day_count):
    """Return half-hourly timestamps with a midday break."""
    bars = pd.date_range("2024-01-08", periods=48 * day_count, freq="30min")
    return bars[(bars.day_of_week < 5) & bars.hour.isin([7, 8, 9, 10, 11, 15, 16, 17])]


def test_checks_find_nothing_when_series_is_valid(make_series, prices):
    series = make_series(prices)
    assert list_findings(series) == []
    reject_jumps(series)


@pytest.mark.parametrize("row", [0, 1, 150, ROW_COUNT - 2, ROW_COUNT - 1])
@pytest.mark.parametrize("factor", [10, 0.1])
def test_bad_print_is_located_and_dropped_at_any_row(make_series, prices, row, factor):
    prices[row] *= factor
    series = make_series(prices)
    assert list_codes_and_lines(series) == [("bad_print", row + 2)]
    with pytest.raises(MixfitError) as raised:
        reject_jumps(series)
    assert raised.value.parameter == "outliers"
    assert raised.value.line_numbers == (row + 2,)
    actual = apply_outlier_policy(series, "drop")
    assert_allclose(actual.values, np.diff(np.log(np.delete(prices, row))), atol=1e-14)
    assert_array_equal(actual.lines, np.delete(np.arange(ROW_COUNT) + 2, row)[1:])
    assert_array_equal(actual.weights, actual.lines - 1)
    assert actual.warnings[-1].code == "outliers_dropped"


@pytest.mark.parametrize("ratio", [2, 3, 4, 10, 1 / 2, 1 / 10])
def test_split_is_located_and_dropped_at_any_ratio(make_series, prices, ratio):
    true_returns = np.diff(np.log(prices))
    prices[:150] *= ratio
    series = make_series(prices)
    assert list_codes_and_lines(series) == [("split", 152)]
    actual = apply_outlier_policy(series, "drop")
    assert_allclose(actual.values, np.delete(true_returns, 149), atol=1e-14)
    assert_array_equal(actual.dates, np.delete(series.dates, 149))
    assert list_codes_and_lines(actual) == []
    window = actual.select_window(148, 151)
    assert window.rows.lines.tolist() == [150, 151, 152, 153, 154]
    assert window.rows.lines[window.value_rows].tolist() == window.lines.tolist() == [151, 153, 154]


@pytest.mark.parametrize(
    ("policy", "expected_count", "expected_codes"),
    [
        (None, ROW_COUNT, []),
        ("keep", ROW_COUNT, ["outliers_kept"]),
        ("drop", ROW_COUNT - 1, ["outliers_dropped"]),
    ],
)
def test_prepare_applies_outlier_policy_to_levels(
    read, prices, policy, expected_count, expected_codes
):
    prices[150] *= 10
    series = read("\n".join(map(str, prices)), outliers=policy)
    assert series.values.size == expected_count
    assert [warning.code for warning in series.warnings] == expected_codes


def test_prepare_only_warns_when_outliers_are_kept(make_series, prices):
    prices[150] *= 10
    series = make_series(prices)
    actual = apply_outlier_policy(series, "keep")
    assert_array_equal(actual.values, series.values)
    assert [warning.code for warning in actual.warnings] == ["outliers_kept"]


@pytest.mark.parametrize(("dataset", "column"), [(wti, 0), (sp500, 3), (nasdaq, 3)])
def test_reject_jumps_accepts_real_crashes(make_series, dataset, column):
    closes = dataset.load().iloc[:, column].dropna()
    reject_jumps(make_series(closes.to_numpy(), closes.index))


def test_checks_distinguish_bad_print_from_negative_price(make_series, prices):
    prices = prices / prices[149] * 18
    prices[150:153] = [-37, 9, 13.5]
    assert list_codes_and_lines(make_series(prices, transform="diff")) == []
    prices[50] = 0
    assert list_codes_and_lines(make_series(prices, transform="diff")) == [("bad_print", 52)]


def test_checks_find_no_splits_when_series_crosses_zero(make_series):
    values = np.random.default_rng(2).normal(size=ROW_COUNT)
    assert list_codes_and_lines(make_series(values, transform="diff")) == []
    values[70] = 50
    assert list_codes_and_lines(make_series(values, transform="diff")) == [("bad_print", 72)]


def test_checks_find_no_split_when_step_is_one_tick(make_series):
    findings = list_findings(make_series([0.1] * 30 + [0.2] * 30))
    assert {finding.code for finding in findings} == {"stale_price", "zero_returns"}


def test_checks_locate_stale_run(make_series, prices):
    prices[100:110] = prices[100]
    assert list_codes_and_lines(make_series(prices)) == [("stale_price", 102)]


def test_reject_stale_end_raises_when_price_is_frozen(make_series, prices):
    prices[-5:] = prices[-6]
    reject_stale_end(make_series(prices))
    prices[-20:] = prices[-21]
    with pytest.raises(MixfitError) as raised:
        reject_stale_end(make_series(prices))
    assert raised.value.parameter == "until"
    assert raised.value.line_numbers == (ROW_COUNT - 18,)


@pytest.mark.parametrize(
    ("dates", "gap"),
    [
        (pd.bdate_range("2020-01-01", periods=ROW_COUNT).delete([20, 21, 90]), slice(100, 110)),
        (pd.date_range("2020-01-01", periods=ROW_COUNT), slice(100, 102)),
        (pd.date_range("2000-01-01", periods=ROW_COUNT, freq="MS"), slice(100, 101)),
        (make_session_bars(24), slice(97, 103)),
    ],
    ids=["weekdays", "every day", "monthly", "intraday"],
)
def test_checks_distinguish_gap_from_market_closure(make_series, prices, dates, gap):
    assert list_codes_and_lines(make_series(prices[: dates.size], dates)) == []
    dates = dates.delete(gap)
    actual = list_codes_and_lines(make_series(prices[: dates.size], dates))
    assert actual == [("date_gap", gap.start + 2)]


def test_checks_limit_findings_and_state_total(make_series, prices):
    prices[10::20] *= 10
    findings = list_findings(make_series(prices))
    assert len(findings) == MAX_LISTED_COUNT
    assert "15 in total" in findings[-1].message
