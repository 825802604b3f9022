"""Unattended refits."""

import json
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from examples import COIN, WTI, make_two_clusters

MODEL = Path("model.json")
HISTORY = Path("fits.jsonl")
UPDATE_ARGUMENTS = ["-k", 2, "--update", MODEL, "--history", HISTORY, "-q"]


def read_stored_model():
    return json.loads(MODEL.read_text())


@pytest.mark.parametrize("command", ["kmeans", "em", "gmm", "hmm", "forecast"])
def test_update_is_silent_and_appends_one_line_for_new_data(run, command):
    for until, lines in [("2018-12-19", 1), ("2018-12-19", 1), ("2018-12-20", 2)]:
        options = ["--transform", "log-return", "--last", 500, "--until", until]
        update_arguments = UPDATE_ARGUMENTS[2:] if command == "forecast" else UPDATE_ARGUMENTS
        result = run(command, WTI, *options, *update_arguments)
        assert result.stdout == result.stderr == ""
        assert len(history := HISTORY.read_text().splitlines()) == lines
    assert json.loads(history[-1]).items() >= read_stored_model().items()
    assert 0 < read_stored_model()["drift"]["distance"] < 0.1
    assert result._replace(stdout=history[-1]).document["run_at"] > "2025"


@pytest.mark.parametrize(("transform", "k"), [("log-return", 2), ("log-return", 3), ("none", 3)])
def test_update_keeps_component_ids_over_sixty_refits(run, transform, k):
    refits = []
    for until in pd.read_csv(WTI).query("Date >= '2014-10-01'")["Date"][:60]:
        options = ["--transform", transform, "--last", 1000, "--until", until]
        result = run("gmm", WTI, "-k", k, *options, "--update", MODEL, "-o", "-")
        by_id = np.argsort([component["id"] for component in result.document["components"]])
        refits.append((result.mixture[:, by_id], "new_solution" in result.warnings))
    assert sum(is_new_solution for _, is_new_solution in refits) <= 2
    for ((_, old_means, old_sds), _), ((_, means, sds), is_new_solution) in pairwise(refits):
        distances = np.abs(means[:, None] - old_means) / old_sds + np.abs(
            np.log(sds[:, None] / old_sds)
        )
        assert is_new_solution or distances.argmin(axis=1).tolist() == list(range(k))


def test_update_keeps_ids_when_the_order_changes(run, table):
    noise = np.random.default_rng(0).normal(size=2000)
    for shift in (-0.3, 0.3):
        values = np.where(np.arange(2000) % 2, noise + shift, 6 * noise)
        run("gmm", table(values), *UPDATE_ARGUMENTS)
    assert [(c["id"], round(c["sd"])) for c in read_stored_model()["components"]] == [
        (2, 6),
        (1, 1),
    ]


def test_update_takes_a_clearly_better_solution_with_a_warning(run, table):
    rng = np.random.default_rng(1)
    for sizes in ((400, 300, 60), (60, 300, 400)):
        run(
            "gmm",
            table(rng.permutation(rng.normal(np.repeat([-10, 0, 10], sizes)))),
            *UPDATE_ARGUMENTS,
        )
    assert read_stored_model()["components"][1]["mean"] == pytest.approx(10, abs=0.2)
    assert "new_solution" in [warning["code"] for warning in read_stored_model()["warnings"]]


def test_max_drift_writes_the_model_and_one_alert(run, table):
    run("gmm", table(make_two_clusters()), *UPDATE_ARGUMENTS, "--max-drift", 0.05)
    result = run(
        "gmm", table(make_two_clusters() + 1), *UPDATE_ARGUMENTS, "--max-drift", 0.05, code=4
    )
    assert result.stderr.count("\n") == 1
    assert [move["mean"] for move in read_stored_model()["drift"]["components"]] == pytest.approx(
        [1, 1], 1e-4
    )


def test_max_age_is_measured_from_the_last_row(run):
    days = pd.date_range(end=date.today() - timedelta(days=5), periods=500)
    pd.DataFrame({"Date": days, "Close": make_two_clusters()}).to_csv("prices.csv", index=False)
    assert "stale" in run("gmm", "prices.csv", *UPDATE_ARGUMENTS, "--max-age", "4d", code=3).stderr
    assert not MODEL.exists()
    run("gmm", "prices.csv", *UPDATE_ARGUMENTS, "--max-age", "1w")


LINES = COIN.read_text().splitlines(keepends=True)


@pytest.mark.parametrize(
    ("content", "command", "cause", "can_force"),
    [
        ([], "gmm", "empty", False),
        (["<!DOCTYPE html><html><body>Too many requests</body></html>"], "gmm", "HTML", False),
        (LINES[:-3], "gmm", "backwards", True),
        (LINES[:1] + LINES[-300:], "gmm", "shrunk", True),
        ([*LINES, "2024-12-31,89"], "gmm", "cut off", True),
        ([*LINES, "2204-12-31,89000\n"], "gmm --max-age 4d", "line 1828", False),
        (LINES, "hmm", "method", True),
        (LINES, "gmm --transform log", "transform", True),
        ([LINES[0].replace("Close", "Last"), *LINES[1:]], "gmm", "column", True),
        ([*LINES, "2099-01-01,99000\n"], "gmm --max-iter 1", "did not converge", False),
    ],
)
def test_update_keeps_the_stored_model_on_bad_input(run, content, command, cause, can_force):
    Path("prices.csv").write_text("".join(LINES))
    run("gmm", "prices.csv", *UPDATE_ARGUMENTS)
    before = MODEL.read_bytes(), HISTORY.read_bytes()
    Path("prices.csv").write_text("".join(content))
    result = run(*command.split(), "prices.csv", *UPDATE_ARGUMENTS, code=1)
    assert cause in result.stderr
    assert (MODEL.read_bytes(), HISTORY.read_bytes()) == before
    assert ("--force" in result.stderr) == can_force
    run(*command.split(), "prices.csv", *UPDATE_ARGUMENTS, "--force", code=int(not can_force))


def test_update_skips_a_truncated_last_row(run, table):
    path = table(100 + make_two_clusters(), Volume=1000)
    path.write_text(path.read_text() + "2030-01-01,1")
    run("gmm", path, *UPDATE_ARGUMENTS)
    assert read_stored_model()["data"]["last_price"] == pytest.approx(100 + make_two_clusters()[-1])


def test_history_starts_a_new_line_after_a_truncated_one(run):
    run("gmm", COIN, *UPDATE_ARGUMENTS)
    HISTORY.write_bytes(truncated := HISTORY.read_bytes()[:-2])
    run("gmm", COIN, *UPDATE_ARGUMENTS)
    first, second = HISTORY.read_bytes().splitlines()
    assert first == truncated
    assert json.loads(second)["components"] == read_stored_model()["components"]


def test_history_refuses_another_kind_of_file(run, table):
    before = (other := table(make_two_clusters())).read_bytes()
    run("gmm", COIN, "--history", other, code=1)
    assert other.read_bytes() == before


def test_update_keeps_the_mode_and_the_symlink(run):
    (real := Path("real.json")).touch(mode=0o640)
    MODEL.symlink_to(real)
    run("gmm", COIN, *UPDATE_ARGUMENTS)
    assert MODEL.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert read_stored_model()["method"] == "gmm"
