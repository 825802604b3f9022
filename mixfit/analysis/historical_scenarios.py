"""Past moves applied to today's positions: `--replay`, and the worst periods."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixfit.analysis.joint_context import JointForecastContext
from mixfit.analysis.joint_variants import rejoin_panel
from mixfit.analysis.scenario_results import Scenario, ScenarioKind
from mixfit.arrays import BoolArray, DateArray, FloatArray, IntArray
from mixfit.data.calendar import format_iso_date
from mixfit.data.checks import describe_jump, reject_jumps
from mixfit.data.date_range import parse_date_range
from mixfit.data.imputation import impute_values
from mixfit.data.joining import MIN_IMPUTED_RETURN
from mixfit.data.jumps import find_jumps, select_confirmed_jumps
from mixfit.data.panel import Panel, prefix_warning
from mixfit.data.prepare import prepare_series
from mixfit.data.series import PreparedSeries, RawSeries
from mixfit.errors import MixfitError, ResultWarning
from mixfit.options.scenarios import ReplayPeriod
from mixfit.risk.scenarios import find_worst_periods

WORST_PERIOD_COUNT = 3
MAX_PROXY_COUNT = 50  # inputs outside the book from which a missing move may be estimated
MAX_CLOSE_AGE = np.timedelta64(6, "D")  # a weekend between holidays


class ChangeHistory(NamedTuple):
    """All additive changes of `panel`, in which a missing one is its regression estimate."""

    panel: Panel
    changes: FloatArray  # (rows, series): log returns or differences
    is_estimated: BoolArray  # (rows, series)
    warnings: tuple[ResultWarning, ...]

    def convert_totals(self, totals: FloatArray) -> FloatArray:
        """Convert sums of `changes` to the P&L of a position of size 1."""
        return np.expm1(totals) if self.panel.transform.is_relative else totals


def build_change_history(context: JointForecastContext) -> ChangeHistory | None:
    """Return the whole history of the series of `context`; None for a model without its data."""
    panel = context.panel
    if panel is None:
        return None
    is_shortened = context.chain is not None or panel.members[0].settings.last is not None
    if is_shortened:
        with suppress(MixfitError):  # earlier rows may be unusable
            panel = rejoin_panel(panel, (), context.window, last=None)
    return _estimate_missing_changes(panel)


def find_worst_scenarios(
    history: ChangeHistory, amounts: FloatArray, row_count: int
) -> list[Scenario]:
    """Return the periods of `row_count` rows in which `amounts` would have lost most."""
    levels = np.cumsum(np.vstack([np.zeros(amounts.size), history.changes]), axis=0)
    changes = history.convert_totals(levels[row_count:] - levels[:-row_count])
    series = history.panel.members[0]
    scenarios = []
    for first in find_worst_periods(changes @ amounts, row_count, WORST_PERIOD_COUNT).tolist():
        value_rows = series.value_rows[first : first + row_count]
        rows = [max(value_rows[0] - 1, 0), value_rows[-1]]
        start = None
        end = None
        name = f"lines {series.rows.lines[rows[0]]}:{series.rows.lines[rows[1]]}"
        if series.rows.dates is not None:
            start, end = map(format_iso_date, series.rows.dates[rows])
            name = f"worst {start}:{end}"
        scenarios.append(
            Scenario(
                name=name,
                kind=ScenarioKind.WORST,
                changes=changes[first].copy(),
                contributions=changes[first] * amounts,
                is_estimated=history.is_estimated[first : first + row_count].any(axis=0),
                start=start,
                end=end,
            )
        )
    return scenarios


def replay_periods(
    history: ChangeHistory,
    periods: Sequence[ReplayPeriod],
    amounts: FloatArray,
    context: JointForecastContext,
) -> list[Scenario]:
    """Apply the moves of each of `periods` to `amounts`.

    Parameters
    ----------
    history : ChangeHistory
        Of the book's d series.
    periods : sequence of ReplayPeriod
    amounts : ndarray of shape (d,)
    context : JointForecastContext
        Its panel's inputs outside the book help to estimate the moves that the book's series lack.
    """
    if history.panel.dates is None:
        raise MixfitError("`--replay` needs dates. Pass `--date-column`.", parameter="date_column")
    # A join drops the closes of a date on which any market was shut, so each is read on its own.
    sources, exponents = _prepare_quoted_series(history.panel, context.window)
    scenarios = []
    for period in periods:
        _check_end(history.panel, period)
        quoted_totals = np.array([_compute_observed_total(source, period) for source in sources])
        totals = exponents @ np.nan_to_num(quoted_totals)
        is_estimated = exponents[:, np.isnan(quoted_totals)].any(axis=1)
        if is_estimated.any():
            extended = _add_proxies(history, context, period)
            columns = [extended.panel.names.index(name) for name in history.panel.names]
            rows = _select_rows(extended.panel, period)
            totals[is_estimated] = extended.changes[rows].sum(axis=0)[columns][is_estimated]
            is_estimated &= extended.is_estimated[rows].any(axis=0)[columns]
        changes = history.convert_totals(totals)
        scenarios.append(
            Scenario(
                name=period.name,
                kind=ScenarioKind.REPLAY,
                changes=changes,
                contributions=changes * amounts,
                is_estimated=is_estimated,
                start=period.start,
                end=period.end,
            )
        )
    return scenarios


def _prepare_quoted_series(
    panel: Panel, required_count: int | None
) -> tuple[list[PreparedSeries], FloatArray]:
    """Return the m local prices and exchange rates behind `panel`, and their exponents (d, m)."""
    legs = panel.conversion.legs if panel.conversion else {}
    currencies = panel.conversion.series_currencies if panel.conversion else {}
    factors_by_member: list[list[tuple[RawSeries, int]]] = [
        [*legs[name]]
        if name in legs
        else [(member.raw, 1), *legs.get(currencies.get(name, ""), ())]
        for name, member in zip(panel.names, panel.members, strict=True)
    ]
    raw_series = {id(raw): raw for factors in factors_by_member for raw, _ in factors}
    columns = {key: column for column, key in enumerate(raw_series)}
    exponents = np.zeros((len(panel.members), len(raw_series)))
    for row, factors in enumerate(factors_by_member):
        for raw, exponent in factors:
            exponents[row, columns[id(raw)]] += exponent
    sources = [
        prepare_series(
            replace(raw, settings=replace(raw.settings, last=None, resample=None)), required_count
        )
        for raw in raw_series.values()
    ]
    return sources, exponents


def _estimate_missing_changes(panel: Panel) -> ChangeHistory:
    """Replace the imputed changes of `panel`, which include noise, and those at suspect jumps."""
    changes = np.log1p(panel.values) if panel.transform.is_compounding else panel.values
    is_estimated = panel.is_imputed.copy()
    warnings = []
    for index, (name, member) in enumerate(zip(panel.names, panel.members, strict=True)):
        if member.settings.outliers or not any(map(len, member.jumps)):
            continue
        jump_rows = select_confirmed_jumps(member.rows.prices, member.jumps)
        jump_rows = np.intersect1d(jump_rows, member.value_rows[~is_estimated[:, index]])
        if jump_rows.size:
            affected_rows = np.union1d(jump_rows, member.jumps.bad_prints + 1)
            is_estimated[:, index] |= np.isin(member.value_rows, affected_rows)
            finding = describe_jump(member, int(jump_rows[0]))
            message = (
                f"{finding.message} The worst periods use an estimate in its place. If the move "
                "is real, pass `--outliers keep`."
            )
            warnings.append(prefix_warning(name, ResultWarning(finding.code, message)))
    if is_estimated.any():
        changes = impute_values(np.where(is_estimated, np.nan, changes), add_residuals=False)
        if panel.transform.is_relative:
            np.maximum(changes, np.log1p(MIN_IMPUTED_RETURN), out=changes, where=is_estimated)
    return ChangeHistory(
        panel=panel, changes=changes, is_estimated=is_estimated, warnings=tuple(warnings)
    )


def _get_cutoffs(period: ReplayPeriod) -> DateArray:
    """Return the instants just after the two closes of `period`."""
    cutoffs = [parse_date_range(None, text)[1] for text in (period.start, period.end)]
    return np.array(cutoffs, "datetime64[us]")


def _count_rows_before(dates: DateArray, period: ReplayPeriod) -> IntArray:
    return dates.searchsorted(_get_cutoffs(period))


def _check_end(panel: Panel, period: ReplayPeriod) -> None:
    assert panel.dates is not None
    if np.datetime64(period.end) > panel.dates[-1]:
        raise MixfitError(
            f"`--replay {period}` ends after the last row, of {format_iso_date(panel.dates[-1])}. "
            "Pass an earlier end, or newer prices.",
            parameter="replay",
        )


def _select_rows(panel: Panel, period: ReplayPeriod) -> slice:
    """Return the values of `panel` within `period`, or raise if it lacks them."""
    row_dates = panel.members[0].rows.dates
    assert panel.dates is not None
    assert row_dates is not None
    if not _count_rows_before(row_dates, period)[0]:
        raise MixfitError(
            f"`--replay {period}` starts before the first row, of {format_iso_date(row_dates[0])}. "
            "Pass a later start, or add a series that covers the period, such as an index.",
            parameter="replay",
        )
    start, stop = _count_rows_before(panel.dates, period).tolist()
    if start == stop:
        raise MixfitError(
            f"`--replay {period}` holds no change: no row follows the start until the end. For "
            "one day, start at the previous close.",
            parameter="replay",
        )
    return slice(start, stop)


def _compute_observed_total(series: PreparedSeries, period: ReplayPeriod) -> float:
    """Return the additive change between two closes of `series`, or NaN if they do not give it."""
    rows = series.rows
    if rows.dates is None or not series.has_prices or rows.contracts is not None:
        return np.nan
    close_rows = _count_rows_before(rows.dates, period) - 1
    first, last = close_rows.tolist()
    if first < 0:
        return np.nan
    if series.settings.outliers != "keep":
        jumps = find_jumps(rows.prices, series.transform)
        splits = jumps.splits[(first < jumps.splits) & (jumps.splits <= last)]
        suspect_rows = np.union1d(splits, np.intersect1d(jumps.bad_prints, close_rows))
        if suspect_rows.size:
            reject_jumps(series, int(suspect_rows[0]) - (suspect_rows[0] in splits))
            return np.nan
    is_current = (_get_cutoffs(period) - rows.dates[close_rows] <= MAX_CLOSE_AGE).all()
    if first == last or not is_current or rows.dates[-1] < np.datetime64(period.end):
        return np.nan
    return float(series.transform.additive_transform.compute_values(rows.prices[close_rows])[0])


def _add_proxies(
    history: ChangeHistory, context: JointForecastContext, period: ReplayPeriod
) -> ChangeHistory:
    """Add to `history` the inputs outside the book that reach from `period` to its last row."""
    assert context.panel is not None
    assert history.panel.dates is not None
    min_last_date = history.panel.dates[-1] - MAX_CLOSE_AGE
    proxies = [
        raw
        for raw in context.panel.other_series
        if raw.rows.dates is not None
        and _count_rows_before(raw.rows.dates, period)[0]
        and raw.rows.dates[-1] >= min_last_date
    ][:MAX_PROXY_COUNT]
    if proxies:
        with suppress(MixfitError):  # a fault in a series outside the book must not stop the run
            panel = rejoin_panel(history.panel, proxies, context.window, last=None)
            return _estimate_missing_changes(panel)
    return history
