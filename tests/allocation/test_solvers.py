"""The objectives and solvers, against closed forms, SciPy and optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime, linprog, minimize

from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.errors import MixfitError
from mixfit.risk.allocation import interior_point, linear_algebra, risk_parity
from mixfit.risk.allocation.constraints import TransactionCosts, WeightBounds
from mixfit.risk.allocation.holdings import simulate_buy_and_hold
from mixfit.risk.allocation.interior_point import minimize_objective
from mixfit.risk.allocation.objectives import (
    ReturnModel,
    build_shortfall_objective,
    build_utility_objective,
    build_volatility_objective,
)
from mixfit.risk.allocation.risk_parity import solve_risk_parity

OBJECTIVE_SCALE = 0.01
OBJECTIVE_BUILDERS = {
    "es": lambda model: build_shortfall_objective(model, 0.975),
    "variance": build_volatility_objective,
    "utility": lambda model: build_utility_objective(model, 8.0),
}


def make_mixture(series_count, k=2, seed=0):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(0.3, 1, (k, series_count, 3))
    residuals = np.eye(series_count) * rng.uniform(1, 4, (k, 1, series_count))
    scales = 1e-4 * 4.0 ** np.arange(k)[:, None, None]
    probabilities = 0.2 ** np.arange(k)
    means = rng.normal(0, 0.002, (k, series_count))
    covariances = scales * (loadings @ loadings.mT + residuals)
    return MultivariateMixture(probabilities / probabilities.sum(), means, covariances)


def make_model(series_count, **options):
    return ReturnModel.from_mixture(make_mixture(series_count, **options))


def make_transformed_model(transform):
    """Return the model of linear combinations of series. Each row of `transform` is one."""
    transform = np.array(transform, dtype=float)
    model = make_model(transform.shape[1])
    return model._replace(
        means=model.means @ transform.T,
        basis_matrices=transform @ model.basis_matrices @ transform.T,
    )


def solve_parity(model, min_weight=0.0, max_weight=1.0):
    """Return the risk-parity weights and their contributions to ES."""
    objective = build_shortfall_objective(model, 0.975)
    bounds = WeightBounds.from_limits(min_weight, max_weight, model.series_sds.size)
    weights = solve_risk_parity(objective, bounds, model.series_sds)
    return weights, weights * objective(weights).gradient


@pytest.mark.parametrize("name", OBJECTIVE_BUILDERS)
def test_objective_derivatives_match_finite_differences(name):
    objective = OBJECTIVE_BUILDERS[name](make_model(5, k=3))
    weights = np.array([0.5, -0.2, 0.3, 0.1, 0.3])
    evaluation = objective(weights)
    expected_gradient = approx_fprime(weights, lambda point: objective(point).value, 1e-6)
    expected_hessian = approx_fprime(weights, lambda point: objective(point).gradient, 1e-6)
    assert_allclose(evaluation.gradient, expected_gradient, atol=1e-6)
    assert_allclose(evaluation.build_hessian(np.arange(5)), expected_hessian, atol=1e-5)
    indices = np.array([0, 3])
    assert_allclose(evaluation.build_hessian(indices), expected_hessian[::3, ::3], atol=1e-5)


@pytest.mark.parametrize("series_count", [3, 40])
def test_minimize_objective_matches_markowitz_without_active_bounds(series_count):
    mixture = make_mixture(series_count, k=1)
    model = ReturnModel.from_mixture(mixture)
    bounds = WeightBounds.from_limits(-20, 20, series_count)
    (covariance,) = mixture.covariances
    minimum_variance = np.linalg.solve(covariance, np.ones(series_count))
    minimum_variance /= minimum_variance.sum()
    tangency = np.linalg.solve(covariance, mixture.mean)
    expected = minimum_variance + (tangency - tangency.sum() * minimum_variance) / 8

    actual = minimize_objective(build_volatility_objective(model), bounds, OBJECTIVE_SCALE)
    assert_allclose(actual, minimum_variance, atol=1e-6)
    actual = minimize_objective(build_utility_objective(model, 8), bounds, OBJECTIVE_SCALE)
    assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("series_count", "min_weight", "max_weight"), [(4, 0, 1), (6, -0.2, 0.25), (35, 0, 0.1)]
)
def test_minimize_objective_has_no_more_es_than_a_sample_linear_program(
    series_count, min_weight, max_weight
):
    mixture = make_mixture(series_count)
    draw_count = 4000
    rng = np.random.default_rng(1)
    actual = minimize_objective(
        build_shortfall_objective(ReturnModel.from_mixture(mixture), 0.9),
        WeightBounds.from_limits(min_weight, max_weight, series_count),
        OBJECTIVE_SCALE,
    )
    # The variables of Rockafellar and Uryasev: the weights, VaR, and each loss beyond it.
    draws = mixture.sample(draw_count, rng)
    expected = linprog(
        np.r_[np.zeros(series_count), 1, np.full(draw_count, 1 / (0.1 * draw_count))],
        A_ub=sparse.hstack([-draws, -np.ones((draw_count, 1)), -sparse.eye(draw_count)]),
        b_ub=np.zeros(draw_count),
        A_eq=[np.r_[np.ones(series_count), np.zeros(draw_count + 1)]],
        b_eq=[1],
        bounds=[(min_weight, max_weight)] * series_count
        + [(None, None)]
        + [(0, None)] * draw_count,
    ).x[:series_count]
    held_out_returns = np.sort(mixture.sample(200_000, rng) @ np.c_[actual, expected], axis=0)
    actual_es, expected_es = -held_out_returns[:20_000].mean(axis=0)
    assert 0.94 * expected_es < actual_es < 1.001 * expected_es
    assert actual.sum() == pytest.approx(1)
    assert min_weight <= actual.min() <= actual.max() <= max_weight


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", OBJECTIVE_BUILDERS)
def test_minimize_objective_matches_slsqp_with_costs_and_bounds_for_each_series(name, seed):
    rng = np.random.default_rng(seed)
    objective = OBJECTIVE_BUILDERS[name](make_model(8, seed=seed))
    lower = np.append(0.07, rng.uniform(-0.2, 0.05, 7))
    upper = np.append(0.07, rng.uniform(0.15, 0.4, 7))
    current = rng.dirichlet(np.ones(8))
    costs = TransactionCosts(current, rate=0.002)

    def compute_weights(trades):
        purchases, sales = np.split(trades, 2)
        return current + purchases - sales

    def compute_total(trades):
        return 100 * (objective(compute_weights(trades)).value + costs.rate * trades.sum())

    constraints = [
        {"type": "eq", "fun": lambda trades: compute_weights(trades).sum() - 1},
        {"type": "eq", "fun": lambda trades: (compute_weights(trades) - lower)[0]},
        {"type": "ineq", "fun": lambda trades: (compute_weights(trades) - lower)[1:]},
        {"type": "ineq", "fun": lambda trades: (upper - compute_weights(trades))[1:]},
    ]
    solution = minimize(
        compute_total, np.zeros(16), bounds=[(0, None)] * 16, constraints=constraints, tol=1e-12
    )
    bounds = WeightBounds.from_limits(lower, upper, 8)
    actual = minimize_objective(objective, bounds, OBJECTIVE_SCALE, costs)
    assert_allclose(actual, compute_weights(solution.x), atol=1e-4)
    assert actual.sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("min_weight", [0, -1])
@pytest.mark.parametrize("name", ["es", "variance"])
@pytest.mark.parametrize(
    ("transform", "expected"),
    [([[1, 0], [0, 1], [0, 0]], [0, 0, 1]), ([[1, 0], [0, 1], [-3, 0]], [0.75, 0, 0.25])],
    ids=["cash", "inverse"],
)
def test_minimize_objective_finds_a_riskless_portfolio(transform, expected, name, min_weight):
    objective = OBJECTIVE_BUILDERS[name](make_transformed_model(transform))
    bounds = WeightBounds.from_limits(min_weight, 2, 3)
    assert_allclose(minimize_objective(objective, bounds, OBJECTIVE_SCALE), expected, atol=1e-7)


@pytest.mark.parametrize(("min_weight", "max_weight"), [(0.25, 1), (0, 0.25)])
def test_solvers_return_the_only_feasible_weights(min_weight, max_weight):
    model = make_model(4)
    bounds = WeightBounds.from_limits(min_weight, max_weight, 4)
    objective = build_volatility_objective(model)
    assert_allclose(minimize_objective(objective, bounds, OBJECTIVE_SCALE), 0.25)
    assert_allclose(solve_risk_parity(objective, bounds, model.series_sds), 0.25)


@pytest.mark.parametrize(
    ("min_weight", "max_weight", "expected_parameter"),
    [(0.4, 1, "min_weight"), (0, 0.3, "max_weight"), ([0.5, 0, 0], [0.4, 1, 1], "min_weight")],
)
def test_weight_bounds_reject_infeasible_limits(min_weight, max_weight, expected_parameter):
    with pytest.raises(MixfitError) as error_info:
        WeightBounds.from_limits(min_weight, max_weight, 3)
    assert error_info.value.parameter == expected_parameter


def test_risk_parity_gives_inverse_volatility_to_uncapped_independent_series():
    sds = np.array([0.005, 0.01, 0.02, 0.04])
    mixture = MultivariateMixture(np.ones(1), np.zeros((1, 4)), np.diag(sds**2)[None])
    weights, _ = solve_parity(ReturnModel.from_mixture(mixture), max_weight=0.44)
    assert_allclose(weights, [0.44, 0.32, 0.16, 0.08], atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_risk_parity_equalizes_the_series_that_are_not_on_a_bound(seed):
    lower = np.append(0.2, np.zeros(11))
    upper = np.append(1, np.full(11, 0.085))
    weights, contributions = solve_parity(make_model(12, seed=seed), lower, upper)
    is_capped = weights == upper
    free_contributions = contributions[(weights > lower) & ~is_capped]
    assert weights.sum() == pytest.approx(1, abs=1e-12)
    assert is_capped.any()
    assert free_contributions.size > 2
    assert_allclose(free_contributions, free_contributions.mean(), rtol=1e-6)
    assert contributions[is_capped].max() < free_contributions.mean() < contributions[0]


@pytest.mark.parametrize(("max_weight", "expected_cash"), [(1, 0), (0.4, 0.2)])
def test_risk_parity_holds_only_the_cash_that_the_bounds_require(max_weight, expected_cash):
    weights, _ = solve_parity(make_transformed_model([[0, 0], [1, 0], [0, 1]]), 0, max_weight)
    assert weights[0] == pytest.approx(expected_cash)
    assert weights.sum() == pytest.approx(1)


def test_risk_parity_balances_a_perfect_hedge():
    weights, _ = solve_parity(make_transformed_model([[1], [-3]]))
    assert_allclose(weights, [0.75, 0.25], atol=1e-6)


def test_risk_parity_fails_when_expected_returns_exceed_the_risk():
    model = make_model(3)
    with pytest.raises(MixfitError) as error_info:
        solve_parity(model._replace(means=model.means + 0.5))
    assert error_info.value.parameter == "objective"


@pytest.mark.parametrize("series_count", [30, 300])
@pytest.mark.parametrize("problem", ["long", "costs-and-shorts", "parity", "capped-parity"])
def test_factorization_count_is_bounded_at_any_size(monkeypatch, problem, series_count):
    sizes = []

    def record_factorization(hessian, added_diagonal):
        sizes.append(len(hessian))
        return linear_algebra.factorize_hessian(hessian, added_diagonal)

    monkeypatch.setattr(interior_point, "factorize_hessian", record_factorization)
    monkeypatch.setattr(risk_parity, "factorize_hessian", record_factorization)
    model = make_model(series_count)
    objective = build_shortfall_objective(model, 0.975)
    if problem == "long":
        minimize_objective(objective, WeightBounds.from_limits(0, 1, series_count), OBJECTIVE_SCALE)
    elif problem == "costs-and-shorts":
        costs = TransactionCosts(np.full(series_count, 1 / series_count), rate=2e-4)
        bounds = WeightBounds.from_limits(-1, 1, series_count)
        minimize_objective(objective, bounds, OBJECTIVE_SCALE, costs)
    else:
        solve_parity(model, max_weight=1 if problem == "parity" else 1.5 / series_count)
    assert 0 < len(sizes) <= 40
    assert max(sizes) <= series_count


def test_buy_and_hold_restarts_after_a_total_loss():
    path = simulate_buy_and_hold(np.array([2.0, -1.0]), np.array([[0, 1.5], [0.1, 0]]))
    assert_allclose(path.returns, [-1.5, 0.2])
    assert_allclose(path.weights[-1], [2.2 / 1.2, -1 / 1.2])
