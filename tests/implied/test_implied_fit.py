"""The numerical core, against closed forms, finite differences and linear programming."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.stats import norm

import mixfit
from mixfit import MixfitError, Mixture
from mixfit.fitting.implied import objective
from mixfit.fitting.implied.quotes import Quotes
from mixfit.fitting.implied.screening import find_arbitrage_free
from mixfit.risk.option_pricing import price_european_options

SKEWED = Mixture([0.1, 0.3, 0.6], [-0.2, -0.03, 0.04], [0.2, 0.09, 0.05])


def simulate_quotes(log_return, seed):
    """Return noisy quotes from numerical integration, and the distribution of the log price."""
    rng = np.random.default_rng(seed)
    log_prices = np.linspace(-2, 2, 8001)
    probabilities = log_return.pdf(log_prices) / log_return.pdf(log_prices).sum()
    spot = 100 / (probabilities @ np.exp(log_prices))
    columns = {"strike": np.arange(50.0, 136.0)}
    for side, sign in (("call", 1), ("put", -1)):
        payoffs = (sign * (spot * np.exp(log_prices) - columns["strike"][:, None])).clip(0)
        values = 0.98 * payoffs @ probabilities
        spreads = 0.005 + 0.02 * values
        columns[f"{side}_bid"] = values - spreads * rng.uniform(size=values.size)
        columns[f"{side}_ask"] = columns[f"{side}_bid"] + spreads
    return pd.DataFrame(columns), log_return.apply_affine_transform(np.log(spot), 1)


def test_residual_jacobian_matches_finite_differences():
    strikes = np.linspace(0.6, 1.4, 9)
    grid, operator = objective.build_roughness_operator(strikes, 0.15)
    problem = objective.PricingProblem(
        strikes, np.sign(strikes - 0.99), np.zeros(9), np.full(9, 0.01), 0.15, grid, operator
    )
    parameters = np.random.default_rng(0).normal(size=(1, 3, 3)) / 2
    steps = 1e-6 * np.eye(9).reshape(9, 3, 3)
    upper, _ = objective.compute_residuals(parameters + steps, problem)
    lower, _ = objective.compute_residuals(parameters - steps, problem)
    _, actual = objective.compute_residuals(parameters, problem)
    assert_allclose(actual[0], (upper - lower) / 2e-6, atol=1e-5, rtol=1e-5)


def test_fit_chooses_one_lognormal_for_black_scholes_quotes(quotes, terms):
    actual = mixfit.implied(quotes, **terms, above=110, below="-10%", spot=100)
    sd = 0.3 * 0.2**0.5
    expected = norm(np.log(101) - sd**2 / 2, sd)
    assert actual.k == 1
    assert actual.discount_factor == pytest.approx(np.exp(-0.01), abs=1e-4)
    probabilities = [expected.sf(np.log(110)), expected.cdf(np.log(90))]
    assert_allclose(actual.chances["probability"], probabilities, atol=1e-4)
    quantiles = actual.price_quantiles["price"]
    assert_allclose(quantiles, np.exp(expected.ppf(quantiles.index)), rtol=1e-4)


@pytest.mark.parametrize(
    ("log_return", "tolerance"),
    [(SKEWED, 0.005), (Mixture([0.4, 0.6], [-0.12, 0.07], [0.05, 0.04]), 0.02)],
)
def test_fit_recovers_cdf_and_holds_mean_at_forward(terms, log_return, tolerance):
    chain, expected = simulate_quotes(log_return, seed=1)
    actual = mixfit.implied(chain, **terms)
    points = np.linspace(3.5, 5.2, 400)
    assert_allclose(actual.mixture.cdf(points), expected.cdf(points), atol=tolerance)
    assert actual.weights @ np.exp(actual.means + actual.sds**2 / 2) == pytest.approx(
        actual.forward
    )
    assert actual.forward == pytest.approx(100, abs=0.03)


def test_fit_has_no_spike_with_too_many_components(terms):
    chain, expected = simulate_quotes(SKEWED, seed=2)
    points = np.linspace(3.5, 5.2, 2000)
    actual = mixfit.implied(chain, **terms, k=10)
    assert actual.k == 10
    assert np.abs(actual.mixture.pdf(points) - expected.pdf(points)).max() < 0.25


def test_screening_counts_each_bad_quote(quotes, terms):
    quotes.loc[2, "put_bid"] = 0
    quotes.loc[5, "put_bid"] = quotes.loc[5, "put_ask"] + 0.01
    quotes.loc[18, ["call_bid", "call_ask"]] *= 1.5
    quotes.loc[8, ["put_bid", "put_ask"]] *= 0.3
    result = mixfit.implied(pd.concat([quotes, quotes[:1]]), **terms)
    expected = {"duplicate": 2, "zero": 1, "crossed": 1, "stale": 0, "arbitrage": 2}
    assert result.to_dict()["implied"]["excluded"] == expected | {"in_the_money": 31}
    assert set(quotes["strike"]) - set(result.quotes.index) == set(quotes["strike"][[2, 5, 8, 18]])


def test_screening_drops_old_last_prices_and_asks_for_spot(quotes, terms):
    prices = (quotes["call_bid"] + quotes["call_ask"]) / 2
    chain = pd.DataFrame({"strike": quotes["strike"], "lastPrice": prices})
    chain["lastTradeDate"] = np.where(chain.index % 4, "2025-01-02", "2024-12-20")
    with pytest.raises(MixfitError, match="spot= and rate="):
        mixfit.implied(chain, **terms)
    actual = mixfit.implied(chain, **terms, spot=101 * np.exp(-0.01), rate="5%").to_dict()[
        "implied"
    ]
    assert (actual["excluded"]["stale"], actual["within_spread"]) == (8, None)
    assert actual["volatility"] == pytest.approx(0.3, abs=0.002)
    with pytest.raises(MixfitError, match="arbitrage"):
        mixfit.implied(chain, **terms, spot=125, rate="5%")


@pytest.mark.parametrize("seed", range(8))
def test_arbitrage_screen_agrees_with_linear_program(seed):
    strikes = np.linspace(0.8, 1.2, 12)
    atoms = np.concatenate([[0], strikes, [1e4]])

    def is_feasible(quotes):
        payoffs = (atoms - quotes.strikes[:, None]).clip(0)
        bounds = np.append(quotes.asks, -quotes.bids)
        moments = [np.ones(atoms.size), atoms]
        return linprog(0 * atoms, np.vstack([payoffs, -payoffs]), bounds, moments, [1, 1]).success

    options = price_european_options(SKEWED, 1, strikes.tolist(), 1, 0).options
    mids = [option.call for option in options] + np.random.default_rng(seed).normal(
        0, 0.0005 * seed, 12
    )
    quotes = Quotes(strikes, np.ones(12, bool), mids - 0.001, mids + 0.001)
    is_kept = find_arbitrage_free(quotes, 1, 1)
    assert is_kept.all() == is_feasible(quotes)
    assert is_feasible(quotes.select_rows(is_kept))


def test_greeks_match_black_scholes():
    strikes = np.array([30.0, 42.0, 55.0])
    sd = 0.2 * 0.5**0.5
    options = price_european_options(
        Mixture([1], [0], [sd]), 42, strikes.tolist(), 0.5, 0.1, 0.03
    ).options
    d1 = (np.log(42 / strikes) + 0.035) / sd + sd / 2
    expected = [
        norm.cdf(d1),
        -norm.cdf(-d1),
        norm.pdf(d1) / (42 * sd),
        42 * norm.pdf(d1) * 0.5**0.5,
    ]
    actual = [[item.call_delta, item.put_delta, item.gamma, item.vega] for item in options]
    assert_allclose(np.transpose(actual), np.exp(-0.015) * np.array(expected))


def test_greeks_match_finite_differences_under_skew():
    def price_table(spot=100.0, scale=1.0):
        log_return = SKEWED.apply_affine_transform(0, scale)
        options = price_european_options(log_return, spot, [70, 99, 120], 0.25, 0.04, 0.01).options
        return pd.DataFrame(options)

    actual = price_table()
    upper = price_table(100.01)
    lower = price_table(99.99)
    assert_allclose(actual["call_delta"], (upper - lower)["call"] / 0.02, rtol=1e-4)
    assert_allclose(actual["put_delta"], (upper - lower)["put"] / 0.02, rtol=1e-4)
    assert_allclose(actual["gamma"], (upper + lower - 2 * actual)["call"] / 1e-4, rtol=1e-4)
    change = price_table(scale=1.0001) - price_table(scale=0.9999)
    assert_allclose(actual["vega"], change["put"] / (2e-4 * SKEWED.sd / 0.5), rtol=1e-4)


@pytest.mark.parametrize(("min_strike", "is_extrapolated"), [(70, False), (95, True)])
def test_volatility_is_marked_if_strikes_omit_tail(quotes, terms, min_strike, is_extrapolated):
    # Clipping a normal 0.4 sd below its mean lowers its sd by 28%.
    result = mixfit.implied(quotes[quotes["strike"] >= min_strike], **terms)
    assert ("volatility" in result.to_dict()["implied"]["extrapolated_moments"]) == is_extrapolated
    assert ("volatility * 30" in repr(result)) == is_extrapolated
