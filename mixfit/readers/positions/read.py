"""Read the holdings of a position file, or another table of numbers by series."""

from collections.abc import Sequence
from pathlib import PurePath

from mixfit.data.positions import Holding, HoldingList
from mixfit.errors import MixfitError
from mixfit.options.book import BookOptions
from mixfit.readers.cell_rows import CellTable
from mixfit.readers.cells.kinds import CellKind
from mixfit.readers.locator import SourceLocator
from mixfit.readers.positions.bonds import mark_unpriced_bonds
from mixfit.readers.positions.columns import find_identifier_columns, is_trade_list
from mixfit.readers.positions.numbers import infer_file_decimal_mark, parse_column
from mixfit.readers.positions.rows import HoldingReader
from mixfit.readers.positions.sections import SeriesLookup, TableSection, has_number, split_sections
from mixfit.readers.positions.tables import PositionTable, select_position_tables

MAX_SECTIONS = 2_000
MAX_LISTED_LINES = 5
_UNIT_DESCRIPTIONS = frozendict(
    money="as money", quantity="as quantities, valued at the latest prices", weight="as weights"
)


def read_holdings(
    cells: CellTable, find_series: SeriesLookup, options: BookOptions, locator: SourceLocator
) -> HoldingList:
    """Find the positions among the titles, accounts, lots, totals and other tables of `cells`.

    Parameters
    ----------
    cells : CellTable
    find_series : callable
        Returns the price series that a name denotes, or None. It identifies the column of names.
    options : BookOptions
    locator : SourceLocator

    Returns
    -------
    HoldingList
        One holding for each row, including cash and totals, but not lots or earlier snapshots.
    """
    sections = split_sections(cells.rows, find_series)
    if len(sections) > MAX_SECTIONS:
        raise locator.make_error(
            f"there are {len(sections):,} tables, and the limit is {MAX_SECTIONS:,}. Keep only the "
            "positions."
        )
    if cells.delimiter is not None:
        _check_decoding(sections, locator)
    tables = select_position_tables(sections, find_series, options, locator)
    amount_cells = [
        cell for table in tables for cell in table.section.get_column(table.columns.amount)
    ]
    decimal = infer_file_decimal_mark(sections, amount_cells, cells.delimiter, locator)
    holdings: list[Holding] = []
    lot_count = 0
    for table in tables:
        reader = HoldingReader(
            table=table, find_series=find_series, options=options, decimal=decimal, locator=locator
        )
        table_holdings, table_lot_count = reader.read_holdings()
        holdings += table_holdings
        lot_count += table_lot_count
    is_weights = tables[0].columns.units == "weight"
    holdings = mark_unpriced_bonds(holdings, is_weights=is_weights)
    return HoldingList(
        holdings=holdings,
        is_weights=is_weights,
        description=_describe_reading(tables, sections, holdings, lot_count, locator),
    )


def _check_decoding(sections: Sequence[TableSection], locator: SourceLocator) -> None:
    """Raise if a heading or a number has undecodable bytes, which may have named its currency."""
    for section in sections:
        for row in filter(None, [section.header, *section.rows]):
            for cell in row.cells:
                if "\ufffd" in cell and (row is section.header or _is_number_like(cell)):
                    raise locator.make_error(
                        f"cannot decode {cell[:40]!r}. Name the file's encoding, such as "
                        "`--book-encoding cp1252`, or save it as UTF-8.",
                        lines=[row.line_number],
                        parameter="book_encoding",
                    )


