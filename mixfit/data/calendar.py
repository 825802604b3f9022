"""What the dates of a series show: its sampling interval, market closures and missing rows."""

import numpy as np

from mixfit.arrays import BoolArray, DateArray, FloatArray, IntArray, iterate_chunks

# Times and durations are integer microseconds.
SECOND = 1_000_000
HOUR = 3_600 * SECOND
DAY = 24 * HOUR
WEEK = 7 * DAY
FRIDAY = 4
SATURDAY = 5
SUNDAY = 6
EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday.
NO_INDICES = np.zeros(0, np.int64)

INTERVAL_SAMPLE_SIZE = 1_000
LIVE_QUOTE_SAMPLE_SIZE = 12
MIN_OPEN_WEEKDAY_FRACTION = 0.7  # Of the row count of the most frequent weekday.
MIN_REGULAR_FRACTION = 0.7  # Of steps that equal the interval; with fewer, the rows are trades.

# Rows filled forward during market closures. A slot is a weekday, or an hour of the week.
MIN_CLOSED_ROW_COUNT = 4
MIN_CLOSED_ROW_FRACTION = 0.005
MIN_CLOSED_SLOT_REPEAT_RATE = 0.9
MAX_ACTIVE_SLOT_REPEAT_RATE = 0.6
MIN_ACTIVE_ROW_FRACTION = 0.125
MIN_CLOSED_REPEAT_FRACTION = 0.125

# Changes of the sampling interval, which is measured on blocks of rows.
BLOCK_STEP_COUNT = 20
MAX_BLOCK_COUNT = 2_000
MIN_BLOCK_DURATION_RATIO = 2.4
MIN_INTERVAL_CHANGE_RATIO = 3.5
INTERVAL_TOLERANCE = 0.12
MIN_REGULAR_BLOCK_FRACTION = 0.8

# Gaps.
MIN_GAP_TRADING_DAYS = 5
MAX_HOLIDAY_TRADING_DAYS = 10
MIN_ANNUAL_HOLIDAY_RATE = 0.7  # Week-long closures per year, above which they are holidays.
MIN_COARSE_GAP_INTERVALS = 1.75
MIN_COARSE_GAP_DAYS = 10
MAX_CONTINUOUS_MARKET_GAP_FRACTION = 0.02
MIN_INTRADAY_GAP_INTERVALS = 4
MIN_OVERNIGHT_TRADING_FRACTION = 0.9
MIN_DAILY_BREAK_FRACTION = 0.1
MIN_LONG_GAP_INTERVALS = 4.5  # A change over fewer intervals resembles one over a long weekend.
MIN_LONG_GAP_ROW_COUNT = 11


def format_iso_date(date: np.datetime64) -> str:
    """Format `date` in ISO 8601: the day alone at midnight, else to the second or finer."""
    for unit in ("D", "s", "ms"):
        if (rounded := date.astype(f"datetime64[{unit}]")) == date:
            return str(rounded)
    return str(date)


def to_microseconds(dates: DateArray) -> IntArray:
    """Return `dates` as microseconds since the epoch, without a copy if possible."""
    return dates.astype("datetime64[us]", copy=False).view(np.int64)


