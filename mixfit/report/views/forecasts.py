"""Views of the forecast command for one series."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

lazy from matplotlib.figure import Figure

from mixfit.analysis.forecast import SeriesForecast
from mixfit.analysis.horizons import Horizon
from mixfit.data.calendar import format_iso_date
from mixfit.report.blocks import Block, SummaryRow, TableBlock, TableColumn, TextBlock, View
from mixfit.report.formatting import (
    NumberFormatter,
    capitalize_first,
    format_amount,
    format_level,
    format_number,
    format_percent,
    format_probability,
    make_formatter,
)
from mixfit.report.labels import make_value_formatter
from mixfit.report.views import common
from mixfit.report.views.exogenous import describe_predictors
from mixfit.risk.measures import RiskMeasures
from mixfit.serialization.forecasts import encode_forecast
lazy from mixfit.analysis.backtest import backtest_recent_var
lazy from mixfit.analysis.forecast_context import ForecastContext
lazy from mixfit.report.figures.models import draw_model
lazy from mixfit.report.views.backtests import build_recent_backtest_blocks

WITHHELD = "withheld"
_MODEL_DESCRIPTIONS = {
    "fitted-filter": "a volatility filter with mixture innovations, fitted to the last {sample}",
    "fixed-filter": "a simpler volatility filter, as there are only {sample}",
    "hmm": "the hidden Markov model, from its current state probabilities",
    "static-mixture": "the static mixture, which ignores recent volatility",
}
_EVENT_PHRASES = {"above": "ends above", "below": "ends below", "touch": "touches"}


class _PredictionInterval(NamedTuple):
    """The formatted median, and 5% and 95% quantiles."""

    median: str
    lower: str
    upper: str


def describe_horizon_end(horizon: Horizon) -> str:
    """Describe the end of `horizon`, as in "by 2025-01-08, in 6 trading days"."""
    if horizon.dates is None:
        return f"in {horizon.description}"
    return f"by {format_iso_date(horizon.dates[-1])}, in {horizon.description}"


def describe_forecast_model(
    kind: str,
    sample_size: int | None,
    path_count: int,
    is_joint: bool = False,
    *,
    is_resampled: bool = False,
) -> str:
    """Describe the model of `kind`, its `sample_size` and its Monte Carlo `path_count`.

    If `is_resampled`, the sample consists of daily totals of intraday bars.
    """
    sample = f"{sample_size or 0:,} {'daily totals' if is_resampled else 'values'}"
    text = f"Model: {_MODEL_DESCRIPTIONS[kind].format(sample=sample)}"
    if is_joint and sample_size is not None:
        text += ", with dynamic correlations"
    if path_count:
        text += f"; {path_count:,} Monte Carlo paths"
    return f"{text}."


def describe_context(context: ForecastContext, path_count: int) -> str:
    """Describe the model of `context`, and its exogenous predictors."""
    model = describe_forecast_model(
        context.kind, context.sample_size, path_count, is_resampled=context.is_resampled
    )
    return " ".join([model, *describe_predictors(context.data, context.parameters)])


def _format_prediction_interval(result: SeriesForecast) -> _PredictionInterval:
    chart = result.fan
    probabilities = chart.probabilities.tolist()
    quantiles = chart.quantiles[-1, [probabilities.index(p) for p in (0.5, 0.05, 0.95)]]
    format_value: NumberFormatter
    if chart.origin is None and result.total_transform.is_relative:
        quantiles = -result.total_transform.make_position().compute_loss(
            quantiles
        )  # as simple returns
        format_value = "{:+z.2%}".format
    else:
        format_value = make_formatter(float(quantiles.max() - quantiles.min()), quantiles, digits=3)
    median, lower, upper = map(format_value, quantiles)
    return _PredictionInterval(median=median, lower=lower, upper=upper)


def _format_loss(result: SeriesForecast, loss: float) -> str:
    return format_percent(loss, 2) if result.total_transform.is_relative else format_number(loss)


def _get_reliable_es(risk: RiskMeasures) -> float | None:
    return risk.es if risk.is_es_reliable else None


def _build_blocks(results: Sequence[SeriesForecast]) -> Iterator[Block]:
    first_result = results[0]
    provenance = first_result.context.data
    yield common.build_title("forecast", provenance)
    origin = f"As of {provenance.last_date}" if provenance.last_date else "At the last observation"
    if provenance.last_price is not None:
        yield TextBlock(f"{origin} the price is {provenance.last_price:.10g}.", is_summary=True)
    elif provenance.last_date:
        yield TextBlock(f"{origin}.", is_summary=True)
    quantity = "change" if provenance.last_price is None else "price"
    for result in results:
        interval = _format_prediction_interval(result)
        horizon = capitalize_first(describe_horizon_end(result.horizon))
        yield TextBlock(
            f"{horizon}: median {quantity} {interval.median}, 90% prediction interval "
            f"{interval.lower} to {interval.upper}.",
            "strong",
            is_summary=True,
        )
        yield _build_risk_table(result)
    yield TextBlock(_describe_losses(first_result), is_summary=True)
    if first_result.price_probabilities:
        yield _build_probability_table(results)
    longest_result = max(results, key=lambda result: result.horizon.row_count)
    yield TextBlock(_describe_assumptions(longest_result), "aside")
    format_change = make_value_formatter(first_result.mixture, 5)
    yield from common.build_drift_blocks(first_result.component_tracking, format_change)
    yield from common.format_warnings(warning for result in results for warning in result.warnings)


def _describe_losses(result: SeriesForecast) -> str:
    is_relative = result.total_transform.is_relative
    position = "a short position" if result.options.side < 0 else "a long position"
    if result.options.position:
        position += f" of {abs(result.options.position):,.10g}{'' if is_relative else ' units'}"
    units = "as a fraction of its value" if is_relative else "in price units"
    return (
        f"Value at risk (VaR) and expected shortfall (ES, the mean loss beyond VaR) of {position}, "
        f"{units}."
    )


def _describe_assumptions(result: SeriesForecast) -> str:
    sentences = [describe_context(result.context, result.distribution.path_count)]
    if result.distribution.path_count:
        standard_error = _format_loss(result, max(risk.var_error for risk in result.risks))
        sentences.append(f"The standard error of VaR is {standard_error}.")
    if result.horizon.row_count > 1 or result.options.drift:
        if isinstance(result.drift, str):
            sentences.append("The drift is the model's fitted one.")
        elif result.drift:
            sentences.append(f"The drift is {result.drift:g} a year.")
        else:
            sentences.append("Zero drift is assumed.")
    return " ".join(sentences)


def _build_probability_table(results: Sequence[SeriesForecast]) -> TableBlock:
    events = [
        f"{_EVENT_PHRASES[event.kind]} {event.price:,.10g}"
        for event in results[0].price_probabilities
    ]
    columns = [TableColumn("probability that the price", events, is_left_aligned=True)]
    for result in results:
        cells = [format_probability(event.probability) for event in result.price_probabilities]
        columns.append(TableColumn(result.horizon.description.replace(" (", "\n("), cells))
    return TableBlock("", columns, is_summary=True)


def _build_risk_table(result: SeriesForecast) -> TableBlock:
    columns = [
        TableColumn("level", [format_level(risk.level) for risk in result.risks]),
        *_build_loss_columns(result, "VaR", [risk.var for risk in result.risks]),
        *_build_loss_columns(result, "ES", [_get_reliable_es(risk) for risk in result.risks]),
    ]
    return TableBlock("", columns, is_summary=True)


def _build_loss_columns(
    result: SeriesForecast, name: str, losses: Sequence[float | None]
) -> Iterator[TableColumn]:
    """Yield `losses` under `name`, then as amounts and prices. A loss of None is withheld."""

    def build_column(title: str, format_loss: NumberFormatter) -> TableColumn:
        return TableColumn(
            title, [WITHHELD if loss is None else format_loss(loss) for loss in losses]
        )

    reference_loss = losses[0] or result.risks[0].var
    yield build_column(name, partial(_format_loss, result))
    if position_size := abs(result.options.position or 0):
        scale = position_size * abs(reference_loss)
        yield build_column("amount", lambda loss: format_amount(position_size * loss, scale))
    if (last_price := result.context.data.last_price) is not None:
        price = result.compute_price_at_loss(reference_loss) or 0.0
        format_price = make_formatter(abs(last_price - price), [price], digits=3)
        yield build_column(
            "at price", lambda loss: format_price(result.compute_price_at_loss(loss) or 0.0)
        )


def _build_summary_row(result: SeriesForecast) -> SummaryRow:
    provenance = result.context.data
    interval = _format_prediction_interval(result)
    dates = result.horizon.dates
    position = result.options.position
    cells = {"as of": provenance.last_date} if provenance.last_date else {}
    cells["until"] = (
        f"+{result.horizon.description}" if dates is None else format_iso_date(dates[-1])
    )
    if provenance.last_price is not None:
        cells["price"] = f"{provenance.last_price:,.7g}"
    cells |= {"median": interval.median, "5%": interval.lower, "95%": interval.upper}
    for risk in result.risks:
        for name, loss in {"VaR": risk.var, "ES": _get_reliable_es(risk)}.items():
            if loss is None:
                text = WITHHELD
            elif position:
                text = format_amount(abs(position) * loss)
            else:
                text = _format_loss(result, loss)
            cells[f"{format_level(risk.level)}\n{name}"] = text
    for event in result.price_probabilities:
        cells[f"{event.kind}\n{event.price:.10g}"] = format_probability(event.probability)
    return common.build_summary_row(
        provenance, cells | common.build_drift_cell(result.component_tracking)
    )


def _build_backtest_blocks(results: Sequence[SeriesForecast]) -> Iterator[Block]:
    return build_recent_backtest_blocks(backtest_recent_var(results))


def _draw_figure(kind: str, results: Sequence[SeriesForecast]) -> Figure:
    longest_result = max(results, key=lambda result: result.horizon.row_count)
    series = longest_result.context.series if kind == "fan" else None
    return draw_model(kind, longest_result.model, series)


FORECAST_VIEW = View(
    build_blocks=_build_blocks,
    build_summary_row=_build_summary_row,
    encode_document=encode_forecast,
    figures={kind: partial(_draw_figure, kind) for kind in ("fan", "density")},
    build_backtest_blocks=_build_backtest_blocks,
)
