"""The conditions under which `--update` may replace a stored model."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from mixfit.analysis.model import FittedModel, SavedModel
from mixfit.data.calendar import DAY, format_iso_date, to_microseconds
from mixfit.data.checks import describe_jump
from mixfit.data.jumps import find_jumps, select_confirmed_jumps
from mixfit.data.panel import Panel, PreparedData, get_members
from mixfit.data.series import PreparedSeries, Provenance
from mixfit.data.transforms import LEVEL
from mixfit.errors import MixfitError, StaleDataError

MIN_RETAINED_ROW_FRACTION = 0.75  # Of the rows behind the stored model.
MAX_SD_RATIO = 1.1  # A larger sd on the stored model's rows means that they have been revised.
TRUNCATION_CONTEXT_ROW_COUNT = 100
MAX_CALENDAR_DIFFERENCE = np.timedelta64(4, "D")  # Between two markets' last rows: a long weekend.
MAX_FUTURE_OFFSET = timedelta(days=2)  # Time zones and end-of-period dates explain this much.


class _SettingComparison(NamedTuple):
    label: str
    previous: object
    current: object


def find_model_mismatch(data: PreparedData, stored: SavedModel, method: str) -> str | None:
    """Return how running `method` on `data` differs from the run that gave `stored`, if it does."""
    names = data.names if isinstance(data, Panel) else ()
    comparisons = [_SettingComparison("method", previous=stored.method or method, current=method)]
    # A book may change entirely; other series may be added or dropped, but not all replaced.
    if not (set(stored.series_names) & set(names) or (names and stored.metadata.book)):
        comparisons.append(
            _SettingComparison(
                "list of series", previous=", ".join(stored.series_names), current=", ".join(names)
            )
        )
    if stored.has_transform:
        comparisons.append(
            _SettingComparison(
                "transform", previous=stored.provenance.transform.name, current=data.transform.name
            )
        )
    for series, previous in _pair_members(data, stored):
        comparisons += _compare_selections(series, previous)
    for label, previous_value, current_value in comparisons:
        if previous_value != current_value:
            return (
                f"the stored model's {label} is {previous_value!r}, and this run's is "
                f"{current_value!r}"
            )
    return None


def has_same_series(data: PreparedData, stored: SavedModel) -> bool:
    """Return whether `data` has the series of `stored`, in the same order."""
    return stored.series_names == (data.names if isinstance(data, Panel) else ())


def find_data_corruption(data: PreparedData, stored: SavedModel) -> str | None:
    """Return the evidence that `data` is a truncated or corrupted update of `stored`, if any."""
    # The dates and the value count of a joined series depend on the series that it is joined to.
    is_rejoined = isinstance(data, Panel) and set(data.names) != set(stored.series_names)
    for series, previous in _pair_members(data, stored):
        reason = (
            _detect_earlier_end(series, previous, is_rejoined=is_rejoined)
            or _detect_row_loss(series, previous, is_rejoined=is_rejoined)
            or _detect_truncated_price(series, previous)
            or _detect_new_jump(series, previous, is_fit=isinstance(stored, FittedModel))
        )
        if reason:
            return reason if isinstance(data, PreparedSeries) else f"in {series.name}, {reason}"
    return None


def check_age(data: PreparedData, max_age: timedelta) -> None:
    """Raise StaleDataError if the last row of any series of `data` is older than `max_age`."""
    for raw in (member.raw for member in get_members(data)):
        if raw.rows.dates is None:
            raise MixfitError(
                f"`--max-age` needs dates, and {raw.label} has none. Pass `--date-column`.",
                parameter="max_age",
            )
        last_date = format_iso_date(raw.rows.dates[-1])
        age = datetime.now() - datetime.fromisoformat(last_date)
        if -age > max(max_age, MAX_FUTURE_OFFSET):
            raise MixfitError(
                f"{raw.label}, {raw.format_lines(raw.rows.lines[-1])}: the date {last_date} is in "
                "the future, so `--max-age` cannot be checked. Correct the row.",
                parameter="max_age",
                line_numbers=raw.rows.lines[-1:],
            )
        if age > max_age:
            days = age / timedelta(days=1)
            age_text = f"{days:,.1f} days" if days >= 2 else f"{24 * days:.1f} hours"
            raise StaleDataError(
                f"{raw.label} is stale: its last row, of {last_date}, is {age_text} old. Nothing "
                "was replaced. Check the download, or raise `--max-age`.",
                parameter="max_age",
            )


def _pair_members(
    data: PreparedData, stored: SavedModel
) -> Iterator[tuple[PreparedSeries, Provenance]]:
    """Yield each series of `data` that `stored` also has, with its stored provenance."""
    if not isinstance(data, Panel):
        yield data, stored.provenance
        return
    members_by_name = dict(zip(stored.series_names, stored.provenance.members, strict=False))
    for name, member in zip(data.names, data.members, strict=True):
        if name in members_by_name:
            yield member, members_by_name[name]


def _compare_selections(
    series: PreparedSeries, previous: Provenance
) -> Iterator[_SettingComparison]:
    """Yield the options that select the values of `series` and may differ from `previous`."""
    old = previous.settings
    new = series.settings
    if not (previous.column and old.column and new.column):
        return
    if old.column.casefold() != new.column.casefold():
        yield _SettingComparison("column", previous=old.column, current=new.column)
    yield _SettingComparison("`--resample`", previous=old.resample, current=new.resample)
    if len(old.where) != len(new.where) or not all(map(series.raw.has_condition, old.where)):
        yield _SettingComparison("`--where`", previous=old.where, current=new.where)
    if previous.column.key != old.column and series.column.key == new.column:
        # The stored model used the adjusted close, which is now unusable.
        yield _SettingComparison("column", previous=previous.column.key, current=new.column)


def _detect_earlier_end(
    series: PreparedSeries, previous: Provenance, *, is_rejoined: bool
) -> str | None:
    if not previous.last_date:
        return None
    prefix = f"the last date of {series.raw.label} went backwards, from {previous.last_date} to"
    if series.raw.rows.dates is None or series.rows.dates is None:
        return f"{prefix} none"
    # Preparation can drop the last raw row, or move it to a later trading date.
    current_end = max(series.raw.rows.dates[-1], series.rows.dates[-1])
    previous_end = np.datetime64(previous.last_date)
    if not (to_microseconds(series.rows.dates[-3:]) % DAY).any():
        previous_end = previous_end.astype("datetime64[D]")  # It may have been an intraday quote.
    if is_rejoined and series.raw.usable_row_count >= (previous.usable_rows or 0):
        previous_end -= MAX_CALENDAR_DIFFERENCE
    return f"{prefix} {format_iso_date(current_end)}" if current_end < previous_end else None


def _detect_row_loss(
    series: PreparedSeries, previous: Provenance, *, is_rejoined: bool
) -> str | None:
    raw = series.raw
    previous_count = previous.usable_rows or 0
    if raw.usable_row_count < MIN_RETAINED_ROW_FRACTION * previous_count:
        return (
            f"{raw.label} has shrunk from {previous_count:,} usable rows to "
            f"{raw.usable_row_count:,}"
        )
    old = previous.settings
    new = series.settings
    has_same_range = (old.last, old.since, old.until) == (new.last, new.since, new.until)
    has_fewer_values = series.values.size < MIN_RETAINED_ROW_FRACTION * (previous.n or 0)
    if has_same_range and has_fewer_values and not (series.excluded_count or is_rejoined):
        return f"the values have shrunk from {previous.n:,} to {series.values.size:,}"
    return None


def _detect_truncated_price(series: PreparedSeries, previous: Provenance) -> str | None:
    """Check the last price regardless of `--outliers`, which concerns the market, not the file."""
    rows = series.raw.rows.take_rows(slice(-TRUNCATION_CONTEXT_ROW_COUNT, None))
    if not series.has_prices or rows.prices[-1] == previous.last_price:
        return None
    if rows.row_count - 1 not in find_jumps(rows.prices, LEVEL).bad_prints:
        return None
    location = series.raw.format_lines(rows.lines[-1])
    return f"the last price, {rows.prices[-1]:.10g} on {location}, looks cut off or misprinted"


def _detect_new_jump(series: PreparedSeries, previous: Provenance, *, is_fit: bool) -> str | None:
    """Describe a confirmed jump that is new since `previous`, or any one in a fit of changes."""
    if series.settings.outliers or not any(map(len, series.jumps)):
        return None
    rows = series.rows
    jump_rows = select_confirmed_jumps(rows.prices, series.jumps)
    if not (is_fit and series.transform.is_change):
        known_prices = rows.prices[: _count_unchanged_rows(series, previous)]
        known_jumps = find_jumps(known_prices, series.transform)
        jump_rows = np.setdiff1d(jump_rows, select_confirmed_jumps(known_prices, known_jumps))
    if not jump_rows.size:
        return None
    row = int(jump_rows[0])
    return (
        f"{series.raw.label}, {series.raw.format_lines(rows.lines[row])}: "
        f"{describe_jump(series, row).message} To let every update proceed, pass "
        "`--outliers drop` or `--outliers keep`"
    )


def _count_unchanged_rows(series: PreparedSeries, previous: Provenance) -> int:
    """Return how many leading rows of `series` the stored model used; 0 if they were revised."""
    rows = series.rows
    if rows.dates is not None and previous.last_date:
        count = int(rows.dates.searchsorted(np.datetime64(previous.last_date), side="right"))
    else:
        count = rows.row_count - max(series.raw.total_row_count - (previous.rows or 0), 0)
    values = series.values[: np.count_nonzero(series.value_rows < count)]
    if series.is_imputed is not None and previous.n:
        values = values[-previous.n :]  # A series with a longer history may have been added.
    if previous.sd is None or not values.size or values.std() > MAX_SD_RATIO * previous.sd:
        return 0
    return count
