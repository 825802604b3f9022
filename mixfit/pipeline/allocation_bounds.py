"""Load the file that `--bounds` names: a row of name, minimum and maximum for each series."""

import os
import re
from collections.abc import Mapping
from typing import Any

from mixfit.errors import MixfitError
from mixfit.options.allocation import WeightRange, parse_weight_range
from mixfit.readers.files.source import open_source
lazy from mixfit.readers.cell_rows import CellRow, read_cell_rows

_HEADING_PATTERNS = (r"(?i)(?<![a-z])(min|low|floor)", r"(?i)(?<![a-z])(max|up|high|cap)")


def load_bounds_option(
    keywords: Mapping[str, Any],
) -> tuple[dict[str, dict[str, WeightRange]], dict[str, str]]:
    """Return the `bounds` keyword and its path, each by keyword, if its value names a file."""
    value = keywords.get("bounds")
    is_path = isinstance(value, os.PathLike) or (
        isinstance(value, str) and ("=" not in value or os.path.exists(value))  # noqa: PTH110
    )
    if not is_path:
        return {}, {}
    path = os.fspath(keywords["bounds"])
    with open_source(path) as source:
        source.check_not_empty()
        return {"bounds": _parse_rows(read_cell_rows(source).rows, source.label)}, {"bounds": path}


def _parse_rows(rows: list[CellRow], label: str) -> dict[str, WeightRange]:
    bound_indices = _find_bound_columns(rows[0].cells) if rows else None
    if bound_indices is not None:
        rows = rows[1:]
    lower_index, upper_index = bound_indices or (1, 2)
    bounds: dict[str, WeightRange] = {}
    for line_number, cells in rows:
        # A comma within a cell is a decimal mark, since no bound reaches 1,000.
        texts = {index: cell.replace(",", ".") for index, cell in enumerate(cells)}
        try:
            if bound_indices is None and len(cells) != 3:
                raise ValueError("expected a name, a minimum and a maximum, or a header.")
            if not cells[0] or cells[0] in bounds:
                raise ValueError("expected the name of a series that no earlier row has.")
            bounds[cells[0]] = parse_weight_range((texts.get(lower_index), texts.get(upper_index)))
        except ValueError as error:
            raise MixfitError(
                f"{label}, line {line_number}: invalid bounds for {cells[0]!r}: {error}",
                parameter="bounds",
                line_numbers=[line_number],
            ) from None
    if not bounds:
        raise MixfitError(
            f"{label} holds no bounds: expected rows such as SPY,0,10%.", parameter="bounds"
        )
    return bounds


def _find_bound_columns(headings: list[str]) -> tuple[int, int] | None:
    """Return the indices of the minimum and the maximum, or -1; None if this is not a header."""
    lower_index, upper_index = (
        next(
            (index for index, text in enumerate(headings) if index and re.search(pattern, text)), -1
        )
        for pattern in _HEADING_PATTERNS
    )
    return None if lower_index == upper_index else (lower_index, upper_index)
