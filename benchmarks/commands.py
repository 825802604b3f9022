"""Every command on three table sizes. The baseline is a process that reads the table in pandas."""

import sys
import tempfile
from pathlib import Path

from benchmarks.implied_chains import simulate_surface
from benchmarks.measure import (
    MIXFIT_COMMAND,
    Command,
    TableRows,
    measure_process,
    measure_processes,
    print_table,
)
from benchmarks.simulated import (
    simulate_foreign_book,
    simulate_market,
    simulate_predictor,
    write_bars,
)
from mixfit.limits import DEFAULT_REFIT, MAX_JOINT_SERIES

RUN_COUNT_BY_ROW_COUNT = {2_000: 3, 200_000: 2, 5_000_000: 1}
SERIES_COUNTS = (8, 50, 500)
PANEL_ROW_COUNT = 2_000
DAILY_ROW_COUNTS = (2_000, 20_000)
MINUTES_PER_YEAR = 525_600
BASELINE_NAME = "`pandas.read_csv`"
PANEL_BASELINE_SCRIPT = "import sys, pandas; pandas.read_csv(sys.argv[1], parse_dates=[0])"
BASELINE_SCRIPT = """
import sys, pandas
pandas.read_csv(sys.argv[1], usecols=["Date", "Close"], parse_dates=["Date"])
"""


