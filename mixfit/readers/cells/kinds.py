"""Classify cells by their content."""

import re
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum, auto
from functools import lru_cache

from mixfit.readers.cells.date_formats import find_formats_for_shape
from mixfit.readers.cells.numbers import find_valid_decimal_marks, is_missing_marker
from mixfit.readers.cells.shapes import MAX_CELL_BYTES, get_shape


class CellKind(IntEnum):
    EMPTY = auto()  # or a missing-value marker
    NUMBER = auto()
    DATE = auto()
    TIME = auto()
    TEXT = auto()


def classify_cell(cell: str) -> CellKind:
    """Return the kind of content in `cell`."""
    return CellKind.TEXT if len(cell) >= MAX_CELL_BYTES else _classify_shape(get_shape(cell))


def find_modal_kind(kinds: Iterable[CellKind]) -> CellKind:
    """Return the most frequent of `kinds` other than EMPTY, or EMPTY if there is none."""
    counts = Counter(kinds)
    del counts[CellKind.EMPTY]
    return max(counts, key=counts.__getitem__, default=CellKind.EMPTY)


@lru_cache(maxsize=4096)
def _classify_shape(shape: str) -> CellKind:
    if is_missing_marker(shape):
        return CellKind.EMPTY
    if "9" not in shape or "\t" in shape:
        return CellKind.TEXT
    if find_valid_decimal_marks(shape):
        return CellKind.NUMBER
    if re.fullmatch(r"99?:99.*", shape):
        return CellKind.TIME
    return CellKind.DATE if find_formats_for_shape(shape) else CellKind.TEXT
