"""Invariants that `kmeans`, `em`, `gmm` and `hmm` share."""

import numpy as np
import pandas as pd
import pytest
from examples import (
    compute_log_likelihood,
    make_scale_mixture,
    make_two_clusters,
    make_varied_sample,
)
from numpy.testing import assert_allclose

import mixfit

ALL_FIT_FUNCTIONS = [mixfit.kmeans, mixfit.em, mixfit.gmm, mixfit.hmm]
LIKELIHOOD_FIT_FUNCTIONS = [mixfit.em, mixfit.gmm, mixfit.hmm]


def get_parameters(fit):
    return [fit.weights, fit.means, fit.sds]


@pytest.mark.parametrize("fit_model", ALL_FIT_FUNCTIONS)
@pytest.mark.parametrize(("shift", "factor"), [(0, 1e-4), (0, 1e-9), (0, 1e9), (1e9, 1)])
def test_fit_is_affine_equivariant(fit_model, shift, factor):
    expected = fit_model(make_two_clusters(), 2)
    transformed = fit_model(shift + factor * make_two_clusters(), 2)
    actual = [transformed.weights, (transformed.means - shift) / factor, transformed.sds / factor]
    assert_allclose(actual, get_parameters(expected), atol=2e-5)


@pytest.mark.parametrize("fit_model", LIKELIHOOD_FIT_FUNCTIONS)
@pytest.mark.parametrize("seed", range(10))
def test_trace_log_likelihood_is_nondecreasing(fit_model, seed):
    fit = fit_model(make_varied_sample(seed, 400), 2 + seed % 3, max_iter=300)
    log_likelihoods = [step.log_likelihood for step in fit.trace]
    assert np.all(np.diff(log_likelihoods) > -1e-8)
    assert log_likelihoods[-1] == fit.log_likelihood


@pytest.mark.parametrize("fit_model", [mixfit.em, mixfit.gmm])
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("sample_size", [200, 70_000])
def test_log_likelihood_matches_direct_sum(fit_model, seed, sample_size):
    values = make_varied_sample(seed, sample_size)
    fit = fit_model(values, 3, max_iter=50)
    assert fit.log_likelihood == pytest.approx(
        compute_log_likelihood(values, fit.mixture), rel=1e-11
    )


@pytest.mark.parametrize(
    ("fit_model", "objective"),
    [(mixfit.kmeans, "inertia"), (mixfit.em, "log_likelihood"), (mixfit.gmm, "log_likelihood")],
)
def test_integer_weights_match_repeated_rows(fit_model, objective):
    values = make_two_clusters()
    counts = np.random.default_rng(0).integers(0, 4, values.size)
    actual = fit_model(values, 2, weights=counts)
    expected = fit_model(values.repeat(counts), 2)
    assert_allclose(get_parameters(actual), get_parameters(expected), atol=1e-5)
    assert getattr(actual, objective) == pytest.approx(getattr(expected, objective), rel=1e-9)


@pytest.mark.parametrize("fit_model", LIKELIHOOD_FIT_FUNCTIONS)
def test_fit_is_not_converged_at_max_iter(fit_model):
    fit = fit_model(make_scale_mixture(), 3, max_iter=1)
    assert not fit.converged
    assert fit.stop_reason == "max_iter"
    assert fit.iterations == 1


@pytest.mark.parametrize("fit_model", ALL_FIT_FUNCTIONS)
def test_fit_accepts_read_only_array_list_and_series(fit_model):
    values = make_two_clusters()
    values.flags.writeable = False
    expected = fit_model(values, 2).mixture
    for array_like in (values.tolist(), pd.Series(values, index=range(500, 0, -1))):
        assert fit_model(array_like, 2).mixture == expected


@pytest.mark.parametrize("fit_model", ALL_FIT_FUNCTIONS)
@pytest.mark.parametrize("seed", range(12))
def test_fit_returns_valid_mixture_for_tiny_tied_sample(fit_model, seed):
    rng = np.random.default_rng(seed)
    values = np.append([0, 1], rng.integers(0, 2 + seed, rng.integers(0, 12)))
    fit = fit_model(values, min(np.unique(values).size, 1 + seed % 4), max_iter=200)
    assert np.isfinite(get_parameters(fit)).all()
    assert fit.sds.min() > 0
    assert fit.weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("fit_model", ALL_FIT_FUNCTIONS)
@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([], "no values"),
        ([3, 3, 3], "one distinct value"),
        ([1, 2, np.nan], "NaN"),
        ([1, 2, np.inf], "infinity"),
        ([[[1, 2], [3, 4]]], "one-dimensional"),
        ([1, "b"], "must be numbers"),
    ],
)
def test_fit_rejects_invalid_values_with_cause(fit_model, values, cause):
    with pytest.raises(mixfit.MixfitError, match=cause):
        fit_model(values, 1)


@pytest.mark.parametrize("fit_model", ALL_FIT_FUNCTIONS)
@pytest.mark.parametrize("k", [0, 1.5, 3])
def test_fit_rejects_invalid_k_for_two_distinct_values(fit_model, k):
    with pytest.raises(mixfit.MixfitError) as raised:
        fit_model([1, 2, 1, 2], k)
    assert raised.value.parameter == "k"
