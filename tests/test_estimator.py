"""`mixfit.estimator.GaussianMixture`, against scikit-learn's."""

import doctest
import warnings

import numpy as np
import pandas as pd
import pytest
from examples import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture as SklearnMixture
from sklearn.utils.estimator_checks import check_estimator

import mixfit
from mixfit import estimator
from mixfit.estimator import EstimatorWarning, GaussianMixture

COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]

pytestmark = pytest.mark.filterwarnings("ignore::mixfit.estimator.EstimatorWarning")


def simulate_clusters(seed=0):
    """Return 600 rows of 3 features: two overlapping clusters of different sds."""
    rng = np.random.default_rng(seed)
    return np.vstack([rng.normal(size=(400, 3)), 2.5 + 2 * rng.normal(size=(200, 3))])


def simulate_distant_rows(feature_count, distant_count=4, distance=30):
    rng = np.random.default_rng(feature_count)
    distant_rows = distance + rng.normal(size=(distant_count, feature_count))
    return np.vstack([rng.normal(size=(300, feature_count)), distant_rows])


def collect_warning_codes(model, values):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(values)
    return {record.message.code for record in caught if record.category is EstimatorWarning}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimator_passes_sklearn_checks():
    assert "failed" not in {check["status"] for check in check_estimator(GaussianMixture())}


def test_estimator_docstring_example_passes():
    results = doctest.testmod(estimator)
    assert results.failed == 0 < results.attempted


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize("seed", range(2))
def test_fit_reaches_converged_sklearn_maximum(seed, covariance_type):
    values = simulate_clusters(seed)
    actual = GaussianMixture(2, covariance_type=covariance_type).fit(values)
    expected = SklearnMixture(
        2, covariance_type=covariance_type, tol=1e-12, max_iter=5000, n_init=3, random_state=1
    ).fit(values)
    order = np.argsort(expected.means_[:, 0])
    assert actual.converged_
    assert actual.bic(values) == pytest.approx(expected.bic(values), abs=1e-3)
    assert actual.covariances_.shape == expected.covariances_.shape
    assert_allclose(
        actual.predict_proba(values), expected.predict_proba(values)[:, order], atol=5e-3
    )


def test_fit_reaches_global_maximum_that_sklearn_misses():
    values = np.random.default_rng(0).standard_t(3, size=(800, 2))
    actual = GaussianMixture(3).fit(values).score(values) * len(values)
    assert actual > mixfit.gmm(values, 3).log_likelihood - 1e-3
    assert actual > SklearnMixture(3, random_state=0).fit(values).score(values) * len(values) + 1


def test_fit_reaches_mclust_maximum_on_iris():
    values = load_iris().data
    actual = GaussianMixture(3).fit(values).score(values) * len(values)
    assert actual == pytest.approx(-180.1855, abs=1e-3)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize(
    ("values", "small_cluster_size"),
    [
        (np.repeat([[1.0], [10.0]], 3, axis=0), 3),
        (np.array([[1, 2], [1, 4], [1, 0], [10, 2], [10, 4], [10, 0]]), 3),
        (simulate_distant_rows(1), 4),
        (simulate_distant_rows(2), 4),
        (simulate_distant_rows(6), 4),
        (simulate_distant_rows(2, distant_count=1, distance=100), 1),
    ],
    ids=["repeated", "collinear", "distant_1d", "distant_2d", "distant_6d", "single_row"],
)
def test_fit_isolates_small_cluster(values, small_cluster_size, covariance_type):
    actual = GaussianMixture(2, covariance_type=covariance_type).fit(values)
    expected = SklearnMixture(2, covariance_type=covariance_type, random_state=3).fit(values)
    assert actual.score(values) >= expected.score(values) - 1e-8
    expected_labels = np.arange(len(values)) >= len(values) - small_cluster_size
    assert_array_equal(actual.predict(values), expected_labels)


def test_fit_does_not_collapse_onto_tail_return():
    returns = pd.read_csv(ROOT / "sample_data/market.csv", index_col=0).pct_change().to_numpy()[1:]
    for first_row in range(0, 500, 100):
        values = returns[first_row : first_row + 600, :2]
        assert GaussianMixture(3).fit(values).weights_.min() * len(values) > 2


@pytest.mark.parametrize(("k", "feature_count"), [(12, 2), (2, 101)])
def test_fit_succeeds_beyond_search_limits(k, feature_count):
    values = np.random.default_rng(0).normal(size=(150, feature_count))
    parameters = {"covariance_type": "tied", "random_state": 0}
    actual = GaussianMixture(k, **parameters).fit(values)
    assert actual.score(values) >= SklearnMixture(k, **parameters).fit(values).score(values) - 1e-8


def test_default_reg_covar_is_negligible_in_small_units():
    values = simulate_clusters()
    expected = GaussianMixture(2).fit(values).covariances_
    assert_allclose(GaussianMixture(2).fit(values * 1e-5).covariances_ * 1e10, expected, atol=1e-3)


