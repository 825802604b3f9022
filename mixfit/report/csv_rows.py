"""Write columns of numbers and dates as CSV, in batches, with pyarrow."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple
lazy from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa
lazy import pyarrow.csv as arrow_csv

from mixfit.report.formatting import sanitize_line

type CsvBlock = dict[str, NDArray[Any] | None]  # rows by column name; None is a blank column
type CsvRows = Callable[[], Iterable[CsvBlock]]

_BATCH_ROWS = 16_384
_THREAD_COUNT = 2
_PREFETCHED_BATCHES = 8
_FORMULA_PREFIXES = ("=", "+", "-", "@")


class _CsvBatch(NamedTuple):
    row_prefix: bytes
    arrays: list[Any]  # of pyarrow


def encode_csv(tables: Sequence[tuple[str, CsvRows]], has_series_column: bool) -> Iterator[bytes]:
    """Yield one CSV file, in chunks, from the name and the blocks of each series in `tables`.

    If `has_series_column`, the first column is `series`. Floats have the shortest text that
    parses back exactly, and are `null` if they are not finite. Dates are in ISO 8601.
    """
    first_blocks = (next(iter(get_blocks())) for _, get_blocks in tables)
    column_names = list(dict.fromkeys(name for block in first_blocks for name in block))
    header = ["series", *column_names] if has_series_column else column_names
    yield ",".join(map(_format_text_cell, header)).encode() + b"\n"

    write_options = arrow_csv.WriteOptions(
        include_header=False, batch_size=_BATCH_ROWS, null_string="null", quoting_style="none"
    )

    def encode_batch(batch: _CsvBatch) -> bytes:
        sink = pa.BufferOutputStream()
        record_batch = pa.RecordBatch.from_arrays(batch.arrays, names=column_names)
        arrow_csv.write_csv(record_batch, sink, write_options)
        text: bytes = sink.getvalue().to_pybytes().replace(b" ", b"T")  # between date and time
        if batch.row_prefix:
            return batch.row_prefix + text[:-1].replace(b"\n", b"\n" + batch.row_prefix) + b"\n"
        return text

    batches = (
        _CsvBatch(
            row_prefix=f"{_format_text_cell(name)},".encode() if has_series_column else b"",
            arrays=arrays,
        )
        for name, get_blocks in tables
        for block in get_blocks()
        for arrays in _split_block([block.get(column_name) for column_name in column_names])
    )
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:  # pyarrow releases the GIL
        yield from pool.map(encode_batch, batches, buffersize=_PREFETCHED_BATCHES)


def _split_block(columns: Sequence[NDArray[Any] | None]) -> Iterator[list[pa.Array]]:
    """Yield `columns` as Arrow arrays of up to _BATCH_ROWS rows."""
    row_count = next(column.size for column in columns if column is not None)
    arrays = [
        _make_blank_array(row_count) if column is None else _convert_column(column)
        for column in columns
    ]
    for start in range(0, row_count, _BATCH_ROWS):
        yield [array.slice(start, _BATCH_ROWS) for array in arrays]


def _make_blank_array(row_count: int) -> pa.Array:
    offsets = pa.py_buffer(np.zeros(row_count + 1, np.int32))
    return pa.Array.from_buffers(pa.string(), row_count, [None, offsets, pa.py_buffer(b"")])


def _convert_column(column: NDArray[Any]) -> pa.Array:
    """Wrap `column` through its buffer, because `pyarrow.array` may import pandas."""
    validity = None
    if column.dtype.kind == "M":
        data_type, data = _convert_dates(column)
    else:
        data_type = pa.from_numpy_dtype(column.dtype)
        data = np.packbits(column, bitorder="little") if column.dtype.kind == "b" else column
        is_finite = np.isfinite(column)
        if not is_finite.all():
            validity = pa.py_buffer(np.packbits(is_finite, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(data_type, column.size, buffers)


def _convert_dates(dates: NDArray[np.datetime64]) -> tuple[pa.DataType, NDArray[Any]]:
    """Return `dates` in the coarsest exact unit, which determines how many digits are written."""
    days = dates.astype("datetime64[D]")
    if (days == dates).all():
        return pa.date32(), days.view(np.int64).astype(np.int32)
    for unit in ("s", "ms", "us"):
        rounded_dates = dates.astype(f"datetime64[{unit}]")
        if (rounded_dates == dates).all():
            break
    return pa.timestamp(unit), rounded_dates.view(np.int64)


def _format_text_cell(text: str) -> str:
    """Return `text` quoted as CSV requires, and escaped so that a spreadsheet cannot run it."""
    escape = "'" if text.startswith(_FORMULA_PREFIXES) else ""
    buffer = io.StringIO()
    csv.writer(buffer).writerow([escape + sanitize_line(text)])
    return buffer.getvalue().removesuffix("\r\n")
