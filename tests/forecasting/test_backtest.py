import numpy as np
import pytest
from examples import build_prices
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mixfit
from mixfit.errors import MixfitError
from mixfit.forecasting import backtest as out_of_sample
from mixfit.forecasting.walk_forward import WalkForwardSchedule

MODEL_NAMES = ["mixfit", "static-mixture", "normal", "historical"]


def backtest_pnl(values, **options):
    return mixfit.backtest(values, holds="pnl", **options)


@pytest.fixture(scope="module")
def result(returns):
    return backtest_pnl(returns)


def test_backtest_default_model_beats_baselines(result):
    models = result.to_dict()["models"]
    default_model, *baselines = models
    assert [model["name"] for model in models] == MODEL_NAMES
    assert_array_equal(result.daily.index, np.arange(1000, 2500))
    assert (result.to_dict()["backtest"]["refits"], default_model["n"]) == (25, 1500)
    assert all(default_model["log_score"] > baseline["log_score"] + 0.02 for baseline in baselines)
    assert all(min(level["kupiec_p"], level["es_p"]) > 0.05 for level in default_model["levels"])


@pytest.mark.parametrize("horizon", [1, 5])
@pytest.mark.parametrize("day", [1000, 1060, 1337])
def test_backtest_forecasts_ignore_future_rows(returns, day, horizon):
    def compute_risk_forecasts(changes):
        bars = build_prices(changes).to_frame()
        half_ranges = np.exp(np.abs(np.append(0, changes)) + 0.003)
        bars = bars.assign(
            High=bars.Close * half_ranges, Low=bars.Close / half_ranges, Volume=half_ranges
        )
        return mixfit.backtest(bars, horizon).daily.filter(regex="_(var|es)_").to_numpy()

    before = compute_risk_forecasts(returns[:1400])
    after = compute_risk_forecasts(np.append(returns[:day], -3 * returns[day:1400]))
    # The forecast for the first changed day was made before it, too.
    assert_allclose(after[: day - 999], before[: day - 999], rtol=1e-9)
    assert not np.allclose(after[-1], before[-1])


@pytest.mark.parametrize("position", [1, -1])
@pytest.mark.parametrize("day", [1000, 1420, 2440])
def test_backtest_matches_forecast_on_refit_day(returns, day, position):
    prices = build_prices(returns)
    row = mixfit.backtest(prices, position=position).daily.iloc[day - 1000]
    forecast = mixfit.forecast(prices[: day + 1], position=position)
    assert_allclose(forecast.risk["var"], row[["mixfit_var_0.99", "mixfit_var_0.975"]], rtol=1e-9)
    assert_allclose(forecast.risk["es"], row[["mixfit_es_0.99", "mixfit_es_0.975"]], rtol=1e-9)
    assert_allclose(forecast.mixture.log_pdf(returns[day]), row["mixfit_log_density"], atol=1e-9)
    assert_allclose(forecast.mixture.cdf(returns[day]), row["mixfit_pit"], atol=1e-9)


def test_backtest_is_invariant_to_task_and_batch_size(returns, result, monkeypatch):
    monkeypatch.setattr(out_of_sample, "MAX_BATCH_VALUES", 3_000)
    monkeypatch.setattr(out_of_sample, "MAX_TASK_VALUES", 8_000)
    assert_allclose(backtest_pnl(returns).daily, result.daily, rtol=1e-11)


def test_backtest_baselines_match_closed_forms(returns, result):
    window_values = returns[60:1060]
    row = result.daily.loc[1070]
    normal = stats.norm(window_values.mean(), window_values.std())
    assert_allclose(row["normal_var_0.99"], -normal.ppf(0.01), rtol=1e-10)
    assert_allclose(row["normal_log_density"], normal.logpdf(returns[1070]), rtol=1e-10)
    assert_allclose(row["historical_var_0.975"], -np.quantile(window_values, 0.025), rtol=1e-10)


def test_backtest_baseline_densities_integrate_to_one(returns):
    # Between refits the static models are constant, so the outcomes can be an integration grid.
    grid = np.linspace(-0.5, 0.5, 4001)
    daily = backtest_pnl(np.append(returns[:300], grid), window=300, refit=10**9).daily
    for model in MODEL_NAMES[1:]:
        assert_allclose(np.trapezoid(np.exp(daily[f"{model}_log_density"]), grid), 1, rtol=1e-4)


def test_backtest_is_scale_equivariant(returns, result):
    small = result.daily
    large = backtest_pnl(1e9 * returns).daily
    assert_allclose(large.filter(like="_var_"), 1e9 * small.filter(like="_var_"), rtol=1e-9)
    assert_allclose(large.filter(like="_log_"), small.filter(like="_log_") - np.log(1e9), rtol=1e-9)


def test_backtest_short_position_mirrors_long_position(returns):
    short = backtest_pnl(returns, position=-1).daily
    mirrored = backtest_pnl(-returns).daily
    for column in ("loss", "normal_var_0.99", "historical_var_0.99"):
        assert_allclose(short[column], mirrored[column], rtol=1e-9)


def test_backtest_skips_constant_windows(returns):
    values = np.concatenate([returns[:300], np.zeros(400), returns[300:600], [-1e80, 0.01]])
    actual = backtest_pnl(values, window=100, refit=50)
    assert "350 rows" in dict(actual.warnings)["flat_windows"]
    assert_array_equal(actual.daily.index, np.r_[100:400, 750:1002])
    assert np.isfinite(actual.daily).all(axis=None)


@pytest.mark.parametrize(
    ("row_count", "options", "parameter"),
    [
        (1000, {}, "window"),
        (2000, {"refit": 0}, "refit"),
        (2000, {"level": 99}, "level"),
        (2000, {"level": 0.05}, "level"),
        (200_000, {"refit": 1}, "refit"),
        (2000, {"horizon": 300, "window": 1000}, "window"),
    ],
)
def test_backtest_raises_for_invalid_options(returns, row_count, options, parameter):
    with pytest.raises(MixfitError) as error:
        backtest_pnl(np.resize(returns, row_count), **options)
    assert error.value.parameter == parameter


def test_backtest_raises_for_constant_series():
    with pytest.raises(MixfitError, match="no spread"):
        backtest_pnl(np.zeros(2000))


def test_backtest_simulation_errors_cancel_across_refits(returns, monkeypatch):
    def compute_mean_var(paths):
        monkeypatch.setattr(WalkForwardSchedule, "path_count", paths)
        return backtest_pnl(returns, horizon=5, refit=15).daily.filter(like="mixfit_var").mean()

    # One draw of 1,000 paths has an error of several percent.
    assert_allclose(compute_mean_var(1_000), compute_mean_var(10_000), rtol=0.025)


def test_backtest_var_is_calibrated_for_normal_values():
    values = np.random.default_rng(4).normal(0, 0.01, 40_000)
    percentiles = mixfit.backtest(values, holds="log-returns").daily["mixfit_pit"]
    assert 0.008 < (percentiles < 0.01).mean() < 0.012
