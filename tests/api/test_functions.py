"""The public functions, on the inputs that only Python has."""

import doctest
import pkgutil
import shutil
from importlib import import_module

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from examples import COIN, MARKET, ROOT, build_prices, simulate_garch
from matplotlib.figure import Figure

import mixfit
import mixfit.api


@pytest.mark.parametrize("method", ["gmm", "hmm"])
def test_selection_holds_a_complete_result_for_each_k(run, method):
    fit = getattr(mixfit, method)
    prices = mixfit.read(COIN)[-500:]
    for k, result in enumerate(fit(prices, range(1, 3), transform="log-return").selection, 1):
        result.save("model.json")
        saved = mixfit.load("model.json")
        assert (saved.k, saved.warnings, saved.contributions.empty) == (k, result.warnings, True)
        assert result.bic == pytest.approx(fit(prices, k, transform="log-return").bic)
        assert f"BIC {result.bic:,.2f}" in repr(result)


def test_score_uses_the_index_of_the_input():
    prices = build_prices(simulate_garch(300)).tz_localize("Asia/Tokyo")
    prices.iloc[7] = np.nan
    fit = mixfit.hmm(prices[::-1], 2, transform="log-return")
    assert fit.score().index.equals(prices.dropna().index[1:])
    assert "on row 293" in dict(fit.warnings)["skipped_rows"]


def test_describe_reads_an_arrow_timestamp_index_as_dates():
    prices = build_prices(simulate_garch(100))
    arrow_index = prices.index.astype(pd.ArrowDtype(pa.timestamp("us")))
    actual = mixfit.describe(prices.set_axis(arrow_index)).to_dict()["data"]
    assert actual["last_date"] == str(prices.index[-1].date())


def test_read_aligns_intraday_files_by_instant(run):
    prices = build_prices(simulate_garch(600), "h").tz_localize("UTC")
    prices.tz_convert("Asia/Tokyo").to_csv("A.csv")
    (prices * np.exp(simulate_garch(601, 3) / 100)).tz_convert("America/Lima").to_csv("B.csv")
    concatenated = pd.concat({name: mixfit.read(f"{name}.csv") for name in "AB"}, axis=1)
    for frame in (concatenated, mixfit.read(["A.csv", "B.csv"])):
        assert frame.shape == (601, 2)
        correlation = mixfit.describe(frame, transform="log-return").to_dict()["correlation"]
        assert correlation[0][1] > 0.99
    tokyo = mixfit.read("A.csv")
    assert mixfit.gmm(tokyo, 1).score().index.equals(tokyo.index)


@pytest.fixture
def adjusted_prices(run):
    """Write prices.csv with a 3:2 split that only `Adj Close` reveals, and return that column."""
    adjusted = build_prices(simulate_garch(400))
    close = adjusted * np.repeat([1.5, 1], [390, 11])
    pd.DataFrame({"Close": close, "Adj Close": adjusted}).to_csv("prices.csv")
    return adjusted


@pytest.mark.parametrize(
    "modify", [lambda prices: prices[50:], lambda prices: prices[50:].round(8) * 100]
)
def test_read_keeps_the_adjustment_through_arithmetic(adjusted_prices, modify):
    actual = mixfit.forecast(modify(mixfit.read("prices.csv"))).risk["var"]
    expected = mixfit.forecast(adjusted_prices[50:]).risk["var"]
    assert actual.tolist() == pytest.approx(expected.tolist())


def test_read_gives_prices_whose_returns_are_adjusted(adjusted_prices):
    actual = mixfit.read("prices.csv").pct_change().dropna()
    assert actual.tolist() == pytest.approx(adjusted_prices.pct_change().dropna().tolist())
    quoted = mixfit.read("prices.csv", column="Close")
    assert quoted.iloc[0] == pytest.approx(1.5 * adjusted_prices.iloc[0])