def compute_weekdays(times: IntArray) -> IntArray:
    """Return the weekday of each of `times`, in microseconds; Monday is 0."""
    return (times // DAY + EPOCH_WEEKDAY) % 7


def compute_day_numbers(times: IntArray) -> IntArray:
    """Number the days of daily `times`, unaffected by a daylight saving shift across midnight."""
    return (times - int(times[-1] % DAY) + DAY // 2) // DAY


def infer_sampling_interval(dates: DateArray) -> int:
    """Return the median step between the latest `dates`, in microseconds; 0 for a single date."""
    steps = np.sort(np.diff(to_microseconds(dates[-INTERVAL_SAMPLE_SIZE - 1 :])))
    return int(steps[(steps.size - 1) // 2]) if steps.size else 0


def infer_open_weekdays(days: DateArray) -> BoolArray:
    """Return, from Monday, whether `days` usually include each weekday."""
    counts = np.bincount(compute_weekdays(to_microseconds(days)), minlength=7)
    return np.asarray((counts >= MIN_OPEN_WEEKDAY_FRACTION * counts.max() - 1) & (counts > 0))


def has_live_quote(dates: DateArray) -> bool:
    """Return whether daily `dates` end with an intraday quote."""
    times = to_microseconds(dates[-LIVE_QUOTE_SAMPLE_SIZE:])
    if times.size < LIVE_QUOTE_SAMPLE_SIZE / 2 or np.diff(times[:-1]).min() < DAY - HOUR:
        return False
    closing_times = times[:-1] % DAY
    last_time = times[-1] % DAY
    return bool(np.ptp(closing_times) <= HOUR and np.abs(last_time - closing_times).min() > HOUR)


def find_market_closed_rows(dates: DateArray, prices: FloatArray) -> IntArray:
    """Return the rows that repeat the price at a time of the week when it almost never changes."""
    is_repeat = prices[1:] == prices[:-1]
    repeat_count = np.count_nonzero(is_repeat)
    if repeat_count < max(MIN_CLOSED_ROW_COUNT, MIN_CLOSED_ROW_FRACTION * is_repeat.size):
        return NO_INDICES
    is_intraday = infer_sampling_interval(dates) < DAY - HOUR
    times = to_microseconds(dates[1:])
    slots = times % WEEK // HOUR if is_intraday else compute_day_numbers(times) % 7
    row_counts = np.bincount(slots)
    repeat_counts = np.bincount(slots, is_repeat)
    is_closed_slot = (repeat_counts >= MIN_CLOSED_SLOT_REPEAT_RATE * row_counts) & (row_counts > 1)
    is_closed = is_repeat & is_closed_slot[slots]
    # In thin trading the price repeats in every slot, and those rows are real.
    active_row_count = row_counts[repeat_counts < MAX_ACTIVE_SLOT_REPEAT_RATE * row_counts].sum()
    if active_row_count < MIN_ACTIVE_ROW_FRACTION * is_repeat.size:
        return NO_INDICES
    min_closed_count = max(MIN_CLOSED_ROW_COUNT, MIN_CLOSED_REPEAT_FRACTION * repeat_count)
    if np.count_nonzero(is_closed) < min_closed_count:
        return NO_INDICES
    if is_intraday:  # A session may open or close within a slot, so whole runs are closed.
        run_numbers = np.cumsum(~is_repeat)
        is_closed = is_repeat & (np.bincount(run_numbers, is_closed) > 0)[run_numbers]
    return np.flatnonzero(is_closed) + 1


def find_interval_change(dates: DateArray) -> int:
    """Return the first row at the current sampling interval, or 0 if the interval never changes."""
    times = to_microseconds(dates)
    block_durations = -np.diff(times[::-BLOCK_STEP_COUNT])
    if block_durations.size < 2:
        return 0
    if block_durations.max() < MIN_BLOCK_DURATION_RATIO * block_durations.min():
        return 0
    # Blocks are counted from the newest row. A long series is subsampled.
    stride = 1 + block_durations.size // MAX_BLOCK_COUNT
    block_offsets = np.arange(0, block_durations.size, stride) * BLOCK_STEP_COUNT
    steps = -np.diff(times[::-1][block_offsets[:, None] + np.arange(BLOCK_STEP_COUNT + 1)])
    intervals = np.median(steps, axis=1)
    is_regular = _is_near_interval(steps, intervals[:, None]).mean(axis=1) >= MIN_REGULAR_FRACTION
    if is_regular.mean() < MIN_REGULAR_BLOCK_FRACTION:
        return 0
    current_interval = intervals[is_regular][0]
    is_longer = intervals > MIN_INTERVAL_CHANGE_RATIO * current_interval
    is_shorter = intervals < current_interval / MIN_INTERVAL_CHANGE_RATIO
    different_blocks = np.flatnonzero(is_regular & (is_longer | is_shorter))
    if different_blocks.size < 2:
        return 0
    block = different_blocks[0]
    later_steps = np.diff(times[-1 - block_offsets[block] - BLOCK_STEP_COUNT :])
    has_old_interval = _is_near_interval(later_steps, intervals[block])
    # The change point has the most steps of the old interval before it, and the fewest after it.
    return times.size - later_steps.size + int(np.cumsum(2 * has_old_interval - 1).argmax())


def _is_near_interval(steps: IntArray, interval: FloatArray) -> BoolArray:
    return np.asarray(np.abs(steps - interval) < INTERVAL_TOLERANCE * interval)


def find_gaps(dates: DateArray) -> IntArray:
    """Return the first row after each gap in `dates`. Nights, weekends and holidays are no gaps."""
    if dates.size < 3:
        return NO_INDICES
    times = to_microseconds(dates)
    day_numbers = times // DAY
    day_starts = np.append(0, np.flatnonzero(day_numbers[1:] != day_numbers[:-1]) + 1)
    days = day_numbers[day_starts].view("datetime64[D]")
    del day_numbers  # One array of this size at a time, for intraday series of millions of rows.
    gaps = day_starts[1:][_find_day_gaps(days)] if days.size > 1 else NO_INDICES
    if dates.size > 2 * days.size:
        return np.union1d(gaps, _find_intraday_gaps(times, day_starts))
    return gaps


def find_long_gaps(dates: DateArray) -> IntArray:
    """Return the first row after each gap so long that its change is not that of one row."""
    if dates.size < MIN_LONG_GAP_ROW_COUNT:
        return NO_INDICES
    times = to_microseconds(dates)
    max_step = int(MIN_LONG_GAP_INTERVALS * infer_sampling_interval(dates))
    long_steps = np.concatenate(
        [
            np.flatnonzero(np.diff(times[chunk.start : chunk.stop + 1]) > max_step)
            + chunk.start
            + 1
            for chunk in iterate_chunks(times.size - 1)
        ]
    )
    if not long_steps.size:
        return NO_INDICES
    return np.intersect1d(long_steps, find_gaps(dates), assume_unique=True)


def _find_day_gaps(days: DateArray) -> IntArray:
    """Return the indices of the steps between the distinct `days` that skip trading days."""
    steps = np.diff(days).astype(np.int64)
    interval = np.median(steps)
    if interval > 1:  # Weekly, monthly or irregular.
        return np.flatnonzero(steps > max(MIN_COARSE_GAP_INTERVALS * interval, MIN_COARSE_GAP_DAYS))
    is_open = infer_open_weekdays(days)
    max_gap_count = max(3, MAX_CONTINUOUS_MARKET_GAP_FRACTION * steps.size)
    if is_open.all() and np.count_nonzero(steps > 1) <= max_gap_count:  # The market never closes.
        return np.flatnonzero(steps > 1)
    missing_counts = np.busday_count(days[:-1], days[1:], weekmask=is_open.tolist()) - 1
    is_gap = missing_counts >= MIN_GAP_TRADING_DAYS
    is_beyond_holiday = missing_counts > MAX_HOLIDAY_TRADING_DAYS
    # Some markets close for a week, but then they do so every year.
    closure_count = np.count_nonzero(is_gap & ~is_beyond_holiday)
    has_annual_closures = closure_count >= max(2, MIN_ANNUAL_HOLIDAY_RATE * steps.sum() / 365)
    return np.flatnonzero(is_beyond_holiday if has_annual_closures else is_gap)


def _find_intraday_gaps(times: IntArray, day_starts: IntArray) -> IntArray:
    """Return the first row after each gap within a session. Irregular trades have no gaps."""
    steps = np.diff(times)
    sample = np.sort(steps[: 10 * INTERVAL_SAMPLE_SIZE])
    interval = sample[sample.size // 2]
    if interval <= 0 or np.count_nonzero(steps == interval) < MIN_REGULAR_FRACTION * steps.size:
        return NO_INDICES
    gaps = np.flatnonzero(steps > MIN_INTRADAY_GAP_INTERVALS * interval) + 1
    open_night_count = np.count_nonzero(steps[day_starts[1:] - 1] == interval)
    if open_night_count < MIN_OVERNIGHT_TRADING_FRACTION * (day_starts.size - 1):
        gaps = np.setdiff1d(gaps, day_starts)
    _, inverse, counts = np.unique(times[gaps] % DAY, return_inverse=True, return_counts=True)
    is_daily_break = counts[inverse] >= max(2, MIN_DAILY_BREAK_FRACTION * day_starts.size)
    is_clock_change = (steps[gaps - 1] - interval == HOUR) & (
        compute_weekdays(times[gaps]) >= SATURDAY
    )
    return np.compress(~is_daily_break & ~is_clock_change, gaps)
