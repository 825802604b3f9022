"""Reduce the output of a job to what will be written or shown. This runs in the workers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mixfit.data.series import Provenance
from mixfit.errors import ResultWarning
from mixfit.options.run import OutputOptions
from mixfit.pipeline.request import AnalysisOutput, Command, Job
from mixfit.pipeline.updates import compare_with_stored
from mixfit.report.blocks import Block, SummaryRow
from mixfit.serialization import Document
lazy from mixfit.pipeline.update_alerts import list_var_alerts
lazy from mixfit.report.csv_rows import CsvRows
lazy from mixfit.report.figure_rendering import get_image_format, render_figure
lazy from mixfit.report.html import build_report_only_blocks
lazy from mixfit.serialization.history import compute_fingerprint

SECONDS_PER_FIGURE = 0.25
MAX_SERIES_WITH_FIGURES = 12  # on one HTML page

type OptionalCsv = CsvRows | None  # an alias keeps the import lazy


@dataclass(kw_only=True)
class RenderedOutput:
    name: str | None
    provenance: Provenance
    documents: list[Document]
    warnings: Sequence[ResultWarning]
    alerts: list[str]
    fingerprints: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    html_blocks: list[Block] = field(default_factory=list)  # shown on the HTML page only
    summary_rows: list[SummaryRow] = field(default_factory=list)  # in the table of many series
    csv: OptionalCsv = None
    figure: bytes | None = None


def render_output(
    command: Command, options: OutputOptions, job_count: int, job: Job, output: AnalysisOutput
) -> RenderedOutput:
    """Render the parts of `output` that `options` ask for, in a run of `job_count` jobs."""
    view = output.view
    results = output.results
    alerts: list[str] = []
    if options.update.path:
        results, alerts = compare_with_stored(results, job, options.update)
    rendered = RenderedOutput(
        name=job.name,
        provenance=job.analysis_input.provenance,
        documents=list(map(view.encode_document, results)) if view.encode_document else [],
        warnings=list(dict.fromkeys(warning for result in results for warning in result.warnings)),
        alerts=alerts,
    )
    if options.update.max_var is not None:
        rendered.alerts += list_var_alerts(rendered.documents[0], job.name, options.update.max_var)
    if options.update.history:
        rendered.fingerprints = [compute_fingerprint(result.model) for result in results]
    if view.build_csv_rows and (command.output_format == "csv" or options.csv is not None):
        rendered.csv = view.build_csv_rows(results)
    if options.plot:
        rendered.figure = render_figure(
            view.bind_figure(results, density=options.density),
            get_image_format(options.plot) or "png",
        )
    if options.report or not options.quiet:
        if job_count == 1:
            rendered.blocks = list(view.build_blocks(results))
        elif view.build_summary_row:
            rendered.summary_rows = list(map(view.build_summary_row, results))
    if options.report and job_count <= MAX_SERIES_WITH_FIGURES:
        rendered.html_blocks = build_report_only_blocks(
            view, results, job_count == 1, options.density
        )
    return rendered
