"""The gmm command against typical scripts in Python and R, as whole processes."""

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import peers
from benchmarks.measure import (
    MIXFIT_COMMAND,
    Command,
    TableRows,
    format_speedup,
    measure_processes,
    print_table,
)
from benchmarks.real_data import get_small_table_path
from benchmarks.simulated import write_bars

LARGE_ROW_COUNT = 5_000_000
SKLEARN_SCRIPT = """
import json, sys
import numpy as np, pandas as pd
from sklearn.mixture import GaussianMixture
x = pd.read_csv(sys.argv[1], parse_dates=["Date"]).sort_values("Date")[["Close"]].dropna().values
model = GaussianMixture(3, random_state=0).fit(x)
print(json.dumps([a.ravel().tolist() for a in (model.weights_, model.means_, model.covariances_)]))
if sys.argv[2:]:
    import matplotlib.pyplot as plt
    grid = np.linspace(x.min(), x.max(), 500)
    plt.hist(x, bins=60, density=True)
    plt.plot(grid, np.exp(model.score_samples(grid[:, None])))
    plt.savefig(sys.argv[2], dpi=130)
"""
MCLUST_SCRIPT = """
suppressMessages(library(mclust))
print(Mclust(read.csv(commandArgs(TRUE)[1])$Close, 3, "V", verbose = FALSE)$parameters$mean)
"""


class ProcessCase(NamedTuple):
    name: str
    gmm_arguments: Command
    peer_command: Command
    goal: str = ""
    run_count: int = 7


def list_cases(directory: Path) -> list[ProcessCase]:
    small_path = get_small_table_path()
    large_path = write_bars(directory / "large.csv", LARGE_ROW_COUNT)
    figure_path = directory / "fit.png"
    script = (sys.executable, "-c", SKLEARN_SCRIPT)
    cases = [
        ProcessCase(small_path.name, [small_path], [*script, small_path], goal="3x"),
        ProcessCase(
            "With a PNG",
            [small_path, "--plot", figure_path],
            [*script, small_path, figure_path],
            goal="2x",
        ),
        ProcessCase(
            f"{LARGE_ROW_COUNT:,} rows",
            [large_path],
            [*script, large_path],
            goal="6x, 400 MB",
            run_count=2,
        ),
    ]
    if peers.check_mclust_installed():
        r_command: Command = ["Rscript", "-e", MCLUST_SCRIPT, small_path]
        cases.append(ProcessCase(f"{small_path.name}, against R", [small_path], r_command))
    return cases


def measure_cases(cases: list[ProcessCase], quick: bool) -> TableRows:
    for case in cases:
        run_count = 1 + case.run_count // 3 if quick else case.run_count
        command = [*MIXFIT_COMMAND, "gmm", *case.gmm_arguments]
        actual, peer = measure_processes(command, case.peer_command, run_count=run_count)
        yield [case.name, actual, peer, format_speedup(actual, peer), case.goal]


def main(quick: bool = False) -> None:
    with tempfile.TemporaryDirectory() as directory:
        headers = ["Table", "mixfit gmm", "Script", "Speedup", "Goal"]
        rows = measure_cases(list_cases(Path(directory)), quick)
        print_table("The command against a pandas and scikit-learn script", headers, rows)
