"""Arrays, lists and pandas objects as an input table. A row's line number is its position."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy import pandas as pd

from mixfit.arrays import DateArray, FloatArray, IntArray
from mixfit.data.series import ColumnName, PriceColumns, RawSeries
from mixfit.errors import MixfitError, get_option_name
from mixfit.options.table import TableOptions
from mixfit.pipeline.request import Request
from mixfit.pipeline.tables import ReadOutcome
lazy from mixfit.data.date_range import filter_date_range, parse_date_range
lazy from mixfit.pipeline.origin import recover_file_rows
lazy from mixfit.readers.files.frames import convert_pandas_column
lazy from mixfit.readers.layout.names import rank_close_name
lazy from mixfit.readers.read import HIGH_LOW_VOLUME_FIELDS, SeriesSplitOptions, read_frame

LABEL = "the data"
_FILE_OPTIONS = ("delimiter", "encoding", "sheet")
# Only the table reader can apply these.
_READER_OPTIONS = ("where", "weights", "date_column", "date_format", "decimal")


def is_pandas_object(data: object) -> bool:
    """Return whether `data` is a Series or a DataFrame, without importing pandas."""
    return "pandas" in sys.modules and isinstance(data, pd.Series | pd.DataFrame)


@dataclass(frozen=True)
class MemoryTable:
    data: Any
    weights: Any = None  # one for each row of `data`
    path: None = None
    inherits_column: bool = False

    def read_series(
        self, selections: Sequence[TableOptions], request: Request
    ) -> list[ReadOutcome]:
        inputs = request.inputs
        for keyword in _FILE_OPTIONS:
            if keyword in inputs.overrides:
                message = f"`{get_option_name(keyword)}` applies to a file. Pass it to mixfit.read."
                raise MixfitError(message, parameter=keyword)
        needs_reader = bool(
            inputs.columns or inputs.by or inputs.overrides.keys() & _READER_OPTIONS
        )
        # A fit without a transform takes the values as they are, so none may be skipped.
        options = selections[0]
        allows_missing = not request.command.is_fit or _has_preparation(options)
        data = self.data
        if not is_pandas_object(data):
            values = _to_matrix(data)
            if not needs_reader and (not allows_missing or np.isfinite(values).all()):
                series_count = values.shape[1]
                names = ["value"] if series_count == 1 else list(map(str, range(series_count)))
                raw_series = _build_raw_series(values, names, options)
                return self._attach_weights(_select_period(raw_series), len(values))
            data = pd.DataFrame(values)
        frame = (
            data if data.ndim > 1 else data.to_frame("value" if data.name is None else data.name)
        )
        if is_pandas_object(self.weights) and not self.weights.index.equals(frame.index):
            message = "The weights have another index than the values. Reindex them first."
            raise MixfitError(message, parameter="weights")
        if not needs_reader:
            is_weighted = self.weights is not None
            recovered = recover_file_rows(data, frame, options, inputs.overrides, is_weighted)
            if converted := recovered or _convert_clean_frame(frame, options):
                return self._attach_weights(_select_period(converted), len(frame))
        outcomes = _read_with_table_reader(frame, selections, request, allows_missing)
        return self._attach_weights(outcomes, len(frame))

    def _attach_weights(self, outcomes: Sequence[ReadOutcome], row_count: int) -> list[ReadOutcome]:
        if self.weights is None:
            return list(outcomes)
        weights = _to_matrix(self.weights)
        if weights.shape != (row_count, 1):
            raise MixfitError(
                f"There are {row_count:,} values and {weights.size:,} weights. Pass one for each.",
                parameter="weights",
            )
        return [
            replace(outcome, rows=replace(outcome.rows, weights=weights[outcome.rows.lines, 0]))
            if isinstance(outcome, RawSeries)
            else outcome
            for outcome in outcomes
        ]


def _has_preparation(options: TableOptions) -> bool:
    return options.transform != "none" or bool(options.holds or options.resample)


def _to_matrix(data: Any) -> FloatArray:
    """Convert `data` to floats with shape (rows, series)."""
    try:
        if np.ma.is_masked(data) or np.iscomplexobj(values := np.asarray(data)):
            raise TypeError("they are masked or complex")
        values = values.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise MixfitError(f"The values must be numbers: {error}.") from None
    if values.ndim not in (1, 2):
        raise MixfitError(
            "The values must be one-dimensional, or rows of several series, and not of shape "
            f"{values.shape}."
        )
    if not values.size:
        raise MixfitError("There are no values.")
    return values.reshape(len(values), -1)


def _build_raw_series(
    values: FloatArray,
    names: Sequence[str],
    options: TableOptions,
    dates: DateArray | None = None,
    utc_offsets: IntArray | None = None,
) -> list[RawSeries]:
    row_count = len(values)
    positions = np.arange(row_count)
    return [
        RawSeries(
            rows=PriceColumns(
                np.ascontiguousarray(column), dates, positions, utc_offsets=utc_offsets
            ),
            settings=options.replace_fields(column=name),
            column=ColumnName(name, name),
            label=LABEL,
            name=name if len(names) > 1 else None,
            total_row_count=row_count,
            usable_row_count=row_count,
            location_noun="row",
        )
        for name, column in zip(names, values.T, strict=True)
    ]


def _convert_clean_frame(frame: pd.DataFrame, options: TableOptions) -> list[RawSeries] | None:
    """Convert finite numeric columns in time order, or return None if the reader is needed."""
    index = frame.index
    names = list(map(str, frame.columns))
    has_bar_columns = len(names) > 1 and any(rank_close_name(name) is not None for name in names)
    if has_bar_columns or any(dtype.kind not in "iuf" for dtype in frame.dtypes):
        return None
    dates = None
    utc_offsets = None
    if isinstance(index, pd.DatetimeIndex) and index.is_monotonic_increasing and index.is_unique:
        dates, offsets = convert_pandas_column(index)
        utc_offsets = None if offsets is None else offsets.astype(np.int64)
    elif index.dtype.kind not in "iuf" or index.name is not None:
        return None
    values = frame.to_numpy(float, na_value=np.nan)
    if not (values.size and np.isfinite(values).all()):
        return None
    return _build_raw_series(values, names, options, dates, utc_offsets)


def _read_with_table_reader(
    frame: pd.DataFrame, selections: Sequence[TableOptions], request: Request, allows_missing: bool
) -> list[ReadOutcome]:
    inputs = request.inputs
    # Every column is a series, unless the columns are the open, high, low and close of one asset.
    takes_all_columns = frame.shape[1] > 1 and not (inputs.columns or inputs.by)
    split = SeriesSplitOptions(inputs.by, takes_all_columns, not inputs.all_columns)
    outcomes = read_frame(frame, selections, split, HIGH_LOW_VOLUME_FIELDS)
    has_skipped_rows = any(
        isinstance(item, RawSeries) and item.skipped_row_count for item in outcomes
    )
    if has_skipped_rows and not allows_missing:
        raise MixfitError(
            "The values include NaN or infinity. Remove those first, as with dropna()."
        )
    return outcomes


def _select_period(raw_series: Sequence[RawSeries]) -> list[RawSeries]:
    """Apply `since` and `until`, as the table reader does for a file."""
    selected = []
    for raw in raw_series:
        options = raw.settings
        if options.since is not None or options.until is not None:
            if raw.rows.dates is None:
                message = "`--since` and `--until` need an index of dates. Or use `--last`."
                raise MixfitError(message, parameter="since")
            period = parse_date_range(options.since, options.until)
            indices = filter_date_range(raw.rows.dates, np.arange(raw.rows.row_count), period)
            if not indices.size:
                raise MixfitError("`--since` and `--until` leave no rows.", parameter="since")
            raw = replace(raw, rows=raw.rows.take_rows(indices))
        selected.append(raw)
    return selected
