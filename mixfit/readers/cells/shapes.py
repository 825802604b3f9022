"""Group text cells by shape: the text of a cell with every digit replaced by 9.

A million prices or dates have only a few shapes. A regular expression is matched once for each
shape, and NumPy then extracts the digits of all its cells from the same byte positions.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfit.arrays import IntArray

MAX_CELL_BYTES = 64  # a cell of this length may have been truncated, and is never parsed
CELL_DTYPE = f"S{MAX_CELL_BYTES}"

type TextCells = NDArray[np.bytes_]

_DIGITS_TO_NINE = str.maketrans("012345678", "999999999")


class ShapeGroup(NamedTuple):
    """The cells of a column that have one shape."""

    shape: str
    indices: slice | IntArray  # into the column
    characters: NDArray[np.uint8]  # (cells, bytes)

    def extract_bytes(self, match: re.Match[str], name: str) -> NDArray[np.uint8]:
        """Return the bytes of each cell at the group `name` of `match`, a match of the shape."""
        start, stop = (len(self.shape[:end].encode()) for end in match.span(name))
        return self.characters[:, start:stop]

    def extract_integers(self, match: re.Match[str], name: str, default: int = 0) -> IntArray:
        """Return each cell's integer at the group `name` of `match`, or [`default`] if absent."""
        if not match.groupdict().get(name):
            return np.array([default])
        integers = np.zeros(len(self.characters), np.int64)
        for digits in self.extract_bytes(match, name).T:
            integers *= 10
            integers += digits - np.uint8(ord("0"))
        return integers


def get_shape(text: str) -> str:
    """Return `text` with every digit replaced by 9."""
    return text.translate(_DIGITS_TO_NINE)


def encode_cells(texts: Iterable[str]) -> TextCells:
    """Return `texts` as the UTF-8 array that `parse_numbers` and `parse_dates` take."""
    return np.array([text.encode(errors="replace") for text in texts], dtype=CELL_DTYPE)


def group_by_shape(cells: TextCells) -> Iterator[ShapeGroup]:
    """Yield `cells` by shape, omitting those of MAX_CELL_BYTES."""
    if not cells.size:
        return
    width = max(int(np.strings.str_len(cells).max()), 1)
    characters = np.ascontiguousarray(cells, f"S{width}").view(np.uint8).reshape(-1, width)
    distance_to_nine = np.uint8(ord("9")) - characters  # wraps around for the bytes above "9"
    is_digit = distance_to_nine < 10
    shapes = (characters + distance_to_nine * is_digit).view(f"S{width}").ravel()
    for indices in _group_equal_values(shapes):
        shape = shapes[indices][0]
        if len(shape) < MAX_CELL_BYTES:
            yield ShapeGroup(
                shape=shape.decode(errors="replace"),
                indices=indices,
                characters=characters[indices],
            )


def _group_equal_values(shapes: TextCells) -> Sequence[slice | IntArray]:
    if shapes[1:].tobytes() == shapes[:-1].tobytes():
        return [slice(None)]
    order = np.argsort(shapes, kind="stable")
    sorted_shapes = shapes[order]
    return np.split(order, np.flatnonzero(sorted_shapes[1:] != sorted_shapes[:-1]) + 1)
