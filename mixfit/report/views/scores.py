"""View of the score command."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from mixfit.analysis.regime_statistics import MIN_SEPARATION_ROWS, TAIL_LEVEL
from mixfit.analysis.scoring import ScoringResult
from mixfit.data.calendar import format_iso_date
from mixfit.data.panel import Panel
from mixfit.report.blocks import Block, SummaryRow, TableBlock, TableColumn, TextBlock, View
from mixfit.report.formatting import (
    capitalize_first,
    format_count,
    format_level,
    format_number,
    format_p_value,
    format_percent,
    format_periods,
    get_period_name,
)
from mixfit.report.regime_labels import describe_switches, format_change, get_sample_label
from mixfit.report.views import common
from mixfit.report.views.applied import build_moment_columns
from mixfit.report.views.sample import build_value_columns
lazy from mixfit.report.csv_rows import CsvBlock, CsvRows
lazy from mixfit.report.figures.scores import draw_scores

_VERDICT_PHRASES = {
    "useful": "The regimes persist and predict volatility",
    "short_lived": "The regimes predict volatility, but are too short to act on",
    "not_separated": "The regimes do not reliably predict higher volatility",
}


def build_score_columns(result: ScoringResult) -> CsvBlock:
    """Build the columns that the score command writes, and `score` returns in Python."""
    scores = result.scores
    columns: CsvBlock = {}
    fitted = result.model.provenance
    if fitted.settings.window and not result.walk_forward:
        _, stop_index = fitted.settings.window
        window_end = np.datetime64(fitted.last_date, "us") if fitted.last_date else stop_index
        columns["window_end"] = np.full(result.row_count, window_end)
    return columns | {
        "date": result.dates,
        **build_value_columns(result.data.values[result.rows], result.model.series_names),
        "log_density": scores.log_density,
        "percentile": scores.percentile,
        "regime": scores.regimes + 1,
        **{f"p{number}": values for number, values in enumerate(scores.probabilities, 1)},
    }


def build_score_attributes(result: ScoringResult) -> dict[str, Any]:
    """Build the summary that `score` attaches to its DataFrame in Python."""
    statistics = result.statistics
    separation = statistics.separation
    return {
        "in_sample_rows": result.in_sample_count,
        "switches": statistics.switch_count,
        "switches_per_year": statistics.switches_per_year,
        "separation": separation and separation.ratio,
        "separation_p": separation and separation.p_value,
        "verdict": statistics.verdict,
        "regimes": [
            {
                "regime": number,
                "rows": outcomes.row_count,
                "spells": outcomes.spell_count,
                "mean_duration": outcomes.mean_duration,
                "next_volatility": outcomes.next_volatility,
                "next_mean_size": outcomes.next_mean_size,
                "next_var": outcomes.next_var,
                "worst_next_loss": outcomes.worst_next_loss,
            }
            for number, outcomes in enumerate(statistics.outcomes, 1)
        ],
    }


def _build_blocks(results: Sequence[ScoringResult]) -> Iterator[Block]:
    (result,) = results
    statistics = result.statistics
    yield common.build_title("score", result.data.provenance)
    if sample_text := _describe_sample(result):
        yield TextBlock(sample_text, is_summary=True)
    counts = [f"{outcomes.row_count:,}" for outcomes in statistics.outcomes]
    columns = [
        *_build_regime_columns(result),
        *build_moment_columns(result.mixture),
        TableColumn("count", counts),
        common.build_number_column("frequency", result.regime_frequencies, format_percent),
    ]
    yield TableBlock("", columns, is_summary=True)
    yield TextBlock(_describe_current_regime(result), "strong", is_summary=True)
    yield from _build_outcome_blocks(result)
    yield TextBlock(
        f"Goodness of fit: Kolmogorov-Smirnov distance {result.scores.ks_statistic:.4f}, mean log "
        f"density {format_number(result.mean_log_density)}."
    )
    if result.options.smoothed:
        text = "Smoothed probabilities use later observations, so they were not known at the time."
        yield TextBlock(text, "aside")
    yield from common.format_warnings(result.warnings)


def _build_regime_columns(result: ScoringResult) -> list[TableColumn]:
    """Build the column of regime numbers, and that of their names if they are hidden states."""
    columns = [common.build_index_column("regime", result.mixture.k)]
    if names := _get_state_names(result):
        columns.append(TableColumn("", names, is_left_aligned=True))
    return columns


def _get_state_names(result: ScoringResult) -> tuple[str, ...]:
    """Return a name for each state, or none if the model does not name all of them."""
    names = result.model.state_names
    return names if len(names) == result.mixture.k else ()


def _describe_sample(result: ScoringResult) -> str:
    """Return which rows the parameters behind the labels were fitted to."""
    if summary := result.walk_forward:
        rows = format_count(result.row_count, "row")
        if result.dates is not None:
            rows += f" since {format_iso_date(result.dates[0])}"
        interval = format_periods(summary.refit_interval, result.data.provenance.periods_per_year)
        text = (
            f"Out-of-sample labels for {rows}: {summary.method} was refitted to the previous "
            f"{summary.window:,} values every {interval}."
        )
        if summary.range_refit_count:
            refits = format_count(summary.refit_count, "refit")
            text += (
                f" The states use the high and low after {summary.range_refit_count:,} of {refits}."
            )
        if not isinstance(result.data, Panel):
            text += " The mean and sd are those of the last refit."
        return text
    in_sample_count = result.in_sample_count
    if not in_sample_count:
        return ""
    subject = "In-sample labels"
    if in_sample_count < result.row_count:
        subject += f" for the first {in_sample_count:,} of {result.row_count:,} rows"
    return (
        f"{subject}: the model's parameters were not known at the time. For out-of-sample labels, "
        "add `--walk-forward`."
    )


def _describe_current_regime(result: ScoringResult) -> str:
    index = int(result.scores.regimes[-1])
    row_count = result.statistics.current_duration
    duration = format_periods(row_count, result.data.provenance.periods_per_year)
    if result.dates is not None:
        duration += f", since {format_iso_date(result.dates[-row_count])}"
    probability = result.scores.probabilities[index, -1]
    names = _get_state_names(result)
    regime = f"{index + 1}, {names[index]}" if names else str(index + 1)
    return f"Current regime: {regime} (probability {probability:.0%}), for {duration}."


def _build_outcome_blocks(result: ScoringResult) -> Iterator[Block]:
    """Yield the persistence of each regime, the risk of the row after it, and the verdict."""
    statistics = result.statistics
    outcomes = statistics.outcomes
    periods_per_year = result.data.provenance.periods_per_year
    period = get_period_name(periods_per_year)
    format_cell = partial(format_change, is_relative=statistics.is_relative)
    durations = [f"{item.mean_duration:,.1f}" if item.mean_duration else "-" for item in outcomes]
    columns = [
        *_build_regime_columns(result),
        TableColumn("spells", [f"{item.spell_count:,}" for item in outcomes]),
        TableColumn(f"mean duration\n({period}s)", durations),
        TableColumn(
            "next volatility\n(annualized)" if periods_per_year else "next\nvolatility",
            [format_cell(item.next_volatility) for item in outcomes],
        ),
        TableColumn(
            f"next {format_level(TAIL_LEVEL)}\nVaR",
            [format_cell(item.next_var) for item in outcomes],
        ),
        TableColumn("worst\nnext loss", [format_cell(item.worst_next_loss) for item in outcomes]),
    ]
    change = "average change of the series" if isinstance(result.data, Panel) else "change"
    yield TextBlock(
        f"The regime switches {describe_switches(result)}. By regime, the next {period}'s "
        f"{change} was:",
        is_summary=True,
    )
    yield TableBlock("", columns, is_summary=True)
    separation = statistics.separation
    if separation is None:
        text = f"Separation needs two regimes with at least {MIN_SEPARATION_ROWS} rows each."
        yield TextBlock(text, "aside")
        return
    verdict = _VERDICT_PHRASES[statistics.verdict]
    if result.in_sample_count:
        verdict = f"{capitalize_first(get_sample_label(result))}: {verdict.lower()}"
    yield TextBlock(
        f"{verdict}. Separation {separation.ratio:.2f} (p {format_p_value(separation.p_value)}) "
        f"is the mean size of the next change in regime {separation.volatile_index + 1} over that "
        f"in regime {separation.calm_index + 1}.",
        "strong",
        is_summary=True,
    )


def _build_summary_row(result: ScoringResult) -> SummaryRow:
    provenance = result.data.provenance
    statistics = result.statistics
    frequencies = (f"{100 * frequency:2.0f}" for frequency in result.regime_frequencies)
    cells = common.build_sample_cells(provenance) | {
        "n": f"{result.row_count:,}",
        "labels": get_sample_label(result),
        "frequencies (%)": " ".join(frequencies),
        "current": str(result.scores.regimes[-1] + 1),
    }
    if statistics.switches_per_year is not None:
        cells["switches\na year"] = f"{statistics.switches_per_year:,.1f}"
    cells["separation"] = f"{statistics.separation.ratio:.2f}" if statistics.separation else "-"
    cells["KS distance"] = f"{result.scores.ks_statistic:.4f}"
    return common.build_summary_row(provenance, cells)


def _build_csv(results: Sequence[ScoringResult]) -> CsvRows:
    # A partial, unlike a closure, can be pickled by a worker process.
    return partial(list, [build_score_columns(result) for result in results])


def _draw_figure(results: Sequence[ScoringResult]) -> Figure:
    return draw_scores(results[0])


SCORE_VIEW = View(
    build_blocks=_build_blocks,
    build_summary_row=_build_summary_row,
    build_csv_rows=_build_csv,
    figures={"regimes": _draw_figure},
)
