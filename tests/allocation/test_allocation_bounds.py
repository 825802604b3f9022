"""`allocate --bounds`, and trades in quantities."""

from pathlib import Path

import pytest
from examples import simulate_market
from numpy.testing import assert_allclose

import mixfit

PRICES = simulate_market(400)
BOUNDS = "A=0:0.1,d=20%:20%"


@pytest.mark.parametrize("objective", ["es", "variance", "risk-parity"])
def test_bounds_override_the_common_limits(objective):
    weights = mixfit.allocate(PRICES, bounds=BOUNDS, max_weight=0.4, objective=objective).weights
    assert_allclose(weights[["A", "D"]], [0.1, 0.2], atol=1e-6)
    assert weights.max() <= 0.4 + 1e-9
    assert weights.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "content",
    [
        "A,0,0.1\nD,0.2,0.2\n",
        "Ticker,Name,Max weight,Min weight\nA,First,10%,\nD,Fourth,20%,20%\n",
        "series;lower;upper\nA;0;0,1\nD;0,2;0,2\n",
    ],
)
def test_bounds_file_equals_inline_bounds(run, content):
    PRICES.to_csv("wide.csv")
    Path("bounds.csv").write_text(content)
    document = run("allocate", "wide.csv", "--all-columns", "--bounds", "bounds.csv").document
    expected = mixfit.allocate(PRICES, bounds={"A": (None, 0.1), "D": (0.2, 0.2)}).weights
    assert_allclose([item["weight"] for item in document["weights"]], expected, atol=1e-9)


@pytest.mark.parametrize(
    "bounds", ["A=0.1", "A=0.3:0.2", "A=0:10", "A=0:2", "E=0:0.1", "A=0.6:,B=0.6:", "A=:-0.1"]
)
def test_allocate_refuses_invalid_bounds(bounds):
    with pytest.raises(mixfit.MixfitError) as raised:
        mixfit.allocate(PRICES, bounds=bounds)
    assert raised.value.parameter == "bounds"


def test_bounds_file_error_names_the_line(tmp_path):
    (tmp_path / "bounds.csv").write_text("name,min,max\nA,0,0.1\nB,0,half\n")
    with pytest.raises(mixfit.MixfitError) as raised:
        mixfit.allocate(PRICES, bounds=tmp_path / "bounds.csv")
    assert raised.value.line_numbers == (3,)


def test_trade_quantity_is_the_amount_at_the_last_price():
    trades = mixfit.allocate(PRICES, current={"C": 5000, "D": 5000}).trades
    assert_allclose(trades["quantity"] * PRICES.iloc[-1][trades.index], trades["amount"])
