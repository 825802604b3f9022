"""Sort the lines of a series by time, and resolve repeated times."""

import numpy as np

from mixfit.arrays import BoolArray, DateArray, FloatArray, IntArray, select_rows
from mixfit.data.calendar import DAY, HOUR, SECOND, compute_weekdays
from mixfit.errors import ResultWarning, WarningCode
from mixfit.readers.cells.dates import NO_OFFSET
from mixfit.readers.rows.scan import TableScan
from mixfit.readers.rows.stacked import check_repeated_times, make_repeated_date_error

_SWAP_SAMPLE_ROWS = 100_000
_MIN_SWAP_IMPROVEMENT = 4  # the factor by which swapping reduces the steps out of order
_MAX_OVERLAP_BACKWARD_FRACTION = 0.1  # of intraday rows; above it the file is unsorted
_MAX_CONFLICT_FRACTION = 0.1
_MAX_NEIGHBOR_RANK_DISTANCE = 3
_SATURDAY = 5
_MIN_DST_INTERVAL = 200 * DAY


def sort_lines(
    scan: TableScan, lines: IntArray, prices: FloatArray
) -> tuple[IntArray, list[ResultWarning]]:
    """Return `lines` oldest first, without rows that overlapping downloads duplicate.

    `prices` is indexed by line.
    """
    dates = scan.table.dates
    if dates is None or lines.size < 2:
        return lines, []
    times = _compute_sort_keys(scan, dates, lines)
    if (times[1:] > times[:-1]).all():
        return lines, []
    backward_count, forward_count = _count_steps(times)
    if backward_count > forward_count:
        lines = lines[::-1]
        times = times[::-1]
    backward_indices = np.flatnonzero(times[1:] < times[:-1]) + 1
    order = None
    if backward_indices.size and not _is_daylight_saving_end(times, backward_indices):
        _check_swapped_day_and_month(scan, dates[lines[:_SWAP_SAMPLE_ROWS]], lines)
        order = np.argsort(times, kind="stable")
        lines = lines[order]
        times = times[order]
    is_repeated = times[1:] == times[:-1]
    if not is_repeated.any():
        return lines, []

    check_repeated_times(scan, lines, prices, is_repeated)
    is_daily = not (select_rows(dates, lines).view(np.int64) % DAY).any()
    is_nearly_sorted = backward_indices.size / lines.size < _MAX_OVERLAP_BACKWARD_FRACTION
    warnings = []
    if order is not None and (is_daily or is_nearly_sorted):
        indices = _find_duplicates(scan, lines, prices, order, is_repeated, is_daily=is_daily)
        if indices.size:
            # Of each pair, drop the row that comes first in the file.
            dropped_indices = np.where(lines[indices] > lines[indices - 1], indices - 1, indices)
            message = (
                f"Rows dropped because the file has them again further on: {indices.size:,}, "
                f"such as {scan.locator.format_line(lines[dropped_indices[0]])}."
            )
            warnings.append(ResultWarning(WarningCode.DUPLICATE_ROWS, message))
            lines = np.delete(lines, dropped_indices)
            is_repeated = np.delete(is_repeated, indices - 1)
    if is_daily and is_repeated.any():
        message = (
            f"Rows that share a date with the row before: {np.count_nonzero(is_repeated):,}, "
            f"such as {scan.locator.format_line(lines[np.argmax(is_repeated) + 1])}. "
            "All were kept; if they are different series, pass `--where`."
        )
        warnings.append(ResultWarning(WarningCode.REPEATED_DATES, message))
    return lines, warnings


def _compute_sort_keys(scan: TableScan, dates: DateArray, lines: IntArray) -> IntArray:
    """Return the times of `lines` in microseconds, converted to UTC if their offsets vary."""
    times = select_rows(dates, lines).view(np.int64)
    if scan.table.utc_offsets is None:
        return times
    utc_offsets = select_rows(scan.table.utc_offsets, lines)
    if (utc_offsets == utc_offsets[0]).all():
        return times
    return times - np.where(utc_offsets == NO_OFFSET, 0, utc_offsets) * np.int64(SECOND)


