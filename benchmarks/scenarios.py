"""Out-of-sample accuracy of `--shock`, and of the estimates in a `--replay`."""

import numpy as np
import pandas as pd

import mixfit
from benchmarks.measure import print_table
from benchmarks.real_data import load_stock_panel

WINDOW = 1000
BETA_WINDOW = 250
STOCKS_PER_BOOK = 8
EVENT_COUNT = 100
REPLAY_PERIODS = (("2008-09-12", "2008-11-20"), ("2020-02-19", "2020-03-23"))


def build_index(closes: pd.DataFrame) -> pd.Series:
    """Return the level of the equally weighted index of `closes`."""
    return (1 + closes.pct_change().fillna(0).mean(axis=1)).cumprod()


def evaluate_shocks(closes: pd.DataFrame, horizon: int, event_count: int) -> list[object]:
    """Shock an index by its largest falls, as known in advance, and compare with a book's P&L."""
    names = list(closes.columns[:STOCKS_PER_BOOK])
    prices = closes[names].assign(index=build_index(closes.drop(columns=names)))
    book = dict.fromkeys(names, 1 / len(names))
    daily = prices.pct_change()
    totals = prices.pct_change(horizon).reset_index(drop=True)[WINDOW + horizon :: horizon]
    errors = []
    is_covered = []
    for row, changes in totals.nsmallest(event_count, "index").iterrows():
        stop = row - horizon + 1
        result = mixfit.forecast(
            prices[stop - WINDOW - 1 : stop],
            horizon,
            book=book,
            shock={"index": changes["index"]},
            outliers="keep",
        )
        scenario = result.to_dict()["scenarios"][0]
        realized = changes[names].mean()
        recent = daily[stop - BETA_WINDOW : stop]
        beta = recent[names].mean(axis=1).cov(recent["index"]) / recent["index"].var()
        errors.append([scenario["pnl"] - realized, beta * changes["index"] - realized])
        is_covered.append(scenario["range"][0]["pnl"] <= realized <= scenario["range"][1]["pnl"])
    rms_errors = np.sqrt(np.square(errors).mean(axis=0))
    return [
        horizon,
        len(errors),
        f"{np.mean(errors, axis=0)[0]:+.2%}",
        *(f"{error:.2%}" for error in rms_errors),
        f"{np.mean(is_covered):.0%}",
    ]


def evaluate_replay(closes: pd.DataFrame, start: str, end: str) -> list[object]:
    """Hide all but the last `WINDOW` closes of each stock in turn, and estimate its move."""
    actual = closes.loc[end] / closes.loc[start] - 1
    estimates = {}
    for name in closes:
        prices = closes.assign(**{name: closes[name][-WINDOW:]})
        result = mixfit.forecast(prices, book={name: 1}, replay=(start, end), outliers="keep")
        estimates[name] = result.scenarios["pnl"].iloc[0]
    errors = pd.Series(estimates) - actual
    return [
        f"{start}:{end}",
        f"{actual.mean():.1%}",
        f"{np.mean([*estimates.values()]):.1%}",
        f"{errors.abs().mean():.1%}",
    ]


def main(quick: bool = False) -> None:
    closes = load_stock_panel()
    event_count = 5 if quick else EVENT_COUNT
    print_table(
        "Conditional shocks",
        ["Days", "Events", "Mean error", "RMS error", "RMS error of a beta", "In the 90% range"],
        [evaluate_shocks(closes, 1, event_count), evaluate_shocks(closes, 10, event_count // 2)],
    )
    print_table(
        "Estimated moves in a replay",
        ["Period", "Mean move", "Mean estimate", "Mean absolute error of a stock"],
        (evaluate_replay(closes, start, end) for start, end in REPLAY_PERIODS),
    )
