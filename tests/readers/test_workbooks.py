"""Selection of a workbook's sheet."""

import io
import struct
import zipfile

import openpyxl
import pytest

from mixfit.errors import MixfitError
from mixfit.readers.files import workbooks

SHEET_NAMES = ["Old", "Prices & more", "1"]


def make_xlsx(active_index=0, hidden_index=None):
    """Return a workbook in which every price of a sheet is the sheet's index plus 0.5."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for index, name in enumerate(SHEET_NAMES):
        sheet = workbook.create_sheet(name)
        for row in [["Close"], [index + 0.5], [index + 0.5]]:
            sheet.append(row)
        if index == hidden_index:
            sheet.sheet_state = "veryHidden"
    workbook.create_sheet("Empty")
    workbook.active = active_index
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def make_ods(active_name):
    def make_table(index, name):
        cell = f'<table:table-cell office:value-type="float" office:value="{index + 0.5}"/>'
        row = f"<table:table-row>{cell}</table:table-row>"
        return f'<table:table table:name="{name.replace("&", "&amp;")}">{row}{row}</table:table>'

    tables = "".join(make_table(index, name) for index, name in enumerate(SHEET_NAMES))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{tables}</office:spreadsheet>")
        archive.writestr("settings.xml", f'<item config:name="ActiveTable">{active_name}</item>')
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        make_xlsx(active_index=1),
        make_xlsx(active_index=3, hidden_index=0),
        make_ods("Prices &amp; more"),
    ],
    ids=["active", "hidden first", "ods"],
)
def test_default_sheet_is_active_or_first_visible_and_is_recorded(read, content):
    series = read(content)
    assert (series.values[0], series.settings.sheet) == (1.5, "Prices & more")


@pytest.mark.parametrize(("sheet", "index"), [("old", 0), ("2", 1), ("1", 2), ("3", 2)])
def test_sheet_option_takes_a_name_before_a_number(read, sheet, index):
    series = read(make_xlsx(active_index=1, hidden_index=0), sheet=sheet)
    assert (series.values[0], series.settings.sheet) == (index + 0.5, SHEET_NAMES[index])


@pytest.mark.parametrize(
    ("content", "cause"),
    [(make_xlsx(), "1 'Old', 2 'Prices & more'"), ("1.5\n2.5\n", "only to a workbook")],
    ids=["xlsx", "csv"],
)
def test_sheet_option_raises_when_there_is_no_such_sheet(read, content, cause):
    with pytest.raises(MixfitError, match=cause) as raised:
        read(content, sheet="5")
    assert raised.value.parameter == "sheet"


def test_default_sheet_raises_when_the_active_one_is_unknown(read, monkeypatch):
    monkeypatch.setattr(workbooks, "_find_active_index", lambda *arguments: None)
    with pytest.raises(MixfitError, match="1 'Old', 2 'Prices & more'") as raised:
        read(make_xlsx())
    assert raised.value.parameter == "sheet"


def test_xls_active_index_is_read_from_the_window_record():
    globals_record = struct.pack("<4H12x", 0x0809, 16, 0x0600, 0x0005)
    code_page_record = struct.pack("<3H", 0x0042, 2, 1200)
    window_record = struct.pack("<2H10xH6x", 0x003D, 18, 2)
    content = bytes(512) + globals_record + code_page_record + window_record
    assert workbooks._find_xls_active_index(content) == 2
    assert workbooks._find_xls_active_index(content[:-22]) is None


def test_default_sheet_is_the_active_one_in_a_real_xls(read, reference):
    content = (reference / "faults/series/second_sheet_active.xls").read_bytes()
    assert read(content).values[0] == 100.13
