"""The compare command: its document, its pipes and its refusals."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import COIN, MARKET, WTI

import mixfit

RETURNS = ("--transform", "log-return", "--last", 600)


def test_stack_of_returns_pipes_into_every_consumer(run):
    comparison = run("compare", WTI, *RETURNS)
    document = comparison.document
    candidates = pd.DataFrame(document["candidates"]).set_index("name")
    assert {"normal", "student-t", "skew-t", "laplace", "ged", "nig", "johnson-su"} < {
        *candidates.index
    }
    assert {"kde", "gmm-2", "t-mixture-2"} < {*candidates.index}
    assert not {"lognormal", "gamma"} & {*candidates.index}
    assert candidates["cv_log_score"].is_monotonic_decreasing
    assert candidates["stacking_weight"].sum() == pytest.approx(1)
    assert f"{candidates.index[0]} predicts held-out values best" in comparison.stderr
    assert "other_validation" not in document

    Path("scores.csv").write_text(run("score", piped=comparison).stdout)
    actual = pd.read_csv("scores.csv")["log_density"].sum()
    assert actual == pytest.approx(document["stack"]["log_likelihood"])
    assert len(run("sample", "-n", 5, piped=comparison).stdout.splitlines()) == 6
    assert run("eval", "--at", 0, piped=comparison).document["model_method"] == "compare"
    assert run("forecast", piped=comparison).document["risk"]
    assert run("option", "--strike", 60, "--horizon", 5, piped=comparison).document["options"]
    run("plot", "-o", "stack.png", piped=comparison)


def test_price_levels_get_both_scores_and_a_stack_for_each(run):
    arguments = (COIN, "--last", 500, "--candidates", "lognormal,kde,gmm-3")
    blocked = run("compare", *arguments, "--report", "report.html", "--bins", 50)
    random = run("compare", *arguments, "--validation", "random")
    assert blocked.document["comparison"]["validation"] == "blocked"
    assert "describes another period" in blocked.stderr
    assert "best traces this histogram" in Path("report.html").read_text()
    expected = {row["name"]: row["cv_log_score"] for row in random.document["candidates"]}
    other_candidates = blocked.document["other_validation"]["candidates"]
    assert {row["name"]: row["cv_log_score"] for row in other_candidates} == pytest.approx(expected)
    assert random.document["stack"]["ks"] < blocked.document["stack"]["ks"]
    assert len(random.document["components"]) <= 100


def test_many_series_give_one_document_each(run):
    options = ("--all-columns", "--candidates", "normal,laplace", "--jobs", 1)
    result = run("compare", MARKET, *RETURNS, *options)
    actual = [document["data"]["series"] for document in result.documents]
    assert actual == list(pd.read_csv(MARKET).columns[1:])


@pytest.mark.parametrize(
    ("values", "keywords", "parameter"),
    [
        (np.arange(10.0), {}, None),
        (np.ones(50), {}, None),
        (np.append(np.ones(50), 2), {}, None),
        (np.arange(30.0), {"folds": 20}, "folds"),
        (np.arange(30.0), {"folds": 1}, "folds"),
        (np.arange(30.0), {"candidates": "gamma"}, "candidates"),
        (np.arange(30.0), {"candidates": "gmm-20"}, "candidates"),
        (np.arange(30.0), {"candidates": "cauchy"}, "candidates"),
        (np.arange(30.0), {"candidates": "kde-2"}, "candidates"),
        (np.arange(30.0), {"candidates": []}, "candidates"),
        (np.arange(30.0), {"validation": "loo"}, "validation"),
        (np.arange(60.0).reshape(30, 2), {}, "column"),
    ],
)
def test_compare_refuses_invalid_input(values, keywords, parameter):
    with pytest.raises(mixfit.MixfitError) as raised:
        mixfit.compare(values, **keywords)
    assert raised.value.parameter == parameter


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).normal(size=20),
        np.random.default_rng(1).integers(1, 3, 100).astype(float),
        np.append(np.random.default_rng(2).normal(size=100), 1e12),
        1e9 + 1e-3 * np.random.default_rng(3).normal(size=100),
    ],
    ids=["short", "binary", "outlier", "offset"],
)
def test_compare_gives_a_finite_document_for_extreme_values(run, table, values):
    weights, means, sds = run("compare", table(values)).mixture
    median = mixfit.Mixture(weights, means, sds).quantile(0.5)
    assert np.quantile(values, 0.2) <= median <= np.quantile(values, 0.8)


def test_stack_of_btc_closes_beats_three_components_on_held_out_values(reference):
    closes = pd.read_csv(reference / "btc/btc_usd.csv")["Close"].to_numpy()
    fitted, held_out = np.array_split(np.random.default_rng(0).permutation(closes), 2)
    actual = mixfit.compare(fitted).mixture.log_pdf(held_out).mean()
    assert actual > mixfit.gmm(fitted, 3).mixture.log_pdf(held_out).mean() + 0.05
