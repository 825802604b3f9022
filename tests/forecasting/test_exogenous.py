import numpy as np
import pandas as pd
import pytest
from examples import build_prices
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import mixfit
from mixfit.data.exogenous import (
    ExogenousSeries,
    Timestamps,
    align_levels,
    categorize_event_rows,
)
from mixfit.errors import MixfitError

pytestmark = pytest.mark.usefixtures("reduced_path_count")

ROW_COUNT = 1500
EVENT_FACTOR = 4.0
BACKTEST_OPTIONS = {"refit": 250, "jobs": 1}


def make_timestamps(*dates):
    return Timestamps(np.array(dates, "datetime64[us]"))


def make_predictor(dates, values):
    timestamps = Timestamps(pd.DatetimeIndex(dates).to_numpy("datetime64[us]"))
    return ExogenousSeries("x", None, "x", timestamps, np.array(values, float))


def get_warning_codes(result):
    return {warning["code"] for warning in result.to_dict()["warnings"]}


def compute_log_densities(prices, exog=None, **options):
    backtest = mixfit.backtest(prices, exog=exog, **BACKTEST_OPTIONS, **options)
    return backtest.daily["mixfit_log_density"]


@pytest.fixture(scope="module")
def market():
    """Prices whose volatility is the previous row's index, and is higher on rows with an event."""
    rng = np.random.default_rng(0)
    index = 20 * np.exp(signal.lfilter([0.3], [1, -0.7], rng.standard_normal(ROW_COUNT + 1)))
    events = (rng.random(ROW_COUNT + 1) < 0.03).astype(float)
    sds = index[:-1] / 2000 * np.where(events[1:], EVENT_FACTOR, 1)
    prices = build_prices(np.append(0, sds * rng.standard_normal(ROW_COUNT)))[-ROW_COUNT - 1 :]
    columns = {"Close": prices.to_numpy().ravel(), "index": index, "events": events}
    return pd.DataFrame(columns, prices.index.rename("Date"))


@pytest.fixture
def files(market, tmp_path):
    for name in market:
        market[name].to_csv(tmp_path / f"{name}.csv")


def test_align_levels_carries_value_over_weekend_only():
    predictor = make_predictor(["2024-01-03", "2024-01-04", "2024-01-05"], [3, 4, 5])
    rows = make_timestamps("2024-01-02", "2024-01-03", "2024-01-04", "2024-01-07", "2024-01-15")
    assert_array_equal(align_levels(predictor, rows), [np.nan, 3, 4, 5, np.nan])


def test_align_levels_withholds_daily_value_from_intraday_rows_of_its_date():
    predictor = make_predictor(["2024-01-03", "2024-01-04"], [3, 4])
    rows = make_timestamps("2024-01-04T14:00", "2024-01-04T15:00", "2024-01-05T09:00")
    assert_array_equal(align_levels(predictor, rows), [3, 3, 4])


def test_align_levels_withholds_monthly_value_until_its_month_ends():
    predictor = make_predictor(["2024-01-01", "2024-02-01", "2024-03-01"], [11, 12, 13])
    rows = make_timestamps("2024-02-27", "2024-02-28", "2024-03-01")
    assert_array_equal(align_levels(predictor, rows), [11, 11, 12])


def test_categorize_event_rows_moves_weekend_event_to_next_row():
    predictor = make_predictor(["2024-01-06", "2024-04-06"], [1, 1])
    rows = make_timestamps("2024-01-04", "2024-01-05", "2024-01-08", "2024-01-09", "2024-01-10")
    assert_array_equal(categorize_event_rows(predictor, rows), [0, 0, 1, 2, 0])


@pytest.mark.parametrize(("column", "min_gain"), [("index", 0.05), ("events", 0.02)])
def test_backtest_gains_from_true_predictor(market, column, min_gain):
    actual = compute_log_densities(market["Close"], market[column])
    assert (actual - compute_log_densities(market["Close"])).mean() > min_gain


def test_backtest_gains_nothing_from_size_of_same_row(returns):
    prices = build_prices(returns)
    actual = compute_log_densities(prices, np.log(prices).diff().abs().dropna())
    assert abs((actual - compute_log_densities(prices)).mean()) < 0.002


def test_backtest_loses_little_to_noise(returns):
    prices = build_prices(returns)
    shocks = np.random.default_rng(1).standard_normal((len(prices), 2))
    noise = pd.DataFrame({"white": shocks[:, 0], "walk": shocks[:, 1].cumsum()}, prices.index)
    assert (compute_log_densities(prices, noise) - compute_log_densities(prices)).mean() > -5e-4


@pytest.mark.parametrize("horizon", [1, 3])
def test_backtest_ignores_later_exog_values(market, horizon):
    predictors = market[["index", "events"]]
    first_changed = 1300
    changed = predictors.copy()
    changed.iloc[first_changed:, 0] *= -3
    changed.iloc[first_changed + horizon :, 1] = 1
    expected = compute_log_densities(market["Close"], predictors, horizon=horizon).to_numpy()
    actual = compute_log_densities(market["Close"], changed, horizon=horizon).to_numpy()
    unchanged_count = first_changed - 1000  # includes the forecast of the first changed row
    assert_allclose(actual[:unchanged_count], expected[:unchanged_count], rtol=1e-12)
    assert actual[unchanged_count] != pytest.approx(expected[unchanged_count])


