"""Divide the lines of a chain into data rows under headers, and the titles around them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from mixfit.errors import MixfitError
from mixfit.readers.cell_rows import CellRow
from mixfit.readers.cells.kinds import CellKind, classify_cell
from mixfit.readers.cells.numbers import is_missing_marker
from mixfit.readers.chains.headings import CALL, PUT, SIDES_BY_WORD, ChainLayout, parse_header
from mixfit.readers.chains.symbols import parse_contract_symbol

HEADERLESS_HEADINGS = ("strike", "call_bid", "call_ask", "put_bid", "put_ask")
MAX_TITLE_CELLS = 3  # among the data rows; a row with more is an unreadable contract
MAX_TITLE_LENGTH = 400
MAX_OTHER_LINES = 20_000
STRIKE_PATTERN = re.compile(
    r"(?P<number>\W{0,3}[0-9][0-9.,' \u00a0\u202f]*?(?:[eE][-+]?\d+)?)"
    r"[ -]?(?P<side>[CP])?(?: ?[$€£])?"
)

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_PATTERN = re.compile(
    rf"\b(?:\d{{4}}-\d\d-\d\d|\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}})(?![0-9])",
    re.IGNORECASE,
)
_SPOT_PATTERN = re.compile(
    r"\b(?:last|spot|underlying)(?: price| value| last)?\s*[:=|]\s*(\$?\d[\d.,]*\d|\d)(?![\d:/-])",
    re.IGNORECASE,
)
_QUOTE_DATE_PATTERN = re.compile(r"\b(?:as o[fn]|download|quote|generated|export)", re.IGNORECASE)


class SectionTitle(NamedTuple):
    """What titles say about the rows below them."""

    expiry: str = ""
    days_to_expiry: float = math.nan
    side: str | None = None


class DataRow(NamedTuple):
    line_number: int
    cells: list[str]
    title: SectionTitle


@dataclass
class ChainSections:
    """The data rows by header, and the text of what the other lines state."""

    layouts: dict[tuple[str, ...], ChainLayout] = field(default_factory=dict)
    rows: dict[tuple[str, ...], list[DataRow]] = field(default_factory=dict)
    quote_date: str = ""
    spot: str = ""
    has_header: bool = True
    skipped_lines: list[int] = field(default_factory=list)


def split_sections(rows: Sequence[CellRow], label: str) -> ChainSections:
    """Classify each of `rows` as a header, a data row or a title. `label` names the table."""
    sections = ChainSections()
    header: tuple[str, ...] | None = None
    if rows and all(_is_headerless_row(row.cells) for row in rows[:5]):
        sections.has_header = False
        rows = [CellRow(line_number=0, cells=list(HEADERLESS_HEADINGS)), *rows]
    title = SectionTitle()
    previous_cells: list[str] = []
    other_line_count = 0
    for line_number, cells in rows:
        if header and _is_data_row(cells, sections.layouts[header]):
            sections.rows[header].append(DataRow(line_number, cells, title))
            continue
        other_line_count += 1
        if other_line_count > MAX_OTHER_LINES:
            raise MixfitError(
                f"{label}, line {line_number}: over {MAX_OTHER_LINES:,} lines are not option "
                "quotes. Check that this is an option chain, and remove other rows.",
                line_numbers=[line_number],
            )
        if layout := parse_header(cells):
            header = tuple(cells)
            sections.layouts[header] = layout
            sections.rows.setdefault(header, [])
        elif header and sum(not is_missing_marker(cell) for cell in cells) > MAX_TITLE_CELLS:
            sections.skipped_lines.append(line_number)
        else:
            title = _read_title(cells, previous_cells, title, sections, header is not None)
        previous_cells = cells
    if not any(sections.rows.values()):
        raise _build_layout_error(rows, label, header)
    return sections


def _is_headerless_row(cells: list[str]) -> bool:
    kinds = {classify_cell(cell) for cell in cells}
    width = len(HEADERLESS_HEADINGS)
    has_width = len(cells) >= width and not any(cells[width:])
    return has_width and kinds <= {CellKind.NUMBER, CellKind.EMPTY}


def _is_data_row(cells: list[str], layout: ChainLayout) -> bool:
    if "strike" in layout.shared:
        index = layout.shared["strike"][0]
        if index >= len(cells):
            return False
        text = cells[index]
        is_number = STRIKE_PATTERN.fullmatch(text[:40]) or classify_cell(text) is CellKind.NUMBER
        return bool(is_number)
    indices = [*(columns.get("symbol", []) for _, columns in layout.groups)]
    return any(
        index < len(cells) and parse_contract_symbol(cells[index])
        for group in indices
        for index in group
    )


def _read_title(
    cells: list[str],
    previous_cells: list[str],
    title: SectionTitle,
    sections: ChainSections,
    is_below_header: bool,
) -> SectionTitle:
    """Record a spot or a quote date in `sections`, and return the updated `title`."""
    text = " | ".join(filter(None, cells))[:MAX_TITLE_LENGTH]
    if not is_below_header and not sections.spot:
        if match := _SPOT_PATTERN.search(text):
            sections.spot = match[1]
        # thinkorswim puts the underlying's quote in a table of its own.
        for heading, cell in zip(previous_cells, cells, strict=False):
            if heading.lower() in ("last", "spot") and classify_cell(cell) is CellKind.NUMBER:
                sections.spot = cell
    words = re.findall("[a-z]+", text.lower())
    sides = {SIDES_BY_WORD[word] for word in words if word.rstrip("s") in (CALL, PUT)}
    if sides:
        title = title._replace(side=sides.pop() if len(sides) == 1 else None)
    text = re.sub(r"(?<=\d) \| (?=\d{4}\b)", ", ", text)  # an unquoted "June 11, 2022"
    start = 0
    for match in _DATE_PATTERN.finditer(text):
        prefix = text[start : match.start()]
        start = match.end()
        days = re.match(r"\s*\((\d{1,4})\)", text[start:])
        is_quote_date = _QUOTE_DATE_PATTERN.search(prefix) or not is_below_header
        if days or re.search(r"\bexp(?!ort)", prefix, re.IGNORECASE) or not is_quote_date:
            day_count = float(days[1]) if days else math.nan
            title = title._replace(expiry=match[0], days_to_expiry=day_count)
        else:
            sections.quote_date = sections.quote_date or match[0]
    return title


def _build_layout_error(
    rows: Sequence[CellRow], label: str, header: tuple[str, ...] | None
) -> MixfitError:
    if header:
        return MixfitError(
            f"{label}: no row under the header has a strike or a contract symbol. "
            "Check the download, and `--delimiter`."
        )
    first_line = ", ".join(rows[0].cells)[:80] if rows else ""
    return MixfitError(
        f"{label}: no header names a strike and option prices; the first line is {first_line!r}. "
        f"Head the columns {', '.join(HEADERLESS_HEADINGS)}; or strike, type, bid, ask.",
        line_numbers=[row.line_number for row in rows[:1]],
    )