def build_series_commands(directory: Path, row_count: int) -> dict[str, Command]:
    """Write `row_count` minute bars to `directory`, and return commands on them in run order."""
    prices_path = write_bars(directory / f"{row_count}.csv", row_count)
    figure_path = directory / "figure.png"
    csv_path = directory / "output.csv"
    model_path = directory / f"gmm{row_count}.json"
    returns = (prices_path, "--transform", "log-return")
    frequency = ("--periods-per-year", str(MINUTES_PER_YEAR))  # the shortest table cannot show it
    # The backtest limits the refit count times the window, so longer tables refit less often.
    refit_interval = str(max(DEFAULT_REFIT, row_count // 2000))
    json_arguments = {
        **{
            name: (name, *returns) for name in ("kmeans", "em", "gmm", "hmm", "compare", "describe")
        },
        "forecast": ("forecast", prices_path),
        "backtest": ("backtest", prices_path, "--refit", refit_interval),
        "option": ("option", prices_path, "--strike", "1000", "--horizon", "20", *frequency),
    }
    arguments_by_name: dict[str, Command] = {
        name: (*arguments, "-o", directory / f"{name}{row_count}.json")
        for name, arguments in json_arguments.items()
    }
    arguments_by_name |= {
        "gmm --family t": ("gmm", *returns, "--family", "t"),
        "gmm --resample 10min": ("gmm", *returns, "--resample", "10min"),
        "gmm --plot": ("gmm", *returns, "--plot", figure_path),
        "forecast --touch": ("forecast", prices_path, "--horizon", "20", "--touch", "1000"),
        "forecast --report": ("forecast", prices_path, "--report", directory / "report.html"),
        "plot --kind report": ("plot", model_path, "--kind", "report", "-o", figure_path),
        "eval": ("eval", model_path),
        "score": ("score", model_path, "-o", csv_path),
        "sample -n ROWS": ("sample", model_path, "-n", str(row_count), "-o", csv_path),
    }
    baseline = (sys.executable, "-c", BASELINE_SCRIPT, prices_path)
    return {BASELINE_NAME: baseline} | _to_mixfit_commands(arguments_by_name)


def build_panel_commands(directory: Path, series_count: int) -> dict[str, Command]:
    """Write `series_count` series to `directory`, and return the commands that accept so many."""
    path = directory / f"panel{series_count}.csv"
    simulate_market(PANEL_ROW_COUNT, series_count).to_csv(path)
    positions = ",".join(f"T{index}={index + 1}" for index in range(series_count))
    book = (path, "--book", positions)
    foreign_path = directory / f"foreign{series_count}.csv"
    positions_path = directory / f"positions{series_count}.csv"
    foreign_prices, foreign_positions = simulate_foreign_book(PANEL_ROW_COUNT, series_count)
    foreign_prices.to_csv(foreign_path)
    foreign_positions.to_csv(positions_path, index=False)
    foreign_book = (foreign_path, "--book", positions_path, "--base-currency", "USD")
    scenarios = ("--replay", "1991-01-02:1991-03-01", "--shock", "T0=-10%")
    arguments_by_name: dict[str, Command] = {}
    if series_count <= MAX_JOINT_SERIES:
        returns = (path, "--all-columns", "--joint", "--transform", "log-return")
        arguments_by_name = {f"{name} --joint": (name, *returns) for name in ("gmm", "hmm")}
    arguments_by_name |= {
        "forecast --book": ("forecast", *book),
        "forecast --book --horizon 10": ("forecast", *book, "--horizon", "10"),
        "forecast --book --report": ("forecast", *book, "--report", path.with_suffix(".html")),
        "forecast --book FILE --base-currency": ("forecast", *foreign_book),
        "forecast --book --replay --shock": ("forecast", *book, *scenarios),
        "backtest --book": ("backtest", *book),
        "allocate": ("allocate", path, "--all-columns"),
    }
    baseline = (sys.executable, "-c", PANEL_BASELINE_SCRIPT, path)
    return {BASELINE_NAME: baseline} | _to_mixfit_commands(arguments_by_name)


def build_daily_commands(directory: Path, row_count: int) -> dict[str, Command]:
    """Write `row_count` daily closes and an option chain, and return commands in run order."""
    prices = simulate_market(row_count, 1)["T0"].rename("Close")
    prices_path = directory / "daily.csv"
    predictor_path = directory / "predictor.csv"
    chain_path = directory / "chain.csv"
    model_path = directory / "model.json"
    prices.to_csv(prices_path)
    simulate_predictor(prices.index).to_csv(predictor_path)
    simulate_surface(row_count // 500, 100).to_csv(chain_path, index=False)
    returns = (prices_path, "--transform", "log-return")
    csv_output = ("-o", directory / "output.csv")
    paths = ("--paths", str(row_count), "--horizon", "30")
    return _to_mixfit_commands(
        {
            "gmm --plot --band 200": (
                "gmm",
                *returns,
                "--plot",
                directory / "band.png",
                "--band",
                "200",
            ),
            "hmm -k 2": ("hmm", *returns, "-k", "2", "-o", model_path),
            "score --walk-forward": ("score", model_path, "--walk-forward", *csv_output),
            "backtest MODEL": ("backtest", model_path),
            "sample --paths ROWS --horizon 30": ("sample", model_path, *paths, *csv_output),
            "forecast --exog": ("forecast", prices_path, "--exog", predictor_path),
            "backtest --exog": ("backtest", prices_path, "--exog", predictor_path),
            "implied": ("implied", chain_path),
        }
    )


def measure_daily_commands(directory: Path) -> TableRows:
    columns = [
        {
            name: measure_process(command)
            for name, command in build_daily_commands(directory, count).items()
        }
        for count in DAILY_ROW_COUNTS
    ]
    for name in columns[0]:
        yield [name, *(column[name] for column in columns)]


def measure_series_commands(directory: Path) -> TableRows:
    command_sets = [build_series_commands(directory, count) for count in RUN_COUNT_BY_ROW_COUNT]
    for name in command_sets[0]:
        row: list[object] = [name]
        for commands, run_count in zip(command_sets, RUN_COUNT_BY_ROW_COUNT.values(), strict=True):
            row += measure_processes(commands[name], run_count=run_count)
        yield row


def measure_panel_commands(directory: Path) -> TableRows:
    command_sets = [build_panel_commands(directory, count) for count in SERIES_COUNTS]
    for name in command_sets[0]:
        measurements = (
            measure_process(commands[name]) if name in commands else "" for commands in command_sets
        )
        yield [name, *measurements]


def _to_mixfit_commands(arguments_by_name: dict[str, Command]) -> dict[str, Command]:
    return {
        f"`{name}`": (*MIXFIT_COMMAND, *arguments) for name, arguments in arguments_by_name.items()
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        headers = ["Command", *(f"{count:,} rows" for count in RUN_COUNT_BY_ROW_COUNT)]
        rows = measure_series_commands(Path(directory))
        print_table("Every command, on the log returns of minute bars", headers, rows)
        headers = ["Command", *(f"{count:,} rows" for count in DAILY_ROW_COUNTS)]
        rows = measure_daily_commands(Path(directory))
        print_table("Daily closes; a chain has an expiry for each 500 rows", headers, rows)
        headers = ["Command", *(f"{count} series" for count in SERIES_COUNTS)]
        rows = measure_panel_commands(Path(directory))
        print_table(f"Several series of {PANEL_ROW_COUNT:,} daily rows", headers, rows)
