"""The views of random draws and of price paths."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from mixfit.analysis.sampling import RandomSample
from mixfit.arrays import FloatArray
from mixfit.data.calendar import format_iso_date
from mixfit.report.blocks import TextBlock, View
from mixfit.report.formatting import format_count
from mixfit.report.views import common
lazy from mixfit.analysis.price_paths import PricePaths
lazy from mixfit.report.csv_rows import CsvBlock, CsvRows

_RESERVED_CSV_COLUMNS = r"date|series|log_density|percentile|regime|p[1-9][0-9]?"
_RESERVED_PATH_COLUMNS = ("series", "path", "step", "date")

type _Sample = RandomSample | PricePaths  # an alias keeps the import lazy


def iter_sample_columns(sample: _Sample) -> Iterator[CsvBlock]:
    """Yield the columns of each chunk of `sample`."""
    if not isinstance(sample, RandomSample):
        yield from _iter_path_columns(sample)
        return
    for values, states in sample:
        columns = build_value_columns(values, sample.series_names)
        if states is not None:
            columns["regime"] = states + 1
        yield columns


def build_value_columns(values: FloatArray, series_names: Sequence[str]) -> CsvBlock:
    """Return a column of `values` for each series, renamed if a fixed column has its name."""
    if not series_names:
        return {"value": values}
    return {
        f"value_{name}" if re.fullmatch(_RESERVED_CSV_COLUMNS, name) else name: series_values
        for name, series_values in zip(series_names, values.T, strict=True)
    }


def _iter_path_columns(paths: PricePaths) -> Iterator[CsvBlock]:
    column_names = _name_price_columns(paths)
    row_count = paths.horizon.row_count
    dates = paths.horizon.dates
    first_number = 1
    for prices in paths:
        path_count = len(prices)
        yield {
            "path": np.arange(first_number, first_number + path_count).repeat(row_count),
            "step": np.tile(np.arange(1, row_count + 1), path_count),
            "date": None if dates is None else np.tile(dates, path_count),
            **dict(zip(column_names, prices.reshape(-1, len(column_names)).T, strict=True)),
        }
        first_number += path_count


def _name_price_columns(paths: PricePaths) -> list[str]:
    if not paths.series_names:
        return ["pnl" if paths.is_book else "price"]
    column_names = []
    for name in paths.series_names:
        column_name = name
        while column_name in _RESERVED_PATH_COLUMNS or column_name in column_names:
            column_name = f"price_{column_name}"
        column_names.append(column_name)
    return column_names


def _build_csv(results: Sequence[_Sample]) -> CsvRows:
    return partial(iter_sample_columns, results[0])


def _build_sample_blocks(results: Sequence[RandomSample]) -> list[TextBlock]:
    return common.format_warnings(results[-1].warnings)


def _build_path_blocks(results: Sequence[PricePaths]) -> Iterator[TextBlock]:
    (paths,) = results
    text = (
        f"sample: {format_count(paths.path_count, 'path')} of "
        f"{format_count(paths.horizon.row_count, 'step')}"
    )
    if (dates := paths.horizon.dates) is not None:
        text += f", {format_iso_date(dates[0])} to {format_iso_date(dates[-1])}"
    yield TextBlock(text, "title")
    if paths.default_start_price is not None:
        text = f"There is no last price, so the paths start from {paths.default_start_price:g}."
        yield TextBlock(text, "aside")
    if paths.horizon.dates is None:
        yield TextBlock("The dates are blank: the data has none, or cannot be read again.", "aside")
    yield from common.format_warnings(paths.warnings)


SAMPLE_VIEW = View(build_blocks=_build_sample_blocks, build_csv_rows=_build_csv)
PATHS_VIEW = View(build_blocks=_build_path_blocks, build_csv_rows=_build_csv)
