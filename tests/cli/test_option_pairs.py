"""Beside any other option, each one takes effect or is refused.

A seeded sample of the pairs is run. MIXFIT_STRESS_SEEDS sets its size, and 2000 runs them all.
"""

import os
import random
import shlex
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import ROOT, build_prices, simulate_market

FULL_RUN_SEED_COUNT = 2_000
TABLE_OPTIONS = (
    "--resample 2d|--since 2010-02-01|--until 2011-01-20|--last 200|--transform diff|--gaps keep"
    "|--holds pnl|--sheet 2"
)
# No input is written in these ways, so a command that reads the option stops.
FORMAT_OPTIONS = "--date-format %d/%m/%Y|--delimiter ;|--decimal ,|--encoding utf-16"
FIT_OPTIONS = "--equal-variance|--family t|-k 1|--max-iter 1|--rolling 150|--trace|--joint -c B"
WINDOW_OPTIONS = "--window 90|--close-only|--horizon 3|--horizon 1w"
RISK_OPTIONS = "--level 0.9|--position -5|--book A=1,B=-2 -c B|--joint -c B|--exog exog.csv"
BOOK_OPTIONS = (
    "--book-column Other|--book-units quantity|--base-currency EUR|--book-sheet 2"
    "|--book-encoding utf-16"
)
FIGURE_OPTIONS = "--plot out.png|--bins 7"
SCORE_OPTIONS = "--smoothed|--hysteresis 0.99|--window 120|--refit 15|--plot out.png"
PATH_OPTIONS = "-n 4|--horizon 3|--horizon 1w|--drift 0.3|--seed 1"
SERIES_OPTIONS = "-c B|--by W|--all-columns|--where W=1|--date-column none"
SERIES_COMMANDS = {
    "kmeans prices.csv -c A": "-k 2|--weights W|--half-life 50|--random-start 1|--rolling 150"
    f"|{FIGURE_OPTIONS}",
    "gmm prices.csv -c A -k 2": f"{FIT_OPTIONS}|--weights W|--half-life 50|--errors"
    f"|-k 1-2 --bootstrap 3|{FIGURE_OPTIONS}|--band 20",
    "hmm prices.csv -c A -k 2 --family normal": f"{FIT_OPTIONS}|-k 1-2 --bootstrap 2"
    f"|{FIGURE_OPTIONS}|--band 20",
    "compare prices.csv -c A --candidates normal,laplace,kde,gmm-2": "--validation random"
    f"|--folds 3|{FIGURE_OPTIONS}",
    "describe prices.csv -c A": f"--joint -c B|{FIGURE_OPTIONS}",
    "forecast prices.csv --book A=1,B=-2 --window 100": "--shock A=-10%"
    "|--replay 2010-03-01:2010-04-01|--exog exog.csv|--horizon 3|--level 0.9|--close-only"
    f"|--max-var 0.00001|{BOOK_OPTIONS}",
    "forecast prices.csv rates.csv --book book.csv --window 100": f"{BOOK_OPTIONS}"
    "|--exclude-unpriced|--exclude-unpriced --book-units quantity|--position -5",
    "forecast prices.csv -c A": f"{WINDOW_OPTIONS}|{RISK_OPTIONS}|--drift 0.3|--touch 99|--above 99"
    "|--below 99|--max-var 0.00001",
    "backtest prices.csv -c A --window 100": f"{WINDOW_OPTIONS}|{RISK_OPTIONS}|--refit 30",
    "backtest prices.csv rates.csv --book book.csv --exclude-unpriced --window 200": BOOK_OPTIONS,
    "option prices.csv -c A --strike 100 --horizon 1": f"{WINDOW_OPTIONS}|--rate 0.1|--yield 0.1"
    "|--spot 90|--exog exog.csv",
    "allocate prices.csv -c A -c B -c C --window 100": "--objective variance"
    "|--objective risk-parity|--objective utility|--risk-aversion 9|--level 0.9|--min-weight 0.3"
    "|--max-weight 0.4|--expected-returns A=0,B=0.3,C=0.1|--current A=1,C=5|--cost 30"
    "|--bounds A=0:0.01|--rebalance 50|--window 90",
    "allocate prices.csv rates.csv --current book.csv --exclude-unpriced": BOOK_OPTIONS,
    "score hmm.json": f"{SCORE_OPTIONS}|--walk-forward|--close-only",
    "score hmm.json bars.csv --walk-forward --window 150": f"{SCORE_OPTIONS}|--close-only",
    "score gmm.json": f"{SCORE_OPTIONS}|--walk-forward --window 150|--close-only",
    "sample hmm.json": f"{PATH_OPTIONS}|--paths 5|{SERIES_OPTIONS}|--strict|--outliers drop",
    "sample forecast.json --paths 5": f"{PATH_OPTIONS}|{SERIES_OPTIONS}|{FORMAT_OPTIONS}",
}
OPTIONS = {command: f"{options}|{TABLE_OPTIONS}" for command, options in SERIES_COMMANDS.items()}
# The paths of a fitted gmm depend only on the last row, so dropping earlier rows has no effect.
OPTIONS["sample gmm.json --paths 5 --horizon 2"] = (
    f"{PATH_OPTIONS}|{SERIES_OPTIONS}|{FORMAT_OPTIONS}|--until 2011-01-20|--sheet 2"
)
OPTIONS["implied chain.csv -k 2"] = (
    "--expiry 2019-02-15|--above 50|--below -10%|-k 1|--root X|--date 2019-01-04|--spot 48"
    "|--rate 0.1|--forward 47.2|--exercise american|--prices history.csv|-c Other|--where W=1"
    f"|--outliers drop|--plot out.png|--sheet 2|{FORMAT_OPTIONS}"
)
PAIRS = [
    (command, *pair)
    for command, options in OPTIONS.items()
    for pair in permutations(options.split("|"), 2)
    if pair[1].split()[0] not in pair[0].split()
    and pair[0] not in f"{FORMAT_OPTIONS}|--sheet 2".split("|")
]
PAIR_COUNT = int(os.environ.get("MIXFIT_STRESS_SEEDS", 150))
if PAIR_COUNT < FULL_RUN_SEED_COUNT:
    PAIRS = random.Random(0).sample(PAIRS, PAIR_COUNT)
