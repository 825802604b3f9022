"""Inference in, and fitting of, hidden Markov models of one series."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from statsmodels.tsa.regime_switching.markov_regression import MarkovRegression

import mixfit
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.scoring import (
    compute_regime_probabilities,
    compute_total_log_likelihood,
    score_observations,
)

TRUE_MODEL = HiddenMarkovModel.from_transition_matrix(
    mixfit.Mixture(np.full(3, 1 / 3), np.array([-0.5, 0.0, 0.3]), np.array([3.0, 0.5, 1.2])),
    np.array([[0.9, 0.02, 0.08], [0.01, 0.97, 0.02], [0.03, 0.03, 0.94]]),
)


def compute_probabilities(values, model, smoothed=False):
    return compute_regime_probabilities(values, model.mixture, model.transition, smoothed)


def simulate_path(row_count, seed=0):
    """Return the values and the states of one path of `TRUE_MODEL`."""
    chunks = TRUE_MODEL.sample_path(row_count, np.random.default_rng(seed))
    return map(np.concatenate, zip(*chunks, strict=True))


def enumerate_paths(values, model):
    """Return the likelihood and the smoothed probabilities, by summing over every state path."""
    mixture = model.mixture
    paths = np.array(list(product(range(mixture.k), repeat=values.size)))
    joint = mixture.weights[paths[:, 0]] * model.transition[paths[:, :-1], paths[:, 1:]].prod(1)
    joint *= norm.pdf(values, mixture.means[paths], mixture.sds[paths]).prod(axis=1)
    marginals = np.array([joint @ (paths == state) for state in range(mixture.k)])
    return joint.sum(), marginals / joint.sum()


def to_hmmlearn(model):
    reference = pytest.importorskip("hmmlearn.hmm").GaussianHMM(model.mixture.k)
    reference.startprob_ = model.mixture.weights
    reference.transmat_ = model.transition
    reference.means_ = model.mixture.means[:, None]
    reference.covars_ = model.mixture.sds[:, None] ** 2
    return reference


@pytest.mark.parametrize("row_count", [1, 2, 8])
def test_forward_backward_matches_path_enumeration(row_count):
    values, _ = simulate_path(row_count, seed=row_count)
    expected_likelihood, expected_smoothed = enumerate_paths(values, TRUE_MODEL)
    expected_filtered = []
    for end in range(1, row_count + 1):
        _, prefix_smoothed = enumerate_paths(values[:end], TRUE_MODEL)
        expected_filtered.append(prefix_smoothed[:, -1])
    actual = compute_total_log_likelihood(values, None, TRUE_MODEL.mixture, TRUE_MODEL.transition)
    assert_allclose(actual, np.log(expected_likelihood))
    actual_smoothed = compute_probabilities(values, TRUE_MODEL, smoothed=True)
    assert_allclose(actual_smoothed, expected_smoothed, rtol=1e-9)
    assert_allclose(compute_probabilities(values, TRUE_MODEL).T, expected_filtered, rtol=1e-9)


@pytest.mark.parametrize("row_count", [16, 17, 1001, 120_003])
def test_forward_backward_matches_hmmlearn_across_blocks(row_count):
    values, _ = simulate_path(row_count)
    expected_total, expected_smoothed = to_hmmlearn(TRUE_MODEL).score_samples(values[:, None])
    actual = score_observations(values, TRUE_MODEL.mixture, TRUE_MODEL.transition, smoothed=True)
    assert actual.log_density.sum() == pytest.approx(expected_total, rel=1e-10)
    assert_allclose(actual.probabilities.T, expected_smoothed, atol=1e-8)


def test_filtered_probabilities_are_unchanged_when_rows_are_appended():
    values, _ = simulate_path(700)
    expected = compute_probabilities(values[:333], TRUE_MODEL)
    assert_allclose(compute_probabilities(values, TRUE_MODEL)[:, :333], expected, atol=1e-14)


@pytest.mark.parametrize("row_count", [4000, 40_000])
def test_hmm_recovers_true_parameters(row_count):
    values, _ = simulate_path(row_count)
    fit = mixfit.hmm(values, 3)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(to_hmmlearn(fit).score(values[:, None]))
    assert fit.log_likelihood > to_hmmlearn(TRUE_MODEL).score(values[:, None])
    assert_allclose(fit.transition, TRUE_MODEL.transition, atol=0.03)
    assert_allclose(fit.sds, TRUE_MODEL.mixture.sds, rtol=0.07)
    assert_allclose(fit.weights @ fit.transition, fit.weights)
    assert_allclose(fit.durations, 1 / (1 - fit.transition.diagonal()))
    assert_allclose(fit.current, compute_probabilities(values, fit)[:, -1], atol=1e-9)


def test_hmm_matches_statsmodels_log_likelihood_and_bic():
    values, _ = simulate_path(600)
    expected = MarkovRegression(values, 2, switching_variance=True).fit()
    actual = mixfit.hmm(values, 2)
    assert actual.log_likelihood == pytest.approx(expected.llf, abs=1e-4)
    assert actual.bic == pytest.approx(expected.bic, abs=1e-4)


def test_simulated_path_matches_transition_matrix():
    _, states = simulate_path(60_000)
    counts, _, _ = np.histogram2d(states[:-1], states[1:], bins=3)
    assert_allclose(counts / counts.sum(axis=1, keepdims=True), TRUE_MODEL.transition, atol=0.01)


@pytest.mark.parametrize("method", ["em", "gmm", "hmm"])
def test_update_inherits_equal_variance_unless_overridden(run, table, method):
    values, _ = simulate_path(400)

    def update_model(row_count, *options):
        run(method, table(values[:row_count] + 100), "--update", "model.json", *options)
        document = json.loads(Path("model.json").read_text())
        sds = {component["sd"] for component in document["components"]}
        return document["fit"]["equal_variance"], len(sds)

    assert update_model(380, "-k", 2, "--equal-variance") == (True, 1)
    assert update_model(390) == (True, 1)
    assert update_model(400, "--unequal-variance") == (False, 2)
