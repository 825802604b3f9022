"""Detect lines, in time order, that belong to several series.

Prices are halved before they are subtracted, so that differences cannot overflow.
"""

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray, select_rows
from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.readers.layout.head import InputColumn
from mixfit.readers.rows.block import CodeArray
from mixfit.readers.rows.scan import TableScan

_SAMPLE_ROWS = 10_000
_MIN_LABEL_CHANGES = 5
_MAX_LISTED_SERIES = 5
# A price change at a change of label is a jump above both of these.
_MIN_JUMP_TO_STEP_RATIO = 10
_MIN_RELATIVE_JUMP = 0.05
# A price change at a change of ticker is continuous below these.
_MAX_CONTINUOUS_RELATIVE_STEP = 0.1
_MAX_CONTINUOUS_STEP_RATIO = 2
_MIN_ROWS_PER_RENAME = 20
_MIN_INTERLEAVED_TIMES = 4
_MIN_EQUAL_GROUP_FRACTION = 0.9
_MIN_REPEATED_TIME_FRACTION = 0.2
_MAX_UNEXPLAINED_REPEAT_FRACTION = 0.05


def check_repeated_times(
    scan: TableScan, lines: IntArray, prices: FloatArray, is_repeated: BoolArray
) -> None:
    """Raise if `lines` repeat times because they interleave series.

    `is_repeated[i]` is whether `lines[i + 1]` has the time of `lines[i]`. `prices` is by line.
    """
    for column in scan.plan.tickers:
        if _is_unique_per_time(scan.table.labels[column.index].codes[lines], is_repeated):
            raise _make_stacked_error(scan, lines, column)
    if _is_interleaved(prices[lines[:_SAMPLE_ROWS]], is_repeated[:_SAMPLE_ROWS]):
        raise make_repeated_date_error(scan, lines, int(np.argmax(is_repeated)) + 1)


def check_label_jumps(
    scan: TableScan, lines: IntArray, prices: FloatArray, column: InputColumn
) -> None:
    """Raise if `prices` jump whenever the label in `column` changes, whatever its name is."""
    codes = select_rows(scan.table.labels[column.index].codes, lines)
    if np.count_nonzero(codes[1:] != codes[:-1]) < _MIN_LABEL_CHANGES:
        return
    codes = codes[:_SAMPLE_ROWS]
    if codes.size < 2 * len(set(codes.tolist())):
        return
    half_prices = prices[lines[:_SAMPLE_ROWS]] / 2
    steps_within, steps_across = _split_steps_by_label(half_prices, codes)
    threshold = max(
        _MIN_JUMP_TO_STEP_RATIO * np.median(steps_within),
        _MIN_RELATIVE_JUMP * np.median(np.abs(half_prices)),
    )
    if steps_across.size and half_prices.min() > 0 and np.median(steps_across) > threshold:
        raise _make_stacked_error(scan, lines, column)


def check_single_ticker(
    scan: TableScan, lines: IntArray, prices: FloatArray, column: InputColumn
) -> list[ResultWarning]:
    """Raise if `lines` have several tickers in `column`; warn if one ticker was only renamed."""
    all_codes, code_by_text = scan.table.labels[column.index]
    codes = select_rows(all_codes, lines)
    change_indices = np.flatnonzero(codes[1:] != codes[:-1]) + 1
    distinct_codes = set(codes[np.append(change_indices, 0)].tolist())
    if len(distinct_codes - {code_by_text.get("")}) < 2:
        return []
    previous_halves = prices[lines[change_indices - 1]] / 2
    steps = np.abs(prices[lines[change_indices]] / 2 - previous_halves)
    is_continuous = (steps < _MAX_CONTINUOUS_RELATIVE_STEP * np.abs(previous_halves)).all()
    max_renames = min(len(distinct_codes), lines.size / _MIN_ROWS_PER_RENAME)
    is_renamed = is_continuous and change_indices.size < max_renames
    if scan.table.dates is None or not (is_renamed or _is_row_id(scan, lines, prices, codes)):
        raise _make_stacked_error(scan, lines, column)
    location = scan.locator.format_line(lines[change_indices[0]])
    message = (
        f"{column.label!r} changes on {location}, but dates and prices are continuous, "
        "so it was read as one series. See `--where`."
    )
    return [ResultWarning(WarningCode.TICKER_CHANGES, message)]


