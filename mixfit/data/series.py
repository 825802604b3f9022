"""One column in time order, as it was read and as it is fitted."""

import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mixfit.arrays import BoolArray, DateArray, FloatArray, IntArray
from mixfit.data.calendar import format_iso_date
from mixfit.data.frequency import estimate_periods_per_year
from mixfit.data.jumps import NO_JUMPS, Jumps, find_jumps
from mixfit.data.transforms import Transform, get_input_return_type, resolve_transform
from mixfit.errors import ResultWarning
from mixfit.fitting.quadrature import WeightedPoints
from mixfit.options.table import TableOptions
lazy from mixfit.data.exogenous import ExogenousSeries, ExogenousSource, Timestamps

type Predictors = tuple[ExogenousSeries, ...]
type PredictorSources = tuple[ExogenousSource, ...]

MAX_LISTED_COUNT = 5  # Line numbers in one message, and findings of one kind.
MIN_HALF_LIFE = 1e-3  # Rows. A shorter half-life gives the same weights, and could overflow.


@dataclass(frozen=True)
class PriceColumns:
    """The columns of one series, oldest row first. A missing optional cell is NaN."""

    prices: FloatArray  # Or changes, under `--holds`.
    dates: DateArray | None  # Wall-clock times, as written.
    lines: IntArray  # The line number of each row in its source.
    weights: FloatArray | None = None
    highs: FloatArray | None = None
    lows: FloatArray | None = None
    volumes: FloatArray | None = None
    adjusted: FloatArray | None = None
    splits: FloatArray | None = None  # Ratios; infinite for a split whose ratio is unreadable.
    payouts: FloatArray | None = None
    utc_offsets: IntArray | None = None  # Seconds east of UTC; None if any row has no offset.
    contracts: NDArray[Any] | None = None  # Futures contract labels or codes, compared with !=.
    opens: FloatArray | None = None

    @property
    def row_count(self) -> int:
        return self.prices.size

    def take_rows(self, selector: slice | IntArray | BoolArray) -> PriceColumns:
        """Return the rows that `selector` indexes, from every column."""
        columns = {name: array[selector] for name, array in vars(self).items() if array is not None}
        return replace(self, **columns)

    def scale_prices(self, factors: FloatArray | float) -> PriceColumns:
        """Return a copy with each row's price, open, high and low multiplied by `factors`."""
        return replace(
            self,
            prices=self.prices * factors,
            opens=None if self.opens is None else self.opens * factors,
            highs=None if self.highs is None else self.highs * factors,
            lows=None if self.lows is None else self.lows * factors,
        )


class ColumnName(NamedTuple):
    """The two names of a column."""

    key: str | None  # The value of `-c` that selects it again.
    label: str  # For display: "Close", "Close AAPL", "column 5".


@dataclass(frozen=True)
class RawSeries:
    """The requested rows of one series, before adjustment, exclusions and the transform."""

    rows: PriceColumns
    settings: TableOptions
    column: ColumnName
    label: str  # The name of the source in messages.
    name: str | None = None  # Set if this is one series of several.
    path: str | None = None  # Absolute; None if the source cannot be read again.
    adjusted_column: ColumnName | None = None
    total_row_count: int = 0  # In the table, before `--since`, `--until` and `--last`.
    usable_row_count: int = 0  # Those of `total_row_count` that hold a value.
    skipped_row_count: int = 0
    warnings: tuple[ResultWarning, ...] = ()
    location_noun: str = "line"  # "row" for a source without lines.
    is_case_sensitive: bool = False  # The table has labels that differ from `--where` only by case.

    def format_lines(self, lines: IntArray | np.int64) -> str:
        """Format `lines` for a message, as "line 7" or "lines 7, 9"."""
        line_numbers = np.atleast_1d(lines)
        noun = f"{self.location_noun}s" if line_numbers.size > 1 else self.location_noun
        text = f"{noun} {', '.join(map(str, line_numbers[:MAX_LISTED_COUNT]))}"
        if line_numbers.size > MAX_LISTED_COUNT:
            text += f" and {line_numbers.size - MAX_LISTED_COUNT:,} more"
        return text

    def has_condition(self, condition: str) -> bool:
        """Return whether `condition` is one of the `--where` conditions that selected the rows."""

        def normalize_condition(text: str) -> tuple[str, str]:
            column, _, value = (part.strip() for part in text.partition("="))
            return column.casefold(), value if self.is_case_sensitive else value.casefold()

        return normalize_condition(condition) in map(normalize_condition, self.settings.where)


class Provenance(NamedTuple):
    """A summary of the data behind a result, saved as a document's `data`.

    The fields have the names of the JSON keys. A saved model may lack any of them.
    """

    settings: TableOptions = TableOptions()
    path: str | None = None
    name: str | None = None
    column: ColumnName | None = None  # The source of the values, which may be an adjusted close.
    rows: int | None = None
    usable_rows: int | None = None
    n: int | None = None
    skipped: int | None = None
    left_out: int | None = None
    mean: float | None = None
    sd: float | None = None
    first_date: str | None = None
    last_date: str | None = None
    last_price: float | None = None
    periods_per_year: float | None = None
    checksum: str | None = None
    members: tuple[Any, ...] = ()  # For a panel, the Provenance of each series.
    exog: PredictorSources = ()

    @property
    def transform(self) -> Transform:
        return resolve_transform(self.settings)

    @property
    def quantity(self) -> str:
        """A description of the values, such as "log return of Close"."""
        if self.column:
            column_label = self.column.label
        elif self.members:
            column_label = f"{len(self.members):,} series"
        else:
            column_label = "value"
        return self.transform.description_template.format(column_label)


