"""The kmeans, em, gmm and hmm commands: their inputs, documents and tables."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import COIN, WTI, make_scale_mixture, make_two_clusters
from numpy.testing import assert_allclose
from scipy import stats

import mixfit

FIT_COMMANDS = ["kmeans", "em", "gmm", "hmm"]


def stack_parameters(mixture):
    return np.array([mixture.weights, mixture.means, mixture.sds])


@pytest.mark.parametrize("command", FIT_COMMANDS)
def test_fit_command_matches_python_function(run, command):
    expected = getattr(mixfit, command)(pd.read_csv(COIN)["Close"], 3)
    actual = run(command, COIN, "-q")
    assert_allclose(actual.mixture, stack_parameters(expected.mixture), rtol=1e-12)
    assert actual.stderr == ""
    assert actual.stdout == run(command, COIN).stdout


def test_data_field_describes_selected_rows_and_values(run):
    rows = pd.read_csv(WTI).query("Date <= '2010-12-31'").tail(501)
    returns = np.diff(np.log(rows["Close"]))
    result = run("gmm", WTI, "--transform", "log-return", "--until", "2010-12-31", "--last", 500)
    data = result.document["data"]
    assert [data[key] for key in ("path", "column", "n")] == [str(WTI), "Close", 500]
    assert (data["first_date"], data["last_date"]) == tuple(rows["Date"].iloc[[0, -1]])
    assert data["last_price"] == rows["Close"].iloc[-1]
    assert (data["mean"], data["sd"]) == pytest.approx((returns.mean(), returns.std()))
    weights, means, sds = result.mixture
    expected = np.log(stats.norm.pdf(returns[:, None], means, sds) @ weights).sum()
    assert result.document["fit"]["log_likelihood"] == pytest.approx(expected)
    assert np.all(np.diff(sds) > 0)


def test_piped_fit_inherits_table_options_unless_overridden(run):
    first = run("kmeans", WTI, "-k", 2, "--transform", "diff", "--last", 300)
    second = run("em", piped=first)
    assert second.document["data"] == first.document["data"]
    third = run("gmm", "--last", 400, piped=second)
    assert (third.document["data"]["n"], third.document["data"]["transform"]) == (400, "diff")
    assert third.mixture.shape == (3, 2)


def test_em_resumes_from_piped_document(run):
    resumed = run("em", "--max-iter", 2, piped=run("em", WTI, "--max-iter", 3))
    assert_allclose(resumed.mixture, run("em", WTI, "--max-iter", 5).mixture, rtol=1e-9)


def test_piped_fit_requires_table_when_data_came_from_stdin(run):
    initial_model = run("kmeans", piped=COIN.read_text())
    assert "--init" in run("em", piped=initial_model, code=1).stderr
    actual = run("em", COIN, "--init", "-", piped=initial_model)
    assert_allclose(actual.mixture, run("em", COIN).mixture)


def test_gmm_warns_when_initial_model_has_other_k(run):
    assert "start_unused" in run("gmm", "-k", 2, piped=run("kmeans", COIN)).warnings


def test_unparsed_row_is_skipped_by_default_and_rejected_when_strict(run, table):
    path = table([*make_two_clusters()[:9], "oops", *make_two_clusters()[9:]])
    result = run("kmeans", path)
    assert result.document["data"]["skipped"] == 1
    assert "line 11" in result.warnings["skipped_rows"]
    assert "line 11" in run("kmeans", path, "--strict", code=1).stderr


def test_gmm_multiplies_weight_column_by_half_life_decay(run, table):
    values = make_two_clusters()
    volumes = 1.0 + np.arange(500) % 7
    path = table(values, Volume=volumes)
    actual = run("gmm", path, "-k", 2, "--weights", "volume", "--half-life", 99)
    expected = mixfit.gmm(values, 2, weights=volumes * 0.5 ** (np.arange(500)[::-1] / 99))
    assert_allclose(actual.mixture, stack_parameters(expected.mixture), rtol=1e-6)


def test_gmm_warns_only_when_selected_k_ends_range(run, table):
    path = table(make_two_clusters())
    assert "k_at_edge" in run("gmm", path, "-k", "1-2").warnings
    result = run("gmm", path, "-k", "1-4", "--errors")
    assert [row["k"] for row in result.document["selection"]] == [1, 2, 3, 4]
    assert result.document["components"][0]["se"]["mean"] == pytest.approx(300**-0.5, rel=0.25)
    assert not result.warnings


def test_iteration_table_is_abridged_without_trace(run, table):
    path = table(make_scale_mixture())
    abridged = run("em", path, "--max-iter", 200)
    traced = run("em", path, "--max-iter", 200, "--trace")
    assert "trace" not in abridged.document
    assert [row["iteration"] for row in traced.document["trace"]] == list(range(1, 201))
    assert abridged.stderr.count("\n") < 40
    assert traced.stderr.count("\n") > 200


def test_output_file_gets_indented_json_and_stdout_stays_empty(run):
    assert run("kmeans", COIN, "-o", "model.json").stdout == ""
    text = Path("model.json").read_text()
    assert text.startswith('{\n  "format": "mixfit/2"')
    assert json.loads(text) == run("kmeans", COIN, "-o", "-").document


def test_failed_fit_preserves_existing_outputs(run, table):
    expected = {"model.json": "old", "fit.png": "old"}
    for name, content in expected.items():
        Path(name).write_text(content)
    run("gmm", table([1, 1, 1]), "-o", "model.json", "--plot", "fit.png", code=1)
    actual = {path.name: path.read_text() for path in Path().iterdir() if path.suffix != ".csv"}
    assert actual == expected


@pytest.mark.parametrize("option", ["-o", "--plot", "--update", "--history"])
def test_output_path_is_validated_before_input_is_read(run, option):
    result = run("gmm", "absent.csv", option, "nowhere/x.png", code=1)
    assert "Cannot write nowhere/x.png" in result.stderr


def test_output_never_overwrites_input_table(run, table):
    path = table(make_two_clusters())
    expected = path.read_bytes()
    run("gmm", path, "-o", path.name, code=1)
    run("score", "-o", path.name, piped=run("gmm", path), code=1)
    assert path.read_bytes() == expected
