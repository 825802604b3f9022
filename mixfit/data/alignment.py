"""Join keys for the rows of several series, and the selection of a panel's rows among them."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, IntArray
from mixfit.data.calendar import (
    DAY,
    HOUR,
    WEEK,
    compute_weekdays,
    find_long_gaps,
    infer_open_weekdays,
    to_microseconds,
)
from mixfit.data.frequency import MIN_MONTHLY_INTERVAL, CalendarDuration
from mixfit.data.series import PreparedSeries
from mixfit.data.time_zones import to_instants
from mixfit.errors import MixfitError, ResultWarning, WarningCode

# Which missing changes a join imputes: none, those after a series' last row, or all.
type ImputationScope = Literal["none", "end", "all"]

MAX_ROUTINE_ROW_LOSS = 10  # Rows by which start dates differ through holidays alone.
MIN_DENSE_FRACTION = 0.85  # Of the panel's trading days; no exchange has enough holidays for less.
MIN_WEEKLY_PATTERN_SPAN = 3 * WEEK
MIN_CORRELATION_Z_ADVANTAGE = 3.0


class RowKeys(NamedTuple):
    """The integers by which rows are matched."""

    by_series: list[IntArray]
    unit: int | None  # Microseconds per key: DAY or 1. None for line numbers and resampling bins.
    warnings: tuple[ResultWarning, ...] = ()

    @property
    def is_aligned(self) -> bool:
        first, *others = self.by_series
        return all(np.array_equal(keys, first) for keys in others)


def compute_row_keys(
    members: Sequence[PreparedSeries],
    names: Sequence[str],
    interval: int,
    bin_span: CalendarDuration | None,
) -> RowKeys:
    """Return trading dates for daily rows, instants for intraday rows, and else line numbers.

    `interval` is the largest sampling interval of `members`, in microseconds. `bin_span` is set if
    they were resampled separately.
    """
    all_dates = [member.rows.dates for member in members if member.rows.dates is not None]
    if len(all_dates) < len(members):
        return _compute_line_keys(members, names)
    if bin_span is None and interval >= MIN_MONTHLY_INTERVAL:
        bin_span = CalendarDuration(microseconds=0, months=1)
    if bin_span is not None and not 0 < bin_span.microseconds < DAY:
        return RowKeys([bin_span.compute_bins(dates) for dates in all_dates], unit=None)
    if bin_span is None and interval >= DAY - HOUR:
        return RowKeys([to_microseconds(dates) // DAY for dates in all_dates], unit=DAY)
    keys = _compute_instant_keys(members, names)
    if bin_span is None:
        return keys
    length = bin_span.microseconds
    return keys._replace(by_series=[instants // length * length for instants in keys.by_series])


def _compute_line_keys(members: Sequence[PreparedSeries], names: Sequence[str]) -> RowKeys:
    if len({member.raw.label for member in members}) > 1:
        index = [member.rows.dates is None for member in members].index(True)
        raise MixfitError(
            f"{names[index]} has no dates to be joined by. Pass `--date-column`.",
            parameter="date_column",
        )
    all_lines = [member.rows.lines for member in members]
    return RowKeys([lines if lines[0] <= lines[-1] else -lines for lines in all_lines], unit=None)


def _compute_instant_keys(members: Sequence[PreparedSeries], names: Sequence[str]) -> RowKeys:
    """Return UTC instants. A series without offsets is in UTC or in the first stated time zone."""
    keys = []
    for member in members:
        assert member.rows.dates is not None
        keys.append(to_instants(member.rows.dates, member.rows.utc_offsets))
    zoned_indices = [
        index
        for index, member in enumerate(members)
        if member.rows.utc_offsets is not None and member.rows.utc_offsets.any()
    ]
    if not zoned_indices:
        return RowKeys(keys, unit=1)
    reference_index = zoned_indices[0]
    reference = members[reference_index]
    assert reference.rows.dates is not None
    assert reference.rows.utc_offsets is not None
    warnings = []
    for index, member in enumerate(members):
        if member.rows.utc_offsets is not None:
            continue
        assert member.rows.dates is not None
        nearest = reference.rows.dates.searchsorted(member.rows.dates)
        offsets = reference.rows.utc_offsets.take(nearest, mode="clip")
        local_keys = to_instants(member.rows.dates, offsets)
        utc_z, local_z = (
            _compute_correlation_z(member, candidate, reference, keys[reference_index])
            for candidate in (keys[index], local_keys)
        )
        zone = "UTC"
        if utc_z < local_z + MIN_CORRELATION_Z_ADVANTAGE:
            zone = f"the time zone of {names[reference_index]}"
            keys[index] = local_keys
        message = (
            f"{names[index]} has no UTC offsets; its times were interpreted in {zone}. If that is "
            "wrong, export it with offsets."
        )
        warnings.append(ResultWarning(WarningCode.ASSUMED_TIME_ZONE, message))
    return RowKeys(keys, unit=1, warnings=tuple(warnings))


def _compute_correlation_z(
    first: PreparedSeries, first_keys: IntArray, second: PreparedSeries, second_keys: IntArray
) -> float:
    """Return the absolute z statistic of the correlation of two series' changes on equal keys."""
    _, first_rows, second_rows = np.intersect1d(first_keys, second_keys, return_indices=True)
    first_changes, second_changes = (
        np.diff(series.rows.prices[rows]) if series.has_prices else series.rows.prices[rows]
        for series, rows in ((first, first_rows), (second, second_rows))
    )
    if first_changes.shape != second_changes.shape:
        return 0.0
    products = first_changes * second_changes
    norm = np.linalg.norm(products)
    return float(abs(products.sum()) / norm) if norm else 0.0


