import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from examples import build_prices, simulate_market
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import mixfit
from mixfit.analysis.regimes import apply_hysteresis
from mixfit.analysis.walk_forward_scores import match_state_order
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError
from mixfit.risk.score_comparison import choose_lag_count

WALK = {"walk_forward": True, "window": 400, "refit": 50}


def simulate_bars(row_count=900, seed=1):
    """Return bars of a random walk whose daily sd is 1% or 2%, and the state of each return."""
    rng = np.random.default_rng(seed)
    states = (rng.random(row_count) > 0.975).cumsum() % 2
    paths = rng.normal(0, 0.01 * (1 + states[:, None]) / 40**0.5, (row_count, 40)).cumsum(axis=1)
    closes = build_prices(paths[:, -1])
    highs = closes.shift() * np.exp(np.append(0, paths.max(axis=1).clip(min=0)))
    lows = closes.shift() * np.exp(np.append(0, paths.min(axis=1).clip(max=0)))
    bars = pd.DataFrame({"High": highs.fillna(101), "Low": lows.fillna(99), "Close": closes})
    return bars, states


BARS, STATES = simulate_bars()


@pytest.fixture(scope="module")
def model():
    return mixfit.hmm(BARS, 2, transform="log-return", family="normal")


@pytest.fixture(scope="module")
def scores(model):
    return model.score(hysteresis=0.9, **WALK)


def parse_csv(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize("row_count", [402, 452, 577, 700])
def test_walk_forward_keeps_earlier_rows_when_rows_are_appended(scores, row_count):
    earlier_model = mixfit.hmm(BARS[:row_count], 2, transform="log-return", family="normal")
    actual = earlier_model.score(hysteresis=0.9, **WALK)
    assert len(actual) == row_count - 401
    assert_frame_equal(actual, scores[: len(actual)], rtol=1e-12)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("hmm", {"transform": "log-return", "family": "t"}),
        ("gmm", {"transform": "log-return", "half_life": 200}),
        ("gmm", {"transform": "diff", "equal_variance": True}),
        ("em", {}),
        ("kmeans", {}),
    ],
)
def test_walk_forward_matches_separate_fit_to_window(method, options):
    closes = BARS["Close"][:560]
    fit = getattr(mixfit, method)
    actual = fit(closes, 2, **options).score(**WALK)
    first_index = 400 + ("transform" in options)
    assert actual.index[0] == closes.index[first_index]
    for start in (0, 50):  # the second hmm window has a warm start
        window_model = fit(closes[start : start + first_index], 2, **options)
        expected = window_model.score(closes[start : start + first_index + 50])[-50:]
        assert_allclose(
            actual["log_density"][start : start + 50], expected["log_density"], atol=1e-3
        )
        if start == 0:
            assert_allclose(actual[:50], expected, atol=1e-6)


def test_walk_forward_matches_separate_fit_of_joint_model():
    prices = simulate_market(480, d=2)
    options = {"transform": "log-return", "family": "normal"}
    actual = mixfit.hmm(prices, 2, **options).score(**WALK)
    expected = mixfit.hmm(prices[:401], 2, **options).score(prices[:451])[-50:]
    assert_frame_equal(actual[:50], expected, atol=1e-6)


def test_walk_forward_finds_true_states_more_often_with_ranges(model):
    with_ranges = model.score(**WALK)
    close_only = model.score(close_only=True, **WALK)
    range_errors, close_errors = (
        np.mean(frame["regime"] != STATES[400:] + 1) for frame in (with_ranges, close_only)
    )
    assert range_errors < 0.7 * close_errors < 0.2
    assert_array_equal(with_ranges["log_density"], close_only["log_density"])


def test_walk_forward_ignores_ranges_that_predict_nothing(model):
    widths = np.exp(np.random.default_rng(0).uniform(0.05, 0.1, len(BARS)))
    bars = BARS.assign(High=BARS["Close"] * widths, Low=BARS["Close"] / widths)
    assert_frame_equal(model.score(bars, **WALK), model.score(bars, close_only=True, **WALK))


def test_walk_forward_keeps_ids_of_states_that_differ_only_in_mean():
    rng = np.random.default_rng(2)
    states = (rng.random(1200) > 0.95).cumsum() % 2
    model = mixfit.hmm(rng.normal(4 * states - 2, 1), 2, holds="pnl", family="normal")
    agreement = np.mean(model.score(**WALK)["regime"] == states[400:] + 1)
    assert max(agreement, 1 - agreement) > 0.97


def test_match_state_order_restores_sd_order_when_inversion_is_large():
    previous = Mixture([0.5, 0.5], [5, -5], [1, 1])
    assert_array_equal(match_state_order(previous, Mixture([0.5, 0.5], [-5, 5], [1, 1.1])), [1, 0])
    assert_array_equal(match_state_order(previous, Mixture([0.5, 0.5], [-5, 5], [1, 2])), [0, 1])


def test_walk_forward_omits_rows_after_flat_windows(run, table):
    values = np.append(np.zeros(150), np.random.default_rng(0).normal(size=250))
    model = run("gmm", table(values), "--holds", "pnl", "--gaps", "keep", "-k", 2)
    result = run("score", "--walk-forward", "--window", 100, "--refit", 50, piped=model)
    assert_allclose(parse_csv(result)["value"], values[200:])
    assert "100 rows were not scored" in result.stderr


