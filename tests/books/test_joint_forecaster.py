"""The joint forecaster on collinear series, and its factor mixture."""

import numpy as np
import pytest
from examples import simulate_garch, simulate_market
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from mixfit.forecasting.joint import fit_joint_forecaster
from mixfit.forecasting.joint_collinearity import fit_residual_basis
from mixfit.forecasting.windows import History

RETURNS = simulate_market(1000).pct_change().dropna().to_numpy().T
TRACKING_ERROR = 1e-4


def append_fund(exposures):
    errors = np.random.default_rng(0).normal(0, TRACKING_ERROR, RETURNS.shape[1])
    return np.vstack([RETURNS, exposures @ RETURNS + errors])


@pytest.mark.parametrize("exposures", [[1, 0, 0, 0], [0, -2, 0, 0], [0.25, 0.25, 0.25, 0.25]])
@pytest.mark.parametrize("short_term_weight", [1.0, 0.3])
def test_joint_forecast_preserves_hedge_when_fund_tracks_basket(exposures, short_term_weight):
    exposures = np.array(exposures, float)
    forecaster = fit_joint_forecaster(History(append_fund(exposures)), 1000)
    covariance = forecaster.predict_blended(short_term_weight).to_dense().covariance
    hedge = np.append(exposures, -1)
    assert np.sqrt(hedge @ covariance @ hedge) == pytest.approx(TRACKING_ERROR, rel=0.3)


def test_joint_log_pdf_matches_scipy_when_series_are_collinear():
    returns = append_fund(np.array([1.0, 0.5, 0, 0]))
    forecaster = fit_joint_forecaster(History(returns[:, :-1]), 990)
    ((_, forecasts),) = forecaster.iterate_forecasts()
    dense = forecaster.next_distribution.to_dense()
    log_densities = [
        multivariate_normal.logpdf(returns[:, 990], mean, covariance)
        for mean, covariance in zip(dense.means, dense.scale_matrices, strict=True)
    ]
    expected = logsumexp(log_densities, b=dense.weights)
    assert forecasts.log_pdf(returns[:, 990:].T)[0] == pytest.approx(expected)


def test_joint_forecast_is_invariant_to_order_and_units():
    returns = append_fund(np.array([1.0, 0.5, 0, 0]))
    units = np.array([1e-3, 1, 50, 2, 7])

    def predict_covariance(values):
        return fit_joint_forecaster(History(values), 1000).next_distribution.to_dense().covariance

    actual = predict_covariance((units[:, None] * returns)[::-1])[::-1, ::-1]
    assert_allclose(actual / np.outer(units, units), predict_covariance(returns), rtol=1e-4)


def test_residual_basis_replaces_only_tracker_when_panel_is_wide():
    rng = np.random.default_rng(1)
    returns = 2 * simulate_garch(1000) + rng.normal(0, 0.005, (60, 1000))
    returns[7] = returns[3] + rng.normal(0, TRACKING_ERROR, 1000)
    basis = fit_residual_basis(returns)
    assert np.flatnonzero(basis.is_residual).tolist() in ([3], [7])
    assert np.linalg.det(basis.matrix) == pytest.approx(1)
