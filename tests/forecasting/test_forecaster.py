import json

import numpy as np
import pandas as pd
import pytest
from examples import build_prices, fit_forecaster, simulate_garch
from numpy.testing import assert_allclose
from scipy import optimize, signal, stats

import mixfit
from mixfit.errors import MixfitError
from mixfit.forecasting import priors, volatility
from mixfit.forecasting.innovations import fit_innovation_mixture
from mixfit.risk.measures import compute_batch_quantiles

NOISE = np.random.default_rng(0).normal(0, 0.01, 1000)
ROW_INDICES = np.arange(1000)


def build_reference_design(moves):
    """Return the close-only regressors, computed with one loop over rows and one over EWMAs."""
    rates = [1 - 0.5 ** (1 / half_life) for half_life in (1, 4, 16, 100)]
    level_rate = 1 - 0.5 ** (1 / 8)
    magnitudes = np.ones(4)
    losses = np.zeros(4)
    ranges = np.ones(4)
    level_total = 1.0
    level_count = 1.0
    news = 0.0
    recent_news = 0.08
    rows = []
    for move in [*moves, 0.0]:
        activity = 0.15 + magnitudes @ [0, 0.1, 0.35, 0.4]
        balances = losses / [activity, *magnitudes[1:]]
        rows.append([1, np.log(activity), *balances, *np.log(ranges / activity), 0])
        rows[-1] += [0, 0, 0, news, recent_news]
        ratio = abs(move) / activity
        odds = np.clip(ratio / 2, 0.3, 6) ** 0.9 * np.clip((ratio + 1) / 2, 0.5, 4) ** 2.2
        news = odds / (odds + np.exp(2.3))
        recent_news += 0.16 * (news - recent_news)
        level = level_total / level_count
        magnitude = abs(move) or level
        capped = min(magnitude, 5 * level)
        for index, rate in enumerate(rates):
            break_excess = magnitude - 20 * level if index < 3 else 0
            magnitudes[index] += rate * (max(capped, break_excess) - magnitudes[index])
            ranges[index] += rate * (max((capped + level) / 2, break_excess) - ranges[index])
            losses[index] += rate * (-np.sign(move) * capped - losses[index])
        level_total += level_rate * (abs(move) - level_total)
        level_count += level_rate * (bool(move) - level_count)
    design = np.array(rows)
    design[:, -2:] -= design[:-1, -2:].mean(axis=0)
    return design


def stack_parameters(mixture):
    return np.array([mixture.weights, mixture.means, mixture.sds])


def test_volatility_matches_reference_loop(returns):
    values = returns[-600:].copy()
    values[[50, 598]] = 0.0
    values[590] = -0.5
    fit = fit_forecaster(values)
    assert fit.drift == 0
    last_regressors = build_reference_design(values / fit.unit)[-1]
    assert_allclose(
        fit.scale, fit.unit * np.exp(last_regressors @ fit.filters.coefficients[0]), rtol=1e-9
    )


@pytest.mark.parametrize("activity_mean", [0.9, 1.3], ids=["free", "activity at its bound"])
def test_coefficients_match_general_optimizer(activity_mean, monkeypatch):
    prior_means = priors.CLOSE_ONLY_MEANS.copy()
    prior_means[1] = activity_mean
    monkeypatch.setattr(priors, "CLOSE_ONLY_MEANS", prior_means)
    values = NOISE * np.exp(2 * ROW_INDICES / 1000)
    fit = fit_forecaster(values)
    moves = values / fit.unit
    design = build_reference_design(moves)[:-1]

    means = priors.CLOSE_ONLY_MEANS[: design.shape[1]]
    sds = priors.COEFFICIENT_SDS[: design.shape[1]]
    is_free = sds > 0

    def compute_negative_log_posterior(coefficients):
        data = stats.t.logpdf(moves, 5.5, scale=np.exp(design @ coefficients))
        prior = stats.norm.logpdf(coefficients[is_free], means[is_free], sds[is_free])
        return -data.sum() - prior.sum()

    bounds = optimize.Bounds(np.where(is_free, -np.inf, means), np.where(is_free, np.inf, means))
    bounds.ub[1] = 1
    best = optimize.minimize(compute_negative_log_posterior, means, bounds=bounds, tol=1e-13)
    assert fit.filters.converged
    assert (fit.filters.coefficients[0, 1] > 1 - 1e-9) == (activity_mean > 1)
    assert_allclose(fit.filters.coefficients[0], best.x, atol=2e-3)