def test_forecast_widens_only_when_event_is_within_horizon(market):
    event_row = np.flatnonzero(market["events"])[-1]
    prices = market["Close"][: event_row - 1]
    without_event = market["events"].copy()
    without_event.iloc[event_row] = 0
    actual, baseline = (
        [result.mixture.sd for result in mixfit.forecast(prices, [1, 2], exog=events)]
        for events in (market["events"], without_event)
    )
    assert actual[0] == pytest.approx(baseline[0])
    assert actual[1] > 1.7 * baseline[1]


def test_book_forecast_equals_series_forecast_when_one_position(market):
    exog = [market["index"], market["events"]]
    frame = pd.DataFrame({"A": market["Close"], "B": market["Close"].to_numpy()[::-1]})
    actual = mixfit.forecast(frame, book={"A": 100}, exog=exog)
    expected = mixfit.forecast(frame["A"], position=100, exog=exog)
    assert_allclose(actual.risk["var_amount"], expected.risk["var_amount"], rtol=1e-6)


@pytest.mark.usefixtures("files")
def test_piped_forecast_keeps_exog(run, market):
    first = run("forecast", "Close.csv", "--exog", "index.csv", "--exog", "events.csv")
    assert [item["kind"] for item in first.document["data"]["exog"]] == ["level", "indicator"]
    assert run("forecast", piped=first).document["risk"] == first.document["risk"]
    assert run("forecast", "Close.csv").document["risk"] != first.document["risk"]
    in_memory = mixfit.forecast(market["Close"], exog=market[["index", "events"]])
    assert in_memory.risk["var"].iloc[0] == pytest.approx(first.document["risk"][0]["var"])
    assert_allclose(mixfit.forecast(in_memory).risk["var"], in_memory.risk["var"])
    assert "exog" not in run("describe", piped=first).document["data"]


@pytest.mark.usefixtures("files")
def test_piped_forecast_fails_when_exog_file_is_gone(run, tmp_path):
    first = run("forecast", "Close.csv", "--exog", "index.csv")
    (tmp_path / "index.csv").unlink()
    assert "index.csv" in run("forecast", piped=first, code=1).stderr


@pytest.mark.usefixtures("files")
def test_output_does_not_overwrite_exog_file(run, tmp_path):
    expected = (tmp_path / "index.csv").read_bytes()
    run("backtest", "Close.csv", "--exog", "index.csv", "--daily", "index.csv", code=None)
    assert (tmp_path / "index.csv").read_bytes() == expected


def test_option_value_rises_with_last_level(market):
    def price_call(last_level):
        index = market["index"].copy()
        index.iloc[-1] = last_level
        strike = market["Close"].iloc[-1]
        result = mixfit.option(market["Close"], strike=strike, horizon=2, exog=index)
        return result.to_dict()["options"][0]["call"]

    assert price_call(40) > 2 * price_call(10)


@pytest.mark.parametrize(
    ("column", "rows", "expected"),
    [
        ("index", slice(None), set()),
        ("index", slice(-1), {"stale_exog"}),
        ("index", slice(-30), {"stale_exog", "missing_exog"}),
        ("index", slice(-300, None), {"missing_exog"}),
        ("events", slice(None), {"stale_exog"}),
    ],
)
def test_forecast_warns_of_stale_or_missing_exog(market, column, rows, expected):
    result = mixfit.forecast(market["Close"], exog=market[column][rows])
    assert get_warning_codes(result) & {"stale_exog", "missing_exog"} == expected


def test_forecast_does_not_use_stale_level(market):
    actual = mixfit.forecast(market["Close"], exog=market["index"][:-30])
    assert_allclose(actual.risk["var"], mixfit.forecast(market["Close"]).risk["var"])


def test_forecast_takes_only_close_of_exog_bar(market):
    bar = pd.DataFrame(dict.fromkeys(["Open", "High", "Low", "Close"], market["index"]))
    result = mixfit.forecast(market["Close"], exog=bar.assign(earnings=market["events"] > 0))
    assert [item["column"] for item in result.to_dict()["data"]["exog"]] == ["Close", "earnings"]


@pytest.mark.parametrize(
    "build_arguments",
    [
        lambda market: (market["Close"].to_numpy(), market["index"]),
        lambda market: (market["Close"], market["index"].to_numpy()),
        lambda market: (market["Close"], market["index"].reset_index(drop=True)),
        lambda market: (market["Close"], market["index"][:100]),
        lambda market: (market["Close"], [market["index"]] * 21),
        lambda market: (market["Close"], pd.concat([market["index"], market["events"]])),
        lambda market: (mixfit.gmm(market["Close"], 1, transform="log-return"), market["index"]),
    ],
    ids=[
        "undated prices",
        "array",
        "undated exog",
        "no overlap",
        "too many",
        "repeated",
        "given model",
    ],
)
def test_forecast_raises_for_unusable_exog(market, build_arguments):
    data, exog = build_arguments(market)
    with pytest.raises(MixfitError) as error:
        mixfit.forecast(data, exog=exog)
    assert error.value.parameter == "exog"


def test_backtest_gains_from_vix_on_reference_stock(reference):
    path = reference / "markets/stocks/AMP.csv.gz"
    actual = compute_log_densities(path, reference / "vix.csv.gz", outliers="drop")
    assert (actual - compute_log_densities(path, outliers="drop")).mean() > 0.004
