from itertools import islice

import numpy as np
import pandas as pd
import pytest
from examples import build_prices, fit_forecaster
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad

import mixfit
from mixfit.data.frequency import estimate_periods_per_year
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError
from mixfit.forecasting import horizon, martingale
from mixfit.forecasting.predictor import MarkovPredictor
from mixfit.risk.option_pricing import price_european_options

SKEWED = Mixture(np.array([0.9, 0.1]), np.array([0.02, -0.1]), np.array([0.05, 0.15]))
CHAIN = HiddenMarkovModel(SKEWED, np.array([[0.95, 0.05], [0.45, 0.55]]), np.array([0.0, 1.0]))


@pytest.fixture(autouse=True)
def reduce_path_count(monkeypatch):
    monkeypatch.setattr(horizon, "MAX_PATH_COUNT", 10_000)


def predict_martingale_total(model, row_count):
    if isinstance(model, Mixture):
        model = HiddenMarkovModel.from_static_mixture(model)
    if isinstance(model, HiddenMarkovModel):
        model = MarkovPredictor(model)
    return martingale.compute_martingale_distribution(model, row_count, seed=0)


def simulate_martingale_values(forecaster, paths, rng):
    return (values for values, _ in forecaster.to_martingale().simulate_paths(paths, rng))


def make_normal(sd):
    return Mixture(np.ones(1), np.array([0.003]), np.array([sd]))


def price_black_call(forward, strike, sd):
    d1 = np.log(forward / strike) / sd + sd / 2
    return forward * stats.norm.cdf(d1) - strike * stats.norm.cdf(d1 - sd)


def test_option_matches_black_scholes_for_one_component():
    half_year = predict_martingale_total(make_normal(0.2 / np.sqrt(252)), 126).mixture
    (option,) = price_european_options(half_year, 42, [40], 0.5, 0.1).options
    call = np.exp(-0.05) * price_black_call(42 * np.exp(0.05), 40, 0.2 * np.sqrt(0.5))
    assert_allclose([option.call, option.implied_vol], [call, 0.2], rtol=1e-10)
    assert_allclose([option.call, option.put], [4.76, 0.81], atol=0.005)


def test_option_values_are_discounted_payoffs_and_obey_parity():
    actual = price_european_options(SKEWED, 100, [60, 95, 101, 140], 0.5, 0.04, carry=0.01)
    forward = 100 * np.exp(0.015)
    discount = np.exp(-0.02)
    start = forward / quad(lambda x: np.exp(x) * SKEWED.pdf(x), -3, 3)[0]
    assert_allclose(actual.forward, forward)
    for strike, call, put, volatility in (option[:4] for option in actual.options):
        payoff, _ = quad(
            lambda x, k: (start * np.exp(x) - k) * SKEWED.pdf(x), np.log(strike / start), 3, strike
        )
        assert_allclose(call, discount * payoff, rtol=1e-7)
        assert_allclose(call - put, discount * (forward - strike), rtol=1e-12)
        assert_allclose(
            call, discount * price_black_call(forward, strike, volatility * 0.5**0.5), rtol=1e-10
        )


@pytest.mark.parametrize("sd", [1e-4, 0.01, 0.3, 5.0])
def test_implied_volatility_is_exact_when_value_underflows(sd):
    actual = price_european_options(
        make_normal(sd), 100, [1e-3, 20, 99, 100, 101, 500, 1e7], 1.0, 0.0
    )
    assert_allclose([option.implied_vol for option in actual.options], sd, rtol=1e-8)


@pytest.mark.parametrize("sd", [40.0, 2000.0])
def test_implied_volatility_is_none_at_upper_bound(sd):
    (option,) = price_european_options(make_normal(sd), 100, [100], 1.0, 0.0).options
    assert (option.call, option.implied_vol) == (pytest.approx(100), None)


@pytest.mark.parametrize("row_count", [1, 5, 120])
def test_martingale_expected_price_equals_forward(forecaster, row_count):
    for model in (forecaster, SKEWED, CHAIN):
        total = predict_martingale_total(model, row_count).mixture
        assert_allclose(total.weights @ np.exp(total.means + total.sds**2 / 2), 1, rtol=1e-10)


