"""The textbook families and the goodness-of-fit statistics, against SciPy."""

import numpy as np
import pytest
from scipy import stats

import mixfit
from mixfit.distributions.compared import MixtureDensity
from mixfit.fitting.goodness import compute_goodness_of_fit

DISTRIBUTIONS = {
    "normal": stats.norm(3, 2),
    "student-t": stats.t(1.5, 3, 2),
    "skew-t": stats.jf_skew_t(4, 2),
    "laplace": stats.laplace(-1, 0.5),
    "ged": stats.gennorm(0.8),
    "nig": stats.norminvgauss(1, -0.4),
    "johnson-su": stats.johnsonsu(-0.6, 1.3),
    "lognormal": stats.lognorm(0.5, scale=20),
    "gamma": stats.gamma(0.7, scale=3),
}


def fit_candidate(values, name):
    (candidate,) = mixfit.compare(values, candidates=name, folds=2).to_dict()["candidates"]
    return candidate


def compute_anderson_darling(distribution, values):
    values = np.sort(values)
    factors = 2 * np.arange(values.size) + 1
    log_tails = np.log(distribution.cdf(values)) + np.log(distribution.sf(values[::-1]))
    return -values.size - factors @ log_tails / values.size


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_family_fit_reaches_scipy_likelihood_and_reports_scipy_statistics(name):
    family = DISTRIBUTIONS[name].dist
    values = DISTRIBUTIONS[name].rvs(201, random_state=1)
    actual = fit_candidate(values, name)

    fixed = {"floc": 0} if name in ("lognormal", "gamma") else {}
    scipy_parameters = family.fit(values, **fixed)
    assert actual["log_likelihood"] > family.logpdf(values, *scipy_parameters).sum() - 1e-5
    assert actual["parameter_count"] == len(scipy_parameters) - len(fixed)

    fitted = family(**actual["parameters"])
    log_likelihood = fitted.logpdf(values).sum()
    assert actual["log_likelihood"] == pytest.approx(log_likelihood)
    assert actual["bic"] == pytest.approx(
        actual["parameter_count"] * np.log(201) - 2 * log_likelihood
    )
    assert actual["ks"] == pytest.approx(stats.kstest(values, fitted.cdf).statistic, abs=1e-5)
    expected = compute_anderson_darling(fitted, values)
    assert actual["anderson_darling"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("name", ["student-t", "skew-t", "ged", "nig", "johnson-su"])
def test_family_fit_reaches_its_normal_limit_on_light_tails(name):
    values = np.random.default_rng(2).uniform(size=300)
    expected = stats.norm.logpdf(values, values.mean(), values.std()).sum()
    assert fit_candidate(values, name)["log_likelihood"] > expected - 0.01


def test_ged_fit_is_at_least_as_good_as_its_uniform_limit():
    rng = np.random.default_rng(5)
    values = rng.permutation(np.append(rng.uniform(0, 10, 200), rng.normal(3, 0.5, 100)))
    expected = -values.size * np.log(np.ptp(values))
    assert fit_candidate(values, "ged")["log_likelihood"] > expected - 1e-3


def test_lognormal_mixture_likelihood_includes_the_jacobian():
    rng = np.random.default_rng(3)
    logs = rng.permutation(np.append(rng.normal(3, 0.2, 150), rng.normal(5, 0.3, 150)))
    actual = fit_candidate(np.exp(logs), "lognormal-mixture-2")["log_likelihood"]
    assert actual == pytest.approx(mixfit.gmm(logs, 2).log_likelihood - logs.sum(), abs=1e-3)


def test_goodness_of_fit_is_accurate_on_a_subset_of_ranks():
    values = np.sort(np.random.default_rng(4).standard_t(60, 100_000))
    actual = compute_goodness_of_fit(MixtureDensity(mixfit.Mixture([1], [0], [1])), values)
    assert actual.ks == pytest.approx(stats.kstest(values, "norm").statistic, abs=1e-4)
    expected = compute_anderson_darling(stats.norm(), values)
    assert actual.anderson_darling == pytest.approx(expected, abs=0.05)
