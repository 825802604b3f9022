"""Measurement of time and memory, and Markdown tables of the results."""

import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

type Command = Sequence[str | Path]
type TableRows = Iterator[list[object]]

MIXFIT_COMMAND = (sys.executable, "-m", "mixfit")
MAX_REPETITIONS = 30
TURN_COUNT = 5
TURN_SECONDS = 0.1
# The first would disable the bytecode cache, and the second could shadow another installation.
_EXCLUDED_ENVIRONMENT_VARIABLES = ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH")
# A child's peak memory starts from its parent's, so a small launcher process starts the command.
_LAUNCHER_SCRIPT = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print("\\n", time.perf_counter() - start, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Measurement(NamedTuple):
    """The elapsed time, peak memory and return value of one run."""

    seconds: float
    megabytes: float
    result: Any

    def __str__(self) -> str:
        return f"{format_duration(self.seconds)}, {self.megabytes:,.0f} MB"


def measure_call(
    function: Callable[[], Any], budget_seconds: float = 1.0, trace_memory: bool = False
) -> Measurement:
    """Return the fastest of as many calls of `function` as fit in `budget_seconds`.

    With `trace_memory`, one more call measures the peak allocation of Python and NumPy.
    """
    durations: list[float] = []
    while sum(durations) < budget_seconds and len(durations) < MAX_REPETITIONS:
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
    peak_bytes = 0
    if trace_memory:
        tracemalloc.start()
        function()
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return Measurement(seconds=min(durations), megabytes=peak_bytes / 1e6, result=result)


def measure_interleaved_calls(*functions: Callable[[], Any]) -> list[Measurement]:
    """Like `measure_call` for each of `functions`, in turns, so that load affects all equally."""
    rounds = [
        [measure_call(function, TURN_SECONDS) for function in functions] for _ in range(TURN_COUNT)
    ]
    return [min(measurements, key=_get_seconds) for measurements in zip(*rounds, strict=True)]


def measure_processes(*commands: Command, run_count: int = 1) -> list[Measurement]:
    """Return the fastest of `run_count` runs of each of `commands`.

    The runs are interleaved, so that background load affects all commands equally.
    """
    rounds = [[measure_process(command) for command in commands] for _ in range(run_count)]
    return [min(measurements, key=_get_seconds) for measurements in zip(*rounds, strict=True)]


def measure_process(command: Command) -> Measurement:
    """Run `command` once. The result is the words of its standard output."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in _EXCLUDED_ENVIRONMENT_VARIABLES
    }
    process = subprocess.run(
        [sys.executable, "-c", _LAUNCHER_SCRIPT, *command],
        capture_output=True,
        text=True,
        env=environment,
    )
    if process.returncode:
        raise SystemExit(f"{command} exited with code {process.returncode}:\n{process.stderr}")
    *output_words, seconds, max_rss = process.stdout.split()
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    megabytes = int(max_rss) * bytes_per_unit / 1e6
    return Measurement(seconds=float(seconds), megabytes=megabytes, result=output_words)


def map_in_parallel[Case, Result](
    function: Callable[[Case], Result], cases: Iterable[Case]
) -> list[Result]:
    """Apply `function` to `cases` in a process pool. Use it only for work that is not timed."""
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(partial(_call_single_threaded, function), cases))


@cache
def check_peer_installed(module_name: str) -> bool:
    """Return whether `module_name` can be imported. If not, print once that it is skipped."""
    if find_spec(module_name) is None:
        report_missing_peer(module_name)
        return False
    return True


def report_missing_peer(peer_name: str, skipped: str = "its comparisons") -> None:
    """Print that `peer_name` is not installed, and what is `skipped` as a result."""
    print(f"\n{peer_name} is not installed: skipping {skipped}.", flush=True)


def format_duration(seconds: float) -> str:
    """Format `seconds`, in milliseconds below 0.1 s."""
    return f"{1000 * seconds:.3g} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def format_speedup(measurement: Measurement, baseline: Measurement) -> str:
    """Format how many times faster `measurement` is than `baseline`."""
    speedup = baseline.seconds / measurement.seconds
    return f"{speedup:.0f}x" if speedup >= 9.95 else f"{speedup:#.2g}x"


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table. Each of `rows` is printed when it arrives, as some take minutes."""
    print(f"\n{title}\n\n| {' | '.join(headers)} |\n|---|{'--:|' * (len(headers) - 1)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def _get_seconds(measurement: Measurement) -> float:
    return measurement.seconds


def _call_single_threaded[Case, Result](function: Callable[[Case], Result], case: Case) -> Result:
    with threadpool_limits(1):
        return function(case)
