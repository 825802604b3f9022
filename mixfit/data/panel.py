"""Several series on common rows."""

import zlib
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixfit.arrays import BoolArray, DateArray, FloatArray, IntArray
from mixfit.data.series import PreparedSeries, Provenance, RawSeries
from mixfit.data.transforms import Transform
from mixfit.errors import ResultWarning
from mixfit.options.table import TableOptions
lazy from mixfit.data.currencies import CurrencyConversion

type OptionalConversion = CurrencyConversion | None


@dataclass(frozen=True)
class Panel:
    """The result of `join_series`. It has the attributes of `PreparedSeries` that analyses use."""

    members: tuple[PreparedSeries, ...]  # All on the same rows.
    join_warnings: tuple[ResultWarning, ...] = ()
    conversion: OptionalConversion = None  # Already applied to the members, but not to their `raw`.
    other_series: tuple[RawSeries, ...] = ()  # The inputs that a book does not hold.

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(member.name or member.column.label for member in self.members)

    @cached_property
    def values(self) -> FloatArray:
        """The values, with shape (rows, series)."""
        return np.array([member.values for member in self.members]).T

    @cached_property
    def is_imputed(self) -> BoolArray:
        """Whether each value is imputed rather than observed, with shape (rows, series)."""
        mask = np.zeros((self.members[0].values.size, len(self.members)), bool)
        for index, member in enumerate(self.members):
            if member.is_imputed is not None:
                mask[:, index] = member.is_imputed
        return mask

    @cached_property
    def is_cash(self) -> BoolArray:
        """Whether each series has constant values, and therefore no risk, with shape (series,)."""
        return np.array([np.ptp(member.values) == 0 for member in self.members])

    @property
    def name(self) -> None:
        return None

    @property
    def transform(self) -> Transform:
        return self.members[0].transform

    @property
    def dates(self) -> DateArray | None:
        return self.members[0].dates

    @property
    def lines(self) -> IntArray:
        """The source line of each row, from the first series that was observed on it."""
        if self.members[0].is_imputed is None:
            return self.members[0].lines
        all_lines = np.column_stack([member.lines for member in self.members])
        return all_lines[np.arange(len(all_lines)), self.is_imputed.argmin(axis=1)]

    @property
    def weights(self) -> FloatArray | None:
        return self.members[0].weights

    @cached_property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """The join's warnings, then the members'. One that all share appears once, unprefixed."""
        counts = Counter(warning for member in self.members for warning in set(member.warnings))
        member_warnings = (
            warning if counts[warning] == len(self.members) else prefix_warning(name, warning)
            for name, member in zip(self.names, self.members, strict=True)
            for warning in member.warnings
        )
        return (*self.join_warnings, *dict.fromkeys(member_warnings))

    @cached_property
    def provenance(self) -> Provenance:
        members = tuple(
            member.provenance._replace(name=name, exog=())
            for name, member in zip(self.names, self.members, strict=True)
        )
        first = members[0]
        checksum = zlib.crc32("".join(member.checksum or "" for member in members).encode())
        shared_settings = TableOptions(
            transform=first.settings.transform,
            holds=first.settings.holds,
            since=first.settings.since,
            until=first.settings.until,
            last=first.settings.last,
            resample=first.settings.resample,
            half_life=first.settings.half_life,
            outliers=first.settings.outliers,
            gaps=first.settings.gaps,
            window=first.settings.window,
        )
        return Provenance(
            settings=shared_settings,
            n=first.n,
            first_date=first.first_date,
            last_date=first.last_date,
            periods_per_year=first.periods_per_year,
            checksum=f"{checksum:08x}",
            members=members,
            exog=self.members[0].provenance.exog,
        )

    def slice_values(self, start: int, stop: int | None = None) -> Panel:
        """Return the panel of `values[start:stop]`."""
        return replace(
            self, members=tuple(member.slice_values(start, stop) for member in self.members)
        )

    def select_window(self, start: int, stop: int) -> Panel:
        """Return `values[start:stop]` with the bounds recorded, for a rolling fit."""
        return replace(
            self, members=tuple(member.select_window(start, stop) for member in self.members)
        )

    def find_date_range(self, first_date: str, last_date: str) -> tuple[int, int] | None:
        """Return the (start, stop) of the values whose rows span these ISO dates, if any."""
        return self.members[0].find_date_range(first_date, last_date)


PreparedData = PreparedSeries | Panel


def get_members(data: PreparedData) -> tuple[PreparedSeries, ...]:
    """Return the series of a panel, or the single series `data` in a tuple."""
    return data.members if isinstance(data, Panel) else (data,)


def prefix_warning(name: str, warning: ResultWarning) -> ResultWarning:
    """Return `warning` with the `name` of its series in front of the message."""
    return warning._replace(message=f"{name}: {warning.message}")