@pytest.mark.parametrize("initial_state", [None, 2])
def test_apply_hysteresis_matches_loop(initial_state):
    probabilities = np.random.default_rng(0).dirichlet([0.6] * 3, 300).T
    state = probabilities[:, 0].argmax() if initial_state is None else initial_state
    expected = []
    for column in probabilities.T:
        state = column.argmax() if column.max() >= 0.85 else state
        expected.append(state)
    assert_array_equal(apply_hysteresis(probabilities, 0.85, initial_state), expected)


def test_hysteresis_changes_only_regime_column(model):
    plain = model.score()
    actual = model.score(hysteresis=0.9)
    assert_frame_equal(actual.drop(columns="regime"), plain.drop(columns="regime"))
    switches = actual[actual["regime"].diff().fillna(0) != 0]
    assert switches[["p1", "p2"]].max(axis=1).min() >= 0.9
    assert 0 < len(switches) < plain.attrs["switches"]


def test_summary_matches_pandas_and_statsmodels(scores):
    summary = scores.attrs
    regimes = scores["regime"]
    spells = regimes.groupby((regimes.diff() != 0).cumsum()).agg(["first", "size"])
    next_values = scores["value"].shift(-1).dropna()
    groups = next_values.groupby(regimes)
    actual = pd.DataFrame(summary["regimes"]).set_index("regime")
    assert summary["switches_per_year"] == pytest.approx((len(spells) - 1) / 500 * 252, rel=0.04)
    assert_allclose(actual["mean_duration"], spells.groupby("first")["size"].mean())
    assert_allclose(actual["next_volatility"], groups.std() * 252**0.5, rtol=0.02)
    assert_allclose(actual["worst_next_loss"], -np.expm1(groups.min()))
    assert_allclose(actual["next_var"], -np.expm1(next_values).groupby(regimes).quantile(0.01))
    regression = sm.OLS(next_values.abs(), sm.add_constant(regimes[:-1] - 1)).fit(
        cov_type="HAC", cov_kwds={"maxlags": choose_lag_count(499), "use_correction": False}
    )
    assert summary["separation"] == pytest.approx(
        regression.params.sum() / regression.params["const"]
    )
    assert summary["separation_p"] == pytest.approx(regression.pvalues["regime"], abs=0, rel=1e-6)
    assert (summary["verdict"], summary["in_sample_rows"]) == ("useful", 0)


def test_summary_finds_no_separation_in_independent_values():
    values = np.random.default_rng(3).standard_t(4, 1500)
    model = mixfit.gmm(values, 2, holds="pnl")
    assert model.score(walk_forward=True, window=500).attrs["verdict"] == "not_separated"


def test_score_command_matches_function_and_draws_figure(run, tmp_path, scores):
    BARS.to_csv(tmp_path / "bars.csv")
    model = run("hmm", "bars.csv", "--transform", "log-return", "-k", 2, "--family", "normal")
    arguments = ["--walk-forward", "--window", 400, "--refit", 50, "--hysteresis", 0.9]
    result = run("score", *arguments, "--plot", "regimes.svg", "--jobs", 1, piped=model)
    assert_allclose(parse_csv(result).drop(columns="date"), scores, atol=1e-6)
    assert "Out-of-sample labels" in result.stderr
    assert (tmp_path / "regimes.svg").stat().st_size > 10_000
    assert "In-sample labels" in run("score", piped=model).stderr


def test_score_counts_in_sample_rows_of_longer_table():
    closes = BARS["Close"]
    model = mixfit.gmm(closes[:301], 2, transform="log-return")
    assert model.score(closes).attrs["in_sample_rows"] == 300
    assert model.score(closes[301:]).attrs["in_sample_rows"] == 0


def test_score_names_window_of_rolling_fit(run, table):
    fits = run(
        "gmm", table(BARS["Close"].to_numpy()[:300]), "-k", 2, "--rolling", 200, "--every", 50
    )
    groups = parse_csv(run("score", piped=fits)).groupby("window_end")["date"]
    assert groups.size().tolist() == [200] * 3
    assert groups.max().tolist() == [item["data"]["last_date"] for item in fits.documents]
    assert groups.max().tolist() == list(groups.groups)


@pytest.mark.parametrize(
    ("method", "options", "parameter"),
    [
        ("gmm", {"window": 100}, "window"),
        ("gmm", {"refit": 10}, "refit"),
        ("gmm", {"close_only": True}, "close_only"),
        ("gmm", {"walk_forward": True, "window": 100, "close_only": True}, "close_only"),
        ("gmm", {"walk_forward": True}, "window"),
        ("gmm", {"walk_forward": True, "smoothed": True}, "smoothed"),
        ("gmm", {"hysteresis": 0.3}, "hysteresis"),
        ("kmeans", {"hysteresis": 0.9}, "hysteresis"),
    ],
)
def test_score_rejects_option_without_effect(method, options, parameter):
    with pytest.raises(MixfitError) as error:
        getattr(mixfit, method)(BARS["Close"][:200], 2).score(**options)
    assert error.value.parameter == parameter


def test_walk_forward_separates_held_out_fund(reference):
    model = mixfit.hmm(reference / "markets/funds/XLI.csv.gz", 2, transform="log-return")
    summary = model.score(walk_forward=True, window=1500, refit=125, hysteresis=0.9).attrs
    assert summary["switches_per_year"] <= 3.5
    assert summary["separation"] >= 1.75
