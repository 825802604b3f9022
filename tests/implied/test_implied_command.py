"""The command, and its model in other commands."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import ROOT
from numpy.testing import assert_allclose

import mixfit

CHAIN = ROOT / "sample_data/chain.csv"
PRICES = ROOT / "sample_data/wti.csv"
EXPIRY = "2019-02-15"


@pytest.fixture
def model(run):
    return run("implied", CHAIN, "--expiry", EXPIRY)


def test_sample_chain_matches_its_generator():
    actual = subprocess.check_output([sys.executable, CHAIN.with_name("make_chain.py")], text=True)
    assert actual == CHAIN.read_text()


def test_implied_writes_document_for_each_expiry(run):
    result = run("implied", "--plot", "all.png", "--report", "all.html", piped=CHAIN.read_text())
    for document, days in zip(result.documents, (43, 105, 169), strict=True):
        actual = document["implied"]
        assert (document["data"]["series"], document["data"]["transform"]) == (
            actual["expiry"],
            "log",
        )
        assert actual["years"] == days / 365
        assert actual["forward"] == pytest.approx(46.92 * np.exp(0.025 * days / 365), abs=0.02)
    assert "risk-neutral" in Path("all.html").read_text()
    assert len(run("option", "--strike", 45, piped=result).documents) == 3


def test_implied_skips_past_expiry_unless_requested(run):
    result = run("implied", CHAIN, "--date", "2019-05-01")
    assert "2019-02-15, 2019-04-18" in result.warnings["skipped_expiries"]
    run("implied", CHAIN, "--date", "2019-05-01", "--expiry", f"{EXPIRY},2019-06-21", code=1)


def test_function_gives_document_of_command(run, model):
    result = mixfit.implied(CHAIN, EXPIRY)
    assert json.loads(json.dumps(result.to_dict())) == model.document
    result.save("model.json")
    assert mixfit.load("model.json").forward == result.forward
    expected = run("option", "model.json", "--strike", "40:50:5").document["options"]
    assert mixfit.option(result, "40:50:5").to_dict()["options"] == expected


def test_history_is_forecast_from_date_of_quotes(run):
    prices = pd.read_csv(PRICES, index_col=0, parse_dates=True).iloc[:, 0]
    expected = mixfit.forecast(prices, "43d", below=40).chances["probability"].item()
    prices[pd.Timestamp("2019-01-04")] = 50.0
    actual = mixfit.implied(CHAIN, EXPIRY, below=40, prices=prices)
    assert actual.chances["historical_probability"].item() == pytest.approx(expected)
    with pytest.raises(mixfit.MixfitError, match="history ends on 2018-11-30"):
        mixfit.implied(CHAIN, EXPIRY, prices=prices[:"2018-11-30"])


def test_output_cannot_overwrite_prices(run):
    Path("prices.csv").write_bytes(PRICES.read_bytes())
    assert (
        "is an input"
        in run("implied", CHAIN, "--prices", "prices.csv", "-o", "prices.csv", code=1).stderr
    )


def test_option_reprices_quotes_of_model(run, model):
    quotes = model.document["quotes"]
    strikes = ",".join(str(quote["strike"]) for quote in quotes)
    *options, far = run("option", "--strike", f"{strikes},90", piped=model).document["options"]
    actual = [option[quote["side"]] for option, quote in zip(options, quotes, strict=True)]
    assert_allclose(actual, [quote["fitted"] for quote in quotes], rtol=1e-9)
    assert (options[0]["extrapolated"], far["extrapolated"]) == (False, True)


def test_eval_sample_and_plot_take_model(run, model):
    median = model.document["price_quantiles"][3]["price"]
    evaluated = run("eval", "--at", np.log(median), piped=model)
    assert evaluated.document["points"][0]["cdf"] == pytest.approx(0.5)
    draws = np.array(run("sample", "-n", 20_000, piped=evaluated).stdout.split()[1:], float)
    assert np.exp(draws).mean() == pytest.approx(model.document["implied"]["forward"], rel=0.005)
    run("plot", "-o", "model.svg", piped=model)
    assert "Risk-neutral density" in Path("model.svg").read_text()


@pytest.mark.parametrize(
    "arguments",
    [
        ["forecast"],
        ["gmm"],
        ["score"],
        ["score", "-", PRICES],
        ["implied"],
        ["plot", "--kind", "qq", "-o", "qq.png"],
        ["sample", "--paths", 2, "--horizon", 2],
        ["option", "--strike", 45, "--horizon", 5],
        ["option", "--strike", 45, "--rate", 0],
        ["option", "--strike", 45, "--last", 50],
    ],
)
def test_command_refuses_model_without_series(run, model, arguments):
    assert "standard input" in run(*arguments, piped=model, code=1).stderr


def test_decoder_refuses_forward_unlike_components(run, model):
    document = model.document
    document["implied"]["forward"] = 50
    assert "implied.forward" in run("eval", piped=json.dumps(document), code=1).stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [("0.1:0.3:0.1,45", [0.1, 0.2, 0.3, 45]), ("40:47:5", [40, 45]), ("40:50", range(40, 51))],
)
def test_strike_range_includes_both_ends(run, model, text, expected):
    options = run("option", "--strike", text, piped=model).document["options"]
    assert [option["strike"] for option in options] == list(expected)


@pytest.mark.parametrize("text", ["50:40", "40:50:0", "1:1e9:1", "1:2:3:4", "a:b"])
def test_strike_range_is_validated(run, text):
    assert "--strike" in run("option", PRICES, "--horizon", 1, "--strike", text, code=2).stderr


def test_jobs_does_not_change_documents_of_expiries(run):
    arguments = ["implied", CHAIN, "--date", "2019-03-01", "--jobs"]  # one expiry has passed
    assert run(*arguments, 2).documents == run(*arguments, 1).documents