def test_filter_is_not_converged_at_iteration_limit(monkeypatch):
    monkeypatch.setattr(volatility, "MAX_NEWTON_ITERATIONS", 1)
    assert not fit_forecaster(NOISE).filters.converged


@pytest.mark.parametrize("factor", [1e-9, 1e-4, 1e9])
def test_forecaster_is_scale_equivariant(returns, forecaster, factor):
    scaled = fit_forecaster(factor * returns).predict_distribution()
    expected = forecaster.predict_distribution().apply_affine_transform(0, factor)
    assert_allclose(stack_parameters(scaled), stack_parameters(expected), rtol=1e-9)


def test_forecaster_ignores_rows_before_window(returns):
    actual = fit_forecaster(returns, 300).predict_distribution()
    assert actual == fit_forecaster(returns[-300:]).predict_distribution()


def test_volatility_rises_more_after_loss_than_gain(returns, forecaster):
    loss, gain = (fit_forecaster(np.append(returns, move)).scale for move in (-0.04, 0.04))
    assert loss > gain > forecaster.scale


@pytest.mark.parametrize("outlier", [-5.0, 1e90])
def test_var_is_robust_to_old_outlier(returns, forecaster, outlier):
    values = returns.copy()
    values[-300] = outlier
    actual = fit_forecaster(values).predict_distribution()
    expected = forecaster.predict_distribution()
    assert_allclose(actual.quantile(0.01), expected.quantile(0.01), rtol=0.15)


def test_volatility_resumes_after_trading_halt(returns, forecaster):
    halted = fit_forecaster(np.concatenate([returns[-1000:], np.zeros(200)]), window=1200)
    assert_allclose(halted.scale, forecaster.scale, rtol=0.35)


@pytest.mark.parametrize(
    "values",
    [
        NOISE * (ROW_INDICES % 2),
        NOISE * (ROW_INDICES % 10 == 0),
        NOISE * (ROW_INDICES % 10 == 0) + 1e-9 * NOISE[::-1],
        np.diff(np.round(100 + np.cumsum(0.5 * NOISE), 2)),
        np.abs(NOISE) * (ROW_INDICES % 5 == 0),
        np.sign(NOISE),
        1 + NOISE,
    ],
    ids=[
        "half zeros",
        "mostly zeros",
        "nearly zeros",
        "ticks",
        "rare gains",
        "two values",
        "steady drift",
    ],
)
def test_forecaster_matches_moments_of_irregular_values(values):
    fit = fit_forecaster(values)
    assert fit.filters.converged
    assert_allclose(fit.predict_distribution().weights.sum(), 1, rtol=1e-12)
    assert 0.7 < fit.predict_distribution().sd / values.std() < 1.6
    # The prior shrinks the mean toward zero, by more than half when moves are few.
    assert abs(fit.predict_distribution().mean - values.mean()) < 0.3 * values.std()


def test_forecaster_fixes_slopes_for_short_history(returns):
    short = fit_forecaster(returns[:100])
    document = mixfit.forecast(returns[:100], holds="log-returns").to_dict()
    assert (document["forecast"]["n"], document["forecast"]["model"]) == (100, "fixed-filter")
    assert "short_history" in [warning["code"] for warning in document["warnings"]]
    assert_allclose(short.filters.coefficients[0, 1:], priors.CLOSE_ONLY_MEANS[1:16], atol=1e-9)


def test_forecaster_parameters_are_json_serializable(forecaster):
    assert json.loads(json.dumps(forecaster.parameters, allow_nan=False)) == forecaster.parameters


@pytest.mark.parametrize(
    ("values", "window", "message"),
    [
        (NOISE[:49], 1000, "at least 50 values"),
        (NOISE, 0, "window must be"),
        (np.zeros(500), 1000, "no spread"),
        (np.diff(np.log(1.01**ROW_INDICES)), 1000, "no spread"),
        (np.append(NOISE, np.nan), 1000, "NaN"),
    ],
)
def test_forecaster_raises_for_invalid_history(values, window, message):
    with pytest.raises(MixfitError, match=message):
        fit_forecaster(values, window)


