"""Conversion to a base currency, against prices that were converted beforehand."""

import numpy as np
import pandas as pd
import pytest
from positions_fixtures import MARKET, resolve_book, resolve_job

import mixfit
from mixfit.errors import MixfitError

BOOK = pd.DataFrame(
    {"Symbol": ["ALFA", "BETA", "Cash"], "Currency": ["USD", "JPY", "JPY"]}
    | {"Market Value": [9000, 1_500_000, 300_000]}
)
STOCKS = MARKET[["ALFA", "BETA"]]
DOLLARS_PER_YEN = 1 / MARKET["USDJPY"]
CONVERTED = STOCKS.assign(BETA=STOCKS["BETA"] * DOLLARS_PER_YEN, JPY=DOLLARS_PER_YEN)
CONVERTED_BOOK = frozendict(ALFA=9000, BETA=10_000, JPY=2000)


@pytest.mark.parametrize("transform", ["return", "log-return"])
@pytest.mark.parametrize(
    "rates",
    [
        {"USDJPY": MARKET["USDJPY"]},
        {"JPYUSD=X": DOLLARS_PER_YEN},
        {"JPY=X": MARKET["USDJPY"]},
        {"EUR/USD": MARKET["EURUSD"], "eurjpy": MARKET["EURUSD"] * MARKET["USDJPY"]},
    ],
)
def test_panel_equals_converted_prices_in_either_direction_or_through_cross(rates, transform):
    job = resolve_job(BOOK, STOCKS.assign(**rates), base_currency="USD", transform=transform)
    expected = CONVERTED.pct_change()[1:].to_numpy()
    if transform == "log-return":
        expected = np.log1p(expected)
    np.testing.assert_allclose(job.analysis_input.data.values, expected, atol=1e-13)
    assert dict(job.book) == pytest.approx(dict(CONVERTED_BOOK))


def test_forecast_equals_that_of_converted_prices_and_attributes_currency():
    actual = mixfit.forecast(MARKET, book=BOOK, base_currency="USD")
    expected = mixfit.forecast(CONVERTED, book=CONVERTED_BOOK)
    assert actual.risk["var_amount"].tolist() == pytest.approx(expected.risk["var_amount"].tolist())
    contributions = actual.contributions[0.99]
    assert contributions.sum() == pytest.approx(actual.risk["es_amount"][0.99])
    # The stock's exposure to the yen is five times that of the cash.
    assert contributions["JPY"] > 4 * expected.contributions[0.99]["JPY"] > 0
    assert actual.positions.loc["JPY", "quantity"] == 300_000


def test_foreign_cash_alone_has_risk_of_its_exchange_rate():
    job = resolve_job("JPY=300000", base_currency="USD")
    assert dict(job.book) == pytest.approx({"JPY": 2000})
    expected = DOLLARS_PER_YEN.pct_change()[1:]
    np.testing.assert_allclose(job.analysis_input.data.values[:, 0], expected, atol=1e-13)


def test_inline_amount_and_quantity_take_a_currency():
    assert resolve_book("BETA=1500000JPY", base_currency="USD")["BETA"] == pytest.approx(10_000)
    book = resolve_book({"BETA": "150 JPY"}, base_currency="USD", book_units="quantity")
    assert book["BETA"] == pytest.approx(80)


@pytest.mark.parametrize("cells", ["GBX,90", "GBp,90", "GBP,0.9"])
def test_quantity_is_valued_in_pounds_when_series_is_in_pence(save, cells):
    path = save(f"Symbol,Currency,Last Price,Quantity\nALFA,{cells},1000")
    assert resolve_book(path, base_currency="USD")["ALFA"] == pytest.approx(900 * 1.6)


def test_exchange_suffix_gives_currency_of_quantity(save):
    prices = MARKET.rename(columns={"BETA": "7203.T"})
    path = save("Symbol,Quantity\nALFA,100\n7203,150")
    with pytest.raises(MixfitError, match="JPY"):
        resolve_book(path, prices)
    assert resolve_book(path, prices, base_currency="USD")["7203.T"] == pytest.approx(80)


@pytest.mark.parametrize("keywords", [{}, {"base_currency": "USD"}])
def test_missing_rate_error_names_the_pair(keywords):
    with pytest.raises(MixfitError, match="USDJPY") as error:
        resolve_book(BOOK, STOCKS, **keywords)
    assert error.value.parameter == "base_currency"


