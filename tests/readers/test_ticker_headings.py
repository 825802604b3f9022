"""Tickers that are also the words for a date, an identifier, a statistic or a part of a bar."""

import numpy as np
import pandas as pd
import pytest

from mixfit.errors import MixfitError
from mixfit.options.table import TableOptions
from mixfit.readers.files.source import open_source
from mixfit.readers.read import (
    HIGH_LOW_VOLUME_FIELDS,
    SeriesSplitOptions,
    read_frame,
    read_raw_series,
)

TICKERS = ["TIME", "COIN", "DAY", "MAX", "YEAR", "SUM", "LOW", "OPEN", "SYM", "TS", "BANK"]
DATES = pd.bdate_range("2020-01-01", periods=400, name="Date")


def simulate_prices(names, level=100, decimals=2):
    returns = np.random.default_rng(0).normal(0, 0.01, (DATES.size, len(names)))
    prices = pd.DataFrame(level * np.exp(returns.cumsum(axis=0)), DATES, names).round(decimals)
    return prices if decimals else prices.astype(int)


@pytest.fixture
def read_all_columns(save):
    def read_columns(frame):
        with open_source(save(frame.to_csv())) as source:
            return read_raw_series(
                source,
                [TableOptions()],
                SeriesSplitOptions(all_columns=True),
                HIGH_LOW_VOLUME_FIELDS,
            )

    return read_columns


@pytest.mark.parametrize(("level", "decimals"), [(100, 2), (45_000, 2), (1_500, 0)])
def test_all_columns_keeps_every_ticker(read_all_columns, level, decimals):
    prices = simulate_prices(TICKERS, level, decimals)
    frame_results = read_frame(prices, [TableOptions()], SeriesSplitOptions(all_columns=True))
    for results in (read_all_columns(prices), frame_results):
        assert [series.name for series in results] == TICKERS
        for series in results:
            assert series.rows.prices.tolist() == prices[series.name].tolist()
            assert (series.rows.dates == DATES).all()


@pytest.mark.parametrize("initial_value", [np.nan, 28.5])
def test_ticker_is_a_series_when_its_head_is_empty_or_constant(
    read, read_all_columns, initial_value
):
    prices = simulate_prices(["BANK", "COIN", "DAY"])
    prices.iloc[:350, 1:] = initial_value
    assert [series.name for series in read_all_columns(prices)] == [*prices]
    assert read(prices.to_csv(), column="BANK").warnings == ()


def test_all_columns_omits_calendar_fields_and_identifiers(read_all_columns):
    prices = simulate_prices(["BANK", "OIL"]).assign(YEAR=DATES.year, DAY=DATES.day, CODE=7203)
    assert [series.name for series in read_all_columns(prices)] == ["BANK", "OIL"]


@pytest.mark.parametrize("is_ticker_first", [False, True])
def test_bar_is_complete_when_ticker_is_a_field_name(read_all_columns, is_ticker_first):
    columns = pd.MultiIndex.from_product([["Close", "High", "Low"], ["LOW", "MAX"]])
    prices = simulate_prices(columns)
    results = read_all_columns(prices.swaplevel(axis=1) if is_ticker_first else prices)
    for series, ticker in zip(results, ["LOW", "MAX"], strict=True):
        assert series.rows.highs.tolist() == prices["High", ticker].tolist()
        assert series.rows.lows.tolist() == prices["Low", ticker].tolist()


def test_value_column_error_points_to_the_close_of_headerless_bars(read):
    closes = simulate_prices(["Close"])["Close"]
    opens = closes.shift(fill_value=100)
    highs = np.maximum(opens, closes) + 0.25
    lows = np.minimum(opens, closes) - 0.25
    bars = pd.concat([opens, highs, lows, closes, closes * 0 + 900], axis=1)
    with pytest.raises(MixfitError, match="the close is -c 5") as raised:
        read(bars.to_csv(header=False))
    assert raised.value.parameter == "column"
