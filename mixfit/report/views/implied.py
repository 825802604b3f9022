"""The view of the implied command."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

lazy from matplotlib.figure import Figure

from mixfit.analysis.implied import ImpliedAnalysis, ThresholdProbability
from mixfit.errors import ResultWarning
from mixfit.report.blocks import Block, SummaryRow, TableBlock, TableColumn, TextBlock, View
from mixfit.report.formatting import (
    NumberFormatter,
    format_count,
    format_level,
    format_number,
    format_percent,
    format_probability,
    make_formatter,
)
from mixfit.report.labels import get_file_name
from mixfit.report.views import common
from mixfit.serialization.implied import RISK_NEUTRAL_NOTE, encode_implied_density
lazy from mixfit.report.figures.implied import draw_implied_density, draw_implied_expiries

MAX_DETAILED_EXPIRIES = 3
MAX_LISTED_EXPIRIES = 3  # in front of a warning
SUMMARY_PROBABILITIES = (0.05, 0.95)
EXTRAPOLATION_NOTE = "* Extrapolated beyond the quoted strikes."
_FORWARD_SOURCES = {
    "parity": "from put-call parity",
    "given": "as given",
    "underlying": "the file's underlying price",
    "spot": "the spot with interest",
}
_EXCLUSION_PHRASES = {
    "duplicate": "repeated",
    "zero": "with a zero or missing price",
    "crossed": "crossed",
    "stale": "stale",
    "in_the_money": "in the money",
    "arbitrage": "violating arbitrage bounds",
}


def _build_blocks(results: Sequence[ImpliedAnalysis]) -> Iterator[Block]:
    first = results[0]
    terms = first.model.terms
    phrases = [get_file_name(first.model.provenance), f"quotes of {terms.quote_date}"]
    if terms.spot:
        phrases.append(f"spot {terms.spot:,.7g}")
    yield TextBlock(f"implied: {', '.join(filter(None, phrases))}", "title")
    if len(results) <= MAX_DETAILED_EXPIRIES:
        for result in results:
            yield from _build_expiry_blocks(result)
    else:
        yield from _build_term_structure_blocks(results)
    yield TextBlock(RISK_NEUTRAL_NOTE, "strong", is_summary=True)
    if any(result.screened.exercise is None for result in results):
        text = "The chain does not state the exercise style, and the options are taken as European."
        yield TextBlock(text, "aside")
    if history := first.history_provenance:
        source = get_file_name(history) or "the prices"
        text = f"Historical: the forecast from {source} up to {history.last_date}, with no drift."
        yield TextBlock(text, is_summary=True)
    yield from _build_warning_blocks(results)


def _make_price_formatter(result: ImpliedAnalysis) -> NumberFormatter:
    forward = result.model.terms.forward
    return make_formatter(forward * min(result.model.mixture.sd, 1), [forward], digits=4)


def _mark_extrapolated(text: str, is_extrapolated: bool) -> str:
    return f"* {text}" if is_extrapolated else text


def _format_moments(result: ImpliedAnalysis) -> dict[str, str]:
    moments = result.moments
    cells = {
        "volatility": format_percent(moments.volatility),
        "skewness": f"{moments.skewness:z.2f}",
    }
    return {
        name: _mark_extrapolated(text, name in result.extrapolated_moments)
        for name, text in cells.items()
    }


def _describe_event(chance: ThresholdProbability) -> str:
    if chance.change is None:
        return f"{chance.kind} {chance.price:,.10g}"
    return f"{chance.kind} {100 * chance.change:+.10g}%"


def _build_expiry_blocks(result: ImpliedAnalysis) -> Iterator[Block]:
    terms = result.model.terms
    moments = _format_moments(result)
    format_price = _make_price_formatter(result)
    days = f"{round(365 * terms.years, 2):,g}"
    yield TextBlock(
        f"Expiry {terms.expiry}, in {days} {'day' if days == '1' else 'days'}: forward "
        f"{format_price(terms.forward)}, volatility {moments['volatility']} "
        f"({format_percent(result.atm_volatility)} at the money), skewness {moments['skewness']}.",
        "strong",
        is_summary=True,
    )
    if historical := result.historical_moments:
        yield TextBlock(
            f"From history: volatility {format_percent(historical.volatility)}, skewness "
            f"{historical.skewness:z.2f}.",
            is_summary=True,
        )
    if result.thresholds:
        yield _build_chance_table(result, format_price)
    yield _build_quantile_table(result, format_price)
    is_extrapolated = [row.is_extrapolated for row in result.chances]
    is_extrapolated += [row.is_extrapolated for row in result.quantiles]
    if any(is_extrapolated) or result.extrapolated_moments:
        yield TextBlock(EXTRAPOLATION_NOTE, is_summary=True)
    yield TextBlock(_describe_fit(result), "aside")
    yield TextBlock(_describe_exclusions([result]), "aside")


def _build_chance_table(result: ImpliedAnalysis, format_price: NumberFormatter) -> TableBlock:
    chances = result.chances
    events = [
        f"ends {_describe_event(chance)}"
        + ("" if chance.change is None else f" ({format_price(chance.price)})")
        for chance in chances
    ]
    implied = [
        _mark_extrapolated(format_probability(chance.probability), chance.is_extrapolated)
        for chance in chances
    ]
    columns = [
        TableColumn("probability that the price", events, is_left_aligned=True),
        TableColumn("implied", implied),
    ]
    if result.model.historical:
        cells = [format_probability(chance.historical_probability or 0) for chance in chances]
        columns.append(TableColumn("historical", cells))
    return TableBlock("", columns, is_summary=True)


def _build_quantile_table(result: ImpliedAnalysis, format_price: NumberFormatter) -> TableBlock:
    quantiles = result.quantiles
    reference_price = result.model.terms.reference_price
    prices = [_mark_extrapolated(format_price(row.price), row.is_extrapolated) for row in quantiles]

    def build_change_column(values: list[float]) -> TableColumn:
        title = "from spot" if result.model.terms.spot else "from forward"
        return TableColumn(title, [f"{value / reference_price - 1:+z.1%}" for value in values])

    columns = [
        TableColumn("quantile", [format_level(row.probability) for row in quantiles]),
        TableColumn("implied price", prices),
        build_change_column([row.price for row in quantiles]),
    ]
    if result.model.historical:
        historical = [row.historical_price or 0 for row in quantiles]
        columns.append(common.build_number_column("historical price", historical, format_price))
        columns.append(build_change_column(historical))
    return TableBlock("", columns, is_summary=True)


def _describe_fit(result: ImpliedAnalysis) -> str:
    model = result.model
    lowest, highest = model.strike_range
    noun = "quote" if result.screened.has_spreads else "single price"
    if not result.uses_in_the_money:
        noun = f"out-of-the-money {noun}"
    accuracy = f"RMSE {format_number(result.rmse, 2)}"
    if result.within_spread is not None:
        accuracy = (
            f"{result.within_spread:.0%} within their spreads "
            f"({result.held_out_within_spread:.0%} when left out), {accuracy}"
        )
    return (
        f"{format_count(model.mixture.k, 'lognormal')} fitted to "
        f"{format_count(model.quotes.size, noun)}, strikes {lowest:,.10g} to {highest:,.10g}: "
        f"{accuracy}. The forward is {_FORWARD_SOURCES[result.screened.forward_source]}, and the "
        f"discount factor is {model.terms.discount_factor:.4f}."
    )


def _describe_exclusions(results: Sequence[ImpliedAnalysis]) -> str:
    counts = {
        phrase: sum(getattr(result.screened.exclusions, reason) for result in results)
        for reason, phrase in _EXCLUSION_PHRASES.items()
    }
    phrases = [f"{count:,} {phrase}" for phrase, count in counts.items() if count]
    return f"Contracts left out: {', '.join(phrases) or 'none'}."


def _build_answer_cells(result: ImpliedAnalysis) -> dict[str, str]:
    """Build the cells that are shown at any width: the requested probabilities come first."""
    cells = {}
    for chance in result.chances:
        probability = format_probability(chance.probability)
        event = _describe_event(chance)
        cells[event.replace(" ", "\n")] = _mark_extrapolated(probability, chance.is_extrapolated)
        if chance.historical_probability is not None:
            cells[f"historical\n{event}"] = format_probability(chance.historical_probability)
    cells["forward"] = _make_price_formatter(result)(result.model.terms.forward)
    cells["ATM\nvolatility"] = format_percent(result.atm_volatility)
    return cells


def _build_quantile_cells(result: ImpliedAnalysis) -> dict[str, str]:
    format_price = _make_price_formatter(result)
    return {
        f"{format_level(row.probability)}\nquantile": _mark_extrapolated(
            format_price(row.price), row.is_extrapolated
        )
        for row in result.quantiles
        if row.probability in SUMMARY_PROBABILITIES
    }


def _build_moment_cells(result: ImpliedAnalysis) -> dict[str, str]:
    moments = _format_moments(result)
    cells = {"volatility": moments["volatility"]}
    if historical := result.historical_moments:
        cells["historical\nvolatility"] = format_percent(historical.volatility)
    cells["skewness"] = moments["skewness"]
    return cells


def _build_fit_cells(result: ImpliedAnalysis) -> dict[str, str]:
    within_spread = result.within_spread
    return {
        "k": str(result.model.mixture.k),
        "quotes": f"{result.model.quotes.size:,}",
        "within\nspread": "" if within_spread is None else f"{within_spread:.0%}",
    }


def _build_term_structure_blocks(results: Sequence[ImpliedAnalysis]) -> Iterator[Block]:
    def build_columns(rows: list[dict[str, str]]) -> list[TableColumn]:
        return [TableColumn(title, [row[title] for row in rows]) for title in rows[0]]

    expiries = TableColumn("expiry", [result.model.terms.expiry for result in results])
    answers = build_columns([_build_answer_cells(result) for result in results])
    answers += build_columns([_build_quantile_cells(result) for result in results])
    moments = build_columns([_build_moment_cells(result) for result in results])
    diagnostics = build_columns([_build_fit_cells(result) for result in results])
    yield TableBlock(
        "", [expiries, *answers], is_summary=True, optional_column_groups=[moments, diagnostics]
    )
    if any(cell.startswith("*") for column in answers + moments for cell in column.cells):
        yield TextBlock(EXTRAPOLATION_NOTE, is_summary=True)
    yield TextBlock(f"{_describe_exclusions(results)} For details, pass one `--expiry`.", "aside")


def _build_warning_blocks(results: Sequence[ImpliedAnalysis]) -> Iterator[Block]:
    """Yield each warning once, after the expiries that it concerns unless it concerns all."""
    expiries_by_warning: dict[ResultWarning, list[str]] = defaultdict(list)
    for result in results:
        for warning in dict.fromkeys(result.warnings):
            expiries_by_warning[warning].append(result.model.terms.expiry)
    for warning, expiries in expiries_by_warning.items():
        prefix = f"{', '.join(expiries)}: "
        if len(expiries) == len(results):
            prefix = ""
        elif len(expiries) > MAX_LISTED_EXPIRIES:
            prefix = f"{len(expiries)} expiries: "
        yield from common.format_warnings([warning], prefix)


def _build_summary_row(result: ImpliedAnalysis) -> SummaryRow:
    cells = {"expiry": result.model.terms.expiry} | _build_answer_cells(result)
    cells |= _build_quantile_cells(result) | _build_moment_cells(result)
    name = (result.model.name or "").removesuffix(f"/{result.model.terms.expiry}")
    return SummaryRow(name=name, cells=cells | _build_fit_cells(result))


def _draw_figure(results: Sequence[ImpliedAnalysis]) -> Figure:
    if len(results) == 1:
        return draw_implied_density(results[0].model, results[0].chances)
    return draw_implied_expiries([result.model for result in results])


IMPLIED_VIEW = View(
    build_blocks=_build_blocks,
    build_summary_row=_build_summary_row,
    encode_document=encode_implied_density,
    figures={"density": _draw_figure},
)
