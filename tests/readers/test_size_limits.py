import bz2
import gzip
import io
import zipfile
from compression import zstd

import pandas as pd
import pytest

from mixfit.errors import MixfitError
from mixfit.readers import cell_rows, size_limits
from mixfit.readers.cell_rows import read_cell_rows
from mixfit.readers.files import parquet, text
from mixfit.readers.files.source import open_source
from mixfit.readers.rows import table


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, zstd.compress])
def test_compressed_table_raises_when_it_expands_beyond_the_limit(read, monkeypatch, compress):
    monkeypatch.setattr(size_limits, "UNCHECKED_EXPANDED_BYTES", 1 << 20)
    rows = b"2024-01-02,100.25\n" * 20_000
    assert read(compress(b"Date,Close\n" + rows), date_column="none").values.size == 20_000
    with pytest.raises(MixfitError, match="expands beyond the limit"):
        read(compress(b"Date,Close\n" + rows) + compress(rows) * 9)


def test_workbook_raises_when_it_expands_beyond_the_limit(read, monkeypatch):
    monkeypatch.setattr(size_limits, "UNCHECKED_EXPANDED_BYTES", 1 << 20)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", bytes(2 << 20))
    with pytest.raises(MixfitError, match="expands beyond the limit"):
        read(buffer.getvalue())


@pytest.mark.parametrize("method", ["to_csv", "to_parquet"])
def test_table_raises_only_above_the_row_limit(read, monkeypatch, method):
    monkeypatch.setattr(table, "MAX_ROWS", 100)
    monkeypatch.setattr(parquet, "MAX_ROWS", 100)
    frame = pd.DataFrame({"Close": [1.5] * 101})
    assert read(getattr(frame[:100], method)()).values.size == 100
    with pytest.raises(MixfitError, match="more rows than the limit of 100"):
        read(getattr(frame, method)())


def test_book_raises_above_the_row_limit(save):
    content = zstd.compress(b"A,1\n" * 1_000_000) * 1_000
    with pytest.raises(MixfitError, match="limit of 500,000"), open_source(save(content)) as source:
        read_cell_rows(source)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_text_blocks_are_whole_lines_at_any_block_size(monkeypatch, newline, encoding):
    expected = "".join(f"{index},€{'x' * (index % 7)}\n\n" for index in range(30))
    file = io.BytesIO(expected.replace("\n", newline).encode(encoding))
    for block_bytes in range(5, 40):
        monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
        blocks = [*text.TextTable(file, encoding, "test").iter_blocks()]
        assert b"".join(blocks).decode() == expected


def test_line_numbers_are_exact_when_a_block_is_split_by_cell_count(read, monkeypatch):
    monkeypatch.setattr(table, "_MAX_BLOCK_CELLS", 14)
    rows = "".join(f"2024-01-{day},{day}.5\n\n" for day in range(10, 30))
    assert read("Date,Close\n" + rows).lines.tolist() == [*range(2, 42, 2)]


@pytest.mark.parametrize(
    ("content", "last_line"),
    [
        (gzip.compress(b'Symbol;Amount\r\n"A" ;1.5\r\n\r\nB;2\r\n'), 4),
        (pd.DataFrame({"Symbol": ["A", "B"], "Amount": [1.5, 2]}).to_parquet(), 3),
    ],
    ids=["gzip", "parquet"],
)
def test_read_cell_rows_returns_cells_with_line_numbers(save, content, last_line):
    with open_source(save(content)) as source:
        rows = cell_rows.read_cell_rows(source).rows
    assert rows == [(1, ["Symbol", "Amount"]), (2, ["A", "1.5"]), (last_line, ["B", "2"])]
