"""`--update`: load the stored models, decide which jobs may replace them, and raise alerts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mixfit.analysis.model import MixtureModel, SavedModel
from mixfit.errors import MixfitError, SeriesFailure
from mixfit.options.run import UpdateOptions
from mixfit.pipeline.jobs import JobOutcome
from mixfit.pipeline.request import Command, Job
from mixfit.readers.files.source import open_source
lazy from mixfit.analysis.regimes import detect_regime_change
lazy from mixfit.pipeline import update_checks
lazy from mixfit.serialization.books import decode_book_risk
lazy from mixfit.serialization.models import read_models

# A horizon such as "30d" has a few more periods on one night than on the next.
MAX_HORIZON_RATIO = 1.5
# The loss of more series at once, unless it is of one, suggests a truncated or failed download.
MAX_DROPPED_SERIES_FRACTION = 0.25
_FORCE_HINT = "The stored model is unchanged. If this is intended, run once with `--force`."


def load_stored_models(path: str | None) -> list[SavedModel]:
    """Return the models in the `--update` file at `path`; none before the first run."""
    if path is None or not Path(path).exists():
        return []
    if not Path(path).is_file():
        message = f"Invalid `--update {path}`: expected a regular file."
        raise MixfitError(message, parameter="update")
    try:
        with open_source(path) as source:
            models = read_models(source) if source.head else []
    except MixfitError as error:
        raise error.with_message(f"{error.message} To start afresh, move {path} away.") from error
    for group in group_models_by_name(models).values():
        if len(group) > 1 and not group[0].metadata.horizon:
            message = f"{path} has several models of one series. Name another file."
            raise MixfitError(message, parameter="update")
    return models


def group_models_by_name(models: Sequence[SavedModel]) -> dict[str | None, list[SavedModel]]:
    groups = defaultdict(list)
    for model in models:
        groups[model.name].append(model)
    return groups


def check_jobs(
    jobs: Sequence[JobOutcome],
    models: Sequence[SavedModel],
    command: Command,
    options: UpdateOptions,
) -> Iterator[JobOutcome]:
    """Yield each job with its stored `models`, or the reason why it must not replace them."""
    names = {job.name for job in jobs}
    stored = group_models_by_name(models)
    if options.path and len(names) < len(jobs):
        message = "`--update` keeps one model for each series, and some series come twice."
        raise MixfitError(message, parameter="update")
    if stored and (None in names) != (None in stored) and not options.force:
        content = "one series" if None in stored else "a set of named series"
        message = f"{options.path} holds {content}, and this run does not. {_FORCE_HINT}"
        raise MixfitError(message, parameter="force")
    for job in jobs:
        if isinstance(job, SeriesFailure):
            yield job
            continue
        try:
            yield _check_job(job, stored.get(job.name, []), command, options)
        except MixfitError as error:
            yield SeriesFailure(job.name, error)
    dropped_names = list_dropped_names(jobs, models)
    max_dropped_count = min(max(MAX_DROPPED_SERIES_FRACTION * len(stored), 1), len(stored) - 1)
    if not options.force and dropped_names and len(dropped_names) > max_dropped_count:
        missing = MixfitError(
            f"The input no longer has this series, and lacks {len(dropped_names):,} of the "
            f"{len(stored):,} stored. {_FORCE_HINT}",
            parameter="force",
        )
        yield from (SeriesFailure(name, missing) for name in dropped_names)


def list_dropped_names(
    jobs: Sequence[JobOutcome], models: Sequence[SavedModel]
) -> list[str | None]:
    """Return the series of the stored `models` that none of `jobs` has."""
    names = {job.name for job in jobs}
    return [name for name in group_models_by_name(models) if name not in names]


def _check_job(
    job: Job, stored: Sequence[SavedModel], command: Command, options: UpdateOptions
) -> Job:
    if stored:
        data = job.analysis_input.required_data
        mismatch = update_checks.find_model_mismatch(data, stored[0], command.name)
        if not options.force and (
            reason := mismatch or update_checks.find_data_corruption(data, stored[0])
        ):
            raise MixfitError(f"{options.path}: {reason}. {_FORCE_HINT}", parameter="force")
        # The mixture of a book is that of its P&L, whatever its series.
        if not mismatch and (
            stored[0].metadata.book or update_checks.has_same_series(data, stored[0])
        ):
            job = job._replace(
                stored_models=tuple(model.require_distribution() for model in stored)
            )
    if options.max_age is not None:
        update_checks.check_age(job.analysis_input.required_data, options.max_age)
    return job


def compare_with_stored(
    results: Sequence[Any], job: Job, options: UpdateOptions
) -> tuple[list[Any], list[str]]:
    """Link each fit or forecast to the stored model of its horizon; return them and the alerts."""
    if not all(result.converged for result in results):
        raise MixfitError(
            "The fit did not converge, so the stored model is unchanged. "
            "Raise `--max-iter`, or try a smaller k.",
            parameter="max_iter",
        )
    name = job.name or options.path
    linked_results = []
    alerts = []
    for result in results:
        previous = _find_same_horizon(result.model, job.stored_models)
        if previous and bool(previous.metadata.book) != bool(result.model.metadata.book):
            previous = None
        result = result.track_components(previous)
        if previous and previous.metadata.book:
            result = result.attribute_var_changes(decode_book_risk(previous))
        drift = result.component_tracking.drift
        if options.max_drift is not None and drift and drift.distance > options.max_drift:
            alerts.append(
                f"Drift: {name} moved by {drift.distance:.4g}, more than --max-drift "
                f"{options.max_drift:g}. The new model was written."
            )
        if options.alert_regime:
            regime, change = detect_regime_change(
                result.model, job.stored_fit, options.alert_regime
            )
            if change:
                alerts.append(f"Regime: {name} {change}. The new model was written.")
            result = replace(result, regime=regime)
        linked_results.append(result)
    return linked_results, alerts


def _find_same_horizon(model: MixtureModel, stored: Sequence[MixtureModel]) -> MixtureModel | None:
    def compute_ratio(previous: SavedModel) -> float:
        shorter, longer = sorted(item.metadata.horizon or 1 for item in (previous, model))
        return longer / shorter

    candidates = [previous for previous in stored if compute_ratio(previous) < MAX_HORIZON_RATIO]
    return min(candidates, key=compute_ratio, default=None)
