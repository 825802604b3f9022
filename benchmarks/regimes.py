"""Walk-forward regimes of `score` against jumpmodels and hmmlearn, on held-out series.

Every method has two states, a window of 1,500 returns and a refit every 125, and labels each row
from that row and earlier ones. `python -m benchmarks.regimes` runs only the timing.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
lazy from hmmlearn.hmm import GaussianHMM
lazy from jumpmodels.jump import JumpModel
lazy from jumpmodels.preprocess import DataClipperStd, StandardScalerPD

import mixfit
from benchmarks.measure import (
    TableRows,
    check_peer_installed,
    format_duration,
    format_speedup,
    measure_call,
    print_table,
)
from benchmarks.real_data import iter_reference_series, load_held_out_series
from mixfit.analysis.regimes import apply_hysteresis
from mixfit.distributions.mixture import Mixture
from mixfit.distributions.scoring import compute_regime_probabilities

WINDOW = 1_500
REFIT_INTERVAL = 125
HYSTERESIS = 0.9
TRADING_DAYS_PER_YEAR = 252
JUMP_PENALTY = 15.0
FEATURE_HALF_LIVES = (2, 5, 20)
PEER_SERIES_COUNT = 2  # in each group
TIMED_ROW_COUNT = 3_500

# Takes bars, and returns whether each return after the first window is in the volatile state.
type Labeler = Callable[[pd.DataFrame], np.ndarray]


def load_bars() -> dict[str, list[pd.DataFrame]]:
    """Load the held-out funds and stocks by group; without reference data, packaged closes."""
    groups: dict[str, list[pd.DataFrame]] = {}
    for series in iter_reference_series():
        if series.is_held_out and series.group in ("Funds", "Stocks"):
            bars = pd.read_csv(series.path, index_col=0, parse_dates=True)
            groups.setdefault(series.group, []).append(bars[["High", "Low", "Close"]])
    if not groups:
        for prices in load_held_out_series():
            groups.setdefault(prices.group, []).append(prices.closes.to_frame("Close"))
    return {
        group: [bars for bars in tables if len(bars) > 2 * WINDOW]
        for group, tables in groups.items()
    }


def compute_returns(bars: pd.DataFrame) -> pd.Series:
    return np.log(bars["Close"]).diff().iloc[1:]


def iter_blocks(row_count: int) -> Iterator[slice]:
    """Yield the rows of each window, followed by those that it labels."""
    for start in range(0, row_count - WINDOW, REFIT_INTERVAL):
        yield slice(start, start + WINDOW + REFIT_INTERVAL)


def label_with_mixfit(bars: pd.DataFrame, **options: object) -> np.ndarray:
    """Select the family on the first window, and walk forward through every row of `bars`."""
    model = mixfit.hmm(bars[: WINDOW + 1], 2, transform="log-return", gaps="keep")
    scores = model.score(
        bars, walk_forward=True, window=WINDOW, refit=REFIT_INTERVAL, gaps="keep", **options
    )
    return scores["regime"].to_numpy() == 2


def label_with_hmmlearn(bars: pd.DataFrame, hysteresis: float) -> np.ndarray:
    """Filter with hmmlearn's parameters. Its own `predict` uses later rows."""
    returns = 100 * compute_returns(bars).to_numpy()
    blocks = []
    for rows in iter_blocks(returns.size):
        values = returns[rows]
        model = GaussianHMM(2, n_iter=200, implementation="scaling", init_params="")
        model.startprob_ = np.full(2, 0.5)
        model.transmat_ = np.array([[0.95, 0.05], [0.05, 0.95]])
        model.means_ = np.zeros((2, 1))
        model.covars_ = values[:WINDOW].var() * np.array([[0.5], [2.0]])
        model.fit(values[:WINDOW, None])
        sds = np.sqrt(model.covars_.ravel())
        states = Mixture([0.5, 0.5], model.means_.ravel(), sds)
        probabilities = compute_regime_probabilities(values, states, model.transmat_ + 1e-30)
        blocks.append(probabilities[sds.argsort(), WINDOW:])
    return apply_hysteresis(np.hstack(blocks), hysteresis) == 1


def build_return_features(bars: pd.DataFrame) -> pd.DataFrame:
    """Return moving averages of the return, the downside deviation and the Sortino ratio."""
    returns = compute_returns(bars)
    features = {}
    for half_life in (5, 20, 60):
        mean = returns.ewm(halflife=half_life).mean()
        downside = np.sqrt((returns.clip(upper=0) ** 2).ewm(halflife=half_life).mean()) + 1e-6
        features |= {
            f"mean {half_life}": mean,
            f"downside {half_life}": np.log(downside),
            f"sortino {half_life}": mean / downside,
        }
    return pd.DataFrame(features)


