"""The optimization problem that `AllocationOptions` describe, in units of one period."""

import math
from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray
from mixfit.forecasting.joint import JointForecaster
from mixfit.limits import TRADING_DAYS_PER_YEAR
from mixfit.options.allocation import AllocationOptions
from mixfit.risk.allocation.constraints import TransactionCosts, WeightBounds
from mixfit.risk.allocation.interior_point import minimize_objective
from mixfit.risk.allocation.objectives import (
    ReturnModel,
    build_shortfall_objective,
    build_utility_objective,
    build_volatility_objective,
)
from mixfit.risk.allocation.risk_parity import solve_risk_parity

BASIS_POINTS_PER_UNIT = 10_000
DEFAULT_HOLDING_PERIOD_YEARS = 1 / 12

# Both constants were tuned with `python -m benchmarks portfolios`.
# Weights are held for weeks, so the variances blend the next period's with the last year's.
SHORT_TERM_VARIANCE_WEIGHT = 0.3
# An optimizer selects the weights whose risk is most underestimated, and more so for each weight
# that it is free to set.
ESTIMATION_RISK_COEFFICIENT = 0.016


class AllocationProblem(NamedTuple):
    """Everything that determines the optimal weights, apart from the current ones."""

    options: AllocationOptions
    bounds: WeightBounds
    holding_period: float  # the number of periods over which a trade must repay its cost
    expected_returns: FloatArray | None = None  # (d,), per period

    @property
    def cost_rate(self) -> float:
        """The transaction cost, as a fraction of the amount traded."""
        return (self.options.cost or 0) / BASIS_POINTS_PER_UNIT

    def select_series(self, is_selected: BoolArray) -> AllocationProblem:
        """Return the problem for the series where `is_selected`, without checking its bounds."""
        bounds = WeightBounds(
            lower=self.bounds.lower[is_selected], upper=self.bounds.upper[is_selected]
        )
        if self.expected_returns is None:
            return self._replace(bounds=bounds)
        return self._replace(bounds=bounds, expected_returns=self.expected_returns[is_selected])

    def build_return_model(self, forecaster: JointForecaster) -> ReturnModel:
        """Return the distribution under which weights are optimized. It has no fitted drift."""
        if self.options.objective == "risk-parity":
            # The contributions that are reported, for the next period, must be the equal ones.
            mixture = forecaster.next_distribution
        else:
            mixture = forecaster.predict_blended(SHORT_TERM_VARIANCE_WEIGHT)
        drift = self.expected_returns
        if drift is None:
            drift = np.zeros(mixture.drift.size)
        model = ReturnModel.from_mixture(mixture._replace(drift=drift))
        return model.remove_risk(forecaster.is_constant)

    def optimize_weights(
        self,
        model: ReturnModel,
        current_weights: FloatArray | None = None,
        risk_budgets: FloatArray | float = 1.0,
    ) -> FloatArray:
        """Return the optimal weights (d,) under `model`, net of the cost of trading.

        The cost applies to trades from `current_weights`. `risk_budgets` apply to risk parity.
        """
        options = self.options
        objective_scale = float(model.series_sds.mean())
        # Over h periods, a certainty-equivalent return grows by h and a risk measure by sqrt(h).
        # Dividing the cost by that factor keeps the objective in units of one period.
        holding_period_factor = math.sqrt(self.holding_period)
        if options.objective == "utility":
            objective = build_utility_objective(model, options.effective_risk_aversion)
            objective_scale = options.effective_risk_aversion * objective_scale**2
            holding_period_factor = self.holding_period
        elif options.objective == "variance":
            objective = build_volatility_objective(model)
        else:
            if self.cost_rate:
                # The mean return within ES grows by h, which leaves sqrt(h) in these units.
                mean_returns = model.probabilities @ model.means
                model = model._replace(
                    means=model.means + (holding_period_factor - 1) * mean_returns
                )
            objective = build_shortfall_objective(model, options.level)
        if options.objective == "risk-parity":
            return solve_risk_parity(objective, self.bounds, model.series_sds, risk_budgets)
        costs = None
        if current_weights is not None and self.cost_rate:
            costs = TransactionCosts(
                current_weights=current_weights, rate=self.cost_rate / holding_period_factor
            )
        return minimize_objective(objective, self.bounds, objective_scale, costs)

    def estimate_optimism(self, weights: FloatArray, current_weights: FloatArray | None) -> float:
        """Return the factor by which the forecast understates the risk of the optimal `weights`.

        A weight on a bound or left at `current_weights` exploits no estimation error, and neither
        does risk parity.
        """
        if self.options.objective == "risk-parity":
            return 1.0
        is_free = self.bounds.find_interior_weights(weights) & (weights != 0)
        if current_weights is not None and self.cost_rate:
            is_free &= weights != current_weights
        degrees_of_freedom = max(int(is_free.sum()) - 1, 0)
        selection_bias = math.sqrt(degrees_of_freedom * math.log(weights.size))
        return 1 + ESTIMATION_RISK_COEFFICIENT * selection_bias


def get_holding_period(options: AllocationOptions, periods_per_year: float | None) -> float:
    """Return the number of periods between trades: `options.rebalance`, or else one month's."""
    if options.rebalance is not None:
        return options.rebalance
    return DEFAULT_HOLDING_PERIOD_YEARS * (periods_per_year or TRADING_DAYS_PER_YEAR)
