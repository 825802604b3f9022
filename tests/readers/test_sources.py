import bz2
import datetime
import gzip
import io
import lzma
import os
import subprocess
import sys
import threading
import zipfile
from compression import zstd

import numpy as np
import openpyxl
import pandas as pd
import pytest
from examples import read_series

from mixfit.data.calendar import format_iso_date
from mixfit.errors import MixfitError
from mixfit.options.table import TableOptions
from mixfit.readers.files.source import HEAD_BYTES, open_source
from mixfit.readers.size_limits import MAX_COLUMNS, MAX_LINE_BYTES

PLAIN_CSV = b"Date,Close\n2024-01-02,10.5\n2024-01-03,11.5\n"


def make_zip(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, PLAIN_CSV)
    return buffer.getvalue()


def make_parquet():
    dates = pd.date_range("2024-01-02", periods=2, tz="Asia/Tokyo", name="Date")
    return pd.DataFrame({"Close": [10.5, 1 / 3], "Tags": [[1], [2]]}, index=dates).to_parquet()


def make_workbook():
    book = openpyxl.Workbook()
    buffer = io.BytesIO()
    rows = [[datetime.date(2024, 1, 2), 1.234, "1,5%"], [datetime.date(2024, 1, 3), 1.235]]
    for row in [["A title"], [], ["Date", "Close", "Change"], *rows]:
        book.active.append(row)
    book.save(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        *(module.compress(PLAIN_CSV) for module in (gzip, bz2, lzma, zstd)),
        make_zip("a", "__MACOSX/._a"),
    ],
    ids=["gzip", "bzip2", "xz", "zstd", "zip"],
)
def test_compression_is_detected_from_content(read, content):
    assert read(content).values.tolist() == [10.5, 11.5]
    with pytest.raises(MixfitError, match="cut short"):
        read(content[:-12])


def test_parquet_keeps_every_digit_and_wall_clock_time(read):
    series = read(make_parquet())
    assert (series.values.tolist(), format_iso_date(series.dates[0])) == (
        [10.5, 1 / 3],
        "2024-01-02",
    )


def test_workbook_keeps_numbers_and_row_numbers(read):
    series = read(make_workbook(), strict=True)
    assert (series.values.tolist(), series.lines.tolist()) == ([1.234, 1.235], [4, 5])


def test_workbook_error_gives_install_command_without_the_extra(save):
    code = (
        "import sys; sys.modules['python_calamine'] = None; import mixfit; mixfit.read(sys.argv[1])"
    )
    command = [sys.executable, "-c", code, save(make_workbook())]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "pip install python-calamine" in result.stderr


NOT_TABLES = {
    "binary data": np.random.default_rng(0).bytes(5000),
    "--encoding utf-16": PLAIN_CSV.decode().encode("utf-16"),
    "HTML": b"\n<!DOCTYPE html>\n<html><body>404</body></html>",
    "JSON": b'{"error": "rate limit, 5 a minute"}',
    "It begins 'No data'": b"No data",
    "longer than the limit": PLAIN_CSV + b"1" * (MAX_LINE_BYTES + 1),
    "more columns than the limit": b"1.5," * (MAX_COLUMNS + 1),
    "one on each line": b"1.5,2.5,3.5\n",
    "holds 2 files": make_zip("a", "b"),
    "damaged, locked": b"\xd0\xcf\x11\xe0\xa1\xb1",
    "--encoding cp1252": "Date,Close\n2024-01-02,£1.5\n2024-01-03,£1.6\n".encode("cp1252"),
}


@pytest.mark.parametrize("cause", NOT_TABLES)
def test_unreadable_input_raises_with_its_cause(read, cause):
    with pytest.raises(MixfitError, match=cause):
        read(NOT_TABLES[cause])


def test_encoding_option_overrides_utf8(read):
    assert read(PLAIN_CSV.decode().encode("utf-16"), encoding="utf-16").values.size == 2
    with pytest.raises(MixfitError, match="not a known encoding"):
        read(PLAIN_CSV, encoding="klingon")


def test_invalid_byte_is_ignored_in_a_title(read):
    assert read(b"Caf\xe9 prices\n" + PLAIN_CSV).values.size == 2


def test_standard_input_is_read_completely_after_its_head(monkeypatch):
    content = b"100.125000\n" * (HEAD_BYTES // 10)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    with open_source("-") as source:
        assert (source.path, source.head[:3]) == (None, b"100")
        assert read_series(source, TableOptions()).values.size == HEAD_BYTES // 10
        assert source.rewind().read() == content


def test_stream_raises_before_its_end_when_not_a_table(monkeypatch):
    stream = io.BytesIO(b"1" * 2 * HEAD_BYTES)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
    with pytest.raises(MixfitError, match="longer than the limit"), open_source("-") as source:
        read_series(source, TableOptions())
    assert stream.tell() == HEAD_BYTES


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe_is_read_without_recording_its_path(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(PLAIN_CSV)], daemon=True).start()
    with open_source(str(pipe)) as source:
        series = read_series(source, TableOptions())
    assert (series.raw.path, series.values.size) == (None, 2)


def test_source_path_is_absolute(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_bytes(PLAIN_CSV)
    monkeypatch.chdir(tmp_path)
    with open_source("a.csv") as source:
        assert (source.path, source.label) == (str(tmp_path / "a.csv"), "a.csv")


@pytest.mark.parametrize(
    ("path", "cause"),
    [("absent.csv", "no such file"), (".", "directory"), ("file://a.csv", "never fetches a URL")],
)
def test_open_source_raises_when_path_is_not_a_file(path, cause):
    with pytest.raises(MixfitError, match=cause), open_source(path):
        pass


@pytest.mark.parametrize(
    ("module", "library"),
    [("readers.files.source", "numpy"), ("options.table", "numpy"), ("data.checks", "pandas")],
)
def test_module_import_does_not_load_heavy_library(module, library):
    code = f"import sys, mixfit.{module}; sys.exit({library!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_zip_raises_when_its_zstandard_member_is_damaged(read):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("prices.csv", PLAIN_CSV)
    assert read(buffer.getvalue()).values.size == 2
    with pytest.raises(MixfitError, match="damaged"):
        read(buffer.getvalue().replace(b"\x28\xb5\x2f\xfd", bytes(4)))


def test_csv_input_and_output_load_neither_pandas_nor_pyarrow_compute(save):
    code = """
import sys
from mixfit.options.table import TableOptions
from mixfit.readers.files.source import open_source
from mixfit.readers.read import read_raw_series
from mixfit.report.csv_rows import encode_csv
for path in sys.argv[1:]:
    with open_source(path) as source:
        (series,) = read_raw_series(source, [TableOptions()])
    block = {"date": series.rows.dates, "value": series.rows.prices, "blank": None}
    list(encode_csv([("a", lambda: [block])], True))
sys.exit(" ".join({"pandas", "pyarrow.compute"} & set(sys.modules)) or 0)
"""
    formatted_csv = 'Date,Symbol,Close\n1/14/2024,A,"$1,234.50"\n1/15/2024,A,$9.25\nThe end\n'
    subprocess.run([sys.executable, "-c", code, save(PLAIN_CSV), save(formatted_csv)], check=True)
