"""Turn matched series into jobs: each series prepared on its own, or all of them joined."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mixfit.analysis.model import AnalysisInput, FittedModel, SavedModel
from mixfit.data.panel import Panel
from mixfit.data.series import RawSeries
from mixfit.data.transforms import get_input_return_type
from mixfit.errors import MixfitError, SeriesFailure
from mixfit.options.table import TableOptions
from mixfit.pipeline.matching import Match, MatchOutcome, get_member_name, is_rolling_plot
from mixfit.pipeline.preparation import prepare_data
from mixfit.pipeline.request import Job, Request
lazy from mixfit.data.positions import HoldingList
lazy from mixfit.options.forecast import RiskOptions
lazy from mixfit.pipeline.positions import BookSelection, attach_book, check_nonzero_amounts

type JobOutcome = Job | SeriesFailure
type FirstJobCallback = Callable[[Job, int], None]  # receives the job and the number of jobs


def build_jobs(
    matches: Sequence[MatchOutcome],
    stored_models: Sequence[SavedModel],
    request: Request,
    on_first_job: FirstJobCallback | None = None,
) -> list[JobOutcome]:
    """Prepare the data of each match. A series that cannot be prepared becomes a failure."""
    models = _get_models(matches)
    is_joint = request.is_joint
    holding_list = None
    if _should_join(matches, request):
        joined, holding_list = _join_matches(matches, request)
        matches = [joined]
        is_joint = True
    # A stored model that used the prices as quoted goes on doing so.
    unadjusted_columns = {
        model.name: model.provenance.settings.column
        for model in stored_models
        if model.provenance.settings.adjust is False
    }
    jobs: list[JobOutcome] = []
    for match in matches:
        if isinstance(match, SeriesFailure):
            jobs.append(match)
            continue
        try:
            job = _build_job(match, is_joint, unadjusted_columns, request)
            jobs.append(resolve_job_book(job, request, holding_list))
        except MixfitError as error:
            jobs.append(SeriesFailure(match.name, error))
            continue
        if on_first_job and len(jobs) == 1:
            on_first_job(job, len(matches))
    if is_rolling_plot(models, request):
        return _group_rolling_windows(jobs)
    return jobs if request.command.reads_data else _name_by_horizon(jobs)


def resolve_job_book(job: Job, request: Request, holding_list: HoldingList | None = None) -> Job:
    """Return `job` with its book: that of `request`, or for a risk command that of its model."""
    model = job.analysis_input.model
    has_saved_book = model and model.metadata.book and isinstance(request.options, RiskOptions)
    if request.book_source or has_saved_book:
        return attach_book(job, request, holding_list)
    return job


def _get_models(matches: Sequence[MatchOutcome]) -> list[SavedModel]:
    return [match.model for match in matches if isinstance(match, Match) and match.model]


def _should_join(matches: Sequence[MatchOutcome], request: Request) -> bool:
    joint_model_matches = [
        match
        for match in matches
        if isinstance(match, Match) and match.model and match.model.series_names
    ]
    if joint_model_matches:
        # Passed with tables, a joint model is attached to each of their series.
        return any(match.is_table_explicit for match in joint_model_matches)
    if request.returns_object and len(matches) > 1:
        if request.inputs.joint is False:
            raise MixfitError(
                "Invalid `--joint False`: a function always joins several series. "
                "For one result each, pass one series at a time.",
                parameter="joint",
            )
        return True
    return request.is_joint


def _build_job(
    match: Match,
    is_joint: bool,
    unadjusted_columns: Mapping[str | None, str | None],
    request: Request,
) -> Job:
    model = match.model
    if not match.raw_series:
        assert model is not None
        reason = _describe_missing_data(model, request)
        model = _apply_options_without_data(model, reason, request)
        return Job(match.name, AnalysisInput(None, model, missing_data_message=reason))
    first, *others = match.raw_series
    if unadjusted_columns.get(match.name, "") == first.settings.column:
        first = replace(first, settings=replace(first.settings, adjust=False))
    if match.conversion and request.command.is_fit:
        raise MixfitError(
            "A fit does not record exchange rates, so it cannot take series that `--base-currency` "
            "converted. Fit the tables themselves."
        )
    data = prepare_data(
        [first, *others],
        model,
        is_joint,
        request.requirements.value_count,
        impute=request.command.forecasts,
        conversion=match.conversion,
    )
    if isinstance(data, Panel):
        data = replace(data, other_series=match.other_series)
    if model is not None:
        model = model.with_default_transform(data.transform.name)
    is_data_explicit = match.is_table_explicit or request.inputs.selects_values
    return Job(match.name, AnalysisInput(data, model, is_data_explicit))


def _describe_missing_data(model: SavedModel, request: Request) -> str:
    """Return the error message for an analysis that needs the unavailable data of `model`."""
    command = request.command
    if request.returns_object:
        remedy = "pass the data too, as data=prices."
    elif command.requires_model:
        remedy = f"name the table, as in: mixfit {command.name} MODEL TABLE"
    elif command.is_fit:
        remedy = f"name the table, as in: mixfit {command.name} TABLE --init MODEL"
    else:
        remedy = f"give {command.name} the table itself."
    for provenance in model.provenance.members or [model.provenance]:
        if provenance.path and not Path(provenance.path).is_file():
            return (
                f"{model.label}: data.path is {provenance.path}, where there is no file now, "
                f"so {remedy}"
            )
    if model.is_hand_written:
        return f"{model.label} has no data.path, and this needs the data, so {remedy}"
    return (
        "The model's data came from standard input, a pipe or Python, and cannot be read again. "
        f"Give the first step a file, or {remedy}"
    )


def _apply_options_without_data(model: SavedModel, reason: str, request: Request) -> SavedModel:
    """Apply the table options that describe `model` itself, and refuse those that need data."""
    overrides = request.inputs.overrides
    recorded = model.provenance.settings
    recorded_values = {"transform": recorded.transform, "holds": recorded.holds or "prices"}
    has_conflict = model.has_transform and any(
        overrides.get(name, value) != value for name, value in recorded_values.items()
    )
    if request.inputs.selects_values or has_conflict:
        if recorded.window and request.command.output_format == "figure":
            raise MixfitError("A rolling fit is drawn as it is. Omit the table options.")
        raise MixfitError(reason)
    if overrides.get("outliers") == "keep":
        data = model.provenance._replace(settings=replace(recorded, outliers="keep"))
        model = replace(model, provenance=data)
    transform = request.requirements.default_transform
    if input_type := get_input_return_type(TableOptions(holds=overrides.get("holds"))):
        if input_type.unit != 1 and not model.has_transform:
            message = f"`--holds percent` applies to a table. Write {model.label} in fractions."
            raise MixfitError(message, parameter="holds")
        transform = input_type.transform.name
    return model.with_default_transform(overrides.get("transform", transform))


def _join_matches(
    matches: Sequence[MatchOutcome], request: Request
) -> tuple[Match, HoldingList | None]:
    """Combine `matches` into one, without the series that a book or a joint model does not name.

    Also return the holdings of the book, if it selected the series.
    """
    models = _get_models(matches)
    joint_model = next((model for model in models if model.series_names), None)
    if joint_model is None and (request.command.forecasts or request.command.requires_model):
        for model in models:
            if isinstance(model, FittedModel):
                raise MixfitError(
                    f"{model.label} is of one series. Fit them together, with `--joint`, or pass "
                    "`--position` for that series alone.",
                    parameter="joint",
                )
    selection = None
    members = matches
    names = [get_member_name(match) for match in matches]
    source = request.book_source
    if joint_model and not request.command.is_fit and set(joint_model.series_names) <= set(names):
        members = [matches[names.index(name)] for name in joint_model.series_names]
    elif source and not source.is_empty and any(names) and len(set(names)) == len(names):
        selection = BookSelection(matches, source)
        members = selection.members
        if not (members or selection.conversion):
            check_nonzero_amounts({})
    raw_series: list[RawSeries] = []
    for match in members:
        if isinstance(match, SeriesFailure):
            raise _build_member_error(match, is_only_series=len(matches) == 1)
        if match.model and not match.raw_series:
            raise MixfitError(_describe_missing_data(match.model, request))
        raw_series += match.raw_series
    if len(raw_series) < 2 and request.book is None:
        raise MixfitError(
            "This needs several series, and the input has one. Pass more files, `--by` or "
            "`--all-columns`.",
            parameter="all_columns",
        )
    joined = Match(None, tuple(raw_series), joint_model, is_table_explicit=True)
    if selection is None:
        return joined, None
    if selection.conversion and not raw_series:  # the book is all foreign cash
        code, legs = next(iter(selection.conversion.legs.items()))
        joined = joined._replace(raw_series=(replace(legs[0].raw, name=code),))
    joined = joined._replace(conversion=selection.conversion, other_series=selection.other_series)
    return joined, selection.holding_list


def _build_member_error(failure: SeriesFailure, is_only_series: bool) -> MixfitError:
    error = failure.error
    if is_only_series and error.parameter == "column":
        error = error.with_message(f"{error.message} For every column, pass `--all-columns`.")
    return error.with_prefix(f"series {failure.name}: ") if failure.name else error


def _group_rolling_windows(jobs: Sequence[JobOutcome]) -> list[JobOutcome]:
    jobs_by_name: dict[str | None, list[Job]] = defaultdict(list)
    for job in jobs:
        if isinstance(job, SeriesFailure):
            raise job.error
        jobs_by_name[job.name].append(job)
    return [
        windows[-1]._replace(window_models=tuple(job.model for job in windows))
        for windows in jobs_by_name.values()
    ]


def _name_by_horizon(jobs: Sequence[JobOutcome]) -> list[JobOutcome]:
    """Give distinct names to the forecasts of one series at several horizons."""
    name_counts = Counter(job.name for job in jobs)
    renamed: list[JobOutcome] = []
    for job in jobs:
        if isinstance(job, Job) and name_counts[job.name] > 1 and job.model.metadata.horizon:
            job = job._replace(name=f"{job.name or ''} +{job.model.metadata.horizon}".lstrip())
        renamed.append(job)
    return renamed
