"""Classify text among the rows: repeated headers, footers, and the start of another table."""

from collections.abc import Iterator

import numpy as np

from mixfit.errors import ResultWarning, WarningCode
from mixfit.readers.cells.kinds import CellKind, classify_cell
from mixfit.readers.cells.numbers import has_fraction
from mixfit.readers.cells.shapes import get_shape
from mixfit.readers.layout.head import TableLayout, TextRow
from mixfit.readers.layout.names import is_header_name, normalize_name
from mixfit.readers.locator import SourceLocator
from mixfit.readers.rows.block import ReadPlan
from mixfit.readers.rows.table import LineStatus, ParsedTable


def mark_headers_and_footers(
    table: ParsedTable, layout: TableLayout, plan: ReadPlan, locator: SourceLocator
) -> list[ResultWarning]:
    """Set `table.status` to NOT_DATA for headers and footers. Other text remains a bad row."""
    if not table.text_lines:
        return []
    status = table.status
    is_valid = status == LineStatus.VALID
    is_valid[[*table.text_lines]] = False
    last_valid_line = int(status.size - 1 - np.argmax(is_valid[::-1])) if is_valid.any() else 0
    # Concatenated files each have the same titles, header and footer.
    preamble_signatures = {_compute_signature(row) for row in layout.preamble}
    footer_signatures = {
        _compute_signature(row) for line, row in table.text_lines.items() if line > last_valid_line
    }

    for lines in _group_text_lines(table):
        rows = [table.text_lines[line] for line in lines]
        signatures = [*map(_compute_signature, rows)]
        start = lines[0]
        is_at_end = lines[-1] > last_valid_line
        follows_blank = (
            start > len(layout.preamble) + 1 and status[start - 1] == LineStatus.NOT_DATA
        )
        is_separated = follows_blank or (len(rows) > 1 and layout.filled_width > 1)
        is_new_text = any(
            signature not in preamble_signatures
            and (is_at_end or signature not in footer_signatures)
            for signature in signatures
        )
        if is_new_text and any(_is_header(row, layout, is_separated) for row in rows):
            following_count = np.count_nonzero(status[lines[-1] + 1 :] != LineStatus.NOT_DATA)
            if not is_at_end or following_count > np.count_nonzero(is_valid):
                raise locator.make_error(
                    "another table starts here, and several tables in one file are never merged. "
                    "Save the required one as a separate file.",
                    lines=[start],
                )
            if following_count:
                status[start:] = LineStatus.NOT_DATA
                message = f"Another table, from {locator.format_line(start)}, was not read."
                return [ResultWarning(WarningCode.OTHER_TABLE, message)]
        for line, row, signature in zip(lines, rows, signatures, strict=True):
            is_footer = signature in footer_signatures and not _is_damaged_row(
                row, layout, plan, follows_blank
            )
            if is_footer or signature in preamble_signatures:
                status[line] = LineStatus.NOT_DATA
    return []


def _group_text_lines(table: ParsedTable) -> Iterator[list[int]]:
    """Yield runs of `table.text_lines` that only blank lines separate."""
    run: list[int] = []
    for line in table.text_lines:
        if run and (table.status[run[-1] + 1 : line] != LineStatus.NOT_DATA).any():
            yield run
            run = []
        run.append(line)
    yield run


def _compute_signature(row: TextRow) -> tuple[str, ...]:
    """Return `row` without what differs between two downloads: digits, case and padding."""
    return tuple(get_shape(normalize_name(cell)) for cell in row if cell)


def _is_header(row: TextRow, layout: TableLayout, is_separated: bool) -> bool:
    if layout.header and _compute_signature(row) == _compute_signature(layout.header):
        return True
    cells = [cell for cell in row if cell]
    is_text = all(classify_cell(cell) is CellKind.TEXT and not has_fraction(cell) for cell in cells)
    if not is_text or len(row) < min(2, layout.filled_width):
        return False
    return any(map(is_header_name, row)) or (is_separated and len(cells) >= layout.filled_width)


def _is_damaged_row(row: TextRow, layout: TableLayout, plan: ReadPlan, follows_blank: bool) -> bool:
    """Return whether the trailing `row` may be damaged data, which is reported, unlike a footer."""
    is_full_width = len(row) >= layout.filled_width
    if is_full_width and CellKind.NUMBER in map(classify_cell, row):
        return True
    if plan.dates is None:
        return is_full_width and (not follows_blank or any(map(has_fraction, row)))
    return plan.dates.index < len(row) and row[plan.dates.index][:1].isdigit()
