"""A book's risk against known answers: single positions, hedges, cash and closing hours."""

import json

import numpy as np
import pandas as pd
import pytest
from examples import MARKET, build_prices, simulate_garch, simulate_market
from numpy.testing import assert_allclose
from scipy.stats import norm

from mixfit.distributions.mixture import Mixture
from mixfit.risk.book_pnl import approximate_simple_return

NORMAL_QUANTILE = norm.ppf(0.99)
AMOUNT = 100_000


def write_returns(**simple_returns):
    prices = {name: build_prices(np.log1p(returns)) for name, returns in simple_returns.items()}
    pd.DataFrame(prices).to_csv("prices.csv")
    return "prices.csv"


def write_bars():
    """Write one series with a range and a volume that both carry information."""
    rng = np.random.default_rng(0)
    closes = build_prices(simulate_garch(700))
    half_ranges = np.abs(np.log(closes).diff().fillna(0)) + rng.exponential(0.003, closes.size)
    columns = {
        "High": closes * np.exp(half_ranges),
        "Low": closes / np.exp(half_ranges),
        "Close": closes,
        "Volume": np.round(1e8 * half_ranges),
    }
    pd.DataFrame(columns).to_csv("bars.csv")
    return "bars.csv"


def get_first_risk(result):
    return result.document["risk"][0]


@pytest.mark.parametrize("amount", [2500, -2500])
@pytest.mark.parametrize("options", [[], ["--drift", 0.1], ["--transform", "diff"]])
def test_book_forecast_equals_series_forecast_when_one_position(run, amount, options):
    arguments = ["forecast", write_bars(), "--horizon", "1,3", *options]
    actual_documents = run(*arguments, "--book", f"Close={amount}").documents
    expected_documents = run(*arguments, "--position", amount).documents
    for actual, expected in zip(actual_documents, expected_documents, strict=True):
        for actual_risk, expected_risk in zip(actual["risk"], expected["risk"], strict=True):
            assert actual_risk["var_amount"] == pytest.approx(expected_risk["var_amount"])
            assert actual_risk["es_amount"] == pytest.approx(expected_risk["es_amount"])
            assert actual_risk["diversification"] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("frequency", "row_count", "sd", "horizon"),
    [("7D", 300, 0.02, "10d"), ("h", 2400, 0.003, "5d"), ("D", 1300, 0.1, "300")],
)
def test_book_forecast_equals_series_forecast_when_horizon_changes_sample(
    run, frequency, row_count, sd, horizon
):
    build_prices(simulate_garch(row_count) * sd / 0.01, frequency).to_csv("prices.csv")
    arguments = ["forecast", "prices.csv", "--horizon", horizon, "--outliers", "keep"]
    actual = json.loads(run(*arguments, "--book", "Close=-100", "--plot", "fan.png").stdout)
    expected = json.loads(run(*arguments, "--position", -100).stdout)
    assert actual["warnings"] == expected["warnings"]
    for field in ("var_amount", "es_amount"):
        assert actual["risk"][0][field] == pytest.approx(expected["risk"][0][field])


