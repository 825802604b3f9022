"""Resampling to coarser bars, and the high-low range and opening gap of a bar."""

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.data.calendar import DAY, infer_sampling_interval, to_microseconds
from mixfit.data.frequency import DAYS_PER_YEAR, CalendarDuration
from mixfit.data.series import PriceColumns
from mixfit.data.transforms import InputReturnType
from mixfit.errors import MixfitError

MAX_INTERVAL_TO_BAR_RATIO = 1.1  # Months differ in length.
RANGE_TOLERANCE = 1e-4  # Relative; rounding can put the close just outside the high and low.


def resample_rows(
    rows: PriceColumns, bar_length: str, input_type: InputReturnType | None, source_label: str
) -> PriceColumns:
    """Aggregate `rows` to bars of `bar_length`: open, high, low, close, summed weight and volume.

    With an `input_type`, the changes within a bar are accumulated. A bar of a day or more is dated
    by the day of its last row, and a shorter one by its start.
    """
    span = CalendarDuration.from_text(bar_length, "--resample")
    if rows.dates is None:
        raise MixfitError(
            f"{source_label}: `--resample` needs dates. Pass `--date-column`.", parameter="resample"
        )
    if (
        infer_sampling_interval(rows.dates)
        > MAX_INTERVAL_TO_BAR_RATIO * span.years * DAYS_PER_YEAR * DAY
    ):
        raise MixfitError(
            f"{source_label}: the rows are further apart than `--resample {bar_length}`. Pass a "
            "longer bar.",
            parameter="resample",
        )
    bins = span.compute_bins(rows.dates)
    first_rows = np.flatnonzero(np.diff(bins, prepend=bins[0] - 1))
    last_rows = np.append(first_rows[1:], rows.row_count) - 1
    date_unit = span.microseconds if 0 < span.microseconds < DAY else DAY
    opens = None
    highs = None
    lows = None
    volumes = None
    if input_type:
        totals = np.add.reduceat(input_type.to_additive(rows.prices), first_rows)
        prices = input_type.from_additive(totals)
    else:
        prices = rows.prices[last_rows]
        row_highs = rows.prices if rows.highs is None else np.fmax(rows.highs, rows.prices)
        row_lows = rows.prices if rows.lows is None else np.fmin(rows.lows, rows.prices)
        highs = np.maximum.reduceat(row_highs, first_rows)
        lows = np.minimum.reduceat(row_lows, first_rows)
        if rows.opens is not None:
            opens = rows.opens[first_rows]
        if rows.volumes is not None:
            volumes = np.add.reduceat(rows.volumes, first_rows)
    return PriceColumns(
        prices=prices,
        dates=(to_microseconds(rows.dates[last_rows]) // date_unit * date_unit).view(
            "datetime64[us]"
        ),
        lines=rows.lines[last_rows],
        weights=None if rows.weights is None else np.add.reduceat(rows.weights, first_rows),
        opens=opens,
        highs=highs,
        lows=lows,
        volumes=volumes,
        utc_offsets=None if rows.utc_offsets is None else rows.utc_offsets[last_rows],
    )


def compute_ranges(rows: PriceColumns, is_relative: bool) -> FloatArray | None:
    """Return each row's high minus its low, in logs if `is_relative`; NaN for an invalid bar."""
    if rows.highs is None or rows.lows is None:
        return None
    tolerance = RANGE_TOLERANCE * np.abs(rows.prices)
    with np.errstate(all="ignore"):
        widths = np.log(rows.highs / rows.lows) if is_relative else rows.highs - rows.lows
    contains_close = (rows.lows - tolerance <= rows.prices) & (
        rows.prices <= rows.highs + tolerance
    )
    return np.where(contains_close & (widths > 0) & np.isfinite(widths), widths, np.nan)


def compute_opening_gaps(rows: PriceColumns, is_relative: bool) -> FloatArray | None:
    """Return each row's open minus the previous close, in logs if `is_relative`.

    A gap is NaN on the first row, and where the open is missing or outside the high and low.
    """
    if rows.opens is None or rows.highs is None or rows.lows is None:
        return None
    previous_closes = np.append(np.nan, rows.prices[:-1])
    with np.errstate(all="ignore"):
        gaps = np.log(rows.opens / previous_closes) if is_relative else rows.opens - previous_closes
    tolerance = RANGE_TOLERANCE * np.abs(rows.prices)
    contains_open = (rows.lows - tolerance <= rows.opens) & (rows.opens <= rows.highs + tolerance)
    return np.asarray(np.where(contains_open & np.isfinite(gaps), gaps, np.nan))
