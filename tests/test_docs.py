"""The manual's commands run, and its tables are what they print."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import pandas as pd
import pytest
from examples import ROOT, simulate_market

from mixfit.cli.main import cli
from mixfit.errors import WarningCode

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def find_code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.fixture
def run_pipeline(run, tmp_path):
    """Run a line of a shell script in this process, which is far quicker. Returns what it shows."""
    shutil.copytree(ROOT / "sample_data", tmp_path / "sample_data")

    def run_pipeline(line):
        out = None
        displayed = ""
        for command in re.split(r" \| (?=mixfit|jq)", line):
            program, *arguments = shlex.split(command)
            if program == "mixfit":
                _, out, err = run(*arguments, piped=out)
                displayed += err
            elif program == "printf":  # it writes a file
                subprocess.run(command, shell=True, check=True)
            elif shutil.which(program):
                out = subprocess.check_output([program, *arguments], input=out, text=True)
                assert out
        return displayed

    return run_pipeline


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page_examples_run_and_links_resolve(run_pipeline, page):
    text = page.read_text()
    lines = "".join(find_code_blocks(text, "sh")).splitlines()
    lines += re.findall(r"\.venv/bin/(mixfit .*)", "".join(find_code_blocks(text, "bash")))
    displayed = "".join(run_pipeline(line) for line in lines if line and not line.startswith("#"))
    for printed in find_code_blocks(text, "text"):
        assert printed in displayed
    exec("".join(find_code_blocks(text, "python")), {})
    for model in find_code_blocks(text, "json"):
        Path("bare.json").write_text(model)
        run_pipeline("mixfit sample bare.json")
    for book in find_code_blocks(text, "csv"):
        Path("book.csv").write_text(book)
        run_pipeline("mixfit forecast sample_data/market.csv --book book.csv")
    for link, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / link if link else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", item).replace(" ", "-") for item in headings]


@pytest.mark.parametrize("name", ["", *cli.commands])
def test_help_examples_run(run, run_pipeline, name):
    examples = re.findall(r"^ +(mixfit .*)", run(*name.split(), "--help").stdout, re.MULTILINE)
    assert examples
    for example in examples:
        run_pipeline(example)


@pytest.mark.parametrize("line", find_code_blocks(MANUAL, "cron"), ids=lambda line: line.split()[9])
def test_cron_example_runs_silently(tmp_path, line):
    command = line.split("&& ")[1].replace("/opt/mixfit/.venv/bin/", f"{sys.executable} -m ")
    dates = pd.date_range("2020-01-01", date.today(), name="Date")
    prices = simulate_market(len(dates) - 1).set_axis(dates).rename(columns={"D": "SPY"})
    prices["A"].to_csv(tmp_path / "prices.csv")
    (tmp_path / "prices").mkdir()
    for name, item in prices.items():
        item.rename("Close").to_csv(tmp_path / f"prices/{name}.csv")
    (tmp_path / "book.csv").write_text("Ticker,Amount\nA,5000\nB,-2000\n")
    process = subprocess.run(
        command, shell=True, cwd=tmp_path, env={"PATH": os.defpath}, capture_output=True
    )
    assert (process.returncode, process.stdout, process.stderr) == (0, b"", b"")
    assert [*tmp_path.glob("*.json")]


def test_every_warning_code_is_documented():
    assert {code for code in WarningCode if f"`{code}`" not in MANUAL} == set()
