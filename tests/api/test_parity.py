"""Each command and its function have the same options, results and refusals."""

import inspect
import json
import re

import click
import pandas as pd
import pytest
from examples import COIN, MARKET
from matplotlib.figure import Figure

import mixfit
from mixfit.api.keywords import get_keyword_names
from mixfit.api.models import ModelResult
from mixfit.cli.main import cli
from mixfit.errors import OptionError, get_option_name
from mixfit.options.book import BookOptions
from mixfit.options.run import ExecutionOptions, OutputOptions
from mixfit.options.table import InputOptions, TableOptions
from mixfit.pipeline.registry import COMMAND_LOADERS

COMMANDS = {name: load() for name, load in COMMAND_LOADERS.items()}
METHODS = {"score": ModelResult.score, "sample": ModelResult.sample}
FUNCTIONS = {name: getattr(mixfit, name) for name in COMMANDS if name in mixfit.__all__}
OUTPUT_KEYWORDS = OutputOptions.get_keywords()
EXECUTION_KEYWORDS = ExecutionOptions.get_keywords()
TEXT_METAVARS = {"COLUMN", "COLUMN=VALUE", "NAME", "NAME|NUMBER", "LENGTH", "FORMAT", "CHARACTER"}
REQUIRED_KEYWORDS = {"option": {"strike": 90_000, "horizon": 2}}

SERIES_CASES = [
    ("kmeans", {"k": 2}),
    ("em", {"k": 2, "transform": "log"}),
    ("gmm", {"k": 2, "transform": "log-return", "family": "t", "last": 900}),
    ("hmm", {"k": 2, "transform": "return", "resample": "1w"}),
    ("compare", {"transform": "log-return", "folds": 3, "candidates": "laplace,gmm-2"}),
    ("describe", {"transform": "diff", "since": "2022-01-01"}),
    ("forecast", {"horizon": "5d", "level": "95%", "position": -100, "touch": 90_000}),
    ("backtest", {"window": "500", "refit": 400}),
    ("option", {"strike": 90_000, "horizon": 2, "rate": "5%"}),
]
JOINT_CASES = [
    ("gmm", {"k": 2, "transform": "log-return", "all_columns": True, "joint": True}),
    ("describe", {"all_columns": True, "joint": True}),
    ("forecast", {"all_columns": True, "joint": True}),
    ("forecast", {"book": "BANK=5000,OIL=-2000"}),
    ("backtest", {"refit": 400, "all_columns": True, "joint": True}),
    ("allocate", {"max_weight": "30%", "all_columns": True}),
]


def to_arguments(keywords):
    arguments = []
    for keyword, value in keywords.items():
        arguments.append(get_option_name(keyword))
        if value is not True:
            arguments.append(value)
    return arguments


def remove_provenance(document):
    codes = [warning["code"] for warning in document["warnings"]]
    return json.loads(json.dumps(document)) | {"data": document["data"]["n"], "warnings": codes}


def get_click_options(name):
    return [item for item in cli.commands[name].params if isinstance(item, click.Option)]


def get_function_keywords(function):
    names = get_keyword_names(inspect.unwrap(function), function.keywords_type)
    return names - {"self", "data", "values", "start"}


def test_every_command_is_registered():
    assert cli.commands.keys() == COMMANDS.keys()
    assert COMMANDS.keys() - FUNCTIONS.keys() - METHODS.keys() == {"eval", "plot"}


@pytest.mark.parametrize("name", [*FUNCTIONS, *METHODS])
def test_command_and_function_have_the_same_options(name):
    options = {option.name for option in get_click_options(name)} - OUTPUT_KEYWORDS
    keywords = get_function_keywords((FUNCTIONS | METHODS)[name])
    # A command also uses workers for several series, which a function never fits separately.
    assert options - keywords <= EXECUTION_KEYWORDS
    assert keywords - options == set()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_option_reaches_a_record(name):
    records = [InputOptions, TableOptions, ExecutionOptions, OutputOptions, BookOptions]
    known = {"exog", "book", "init"}.union(
        *(record.get_keywords() for record in (*records, COMMANDS[name].options_type))
    )
    assert {option.name for option in get_click_options(name)} - known == set()


@pytest.mark.parametrize("function", [*FUNCTIONS.values(), *METHODS.values(), mixfit.read])
def test_docstring_describes_every_keyword(function):
    headings = re.findall(r"^([\w*, ]+) : ", inspect.getdoc(function), re.MULTILINE)
    described = set(re.findall(r"\w+", " ".join(headings)))
    assert get_function_keywords(function) - described == set()


