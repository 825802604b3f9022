"""Removal of directories from text."""

import pytest

from mixfit.report.path_redaction import make_path_redactor, remove_directories


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/home/ann/prices.csv: no rows.", "prices.csv: no rows."),
        ("Cannot read '/home/ann/My Fund/prices'.", "Cannot read 'prices'."),
        (r"series C:\Users\Ann Lee\prices.xlsx: no rows.", "series prices.xlsx: no rows."),
        (r"\\server\share\prices is empty.", "prices is empty."),
        ("~/data/a.csv and ../clients/b", "a.csv and b"),
        ("clients/acme/model.json, document 2", "model.json, document 2"),
        ("/data/a.csv has no column BTC/USD.", "a.csv has no column BTC/USD."),
        ("Pass `--init /data/model.json`.", "Pass `--init model.json`."),
    ],
)
def test_remove_directories_keeps_file_name(text, expected):
    assert remove_directories(text) == expected


@pytest.mark.parametrize(
    "text", ["BTC/USD.P", "close [/share]", "01/02/2024", "%d/%m/%Y", "N/A", "1 / 3", "coin/Close"]
)
def test_remove_directories_preserves_text_that_is_not_a_path(text):
    assert remove_directories(text) == text


@pytest.mark.parametrize("path", ["Acme, Inc. (2024)/prices", "v1.old data/prices", "a/b/prices"])
def test_path_redactor_removes_any_directory_of_known_path(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    redact_paths = make_path_redactor([path, None, "-"])
    assert redact_paths(f"{path}: see {tmp_path / path}.") == "prices: see prices."


def test_path_redactor_numbers_different_files_with_one_name():
    redact_paths = make_path_redactor(["a/prices.csv", "b/prices.csv", "./a/prices.csv"])
    assert redact_paths("b/prices.csv, a/prices.csv") == "prices.csv (2), prices.csv (1)"
