"""Data checks: one set of findings, which every command reports or raises."""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import IntArray
from mixfit.data.calendar import (
    DAY,
    find_gaps,
    format_iso_date,
    infer_sampling_interval,
    to_microseconds,
)
from mixfit.data.series import MAX_LISTED_COUNT, PreparedSeries
from mixfit.data.stale_prices import count_frozen_end_rows, find_stale_runs
from mixfit.errors import MixfitError, ResultWarning, WarningCode

MIN_ZERO_RETURN_FRACTION = 0.05
# After a gap of this many days and sampling intervals, a forecast needs some rows of new data.
MIN_DISRUPTIVE_GAP_DAYS = 120
MIN_DISRUPTIVE_GAP_INTERVALS = 20
MIN_ROW_COUNT_AFTER_GAP = 30
NEIGHBOR_SEARCH_RADIUS = 40
# Detection of a column of changes that is not declared by `--holds`.
MIN_SIGN_FRACTION = 0.1  # Each sign makes up at least this much of a column of changes.
MIN_INDEPENDENCE_SAMPLE_SIZE = 20
MAX_INDEPENDENCE_SAMPLE_SIZE = 5_000
DISTANT_LAGS = (7, 8, 9)
MIN_INDEPENDENT_DISTANCE_RATIO = 0.8


class Finding(NamedTuple):
    """One result of a data check. The fields have the names of the JSON keys."""

    code: str
    message: str
    line: int | None  # None if the finding concerns the whole series.

    def to_warning(self, series: PreparedSeries) -> ResultWarning:
        """Return the finding as a warning that names its location in `series`."""
        location_prefix = (
            "" if self.line is None else f"On {series.raw.location_noun} {self.line}: "
        )
        return ResultWarning(self.code, location_prefix + self.message)


def list_findings(series: PreparedSeries) -> list[Finding]:
    """Return the most severe findings of each kind about the rows of `series`."""
    return [*_list_gap_findings(series), *_list_stale_findings(series), *list_jump_findings(series)]


def list_jump_findings(series: PreparedSeries) -> list[Finding]:
    """Return the first bad prints and the first splits of `series`."""
    findings = []
    for rows in series.jumps:
        first_findings = [describe_jump(series, row) for row in rows[:MAX_LISTED_COUNT].tolist()]
        findings += _append_total(first_findings, rows.size)
    return findings


def describe_jump(series: PreparedSeries, row: int) -> Finding:
    """Return the finding for the bad print or the split at index `row` of `series.rows`."""
    rows = series.rows
    bad_prints = series.jumps.bad_prints
    nearby_rows = np.arange(
        max(row - NEIGHBOR_SEARCH_RADIUS, 0), min(row + NEIGHBOR_SEARCH_RADIUS, rows.row_count)
    )
    valid_rows = np.setdiff1d(nearby_rows, [*bad_prints, row])
    neighbor_row = valid_rows[np.abs(valid_rows - row).argmin()] if valid_rows.size else row - 1
    price = float(rows.prices[row])
    neighbor = float(rows.prices[neighbor_row])
    date_text = "" if rows.dates is None else f" on {format_iso_date(rows.dates[row])}"
    line = int(rows.lines[row])
    if row in bad_prints:
        message = (
            f"The price {price:.10g}{date_text}, next to {neighbor:.10g}, looks like a bad print."
        )
        return Finding(code=WarningCode.BAD_PRINT, message=message, line=line)
    ratio = f"{max(price / neighbor, neighbor / price):.0f}"
    split_terms = f"{ratio}:1" if abs(price) < abs(neighbor) else f"1:{ratio} reverse"
    message = (
        f"The price goes from {neighbor:.10g} to {price:.10g}{date_text}, like an unadjusted "
        f"{split_terms} split."
    )
    return Finding(code=WarningCode.SPLIT, message=message, line=line)


def reject_jumps(series: PreparedSeries, first_row: int = 0) -> None:
    """Raise at a suspect jump from `first_row` on, unless `--outliers` sets its treatment."""
    if series.settings.outliers or not any(map(len, series.jumps)):
        return
    bad_prints, splits = series.jumps
    rows = np.union1d(bad_prints[bad_prints >= first_row], splits[splits > first_row])
    if not rows.size:
        return
    raw = series.raw
    lines = series.rows.lines[rows]
    message = describe_jump(series, int(rows[0])).message
    if lines.size > 1:
        message += f" There are more: {raw.format_lines(lines[1:])}."
    raise MixfitError(
        f"{raw.label}, {raw.format_lines(lines[0])}: {message} Pass `--outliers keep` if the move "
        "is real, `--outliers drop` to exclude it, or `--since` to start after it.",
        parameter="outliers",
        line_numbers=lines,
    )


def reject_jumps_in_changes(series: PreparedSeries) -> None:
    """Raise if `series` holds changes with a suspect jump, which would dominate their variance."""
    if series.transform.is_change:
        reject_jumps(series)


