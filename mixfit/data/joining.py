"""Construction of a panel. Prices are joined first, and only then transformed to changes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, DateArray, FloatArray, IntArray
from mixfit.data import join_checks
from mixfit.data.alignment import (
    ImputationScope,
    RowKeys,
    compute_row_keys,
    find_last_rows,
    select_panel_keys,
)
from mixfit.data.calendar import find_long_gaps, infer_sampling_interval
from mixfit.data.frequency import CalendarDuration
from mixfit.data.imputation import impute_values
from mixfit.data.panel import Panel
from mixfit.data.prepare import prepare_series
from mixfit.data.series import PreparedSeries, RawSeries
from mixfit.data.transforms import get_input_return_type
from mixfit.errors import MixfitError

MAX_INTERVAL_RATIO = 2.5  # Between the sampling intervals of series that are joined directly.
MIN_IMPUTED_RETURN = -0.95  # A linear prediction could otherwise lose more than everything.


class _RowSelection(NamedTuple):
    """The rows of one series that stand for the panel's rows. Each array has one entry per row."""

    indices: IntArray  # Where the series has no such row, its previous or else its first row.
    is_present: BoolArray
    dates: DateArray | None


def join_series(
    raw_series: Sequence[RawSeries],
    required_count: int | None = None,
    *,
    imputation_scope: ImputationScope = "none",
) -> Panel:
    """Prepare several series and align them on common rows.

    Parameters
    ----------
    raw_series : sequence of RawSeries
        The series, with the same transform and row options.
    required_count : int, optional
        The number of newest values that the analysis uses. Earlier rows cause no warnings.
    imputation_scope : {"none", "end", "all"}
        "none" keeps only the rows that every series has. "end" also imputes the changes of a series
        that ends early, and "all" those of one that starts late, is halted or is sparse.

    Returns
    -------
    Panel
        Dense values, with the imputed ones marked in `Panel.is_imputed`.
    """
    names = [raw.name or raw.column.label for raw in raw_series]
    join_checks.validate_join_inputs(raw_series, names)
    settings = raw_series[0].settings
    intervals = [
        0 if raw.rows.dates is None else infer_sampling_interval(raw.rows.dates)
        for raw in raw_series
    ]
    has_mixed_intervals = max(intervals) > MAX_INTERVAL_RATIO * min(intervals) > 0
    if has_mixed_intervals and not settings.resample:
        raise join_checks.build_interval_error(names, intervals)
    sources = [
        _prepare_source(raw, name, required_count, resample_first=has_mixed_intervals)
        for raw, name in zip(raw_series, names, strict=True)
    ]
    span = (
        CalendarDuration.from_text(settings.resample, "--resample") if settings.resample else None
    )
    keys = compute_row_keys(sources, names, max(intervals), span if has_mixed_intervals else None)
    scope = imputation_scope if sources[0].transform.is_change else "none"

    # Cash has the same price on every date, so its own dates do not restrict the panel.
    is_cash = np.array([scope == "all" and join_checks.is_constant(source) for source in sources])
    is_cash &= not is_cash.all()
    risky_indices = np.flatnonzero(~is_cash).tolist()
    risky_sources = [sources[index] for index in risky_indices]
    risky_names = [names[index] for index in risky_indices]
    join_checks.reject_stale_series(risky_sources, risky_names, max(intervals))
    warnings = list(keys.warnings)
    if keys.is_aligned:
        selections = [_select_all_rows(source) for source in sources]
    else:
        risky_keys = keys._replace(by_series=[keys.by_series[index] for index in risky_indices])
        panel_keys = select_panel_keys(risky_sources, risky_keys, scope)
        if settings.until and keys.unit == 1:
            # `--until` is a wall-clock time, so it ends series of different zones unevenly.
            panel_keys = panel_keys[panel_keys <= min(map(np.max, risky_keys.by_series))]
        warnings += join_checks.check_overlap(
            risky_sources, risky_names, risky_keys, panel_keys, required_count
        )
        selections = _select_rows(sources, keys, panel_keys)
    if span and not has_mixed_intervals:
        selections = _select_bar_ends(selections, span)

    is_imputed, positions = _classify_changes(sources, selections, is_cash, scope)
    members = [
        _build_member(source, raw, selection, positions)
        for source, raw, selection in zip(sources, raw_series, selections, strict=True)
    ]
    if is_imputed.any():
        join_checks.require_observed_values(names, is_imputed)
        members = _impute_members(members, is_imputed)
    panel = Panel(tuple(members))
    if settings.last is not None:
        panel = panel.slice_values(-settings.last)
    if scope != "none":
        used_panel = panel if required_count is None else panel.slice_values(-required_count)
        warnings += join_checks.list_imputation_warnings(used_panel, sources)
    return replace(panel, join_warnings=tuple(warnings))


def _prepare_source(
    raw: RawSeries, name: str, required_count: int | None, *, resample_first: bool
) -> PreparedSeries:
    """Prepare all rows of `raw`. `--last`, and usually `--resample`, apply after the join."""
    resample = raw.settings.resample
    settings = replace(raw.settings, last=None, resample=resample if resample_first else None)
    try:
        return prepare_series(
            replace(raw, settings=settings), required_count, for_bars=bool(resample)
        )
    except MixfitError as error:
        raise error.with_prefix(f"series {name}: ") from error


def _select_all_rows(source: PreparedSeries) -> _RowSelection:
    row_count = source.rows.row_count
    return _RowSelection(
        indices=np.arange(row_count), is_present=np.ones(row_count, bool), dates=source.rows.dates
    )


