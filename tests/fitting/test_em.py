"""The EM algorithm for normal mixtures."""

import numpy as np
import pytest
from examples import (
    compute_log_likelihood,
    make_scale_mixture,
    make_two_clusters,
    make_varied_sample,
)
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture

import mixfit


def get_parameters(fit):
    return [fit.weights, fit.means, fit.sds]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("sample_size", "rtol"), [(500, 1e-9), (30_000, 1e-6)])
@pytest.mark.parametrize("max_iter", [1, 2, 15])
@pytest.mark.parametrize("covariance_type", ["full", "tied"])
def test_em_iterates_match_scikit_learn(sample_size, rtol, max_iter, covariance_type):
    values = make_varied_sample(1, sample_size)
    centers = np.quantile(values, [0.2, 0.5, 0.8])
    is_tied = covariance_type == "tied"
    expected = GaussianMixture(
        3,
        covariance_type=covariance_type,
        means_init=centers[:, None],
        weights_init=np.full(3, 1 / 3),
        precisions_init=np.full((1, 1) if is_tied else (3, 1, 1), 1 / values.var()),
        max_iter=max_iter,
        tol=0,
        reg_covar=0,
    ).fit(values[:, None])
    actual = mixfit.em(values, 3, centers=centers, max_iter=max_iter, equal_variance=is_tied)
    assert_allclose(actual.weights, expected.weights_, rtol=rtol)
    assert_allclose(actual.means, expected.means_.ravel(), atol=rtol * values.std())
    assert_allclose(actual.sds**2, np.broadcast_to(expected.covariances_.ravel(), 3), rtol=rtol)


def test_em_starts_from_kmeans_centers_by_default():
    values = make_two_clusters()
    expected = mixfit.em(values, 2, centers=mixfit.kmeans(values, 2).means, max_iter=1)
    actual = mixfit.em(values, 2, max_iter=1)
    assert_allclose(get_parameters(actual), get_parameters(expected), rtol=1e-12)


def test_em_resumed_from_mixture_matches_uninterrupted_run():
    values = make_scale_mixture()
    actual = mixfit.em(values, 2, start=mixfit.em(values, 2, max_iter=4).mixture, max_iter=6)
    expected = mixfit.em(values, 2, max_iter=10)
    assert_allclose(get_parameters(actual), get_parameters(expected), rtol=1e-9)


def test_em_reaches_maximum_despite_slow_convergence():
    values = make_scale_mixture()
    fit = mixfit.em(values, 2)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(mixfit.gmm(values, 2).log_likelihood, abs=1e-6)


def test_em_trace_pairs_each_mixture_with_its_log_likelihood():
    values = make_two_clusters()
    for mixture, actual in mixfit.em(values, 2, max_iter=8).trace:
        assert actual == pytest.approx(compute_log_likelihood(values, mixture), rel=1e-12)