def make_repeated_date_error(scan: TableScan, lines: IntArray, index: int) -> MixfitError:
    """Return the error for unlabeled series, where `lines[index]` repeats the previous date."""
    return scan.locator.make_error(
        f"the date of {scan.locator.format_line(lines[index - 1])} comes again with another "
        "value, as do many more, so the file holds several series. Choose one with "
        "`--where COLUMN=VALUE`, or save each as a separate file.",
        lines=[lines[index], lines[index - 1]],
        parameter="where",
    )


def _split_steps_by_label(values: FloatArray, codes: CodeArray) -> tuple[FloatArray, FloatArray]:
    """Return absolute steps of `values` within each label, and at each change of label."""
    order = np.argsort(codes, kind="stable")
    steps_within = np.abs(np.diff(values[order]))[np.diff(codes[order]) == 0]
    steps_across = np.abs(np.diff(values))[codes[1:] != codes[:-1]]
    return steps_within, steps_across


def _is_interleaved(prices: FloatArray, is_repeated: BoolArray) -> bool:
    """Return whether m rows share each time, and `prices` are closer at lag m than at lag 1."""
    group_sizes = np.diff(np.flatnonzero(~is_repeated), prepend=-1)
    if group_sizes.size < _MIN_INTERLEAVED_TIMES:
        return False
    lag = int(np.median(group_sizes))
    if lag < 2 or np.mean(group_sizes == lag) < _MIN_EQUAL_GROUP_FRACTION:
        return False
    half_prices = prices / 2
    lagged_step = np.median(np.abs(half_prices[lag:] - half_prices[:-lag]))
    return bool(lagged_step < np.median(np.abs(np.diff(half_prices))) / 2)


def _is_unique_per_time(codes: CodeArray, is_repeated: BoolArray) -> bool:
    """Return whether times repeat often, but rarely under one of `codes`."""
    repeat_count = np.count_nonzero(is_repeated)
    label_count = np.count_nonzero(np.bincount(codes))
    if not 2 <= label_count <= codes.size / 2:
        return False
    if repeat_count / codes.size < _MIN_REPEATED_TIME_FRACTION:
        return False
    time_indices = np.concatenate([[0], np.cumsum(~is_repeated)])
    pairs = np.sort(time_indices * (int(codes.max()) + 1) + codes)
    repeated_pair_count = np.count_nonzero(pairs[1:] == pairs[:-1])
    return bool(repeated_pair_count / repeat_count <= _MAX_UNEXPLAINED_REPEAT_FRACTION)


def _is_row_id(scan: TableScan, lines: IntArray, prices: FloatArray, codes: CodeArray) -> bool:
    """Return whether `codes` change often, while no date repeats and `prices` are continuous."""
    assert scan.table.dates is not None
    dates = scan.table.dates[lines[:_SAMPLE_ROWS]]
    half_prices = prices[lines[:_SAMPLE_ROWS]] / 2
    steps_within, steps_across = _split_steps_by_label(half_prices, codes[:_SAMPLE_ROWS])
    if steps_across.size < _MIN_LABEL_CHANGES or (dates[1:] == dates[:-1]).any():
        return False
    max_step = _MAX_CONTINUOUS_RELATIVE_STEP * np.median(np.abs(half_prices))
    if steps_within.size:
        max_step = min(max_step, _MAX_CONTINUOUS_STEP_RATIO * steps_within.mean())
    return bool(steps_across.mean() <= max_step)


def _make_stacked_error(scan: TableScan, lines: IntArray, column: InputColumn) -> MixfitError:
    codes, code_by_text = scan.table.labels[column.index]
    counts = np.bincount(codes[lines], minlength=len(code_by_text))
    names = [text for text, code in code_by_text.items() if counts[code]]
    listing = ", ".join(map(repr, names[:_MAX_LISTED_SERIES]))
    if len(names) > _MAX_LISTED_SERIES:
        listing += ", ..."
    condition = f"{column.key}={names[0]}"
    return scan.locator.make_error(
        f"column {column.label!r} holds {len(names):,} series ({listing}). Choose one with "
        f"`--where {condition!r}`, or take each in turn with `--by {column.key!r}`.",
        parameter="where",
    )
