"""The files that earlier releases wrote still open."""

import json
import shutil
from pathlib import Path

import pytest
from examples import COIN, MARKET, ROOT

import mixfit

SAVED = ROOT / "tests/saved"


def assert_contains(actual, expected):
    """Assert that every field of `expected` is in `actual`. A migration may add fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    else:
        assert actual == expected


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.json")), ids=lambda path: path.stem)
def test_load_keeps_every_field(path):
    expected = json.loads(path.read_text()) | {"format": "mixfit/2"}
    assert_contains(mixfit.load(path).to_dict(), expected)


@pytest.mark.parametrize(
    "path",
    [path for path in sorted(SAVED.glob("*.json")) if "components" in json.loads(path.read_text())],
    ids=lambda path: path.stem,
)
def test_eval_and_sample_accept_a_saved_model(run, path):
    saved = json.loads(path.read_text())
    assert len(run("sample", path, "-n", 3).stdout.splitlines()) == 4
    if "series" not in saved:
        expected = {key: saved[key] for key in saved.keys() - {"format", "method", "warnings"}}
        assert_contains(run("eval", path).document, expected)


@pytest.mark.parametrize(
    "name",
    [
        *("mixfit1-kmeans", "mixfit1-em", "mixfit1-gmm", "mixfit1-hmm", "mixfit1-forecast"),
        *("mixfit2-gmm-t", "mixfit2-hmm-t"),
        *("mixfit2-gmm-joint", "mixfit2-hmm-joint", "mixfit2-forecast-joint"),
    ],
)
def test_update_continues_from_a_saved_model(run, name):
    shutil.copy(SAVED / f"{name}.json", "model.json")
    saved = json.loads(Path("model.json").read_text())
    table = [MARKET, "-c", "BANK", "-c", "OIL", "--joint"] if "series" in saved else [COIN]
    arguments = [*table, "--transform", "log-return", "--update", "model.json", "-o", "-"]
    actual = run(saved["method"], *arguments).document
    expected_ids = [component["id"] for component in saved["components"]]
    actual_ids = [component["id"] for component in actual["components"]]
    assert actual_ids[: len(expected_ids)] == expected_ids
    assert actual["drift"]["distance"] < (0.1 if saved["method"] == "forecast" else 0.01)


def test_migration_writes_out_the_implicit_settings(run):
    saved = json.loads((SAVED / "mixfit1-forecast.json").read_text())
    assert "gaps" not in saved["data"]
    assert "window" not in saved["forecast"]
    actual = mixfit.load(SAVED / "mixfit1-forecast.json").to_dict()
    assert actual["data"]["gaps"] == "keep"
    assert actual["forecast"]["window"] == saved["forecast"]["n"]


@pytest.mark.parametrize("command", ["gmm -k 2", "hmm -k 2 --family t", "forecast --position 5"])
def test_history_of_an_earlier_release_gains_no_line_on_unchanged_data(run, command):
    shutil.copy(SAVED / "history.jsonl", "history.jsonl")
    run(*command.split(), COIN, "--transform", "log-return", "--history", "history.jsonl")
    assert Path("history.jsonl").read_bytes() == (SAVED / "history.jsonl").read_bytes()
