"""Layout of blocks as text."""

import io
import os
import subprocess
import sys

from examples import COIN

from mixfit.report.blocks import TableBlock, TableColumn, TextBlock
from mixfit.report.terminal import STYLE_VARIABLES, format_blocks, print_blocks

TABLE = TableBlock(
    "",
    [
        TableColumn("name", ["日経", "b"], is_left_aligned=True),
        TableColumn("two\nlines", ["1", "22"]),
    ],
)


def test_table_aligns_wide_characters_and_multiline_titles():
    expected = ["        two", "name  lines", "───────────", "日経      1", "b        22"]
    assert format_blocks([TABLE]).splitlines() == expected


def test_table_repeats_first_column_when_too_wide():
    table = TableBlock("", [TableColumn(name, [name * 4]) for name in "abc"])
    lines = format_blocks([table], 10).splitlines()
    assert [line for line in lines if "aaaa" in line] == ["aaaa  bbbb", "aaaa  cccc"]


def test_stderr_output_uses_ascii_when_encoding_lacks_box_characters(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stderr", stream)
    print_blocks([TableBlock("", [TableColumn("bar", ["██"])])])
    assert stream.buffer.getvalue().split() == [b"bar", b"---", b"##"]


def test_stderr_output_is_styled_and_wrapped_when_color_is_forced(monkeypatch, capsys):
    for name, value in {"FORCE_COLOR": "1", "COLUMNS": "20", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    print_blocks([TextBlock("one two three four five six", "warning")])
    first_line, second_line = capsys.readouterr().err.splitlines()
    assert first_line.startswith("\x1b[")
    assert second_line == "three four five six"


def test_gmm_does_not_import_rich_when_stderr_is_not_a_terminal():
    command = [sys.executable, "-X", "importtime", "-m", "mixfit", "gmm", COIN]
    environment = {name: value for name, value in os.environ.items() if name not in STYLE_VARIABLES}
    log = subprocess.run(
        command, capture_output=True, text=True, check=True, env=environment
    ).stderr
    module_names = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "mixfit.report.terminal" in module_names
    assert "rich" not in module_names
