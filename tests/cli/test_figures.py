"""--plot and the plot command."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from examples import COIN, make_two_clusters

JUPYTER_BACKEND = "module://matplotlib_inline.backend_inline"


def read_svg_texts(path):
    """Return the texts of the SVG at `path`, which matplotlib repeats in comments."""
    return re.findall(r"<!-- (.*?) -->", Path(path).read_text())


def run_python(*arguments, backend):
    """Run Python with MPLBACKEND set to `backend`, and return its standard output."""
    environment = os.environ | {"MPLBACKEND": backend}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


@pytest.mark.parametrize(
    ("suffix", "signature"), [("png", b"\x89PNG"), ("SVG", b"<?xml"), ("pdf", b"%PDF")]
)
def test_plot_writes_reproducible_bytes_in_format_of_suffix(run, suffix, signature):
    first_path = Path(f"first.{suffix}")
    second_path = Path(f"second.{suffix}")
    for path in (first_path, second_path):
        run("kmeans", COIN, "--plot", path)
    assert first_path.read_bytes().startswith(signature)
    assert first_path.read_bytes() == second_path.read_bytes()


def test_plot_rejects_unsupported_suffix(run):
    assert ".png, .svg or .pdf" in run("gmm", COIN, "--plot", "fit.jpg", code=2).stderr


@pytest.mark.parametrize(
    ("command", "expected_label"),
    [
        ("kmeans", "density"),
        ("em", "mixture"),
        ("hmm -k 2", "2 high"),
        ("gmm -k 2 --rolling 900 --every 450", "sd"),
        ("describe", "perfect fit"),
        ("forecast --horizon 3", "median"),
        ("backtest", "VaR"),
        ("option --strike 90000,95000 --horizon 1", "implied volatility"),
    ],
)
def test_plot_draws_figure_of_each_command(run, command, expected_label):
    run(*command.split(), COIN, "--plot", "figure.svg")
    assert expected_label in " ".join(read_svg_texts("figure.svg"))


def test_plot_kind_report_combines_other_kinds(run):
    model = run("gmm", COIN)
    labels = {"density": "density, log scale", "qq": "perfect fit", "regimes": "probability"}
    for kind in (*labels, "report"):
        run("plot", "--kind", kind, "-o", "figure.svg", piped=model)
        texts = read_svg_texts("figure.svg")
        actual_kinds = {name for name, label in labels.items() if label in texts}
        assert actual_kinds == (set(labels) if kind == "report" else {kind})


def test_plot_notes_outlier_without_extending_axis(run, table):
    run("gmm", table(np.append(make_two_clusters() + 100, 10_500)), "--plot", "figure.svg")
    texts = read_svg_texts("figure.svg")
    ticks = [float(text) for text in texts if re.fullmatch(r"[\d.]+", text)]
    assert 104 < max(ticks) < 115
    assert any("1 value above, to 10,500" in text for text in texts)


def test_plot_succeeds_when_mplbackend_is_not_installed(tmp_path):
    path = tmp_path / "fit.png"
    run_python("-m", "mixfit", "kmeans", COIN, "-q", "--plot", path, backend=JUPYTER_BACKEND)
    assert path.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("setup", "expected_backend"),
    [("pass", "svg"), ("import matplotlib; matplotlib.use('pdf')", "pdf")],
)
def test_python_plot_preserves_callers_backend(setup, expected_backend):
    script = (
        f"{setup}; import os, mixfit; mixfit.kmeans([1, 2, 3, 10, 11, 12], 2).plot(); "
        "import matplotlib; print(matplotlib.get_backend(), os.environ['MPLBACKEND'])"
    )
    assert run_python("-c", script, backend="svg").split() == [expected_backend, "svg"]
