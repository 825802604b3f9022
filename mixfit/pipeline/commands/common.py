"""Building blocks of commands."""

import math
from collections.abc import Sequence
from functools import partial

from mixfit.errors import MixfitError, call_capturing_error
from mixfit.execution.executor import TaskExecutor
from mixfit.pipeline.request import (
    Analysis,
    AnalysisOutput,
    BatchAnalysis,
    CostEstimate,
    Job,
    Request,
    Shape,
)

type Outputs = list[AnalysisOutput | MixfitError]


def analyze_each(
    analyze: Analysis, request: Request, jobs: Sequence[Job], executor: TaskExecutor
) -> Outputs:
    return [call_capturing_error(analyze, request, job, executor) for job in jobs]


def to_batch_analysis(analyze: Analysis) -> BatchAnalysis:
    return partial(analyze_each, analyze)


def estimate_linear_cost(
    seconds_per_value: float, request: Request, shape: Shape, uses_workers: bool = False
) -> CostEstimate:
    seconds = 0.001 + seconds_per_value * math.prod(shape)
    return CostEstimate(seconds=seconds, uses_workers=uses_workers)
