import json
import os
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from examples import ROOT, read_series
from jsonschema import Draft202012Validator

from mixfit.cli.main import cli
from mixfit.options.table import TableOptions
from mixfit.readers.files.source import open_source

SCHEMA = Draft202012Validator(json.loads((ROOT / "mixfit/schema.json").read_text()))


@pytest.fixture(scope="session")
def reference():
    """The directory of real data that may not be redistributed."""
    directory = os.environ.get("MIXFIT_REFERENCE_DATA")
    if not directory:
        pytest.skip("MIXFIT_REFERENCE_DATA is not set")
    return Path(directory).resolve()


class CommandResult(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def documents(self):
        """Each is validated against the schema, so every test of a document also tests that."""
        documents = [
            json.loads(line, parse_constant=pytest.fail) for line in self.stdout.splitlines()
        ]
        for document in documents:
            SCHEMA.validate(document)
        return documents

    @property
    def document(self):
        (document,) = self.documents
        return document

    @property
    def mixture(self):
        return np.array(
            [[item["weight"], item["mean"], item["sd"]] for item in self.document["components"]]
        ).T

    @property
    def warnings(self):
        return {warning["code"]: warning["message"] for warning in self.document["warnings"]}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in an empty directory, and check its exit code unless that is None."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, piped=None, code=0):
        stdin = piped.stdout if isinstance(piped, CommandResult) else piped
        result = CliRunner(env={"COLUMNS": "80"}).invoke(
            cli, [str(argument) for argument in arguments], stdin, catch_exceptions=False
        )
        assert code in (None, result.exit_code), result.stderr
        return CommandResult(result.exit_code, result.stdout, result.stderr)

    return run_command


@pytest.fixture
def table(tmp_path):
    """Save daily values, and any other columns, as CSV. Value i is on line i + 2."""

    def write_table(values, name="prices.csv", column="Close", **other_columns):
        dates = pd.date_range("2015-01-01", periods=len(values))
        pd.DataFrame({"Date": dates, column: values, **other_columns}).to_csv(
            tmp_path / name, index=False
        )
        return tmp_path / name

    return write_table


@pytest.fixture
def save(tmp_path):
    """Write text or bytes, exactly as given, to a new file and return its path."""
    numbers = count()

    def write_file(content):
        path = tmp_path / f"{next(numbers)}.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write_file


@pytest.fixture
def read(save):
    """The series in a file with this content."""

    def read_content(content, **settings):
        with open_source(save(content)) as source:
            return read_series(source, TableOptions(**settings))

    return read_content
