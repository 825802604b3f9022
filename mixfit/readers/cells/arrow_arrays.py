"""Arrow arrays to NumPy arrays, through their buffers.

pyarrow's own `to_numpy` imports pandas, which takes longer than reading most files.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mixfit.readers.cells.shapes import MAX_CELL_BYTES, TextCells


def convert_primitive_array(array: pa.Array, dtype: str, null_value: Any) -> NDArray[Any]:
    """Return the fixed-width `array` as `dtype`, with `null_value` for nulls.

    Without nulls, the result is a view of `array`.
    """
    validity, data = array.buffers()
    start = array.offset
    stop = start + len(array)
    values = np.frombuffer(data or b"", dtype, stop)[start:]
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), count=stop, bitorder="little")
    return np.where(is_valid[start:], values, null_value)


def convert_binary_array(array: pa.Array) -> TextCells:
    """Return the binary `array` as fixed-width cells, truncated to MAX_CELL_BYTES.

    A null becomes an empty cell.
    """
    _, offset_buffer, data_buffer = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[array.offset :][: len(array) + 1]
    data = np.frombuffer(data_buffer or b"", np.uint8)[: offsets[-1]]
    lengths = np.diff(offsets)
    width = min(int(lengths.max(initial=0)), MAX_CELL_BYTES)
    if not width:
        return np.zeros(len(array), "S1")
    if (lengths == width).all():
        return data[offsets[0] :].view(f"S{width}")

    # Copy `width` bytes from the start of each cell, then clear those of the following cells.
    padded_data = np.append(data, np.zeros(width, np.uint8))
    windows: TextCells = np.ndarray(data.size + 1, f"S{width}", padded_data, strides=(1,))
    cells: TextCells = windows[offsets[:-1]]
    characters = cells.view(np.uint8).reshape(-1, width)
    characters *= np.tri(width + 1, width, -1, np.uint8).take(lengths, axis=0, mode="clip")
    for index in np.flatnonzero(lengths >= MAX_CELL_BYTES):  # padding may be all that is too long
        cells[index] = data[offsets[index] : offsets[index + 1]].tobytes().strip(b" ")
    return cells
