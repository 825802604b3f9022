"""Corrupt input and extreme options give a result or an error, and never a traceback or NaN.

The `run` fixture lets any exception through, and checks each document against the schema.
"""

import json
import os
import random
from pathlib import Path

import click
import pytest
from examples import COIN, MARKET

from mixfit.cli.main import cli

SEED_COUNT = int(os.environ.get("MIXFIT_STRESS_SEEDS", 150))
TABLE_COMMANDS = [
    *("kmeans", "em -k 2 --max-iter 50", "gmm -k 2 --errors", "hmm -k 2", "describe", "forecast"),
    *("gmm --transform return", "backtest --window 60", "option --strike 9 --horizon 1"),
]
MODEL_COMMANDS = [
    *TABLE_COMMANDS,
    "eval",
    "score",
    "sample -n 5",
    "forecast --horizon 2",
    "allocate",
]
MODEL_COMMANDS += ["forecast --book BANK=1,OIL=-2", "plot -o fit.svg"]
MODEL_WRITERS = [f"{name} {COIN}" for name in ("kmeans -k 2", "gmm -k 2", "hmm -k 2", "forecast")]
MODEL_WRITERS += [f"{name} {COIN} -k 2 --family t --trace" for name in ("gmm", "hmm")]
MODEL_WRITERS += [
    f"{name} {MARKET} -c BANK -c OIL --joint" for name in ("gmm -k 2", "hmm -k 2", "forecast")
]
MODEL_WRITERS += [f"forecast {MARKET} --book BANK=1,OIL=-2"]
INVALID_BYTES = [
    b"",
    b",",
    b";",
    b'"',
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"-",
    b".",
    b" ",
    b"e",
    b"nan",
]
INVALID_BYTES += [
    b"inf",
    b"1e308",
    b"1e-320",
    b"9" * 70,
    b"9999-12-31",
    b"Date,Close\n",
    b"$",
    b"\x1b[2J",
]
INVALID_VALUES = [
    None,
    True,
    0,
    -1,
    0.5,
    1e-300,
    1e-90,
    1e90,
    1e308,
    float("nan"),
    10**30,
    "",
    "x",
    "\ud800",
]
INVALID_VALUES += [[], {}, [[]], [0, 0], {"a": 1}]


def assert_clean_exit(result):
    assert result.code in (0, 1, 2, 4)  # 4 is an alert
    assert ("Error: " in result.stderr) == (result.code in (1, 2))
    if not result.stdout.startswith("{"):
        assert "nan" not in result.stdout
    elif json.loads(result.stdout.splitlines()[0], parse_constant=pytest.fail)["method"] != "eval":
        assert result.documents  # eval passes on the fields that it does not use, right or wrong


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_corrupt_table_gives_no_traceback(run, seed):
    rng = random.Random(seed)
    lines = COIN.read_bytes().splitlines(keepends=True)[: rng.choice([2, 5, 40, 150, 150])]
    content = bytearray(b"".join(lines))
    for _ in range(rng.choice([1, 2, 5, 30])):
        position = rng.randrange(rng.choice([30, len(content) + 1]))
        content[position : position + rng.choice([0, 1, 3, 20])] = rng.choice(INVALID_BYTES)
    Path("prices.csv").write_bytes(content)
    assert_clean_exit(run(*rng.choice(TABLE_COMMANDS).split(), "prices.csv", code=None))


def iter_fields(value):
    """Every container in a document, with each of its keys."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    )
    for key in keys:
        yield value, key
        yield from iter_fields(value[key])


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_corrupt_model_gives_no_traceback(run, seed):
    rng = random.Random(seed)
    options = ["--transform", "log-return", "--last", 120, "--update", "model.json", "-o", "-"]
    writer = rng.choice(MODEL_WRITERS).split()
    document = run(*writer, *options).document
    for _ in range(rng.choice([1, 1, 3])):
        container, key = rng.choice(list(iter_fields(document)))
        container[key] = json.loads(json.dumps(rng.choice(INVALID_VALUES)))
    Path("model.json").write_text(json.dumps(document))
    for command in rng.sample(MODEL_COMMANDS, 2):
        assert_clean_exit(run(*command.split(), "model.json", code=None))
    assert_clean_exit(run(*writer, *options, code=None))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"format": "mixfit/3"}, "format is 'mixfit/3'"),
        ({"components": None}, "components must be"),
        ({"components": [{"weight": 1, "mean": 0, "sd": -1}]}, "components[0].sd"),
        ({"components": [{"weight": 0.5, "mean": 0, "sd": 1}]}, "add up to 1"),
        ({"data": {"transform": "sqrt"}}, "data.transform"),
        ({"method": "hmm"}, "transition"),
    ],
)
def test_invalid_model_error_names_its_field(run, change, expected):
    model = {"format": "mixfit/1", "components": [{"weight": 1, "mean": 0, "sd": 1}]}
    assert expected in run("eval", piped=json.dumps(model | change), code=1).stderr


@pytest.mark.parametrize("name", cli.commands)
def test_extreme_option_value_gives_no_traceback(run, name):
    run("gmm", COIN, "-k", 2, "--transform", "log-return", "--last", 120, "-o", "model.json")
    required = {"option": "--strike 9 --horizon 1", "plot": "-o x.png", "backtest": "--window 60"}
    for option in cli.commands[name].params:
        if isinstance(option, click.Option) and option.metavar not in (None, "FILE", "ADDRESS"):
            for value in ("nan", "inf", "-1", "0", "", "1e99", "1e-300", "9" * 30):
                arguments = [*required.get(name, "").split(), option.opts[0], value]
                assert_clean_exit(run(name, "model.json", *arguments, code=None))
