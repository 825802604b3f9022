"""Histogram bins, confidence bands and the figure of model selection."""

from pathlib import Path

import numpy as np
import pytest
from examples import COIN, MARKET, make_scale_mixture, make_two_clusters
from scipy.signal import lfilter
from scipy.stats import norm

import mixfit
from mixfit.analysis.density_band import estimate_density_band


def get_bin_edges(figure):
    return figure.axes[0].patches[0].get_data().edges


def get_legend_text(figure):
    return " ".join(text.get_text() for text in figure.axes[0].get_legend().get_texts())


def simulate_autoregression(coefficient, size, rng):
    innovations = rng.standard_normal(size)
    innovations[1:] *= (1 - coefficient**2) ** 0.5
    return lfilter([1], [1, -coefficient], innovations)


def estimate_normal_band(values, draw_count):
    fitted = mixfit.Mixture([1], [values.mean()], [values.std()])
    return estimate_density_band(values, None, fitted, draw_count)


@pytest.mark.parametrize("method", ["kmeans", "gmm", "describe"])
def test_plot_has_requested_bin_count(method):
    figure = getattr(mixfit, method)(make_two_clusters()).plot(bins=37)
    assert get_bin_edges(figure).size == 38


def test_default_bins_resolve_narrowest_component():
    rng = np.random.default_rng(0)
    fit = mixfit.gmm(np.append(rng.normal(0, 1, 1500), rng.normal(1, 0.05, 300)), 2)
    assert np.diff(get_bin_edges(fit.plot())).max() <= 0.501 * fit.sds.min()


@pytest.mark.parametrize("coefficient", [0, 0.8])
def test_band_width_matches_delta_method(coefficient):
    values = simulate_autoregression(coefficient, 20_000, np.random.default_rng(1))
    # At one sd from the mean, a normal density depends to first order on the mean alone.
    mean_error = np.sqrt((1 + coefficient) / (1 - coefficient) / values.size)
    lower, upper = estimate_normal_band(values, 150).compute_bounds(np.array([1.0]))
    assert upper - lower == pytest.approx(2 * 1.96 * norm.pdf(1) * mean_error, rel=0.2)


def test_band_covers_density_of_dependent_series():
    rng = np.random.default_rng(2)
    x = np.linspace(-2, 2, 9)
    coverages = []
    for _ in range(50):
        band = estimate_normal_band(simulate_autoregression(0.8, 800, rng), 20)
        lower, upper = band.compute_bounds(x)
        coverages.append((lower < norm.pdf(x)) & (norm.pdf(x) < upper))
    assert 0.88 < np.mean(coverages) < 0.995


def test_band_is_marked_unreliable_only_for_persistent_series():
    assert "unreliable" in get_legend_text(mixfit.gmm(COIN, 2).plot(band=20))
    actual = get_legend_text(mixfit.gmm(make_scale_mixture(), 2, family="t").plot(band=20))
    assert "95% pointwise band" in actual
    assert "unreliable" not in actual


def test_fit_and_plot_commands_draw_bins_and_band(run):
    fit = run("gmm", COIN, "-k", 2, "--plot", "fit.svg", "--band", 20)
    assert "pointwise band" in Path("fit.svg").read_text()
    run("plot", "-o", "plot.svg", "--band", 20, "--bins", 30, piped=fit)
    assert "pointwise band" in Path("plot.svg").read_text()
    assert "--plot" in run("gmm", COIN, "--bins", 30, code=2).stderr
    run("plot", "-", COIN, "--last", 200, "-o", "other.svg", "--band", 20, piped=fit, code=1)


@pytest.mark.parametrize(
    ("method", "kind", "keywords"),
    [
        ("gmm", "qq", {"bins": 20}),
        ("gmm", "zones", {"band": 20}),
        ("gmm", None, {"band": 2}),
        ("gmm", None, {"bins": 10**6}),
        ("kmeans", None, {"band": 20}),
        ("describe", None, {"band": 20}),
        ("forecast", None, {"bins": 20}),
    ],
)
def test_plot_refuses_option_without_effect(method, kind, keywords):
    with pytest.raises(mixfit.MixfitError) as raised:
        getattr(mixfit, method)(COIN).plot(kind, **keywords)
    assert raised.value.parameter in keywords


def test_plot_refuses_bins_for_joint_model():
    fit = mixfit.gmm(MARKET, 1, all_columns=True, joint=True, transform="log-return")
    with pytest.raises(mixfit.MixfitError, match="joint"):
        fit.plot(bins=20)


def test_selection_figure_draws_bic_against_k(tmp_path):
    fit = mixfit.gmm(make_two_clusters(), range(1, 4))
    fit.save(tmp_path / "model.json")
    expected = [[candidate.k, candidate.bic] for candidate in fit.selection]
    for result in (fit, mixfit.load(tmp_path / "model.json")):
        lines = {line.get_label(): line for line in result.plot("selection").axes[0].lines}
        assert lines["BIC"].get_xydata().tolist() == expected
    with pytest.raises(mixfit.MixfitError) as raised:
        mixfit.gmm(make_two_clusters(), 2).plot("selection")
    assert raised.value.parameter == "kind"
