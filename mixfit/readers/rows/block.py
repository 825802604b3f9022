"""The columns to read, and their parsed cells in one block of lines."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mixfit.arrays import BoolArray
from mixfit.readers.cells.dates import ParsedDates
from mixfit.readers.cells.numbers import ParsedNumbers
from mixfit.readers.cells.shapes import TextCells
from mixfit.readers.layout.head import InputColumn, TextRow

type CodeArray = NDArray[np.int32]


class ReadPlan(NamedTuple):
    """The columns to read in one pass over a table."""

    required_numbers: Sequence[InputColumn]
    optional_numbers: Sequence[InputColumn]  # an invalid cell does not invalidate its row
    dates: InputColumn | None
    times: InputColumn | None
    tickers: Sequence[InputColumn]  # labels that may distinguish series
    selectors: Sequence[InputColumn]  # those of them that --where or --by name
    contracts: Sequence[InputColumn]

    @property
    def numbers(self) -> list[InputColumn]:
        return [*self.required_numbers, *self.optional_numbers]

    @property
    def labels(self) -> list[InputColumn]:
        return [*dict.fromkeys((*self.tickers, *self.contracts))]

    @property
    def columns(self) -> list[InputColumn]:
        return [*self.numbers, *filter(None, (self.dates, self.times)), *self.labels]


class BlockLabels(NamedTuple):
    """A dictionary-encoded column of text."""

    codes: CodeArray  # indices into `texts`
    texts: Sequence[str]


class BlockLines(Protocol):
    """The unparsed lines of a block. Blocks of regular rows never need them."""

    @property
    def is_blank(self) -> BoolArray:
        """Whether each line has no characters, or belongs to the preamble."""

    def get_fields(self, index: int) -> TextRow:
        """Return the fields of the line at `index`, or an empty list if all are empty."""


class ParsedBlock(NamedTuple):
    """Every array has one entry for each line. Dictionaries are keyed by column index."""

    lines: BlockLines
    is_ragged: BoolArray  # the line has too few or too many fields
    numbers: dict[int, ParsedNumbers]
    dates: ParsedDates | None
    labels: dict[int, BlockLabels]
    texts: dict[int, TextCells]  # of the numbers and dates that were parsed from text cells

    def get_cell_text(self, line_index: int, column_index: int) -> str:
        """Return the text of one cell of a number or date column."""
        if column_index in self.texts:
            cell: bytes = self.texts[column_index][line_index]
            return cell.decode(errors="replace").strip()
        return "".join(self.lines.get_fields(line_index)[column_index : column_index + 1])
