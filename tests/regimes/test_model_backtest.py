import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from examples import build_prices, simulate_garch, simulate_market
from numpy.testing import assert_allclose
from scipy import stats

import mixfit
from mixfit.analysis.backtest import backtest_recent_var
from mixfit.errors import MixfitError
from mixfit.risk.score_comparison import compute_diebold_mariano

PRICES = build_prices(simulate_garch(520))
SCHEDULE = {"window": 400, "refit": 60}


def select_risks(row, name):
    return row[
        [f"{name}_{measure}_{level}" for measure in ("var", "es") for level in (0.99, 0.975)]
    ]


def get_risks(forecast, suffix=""):
    return [*forecast.risk[f"var{suffix}"], *forecast.risk[f"es{suffix}"]]


@pytest.mark.parametrize(
    ("method", "family", "transform", "horizon", "position", "tolerance"),
    [
        ("gmm", "t", "log-return", 1, 1, 1e-6),
        ("em", "normal", "return", 1, -1, 1e-6),
        ("hmm", "t", "log-return", 1, -1, 1e-6),
        ("hmm", "normal", "log-return", 5, 1, 1e-6),
        ("gmm", "normal", "diff", 5, -1, 1e-6),
        ("hmm", "t", "return", 5, 1, 0.05),  # both are simulated
    ],
)
def test_backtest_matches_forecast_of_model_fitted_to_window(
    method, family, transform, horizon, position, tolerance
):
    options = {"transform": transform} | ({} if method == "em" else {"family": family})
    fit = getattr(mixfit, method)
    result = mixfit.backtest(fit(PRICES, 2, **options), horizon, position=position, **SCHEDULE)
    first, second, *_ = result.to_dict()["models"]
    assert (first["name"], first["k"], first["family"]) == (method, 2, family)
    assert second["name"] == "mixfit"
    forecast = mixfit.forecast(fit(PRICES[:401], 2, **options), horizon, position=position)
    row = result.daily.iloc[0]
    assert_allclose(select_risks(row, method), get_risks(forecast), rtol=tolerance)
    assert row[f"{method}_pit"] == pytest.approx(forecast.mixture.cdf(row["value"]), abs=tolerance)
    expected_log_density = forecast.mixture.log_pdf(row["value"])
    assert row[f"{method}_log_density"] == pytest.approx(expected_log_density, abs=0.05)


def test_backtest_scores_hidden_states_as_walk_forward_does():
    model = mixfit.hmm(PRICES, 2, transform="log-return")
    actual = mixfit.backtest(model, **SCHEDULE).daily
    expected = model.score(walk_forward=True, **SCHEDULE)
    assert_allclose(actual["hmm_log_density"], expected["log_density"], atol=1e-9)
    default_only = mixfit.backtest(PRICES, **SCHEDULE).daily
    pd.testing.assert_frame_equal(actual[default_only.columns], default_only)


@pytest.mark.parametrize("horizon", [1, 5])
def test_backtest_of_fitted_model_ignores_future_rows(horizon):
    def compute_risk_forecasts(prices):
        model = mixfit.hmm(prices, 2, transform="log-return", family="normal")
        return mixfit.backtest(model, horizon, **SCHEDULE).daily.filter(regex="hmm_(var|es)")

    before = compute_risk_forecasts(PRICES)
    returns = np.diff(np.log(PRICES))
    after = compute_risk_forecasts(build_prices(np.append(returns[:430], -3 * returns[430:])))
    assert_allclose(after[:31], before[:31], rtol=1e-6)
    assert not np.allclose(after.iloc[31], before.iloc[31], rtol=1e-3)


@pytest.mark.parametrize(
    ("method", "transform", "horizon", "tolerance"),
    [("gmm", "return", 1, 1e-6), ("hmm", "log-return", 1, 0.05), ("hmm", "return", 5, 0.05)],
)
def test_backtest_matches_book_forecast_of_joint_model(method, transform, horizon, tolerance):
    prices = simulate_market(440, d=2)
    book = {"A": 1000, "B": -400}
    options = {"transform": transform, "family": "normal"}
    fit = getattr(mixfit, method)
    result = mixfit.backtest(fit(prices, 2, **options), horizon, book=book, **SCHEDULE)
    assert [model["name"] for model in result.to_dict()["models"]] == [method, "mixfit", "normal"]
    forecast = mixfit.forecast(fit(prices[:401], 2, **options), horizon, book=book)
    actual = select_risks(result.daily.iloc[0], method)
    assert_allclose(actual, get_risks(forecast, "_amount"), rtol=tolerance)


def test_backtest_of_joint_normal_has_closed_form_log_score():
    prices = simulate_market(440, d=3)
    result = mixfit.backtest(mixfit.gmm(prices, 1, transform="log-return"), 4, **SCHEDULE)
    returns = np.log(prices).diff()[1:]
    totals = returns[400:].rolling(4).sum().dropna()
    expected = stats.multivariate_normal(cov=4 * returns[:400].cov(ddof=0)).logpdf(totals)
    assert_allclose(result.daily["gmm_log_density"], expected, rtol=1e-4)