def reject_changes_as_prices(series: PreparedSeries) -> None:
    """Raise if the column of `series` already holds changes, and would be differenced twice."""
    column = series.rows.prices[-MAX_INDEPENDENCE_SAMPLE_SIZE:]
    if series.settings.holds or column.size < MIN_INDEPENDENCE_SAMPLE_SIZE:
        return
    if not MIN_SIGN_FRACTION < np.mean(column < 0) < 1 - MIN_SIGN_FRACTION:
        return
    # Adjacent independent values are as far apart as distant ones.
    adjacent_distance, *distant_distances = (
        np.abs(column[lag:] - column[:-lag]).mean() for lag in (1, *DISTANT_LAGS)
    )
    if adjacent_distance > MIN_INDEPENDENT_DISTANCE_RATIO * np.mean(distant_distances):
        raise MixfitError(
            f"{series.raw.label}: {series.column.label!r} varies around zero with no serial "
            "dependence, so it seems to hold changes already. Pass `--holds pnl` or "
            "`--holds returns` instead of `--transform`, or `--holds prices` if it is a level.",
            parameter="holds",
        )


def reject_stale_end(series: PreparedSeries) -> None:
    """Raise if a frozen price or a long gap hides the current volatility of `series`."""
    dates = series.rows.dates
    if dates is None or series.settings.gaps == "keep":
        return
    raw = series.raw
    is_observed_price = series.has_prices and series.is_imputed is None
    if is_observed_price and (frozen_count := count_frozen_end_rows(series.rows.prices)):
        last_change = format_iso_date(dates[-1 - frozen_count])
        raise MixfitError(
            f"{raw.label} is stale: its price has not moved since {last_change}. Download it "
            f"again, pass `--until {last_change}`, or `--gaps keep` if the price is really fixed.",
            parameter="until",
            line_numbers=[series.rows.lines[-frozen_count]],
        )
    steps = np.diff(to_microseconds(dates[-1 - MIN_ROW_COUNT_AFTER_GAP :]))
    max_step = max(
        MIN_DISRUPTIVE_GAP_DAYS * DAY, MIN_DISRUPTIVE_GAP_INTERVALS * infer_sampling_interval(dates)
    )
    if (long_steps := np.flatnonzero(steps > max_step)).size:
        later_count = steps.size - int(long_steps[-1])
        line = series.rows.lines[-later_count]
        gap_start = format_iso_date(dates[-later_count - 1])
        raise MixfitError(
            f"{raw.label}, {raw.format_lines(line)}: there are no rows between {gap_start} and "
            f"{format_iso_date(dates[-later_count])}, and only {later_count} since; a forecast "
            f"needs more than {MIN_ROW_COUNT_AFTER_GAP}. Download the missing rows, pass "
            f"`--until {gap_start}` to forecast from before the gap, or `--gaps keep` to count it "
            "as one row.",
            parameter="gaps",
            line_numbers=[line],
        )


def _select_largest(sizes: IntArray) -> IntArray:
    """Return the indices of the largest few `sizes`, in ascending order of index."""
    return np.sort(np.argsort(-sizes, kind="stable")[:MAX_LISTED_COUNT])


def _append_total(findings: list[Finding], total_count: int) -> list[Finding]:
    """State `total_count` in the last of `findings`, if they are not all of their kind."""
    if total_count <= len(findings):
        return findings
    *earlier, last = findings
    return [*earlier, last._replace(message=f"{last.message} There are {total_count:,} in total.")]


def _list_gap_findings(series: PreparedSeries) -> list[Finding]:
    if (dates := series.rows.dates) is None:
        return []
    gaps = find_gaps(dates)
    findings = [
        Finding(
            code=WarningCode.DATE_GAP,
            message=(
                f"There are no rows between {format_iso_date(dates[row - 1])} and "
                f"{format_iso_date(dates[row])}."
            ),
            line=int(series.rows.lines[row]),
        )
        for row in gaps[_select_largest((dates[gaps] - dates[gaps - 1]).view(np.int64))]
    ]
    return _append_total(findings, gaps.size)


def _list_stale_findings(series: PreparedSeries) -> list[Finding]:
    if not series.has_prices:
        return []
    runs = find_stale_runs(series.rows.prices)
    longest = _select_largest(runs.lengths)
    findings = [
        Finding(
            code=WarningCode.STALE_PRICE,
            message=f"The price stays at {series.rows.prices[start]:.10g} for {length:,} rows.",
            line=int(series.rows.lines[start]),
        )
        for start, length in zip(runs.start_indices[longest], runs.lengths[longest], strict=True)
    ]
    findings = _append_total(findings, runs.lengths.size)
    if runs.repeat_fraction >= MIN_ZERO_RETURN_FRACTION:
        message = (
            f"{runs.repeat_fraction:.1%} of the returns are exactly zero: thin trading, or coarse "
            "rounding."
        )
        findings.append(Finding(code=WarningCode.ZERO_RETURNS, message=message, line=None))
    return findings
