"""Parse the numeric columns of position tables under one decimal mark."""

from collections.abc import Sequence

from mixfit.readers.cells.numbers import find_ambiguous_number, infer_decimal_mark, parse_numbers
from mixfit.readers.cells.shapes import encode_cells
from mixfit.readers.locator import SourceLocator
from mixfit.readers.positions.sections import TableSection

MAX_MAGNITUDE = 1e25  # keeps the products of quantities, prices and multipliers finite


def infer_file_decimal_mark(
    sections: Sequence[TableSection],
    amount_cells: Sequence[str],
    delimiter: str | None,
    locator: SourceLocator,
) -> str:
    """Return the decimal mark of `amount_cells`, or else of all the cells of `sections`."""
    if mark := infer_decimal_mark(amount_cells):
        return mark
    cells = (cell for section in sections for row in section.rows for cell in row.cells)
    if mark := infer_decimal_mark(cells):
        return mark
    if delimiter == ";" and (number := find_ambiguous_number(amount_cells)):
        raise locator.make_error(
            f"the mark in {number!r} may be a decimal mark or a thousands separator. Write one "
            "amount with two decimals, or omit the separators."
        )
    return "."


def parse_column(texts: Sequence[str], decimal: str) -> list[float | None]:
    """Return the number in each of `texts`, or None if it is invalid or out of range."""
    values = parse_numbers(encode_cells(texts), decimal).values.tolist()
    return [
        value if value == 0 or 1 / MAX_MAGNITUDE < abs(value) < MAX_MAGNITUDE else None
        for value in values
    ]