def _find_duplicates(
    scan: TableScan,
    lines: IntArray,
    prices: FloatArray,
    order: IntArray,
    is_repeated: BoolArray,
    *,
    is_daily: bool,
) -> IntArray:
    """Return each index of the sorted `lines` whose row duplicates or revises the previous row.

    `order` is the permutation that sorted `lines`. Trades that share a time are adjacent in the
    file, so only rows that are not adjacent count.
    """
    indices = np.flatnonzero(is_repeated & (np.diff(order) > 1)) + 1
    is_equal = prices[lines[indices]] == prices[lines[indices - 1]]
    conflicts = indices[~is_equal]
    if conflicts.size > 1 and conflicts.size / lines.size > _MAX_CONFLICT_FRACTION:
        raise make_repeated_date_error(scan, lines, conflicts[0])
    if not is_daily:
        return np.compress(is_equal, indices)
    # A day has one close, so where two downloads overlap, the later one revises it.
    isolated_conflicts = conflicts[~_is_in_overlap(order, conflicts)]
    if isolated_conflicts.size:
        line = lines[isolated_conflicts[0]]
        other_line = lines[isolated_conflicts[0] - 1]
        raise scan.locator.make_error(
            f"this row has the date of {scan.locator.format_line(other_line)}, and another value. "
            "Correct it, check `--date-format`, or pass `--date-column none` to take the rows in "
            "file order.",
            lines=[line, other_line],
        )
    return indices


def _is_in_overlap(order: IntArray, indices: IntArray) -> BoolArray:
    """Return whether both rows of each pair at `indices` are next to a neighbor in time."""
    ranks = np.argsort(order)
    is_small_step = np.abs(np.diff(ranks)) <= _MAX_NEIGHBOR_RANK_DISTANCE
    is_in_sequence = np.append(is_small_step, False) | np.append(False, is_small_step)
    return np.asarray(is_in_sequence[order[indices]] & is_in_sequence[order[indices - 1]])


def _is_daylight_saving_end(times: IntArray, backward_indices: IntArray) -> bool:
    """Return whether each step back in `times` is at most an hour, on a weekend night, yearly."""
    reset_times = times[backward_indices]
    is_night = (reset_times + HOUR) % DAY < 5 * HOUR  # 23:00 to 04:00
    is_within_hour = times[backward_indices - 1] - reset_times <= HOUR
    is_weekend = compute_weekdays(reset_times) >= _SATURDAY
    is_yearly = (np.diff(reset_times) > _MIN_DST_INTERVAL).all()
    return bool(is_yearly and (is_night & is_weekend & is_within_hour).all())


def _check_swapped_day_and_month(scan: TableScan, dates: DateArray, lines: IntArray) -> None:
    """Raise if `dates` are sorted only after day and month are swapped wherever that is valid."""
    months = dates.astype("datetime64[M]")
    month_indices = months.view(np.int64) % 12
    day_indices, times_of_day = np.divmod((dates - months).view(np.int64), DAY)
    swapped_months = months + (day_indices - month_indices).view("timedelta64[M]")
    swapped_days = (month_indices * DAY + times_of_day).view("timedelta64[us]")
    swapped_dates = np.where(day_indices < 12, swapped_months + swapped_days, dates)
    disorder = min(_count_steps(dates.view(np.int64)))
    if min(_count_steps(swapped_dates.view(np.int64))) < disorder // _MIN_SWAP_IMPROVEMENT:
        raise scan.locator.make_error(
            "the rows are in date order only if day and month are swapped here, and wherever else "
            "the day is 12 or less. A spreadsheet does that to dates of another locale. Download "
            "the file again, or pass `--date-column none` for file order.",
            lines=[lines[np.argmax(swapped_dates != dates)]],
            parameter="date_column",
        )


def _count_steps(times: IntArray) -> tuple[int, int]:
    """Return the numbers of backward and of forward steps in `times`."""
    backward_count = int(np.count_nonzero(times[1:] < times[:-1]))
    forward_count = int(np.count_nonzero(times[1:] > times[:-1]))
    return backward_count, forward_count
