"""View of the backtest command, and the backtest section of a forecast's HTML report."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
lazy from matplotlib.figure import Figure

from mixfit.analysis.backtest import BacktestAnalysis
from mixfit.analysis.summaries import classify_coverage, compute_pit_frequencies
from mixfit.data.calendar import format_iso_date
from mixfit.data.panel import Panel
from mixfit.errors import MixfitError
from mixfit.report.blocks import (
    Block,
    FigureBlock,
    SummaryRow,
    TableBlock,
    TableColumn,
    TextBlock,
    View,
)
from mixfit.report.figure_rendering import render_figure
from mixfit.report.formatting import (
    format_count,
    format_level,
    format_p_value,
    format_percent,
    format_periods,
    make_formatter,
)
from mixfit.report.views import common
from mixfit.report.views.exogenous import describe_predictors
from mixfit.report.views.positions import build_position_blocks, build_unpriced_blocks
from mixfit.risk.coverage import BASEL_WINDOW_SIZE
from mixfit.risk.score_comparison import DieboldMarianoTest
from mixfit.serialization.backtests import encode_backtest
lazy from mixfit.report.csv_rows import CsvBlock, CsvRows
lazy from mixfit.report.figures.forecasts import draw_backtests

PIT_BIN_COUNT = 10
MAX_BAR_LENGTH = 20
_VERDICT_PHRASES = {
    "too_many": "too many breaches",
    "too_few": "too few breaches",
    "inconclusive": "too few forecasts to test",
    "clustered": "the rate is not rejected, but the breaches cluster",
    "not_rejected": "not rejected",
}
_TEST_KEY = TextBlock(
    "A higher log score and a lower pinball loss are better. A small p rejects: equal log scores "
    "(Diebold-Mariano), the breach rate (Kupiec), the independence of breaches (Christoffersen), "
    "their count times their depth (ES), or the calibration of the whole distribution (PIT).",
    "aside",
)


def build_recent_backtest_blocks(result: BacktestAnalysis | MixfitError) -> Iterator[Block]:
    """Yield the backtest of a forecast's VaR in `result`, or the reason that there is none."""
    if isinstance(result, MixfitError):
        yield TextBlock(f"This VaR has no backtest. {result.message}", "aside")
        return
    yield from _build_verdict_blocks(result)
    yield FigureBlock("Realized values and VaR", render_figure(partial(_draw_figure, [result])))
    yield from _build_test_blocks(result, is_score_summary=False)
    yield _TEST_KEY


def build_daily_columns(result: BacktestAnalysis) -> CsvBlock:
    """Build the columns of --daily. A row is dated by the first value of its horizon."""
    dates = result.data.dates
    compute_loss = result.position.compute_loss
    losses = compute_loss(result.realized)
    columns: CsvBlock = {"date": None if dates is None else dates[result.origins]}
    if len(result.options.horizons) > 1:
        columns["horizon"] = np.full(result.origins.size, result.schedule.horizon)
    columns["value"] = result.realized
    columns["loss"] = losses
    for model in result.metrics:
        columns[f"{model.name}_log_density"] = model.forecasts.log_densities
        for coverage, quantiles in zip(model.levels, model.forecasts.quantiles.T, strict=True):
            columns[f"{model.name}_var_{coverage.level}"] = compute_loss(quantiles)
    forecasters = [model for model in result.metrics if model.forecasts.shortfalls is not None]
    for model in forecasters:
        assert model.forecasts.shortfalls is not None
        for coverage, shortfalls in zip(model.levels, model.forecasts.shortfalls.T, strict=True):
            columns[f"{model.name}_es_{coverage.level}"] = shortfalls
    if result.options.position:
        columns["loss_amount"] = abs(result.options.position) * losses
    for model in forecasters:
        columns[f"{model.name}_pit"] = model.forecasts.percentiles
    return columns


def _build_blocks(results: Sequence[BacktestAnalysis]) -> Iterator[Block]:
    yield common.build_title("backtest", results[0].data.provenance)
    book = results[0].book
    if book:
        yield from build_unpriced_blocks(book)
    for result in results:
        yield from _build_verdict_blocks(result)
        yield from _build_test_blocks(result)
    yield _TEST_KEY
    if book:
        yield from build_position_blocks(book)
    yield from common.format_warnings(warning for result in results for warning in result.warnings)


