"""`allocate`, through the Python function and the command."""

import json

import numpy as np
import pandas as pd
import pytest
from examples import simulate_market
from numpy.testing import assert_allclose
from scipy.stats import norm

import mixfit

PRICES = simulate_market()
RETURNS = PRICES.pct_change().fillna(0)


def get_contribution_shares(result):
    risk = result.to_dict()["risk"][0]
    return pd.DataFrame(risk["contributions"]).set_index("series")["es"] / risk["es"]


def make_normal_model(variances, means=(0, 0), **data):
    """Return the JSON of a joint normal model of two independent series, A and B."""
    component = {"weight": 1, "means": list(means), "covariance": np.diag(variances).tolist()}
    model = {"format": "mixfit/2", "series": ["A", "B"], "components": [component]}
    if data:
        model["data"] = data
    return json.dumps(model)


def get_weights(result):
    return [entry["weight"] for entry in result.document["weights"]]


def test_risk_parity_reports_equal_contributions():
    shares = get_contribution_shares(mixfit.allocate(PRICES, objective="risk-parity"))
    assert_allclose(shares, 0.25, atol=1e-4)


def test_risk_parity_reports_equal_contributions_of_uncapped_series():
    result = mixfit.allocate(PRICES, objective="risk-parity", max_weight=0.36)
    shares = get_contribution_shares(result)
    assert result.weights["A"] == 0.36
    assert_allclose(shares[["B", "C", "D"]], (1 - shares["A"]) / 3, atol=1e-4)
    assert shares["A"] < shares["B"]


def test_allocate_ignores_a_historical_trend():
    trending_prices = PRICES * (1 + np.array([0, 0, 0, 0.0005])) ** np.arange(801)[:, None]
    actual = mixfit.allocate(trending_prices).weights
    assert_allclose(actual, mixfit.allocate(PRICES).weights, atol=0.02)


def test_utility_follows_expected_returns():
    expected_returns = {"A": 0, "B": 0, "C": 0, "D": 0.9}
    result = mixfit.allocate(PRICES, objective="utility", expected_returns=expected_returns)
    assert result.weights["D"] > 0.9


def test_trades_shrink_as_the_cost_rises():
    free, moderate, prohibitive = (
        mixfit.allocate(PRICES, current={"A": 1000, "D": 9000}, cost=cost).trades
        for cost in (0, 100, 5000)
    )
    assert free["amount"].sum() == pytest.approx(0, abs=1e-4)
    assert 0 < moderate["amount"].abs().sum() < free["amount"].abs().sum()
    assert prohibitive.empty


@pytest.mark.parametrize("periods_per_year", [4, 52, 252, 8760])
def test_utility_cost_is_weighed_over_one_month_at_any_frequency(run, periods_per_year):
    model = make_normal_model(
        np.array([0.04, 0.04]) / periods_per_year,
        np.array([0.02, 0.10]) / periods_per_year,
        transform="return",
        periods_per_year=periods_per_year,
    )
    options = ["--objective", "utility", "--risk-aversion", 3, "--current", "A=100", "--cost", 10]
    result = run("allocate", *options, piped=model)
    # The monthly marginal utility of B's weight w equals the cost of two trades:
    # (0.08 - 3 * 0.04 * (2 * w - 1)) / 12 = 0.002.
    expected = (1 + (0.08 - 12 * 0.002) / 0.12) / 2
    assert get_weights(result) == pytest.approx([1 - expected, expected], abs=1e-6)
    assert result.document["allocation"]["holding_period"] == pytest.approx(periods_per_year / 12)


@pytest.mark.parametrize("periods_per_year", [4, 252, 8760])
def test_variance_cost_is_weighed_over_one_month_at_any_frequency(run, periods_per_year):
    model = make_normal_model(
        np.array([0.04, 0.04]) / periods_per_year,
        transform="return",
        periods_per_year=periods_per_year,
    )
    options = ["--objective", "variance", "--current", "A=100", "--cost", 100]
    grid = np.linspace(0, 1, 100_001)
    monthly_sds = np.sqrt(0.04 / 12 * (grid**2 + (1 - grid) ** 2))
    expected = grid[np.argmin(monthly_sds + 2 * 0.01 * grid)]
    actual = get_weights(run("allocate", *options, piped=model))
    assert actual == pytest.approx([1 - expected, expected], abs=1e-4)


@pytest.mark.parametrize("periods_per_year", [4, 252, 8760])
def test_es_cost_is_weighed_against_one_month_of_returns_at_any_frequency(run, periods_per_year):
    model = make_normal_model(
        np.array([0.04, 0.04]) / periods_per_year,
        np.array([0.02, 0.25]) / periods_per_year,
        transform="return",
        periods_per_year=periods_per_year,
    )
    grid = np.linspace(0, 1, 100_001)
    monthly_sds = np.sqrt(0.04 / 12 * (grid**2 + (1 - grid) ** 2))
    monthly_es = norm.pdf(norm.ppf(0.975)) / 0.025 * monthly_sds - (0.02 + 0.23 * grid) / 12
    expected = grid[np.argmin(monthly_es + 2 * 0.001 * grid)]
    actual = get_weights(run("allocate", "--current", "A=100", "--cost", 10, piped=model))
    assert actual == pytest.approx([1 - expected, expected], abs=1e-4)


def test_cost_is_weighed_over_the_rebalance_interval():
    options = {"current": {"D": 1000}, "cost": 300, "window": 100, "last": 110}
    frequent, infrequent = (mixfit.allocate(PRICES, rebalance=rows, **options) for rows in (5, 250))
    assert infrequent.to_dict()["allocation"]["holding_period"] == 250
    assert infrequent.weights["D"] < frequent.weights["D"] - 0.1


