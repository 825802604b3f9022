"""A pandas DataFrame as a typed table."""

from collections.abc import Sequence
from typing import Any, override

import numpy as np
import pandas as pd
lazy import pyarrow as pa

from mixfit.readers.cells.typed import TypedColumn, make_zoned_column
from mixfit.readers.files.typed_table import TypedTable
lazy from mixfit.readers.files.parquet import convert_arrow_column


class DataFrameTable(TypedTable):
    """The index levels of `frame`, except unnamed numeric ones, followed by its columns."""

    headings: list[tuple[str, ...]]

    def __init__(self, frame: pd.DataFrame) -> None:
        levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
        levels = [
            level for level in levels if level.name is not None or level.dtype.kind not in "iuf"
        ]
        self._columns = [*levels, *(column for _, column in frame.items())]
        names = [*(level.name or "" for level in levels), *frame.columns]
        self.headings = [
            tuple(map(str, name if isinstance(name, tuple) else [name])) for name in names
        ]

    @override
    def read_rows(self, max_rows: int) -> Sequence[Sequence[Any]]:
        heads = (pd.Index(column.array[:max_rows]) for column in self._columns)
        return [*zip(*(convert_pandas_column(head).values for head in heads), strict=True)]

    @override
    def read_columns(self, indices: Sequence[int], header_row_count: int) -> dict[int, TypedColumn]:
        return {index: convert_pandas_column(pd.Index(self._columns[index])) for index in indices}


def convert_pandas_column(column: pd.Index[Any]) -> TypedColumn:
    """Convert `column`. Times with a zone become wall-clock times with their UTC offsets."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "M":
        array = pa.table({"column": column.array})["column"].combine_chunks()
        return convert_arrow_column(array, pa.field("", array.type))
    if isinstance(column, pd.PeriodIndex):
        column = column.start_time
    if isinstance(column, pd.DatetimeIndex):
        local_times = column.tz_localize(None).to_numpy("datetime64[us]")
        if column.tz is None:
            return TypedColumn(local_times)
        return make_zoned_column(local_times, column.tz_convert(None).to_numpy("datetime64[us]"))
    if column.dtype.kind in "iuf":
        return TypedColumn(column.to_numpy(float, na_value=np.nan))
    return TypedColumn(np.where(column.isna(), "", column.to_numpy(object)))
