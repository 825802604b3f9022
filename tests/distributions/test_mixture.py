"""The univariate mixture: validation, equality, and agreement with SciPy."""

import copy
import pickle

import numpy as np
import pytest
from examples import make_varied_sample
from numpy.testing import assert_allclose
from scipy import stats

from mixfit import MixfitError, Mixture
from mixfit.distributions import comparison
from mixfit.distributions.scoring import score_observations

VALID_ARGUMENTS = {"weights": [0.25, 0.75], "means": [0, 1], "sds": [1, 2]}


def build_random_mixture(seed, k=3, df=None):
    rng = np.random.default_rng(seed)
    return Mixture(rng.dirichlet(np.ones(k)), rng.normal(0, 3, k), rng.lognormal(0, 1, k), df=df)


def build_scipy_components(mixture):
    if mixture.df is None:
        return stats.norm(mixture.means, mixture.scales)
    return stats.t(mixture.df, mixture.means, mixture.scales)


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("weights", [2, 3]),
        ("weights", [-0.5, 1.5]),
        ("weights", [np.nan, 1]),
        ("weights", []),
        ("weights", [[0.5, 0.5]]),
        ("means", [0]),
        ("means", [0, np.inf]),
        ("means", ["a", "b"]),
        ("sds", [1, 0]),
        ("sds", [1, -1]),
        ("sds", [1, 2, 3]),
        ("sds", None),
        ("df", 2),
        ("df", np.inf),
        ("df", "4"),
    ],
)
def test_constructor_rejects_invalid_argument(parameter, value):
    with pytest.raises(MixfitError) as raised:
        Mixture(**VALID_ARGUMENTS | {parameter: value})
    assert raised.value.parameter == parameter


def test_constructor_rejects_both_sds_and_scales():
    with pytest.raises(MixfitError) as raised:
        Mixture(**VALID_ARGUMENTS, scales=[1, 2])
    assert raised.value.parameter == "sds"


def test_constructor_copies_arguments():
    means = np.array([0.0, 1.0])
    mixture = Mixture([0.5, 0.5], means, [1, 1])
    means[0] = 9
    assert mixture.means.tolist() == [0, 1]


def test_constructor_converts_sds_to_student_scales():
    mixture = Mixture(**VALID_ARGUMENTS, df=5)
    assert mixture.family == "t"
    assert_allclose(stats.t.std(5, scale=mixture.scales), [1, 2])
    assert_allclose(mixture.sds, [1, 2])


@pytest.mark.parametrize("k", [1, 2, 5])
def test_len_is_component_count(k):
    assert len(build_random_mixture(0, k)) == k


@pytest.mark.parametrize("df", [None, 4])
def test_equality_compares_parameters(df):
    mixture = build_random_mixture(0, df=df)
    assert mixture == build_random_mixture(0, df=df)
    assert mixture == pickle.loads(pickle.dumps(mixture))
    assert mixture == eval(repr(mixture))
    assert mixture != copy.replace(mixture, weights=mixture.weights[::-1])
    assert mixture != copy.replace(mixture, means=mixture.means + 1)
    assert mixture != copy.replace(mixture, scales=2 * mixture.scales)
    assert mixture != copy.replace(mixture, df=9)
    assert mixture != build_random_mixture(0, k=2, df=df)
    assert mixture != "mixture"


@pytest.mark.parametrize("df", [None, 4.5])
@pytest.mark.parametrize("seed", range(3))
def test_pdf_and_cdf_match_weighted_scipy_components(seed, df):
    mixture = build_random_mixture(seed, df=df)
    components = build_scipy_components(mixture)
    x = np.linspace(-9, 9, 19)
    expected_pdf = components.pdf(x[:, None]) @ mixture.weights
    assert_allclose(mixture.pdf(x), expected_pdf, rtol=1e-11, atol=1e-250)
    assert_allclose(mixture.cdf(x), components.cdf(x[:, None]) @ mixture.weights, rtol=1e-11)


