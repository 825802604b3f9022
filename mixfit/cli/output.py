"""Write the results of a run: to files, to standard output, and as tables on standard error."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mixfit.analysis.model import SavedModel
from mixfit.cli.rendering import RenderedOutput
from mixfit.errors import MixfitError, SeriesFailure, get_option_name
from mixfit.options.run import STANDARD_STREAM, OutputOptions
from mixfit.pipeline.request import Request
from mixfit.pipeline.updates import group_models_by_name
from mixfit.report.blocks import Block, TextBlock
from mixfit.serialization import Document, storage
from mixfit.serialization.codec import encode_document
lazy from mixfit.report import csv_rows, html, terminal
lazy from mixfit.report.views import common
lazy from mixfit.serialization.history import append_history


@dataclass(frozen=True, kw_only=True)
class RunOutput:
    request: Request
    options: OutputOptions
    outcomes: Sequence[RenderedOutput | SeriesFailure]
    has_names: bool  # the series have names, even if only one of them succeeded
    input_paths: Sequence[str | None]
    figure_paths: Sequence[str]
    dropped_names: Sequence[str | None] = ()  # stored series that have left the input

    @cached_property
    def rendered(self) -> list[RenderedOutput]:
        return [outcome for outcome in self.outcomes if isinstance(outcome, RenderedOutput)]

    @property
    def failures(self) -> list[SeriesFailure]:
        return [outcome for outcome in self.outcomes if isinstance(outcome, SeriesFailure)]

    @property
    def error_lines(self) -> list[str]:
        return [
            f"Error: {error}" if name is None else f"Error: series {name}: {error}"
            for name, error in self.failures
        ]

    @property
    def notes(self) -> list[str]:
        """Lines for standard error that `--quiet` does not suppress, and that are no failure."""
        return [
            f"Note: series {name} has left the input, "
            f"and was dropped from {self.options.update.path}."
            for name in self.dropped_names
            if self.rendered and not self.options.update.force
        ]

    @property
    def alerts(self) -> list[str]:
        return [*rendered.alerts for rendered in self.rendered]

    @property
    def documents(self) -> list[Document]:
        return [*rendered.documents for rendered in self.rendered]

    def write_files(
        self, staged_files: storage.StagedFiles, stored_models: Sequence[SavedModel]
    ) -> None:
        """Stage the remaining files, and replace all targets together."""
        options = self.options
        update = options.update
        is_rolling = getattr(self.request.options, "rolling", None)
        is_indented = not (self.has_names or is_rolling or len(self.documents) > 1)

        def stage_documents(path: str, documents: Iterable[Document]) -> None:
            staged_files.add_file(path, (encode_document(item, is_indented) for item in documents))

        if options.csv and options.csv != STANDARD_STREAM:
            staged_files.add_file(options.csv, self._encode_csv())
        if options.json and options.json != STANDARD_STREAM:
            stage_documents(options.json, self.documents)
        if update.path:
            stage_documents(update.path, self._iter_latest_documents(stored_models))
        if options.report:
            staged_files.add_file(options.report, [self._render_html()])
        new_paths = [
            path for path in (update.path, update.history) if path and not Path(path).exists()
        ]
        if update.history:
            # Before the commit: if the run is killed in between, a rerun adds no second line.
            fingerprints = [*rendered.fingerprints for rendered in self.rendered]
            append_history(update.history, zip(self.documents, fingerprints, strict=True))
        staged_files.commit_all()
        for path in new_paths:
            storage.set_owner_from_directory(path)

    def _iter_latest_documents(self, stored_models: Sequence[SavedModel]) -> Iterator[Document]:
        """Yield the new documents of each series or, if it failed, its stored ones."""
        stored_by_name = group_models_by_name(stored_models)
        for outcome in self.outcomes:
            if isinstance(outcome, RenderedOutput):
                yield from outcome.documents
            else:
                yield from (model.document for model in stored_by_name.get(outcome.name, []))

    def show_tables(self) -> None:
        written = self.options.file_paths
        if len(self.figure_paths) > 1:
            written.append(f"{len(self.rendered):,} figures")
        else:
            written += self.figure_paths
        blocks = list(self._iter_blocks(common.MAX_TERMINAL_ROWS, common.MAX_TERMINAL_WARNINGS))
        if written:
            blocks.append(TextBlock(f"Wrote {', '.join(written)}.", "aside"))
        if self._encode_standard_output() is None:
            output_format = self.request.command.output_format.upper()
            hint = f"For the {output_format}, add -o FILE or -o -, or pipe it on."
            blocks.append(TextBlock(hint, "aside"))
        terminal.print_blocks(blocks)

    def _iter_blocks(self, max_rows: int | None, max_warnings: int) -> Iterator[Block]:
        if len(self.outcomes) == 1:
            yield from self.rendered[0].blocks
            return
        if rows := [*rendered.summary_rows for rendered in self.rendered]:
            yield from common.build_summary_blocks(self.request.command.name, rows, max_rows)
        warnings = [
            (rendered.name or "the series", rendered.warnings) for rendered in self.rendered
        ]
        yield from common.format_series_warnings(warnings, max_warnings)

    def _render_html(self) -> bytes:
        problems = [*self.error_lines, *self.alerts][: html.MAX_REPORT_WARNINGS]
        blocks = [
            *(TextBlock(line, "bad", is_summary=True) for line in problems),
            *self._iter_blocks(None, html.MAX_REPORT_WARNINGS),
            *(block for rendered in self.rendered for block in rendered.html_blocks),
        ]
        provenances = [rendered.provenance for rendered in self.rendered]
        options = {
            get_option_name(keyword): text
            for keyword, text in self.request.describe_options().items()
        }
        paths = [
            *self.input_paths,
            *self.options.file_paths,
            *(provenance.path for provenance in provenances),
        ]
        provenance_table = common.build_provenance_tables(
            self.request.command.name, provenances, options
        )
        return html.render_report(blocks, provenance_table, paths)

    def write_standard_output(self) -> None:
        if sys.stdout is None:
            return
        try:
            sys.stdout.buffer.writelines(self._encode_standard_output() or ())
            sys.stdout.buffer.flush()
        except BrokenPipeError:
            raise  # click ends the run without a message
        except OSError as error:
            # Otherwise Python flushes again at exit, and prints a second error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise MixfitError(f"Cannot write to standard output: {error.strerror}.") from error

    def _encode_standard_output(self) -> Iterable[bytes] | None:
        """Return the data for standard output, or None if it is withheld from a terminal."""
        options = self.options
        output_format = self.request.command.output_format
        if options.csv == STANDARD_STREAM:
            return self._encode_csv()
        if options.json != STANDARD_STREAM:
            path = options.csv if output_format == "csv" else options.json or options.update.path
            if path or output_format == "figure":
                return ()
            if sys.stdout is not None and sys.stdout.isatty():
                return None
        return (
            self._encode_csv() if output_format == "csv" else map(encode_document, self.documents)
        )

    def _encode_csv(self) -> Iterator[bytes]:
        tables = [(rendered.name or "", rendered.csv) for rendered in self.rendered if rendered.csv]
        return csv_rows.encode_csv(tables, self.has_names)
