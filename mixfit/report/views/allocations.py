"""View of `allocate`."""

from collections.abc import Iterator, Sequence

import numpy as np
lazy from matplotlib.figure import Figure

from mixfit.analysis.allocate import MIN_TRADED_WEIGHT, AllocationResult, Portfolio
from mixfit.report.blocks import Block, SummaryRow, TableBlock, TableColumn, TextBlock, View
from mixfit.report.formatting import (
    format_amount,
    format_level,
    format_number,
    format_percent,
    format_periods,
    get_period_name,
)
from mixfit.report.views import common
from mixfit.report.views.positions import build_position_blocks, build_unpriced_blocks
from mixfit.serialization.allocations import encode_allocation
lazy from mixfit.report.figures.books import draw_allocation

MAX_SERIES_WITH_ZERO_WEIGHTS = 50  # a longer table lists only the series that are held

_OBJECTIVE_DESCRIPTIONS = {
    "es": "minimize {level} expected shortfall (ES)",
    "variance": "minimize variance",
    "risk-parity": "equalize the contributions to {level} expected shortfall (ES)",
    "utility": "maximize expected utility",
}


def _build_blocks(results: Sequence[AllocationResult]) -> Iterator[Block]:
    (result,) = results
    portfolios = {"optimal": result.optimal, "equal": result.equal_weight}
    if result.current:
        portfolios["current"] = result.current
    yield common.build_title("allocate", result.context.provenance)
    yield TextBlock(_describe_result(result), "strong", is_summary=True)
    if result.current:
        yield TextBlock(_describe_trades(result), is_summary=True)
    if result.current_book is not None:
        yield from build_unpriced_blocks(result.current_book)
    yield _build_weights_table(result, portfolios)
    if result.trades:
        yield _build_trade_table(result)
    yield _build_risk_table(result, portfolios)
    if result.current_book is not None:
        yield from build_position_blocks(result.current_book)
    yield TextBlock(_describe_assumptions(result), "aside")
    if result.strategies:
        yield from _build_backtest_blocks(result)
    yield from common.format_warnings(result.warnings)


def _format_shortfall(portfolio: Portfolio) -> str:
    return format_percent(portfolio.risk.risks[0].es, 2)


def _describe_result(result: AllocationResult) -> str:
    options = result.options
    objective = _OBJECTIVE_DESCRIPTIONS[options.objective].format(level=format_level(options.level))
    if options.objective == "risk-parity":
        if not result.problem.bounds.find_interior_weights(result.optimal.weights).all():
            objective += " of the series that are not on a bound"
    elif not result.context.chain:
        objective += " over the coming weeks"
    if options.cost:
        objective += ", net of costs"
    period_name = get_period_name(result.context.provenance.periods_per_year)
    benchmark_name = "the current" if result.current else "equal"
    return (
        f"These weights {objective}. Their {format_level(options.level)} ES over the next "
        f"{period_name} is {_format_shortfall(result.optimal)}, against "
        f"{_format_shortfall(result.current or result.equal_weight)} for {benchmark_name} weights."
    )


def _describe_trades(result: AllocationResult) -> str:
    traded_amount = sum(map(abs, result.trades.values()))
    description = f"The trades total {format_amount(traded_amount)}"
    if result.problem.cost_rate:
        description += f", and cost {format_amount(traded_amount * result.problem.cost_rate)}"
    return f"{description}."


def _describe_assumptions(result: AllocationResult) -> str:
    if result.options.expected_returns:
        sentences = ["The expected returns are those given."]
    elif result.context.chain:
        sentences = ["The expected returns are the model's means."]
    else:
        sentences = ["The weights assume expected returns of zero."]
    if result.options.cost:
        holding_period = "one month"
        if result.options.rebalance:
            holding_period = format_periods(
                result.options.rebalance, result.context.provenance.periods_per_year
            )
        sentences.append(f"Costs are weighed over a holding period of {holding_period}.")
    if result.optimism > 1:
        sentences.append(
            f"The risk of the optimal weights is raised by {format_percent(result.optimism - 1)} "
            "for estimation error."
        )
    return " ".join(sentences)


