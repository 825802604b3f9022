"""`k="auto"` stops once BIC has turned, and agrees with an explicit range."""

import numpy as np
import pytest

import mixfit


def make_clusters(cluster_count, cluster_size, spacing, seed=0):
    noise = np.random.default_rng(seed).normal(size=cluster_count * cluster_size)
    return spacing * np.arange(cluster_count).repeat(cluster_size) + noise


def get_log_likelihoods(result):
    return {row["k"]: row["log_likelihood"] for row in result.to_dict()["selection"]}


def test_gmm_auto_stops_after_best_k_with_fits_of_explicit_range():
    values = make_clusters(2, 500, spacing=6)
    assert get_log_likelihoods(mixfit.gmm(values, "auto")) == get_log_likelihoods(
        mixfit.gmm(values, "1-3")
    )


def test_gmm_explicit_range_fits_sizes_that_bic_rejects():
    assert list(get_log_likelihoods(mixfit.gmm(make_clusters(1, 60, 0), "1-4"))) == [1, 2, 3, 4]


def test_gmm_auto_exceeds_eight_components_and_accepts_that_fit_as_start():
    values = make_clusters(10, 40, spacing=30)
    actual = mixfit.gmm(values, "auto")
    assert actual.mixture.k == 10
    assert "k_at_edge" not in [warning.code for warning in actual.warnings]
    refit = mixfit.gmm(values, "auto", start=actual)
    assert "start_unused" not in [warning.code for warning in refit.warnings]


def test_gmm_auto_continues_past_local_minimum_of_bic():
    values = make_clusters(6, 10, spacing=12)
    actual = mixfit.gmm(values, "auto", equal_variance=True)
    bics = {row["k"]: row["bic"] for row in actual.to_dict()["selection"]}
    assert bics[3] < min(bics[2], bics[4])
    assert actual.mixture.k == 6


def test_gmm_auto_fits_size_of_start_model():
    values = make_clusters(1, 200, 0)
    actual = mixfit.gmm(values, "auto", start=mixfit.kmeans(values, 3))
    assert actual.mixture.k == 1
    assert 3 in get_log_likelihoods(actual)


def test_gmm_auto_stops_at_distinct_value_count():
    assert mixfit.gmm([1.0, 2.0, 9.0] * 20, "auto").mixture.k <= 3


def test_hmm_auto_stops_after_best_k_with_fits_of_explicit_range():
    sds = np.tile([1, 5], 4).repeat(50)
    values = sds * np.random.default_rng(0).normal(size=sds.size)
    actual = get_log_likelihoods(mixfit.hmm(values, "auto", family="normal"))
    assert actual == get_log_likelihoods(mixfit.hmm(values, "1-3", family="normal"))


@pytest.mark.parametrize("weights", [None, np.arange(1.0, 201)])
def test_gmm_auto_selects_one_component_for_normal_sample(weights):
    assert mixfit.gmm(make_clusters(1, 200, 0), "auto", weights=weights).mixture.k == 1