MODEL_COMMANDS = {
    "gmm.json": "gmm bars.csv -k 2 --transform log-return",
    "hmm.json": "hmm bars.csv -k 2 --family normal --transform log-return",
    "forecast.json": "forecast bars.csv",
}
# The first option makes the second redundant, and CSV or a default leaves no record of it.
REDUNDANT_PAIRS = {
    ("--date-column none", "--gaps keep"),
    ("--last 200", "--since 2010-02-01"),
    ("--resample 2d", "--last 200"),
    ("--by W", "--last 200"),
    ("--where W=1", "--last 200"),
    ("--transform diff", "--validation random"),
}


def simulate_bars():
    """Return bars whose volatility changes every 40 days, with a gap near their end."""
    rng = np.random.default_rng(0)
    volatilities = np.where(np.arange(399) // 40 % 2, 0.02, 0.008)
    close = build_prices(rng.normal(0, volatilities))
    width = 1 + close.pct_change().abs().fillna(0) + rng.uniform(0.001, 0.005, len(close))
    bars = pd.DataFrame({"High": close * width, "Low": close / width, "Close": close})
    bars = bars.assign(B=close * width**2, W=1 + np.arange(len(bars)) // 50 % 2)
    return bars.drop(bars.index[[*range(220, 235), *range(380, 395)]])


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inputs")
    prices = simulate_market(300, 3)
    prices.assign(W=1 + np.arange(301) % 5).to_csv(directory / "prices.csv")
    other_prices = simulate_market(300, 1, seed=4)
    other_prices.to_csv(directory / "exog.csv")
    (other_prices / 100).rename(columns={"A": "EURUSD"}).to_csv(directory / "rates.csv")
    simulate_bars().to_csv(directory / "bars.csv")
    (directory / "book.csv").write_text(
        "Symbol,Currency,Quantity,Value,Other\nA,USD,3,100,7\nB,USD,-1,-200,9\nZ,USD,1,50,1\n"
    )
    chain = pd.read_csv(ROOT / "sample_data/chain.csv", skiprows=1)
    chain[chain["expiry"] < "2019-05"].to_csv(directory / "chain.csv", index=False)
    history = (46.92 * prices / prices.iloc[-1]).rename(columns={"A": "Close"})
    history.index = pd.bdate_range(end="2019-01-03", periods=len(history), name="Date")
    history.iloc[250] *= 10  # a bad print for --outliers
    history.assign(W=1 + (np.arange(301) < 50)).to_csv(directory / "history.csv")
    return directory


def run_and_collect_outputs(run, command):
    """Return the result of `command`, and its exit code, output and figure for comparison."""
    result = run(*shlex.split(command), code=None)
    is_csv = command.startswith(("score", "sample"))
    figure_path = Path("out.png")
    figure = figure_path.read_bytes() if figure_path.exists() else None
    figure_path.unlink(missing_ok=True)
    return result, (result.code, result.stdout if is_csv else result.documents, figure)


@pytest.mark.parametrize(("command", "first", "second"), PAIRS)
def test_second_option_takes_effect_or_is_refused(
    run, monkeypatch, input_directory, command, first, second
):
    monkeypatch.chdir(input_directory)
    for name, model_command in MODEL_COMMANDS.items():
        if name in command and not Path(name).exists():
            run(*model_command.split(), "-q", "-o", name)
    input_paths = set(Path().iterdir())
    combined, combined_outputs = run_and_collect_outputs(run, f"{command} {first} {second}")
    if combined.code in (1, 2):
        assert "Error: " in combined.stderr
    elif second == "--max-iter 1" and "--rolling" not in first:  # one step may be enough anyway
        assert combined.document["fit"]["iterations"] == 1
    else:
        assert combined.code == 0 or "--max-var" in f"{first} {second}"
        _, baseline_outputs = run_and_collect_outputs(run, f"{command} {first}")
        assert combined_outputs != baseline_outputs or (first, second) in REDUNDANT_PAIRS
    assert set(Path().iterdir()) == input_paths


@pytest.mark.parametrize("command", ["implied chain.csv", "describe bars.csv --date-column none"])
def test_date_format_is_refused_when_it_parses_no_date(run, monkeypatch, input_directory, command):
    monkeypatch.chdir(input_directory)
    result = run(*command.split(), "--date-format", "%d/%m/%Y", code=None)
    assert result.code in (1, 2)
    assert "--date-format" in result.stderr
