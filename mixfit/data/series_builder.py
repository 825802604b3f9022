"""The steps that turn the rows of a raw series into values."""

from dataclasses import replace

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.data import calendar
from mixfit.data.adjustment import adjust_for_corporate_actions, find_rolls, remove_price_changes
from mixfit.data.bars import resample_rows
from mixfit.data.calendar import DAY, NO_INDICES, format_iso_date, to_microseconds
from mixfit.data.checks import MIN_SIGN_FRACTION
from mixfit.data.date_range import parse_date_range
from mixfit.data.exchange_holidays import find_filled_holidays
from mixfit.data.jumps import find_jumps, has_sign_flags
from mixfit.data.series import PreparedSeries, RawSeries
from mixfit.data.stale_prices import count_flat_start_rows
from mixfit.data.time_zones import infer_trading_dates
from mixfit.data.transforms import get_input_return_type, resolve_transform
from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.fitting.diagnostics import is_near_random_walk

KEEP_GAPS_HINT = "To keep them, pass `--gaps keep`."


class SeriesBuilder:
    """The rows of a series during preparation, with a record of each exclusion.

    Rows are recorded by line number, which remains valid when other rows are dropped.
    """

    def __init__(self, raw: RawSeries) -> None:
        self._raw = raw
        self._settings = raw.settings
        self._transform = resolve_transform(raw.settings)
        self._input_type = get_input_return_type(raw.settings)
        self._rows = raw.rows
        self._column = raw.column
        self._warnings = list(raw.warnings)
        self._excluded_change_lines = NO_INDICES  # The change from the previous row is no value.
        self._long_gap_lines = NO_INDICES
        self._roll_lines = NO_INDICES
        self._market_closed_lines = NO_INDICES
        self._flat_start_count = 0
        self._earlier_interval_count = 0

    def restore_trading_dates(self) -> None:
        """Replace local midnights that were saved in another time zone by their dates."""
        if self._rows.dates is None:
            return
        dates = infer_trading_dates(self._rows.dates, self._rows.utc_offsets)
        if dates is None:
            return
        self._rows = replace(self._rows, dates=dates, utc_offsets=None)
        _, end = parse_date_range(None, self._settings.until)
        if end is not None:
            self._rows = self._rows.take_rows(dates < end)

    def merge_live_quote(self) -> None:
        """Make an intraday quote that follows daily rows the only row of its day."""
        dates = self._rows.dates
        if dates is None or not calendar.has_live_quote(dates):
            return
        previous_time, quote_time = to_microseconds(dates[-2:]).tolist()
        date = np.datetime64(quote_time - quote_time % DAY + previous_time % DAY, "us")
        self._rows = replace(self._rows, dates=np.append(dates[:-1], date))
        if date == dates[-2]:
            location = self._raw.format_lines(self._rows.lines[-1])
            self._add_warning(
                WarningCode.LIVE_ROW,
                f"The quote on {location} replaces the row of {format_iso_date(date)}.",
            )
            self._drop_rows(np.array([dates.size - 2]))

    def resolve_sign_flags(self) -> None:
        """Apply `--outliers` to prices whose minus is a flag, or raise without that option."""
        policy = self._settings.outliers
        if policy == "keep" or self._rows.dates is None or not has_sign_flags(self._rows.prices):
            return
        negative_rows = np.flatnonzero(self._rows.prices < 0)
        lines = self._rows.lines[negative_rows]
        location = self._raw.format_lines(lines)
        if policy is None:
            raise MixfitError(
                f"{self._raw.label}, {location}: the sign of {self._column.label!r} flips while "
                "its magnitude is continuous, so the minus is a flag, as for a bid-ask midpoint. "
                "Export it without signs, pass `--outliers drop` to exclude those rows, or "
                "`--outliers keep` if the prices are really negative.",
                parameter="outliers",
                line_numbers=lines,
            )
        self._add_warning(
            WarningCode.OUTLIERS_DROPPED, f"Dropped the negative prices on {location}."
        )
        self._drop_rows(negative_rows)

    def adjust_prices(self) -> None:
        """Adjust for splits and dividends, and exclude the change at a split of unknown ratio."""
        result = adjust_for_corporate_actions(self._raw, self._rows)
        self._rows = result.rows
        self._column = result.column
        self._warnings += result.warnings
        if result.unknown_split_lines.size:
            self._exclude_changes(result.unknown_split_lines)
            location = self._raw.format_lines(result.unknown_split_lines)
            self._add_warning(
                WarningCode.LISTED_SPLIT, f"Excluded the change at the split on {location}."
            )

    def adjust_levels(self) -> None:
        """Adjust for splits and dividends, and set to zero each change that would be excluded."""
        result = adjust_for_corporate_actions(self._raw, self._rows)
        rows = result.rows
        split_rows = np.flatnonzero(np.isin(rows.lines, result.unknown_split_lines))
        if (break_rows := np.union1d(split_rows, find_rolls(rows))).size:
            rows = remove_price_changes(rows, break_rows, is_relative=bool(rows.prices.min() > 0))
        self._rows = rows

    def drop_flat_start(self) -> None:
        """Drop leading rows that were filled with the first real price, or with zeros."""
        column = self._rows.prices
        count = count_flat_start_rows(column)
        if not count or (self._input_type and column[0] != 0):
            return
        if not self._transform.is_change and (
            self._rows.dates is None or not is_near_random_walk(column[count:])
        ):
            return  # These levels are not evidently prices in time order.
        if column[0] == 0 and (self._input_type or self._transform.needs_positive_prices):
            count += 1  # The last zero is filler too.
        self._drop_leading_rows(count)
        self._flat_start_count = count

    def drop_earlier_intervals(self) -> None:
        """Drop the rows before the last change of the sampling interval."""
        if self._rows.dates is not None and (
            count := calendar.find_interval_change(self._rows.dates)
        ):
            self._drop_leading_rows(count)
            self._earlier_interval_count = count

    def drop_market_closed_rows(self) -> None:
        """Drop rows that were filled forward over weekly closures, and then over holidays."""
        for find_closed_rows in (calendar.find_market_closed_rows, find_filled_holidays):
            rows = self._rows
            if rows.dates is None:
                return
            levels = np.cumsum(rows.prices) if self._input_type else rows.prices
            if (closed_rows := find_closed_rows(rows.dates, levels)).size:
                lines = rows.lines[closed_rows]
                self._market_closed_lines = np.append(self._market_closed_lines, lines)
                self._drop_rows(closed_rows)

    def exclude_rolls(self, *, for_bars: bool) -> None:
        """Exclude the change at each futures roll; `for_bars`, from the prices themselves."""
        roll_rows = find_rolls(self._rows)
        if not roll_rows.size:
            return
        self._roll_lines = self._rows.lines[roll_rows]
        if for_bars:
            is_relative = self._transform.is_relative
            adjusted_rows = remove_price_changes(self._rows, roll_rows, is_relative=is_relative)
            self._rows = replace(adjusted_rows, contracts=None)
        else:
            self._exclude_changes(self._roll_lines)

    def resample_bars(self, bar_length: str) -> None:
        """Aggregate the rows. A bar that contains an excluded change is excluded."""
        row_lines = self._rows.lines
        self._rows = resample_rows(self._rows, bar_length, self._input_type, self._raw.label)
        bar_ends = np.flatnonzero(np.isin(row_lines, self._rows.lines))
        excluded_rows = np.flatnonzero(np.isin(row_lines, self._excluded_change_lines))
        self._excluded_change_lines = row_lines[bar_ends[bar_ends.searchsorted(excluded_rows)]]
        bar_sizes = np.diff(bar_ends, prepend=-1)
        if self._transform.is_change and bar_sizes[-1] < (median_size := np.median(bar_sizes)) / 2:
            self._add_warning(
                WarningCode.PARTIAL_BAR,
                f"The last bar is incomplete, with {bar_sizes[-1]:,} of the usual "
                f"{median_size:,.0f} rows. To end on a complete bar, pass `--until`.",
            )

    def exclude_long_gaps(self) -> None:
        """Exclude the change across each long gap in the dates, unless `--gaps keep`."""
        if self._rows.dates is not None and self._transform.lag and self._settings.gaps == "drop":
            self._long_gap_lines = self._rows.lines[calendar.find_long_gaps(self._rows.dates)]
            self._exclude_changes(self._long_gap_lines)

    def select_last_values(self, count: int) -> None:
        """Keep only the rows behind the last `count` values."""
        lag = self._transform.lag
        value_rows = self._find_value_rows()
        if value_rows is None and self._rows.row_count - lag > count:
            self._drop_leading_rows(self._rows.row_count - lag - count)
        elif value_rows is not None and value_rows.size > count:
            self._drop_leading_rows(value_rows[-count] - lag)

    def apply_outlier_policy(self) -> None:
        """Report the suspect jumps under `--outliers keep`, and remove them under `drop`."""
        jumps = find_jumps(self._rows.prices, self._transform)
        bad_print_lines = self._rows.lines[jumps.bad_prints]
        split_lines = np.setdiff1d(self._rows.lines[jumps.splits], self._excluded_change_lines)
        if self._settings.outliers == "keep":
            if (lines := np.union1d(bad_print_lines, split_lines)).size:
                self._add_warning(
                    WarningCode.OUTLIERS_KEPT,
                    f"Kept as real the jump on {self._raw.format_lines(lines)}.",
                )
            return
        if bad_print_lines.size:
            location = self._raw.format_lines(bad_print_lines)
            self._add_warning(WarningCode.OUTLIERS_DROPPED, f"Dropped the bad print on {location}.")
            self._drop_rows(jumps.bad_prints)
            # A dropped row can lengthen a gap, or move a roll to the next row.
            self.exclude_long_gaps()
            if self._transform.lag:
                self.exclude_rolls(for_bars=False)
        if not split_lines.size:
            return
        location = self._raw.format_lines(split_lines)
        if self._transform.lag:
            self._add_warning(
                WarningCode.OUTLIERS_DROPPED, f"Dropped the change at the split on {location}."
            )
            self._exclude_changes(split_lines)
        else:
            self._add_warning(
                WarningCode.OUTLIERS_KEPT,
                f"Price levels have no single value to drop for the split on {location}. Use "
                "`--since`, or adjusted prices.",
            )

    def drop_nonpositive_history(self, required_count: int) -> None:
        """Start after the last non-positive price, if `required_count` values then remain."""
        nonpositive_rows = np.flatnonzero(self._rows.prices <= 0)
        if not nonpositive_rows.size:
            return
        first_row = int(nonpositive_rows[-1]) + 1
        if (
            self._rows.row_count - first_row - 1 - self._excluded_change_lines.size
            >= required_count
        ):
            self._drop_leading_rows(first_row)

    def build_series(self) -> PreparedSeries:
        """Apply the transform, and report the exclusions among the remaining rows."""
        values = self._compute_values()
        value_rows = self._find_value_rows()
        if value_rows is not None:
            values = values[value_rows - self._transform.lag]
        if not values.size:
            raise MixfitError(
                f"{self._raw.label}: no values in {self._column.label!r}: "
                f"`--transform {self._transform.name}` needs two consecutive rows.",
                parameter="transform",
            )
        excluded_count = (
            self._report_leading_rows()
            + self._report_market_closed_rows()
            + self._report_long_gaps()
            + self._report_rolls()
        )
        return PreparedSeries(
            raw=self._raw,
            settings=self._settings.replace_fields(transform=self._transform.name),
            column=self._column,
            rows=self._rows,
            values=values,
            warnings=tuple(self._warnings),
            excluded_count=excluded_count,
            row_indices=value_rows,
        )

    def _add_warning(self, code: str, message: str) -> None:
        self._warnings.append(ResultWarning(code, message))

    def _drop_rows(self, indices: IntArray) -> None:
        self._rows = self._rows.take_rows(np.delete(np.arange(self._rows.row_count), indices))

    def _drop_leading_rows(self, count: int) -> None:
        """Drop `count` rows. Earlier drops before them no longer affect the series."""
        self._rows = self._rows.take_rows(slice(count, None))
        self._flat_start_count = 0
        self._earlier_interval_count = 0

    def _exclude_changes(self, lines: IntArray) -> None:
        self._excluded_change_lines = np.append(self._excluded_change_lines, lines)

    def _find_value_rows(self) -> IntArray | None:
        """Return the indices of the rows that have a value, or None if no change is excluded."""
        if not self._excluded_change_lines.size:
            return None
        lag = self._transform.lag
        has_value = ~np.isin(self._rows.lines[lag:], self._excluded_change_lines)
        return None if has_value.all() else np.flatnonzero(has_value) + lag

    def _compute_values(self) -> FloatArray:
        prices = self._rows.prices
        transform = self._transform
        if self._input_type:
            return self._input_type.to_values(prices, transform)
        if transform.needs_positive_prices and prices.min(initial=1) <= 0:
            row = np.argmax(prices <= 0)
            line = self._rows.lines[row]
            raise MixfitError(
                f"{self._raw.label}, {self._raw.format_lines(line)}: the price {prices[row]:g} is "
                f"not above zero, so `--transform {transform.name}` is undefined there. "
                f"{_suggest_nonpositive_remedy(prices)}",
                parameter="transform",
                line_numbers=[line],
            )
        values = transform.compute_values(prices)
        if transform.lag and not np.isfinite(values).all():
            line = self._rows.lines[np.argmin(np.isfinite(values)) + 1]
            raise MixfitError(
                f"{self._raw.label}, {self._raw.format_lines(line)}: the change from the previous "
                "row is too large for a float. Correct the row, or use `--transform none`.",
                parameter="transform",
                line_numbers=[line],
            )
        return values

    def _report_leading_rows(self) -> int:
        """Warn of the rows dropped from the start, and return their count."""
        count = self._flat_start_count or self._earlier_interval_count
        if count:
            start = self._raw.format_lines(self._rows.lines[0])
            if self._rows.dates is not None:
                start = f"{format_iso_date(self._rows.dates[0])} ({start})"
            code = (
                WarningCode.FLAT_START if self._flat_start_count else WarningCode.FREQUENCY_CHANGE
            )
            cause = "a constant value" if self._flat_start_count else "another sampling interval"
            self._add_warning(
                code,
                f"Excluded the {count:,} rows before {start}, which have {cause}. {KEEP_GAPS_HINT}",
            )
        return count

    def _report_market_closed_rows(self) -> int:
        lines = np.sort(self._market_closed_lines)
        if lines.size and self._settings.last is not None:
            lines = lines[(lines > self._rows.lines.min()) & (lines < self._rows.lines.max())]
        if lines.size:
            self._add_warning(
                WarningCode.MARKET_CLOSED,
                f"Excluded {lines.size:,} rows that repeat the price while the market is closed, "
                f"on {self._raw.format_lines(lines)}. {KEEP_GAPS_HINT}",
            )
        return lines.size

    def _report_long_gaps(self) -> int:
        dates = self._rows.dates
        if dates is None or not self._long_gap_lines.size:
            return 0
        rows = np.flatnonzero(np.isin(self._rows.lines[1:], self._long_gap_lines)) + 1
        if rows.size:
            longest = rows[np.argmax(dates[rows] - dates[rows - 1])]
            noun = "change" if rows.size == 1 else "changes"
            self._add_warning(
                WarningCode.HOLES,
                f"Excluded {rows.size:,} {noun} across a gap in the dates, on "
                f"{self._raw.format_lines(self._rows.lines[rows])}; the longest gap is from "
                f"{format_iso_date(dates[longest - 1])} to {format_iso_date(dates[longest])}. "
                f"{KEEP_GAPS_HINT}",
            )
        return rows.size

    def _report_rolls(self) -> int:
        lines = self._roll_lines
        if lines.size:
            # A back-adjusted roll lies within a bar, so its line is compared by range.
            first_line, last_line = self._rows.lines[[0, -1]]
            is_in_range = (lines >= min(first_line, last_line)) & (
                lines <= max(first_line, last_line)
            )
            lines = lines[is_in_range & (lines != first_line)]
        if lines.size:
            message = (
                "Excluded the price change at each contract roll, on "
                f"{self._raw.format_lines(lines)}."
            )
            self._add_warning(WarningCode.CONTRACT_ROLLS, message)
        return lines.size


def _suggest_nonpositive_remedy(prices: FloatArray) -> str:
    """Return the remedy for `prices` that include zero or negative values."""
    if not MIN_SIGN_FRACTION < np.mean(prices < 0) < 1 - MIN_SIGN_FRACTION:
        zero_remedy = "`--outliers drop` if it is a bad print, " if prices.min() == 0 else ""
        return (
            f"Use {zero_remedy}`--transform diff`, or exclude the row with `--since` or `--until`."
        )
    if is_near_random_walk(prices):
        return "For a spread, use `--transform diff`."
    return (
        "If these are changes already, pass `--holds returns`, `--holds percent`, "
        "`--holds log-returns` or `--holds pnl`. For a spread, use `--transform diff`."
    )
