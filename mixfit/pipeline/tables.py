"""The interface of an input table, and its implementation for files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from mixfit.data.series import RawSeries
from mixfit.errors import SeriesFailure
from mixfit.options.table import TableOptions
from mixfit.pipeline.request import Request
from mixfit.readers.files.source import InputSource
lazy from mixfit.readers.read import (
    CORPORATE_ACTION_FIELDS,
    HIGH_LOW_VOLUME_FIELDS,
    SeriesSplitOptions,
    read_raw_series,
)

type ReadOutcome = RawSeries | SeriesFailure


class InputTable(Protocol):
    """A file, or values in memory."""

    @property
    def path(self) -> str | None:
        """The absolute path, or None if the table cannot be read again."""

    @property
    def inherits_column(self) -> bool:
        """Whether a model's column selects the values. In memory, the caller has done that."""

    def read_series(
        self, selections: Sequence[TableOptions], request: Request
    ) -> list[ReadOutcome]:
        """Return one outcome for each selection, or several if `request` splits the table."""


@dataclass(frozen=True)
class FileTable:
    source: InputSource
    inherits_column: bool = True

    @property
    def path(self) -> str | None:
        return self.source.path

    def read_series(
        self, selections: Sequence[TableOptions], request: Request
    ) -> list[ReadOutcome]:
        split = SeriesSplitOptions(request.inputs.by, request.inputs.all_columns)
        extra_fields: tuple[str, ...] = (
            HIGH_LOW_VOLUME_FIELDS if request.requirements.uses_bars else ()
        )
        if request.returns_object:
            extra_fields = HIGH_LOW_VOLUME_FIELDS + CORPORATE_ACTION_FIELDS
        return read_raw_series(self.source, selections, split, extra_fields)
