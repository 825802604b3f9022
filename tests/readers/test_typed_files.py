"""Workbooks, Parquet and archives."""

import bz2
import datetime
import gzip
import io
import lzma
import tarfile
from compression import zstd
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.chart import BarChart

from mixfit.data.calendar import format_iso_date
from mixfit.errors import MixfitError

DAYS = pd.bdate_range("2024-01-02", periods=400, name="Date")
CLOSES = (1.2 + np.arange(400) / 1000).round(3)
CSV_BYTES = pd.Series(CLOSES, DAYS, name="Close").to_csv().encode()


def matches_expected_series(series):
    return series.values.tolist() == CLOSES.tolist() and (series.dates == DAYS).all()


def encode_parquet(table):
    buffer = io.BytesIO()
    pq.write_table(table, buffer)
    return buffer.getvalue()


def encode_workbook(book):
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def make_workbook(header=("Date", "Close"), make_row=lambda day, close: [day, close], step=1):
    book = openpyxl.Workbook()
    book.active.append(header)
    for day, close in [*zip(DAYS.date, CLOSES.tolist(), strict=True)][::step]:
        book.active.append(make_row(day, close))
    return book


PARQUETS = {
    "periods": pd.DataFrame({"Close": CLOSES}, DAYS.to_period("D")).to_parquet(),
    "decimals beside decimal commas": encode_parquet(
        pa.table(
            {"Date": DAYS, "Close": [Decimal(f"{x:.3f}") for x in CLOSES], "C": ["0,7%"] * 400}
        )
    ),
    "single precision": pd.DataFrame({"Close": CLOSES.astype("float32")}, DAYS).to_parquet(),
    "bytes in an unused column": encode_parquet(
        pa.table({"id": [bytes([255, i % 256]) for i in range(400)], "Date": DAYS, "Close": CLOSES})
    ),
    "dates as bytes": encode_parquet(
        pa.table({"Date": [f"{day:%F}".encode() for day in DAYS], "Close": CLOSES})
    ),
    "date32": encode_parquet(pa.table({"Date": DAYS.date, "Close": CLOSES})),
    "dates as whole numbers": encode_parquet(
        pa.table({"date": DAYS.strftime("%Y%m%d").astype(int), "Close": CLOSES})
    ),
    "text": encode_parquet(
        pa.table({"Date": DAYS.strftime("%d.%m.%Y"), "Close": [f"${x}" for x in CLOSES]})
    ),
}


@pytest.mark.parametrize("kind", PARQUETS)
def test_parquet_cells_follow_their_types(read, kind):
    assert matches_expected_series(read(PARQUETS[kind], decimal="." if kind == "text" else None))


def test_parquet_close_is_selected_by_ticker_in_a_multiindex(read):
    columns = {(field, name): CLOSES for field in ("Close", "High") for name in ("A", "B")}
    frame = pd.DataFrame(columns | {("High", "B"): CLOSES + 1, ("Close", "A"): CLOSES * 2}, DAYS)
    assert matches_expected_series(read(frame.to_parquet(), column="B"))


def test_workbook_is_sorted_under_any_date_display_format(read):
    book = make_workbook(("交易日", "收盘价"), step=-1)
    for cell in book.active["A"][1:]:
        cell.number_format = 'yyyy"年"m"月"d"日"'
    assert matches_expected_series(read(encode_workbook(book)))


def test_default_sheet_is_the_active_one_unless_a_chart(read):
    book = make_workbook()
    book.create_sheet("Other", 0).append(["Close", 5])
    book.active = 1
    book.active["XFD1048576"].number_format = "0.0"
    assert matches_expected_series(read(encode_workbook(book)))
    book = make_workbook()
    book.create_chartsheet().add_chart(BarChart())
    book.active = 1
    assert matches_expected_series(read(encode_workbook(book)))


def test_workbook_column_mixes_text_and_typed_cells(read):
    def make_row(day, close):
        as_text = day.day > 12
        return [f"{day:%d/%m/%Y}", f"{close:.4f}".replace(".", ",")] if as_text else [day, close]

    assert matches_expected_series(read(encode_workbook(make_workbook(make_row=make_row))))


def test_workbook_time_column_is_added_to_dates(read):
    book = make_workbook(
        ("Date", "Time", "Close"), lambda day, close: [day, datetime.time(9, 30), close]
    )
    assert format_iso_date(read(encode_workbook(book)).dates[0]) == "2024-01-02T09:30:00"


def test_value_column_is_ambiguous_when_another_has_an_empty_head(read):
    book = encode_workbook(
        make_workbook(("Date", "Shares", "Value"), lambda day, close: [day, close, "=B2*2"])
    )
    with pytest.raises(MixfitError, match="which column"):
        read(book)
    with pytest.raises(MixfitError, match="formulas"):
        read(book, column="Value")
    frame = pd.DataFrame({"A": CLOSES, "B": np.where(np.arange(400) < 350, np.nan, 5)}, DAYS)
    with pytest.raises(MixfitError, match="which column"):
        read(frame.to_csv())
    assert matches_expected_series(read(frame.assign(B="").rename(columns={"B": "Notes"}).to_csv()))


@pytest.mark.parametrize("compress", [lzma.compress, bz2.compress, zstd.compress])
def test_decompression_reads_every_stream(read, compress):
    first = compress(CSV_BYTES[:3000])
    second = compress(CSV_BYTES[3000:])
    assert matches_expected_series(read(first + bytes(8) + second + bytes(4)))
    with pytest.raises(MixfitError, match="damaged"):
        read(first + b"xx" + second[2:])


def make_tar():
    buffer = io.BytesIO()
    member = tarfile.TarInfo("a.csv")
    member.size = len(CSV_BYTES)
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(CSV_BYTES))
    return buffer.getvalue()


def make_feather():
    buffer = io.BytesIO()
    pd.DataFrame({"Close": CLOSES}).to_feather(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (make_tar(), "tar file .*not supported"),
        (make_feather(), "Feather file is not supported"),
        (
            "日付,始値,終値\n2024/01/04,1.5,1.6\n2024/01/05,1.6,1.7\n".encode("shift_jis"),
            "--encoding",
        ),
        (gzip.compress(CSV_BYTES + b"\n" * 20_000_000), "lines are blank"),
    ],
    ids=["tar", "feather", "shift-jis", "blank lines"],
)
def test_unsupported_input_raises_with_its_cause(read, content, cause):
    with pytest.raises(MixfitError, match=cause):
        read(content)
