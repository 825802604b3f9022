"""Scenarios, component ES and the change in VaR of a book in several currencies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import build_prices, simulate_market

import mixfit

STOCKS = simulate_market(500)
RATE = build_prices(np.random.default_rng(9).normal(0, 0.008, 500))  # yen per dollar
PRICES = pd.concat({"A": STOCKS["A"], "7203.T": 30 * STOCKS["B"], "USDJPY": RATE}, axis=1)
DOLLAR_PRICES = PRICES["7203.T"] / RATE
START = "2010-03-01"
END = "2010-06-15"


def write_book(directory, foreign_quantity=200):
    path = Path(directory) / "book.csv"
    path.write_text(f"Symbol,Quantity,Currency\nA,50,USD\n7203.T,{foreign_quantity},JPY\n")
    return path


@pytest.fixture
def forecast(tmp_path):
    def forecast_book(prices=PRICES, **keywords):
        return mixfit.forecast(prices, book=write_book(tmp_path), base_currency="USD", **keywords)

    return forecast_book


@pytest.mark.parametrize("has_cross", [False, True])
def test_replay_includes_the_move_of_the_currency(forecast, has_cross):
    prices = PRICES
    if has_cross:
        euro = STOCKS["C"] / 100
        prices = PRICES.drop(columns="USDJPY").assign(EURUSD=euro, EURJPY=euro * RATE)
    actual = forecast(prices, replay=(START, END)).scenario_contributions.iloc[:, 0]
    amount = 200 * DOLLAR_PRICES.iloc[-1]
    assert actual["7203.T"] == pytest.approx(
        amount * (DOLLAR_PRICES[END] / DOLLAR_PRICES[START] - 1)
    )


def test_worst_period_is_in_the_base_currency(forecast):
    values = pd.concat([50 * PRICES["A"], 200 * DOLLAR_PRICES], axis=1, keys=[0, 1])
    expected = (values.pct_change() @ values.iloc[-1]).min()
    assert forecast().scenarios["pnl"].iloc[0] == pytest.approx(expected)


@pytest.mark.parametrize("rate_move", ["USDJPY=25%", "JPYUSD=-20%", "JPY=-20%"])
def test_shock_compounds_a_quoted_price_with_its_currency(forecast, rate_move):
    actual = forecast(shock=f"7203.T=-10%,{rate_move}").scenario_contributions.iloc[:, 0]
    assert actual["7203.T"] == pytest.approx(200 * DOLLAR_PRICES.iloc[-1] * (0.9 * 0.8 - 1))


def test_shock_of_an_input_outside_a_converted_book(forecast):
    actual = forecast(PRICES.assign(index=PRICES["A"] ** 2), shock="index=-1%")
    expected = 50 * PRICES["A"].iloc[-1] * (0.99**0.5 - 1)
    assert actual.scenario_contributions.iloc[:, 0]["A"] == pytest.approx(expected, rel=0.02)


def test_currency_has_the_component_es_of_a_quiet_foreign_stock(forecast):
    quiet_prices = PRICES.assign(A=PRICES["A"] ** 0.02, **{"7203.T": 3000 * STOCKS["B"] ** 0.02})
    result = forecast(quiet_prices)
    contributions = result.contributions[0.99]
    assert contributions.sum() == pytest.approx(result.risk["es_amount"][0.99])
    assert contributions["JPY"] == pytest.approx(contributions.sum(), rel=0.03)


def test_allocate_gives_foreign_trades_in_shares(tmp_path):
    result = mixfit.allocate(
        PRICES, current=write_book(tmp_path), base_currency="USD", bounds="7203.T=0:0"
    )
    assert result.trades["quantity"]["7203.T"] == pytest.approx(-200)


def test_var_change_counts_price_drift_of_quantities_as_markets(run):
    def update(prices, quantity):
        prices.to_csv("wide.csv")
        options = ["--book", write_book(".", quantity), "--base-currency", "USD", "-o", "-"]
        return run("forecast", "wide.csv", *options, "--update", "risk.json").document

    update(PRICES[:-10], 200)
    held = update(PRICES[:-5], 200)
    assert held["var_change"][0]["positions"] == 0
    traded = update(PRICES, 400)
    expected = mixfit.forecast(PRICES[:-5], book="book.csv", base_currency="USD").risk["var_amount"]
    actual = held["risk"][0]["var_amount"] + traded["var_change"][0]["positions"]
    assert actual == pytest.approx(expected.iloc[0])
