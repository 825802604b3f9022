"""Validate output paths before any analysis, so that no input is overwritten."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
lazy import hashlib

from mixfit.analysis.model import FittedModel, SavedModel
from mixfit.errors import MixfitError, OptionError
from mixfit.options.run import STANDARD_STREAM, OutputOptions
from mixfit.pipeline.inputs import InputFile
from mixfit.pipeline.jobs import JobOutcome
from mixfit.pipeline.request import Job, Request
from mixfit.readers.files.source import get_file_identity
from mixfit.serialization import storage
lazy from mixfit.report.figure_rendering import get_image_format
lazy from mixfit.serialization.history import check_history_file

SERIES_PLACEHOLDER = "{series}"
MAX_FILE_NAME_BYTES = 120
_BINARY_SUFFIXES = (
    ".parquet",
    ".xlsx",
    ".xls",
    ".ods",
    ".npy",
    ".gz",
    ".bz2",
    ".xz",
    ".zst",
    ".zip",
)
_FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
_REPORT_SUFFIXES = (".html", ".htm")


def check_output_options(options: OutputOptions, request: Request) -> None:
    """Raise for any problem with the outputs that is known before the input is read."""
    has_standard_json = options.json in (None, STANDARD_STREAM)
    if (
        options.csv == STANDARD_STREAM
        and request.command.output_format == "json"
        and has_standard_json
    ):
        raise OptionError("With the CSV on standard output, send the JSON to -o FILE.")
    if getattr(request.options, "rolling", None) and (
        options.update.path or options.update.history
    ):
        message = "`--rolling` cannot be combined with `--update` or `--history`. Use -o."
        raise OptionError(message, parameter="rolling")
    if options.plot and get_image_format(options.plot) is None:
        message = f"{options.plot}: the name of a figure must end in .png, .svg or .pdf."
        raise OptionError(message, parameter="plot")
    if options.report and not options.report.lower().endswith(_REPORT_SUFFIXES):
        message = f"{options.report}: the name of a report must end in .html."
        raise OptionError(message, parameter="report")
    for path in options.file_paths:
        storage.check_writable(path)
    _check_text_suffix(options.json, "JSON")
    _check_text_suffix(options.csv, "CSV")
    if options.plot and SERIES_PLACEHOLDER not in options.plot:
        storage.check_writable(options.plot)
    if options.update.history:
        check_history_file(options.update.history)


def _check_text_suffix(path: str | None, output_format: str) -> None:
    """Raise if the suffix of `path` denotes another format than the text `output_format`."""
    suffix = Path(path or "").suffix.lower()
    if suffix in _FIGURE_SUFFIXES:
        remedy = "For a figure, use --plot or mixfit plot."
    elif suffix in _REPORT_SUFFIXES:
        remedy = "For an HTML page, use --report."
    elif suffix in _BINARY_SUFFIXES:
        remedy = f"Name it .{output_format.lower()}, or pipe the output to a converter."
    else:
        return
    message = f"{path}: this output is plain {output_format}, not {suffix}. {remedy}"
    raise OptionError(message, parameter="output")


def get_figure_paths(jobs: Sequence[JobOutcome], options: OutputOptions) -> list[str]:
    """Return a writable path for the figure of each job, or none without `--plot`."""
    if options.plot is None:
        return []
    if SERIES_PLACEHOLDER not in options.plot:
        if len(jobs) > 1:
            message = f"Each series needs its own figure: name them '{SERIES_PLACEHOLDER}.png'."
            raise OptionError(message, parameter="plot")
        return [options.plot]
    names = (escape_file_name(_get_series_name(job)) for job in jobs)
    paths = [options.plot.replace(SERIES_PLACEHOLDER, name) for name in names]
    for path in paths:
        storage.check_writable(path)
    return paths


def _get_series_name(job: JobOutcome) -> str:
    if job.name is not None:
        return job.name
    if isinstance(job, Job) and job.analysis_input.data:
        column = job.analysis_input.provenance.column
        return column.label if column else "series"
    return "series"


def escape_file_name(name: str) -> str:
    """Percent-encode `name`, so that it stays in its directory and distinct names stay distinct."""

    def encode_match(match: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="backslashreplace"))

    escaped = re.sub(r"^[.-]|[^\w.^=+-]", encode_match, name) or "%"
    if len(escaped.encode()) <= MAX_FILE_NAME_BYTES:
        return escaped
    digest = hashlib.sha256(escaped.encode()).hexdigest()[:16]
    return f"{escaped[: MAX_FILE_NAME_BYTES // 5]}~{digest}"


def check_overwrites(
    opened_files: Sequence[InputFile],
    request: Request,
    options: OutputOptions,
    series_names: Sequence[str | None],
    figure_paths: Sequence[str],
) -> None:
    """Raise if an output is the same file as an input or another output, under any name.

    `series_names` are those of the results that will be written.
    """
    recorded_paths = {
        provenance.path
        for file in opened_files
        for model in file.models
        for provenance in (model.provenance, *model.provenance.members)
    }
    other_paths = {*recorded_paths, *request.option_paths.values()}
    input_files = [*opened_files, *(InputFile(_get_identity(path)) for path in other_paths if path)]
    files_by_identity = {file.identity: file for file in input_files if file.identity}
    if get_file_identity(sys.stdout) in files_by_identity:
        raise MixfitError("Standard output goes to an input, and would corrupt it. Redirect it.")

    paths = [path for path in (*options.file_paths, *figure_paths) if not storage.is_stream(path)]
    target_counts = Counter(map(storage.resolve_path, paths))
    for path in paths:
        if target_counts[storage.resolve_path(path)] > 1:
            message = f"Two outputs would both be written to {path}. Give each its own name."
            raise MixfitError(message)
        if (identity := _get_identity(path)) is None:
            continue
        piped_files = (file for file in opened_files if _has_prefix(path, file.stream_head))
        file = files_by_identity.get(identity) or next(piped_files, None)
        if file and not _can_replace_models(path, file.models, series_names, request, options):
            raise MixfitError(f"{path} is an input, and would be lost. Write to another name.")


def _can_replace_models(
    path: str,
    models: Sequence[SavedModel],
    series_names: Sequence[str | None],
    request: Request,
    options: OutputOptions,
) -> bool:
    """A model may be replaced by a newer one of the same kind, if no series is lost."""
    if not models or path == options.update.path:
        return bool(models)
    command = request.command
    is_same_kind = command.writes_input_model or all(
        isinstance(model, FittedModel) if command.is_fit else model.method == command.name
        for model in models
    )
    model_names = {model.name for model in models}
    keeps_series = len(series_names) >= len(models) and model_names <= set(series_names)
    return path == options.json and is_same_kind and keeps_series


def _get_identity(path: str) -> tuple[int, int] | None:
    try:
        status = Path(path).stat()
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino


def _has_prefix(path: str, prefix: bytes) -> bool:
    if not prefix:
        return False
    try:
        with Path(path).open("rb") as file:
            return file.read(len(prefix)) == prefix
    except OSError:
        return False
