"""Commands on series with extreme scales, repeated values, outliers and jumps."""

import numpy as np
import pandas as pd
import pytest
from examples import COIN, WTI, make_scale_mixture, make_two_clusters
from numpy.testing import assert_allclose

from mixfit import Mixture

MIXTURE_COMMANDS = ["em", "gmm", "hmm"]
FIT_COMMANDS = ["kmeans", *MIXTURE_COMMANDS]


def parse_printed_means_and_sds(lines, component_count):
    """Return the (2, components) means and sds from the component table in `lines`."""
    header_index = next(
        index for index, line in enumerate(lines) if " weight " in line or " occupancy " in line
    )
    rows = lines[header_index + 2 :][:component_count]
    return np.array([row.replace(",", "").split("%", 1)[-1].split()[:2] for row in rows], float).T


@pytest.mark.parametrize("command", FIT_COMMANDS)
@pytest.mark.parametrize(("shift", "factor"), [(0, 1e-4), (0, 1e-9), (0, 1e9), (1e9, 1)])
def test_fit_and_its_table_are_equivariant_to_units(run, table, command, shift, factor):
    expected = run(command, table(make_two_clusters()), "-k", 2).mixture
    result = run(command, table(shift + factor * make_two_clusters()), "-k", 2)
    weights, means, sds = result.mixture
    assert_allclose([weights, (means - shift) / factor, sds / factor], expected, atol=2e-5)

    lines = result.stderr.splitlines()
    assert max(len(line) for line in lines if "──" in line) <= 80
    assert_allclose(parse_printed_means_and_sds(lines, 2), [means, sds], rtol=0, atol=1e-3 * factor)


@pytest.mark.parametrize("factor", [1e-4, 1e9])
def test_var_is_equivariant_to_units(run, table, factor):
    def compute_var(scale):
        path = table(scale * (1000 + make_scale_mixture().cumsum()))
        model = run("gmm", path, "-k", 2, "--transform", "diff")
        return run("forecast", piped=model).document["risk"][0]["var"]

    assert compute_var(factor) == pytest.approx(factor * compute_var(1), rel=1e-5)


@pytest.mark.parametrize("command", MIXTURE_COMMANDS)
def test_fit_reports_nonconvergence_at_iteration_limit(run, table, command):
    result = run(command, table(make_scale_mixture()), "--max-iter", 1)
    assert result.document["fit"].items() >= {"converged": False, "stop_reason": "max_iter"}.items()
    assert "not_converged" in result.warnings
    assert "Not converged" in result.stderr


@pytest.mark.parametrize("command", ["em", "gmm"])
def test_fit_matches_quantiles_and_warns_when_value_repeats(run, table, command):
    values = np.random.default_rng(0).normal(size=1000)
    values[5:905:3] = 0
    result = run(command, table(values), "-k", 2)
    probabilities = [0.05, 0.2, 0.4, 0.5, 0.6, 0.8, 0.95]
    actual = Mixture(*result.mixture).quantile(probabilities)
    assert_allclose(actual, np.quantile(values, probabilities), atol=0.1)
    assert "30.0%" in result.warnings["repeated_value"]
    assert "line 7" in result.warnings["repeated_value"]


@pytest.mark.parametrize("command", FIT_COMMANDS)
@pytest.mark.parametrize("k", [2, 3])
def test_fit_isolates_and_locates_single_outlier(run, table, command, k):
    result = run(command, table(np.insert(make_two_clusters() + 100, 40, 10_500)), "-k", k)
    assert "10500 on line 42" in result.warnings["outlier"]
    if k == 3:
        _, means, _ = result.mixture
        assert_allclose(means, [100, 105, 10_500], atol=0.2)


@pytest.mark.parametrize("command", FIT_COMMANDS)
@pytest.mark.parametrize(
    ("values", "expected_text"),
    [([7] * 20, "one distinct"), ([1, 2] * 9, "2 distinct"), ([], "no rows")],
)
def test_fit_raises_when_distinct_values_are_too_few(run, table, command, values, expected_text):
    result = run(command, table(values), code=1)
    assert expected_text in result.stderr
    assert not result.stdout


@pytest.mark.parametrize("transform", ["log", "return", "log-return"])
def test_transform_raises_when_price_is_negative(run, table, transform):
    result = run("gmm", table([20, 18, -37.6, 10, 13, 15]), "--transform", transform, code=1)
    assert "line 4" in result.stderr
    assert "--transform diff" in result.stderr


def test_forecast_is_unchanged_when_file_is_newest_first(run):
    pd.read_csv(COIN)[::-1].to_csv("reversed.csv", index=False)
    expected = run("forecast", COIN).document["risk"]
    assert run("forecast", "reversed.csv").document["risk"] == expected


def test_gmm_warns_and_withholds_errors_when_series_is_random_walk(run, table):
    values = 500 + np.random.default_rng(1).normal(size=2000).cumsum()
    warnings = run("gmm", table(values), "-k", "1-4", "--errors").warnings
    assert warnings.keys() >= {"persistent_series", "errors_withheld"}


@pytest.mark.parametrize("command", ["forecast", "option --strike 50 --horizon 5"])
def test_forecast_raises_when_model_is_of_levels(run, command):
    result = run(*command.split(), piped=run("gmm", WTI), code=1)
    assert f"mixfit forecast {WTI}" in result.stderr


@pytest.mark.parametrize(
    "command",
    [
        "forecast",
        "backtest",
        "option --strike 50 --horizon 1",
        "gmm --transform log-return -k 2",
        "hmm --transform log-return -k 2 --family normal",
    ],
)
@pytest.mark.parametrize(("rows", "factor"), [(slice(900, 901), 10), (slice(900, None), 0.25)])
def test_analysis_of_changes_raises_at_jump_without_policy(run, table, command, rows, factor):
    prices = 50 * np.exp(0.01 * make_scale_mixture(1200).cumsum())
    prices[rows] *= factor
    arguments = [*command.split(), table(prices)]
    assert "line 902" in run(*arguments, code=1).stderr
    assert "outliers_kept" in run(*arguments, "--outliers", "keep").warnings
    assert "outliers_dropped" in run(*arguments, "--outliers", "drop").warnings


@pytest.mark.parametrize("name", ["close [/share]", "$SPX_$NDX", "=cmd()", "[bold]:smile:"])
def test_column_name_is_not_interpreted_as_markup(run, table, name, tmp_path):
    result = run("gmm", table(make_two_clusters(), column=name), "-c", name, "--plot", "fit.svg")
    assert result.document["data"]["column"] == name
    assert f"gmm: {name} in" in result.stderr
    assert name in (tmp_path / "fit.svg").read_text()