def _build_verdict_blocks(result: BacktestAnalysis) -> Iterator[TextBlock]:
    """Yield one sentence for each VaR level of the first model."""
    dates = result.data.dates
    forecast_count = result.origins.size
    sample = format_count(forecast_count, "forecast")
    if dates is not None:
        sample += f" since {format_iso_date(dates[result.origins[0]])}"
    owner = f"{result.metrics[0].name} model's " if result.source_model else ""
    for coverage in result.metrics[0].levels:
        verdict = classify_coverage(coverage, result.schedule.horizon)
        measure = f"{format_level(coverage.level)} value at risk over {result.horizon_description}"
        breach_rate = format_percent(coverage.breaches / forecast_count, 2)
        kupiec_p = format_p_value(coverage.kupiec_p)
        yield TextBlock(
            f"The {owner}{measure} was breached on {coverage.breaches:,} of {sample} "
            f"({breach_rate}): "
            f"{_VERDICT_PHRASES[verdict]} (Kupiec p {kupiec_p}). The last "
            f"{min(forecast_count, BASEL_WINDOW_SIZE):,} are in Basel's {coverage.zone_250} zone.",
            "bad" if verdict == "too_many" or coverage.zone_250 == "red" else "strong",
            is_summary=True,
        )


def _build_test_blocks(
    result: BacktestAnalysis, *, is_score_summary: bool = True
) -> Iterator[Block]:
    """Yield the tests. If `is_score_summary`, the lead in log score joins a report's summary."""
    models = result.metrics
    yield TextBlock(_describe_schedule(result))
    tests = result.score_tests
    score_name = "joint log score" if isinstance(result.data, Panel) else "log score"
    columns = [
        TableColumn("model", [model.name for model in models], is_left_aligned=True),
        TableColumn(score_name, [f"{model.log_score:.4f}" for model in models]),
        TableColumn(
            f"minus\n{models[0].name}", ["", *(f"{test.difference:+.4f}" for test in tests)]
        ),
        TableColumn("Diebold-\nMariano p", ["", *map(_format_test_p_value, tests)]),
        TableColumn("PIT test p", [format_p_value(model.pit_p) for model in models]),
    ]
    yield TableBlock("", columns)
    if is_score_summary:
        yield TextBlock(_describe_score_lead(result), "strong", is_summary=True)
    else:
        yield TextBlock(_describe_score_lead(result))
    for sentence in describe_predictors(result.data.provenance):
        yield TextBlock(sentence)
    for level_index in range(len(models[0].levels)):
        yield _build_coverage_table(result, level_index)
    yield _build_pit_table(result)


def _format_test_p_value(test: DieboldMarianoTest) -> str:
    return "-" if test.p_value is None else format_p_value(test.p_value)


def _describe_score_lead(result: BacktestAnalysis) -> str:
    """Compare the first model's log score with the best of the others."""
    first, *others = result.metrics
    baseline, test = max(
        zip(others, result.score_tests, strict=True), key=lambda pair: pair[1].difference
    )
    text = (
        f"The log score of {first.name} is {abs(test.difference):.4f} "
        f"{'below' if test.difference > 0 else 'above'} that of {baseline.name}"
    )
    if test.p_value is None:
        return f"{text}; there are too few forecasts to test that."
    verdict = "is significant" if test.is_significant else "is not significant"
    return f"{text}, which {verdict} (Diebold-Mariano p {format_p_value(test.p_value)})."


def _describe_schedule(result: BacktestAnalysis) -> str:
    schedule = result.schedule
    periods_per_year = result.data.provenance.periods_per_year
    if isinstance(result.data, Panel):
        position = "the book" if result.book else "the equal-weight portfolio"
    else:
        position = "a short position" if result.position.side < 0 else "a long position"
    forecasts = format_count(result.origins.size, "out-of-sample forecast")
    refit_interval = format_periods(result.options.refit, periods_per_year)
    text = (
        f"Walk-forward backtest of {position}: {forecasts}, each from the previous "
        f"{schedule.window:,} values, with a refit every {refit_interval}."
    )
    if model := result.source_model:
        family = "Student t" if model.components.family == "t" else "normal"
        components = format_count(model.components.k, f"{family} component")
        text += f" The given {result.metrics[0].name} model is refitted with {components}."
    if result.is_resampled:
        text += " The values are daily totals, as in a forecast over this horizon."
    if schedule.horizon > 1:
        overlap = format_periods(schedule.horizon - 1, periods_per_year)
        text += f" The forecasts overlap by {overlap}, which the tests account for."
    return text