@pytest.mark.parametrize("factor", [0, 2], ids=["constant", "duplicate"])
def test_backtest_of_joint_model_leaves_redundant_series_out_of_log_score(factor):
    prices = simulate_market(440, d=2)
    expected, actual = (
        mixfit.backtest(mixfit.gmm(table, 1, transform="log-return"), **SCHEDULE).daily
        for table in (prices, prices.assign(C=factor * prices["A"] + (factor == 0)))
    )
    assert_allclose(actual["gmm_log_density"], expected["gmm_log_density"], atol=1e-3)


def test_backtest_rejects_model_that_cannot_forecast():
    with pytest.raises(MixfitError, match="k-means"):
        mixfit.backtest(mixfit.kmeans(PRICES, 2, transform="log-return"), **SCHEDULE)
    with pytest.raises(MixfitError) as error:
        mixfit.backtest(mixfit.gmm(PRICES, 2), **SCHEDULE)
    assert error.value.parameter == "transform"


@pytest.mark.parametrize("horizon", [1, 10])
def test_backtest_diebold_mariano_matches_statsmodels(horizon):
    result = mixfit.backtest(PRICES, horizon, window=200)
    first, *others = result.to_dict()["models"]
    assert "diebold_mariano" not in first
    for model in others:
        actual = model["diebold_mariano"]
        differences = (
            result.daily[f"{model['name']}_log_density"] - result.daily["mixfit_log_density"]
        )
        expected = sm.OLS(differences.to_numpy(), np.ones(len(differences))).fit(
            cov_type="HAC", cov_kwds={"maxlags": actual["lags"], "use_correction": False}
        )
        assert actual["lags"] >= horizon
        assert_allclose(
            [actual[key] for key in ("difference", "standard_error", "statistic", "p_value")],
            [expected.params[0], expected.bse[0], expected.tvalues[0], expected.pvalues[0]],
        )


def test_diebold_mariano_has_nominal_size_when_forecasts_overlap():
    noise = np.random.default_rng(0).normal(size=(500, 2009))
    differences = np.lib.stride_tricks.sliding_window_view(noise, 10, axis=1).sum(axis=2)
    tests = [compute_diebold_mariano(row, np.zeros(2000), 10) for row in differences]
    assert 0.03 < np.mean([test.is_significant for test in tests]) < 0.09


def test_diebold_mariano_is_withheld_without_variance_estimate():
    scores = np.random.default_rng(0).normal(size=90)
    assert compute_diebold_mariano(scores, scores).p_value is None
    assert compute_diebold_mariano(scores, scores[::-1], horizon=10).p_value is None


def test_backtest_uses_daily_totals_where_forecast_does():
    prices = build_prices(simulate_garch(24 * 140) / 5, "h")
    assert mixfit.forecast(prices, "5d").to_dict()["forecast"]["resample"] == "1d"
    intraday, daily = mixfit.backtest(prices, ["4h", "5d"])
    assert "resample" not in intraday.to_dict()["backtest"]
    settings = daily.to_dict()["backtest"]
    assert (settings["resample"], settings["horizon"]) == ("1d", 5)
    expected = mixfit.backtest(prices, 5, resample="1d", window=settings["window"])
    assert_allclose(daily.daily.drop(columns="horizon"), expected.daily, rtol=1e-5, atol=1e-9)
    assert (daily.daily.index.normalize() == expected.daily.index.normalize()).all()
    assert "resample" not in mixfit.backtest(prices[:1500], "5d", window=1000).to_dict()["backtest"]


def test_backtest_window_spans_four_horizons_as_in_forecast():
    prices = build_prices(simulate_garch(1400))
    actual = mixfit.backtest(prices, 260, refit=200).to_dict()["backtest"]["window"]
    assert actual == 1040


@pytest.mark.parametrize("method", [None, "gmm"])
def test_backtest_recent_var_tests_latest_rows_with_forecast_options(method):
    prices = build_prices(simulate_garch(2300))
    source = mixfit.gmm(prices, 2, transform="log-return") if method else prices
    options = {"level": 0.95, "position": -5}
    forecasts = mixfit.forecast(source, [2, 1], **options)
    actual = backtest_recent_var([forecast._result for forecast in forecasts])
    recent = prices[-2001:]
    expected = mixfit.backtest(
        mixfit.gmm(recent, 2, transform="log-return") if method else recent, **options
    ).to_dict()["models"][0]
    assert (actual.metrics[0].name, actual.origins.size) == (method or "mixfit", 1000)
    assert actual.metrics[0].log_score == pytest.approx(expected["log_score"])
    assert actual.metrics[0].levels[0].breaches == expected["levels"][0]["breaches"]


def test_backtest_recent_var_returns_error_when_history_is_one_window():
    actual = backtest_recent_var([mixfit.forecast(PRICES[:51])._result])
    assert isinstance(actual, MixfitError)
    assert actual.parameter == "window"
