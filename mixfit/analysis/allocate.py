"""Optimal portfolio weights, with their risk and the trades that reach them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mixfit.analysis.allocation_problem import AllocationProblem, get_holding_period
from mixfit.analysis.book import compute_book_risk
from mixfit.analysis.horizons import require_periods_per_year
from mixfit.analysis.joint_context import JointForecastContext, build_joint_forecast_context
from mixfit.analysis.model import AllocationModel, AnalysisInput, ForecastMetadata
from mixfit.analysis.positions import ResolvedBook, resolve_series_names
from mixfit.arrays import FloatArray
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.errors import MixfitError, ResultWarning
from mixfit.limits import TRADING_DAYS_PER_YEAR
from mixfit.options.allocation import AllocationOptions
from mixfit.options.forecast import ForecastOptions
from mixfit.risk.allocation.constraints import WeightBounds
from mixfit.risk.allocation.objectives import ReturnModel
from mixfit.risk.book import BookRisk, compute_exact_book_risk

MAX_ANNUAL_EXPECTED_RETURN = 2.0  # a larger one is probably a percentage without its sign
MAX_LISTED_NAMES = 10
MIN_NET_TO_GROSS_RATIO = 1e-6
MIN_TRADED_WEIGHT = 1e-7
# Limits that keep the moments of a lognormal finite.
MAX_LOG_GROWTH = 5.0
MAX_LOG_COVARIANCE = 10.0
# The reported contributions of risk parity are equalized to this relative tolerance.
REPORTED_PARITY_TOLERANCE = 2e-4
MAX_PARITY_CORRECTIONS = 4
MAX_BUDGET_CORRECTION = 2.0


class StrategyPerformance(NamedTuple):
    """The out-of-sample results of one allocation rule."""

    name: str
    returns: FloatArray  # of each period, net of costs
    es: float
    volatility: float  # of one period
    turnover: float  # the mean sum of the absolute weights traded at a rebalance
    breach_count: int  # of the strategy's own 99% VaR


class Portfolio(NamedTuple):
    """Weights and their risk in the next period, as fractions of the net value."""

    weights: FloatArray
    risk: BookRisk
    volatility: float


@dataclass(frozen=True)
class AllocationResult:
    """The result of `allocate`."""

    problem: AllocationProblem
    context: JointForecastContext
    optimal: Portfolio
    equal_weight: Portfolio
    optimism: float  # the factor by which the risk of the optimal weights has been raised
    current: Portfolio | None = None
    net_value: float | None = None  # of the current positions
    current_book: ResolvedBook | None = None
    strategies: tuple[StrategyPerformance, ...] = ()

    @property
    def options(self) -> AllocationOptions:
        return self.problem.options

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        return self.context.warnings

    @property
    def model(self) -> AllocationModel:
        """The input of the next command in a pipe: the data, and the weights as a book."""
        context = self.context
        book = tuple(zip(context.names, self.optimal.weights.tolist(), strict=True))
        metadata = ForecastMetadata(window=context.window, close_only=context.close_only, book=book)
        return AllocationModel(
            method="allocate",
            label="the allocation",
            provenance=context.provenance,
            series_names=context.names,
            metadata=metadata,
        )

    @property
    def trades(self) -> dict[str, float]:
        """The money to spend on each series that is traded. A negative amount is a sale."""
        if self.current is None or self.net_value is None:
            return {}
        weight_changes = (self.optimal.weights - self.current.weights).tolist()
        return {
            name: change * self.net_value
            for name, change in zip(self.context.names, weight_changes, strict=True)
            if abs(change) > MIN_TRADED_WEIGHT
        }

    @property
    def trade_quantities(self) -> dict[str, float]:
        """The unrounded quantity of each of `trades` whose series has a price.

        A unit is worth what it is in the current book, which allows for a contract's multiplier
        and makes a full sale equal the quantity held. Otherwise it is worth the last price.
        """
        if self.current_book is None or self.current_book.is_weights:
            return {}
        unit_values = {member.name: member.last_price for member in self.context.provenance.members}
        for position in self.current_book.positions:
            if position.quantity and position.amount:
                unit_values[position.series] = position.amount / position.quantity
            elif position.price:
                unit_values[position.series] = position.price
        return {
            name: amount / unit_value
            for name, amount in self.trades.items()
            if (unit_value := unit_values.get(name))
        }


class _PortfolioEvaluator(NamedTuple):
    """Computes next-period risk under `fitted_returns`, or else as `forecast --book` does."""

    context: JointForecastContext
    problem: AllocationProblem
    fitted_returns: MultivariateMixture | None

    def evaluate_weights(self, weights: FloatArray) -> Portfolio:
        levels = self.problem.options.levels
        if self.fitted_returns is None:
            options = ForecastOptions(levels=levels)
            risk = compute_book_risk(
                self.context, 1, weights, options, self.problem.expected_returns
            )
        else:
            risk = compute_exact_book_risk(self.fitted_returns, weights, levels)
        return Portfolio(weights=weights, risk=risk, volatility=risk.mixture.sd)


def compute_allocation(
    analysis_input: AnalysisInput,
    options: AllocationOptions,
    current_book: ResolvedBook | None = None,
) -> AllocationResult:
    """Optimize portfolio weights under the joint forecast, or under a saved joint model.

    Parameters
    ----------
    analysis_input : AnalysisInput
        A panel of returns, a joint model of returns, or both.
    options : AllocationOptions
        The objective, bounds, current positions and costs.
    current_book : ResolvedBook, optional
        `options.current` as it was understood, if the pipeline has resolved it.

    Returns
    -------
    AllocationResult
        The optimal, equal and current portfolios, without walk-forward results.
    """
    context = build_joint_forecast_context(analysis_input, options.estimation)
    problem = _build_problem(context, options)
    current_book = _resolve_current_book(context, options, current_book)
    current_weights, net_value = _resolve_current_weights(context, current_book)
    if context.chain is None:
        evaluator = _PortfolioEvaluator(context=context, problem=problem, fitted_returns=None)
        model = problem.build_return_model(context.get_forecaster(1))
        optimal = evaluator.evaluate_weights(problem.optimize_weights(model, current_weights))
        if options.objective == "risk-parity":
            optimal = _equalize_reported_contributions(optimal, model, evaluator)
        optimism = problem.estimate_optimism(optimal.weights, current_weights)
        optimal = _inflate_risk(optimal, optimism)
    else:
        fitted_returns = _predict_simple_returns(context, problem.expected_returns)
        evaluator = _PortfolioEvaluator(
            context=context, problem=problem, fitted_returns=fitted_returns
        )
        model = ReturnModel.from_mixture(fitted_returns)
        optimal = evaluator.evaluate_weights(problem.optimize_weights(model, current_weights))
        optimism = 1.0
    series_count = len(context.names)
    return AllocationResult(
        problem=problem,
        context=context,
        optimal=optimal,
        equal_weight=evaluator.evaluate_weights(np.full(series_count, 1 / series_count)),
        optimism=optimism,
        current=None if current_weights is None else evaluator.evaluate_weights(current_weights),
        net_value=net_value,
        current_book=current_book,
    )


def _build_problem(context: JointForecastContext, options: AllocationOptions) -> AllocationProblem:
    series_count = len(context.names)
    if series_count < 2:
        raise MixfitError(
            f"A portfolio requires several series, but the input has {series_count}. Pass more "
            "files, `--by` or `--all-columns`.",
            parameter="all_columns",
        )
    if not context.provenance.transform.is_relative:
        raise MixfitError(
            "A portfolio requires returns, but the values are differences. Omit `--transform`.",
            parameter="transform",
        )
    bounds = _resolve_bounds(context.names, options)
    expected_returns = _resolve_expected_returns(context, options)
    if options.objective == "utility" and expected_returns is None and context.chain is None:
        raise MixfitError(
            "`--objective utility` requires mean returns. Pass `--expected-returns`, or a joint "
            "model as the input.",
            parameter="expected_returns",
        )
    return AllocationProblem(
        options=options,
        bounds=bounds,
        holding_period=get_holding_period(options, context.provenance.periods_per_year),
        expected_returns=expected_returns,
    )


def _resolve_bounds(names: tuple[str, ...], options: AllocationOptions) -> WeightBounds:
    """Return the bounds of the series `names`: their own, or else the common ones."""
    if not options.bounds:
        return WeightBounds.from_limits(options.min_weight, options.max_weight, len(names))
    lower = np.full(len(names), options.min_weight)
    upper = np.full(len(names), options.max_weight)
    for key, weight_range in options.bounds.items():
        (name,) = resolve_series_names({key: 0.0}, names, "--bounds")
        index = names.index(name)
        if weight_range.lower is not None:
            lower[index] = weight_range.lower
        if weight_range.upper is not None:
            upper[index] = weight_range.upper
        if lower[index] > upper[index]:
            raise MixfitError(
                f"The minimum weight of {name}, {lower[index]:g}, exceeds its maximum, "
                f"{upper[index]:g}. Give both sides in `--bounds`.",
                parameter="bounds",
            )
    if not WeightBounds(lower=lower, upper=upper).is_feasible:
        raise MixfitError(
            f"Under `--bounds`, the weights sum to between {lower.sum():.6g} and "
            f"{upper.sum():.6g}, but they must sum to 1. Widen the bounds.",
            parameter="bounds",
        )
    return WeightBounds.from_limits(lower, upper, len(names))


def _resolve_expected_returns(
    context: JointForecastContext, options: AllocationOptions
) -> FloatArray | None:
    """Convert the annual `options.expected_returns` to an array (d,) of returns per period."""
    if options.expected_returns is None:
        return None
    annual_returns = resolve_series_names(
        options.expected_returns, context.names, "--expected-returns"
    )
    if missing_names := [name for name in context.names if name not in annual_returns]:
        raise MixfitError(
            f"`--expected-returns` lacks {', '.join(missing_names[:MAX_LISTED_NAMES])}. Pass a "
            "value for every series.",
            parameter="expected_returns",
        )
    for name, annual_return in annual_returns.items():
        if abs(annual_return) > MAX_ANNUAL_EXPECTED_RETURN:
            raise MixfitError(
                f"`--expected-returns` is {annual_return:g} for {name}: expected an annual "
                f"fraction of at most {MAX_ANNUAL_EXPECTED_RETURN:g}, such as 0.07 or 7%.",
                parameter="expected_returns",
            )
    periods_per_year = context.provenance.periods_per_year
    if not periods_per_year and context.panel is None:
        periods_per_year = TRADING_DAYS_PER_YEAR
    periods_per_year = require_periods_per_year(periods_per_year, "`--expected-returns`")
    return np.array([annual_returns[name] for name in context.names]) / periods_per_year


def _resolve_current_book(
    context: JointForecastContext, options: AllocationOptions, book: ResolvedBook | None
) -> ResolvedBook | None:
    if book is not None or options.current is None:
        return book
    return ResolvedBook.from_amounts(
        resolve_series_names(options.current, context.names, "--current")
    )


def _resolve_current_weights(
    context: JointForecastContext, book: ResolvedBook | None
) -> tuple[FloatArray | None, float | None]:
    """Return the weights (d,) and the net value of the current `book`."""
    if book is None:
        return None, None
    amounts = book.get_amounts(context.names)
    net_value = float(amounts.sum())
    if not net_value > MIN_NET_TO_GROSS_RATIO * np.abs(amounts).sum():
        raise MixfitError(
            f"The amounts of `--current` sum to {net_value:g}: expected a positive net value to "
            "allocate.",
            parameter="current",
        )
    return amounts / net_value, net_value


def _predict_simple_returns(
    context: JointForecastContext, expected_returns: FloatArray | None
) -> MultivariateMixture:
    """Return the saved model's next period. Log returns become simple ones by matching moments."""
    mixture = context.predict_fitted_model_total(1, None)
    assert isinstance(mixture, MultivariateMixture)
    if context.provenance.transform.is_log:
        log_growth = (mixture.means + mixture.sds**2 / 2).clip(-MAX_LOG_GROWTH, MAX_LOG_GROWTH)
        growth = np.exp(log_growth)
        relative_covariances = np.expm1(np.minimum(mixture.covariances, MAX_LOG_COVARIANCE))
        covariances = growth[:, :, None] * growth[:, None] * relative_covariances
        mixture = MultivariateMixture(mixture.weights, growth - 1, covariances)
    if expected_returns is None:
        return mixture
    return replace(mixture, means=mixture.means + expected_returns - mixture.mean)