def build_volatility_features(bars: pd.DataFrame) -> pd.DataFrame:
    """Return log moving averages of the range, which give the jump model what mixfit sees."""
    sizes = compute_returns(bars).abs()
    if "High" in bars:
        sizes = np.maximum(sizes, np.log(bars["High"] / bars["Low"]).iloc[1:])
    return pd.DataFrame(
        {
            f"range {half_life}": np.log(sizes.ewm(halflife=half_life).mean() + 1e-6)
            for half_life in FEATURE_HALF_LIVES
        }
    )


def label_with_jump_model(
    bars: pd.DataFrame, build_features: Callable[[pd.DataFrame], pd.DataFrame]
) -> np.ndarray:
    features = build_features(bars)
    returns = compute_returns(bars)
    blocks = []
    for rows in iter_blocks(len(returns)):
        block = features.iloc[rows]
        clipper = DataClipperStd(mul=3.0).fit(block.iloc[:WINDOW])
        scaler = StandardScalerPD().fit(clipper.transform(block.iloc[:WINDOW]))
        scaled = scaler.transform(clipper.transform(block))
        model = JumpModel(2, jump_penalty=JUMP_PENALTY)
        model.fit(scaled.iloc[:WINDOW], returns.iloc[rows].iloc[:WINDOW], sort_by="vol")
        blocks.append(np.asarray(model.predict_online(scaled))[WINDOW:])
    return np.concatenate(blocks) == 1


def measure_labels(labeler: Labeler, bars: pd.DataFrame) -> tuple[float, float]:
    """Return the switches a year, and the separation of the next day's absolute return."""
    with warnings.catch_warnings(action="ignore"):
        is_volatile = labeler(bars)
    next_sizes = compute_returns(bars).abs().to_numpy()[WINDOW + 1 :]
    separation = next_sizes[is_volatile[:-1]].mean() / next_sizes[~is_volatile[:-1]].mean()
    return TRADING_DAYS_PER_YEAR * np.diff(is_volatile).mean(), separation


def select_peers() -> dict[str, Labeler]:
    peers: dict[str, Labeler] = {}
    if check_peer_installed("hmmlearn"):
        peers["hmmlearn, filtered"] = partial(label_with_hmmlearn, hysteresis=0.5)
        peers["hmmlearn, hysteresis at 0.9"] = partial(label_with_hmmlearn, hysteresis=HYSTERESIS)
    if check_peer_installed("jumpmodels"):
        for name, build_features in (
            ("return and downside features", build_return_features),
            ("range features", build_volatility_features),
        ):
            peers[f"jumpmodels, {name}"] = partial(
                label_with_jump_model, build_features=build_features
            )
    return peers


def print_quality(
    title: str, labelers: dict[str, Labeler], groups: dict[str, Sequence[pd.DataFrame]]
) -> None:
    def measure_methods() -> TableRows:
        for name, labeler in labelers.items():
            means = [
                np.mean([measure_labels(labeler, bars) for bars in tables], axis=0)
                for tables in groups.values()
            ]
            cells = [*means, np.mean(means, axis=0)]
            yield [name, *(f"{switches:.1f}; {separation:.2f}" for switches, separation in cells)]

    headers = [f"{group} ({len(tables)})" for group, tables in groups.items()]
    print_table(title, ["Method", *headers, "Mean of the groups"], measure_methods())


def print_timing() -> None:
    if not check_peer_installed("jumpmodels"):
        return
    bars = next(iter(load_bars().values()))[0][-TIMED_ROW_COUNT:]
    actual = measure_call(partial(label_with_mixfit, bars, hysteresis=HYSTERESIS))
    peer = measure_call(partial(label_with_jump_model, bars, build_return_features))
    row = [format_duration(actual.seconds), format_duration(peer.seconds)]
    print_table(
        f"A walk through {len(bars):,} rows on one core (goal: 2x)",
        ["mixfit", "jumpmodels", "Speedup"],
        [[*row, format_speedup(actual, peer)]],
    )


def main() -> None:
    groups = load_bars()
    labelers: dict[str, Labeler] = {
        "mixfit": partial(label_with_mixfit, hysteresis=HYSTERESIS),
        "mixfit, `--close-only`": partial(
            label_with_mixfit, hysteresis=HYSTERESIS, close_only=True
        ),
    }
    title = "Switches a year; separation (goal: at most 3.5; at least 1.75)"
    print_quality(title, labelers, dict(groups))
    print_quality(
        "The same beside the peers, on fewer series",
        labelers | select_peers(),
        {group: tables[:PEER_SERIES_COUNT] for group, tables in groups.items()},
    )
    print_timing()


if __name__ == "__main__":
    print_timing()
