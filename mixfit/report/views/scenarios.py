"""The tables of a book's scenarios and worst historical periods."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mixfit.analysis.book import JointForecast
from mixfit.analysis.scenario_results import Scenario, ScenarioKind
from mixfit.report.blocks import Block, TableBlock, TableColumn, TextBlock
from mixfit.report.formatting import NumberFormatter, format_level
from mixfit.report.views.common import MAX_LISTED_POSITIONS
from mixfit.risk.measures import RiskMeasures
from mixfit.risk.scenarios import RANGE_PROBABILITIES

MAX_LISTED_NAMES = 8
MAX_DETAILED_SCENARIOS = 8  # the JSON has every scenario's contributions
ESTIMATE_MARK = "*"


class _ScenarioRow(NamedTuple):
    scenario: Scenario
    horizon: str  # empty for a replay, which has a length of its own
    measures: RiskMeasures  # at that horizon and the first level


def build_scenario_blocks(
    forecasts: Sequence[JointForecast], horizons: Sequence[str], format_money: NumberFormatter
) -> Iterator[Block]:
    """Yield the scenarios of a book's `forecasts`, whose horizons have the labels `horizons`."""
    rows_by_kind: dict[ScenarioKind, list[_ScenarioRow]] = {kind: [] for kind in ScenarioKind}
    for forecast, horizon in zip(forecasts, horizons, strict=True):
        assert forecast.book is not None
        for scenario in forecast.scenarios:
            is_replay = scenario.kind == ScenarioKind.REPLAY
            if not is_replay or forecast is forecasts[0]:
                row = _ScenarioRow(scenario, "" if is_replay else horizon, forecast.book.risks[0])
                rows_by_kind[scenario.kind].append(row)
    requested = rows_by_kind[ScenarioKind.REPLAY] + rows_by_kind[ScenarioKind.SHOCK]
    worst = rows_by_kind[ScenarioKind.WORST]
    if requested:
        yield _build_requested_table(requested, format_money)
    if worst:
        yield _build_worst_table(worst, forecasts[0].context.names, format_money)
    yield from _describe_estimates(rows_by_kind[ScenarioKind.REPLAY] + worst, forecasts[0])
    if requested:
        yield _build_position_table(forecasts[0], horizons[0], format_money)


def _format_label(scenario: Scenario) -> str:
    """Return the name or the dates of `scenario`, marked if a held series' move is estimated."""
    label = scenario.name
    if scenario.start and label.endswith(f"{scenario.start}:{scenario.end}"):
        label = f"{scenario.start} to {scenario.end}"
    is_estimated = scenario.contributions[scenario.is_estimated].any()
    return label + ESTIMATE_MARK if is_estimated and scenario.kind != ScenarioKind.SHOCK else label


def _build_requested_table(
    rows: Sequence[_ScenarioRow], format_money: NumberFormatter
) -> TableBlock:
    labels = [_format_label(row.scenario) for row in rows]
    columns = [
        TableColumn("scenario", labels, is_left_aligned=True),
        TableColumn("P&L", [format_money(row.scenario.pnl) for row in rows]),
    ]
    ranges = [row.scenario.pnl_range for row in rows]
    if any(pnl_range is not None for pnl_range in ranges):
        columns.append(TableColumn("over", [row.horizon for row in rows]))
        for index, probability in enumerate(RANGE_PROBABILITIES):
            cells = ["" if item is None else format_money(item[index]) for item in ranges]
            columns.append(TableColumn(f"{format_level(probability)}\nquantile", cells))
    return TableBlock("Scenarios", columns, is_summary=True)


def _build_worst_table(
    rows: Sequence[_ScenarioRow], names: Sequence[str], format_money: NumberFormatter
) -> TableBlock:
    labels = []
    multiples = []
    for scenario, _, measures in rows:
        labels.append(_format_label(scenario))
        has_es = measures.is_es_reliable and measures.es > 0
        multiples.append(f"{-scenario.pnl / measures.es:,.1f}" if has_es else "")
    drivers = [names[int(row.scenario.contributions.argmin())] for row in rows]
    columns = [
        TableColumn("worst period", labels, is_left_aligned=True),
        TableColumn("P&L", [format_money(row.scenario.pnl) for row in rows]),
        TableColumn("over", [row.horizon for row in rows]),
        TableColumn(f"times\n{format_level(rows[0].measures.level)} ES", multiples),
        TableColumn("largest\nloss in", drivers, is_left_aligned=True),
    ]
    return TableBlock("Worst historical periods for these positions", columns, is_summary=True)


def _describe_estimates(rows: Sequence[_ScenarioRow], forecast: JointForecast) -> Iterator[Block]:
    names = [
        name
        for index, name in enumerate(forecast.context.names)
        if any(
            row.scenario.is_estimated[index] and row.scenario.contributions[index] for row in rows
        )
    ]
    if len(names) > MAX_LISTED_NAMES:
        names[MAX_LISTED_NAMES:] = [f"{len(names) - MAX_LISTED_NAMES:,} others"]
    if names:
        yield TextBlock(
            f"{ESTIMATE_MARK} Includes moves estimated by regression on the other series, for lack "
            f"of prices: {', '.join(names)}.",
            "aside",
            is_summary=True,
        )


def _build_position_table(
    forecast: JointForecast, horizon: str, format_money: NumberFormatter
) -> TableBlock:
    """Return each position's P&L in the requested scenarios. `horizon` labels that of a shock."""
    assert forecast.amounts is not None
    scenarios = [item for item in forecast.scenarios if item.kind != ScenarioKind.WORST]
    (held,) = np.nonzero(forecast.amounts)
    magnitudes = np.abs([scenario.contributions[held] for scenario in scenarios]).max(axis=0)
    order = held[np.argsort(-magnitudes, kind="stable")]
    listed = order[:MAX_LISTED_POSITIONS]
    unlisted = order[MAX_LISTED_POSITIONS:]
    names = [forecast.context.names[index] for index in listed]
    if unlisted.size:
        names.append(f"{unlisted.size:,} others")
    columns = [TableColumn("P&L of", names, is_left_aligned=True)]
    for scenario in scenarios[:MAX_DETAILED_SCENARIOS]:
        cells = [format_money(pnl) for pnl in scenario.contributions[listed]]
        title = "\n".join([*scenario.name.split(","), horizon])
        if scenario.kind == ScenarioKind.REPLAY:
            title = scenario.name.replace(f"{scenario.start}:", f"{scenario.start}\nto ")
            cells = [
                ESTIMATE_MARK + cell if is_estimated else cell
                for cell, is_estimated in zip(cells, scenario.is_estimated[listed], strict=True)
            ]
        if unlisted.size:
            cells.append(format_money(float(scenario.contributions[unlisted].sum())))
        columns.append(TableColumn(title, cells))
    return TableBlock("Scenario P&L by position", columns)
