"""Infer the decimal mark and the date format, once for a file."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.options.table import DECIMAL_MARKS, TableOptions
from mixfit.readers.cells.date_formats import infer_date_formats
from mixfit.readers.cells.dates import ISO_FORMAT
from mixfit.readers.cells.kinds import CellKind
from mixfit.readers.cells.numbers import find_ambiguous_number, infer_decimal_mark
from mixfit.readers.layout.head import InputColumn, TableLayout
from mixfit.readers.locator import SourceLocator

_DECIMAL_SAMPLE_CELLS = 3_000
_DECIMAL_SAMPLE_COLUMNS = 100
_MIN_DISTINCT_32NDS = 16

# By column index, cells below the head that contradict the first inference.
type ExtraSamples = Mapping[int, Sequence[str]]


class Dialect(NamedTuple):
    """How a file writes numbers and dates."""

    decimal: str
    date_format: str | None
    ambiguous_number: str | None = None  # a cell that the other decimal mark also parses
    alternative_format: str | None = None  # also parses the head, with day and month swapped


def infer_dialect(
    layout: TableLayout,
    number_columns: Sequence[InputColumn],
    date_column: InputColumn | None,
    options: TableOptions,
    extra_samples: ExtraSamples,
    locator: SourceLocator,
) -> Dialect:
    """Infer what `options` leave open, from the head of the columns and from `extra_samples`."""
    for column in number_columns:
        _check_not_32nds(column, locator)
    if options.decimal is None:
        dialect = _infer_number_dialect(layout, number_columns, extra_samples)
    elif options.decimal in DECIMAL_MARKS:
        dialect = Dialect(decimal=options.decimal, date_format=None)
    else:
        raise MixfitError(
            f"`--decimal` must be '.' or ',', not {options.decimal!r}.", parameter="decimal"
        )
    if date_column is None:
        return dialect
    if options.date_format is not None:
        return dialect._replace(date_format=options.date_format)

    filled_cells = [*filter(None, date_column.sample)]
    is_typed = date_column.kind is CellKind.DATE and len(date_column.text_sample) < len(
        filled_cells
    )
    head_cells = date_column.text_sample if is_typed else date_column.sample
    cells = [*head_cells, *extra_samples.get(date_column.index, ())]
    formats = iter(infer_date_formats(cells, dialect.decimal))
    if is_typed:  # only the cells that are text need a format
        return dialect._replace(date_format=next(formats, ISO_FORMAT))
    date_format = next(formats, None)
    if date_format is None:
        raise locator.make_error(
            f"cannot read {next(iter(filled_cells), '')!r} in {date_column.label!r} as a date. "
            "Pass `--date-format`, such as '%d/%m/%Y', or `--date-column none` to take the rows "
            "in file order.",
            parameter="date_format",
        )
    return dialect._replace(date_format=date_format, alternative_format=next(formats, None))


def check_decimal_ambiguity(
    dialect: Dialect, layout: TableLayout, locator: SourceLocator
) -> list[ResultWarning]:
    """Raise if both decimal marks are equally likely for `dialect`; warn if one is more likely."""
    cell = dialect.ambiguous_number
    if cell is None:
        return []
    mark = "," if "," in cell else "."
    problem = f"Nothing in the file shows whether {mark!r} in {cell!r} marks decimals or thousands"
    if mark == ".":
        is_undecidable = layout.delimiter == ";" or (dialect.date_format or "").startswith("%d.")
    else:
        is_single_column = len(layout.columns) == 1
        is_undecidable = layout.delimiter != "," and (is_single_column or layout.delimiter != ";")
    if is_undecidable:
        raise locator.make_error(
            f"{problem}. Pass `--decimal '.'` or `--decimal ','`.", parameter="decimal"
        )
    meaning = "decimals" if mark == dialect.decimal else "thousands"
    other_mark = "," if dialect.decimal == "." else "."
    remedy = f"it was taken for {meaning}. If that is wrong, pass `--decimal {other_mark!r}`"
    return [ResultWarning(WarningCode.AMBIGUOUS_NUMBERS, f"{problem}; {remedy}.")]


def _check_not_32nds(column: InputColumn, locator: SourceLocator) -> None:
    """Reject bond prices such as 97'255, which resemble thousands but never reach 97'320."""
    cells = [cell for cell in column.sample if "'" in cell]
    whole_parts = {cell[:-4] for cell in cells}
    is_varied = len(whole_parts) > 1 and len({*cells}) >= _MIN_DISTINCT_32NDS
    if is_varied and all(re.fullmatch(r"\d+'([0-2]\d|3[01])\d", cell) for cell in cells):
        raise locator.make_error(
            f"prices such as {cells[0]!r} in {column.label!r} are in 32nds, which "
            "mixfit does not read. Export them as decimals."
        )


def _infer_number_dialect(
    layout: TableLayout, number_columns: Sequence[InputColumn], extra_samples: ExtraSamples
) -> Dialect:
    cells = [
        cell
        for column in number_columns
        for cell in (*extra_samples.get(column.index, ()), *column.text_sample)
    ]
    cells = cells[:: len(cells) // _DECIMAL_SAMPLE_CELLS + 1]
    if layout.delimiter == "," and not layout.is_quoted:
        # Decimal commas would have needed quotes, so a single quoted cell is no evidence.
        point_cells = [cell for cell in cells if "," not in cell and "." in cell]
        if 2 * len(point_cells) > len(cells) and infer_decimal_mark(point_cells) != ",":
            return Dialect(decimal=".", date_format=None)
    all_numeric_cells = (
        cell
        for column in layout.columns[:_DECIMAL_SAMPLE_COLUMNS]
        if column.kind is CellKind.NUMBER
        for cell in column.text_sample
    )
    if mark := infer_decimal_mark(cells) or infer_decimal_mark(all_numeric_cells):
        return Dialect(decimal=mark, date_format=None)
    ambiguous_number = find_ambiguous_number(cells)
    is_comma = layout.delimiter == ";" and "," in (ambiguous_number or "")
    return Dialect(
        decimal="," if is_comma else ".", date_format=None, ambiguous_number=ambiguous_number
    )
