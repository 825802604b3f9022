"""The errors and warnings of a join."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mixfit.arrays import BoolArray, DateArray, IntArray
from mixfit.data.alignment import MAX_ROUTINE_ROW_LOSS, RowKeys, mask_open_keys
from mixfit.data.calendar import (
    DAY,
    HOUR,
    WEEK,
    format_iso_date,
)
from mixfit.data.frequency import MEAN_MONTH, predict_future_dates
from mixfit.data.imputation import MIN_OBSERVED_COUNT
from mixfit.data.panel import Panel
from mixfit.data.series import PreparedSeries, RawSeries
from mixfit.data.stale_prices import count_frozen_end_rows
from mixfit.data.transforms import resolve_transform
from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.limits import MAX_PANEL_SERIES

MIN_SHARED_ROW_COUNT = 30  # Applies only if the join loses half of the rows or more.
MAX_ROUTINE_LOST_FRACTION = 0.05  # Of the longest history, through a later start.
MIN_ROUTINE_RETAINED_FRACTION = 0.85  # Of the overlap; holidays of several exchanges cost less.
MAX_STALE_INTERVAL_COUNT = 3
MAX_STALE_DURATION = 7 * DAY
CASH_PRICES = (1.0, 100.0)
MAX_LISTED_SERIES = 5


def validate_join_inputs(raw_series: Sequence[RawSeries], names: Sequence[str]) -> None:
    """Require distinct `names`, one transform, and no weights."""
    if len(names) > MAX_PANEL_SERIES:
        raise MixfitError(f"At most {MAX_PANEL_SERIES:,} series can be joined, not {len(names):,}.")
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise MixfitError(
            f"Two series are both called {duplicates[0]!r}. Give each once, under a distinct name."
        )
    settings = raw_series[0].settings
    expected = resolve_transform(settings)
    for raw, name in zip(raw_series, names, strict=True):
        if (actual := resolve_transform(raw.settings)) != expected:
            raise MixfitError(
                f"{name} ({actual.name}) and {names[0]} ({expected.name}) are of different kinds. "
                "Pass one `--transform` and one `--holds` for all.",
                parameter="transform",
            )
    if settings.weights:
        raise MixfitError(
            f"Invalid `--weights {settings.weights!r}`: joined series have no common column of "
            "weights. Omit the option.",
            parameter="weights",
        )


def build_interval_error(names: Sequence[str], intervals: Sequence[int]) -> MixfitError:
    """Return the error for series whose sampling `intervals`, in microseconds, are incompatible."""
    longest = _format_interval(max(intervals))
    return MixfitError(
        f"The rows of {names[intervals.index(max(intervals))]} are {longest} apart, and those of "
        f"{names[intervals.index(min(intervals))]} {_format_interval(min(intervals))}. Pass "
        f"`--resample {longest}`, or download them at one interval.",
        parameter="resample",
    )


def _format_interval(interval: int) -> str:
    if interval >= 4 * WEEK:
        return f"{round(interval / MEAN_MONTH)}mo"
    for length, unit in ((WEEK, "w"), (DAY, "d"), (HOUR, "h")):
        if interval >= length:
            return f"{interval // length}{unit}"
    return f"{max(1, interval * 60 // HOUR)}min"


def reject_stale_series(
    members: Sequence[PreparedSeries], names: Sequence[str], interval: int
) -> None:
    """Raise if one of `members` ends long before the others, or its price has stopped changing."""
    all_dates = [member.rows.dates for member in members if member.rows.dates is not None]
    if len(all_dates) < len(members):
        return
    last_dates = [dates[-1] for dates in all_dates]
    latest_index = int(np.argmax(last_dates))
    latest_date = last_dates[latest_index]
    max_staleness = max(MAX_STALE_INTERVAL_COUNT * interval, MAX_STALE_DURATION)
    for member, name, dates in zip(members, names, all_dates, strict=True):
        if latest_date - dates[-1] > np.timedelta64(max_staleness, "us"):
            last_valid = format_iso_date(dates[-1])
            cause = (
                f"it ends on {last_valid}, and {names[latest_index]} on "
                f"{format_iso_date(latest_date)}"
            )
        elif frozen_count := count_frozen_end_rows(member.rows.prices):
            last_valid = format_iso_date(dates[-1 - frozen_count])
            cause = f"its price has not moved since {last_valid}"
        else:
            continue
        raise MixfitError(
            f"{name} is stale: {cause}. Download it again, omit it, or pass "
            f"`--until {last_valid}`.",
            parameter="until",
        )


def check_overlap(
    members: Sequence[PreparedSeries],
    names: Sequence[str],
    row_keys: RowKeys,
    panel_keys: IntArray,
    required_count: int | None,
) -> list[ResultWarning]:
    """Raise if `panel_keys` are too few, and warn if the join lost more than holidays explain.

    Lost history is irrelevant if the panel still has `required_count` values.
    """
    all_keys = row_keys.by_series
    first_keys = [keys.min() for keys in all_keys]
    last_keys = [keys.max() for keys in all_keys]
    max_row_count = max(keys.size for keys in all_keys)
    overlap_counts = np.array(
        [
            np.count_nonzero((keys >= max(first_keys)) & (keys <= min(last_keys)))
            for keys in all_keys
        ]
    )
    is_too_short = panel_keys.size < min(MIN_SHARED_ROW_COUNT, max_row_count / 2)
    causes = []
    if is_too_short or required_count is None or panel_keys.size <= required_count:
        lost_count = _count_keys_before(all_keys, panel_keys[:1])
        is_routine = lost_count <= max(
            MAX_ROUTINE_ROW_LOSS, MAX_ROUTINE_LOST_FRACTION * max_row_count
        )
        if max(first_keys) > min(first_keys) and (is_too_short or not is_routine):
            index = int(np.argmax(first_keys))
            causes.append(f"{names[index]} starts last{_format_date(members[index], 0)}")
    index = int(np.argmin(last_keys))
    later_keys = np.concatenate(
        [series_keys[series_keys > last_keys[index]] for series_keys in all_keys]
    )
    is_late = mask_open_keys(all_keys[index], later_keys, row_keys.unit).any()
    if is_late and (is_too_short or panel_keys[-1] < max(last_keys)):
        causes.append(f"{names[index]} ends first{_format_date(members[index], -1)}")
    shared_count = np.count_nonzero(
        (panel_keys >= max(first_keys)) & (panel_keys <= min(last_keys))
    )
    if shared_count < MIN_ROUTINE_RETAINED_FRACTION * overlap_counts.min():
        causes.append("their timestamps often differ")
    elif shared_count < overlap_counts.max() / 2 or (is_too_short and not causes):
        causes.append(f"{names[int(overlap_counts.argmin())]} has the fewest rows in that period")
    message = (
        f"The series share {panel_keys.size:,} prices, of up to {max_row_count:,}: "
        f"{'; '.join(causes)}."
    )
    if is_too_short:
        raise MixfitError(
            f"{message} That is too little overlap. Omit that series, or use a longer history."
        )
    return [ResultWarning(WarningCode.JOINED_ROWS, message)] if causes else []


def _count_keys_before(all_keys: Sequence[IntArray], limits: IntArray) -> int:
    """Return the largest count, over `all_keys`, of keys below the one or no key in `limits`."""
    return max(int(np.count_nonzero(keys[:, None] < limits)) for keys in all_keys)


def _format_date(member: PreparedSeries, row: int) -> str:
    return "" if member.rows.dates is None else f", on {format_iso_date(member.rows.dates[row])}"


def require_observed_values(names: Sequence[str], is_imputed: BoolArray) -> None:
    """Raise if a column of the (rows, series) mask `is_imputed` leaves too few observations."""
    observed_counts = np.count_nonzero(~is_imputed, axis=0)
    is_too_short = is_imputed.any(axis=0) & (observed_counts < MIN_OBSERVED_COUNT)
    if is_too_short.any():
        index = int(is_too_short.argmax())
        raise MixfitError(
            f"{names[index]} has {observed_counts[index]} changes on the dates of the other "
            f"series: too little overlap to estimate its risk, which needs {MIN_OBSERVED_COUNT}. "
            "Omit that series, or use a longer history."
        )


def list_imputation_warnings(
    panel: Panel, members: Sequence[PreparedSeries]
) -> list[ResultWarning]:
    """Name the series with imputed or constant values. `members` are the series before the join."""
    late_series = []
    incomplete_series = []
    constant_series = []
    for index, (name, member) in enumerate(zip(panel.names, members, strict=True)):
        is_imputed = panel.is_imputed[:, index]
        dates = member.rows.dates
        if is_imputed[-1] and dates is not None and _is_late(dates, panel.members[index]):
            late_series.append(f"{name} (ends on {format_iso_date(dates[-1])})")
        if (imputed_count := np.count_nonzero(is_imputed)) > MAX_ROUTINE_ROW_LOSS:
            incomplete_series.append(f"{name} ({imputed_count:,} of {is_imputed.size:,})")
        if is_constant(member) and member.rows.prices[-1] not in CASH_PRICES:
            constant_series.append(name)
    method = "by regression on the other series, with residual risk"
    groups = (
        (WarningCode.LATE_SERIES, f"The latest changes were imputed {method}", late_series),
        (WarningCode.IMPUTED_HISTORY, f"Missing changes were imputed {method}", incomplete_series),
        (
            WarningCode.CONSTANT_SERIES,
            "A constant price was treated as cash, with no risk",
            constant_series,
        ),
    )
    return [
        ResultWarning(code, f"{text}: {_format_list(items)}.")
        for code, text, items in groups
        if items
    ]


def _is_late(dates: DateArray, joined: PreparedSeries) -> bool:
    """Return whether `dates` end before those of `joined`, other than for a weekend or holiday."""
    joined_dates = joined.rows.dates
    if joined_dates is None or dates[-1] >= joined_dates[-1]:
        return False
    next_dates = predict_future_dates(dates, 1)
    return next_dates is None or bool(next_dates[0] <= joined_dates[-1])


def is_constant(series: PreparedSeries) -> bool:
    """Return whether `series` holds changes of a price that never changes."""
    return bool(series.transform.lag) and not series.values.any()


def _format_list(items: Sequence[str]) -> str:
    text = ", ".join(items[:MAX_LISTED_SERIES])
    if len(items) > MAX_LISTED_SERIES:
        text += f" and {len(items) - MAX_LISTED_SERIES:,} more"
    return text
