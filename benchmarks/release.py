"""This checkout against another revision of mixfit, as whole processes: time and peak memory.

    python -m benchmarks.release REVISION    installs that git revision in a temporary environment
    python -m benchmarks.release PATH        uses an existing mixfit executable

`python -m benchmarks release` takes either from MIXFIT_RELEASE.
"""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import (
    MIXFIT_COMMAND,
    Command,
    TableRows,
    format_speedup,
    measure_process,
    measure_processes,
    print_table,
)
from benchmarks.real_data import get_small_table_path, load_held_out_returns
from benchmarks.simulated import write_bars, write_stacked_series

REPOSITORY = Path(__file__).parents[1]
LOG_RETURNS = ("--transform", "log-return")
MIN_ROW_COUNT = 1_500  # the default estimation window, and some rows to forecast
SUITES = ("io", "compute", "selection")


class Workload(NamedTuple):
    """`arguments` of mixfit. With `model_arguments`, each revision first fits its own model."""

    name: str
    arguments: Command
    goal: str = "1x"
    run_count: int = 3
    model_arguments: Command = ()


def install_revision(revision: str, directory: Path, python: str) -> Path:
    """Install git `revision` in a new environment under `directory`, and return its executable.

    The environment has only that revision's required dependencies. In particular it lacks pyarrow
    unless the revision needs it, because an installed pyarrow slows the import of pandas.
    """
    archive = subprocess.run(["git", "-C", REPOSITORY, "archive", revision], capture_output=True)
    if archive.returncode:
        raise SystemExit(
            f"{revision!r} is neither an executable nor a git revision: {archive.stderr.decode()}"
        )
    source_directory = directory / "source"
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as source:
        source.extractall(source_directory, filter="data")
    environment = directory / "environment"
    subprocess.run([python, "-m", "venv", environment], check=True)
    if subprocess.run([environment / "bin/pip", "install", "-q", source_directory]).returncode:
        raise SystemExit(
            f"Cannot install {revision} under {python}. Pass --python with an interpreter for "
            "which its dependencies have wheels, or the path of an installed executable."
        )
    return environment / "bin/mixfit"


def iter_io_workloads(directory: Path, scale: float) -> Iterator[Workload]:
    """Yield the workloads that start-up, reading and writing dominate."""
    yield Workload("`gmm`, 1,800 rows", ["gmm", get_small_table_path()], "1.7x", run_count=15)
    row_count = scale_row_count(5_000_000, scale)
    path = ensure_bars(directory, row_count)
    yield Workload(f"`gmm`, {row_count:,} rows", ["gmm", path], "2.5x, 400 MB")
    output = ("-o", directory / "output.csv")
    scored_count = scale_row_count(1_000_000, scale)
    fit: Command = ["gmm", ensure_bars(directory, scored_count), *LOG_RETURNS]
    yield Workload(
        f"`score`, {scored_count:,} rows", ["score", *output], "1.5x", model_arguments=fit
    )
    arguments: Command = ["sample", "-n", str(row_count), *output]
    yield Workload(f"`sample`, {row_count:,} draws", arguments, model_arguments=fit)


def iter_compute_workloads(directory: Path, scale: float) -> Iterator[Workload]:
    """Yield the workloads of many series, many windows or long series."""
    series_count = max(2, round(800 * scale))
    stacked = (write_stacked_series(directory / "many.csv", series_count, 2000), "--by", "Ticker")
    short_count = scale_row_count(4_000, scale)
    short_returns = (write_stacked_series(directory / "short.csv", 1, short_count), *LOG_RETURNS)
    rolling = ("--rolling", "1000", "--every", "3")
    long_count = scale_row_count(1_000_000, scale)
    long_path = ensure_bars(directory, long_count)
    arguments_by_name = {
        f"`gmm --by`, {series_count} series of 2,000": ("gmm", *stacked, *LOG_RETURNS),
        f"`forecast --by`, {series_count} series of 2,000": ("forecast", *stacked),
        f"`gmm {' '.join(rolling)}`, {short_count:,} rows": ("gmm", *short_returns, *rolling),
        f"`gmm`, {short_count:,} returns": ("gmm", *short_returns),
        f"`backtest`, {long_count:,} rows": ("backtest", long_path),
        f"`hmm --family normal`, {long_count:,} returns": (
            *("hmm", long_path, *LOG_RETURNS),
            *("--family", "normal"),
        ),
    }
    output = ("-q", "-o", directory / "output.json")
    for name, arguments in arguments_by_name.items():
        yield Workload(name, [*arguments, *output], run_count=2)
    row_count = scale_row_count(5_000_000, scale)
    for method in ("kmeans", "em", "gmm"):
        arguments = (method, ensure_bars(directory, row_count), *LOG_RETURNS, *output)
        yield Workload(f"`{method}`, {row_count:,} returns", arguments, "1x, 400 MB", run_count=2)


