"""Time mixfit's reader against pandas.read_csv of the same two columns."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.measure import TableRows, format_duration, format_speedup, measure_call, print_table
from benchmarks.simulated import write_bars
from mixfit.options.table import TableOptions
from mixfit.readers.files.source import open_source
from mixfit.readers.read import read_raw_series

ROW_COUNT = 5_000_000
BUDGET_SECONDS = 6


def count_rows_with_pandas(path: Path) -> int:
    return len(pd.read_csv(path, usecols=["Date", "Close"], parse_dates=["Date"]))


def count_rows_with_mixfit(path: Path) -> int:
    with open_source(str(path)) as source:
        (series,) = read_raw_series(source, [TableOptions()])
    return series.rows.row_count


def measure_readers(directory: Path) -> TableRows:
    """Yield a table row for plain and for formatted prices, both written to `directory`."""
    plain_path = write_bars(directory / "plain.csv", ROW_COUNT)
    formatted_path = write_bars(directory / "formatted.csv", ROW_COUNT, '"${:,.2f}"'.format)
    # read_csv leaves $1,234.50 as text, so the plain file is the baseline for both.
    baseline = measure_call(partial(count_rows_with_pandas, plain_path), BUDGET_SECONDS)
    for name, path in (("Plain", plain_path), ("`$1,234.50`", formatted_path)):
        measurement = measure_call(partial(count_rows_with_mixfit, path), BUDGET_SECONDS)
        if measurement.result != ROW_COUNT:
            raise SystemExit(f"mixfit read {measurement.result} rows; expected {ROW_COUNT}.")
        yield [
            name,
            format_duration(measurement.seconds),
            format_duration(baseline.seconds),
            format_speedup(measurement, baseline),
        ]


def main() -> None:
    headers = ["Prices", "mixfit", "read_csv, plain", "Speedup"]
    with tempfile.TemporaryDirectory() as directory:
        print_table(f"Reading {ROW_COUNT:,} rows", headers, measure_readers(Path(directory)))
