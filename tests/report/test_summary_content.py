"""What the tables, figures and pages show first, and how they label it."""

import re
from pathlib import Path

import numpy as np
import pytest
from examples import COIN, MARKET, ROOT, WTI

import mixfit

CHAIN = ROOT / "sample_data/chain.csv"
CURRENCIES = ROOT / "sample_data/currencies.csv"


def test_compare_shows_default_gmm_although_larger_mixtures_lead():
    rng = np.random.default_rng(0)
    result = mixfit.compare(rng.normal(6 * rng.integers(6, size=400)), candidates="gmm")
    assert "gmm-3" not in (result.winner, *result.tied)
    assert "gmm-3" in repr(result)
    assert "gmm-3" in [label.get_text() for label in result.plot().axes[-1].get_yticklabels()]


def test_compare_figure_includes_peaks_of_both_validation_schemes():
    result = mixfit.compare(COIN, last=500, candidates="lognormal,kde,gmm-3")
    axes = result.plot(bins=40).axes[0]
    assert max(line.get_ydata().max() for line in axes.lines) <= axes.get_ylim()[1]
    assert any(line.get_label().startswith("gmm-3") for line in axes.lines)


def test_implied_term_structure_is_one_table_with_probabilities_first(run, monkeypatch):
    monkeypatch.setattr("mixfit.report.views.implied.MAX_DETAILED_EXPIRIES", 1)
    result = run("implied", CHAIN, "--below", "-10%", "--prices", WTI)
    (header,) = re.findall(r"^ *expiry .*", result.stderr, re.MULTILINE)
    assert header.split()[:4] == ["expiry", "-10%", "below", "-10%"]
    for document in result.documents:
        assert f"{document['implied']['atm_volatility']:.1%}" in result.stderr


def test_implied_figure_shades_and_states_requested_probability():
    result = mixfit.implied(CHAIN, "2019-02-15", below=42, prices=WTI)
    axes = result.plot().axes[0]
    (area,) = axes.collections
    assert area.get_paths()[0].vertices[:, 0].max() == pytest.approx(42, abs=0.2)
    assert re.fullmatch(r"below 42: [\d.]+% implied, [\d.]+% historical", axes.texts[0].get_text())


def test_score_tables_name_hidden_states(run):
    model = run("hmm", COIN, "--transform", "log-return", "--last", 500, "-k", 2)
    actual = run("score", piped=model).stderr
    assert len(re.findall(r"^ +2 +wild ", actual, re.MULTILINE)) == 2
    assert re.search(r"Current regime: (1, calm|2, wild) ", actual)


def test_sample_states_size_and_dates_of_paths(run):
    result = run("sample", "--paths", 2, "--horizon", 3, piped=run("forecast", WTI))
    assert "2 paths of 3 steps, 2019-01-04 to 2019-01-08" in result.stderr


def test_book_page_labels_shock_horizon_and_keeps_log_score_in_details(run):
    arguments = ["--book", "BANK=5000,OIL=-2000", "--shock", "TECH=-10%", "--window", 500]
    result = run("forecast", MARKET, *arguments, "--report", "risk.html")
    assert re.search(r"P&L of +1 trading day", result.stderr)
    summary, details = Path("risk.html").read_text().split(">Details<")
    assert "log score" not in summary
    assert "The log score of mixfit" in details


def test_book_figure_marks_currencies():
    result = mixfit.forecast(CURRENCIES, book="AUTO=2000000JPY", base_currency="USD")
    assert "JPY (currency)" in [
        item.get_text() for item in result.plot().axes[-1].get_yticklabels()
    ]


def test_book_of_market_values_names_option_that_revalues_it(run):
    result = run("forecast", MARKET, "--book", ROOT / "sample_data/holdings.csv")
    assert "--book-units quantity" in result.stderr
