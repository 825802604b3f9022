"""The commands that describe a series or apply a saved model, and pipes between commands."""

import io
import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from examples import COIN, WTI, make_two_clusters
from numpy.testing import assert_allclose
from scipy import stats

from mixfit import Mixture

COMPONENTS_ONLY_MODEL = json.dumps(
    {
        "format": "mixfit/1",
        "components": [
            {"weight": 0.8, "mean": 0, "sd": 0.01},
            {"weight": 0.2, "mean": 0, "sd": 0.03},
        ],
    }
)


def parse_csv_output(result):
    return pd.read_csv(io.StringIO(result.stdout))


def test_describe_shows_every_value_as_leaf_when_sample_is_small(run, table):
    values = [12, 15, 15, 21, 28, 33, 37, 37, 39, 54, 66, 71, 83, 95]
    result = run("describe", table(values))
    rows = [
        line.split("|") for line in result.stderr.splitlines() if "|" in line and "for" not in line
    ]
    assert [int(stem.strip() + leaf) for stem, leaves in rows for leaf in leaves.strip()] == values
    assert result.document["moments"]["skewness"] == pytest.approx(stats.skew(values))


def test_describe_reports_line_of_bad_print(run, table):
    prices = pd.read_csv(WTI)["Close"].to_numpy(copy=True)[-400:]
    prices[100] *= 10
    checks = run("describe", table(prices)).document["checks"]
    assert [(check["code"], check["line"]) for check in checks] == [("bad_print", 102)]


def test_eval_and_forecast_accept_document_with_only_components(run):
    at_zero, quantile = run(
        "eval", "--at", 0, "--quantile", 0.01, piped=COMPONENTS_ONLY_MODEL
    ).document["points"]
    assert at_zero == pytest.approx({"x": 0, "pdf": (80 + 20 / 3) * stats.norm.pdf(0), "cdf": 0.5})
    assert quantile["x"] == pytest.approx(-0.04934607603648, abs=1e-13)
    risk = run(
        "forecast", "--level", 0.99, "--position", 100, piped=COMPONENTS_ONLY_MODEL
    ).document["risk"][0]
    assert risk["var_amount"] == pytest.approx(100 * (1 - np.exp(-0.04934607603648)))


def test_sample_follows_model_and_repeats_with_same_seed(run):
    first, repeated, reseeded = (
        run("sample", "-n", 20_000, "--seed", seed, piped=COMPONENTS_ONLY_MODEL)
        for seed in (1, 1, 2)
    )
    assert first.stdout == repeated.stdout != reseeded.stdout
    model = Mixture(np.array([0.8, 0.2]), np.zeros(2), np.array([0.01, 0.03]))
    assert len(parse_csv_output(first)) == 20_000
    assert stats.kstest(parse_csv_output(first)["value"], model.cdf).pvalue > 0.01


def test_score_matches_bayes_rule_on_each_row(run):
    model = run("gmm", COIN)
    rows = pd.read_csv(COIN)
    scores = parse_csv_output(run("score", piped=model))
    weights, means, sds = model.mixture
    x = rows[["Close"]].to_numpy()
    joint_densities = weights * stats.norm.pdf(x, means, sds)
    assert list(scores) == [
        "date",
        "value",
        "log_density",
        "percentile",
        "regime",
        "p1",
        "p2",
        "p3",
    ]
    assert scores[["date", "value"]].to_numpy().tolist() == rows.to_numpy().tolist()
    assert_allclose(scores["log_density"], np.log(joint_densities.sum(axis=1)), rtol=1e-9)
    assert_allclose(scores["percentile"], stats.norm.cdf(x, means, sds) @ weights, rtol=1e-9)
    assert_allclose(
        scores.iloc[:, 5:], joint_densities / joint_densities.sum(axis=1, keepdims=True), atol=1e-9
    )
    assert (scores["regime"] == joint_densities.argmax(axis=1) + 1).all()


def test_score_inherits_column_and_transform_for_other_table(run, table):
    prices = 100 + make_two_clusters()
    model = run(
        "hmm", table(prices, Open=prices[::-1]), "-c", "open", "--transform", "diff", "-k", 2
    )
    extended_prices = np.append(prices[::-1], [90, 120])
    scores = parse_csv_output(
        run("score", "-", table(extended_prices + 1, "new.csv", Open=extended_prices), piped=model)
    )
    assert_allclose(scores["value"], np.diff(extended_prices))
    assert_allclose(scores["p1"][:-2], parse_csv_output(run("score", piped=model))["p1"], atol=1e-9)


