"""Mixtures and hidden Markov models of several series."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp
from sklearn.datasets import load_iris

import mixfit


def simulate_regimes(row_count=900, dimension=3):
    """Return rows that switch between uncorrelated low and correlated high volatility."""
    rng = np.random.default_rng(0)
    is_volatile = ((rng.random(row_count) > 0.97).cumsum() % 2)[:, None]
    idiosyncratic = rng.normal(size=(row_count, dimension)) * (1 + is_volatile)
    return idiosyncratic + 2 * is_volatile * rng.normal(size=(row_count, 1))


def compute_scipy_log_likelihood(mixture, values):
    log_densities = []
    for mean, scale_matrix in zip(mixture.means, mixture.scale_matrices, strict=True):
        if mixture.df is None:
            component = stats.multivariate_normal(mean, scale_matrix)
        else:
            component = stats.multivariate_t(mean, scale_matrix, mixture.df)
        log_densities.append(component.logpdf(values))
    return logsumexp(log_densities, b=mixture.weights[:, None], axis=0).sum()


@pytest.mark.parametrize(("k", "expected"), [(2, -214.3547), (3, -180.1855)])
def test_gmm_reaches_mclust_maximum_on_iris(k, expected):
    assert mixfit.gmm(load_iris().data, k).log_likelihood == pytest.approx(expected, abs=1e-3)


def test_gmm_reaches_published_maxima_on_old_faithful(reference):
    frame = pd.read_csv(reference / "published/faithful.csv")[["eruptions", "waiting"]]
    assert mixfit.gmm(frame, 2).log_likelihood == pytest.approx(-1130.2640, abs=1e-3)
    assert mixfit.gmm(frame, 3).log_likelihood > -1127.0718
    assert mixfit.gmm(frame, 2, family="t").log_likelihood == pytest.approx(-1130.179, abs=5e-3)
    test = mixfit.gmm(frame, range(1, 3), bootstrap=19).tests.loc[1]
    assert (test["statistic"], test["p_value"]) == pytest.approx((319.065, 0.05), abs=2e-3)


@pytest.mark.parametrize("row_count", [900, 40_000])
@pytest.mark.parametrize("family", ["normal", "t"])
def test_gmm_log_likelihood_matches_scipy(family, row_count):
    values = simulate_regimes(row_count)
    fit = mixfit.gmm(values, 2, family=family)
    expected = compute_scipy_log_likelihood(fit.mixture, values)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-5)


def test_gmm_reaches_stationary_point_through_intermediate_subsample():
    values = simulate_regimes(300_000, dimension=2)
    fit = mixfit.gmm(values, 2)
    responsibilities = fit.mixture.compute_responsibilities(values)
    counts = responsibilities.sum(axis=1)
    assert_allclose(fit.weights, counts / len(values), atol=1e-5)
    assert_allclose(fit.means, responsibilities @ values / counts[:, None], atol=1e-5)


@pytest.mark.parametrize("fit_model", [mixfit.gmm, mixfit.hmm])
def test_fit_is_equivariant_to_column_units(fit_model):
    values = simulate_regimes()
    units = np.array([1e-6, 1, 3e5])
    original = fit_model(values, 2)
    rescaled = fit_model(values * units + 10 * units, 2)
    assert_allclose(rescaled.sds, original.sds * units, rtol=1e-4)
    expected = original.log_likelihood - len(values) * np.log(units).sum()
    assert rescaled.log_likelihood == pytest.approx(expected, abs=1e-5)


def test_hmm_scores_match_hmmlearn():
    values = simulate_regimes()
    fit = mixfit.hmm(values, 2, family="normal")
    reference = pytest.importorskip("hmmlearn.hmm").GaussianHMM(2, "full")
    reference.startprob_ = fit.weights
    reference.transmat_ = fit.transition
    reference.means_ = fit.means
    reference.covars_ = fit.covariances
    assert fit.log_likelihood == pytest.approx(reference.score(values), abs=1e-6)
    smoothed = fit.score(smoothed=True)[["p1", "p2"]]
    assert_allclose(smoothed, reference.predict_proba(values), atol=1e-8)


@pytest.mark.parametrize("fit_model", [mixfit.gmm, mixfit.hmm])
@pytest.mark.parametrize(
    ("derive_column", "expected_code"),
    [
        (lambda column: 3 * column, "dependent_columns"),
        (lambda column: np.full_like(column, 7), "dependent_columns"),
        (lambda column: np.where(np.arange(column.size) % 3, 0, column[::-1]), "tied_columns"),
    ],
    ids=["collinear", "constant", "repeated_value"],
)
def test_fit_stays_nonsingular_with_degenerate_column(fit_model, derive_column, expected_code):
    values = simulate_regimes()
    fit = fit_model(np.column_stack([values, derive_column(values[:, 0])]), 2, family="normal")
    assert expected_code in dict(fit.warnings)
    assert np.linalg.eigvalsh(fit.covariances).min() > 0
    assert fit.sds[:, :3].min() > 0.5


def test_gmm_duplicates_component_when_rows_are_too_few():
    fit = mixfit.gmm(simulate_regimes(40, dimension=20), 3)
    assert "duplicate_components" in dict(fit.warnings)
    assert np.linalg.eigvalsh(fit.covariances).min() > 0.01


def test_gmm_selects_true_k_by_bic_and_samples_its_covariance():
    fit = mixfit.gmm(simulate_regimes(), range(1, 4))
    assert fit.k == 2
    assert_allclose(fit.sample(100_000).cov(), fit.mixture.covariance, atol=0.12)
