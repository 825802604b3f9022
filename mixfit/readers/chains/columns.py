"""Parse the columns under one header of an option chain."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixfit.arrays import BoolArray, DateArray, FloatArray
from mixfit.errors import MixfitError
from mixfit.readers.cells.date_formats import infer_date_formats
from mixfit.readers.cells.dates import NUMERIC_DATE_FORMATS, parse_dates
from mixfit.readers.cells.kinds import CellKind, classify_cell
from mixfit.readers.cells.numbers import parse_numbers
from mixfit.readers.cells.shapes import encode_cells
from mixfit.readers.chains.sections import DataRow

DATE_FORMAT_SAMPLE_SIZE = 500
MIN_MAGNITUDE = 1e-30  # a smaller number is read as zero, so that squares cannot underflow
MAX_MAGNITUDE = 1e30
NO_DATE = np.datetime64("NaT", "us")
EARLIEST_DATE = np.datetime64("1900-01-01", "us")
LATEST_DATE = np.datetime64("2200-01-01", "us")


@dataclass(frozen=True, kw_only=True)
class ColumnParser:
    """Parses cells of `rows`. Each method takes candidate columns, and uses the first with data."""

    rows: Sequence[DataRow]
    label: str
    decimal: str
    date_format: str | None

    def get_texts(self, index: int) -> list[str]:
        return [row.cells[index] if index < len(row.cells) else "" for row in self.rows]

    def parse_numbers(self, indices: Sequence[int]) -> tuple[FloatArray, BoolArray]:
        """Return the values, and whether each cell is text that is not a number."""
        for index in indices:
            texts = [text.removesuffix("s") for text in self.get_texts(index)]  # marks a settlement
            values, is_missing = parse_numbers(encode_cells(texts), self.decimal)
            is_missing |= np.array([text == "<empty>" for text in texts])
            values[np.abs(values) < MIN_MAGNITUDE] = 0
            is_number = np.abs(values) < MAX_MAGNITUDE
            if is_number.any():
                return np.where(is_number, values, np.nan), ~is_number & ~is_missing
        return np.full(len(self.rows), np.nan), np.zeros(len(self.rows), bool)

    def parse_dates(self, indices: Sequence[int], is_required: bool = False) -> DateArray:
        for index in indices:
            dates = self.parse_date_texts(self.get_texts(index), is_required)
            if not np.isnat(dates).all():
                return dates
        return np.full(len(self.rows), NO_DATE)

    def parse_date_texts(self, texts: Sequence[str], is_required: bool = False) -> DateArray:
        """Parse full dates. An unclear order of day and month is NaT, or if required an error."""
        distinct = [*dict.fromkeys(texts)]
        cells = encode_cells(distinct)
        sample = [text for text in distinct if text and ":" not in text[:3]]
        inferred = (
            infer_date_formats(sample[:DATE_FORMAT_SAMPLE_SIZE], self.decimal) if sample else []
        )
        formats = [name for name in inferred if "%d" in name or name in NUMERIC_DATE_FORMATS]
        if len(formats) > 1:
            formats = self._select_formats(formats)
        candidates = [parse_dates(cells, name, self.decimal).local_times for name in formats]
        if self.date_format:
            dates = parse_dates(cells, self.date_format, self.decimal).local_times
            if not np.isnat(dates).all():
                candidates = [dates]
        if len(candidates) > 1 and not np.array_equal(candidates[0], candidates[1], equal_nan=True):
            if is_required:
                raise MixfitError(
                    f"{self.label}: the date {sample[0]!r} can be day-first or month-first. Pass "
                    f"`--date-format {formats[0]}` or `--date-format {formats[1]}`.",
                    parameter="date_format",
                )
            candidates = []
        if not candidates:
            return np.full(len(texts), NO_DATE)
        dates = candidates[0]
        dates[(dates < EARLIEST_DATE) | (dates > LATEST_DATE)] = NO_DATE
        indices = {text: index for index, text in enumerate(distinct)}
        return dates[[indices[text] for text in texts]]

    def _select_formats(self, formats: Sequence[str]) -> list[str]:
        """Return those of `formats` that parse the most cells of any column."""
        sample = self.rows[:: len(self.rows) // DATE_FORMAT_SAMPLE_SIZE + 1]
        texts = {cell for row in sample for cell in (*row.cells, row.title.expiry)}
        cells = encode_cells(text for text in texts if classify_cell(text) is CellKind.DATE)
        counts = [np.sum(~np.isnat(parse_dates(cells, name).local_times)) for name in formats]
        return [name for name, count in zip(formats, counts, strict=True) if count == max(counts)]
