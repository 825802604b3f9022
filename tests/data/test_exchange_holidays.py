"""Holiday calendars inferred from dates, checked against real NYSE trading days."""

import numpy as np
import pandas as pd
import pytest
from arch.data import sp500
from numpy.testing import assert_allclose, assert_array_equal

from mixfit.data.frequency import predict_future_dates

NYSE_CLOSES = sp500.load()["Close"]["2009":].rename_axis("Date")
NYSE_DATES = NYSE_CLOSES.index.to_numpy("datetime64[us]")
LONDON_HOLIDAY_TEXT = """
    2016-01-01 2016-03-25 2016-03-28 2016-05-02 2016-05-30 2016-08-29 2016-12-26 2016-12-27
    2017-01-02 2017-04-14 2017-04-17 2017-05-01 2017-05-29 2017-08-28 2017-12-25 2017-12-26
    2018-01-01 2018-03-30 2018-04-02 2018-05-07 2018-05-28 2018-08-27 2018-12-25 2018-12-26
"""
LONDON_HOLIDAYS = pd.to_datetime(LONDON_HOLIDAY_TEXT.split())
WEEKDAYS = pd.bdate_range("2016-01-01", "2018-12-31")
LONDON_DATES = WEEKDAYS.difference(LONDON_HOLIDAYS).to_numpy("datetime64[us]")


@pytest.mark.parametrize(
    ("dates", "history_count"),
    [
        (NYSE_DATES, 2_000),
        (NYSE_DATES, 120),
        (LONDON_DATES, 400),
        (np.intersect1d(NYSE_DATES, LONDON_DATES), 400),
        (WEEKDAYS.to_numpy("datetime64[us]"), 400),
    ],
    ids=["NYSE", "short NYSE", "London", "both", "no holidays"],
)
def test_predict_future_dates_matches_trading_days(dates, history_count):
    actual = predict_future_dates(dates[:history_count], 300)
    assert_array_equal(actual, dates[history_count : history_count + 300])


def test_predict_future_dates_skips_holidays_when_rows_are_intraday():
    bars = (NYSE_DATES[:400, None] + np.arange(10, 16).astype("timedelta64[h]")).ravel()
    assert_array_equal(predict_future_dates(bars[:1_200], 1_000), bars[1_200:2_200])


@pytest.mark.parametrize("seed", range(10))
def test_predict_future_dates_skips_nothing_when_absences_are_random(seed):
    is_kept = np.random.default_rng(seed).random(500) > 0.04
    history = WEEKDAYS[:501][np.append(is_kept, True)].to_numpy("datetime64[us]")
    assert_array_equal(predict_future_dates(history, 250), WEEKDAYS[501:751])


@pytest.mark.parametrize("frequency", ["B", "D"])
@pytest.mark.parametrize("row_count", [150, 2_500])
def test_prepare_excludes_filled_holidays(read, frequency, row_count):
    closes = NYSE_CLOSES[-row_count:]
    series = read(closes.asfreq(frequency).ffill().to_csv(), transform="log-return")
    assert_array_equal(series.rows.dates, closes.index)
    assert_allclose(series.values, np.diff(np.log(closes)), atol=1e-14)
    assert [warning.code for warning in series.warnings] == ["market_shut"]


def test_prepare_keeps_unchanged_prices_on_trading_days(read):
    closes = (NYSE_CLOSES[-1_000:] / 100).round(2)
    assert (closes.diff() == 0).sum() > 20
    series = read(closes.asfreq("B").ffill().to_csv(), transform="log-return")
    assert_array_equal(series.rows.dates, closes.index)