@pytest.mark.parametrize("df", [None, 4.5])
@pytest.mark.parametrize("seed", range(3))
def test_to_scipy_returns_same_distribution(seed, df):
    mixture = build_random_mixture(seed, df=df)
    converted = mixture.to_scipy()
    x = np.linspace(-9, 9, 19)
    probabilities = np.linspace(0.001, 0.999, 11)
    assert isinstance(converted, stats.Mixture)
    assert_allclose(mixture.pdf(x), converted.pdf(x), rtol=1e-11, atol=1e-250)
    assert_allclose(mixture.cdf(x), converted.cdf(x), rtol=1e-11)
    assert_allclose(mixture.quantile(probabilities), converted.icdf(probabilities), rtol=1e-9)
    assert mixture.mean == pytest.approx(converted.mean())
    assert mixture.sd == pytest.approx(converted.standard_deviation())


@pytest.mark.parametrize("probability", [1e-300, 1e-20, 2**-50])
def test_quantile_is_exact_in_far_tails(probability):
    mixture = Mixture([0.8, 0.2], [0, 0], [1, 3])
    expected = 3 * stats.norm.ppf(probability / 0.2)
    assert mixture.quantile(probability) == pytest.approx(expected, rel=1e-12)
    assert mixture.quantile(1 - 2**-50) == pytest.approx(-mixture.quantile(2**-50), rel=1e-12)


def test_quantile_equates_tail_probabilities_between_distant_components():
    assert Mixture([0.5, 0.5], [0, 1000], [1, 3]).quantile(0.5) == pytest.approx(250)


@pytest.mark.parametrize("probability", [0, 1, 95, np.nan])
def test_quantile_rejects_probability_outside_open_unit_interval(probability):
    with pytest.raises(MixfitError) as raised:
        build_random_mixture(0).quantile(probability)
    assert raised.value.parameter == "p"


@pytest.mark.parametrize("df", [None, 3])
def test_sample_is_independent_and_follows_cdf(df):
    mixture = Mixture([0.6, 0.4], [0, 10], [1, 2], df=df)
    draws = mixture.sample(5000, seed=1)
    assert stats.kstest(draws, mixture.to_scipy().cdf).pvalue > 0.01
    assert abs(np.corrcoef(draws[:-1], draws[1:])[0, 1]) < 0.04


def test_scores_ks_statistic_matches_scipy():
    mixture = build_random_mixture(1)
    values = make_varied_sample(0, 300)
    expected = stats.kstest(values, mixture.to_scipy().cdf).statistic
    assert score_observations(values, mixture).ks_statistic == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_kolmogorov_distance_matches_dense_grid_search(seed):
    old = build_random_mixture(seed)
    new = build_random_mixture(seed + 9, k=2)
    x = np.linspace(-20, 20, 200_001)
    expected = np.abs(old.to_scipy().cdf(x) - new.to_scipy().cdf(x)).max()
    assert comparison.compute_kolmogorov_distance(old, new) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_component_matching_recovers_permutation(seed):
    old: Mixture = build_random_mixture(seed, k=5)
    order = np.random.default_rng(seed).permutation(5)
    new = old.select_components(order).apply_affine_transform(0.02, 1.01)
    assert comparison.match_component_indices(old, new) == dict(enumerate(order))


@pytest.mark.parametrize("seed", range(20))
def test_quantile_inverts_cdf_of_normal_mixture_at_any_separation(seed):
    rng = np.random.default_rng(seed)
    means = rng.normal(0, 10 ** rng.uniform(-1, 2), 4)
    mixture = Mixture(rng.dirichlet(np.ones(4)), means, 10 ** rng.uniform(-1, 1, 4))
    probabilities = np.array([1e-9, 0.01, 0.3, 0.5, 0.8, 0.999])
    assert_allclose(mixture.cdf(mixture.quantile(probabilities)), probabilities, rtol=1e-11)