def test_default_reg_covar_handles_collinear_features_of_mixed_scales():
    values = simulate_clusters()
    values = np.column_stack([1e-8 * values[:, 0], values[:, 1], values[:, 1]])
    assert np.isfinite(GaussianMixture(2).fit(values).score(values))


def test_reg_covar_is_added_to_covariance():
    values = simulate_clusters()
    actual = GaussianMixture(reg_covar=0.5).fit(values).covariances_[0]
    assert_allclose(actual, np.cov(values.T, bias=True) + 0.5 * np.eye(3))
    two_components = GaussianMixture(2, reg_covar=5).fit(values)
    assert np.linalg.eigvalsh(two_components.covariances_).min() > 5


@pytest.mark.parametrize("initial_levels", [(0, 2.5), (2.5, 0)])
def test_means_init_determines_component_order(initial_levels):
    means_init = np.outer(initial_levels, np.ones(3))
    actual = GaussianMixture(2, means_init=means_init).fit(simulate_clusters())
    assert_allclose(actual.means_, means_init, atol=0.8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "initial_values",
    [
        {"weights_init": [0.1, 0.9]},
        {"means_init": [[3, 3, 3], [0, 0, 0]]},
        {"precisions_init": np.array([np.eye(3), 0.1 * np.eye(3)])},
        {"max_iter": 0, "init_params": "random_from_data"},
    ],
)
def test_fit_matches_sklearn_steps_from_initial_values(initial_values):
    parameters = {"max_iter": 2, "tol": 1e-3, "reg_covar": 1e-4, "random_state": 4} | initial_values
    actual = GaussianMixture(2, **parameters).fit(simulate_clusters())
    expected = SklearnMixture(2, **parameters).fit(simulate_clusters())
    assert actual.n_iter_ == expected.n_iter_
    assert_allclose(actual.weights_, expected.weights_)
    assert_allclose(actual.precisions_, expected.precisions_)


def test_warm_start_continues_from_fitted_attributes():
    model = GaussianMixture(2, warm_start=True).fit(simulate_clusters())
    for name in ("weights_", "means_", "precisions_cholesky_"):
        setattr(model, name, getattr(model, name)[::-1])
    expected = model.means_
    assert_allclose(model.fit(simulate_clusters(seed=1)).means_, expected, atol=0.6)
    with pytest.raises(ValueError, match="warm_start"):
        model.set_params(n_components=3).fit(simulate_clusters())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_components", 0),
        ("n_components", 601),
        ("covariance_type", "banded"),
        ("tol", -1),
        ("reg_covar", -1),
        ("max_iter", -1),
        ("n_init", 0),
        ("init_params", "best"),
        ("weights_init", [0.5, 0.6]),
        ("means_init", [[0, 0]]),
        ("precisions_init", -np.array([np.eye(3), np.eye(3)])),
        ("random_state", "seed"),
        ("warm_start", "yes"),
        ("verbose", -1),
        ("verbose_interval", 0),
    ],
)
def test_fit_rejects_invalid_parameter(name, value):
    with pytest.raises(ValueError, match=name.removesuffix("s_init")):
        GaussianMixture(2).set_params(**{name: value}).fit(simulate_clusters())


def test_fit_warns_when_max_iter_is_reached():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = GaussianMixture(2, covariance_type="spherical", max_iter=2, tol=0)
        model.fit(simulate_clusters())
    assert not model.converged_
    assert model.n_iter_ == 2


def test_verbose_prints_progress(capsys):
    GaussianMixture(2).fit(simulate_clusters())
    assert not capsys.readouterr().out
    GaussianMixture(2, verbose=1, verbose_interval=1).fit(simulate_clusters())
    assert "Iteration 1" in capsys.readouterr().out


def test_methods_use_fitted_attributes():
    values = simulate_clusters()
    model = GaussianMixture(random_state=0).fit(values)
    model.means_ = model.means_ + 100
    expected = multivariate_normal(model.means_[0], model.covariances_[0]).logpdf(values)
    assert_allclose(model.score_samples(values), expected)
    samples, _ = model.sample(2000)
    assert_allclose(samples.mean(axis=0), model.means_[0], atol=0.2)


@pytest.mark.parametrize(
    ("values", "expected_codes"),
    [
        (simulate_clusters(), set()),
        (np.repeat([[1.0], [10.0]], 3, axis=0), {"sd_at_floor"}),
        (simulate_distant_rows(2, distant_count=1, distance=100), {"outlier", "sd_at_floor"}),
        (np.zeros((5, 1)), {"sd_at_floor", "duplicate_components"}),
    ],
)
def test_fit_emits_python_warnings(values, expected_codes):
    assert collect_warning_codes(GaussianMixture(2), values) == expected_codes
