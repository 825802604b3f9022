"""The search for the best non-degenerate normal mixture."""

from statistics import NormalDist

import numpy as np
import pytest
from examples import (
    compute_log_likelihood,
    make_scale_mixture,
    make_two_clusters,
    make_varied_sample,
)
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

import mixfit
from mixfit.distributions.batch import FitConstraints
from mixfit.fitting.quadrature import compress_points
from mixfit.fitting.standardization import standardize_sample
from mixfit.fitting.univariate.beam import BeamSearcher
from mixfit.fitting.univariate.initialization import build_partition_starts
from mixfit.fitting.univariate.insertion import ComponentInserter


def compute_normal_scores(count):
    return norm.ppf(np.linspace(0, 1, count + 2)[1:-1])


@pytest.mark.parametrize(
    ("sample_size", "equal_variance"), [(2000, False), (2000, True), (30_000, False)]
)
def test_gmm_maximum_is_not_improved_by_scipy_minimize(sample_size, equal_variance):
    values = make_scale_mixture(sample_size)
    if equal_variance:
        values[::3] += 4
    fit = mixfit.gmm(values, 2, equal_variance=equal_variance)

    def compute_loss(parameters):
        logit, means, log_sds = np.split(parameters, [1, 3])
        sds = np.broadcast_to(np.exp(log_sds), 2)
        return -compute_log_likelihood(values, mixfit.Mixture(softmax([0, *logit]), means, sds))

    free_sds = fit.sds[:1] if equal_variance else fit.sds
    initial = [np.log(fit.weights[1] / fit.weights[0]), *fit.means, *np.log(free_sds)]
    assert -minimize(compute_loss, initial).fun == pytest.approx(fit.log_likelihood, abs=1e-5)
    assert equal_variance == (fit.sds[0] == fit.sds[1])


@pytest.mark.parametrize("seed", [0, 1, 3, 4, 6])
def test_gmm_is_no_worse_than_scikit_learn_with_restarts(seed):
    values = make_varied_sample(seed, 1000)
    peer = GaussianMixture(3, n_init=3, tol=1e-6, max_iter=2000, random_state=0)
    peer_log_likelihood = peer.fit(values[:, None]).score(values[:, None]) * values.size
    assert mixfit.gmm(values, 3).log_likelihood >= peer_log_likelihood - 1e-6


def test_gmm_recovers_narrow_cluster():
    rng = np.random.default_rng(3)
    fit = mixfit.gmm(np.append(rng.normal(0, 1, 1900), rng.normal(1, 0.03, 100)), 2)
    assert_allclose([fit.weights[1], fit.means[1], fit.sds[1]], [0.05, 1, 0.03], rtol=0.25)


def test_gmm_assigns_component_to_isolated_outliers():
    fit = mixfit.gmm([*make_two_clusters(), -40, -40.3], 3)
    assert_allclose(fit.means, [-40.15, 0, 5], atol=0.2)


def test_gmm_rejects_degenerate_maximum_with_higher_likelihood():
    values = np.append(np.random.default_rng(4).normal(size=600), 0.5 + 1e-5 * np.arange(8))
    fit = mixfit.gmm(values, 2)
    degenerate = mixfit.Mixture([0.987, 0.013], [0, 0.5], [1, fit.min_sd])
    assert compute_log_likelihood(values, degenerate) > fit.log_likelihood
    assert fit.sds.min() > 0.05
    assert mixfit.gmm(values, 2, start=degenerate).sds.min() > 0.05


def test_gmm_selects_one_component_for_rounded_normal():
    prices = np.random.default_rng(5).normal(100, 0.02, 1000).round(2)
    assert mixfit.gmm(prices, range(1, 9)).mixture.k == 1


def test_gmm_selection_matches_separate_fits_and_criteria():
    values = make_two_clusters()
    fit = mixfit.gmm(values, range(1, 5))
    assert fit.mixture.k == 2
    for k, candidate in enumerate(fit.selection, 1):
        parameter_count = 3 * k - 1
        deviance = -2 * candidate.log_likelihood
        assert candidate.log_likelihood == pytest.approx(mixfit.gmm(values, k).log_likelihood)
        assert candidate.bic == pytest.approx(deviance + parameter_count * np.log(values.size))
        assert candidate.aic == pytest.approx(deviance + parameter_count * 2)


@pytest.mark.parametrize("seed", range(5))
def test_gmm_log_likelihood_is_nondecreasing_in_k(seed):
    selection = mixfit.gmm(make_varied_sample(seed, 300), range(1, 6)).selection
    assert np.diff([fit.log_likelihood for fit in selection]).min() > -1e-6


def test_gmm_effective_sample_size_ignores_weight_unit():
    values = make_two_clusters()
    volumes = np.random.default_rng(6).lognormal(0, 0.5, values.size)
    expected = mixfit.gmm(values, range(1, 4), weights=volumes)
    actual = mixfit.gmm(values, range(1, 4), weights=1e6 * volumes)
    assert actual.effective_n == pytest.approx(volumes.sum() ** 2 / (volumes**2).sum())
    assert actual.mixture.k == 2
    assert actual.bic == pytest.approx(expected.bic)


@pytest.mark.parametrize(("surplus_count", "is_retained"), [(1, True), (60, False)])
def test_update_replaces_solution_only_if_clearly_worse(run, table, surplus_count, is_retained):
    """Two components can fit three clusters in two ways. The larger outer cluster decides which."""

    def update_model(values):
        options = ["--update", "model.json", "--outliers", "keep", "--force", "-o", "-"]
        result = run("gmm", table(values), "-k", 2, *options)
        _, means, sds = result.mixture
        return means[sds.argmin()], result.warnings

    cluster = compute_normal_scores(300)
    values = np.random.default_rng(7).permutation(np.r_[cluster - 10, cluster, cluster + 10])
    values = np.append(values, 10 + compute_normal_scores(20))
    narrow_mean, _ = update_model(values)
    assert narrow_mean == pytest.approx(10, abs=0.2)

    values = np.append(values, -10 + compute_normal_scores(20 + surplus_count))
    narrow_mean, warnings = update_model(values)
    assert narrow_mean == pytest.approx(10 if is_retained else -10, abs=0.2)
    assert ("new_solution" in warnings) != is_retained


def test_insert_by_score_test_adds_component_at_broad_excess():
    quantiles = np.array([NormalDist().inv_cdf(p) for p in (np.arange(4000) + 0.5) / 4000])
    sample = standardize_sample(np.append(quantiles, 1 + 0.2 * quantiles[20::40]), 2)
    grid = compress_points(sample.points, 160)
    searcher = BeamSearcher([sample], [grid], equal_variance=False)
    parent = build_partition_starts(searcher.grid, 1)
    constraints = FitConstraints(np.full((1, 1, 1), sample.sample_size), sample.min_sd)
    starts = ComponentInserter(searcher.grid, constraints).insert_by_score_test(
        parent, np.array([1]), 1
    )
    actual = sample.unstandardize_mixture(starts.select_mixtures((0, 0)))
    assert actual.means[1] == pytest.approx(1, abs=0.15)
    assert actual.weights[1] == pytest.approx(100 / 4100, rel=0.5)