def test_forecast_sums_a_name_that_a_book_has_twice():
    repeated = pd.Series([3000, -2000, 2000], ["BANK", "OIL", "BANK"])
    actual = mixfit.forecast(MARKET, book=repeated).risk
    pd.testing.assert_frame_equal(actual, mixfit.forecast(MARKET, book="BANK=5000,OIL=-2000").risk)


def test_load_gives_a_model_that_behaves_as_the_fit(run):
    fit = mixfit.hmm(mixfit.read(COIN), 2, transform="log-return")
    fit.save("model.json")
    saved = mixfit.load("model.json")
    assert saved.transition == pytest.approx(fit.transition)
    assert saved.names == fit.names == ["calm", "wild"]
    pd.testing.assert_frame_equal(saved.score(), fit.score(), check_index_type=False)
    expected = run("forecast", "model.json").document["risk"][0]["var"]
    for model in (saved, fit, "model.json"):
        assert mixfit.forecast(model).risk["var"][0.99] == pytest.approx(expected)
    assert isinstance(saved.plot("regimes"), Figure)


def test_rolling_fit_passes_on_its_last_window():
    fit = mixfit.gmm(mixfit.read(COIN), 2, transform="diff", rolling=800, every=500, half_life=400)
    assert len(fit.windows) == 3
    assert len(fit.score()) == 800


def test_save_refuses_to_overwrite_the_input(run):
    shutil.copy(COIN, "prices.csv")
    with pytest.raises(mixfit.MixfitError, match="is the input"):
        mixfit.kmeans(mixfit.read("prices.csv")).save("prices.csv")


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: mixfit.gmm([1, 1, 2, 2], 3), "k=2"),
        (lambda: mixfit.gmm(COIN, weights=[1, 2]), "weights= is the name"),
        (
            lambda: mixfit.gmm(build_prices([1]), 1, weights=build_prices([1])[::-1]),
            "another index",
        ),
        (lambda: mixfit.forecast(mixfit.gmm(simulate_garch(99)), book={"A": 1}), "position="),
        (lambda: mixfit.forecast(MARKET, book={"BANK": 1, "OIL": np.nan}), "OIL is nan"),
        (lambda: mixfit.gmm(simulate_garch(99), [1, 3], bootstrap=5), r"k=range\(1, 4\)"),
        (lambda: mixfit.gmm(["typo.csv", "other.csv"]), "no such file"),
        (lambda: mixfit.allocate(MARKET, expected_returns=mixfit.kmeans([1, 2], 1)), "by name"),
        (lambda: mixfit.hmm(simulate_garch(99), 11), "from 1 to 10"),
        (lambda: mixfit.gmm(mixfit.gmm(simulate_garch(99)), since="2020"), "Pass the data itself"),
        (lambda: mixfit.gmm(mixfit.read(MARKET, all_columns=True), joint=False), "joint=False"),
        (lambda: mixfit.forecast(simulate_garch(99)), 'holds="returns"'),
        (lambda: mixfit.forecast([*build_prices(simulate_garch(99)), 1]), 'outliers="drop"'),
    ],
)
def test_errors_name_keywords_and_no_options(call, remedy):
    with pytest.raises(mixfit.MixfitError, match=remedy) as raised:
        call()
    assert "--" not in str(raised.value)


def test_functions_refuse_an_unknown_keyword():
    with pytest.raises(TypeError, match="weights"):
        mixfit.hmm(simulate_garch(99), weights=np.ones(99))


def test_docstring_examples_run(run):
    shutil.copytree(ROOT / "sample_data", "sample_data")
    names = [module.name for module in pkgutil.iter_modules(mixfit.api.__path__, "mixfit.api.")]
    results = [
        doctest.testmod(import_module(name), extraglobs={"mixfit": mixfit})
        for name in ["mixfit", *names]
    ]
    assert sum(result.failed for result in results) == 0
    assert sum(result.attempted for result in results) > 20
