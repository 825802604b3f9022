"""The HTML report that --report writes."""

import re
import shutil
import subprocess
from html import escape
from pathlib import Path

import pytest
from examples import COIN, MARKET, make_two_clusters, simulate_market

REPORT_PATH = Path("report.html")
BOOK_COMMAND = f"forecast {MARKET} --book BANK=5000,OIL=-2000 --horizon 1,10"
BROWSER = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
BROWSER_TIMEOUT_SECONDS = 120
DECIMAL_PATTERN = r"\d[\d,]*\.\d+"


@pytest.mark.parametrize(
    "command",
    [
        *(f"{name} {COIN} --last 400" for name in ("kmeans", "gmm", "hmm", "describe", "forecast")),
        f"backtest {COIN}",
        f"option {COIN} --strike 90000 --horizon 2",
        f"gmm {MARKET} --all-columns -k 2",
        f"allocate {MARKET} --all-columns",
        BOOK_COMMAND,
    ],
    ids=lambda command: command.split()[0],
)
def test_report_is_self_contained_and_has_every_terminal_number(run, command):
    terminal_text = run(*command.split(), "--report", REPORT_PATH).stderr
    html = REPORT_PATH.read_text()
    assert set(re.findall(DECIMAL_PATTERN, terminal_text)) <= set(re.findall(DECIMAL_PATTERN, html))
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^#"][^"]*)', html)} == {"data:"}
    assert "<script" not in html
    assert str(COIN.parent) not in html
    assert len(html) < 2_000_000


def test_book_report_puts_risk_before_backtest(run):
    run(*BOOK_COMMAND.split(), "--report", REPORT_PATH)
    html = REPORT_PATH.read_text()
    indices = [html.index(text) for text in ("BANK", "was breached on", "Data and settings")]
    assert indices == sorted(indices)


@pytest.mark.parametrize("is_absolute", [True, False])
def test_report_names_files_without_directories_when_series_fail(run, table, tmp_path, is_absolute):
    (tmp_path / "confidential client/2024").mkdir(parents=True)
    directory = (tmp_path if is_absolute else Path()) / "confidential client"
    paths = [
        table(make_two_clusters(), "confidential client/prices.csv"),
        table([*make_two_clusters(), "oops"], "confidential client/2024/prices.csv"),
        table(["none"], "confidential client/text.csv"),
        tmp_path / "confidential client/absent.csv",
    ]
    arguments = [directory / path.relative_to(tmp_path / "confidential client") for path in paths]
    result = run("kmeans", *arguments, "--report", REPORT_PATH, code=1)
    html = REPORT_PATH.read_text()
    assert "confidential client" in result.stderr
    assert all(path.name in html for path in paths)
    assert "confidential" not in html
    assert tmp_path.name not in html


def test_figure_subtitle_omits_directories_of_files_with_one_stem(run, table, tmp_path):
    for name in ("confidential", "other"):
        (tmp_path / name).mkdir()
        table(make_two_clusters(), f"{name}/prices")
    models = run("kmeans", "confidential/prices", "other/prices")
    run("plot", "-o", "figure.svg", piped=models.stdout.splitlines()[0])
    (path,) = Path().glob("figure*.svg")
    assert "<!-- prices: 500 values" in path.read_text()


def test_report_escapes_series_name(run):
    name = "<img src=x onerror=alert(1)>$a^$"
    simulate_market().rename(columns={"A": name}).to_csv("wide.csv")
    run("allocate", "wide.csv", "--all-columns", "--report", REPORT_PATH)
    assert name not in REPORT_PATH.read_text()
    assert escape(name) in REPORT_PATH.read_text()


def test_report_path_is_validated_before_input_is_read(run):
    assert "Cannot write" in run("gmm", "absent.csv", "--report", "no/report.html", code=1).stderr


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome")
def test_report_shows_figures_and_fits_phone_width_in_browser(run, tmp_path):
    run(*BOOK_COMMAND.split(), "--report", REPORT_PATH)
    script = """
        const page = this.contentDocument;
        const count = [...page.images].filter(image => image.naturalWidth).length;
        document.body.textContent = `width ${page.documentElement.scrollWidth}, ${count} figures`
    """
    source = escape(REPORT_PATH.read_text())
    wrapper_path = tmp_path / "phone.html"
    wrapper_path.write_text(
        f'<iframe width=380 height=9000 srcdoc="{source}" onload="{script}"></iframe>'
    )
    command = [
        BROWSER,
        *("--headless", "--no-sandbox", f"--user-data-dir={tmp_path}/profile"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *("--dump-dom", wrapper_path.as_uri()),
    ]
    process = subprocess.run(
        command, capture_output=True, text=True, timeout=BROWSER_TIMEOUT_SECONDS
    )
    assert "width 380, 2 figures" in process.stdout
