"""Find the header, the first data row and the columns in the head of a table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice, takewhile, zip_longest
from typing import Any

from mixfit.options.table import TableOptions
from mixfit.readers.cells.kinds import CellKind, classify_cell, find_modal_kind
from mixfit.readers.cells.numbers import has_fraction
from mixfit.readers.cells.typed import format_cell
from mixfit.readers.files.text import ENCODING_HINT, TextTable
from mixfit.readers.files.typed_table import TypedTable
from mixfit.readers.layout.fields import repair_quotes, resolve_delimiter, split_fields
from mixfit.readers.layout.names import has_date_word, is_date_name, is_header_name, normalize_name
from mixfit.readers.locator import SourceLocator
from mixfit.readers.size_limits import MAX_COLUMNS

HEAD_LINES = 300
_MAX_HEAD_BYTES = 1 << 20
_MAX_HEADER_ROWS = 12
_MAX_DAMAGED_LEADING_ROWS = 2
_EMPTY_INPUT_MESSAGE = "there are no rows: the input is empty."

type TextRow = list[str]
type RowKinds = Sequence[CellKind]


@dataclass(frozen=True, eq=False, kw_only=True)
class InputColumn:
    """One column, as the head of the table shows it."""

    index: int
    name: str  # empty without a header
    label: str  # for display
    key: str  # the value for -c: the name if that is unique, and otherwise the number
    headings: tuple[str, ...]  # its cells in all header rows
    kind: CellKind
    sample: tuple[str, ...]  # its cells in the head
    text_sample: tuple[str, ...]  # the nonempty ones that the file stores as text


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    """The structure of a table."""

    delimiter: str
    columns: tuple[InputColumn, ...]
    filled_width: int  # the column count without those that trailing delimiters create
    field_count: int  # of most data rows
    preamble: tuple[TextRow, ...]  # every line above the data
    header: TextRow | None  # the line of the preamble that names the columns
    is_quoted: bool  # the first data row has a quoted field


def detect_layout(
    table: TextTable | TypedTable, options: TableOptions, locator: SourceLocator
) -> TableLayout:
    """Return the layout of `table`, under the `delimiter` and `decimal` of `options`."""
    if isinstance(table, TextTable):
        lines = split_head_lines(next(table.iter_blocks(), b""))
        if not any(line.strip() for line in lines):
            raise locator.make_error(_EMPTY_INPUT_MESSAGE)
        delimiter = resolve_delimiter(lines, options.delimiter, options.decimal)
        rows = [split_fields(line, delimiter) for line in repair_quotes(lines, delimiter)]
        return _locate_table(rows, rows, lines, delimiter, locator)

    cells = table.read_rows(HEAD_LINES)
    rows = [[*map(format_cell, row)] for row in cells]
    if not any(map(any, rows)):
        raise locator.make_error(_EMPTY_INPUT_MESSAGE)
    if table.headings is None:
        return _locate_table(rows, cells, [",".join(row) for row in rows], ",", locator)
    header_rows = [[*row] for row in zip_longest(*table.headings, fillvalue="")]
    column_kinds = _find_column_kinds([[*map(classify_cell, row)] for row in rows])
    width = len(column_kinds)
    return TableLayout(
        delimiter=",",
        columns=_build_columns(header_rows, rows, cells, column_kinds, width),
        filled_width=width,
        field_count=width,
        preamble=(header_rows[0],),
        header=header_rows[0],
        is_quoted=False,
    )


def split_head_lines(first_block: bytes) -> list[str]:
    """Return the lines of `first_block` from which the layout is inferred."""
    head = first_block[: first_block.find(b"\n", _MAX_HEAD_BYTES) + 1 or None]
    return [line.decode() for line in head.split(b"\n", HEAD_LINES)[:-1]]


def _locate_table(
    rows: list[TextRow],
    cells: Sequence[Sequence[Any]],
    lines: list[str],
    delimiter: str,
    locator: SourceLocator,
) -> TableLayout:
    """Find the table among titles and notes. `rows` is `cells` as text, and `lines` is unsplit."""
    if max(map(len, rows)) > MAX_COLUMNS:
        raise locator.make_error(f"more columns than the limit of {MAX_COLUMNS:,}. Remove some.")
    kinds = [[classify_cell(cell) for cell in row] for row in rows]
    typical_index = _find_first_typical_row(rows, kinds)
    if typical_index is None:
        hint = ENCODING_HINT if "\ufffd" in "".join(lines) else "If it has rows, try `--delimiter`."
        excerpt = next(line for line in lines if line.strip())[:80]
        raise locator.make_error(f"no rows of numbers. It begins {excerpt!r}. {hint}")

    start = _find_first_data_row(kinds, typical_index)
    is_list_below_text = start > 1 and len(rows[typical_index]) == 1 and any(rows[start - 2])
    if is_list_below_text and has_fraction(rows[start - 1][0]):
        start -= 1  # in a single column, "about 1.5" is a damaged value and not a heading
    body_indices = [index for index in range(start, len(rows)) if _has_values(kinds[index])]
    body = [rows[index] for index in body_indices]
    column_kinds = _find_column_kinds([kinds[index] for index in body_indices])
    filled_width = _find_mode(map(_get_filled_width, body))
    field_count = _find_mode(map(len, body))
    preamble = rows[:start]
    header_rows = _find_adjacent_header(preamble, column_kinds)
    header_rows = header_rows or _find_header_above_titles(preamble, filled_width)
    header = None
    if header_rows:
        header = _widen_header(
            header_rows[0], column_kinds, filled_width, typical_index + 1, locator
        )
        header_rows[0] = header
    body_cells = [cells[index] for index in body_indices]
    width = len(header) if header else field_count
    return TableLayout(
        delimiter=delimiter,
        columns=_build_columns(header_rows, body, body_cells, column_kinds, width),
        filled_width=max(filled_width, _get_filled_width(header or [])),
        field_count=field_count,
        preamble=tuple(preamble),
        header=header,
        is_quoted='"' in lines[typical_index],
    )


def _has_values(kinds: RowKinds) -> bool:
    return CellKind.NUMBER in kinds or CellKind.DATE in kinds


def _get_filled_width(row: TextRow) -> int:
    return next((width for width in range(len(row), 0, -1) if row[width - 1]), 0)


def _find_mode(values: Iterable[int]) -> int:
    counts = Counter(values)
    return max(counts, key=counts.__getitem__)


def _find_column_kinds(kinds: Sequence[RowKinds]) -> list[CellKind]:
    """Return the modal kind of each column of `kinds`, up to the median row width."""
    width = sorted(map(len, kinds))[len(kinds) // 2]
    columns = zip_longest(*kinds, fillvalue=CellKind.EMPTY)
    return [find_modal_kind(column) for column in islice(columns, width)]


def _find_first_typical_row(rows: Sequence[TextRow], kinds: Sequence[RowKinds]) -> int | None:
    """Return the index of the first of `rows` whose `kinds` match those of most data rows."""
    data_kinds = [row for row in kinds if CellKind.NUMBER in row] or [*filter(_has_values, kinds)]
    if not data_kinds:
        return None
    column_kinds = _find_column_kinds(data_kinds)
    for index, kind in enumerate(column_kinds):
        if kind is CellKind.DATE:  # a few dates among summary statistics are not a date column
            date_count = sum(CellKind.DATE in row[index : index + 1] for row in data_kinds)
            if 2 * date_count < len(data_kinds):
                column_kinds[index] = CellKind.EMPTY
    typical_indices = [i for i, row in enumerate(kinds) if _is_typical_row(row, column_kinds)]
    if not typical_indices:
        return None
    first = typical_indices[0]
    if not any(is_header_name(cell) for row in rows[:first] for cell in row[-2:] + row[:5]):
        # A line such as "Rows,250" resembles data, unless a header follows it.
        for index in range(first + 1, min(first + _MAX_HEADER_ROWS, typical_indices[-1])):
            if not _has_values(kinds[index]) and any(map(is_header_name, rows[index])):
                return next(typical for typical in typical_indices if typical > index)
    if len(typical_indices) > 1 and _has_default_pandas_header(rows[first:]):
        return typical_indices[1]
    return first


def _is_typical_row(row_kinds: RowKinds, column_kinds: RowKinds) -> bool:
    if 2 * len(row_kinds) <= len(column_kinds):
        return False
    pairs = [*zip(column_kinds, row_kinds, strict=False)]
    numeric_column_kinds = [actual for expected, actual in pairs if expected is CellKind.NUMBER]
    number_count = numeric_column_kinds.count(CellKind.NUMBER)
    text_count = numeric_column_kinds.count(CellKind.TEXT)
    if CellKind.DATE in column_kinds:
        return (CellKind.DATE, CellKind.DATE) in pairs and text_count <= number_count
    return number_count > text_count and numeric_column_kinds[0] is not CellKind.TEXT


def _has_default_pandas_header(rows: Sequence[TextRow]) -> bool:
    """Return whether `rows` begin with 0, 1, 2, which pandas writes for unnamed columns."""
    first_row = rows[0]
    names = first_row if first_row[0] else first_row[1:]
    has_fractions = all("." in row[-1] for row in rows[1:4])
    return has_fractions and names == [str(index) for index in range(len(names))]


def _find_first_data_row(kinds: Sequence[RowKinds], typical_index: int) -> int:
    """Return the index of the first data row, counting damaged rows above `typical_index`."""
    for index in reversed(range(typical_index)):
        if not _has_values(kinds[index]) and CellKind.TEXT in kinds[index]:
            intervening = kinds[index + 1 : typical_index]
            is_header = 2 * kinds[index].count(CellKind.TEXT) >= len(kinds[typical_index])
            is_contiguous = all(len(row) > 1 for row in intervening)
            damaged_count = sum(map(_has_values, intervening))
            if is_header and is_contiguous and damaged_count <= _MAX_DAMAGED_LEADING_ROWS:
                return index + 1
            break
    return typical_index


def _find_adjacent_header(preamble: Sequence[TextRow], column_kinds: RowKinds) -> list[TextRow]:
    """Return the row of names at the end of `preamble`, then any rows of tickers or units."""
    width = len(column_kinds)
    numeric_indices = [
        index
        for index, kind in enumerate(column_kinds)
        if kind in (CellKind.NUMBER, CellKind.EMPTY)
    ]
    # Blank lines may follow the header, but an earlier blank line separates it from the titles.
    last_paragraph = takewhile(any, dropwhile(lambda row: not any(row), reversed(preamble)))
    candidates = [
        row
        for row in reversed([*islice(last_paragraph, _MAX_HEADER_ROWS)])
        if 2 * len(row) >= width and (len(row) > 1 or width == 1 or is_header_name(row[0]))
    ]
    name_rows = [
        row for row in candidates if any(row[i] for i in numeric_indices if i < len(row))
    ] or [row for row in candidates if not numeric_indices or (len(row) == 1 and width == 2)]
    if not name_rows:
        return []
    filled_column_count = width - column_kinds.count(CellKind.EMPTY)

    def score_header(row: TextRow) -> tuple[int, ...]:
        words = {cell for cell in row if classify_cell(cell) is CellKind.TEXT}
        is_full = 2 * sum(map(bool, row)) >= filled_column_count
        known_name_count = min(sum(map(is_header_name, words)), 2)
        return is_full, known_name_count, len({*row} - {""}), len({*row[1:]} - {""})

    names = max(reversed(name_rows), key=score_header)
    return [names, *(row for row in candidates if row is not names and len(row) == len(names))]


def _find_header_above_titles(preamble: Sequence[TextRow], filled_width: int) -> list[TextRow]:
    """Return a full row of names that only blank lines and titles separate from the data."""
    row = next((row for row in reversed(preamble) if _get_filled_width(row) > 1), [])
    is_text = all(classify_cell(cell) is CellKind.TEXT for cell in row[:filled_width])
    if _get_filled_width(row) == filled_width and is_text and any(map(is_header_name, row)):
        return [row]
    return []


def _widen_header(
    names: TextRow, column_kinds: RowKinds, width: int, line: int, locator: SourceLocator
) -> TextRow:
    """Return `names` with at least `width` cells. R omits the name of a leading date column."""
    if len(names) >= width:
        return names
    starts_with_dates = column_kinds[0] is CellKind.DATE
    if len(names) + 1 == width and starts_with_dates and not any(map(has_date_word, names)):
        return ["", *names]
    raise locator.make_error(
        f"the rows have {width} fields but the header has {len(names)}. If numbers or "
        "dates contain the delimiter, export them in quotes; or try `--delimiter`.",
        lines=[line],
        parameter="delimiter",
    )


def _build_columns(
    header_rows: Sequence[TextRow],
    body: Sequence[TextRow],
    body_cells: Sequence[Sequence[Any]],
    column_kinds: RowKinds,
    width: int,
) -> tuple[InputColumn, ...]:
    """Return `width` columns. `body` is `body_cells` as text."""
    headings = [
        tuple(row[index] for row in header_rows if index < len(row) and row[index])
        for index in range(width)
    ]
    names = [
        _select_name(headings[index], CellKind.DATE in column_kinds[index : index + 1])
        for index in range(width)
    ]
    name_counts = Counter(map(normalize_name, names))
    samples = dict(enumerate(zip_longest(*body, fillvalue="")))
    raw_samples = dict(enumerate(zip_longest(*body_cells, fillvalue="")))
    columns = []
    for index, name in enumerate(names):
        key = name
        label = name
        if not name or name_counts[normalize_name(name)] > 1:
            key = str(index + 1)
            while key in name_counts:  # another column has this number as its name
                key = f"0{key}"
            label = _format_ambiguous_label(name, headings[index], index + 1)
        sample = samples.get(index, ())
        if index < len(column_kinds):
            kind = column_kinds[index]
        else:
            kind = find_modal_kind(map(classify_cell, sample))
        texts = (cell for cell in raw_samples.get(index, ()) if isinstance(cell, str) and cell)
        columns.append(
            InputColumn(
                index=index,
                name=name,
                label=label,
                key=key,
                headings=headings[index],
                kind=kind,
                sample=sample,
                text_sample=tuple(map(str.strip, texts)),
            )
        )
    return tuple(columns)


def _format_ambiguous_label(name: str, headings: Sequence[str], number: int) -> str:
    if len(headings) > 1:
        return " ".join(headings[:2])
    return f"{name} (column {number})" if name else f"column {number}"


def _select_name(headings: Sequence[str], has_dates: bool) -> str:
    """Return the first of `headings`. Above dates, a multi-row header also has its row titles."""
    if has_dates:
        headings = [*filter(is_date_name, headings), *headings]
    return headings[0] if headings else ""
