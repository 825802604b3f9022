import numpy as np
import pytest
from examples import build_prices
from numpy.testing import assert_allclose
from scipy.integrate import quad

import mixfit
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError
from mixfit.risk.measures import Position, compute_risk_measures

SYMMETRIC = Mixture(np.array([0.8, 0.2]), np.zeros(2), np.array([0.01, 0.03]))
SKEWED = Mixture(np.array([0.9, 0.1]), np.array([0.02, -0.1]), np.array([0.05, 0.15]))
LINEAR_POSITION = Position()
LOG_POSITION = Position(is_log=True)
LOSSES = {
    LOG_POSITION: lambda x: 1 - np.exp(x),
    LINEAR_POSITION: lambda x: -x,
    Position(True, -1): lambda x: np.exp(x) - 1,
    Position(False, -1): lambda x: x,
}


def test_risk_uses_mixture_quantile():
    (linear_risk,) = compute_risk_measures(SYMMETRIC, LINEAR_POSITION, [0.99])
    (log_risk,) = compute_risk_measures(SYMMETRIC, LOG_POSITION, [0.99])
    assert_allclose(
        [linear_risk.var, linear_risk.es], [0.04934607603648, 0.06188144484117], rtol=1e-12
    )
    assert_allclose(log_risk.var, 1 - np.exp(-0.04934607603648), rtol=1e-12)
    assert linear_risk.var_error == 0


@pytest.mark.parametrize("position", LOSSES)
def test_es_equals_mean_loss_beyond_var(position):
    for actual in compute_risk_measures(SKEWED, position, [0.6, 0.975, 0.9999]):
        tail = sorted([-3 * position.side, actual.quantile])
        total, _ = quad(lambda x: LOSSES[position](x) * SKEWED.pdf(x), *tail)
        assert_allclose(quad(SKEWED.pdf, *tail)[0], 1 - actual.level, rtol=1e-7)
        assert_allclose(actual.es, total / (1 - actual.level), rtol=1e-7)


@pytest.mark.parametrize("amount", [30, -30])
@pytest.mark.parametrize("transform", ["log-return", "return", "diff"])
def test_risk_prices_and_amounts_match_losses(returns, transform, amount):
    prices = build_prices(returns)
    actual = mixfit.forecast(prices, transform=transform, position=amount).risk
    units = amount if transform == "diff" else amount / prices.iloc[-1]
    for name in ("var", "es"):
        assert_allclose(
            actual[f"{name}_amount"], units * (prices.iloc[-1] - actual[f"{name}_price"])
        )


def test_risk_is_negative_for_certain_gain():
    (actual,) = compute_risk_measures(
        SYMMETRIC.apply_affine_transform(0.5, 1), LOG_POSITION, [0.99]
    )
    assert actual.var < actual.es < 0


def test_long_loss_is_at_most_one_for_wide_mixture():
    (actual,) = compute_risk_measures(
        SYMMETRIC.apply_affine_transform(0, 5000), LOG_POSITION, [0.99]
    )
    assert actual.var == actual.es == 1


def test_var_error_matches_sd_of_sample_quantiles():
    draws = SKEWED.sample(400 * 4000, seed=0).reshape(400, -1)
    sampling_sd = np.std(1 - np.exp(np.quantile(draws, 0.01, axis=1)))
    assert_allclose(
        compute_risk_measures(SKEWED, LOG_POSITION, [0.99], path_count=4000)[0].var_error,
        sampling_sd,
        rtol=0.1,
    )


def test_forecast_raises_for_price_levels(returns):
    with pytest.raises(MixfitError) as error:
        mixfit.forecast(build_prices(returns), transform="none")
    assert error.value.parameter == "transform"


def test_risk_raises_for_level_beyond_simulated_paths():
    with pytest.raises(MixfitError) as error:
        compute_risk_measures(SKEWED, LOG_POSITION, [0.99, 0.9999], path_count=10_000)
    assert error.value.parameter == "level"


@pytest.mark.parametrize("sd", [0.3, 0.6, 1.5, 2.5])
def test_es_reliability_matches_sampling_error(sd):
    draws = np.exp(sd * np.random.default_rng(0).normal(size=(100, 10_000)))
    sample_es = np.sort(draws)[:, -100:].mean(axis=1) - 1
    mixture = Mixture(np.ones(1), np.zeros(1), np.array([sd]))
    (actual,) = compute_risk_measures(
        mixture, Position(is_log=True, side=-1), [0.99], path_count=10_000
    )
    assert actual.is_es_reliable == (sample_es.std() < 0.05 * actual.es)
    assert actual.is_es_reliable == (sd < 1)


@pytest.mark.usefixtures("reduced_path_count")
@pytest.mark.parametrize(("horizon", "position"), [(365, -1000), (365, 1000), (5, -1000)])
def test_forecast_withholds_es_only_for_long_horizon_short(returns, horizon, position):
    prices = build_prices(-10 * returns[:1500], "D")
    document = mixfit.forecast(prices, horizon, position=position, outliers="keep").to_dict()
    is_withheld = horizon == 365 and position < 0
    assert ("unstable_es" in [warning["code"] for warning in document["warnings"]]) == is_withheld
    measures = document["risk"][0]
    assert measures["var_amount"] > 0
    for key in ("es", "es_price", "es_amount"):
        assert (measures[key] is None) == is_withheld
