"""Encoder of the `allocate` document."""

from collections.abc import Sequence

from mixfit.analysis.positions import resolve_series_names
from mixfit.serialization import Document
from mixfit.serialization.parts import build_document, transpose_columns
from mixfit.serialization.positions import encode_positions
lazy from mixfit.analysis.allocate import AllocationResult, Portfolio, StrategyPerformance


def encode_allocation(result: AllocationResult) -> Document:
    """Return the JSON document of `result`."""
    names = result.context.names
    body: Document = {
        "series": list(names),
        "allocation": _encode_settings(result),
        "weights": transpose_columns(series=names, weight=result.optimal.weights.tolist()),
        **_encode_portfolio_risk(result.optimal, names),
        "equal_weights": _encode_portfolio_risk(result.equal_weight, names),
    }
    if result.current and result.current_book is not None:
        quantities = result.trade_quantities
        body |= encode_positions(result.current_book)
        body["current_weights"] = _encode_portfolio_risk(result.current, names)
        body["trades"] = [
            {"series": name, "amount": amount, "quantity": quantities.get(name)}
            for name, amount in result.trades.items()
        ]
    if result.strategies:
        body["strategies"] = [_encode_strategy(strategy) for strategy in result.strategies]
    return build_document("allocate", result.context.provenance, body, result.warnings)


def _encode_settings(result: AllocationResult) -> Document:
    options = result.options
    context = result.context
    annual_returns = None
    if options.expected_returns is not None:
        annual_returns = resolve_series_names(
            options.expected_returns, context.names, "--expected-returns"
        )
    settings: Document = {
        "objective": options.objective,
        "level": options.level,
        "model": context.model_name,
        "min_weight": options.min_weight,
        "max_weight": options.max_weight,
        "cost": options.cost,
        "holding_period": result.problem.holding_period if options.cost else None,
        "risk_aversion": options.effective_risk_aversion
        if options.objective == "utility"
        else None,
        "expected_returns": annual_returns,
        "rebalance": options.rebalance,
        "optimism": result.optimism,
    }
    if options.bounds:
        bounds = result.problem.bounds
        settings["bounds"] = transpose_columns(
            series=context.names, min_weight=bounds.lower.tolist(), max_weight=bounds.upper.tolist()
        )
    if context.window is not None:
        settings |= {"window": context.window, "close_only": context.close_only}
    return settings


def _encode_portfolio_risk(portfolio: Portfolio, names: Sequence[str]) -> Document:
    risk = portfolio.risk
    measures = [
        {
            "level": measure.level,
            "var": measure.var,
            "es": measure.es,
            "contributions": transpose_columns(series=names, es=contributions.tolist()),
        }
        for measure, contributions in zip(risk.risks, risk.contributions, strict=True)
    ]
    return {"volatility": portfolio.volatility, "risk": measures}


def _encode_strategy(strategy: StrategyPerformance) -> Document:
    return {
        "name": strategy.name,
        "n": strategy.returns.size,
        "es": strategy.es,
        "volatility": strategy.volatility,
        "turnover": strategy.turnover,
        "breaches": strategy.breach_count,
    }
