import pytest
from examples import fit_forecaster, simulate_garch

from mixfit.forecasting import horizon


@pytest.fixture(scope="session")
def returns():
    values = simulate_garch(2500)
    values.flags.writeable = False
    return values


@pytest.fixture(scope="session")
def forecaster(returns):
    return fit_forecaster(returns, horizon=120)


@pytest.fixture
def reduced_path_count(monkeypatch):
    monkeypatch.setattr(horizon, "MAX_PATH_COUNT", 20_000)
