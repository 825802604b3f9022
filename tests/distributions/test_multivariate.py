"""The multivariate mixture against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mixfit import MixfitError
from mixfit.distributions.multivariate import MultivariateMixture

WEIGHTS = np.array([0.7, 0.3])
MEANS = np.array([[0.0, 1.0, 2.0], [-1.0, 0.0, 1.0]])
SCALE_MATRICES = np.array([np.eye(3) + 0.5, np.diag([1.0, 4.0, 9.0])])


def build_mixture(df=None) -> MultivariateMixture:
    return MultivariateMixture(WEIGHTS.copy(), MEANS.copy(), SCALE_MATRICES.copy(), df)


@pytest.mark.parametrize("df", [None, 4])
@pytest.mark.parametrize("shape", [(3,), (5, 3), (2, 4, 3)])
def test_pdf_matches_scipy_for_any_leading_shape(df, shape):
    points = np.random.default_rng(0).normal(size=shape)
    expected = sum(
        weight * stats.multivariate_t(mean, matrix, df=df or np.inf).pdf(points)
        for weight, mean, matrix in zip(WEIGHTS, MEANS, SCALE_MATRICES, strict=True)
    )
    actual = build_mixture(df).pdf(points.tolist())
    assert np.shape(actual) == shape[:-1]
    assert_allclose(actual, expected, rtol=1e-12)


@pytest.mark.parametrize("points", [0.0, [0, 0], np.zeros((3, 1))])
def test_pdf_rejects_wrong_dimension(points):
    with pytest.raises(MixfitError) as raised:
        build_mixture().pdf(points)
    assert raised.value.parameter == "x"


def test_len_and_equality_use_components():
    assert len(build_mixture()) == 2
    assert build_mixture() == build_mixture()
    assert build_mixture() != build_mixture(df=4)
    assert build_mixture() != build_mixture().select_components(np.array([1, 0]))


@pytest.mark.parametrize("df", [None, 4])
def test_projected_sample_follows_projected_distribution(df):
    mixture = build_mixture(df)
    amounts = np.array([1.0, -2.0, 0.5])
    draws = mixture.sample(4000, seed=0) @ amounts
    assert stats.kstest(draws, mixture.project_onto(amounts).cdf).pvalue > 0.01
