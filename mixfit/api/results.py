"""The base class of every result."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, timedelta, timezone
from typing import Any, NamedTuple, Self

import numpy as np
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from mixfit.analysis.model import AnalysisInput
from mixfit.api.keywords import PathLike, define_public_function
from mixfit.data.calendar import DAY, HOUR, infer_sampling_interval
from mixfit.data.panel import PreparedData, get_members
from mixfit.data.series import PriceColumns
from mixfit.errors import MixfitError, ResultWarning, format_for_python
from mixfit.options.plot import DensityOptions
from mixfit.pipeline.request import Request, ResultView
lazy from mixfit.report.blocks import Block, TextBlock
lazy from mixfit.report.figure_rendering import draw_styled_figure
lazy from mixfit.report.html import build_report_only_blocks, render_fragment, render_report
lazy from mixfit.report.terminal import format_blocks
lazy from mixfit.report.views.common import build_provenance_tables
lazy from mixfit.serialization import storage
lazy from mixfit.serialization.codec import encode_document

type InputIndex = pd.Index[Any] | None


class CompletedRun(NamedTuple):
    """The results of a function, with what they were computed from."""

    view: ResultView
    results: Sequence[Any]
    analysis_input: AnalysisInput
    input_index: InputIndex = None  # of the caller's pandas object
    request: Request | None = None


class Result:
    """A result. It displays as the command's tables, in a terminal and in a notebook."""

    def __init__(self, run: CompletedRun) -> None:
        self._run = run
        self._result = run.results[-1]

    @property
    def warnings(self) -> list[ResultWarning]:
        """The warnings of the document, each with a `code` and a `message`."""
        return [
            ResultWarning(str(code), format_for_python(message))
            for code, message in self._result.warnings
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON document that the command writes."""
        return self._encode_result(self._result)

    @define_public_function()
    def save(self, path: PathLike) -> None:
        """Write the JSON document atomically, for `mixfit.load` and the commands.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write. It may not be the input table.
        """
        results = self._run.results
        documents = map(self._encode_result, results)
        self._write_file(path, [encode_document(item, len(results) == 1) for item in documents])

    @define_public_function()
    def report(self, path: PathLike) -> None:
        """Write the tables and figures as one self-contained HTML page.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write.
        """
        view, results, analysis_input, _, request = self._run
        blocks = list(self._iter_blocks())
        if view.figures:
            blocks += build_report_only_blocks(view, results)
        provenance = analysis_input.provenance
        options = request.describe_options() if request else {}
        provenance_table = build_provenance_tables(
            self.to_dict().get("method", ""), [provenance], options
        )
        paths = [item.path for item in (provenance, *provenance.members)]
        self._write_file(path, [render_report(blocks, provenance_table, paths)])

    @define_public_function()
    def plot(
        self, kind: str | None = None, *, bins: int | None = None, band: int | None = None
    ) -> Figure:
        """Draw the result.

        Parameters
        ----------
        kind : str, optional
            A kind of `mixfit plot`, such as "qq". By default, the figure of `--plot`.
        bins : int, optional
            The number of histogram bins. By default, enough to resolve the narrowest component.
        band : int, optional
            The number of bootstrap draws, such as 200, for a 95% confidence band of the density.

        Returns
        -------
        matplotlib.figure.Figure
        """
        density = DensityOptions(bins=bins, band=band)
        return draw_styled_figure(self._run.view.bind_figure(self._run.results, kind, density))

    def __repr__(self) -> str:
        return format_blocks(self._iter_blocks())

    def _repr_html_(self) -> str:
        return render_fragment(self._iter_blocks())

    def _iter_blocks(self) -> Iterator[Block]:
        for block in self._run.view.build_blocks(self._run.results):
            if isinstance(block, TextBlock):
                block = block._replace(text=format_for_python(block.text))
            yield block

    def _encode_result(self, result: Any) -> dict[str, Any]:
        assert self._run.view.encode_document is not None
        return self._run.view.encode_document(result)

    def _get_table(self, field: str, index: str) -> pd.DataFrame:
        """Return the list `field` of the document as a DataFrame indexed by the key `index`."""
        rows = self.to_dict().get(field)
        return pd.DataFrame(rows).set_index(index) if rows else pd.DataFrame()

    def _write_file(self, path: PathLike, content: list[bytes]) -> None:
        path = os.fspath(path)
        provenance = self._run.analysis_input.provenance
        input_paths = [item.path for item in (provenance, *provenance.members) if item.path]
        if storage.resolve_path(path) in map(storage.resolve_path, input_paths):
            message = f"{path} is the input, and would be lost. Write to another name."
            raise MixfitError(message, parameter="path")
        storage.check_writable(path)
        with storage.StagedFiles() as staged_files:
            staged_files.add_file(path, content)
            staged_files.commit_all()

    def _with_result(self, view: ResultView, result: Any) -> Self:
        return type(self)(self._run._replace(view=view, results=[result]))

    def _to_analysis_input(self) -> AnalysisInput:
        """Return what the next function receives: the data, and the model if this is one."""
        return self._run.analysis_input


def build_date_index(rows: PriceColumns) -> pd.DatetimeIndex:
    """Return the dates of `rows`. Intraday times with UTC offsets stay instants, so they align."""
    assert rows.dates is not None
    index = pd.DatetimeIndex(rows.dates, name="date")
    offsets = rows.utc_offsets
    if offsets is None or not offsets.any() or infer_sampling_interval(rows.dates) >= DAY - HOUR:
        return index
    instants = (index - pd.to_timedelta(offsets, unit="s")).tz_localize(UTC).rename("date")
    if offsets.min() < offsets.max():  # daylight saving, in a zone whose name is unknown
        return instants
    return instants.tz_convert(timezone(timedelta(seconds=int(offsets[0]))))


def build_indexed_frame(
    columns: Mapping[str, Any], data: PreparedData, rows: Any, input_index: InputIndex
) -> pd.DataFrame:
    """Return `columns`, which describe `data.values[rows]`, on the caller's index or on dates."""
    first = get_members(data)[0]
    if input_index is not None:
        index = input_index[data.lines[rows]]
    elif data.dates is not None:
        index = build_date_index(first.rows)[first.row_selector][rows]
    else:
        positions = first.lines if first.raw.location_noun == "row" else first.value_rows
        index = pd.Index(np.asarray(positions[rows]))
    return pd.DataFrame({name: values for name, values in columns.items() if name != "date"}, index)
