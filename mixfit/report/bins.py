"""Axis ranges and histogram bins for displaying a distribution."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.diagnostics import subsample_evenly

MIN_BIN_COUNT = 8
MAX_BIN_COUNT = 110
MAX_REFINED_BIN_COUNT = 400  # about two pixels each
MIN_VALUES_PER_REFINED_BIN = 4  # on average
BINS_PER_COMPONENT_SCALE = 2
MIN_RESOLVED_VALUE_COUNT = 15  # a component with fewer values has no shape to resolve
MAX_TICKS_PER_ALIGNED_BIN = 20  # with more, rounding to ticks causes no visible aliasing


class ExcludedTail(NamedTuple):
    """The values on one side of a display range."""

    side: Literal["below", "above"]
    value_count: int
    extreme: float


def compute_display_range(values: FloatArray) -> tuple[float, float]:
    """Return the range of `values`, without outliers that would compress the others."""
    minimum = float(values.min())
    maximum = float(values.max())
    sorted_values = np.sort(subsample_evenly(values))
    trim_count = max(1, sorted_values.size // 100) if sorted_values.size >= 10 else 0
    low = float(sorted_values[trim_count])
    high = float(sorted_values[-1 - trim_count])
    if low == high:
        return (minimum, maximum) if minimum < maximum else (minimum - 1, maximum + 1)
    trimmed_width = high - low
    if minimum <= low - trimmed_width / 2:
        minimum = float(values[values >= low - trimmed_width / 3].min())
    if maximum >= high + trimmed_width / 2:
        maximum = float(values[values <= high + trimmed_width / 3].max())
    return minimum, maximum


def iter_excluded_tails(values: FloatArray, low: float, high: float) -> Iterator[ExcludedTail]:
    """Yield each side on which some `values` lie outside `low` to `high`."""
    if count := int(np.count_nonzero(values < low)):
        yield ExcludedTail(side="below", value_count=count, extreme=float(values.min()))
    if count := int(np.count_nonzero(values > high)):
        yield ExcludedTail(side="above", value_count=count, extreme=float(values.max()))


def round_up_step(min_step: float) -> float:
    """Return the smallest 1, 2 or 5 times a power of ten that is at least `min_step`."""
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= min_step)


def compute_histogram_edges(
    values: FloatArray,
    low: float,
    high: float,
    mixture: Mixture | None = None,
    bin_count: int | None = None,
) -> FloatArray:
    """Return the edges of equal bins from `low` to `high`.

    Without `bin_count`, they are fine enough for the narrowest component of `mixture`. If `values`
    are rounded to a tick size, each then spans a whole number of ticks, which prevents aliasing.
    """
    min_bin_width = 4 * math.ulp(max(abs(low), abs(high)))
    if bin_count is not None:
        return np.linspace(low, max(high, low + bin_count * min_bin_width), bin_count + 1)
    bin_width = (high - low) / np.clip(1.5 * math.sqrt(values.size), MIN_BIN_COUNT, MAX_BIN_COUNT)
    if mixture is not None:
        is_resolved = mixture.weights * values.size >= MIN_RESOLVED_VALUE_COUNT
        resolving_width = mixture.scales[is_resolved].min(initial=np.inf) / BINS_PER_COMPONENT_SCALE
        max_bin_count = min(values.size / MIN_VALUES_PER_REFINED_BIN, MAX_REFINED_BIN_COUNT)
        bin_width = min(bin_width, max(resolving_width, (high - low) / max_bin_count))
    gaps = np.diff(np.unique(subsample_evenly(values)))
    gaps = gaps[gaps > 1e-6 * bin_width]
    tick_size = float(gaps.min()) if gaps.size else 0.0
    if tick_size > bin_width / MAX_TICKS_PER_ALIGNED_BIN:
        tick_counts = gaps / tick_size
        if np.allclose(tick_counts, np.rint(tick_counts), atol=0.01, rtol=1e-4):
            bin_width = tick_size * max(1, round(bin_width / tick_size))
            low -= tick_size / 2
    bin_width = max(bin_width, min_bin_width)
    return np.asarray(low + bin_width * np.arange(math.floor((high - low) / bin_width) + 2))
