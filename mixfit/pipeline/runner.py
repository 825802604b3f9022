"""Run a request's jobs, in batches across the workers where that is faster."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

from mixfit.errors import MixfitError, SeriesFailure
from mixfit.execution.executor import SERIAL_EXECUTOR, TaskExecutor, split_into_batches
from mixfit.pipeline.jobs import JobOutcome
from mixfit.pipeline.request import AnalysisOutput, Job, Request

MIN_EARLY_START_JOB_COUNT = 100  # preparing fewer overlaps too little of a worker's start

type Finalizer[T] = Callable[[Job, AnalysisOutput], T]


def run_jobs[T](
    request: Request,
    jobs: Sequence[JobOutcome],
    executor: TaskExecutor,
    finalize: Finalizer[T],
    finalize_seconds: float = 0.0,
) -> Iterator[T | SeriesFailure]:
    """Yield the outcome of each job, in order.

    `finalize` runs in the worker and reduces an output to what the caller keeps. It must be
    picklable, and `finalize_seconds` estimates its cost for one job.
    """
    runnable = [job for job in jobs if isinstance(job, Job)]
    run_batch = partial(_run_batch, request, finalize)
    estimate_cost = partial(request.command.estimate_cost, request)
    if len(runnable) < 2 or (
        len(runnable) < executor.worker_count and estimate_cost(runnable[0].shape).uses_workers
    ):
        outcomes = chain.from_iterable(run_batch([job], executor) for job in runnable)
    else:
        seconds = sum(estimate_cost(job.shape).seconds + finalize_seconds for job in runnable)
        job_batches = split_into_batches(runnable, seconds / len(runnable), executor.worker_count)
        outcomes = chain.from_iterable(executor.map(run_batch, job_batches, seconds))
    for number, job in enumerate(jobs, 1):
        if len(jobs) > 1:
            executor.report_progress(f"series {number:,} of {len(jobs):,}")
        yield next(outcomes) if isinstance(job, Job) else job


def start_workers(
    request: Request,
    executor: TaskExecutor,
    finalize: Callable[..., object],
    job: Job,
    job_count: int,
) -> None:
    """Start the workers for `job_count` jobs like `job`, while the others are being prepared.

    The workers only import the command and `finalize`, and call neither.
    """
    if job_count >= MIN_EARLY_START_JOB_COUNT:
        seconds = job_count * request.command.estimate_cost(request, job.shape).seconds
        executor.start_workers(partial(_run_batch, request, finalize), seconds)


def _run_batch[T](
    request: Request,
    finalize: Finalizer[T],
    jobs: Sequence[Job],
    executor: TaskExecutor = SERIAL_EXECUTOR,
) -> list[T | SeriesFailure]:
    outcomes: list[T | SeriesFailure] = []
    for job, output in zip(jobs, request.command.analyze(request, jobs, executor), strict=True):
        try:
            if isinstance(output, MixfitError):
                raise output
            outcomes.append(finalize(job, output))
        except MixfitError as error:
            outcomes.append(SeriesFailure(job.name, error))
    return outcomes
