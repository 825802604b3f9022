"""A book's value at risk when one small position has a defective history."""

import numpy as np
import pandas as pd
import pytest
from examples import simulate_market

BOOK = "A=5000,B=3000"


def compute_book_var(run, prices, book):
    prices.to_csv("prices.csv")
    return run("forecast", "prices.csv", "--book", book).document["risk"][0]["var_amount"]


@pytest.fixture
def prices():
    """Prices whose last rows are a crash, which a backdated forecast would miss."""
    prices = simulate_market()
    prices.iloc[-4:] *= np.array([0.94, 0.98, 0.9, 0.93])[:, None]
    return prices


@pytest.mark.parametrize("missing_rows", [slice(None, -60), slice(-4, None), slice(-200, -20)])
def test_book_var_is_unaffected_by_small_position_with_missing_rows(run, prices, missing_rows):
    expected = compute_book_var(run, prices, f"{BOOK},C=50")
    prices.loc[prices.index[missing_rows], "C"] = np.nan
    assert compute_book_var(run, prices, f"{BOOK},C=50") == pytest.approx(expected, rel=0.02)


def test_book_var_ignores_back_filled_start(run, prices):
    expected = compute_book_var(run, prices[-300:], "C=1000")
    back_filled = pd.concat([prices[:-300] * np.nan, prices[-300:]]).bfill()
    assert compute_book_var(run, back_filled, "C=1000") == pytest.approx(expected)
