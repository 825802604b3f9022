"""Read the columns of a Parquet file."""

import ast
import json
from collections.abc import Sequence
from typing import IO, Any, override

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
lazy import pandas as pd
lazy import pyarrow.compute as pc

from mixfit.arrays import DateArray
from mixfit.readers.cells.arrow_arrays import convert_primitive_array
from mixfit.readers.cells.dates import NAT_TICKS
from mixfit.readers.cells.typed import TypedColumn, make_zoned_column
from mixfit.readers.files.typed_table import TypedTable, translate_library_errors
from mixfit.readers.size_limits import MAX_ROWS, check_row_count


class ParquetTable(TypedTable):
    """The columns that are not nested. Each is read only when it is requested."""

    def __init__(self, file: IO[bytes], source_name: str) -> None:
        self._source_name = source_name
        with translate_library_errors(source_name):
            self._file = pq.ParquetFile(file)
            check_row_count(self._file.metadata.num_rows, MAX_ROWS, source_name)
            schema = self._file.schema_arrow
            self._fields = [field for field in schema if not pa.types.is_nested(field.type)]
            level_count = len((schema.pandas_metadata or {}).get("column_indexes", ()))
            self.headings = [_parse_headings(field.name, level_count) for field in self._fields]

    @override
    def read_rows(self, max_rows: int) -> Sequence[Sequence[Any]]:
        with translate_library_errors(self._source_name):
            names = [field.name for field in self._fields]
            batch = next(self._file.iter_batches(max_rows, columns=names), None)
            if batch is None:
                return []
            columns = map(convert_arrow_column, batch.columns, self._fields, strict=True)
            return [*zip(*(column.values for column in columns), strict=True)]

    @override
    def read_columns(self, indices: Sequence[int], header_row_count: int) -> dict[int, TypedColumn]:
        with translate_library_errors(self._source_name):
            fields = {index: self._fields[index] for index in indices}
            table = self._file.read([field.name for field in fields.values()])
            return {
                index: convert_arrow_column(table[field.name].combine_chunks(), field)
                for index, field in fields.items()
            }


def convert_arrow_column(array: pa.Array, field: pa.Field) -> TypedColumn:
    """Convert `array`, whose type and metadata are in `field`."""
    data_type = field.type
    if frequency := _get_period_frequency(field):
        ordinals = convert_primitive_array(array.cast(pa.int64()), "int64", NAT_TICKS)
        periods = pd.PeriodIndex.from_ordinals(ordinals, freq=frequency)
        return TypedColumn(periods.start_time.to_numpy("datetime64[us]"))
    if pa.types.is_timestamp(data_type) and data_type.tz:
        return make_zoned_column(_convert_times(pc.local_timestamp(array)), _convert_times(array))
    if pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        return TypedColumn(_convert_times(array))
    if pa.types.is_decimal(data_type) or pa.types.is_float32(data_type):
        array = array.cast(pa.string())  # through its digits, so that 1.252 stays 1.252
    elif not (pa.types.is_floating(data_type) or pa.types.is_integer(data_type)):
        return TypedColumn(np.fromiter(map(_convert_object, array.to_pylist()), object))
    if array.type != pa.float64():
        array = array.cast(pa.float64(), safe=False)
    return TypedColumn(convert_primitive_array(array, "float64", np.nan))


def _parse_headings(name: str, level_count: int) -> tuple[str, ...]:
    """Return `name`, followed by its parts if pandas wrote a MultiIndex label as a tuple."""
    if level_count > 1 and name.startswith("('"):
        return (name, *ast.literal_eval(name))
    return (name,)


def _get_period_frequency(field: pa.Field) -> str | None:
    # pyarrow knows pandas' extension type only after pandas has registered it.
    if getattr(field.type, "extension_name", "") == "pandas.period":
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return None


def _convert_times(array: pa.Array) -> DateArray:
    """Return the dates or timestamps of `array` in microseconds, and in UTC if it has a zone."""
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("us"))
    ticks = convert_primitive_array(array, "int64", NAT_TICKS)
    return ticks.view(f"datetime64[{array.type.unit}]").astype("datetime64[us]", copy=False)


def _convert_object(cell: object) -> object:
    if isinstance(cell, bytes):  # some writers store text without the string annotation
        return cell.decode(errors="replace")
    return "" if cell is None else cell
