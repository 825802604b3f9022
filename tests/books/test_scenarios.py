"""`--replay`, `--shock` and the worst historical periods."""

import json
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import build_prices, simulate_garch, simulate_market
from numpy.testing import assert_allclose
from scipy.stats import norm

import mixfit
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.errors import OptionError
from mixfit.options.scenarios import ScenarioOptions
from mixfit.risk.scenarios import compute_conditional_pnl, condition_mixture

PRICES = simulate_market()
BOOK = {"A": 5000, "B": -2000, "C": 3000}
BOOK_OPTIONS = ["--book", "A=5000,B=-2000,C=3000"]
START = "2010-03-01"
END = "2010-06-15"
PERIOD = f"{START}:{END}"
COVARIANCE = 1e-4 * np.array([[4.0, 1.5, 2.0], [1.5, 2.0, 0.5], [2.0, 0.5, 3.0]])
AMOUNTS = np.array([5000.0, -2000.0, 3000.0])


def get_changes(scenario):
    return {item["series"]: item["change"] for item in scenario["contributions"]}


def list_estimated_names(scenario):
    return [item["series"] for item in scenario["contributions"] if item["estimated"]]


def compute_first_scenario(prices, book=BOOK, **keywords):
    return mixfit.forecast(prices, book=book, **keywords).to_dict()["scenarios"][0]


def write_normal_model(transform):
    component = {"weight": 1, "means": [0, 0, 0], "covariance": COVARIANCE.tolist()}
    document = {"series": list(BOOK), "data": {"transform": transform}, "components": [component]}
    Path("model.json").write_text(json.dumps({"format": "mixfit/2", **document}))
    return "model.json"


@pytest.mark.parametrize(
    "keywords", [{}, {"last": 300}, {"resample": "1w"}, {"transform": "log-return"}]
)
def test_replay_equals_the_ratio_of_two_closes(keywords):
    result = mixfit.forecast(PRICES, book=BOOK, replay=PERIOD, **keywords)
    expected = ((PRICES.loc[END] / PRICES.loc[START] - 1) * pd.Series(BOOK)).dropna()
    assert_allclose(result.scenario_contributions[PERIOD], expected)
    assert result.scenarios["pnl"].iloc[0] == pytest.approx(expected.sum())


def test_replay_uses_close_of_each_series_when_calendars_differ():
    coin = build_prices(simulate_garch(1200, 1), "D")[: PRICES.index[-1]]
    prices = pd.concat({"A": PRICES["A"], "coin": coin}, axis=1, sort=True)
    scenario = compute_first_scenario(prices, {"A": 1, "coin": 1}, replay="2010-03-06:2010-04-04")
    expected = {
        "A": PRICES["A"]["2010-04-02"] / PRICES["A"]["2010-03-05"] - 1,
        "coin": coin["2010-04-04"] / coin["2010-03-06"] - 1,
    }
    assert get_changes(scenario) == pytest.approx(expected)
    assert list_estimated_names(scenario) == []


@pytest.mark.parametrize("book", [{"young": 1000, "D": 1}, {"young": 1000}])
def test_replay_estimates_a_young_series_from_held_or_other_inputs(book):
    noise = np.random.default_rng(0).normal(0, 0.001, len(PRICES)).cumsum()
    prices = PRICES.assign(young=(PRICES["D"] ** 2 * np.exp(noise))[400:])
    scenario = compute_first_scenario(prices, book, replay=PERIOD)
    expected = (PRICES["D"][END] / PRICES["D"][START]) ** 2 - 1
    assert get_changes(scenario)["young"] == pytest.approx(expected, abs=0.004)
    assert list_estimated_names(scenario) == ["young"]


def test_replay_sums_a_column_of_returns():
    scenario = compute_first_scenario(PRICES.pct_change()[1:], holds="returns", replay=PERIOD)
    assert scenario["pnl"] == pytest.approx(compute_first_scenario(PRICES, replay=PERIOD)["pnl"])


