"""Student t components."""

import json

import numpy as np
import pandas as pd
import pytest
from examples import build_prices, simulate_two_states
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logsumexp, softmax

import mixfit


@pytest.mark.parametrize("df", [2.5, 4, 9])
def test_gmm_with_one_component_matches_scipy_t_fit(df):
    values = 3 + 2 * np.random.default_rng(0).standard_t(df, 3000)
    expected = stats.t.fit(values)
    fit = mixfit.gmm(values, 1, family="t")
    assert fit.log_likelihood >= stats.t.logpdf(values, *expected).sum() - 1e-6
    assert_allclose([fit.mixture.df, *fit.means, *fit.mixture.scales], expected, rtol=2e-3)
    assert fit.sds[0] == pytest.approx(stats.t.std(*expected), rel=0.01)


@pytest.mark.parametrize("sample_size", [800, 30_000])
def test_gmm_maximum_is_not_improved_by_scipy_minimize(sample_size):
    rng = np.random.default_rng(sample_size)
    values = np.append(rng.standard_t(4, sample_size), 6 + 2 * rng.standard_t(4, sample_size // 2))

    def compute_loss(parameters):
        logit, means, log_scales, df = np.split(parameters, [1, 3, 5])
        log_densities = stats.t.logpdf(values[:, None], df, means, np.exp(log_scales))
        return -logsumexp(log_densities, b=softmax([0, *logit]), axis=1).sum()

    fit = mixfit.gmm(values, 2, family="t")
    logit = np.log(fit.weights[1] / fit.weights[0])
    initial = np.array([logit, *fit.means, *np.log(fit.mixture.scales), fit.mixture.df])
    assert -compute_loss(initial) == pytest.approx(fit.log_likelihood, abs=1e-6)
    assert -optimize.minimize(compute_loss, initial).fun < fit.log_likelihood + 1e-3


@pytest.mark.parametrize("fit_model", [mixfit.gmm, mixfit.hmm])
def test_fit_is_affine_equivariant(fit_model):
    values = simulate_two_states(1500, df=4)
    original = fit_model(values, 2, family="t")
    transformed = fit_model(7 + 100 * values, 2, family="t")
    assert_allclose(transformed.sds, 100 * original.sds, rtol=1e-3)
    assert transformed.mixture.df == pytest.approx(original.mixture.df, rel=1e-3)


@pytest.mark.parametrize(("df", "family"), [(None, "normal"), (4, "t")])
def test_hmm_selects_true_family_and_state_count(df, family):
    fit = mixfit.hmm(simulate_two_states(5000, df=df), range(1, 4))
    assert fit.k == 2
    assert fit.family == family
    assert_allclose(fit.durations, 50, rtol=0.4)


def test_hmm_log_likelihood_covers_all_rows_of_long_series():
    fit = mixfit.hmm(simulate_two_states(60_000, df=5), 2)
    assert fit.score()["log_density"].sum() == pytest.approx(fit.log_likelihood, abs=1e-5)
    assert fit.mixture.df == pytest.approx(5, rel=0.1)


def test_hmm_finds_persistent_states_in_btc_returns(reference):
    closes = pd.read_csv(reference / "btc/btc_usd.csv")["Close"]
    fit = mixfit.hmm(closes, 2, transform="log-return")
    assert fit.log_likelihood == pytest.approx(3934.757, abs=1e-3)
    assert fit.mixture.df == pytest.approx(3.460, abs=1e-3)
    assert_allclose(fit.durations, [113, 88], atol=1)


@pytest.mark.parametrize("df", [2.5, 3.5, 8, 40])
def test_forecast_quantiles_match_t_model(run, df):
    component = {"weight": 1, "mean": 0, "scale": 0.01, "df": df, "sd": stats.t.std(df, 0, 0.01)}
    model = json.dumps({"format": "mixfit/2", "components": [component]})
    levels = [0.9, 0.99, 0.999]
    risks = run("forecast", "--level", ",".join(map(str, levels)), piped=model).document["risk"]
    actual = [-risk["quantile"] for risk in risks]
    assert_allclose(actual, stats.t.ppf(levels, df, 0, 0.01), rtol=0.01)


def test_update_keeps_stored_family(run):
    build_prices(simulate_two_states(1500, df=4)).to_csv("prices.csv")
    command = ["hmm", "prices.csv", "-k", 2, "--transform", "log-return", "-o", "-"]
    assert run(*command).document["fit"]["family"] == "t"
    run(*command, "--family", "normal", "--update", "model.json")
    assert run(*command, "--update", "model.json").document["fit"]["family"] == "normal"


def test_gmm_assigns_no_component_to_value_within_t_tail():
    values = np.append(np.random.default_rng(0).standard_t(4, 900), 14)
    assert "sd_at_floor" not in dict(mixfit.gmm(values, 2, family="t").warnings)
