"""The interface of tables whose cells have types: worksheets, Parquet files and DataFrames."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mixfit.errors import MixfitError
from mixfit.readers.cells.typed import TypedColumn


class TypedTable(ABC):
    """A table whose numbers and dates need no parsing.

    Attributes
    ----------
    headings : list of tuple of str, or None
        Each column's header cells. None if the header must be found among the rows.
    sheet_name : str or None
        The name of a worksheet.
    other_sheet_names : tuple of str
        The other visible worksheets of its workbook.
    """

    headings: list[tuple[str, ...]] | None = None
    sheet_name: str | None = None
    other_sheet_names: tuple[str, ...] = ()

    @abstractmethod
    def read_rows(self, max_rows: int) -> Sequence[Sequence[Any]]:
        """Return up to `max_rows` rows from the top, not counting `headings`."""

    @abstractmethod
    def read_columns(self, indices: Sequence[int], header_row_count: int) -> dict[int, TypedColumn]:
        """Return the columns at `indices`, below the first `header_row_count` lines."""

    def get_line_cells(self, line: int) -> Sequence[Any]:
        """Return the cells of `line`, counted from 1, if that line can be a title or a footer."""
        return ()


@contextmanager
def translate_library_errors(source_name: str) -> Iterator[None]:
    """Convert the errors of pyarrow and calamine, which have no single type for a damaged file."""
    try:
        yield
    except MixfitError:
        raise
    except Exception as error:
        raise MixfitError(
            f"{source_name}: cannot be read: it is damaged, locked or too large ({error}). "
            "Save it again, or as CSV."
        ) from error