def _equalize_reported_contributions(
    portfolio: Portfolio, model: ReturnModel, evaluator: _PortfolioEvaluator
) -> Portfolio:
    """Correct the risk budgets of a risk-parity `portfolio` by fixed-point iteration.

    The reported ES comes from the portfolio's own return series, so its contributions differ
    slightly from those under the joint `model`.
    """
    problem = evaluator.problem
    risk_budgets = np.ones(portfolio.weights.size)
    for _ in range(MAX_PARITY_CORRECTIONS):
        is_free = problem.bounds.find_interior_weights(portfolio.weights) & (model.series_sds > 0)
        contributions = portfolio.risk.contributions[0, is_free]
        if not (contributions.size and contributions.min() > 0):
            break
        corrections = contributions.mean() / contributions
        if np.ptp(corrections) < REPORTED_PARITY_TOLERANCE:
            break
        risk_budgets[is_free] *= corrections.clip(1 / MAX_BUDGET_CORRECTION, MAX_BUDGET_CORRECTION)
        weights = problem.optimize_weights(model, risk_budgets=risk_budgets)
        portfolio = evaluator.evaluate_weights(weights)
    return portfolio


def _inflate_risk(portfolio: Portfolio, factor: float) -> Portfolio:
    """Widen the return distribution of `portfolio` by `factor` about its mean."""
    risk = portfolio.risk
    if factor == 1 or not risk.contributions.any():
        return portfolio
    shift = (factor - 1) * risk.mixture.mean
    measures = [
        measure._replace(
            quantile=factor * measure.quantile - shift,
            var=factor * measure.var + shift,
            es=factor * measure.es + shift,
        )
        for measure in risk.risks
    ]
    magnitudes = np.abs(risk.contributions)
    shift_shares = magnitudes / magnitudes.sum(axis=1, keepdims=True)
    return portfolio._replace(
        risk=risk._replace(
            risks=measures, contributions=factor * risk.contributions + shift * shift_shares
        ),
        volatility=factor * portfolio.volatility,
    )
