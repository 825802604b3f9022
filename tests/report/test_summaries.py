"""Statistics for tables and figures, against SciPy and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from mixfit import Mixture
from mixfit.analysis import summaries
from mixfit.distributions.multivariate import MultivariateMixture


@pytest.mark.parametrize(("df", "reference"), [(None, stats.norm(3, 2)), (4, stats.t(4, 3, 2))])
def test_component_quantiles_match_scipy(df, reference):
    actual = summaries.compute_component_quantiles(Mixture([1], [3], scales=[2], df=df))
    assert_allclose(np.ravel(actual), reference.interval(0.95))


@pytest.mark.parametrize(
    ("df", "expected"), [(None, stats.chi2.ppf(0.95, 2)), (5, 2 * stats.f.ppf(0.95, 2, 5))]
)
def test_coverage_ellipse_lies_at_95_percent_mahalanobis_distance(df, expected):
    scale_matrix = np.array([[2.0, 0.6], [0.6, 1.0]])
    mean = np.array([1.0, -1.0])
    mixture = MultivariateMixture(np.ones(1), mean[None], scale_matrix[None], df)
    offsets = summaries.compute_coverage_ellipse(mixture, 0, [0, 1]) - mean[:, None]
    assert_allclose((offsets * np.linalg.solve(scale_matrix, offsets)).sum(axis=0), expected)


def test_drawdowns_count_initial_wealth_as_peak():
    assert_allclose(summaries.compute_drawdowns(np.array([-0.2, 0.5, -0.25])), [-0.2, 0, -0.25])


def test_cluster_ranges_follow_order_of_unsorted_centers():
    actual = summaries.compute_cluster_ranges(np.array([8.0, 2.0, 4.0]), 0, 10)
    assert actual.tolist() == [[6, 10], [0, 3], [3, 6]]
