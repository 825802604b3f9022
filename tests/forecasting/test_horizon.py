from itertools import islice, product

import numpy as np
import pytest
from examples import build_prices, fit_forecaster
from numpy.testing import assert_allclose
from scipy import stats

import mixfit
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError
from mixfit.forecasting import predictor
from mixfit.forecasting.horizon import MAX_HORIZON, PathSimulator
from mixfit.forecasting.predictor import MarkovPredictor
from mixfit.risk.measures import Position, compute_risk_measures

LONG = Position(is_log=True)
STATES = Mixture(np.array([0.8, 0.2]), np.array([0.001, -0.004]), np.array([0.01, 0.03]))
CHAIN = HiddenMarkovModel(STATES, np.array([[0.95, 0.05], [0.2, 0.8]]), np.array([0.1, 0.9]))


pytestmark = pytest.mark.usefixtures("reduced_path_count")


def predict_total(model, row_count, compounds=False, seed=0):
    if isinstance(model, Mixture):
        model = HiddenMarkovModel.from_static_mixture(model)
    if isinstance(model, HiddenMarkovModel):
        model = MarkovPredictor(model)
    return PathSimulator(model, row_count, compounds, seed=seed).predict_total()


def simulate_values(forecaster, path_count, rng):
    return (step.values for step in forecaster.simulate_paths(path_count, rng))


def test_one_row_distribution_is_exact(forecaster):
    for model, expected in [
        (forecaster, forecaster.predict_distribution()),
        (STATES, STATES),
        (CHAIN, STATES.replace_weights(np.array([0.275, 0.725]))),
    ]:
        distribution = predict_total(model, 1, compounds=True)
        assert distribution.path_count == 0
        for field in ("weights", "means", "sds"):
            assert_allclose(
                getattr(distribution.mixture, field), getattr(expected, field), rtol=1e-12
            )


def test_markov_total_matches_sum_over_state_paths():
    x = np.linspace(-0.3, 0.2, 11)
    expected = 0
    for path in map(list, product(range(2), repeat=6)):
        probability = (
            CHAIN.filtered_probabilities[path[0]] * CHAIN.transition[path[:-1], path[1:]].prod()
        )
        mean = STATES.means[path[1:]].sum()
        variance = (STATES.sds[path[1:]] ** 2).sum()
        expected += probability * stats.norm.cdf(x, mean, np.sqrt(variance))
    distribution = predict_total(CHAIN, 5)
    assert distribution.path_count == 0
    assert_allclose(distribution.mixture.cdf(x), expected, rtol=1e-10)


def test_normal_total_follows_square_root_rule():
    normal = Mixture(np.ones(1), np.array([0.5]), np.array([2.0]))
    steps, probabilities, quantiles = predict_total(normal, MAX_HORIZON).fan
    assert (steps[0], steps[-1]) == (1, MAX_HORIZON)
    row_counts = steps[:, None]
    assert_allclose(
        quantiles, stats.norm.ppf(probabilities, 0.5 * row_counts, 2 * np.sqrt(row_counts))
    )


@pytest.mark.parametrize("model", [STATES, CHAIN], ids=["static", "chain"])
def test_simulation_matches_exact_total_within_standard_error(model, monkeypatch):
    exact = predict_total(model, 12)
    monkeypatch.setattr(predictor, "MAX_EXACT_COMPONENTS", 1)
    simulated = predict_total(model, 12)
    assert (exact.path_count, simulated.path_count) == (0, 20_000)
    (expected,) = compute_risk_measures(exact.mixture, LONG, [0.99])
    (actual,) = compute_risk_measures(
        simulated.mixture, LONG, [0.99], path_count=simulated.path_count
    )
    assert abs(actual.var - expected.var) < 3 * actual.var_error < 0.06 * expected.var
    assert_allclose(simulated.fan.quantiles, exact.fan.quantiles, rtol=0.05, atol=0.003)


def test_simple_returns_compound():
    model = Mixture(np.ones(1), np.array([0.02]), np.array([0.1]))
    growth = np.prod(1 + np.random.default_rng(1).normal(0.02, 0.1, (30, 100_000)), axis=0)
    distribution = predict_total(model, 30, compounds=True)
    (actual,) = compute_risk_measures(distribution.mixture, LONG, [0.99])
    assert_allclose(actual.var, 1 - np.quantile(growth, 0.01), rtol=0.02)


def test_compounded_loss_stays_finite_below_minus_one():
    distribution = predict_total(STATES.apply_affine_transform(0, 50), 3, compounds=True)
    assert 0.99 < compute_risk_measures(distribution.mixture, LONG, [0.99])[0].var <= 1


