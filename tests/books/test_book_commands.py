"""Commands on several joined series, and on a book of them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import build_prices, simulate_garch, simulate_market
from numpy.testing import assert_allclose
from scipy.stats import norm

from mixfit.analysis.positions import resolve_book_amounts
from mixfit.errors import MixfitError

PRICES = simulate_market()
ROW_INDICES = np.arange(len(PRICES))
BOOK_OPTIONS = ["--book", "A=5000,B=-2000,D=1000"]
JOINT_OPTIONS = ["--joint", "--transform", "log-return"]


@pytest.fixture
def wide_csv(run):
    PRICES.to_csv("wide.csv")
    return "wide.csv"


def write_price_files(**prices_by_name):
    for name, prices in prices_by_name.items():
        prices.rename("Close").to_csv(f"{name}.csv")
    return [f"{name}.csv" for name in prices_by_name]


def test_joint_fit_joins_prices_before_taking_returns(run):
    coin = build_prices(simulate_garch(1300, 1), "D")[: PRICES.index[-1]]
    stock = PRICES["A"][100:]
    result = run("gmm", *write_price_files(coin=coin, stock=stock), *JOINT_OPTIONS, "-k", 1)
    expected = np.log(pd.concat([coin, stock], axis=1, join="inner")).diff().dropna()
    (component,) = result.document["components"]
    assert result.document["data"]["n"] == len(expected)
    assert_allclose(component["covariance"], expected.cov(ddof=0), rtol=1e-9)
    assert "stock starts last" in result.warnings["joined_rows"]


def test_joint_forecast_names_series_when_it_ends_early(run):
    result = run("forecast", *write_price_files(A=PRICES["A"], late=PRICES["B"][:-3]), "--joint")
    (message,) = result.warnings.values()
    assert "late" in message


def test_joint_fit_is_identical_for_every_table_layout(run, wide_csv):
    PRICES.stack().rename("Close").rename_axis(["Date", "Ticker"]).to_csv("long.csv")
    layouts = [
        [wide_csv, "--all-columns"],
        [wide_csv, *(argument for name in PRICES for argument in ("-c", name))],
        ["long.csv", "--by", "Ticker"],
        write_price_files(**PRICES),
    ]
    first, *others = (run("gmm", *layout, *JOINT_OPTIONS, "-k", 2).document for layout in layouts)
    assert first["series"] == list("ABCD")
    assert all(other["components"] == first["components"] for other in others)


@pytest.mark.parametrize(
    ("invalid_prices", "expected_cause"),
    [
        (PRICES["B"][:-40], "stale"),
        (PRICES["B"].where(ROW_INDICES < 750).ffill(), "stale"),
        (PRICES["B"][::5], "--resample"),
        (PRICES["B"][-4:], "overlap"),
        (PRICES["B"] * np.where(ROW_INDICES == 700, 0.01, 1), "line 702"),
    ],
)
def test_joint_forecast_names_series_when_join_fails(run, invalid_prices, expected_cause):
    paths = write_price_files(good=PRICES["A"], faulty=invalid_prices)
    message = run("forecast", *paths, "--joint", code=1).stderr
    assert "faulty" in message
    assert expected_cause in message


@pytest.mark.parametrize("command", ["gmm", "hmm"])
def test_joint_model_supports_update_score_sample_and_plot(run, wide_csv, command):
    arguments = [command, wide_csv, "--all-columns", *JOINT_OPTIONS, "-k", 2]
    arguments += ["--update", "model.json", "-o", "-"]
    run(*arguments, "--until", "2012-12-31")
    document = run(*arguments).document
    assert document["drift"]["distance"] < 0.05
    run("score", "model.json", "-o", "scores.csv")
    expected = pytest.approx(pd.read_csv("scores.csv")["log_density"].sum())
    assert document["fit"]["log_likelihood"] == expected
    assert run(command, "model.json").document["fit"]["log_likelihood"] == expected
    assert run("sample", "model.json", "-n", 1).stdout.startswith("A,B,C,D")
    run("plot", "model.json", "-o", "pairs.png")
    assert Path("pairs.png").stat().st_size > 50_000


@pytest.mark.parametrize(("horizon", "tolerance"), [(1, 1e-6), (10, 0.05)])
def test_book_risk_matches_closed_form_when_model_is_normal(run, horizon, tolerance):
    covariance = np.array([[4, 1], [1, 9]]) * 1e-6
    amounts = np.array([5000, -2000])
    component = {"weight": 1, "means": [0, 0], "covariance": covariance.tolist()}
    model = json.dumps({"format": "mixfit/2", "series": ["A", "B"], "components": [component]})
    result = run("forecast", "--book", "A=5000,B=-2000", "--horizon", horizon, piped=model)
    risk = result.document["risk"][0]
    book_covariances = horizon * covariance @ amounts
    sd = np.sqrt(amounts @ book_covariances)
    standard_es = norm.pdf(norm.ppf(0.99)) / 0.01
    contributions = pd.DataFrame(risk["contributions"])
    assert risk["var_amount"] == pytest.approx(norm.ppf(0.99) * sd, rel=tolerance)
    expected = standard_es * amounts * book_covariances / sd
    assert_allclose(contributions["es_amount"], expected, rtol=tolerance)
    expected = standard_es * np.abs(amounts) * np.sqrt(horizon * covariance.diagonal())
    assert_allclose(contributions["es_alone"], expected, rtol=tolerance)


@pytest.mark.parametrize("horizon", [1, 10])
def test_book_contributions_sum_to_es(run, wide_csv, horizon):
    for risk in run("forecast", wide_csv, *BOOK_OPTIONS, "--horizon", horizon).document["risk"]:
        contributions = pd.DataFrame(risk["contributions"])
        assert contributions["es_amount"].sum() == pytest.approx(risk["es_amount"])
        expected = contributions["es_alone"].sum() - risk["es_amount"]
        assert 0 < risk["diversification"] == pytest.approx(expected)
        assert 0 < risk["var_amount"] < risk["es_amount"]


def test_book_file_equals_inline_book_when_numbers_are_localized(run, wide_csv):
    Path("book.csv").write_text("Ticker;Value\r\na;5.000,00 €\r\nB;-2.000,00 €\r\nD;1.000,00 €\r\n")
    expected = run("forecast", wide_csv, *BOOK_OPTIONS).document["risk"]
    assert run("forecast", wide_csv, "--book", "book.csv").document["risk"] == expected


def test_book_file_ignores_title_and_total_rows(run, wide_csv):
    Path("book.csv").write_text("My book\nTicker,Amount\nA,5000\nB,-2000\nD,1000\nTotal,4000")
    assert len(run("forecast", wide_csv, "--book", "book.csv").document["book"]) == 3


@pytest.mark.parametrize("invalid_row", ["C,n/a", "C", "C,1,000", "C,some 5", "A,#REF!"])
@pytest.mark.parametrize("index", range(4))
def test_book_file_is_rejected_when_an_amount_is_unreadable(run, wide_csv, invalid_row, index):
    rows = ["A,5000", "B,-2000", "D,1000"]
    rows.insert(index, invalid_row)
    Path("book.csv").write_text("\n".join(["Ticker,Amount", *rows]))
    run("forecast", wide_csv, "--book", "book.csv", code=1)


def test_book_suggests_name_when_series_is_unknown(run, wide_csv):
    assert "Did you mean 'A'" in run("forecast", wide_csv, "--book", "AA=5", code=1).stderr


@pytest.mark.parametrize(
    ("book", "position", "expected_parameter"),
    [
        ({"Z": 1}, None, "book"),
        ({"A": np.inf}, None, "book"),
        ({"A": 1, "a": -1}, None, "book"),
        ({"A": 0.5, "B": 0.6}, 1000, "position"),
    ],
)
def test_resolve_book_amounts_raises_when_book_is_invalid(book, position, expected_parameter):
    with pytest.raises(MixfitError) as raised:
        resolve_book_amounts(book, None, ["A", "B"], position)
    assert raised.value.parameter == expected_parameter


@pytest.mark.parametrize(
    ("book", "amounts"),
    [
        ("A=5000,B=-2000,D=1000", [5000, -2000, 0, 1000]),
        ("A=-1,B=-3", [-1, -3, 0, 0]),
        ("C=5,D=-4", [0, 0, 5, -4]),
    ],
)
def test_book_backtest_equals_forecast_at_refit(run, wide_csv, book, amounts):
    arguments = [wide_csv, "--book", book, "--window", 300]
    run("backtest", *arguments, "--daily", "days.csv")
    days = pd.read_csv("days.csv", index_col="date")
    assert_allclose(days["loss"], -(PRICES.pct_change() @ amounts)[301:], atol=1e-8)
    assert days["mixfit_pit"].lt(0.01).equals(days["loss"] > days["mixfit_var_0.99"])
    risk = run("forecast", *arguments, "--until", days.index[59]).document["risk"][0]
    refit_day = days.iloc[60]
    assert refit_day["mixfit_var_0.99"] == pytest.approx(risk["var_amount"], rel=1e-6)
    assert refit_day["mixfit_es_0.99"] == pytest.approx(risk["es_amount"], rel=1e-6)


def test_joint_backtest_beats_static_normal_and_passes_coverage(run):
    simulate_market(3000, seed=8).to_csv("long.csv")
    default, normal = run("backtest", "long.csv", "--all-columns", "--joint").document["models"]
    assert default["log_score"] > normal["log_score"] + 0.1
    assert all(level["kupiec_p"] > 0.01 for level in default["levels"])


@pytest.mark.parametrize("horizon", [1, 126])
@pytest.mark.parametrize("selection", [BOOK_OPTIONS, ["--book", "C=5,D=-4"], ["-c", "A"]])
def test_backtest_var_is_unchanged_when_later_rows_change(run, selection, horizon):
    def compute_daily_var(later_price_factor):
        factors = np.where((ROW_INDICES > 524)[:, None], later_price_factor, 1)
        (PRICES * factors).to_csv("wide.csv")
        options = ["--window", 504, "--horizon", horizon, "--daily", "days.csv"]
        run("backtest", "wide.csv", *selection, *options)
        return pd.read_csv("days.csv")["mixfit_var_0.99"].to_numpy()

    original = compute_daily_var(1.0)
    perturbed = compute_daily_var(1.15)
    assert_allclose(perturbed[:21], original[:21], rtol=1e-6)
    assert abs(perturbed[21] / original[21] - 1) > 1e-4
