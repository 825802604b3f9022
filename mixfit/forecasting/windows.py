"""Estimation windows: segments of a history, stacked and standardized for a batched fit."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfit.arrays import BoolArray, FloatArray, IntArray
from mixfit.errors import MixfitError
from mixfit.forecasting.seasonality import CalendarFeatures
from mixfit.limits import MAX_ABSOLUTE_VALUE

MIN_WINDOW_SIZE = 50
MAX_WINDOW_SIZE = 100_000
MIN_HORIZONS_PER_WINDOW = 4
MIN_NONCONSTANT_VALUES = 10
MIN_DRIFT_Z_SCORE = 3.0
MAX_ZERO_FRACTION_FOR_DRIFT = 0.1
WINSORIZATION_INTERVAL = 200  # one move in this many is winsorized
ROUNDING_NOISE_RATIO = 1e-5  # to the winsorization limit
MAX_STANDARDIZED_MOVE = 1e30

type ArrayTransform = Callable[[NDArray[Any]], NDArray[Any]]


class History(NamedTuple):
    """Changes in time order along the last axis. The calendar features extend past them."""

    values: FloatArray
    ranges: FloatArray | None = None  # each bar's price range, in the same units; or NaN
    volumes: FloatArray | None = None
    calendar_features: CalendarFeatures | None = None
    gaps: FloatArray | None = None  # each bar's open minus the previous close; or NaN
    levels: FloatArray | None = None  # (..., predictors, rows): known at each row's close; or NaN

    def extract_segments(self, starts: IntArray, row_count: int, horizon: int) -> History:
        """Stack `row_count` rows from each of `starts`, repeating the last row past the end.

        The calendar features get `horizon` more rows.
        """

        def extract_rows(array: NDArray[Any], length: int = row_count) -> NDArray[Any]:
            if starts.size == 1 and starts[0] + length <= array.shape[-1]:
                return np.ascontiguousarray(array[None, ..., starts[0] : starts[0] + length])
            indices = np.minimum(starts[:, None] + np.arange(length), array.shape[-1] - 1)
            return np.ascontiguousarray(np.moveaxis(array.take(indices, axis=-1), -2, 0))

        return self._map_arrays(
            extract_rows, lambda feature: extract_rows(feature, row_count + horizon)
        )

    def take(self, index: Any) -> History:
        """Apply `index` to the leading axis of a stacked history."""
        return self._map_arrays(itemgetter(index), itemgetter(index))

    @property
    def layout(self) -> tuple[tuple[int, ...] | None, ...]:
        """The shapes after the leading axis. Histories with equal layouts can be concatenated."""
        arrays: tuple[NDArray[Any] | None, ...]
        arrays = (self.values, self.ranges, self.volumes, self.gaps, self.levels)
        arrays += self.calendar_features or ()
        return tuple(None if array is None else array.shape[1:] for array in arrays)

    @staticmethod
    def concatenate(histories: Sequence[History]) -> History:
        """Concatenate stacked `histories` along the leading axis. An absent column is NaN."""

        def concatenate_optional(arrays: Sequence[Any]) -> Any:
            present = next((array for array in arrays if array is not None), None)
            if present is None:
                return None
            missing = np.full_like(present, np.nan)
            return np.concatenate([missing if array is None else array for array in arrays])

        values, ranges, volumes, calendars, gaps, levels = zip(*histories, strict=True)
        calendar = None
        if calendars[0] is not None:
            calendar = CalendarFeatures._make(map(np.concatenate, zip(*calendars, strict=True)))
        return History(
            values=np.concatenate(values),
            ranges=concatenate_optional(ranges),
            volumes=concatenate_optional(volumes),
            calendar_features=calendar,
            gaps=concatenate_optional(gaps),
            levels=concatenate_optional(levels),
        )

    def _map_arrays(
        self, transform_bars: ArrayTransform, transform_calendar: ArrayTransform
    ) -> History:
        return History(
            values=transform_bars(self.values),
            ranges=None if self.ranges is None else transform_bars(self.ranges),
            volumes=None if self.volumes is None else transform_bars(self.volumes),
            calendar_features=self.calendar_features
            and CalendarFeatures._make(map(transform_calendar, self.calendar_features)),
            gaps=None if self.gaps is None else transform_bars(self.gaps),
            levels=None if self.levels is None else transform_bars(self.levels),
        )


class StandardizedWindows(NamedTuple):
    """A batch of standardized windows, each followed by the rows that are forecast from it.

    A move is (value - drift) / unit. Both are estimated from the first `size` values only.
    """

    moves: FloatArray  # (windows, rows)
    ranges: FloatArray | None
    volumes: FloatArray | None
    calendar_features: CalendarFeatures | None
    drift: FloatArray  # (windows,)
    unit: FloatArray  # (windows,): the winsorized mean absolute non-zero change
    size: int
    gaps: FloatArray | None = None
    levels: FloatArray | None = None  # (windows, predictors, rows), in their own units

    @property
    def seasonal_lags(self) -> NDArray[Any] | None:
        """The lags of earlier quarters, which only daily rows have."""
        calendar = self.calendar_features
        return calendar.seasonal_lags if calendar and calendar.seasonal_lags.size else None


def check_window_size(window: int) -> None:
    if not MIN_WINDOW_SIZE <= window <= MAX_WINDOW_SIZE:
        raise MixfitError(
            f"The window must be from {MIN_WINDOW_SIZE} to {MAX_WINDOW_SIZE:,} rows, "
            f"not {window:,}. Try `--window 1000`.",
            parameter="window",
        )


def check_finite_values(values: FloatArray) -> None:
    if not np.all(np.abs(values) < MAX_ABSOLUTE_VALUE):
        raise MixfitError(
            f"The values include NaN, infinity or a number beyond {MAX_ABSOLUTE_VALUE:g}. "
            "Remove those first."
        )


def has_spread(values: FloatArray) -> BoolArray:
    """Return whether each window in `values` (windows, size) varies enough to be fitted."""
    median = _compute_upper_median(values)
    is_different = np.abs(values - median) > 1e-9 * np.abs(median) + 1 / MAX_ABSOLUTE_VALUE
    return np.asarray(is_different.sum(axis=1) >= MIN_NONCONSTANT_VALUES)


def standardize_windows(segments: History, window_size: int) -> StandardizedWindows:
    """Standardize each of `segments` by the drift and scale of its first `window_size` values."""
    drift = _estimate_significant_drift(segments.values[:, :window_size])
    moves = segments.values - drift
    limit = _compute_winsorization_limit(moves[:, :window_size])
    # Adjusted prices leave rounding noise where the price did not change.
    moves[np.abs(moves) < ROUNDING_NOISE_RATIO * limit] = 0.0
    magnitudes = np.minimum(np.abs(moves[:, :window_size]), limit)
    unit = magnitudes.sum(axis=1) / np.count_nonzero(magnitudes, axis=1)
    return StandardizedWindows(
        moves=(moves / unit[:, None]).clip(-MAX_STANDARDIZED_MOVE, MAX_STANDARDIZED_MOVE),
        ranges=None if segments.ranges is None else segments.ranges / unit[:, None],
        volumes=segments.volumes,
        calendar_features=segments.calendar_features,
        drift=drift[:, 0],
        unit=unit,
        size=window_size,
        gaps=None if segments.gaps is None else segments.gaps / unit[:, None],
        levels=segments.levels,
    )


def _estimate_significant_drift(values: FloatArray) -> FloatArray:
    """Return the shrunken mean (windows, 1) of `values` where it is significant, and else zero."""
    median = _compute_upper_median(values)
    limit = _compute_winsorization_limit(values - median)
    winsorized = values.clip(median - limit, median + limit)
    mean = winsorized.mean(axis=1, keepdims=True)
    threshold = MIN_DRIFT_Z_SCORE**2 * winsorized.var(axis=1, keepdims=True) / values.shape[1]
    # Where many values are zero, subtracting a drift would turn them all into small moves.
    is_liquid = np.mean(values == 0, axis=1, keepdims=True) < MAX_ZERO_FRACTION_FOR_DRIFT
    is_significant = is_liquid & (mean**2 > threshold)
    shrunken_mean = mean * (1 - threshold / np.maximum(mean**2, threshold))
    return np.asarray(np.where(is_significant, shrunken_mean, 0.0))


def _compute_winsorization_limit(moves: FloatArray) -> FloatArray:
    """Return a high quantile (windows, 1) of the absolute `moves`, never their maximum."""
    rank = -2 - np.count_nonzero(moves, axis=1, keepdims=True) // WINSORIZATION_INTERVAL
    return np.take_along_axis(np.sort(np.abs(moves)), rank, axis=1)


def _compute_upper_median(values: FloatArray) -> FloatArray:
    return np.sort(values)[:, values.shape[1] // 2, None]
