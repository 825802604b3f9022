"""Select the tables of a file that hold today's positions, and the latest snapshot in each."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixfit.arrays import DateArray
from mixfit.errors import MixfitError
from mixfit.options.book import BOOK_UNITS, BookOptions
from mixfit.readers.cells.date_formats import infer_date_formats
from mixfit.readers.cells.dates import parse_dates
from mixfit.readers.cells.kinds import CellKind, classify_cell
from mixfit.readers.cells.shapes import encode_cells
from mixfit.readers.locator import SourceLocator
from mixfit.readers.positions.columns import PositionColumns, find_position_columns
from mixfit.readers.positions.headings import ColumnRole
from mixfit.readers.positions.sections import SeriesLookup, TableSection

MIN_SNAPSHOT_OVERLAP = 0.5  # the fraction of the names that two successive snapshots share
MAX_QUOTE_DATE_SPAN = np.timedelta64(7, "D")  # between the latest prices of one snapshot
MIN_PURCHASE_DATE_FRACTION = 0.7  # distinct dates per row; the rows of a snapshot share one
_PURCHASE_WORDS = frozenset(["cost", "paid", "purchase", "buy", "entry"])
_HOLDINGS_PATTERN = re.compile("position|holding|portfolio|balance", re.IGNORECASE)
# The titles of tables that list something else, or that repeat the positions of other tables.
_ACTIVITY_PATTERN = re.compile(
    r"\b(trades|transactions|transfers|orders|dividends|closed|reali[sz]ed|watch ?list)\b"
    r"|\b(top (\d+|holdings)|all accounts|consolidated|combined)\b",
    re.IGNORECASE,
)
_TITLE_DATE_PATTERN = re.compile(
    r"\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}|[A-Z][a-z]{2,8} \d\d?, \d{4}|\d\d? [A-Z][a-z]{2,8} \d{4}"
)
_TIME_PATTERN = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[AP]M)?")


class PositionTable(NamedTuple):
    """A table of positions, cut to its latest snapshot if it had several."""

    section: TableSection
    columns: PositionColumns
    snapshot: str | None = None  # the date that was selected, as written


def select_position_tables(
    sections: Sequence[TableSection],
    find_series: SeriesLookup,
    options: BookOptions,
    locator: SourceLocator,
) -> list[PositionTable]:
    """Return the tables of positions among `sections`, in file order.

    If there is none, raise the error of the table that names the most series.
    """
    tables = []
    failures = []
    for section in sections:
        try:
            columns = find_position_columns(section, find_series, options, locator)
        except MixfitError as error:
            failures.append((section, error))
        else:
            tables.append(PositionTable(section=section, columns=columns))
    primary = min(tables, key=lambda table: _rank_table(table, find_series), default=None)
    if failures and (primary is None or not _find_table_series(primary, find_series)):
        section, failure = max(
            failures, key=lambda item: (_count_matches(item[0], find_series), len(item[0].rows))
        )
        if primary is None or _count_matches(section, find_series):
            raise failure
    if primary is None:
        raise locator.make_error("there are no positions: expected rows of names and amounts.")
    selected = [table for table in tables if _is_companion(table, primary, find_series)]
    return [
        _select_latest_rows(table, locator) for table in _select_latest_tables(selected, locator)
    ]


def _count_matches(section: TableSection, find_series: SeriesLookup) -> int:
    cells = {cell for row in section.rows for cell in row.cells}
    return len(set(map(find_series, cells)) - {None})


def _find_table_series(table: PositionTable, find_series: SeriesLookup) -> set[str]:
    names = set(table.section.get_column(next(iter(table.columns.identifiers), None)))
    return set(filter(None, map(find_series, names)))


def _is_activity(table: PositionTable) -> bool:
    section = table.section
    if section.label:
        return not _HOLDINGS_PATTERN.search(section.label)
    return table.columns.is_trade_list or _ACTIVITY_PATTERN.search(section.title) is not None


def _rank_table(table: PositionTable, find_series: SeriesLookup) -> tuple[int, ...]:
    series_count = len(_find_table_series(table, find_series))
    return (
        series_count == 0,
        _is_activity(table),
        table.section.headings[table.columns.amount].role is ColumnRole.AMOUNT,
        BOOK_UNITS.index(table.columns.units),
        table.columns.quantity is None,
        -series_count,
    )


def _is_companion(table: PositionTable, primary: PositionTable, find_series: SeriesLookup) -> bool:
    """Return whether `table` holds more positions, as another account or asset class does."""
    if table is primary:
        return True
    columns = table.columns
    if _is_activity(table) and not _is_activity(primary):
        return False
    if (columns.units == "weight") != (primary.columns.units == "weight"):
        return False
    if table.section.headings == primary.section.headings:
        return table.section.label == primary.section.label
    if columns.units == "money" and columns.quantity is not None:
        return True
    # Any other table is a summary, unless it adds a series.
    series = _find_table_series(table, find_series)
    return bool(series) and series.isdisjoint(_find_table_series(primary, find_series))


def _parse_in_each_format(texts: Sequence[str]) -> list[DateArray]:
    cells = encode_cells(texts)
    return [
        parse_dates(cells, date_format).local_times
        for date_format in infer_date_formats(list(dict.fromkeys(texts)))
    ]


def _parse_snapshot_dates(texts: Sequence[str], line: int, locator: SourceLocator) -> DateArray:
    """Parse `texts`. The order of day and month may be ambiguous only if the latest is the same."""
    readings = _parse_in_each_format(texts)
    if len({int(dates.argmax()) for dates in readings}) != 1 or np.isnat(readings[0]).any():
        raise locator.make_error(
            f"cannot tell which of the dates, such as {texts[-1]!r}, is the latest. Write them as "
            "2024-07-12, or keep one snapshot.",
            lines=[line],
        )
    return readings[0]


def _select_latest_tables(
    tables: Sequence[PositionTable], locator: SourceLocator
) -> list[PositionTable]:
    """Of tables whose titles differ only in their date, keep the latest."""
    groups: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for index, table in enumerate(tables):
        title = table.section.title
        match = _TITLE_DATE_PATTERN.search(title)
        if match and classify_cell(match[0]) is CellKind.DATE:
            groups[_TIME_PATTERN.sub("", title.replace(match[0], ""))].append((match[0], index))
    selected: list[PositionTable | None] = list(tables)
    for group in groups.values():
        texts = [text for text, _ in group]
        if len(set(texts)) > 1:
            dates = _parse_snapshot_dates(texts, tables[group[0][1]].section.line_number, locator)
            for (text, index), is_latest in zip(group, dates == dates.max(), strict=True):
                selected[index] = tables[index]._replace(snapshot=text) if is_latest else None
    return [table for table in selected if table]


def _select_latest_rows(table: PositionTable, locator: SourceLocator) -> PositionTable:
    """Keep the latest snapshot of each account, if a column of dates marks several."""
    section = table.section
    date_columns = section.find_columns(ColumnRole.SNAPSHOT_DATE, ColumnRole.DATE) or [
        index
        for index in section.find_columns(ColumnRole.UNKNOWN)
        if section.kinds[index] is CellKind.DATE
    ]
    if not date_columns or table.columns.is_trade_list:
        return table
    texts = section.get_column(date_columns[0])
    dated = [
        index
        for index, text in enumerate(texts)
        if classify_cell(text) in (CellKind.DATE, CellKind.NUMBER)
    ]
    names = section.get_column(next(iter(table.columns.identifiers), None))
    accounts = section.get_column(next(iter(section.find_columns(ColumnRole.ACCOUNT)), None))
    is_declared = section.headings[date_columns[0]].role is ColumnRole.SNAPSHOT_DATE
    dated_indices = set(dated)
    undated_names = {name for index, name in enumerate(names) if index not in dated_indices}
    if any(names[index] and names[index] in undated_names for index in dated):
        return table  # the dated rows are lots beneath their position
    holdings = {(accounts[index], names[index]) for index in dated}
    dated_holdings = {(accounts[index], names[index], texts[index]) for index in dated}
    has_repeats = len(dated_holdings) > len(holdings)
    date_heading = section.headings[date_columns[0]]
    is_plain_date = date_heading.role is ColumnRole.DATE or not date_heading.text
    if len({texts[index] for index in dated}) < 2:
        return table
    if not (has_repeats or is_declared):
        account_dates = [(accounts[index], texts[index]) for index in dated]
        if is_plain_date and not _is_single_snapshot(table, date_columns[0], account_dates):
            raise _make_date_error(section, date_columns[0], locator)
        return table
    dates = _parse_snapshot_dates([texts[index] for index in dated], section.line_number, locator)
    snapshots: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    ticks = dict(zip(dated, dates.astype(np.int64).tolist(), strict=True))
    for index, tick in ticks.items():
        snapshots[accounts[index]][tick].add(names[index])
    if not is_declared and not (
        is_plain_date and all(_is_snapshot_sequence(item, table) for item in snapshots.values())
    ):
        raise _make_date_error(section, date_columns[0], locator)
    latest = {account: max(by_date) for account, by_date in snapshots.items()}
    rows = []
    is_kept = True
    for index, row in enumerate(section.rows):
        if index in ticks:  # a row without a date belongs to the snapshot above it
            is_kept = ticks[index] == latest[accounts[index]]
        if is_kept:
            rows.append(row)
    return table._replace(
        section=replace(section, rows=rows), snapshot=texts[dated[int(dates.argmax())]]
    )


def _make_date_error(
    section: TableSection, date_column: int, locator: SourceLocator
) -> MixfitError:
    heading = section.headings[date_column].text or "the dates"
    return locator.make_error(
        f"the rows of different dates may be snapshots, lots or trades. Rename {heading!r} to "
        "'As of' to use the latest, or to 'Acquired' to add them up.",
        lines=[section.line_number],
    )


def _is_single_snapshot(
    table: PositionTable, date_column: int, account_dates: Sequence[tuple[str, str]]
) -> bool:
    """Return whether the dates of rows that share no name are those of purchases or of prices.

    `account_dates` has the account and the cell of `date_column` for each dated row.
    """
    section = table.section
    distinct_count = len(set(account_dates))
    if distinct_count == len({account for account, _ in account_dates}):
        return True
    words = {word for heading in section.headings for word in heading.words.split()}
    has_costs = bool(words & _PURCHASE_WORDS) or (
        table.columns.units == "quantity" and "price" in words
    )
    if has_costs and distinct_count >= MIN_PURCHASE_DATE_FRACTION * len(account_dates):
        return True
    follows_price = table.columns.price is not None and table.columns.price < date_column
    max_span = MAX_QUOTE_DATE_SPAN if follows_price else np.timedelta64(0, "D")
    readings = _parse_in_each_format([text for _, text in account_dates])
    spans = [np.ptp(dates.astype("datetime64[D]")) for dates in readings]
    # Without a reading, the cells are times of day or other numbers.
    return not spans or any(span <= max_span for span in spans)


def _is_snapshot_sequence(names_by_date: dict[int, set[str]], table: PositionTable) -> bool:
    if len(names_by_date) == 1:
        return True
    previous, latest = (names_by_date[tick] for tick in sorted(names_by_date)[-2:])
    if table.columns.units == "quantity":
        # Quantities with a price on each date, or one to a date, may as well be purchases.
        words = {word for heading in table.section.headings for word in heading.words.split()}
        if words & {"price", "cost"} or max(map(len, names_by_date.values())) == 1:
            return False
    return len(previous & latest) >= MIN_SNAPSHOT_OVERLAP * min(len(previous), len(latest))
