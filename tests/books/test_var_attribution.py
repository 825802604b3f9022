"""A book from one run to the next: the change in VaR, `--max-var`, and changes of series."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import build_prices, simulate_garch, simulate_market

import mixfit

PRICES = simulate_market(400)
BOOK = "A=5000,B=-2000"


@pytest.fixture
def update(run):
    def update_forecast(prices, book, *arguments, code=0):
        prices.to_csv("wide.csv")
        options = ["--book", book, "--update", "risk.json", "-o", "-", *arguments]
        return run("forecast", "wide.csv", *options, code=code)

    return update_forecast


def compute_var(prices, book):
    return mixfit.forecast(prices, book=book).risk["var_amount"].iloc[0]


@pytest.mark.parametrize("new_row_count", [0, 3])
@pytest.mark.parametrize(
    "book", [BOOK, "A=8000,B=-2000", "A=5000,B=-2000,C=900", "A=5000", "D=700"]
)
def test_var_change_matches_separate_forecasts(update, book, new_row_count):
    old_prices = PRICES[:-3]
    new_prices = PRICES[: len(old_prices) + new_row_count]
    assert "var_change" not in update(old_prices, BOOK).document
    result = update(new_prices, book)
    actual = result.document["var_change"][0]
    intermediate_var = compute_var(old_prices, book)
    assert actual["positions"] == pytest.approx(intermediate_var - compute_var(old_prices, BOOK))
    assert actual["markets"] == pytest.approx(compute_var(new_prices, book) - intermediate_var)
    assert "markets" in result.stderr


@pytest.mark.parametrize("arguments", [[], ["--last", 300]])
def test_position_effect_is_on_the_stored_rows_when_they_end_on_a_sunday(update, arguments):
    coin = build_prices(simulate_garch(600, 1), "D")
    prices = pd.concat({"A": PRICES["A"], "coin": coin}, axis=1, sort=True)
    update(prices[:"2011-07-10"], "A=5000,coin=1000", *arguments)
    document = update(prices[:"2011-07-12"], "A=10000,coin=2000", *arguments).document
    actual = document["var_change"][0]
    assert actual["positions"] == pytest.approx(actual["previous_var"])


def test_var_change_is_omitted_when_the_window_changes(update):
    update(PRICES, BOOK)
    assert "var_change" not in update(PRICES, BOOK, "--window", 250).document


@pytest.mark.parametrize("fault", ["earlier end", "lost rows", "cut price"])
def test_update_guards_remaining_series_when_a_position_is_closed(update, fault):
    update(PRICES, "A=5000,B=-2000,C=900")
    stored = Path("risk.json").read_text()
    faulty_prices = {
        "earlier end": PRICES[:-1],
        "lost rows": PRICES[200:],
        "cut price": PRICES.assign(C=np.append(PRICES["C"][:-1], PRICES["C"].iloc[-1] / 10)),
    }
    assert "--force" in update(faulty_prices[fault], "B=-2000,C=900", code=1).stderr
    assert Path("risk.json").read_text() == stored


def test_update_accepts_closing_the_longest_and_latest_series(update):
    stock = PRICES["A"]["2010-10-11":"2011-07-15"]  # ends on a Friday
    coin = build_prices(simulate_garch(600, 1), "D")[:"2011-07-17"]
    prices = pd.concat({"A": stock, "coin": coin}, axis=1, sort=True)
    update(prices, "A=5000,coin=100")
    assert update(prices, "A=5000").document["data"]["last_date"] == "2011-07-15"


def test_update_refits_a_joint_model_when_a_series_is_dropped(run):
    options = ["--all-columns", "--joint", "--transform", "return", "-k", 1, "--update", "m.json"]
    for names, code in (("ABC", 0), ("AC", 0), ("BD", 1)):
        PRICES[list(names)].to_csv("wide.csv")
        run("gmm", "wide.csv", *options, code=code)
    assert json.loads(Path("m.json").read_text())["series"] == ["A", "C"]


def test_update_drops_one_ticker_but_not_half_of_them(run):
    for names, code, expected_count in (("ABCD", 0, 4), ("AB", 1, 4), ("ABC", 0, 3)):
        PRICES[list(names)].to_csv("wide.csv")
        run("forecast", "wide.csv", "--all-columns", "--update", "m.jsonl", code=code)
        assert len(Path("m.jsonl").read_text().splitlines()) == expected_count


@pytest.mark.parametrize(("factor", "code"), [(1.001, 0), (0.999, 4)])
def test_max_var_alerts_and_writes_the_forecast(update, factor, code):
    result = update(PRICES, BOOK, "--max-var", factor * compute_var(PRICES, BOOK), "-q", code=code)
    assert Path("risk.json").exists()
    assert len(result.stderr.splitlines()) == bool(code)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("-c A --max-var 0.1%", 4),
        ("-c A --max-var 0.5", 0),
        ("-c A --max-var 500", 1),
        ("-c A --position 1e6 --max-var 500", 4),
        ("-c A --max-var -1", 2),
        ("--book A=1e6 --max-var 5%", 1),
        ("--all-columns --joint --max-var 5%", 1),
    ],
)
def test_max_var_is_in_the_units_of_the_var(run, arguments, code):
    PRICES.to_csv("wide.csv")
    run("forecast", "wide.csv", *arguments.split(), code=code)


@pytest.mark.parametrize("seed", range(4))
def test_component_es_of_a_close_hedge_has_no_sampling_noise(seed):
    tracking_errors = np.random.default_rng(seed).normal(0, 1e-4, len(PRICES)).cumsum()
    prices = PRICES.assign(tracker=PRICES["A"] * np.exp(tracking_errors))
    balanced, tilted = (
        mixfit.forecast(prices, book={"A": 1e5, "tracker": amount}).contributions[0.99]
        for amount in (-1e5, -0.98e5)
    )
    assert (balanced > 0).all()
    assert tilted["A"] > 10 * tilted.sum()  # the net exposure makes the legs' difference real
