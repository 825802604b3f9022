"""`sample --paths`: the paths have the quantiles of the forecast, on the dates of future rows."""

import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from examples import COIN, MARKET, WTI

import mixfit
from mixfit.analysis.price_paths import prepare_price_paths
from mixfit.options.sample import SampleOptions

PATH_COUNT = 12_000
PROBABILITIES = np.array([0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99])
BOOK = {"BANK": 5000, "OIL": -2000}


def assert_has_quantiles(values, expected_quantiles):
    """Allow four standard errors, and a little for the forecast's own simulation."""
    actual = (np.asarray(values)[:, None] <= expected_quantiles).mean(axis=0)
    tolerance = 4.5 * np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / len(values))
    assert (np.abs(actual - PROBABILITIES) < tolerance).all(), actual


def get_last_step(paths):
    return paths[paths["step"] == paths["step"].max()]


def assert_matches_fan(paths, forecast):
    fan = forecast.to_dict()["fan"]
    for index in (0, len(fan["steps"]) // 2, -1):
        rows = paths[paths["step"] == fan["steps"][index]]
        assert_has_quantiles(rows["price"], fan["prices"][index])
        assert set(rows["date"]) == {pd.Timestamp(fan["dates"][index])}


def save_and_load(result, directory):
    result.save(directory / "model.json")
    return mixfit.load(directory / "model.json")


def read_paths(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.fixture(scope="module")
def hidden_states():
    return mixfit.hmm(WTI, 2, family="t", transform="return", last=1500)


@pytest.fixture(scope="module")
def joint_states():
    return mixfit.hmm(MARKET, 2, family="normal", transform="return", column=list(BOOK), joint=True)


@pytest.mark.parametrize(
    "keywords",
    [
        {"horizon": "9d"},
        {"horizon": 5, "drift": 0.9, "window": 300, "transform": "return"},
        {"horizon": 4, "transform": "diff"},
        {"horizon": "10d", "resample": "1w"},
    ],
    ids=["calendar time", "drift and window", "differences", "fraction of a row"],
)
def test_paths_match_saved_default_forecast(keywords, tmp_path):
    forecast = mixfit.forecast(WTI, **keywords)
    assert_matches_fan(save_and_load(forecast, tmp_path).sample(paths=PATH_COUNT), forecast)


def test_paths_match_forecast_at_another_horizon():
    paths = mixfit.forecast(COIN).sample(paths=PATH_COUNT, horizon=20)
    assert_matches_fan(paths, mixfit.forecast(COIN, 20))


def test_paths_match_forecast_from_hidden_states(hidden_states, tmp_path):
    forecast = mixfit.forecast(hidden_states, 6)
    expected = hidden_states.sample(paths=PATH_COUNT, horizon=6)
    assert_matches_fan(expected, forecast)
    for result in (forecast, save_and_load(forecast, tmp_path)):
        pd.testing.assert_frame_equal(result.sample(paths=PATH_COUNT), expected)


def test_paths_of_one_normal_match_closed_form(run):
    model = json.dumps(
        {"format": "mixfit/2", "components": [{"weight": 1, "mean": 0.01, "sd": 0.02}]}
    )
    result = run("sample", "--paths", PATH_COUNT, "--horizon", 4, piped=model)
    expected = np.exp(mixfit.Mixture([1], [0.04], [0.04]).quantile(PROBABILITIES))
    assert_has_quantiles(get_last_step(read_paths(result))["price"], expected)
    assert "start from 1" in result.stderr


def test_paths_fill_intraday_bars_of_daily_model():
    returns = 0.004 * np.random.default_rng(0).standard_t(5, 24 * 300)
    prices = pd.Series(
        100 * np.exp(returns.cumsum()), pd.date_range("2023", periods=7200, freq="h")
    )
    forecast = mixfit.forecast(prices, "3d")
    assert forecast.to_dict()["forecast"]["resample"] == "1d"
    paths = forecast.sample(paths=4_000)
    assert_matches_fan(paths, forecast)
    changes = np.diff(np.log(paths["price"].to_numpy().reshape(4_000, 72)))
    assert changes.std() == pytest.approx(returns.std(), rel=0.2)


def test_paths_match_joint_forecast(tmp_path):
    forecast = mixfit.forecast(MARKET, 5, column=list(BOOK), joint=True)
    paths = save_and_load(forecast, tmp_path).sample(paths=PATH_COUNT)
    assert paths.columns.tolist() == ["path", "step", "date", *BOOK]
    totals = np.log(get_last_step(paths)[list(BOOK)] / pd.read_csv(MARKET)[list(BOOK)].iloc[-1])
    for amounts in np.array([[1.0, 0], [0, 1], [1, -1]]):
        expected = forecast.mixture.project_onto(amounts).quantile(PROBABILITIES)
        assert_has_quantiles(totals @ amounts, expected)
    settings = forecast.to_dict()["forecast"]
    assert (settings["method"], settings["paths"], settings["seed"]) == ("simulation", 10_000, None)


def test_paths_of_joint_states_match_book_forecast(joint_states):
    prices = get_last_step(joint_states.sample(paths=PATH_COUNT, horizon=8))[list(BOOK)]
    pnl = (prices / pd.read_csv(MARKET)[list(BOOK)].iloc[-1] - 1) @ pd.Series(BOOK)
    expected = mixfit.forecast(joint_states, 8, book=BOOK).mixture.quantile(PROBABILITIES)
    assert_has_quantiles(pnl, expected)


@pytest.mark.parametrize("has_source_model", [False, True])
def test_paths_of_book_match_its_forecast(has_source_model, joint_states, tmp_path):
    forecast = mixfit.forecast(joint_states if has_source_model else MARKET, 5, book=BOOK)
    paths = save_and_load(forecast, tmp_path).sample(paths=PATH_COUNT)
    assert_has_quantiles(get_last_step(paths)["pnl"], forecast.mixture.quantile(PROBABILITIES))


def test_command_writes_the_paths_of_the_function_on_trading_days(run):
    forecast = run("forecast", WTI, "--until", "2018-12-20")
    actual = read_paths(run("sample", "--paths", 2, "--horizon", 3, "--seed", 4, piped=forecast))
    assert actual["date"].tolist() == 2 * ["2018-12-21", "2018-12-24", "2018-12-26"]
    assert actual["path"].tolist() == [1, 1, 1, 2, 2, 2]
    more_paths = mixfit.forecast(WTI, until="2018-12-20").sample(paths=9, horizon=3, seed=4)
    np.testing.assert_allclose(actual["price"], more_paths["price"][:6], rtol=1e-6)


def test_paths_need_table_after_forecast_from_standard_input(run):
    forecast = run("forecast", "-", piped=COIN.read_text())
    assert "MODEL TABLE" in run("sample", "--paths", 2, piped=forecast, code=1).stderr
    assert len(read_paths(run("sample", "-", COIN, "--paths", 2, piped=forecast))) == 2


def test_path_memory_does_not_grow_with_path_count(hidden_states):
    def measure_peak_bytes(path_count):
        options = SampleOptions(paths=path_count, horizon=10)
        paths = prepare_price_paths(hidden_states._to_analysis_input(), options)
        tracemalloc.start()
        assert sum(map(len, paths)) == path_count
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(100_000) < 1.2 * measure_peak_bytes(10_000)


@pytest.mark.parametrize(
    ("keywords", "parameter"),
    [
        ({"paths": 5}, "horizon"),
        ({"horizon": 5}, "horizon"),
        ({"drift": 0}, "drift"),
        ({"last": 100}, "last"),
        ({"paths": 5, "n": 5, "horizon": 5}, "n"),
        ({"paths": 10**9, "horizon": 2}, "paths"),
        ({"paths": 5, "horizon": 10**5}, "horizon"),
    ],
)
def test_sample_refuses_invalid_path_options(hidden_states, keywords, parameter):
    with pytest.raises(mixfit.MixfitError) as raised:
        hidden_states.sample(**keywords)
    assert raised.value.parameter == parameter


def test_sample_refuses_paths_of_price_levels():
    with pytest.raises(mixfit.MixfitError) as raised:
        mixfit.gmm(COIN, 2).sample(paths=5, horizon=5)
    assert raised.value.parameter == "transform"


def test_sample_refuses_paths_of_forecast_without_its_source_model(run, hidden_states):
    document = mixfit.forecast(hidden_states).to_dict()
    del document["forecast"]["source_model"]
    assert (
        "does not record" in run("sample", "--paths", 2, piped=json.dumps(document), code=1).stderr
    )


def test_exact_forecast_records_simulation_of_touch():
    document = mixfit.forecast(WTI, touch=50, above=50, seed=3).to_dict()
    settings = document["forecast"]
    assert (settings["method"], settings["paths"], settings["seed"]) == ("exact", 0, 3)
    assert [chance.get("paths") for chance in document["chances"]] == [None, 200_000]
