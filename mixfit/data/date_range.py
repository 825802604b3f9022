"""The date range that `--since` and `--until` select."""

import re
from datetime import datetime

import numpy as np

from mixfit.arrays import DateArray, IntArray
from mixfit.errors import MixfitError

type DateRange = tuple[np.datetime64 | None, np.datetime64 | None]  # Start, and exclusive end.


def parse_date_range(since: str | None, until: str | None) -> DateRange:
    """Parse two optional ISO dates. A day, month or year as `until` is included whole."""
    start = None if since is None else _parse_bound(since, "since")
    end = None
    if until is not None:
        last = _parse_bound(until, "until")
        unit, _ = np.datetime_data(last.dtype)
        end = last + np.timedelta64(1, unit)  # type: ignore[call-overload]
    if start is not None and end is not None and start >= end:
        raise MixfitError(
            f"`--since {since}` is after `--until {until}`. Swap them.", parameter="since"
        )
    return start, end


def _parse_bound(text: str, parameter: str) -> np.datetime64:
    """Parse `text` as a wall-clock time, like a file's dates, in the unit that it is written in."""
    text = text.strip()
    try:
        if re.fullmatch(r"\d{4}(-\d\d)?", text):
            return np.datetime64(text)
        timestamp = datetime.fromisoformat(text).replace(tzinfo=None)
    except ValueError:
        raise MixfitError(
            f"`--{parameter} {text!r}` is not a date: expected 2024-01-31 or '2024-01-31 16:00'.",
            parameter=parameter,
        ) from None
    return np.datetime64(timestamp.date() if len(text) <= len("2024-01-31") else timestamp)


def filter_date_range(dates: DateArray, indices: IntArray, date_range: DateRange) -> IntArray:
    """Return those of `indices` whose entry of `dates` is in `date_range`, or is NaT."""
    start, end = date_range
    if start is not None:
        indices = indices[~(dates[indices] < start)]
    if end is not None:
        indices = indices[~(dates[indices] >= end)]
    return indices