def test_hmm_forecast_starts_from_current_state_probabilities(run):
    model = run("hmm", COIN, "--transform", "log-return", "-k", 2, "--family", "normal")
    expected = np.array(model.document["current"]) @ model.document["transition"]
    assert_allclose(run("forecast", piped=model).mixture[0], expected, rtol=1e-7)


def test_forecast_warns_when_model_was_fitted_to_other_rows(run):
    model = run("gmm", COIN, "--transform", "log-return")
    assert run("forecast", piped=model).warnings == model.warnings
    assert "2024-12-30" in run("forecast", "--until", "2023", piped=model).warnings["other_data"]


def test_forecast_rejects_model_with_split_when_data_is_unavailable(run, table):
    prices = pd.read_csv(WTI)["Close"].to_numpy()[-900:] / np.where(np.arange(900) < 400, 1, 4)
    options = ["--transform", "log-return", "--outliers", "keep"]
    document = run("gmm", *options, piped=table(prices).read_text()).document
    # Earlier releases fitted through a split, and saved the finding as a warning.
    document["data"]["outliers"] = None
    document["warnings"] = [{"code": "split", "message": "On line 402: a suspected split."}]
    model = json.dumps(document)
    assert "line 402" in run("forecast", piped=model, code=1).stderr
    run("forecast", "--outliers", "keep", piped=model)


def test_forecast_matches_backtest_on_refit_day(run):
    run("backtest", WTI, "--since", "2014-01-01", "--daily", "days.csv")
    days = pd.read_csv("days.csv")
    risk = run("forecast", WTI, "--until", days["date"][119]).document["risk"][0]
    assert risk["var"] == pytest.approx(days["mixfit_var_0.99"][120], rel=1e-9)


def test_option_satisfies_put_call_parity_with_spot_from_table(run):
    result = run("option", WTI, "--strike", 45, "--horizon", 3, "--rate", 0.05, "--yield", 0.02)
    (row,) = result.document["options"]
    years = 3 / 252
    parity = 46.92 * np.exp(-0.02 * years) - 45 * np.exp(-0.05 * years)
    assert row["call"] - row["put"] == pytest.approx(parity)
    assert "not market quotes" in result.stderr


PRODUCERS = {
    **{name: f"{name} -k 2" for name in ("kmeans", "em", "gmm", "hmm")},
    **{name: name for name in ("describe", "forecast")},
    "backtest": "backtest --window 300",
    "option": "option --strike 100 --horizon 1",
}
CONSUMERS = {
    **PRODUCERS,
    "plot": "plot -o x.png",
    "eval": "eval",
    "score": "score",
    "sample": "sample",
}
REJECTED_PAIRS = {
    ("kmeans", "backtest"),
    *product(["describe", "backtest", "option"], ["plot", "eval", "score", "sample"]),
    *product(["kmeans"], ["forecast", "option"]),
    ("forecast", "score"),
}


@pytest.mark.parametrize("producer", [*PRODUCERS, "eval"])
def test_pipe_succeeds_or_reports_error_for_every_command_pair(run, producer):
    arguments = PRODUCERS.get(producer, "gmm -k 2").split()
    produced = run(*arguments, COIN, "--transform", "log-return", "--last", 400)
    if producer == "eval":
        produced = run("eval", piped=produced)
    for consumer, command in CONSUMERS.items():
        is_rejected = (producer, consumer) in REJECTED_PAIRS
        result = run(*command.split(), piped=produced, code=int(is_rejected))
        if is_rejected:
            assert result.stderr.startswith("Error: ")
        elif consumer in PRODUCERS:
            assert result.document["data"]["checksum"] == produced.document["data"]["checksum"]


def test_forecast_table_withholds_unstable_expected_shortfall(run, table):
    prices = np.exp(np.random.default_rng(0).standard_t(3, 1_200).cumsum() * 0.05)
    result = run(
        "forecast", table(prices), "--horizon", 365, "--position", -1, "--outliers", "keep"
    )
    (row,) = (
        line.split() for line in result.stderr.splitlines() if line.lstrip().startswith("99%")
    )
    assert [cell == "withheld" for cell in row] == [False] * 4 + [True] * 3