def test_summary_mixture_matches_tail_of_filter_paths(forecaster):
    totals = sum(islice(simulate_values(forecaster, 100_000, np.random.default_rng(1)), 10))
    actual = predict_total(forecaster, 10).mixture
    p = [0.01, 0.05, 0.95]
    assert_allclose(actual.quantile(p), np.quantile(totals, p), rtol=0.06)


def test_summary_mixture_matches_tail_of_multimodal_total():
    multimodal = Mixture(np.array([0.9, 0.08, 0.02]), np.array([0, 0.05, -0.2]), np.full(3, 0.005))
    totals = multimodal.sample(20 * 100_000, seed=1).reshape(20, -1).sum(axis=0)
    actual = predict_total(multimodal, 20).mixture
    assert_allclose(actual.cdf(np.quantile(totals, [0.01, 0.025])), [0.01, 0.025], rtol=0.12)


def test_first_simulated_row_matches_exact_forecast(forecaster):
    first = next(simulate_values(forecaster, 50_000, np.random.default_rng(0)))
    assert stats.kstest(first, forecaster.predict_distribution().cdf).pvalue > 0.01


def test_simulated_volatility_reverts_and_stays_bounded(returns):
    volatile = fit_forecaster(np.append(returns, 6 * returns[:20]), horizon=MAX_HORIZON)
    paths = simulate_values(volatile, 500, np.random.default_rng(0))
    values = np.array(list(islice(paths, MAX_HORIZON)))
    assert values[:5].std() > 2 * returns.std()
    assert 0.5 < values[-1000:].std() / returns.std() < 1.5
    assert np.abs(values).max() < 50 * volatile.unit * volatile.filters.max_scale


def test_simulation_is_reproducible_and_scale_equivariant(returns, forecaster):
    first, repeated, other = (
        predict_total(fit_forecaster(returns, horizon=3), 3, seed=seed) for seed in (1, 1, 2)
    )
    cents = predict_total(fit_forecaster(100 * returns, horizon=3), 3, seed=1)
    assert first.mixture == repeated.mixture
    assert first.mixture != other.mixture
    assert_allclose(cents.fan.quantiles, 100 * first.fan.quantiles, atol=1e-6)


@pytest.mark.parametrize("row_count", [0, MAX_HORIZON + 1, 10**30])
def test_simulation_raises_for_horizon_out_of_range(row_count):
    with pytest.raises(MixfitError, match="2,600") as error:
        predict_total(STATES, row_count)
    assert error.value.parameter == "horizon"


@pytest.mark.parametrize("row_count", [1, 4, 30])
@pytest.mark.parametrize("drift", [0, 0.002])
def test_touch_probability_matches_brownian_motion(row_count, drift):
    normal = HiddenMarkovModel.from_static_mixture(
        Mixture(np.ones(1), np.array([drift]), np.array([0.02]))
    )
    mean = drift * row_count
    sd = 0.02 * row_count**0.5
    barriers = sd * np.array([-2, -0.5, 0.3, 1.5])
    side = np.sign(barriers)
    distances = np.abs(barriers)
    reflected = np.exp(2 * mean * barriers / sd**2) * stats.norm.sf((distances + side * mean) / sd)
    expected = stats.norm.sf((distances - side * mean) / sd) + reflected
    assert_allclose(
        PathSimulator(MarkovPredictor(normal), row_count).compute_touch_probabilities(barriers),
        expected,
        atol=0.008,
    )


def test_price_probabilities_match_forecast_quantiles(returns):
    prices = build_prices(returns)
    barrier = mixfit.forecast(prices, 5, level=0.95).risk["var_price"].iloc[0]
    probabilities = mixfit.forecast(prices, 5, above=barrier, below=barrier, touch=barrier).chances
    assert_allclose(probabilities["probability"][["above", "below"]], [0.95, 0.05])
    assert 0.07 < probabilities["probability"]["touch"] < 0.11


@pytest.mark.parametrize("model", [None, mixfit.gmm, mixfit.hmm])
def test_forecast_does_not_extrapolate_past_trend(returns, model):
    trending_prices = build_prices(3 * returns[:1000] + 0.006, "D")
    model_input = model(trending_prices, 2, transform="log-return") if model else trending_prices

    def compute_growth(**options):
        return np.exp(mixfit.forecast(model_input, 365, **options).mixture.quantile(0.5))

    assert 0.8 < compute_growth() < 1.25
    assert compute_growth(drift="fitted") > 3
    assert compute_growth(drift=0.3) / compute_growth() == pytest.approx(np.exp(0.3), rel=0.01)


def test_forecast_extrapolates_accrued_interest(returns):
    fund = build_prices(0.04 / 252 + returns[:1000] / 200)
    assert mixfit.forecast(fund, "1y").mixture.quantile(0.5) == pytest.approx(0.04, rel=0.06)