def test_book_warns_when_values_are_converted_but_returns_are_not(save):
    job = resolve_job(save("Symbol,Currency,Value in EUR\nALFA,USD,7200\nBETA,EUR,4000"))
    assert [item.code for item in job.analysis_input.data.warnings] == ["currency_risk_omitted"]


@pytest.fixture
def write_inputs(tmp_path):
    def write_files(rates=MARKET["USDJPY"]):
        STOCKS.to_csv(tmp_path / "stocks.csv")
        rates.to_csv(tmp_path / "fx.csv")
        BOOK.to_csv(tmp_path / "book.csv", index=False)
        return [str(tmp_path / "stocks.csv"), str(tmp_path / "fx.csv")]

    return write_files


def test_rate_holidays_remove_no_rows_and_late_start_is_reported(write_inputs):
    rates = MARKET["USDJPY"][100:].drop(MARKET.index[[150, 200]])
    panel = resolve_job(BOOK, write_inputs(rates), base_currency="USD").analysis_input.data
    expected = (STOCKS["BETA"] / rates.reindex(STOCKS.index).ffill()).pct_change().dropna()
    np.testing.assert_allclose(panel.values[:, 1], expected, atol=1e-13)
    assert [warning.code for warning in panel.warnings] == ["joined_rows"]


def test_stale_rate_is_refused(write_inputs):
    with pytest.raises(MixfitError, match="USDJPY has no quote near 2024-07-12"):
        resolve_job(BOOK, write_inputs(MARKET["USDJPY"][:-10]), base_currency="USD")


def test_saved_forecast_is_converted_again(run, write_inputs):
    inputs = write_inputs()
    first = run("forecast", *inputs, "--book", "book.csv", "--base-currency", "usd")
    assert "300,000" in first.stderr
    for second in (
        run("forecast", "-", piped=first),
        run("forecast", *inputs, "--book", "-", piped=first),
    ):
        assert second.document["risk"][0]["var_amount"] == pytest.approx(
            first.document["risk"][0]["var_amount"]
        )
    run("gmm", "-", "-k", 1, piped=first, code=1)


def test_result_is_converted_again_when_its_rows_change():
    first = mixfit.forecast(MARKET, book=BOOK, base_currency="USD")
    actual = mixfit.forecast(first, last=200).risk["var_amount"]
    expected = mixfit.forecast(CONVERTED, book=CONVERTED_BOOK, last=200).risk["var_amount"]
    assert actual.tolist() == pytest.approx(expected.tolist())


def test_allocation_equals_that_of_converted_prices_and_holds_no_exchange_rate():
    prices = STOCKS.assign(USDJPY=MARKET["USDJPY"])
    actual = mixfit.allocate(prices, current=BOOK[:2], base_currency="USD").weights
    expected = mixfit.allocate(CONVERTED[["ALFA", "BETA"]]).weights
    assert actual.to_dict() == pytest.approx(expected.to_dict(), abs=1e-6)


@pytest.mark.parametrize(
    "arguments",
    [
        ["forecast", "--book"],
        ["backtest", "--window", 200, "--refit", 100, "--book"],
        ["allocate", "--all-columns", "--current"],
    ],
)
def test_command_lists_positions_and_unpriced_share(run, save, arguments):
    STOCKS.to_csv("stocks.csv")
    path = save("Symbol,Quantity,Value\nALFA,100,9000\nBETA,75,6000\nZETA,1,5000")
    result = run(arguments[0], "stocks.csv", *arguments[1:], path, "--exclude-unpriced")
    assert [item["quantity"] for item in result.document["positions"]] == [100, 75]
    assert result.document["excluded"] == [{"name": "ZETA", "amount": 5000, "reason": "unpriced"}]
    assert "25.0%" in result.stderr


@pytest.mark.parametrize(
    ("last_date", "expected"), [("2024-07-14", []), ("2024-07-16", ["late_series"])]
)
def test_join_warns_of_late_series_only_if_its_market_was_open(tmp_path, last_date, expected):
    dates = pd.date_range(MARKET.index[0], last_date, name="Date")
    coin = 100 * np.exp(np.random.default_rng(1).normal(0, 0.02, dates.size).cumsum())
    pd.Series(coin, dates, name="Close").to_csv(tmp_path / "BTC.csv")
    MARKET["ALFA"].to_csv(tmp_path / "ALFA.csv")
    job = resolve_job("ALFA=1,BTC=1", [str(tmp_path / "ALFA.csv"), str(tmp_path / "BTC.csv")])
    assert [warning.code for warning in job.analysis_input.data.warnings] == expected