def _build_coverage_table(result: BacktestAnalysis, level_index: int) -> TableBlock:
    coverages = [model.levels[level_index] for model in result.metrics]
    reference = coverages[0]
    pinball_losses = [coverage.pinball for coverage in coverages]
    format_pinball = make_formatter(reference.pinball, pinball_losses, digits=3)
    model_names = [model.name for model in result.metrics]
    breach_counts = [f"{coverage.breaches:,}" for coverage in coverages]
    columns = [
        TableColumn(f"{format_level(reference.level)} VaR", model_names, is_left_aligned=True),
        TableColumn(f"breaches\n(exp. {reference.expected:,.1f})", breach_counts),
        TableColumn("Kupiec\np", [format_p_value(coverage.kupiec_p) for coverage in coverages]),
        TableColumn(
            "Christoff.\np", [format_p_value(coverage.christoffersen_p) for coverage in coverages]
        ),
        TableColumn("ES\np", [format_p_value(coverage.es_p) for coverage in coverages]),
        common.build_number_column("pinball\nloss", pinball_losses, format_pinball),
        TableColumn("Basel\nzone", [coverage.zone for coverage in coverages], is_left_aligned=True),
        TableColumn(
            f"last\n{BASEL_WINDOW_SIZE}",
            [coverage.zone_250 for coverage in coverages],
            is_left_aligned=True,
        ),
    ]
    return TableBlock("", columns)


def _build_pit_table(result: BacktestAnalysis) -> TableBlock:
    frequencies = compute_pit_frequencies(result.metrics[0].forecasts.percentiles, PIT_BIN_COUNT)
    bins = [f"{i / PIT_BIN_COUNT:.1f}-{(i + 1) / PIT_BIN_COUNT:.1f}" for i in range(PIT_BIN_COUNT)]
    bars = ["█" * round(length) for length in MAX_BAR_LENGTH * frequencies / frequencies.max()]
    columns = [
        TableColumn("PIT value", bins),
        common.build_number_column("frequency", frequencies, format_percent),
        TableColumn(f"uniform is {1 / PIT_BIN_COUNT:.0%}", bars, is_left_aligned=True),
    ]
    return TableBlock("Probability integral transform (PIT) of the realized values", columns)


def _build_summary_row(result: BacktestAnalysis) -> SummaryRow:
    first_model = result.metrics[0]
    cells = {"model": first_model.name} if result.source_model else {}
    cells |= {
        "n": f"{result.origins.size:,}",
        "log score": f"{first_model.log_score:.4f}",
        "PIT test p": format_p_value(first_model.pit_p),
    }
    if result.source_model:
        test = result.score_tests[0]
        cells["lead over\nmixfit"] = f"{-test.difference:+.4f}"
        cells["Diebold-\nMariano p"] = _format_test_p_value(test)
    for coverage in first_model.levels:
        breach_rate = format_percent(coverage.breaches / result.origins.size, 2)
        cells[f"{format_level(coverage.level)} VaR\nbreach rate"] = f"{breach_rate} {coverage.zone}"
    suffix = result.horizon_description if len(result.options.horizons) > 1 else ""
    return common.build_summary_row(result.data.provenance, cells, suffix)


def _build_csv(results: Sequence[BacktestAnalysis]) -> CsvRows:
    # A partial, unlike a closure, can be pickled by a worker process.
    return partial(list, [build_daily_columns(result) for result in results])


def _draw_figure(results: Sequence[BacktestAnalysis]) -> Figure:
    return draw_backtests(results)


BACKTEST_VIEW = View(
    build_blocks=_build_blocks,
    build_summary_row=_build_summary_row,
    encode_document=encode_backtest,
    build_csv_rows=_build_csv,
    figures={"breaches": _draw_figure},
)
