"""The view of the option command."""

from collections.abc import Iterator, Sequence

lazy from matplotlib.figure import Figure

from mixfit.analysis.option import ForecastBasis, OptionAnalysis
from mixfit.report.blocks import Block, SummaryRow, TableBlock, TableColumn, TextBlock, View
from mixfit.report.formatting import format_level, format_number, format_percent, make_formatter
from mixfit.report.views import common
from mixfit.report.views.forecasts import describe_context, describe_horizon_end
from mixfit.serialization.options import encode_option_values
lazy from mixfit.report.figures.options import draw_smiles


def _build_blocks(results: Sequence[OptionAnalysis]) -> Iterator[Block]:
    yield common.build_title("option", results[0].provenance)
    for result in results:
        yield TextBlock(_describe_terms(result), is_summary=True)
        yield _build_value_table(result)
    yield TextBlock(results[0].note, "strong", is_summary=True)
    yield TextBlock("Vega is per unit of volatility: divide by 100 for one point.", "aside")
    longest_result = max(results, key=lambda result: result.years)
    basis = longest_result.basis
    if isinstance(basis, ForecastBasis):
        yield TextBlock(describe_context(basis.context, basis.distribution.path_count), "aside")
    elif any(basis.is_extrapolated(option.strike) for option in longest_result.valuation.options):
        lowest, highest = basis.strike_range
        text = f"* Extrapolated: the quoted strikes run from {lowest:,.10g} to {highest:,.10g}."
        yield TextBlock(text, is_summary=True)
    yield from common.format_warnings(warning for result in results for warning in result.warnings)


def _describe_terms(result: OptionAnalysis) -> str:
    basis = result.basis
    format_price = make_formatter(result.spot, [result.spot], digits=6)
    forward = format_price(result.valuation.forward)
    years = f"{format_number(result.years)} years"
    if isinstance(basis, ForecastBasis):
        expiry = describe_horizon_end(basis.horizon).removeprefix("by ")
        return (
            f"Expiry {expiry}: {years} at {result.periods_per_year:g} periods a year. "
            f"Spot {format_price(result.spot)}, forward {forward}, "
            f"rate {format_level(result.rate)}, yield {format_level(result.dividend_yield)}."
        )
    spot = "The spot is unknown, so delta and gamma are in the forward."
    if basis.terms.spot:
        spot = f"Spot {format_price(result.spot)}."
    return (
        f"Expiry {basis.terms.expiry}: {years}. Forward {forward}, "
        f"discount factor {basis.terms.discount_factor:.5f}. {spot}"
    )


def _build_value_table(result: OptionAnalysis) -> TableBlock:
    options = result.valuation.options
    format_price = make_formatter(result.spot, [option.strike for option in options], digits=6)
    strikes = [format_price(option.strike) for option in options]
    if not isinstance(result.basis, ForecastBasis):
        strikes = [
            f"* {text}" if result.basis.is_extrapolated(option.strike) else text
            for text, option in zip(strikes, options, strict=True)
        ]
    volatilities = [
        "none" if option.implied_vol is None else format_percent(option.implied_vol, 2)
        for option in options
    ]
    columns = [
        TableColumn("strike", strikes),
        TableColumn("call", [format_price(option.call) for option in options]),
        TableColumn("put", [format_price(option.put) for option in options]),
        TableColumn("implied\nvolatility", volatilities),
        TableColumn("call\ndelta", [f"{option.call_delta:z.3f}" for option in options]),
        TableColumn("put\ndelta", [f"{option.put_delta:z.3f}" for option in options]),
        _build_greek_column("gamma", [option.gamma for option in options]),
        _build_greek_column("vega", [option.vega for option in options]),
    ]
    return TableBlock("", columns, is_summary=True)


def _build_greek_column(name: str, values: list[float]) -> TableColumn:
    format_value = make_formatter(max(map(abs, values)), values, digits=3)
    return common.build_number_column(name, values, format_value)


def _build_summary_row(result: OptionAnalysis) -> SummaryRow:
    cells = {"expiry": result.expiry_label}
    for option in result.valuation.options:
        cells[f"call {option.strike:.10g}"] = format_number(option.call)
        cells[f"put {option.strike:.10g}"] = format_number(option.put)
    return common.build_summary_row(result.provenance, cells)


def _draw_figure(results: Sequence[OptionAnalysis]) -> Figure:
    return draw_smiles(results)


OPTION_VIEW = View(
    build_blocks=_build_blocks,
    build_summary_row=_build_summary_row,
    encode_document=encode_option_values,
    figures={"smile": _draw_figure},
)