def test_innovation_mixture_converges_to_data_in_large_sample():
    distribution = stats.t(4)
    innovations = distribution.rvs(size=(1, 50_000), random_state=1)
    p = np.array([0.01, 0.05, 0.9])
    assert_allclose(
        compute_batch_quantiles(fit_innovation_mixture(innovations, 300, 30), p)[0],
        distribution.ppf(p),
        rtol=0.04,
    )


def test_lower_quantiles_match_mixture_quantiles():
    mixtures = fit_innovation_mixture(np.random.default_rng(2).standard_t(3, (4, 300)), 300, 5)
    p = np.array([1e-9, 0.01, 0.7])
    expected = [mixtures.select_mixtures(index).to_mixture().quantile(p) for index in range(4)]
    assert_allclose(compute_batch_quantiles(mixtures, p), expected, rtol=1e-9)


def make_ohlc_bars(row_count=2200):
    """Days of 40 steps each, whose volatility is stochastic, with their true highs and lows."""
    rng = np.random.default_rng(3)
    sds = 0.01 * np.exp(signal.lfilter([0.15], [1, -0.95], rng.normal(size=row_count)))
    steps = (rng.normal(size=(row_count, 40)) * sds[:, None] / 40**0.5).ravel()
    path = 100 * np.exp(steps.cumsum()).reshape(row_count, 40)
    columns = {"High": path.max(axis=1), "Low": path.min(axis=1), "Close": path[:, -1]}
    return pd.DataFrame(columns, pd.bdate_range("2010-01-04", periods=row_count))


def compute_log_score(data, **options):
    return mixfit.backtest(data, **options).to_dict()["models"][0]["log_score"]


def test_log_score_improves_with_ranges():
    assert (
        compute_log_score(make_ohlc_bars())
        > compute_log_score(make_ohlc_bars(), close_only=True) + 0.015
    )
    assert compute_log_score(make_ohlc_bars(), close_only=True) == compute_log_score(
        make_ohlc_bars()["Close"]
    )


@pytest.mark.parametrize("flaw", ["equal", "outside", "unadjusted", "missing", "outlier"])
def test_log_score_with_flawed_ranges_beats_close_only(flaw):
    table = make_ohlc_bars()
    is_flawed = np.random.default_rng(4).random(2200) < 0.25
    range_columns = ["High", "Low"]
    match flaw:
        case "equal":
            for column in range_columns:
                table.loc[is_flawed, column] = table["Close"][is_flawed]
        case "outside":
            table.loc[is_flawed, range_columns] *= 1.2
        case "unadjusted":
            table.loc[table.index[:1500], range_columns] *= 2
        case "missing":
            table.loc[is_flawed, range_columns] = np.nan
        case "outlier":
            table.loc[table.index[::150], "Low"] /= 100
    assert compute_log_score(table) > compute_log_score(table, close_only=True)


def test_opening_bars_have_same_breach_rate_as_others():
    times = pd.date_range("2020-01-06", periods=48 * 7 * 130, freq="30min")
    times = times[(times.day_of_week < 5) & (times.hour >= 10) & (times.hour < 16)]
    is_opening = (times.hour == 10) & (times.minute == 0)
    moves = simulate_garch(times.size) / 4 * np.where(is_opening, 4, 1)
    daily = mixfit.backtest(pd.Series(100 * np.exp(moves.cumsum()), times), level=0.975).daily
    is_breach = daily["loss"] > daily["mixfit_var_0.975"]
    is_opening = is_opening[-len(daily) :]
    assert 0.5 < is_breach[is_opening].mean() / is_breach[~is_opening].mean() < 2


def test_var_rises_after_peg_breaks():
    prices = build_prices(np.r_[NOISE / 50, -0.17, 0.001])
    daily = mixfit.backtest(prices, outliers="keep").daily
    assert daily["mixfit_var_0.99"].iloc[0] < 0.001 < 0.015 < daily["mixfit_var_0.99"].iloc[1]
    assert daily["mixfit_log_density"].min() > -200
