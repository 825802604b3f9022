"""Blocks that several views share: titles, warnings, summary tables and correlations."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mixfit.analysis.model_drift import ComponentTracking
from mixfit.analysis.summaries import compute_mean_correlations
from mixfit.arrays import FloatArray
from mixfit.data.series import Provenance
from mixfit.errors import ResultWarning
from mixfit.report.blocks import Block, SummaryRow, TableBlock, TableColumn, TextBlock
from mixfit.report.formatting import (
    NumberFormatter,
    format_count,
    select_row_indices,
)
from mixfit.report.labels import (
    describe_preprocessing,
    describe_sample,
    get_file_name,
    list_members,
)

MAX_MATRIX_SERIES = 10
MAX_LISTED_POSITIONS = 50
MAX_TERMINAL_ROWS = 60
MAX_TERMINAL_WARNINGS = 20
_DATE_LENGTH = len("YYYY-MM-DD")


def build_title(command: str, provenance: Provenance) -> TextBlock:
    """Build the first line of the output of `command`, which says what was read."""
    if provenance.n is None:
        return TextBlock(f"{command}: a user-specified model", "title")
    source = provenance.quantity
    if file_name := get_file_name(provenance):
        source += f" in {file_name}"
    filters = provenance.settings.where
    phrases = [source, *filters, *describe_preprocessing(provenance), describe_sample(provenance)]
    return TextBlock(f"{command}: {', '.join(phrases)}", "title")


def format_warnings(warnings: Iterable[ResultWarning], prefix: str = "") -> list[TextBlock]:
    """Build one block for each distinct warning, with `prefix` before its message."""
    return [TextBlock(prefix + warning.message, "warning") for warning in dict.fromkeys(warnings)]


def format_series_warnings(
    warnings_by_series: Iterable[tuple[str, Sequence[ResultWarning]]],
    max_warnings: int = MAX_TERMINAL_WARNINGS,
) -> list[TextBlock]:
    """Build blocks for the first `max_warnings` of several series, and count the others."""
    blocks = [
        block
        for name, warnings in warnings_by_series
        for block in format_warnings(warnings, f"{name}: ")
    ]
    if len(blocks) > max_warnings:
        note = f"{len(blocks) - max_warnings:,} more warnings are in the JSON documents."
        blocks[max_warnings:] = [TextBlock(note, "warning")]
    return blocks


def build_summary_row(
    provenance: Provenance, cells: dict[str, str], suffix: str = ""
) -> SummaryRow:
    """Build a summary row of `cells`, named by the series, any rolling window and `suffix`."""
    name_parts = [provenance.name, suffix]
    last_date = provenance.last_date
    if provenance.settings.window:
        _, stop_index = provenance.settings.window
        name_parts.insert(1, f"to {last_date or stop_index}")
        last_date = None  # a window is expected to end before the others
    return SummaryRow(name=" ".join(filter(None, name_parts)), cells=cells, last_date=last_date)


def build_sample_cells(provenance: Provenance) -> dict[str, str]:
    """Build the summary cells for the column name and the sample size."""
    return {"column": _get_column_label(provenance), "n": f"{provenance.n or 0:,}"}


def build_drift_cell(tracking: ComponentTracking | None) -> dict[str, str]:
    """Build the summary cell for the distance from the previous model, if there is one."""
    if tracking is None or tracking.drift is None:
        return {}
    return {"drift": f"{tracking.drift.distance:.4f}"}


def build_summary_blocks(
    command: str, rows: Sequence[SummaryRow], max_rows: int | None = None
) -> Iterator[Block]:
    """Yield a table with up to `max_rows` of `rows`, and mark series that end before the others."""
    displayed_rows = [rows[index] for index in select_row_indices(len(rows), max_rows or len(rows))]
    heading = f"{command}: {format_count(len(rows), 'result')}"
    if len(displayed_rows) < len(rows):
        heading += f", of which {len(displayed_rows)} are shown"
    latest_date = max((row.last_date[:_DATE_LENGTH] for row in rows if row.last_date), default="")

    def is_stale(row: SummaryRow) -> bool:
        return row.last_date is not None and row.last_date[:_DATE_LENGTH] < latest_date

    names = [f"{row.name} *" if is_stale(row) else row.name for row in displayed_rows]
    columns = [TableColumn("series", names, is_left_aligned=True)]
    for name in dict.fromkeys(name for row in displayed_rows for name in row.cells):
        columns.append(TableColumn(name, [row.cells.get(name, "") for row in displayed_rows]))
    yield TextBlock(heading, "title")
    yield TableBlock("", columns, is_summary=True)
    if any(map(is_stale, displayed_rows)):
        yield TextBlock(
            f"* ends earlier than the others, before {latest_date}.", "bad", is_summary=True
        )


def build_provenance_tables(
    command: str, provenances: Sequence[Provenance], settings: dict[str, str]
) -> Iterator[Block]:
    """Yield a report's tables of the data in `provenances`, and of `command` and its `settings`."""
    members = [
        member
        for provenance in provenances
        for member in list_members(provenance)
        if member.n is not None
    ]
    if members:
        cells = {
            "series": [member.name or _get_column_label(member) for member in members],
            "file": [get_file_name(member) for member in members],
            "quantity": [member.quantity for member in members],
            "sample": [describe_sample(member) for member in members],
            "excluded": [
                f"{(member.skipped or 0) + (member.left_out or 0):,}" for member in members
            ],
            "checksum": [member.checksum or "" for member in members],
        }
        yield TableBlock(
            "Data",
            [TableColumn(name, texts, is_left_aligned=True) for name, texts in cells.items()],
        )
    setting_columns = [
        TableColumn("setting", ["command", *settings], is_left_aligned=True),
        TableColumn("value", [command, *settings.values()], is_left_aligned=True),
    ]
    yield TableBlock("Settings", setting_columns)


