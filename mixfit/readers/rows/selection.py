"""Select lines by their labels, for --where and --by."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixfit.arrays import IntArray
from mixfit.errors import MixfitError
from mixfit.readers.layout.head import InputColumn
from mixfit.readers.locator import SourceLocator
from mixfit.readers.rows.table import LineStatus, ParsedTable

_MAX_LISTED_LABELS = 10


class LabelCondition(NamedTuple):
    """Selects the rows whose cell in `column` is `text`."""

    column: InputColumn
    text: str


class _SortedLines(NamedTuple):
    lines: IntArray  # sorted by label code
    group_starts: IntArray  # for each code, and one past the last


class LabelIndex:
    """The lines of a table by label. Each column is sorted once, for any number of series."""

    def __init__(self, table: ParsedTable, locator: SourceLocator) -> None:
        self._table = table
        self._locator = locator
        self._sorted_lines: dict[int, _SortedLines] = {}
        self._casefold_counts: dict[int, Counter[str]] = {}

    def select_lines(self, conditions: Sequence[LabelCondition]) -> IntArray:
        """Return the data lines that meet all `conditions`, in file order."""
        status = self._table.status
        not_data = np.int8(LineStatus.NOT_DATA)
        if not conditions:
            return np.flatnonzero(status != not_data)
        codes = [(condition.column.index, self._find_code(condition)) for condition in conditions]
        lines = min((self._get_group_lines(index, code) for index, code in codes), key=len)
        for index, code in codes:
            lines = lines[self._table.labels[index].codes[lines] == code]
        return np.compress(status[lines] != not_data, lines)

    def list_labels(self, column: InputColumn, conditions: Sequence[LabelCondition]) -> list[str]:
        """Return the labels in `column` of valid rows that meet `conditions`, in file order."""
        codes, code_by_text = self._table.labels[column.index]
        lines = self.select_lines(conditions)
        row_codes = codes[lines[self._table.status[lines] == np.int8(LineStatus.VALID)]]
        first_rows = np.full(len(code_by_text), row_codes.size)
        np.minimum.at(first_rows, row_codes, np.arange(row_codes.size))
        texts = [*code_by_text]
        return [texts[code] for code in np.argsort(first_rows) if first_rows[code] < row_codes.size]

    def is_case_sensitive(self, condition: LabelCondition) -> bool:
        """Return whether several labels equal the text of `condition` apart from case."""
        index = condition.column.index
        if index not in self._casefold_counts:
            texts = self._table.labels[index].code_by_text
            self._casefold_counts[index] = Counter(map(str.casefold, texts))
        return self._casefold_counts[index][condition.text.casefold()] > 1

    def _find_code(self, condition: LabelCondition) -> int:
        column, text = condition
        code_by_text = self._table.labels[column.index].code_by_text
        if text in code_by_text:
            return code_by_text[text]
        codes = [
            code for label, code in code_by_text.items() if label.casefold() == text.casefold()
        ]
        if len(codes) == 1:
            return codes[0]
        examples = ", ".join([repr(label) for label in code_by_text if label][:_MAX_LISTED_LABELS])
        raise self._locator.make_error(
            f"no row has {text!r} in {column.label!r}. Its values include {examples}.",
            parameter="where",
        )

    def _get_group_lines(self, column_index: int, code: int) -> IntArray:
        if column_index not in self._sorted_lines:
            codes, code_by_text = self._table.labels[column_index]
            # NumPy sorts integers of up to 16 bits in linear time.
            narrow_codes = codes.astype(np.min_scalar_type(len(code_by_text)))
            group_sizes = np.bincount(codes, minlength=len(code_by_text))
            self._sorted_lines[column_index] = _SortedLines(
                lines=np.argsort(narrow_codes, kind="stable"),
                group_starts=np.append(0, np.cumsum(group_sizes)),
            )
        lines, group_starts = self._sorted_lines[column_index]
        return lines[group_starts[code] : group_starts[code + 1]]


def split_condition(condition: str) -> tuple[str, str]:
    """Return the column key and the text of `condition`, a value of --where."""
    key, separator, text = condition.partition("=")
    if not separator:
        raise MixfitError(
            f"`--where {condition!r}` must be COLUMN=VALUE, such as Ticker=AAPL.", parameter="where"
        )
    return key, text.strip()
