"""The iteration table, and the advice after a fit that is too smooth."""

import numpy as np
import pytest
from examples import COIN, make_scale_mixture

import mixfit


def test_iteration_table_has_every_mean_and_sd_and_the_family(run):
    actual = run("gmm", COIN, "-k", 6, "--last", 120).stderr
    assert "with normal components" in actual
    assert "with Student t components" in run("gmm", COIN, "-k", 1, "--family", "t").stderr
    assert all(f"{name} {k}" in actual for name in ("mean", "sd") for k in range(1, 7))


@pytest.mark.parametrize(
    ("method", "keywords"),
    [
        ("gmm", {"k": 3}),
        ("gmm", {"k": 5}),
        ("gmm", {"k": 2, "family": "t", "transform": "log-return"}),
        ("hmm", {"k": 2, "transform": "log-return"}),
    ],
)
def test_iterations_never_decrease_log_likelihood(method, keywords):
    document = getattr(mixfit, method)(COIN, trace=True, **keywords).to_dict()
    log_likelihoods = [row["log_likelihood"] for row in document["approach"] + document["trace"]]
    assert len(document["approach"]) > 1
    assert np.diff(log_likelihoods).min() > -1e-8


def test_default_fit_of_five_clusters_suggests_automatic_k():
    rng = np.random.default_rng(0)
    values = rng.normal(5 * rng.integers(5, size=1000))
    assert "too smooth" in repr(mixfit.gmm(values))
    assert "too smooth" not in repr(mixfit.gmm(values, 3))


@pytest.mark.parametrize(
    "values",
    [make_scale_mixture(), make_scale_mixture().round(), make_scale_mixture(12)],
    ids=["continuous", "ticks", "short"],
)
def test_adequate_default_fit_has_no_suggestion(values):
    assert "too smooth" not in repr(mixfit.gmm(values))


def test_iterations_keep_component_order_of_merged_start(reference):
    document = mixfit.gmm(reference / "btc/btc_usd.csv", trace=True).to_dict()
    assert document["approach"][-1]["means"] == pytest.approx(
        document["trace"][0]["means"], rel=0.01
    )