@dataclass(frozen=True)
class PreparedSeries:
    """The values to fit, with the rows from which they were computed."""

    raw: RawSeries
    settings: TableOptions
    column: ColumnName
    rows: PriceColumns
    values: FloatArray
    warnings: tuple[ResultWarning, ...]
    excluded_count: int = 0  # Rows and changes excluded as closures, gaps, rolls or a flat start.
    row_indices: IntArray | None = None  # Each value's index in `rows`; None if none is excluded.
    is_imputed: BoolArray | None = None  # For each value; None if all are observed.
    exogenous: Predictors = ()  # Of volatility, on their own dates.

    @property
    def name(self) -> str | None:
        return self.raw.name

    @property
    def transform(self) -> Transform:
        return resolve_transform(self.settings)

    @property
    def has_prices(self) -> bool:
        return get_input_return_type(self.settings) is None

    @property
    def row_selector(self) -> slice | IntArray:
        """Selects the row of each value from `rows`. A change belongs to its later row."""
        return slice(self.transform.lag, None) if self.row_indices is None else self.row_indices

    @property
    def value_rows(self) -> IntArray:
        """The index in `rows` of each value."""
        return np.arange(self.rows.row_count)[self.row_selector]

    @cached_property
    def dates(self) -> DateArray | None:
        return None if self.rows.dates is None else self.rows.dates[self.row_selector]

    @property
    def timestamps(self) -> Timestamps:
        """The date and UTC offset of each value, for a series that has dates."""
        assert self.dates is not None
        offsets = self.rows.utc_offsets
        return Timestamps(self.dates, None if offsets is None else offsets[self.row_selector])

    @cached_property
    def lines(self) -> IntArray:
        return self.rows.lines[self.row_selector]

    @cached_property
    def weights(self) -> FloatArray | None:
        """The product of the `--weights` column and the `--half-life` decay."""
        column = None if self.rows.weights is None else self.rows.weights[self.row_selector]
        if (half_life := self.settings.half_life) is None:
            return column
        decay = np.exp2(np.arange(1 - self.values.size, 1) / max(half_life, MIN_HALF_LIFE))
        return decay if column is None else decay * column

    @cached_property
    def jumps(self) -> Jumps:
        """The suspect jumps that affect the values, as indices into `rows`."""
        if not self.has_prices:
            return NO_JUMPS
        jumps = find_jumps(self.rows.prices, self.transform)
        if self.row_indices is None:
            return jumps
        return jumps._replace(splits=np.intersect1d(jumps.splits, self.row_indices))

    @cached_property
    def provenance(self) -> Provenance:
        _, mean, variance = WeightedPoints(self.values).compute_moments()
        dates = self.rows.dates
        checksum = zlib.crc32(np.ascontiguousarray(self.values).data)
        if self.rows.weights is not None:
            weights = np.ascontiguousarray(self.rows.weights[self.row_selector])
            checksum = zlib.crc32(weights.data, checksum)
        return Provenance(
            settings=self.settings,
            path=self.raw.path,
            name=self.raw.name,
            column=self.column,
            rows=self.raw.total_row_count,
            usable_rows=self.raw.usable_row_count,
            n=self.values.size,
            skipped=self.raw.skipped_row_count,
            left_out=self.excluded_count,
            mean=mean,
            sd=variance**0.5,
            first_date=None if dates is None else format_iso_date(dates[0]),
            last_date=None if dates is None else format_iso_date(dates[-1]),
            last_price=float(self.rows.prices[-1]) if self.has_prices else None,
            periods_per_year=None if dates is None else estimate_periods_per_year(dates),
            checksum=f"{checksum:08x}",
            exog=tuple(predictor.source for predictor in self.exogenous),
        )

    def slice_values(self, start: int, stop: int | None = None) -> PreparedSeries:
        """Return `values[start:stop]` with their rows, as views of this series' arrays."""
        start, stop, _ = slice(start, stop).indices(self.values.size)
        if stop - start == self.values.size:
            return self
        lag = self.transform.lag
        if self.row_indices is not None and start < stop:
            row_slice = slice(self.row_indices[start] - lag, self.row_indices[stop - 1] + 1)
            row_indices = self.row_indices[start:stop] - row_slice.start
        else:
            row_slice = slice(start, stop + lag)
            row_indices = None
        return replace(
            self,
            rows=self.rows.take_rows(row_slice),
            values=self.values[start:stop],
            row_indices=row_indices,
            is_imputed=None if self.is_imputed is None else self.is_imputed[start:stop],
        )

    def select_window(self, start: int, stop: int) -> PreparedSeries:
        """Return `values[start:stop]` with the bounds recorded, for a rolling fit."""
        settings = replace(self.settings, window=(start, stop))
        return replace(self.slice_values(start, stop), settings=settings)

    def find_date_range(self, first_date: str, last_date: str) -> tuple[int, int] | None:
        """Return the (start, stop) of the values whose rows span these ISO dates, if any."""
        row_dates = self.rows.dates
        if row_dates is None or self.dates is None:
            return None
        first, last = np.array([first_date, last_date], dtype="datetime64[us]")
        first_row = int(row_dates.searchsorted(first))
        stop = int(self.dates.searchsorted(last, side="right"))
        if not stop or first_row == row_dates.size:
            return None
        if row_dates[first_row] != first or self.dates[stop - 1] != last:
            return None
        start = first_row
        if self.row_indices is not None:
            start = int(self.row_indices.searchsorted(first_row + self.transform.lag))
        return (start, stop) if start < stop else None