def _is_number_like(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and not any(map(str.isalpha, cell))


def select_position_sheet(
    sheets: Sequence[CellTable], find_series: SeriesLookup, source_name: str
) -> CellTable:
    """Return the one of `sheets` that can hold positions, or the first if none can."""
    candidates = [sheet for sheet in sheets if _has_positions(sheet, find_series)]
    if len(candidates) > 1:
        names = ", ".join(repr(sheet.sheet_name) for sheet in candidates)
        raise MixfitError(
            f"{source_name}: several sheets may hold positions: {names}. Name one with "
            "`--book-sheet`, or copy them into one sheet to add them up.",
            parameter="book_sheet",
        )
    return (candidates or sheets)[0]


def _has_positions(sheet: CellTable, find_series: SeriesLookup) -> bool:
    """Return whether a table of `sheet`, other than of trades, has a number beside a series."""
    return any(
        any(has_number(row) and any(map(find_series, row.cells)) for row in section.rows)
        and not is_trade_list(section)
        for section in split_sections(sheet.rows, find_series)
    )


def read_named_texts(cells: CellTable, locator: SourceLocator) -> list[tuple[str, str, int]]:
    """Return the name, the number and the line of each row of a table with one numeric column.

    A number is text that an option would accept, ending in "%" if its cell or heading has one.
    """
    sections = split_sections(cells.rows, lambda _: None)
    section = max(sections, key=lambda item: len(item.rows), default=None)
    if section is None:
        raise locator.make_error("there are no rows: expected names and numbers.")
    name_column = next(iter(find_identifier_columns(section, lambda _: None)), 0)
    number_columns = [
        index
        for index, kind in enumerate(section.kinds)
        if kind is CellKind.NUMBER and index != name_column
    ]
    if len(number_columns) != 1:
        raise locator.make_error(
            f"there are {len(number_columns)} columns of numbers. Keep the names and one of them.",
            lines=[section.line_number],
        )
    texts = section.get_column(number_columns[0])
    decimal = infer_file_decimal_mark([section], texts, cells.delimiter, locator)
    has_percent_heading = "percent" in section.headings[number_columns[0]].words
    rows = zip(
        section.rows,
        section.get_column(name_column),
        texts,
        parse_column(texts, decimal),
        strict=True,
    )
    named_texts = []
    for row, name, text, number in rows:
        if number is not None:
            sign = "%" if has_percent_heading or "%" in text else ""
            named_texts.append((name, f"{number!r}{sign}", row.line_number))
        elif text:
            named_texts.append((name, text[:40], row.line_number))
    return named_texts


def _describe_reading(
    tables: Sequence[PositionTable],
    sections: Sequence[TableSection],
    holdings: Sequence[Holding],
    lot_count: int,
    locator: SourceLocator,
) -> str:
    first = tables[0]
    heading = first.section.headings[first.columns.amount].text
    column = repr(heading) if heading else f"column {first.columns.amount + 1}"
    clauses = [f"{column} was read {_UNIT_DESCRIPTIONS[first.columns.units]}"]
    if first.columns.units == "money" and first.columns.quantity is not None:
        clauses[0] += " (to revalue at the latest prices, pass `--book-units quantity`)"
    if first.columns.is_trade_list:
        clauses.append("the trades were netted")
    if len(tables) > 1:
        clauses.append(f"{len(tables):,} tables were added up")
    if snapshot := next((table.snapshot for table in tables if table.snapshot), None):
        clauses.append(f"only the latest snapshot, of {snapshot}, counts")
    if lot_count:
        clauses.append(f"lots beneath their positions were skipped ({lot_count:,})")
    if fund := next((item for item in holdings if item.series and item.bond_class), None):
        clauses.append(f"rows of {fund.bond_class!r}, such as {fund.name}, were taken as funds")
    used_headers = [table.section.header for table in tables]
    skipped_lines = [
        str(locator.get_line_number(section.line_number))
        for section in sections
        if section.header and not any(section.header is header for header in used_headers)
    ]
    if skipped_lines:
        if len(skipped_lines) > MAX_LISTED_LINES:
            skipped_lines[MAX_LISTED_LINES:] = ["..."]
        clauses.append(
            f"other tables were skipped ({locator.line_word} {', '.join(skipped_lines)})"
        )
    return f"In {PurePath(locator.name).name}, {'; '.join(clauses)}."