@pytest.mark.parametrize(("amount", "horizon"), [(1, 1), (-1, 1), (-1, 10)])
def test_book_backtest_equals_series_backtest_when_one_position(run, amount, horizon):
    arguments = ["backtest", write_bars(), "--window", 400, "--refit", 150, "--horizon", horizon]
    run(*arguments, "--book", f"Close={amount}", "--daily", "book.csv")
    run(*arguments, "--position", amount, "--daily", "series.csv")
    columns = ["loss", "mixfit_var_0.99", "mixfit_es_0.99"]
    actual = pd.read_csv("book.csv")[columns]
    assert_allclose(actual, pd.read_csv("series.csv")[columns], rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("tracking_error", [1e-4, 2e-3])
@pytest.mark.parametrize("beta", [1, -1, 3])
def test_book_var_matches_tracking_error_when_hedged(run, beta, tracking_error):
    returns = simulate_garch(600)
    errors = np.random.default_rng(1).normal(0, tracking_error, returns.size)
    path = write_returns(INDEX=returns, FUND=beta * returns + errors)
    risk = get_first_risk(run("forecast", path, "--book", f"INDEX={-beta * AMOUNT},FUND={AMOUNT}"))
    assert risk["var_amount"] == pytest.approx(NORMAL_QUANTILE * AMOUNT * errors.std(), rel=0.1)
    contributions = [position["es_amount"] for position in risk["contributions"]]
    assert sum(contributions) == pytest.approx(risk["es_amount"])


def test_book_backtest_passes_coverage_when_hedged(run):
    returns = simulate_garch(3500)
    errors = 1e-4 * np.random.default_rng(2).standard_t(5, returns.size)
    path = write_returns(INDEX=returns, FUND=returns + errors)
    options = ["--book", "INDEX=1,FUND=-1", "--window", 500, "--refit", 250]
    default, _ = run("backtest", path, *options).document["models"]
    assert all(level["kupiec_p"] > 0.05 for level in default["levels"])


@pytest.mark.parametrize("book", ["A=500,TWIN=-500", "CASH=500", "A=500,TWIN=-500,CASH=9"])
def test_book_risk_is_zero_when_riskless(run, book):
    prices = simulate_market()
    prices.assign(TWIN=3 * prices["A"], CASH=1.0).to_csv("prices.csv")
    result = run("forecast", "prices.csv", "--book", book, "--horizon", "1,10", "--plot", "fan.png")
    for document in result.documents:
        assert document["risk"][0]["var_amount"] == 0
        assert document["risk"][0]["es_amount"] == 0


def test_book_risk_is_unchanged_when_cash_is_added(run):
    simulate_market().assign(CASH=1.0).to_csv("prices.csv")
    expected = get_first_risk(run("forecast", "prices.csv", "--book", "A=-500,B=-300"))
    actual = get_first_risk(run("forecast", "prices.csv", "--book", "A=-500,B=-300,CASH=9000"))
    assert actual["var_amount"] == pytest.approx(expected["var_amount"])
    assert actual["contributions"][-1] == {"series": "CASH", "es_amount": 0, "es_alone": 0}


@pytest.mark.parametrize("extra_column", ["CASH", "TWIN"])
def test_joint_log_score_is_unchanged_when_redundant_series_is_added(run, extra_column):
    prices = simulate_market(d=2)
    prices.assign(CASH=1.0, TWIN=3 * prices["A"]).to_csv("prices.csv")
    arguments = ["backtest", "prices.csv", "--joint", "--window", 500, "-c", "A", "-c", "B"]
    expected = run(*arguments).document["models"][0]["log_score"]
    actual = run(*arguments, "-c", extra_column).document["models"][0]["log_score"]
    assert actual == pytest.approx(expected, abs=0.01)


def test_book_var_allows_for_autocorrelation_when_closing_hours_differ(run):
    rng = np.random.default_rng(3)
    half_day_sd = 0.007
    specific_sd = 0.002
    half_days = rng.normal(0, half_day_sd, 2001)
    early = half_days[:-1].reshape(-1, 2).sum(axis=1) + rng.normal(0, specific_sd, 1000)
    late = half_days[1:].reshape(-1, 2).sum(axis=1) + rng.normal(0, specific_sd, 1000)
    path = write_returns(EARLY=early, LATE=late)
    result = run("forecast", path, "--book", f"EARLY={AMOUNT},LATE=-{AMOUNT}", "--horizon", 10)
    # All common half-days cancel, except the first and the last.
    expected = NORMAL_QUANTILE * AMOUNT * np.sqrt(2 * half_day_sd**2 + 20 * specific_sd**2)
    assert get_first_risk(result)["var_amount"] == pytest.approx(expected, rel=0.2)


def test_book_var_allows_for_compounding_when_inverse_funds_are_held(run):
    rng = np.random.default_rng(4)
    returns = rng.choice([-0.02, 0.02], 1000)
    path = write_returns(BULL=returns, BEAR=rng.normal(-returns, 1e-4))
    result = run("forecast", path, "--book", f"BULL=-{AMOUNT},BEAR=-{AMOUNT}", "--horizon", 10)
    paths = rng.choice([-0.02, 0.02], (100_000, 10))
    losses = AMOUNT * ((1 + paths).prod(axis=1) + (1 - paths).prod(axis=1) - 2)
    # The window has 100 independent totals, so the estimate has a standard error of about 12%.
    assert get_first_risk(result)["var_amount"] == pytest.approx(np.quantile(losses, 0.99), rel=0.3)


@pytest.mark.parametrize("name", ["GOLD", "BANK", "OIL"])
def test_book_mixture_has_series_sd_when_one_position(run, name):
    arguments = ["forecast", MARKET, "--window", 500]
    weights, means, sds = run(*arguments, "--book", f"{name}=1").mixture
    actual = np.sqrt(weights @ (means**2 + sds**2))
    expected = run(*arguments, "-c", name).document["forecast"]["volatility"]
    assert actual == pytest.approx(expected, rel=0.01)


def test_book_var_is_continuous_when_second_position_vanishes(run):
    write_bars()
    build_prices(simulate_garch(700, seed=1)).to_csv("other.csv")
    arguments = ["forecast", "bars.csv", "other.csv", "--horizon", 3, "--book"]
    expected = get_first_risk(run(*arguments, "bars=-1000,other=0"))["var_amount"]
    actual = get_first_risk(run(*arguments, "bars=-1000,other=1"))["var_amount"]
    assert actual == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(("scale", "tolerance"), [(0.01, 0.002), (0.1, 0.02)])
def test_approximate_simple_return_matches_lognormal_quantiles(scale, tolerance):
    weights = np.array([0.3, 0.3, 0.25, 0.1, 0.05])
    means = scale * np.array([0.2, -0.1, 0.1, -0.3, -0.3])
    log_return = Mixture(weights, means, scale * np.array([0.5, 0.8, 1.0, 1.5, 2.0]))
    probabilities = np.array([0.01, 0.05, 0.25, 0.75, 0.95, 0.99])
    log_quantiles = log_return.quantile(probabilities)
    actual = approximate_simple_return(log_return, log_quantiles[:1]).quantile(probabilities)
    assert_allclose(actual, np.expm1(log_quantiles), rtol=tolerance)
    assert actual[0] == pytest.approx(np.expm1(log_quantiles[0]), rel=1e-3)
