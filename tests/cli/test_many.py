"""Many series at once, and rolling windows."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import COIN, WTI, make_two_clusters

from mixfit.pipeline.runner import MIN_EARLY_START_JOB_COUNT

TICKERS = ["NA", "0700", "../BRK/B", "=cmd()"]


@pytest.fixture
def write_stacked_table(tmp_path):
    def write_stacked_table(tickers=TICKERS, flat=None):
        days = pd.date_range("2020-01-01", periods=500)
        parts = [
            pd.DataFrame(
                {
                    "Date": days,
                    "Ticker": ticker,
                    "Close": 50 * i + make_two_clusters() * (ticker != flat),
                }
            )
            for i, ticker in enumerate(tickers, 1)
        ]
        pd.concat(parts).sort_values("Date", kind="stable").to_csv(
            tmp_path / "all.csv", index=False
        )
        return "all.csv"

    return write_stacked_table


def get_series_names(documents):
    return [document["data"]["series"] for document in documents]


def test_by_fits_each_series_as_if_alone(run, write_stacked_table):
    piped = run(
        "gmm",
        piped=run("em", piped=run("kmeans", write_stacked_table(), "--by", "ticker", "-k", 2)),
    )
    assert get_series_names(piped.documents) == TICKERS
    for ticker, document in zip(TICKERS, piped.documents, strict=True):
        alone = run("gmm", "all.csv", "--where", f"Ticker={ticker}", "-k", 2).document
        assert document["fit"]["log_likelihood"] == pytest.approx(alone["fit"]["log_likelihood"])
        assert document["data"]["checksum"] == alone["data"]["checksum"]
        assert ticker in piped.stderr


def test_series_come_from_columns_and_from_files(run, table):
    wide_table = table(make_two_clusters(), Open=make_two_clusters() + 1)
    assert get_series_names(run("kmeans", wide_table, "-c", "open", "-c", "close").documents) == [
        "Open",
        "Close",
    ]
    result = run("kmeans", WTI, "absent.csv", COIN, code=1)
    assert get_series_names(result.documents) == ["wti", "coin"]
    assert "series absent" in result.stderr


@pytest.mark.parametrize(
    "command", ["hmm", "describe", "eval", "forecast", "option --strike 50 --horizon 1"]
)
def test_command_accepts_a_stream_of_models(run, write_stacked_table, command):
    models = run(
        "gmm", write_stacked_table(), "--by", "Ticker", "-k", 2, "--transform", "log-return"
    )
    assert get_series_names(run(*command.split(), piped=models).documents) == TICKERS


@pytest.mark.parametrize("command", ["score", "sample -n 500"])
def test_csv_names_the_series_and_escapes_formulas(run, write_stacked_table, command):
    result = run(
        *command.split(), piped=run("gmm", write_stacked_table(), "--by", "Ticker", "-k", 2)
    )
    rows = pd.read_csv(io.StringIO(result.stdout), dtype={"series": str}, keep_default_na=False)
    means = rows.groupby("series", sort=False)["value"].mean()
    assert list(means.index) == ["NA", "0700", "../BRK/B", "'=cmd()"]
    assert means.tolist() == pytest.approx([52, 102, 152, 202], abs=0.5)


def test_where_selects_a_series_from_a_stream(run, write_stacked_table):
    models = run("kmeans", write_stacked_table(), "--by", "Ticker")
    selected = run("kmeans", "--where", "Ticker=0700", piped=models).document
    assert selected["data"] == models.documents[1]["data"]
    other_series = run(
        "kmeans", "--where", "Ticker=0700", piped=models.stdout.splitlines()[0]
    ).document
    assert "series" not in other_series["data"]


def test_series_name_is_the_path_only_if_stems_collide(run, table):
    Path("more").mkdir()
    paths = [table(make_two_clusters(), name) for name in ("a.csv", "b.csv", "more/b.csv")]
    assert get_series_names(run("kmeans", *paths).documents) == ["a", *map(str, paths[1:])]


def test_plot_paths_stay_in_their_directory(run, write_stacked_table, tmp_path):
    Path("out").mkdir()
    run("kmeans", write_stacked_table(), "--by", "Ticker", "--plot", "out/{series}.png")
    assert [path.parent.name for path in tmp_path.rglob("*.png")] == ["out"] * 4
    assert (
        "{series}" in run("kmeans", "all.csv", "--by", "Ticker", "--plot", "x.png", code=2).stderr
    )


def test_update_keeps_the_last_good_model_of_each_series(run, write_stacked_table):
    def run_update(path, *arguments, code):
        result = run(
            "gmm", path, "--by", "Ticker", "-k", 2, "--update", "m.jsonl", *arguments, code=code
        )
        return result.stderr, [
            json.loads(line) for line in Path("m.jsonl").read_text().splitlines()
        ]

    _, first = run_update(write_stacked_table(), code=0)
    stderr, second = run_update(write_stacked_table(TICKERS[:3], flat="0700"), code=1)
    assert "series 0700" in stderr
    assert "series =cmd()" in stderr
    assert [old == new for old, new in zip(first[:3], second, strict=True)] == [False, True, False]
    assert run_update(write_stacked_table(TICKERS[:3]), "-q", code=0)[0] == ""


def test_jobs_does_not_change_the_output(run, write_stacked_table):
    command = ["gmm", write_stacked_table(flat="0700"), "--by", "Ticker", "--jobs"]
    assert run(*command, 2, code=1) == run(*command, 1, code=1)


@pytest.mark.parametrize("command", ["kmeans", "em", "gmm", "hmm"])
def test_rolling_windows_end_at_the_newest_row(run, command):
    result = run(command, COIN, "-k", 2, "--transform", "diff", "--rolling", 800, "--every", 500)
    changes = np.diff(pd.read_csv(COIN)["Close"])
    windows = [changes[stop - 800 : stop] for stop in (825, 1325, 1825)]
    assert [document["data"]["sd"] for document in result.documents] == pytest.approx(
        [window.std() for window in windows]
    )
    assert all(
        {component["id"] for component in document["components"]} == {1, 2}
        for document in result.documents
    )
    described = run("describe", piped=result).documents
    assert [document["data"] for document in described] == [
        document["data"] for document in result.documents
    ]


def test_workers_started_during_preparation_give_serial_output(run):
    values = np.random.default_rng(0).normal(100, 5, (60, MIN_EARLY_START_JOB_COUNT))
    pd.DataFrame(values).add_prefix("T").to_csv("wide.csv", index=False)
    command = ["kmeans", "wide.csv", "--all-columns", "-q", "--jobs"]
    assert run(*command, 2).stdout == run(*command, 1).stdout
