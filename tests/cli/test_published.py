"""Published results for real data sets."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose


@pytest.fixture
def btc_path(reference):
    return reference / "btc/btc_usd.csv"


@pytest.fixture
def btc_tables(reference):
    return json.loads((reference / "btc/tables.json").read_text())


def test_kmeans_trace_matches_published_btc_iterations(run, btc_path, btc_tables):
    result = run("kmeans", btc_path, "--random-start", 42, "--trace")
    expected = [sorted(row["centers"]) for row in btc_tables["kmeans"]["iterations"]]
    assert_allclose([row["centers"] for row in result.document["trace"]], expected, rtol=1e-9)
    assert result.document["fit"]["inertia"] == pytest.approx(139_504_231_692.18, abs=0.01)
    assert "local_optimum" in result.warnings


def test_kmeans_finds_optimal_btc_partition(run, btc_path):
    result = run("kmeans", btc_path)
    _, means, _ = result.mixture
    assert_allclose(means, [29728.78725996, 58382.78434066, 102172.28182264], rtol=1e-12)
    assert result.document["fit"]["inertia"] == pytest.approx(139_495_296_553.46, abs=0.01)


def test_em_trace_matches_published_btc_iterations_from_piped_start(run, btc_path, btc_tables):
    start = run("kmeans", btc_path, "--random-start", 42)
    result = run("em", "--max-iter", 62, "--trace", piped=start)
    trace = result.document["trace"]
    order = np.argsort(btc_tables["em"]["start"])
    expected_rows = [*btc_tables["em"]["iterations"], btc_tables["after_62_em_iterations"]]
    for actual, expected in zip([*trace[:60], trace[61]], expected_rows, strict=True):
        for key in ("means", "variances", "weights"):
            assert_allclose(actual[key], np.array(expected[key])[order], rtol=1e-6)
    assert "not_converged" in result.warnings


@pytest.mark.parametrize(("command", "rtol"), [("em", 1e-4), ("gmm", 3e-6)])
def test_fit_reaches_btc_maximum(run, btc_path, command, rtol):
    result = run(command, btc_path)
    assert result.document["fit"]["log_likelihood"] == pytest.approx(-20581.477627, abs=1e-6)
    expected = [
        [0.266408, 0.530784, 0.202808],
        [24709.092, 49698.301, 102920.056],
        [5183.201, 14258.862, 10607.525],
    ]
    assert_allclose(result.mixture, expected, rtol=rtol)


def test_gmm_reaches_best_known_btc_maximum_for_each_k(run, btc_path):
    selection = run("gmm", btc_path, "-k", "2-6").document["selection"]
    actual = [row["log_likelihood"] for row in selection]
    best_known = [-20720.1906, -20581.4776, -20511.8290, -20464.5926, -20415.4690]
    assert np.all(np.subtract(actual, best_known) > -1e-4)


@pytest.mark.parametrize(
    ("name", "options", "best_known"),
    [
        ("acidity", "-k 2 --equal-variance", -185.9493),
        ("acidity", "-k 2", -184.64471),
        ("enzyme", "-k 2", -54.64002),
        ("enzyme", "-k 3", -47.82679),
        ("stamps", "-k 3", 1518.84833),
        ("galaxies_roeder", "-k 3", -203.48198 - 82 * np.log(1000)),
    ],
)
def test_gmm_reaches_published_maximum(run, reference, name, options, best_known):
    result = run("gmm", reference / f"published/{name}.csv", *options.split())
    assert result.document["fit"]["log_likelihood"] > best_known - 1e-4


def test_gmm_matches_mixtools_on_old_faithful(run, reference):
    path = reference / "published/faithful.csv"
    result = run("gmm", path, "-c", "waiting", "-k", 2, "--equal-variance")
    _, means, sds = result.mixture
    assert result.document["fit"]["log_likelihood"] == pytest.approx(-1034.002, abs=1e-3)
    assert_allclose(means, [54.6136, 80.0903], atol=2e-4)
    assert_allclose(sds, 5.8691, atol=2e-4)


def test_hmm_matches_stata_on_federal_funds_rate(run, reference):
    path = reference / "published/fedfunds.csv"
    result = run("hmm", path, "-c", "fedfunds", "-k", 2, "--equal-variance", "--family", "normal")
    _, means, sds = result.mixture
    assert result.document["fit"]["log_likelihood"] == pytest.approx(-508.63592, abs=1e-5)
    assert_allclose(means, [3.70877, 9.556793], atol=1e-4)
    assert_allclose(sds, 2.107562, atol=1e-4)
    assert_allclose(np.diag(result.document["transition"]), [0.9820939, 0.9496413], atol=1e-5)
    expected = pd.read_csv(path)
    for kind, options in (("filtered", []), ("smoothed", ["--smoothed"])):
        scores = pd.read_csv(io.StringIO(run("score", *options, piped=result).stdout))
        assert_allclose(scores["p1"], expected[f"stata_{kind}_p_low"], atol=1e-4)