def _build_weights_table(result: AllocationResult, portfolios: dict[str, Portfolio]) -> TableBlock:
    indices = np.argsort(-result.optimal.weights, kind="stable")
    if indices.size > MAX_SERIES_WITH_ZERO_WEIGHTS:
        exposures = np.abs(result.optimal.weights)
        if result.current:
            exposures += np.abs(result.current.weights)
        indices = indices[exposures[indices] > MIN_TRADED_WEIGHT]
    names = [result.context.names[index] for index in indices]
    columns = [TableColumn("series", names, is_left_aligned=True)]
    for portfolio_name, portfolio in portfolios.items():
        weight_cells = [f"{weight:z.1%}" for weight in portfolio.weights[indices]]
        columns.append(TableColumn(f"{portfolio_name}\nweight", weight_cells))
        share_cells = [""] * len(names)
        if shortfall := portfolio.risk.risks[0].es:
            shares = portfolio.risk.contributions[0, indices] / shortfall
            share_cells = [f"{share:z.1%}" for share in shares]
        columns.append(TableColumn("share\nof ES", share_cells))
    if result.options.bounds:
        bounds = result.problem.bounds
        bound_cells = [
            f"{format_level(bounds.lower[index])} to {format_level(bounds.upper[index])}"
            for index in indices
        ]
        columns.append(TableColumn("bounds", bound_cells))
    return TableBlock("", columns, is_summary=True)


def _build_trade_table(result: AllocationResult) -> TableBlock:
    """Return the trades, from the largest sale to the largest purchase."""
    assert result.net_value is not None
    trades = dict(sorted(result.trades.items(), key=lambda trade: trade[1]))
    sides = ["buy" if amount > 0 else "sell" for amount in trades.values()]
    amount_cells = [format_amount(abs(amount), result.net_value / 10) for amount in trades.values()]
    columns = [
        TableColumn("series", list(trades), is_left_aligned=True),
        TableColumn("trade", sides, is_left_aligned=True),
        TableColumn("amount", amount_cells),
    ]
    if quantities := result.trade_quantities:
        quantity_cells = [
            format_number(abs(quantities[name])) if name in quantities else "" for name in trades
        ]
        columns.append(TableColumn("quantity", quantity_cells))
    return TableBlock("Trades", columns, is_summary=True)


def _build_risk_table(result: AllocationResult, portfolios: dict[str, Portfolio]) -> TableBlock:
    columns = [
        TableColumn("weights", list(portfolios), is_left_aligned=True),
        TableColumn(
            "sd", [format_percent(portfolio.volatility, 2) for portfolio in portfolios.values()]
        ),
    ]
    for level_index, confidence_level in enumerate(result.options.levels):
        measures = [portfolio.risk.risks[level_index] for portfolio in portfolios.values()]
        var_cells = [format_percent(measure.var, 2) for measure in measures]
        columns.append(TableColumn(f"{format_level(confidence_level)} VaR", var_cells))
        columns.append(TableColumn("ES", [format_percent(measure.es, 2) for measure in measures]))
    period_name = get_period_name(result.context.provenance.periods_per_year)
    return TableBlock(f"Risk over the next {period_name}", columns, is_summary=True)


def _build_backtest_blocks(result: AllocationResult) -> Iterator[Block]:
    strategies = result.strategies
    period_count = strategies[0].returns.size
    duration = format_periods(period_count, result.context.provenance.periods_per_year)
    yield TextBlock(
        f"Walk-forward backtest over {duration}, rebalanced every {result.options.rebalance:,}:"
    )
    shortfall_cells = [format_percent(strategy.es, 2) for strategy in strategies]
    breach_cells = [
        format_percent(strategy.breach_count / period_count, 2) for strategy in strategies
    ]
    columns = [
        TableColumn("strategy", [strategy.name for strategy in strategies], is_left_aligned=True),
        TableColumn(f"realized\n{format_level(result.options.level)} ES", shortfall_cells),
        TableColumn("sd", [format_percent(strategy.volatility, 2) for strategy in strategies]),
        TableColumn("turnover", [f"{strategy.turnover:.2f}" for strategy in strategies]),
        TableColumn("99% VaR\nbreach rate", breach_cells),
    ]
    yield TableBlock("", columns)


def _build_summary_row(result: AllocationResult) -> SummaryRow:
    return common.build_summary_row(
        result.context.provenance, {"ES": _format_shortfall(result.optimal)}
    )


def _draw_weights(results: Sequence[AllocationResult]) -> Figure:
    (result,) = results
    return draw_allocation(result)


ALLOCATION_VIEW = View(
    _build_blocks, _build_summary_row, encode_allocation, figures={"weights": _draw_weights}
)