def _select_rows(
    sources: Sequence[PreparedSeries], keys: RowKeys, panel_keys: IntArray
) -> list[_RowSelection]:
    """Locate `panel_keys` in each of `sources`, and supply a date for each row that it lacks."""
    selections = []
    fallback_dates = np.full(panel_keys.size, np.datetime64("NaT", "us"))
    for source, series_keys in zip(sources, keys.by_series, strict=True):
        indices = find_last_rows(series_keys, panel_keys)
        key_distances = panel_keys - series_keys[indices]
        is_present = key_distances == 0
        dates = None if source.rows.dates is None else source.rows.dates[indices]
        if dates is not None:
            fallback_dates[is_present] = dates[is_present]
            dates = dates + (key_distances * (keys.unit or 0)).view("timedelta64[us]")
        selections.append(_RowSelection(indices=indices, is_present=is_present, dates=dates))
    for selection in selections:
        if keys.unit is None and selection.dates is not None:
            np.copyto(selection.dates, fallback_dates, where=~selection.is_present)
    return selections


def _select_bar_ends(
    selections: Sequence[_RowSelection], span: CalendarDuration
) -> list[_RowSelection]:
    """Keep the last row of each bar of length `span`."""
    if selections[0].dates is None:
        raise MixfitError("`--resample` needs dates. Pass `--date-column`.", parameter="resample")
    bins = span.compute_bins(selections[0].dates)
    is_bar_end = np.diff(bins, append=bins[-1] + 1) != 0
    return [
        _RowSelection(
            indices=selection.indices[is_bar_end],
            is_present=selection.is_present[is_bar_end],
            dates=None if selection.dates is None else selection.dates[is_bar_end],
        )
        for selection in selections
    ]


def _classify_changes(
    sources: Sequence[PreparedSeries],
    selections: Sequence[_RowSelection],
    is_cash: BoolArray,
    scope: ImputationScope,
) -> tuple[BoolArray, IntArray | None]:
    """Return the (values, series) mask of imputed values, and the panel rows that have a value.

    The rows are None if every row has a value, except a first row that only holds a base price.
    """
    lag = sources[0].transform.lag
    row_count = selections[0].indices.size
    is_missing = np.zeros((row_count, len(sources)), bool, order="F")
    has_value = np.arange(row_count) >= lag
    for index in np.flatnonzero(~is_cash).tolist():
        selection = selections[index]
        is_missing[:, index] = ~selection.is_present
        is_missing[1:, index] |= ~selection.is_present[:-1]
        if (valid_rows := sources[index].row_indices) is not None:
            valid_counts = np.diff(valid_rows.searchsorted(selection.indices, side="right"))
            spans_exclusion = valid_counts != np.diff(selection.indices)
            if scope == "all":
                is_missing[1:, index] |= spans_exclusion
            else:
                has_value[1:] &= ~spans_exclusion
    if not lag:
        return is_missing, None
    has_value &= ~is_missing[:, ~is_cash].all(axis=1)
    if selections[0].dates is not None and sources[0].settings.gaps == "drop":
        has_value[find_long_gaps(selections[0].dates)] = False
    if not has_value.any():
        raise MixfitError("The series share no two consecutive rows, so there is no change to fit.")
    positions = None if has_value[1:].all() else np.flatnonzero(has_value)
    return is_missing[has_value], positions


def _build_member(
    source: PreparedSeries, raw: RawSeries, selection: _RowSelection, positions: IntArray | None
) -> PreparedSeries:
    """Return `source` on the panel's rows, with placeholders for the values to be imputed."""
    settings = replace(raw.settings, transform=source.settings.transform)
    is_complete = selection.is_present.all()
    has_all_values = positions is None and source.row_indices is None
    if is_complete and has_all_values and selection.indices.size == source.rows.row_count:
        return replace(source, raw=raw, settings=settings)
    rows = replace(source.rows.take_rows(selection.indices), dates=selection.dates)
    if input_type := get_input_return_type(settings):
        # A change on a row that the panel skips belongs to the panel's next row.
        totals = np.cumsum(input_type.to_additive(source.rows.prices))[selection.indices]
        changes = np.diff(totals, prepend=totals[0] - input_type.to_additive(rows.prices[0]))
        rows = replace(rows, prices=input_type.from_additive(changes))
        values = input_type.to_values(rows.prices, source.transform)
    else:
        values = source.transform.compute_values(rows.prices)
    if settings.resample != source.settings.resample:
        rows = replace(rows, opens=None, highs=None, lows=None, volumes=None)
    if not is_complete:
        rows = replace(
            rows,
            opens=_mask_absent_rows(rows.opens, selection),
            highs=_mask_absent_rows(rows.highs, selection),
            lows=_mask_absent_rows(rows.lows, selection),
            volumes=_mask_absent_rows(rows.volumes, selection),
        )
    if positions is not None:
        values = values[positions - 1]
    return replace(
        source, raw=raw, settings=settings, rows=rows, values=values, row_indices=positions
    )


def _mask_absent_rows(column: FloatArray | None, selection: _RowSelection) -> FloatArray | None:
    return None if column is None else np.where(selection.is_present, column, np.nan)


def _impute_members(
    members: Sequence[PreparedSeries], is_imputed: BoolArray
) -> list[PreparedSeries]:
    values = np.column_stack([member.values for member in members])
    values[is_imputed] = np.nan
    values = impute_values(values)
    if members[0].transform.is_compounding:
        np.maximum(values, MIN_IMPUTED_RETURN, out=values, where=is_imputed)
    return [
        replace(member, values=values[:, index].copy(), is_imputed=is_imputed[:, index].copy())
        if is_imputed[:, index].any()
        else member
        for index, member in enumerate(members)
    ]
