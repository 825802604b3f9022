"""Sample moments and quantiles against NumPy and SciPy."""

import numpy as np
import pytest
from examples import make_varied_sample
from numpy.testing import assert_allclose
from scipy import stats

from mixfit.distributions import empirical


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("sample_size", [30, 40_000])
def test_moments_and_quantiles_match_scipy(seed, sample_size):
    values = make_varied_sample(seed, sample_size)
    actual = empirical.compute_moments(values)
    shape_statistics = [stats.skew(values), stats.kurtosis(values), *stats.jarque_bera(values)]
    expected = [values.mean(), values.std(), *shape_statistics]
    assert_allclose(actual, expected, rtol=1e-8, atol=1e-300)

    probabilities, observed, normal = np.array(
        empirical.compare_quantiles(np.sort(values), actual)
    ).T
    assert_allclose(observed, np.quantile(values, probabilities), atol=1e-12)
    assert_allclose(normal, stats.norm.ppf(probabilities, values.mean(), values.std()))


def test_weighted_moments_match_repeated_values_at_large_offset():
    rng = np.random.default_rng(0)
    deviations = rng.integers(-50, 50, 40_000).astype(float)
    counts = rng.integers(0, 4, deviations.size)
    actual = empirical.compute_weighted_moments(1e9 + deviations, counts.astype(float))
    assert actual.total_weight == counts.sum()
    assert actual.mean - 1e9 == pytest.approx(deviations.repeat(counts).mean(), abs=1e-6)
    assert actual.variance == pytest.approx(deviations.repeat(counts).var(), rel=1e-10)
