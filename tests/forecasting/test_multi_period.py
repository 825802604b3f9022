import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import mixfit
from mixfit.forecasting.multi_period import estimate_marginal_scale
from mixfit.forecasting.walk_forward import WalkForwardSchedule

pytestmark = pytest.mark.usefixtures("reduced_path_count")


@pytest.mark.parametrize("theta", [-1.0, -0.7, 0.0, 0.8])
def test_multi_period_var_matches_moving_average_process(theta):
    noise = np.random.default_rng(3).normal(size=5000)
    pnl = signal.lfilter([1, theta], [1], noise)
    expected_ratio = np.sqrt(10 + 18 * theta / (1 + theta**2))
    one_row, ten_rows = mixfit.forecast(pnl, [1, 10], holds="pnl", level=0.975, window=5000)
    assert_allclose(ten_rows.risk["var"] / one_row.risk["var"], expected_ratio, rtol=0.1)


def test_marginal_scale_stays_near_one_for_uncorrelated_moves():
    moves = np.random.default_rng(0).standard_t(4, (300, 1000))
    assert np.quantile(np.abs(estimate_marginal_scale(moves, 10) - 1), 0.95) < 0.05


@pytest.mark.parametrize("asset_class", ["fx", "crypto"])
def test_ten_day_var_is_calibrated_on_reference_markets(asset_class, monkeypatch):
    if not (root := os.environ.get("MIXFIT_REFERENCE_DATA")):
        pytest.skip("MIXFIT_REFERENCE_DATA is not set")
    monkeypatch.setattr(WalkForwardSchedule, "path_count", 5_000)
    percentiles = np.concatenate(
        [
            mixfit.backtest(path, 10, outliers="drop", jobs=1).daily["mixfit_pit"]
            for path in sorted(Path(root, "markets", asset_class).glob("*.csv.gz"))
        ]
    )
    assert 0.006 < np.mean(percentiles < 0.01) < 0.016
    assert 0.006 < np.mean(percentiles > 0.99) < 0.016