def build_number_column(
    name: str, values: Iterable[float], format_value: NumberFormatter
) -> TableColumn:
    """Build a column titled `name` of `values`, each formatted by `format_value`."""
    return TableColumn(name, [format_value(value) for value in values])


def build_index_column(name: str, k: int) -> TableColumn:
    """Build a column titled `name` of the numbers 1 to `k`."""
    return TableColumn(name, [str(number) for number in range(1, k + 1)])


def build_drift_blocks(
    tracking: ComponentTracking | None, format_value: NumberFormatter
) -> Iterator[Block]:
    """Yield each component's change since the previous model, if `tracking` has one."""
    if tracking is None or tracking.drift is None:
        return
    drift = tracking.drift
    changes = drift.component_changes

    def format_change(change: float) -> str:
        return f"+{format_value(change)}" if change > 0 else format_value(change)

    columns = [
        TableColumn("id", [str(change.id) for change in changes]),
        TableColumn("weight change", [f"{change.weight:+z.2%}" for change in changes]),
        TableColumn("mean change", [format_change(change.mean) for change in changes]),
        TableColumn("sd change", [format_change(change.sd) for change in changes]),
    ]
    yield TableBlock("Changes since the previous fit", columns)
    since = f" since {drift.since}" if drift.since else ""
    yield TextBlock(f"Drift{since}: the CDF changed by at most {drift.distance:.4f}.")


def format_correlation(value: float) -> str:
    """Format the correlation `value` to two decimals."""
    return f"{value:z.2f}"


def build_correlation_table(heading: str, names: Sequence[str], matrix: FloatArray) -> TableBlock:
    """Build the lower triangle of `matrix` or, for many `names`, a summary of each of its rows."""
    series_count = len(names)
    if series_count <= MAX_MATRIX_SERIES:
        columns = [TableColumn(heading.lower(), names[1:], is_left_aligned=True)]
        for index, name in enumerate(names[:-1]):
            cells = [
                format_correlation(matrix[row_index, index]) if row_index > index else ""
                for row_index in range(1, series_count)
            ]
            columns.append(TableColumn(name, cells))
        return TableBlock("", columns)
    partner_indices = np.abs(matrix - np.eye(series_count)).argmax(axis=1)
    partner_correlations = matrix[np.arange(series_count), partner_indices]
    mean_correlations = compute_mean_correlations(matrix)
    columns = [
        TableColumn("series", names, is_left_aligned=True),
        build_number_column("mean correlation", mean_correlations, format_correlation),
        TableColumn(
            "most correlated with",
            [names[index] for index in partner_indices],
            is_left_aligned=True,
        ),
        build_number_column("correlation", partner_correlations, format_correlation),
    ]
    return TableBlock(heading, columns)


def _get_column_label(provenance: Provenance) -> str:
    return provenance.column.label if provenance.column else ""
