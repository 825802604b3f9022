"""Select and read one sheet of an Excel or OpenDocument workbook."""

import html
import re
import struct
import zipfile
from collections.abc import Sequence
from typing import IO, Any, override

import numpy as np
lazy import python_calamine as calamine

from mixfit.errors import MixfitError
from mixfit.readers.cells.typed import TypedColumn
from mixfit.readers.files.typed_table import TypedTable, translate_library_errors
from mixfit.readers.size_limits import MAX_SHEET_CELLS

_MAX_SETTINGS_BYTES = 1 << 20
# [MS-XLS]: the BOF record of the workbook globals, and the Window1 record's type and itabCur field.
_XLS_GLOBALS_PATTERN = rb"\x09\x08[\x08\x10]\x00\x00[\x05\x06]\x05\x00"
_XLS_WINDOW_RECORD = 0x3D
_XLS_ACTIVE_TAB_OFFSET = 10
_XLS_MAX_LEADING_RECORDS = 100
# [MS-XLSB]: the BrtBookView record, up to its itabCur field.
_XLSB_ACTIVE_TAB_PATTERN = rb"(?s)\x9e\x01\x1d.{24}(?P<index>.{4})"


class Worksheet(TypedTable):
    """The cells of one sheet, from A1."""

    def __init__(self, name: str, rows: list[list[Any]], other_names: Sequence[str] = ()) -> None:
        self.sheet_name = name
        self.other_sheet_names = tuple(other_names)
        self._rows = rows

    @override
    def read_rows(self, max_rows: int) -> Sequence[Sequence[Any]]:
        return self._rows[:max_rows]

    @override
    def read_columns(self, indices: Sequence[int], header_row_count: int) -> dict[int, TypedColumn]:
        body = self._rows[header_row_count:]
        return {
            index: TypedColumn(np.array([row[index] for row in body], object)) for index in indices
        }

    @override
    def get_line_cells(self, line: int) -> Sequence[Any]:
        return self._rows[line - 1]


def read_worksheet(
    file: IO[bytes], archive: zipfile.ZipFile | None, requested_sheet: str | None, source_name: str
) -> Worksheet:
    """Read `requested_sheet`, a name or a number from 1, or by default the active sheet.

    `archive` is `file` opened as a zip archive, or None for an .xls file.
    """
    try:
        open_workbook = calamine.CalamineWorkbook.from_filelike
    except ImportError:
        raise MixfitError(
            f"{source_name}: reading a workbook needs mixfit's 'excel' extra. "
            "Install it with: python -m pip install python-calamine"
        ) from None
    with translate_library_errors(source_name):
        file.seek(0)
        workbook = open_workbook(file)
        if requested_sheet is None:
            active_index = _find_active_index(file, archive, workbook.sheet_names)
            sheet = _load_default_sheet(workbook, active_index, source_name)
        else:
            index = _find_sheet_index(workbook.sheet_names, requested_sheet, source_name)
            sheet = workbook.get_sheet_by_index(index, load_merged_cells=False)
        if sheet is None or sheet.end is None:
            return Worksheet(name=requested_sheet or "", rows=[])
        last_row, last_column = sheet.end
        if (last_row + 1) * (last_column + 1) > MAX_SHEET_CELLS:
            raise MixfitError(
                f"{source_name}: sheet {sheet.name!r} spans more cells than the limit of "
                f"{MAX_SHEET_CELLS:,}. Delete stray cells, or save it as CSV."
            )
        other_names = [
            metadata.name
            for metadata in workbook.sheets_metadata
            if metadata.name != sheet.name
            and metadata.visible == calamine.SheetVisibleEnum.Visible
            and metadata.typ == calamine.SheetTypeEnum.WorkSheet
        ]
        rows = sheet.to_python(skip_empty_area=False)
        return Worksheet(name=sheet.name, rows=rows, other_names=other_names)


def _find_sheet_index(names: Sequence[str], requested_sheet: str, source_name: str) -> int:
    """Return the index of `requested_sheet` in `names`. A name takes precedence over a number."""
    if requested_sheet in names:
        return names.index(requested_sheet)
    key = requested_sheet.strip().casefold()
    folded_names = [name.strip().casefold() for name in names]
    if key in folded_names:
        return folded_names.index(key)
    if re.fullmatch(r"[0-9]{1,9}", key) and 1 <= int(key) <= len(names):
        return int(key) - 1
    raise MixfitError(
        f"{source_name}: no sheet matches `--sheet {requested_sheet!r}`. "
        f"The sheets are {_format_sheet_list(names)}.",
        parameter="sheet",
    )


def _load_default_sheet(
    workbook: calamine.CalamineWorkbook, active_index: int | None, source_name: str
) -> calamine.CalamineSheet | None:
    """Load the active sheet or, if it has no cells, the first visible sheet that has some.

    If `active_index` is None, the workbook must have only one such sheet.
    """
    is_hidden = [
        metadata.visible != calamine.SheetVisibleEnum.Visible
        for metadata in workbook.sheets_metadata
    ]
    indices = sorted(range(len(is_hidden)), key=lambda i: (is_hidden[i], i != active_index))
    sheets = ((i, workbook.get_sheet_by_index(i, load_merged_cells=False)) for i in indices)
    filled_sheets = ((index, sheet) for index, sheet in sheets if sheet.end)
    _, default_sheet = next(filled_sheets, (None, None))
    if active_index is None and any(not is_hidden[index] for index, _ in filled_sheets):
        raise MixfitError(
            f"{source_name}: the workbook does not record its active sheet. "
            f"Pass `--sheet` with one of {_format_sheet_list(workbook.sheet_names)}.",
            parameter="sheet",
        )
    return default_sheet


def _format_sheet_list(names: Sequence[str]) -> str:
    return ", ".join(f"{number} {name!r}" for number, name in enumerate(names, 1))


def _find_active_index(
    file: IO[bytes], archive: zipfile.ZipFile | None, names: Sequence[str]
) -> int | None:
    """Return the index of the sheet that was active on saving, which calamine does not report."""
    if archive is None:
        file.seek(0)
        return _find_xls_active_index(file.read())
    if content := _read_member(archive, "xl/workbook.bin"):
        match = re.search(_XLSB_ACTIVE_TAB_PATTERN, content)
        return int.from_bytes(match["index"], "little") if match else None
    if content := _read_member(archive, "xl/workbook.xml"):
        match = re.search(rb"""activeTab=["'](?P<index>\d{1,5})""", content)
        return int(match["index"]) if match else 0
    match = re.search(rb'"ActiveTable"[^>]*>(?P<name>[^<]*)', _read_member(archive, "settings.xml"))
    name = html.unescape(match["name"].decode(errors="replace")) if match else None
    return names.index(name) if name in names else 0


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        return b""
    with archive.open(name) as member:
        return member.read(_MAX_SETTINGS_BYTES)


def _find_xls_active_index(content: bytes) -> int | None:
    """Follow the records from the start of the workbook globals to Window1.

    They normally lie in consecutive sectors. The result is None if they do not, or if `content`
    embeds another workbook.
    """
    starts = [match.start() for match in re.finditer(_XLS_GLOBALS_PATTERN, content)]
    if len(starts) != 1:
        return None
    position = starts[0]
    try:
        for _ in range(_XLS_MAX_LEADING_RECORDS):
            record_type, length = struct.unpack_from("<HH", content, position)
            position += struct.calcsize("<HH")
            if record_type == _XLS_WINDOW_RECORD:
                (index,) = struct.unpack_from("<H", content, position + _XLS_ACTIVE_TAB_OFFSET)
                return int(index)
            position += length
    except struct.error:
        pass
    return None
