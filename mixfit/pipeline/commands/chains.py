"""Read option chains, and the price history of `--prices`, into one job for each chain."""

from collections.abc import Sequence

from mixfit.analysis.implied import ImpliedInput, prepare_implied_input
from mixfit.analysis.model import AnalysisInput, SavedModel
from mixfit.data.option_chain import OptionChain
from mixfit.data.series import ColumnName, Provenance
from mixfit.errors import MixfitError, OptionError, SeriesFailure, get_option_name
from mixfit.options.forecast import ForecastOptions
from mixfit.options.run import STANDARD_STREAM
from mixfit.options.table import InputOptions, TableOptions
from mixfit.pipeline.inputs import (
    InputFile,
    InputSources,
    ResolvedInputs,
    identify_file,
    resolve_inputs,
)
from mixfit.pipeline.jobs import JobOutcome
from mixfit.pipeline.request import Job, Request
from mixfit.readers.cell_rows import read_cell_rows
from mixfit.readers.chains.read import convert_frame_to_cells, parse_option_chain
from mixfit.readers.files.source import derive_series_names, open_source
from mixfit.serialization.codec import is_json
lazy from mixfit.pipeline.commands.forecast import FORECAST_COMMAND
lazy from mixfit.pipeline.memory import MemoryTable, is_pandas_object

HISTORY_KEYWORDS = ("where", "outliers")  # with `column`; other table options describe the chain
FRAME_LABEL = "the DataFrame"


def read_chain_jobs(request: Request, sources: InputSources) -> ResolvedInputs:
    """Return a job for each chain in `sources`, whose payload is an ImpliedInput."""
    _check_history_options(request, sources)
    files: list[InputFile] = []
    table_options = TableOptions().with_overrides(request.inputs.overrides)
    if not isinstance(sources, list):
        chain = _read_frame(sources, table_options)
        return ResolvedInputs(jobs=[_build_job(chain, None, request, files)], files=files)
    jobs: list[JobOutcome] = []
    for path, name in zip(sources, derive_series_names(sources), strict=True):
        try:
            jobs.append(_build_job(_read_file(path, table_options, files), name, request, files))
        except MixfitError as error:
            jobs.append(SeriesFailure(name, error))
    return ResolvedInputs(jobs=jobs, files=files)


def _check_history_options(request: Request, sources: InputSources) -> None:
    prices = request.options.prices
    keywords = [keyword for keyword in HISTORY_KEYWORDS if keyword in request.inputs.overrides]
    if request.inputs.columns:
        keywords.append("column")
    if prices is None and keywords:
        message = f"`{get_option_name(keywords[0])}` applies to the table of `--prices`. Pass both."
        raise OptionError(message, parameter=keywords[0])
    if prices is not None and isinstance(prices.sources, list) and isinstance(sources, list):
        reads_stream_twice = STANDARD_STREAM in sources or len(sources) > 1
        if prices.sources == [STANDARD_STREAM] and reads_stream_twice:
            message = "Standard input can be read only once. Name the file of `--prices`."
            raise OptionError(message, parameter="prices")


def _read_file(path: str, options: TableOptions, files: list[InputFile]) -> OptionChain:
    with open_source(path) as source:
        files.append(identify_file(source))
        source.check_not_empty()
        if is_json(source.head):
            raise MixfitError(
                f"{source.label} is JSON, and implied reads a table of option quotes. Save the "
                "chain as CSV, a workbook or Parquet."
            )
        return parse_option_chain(
            read_cell_rows(source, options), options, source.label, source.path
        )


def _read_frame(sources: InputSources, options: TableOptions) -> OptionChain:
    frame = sources.data if isinstance(sources, MemoryTable) else None
    if not is_pandas_object(frame) or getattr(frame, "ndim", 0) != 2:
        raise MixfitError("Expected an option chain, as a path or a pandas DataFrame.")
    for keyword in ("delimiter", "encoding", "sheet"):
        if getattr(options, keyword) is not None:
            message = f"`--{keyword}` applies to a file, and not to a DataFrame."
            raise MixfitError(message, parameter=keyword)
    return parse_option_chain(convert_frame_to_cells(frame, FRAME_LABEL), options, FRAME_LABEL)


def _build_job(
    chain: OptionChain, name: str | None, request: Request, files: list[InputFile]
) -> Job:
    implied_input = prepare_implied_input(chain, request.options)
    if request.options.prices is not None:
        implied_input = implied_input._replace(history=_read_history(implied_input, request, files))
    provenance = Provenance(
        path=chain.path,
        name=name,
        column=ColumnName(key=None, label="option quotes"),
        n=chain.rows.strikes.size,
        skipped=len(chain.skipped_lines),
    )
    source = SavedModel(method=request.command.name, provenance=provenance)
    return Job(name, AnalysisInput(None, source), payload=implied_input)


def _read_history(
    implied_input: ImpliedInput, request: Request, files: list[InputFile]
) -> AnalysisInput:
    """Read `--prices` as `forecast` does, up to the day of the quotes."""
    overrides = request.inputs.overrides
    keywords = {keyword: overrides.get(keyword) for keyword in HISTORY_KEYWORDS}
    sources = request.options.prices.sources
    if not isinstance(sources, AnalysisInput):  # a result's rows are already selected
        keywords["until"] = str(implied_input.expiries[0].quote_date.astype("datetime64[D]"))
    history_request = Request(
        command=FORECAST_COMMAND,
        options=ForecastOptions(),
        inputs=InputOptions.from_keywords(keywords | {"column": request.inputs.columns}),
        execution=request.execution,
    )
    try:
        inputs = resolve_inputs(history_request, sources)
        files += inputs.files
        return _get_only_input(inputs.jobs)
    except MixfitError as error:
        raise error.with_prefix("`--prices`: ") from error


def _get_only_input(jobs: Sequence[JobOutcome]) -> AnalysisInput:
    job, *others = jobs
    if others:
        raise MixfitError(f"expected one series, and found {len(jobs):,}.", parameter="prices")
    if isinstance(job, SeriesFailure):
        raise job.error
    return job.analysis_input
