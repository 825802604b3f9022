"""Output-independent content blocks and the `View` that builds them. Text is never markup."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

lazy from matplotlib.figure import Figure

from mixfit.errors import MixfitError
from mixfit.options.plot import DEFAULT_DENSITY_OPTIONS, DensityOptions
lazy from mixfit.report.csv_rows import CsvRows
lazy from mixfit.serialization import Document

type TextTone = Literal["", "title", "strong", "aside", "good", "bad", "warning"]


class TextBlock(NamedTuple):
    """A paragraph. Blocks with `is_summary` set come first in an HTML report."""

    text: str
    tone: TextTone = ""
    is_summary: bool = False


class TableColumn(NamedTuple):
    """A table column of formatted cells. `title` may have several lines."""

    title: str
    cells: Sequence[str]
    is_left_aligned: bool = False

    @property
    def alignment(self) -> Literal["left", "right"]:
        return "left" if self.is_left_aligned else "right"


class TableBlock(NamedTuple):
    """A table whose first column labels the rows.

    `heading` appears only in HTML. A terminal shows each of `optional_column_groups` if it fits.
    """

    heading: str
    columns: Sequence[TableColumn]
    is_summary: bool = False
    optional_column_groups: Sequence[Sequence[TableColumn]] = ()


class FigureBlock(NamedTuple):
    """A rendered figure for an HTML report. `heading` is its alternative text."""

    heading: str
    png: bytes
    is_summary: bool = False


type Block = TextBlock | TableBlock | FigureBlock


class SummaryRow(NamedTuple):
    """One result in a summary table: `cells` by column title, and the data's `last_date`."""

    name: str
    cells: dict[str, str]
    last_date: str | None = None


# Aliases are evaluated lazily; the same types in a field annotation would import their modules.
type FigureFactory[R] = Callable[[Sequence[R]], Figure]
type DensityFigureFactory[R] = Callable[[Sequence[R], DensityOptions], Figure]
type CsvFactory[R] = Callable[[Sequence[R]], CsvRows]
type DocumentEncoder[R] = Callable[[R], Document]


@dataclass(frozen=True)
class View[R]:
    """The presentations of one result type. A series may have one result for each horizon.

    Attributes
    ----------
    build_blocks : callable
        Builds the text and tables for the results of one series.
    build_summary_row : callable, optional
        Builds a result's row in the summary table of several series.
    encode_document : callable, optional
        Encodes a result as a JSON document.
    build_csv_rows : callable, optional
        Builds the CSV output for the results of one series.
    figures : mapping
        Figure factories by kind. The first is the default.
    density_figures : mapping
        The factories of those `figures` that take `--bins` and `--band`.
    build_backtest_blocks : callable, optional
        Builds the backtest section, which only an HTML report includes because it is slow.
    """

    build_blocks: Callable[[Sequence[R]], Iterable[Block]]
    build_summary_row: Callable[[R], SummaryRow] | None = None
    encode_document: DocumentEncoder[R] | None = None
    build_csv_rows: CsvFactory[R] | None = None
    figures: Mapping[str, FigureFactory[R]] = field(default_factory=dict)
    density_figures: Mapping[str, DensityFigureFactory[R]] = field(default_factory=dict)
    build_backtest_blocks: Callable[[Sequence[R]], Iterable[Block]] | None = None

    def bind_figure(
        self,
        results: Sequence[R],
        kind: str | None = None,
        density: DensityOptions = DEFAULT_DENSITY_OPTIONS,
    ) -> Callable[[], Figure]:
        """Return a function that draws the figure of `kind`, or the default one, for `results`."""
        kind = kind or next(iter(self.figures))
        if kind in self.density_figures:
            return partial(self.density_figures[kind], results, density)
        draw_figure = self.figures.get(kind)
        if draw_figure is None:
            raise MixfitError(
                f"`--kind {kind}` is not one of {', '.join(self.figures)}.", parameter="kind"
            )
        density.check_unset("this figure has no histogram of one series")
        return partial(draw_figure, results)
