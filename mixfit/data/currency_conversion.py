"""Conversion of a panel's prices and returns to a base currency.

Series are prepared and joined in their own currencies, in which splits, holidays and stale prices
can be recognized. Each row then takes the latest exchange rate, so none is lost to its holidays.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.data.alignment import MAX_ROUTINE_ROW_LOSS, ImputationScope
from mixfit.data.calendar import (
    DAY,
    HOUR,
    format_iso_date,
    infer_sampling_interval,
    to_microseconds,
)
from mixfit.data.currencies import CurrencyConversion, RateLeg
from mixfit.data.join_checks import MAX_STALE_DURATION, MAX_STALE_INTERVAL_COUNT
from mixfit.data.joining import MAX_INTERVAL_RATIO, join_series
from mixfit.data.panel import Panel
from mixfit.data.series import PreparedSeries, PriceColumns, RawSeries
from mixfit.data.time_zones import to_instants
from mixfit.errors import MixfitError, ResultWarning, WarningCode


def join_in_base_currency(
    raw_series: Sequence[RawSeries],
    conversion: CurrencyConversion | None,
    required_count: int | None = None,
    *,
    imputation_scope: ImputationScope = "all",
) -> Panel:
    """Join `raw_series` as `join_series` does, and convert them.

    Parameters
    ----------
    raw_series : sequence of RawSeries
        Series in their own currencies. Those named after a currency of `conversion` are rebuilt.
    conversion : CurrencyConversion or None
    required_count : int, optional
    imputation_scope : {"none", "end", "all"}
        As for `join_series`.

    Returns
    -------
    Panel
        The converted series, followed by the value of each of `conversion.listed_currencies`. It
        starts no earlier than the exchange rates.
    """
    if conversion is None:
        return join_series(raw_series, required_count, imputation_scope=imputation_scope)
    assets = [raw for raw in raw_series if raw.name not in conversion.legs]
    # Foreign cash alone has the calendar of its exchange rate.
    calendar_series = assets or [next(iter(conversion.legs.values()))[0].raw]
    panel = join_series(calendar_series, required_count, imputation_scope=imputation_scope)
    first = panel.members[0]
    if not (first.has_prices and first.transform.is_relative):
        raise MixfitError(
            "`--base-currency` converts the returns of prices. Omit `--holds` and `--transform`.",
            parameter="base_currency",
        )
    legs = [leg for chain in conversion.legs.values() for leg in chain]
    panel = _trim_to_rates(panel, legs, required_count)
    first = panel.members[0]
    rates = {code: compute_rates(chain, first.rows) for code, chain in conversion.legs.items()}
    members = []
    for name, member in zip(panel.names, panel.members[: len(assets)], strict=False):
        currency = conversion.series_currencies.get(name)
        members.append(member if currency is None else _convert_member(member, rates[currency]))
    members += [
        _build_currency_member(code, conversion.legs[code][0].raw, rates[code], first)
        for code in conversion.listed_currencies
    ]
    return replace(panel, members=tuple(members), conversion=conversion)


def compute_rates(legs: Sequence[RateLeg], rows: PriceColumns) -> FloatArray:
    """Return the product of the latest quotes of `legs` on each of `rows`."""
    rates = np.ones(rows.row_count)
    for leg in legs:
        quotes = leg.raw.rows.prices[np.maximum(_find_rate_rows(leg.raw, rows), 0)]
        if not (quotes > 0).all():
            raise MixfitError(
                f"The exchange rate {leg.raw.name} has a value of {quotes.min():g}: expected "
                "positive numbers. Correct it."
            )
        rates *= quotes**leg.exponent
    return rates


def _find_rate_rows(rate: RawSeries, rows: PriceColumns) -> IntArray:
    """Return the index of the latest quote of `rate` on each of `rows`, or -1 before the first."""
    rate_dates = rate.rows.dates
    if rate_dates is None or rows.dates is None:
        raise MixfitError(
            f"The exchange rate {rate.name} is matched to the prices by date, and one of them has "
            "no dates. Pass `--date-column`.",
            parameter="date_column",
        )
    interval = infer_sampling_interval(rows.dates)
    if infer_sampling_interval(rate_dates) > MAX_INTERVAL_RATIO * interval:
        raise MixfitError(
            f"The exchange rate {rate.name} is quoted less often than the prices. Download it at "
            "their interval, or pass `--resample`.",
            parameter="resample",
        )
    if interval >= DAY - HOUR:
        keys = to_microseconds(rows.dates) // DAY
        rate_keys = to_microseconds(rate_dates) // DAY
    elif rows.utc_offsets is None or rate.rows.utc_offsets is None:
        keys = to_microseconds(rows.dates)
        rate_keys = to_microseconds(rate_dates)
    else:
        keys = to_instants(rows.dates, rows.utc_offsets)
        rate_keys = to_instants(rate_dates, rate.rows.utc_offsets)
    indices = rate_keys.searchsorted(keys, side="right") - 1
    max_age = np.timedelta64(max(MAX_STALE_INTERVAL_COUNT * interval, MAX_STALE_DURATION), "us")
    if rows.dates[-1] - rate_dates[max(indices[-1], 0)] > max_age or indices[-1] < 0:
        last_date = format_iso_date(rate_dates[max(indices[-1], 0)])
        raise MixfitError(
            f"The exchange rate {rate.name} has no quote near {format_iso_date(rows.dates[-1])}, "
            f"the last date of the prices: the nearest is on {last_date}. Download it again.",
            parameter="base_currency",
        )
    return indices


def _trim_to_rates(panel: Panel, legs: Sequence[RateLeg], required_count: int | None) -> Panel:
    """Remove the values of `panel` that precede the first quote of any of `legs`."""
    first = panel.members[0]
    missing_counts = [np.count_nonzero(_find_rate_rows(leg.raw, first.rows) < 0) for leg in legs]
    start = int(first.value_rows.searchsorted(max(missing_counts), side="right"))
    if not start:
        return panel
    name = legs[int(np.argmax(missing_counts))].raw.name
    kept_count = first.values.size - start
    message = f"The exchange rate {name} starts late, which leaves {kept_count:,} changes"
    if kept_count < 2:
        raise MixfitError(f"{message}. Download a longer history.", parameter="base_currency")
    warnings = panel.join_warnings
    is_material = start > MAX_ROUTINE_ROW_LOSS and kept_count < (
        required_count or first.values.size
    )
    if is_material:
        message += f" of {first.values.size:,}."
        warnings = (*warnings, ResultWarning(WarningCode.JOINED_ROWS, message))
    return replace(panel.slice_values(start), join_warnings=warnings)


def _compute_rate_changes(rates: FloatArray, member: PreparedSeries) -> FloatArray:
    return member.transform.compute_values(rates)[member.value_rows - 1]


def _convert_member(member: PreparedSeries, rates: FloatArray) -> PreparedSeries:
    changes = _compute_rate_changes(rates, member)
    values = member.values + changes
    if member.transform.is_compounding:
        values += member.values * changes
    return replace(member, rows=member.rows.scale_prices(rates), values=values)


def _build_currency_member(
    code: str, raw: RawSeries, rates: FloatArray, template: PreparedSeries
) -> PreparedSeries:
    """Return the value of one unit of the currency `code` on the rows of `template`."""
    rows = PriceColumns(
        prices=rates,
        dates=template.rows.dates,
        lines=raw.rows.lines[np.maximum(_find_rate_rows(raw, template.rows), 0)],
        utc_offsets=template.rows.utc_offsets,
    )
    return PreparedSeries(
        raw=replace(raw, name=code),
        settings=replace(raw.settings, transform=template.settings.transform),
        column=raw.column,
        rows=rows,
        values=_compute_rate_changes(rates, template),
        warnings=(),
        row_indices=template.row_indices,
    )
