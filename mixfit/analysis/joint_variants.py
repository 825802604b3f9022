"""Variants of a joint forecast's data: with more series, with more rows, or at an earlier date."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixfit.analysis.joint_context import JointForecastContext, aggregate_panel_to_daily
from mixfit.data.imputation import MIN_OBSERVED_COUNT
from mixfit.data.panel import Panel
from mixfit.data.series import RawSeries
from mixfit.errors import MixfitError
from mixfit.forecasting.windows import MIN_WINDOW_SIZE
lazy from mixfit.data.currency_conversion import join_in_base_currency


def rejoin_panel(
    panel: Panel,
    added_series: Sequence[RawSeries],
    required_count: int | None,
    *,
    last: int | None,
) -> Panel:
    """Join the series of `panel` again, with `added_series`, keeping the `last` values or all."""
    held_series = [member.raw for member in panel.members]
    raw_series = [
        replace(raw, settings=replace(raw.settings, last=last))
        for raw in (*held_series, *added_series)
    ]
    return join_in_base_currency(
        raw_series, panel.conversion, required_count, imputation_scope="all"
    )


def extend_context(
    context: JointForecastContext, raw_series: Sequence[RawSeries]
) -> JointForecastContext:
    """Return the default forecaster of the series of `context` and of `raw_series`."""
    assert context.panel is not None
    last = context.provenance.settings.last
    panel = rejoin_panel(context.panel, raw_series, context.window, last=last)
    return context.replace_panel(aggregate_panel_to_daily(panel) if context.is_resampled else panel)


def truncate_context(
    context: JointForecastContext, row_count: int, last_date: str | None
) -> JointForecastContext:
    """Return the default forecaster of `context` as it was `row_count` rows ago, on `last_date`."""
    panel = context.panel
    assert panel is not None
    retained_count = len(panel.values) - row_count
    if retained_count < MIN_WINDOW_SIZE:
        raise MixfitError(f"Only {retained_count} values precede the last {row_count:,}.")
    sliced = panel.slice_values(0, retained_count)
    last = context.provenance.settings.last
    is_identical = last is None and sliced.provenance.last_date == last_date
    if is_identical or panel.dates is None or last_date is None or context.is_resampled:
        return context.replace_panel(sliced)
    # The slice lacks the rows that `--last` has since dropped, or a last row on which most markets
    # were closed, such as a Sunday.
    end = np.datetime64(last_date)
    members = []
    for member in panel.members:
        assert member.raw.rows.dates is not None
        rows = member.raw.rows.take_rows(member.raw.rows.dates <= end)
        members.append(replace(member, raw=replace(member.raw, rows=rows)))
    if min(member.raw.rows.row_count for member in members) <= MIN_OBSERVED_COUNT:
        return context.replace_panel(sliced)  # a new listing
    earlier = replace(panel, members=tuple(members))
    return context.replace_panel(rejoin_panel(earlier, (), context.window, last=last))
