"""UTC offsets, futures contracts, and the row numbers of a DataFrame."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from mixfit.options.table import TableOptions
from mixfit.readers.files import text
from mixfit.readers.files.source import open_source
from mixfit.readers.read import read_frame, read_raw_series


@pytest.fixture
def read_rows(save):
    def read_content(content, **options):
        if isinstance(content, pd.DataFrame):
            return read_frame(content, [TableOptions(**options)])[0].rows
        with open_source(save(content)) as source:
            return read_raw_series(source, [TableOptions(**options)])[0].rows

    return read_content


def convert_index_to_arrow(frame):
    return frame.set_axis(frame.index.astype(pd.ArrowDtype(pa.timestamp("ns", frame.index.tz))))


CONVERTERS = {
    "csv": lambda frame: frame.to_csv(),
    "parquet": lambda frame: frame.to_parquet(),
    "frame": lambda frame: frame,
    "arrow index": convert_index_to_arrow,
    "arrow column": lambda frame: convert_index_to_arrow(frame).reset_index(),
    "objects": lambda frame: frame.set_axis(frame.index.astype(object)),
}


@pytest.mark.parametrize("convert", CONVERTERS.values(), ids=CONVERTERS)
@pytest.mark.parametrize(
    ("zone", "frequency"), [("America/New_York", "10min"), ("Asia/Tokyo", "D"), (None, "h")]
)
def test_zoned_times_are_sorted_by_instant_and_keep_offsets(read_rows, convert, zone, frequency):
    times = pd.date_range("2024-11-03", periods=40, freq=frequency, tz=zone, name="Date")
    frame = pd.DataFrame({"Close": np.arange(40) + 0.5}, times)
    rows = read_rows(convert(frame.sample(frac=1, random_state=0)))
    assert rows.prices.tolist() == frame["Close"].tolist()
    assert (rows.dates == times.tz_localize(None)).all()
    if zone is None:
        assert rows.utc_offsets is None
    else:
        assert rows.utc_offsets.tolist() == [time.utcoffset().total_seconds() for time in times]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-01-02T10:00Z", "2024-01-02T16:30+05:30"], [0, 19_800]),
        (["2024-01-02 10:00 EST", "2024-07-02 10:00 EDT"], [-18_000, -14_400]),
        (["1704189600", "1704193200"], [0, 0]),
        (["2024-01-02 10:00", "2024-01-03 10:00+01:00"], None),
        (["2024-01-02 10:00+01:00", "2024-01-03 10:00"], None),
    ],
)
def test_utc_offsets_are_set_only_when_every_row_has_one(read_rows, cells, expected):
    utc_offsets = read_rows("Date,Close\n" + "".join(f"{cell},1.5\n" for cell in cells)).utc_offsets
    assert (None if utc_offsets is None else utc_offsets.tolist()) == expected


def test_utc_offsets_stay_aligned_when_only_a_middle_block_has_them(read_rows, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 200)
    lines = [
        f"2024-{month:02}-{day:02} 10:00{'+01:00' if month == 2 else ''},1.5\n"
        for month in (1, 2, 3)
        for day in range(1, 29)
    ]
    rows = read_rows("Date,Close\n" + "".join(lines), since="2024-02", until="2024-02")
    assert rows.utc_offsets.tolist() == [3600] * 28


def make_futures_csv(name, labels):
    rows = (f"2024-01-{day:02},{label},{100 + day / 4}\n" for day, label in enumerate(labels, 1))
    return f"Date,{name},Close\n" + "".join(rows)


@pytest.mark.parametrize(
    ("name", "front", "back"),
    [
        ("Contract", "CLG24", "CLH24"),
        ("Expiry", "2024-02-20", "2024-03-19"),
        ("Delivery Month", "202402", "202403"),
        ("CLOSE_CONTRACT", "20240200", "20240300"),
        ("Symbol", "ESH4", "ESM4"),
    ],
)
def test_contracts_change_only_at_the_roll(read_rows, name, front, back):
    labels = [front] * 5 + [front if name == "Symbol" else ""] + [front] * 6 + [back] * 12
    contracts = read_rows(make_futures_csv(name, labels), column="Close").contracts
    assert np.flatnonzero(contracts[1:] != contracts[:-1]).tolist() == [11]


@pytest.mark.parametrize(
    ("name", "labels"),
    [("Symbol", ["OLD"] * 12 + ["NEW"] * 12), ("Expiry", [f"2024-02-{i}" for i in range(10, 29)])],
)
def test_contracts_are_absent_for_a_rename_or_a_constant_maturity(read_rows, name, labels):
    assert read_rows(make_futures_csv(name, labels)).contracts is None


def test_read_frame_numbers_rows_from_zero():
    frame = pd.DataFrame({"x": [1.5, np.nan, 2.5]}, pd.date_range("2024-01-02", periods=3))
    (series,) = read_frame(frame, [TableOptions()])
    assert series.rows.lines.tolist() == [0, 2]
    assert "on row 1" in series.warnings[0].message
    (failure,) = read_frame(frame, [TableOptions(strict=True)])
    assert failure.error.line_numbers == (1,)
