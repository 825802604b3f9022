"""Blocks as HTML: a self-contained report, or a fragment for a notebook."""

import base64
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

lazy import jinja2

from mixfit.errors import format_for_cli
from mixfit.options.plot import DEFAULT_DENSITY_OPTIONS, DensityOptions
from mixfit.report.blocks import Block, FigureBlock, TableBlock, TableColumn, TextBlock, View
from mixfit.report.figure_rendering import render_figure
from mixfit.report.formatting import sanitize_text, select_row_indices
from mixfit.report.path_redaction import make_path_redactor
from mixfit.version import __version__

COMMAND_TITLES = {
    "kmeans": "k-means clustering",
    "em": "Mixture model by EM",
    "gmm": "Mixture model",
    "hmm": "Hidden Markov model",
    "describe": "Descriptive statistics",
    "eval": "Density, CDF and quantiles",
    "score": "Regime classification",
    "forecast": "Risk forecast",
    "backtest": "Out-of-sample backtest",
    "option": "Option values",
    "allocate": "Portfolio allocation",
}
MAX_REPORT_WARNINGS = 1_000
MAX_REPORT_BYTES = 1_900_000  # small enough to attach to an email


class _SectionLimits(NamedTuple):
    max_table_rows: int
    max_figures: int


# Tried in order until the report is smaller than MAX_REPORT_BYTES.
_REPORT_LIMITS = (
    _SectionLimits(max_table_rows=100_000, max_figures=99),
    _SectionLimits(max_table_rows=2_000, max_figures=4),
    _SectionLimits(max_table_rows=400, max_figures=2),
    _SectionLimits(max_table_rows=60, max_figures=1),
    _SectionLimits(max_table_rows=20, max_figures=0),
)
_FRAGMENT_LIMITS = _SectionLimits(max_table_rows=200, max_figures=99)


def render_report(
    blocks: Iterable[Block],
    provenance_blocks: Iterable[Block],
    paths: Iterable[str | os.PathLike[str] | None] = (),
) -> bytes:
    """Render a self-contained HTML report: summary, details, warnings, then data and settings.

    `provenance_blocks` form the last section. Files appear without their directories; `paths`
    are those that the run read or wrote.
    """
    redact_paths = make_path_redactor(paths)
    titles: list[str] = []
    warnings: list[Block] = []
    content_blocks: list[Block] = []
    for original_block in blocks:
        block = _map_text(original_block, redact_paths)
        if isinstance(block, TextBlock) and block.tone == "title":
            titles.append(block.text)
        elif isinstance(block, TextBlock) and block.tone == "warning":
            warnings.append(block)
        else:
            content_blocks.append(block)
    sections: dict[str, Sequence[Block]] = {
        "": [block for block in content_blocks if block.is_summary],
        "Details": [block for block in content_blocks if not block.is_summary],
        "Warnings": warnings or [TextBlock("None.")],
        "Data and settings": [_map_text(block, redact_paths) for block in provenance_blocks],
    }
    command, _, subtitle = next(iter(titles), "mixfit").partition(": ")
    for limits in _REPORT_LIMITS:
        content = _render_template(
            "report.html",
            title=COMMAND_TITLES.get(command, command),
            subtitle=subtitle,
            sections={name: _limit_blocks(section, limits) for name, section in sections.items()},
            warning_count=len(warnings),
        ).encode()
        if len(content) < MAX_REPORT_BYTES:
            break
    return content


def build_report_only_blocks(
    view: View[Any],
    results: Sequence[Any],
    is_only_series: bool = True,
    density: DensityOptions = DEFAULT_DENSITY_OPTIONS,
) -> list[Block]:
    """Build the blocks that only a report has: the figure and, if `is_only_series`, a backtest."""
    kind = next(iter(view.figures))
    blocks: list[Block] = [
        FigureBlock(
            f"Figure: {kind}",
            render_figure(view.bind_figure(results, density=density)),
            is_summary=is_only_series,
        )
    ]
    if is_only_series and view.build_backtest_blocks:
        blocks.extend(view.build_backtest_blocks(results))
    return blocks


def render_fragment(blocks: Iterable[Block]) -> str:
    """Render `blocks` as an HTML fragment for a notebook."""
    return _render_template("blocks.html", blocks=_limit_blocks(blocks, _FRAGMENT_LIMITS))


def _map_text(block: Block, convert_text: Callable[[str], str]) -> Block:
    """Apply `convert_text` to the text or the cells of `block`, including all optional columns."""
    if isinstance(block, TextBlock):
        return TextBlock(convert_text(block.text), block.tone, is_summary=block.is_summary)
    if isinstance(block, TableBlock):
        columns = [
            TableColumn(
                convert_text(column.title),
                [*map(convert_text, column.cells)],
                column.is_left_aligned,
            )
            for column in _list_all_columns(block)
        ]
        return TableBlock(block.heading, columns, is_summary=block.is_summary)
    return block


def _list_all_columns(table: TableBlock) -> list[TableColumn]:
    return [*table.columns, *(column for group in table.optional_column_groups for column in group)]


def _limit_blocks(blocks: Iterable[Block], limits: _SectionLimits) -> list[Block]:
    """Shorten the tables in `blocks` and drop the figures that exceed `limits`."""
    limited_blocks: list[Block] = []
    figure_count = 0
    for block in blocks:
        if isinstance(block, TableBlock):
            block = _limit_table(block, limits.max_table_rows)
        elif isinstance(block, FigureBlock):
            figure_count += 1
            if figure_count > limits.max_figures:
                continue
        limited_blocks.append(block)
    return limited_blocks


def _limit_table(table: TableBlock, max_rows: int) -> TableBlock:
    row_count = len(table.columns[0].cells)
    indices = select_row_indices(row_count, max_rows)
    heading = table.heading
    if len(indices) < row_count:
        heading += f" ({len(indices):,} of {row_count:,} rows)"
    columns = [
        column._replace(cells=[column.cells[index] for index in indices])
        for column in _list_all_columns(table)
    ]
    return TableBlock(heading, columns)


def _render_template(name: str, **variables: Any) -> str:
    return _get_environment().get_template(name).render(version=__version__, **variables)


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mixfit.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        # Markup, a subclass of str, is already escaped and must keep its type.
        finalize=lambda value: sanitize_text(value) if type(value) is str else value,
    )
    environment.tests["table"] = lambda block: isinstance(block, TableBlock)
    environment.tests["image"] = lambda block: isinstance(block, FigureBlock)
    environment.filters["format_for_cli"] = format_for_cli
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment
