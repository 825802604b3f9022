"""Convert the planned columns of a worksheet, a Parquet file or a DataFrame."""

from typing import Any, NamedTuple

import numpy as np

from mixfit.arrays import BoolArray
from mixfit.readers.cells.dates import add_times_of_day, infer_time_width
from mixfit.readers.cells.shapes import encode_cells
from mixfit.readers.cells.typed import (
    TypedColumn,
    convert_typed_dates,
    convert_typed_numbers,
    format_cell,
)
from mixfit.readers.files.typed_table import TypedTable
from mixfit.readers.layout.dialect import Dialect
from mixfit.readers.layout.head import TableLayout, TextRow
from mixfit.readers.rows.block import BlockLabels, ParsedBlock, ReadPlan


class _TypedLines(NamedTuple):
    table: TypedTable
    is_blank: BoolArray

    def get_fields(self, index: int) -> TextRow:
        fields = [*map(format_cell, self.table.get_line_cells(index))]
        return fields if any(fields) else []


def parse_typed_table(
    table: TypedTable, layout: TableLayout, plan: ReadPlan, dialect: Dialect
) -> ParsedBlock:
    """Return all of `table` as one block, whose indices are line numbers."""
    header_row_count = len(layout.preamble)
    indices = [*dict.fromkeys(column.index for column in plan.columns)]
    columns = {
        index: column.prepend_missing(header_row_count + 1)  # the preamble and a line 0
        for index, column in table.read_columns(indices, header_row_count).items()
    }
    numbers = {}
    texts = {}
    for index in (column.index for column in plan.numbers):
        numbers[index], texts[index] = convert_typed_numbers(columns[index], dialect.decimal)
    dates = None
    if plan.dates:
        index = plan.dates.index
        dates, texts[index] = convert_typed_dates(columns[index], dialect.date_format or "")
        if plan.times:
            times = _encode_labels(columns[plan.times.index])
            time_cells = encode_cells(times.texts)[times.codes]
            dates = add_times_of_day(dates, time_cells, infer_time_width(plan.times.sample))
    line_count = columns[indices[0]].values.size
    return ParsedBlock(
        lines=_TypedLines(table=table, is_blank=np.arange(line_count) <= header_row_count),
        is_ragged=np.zeros(line_count, bool),
        numbers=numbers,
        dates=dates,
        labels={column.index: _encode_labels(columns[column.index]) for column in plan.labels},
        texts=texts,
    )


def _encode_labels(column: TypedColumn) -> BlockLabels:
    values = column.values
    if values.dtype.kind == "f":  # each NaN would be a key of its own
        values = np.where(np.isnan(values), "", values.astype(object))
    code_by_value: dict[Any, int] = {}
    codes = [
        code_by_value.setdefault("" if value is None else value, len(code_by_value))
        for value in values.tolist()
    ]
    return BlockLabels(codes=np.array(codes, np.int32), texts=[*map(format_cell, code_by_value)])