def test_allocate_rejects_an_infeasible_maximum_weight():
    with pytest.raises(mixfit.MixfitError, match=r"at least 0\.25") as error_info:
        mixfit.allocate(PRICES, max_weight=0.2)
    assert error_info.value.parameter == "max_weight"


@pytest.mark.parametrize("cost", [None, 50])
def test_rebalance_matches_a_ledger_of_shares(cost):
    prices = PRICES.to_numpy()
    shares = 0.25 / prices[300]
    returns = []
    turnovers = []
    for row in range(300, 800):
        value = shares @ prices[row]
        fee = 0.0
        if row > 300 and row % 50 == 0:
            target_shares = 0.25 * value / prices[row]
            turnovers.append(np.abs(target_shares - shares) @ prices[row] / value)
            fee = turnovers[-1] * (cost or 0) / 10_000
            shares = target_shares
        returns.append(shares @ prices[row + 1] / value - 1 - fee)

    strategies = mixfit.allocate(PRICES, rebalance=50, window=300, cost=cost).strategies
    actual = strategies.loc["equal-weights"]
    assert actual["turnover"] == pytest.approx(np.mean(turnovers))
    assert actual["volatility"] == pytest.approx(np.std(returns))
    assert actual["es"] == pytest.approx(-np.sort(returns)[:13].mean())
    assert strategies.index[0] == "mixfit"
    assert strategies.loc["mixfit", "es"] < actual["es"]


def test_rebalance_holds_the_initial_shares_under_a_prohibitive_cost():
    strategies = mixfit.allocate(PRICES, rebalance=100, window=300, cost=5000).strategies
    weights = mixfit.allocate(PRICES[:301], window=300).weights
    values = (PRICES[300:] / PRICES.iloc[300]) @ weights
    assert strategies.loc["mixfit", "turnover"] == pytest.approx(0, abs=1e-9)
    assert strategies.loc["mixfit", "volatility"] == pytest.approx(values.pct_change().std(ddof=0))


def test_rebalance_omits_a_series_until_it_is_listed():
    prices = PRICES.assign(D=PRICES["D"][660:])
    options = {"rebalance": 100, "window": 300}
    actual = mixfit.allocate(prices, **options).strategies
    expected = mixfit.allocate(PRICES.drop(columns="D"), **options).strategies
    assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("min_weight", [0, -0.5])
def test_allocate_finds_a_close_hedge_and_reports_its_forecast_risk(min_weight):
    tracking_errors = np.random.default_rng(0).normal(0, 1e-4, len(PRICES))
    prices = PRICES.assign(INVERSE=100 * (1 - RETURNS["B"] + tracking_errors).cumprod())
    result = mixfit.allocate(prices, min_weight=min_weight, level=0.99)
    assert_allclose(result.weights[["B", "INVERSE"]], 0.5, atol=0.01)
    actual = result.risk.loc[0.99, "var"]
    assert actual == pytest.approx(2.33 * 1e-4 / 2, rel=0.3)
    forecast = mixfit.forecast(prices, book=result.weights, level=0.99).to_dict()["risk"][0]
    optimism = result.to_dict()["allocation"]["optimism"]
    assert actual == pytest.approx(optimism * forecast["var_amount"], rel=0.01)


@pytest.mark.parametrize(
    ("options", "expected_cash"),
    [
        ([], 1),
        (["--min-weight", -0.5], 1),
        (["--max-weight", 0.4, "--rebalance", 250, "--window", 300], 0.4),
        (["--rebalance", 250, "--window", 300], 1),
        (["--objective", "risk-parity"], 0),
    ],
)
def test_allocate_treats_a_constant_column_as_cash(run, options, expected_cash):
    PRICES.assign(CASH=1.0).to_csv("prices.csv")
    result = run("allocate", "prices.csv", "--all-columns", *options)
    assert get_weights(result)[-1] == pytest.approx(expected_cash)
    assert result.document["risk"][0]["contributions"][-1]["es"] == pytest.approx(0, abs=1e-7)
    assert (result.document["risk"][0]["es"] == 0) == (expected_cash == 1)


def test_allocate_ignores_prices_back_filled_before_a_listing():
    prices = PRICES.assign(D=PRICES["D"][650:]).bfill()
    actual = mixfit.allocate(prices).weights
    assert_allclose(actual, mixfit.allocate(PRICES).weights, atol=0.1)


def test_allocation_document_is_a_book_for_forecast(run):
    PRICES.to_csv("prices.csv")
    allocation = run("allocate", "prices.csv", "--all-columns", "--max-weight", 0.3)
    assert allocation == run("allocate", "prices.csv", "--all-columns", "--max-weight", 0.3)
    book = ",".join(
        f"{entry['series']}={1000 * entry['weight']}" for entry in allocation.document["weights"]
    )
    expected = run("forecast", "prices.csv", "--book", book).document["risk"][0]
    actual = run("forecast", "--book", "-", "--position", 1000, piped=allocation).document["risk"][
        0
    ]
    assert actual["es_amount"] == pytest.approx(expected["es_amount"])


def test_allocate_uses_a_saved_model_unchanged(run):
    result = run("allocate", piped=make_normal_model([1e-4, 4e-4]))
    assert get_weights(result) == pytest.approx([0.8, 0.2], abs=1e-5)


def test_allocation_result_is_a_book_in_python(tmp_path):
    allocation = mixfit.allocate(PRICES)
    allocation.save(tmp_path / "weights.json")
    saved = mixfit.load(tmp_path / "weights.json")
    assert saved.weights.equals(allocation.weights)
    expected = mixfit.forecast(PRICES, book=allocation.weights).risk
    assert mixfit.forecast(allocation).risk.equals(expected)
    assert mixfit.forecast(PRICES, book=saved).risk.equals(expected)