def intersect_keys(all_keys: Sequence[IntArray]) -> IntArray:
    """Return the sorted keys that occur in each of `all_keys`."""
    return reduce(np.intersect1d, all_keys, np.unique(all_keys[0]))


def select_panel_keys(
    members: Sequence[PreparedSeries], keys: RowKeys, scope: ImputationScope
) -> IntArray:
    """Return the sorted keys of a panel's rows.

    A key is excluded if a series lacks it because its market is closed. Within `scope`, it is kept
    if the series is not yet listed, is halted, is sparse or is late.
    """
    shared_keys = intersect_keys(keys.by_series)
    if scope == "none" or (scope == "end" and not shared_keys.size):
        return shared_keys
    union = np.unique(np.concatenate(keys.by_series))
    presence = [np.isin(union, series_keys) for series_keys in keys.by_series]
    sparse_flags = [keys.unit == DAY and _is_sparse(union, is_present) for is_present in presence]
    is_selected = np.ones(union.size, bool)
    for member, series_keys, is_present, is_sparse in zip(
        members, keys.by_series, presence, sparse_flags, strict=True
    ):
        is_unavailable = _mask_unavailable_keys(member, series_keys, union)
        if is_sparse and not all(sparse_flags):
            is_unavailable[:] = True
        is_selected &= is_present | (is_unavailable & mask_open_keys(series_keys, union, keys.unit))
    is_selected[-1] = True  # The newest price counts even if the other markets are closed.
    panel_keys = union[is_selected]
    if scope == "end":
        return np.append(shared_keys, panel_keys[panel_keys > shared_keys[-1]])
    leading_count = panel_keys.searchsorted(max(map(np.min, keys.by_series)))
    return panel_keys[leading_count:] if leading_count <= MAX_ROUTINE_ROW_LOSS else panel_keys


def _is_sparse(days: IntArray, is_present: BoolArray) -> bool:
    """Return whether a daily series lacks more of `days` than holidays could explain."""
    present_days = days[is_present]
    is_open = infer_open_weekdays(present_days.view("datetime64[D]"))[compute_weekdays(days * DAY)]
    is_expected = is_open & (days >= present_days[0]) & (days <= present_days[-1])
    return bool(is_present[is_expected].mean() < MIN_DENSE_FRACTION)


def _mask_unavailable_keys(
    member: PreparedSeries, series_keys: IntArray, union: IntArray
) -> BoolArray:
    """Return which of `union` lie before, after or in a long gap of the rows of `member`."""
    is_unavailable = (union < series_keys.min()) | (union > series_keys.max())
    if member.rows.dates is not None and member.settings.gaps == "drop":
        for row in find_long_gaps(member.rows.dates).tolist():
            start, stop = union.searchsorted(series_keys[row - 1 : row + 1])
            is_unavailable[start + 1 : stop] = True
    return np.asarray(is_unavailable)


def mask_open_keys(series_keys: IntArray, union: IntArray, unit: int | None) -> BoolArray:
    """Return which of `union` fall in an hour of the week in which `series_keys` occur."""
    if unit is None or np.ptp(series_keys) * unit < MIN_WEEKLY_PATTERN_SPAN:
        return np.ones(union.size, bool)
    is_open = np.zeros(WEEK // HOUR, bool)
    is_open[series_keys * unit % WEEK // HOUR] = True
    return is_open[union * unit % WEEK // HOUR]


def find_last_rows(series_keys: IntArray, panel_keys: IntArray) -> IntArray:
    """Return the index of the last row at or before each of `panel_keys`, or else the first."""
    order = np.argsort(series_keys, kind="stable")
    positions = series_keys[order].searchsorted(panel_keys, side="right") - 1
    return order[np.maximum(positions, 0)]
