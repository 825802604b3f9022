"""No model or table is overwritten wrongly, and no result is computed from the wrong rows."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import COIN, build_prices, simulate_garch, simulate_two_states

PRICES = build_prices(simulate_garch(1200)).round(3)
ROW_INDICES = np.arange(PRICES.size)
MODEL_PATH = Path("model.json")
RETURN_OPTIONS = ["--transform", "log-return"]
UPDATE_OPTIONS = ["prices.csv", *RETURN_OPTIONS, "--update", MODEL_PATH, "-q"]
ALERT_EXIT_CODE = 4


def scale_prices(rows, factor):
    prices = PRICES.copy()
    prices.iloc[rows] *= factor
    return prices


def read_directory_contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("command", ["gmm --last 1000", "hmm -k 2", "forecast"])
@pytest.mark.parametrize(
    ("download", "expected_text"),
    [
        (PRICES.where(ROW_INDICES % 30 == 0), "shrunk"),
        (scale_prices(-3, 10), "line 1200"),
        (scale_prices(slice(-4, None), 0.25), "line 1199"),
        (scale_prices(700, 0.01), "line 702"),
    ],
)
def test_update_keeps_model_when_download_is_corrupt(run, command, download, expected_text):
    PRICES[:-6].to_csv("prices.csv")
    run(*command.split(), *UPDATE_OPTIONS)
    expected = MODEL_PATH.read_bytes()
    download.to_csv("prices.csv", na_rep="null")
    assert expected_text in run(*command.split(), *UPDATE_OPTIONS, code=1).stderr
    assert MODEL_PATH.read_bytes() == expected


@pytest.mark.parametrize("policy", ["keep", "drop"])
def test_update_rejects_truncated_price_under_any_outlier_policy(run, policy):
    PRICES[:-1].to_csv("prices.csv")
    run("forecast", *UPDATE_OPTIONS, "--outliers", policy)
    scale_prices(-1, 0.1).to_csv("prices.csv")
    assert "cut off" in run("forecast", *UPDATE_OPTIONS, "--outliers", policy, code=1).stderr


def test_update_accepts_real_crash(run):
    crashed = scale_prices(slice(-2, None), 0.72)
    for prices in (PRICES[:-2], crashed[:-1], crashed):
        prices.to_csv("prices.csv")
        assert run("gmm", *UPDATE_OPTIONS).stderr == ""


def test_update_accepts_new_row_when_midnights_are_saved_in_utc(run):
    prices = PRICES.tz_localize("Europe/Berlin").tz_convert("UTC")
    for stop in (-1, -1, None):
        prices[:stop].to_csv("prices.csv")
        document = run("gmm", *UPDATE_OPTIONS, "-o", "-").document
        assert document["data"]["last_date"] == f"{PRICES[:stop].index[-1]:%Y-%m-%d}"


def test_update_keeps_unadjusted_close_of_stored_model(run):
    table = pd.DataFrame({"Close": PRICES, "Adj Close": scale_prices(slice(600), 0.9)})
    table.to_csv("prices.csv")
    expected_sd = run("gmm", *UPDATE_OPTIONS, "-c", "Close", "-o", "-").document["data"]["sd"]
    assert run("gmm", *UPDATE_OPTIONS, "-o", "-").document["data"]["sd"] == expected_sd
    assert run("gmm", "prices.csv", *RETURN_OPTIONS).document["data"]["sd"] != expected_sd


@pytest.mark.parametrize(
    "command",
    [
        "describe one.json -o one.json",
        "gmm one.json -o coin.csv",
        "gmm all.jsonl --where Ticker=A -o all.jsonl",
        "gmm coin.csv --history one.json",
        "score one.json -o one.json",
        "forecast all.csv --by Ticker --book book.csv -o book.csv",
        "gmm coin.csv -o link.csv",
    ],
)
def test_output_is_rejected_when_it_is_an_input(run, command):
    shutil.copy(COIN, "coin.csv")
    Path("link.csv").hardlink_to("coin.csv")
    Path("book.csv").write_text("A,1\nB,2\n")
    pd.concat({"A": PRICES, "B": 2 * PRICES}, names=["Ticker"]).to_csv("all.csv")
    run("gmm", "coin.csv", "-o", "one.json")
    run("gmm", "all.csv", "--by", "Ticker", "-o", "all.jsonl")
    expected = read_directory_contents()
    run(*command.split(), code=1)
    assert read_directory_contents() == expected


def test_output_is_rejected_when_it_is_the_table_on_stdin(run):
    shutil.copy(COIN, "coin.csv")
    run("gmm", "-o", "coin.csv", piped=COIN.read_bytes(), code=1)
    assert Path("coin.csv").read_bytes() == COIN.read_bytes()


def test_pipe_distinguishes_tickers_that_differ_by_case(run):
    pd.concat({"ABC": PRICES, "abc": 2 * PRICES}, names=["Ticker"]).to_csv("all.csv")
    fits = run("kmeans", "all.csv", "--by", "Ticker")
    upper_mean, lower_mean = (doc["data"]["mean"] for doc in run("gmm", piped=fits).documents)
    assert [upper_mean, lower_mean] == pytest.approx([PRICES.mean(), 2 * PRICES.mean()])
    assert run("gmm", "--where", "Ticker=abc", piped=fits).document["data"]["mean"] == lower_mean


def test_score_finds_rolling_window_by_dates_when_table_is_shortened(run):
    PRICES.to_csv("prices.csv")
    fits = run("gmm", "prices.csv", *RETURN_OPTIONS, "--rolling", 400, "--every", 400)
    second_fit = fits.stdout.splitlines()[1]
    expected = run("score", piped=second_fit).stdout
    PRICES[100:].to_csv("prices.csv")
    assert run("score", piped=second_fit).stdout == expected


@pytest.mark.parametrize("command", ["score", "forecast", "plot -o fit.png"])
def test_pipe_raises_when_table_holds_another_asset(run, command):
    PRICES.to_csv("prices.csv")
    model = run("gmm", "prices.csv", *RETURN_OPTIONS)
    (9 * build_prices(simulate_garch(1200, 2))).to_csv("prices.csv")
    assert "no longer holds" in run(*command.split(), piped=model, code=1).stderr


def test_pipe_propagates_warnings(run):
    PRICES.where(ROW_INDICES != 9).to_frame().assign(Volume=5).to_csv("prices.csv")
    model = run("gmm", "prices.csv", *RETURN_OPTIONS, "--weights", "Volume")
    for command in ("forecast", "eval"):
        assert list(run(command, piped=model).warnings) == ["skipped_rows"]


def test_pipe_propagates_window_of_forecast_but_not_of_fit(run):
    PRICES.to_csv("prices.csv")
    model = run("gmm", "prices.csv", *RETURN_OPTIONS)
    assert "--window" in run("forecast", "--window", 100, piped=model, code=1).stderr
    contract_options = ["--strike", 100, "--horizon", 2]
    data_options = ["prices.csv", "--window", 300]
    actual = run("option", *contract_options, piped=run("forecast", *data_options))
    expected = run("option", *contract_options, *data_options)
    assert actual.document["options"] == expected.document["options"]


def test_eval_rejects_price_when_model_is_of_returns(run):
    forecast = run("forecast", COIN)
    assert "--above" in run("eval", "--at", 100_000, piped=forecast, code=1).stderr
    assert "commas" in run("eval", "--at", "80,000", piped=forecast, code=2).stderr


def test_regime_alert_fires_once_per_transition(run):
    calm_returns = np.random.default_rng(0).normal(0, 0.01, 60)
    volatile_returns = [0.07, -0.06, 0.002, 0.001, -0.08, 0.001, 0.05]
    prices = build_prices(
        np.r_[simulate_two_states(800), calm_returns, volatile_returns, calm_returns / 2]
    )
    options = ["-k", 2, "--family", "normal", "--alert-regime", 0.9]
    alerts = []
    for stop in range(858, 885):
        prices[:stop].to_csv("prices.csv")
        result = run("hmm", *UPDATE_OPTIONS, *options, code=None)
        assert (result.code, result.stderr.count("\n")) in ((0, 0), (ALERT_EXIT_CODE, 1))
        if result.code:
            alerts.append(result.stderr)
    first_alert, second_alert = alerts
    assert "from calm to wild" in first_alert
    assert "from wild to calm" in second_alert
    assert json.loads(MODEL_PATH.read_text())["data"]["n"] == 883


def test_update_matches_horizons_when_their_order_changes(run):
    for stop, horizons in ((-1, "1,3"), (None, "3,1")):
        PRICES[:stop].to_csv("prices.csv")
        documents = run("forecast", *UPDATE_OPTIONS, "--horizon", horizons, "-o", "-").documents
    assert [document["forecast"]["horizon"] for document in documents] == [3, 1]
    assert all(document["drift"]["distance"] < 0.1 for document in documents)


def test_history_appends_only_when_options_differ(run):
    for position in (1, 1, -1):
        run("forecast", COIN, "--position", position, "--history", "log.jsonl")
    assert len(Path("log.jsonl").read_text().splitlines()) == 2


def test_forecast_reads_percent_cells_as_percentages(run):
    returns = PRICES.pct_change().dropna().round(6)
    returns.to_csv("fractions.csv")
    returns.map("{:.4%}".format).to_csv("percent.csv")
    expected, actual = (
        run("forecast", name, "--holds", "returns").document["risk"][0]["var"]
        for name in ("fractions.csv", "percent.csv")
    )
    assert actual == pytest.approx(expected)


def test_resample_excludes_bar_with_listed_split(run):
    splits = np.where(ROW_INDICES == 602, "yes", "")
    scale_prices(slice(602, None), 0.6).to_frame().assign(Split=splits).to_csv("prices.csv")
    result = run("describe", "prices.csv", *RETURN_OPTIONS, "--resample", "1w")
    assert result.document["moments"]["min"] > -0.2
    assert "partial_bar" in result.warnings
