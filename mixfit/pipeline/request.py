"""A command with its validated options, and the jobs that it runs on."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mixfit.analysis.model import AnalysisInput, FittedModel, MixtureModel
from mixfit.errors import MixfitError
from mixfit.execution.executor import TaskExecutor
from mixfit.options.record import OptionRecord
from mixfit.options.run import ExecutionOptions
from mixfit.options.table import InputOptions
from mixfit.pipeline.named_numbers import OptionalBookSource
lazy from mixfit.analysis.positions import ResolvedBook
lazy from mixfit.report.blocks import View

type OptionalBook = ResolvedBook | None
type Shape = tuple[int, ...]
type ResultView = View[Any]
type Analysis = Callable[[Request, Job, TaskExecutor], AnalysisOutput]
type BatchAnalysis = Callable[
    [Request, Sequence[Job], TaskExecutor], list[AnalysisOutput | MixfitError]
]


class Job(NamedTuple):
    """The input of one analysis: one series, or several joined."""

    name: str | None
    analysis_input: AnalysisInput
    stored_models: tuple[MixtureModel, ...] = ()  # from the `--update` file: one for each horizon
    window_models: tuple[MixtureModel, ...] = ()  # of a rolling fit that is plotted as one figure
    book: OptionalBook = None  # `--book`, `--current`, or the book of the input model
    payload: Any = None  # what a command's own `read_jobs` passes to its analysis

    @property
    def model(self) -> MixtureModel:
        assert self.analysis_input.model is not None, "the command does not set requires_model"
        return self.analysis_input.model.require_distribution()

    @property
    def stored_fit(self) -> FittedModel | None:
        return next((model for model in self.stored_models if isinstance(model, FittedModel)), None)

    @property
    def shape(self) -> Shape:
        data = self.analysis_input.data
        return (0,) if data is None else data.values.shape


class AnalysisOutput(NamedTuple):
    view: ResultView
    results: Sequence[Any]  # one, or one for each horizon or window


class DataRequirements(NamedTuple):
    """What a command needs from its tables, which can depend on its options."""

    default_transform: str = "none"
    uses_bars: bool = False  # the high, the low and the volume
    value_count: int | None = None  # of the most recent values, if no earlier one is used
    is_joint: bool = False


class CostEstimate(NamedTuple):
    """Decides whether a process pool is worth starting, and how jobs are batched."""

    seconds: float
    uses_workers: bool = False  # one job can keep several workers busy


def _get_default_requirements(request: Request) -> DataRequirements:
    return DataRequirements()


def _estimate_default_cost(request: Request, shape: Shape) -> CostEstimate:
    return CostEstimate(seconds=0.001 + 1e-7 * shape[0])


@dataclass(frozen=True, kw_only=True)
class Command:
    """Everything that the pipeline knows about one command. It is pickled for workers."""

    name: str
    options_type: type[OptionRecord] = OptionRecord
    analyze: BatchAnalysis
    # Takes the sources of `resolve_inputs` and returns its result, if the inputs are not series.
    read_jobs: Callable[[Request, Any], Any] | None = None
    get_requirements: Callable[[Request], DataRequirements] = _get_default_requirements
    estimate_cost: Callable[[Request, Shape], CostEstimate] = _estimate_default_cost
    output_format: Literal["json", "csv", "figure"] = "json"
    is_fit: bool = False  # an input model is only its starting point
    requires_model: bool = False
    reads_data: bool = True
    uses_weights: bool = False
    forecasts: bool = False  # an input model replaces the default forecaster
    writes_input_model: bool = False  # its document is the input model with more fields
    # Returns the command to run instead, if these options need other inputs.
    select_variant: Callable[[Any], Command | None] | None = None


@dataclass(frozen=True, kw_only=True)
class Request:
    """One invocation of a command, from either front end."""

    command: Command
    options: Any  # an instance of `command.options_type`
    inputs: InputOptions
    execution: ExecutionOptions
    # The numbers of `--book` as given; empty for a position table. Analyses use `Job.book`.
    book: Mapping[str, float] | None = None
    book_source: OptionalBookSource = None  # of `--book` or `--current`
    # The tables of `--exog`, as paths or pandas objects. None keeps those of an input forecast.
    exog: tuple[Any, ...] | None = None
    # The files that options such as `book` were loaded from, by keyword.
    option_paths: Mapping[str, str] = field(default_factory=dict)
    # The caller gets one result object, which it may pass to another function. Several series are
    # therefore joined, and every column that a later step could need is read.
    returns_object: bool = False

    @property
    def requirements(self) -> DataRequirements:
        return self.command.get_requirements(self)

    @property
    def is_joint(self) -> bool:
        return bool(self.inputs.joint) or self.requirements.is_joint

    @property
    def exog_paths(self) -> list[str]:
        tables = self.exog or ()
        return [os.fspath(table) for table in tables if isinstance(table, str | os.PathLike)]

    def describe_options(self) -> dict[str, str]:
        """Return the options that affect the result as text by keyword, without directories."""
        values = dict(self.options.iter_keywords())
        values |= {"book": self.book, **dict(self.inputs.iter_keywords()), **self.inputs.overrides}
        if self.book_source:
            values |= dict(self.book_source.options.iter_keywords())
        values |= {keyword: Path(path).name for keyword, path in self.option_paths.items()}
        values["exog"] = tuple(Path(path).name for path in self.exog_paths)
        return {
            keyword: _format_value(value)
            for keyword, value in values.items()
            if value is not False and value not in (None, (), {})
        }


def _format_value(value: object) -> str:
    match value:
        case True:
            return "yes"
        case range():
            return f"{value[0]}-{value[-1]}"
        case tuple():
            return ", ".join(map(_format_value, value))
        case Mapping():
            return ", ".join(f"{name}={_format_value(item)}" for name, item in value.items())
        case float():
            return f"{value:.12g}"
    return str(value)