def test_old_split_stops_a_replay_and_is_not_a_worst_period():
    prices = PRICES.copy()
    prices.loc[:"2010-04-01", "A"] *= 4
    with pytest.raises(mixfit.MixfitError) as raised:
        mixfit.forecast(prices, book=BOOK, window=300, replay=PERIOD)
    assert raised.value.parameter == "outliers"
    result = mixfit.forecast(prices, book=BOOK, window=300)
    assert result.scenarios["pnl"].min() > -1000
    assert [warning.code for warning in result.warnings] == ["split"]


@pytest.mark.parametrize("horizon", [1, 10])
def test_worst_periods_match_brute_force_beyond_the_window(horizon):
    actual = mixfit.forecast(PRICES, horizon, book=BOOK, window=250).scenarios
    pnl = (PRICES[list(BOOK)].pct_change(horizon) @ pd.Series(BOOK)).dropna()
    assert actual["pnl"].iloc[0] == pytest.approx(pnl.min())
    assert_allclose(actual["pnl"], pnl[actual["end"]])
    periods = actual.sort_values("start")
    assert (periods["start"].to_numpy()[1:] >= periods["end"].to_numpy()[:-1]).all()


@pytest.mark.parametrize("horizon", [1, 4])
@pytest.mark.parametrize("transform", ["diff", "log-return"])
def test_shock_matches_the_closed_form_when_model_is_normal(run, transform, horizon):
    arguments = [*BOOK_OPTIONS, "--shock", "A=-0.1", "--horizon", horizon]
    (scenario,) = run("forecast", write_normal_model(transform), *arguments).document["scenarios"]
    betas = COVARIANCE[0] / COVARIANCE[0, 0]
    covariance = horizon * (COVARIANCE - np.outer(betas, COVARIANCE[0]))
    actual_range = [item["pnl"] for item in scenario["range"]]
    if transform == "diff":
        changes = -0.1 * betas
        sd = np.sqrt(AMOUNTS @ covariance @ AMOUNTS)
        assert_allclose(actual_range, norm.ppf([0.05, 0.95], AMOUNTS @ changes, sd))
    else:
        means = np.log(0.9) * betas
        changes = np.expm1(means + covariance.diagonal() / 2)
        draws = np.random.default_rng(1).multivariate_normal(means, covariance, 200_000)
        assert_allclose(actual_range, np.quantile(np.expm1(draws) @ AMOUNTS, [0.05, 0.95]), atol=3)
    assert_allclose([item["pnl"] for item in scenario["contributions"]], AMOUNTS * changes)
    assert list_estimated_names(scenario) == ["B", "C"]


@pytest.mark.parametrize("is_log", [False, True])
def test_conditional_pnl_matches_rejection_sampling(is_log):
    joint = MultivariateMixture(
        weights=np.array([0.8, 0.2]),
        means=np.array([[0.0, 0.0, 0.0], [-0.01, 0.02, -0.03]]),
        scale_matrices=np.array([np.diag(COVARIANCE.diagonal()), 4 * COVARIANCE]),
    )
    constraints = np.array([[1.0, -1.0, 0.0]])
    draws = joint.sample(2_000_000, 5)
    accepted = draws[np.abs(draws @ constraints[0] + 0.05) < 0.001]
    pnl = (np.expm1(accepted) if is_log else accepted) @ AMOUNTS
    conditional = condition_mixture(joint, constraints, np.array([-0.05]))
    actual = compute_conditional_pnl(conditional, AMOUNTS, is_log=is_log, seed=0)
    assert actual.changes @ AMOUNTS == pytest.approx(pnl.mean(), abs=4 * pnl.std() / pnl.size**0.5)
    assert_allclose(actual.pnl_range, np.quantile(pnl, [0.05, 0.95]), atol=0.06 * pnl.std())


def test_shock_of_a_series_outside_the_book_leaves_the_var_unchanged():
    result = mixfit.forecast(PRICES, book=BOOK, shock={"d": -0.05})
    pd.testing.assert_frame_equal(result.risk, mixfit.forecast(PRICES, book=BOOK).risk)
    returns = PRICES.pct_change()
    beta = (returns[list(BOOK)] @ pd.Series(BOOK)).cov(returns["D"]) / returns["D"].var()
    assert result.scenarios["pnl"].iloc[0] == pytest.approx(-0.05 * beta, rel=0.2)


