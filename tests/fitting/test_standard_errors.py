"""Sandwich standard errors against closed forms and simulated coverage."""

import numpy as np
import pytest
from examples import make_two_clusters
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import mixfit
from mixfit.distributions.hidden_markov import HiddenMarkovModel

PARAMETER_KEYS = ("weight", "mean", "sd")


def fit_with_errors(values, k, weights=None):
    """Return the estimates and their standard errors, each with shape (3, k)."""
    components = mixfit.gmm(values, k, weights=weights, errors=True).to_dict()["components"]
    estimates = [[component[key] for component in components] for key in PARAMETER_KEYS]
    errors = [[component["se"][key] for component in components] for key in PARAMETER_KEYS]
    return np.array(estimates), np.array(errors)


def test_standard_errors_match_closed_form_for_one_normal():
    _, errors = fit_with_errors(np.random.default_rng(0).normal(5, 2, 20_000), 1)
    assert_allclose(errors, [[0], [2 / 20_000**0.5], [2 / 40_000**0.5]], rtol=0.15, atol=1e-12)


def test_standard_error_of_mean_matches_ar1_long_run_variance():
    values = lfilter([1], [1, -0.8], np.random.default_rng(1).normal(size=50_000))
    _, (_, mean_errors, _) = fit_with_errors(values, 1)
    assert_allclose(mean_errors, 5 / 50_000**0.5, rtol=0.1)


@pytest.mark.parametrize("persistence", [0.0, 0.9])
def test_confidence_intervals_have_nominal_coverage(persistence):
    true_parameters = np.array([[0.7, 0.3], [0.0, 4.0], [1.0, 1.5]])
    mixture = mixfit.Mixture(*true_parameters)
    transition = persistence * np.eye(2) + (1 - persistence) * mixture.weights
    model = HiddenMarkovModel.from_transition_matrix(mixture, transition)
    is_covered = []
    for seed in range(150):
        values, _ = next(model.sample_path(3000, np.random.default_rng(seed)))
        estimates, errors = fit_with_errors(values, 2)
        is_covered.append(np.abs(estimates - true_parameters) < 1.96 * errors)
    assert 0.92 < np.mean(is_covered) < 0.98
    assert np.mean(is_covered, axis=0).min() > 0.88


def test_standard_errors_ignore_weight_unit():
    values = make_two_clusters()
    volumes = np.random.default_rng(2).lognormal(0, 0.5, values.size)
    _, expected = fit_with_errors(values, 2, volumes)
    _, actual = fit_with_errors(values, 2, 1e6 * volumes)
    assert_allclose(actual, expected, rtol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_standard_errors_are_withheld_for_random_walk(seed):
    fit = mixfit.gmm(np.random.default_rng(seed).normal(size=3000).cumsum(), 2, errors=True)
    assert "persistent" in dict(fit.warnings)["errors_withheld"]
    assert "se" not in fit.to_dict()["components"][0]
