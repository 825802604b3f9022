"""The view of `forecast` for several series, with or without a book."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from matplotlib.figure import Figure

from mixfit.analysis.book import JointForecast
from mixfit.analysis.horizons import describe_periods
from mixfit.arrays import FloatArray
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.report.blocks import Block, SummaryRow, TableBlock, TableColumn, TextBlock, View
from mixfit.report.formatting import (
    NumberFormatter,
    capitalize_first,
    format_amount,
    format_count,
    format_level,
    format_number,
    format_percent,
)
from mixfit.report.labels import label_positions
from mixfit.report.views import common
from mixfit.report.views.common import MAX_LISTED_POSITIONS
from mixfit.report.views.exogenous import describe_predictors
from mixfit.report.views.forecasts import (
    WITHHELD,
    describe_forecast_model,
    describe_horizon_end,
)
from mixfit.report.views.positions import build_position_blocks, build_unpriced_blocks
from mixfit.report.views.scenarios import build_scenario_blocks
from mixfit.risk.book import BookRisk
from mixfit.risk.measures import RiskMeasures
from mixfit.serialization.books import encode_joint_forecast
lazy from mixfit.analysis.book_backtest import backtest_recent_book_var
lazy from mixfit.report.figures.books import draw_book
lazy from mixfit.report.figures.models import draw_model
lazy from mixfit.report.views.backtests import build_recent_backtest_blocks


class _RiskRow(NamedTuple):
    horizon: str
    estimate: RiskMeasures
    standalone_es: float  # summed over the positions


def _build_blocks(forecasts: Sequence[JointForecast]) -> Iterator[Block]:
    context = forecasts[0].context
    yield common.build_title("forecast", context.provenance)
    if forecasts[0].book:
        yield from _build_book_blocks(forecasts)
    else:
        for forecast in forecasts:
            yield from _build_marginal_blocks(forecast)
    path_count = max(forecast.book.path_count if forecast.book else 0 for forecast in forecasts)
    description = describe_forecast_model(
        context.model_name, context.sample_size, path_count, is_joint=not forecasts[0].book
    )
    if forecasts[0].book and context.chain is None:
        description += " It is fitted to the book's own P&L; a joint model attributes the ES."
    yield TextBlock(" ".join([description, *describe_predictors(context.provenance)]), "aside")
    yield from common.format_warnings(
        warning for forecast in forecasts for warning in forecast.warnings
    )


def _get_book(forecast: JointForecast) -> BookRisk:
    assert forecast.book is not None
    return forecast.book


def _format_horizon(forecast: JointForecast) -> str:
    return describe_periods(
        forecast.horizon.period_count, forecast.context.provenance.periods_per_year
    )


def _build_book_blocks(forecasts: Sequence[JointForecast]) -> Iterator[Block]:
    amounts = forecasts[0].amounts
    resolved_book = forecasts[0].resolved_book
    assert amounts is not None
    assert resolved_book is not None
    typical_loss = abs(_get_book(forecasts[0]).risks[0].var) or float(np.abs(amounts).max())
    format_money = partial(format_amount, scale=typical_loss)
    exposure = _describe_exposure(amounts, forecasts[0].context.provenance.last_date)
    if resolved_book.base_currency:
        exposure += f" Amounts are in {resolved_book.base_currency}."
    yield TextBlock(exposure, is_summary=True)
    for forecast in forecasts:
        estimate = _get_book(forecast).risks[0]
        sentence = (
            f"{capitalize_first(describe_horizon_end(forecast.horizon))}, there is a "
            f"{format_level(1 - estimate.level)} chance of losing more than "
            f"{format_money(estimate.var)} (value at risk)"
        )
        if estimate.is_es_reliable:
            sentence += (
                f", and such a loss would average {format_money(estimate.es)} (expected shortfall)"
            )
        yield TextBlock(f"{sentence}.", "strong", is_summary=True)
    yield from build_unpriced_blocks(resolved_book)
    yield _build_risk_table(forecasts, format_money)
    yield from _build_var_change_blocks(forecasts, format_money)
    yield _build_contribution_table(forecasts, amounts, format_money)
    yield from build_scenario_blocks(forecasts, list(map(_format_horizon, forecasts)), format_money)
    yield from build_position_blocks(resolved_book)


def _build_var_change_blocks(
    forecasts: Sequence[JointForecast], format_money: NumberFormatter
) -> Iterator[Block]:
    horizons = [_format_horizon(forecast) for forecast in forecasts for _ in forecast.var_changes]
    changes = [*forecast.var_changes for forecast in forecasts]
    if not changes:
        return

    def format_change(amount: float) -> str:
        text = format_money(amount)
        return f"+{text}" if amount > 0 and text != format_money(0) else text

    previous_date = changes[0].previous_date
    as_of = f", whose prices ended on {previous_date}" if previous_date else ""
    yield TextBlock(f"Change in VaR since the last run{as_of}:", is_summary=True)
    columns = [
        TableColumn("horizon", horizons),
        TableColumn("level", [format_level(item.level) for item in changes]),
        TableColumn("previous\nVaR", [format_money(item.previous_var) for item in changes]),
        TableColumn("change", [format_change(item.total) for item in changes]),
        TableColumn("from\npositions", [format_change(item.position_effect) for item in changes]),
        TableColumn("from\nmarkets", [format_change(item.market_effect) for item in changes]),
    ]
    yield TableBlock("", columns, is_summary=True)


def _describe_exposure(amounts: FloatArray, last_date: str | None) -> str:
    exposures = []
    if (amounts > 0).any():
        exposures.append(f"{format_amount(float(amounts[amounts > 0].sum()))} long")
    if (amounts < 0).any():
        exposures.append(f"{format_amount(-float(amounts[amounts < 0].sum()))} short")
    subject = f"As of {last_date} the book" if last_date else "The book"
    position_count = format_count(int(np.count_nonzero(amounts)), "position")
    return f"{subject} holds {' and '.join(exposures)}, in {position_count}."


def _build_risk_table(
    forecasts: Sequence[JointForecast], format_money: NumberFormatter
) -> TableBlock:
    rows = []
    for forecast in forecasts:
        book = _get_book(forecast)
        for estimate, standalone in zip(book.risks, book.standalone_shortfalls, strict=True):
            rows.append(
                _RiskRow(
                    horizon=_format_horizon(forecast),
                    estimate=estimate,
                    standalone_es=float(standalone.sum()),
                )
            )

    def format_es_cells(get_value: Callable[[_RiskRow], float]) -> list[str]:
        return [
            format_money(get_value(row)) if row.estimate.is_es_reliable else WITHHELD
            for row in rows
        ]

    columns = [
        TableColumn("horizon", [row.horizon for row in rows]),
        TableColumn("level", [format_level(row.estimate.level) for row in rows]),
        TableColumn("VaR", [format_money(row.estimate.var) for row in rows]),
        TableColumn("ES", format_es_cells(lambda row: row.estimate.es)),
        TableColumn("standalone\nES", format_es_cells(lambda row: row.standalone_es)),
        TableColumn(
            "diversification\nbenefit",
            format_es_cells(lambda row: row.standalone_es - row.estimate.es),
        ),
    ]
    return TableBlock("", columns, is_summary=True)


def _build_contribution_table(
    forecasts: Sequence[JointForecast], amounts: FloatArray, format_money: NumberFormatter
) -> TableBlock:
    """Return the component ES at the first level, with the smallest positions in one row."""
    order = np.argsort(-_get_book(forecasts[0]).contributions[0], kind="stable")
    listed = order[:MAX_LISTED_POSITIONS]
    unlisted = order[MAX_LISTED_POSITIONS:]

    def format_cells(values: FloatArray, format_value: NumberFormatter) -> list[str]:
        cells = [format_value(value) for value in values[listed]]
        if unlisted.size:
            cells.append(format_value(float(values[unlisted].sum())))
        return cells

    context = forecasts[0].context
    labels = label_positions(context.names, context.series_currencies.values())
    names = [labels[index] for index in listed]
    if unlisted.size:
        names.append(f"{unlisted.size:,} others")
    columns = [
        TableColumn("position", names, is_left_aligned=True),
        TableColumn("amount", format_cells(amounts, format_money)),
    ]
    for forecast in forecasts:
        book = _get_book(forecast)
        estimate = book.risks[0]
        if not estimate.is_es_reliable:
            continue
        contributions = book.contributions[0]
        heading = f"{format_level(estimate.level)} ES\n{_format_horizon(forecast)}"
        columns.append(TableColumn(heading, format_cells(contributions, format_money)))
        if estimate.es:
            columns.append(
                TableColumn("of total", format_cells(contributions / estimate.es, format_percent))
            )
    return TableBlock("Component ES", columns, is_summary=True)


def _build_marginal_blocks(forecast: JointForecast) -> Iterator[Block]:
    mixture = forecast.mixture
    assert isinstance(mixture, MultivariateMixture)
    names = forecast.context.names
    format_change: NumberFormatter = format_number
    if forecast.context.provenance.transform.is_relative:
        format_change = partial(format_percent, decimals=2)
    sds = np.sqrt(mixture.covariance.diagonal())
    columns = [
        TableColumn("series", names, is_left_aligned=True),
        TableColumn("sd", [format_change(sd) for sd in sds]),
    ]
    for estimates in zip(*forecast.marginal_risks, strict=True):
        var_cells = [format_change(estimate.var) for estimate in estimates]
        columns.append(TableColumn(f"{format_level(estimates[0].level)} VaR", var_cells))
        columns.append(TableColumn("ES", [format_change(estimate.es) for estimate in estimates]))
    yield TextBlock(
        f"Standalone risk of each series, {describe_horizon_end(forecast.horizon)}. For their "
        "combined risk, give a `--book`.",
        "strong",
        is_summary=True,
    )
    yield TableBlock("", columns, is_summary=True)
    if len(names) > 1:
        correlation = mixture.covariance / np.outer(sds, sds)
        yield common.build_correlation_table("Correlation", names, correlation)


def _build_summary_row(forecast: JointForecast) -> SummaryRow:
    cells = {"horizon": _format_horizon(forecast)}
    for estimate in forecast.book.risks if forecast.book else ():
        cells[f"{format_level(estimate.level)} VaR"] = format_amount(estimate.var)
        es_cell = format_amount(estimate.es) if estimate.is_es_reliable else WITHHELD
        cells[f"{format_level(estimate.level)} ES"] = es_cell
    return common.build_summary_row(forecast.context.provenance, cells)


def _draw_longest_horizon(forecasts: Sequence[JointForecast]) -> Figure:
    forecast = max(forecasts, key=lambda forecast: forecast.horizon.row_count)
    return draw_book(forecast) if forecast.book else draw_model("density", forecast.model, None)


def _build_backtest_blocks(forecasts: Sequence[JointForecast]) -> Iterator[Block]:
    return build_recent_backtest_blocks(backtest_recent_book_var(forecasts))


JOINT_FORECAST_VIEW = View(
    _build_blocks,
    _build_summary_row,
    encode_joint_forecast,
    figures={"fan": _draw_longest_horizon},
    build_backtest_blocks=_build_backtest_blocks,
)
