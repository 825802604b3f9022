"""Select the columns to read: the values, the dates, and the labels that distinguish series."""

import re
from collections.abc import Sequence
from itertools import pairwise
lazy import difflib

from mixfit.errors import MixfitError
from mixfit.options.table import NO_DATE_COLUMN
from mixfit.readers.cells.kinds import CellKind
from mixfit.readers.files.text import ENCODING_HINT
from mixfit.readers.layout import column_contents, names
from mixfit.readers.layout.head import InputColumn
from mixfit.readers.locator import SourceLocator

_MAX_LISTED_COLUMNS = 50
_MAX_SEARCHED_COLUMNS = 50  # for times of day, tickers and contracts
_MAX_TICKER_COLUMNS = 3
_MIN_DESCENDING_FRACTION = 0.8
_FUTURES_SYMBOL_PATTERN = r"[A-Z0-9]{1,4}[FGHJKMNQUVXZ][0-9]{1,4}"  # root, month code, year


class ColumnSelector:
    """The columns of a table, indexed for constant-time lookup by name."""

    def __init__(self, columns: Sequence[InputColumn], locator: SourceLocator) -> None:
        self._columns = columns
        self._locator = locator
        self._by_name: dict[str, list[InputColumn]] = {}
        self._by_heading: dict[str, list[InputColumn]] = {}
        self._by_role: dict[str, dict[frozenset[str], list[InputColumn]]] = {}
        for column in columns:
            self._by_name.setdefault(names.normalize_name(column.name), []).append(column)
            for heading in {*map(names.normalize_name, (column.label, *column.headings))}:
                self._by_heading.setdefault(heading, []).append(column)
        self._price_columns = column_contents.find_tickers_named_as_headings(columns)
        # The columns whose names can be taken at their meaning.
        self._field_columns = [column for column in columns if column not in self._price_columns]
        self._date_columns = []
        if len(columns) > 1:
            self._date_columns = [*filter(column_contents.has_dates, self._field_columns)]
        date_columns = set(self._date_columns)
        self._non_date_columns = [
            column
            for column in columns
            if column not in date_columns and column.kind is not CellKind.TIME
        ]

    def find_column(self, key: str, parameter: str) -> InputColumn:
        """Return the column whose name, or else number, or else other heading is `key`.

        `parameter` is the keyword that supplied `key`.
        """
        name = names.normalize_name(key)
        matches = self._by_name.get(name, []) if name else []
        if (
            not matches
            and re.fullmatch(r"[0-9]{1,9}", name)
            and 0 < int(name) <= len(self._columns)
        ):
            return self._columns[int(name) - 1]
        matches = matches or self._by_heading.get(name, [])
        if len(matches) > 1 and name not in self._by_name:  # a ticker above a whole bar
            matches = _select_closes(matches) or matches
        if len(matches) == 1:
            return matches[0]
        option = "`-c`" if parameter == "column" else f"`--{parameter.replace('_', '-')}`"
        if matches:
            raise self._locator.make_error(
                f"{len(matches)} columns are called {key!r}. "
                f"Give {option} the number of one: {_format_columns(matches)}.",
                parameter=parameter,
            )
        suggestion = ""
        for heading in difflib.get_close_matches(name, self._by_heading, n=1):
            suggestion = f" Did you mean {self._by_heading[heading][0].label!r}?"
        raise self._locator.make_error(
            f"no column {key!r} for {option}.{suggestion} "
            f"The columns are {_format_columns(self._columns)}.{self._format_encoding_hint()}",
            parameter=parameter,
        )

    def find_value_column(self, key: str | None) -> InputColumn:
        """Return the column `key` or, by default, the close or the only numeric column."""
        if key is not None:
            return self.find_column(key, "column")
        candidates = (
            self.find_close_columns()
            or self.find_numeric_columns()
            or [column for column in self._non_date_columns if column.name]
        )
        if len(candidates) == 1:
            return candidates[0]
        if not candidates:
            raise self._locator.make_error(
                f"no column of numbers among {_format_columns(self._columns)}."
            )
        raise self._make_ambiguous_value_error(candidates)

    def find_close_columns(self) -> list[InputColumn]:
        """Return the columns whose names best match the closing price."""
        return _select_closes(self._non_date_columns)

    def find_numeric_columns(self) -> list[InputColumn]:
        """Return the columns that can hold values, including those that are empty in the head."""
        numeric_columns = [
            column
            for column in self._non_date_columns
            if column in self._price_columns or column_contents.is_numeric(column)
        ]
        return [
            column
            for column in numeric_columns
            if column in self._price_columns or not column_contents.is_counter(column)
        ] or numeric_columns

    def find_related_column(self, close: InputColumn, role: str) -> InputColumn | None:
        """Return the column with `role`, such as "highs", for the instrument of `close`."""
        if all(names.rank_close_name(heading) is None for heading in close.headings):
            return None
        if role not in self._by_role:
            self._by_role[role] = {}
            for column in self._columns:
                for instrument in names.find_instruments_for_role(column.headings, role):
                    self._by_role[role].setdefault(instrument, []).append(column)
        matches = self._by_role[role].get(names.extract_instrument_words(close.headings), [])
        if len(matches) > 1:  # ("High", "LOW") and ("Low", "MAX") have the same words and roles
            close_headings = set(enumerate(close.headings))
            matches = [c for c in matches if close_headings.intersection(enumerate(c.headings))]
        return matches[0] if len(matches) == 1 and matches[0] is not close else None

    def find_date_column(self, key: str | None, value_column: InputColumn) -> InputColumn | None:
        """Return the column `key` or, by default, the best column of dates for `value_column`."""
        if key is not None:
            if names.normalize_name(key) == NO_DATE_COLUMN and NO_DATE_COLUMN not in self._by_name:
                return None
            return self.find_column(key, "date_column")
        candidates = [column for column in self._date_columns if column is not value_column]
        if not candidates:
            return None
        best_column = max(candidates, key=column_contents.score_date_column)
        # Tables that are side by side each have their dates to the left of their values.
        for column in reversed(candidates):
            if (
                column.name
                and column.name == best_column.name
                and column.index < value_column.index
            ):
                return column
        return best_column

    def find_time_column(self, date_column: InputColumn) -> InputColumn | None:
        """Return the column with the time of day, if `date_column` lacks it."""
        if any(":" in cell and "00:00:00" not in cell for cell in date_column.sample):
            return None

        def compute_distance(column: InputColumn) -> tuple[int, bool]:
            return abs(column.index - date_column.index), column.index < date_column.index

        for column in sorted(self._field_columns, key=compute_distance):
            is_adjacent = abs(column.index - date_column.index) == 1
            if column.kind is CellKind.TIME:
                if is_adjacent or names.is_time_name(column.name):
                    return column
            elif (
                is_adjacent
                and names.is_time_name(column.name)
                and column_contents.has_compact_times(column)
            ):
                return column
        return None

    def find_ticker_columns(self) -> list[InputColumn]:
        """Return the few columns that are most likely to identify the series of a row."""
        candidates = [
            column
            for column in self._field_columns[:_MAX_SEARCHED_COLUMNS]
            if column not in self._date_columns
        ]
        named_columns = [column for column in candidates if names.is_ticker_name(column.name)]
        other_columns = [
            column
            for column in candidates
            if column not in named_columns and column_contents.can_identify_series(column)
        ]
        return [*named_columns, *other_columns][:_MAX_TICKER_COLUMNS]

    def find_contract_column(self, value_column: InputColumn) -> InputColumn | None:
        """Return the column that labels the futures contract of each row of `value_column`."""
        candidates = self._field_columns[:_MAX_SEARCHED_COLUMNS]
        for column in candidates:
            if names.is_contract_name(column.name, value_column.name):
                return column
        for column in candidates:
            if column.kind is CellKind.TEXT and names.is_ticker_name(column.name):
                symbols = set(column.sample) - {""}
                if all(re.fullmatch(_FUTURES_SYMBOL_PATTERN, symbol) for symbol in symbols):
                    return column
        return None

    def is_newest_first(self) -> bool:
        """Return whether times of day, or columns of year, month and day, are descending."""
        parts = [
            column
            for name in ("year", "month", "day")
            for column in self._by_name.get(name, [])
            if column not in self._price_columns
        ]
        searched_columns = self._columns[:_MAX_SEARCHED_COLUMNS]
        parts += [column for column in searched_columns if column.kind is CellKind.TIME][:1]
        if any(column.kind is CellKind.TEXT for column in parts):
            return False
        rows = zip(*(column.sample for column in parts), strict=False)
        times = [[*map(int, re.findall(r"[0-9]{1,9}", " ".join(row)))] for row in rows]
        is_descending = [later < earlier for earlier, later in pairwise(times) if later != earlier]
        return sum(is_descending) > _MIN_DESCENDING_FRACTION * len(is_descending)

    def _make_ambiguous_value_error(self, candidates: Sequence[InputColumn]) -> MixfitError:
        hint = self._format_encoding_hint()
        first_column = self._columns[0]
        if len(first_column.sample) == 1 and not first_column.name:
            hint = " A list of numbers needs one on each line."
        elif not any(column.name for column in candidates):
            close = column_contents.find_unnamed_close(candidates[:_MAX_SEARCHED_COLUMNS])
            if close is not None:
                hint = (
                    " The file has no header, but its values form open-high-low-close bars: "
                    f"the close is `-c {close.key}`."
                )
        return self._locator.make_error(
            f"which column holds the values? Pass `-c` with one of {_format_columns(candidates)}."
            + hint,
            parameter="column",
        )

    def _format_encoding_hint(self) -> str:
        has_undecodable_name = any("\ufffd" in column.name for column in self._columns)
        return f" {ENCODING_HINT}" if has_undecodable_name else ""


def _format_columns(columns: Sequence[InputColumn]) -> str:
    """List `columns` by number, each with its label or, if it is unnamed, its first cell."""
    entries = []
    for column in columns[:_MAX_LISTED_COLUMNS]:
        entry = str(column.index + 1)
        if column.name:
            entry += f" {column.label!r}"
        elif any(column.sample[:1]):
            entry += f" (starts with {column.sample[0][:30]!r})"
        entries.append(entry)
    omitted_count = len(columns) - len(entries)
    return ", ".join(entries) + (f" and {omitted_count} more" if omitted_count else "")


def _select_closes(columns: Sequence[InputColumn]) -> list[InputColumn]:
    """Return the `columns` with the best close rank in their first heading, or else in any."""
    for heading_count in (1, None):
        ranked_columns = [
            (rank, column)
            for column in columns
            for heading in column.headings[:heading_count]
            if (rank := names.rank_close_name(heading)) is not None
        ]
        if ranked_columns:
            best_rank = min(rank for rank, _ in ranked_columns)
            return [*dict.fromkeys(column for rank, column in ranked_columns if rank == best_rank)]
    return []
