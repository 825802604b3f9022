"""Models without a series, which `implied` writes, as inputs of other commands."""

from collections.abc import Sequence

from mixfit.analysis.model import SavedModel
from mixfit.errors import MixfitError, SeriesFailure
from mixfit.pipeline.jobs import JobOutcome
from mixfit.pipeline.matching import Match, MatchOutcome
from mixfit.pipeline.request import Job, Request

DISTRIBUTION_COMMANDS = ("eval", "sample", "plot", "option")  # they need no series


def match_implied_models(
    models: Sequence[SavedModel], file_name: str | None, request: Request
) -> list[MatchOutcome]:
    """Match `models` without reading the chains that they record."""
    if any(model.has_series for model in models):
        raise MixfitError("The input mixes implied models with others. Use separate runs.")
    inputs = request.inputs
    if request.command.name not in DISTRIBUTION_COMMANDS:
        raise MixfitError(_describe_missing_series(models[0]))
    if inputs.overrides or inputs.selects_values or request.is_joint or request.exog:
        raise MixfitError(f"Table options do not apply to {models[0].label}, an implied model.")
    return [Match(model.name or file_name, (), model) for model in models]


def check_implied_job(job: JobOutcome) -> JobOutcome:
    """Refuse a table for an implied model, and explain to any analysis why it has none."""
    if not isinstance(job, Job) or (model := job.analysis_input.model) is None or model.has_series:
        return job
    message = _describe_missing_series(model)
    if job.analysis_input.data is not None:
        return SeriesFailure(job.name, MixfitError(message))
    return job._replace(analysis_input=job.analysis_input._replace(missing_data_message=message))


def _describe_missing_series(model: SavedModel) -> str:
    return (
        f"{model.label} is the density of a price at one expiry, and this needs a model of a "
        "series. Pass it alone to eval, sample or option, or to plot for its density."
    )
