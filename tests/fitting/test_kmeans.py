"""Exact k-means and Lloyd's algorithm."""

from itertools import combinations

import numpy as np
import pytest
from examples import make_two_clusters, make_varied_sample
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans

import mixfit


def compute_brute_force_inertia(values, k):
    sorted_values = np.sort(values)
    return min(
        sum(cluster.var() * cluster.size for cluster in np.split(sorted_values, cuts))
        for cuts in combinations(range(1, values.size), k - 1)
    )


@pytest.mark.parametrize("seed", range(25))
def test_kmeans_inertia_matches_brute_force(seed):
    values = make_varied_sample(seed, 13)
    k = min(1 + seed % 4 + seed // 20, np.unique(values).size)
    expected = compute_brute_force_inertia(values, k)
    assert mixfit.kmeans(values, k).inertia == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("sample_size", "k"), [(300, 2), (5_000, 7), (40_000, 3), (3_000, 25)])
def test_kmeans_inertia_matches_ckmeans(seed, sample_size, k):
    values = make_varied_sample(seed, sample_size)
    expected = pytest.importorskip("ckwrap").ckmeans(values, k)
    actual = mixfit.kmeans(values, k)
    assert actual.optimal
    assert actual.inertia == pytest.approx(expected.withinss.sum(), rel=1e-9)


def test_kmeans_components_summarize_values_between_breaks():
    values = make_varied_sample(4, 1000)
    fit = mixfit.kmeans(values, 4)
    labels = np.searchsorted(fit.breaks, values)
    clusters = [values[labels == label] for label in range(4)]
    expected = [
        (cluster.size / values.size, cluster.mean(), cluster.std(), cluster.min(), cluster.max())
        for cluster in clusters
    ]
    actual = [list(component.values()) for component in fit.to_dict()["components"]]
    assert_allclose(actual, expected, rtol=1e-9)


@pytest.mark.parametrize("seed", [0, 1, 3, 4])
def test_kmeans_with_centers_matches_scikit_learn_lloyd(seed):
    values = make_varied_sample(seed, 800)
    centers = np.quantile(values, [0.1, 0.3, 0.6])
    expected = KMeans(3, init=centers[:, None], n_init=1, tol=0).fit(values[:, None])
    actual = mixfit.kmeans(values, 3, centers=centers)
    assert_allclose(actual.means, np.sort(expected.cluster_centers_.ravel()), rtol=1e-9)
    assert np.all(np.diff([step.inertia for step in actual.trace]) <= 1e-9 * actual.inertia)


def test_kmeans_reports_local_optimum_as_not_optimal():
    fit = mixfit.kmeans([0, 1, 10, 11, 20, 21], 3, centers=[0, 1, 15])
    assert fit.converged
    assert not fit.optimal
    assert fit.inertia == pytest.approx(101)
    assert fit.to_dict()["fit"]["best_inertia"] == pytest.approx(1.5)


def test_kmeans_replaces_empty_clusters():
    assert mixfit.kmeans(make_two_clusters(), 3, centers=[1e6, 1e6, 2e6]).weights.min() > 0.05


def test_kmeans_keeps_precision_with_extreme_outlier():
    without_outlier = mixfit.kmeans(make_two_clusters(), 2)
    actual = mixfit.kmeans([*make_two_clusters(), 1e15], 3)
    assert_allclose(actual.means, [*without_outlier.means, 1e15], rtol=1e-9)


def compute_quadratic_time_inertia(values, k):
    """Solve the textbook recurrence over every pair of cuts."""
    centered = np.sort(values) - np.median(values)
    counts, sums = (
        cumulative[:, None] - cumulative
        for cumulative in (np.arange(values.size + 1), np.append(0, centered.cumsum()))
    )
    reductions = np.where(counts > 0, sums**2 / counts.clip(1), -np.inf)
    best = reductions[:, 0]
    for _ in range(k - 1):
        best = (reductions + best).max(axis=1)
    return centered @ centered - best[-1]


@pytest.mark.parametrize("k", [5, 60])
@pytest.mark.parametrize(
    "values",
    [
        np.arange(700.0),
        np.random.default_rng(0).standard_t(2, 700),
        np.random.default_rng(1).integers(0, 200, 900).astype(float),
    ],
    ids=["tied-partitions", "heavy-tails", "repeated-values"],
)
def test_kmeans_inertia_matches_quadratic_time_recurrence(values, k):
    expected = compute_quadratic_time_inertia(values, k)
    assert mixfit.kmeans(values, k).inertia == pytest.approx(expected, rel=1e-8)
