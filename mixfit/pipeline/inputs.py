"""`resolve_inputs`: the only code that pairs files, values in memory, results and saved models."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mixfit.analysis.model import AnalysisInput, SavedModel
from mixfit.data.panel import Panel, get_members
from mixfit.data.series import RawSeries
from mixfit.errors import MixfitError, SeriesFailure, get_option_name
from mixfit.pipeline.jobs import FirstJobCallback, JobOutcome, build_jobs, resolve_job_book
from mixfit.pipeline.matching import (
    Match,
    MatchOutcome,
    attach_initial_model,
    build_selections,
    match_models,
    match_table,
)
from mixfit.pipeline.request import Job, Request
from mixfit.pipeline.tables import FileTable, InputTable
from mixfit.progress import Progress, ignore_progress
from mixfit.readers.files.source import InputSource, derive_series_names, open_source
from mixfit.serialization.codec import is_json
lazy from mixfit.pipeline.exogenous import attach_to_jobs
lazy from mixfit.pipeline.implied_models import check_implied_job, match_implied_models
lazy from mixfit.serialization.models import read_models

# The table options that apply after reading, and so can change the data of an earlier result.
PREPARATION_OPTIONS = ("transform", "holds", "resample", "last", "outliers", "gaps", "half_life")

# Paths of tables and documents; a table in memory; or the data and model of an earlier result.
type InputSources = list[str] | InputTable | AnalysisInput


class InputFile(NamedTuple):
    """A file that was read, and that no output may overwrite."""

    identity: tuple[int, int] | None  # device and inode
    stream_head: bytes = b""  # the first bytes of a stream, which may come from any file
    models: Sequence[SavedModel] = ()


class ResolvedInputs(NamedTuple):
    jobs: list[JobOutcome]
    files: list[InputFile]


def resolve_inputs(
    request: Request,
    sources: InputSources,
    initial_model: str | SavedModel | None = None,
    stored_models: Sequence[SavedModel] = (),
    progress: Progress = ignore_progress,
    on_first_job: FirstJobCallback | None = None,
) -> ResolvedInputs:
    """Read `sources`, pair each series with its model, and prepare one job for each analysis.

    Parameters
    ----------
    request : Request
    sources : list of str, InputTable or AnalysisInput
        Paths of tables or documents ("-" is standard input), a table in memory, or an earlier
        result.
    initial_model : str or SavedModel, optional
        The model, or the path of the models, to apply to `sources` or to start a fit from.
    stored_models : sequence of SavedModel
        The contents of the `--update` file.
    progress : callable
    on_first_job : callable, optional
        Called with the first job and the number of jobs, before the others are prepared.
    """
    if request.command.read_jobs is not None:
        inputs: ResolvedInputs = request.command.read_jobs(request, sources)
        return inputs
    resolver = _InputResolver(request=request, stored_models=stored_models, progress=progress)
    previous = sources if isinstance(sources, AnalysisInput) else None
    if initial_model is None and previous and _is_reusable(previous, request):
        return resolver.finish_jobs([resolve_job_book(Job(None, previous), request)], previous)
    resolver.load_initial_models(initial_model)
    if isinstance(sources, list):
        matches = resolver.match_paths(sources)
    elif isinstance(sources, AnalysisInput):
        matches = resolver.match_result(sources)
    else:
        matches = match_table(sources, None, resolver.initial_models, stored_models, request)
    return resolver.finish_jobs(build_jobs(matches, stored_models, request, on_first_job), previous)


def read_table_inputs(request: Request, paths: Sequence[str]) -> list[RawSeries]:
    """Read the series of `paths` without preparing them. A series that fails is an error."""
    raw_series: list[RawSeries] = []
    for match in _InputResolver(request=request).match_paths(paths):
        if isinstance(match, SeriesFailure):
            raise match.error.with_prefix(f"series {match.name}: " if match.name else "")
        raw_series += match.raw_series
    return raw_series


def _match_saved_models(
    models: Sequence[SavedModel], file_name: str | None, request: Request
) -> list[MatchOutcome]:
    if all(model.has_series for model in models):
        return match_models(models, file_name, request)
    return match_implied_models(models, file_name, request)


def _is_reusable(previous: AnalysisInput, request: Request) -> bool:
    """Return whether the prepared data of `previous` serves `request` as it is."""
    if previous.data is None or (request.is_joint and not previous.is_joint):
        return False
    has_unused_weights = previous.data.weights is not None and not request.command.uses_weights
    return not (request.inputs.overrides or request.inputs.selects_values or has_unused_weights)


@dataclass(kw_only=True)
class _InputResolver:
    request: Request
    stored_models: Sequence[SavedModel] = ()
    progress: Progress = ignore_progress
    initial_models: Sequence[SavedModel] = ()
    files: list[InputFile] = field(default_factory=list)

    def load_initial_models(self, initial_model: str | SavedModel | None) -> None:
        if isinstance(initial_model, str):
            with open_source(initial_model) as source:
                self.initial_models = read_models(source)
                self.files.append(identify_file(source)._replace(models=self.initial_models))
        elif initial_model is not None:
            self.initial_models = [initial_model]

    def match_paths(self, paths: Sequence[str]) -> list[MatchOutcome]:
        """A file that cannot be read is a failure of its own series, unless it is the only one."""
        matches: list[MatchOutcome] = []
        for path, name in zip(paths, derive_series_names(paths), strict=True):
            try:
                matches += self._match_file(path, name)
            except MixfitError as error:
                if len(paths) == 1:
                    raise
                matches.append(SeriesFailure(name, error))
        return matches

    def _match_file(self, path: str, name: str | None) -> list[MatchOutcome]:
        with open_source(path) as source:
            self.progress(f"reading {source.label}")
            self.files.append(identify_file(source))
            accepts_table = self.initial_models or not self.request.command.requires_model
            if accepts_table and not is_json(source.head):
                source.check_not_empty()
                table = FileTable(source)
                return match_table(
                    table, name, self.initial_models, self.stored_models, self.request
                )
            models = read_models(source)
            self.files[-1] = self.files[-1]._replace(models=models)
        return self._attach_initial_models(_match_saved_models(models, name, self.request))

    def match_result(self, previous: AnalysisInput) -> list[MatchOutcome]:
        """Take the rows that an earlier result keeps in memory, or else those its model records."""
        if previous.data is None:
            assert previous.model is not None
            return self._attach_initial_models(
                _match_saved_models([previous.model], None, self.request)
            )
        _check_preparation_options(self.request)
        members = get_members(previous.data)
        raw_series = []
        for member in members:
            raw = member.raw
            options = replace(raw.settings, window=member.settings.window)
            (options,) = build_selections(options, self.request)
            rows = (
                raw.rows if self.request.command.uses_weights else replace(raw.rows, weights=None)
            )
            raw_series.append(replace(raw, settings=options, rows=rows))
        if isinstance(previous.data, Panel) and previous.data.conversion:
            match = Match(None, tuple(raw_series), previous.model)
            return self._attach_initial_models(
                [match._replace(conversion=previous.data.conversion)]
            )
        is_fitted_joint = previous.model is not None and previous.model.series_names
        if len(members) > 1 and not is_fitted_joint:
            return self._attach_initial_models([Match(raw.name, (raw,)) for raw in raw_series])
        return self._attach_initial_models([Match(None, tuple(raw_series), previous.model)])

    def finish_jobs(self, jobs: list[JobOutcome], previous: AnalysisInput | None) -> ResolvedInputs:
        """Give `jobs` their exogenous predictors, if the request or an earlier result has any."""
        models = [job.analysis_input.model for job in jobs if isinstance(job, Job)]
        if any(model and not model.has_series for model in models):
            jobs = list(map(check_implied_job, jobs))
        if (
            self.request.exog
            or (previous and previous.provenance.exog)
            or any(model and model.provenance.exog for model in models)
        ):
            jobs = attach_to_jobs(
                jobs,
                self.request,
                previous,
                lambda source: self.files.append(identify_file(source)),
            )
        return ResolvedInputs(jobs=jobs, files=self.files)

    def _attach_initial_models(self, matches: Sequence[MatchOutcome]) -> list[MatchOutcome]:
        return [attach_initial_model(match, self.initial_models) for match in matches]


def _check_preparation_options(request: Request) -> None:
    inputs = request.inputs
    keywords = {keyword for keyword, value in inputs.iter_keywords() if value} | {*inputs.overrides}
    for keyword in sorted(keywords - {"joint", *PREPARATION_OPTIONS}):
        raise MixfitError(
            f"`{get_option_name(keyword)}` applies to a table, and a result accepts only "
            f"{', '.join(PREPARATION_OPTIONS)}. Pass the data itself.",
            parameter=keyword,
        )


def identify_file(source: InputSource) -> InputFile:
    return InputFile(identity=source.identity, stream_head=b"" if source.path else source.head)
