"""Split the rows of a file into tables, each with its header and the titles above it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from mixfit.readers.cell_rows import CellRow
from mixfit.readers.cells.kinds import CellKind, classify_cell, find_modal_kind
from mixfit.readers.positions.headings import ColumnRole, PositionHeading, classify_heading

type SeriesLookup = Callable[[str], str | None]

MAX_TITLE_ROWS = 3
_INVISIBLE_CHARACTERS = re.compile("[\ufeff\u200b-\u200f]")


@dataclass
class TableSection:
    """One table of a file. `header` is None for rows that precede every header."""

    header: CellRow | None
    title: str = ""
    rows: list[CellRow] = field(default_factory=list)

    @cached_property
    def headings(self) -> list[PositionHeading]:
        texts = self.header.cells if self.header else []
        width = len(texts) or max(len(row.cells) for row in self.rows)
        return [classify_heading(get_cell(texts, index)) for index in range(width)]

    @property
    def line_number(self) -> int:
        return (self.header or self.rows[0]).line_number

    @cached_property
    def label(self) -> str:
        """The name of the table, in a statement that repeats it in the first cell of each row."""
        if self.header and self.header.cells[0] == self.rows[0].cells[0]:
            return self.header.cells[0]
        return ""

    @cached_property
    def kinds(self) -> list[CellKind]:
        """The most frequent kind of content in each column."""
        full_rows = [row for row in self.rows if has_number(row)] or self.rows
        return [
            find_modal_kind(classify_cell(get_cell(row.cells, index)) for row in full_rows)
            for index in range(len(self.headings))
        ]

    def get_column(self, index: int | None) -> list[str]:
        """Return the cells of the column `index`, which are empty if it is None."""
        return [get_cell(row.cells, index) for row in self.rows]

    def find_columns(self, *roles: ColumnRole) -> list[int]:
        """Return the indices of the columns that have one of `roles`, the preferred first."""
        indices = [index for index, heading in enumerate(self.headings) if heading.role in roles]
        return sorted(indices, key=lambda index: self.headings[index].rank)


def get_cell(cells: Sequence[str], index: int | None) -> str:
    """Return `cells[index]`, or an empty cell if there is none."""
    return cells[index] if index is not None and index < len(cells) else ""


def has_number(row: CellRow) -> bool:
    return any(classify_cell(cell) is CellKind.NUMBER for cell in row.cells)


def split_sections(rows: Sequence[CellRow], find_series: SeriesLookup) -> list[TableSection]:
    """Return the tables among `rows` that have at least one row."""
    rows = [row._replace(cells=[*map(_clean_cell, row.cells)]) for row in rows]
    sections = [TableSection(header=None)]
    for index, row in enumerate(rows):
        current = sections[-1]
        previous_row = rows[index - 1] if index else None
        if _is_header(row, previous_row, current, find_series):
            title = _take_title(current, rows[max(index - MAX_TITLE_ROWS, 0) : index], find_series)
            sections.append(TableSection(header=row, title=title))
        else:
            current.rows.append(row)
    return [section for section in sections if section.rows]


def _clean_cell(cell: str) -> str:
    """Remove invisible characters, and the formula ="0700" that protects a leading zero."""
    if cell.startswith('="') and cell.endswith('"'):
        cell = cell[2:-1]
    return cell if cell.isascii() else _INVISIBLE_CHARACTERS.sub("", cell).strip()


def _is_header(
    row: CellRow, previous_row: CellRow | None, section: TableSection, find_series: SeriesLookup
) -> bool:
    kinds = [classify_cell(cell) for cell in row.cells]
    texts = [cell for cell, kind in zip(row.cells, kinds, strict=True) if kind is CellKind.TEXT]
    # pandas leaves the heading of the index empty.
    heading_count = len(texts) + (previous_row is None and not row.cells[0])
    if heading_count < 2 or CellKind.NUMBER in kinds or CellKind.DATE in kinds:
        return False
    unknown_texts = [text for text in texts if classify_heading(text).role is ColumnRole.UNKNOWN]
    if any(map(find_series, unknown_texts)):  # a position whose amount is missing or invalid
        return False
    if section.header is None and not any(map(has_number, section.rows[-1:])):
        return True
    known_count = len(texts) - len(unknown_texts)
    is_filled = 2 * len(texts) > len(row.cells) or all(row.cells[: len(texts)])
    if known_count >= 2 and 2 * known_count >= len(texts) and is_filled:
        return True
    # Unknown headings start a table only after a break, since they may be a row of text.
    assert previous_row is not None
    if section.header and section.rows and section.header.cells[0] == section.rows[0].cells[0]:
        return row.cells[0] != section.header.cells[0] or row.cells[1] == section.header.cells[1]
    follows_break = row.line_number > previous_row.line_number + 1 or _is_title(previous_row)
    return follows_break and len(texts) == sum(map(bool, row.cells)) and is_filled


def _is_title(row: CellRow) -> bool:
    return sum(map(bool, row.cells)) == 1


def _take_title(
    previous: TableSection, rows_above: Sequence[CellRow], find_series: SeriesLookup
) -> str:
    """Return the text of the titles among `rows_above`, and remove them from `previous`."""
    titles: list[str] = []
    for row in reversed(rows_above):
        if not previous.rows or has_number(row) or any(map(find_series, row.cells)):
            break
        titles.insert(0, " ".join(filter(None, previous.rows.pop().cells)))
    return " ".join(titles)
