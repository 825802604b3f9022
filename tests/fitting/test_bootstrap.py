"""The bootstrap likelihood-ratio test of k components against k + 1."""

import numpy as np
import pytest
from examples import make_scale_mixture, make_two_clusters, simulate_two_states

import mixfit
from mixfit.fitting.results import OptimizerSettings
from mixfit.fitting.standardization import standardize_sample
from mixfit.fitting.univariate.gmm import estimate_log_likelihood_gains


@pytest.mark.parametrize("tick_size", [None, 0.25])
def test_bootstrap_p_values_are_uniform_under_null(tick_size):
    rng = np.random.default_rng(5)
    p_values = []
    for seed in range(40):
        values = rng.normal(size=150)
        if tick_size is not None:
            values = tick_size * np.rint(values / tick_size)
        fit = mixfit.gmm(values, range(1, 3), bootstrap=19, seed=seed)
        p_values.append(fit.tests["p_value"][1])
    assert 0.38 < np.mean(p_values) < 0.68
    assert np.mean(np.array(p_values) <= 0.05) <= 0.125


@pytest.mark.parametrize(
    ("fit_model", "values"),
    [(mixfit.gmm, make_two_clusters()), (mixfit.hmm, simulate_two_states(400))],
)
def test_bootstrap_rejects_only_k_1_with_two_components(fit_model, values):
    fit = fit_model(values, range(1, 4), family="normal", bootstrap=19)
    log_likelihoods = [candidate.log_likelihood for candidate in fit.selection]
    assert fit.tests["statistic"].tolist() == pytest.approx(2 * np.diff(log_likelihoods))
    assert fit.tests["p_value"][1] == 0.05 < fit.tests["p_value"][2]


def test_bootstrap_depends_on_seed_and_not_on_jobs(run, table):
    command = ["gmm", table(make_scale_mixture(300)), "-k", "2-3", "--bootstrap", 60]
    expected = run(*command).document["tests"]
    assert run(*command, "--jobs", 2).document["tests"] == expected
    # Two seeds can give the same count of exceedances by chance.
    assert any(run(*command, "--seed", seed).document["tests"] != expected for seed in (2, 3))


def test_bootstrap_is_withheld_for_random_walk():
    fit = mixfit.gmm(np.random.default_rng(0).normal(size=500).cumsum(), range(1, 3), bootstrap=9)
    assert fit.tests.empty
    assert "non-stationary" in dict(fit.warnings)["bootstrap_withheld"]


@pytest.mark.parametrize("k", [1, 2])
def test_estimated_gains_compare_like_full_fits(k):
    if k == 1:
        replicates = [np.random.default_rng(seed).normal(size=1500) for seed in range(40)]
    else:
        replicates = [make_scale_mixture(1500, seed) for seed in range(40)]
    expected = np.array(
        [
            mixfit.gmm(values, k + 1).log_likelihood - mixfit.gmm(values, k).log_likelihood
            for values in replicates
        ]
    )
    samples = [standardize_sample(values, k) for values in replicates]
    for observed_gain in (1.0, 3.0):
        actual = estimate_log_likelihood_gains(samples, k, OptimizerSettings(), observed_gain)
        assert np.count_nonzero((actual > observed_gain) != (expected > observed_gain)) <= 1