@pytest.mark.parametrize(("name", "keywords"), SERIES_CASES)
def test_function_gives_the_document_of_its_command(run, name, keywords):
    function = FUNCTIONS[name]
    expected = run(name, COIN, *to_arguments(keywords))
    table = pd.read_csv(COIN, index_col=0, parse_dates=True, dtype=str).map(float)  # exact floats
    for data in (table, table["Close"], table["Close"][::-1], table.reset_index()):
        actual = function(data, **keywords).to_dict()
        assert remove_provenance(actual) == remove_provenance(expected.document)
    for data in (COIN, mixfit.read(COIN)):
        result = function(data, **keywords)
        result.save("saved.json")
        assert mixfit.load("saved.json").to_dict() == expected.document
    assert isinstance(result.plot(), Figure)
    assert repr(result).splitlines()[0] == expected.stderr.splitlines()[0]
    assert "<table>" in result._repr_html_()


@pytest.mark.parametrize(("name", "keywords"), JOINT_CASES)
def test_function_gives_the_joint_document_of_its_command(run, name, keywords):
    function = FUNCTIONS[name]
    expected = run(name, MARKET, *to_arguments(keywords)).document
    assert json.loads(json.dumps(function(MARKET, **keywords).to_dict())) == expected
    other_keywords = {key: value for key, value in keywords.items() if value is not True}
    result = function(mixfit.read(MARKET, all_columns=True), **other_keywords)
    assert remove_provenance(result.to_dict()) == remove_provenance(expected)
    assert isinstance(result.plot(), Figure)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("value", [-1, 0, 2.5, 40, float("nan"), "x"])
def test_command_and_function_refuse_the_same_values(run, name, value):
    """The input is missing, so a valid value also fails, but later and with exit code 1."""
    keywords = get_function_keywords(FUNCTIONS[name]) - EXECUTION_KEYWORDS
    for option in get_click_options(name):
        if option.is_flag or option.name not in keywords or isinstance(option.type, click.Path):
            continue
        if option.metavar in TEXT_METAVARS and not isinstance(value, str):
            continue  # on a command line, every value is text
        arguments = REQUIRED_KEYWORDS.get(name, {}) | {option.name: value}
        with pytest.raises(mixfit.MixfitError) as raised:
            FUNCTIONS[name]("missing.csv", **arguments)
        run(name, "missing.csv", *to_arguments(arguments), code=raised.value.exit_code)
        if isinstance(raised.value, OptionError):
            assert raised.value.parameter == option.name


@pytest.mark.parametrize(
    ("name", "keywords", "expected"),
    [
        ("gmm", {"column": "Close", "all_columns": True}, "not both"),
        ("gmm", {"jobs": 2, "scheduler": "tcp://127.0.0.1:1"}, "not both"),
        ("gmm", {"max_iter": 0}, "expected an integer"),
        ("forecast", {"seed": -1}, "expected an integer"),
        ("forecast", {"last": 2.5}, "expected an integer"),
        ("forecast", {"level": 99}, "0.99"),
        ("forecast", {"level": 0.05}, "0.95"),
        ("option", {"strike": 9, "horizon": 1, "rate": 5}, "0.05"),
        ("option", {"strike": 9, "horizon": 1, "yield_": 2}, "0.02"),
        ("allocate", {"max_weight": 40}, "0.4"),
        ("allocate", {"max_weight": 2}, "0.02"),
        ("allocate", {"min_weight": -20}, "-0.2"),
        ("allocate", {"expected_returns": "BANK=7"}, "0.07"),
    ],
)
def test_invalid_options_are_refused_with_a_remedy(run, name, keywords, expected):
    assert expected in run(name, MARKET, *to_arguments(keywords), code=2).stderr
    with pytest.raises(OptionError, match=re.escape(expected)):
        FUNCTIONS[name](MARKET, **keywords)


def test_percentage_equals_its_fraction():
    actual = mixfit.option(COIN, 90_000, 1, rate="5%", yield_="1.25%").options
    expected = mixfit.option(COIN, 90_000, 1, rate=0.05, yield_=0.0125).options
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    assert (
        mixfit.option(COIN, 90_000, 1, rate="150%").options["call"].iloc[0]
        > expected["call"].iloc[0]
    )
