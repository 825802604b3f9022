"""The component families against SciPy, finite differences and quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mixfit.distributions.families import NORMAL_FAMILY, StudentTFamily, get_family

Z = np.linspace(-8, 8, 17)


@pytest.mark.parametrize("df", [None, 2.5, 30])
def test_both_log_density_forms_match_scipy(df):
    family = get_family(df)
    expected = stats.norm.logpdf(Z) if df is None else stats.t.logpdf(Z, df)
    assert_allclose(family.compute_log_density(Z**2), expected, rtol=1e-12)
    actual = family.compute_offset_log_density(Z**2 / 2, np.array([3.0]))
    assert_allclose(actual, expected + 3, atol=1e-12)


def test_student_log_density_broadcasts_df():
    df = np.array([[3.0], [9.0]])
    actual = StudentTFamily(df).compute_offset_log_density(np.tile(Z**2 / 2, (2, 1)), 0 * df)
    assert_allclose(actual, stats.t.logpdf(Z, df), rtol=1e-12)


@pytest.mark.parametrize("dimension", [1, 3])
@pytest.mark.parametrize("df", [None, 4])
def test_precision_weights_are_minus_derivative_of_log_density(df, dimension):
    family = get_family(df)
    half_squares = np.array([0.1, 1.0, 20.0])
    step = 1e-6
    upper = family.compute_log_density(2 * (half_squares + step), dimension)
    lower = family.compute_log_density(2 * (half_squares - step), dimension)
    actual = family.compute_precision_weights(half_squares, dimension)
    assert_allclose(actual, (lower - upper) / (2 * step), rtol=1e-6)


def test_df_scores_match_finite_differences():
    step = 1e-6
    upper = stats.t.logpdf(Z, 4 * np.exp(step))
    lower = stats.t.logpdf(Z, 4 * np.exp(-step))
    actual = StudentTFamily(4.0).compute_df_scores(Z**2 / 2)
    assert_allclose(actual, (upper - lower) / (2 * step), atol=1e-7)


@pytest.mark.parametrize("df", [None, 4])
def test_sampled_vectors_follow_distance_cdf(df):
    family = get_family(df)
    vectors = family.sample_vectors(4000, 3, np.random.default_rng(0))
    probabilities = family.compute_distance_cdf(np.vecdot(vectors, vectors), 3)
    assert stats.kstest(probabilities, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("family", "k", "dimension", "equal_variance", "expected"),
    [
        (NORMAL_FAMILY, 3, 1, False, 8),
        (NORMAL_FAMILY, 3, 1, True, 6),
        (NORMAL_FAMILY, 2, 3, False, 19),
        (StudentTFamily(4), 2, 3, True, 14),
    ],
)
def test_count_parameters_matches_manual_count(family, k, dimension, equal_variance, expected):
    assert family.count_parameters(k, dimension, equal_variance=equal_variance) == expected