def test_shock_recovers_the_beta_of_a_stock_on_its_index():
    market = simulate_garch(800, 2)
    noise = np.random.default_rng(2).normal(0, market.std() / 2, (4, 800))
    prices = pd.concat(
        {"index": build_prices(market)}
        | {name: build_prices(market + item) for name, item in zip("ABCD", noise, strict=True)},
        axis=1,
    )
    scenario = compute_first_scenario(prices, dict.fromkeys("ABCD", 0.25), shock="index=-10%")
    assert scenario["pnl"] == pytest.approx(-0.1, rel=0.05)


def test_shock_of_every_position_has_no_range():
    scenario = compute_first_scenario(PRICES, shock="A=-10%,B=5%,C=0")
    assert scenario["pnl"] == pytest.approx(-600)
    assert_allclose([item["pnl"] for item in scenario["range"]], -600, atol=1e-3)


def test_shock_never_loses_more_than_a_long_position():
    prices = PRICES.assign(levered=100 * (1 + 3 * PRICES["A"].pct_change().fillna(0)).cumprod())
    scenario = compute_first_scenario(prices, {"levered": 1}, shock="A=-50%")
    assert scenario["pnl"] == pytest.approx(0.5**3 - 1, abs=0.01)


def test_shock_is_refused_when_moves_break_a_close_relation():
    noise = np.random.default_rng(0).normal(0, 1e-4, len(PRICES)).cumsum()
    prices = PRICES.assign(tracker=PRICES["A"] * np.exp(noise))
    compute_first_scenario(prices, shock="A=-10%,tracker=-10%")
    with pytest.raises(mixfit.MixfitError) as raised:
        compute_first_scenario(prices, shock="A=-10%,tracker=-5%")
    assert raised.value.parameter == "shock"


def test_shock_is_refused_when_its_series_is_riskless():
    with pytest.raises(mixfit.MixfitError) as raised:
        compute_first_scenario(PRICES.assign(cash=1.0001 ** np.arange(801)), shock="cash=-10%")
    assert raised.value.parameter == "shock"


def test_requested_scenarios_come_first_and_reach_the_page(run):
    PRICES.to_csv("wide.csv")
    arguments = ["--shock", "D=-5%", "--replay", f"spring={PERIOD}", "--report", "page.html"]
    document = run("forecast", "wide.csv", *BOOK_OPTIONS, *arguments).document
    assert [item["kind"] for item in document["scenarios"]] == ["replay", "shock", *3 * ["worst"]]
    page = Path("page.html").read_text()
    assert all(text in page for text in ("spring", "D=-5%", document["scenarios"][2]["start"]))


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("replay", "2009-01-05:2010-03-01"),
        ("replay", "2012-03-01:2030-01-01"),
        ("replay", "2010-03-06:2010-03-07"),
        ("replay", "2010-06-01:2010-03-01"),
        ("replay", "2010-02-30:2010-03-01"),
        ("replay", "2010-03"),
        ("shock", "A=-10"),
        ("shock", "A=-100%"),
        ("shock", "A=-1%,a=-2%"),
        ("shock", "E=-1%"),
        ("shock", "A"),
    ],
)
def test_forecast_refuses_an_invalid_scenario(keyword, value):
    with pytest.raises(mixfit.MixfitError) as raised:
        mixfit.forecast(PRICES, book=BOOK, **{keyword: value})
    assert raised.value.parameter == keyword


@pytest.mark.parametrize("prices", [PRICES, PRICES["A"]])
def test_scenario_is_refused_without_a_book(prices):
    with pytest.raises(OptionError):
        mixfit.forecast(prices, replay=PERIOD)


@pytest.mark.parametrize(
    "value", [(START, END), [(date(2010, 3, 1), pd.Timestamp(END))], {PERIOD: (START, END)}]
)
def test_replay_option_accepts_python_dates(value):
    assert ScenarioOptions(replays=value) == ScenarioOptions(replays=PERIOD)