@pytest.mark.parametrize("row_count", [1, 20, 126])
def test_martingale_hmm_ignores_state_means(row_count):
    equal_means = HiddenMarkovModel(
        SKEWED.replace_means(np.zeros(2)), CHAIN.transition, CHAIN.filtered_probabilities
    )
    assert (
        predict_martingale_total(CHAIN, row_count).mixture
        == predict_martingale_total(equal_means, row_count).mixture
    )


def test_martingale_hmm_has_no_growth_in_any_state():
    states = MarkovPredictor(CHAIN).to_martingale().chain.mixture
    assert_allclose(np.exp(states.means + states.sds**2 / 2), 1)


def test_long_dated_implied_volatility_is_stable_across_seeds(returns):
    volatile = fit_forecaster(4 * returns, horizon=500)
    totals = [martingale.compute_martingale_distribution(volatile, 500, seed) for seed in range(3)]
    options = [
        price_european_options(total.mixture, 1, [1], 2.0, 0.0).options[0] for total in totals
    ]
    volatilities = [option.implied_vol for option in options]
    assert max(volatilities) < 1.04 * min(volatilities)


def test_martingale_paths_have_no_expected_gain(returns):
    volatile = fit_forecaster(0.02 + 5 * returns, horizon=10)
    growth = np.exp(
        sum(islice(simulate_martingale_values(volatile, 100_000, np.random.default_rng(0)), 10))
    )
    assert abs(growth.mean() - 1) < 3 * stats.sem(growth)


def test_long_dated_put_equals_mean_simulated_payoff(returns):
    volatile = fit_forecaster(
        -4 * returns, horizon=365
    )  # as in a bubble, gains raise the volatility
    totals = sum(
        islice(simulate_martingale_values(volatile, 10_000, np.random.default_rng(1)), 365)
    )
    year = predict_martingale_total(volatile, 365).mixture
    (option,) = price_european_options(year, 1, [1], 1.0, 0.0).options
    assert_allclose(option.put, np.maximum(1 - np.exp(totals), 0).mean(), rtol=0.06)


def test_rare_wide_component_does_not_dominate_value():
    rare = Mixture(np.array([1 - 1e-4, 1e-4]), np.zeros(2), np.array([0.02, 4.0]))
    martingale_total = predict_martingale_total(rare, 50).mixture
    (option,) = price_european_options(martingale_total, 1, [1], 1.0, 0.0).options
    assert_allclose(option.implied_vol, 0.02 * np.sqrt(50), rtol=0.1)


def test_option_raises_for_differences(returns):
    with pytest.raises(MixfitError, match="log-return") as error:
        mixfit.option(build_prices(returns), 100, 5, transform="diff")
    assert error.value.parameter == "transform"


@pytest.mark.parametrize(
    ("terms", "parameter"),
    [
        ((100, [0], 1, 0), "strike"),
        ((np.nan, [1], 1, 0), "spot"),
        ((100, [1], 0, 0), "periods_per_year"),
        ((100, [1], 1, 1e6), "rate"),
    ],
)
def test_value_options_raises_for_invalid_terms(terms, parameter):
    with pytest.raises(MixfitError) as error:
        price_european_options(SKEWED, *terms)
    assert error.value.parameter == parameter


def make_dates(frequency, periods):
    return pd.date_range("2020-01-06", periods=periods, freq=frequency).to_numpy()


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (make_dates("B", 1000), 252),
        (make_dates("B", 8), 252),
        (np.delete(make_dates("B", 1000), np.s_[::16]), 252),
        (np.delete(make_dates("B", 1000), np.s_[300:600]), 252),
        (make_dates("D", 400), 365),
        (make_dates("W", 60), 52),
        (make_dates("ME", 30), 12),
        (make_dates("QE", 30), 4),
        (make_dates("h", 1000), 365 * 24),
        (make_dates("bh", 2000), 252 * 8),
        (make_dates("min", 20_000), 365 * 1440),
        (np.append(make_dates("W", 300) - np.timedelta64(2100, "D"), make_dates("B", 300)), 252),
    ],
)
def test_periods_per_year_are_inferred_from_dates(times, expected):
    assert estimate_periods_per_year(times) == pytest.approx(expected)


def test_periods_per_year_are_unknown_within_one_day():
    assert estimate_periods_per_year(make_dates("D", 1).repeat(5)) is None
    assert estimate_periods_per_year(make_dates("min", 390)) is None