def iter_selection_workloads(directory: Path, scale: float) -> Iterator[Workload]:
    """Yield `-k auto` on the daily returns of held-out stocks."""
    return_count = scale_row_count(4_000, scale)
    for name, returns in islice(load_held_out_returns(return_count).items(), 3):
        path = directory / f"{name}.csv"
        path.write_text("\n".join(["value", *map(str, returns.tolist())]))
        for method, goal in (("gmm", "4x"), ("hmm", "3x")):
            arguments: Command = [method, path, "-k", "auto", "-q", "-o", directory / "output.json"]
            label = f"`{method} -k auto`, {return_count:,} returns of {name}"
            yield Workload(label, arguments, goal, run_count=1)


def scale_row_count(row_count: int, scale: float) -> int:
    return max(MIN_ROW_COUNT, round(row_count * scale))


def ensure_bars(directory: Path, row_count: int) -> Path:
    """Return a file of `row_count` minute bars in `directory`, writing it on first use."""
    path = directory / f"bars{row_count}.csv"
    return path if path.exists() else write_bars(path, row_count)


def measure_workloads(
    workloads: Iterable[Workload], executable: Path, directory: Path, run_count: int | None
) -> TableRows:
    for workload in workloads:
        commands = []
        programs: list[Command] = [MIXFIT_COMMAND, [executable]]
        for index, program in enumerate(programs):
            command = [*program, *workload.arguments]
            if workload.model_arguments:
                model_path = directory / f"model{index}.json"
                measure_process([*program, *workload.model_arguments, "-o", model_path])
                command.append(model_path)
            commands.append(command)
        actual, baseline = measure_processes(*commands, run_count=run_count or workload.run_count)
        yield [workload.name, actual, baseline, format_speedup(actual, baseline), workload.goal]


def compare_revisions(
    baseline: str,
    *,
    suite: str | None = None,
    scale: float = 1.0,
    run_count: int | None = None,
    python: str = sys.executable,
) -> None:
    """Print this checkout against `baseline`, an executable or a git revision."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        executable = Path(baseline).absolute()
        if not executable.is_file():
            executable = install_revision(baseline, directory, python)
        suites = {
            "io": ("Start-up, reading and writing", iter_io_workloads(directory, scale)),
            "compute": ("Many series and long series", iter_compute_workloads(directory, scale)),
            "selection": ("Automatic selection of k", iter_selection_workloads(directory, scale)),
        }
        headers = ["Workload", "This checkout", "Baseline", "Speedup", "Goal"]
        for name in [suite] if suite else SUITES:
            title, workloads = suites[name]
            rows = measure_workloads(workloads, executable, directory, run_count)
            print_table(f"{title}, against {baseline}", headers, rows)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("baseline", help="a git revision, or the path of a mixfit executable")
    parser.add_argument("--suite", choices=SUITES, help="run only this table")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply every size by this")
    parser.add_argument("--runs", dest="run_count", type=int, help="runs of each workload")
    parser.add_argument("--python", default=sys.executable, help="interpreter for the revision")
    return parser.parse_args()


def main() -> None:
    if baseline := os.environ.get("MIXFIT_RELEASE"):
        compare_revisions(baseline)
    else:
        print("\nMIXFIT_RELEASE names no revision or executable: skipping `release`.")


if __name__ == "__main__":
    compare_revisions(**vars(parse_arguments()))
