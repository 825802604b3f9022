"""`mixfit.allocate` beside skfolio. `main(held_out=False)` uses the tuning stocks."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
lazy from skfolio import RiskMeasure
lazy from skfolio.moments import EWCovariance, LedoitWolf
lazy from skfolio.optimization import MeanRisk
lazy from skfolio.prior import EmpiricalPrior

import mixfit
from benchmarks.measure import (
    TableRows,
    check_peer_installed,
    format_duration,
    format_speedup,
    map_in_parallel,
    measure_call,
    print_table,
)
from benchmarks.real_data import load_packaged_panel, load_stock_panel
from benchmarks.simulated import simulate_market
from mixfit.analysis.allocation_problem import AllocationProblem
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.forecasting.joint import fit_joint_forecaster
from mixfit.forecasting.windows import History
from mixfit.options.allocation import AllocationOptions
from mixfit.risk.allocation.constraints import WeightBounds
from mixfit.risk.allocation.holdings import simulate_buy_and_hold
from mixfit.risk.allocation.objectives import ReturnModel

WINDOW_SIZE = 1000
REBALANCE_INTERVAL = 20
LEVEL = 0.975
BACKTEST_PRICE_COUNT = 4001


def build_peers() -> dict[str, MeanRisk]:
    return {
        "Minimum CVaR": MeanRisk(risk_measure=RiskMeasure.CVAR, cvar_beta=LEVEL),
        "Ledoit-Wolf": MeanRisk(prior_estimator=EmpiricalPrior(covariance_estimator=LedoitWolf())),
        "Exponential": MeanRisk(
            prior_estimator=EmpiricalPrior(covariance_estimator=EWCovariance())
        ),
    }


def build_long_only_problem(objective: str, series_count: int) -> AllocationProblem:
    return AllocationProblem(
        options=AllocationOptions(objective=objective),
        bounds=WeightBounds.from_limits(0, 1, series_count),
        holding_period=REBALANCE_INTERVAL,
    )


def compute_realized_es(peer: MeanRisk, returns: pd.DataFrame) -> float:
    """Backtest `peer` on `returns`, with holdings that drift as mixfit's do."""
    portfolio_returns = []
    for row in range(WINDOW_SIZE, len(returns), REBALANCE_INTERVAL):
        with warnings.catch_warnings(action="ignore"):
            weights = peer.fit(returns[row - WINDOW_SIZE : row]).weights_
        later_returns = returns[row : row + REBALANCE_INTERVAL].to_numpy()
        portfolio_returns.extend(simulate_buy_and_hold(weights, later_returns).returns)
    tail_count = round((1 - LEVEL) * len(portfolio_returns))
    return -np.sort(portfolio_returns)[:tail_count].mean()


def compare_backtests(prices: pd.DataFrame) -> list[object]:
    long_only, long_short = (
        mixfit.allocate(prices, rebalance=REBALANCE_INTERVAL, min_weight=bound).strategies.iloc[0]
        for bound in (0, -0.3)
    )
    returns = prices.pct_change()[1:]
    es_ratios = [
        long_only["es"] / compute_realized_es(peer, returns) for peer in build_peers().values()
    ]
    return [
        prices.shape[1],
        f"{long_only['es']:.2%}",
        *(f"{es_ratio - 1:+.1%}" for es_ratio in es_ratios),
        f"{long_only['turnover']:.2f}",
        *(f"{strategy['breaches'] / strategy['n']:.2%}" for strategy in (long_only, long_short)),
    ]


def compare_run_times(series_counts: tuple[int, ...]) -> TableRows:
    for series_count in series_counts:
        prices = simulate_market(2501, series_count)
        returns = prices.pct_change()[1:]
        problem = build_long_only_problem("es", series_count)
        history = History(returns[-WINDOW_SIZE:].to_numpy().T)
        model = problem.build_return_model(fit_joint_forecaster(history, WINDOW_SIZE))
        solver_cost = measure_call(partial(problem.optimize_weights, model))
        total_cost = measure_call(partial(mixfit.allocate, prices))
        peer_cost = measure_call(partial(build_peers()["Minimum CVaR"].fit, returns))
        yield [
            series_count,
            *(format_duration(cost.seconds) for cost in (solver_cost, total_cost, peer_cost)),
            format_speedup(solver_cost, peer_cost),
            format_speedup(total_cost, peer_cost),
        ]


def compare_objectives(series_count: int) -> TableRows:
    prices = simulate_market(1500, series_count)
    current = dict.fromkeys(prices, 1000.0)
    cases = {
        "ES": {},
        "Risk parity": {"objective": "risk-parity"},
        "Risk parity, capped": {"objective": "risk-parity", "max_weight": 1.2 / series_count},
        "ES with costs and shorts": {"current": current, "cost": 10, "min_weight": -1},
    }
    seconds = {
        name: measure_call(partial(mixfit.allocate, prices, **options)).seconds
        for name, options in cases.items()
    }
    for name, case_seconds in seconds.items():
        yield [name, format_duration(case_seconds), f"{case_seconds / seconds['ES']:.1f}x"]


def compare_documented_weights() -> TableRows:
    covariance = load_packaged_panel().pct_change()[1:].cov().to_numpy()
    series_count = len(covariance)
    normal = MultivariateMixture(np.ones(1), np.zeros((1, series_count)), covariance[None])
    problem = build_long_only_problem("variance", series_count)
    weights = problem.optimize_weights(ReturnModel.from_mixture(normal))
    sd = np.sqrt(weights @ covariance @ weights)
    yield ["mixfit", f"{sd:.7f}", f"{weights[0]:.4f}", f"{weights[-1]:.4f}"]
    yield ["skfolio's documentation", "0.0100667", "0.026", "0.0892"]


def main(quick: bool = False, held_out: bool = True) -> None:
    series_count = 100 if quick else 1000
    print_table(
        f"Objectives at {series_count:,} series (goal: within 3x of ES)",
        ["Objective", "Time", "Ratio to ES"],
        compare_objectives(series_count),
    )
    if not check_peer_installed("skfolio"):
        return
    if not quick:
        stocks = load_stock_panel(held_out)[-BACKTEST_PRICE_COUNT:]
        packaged_stocks = load_packaged_panel()[-BACKTEST_PRICE_COUNT:]
        panels = [stocks.iloc[:, :8], stocks.iloc[:, 8:16], stocks.iloc[:, ::2], stocks]
        panels += [packaged_stocks.iloc[:, :10], packaged_stocks]
        print_table(
            "Walk-forward backtest (goals: -2.5% against minimum CVaR, breaches of 0.7% to 1.3%)",
            ["Stocks", "Realized ES", *build_peers(), "Turnover", "VaR breach rate", "With shorts"],
            map_in_parallel(compare_backtests, panels),
        )
        print_table(
            "Minimum variance of skfolio's 20 stocks",
            ["Source", "sd", "First weight", "Last weight"],
            compare_documented_weights(),
        )
    print_table(
        "One allocation, on 2,500 rows (goal: solver at 10x)",
        ["Series", "Solver", "With the forecast", "Minimum CVaR", "Ratio", "With the forecast"],
        compare_run_times((20, 100, 300)),
    )
