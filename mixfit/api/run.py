"""The steps of every function: build the request, resolve the input, and run its one job."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

lazy import pandas as pd
lazy from numpy.typing import ArrayLike

from mixfit.analysis.model import SavedModel
from mixfit.api.keywords import PathLike
from mixfit.api.results import CompletedRun, InputIndex, Result
from mixfit.data.panel import get_members
from mixfit.errors import MixfitError, SeriesFailure
from mixfit.execution.executor import TaskExecutor
from mixfit.options.parsers import to_tuple
from mixfit.pipeline.inputs import InputSources, resolve_inputs
from mixfit.pipeline.memory import MemoryTable, is_pandas_object
from mixfit.pipeline.registry import build_request
from mixfit.pipeline.request import Job

type Values = ArrayLike | pd.DataFrame | PathLike | Sequence[PathLike] | Result


def run_function(
    name: str, data: Any, keywords: Mapping[str, Any], initial_model: str | SavedModel | None = None
) -> CompletedRun:
    """Run the command `name` on `data` with `keywords`, in this process by default."""
    keywords = dict(keywords)
    weights = None if isinstance(keywords.get("weights"), str) else keywords.pop("weights", None)
    for keyword in ("book", "current"):
        if isinstance(keywords.get(keyword), Result):
            keywords[keyword] = _get_saved_book(keywords[keyword])
    request = build_request(name, keywords, returns_object=True)
    job, *other_jobs = resolve_inputs(request, to_sources(data, weights), initial_model).jobs
    if isinstance(job, SeriesFailure):
        raise job.error
    if other_jobs:
        raise MixfitError("The input holds several models. Select one with mixfit.load.")
    worker_count = request.execution.jobs if "jobs" in keywords else 1
    with TaskExecutor(worker_count, request.execution.scheduler) as executor:
        (output,) = request.command.analyze(request, [job], executor)
    if isinstance(output, MixfitError):
        raise output
    return CompletedRun(
        view=output.view,
        results=output.results,
        analysis_input=job.analysis_input,
        input_index=_get_input_index(data, job),
        request=request,
    )


def _get_saved_book(result: Result) -> SavedModel | dict[str, float]:
    """Return the book of `result`. Its document adds the currencies of the positions."""
    model = result._to_analysis_input().model
    if model is None:
        return {}
    return replace(model, document=result.to_dict())


def to_sources(data: Any, weights: Any) -> InputSources:
    if not isinstance(data, Result) and not _is_paths(data):
        return MemoryTable(data, weights)
    if weights is not None:
        raise MixfitError(
            "With a file or a result, `--weights` is the name of one of its columns.",
            parameter="weights",
        )
    if isinstance(data, Result):
        return data._to_analysis_input()
    return [os.fspath(path) for path in to_tuple(data)]


def _is_paths(data: Any) -> bool:
    if isinstance(data, list | tuple) and data:
        # A list of strings may also be numbers.
        first = data[0]
        return isinstance(first, os.PathLike) or (isinstance(first, str) and not _is_number(first))
    return isinstance(data, str | os.PathLike)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _get_input_index(data: Any, job: Job) -> InputIndex:
    """Return the index of `data`, if the line numbers of the job's rows are positions in it."""
    if isinstance(data, Result):
        return data._run.input_index
    prepared = job.analysis_input.data
    if is_pandas_object(data) and prepared and get_members(prepared)[0].raw.location_noun == "row":
        index: InputIndex = data.index
        return index
    return None
