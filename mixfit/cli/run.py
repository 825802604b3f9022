"""The steps of every command: validate, resolve the inputs, run the jobs, write and show."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import click

from mixfit.cli import output_paths
from mixfit.cli.output import RunOutput
from mixfit.cli.rendering import SECONDS_PER_FIGURE, RenderedOutput, render_output
from mixfit.errors import OptionError, SeriesFailure
from mixfit.execution.executor import TaskExecutor
from mixfit.options.run import STANDARD_STREAM, OutputOptions
from mixfit.pipeline.inputs import resolve_inputs
from mixfit.pipeline.registry import build_request
from mixfit.pipeline.request import Request
from mixfit.pipeline.runner import run_jobs, start_workers
from mixfit.pipeline.updates import check_jobs, list_dropped_names, load_stored_models
from mixfit.report.formatting import sanitize_text
from mixfit.report.progress import show_progress
from mixfit.serialization import storage

ALERT_EXIT_CODE = 4


def run_model_command(
    name: str, model_path: str | None, table_paths: Sequence[str], keywords: Mapping[str, Any]
) -> None:
    """Apply the model at `model_path` to `table_paths`, or else to the data that it records."""
    if table_paths:
        run_command(name, table_paths, keywords, model_path)
    else:
        run_command(name, [] if model_path is None else [model_path], keywords)


def run_command(
    name: str,
    input_paths: Sequence[str],
    keywords: Mapping[str, Any],
    initial_model_path: str | None = None,
) -> None:
    """Run the command `name` with the click values `keywords`, and exit with its status."""
    if keywords.get("book") == STANDARD_STREAM and not input_paths:
        # The document on standard input supplies both the book and the data.
        keywords = {**keywords, "book": {}}
    paths = list(input_paths) or [STANDARD_STREAM]
    options = OutputOptions.from_keywords(keywords)
    request = build_request(name, keywords)
    _check_standard_input([*paths, initial_model_path, *request.option_paths.values()], request)
    output_paths.check_output_options(options, request)

    output = _produce_output(request, options, paths, initial_model_path)
    if output.rendered:
        if not options.quiet:
            output.show_tables()
        output.write_standard_output()
    for line in (*output.error_lines, *output.alerts, *output.notes):
        click.echo(sanitize_text(line), err=True)
    # The lowest exit code is the most severe.
    exit_codes = [failure.error.exit_code for failure in output.failures]
    if exit_codes or output.alerts:
        raise click.exceptions.Exit(min(exit_codes, default=ALERT_EXIT_CODE))


def _check_standard_input(paths: Sequence[str | None], request: Request) -> None:
    reader_count = paths.count(STANDARD_STREAM)
    if reader_count > 1:
        raise OptionError("Only one input can come from standard input. Name the table's file.")
    if reader_count and (sys.stdin is None or sys.stdin.isatty()):
        noun = "model" if request.command.requires_model else "file"
        raise OptionError(f"Name a {noun}, or pipe one in.")


def _produce_output(
    request: Request, options: OutputOptions, paths: list[str], initial_model_path: str | None
) -> RunOutput:
    """Run the jobs and write the files, under the lock of the `--update` file."""
    update = options.update
    with (
        storage.lock_file(update.path) if update.path else nullcontext(),
        storage.StagedFiles() as staged_files,
        show_progress(options.quiet) as progress,
        TaskExecutor(request.execution.jobs, request.execution.scheduler, progress) as executor,
    ):
        stored_models = load_stored_models(update.path)
        inputs = resolve_inputs(
            request,
            paths,
            initial_model_path,
            stored_models,
            progress,
            partial(start_workers, request, executor, render_output),
        )
        jobs = list(check_jobs(inputs.jobs, stored_models, request.command, update))
        figure_paths = output_paths.get_figure_paths(jobs, options)
        check_overwrites = partial(output_paths.check_overwrites, inputs.files, request, options)
        check_overwrites([job.name for job in jobs], figure_paths)

        render = partial(render_output, request.command, options, len(jobs))
        render_seconds = SECONDS_PER_FIGURE if options.plot else 0.0
        outcomes = []
        for index, outcome in enumerate(run_jobs(request, jobs, executor, render, render_seconds)):
            if isinstance(outcome, RenderedOutput) and outcome.figure:
                staged_files.add_file(figure_paths[index], [outcome.figure])
                outcome.figure = None  # to bound memory in a run of many series
            outcomes.append(outcome)
        has_names = len(jobs) > 1 or jobs[0].name is not None
        if not has_names and isinstance(outcomes[0], SeriesFailure):
            raise outcomes[0].error

        output = RunOutput(
            request=request,
            options=options,
            outcomes=outcomes,
            has_names=has_names,
            input_paths=[
                *paths,
                initial_model_path,
                *request.option_paths.values(),
                *request.exog_paths,
            ],
            figure_paths=figure_paths,
            dropped_names=list_dropped_names(jobs, stored_models),
        )
        if output.rendered:
            if output.failures:  # overwriting an input model would lose the failed series
                check_overwrites([rendered.name for rendered in output.rendered], [])
            progress("writing")
            output.write_files(staged_files, stored_models)
    return output
