"""One executor for the current process, a process pool and a Dask cluster, with equal results."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Self
lazy from concurrent.futures import Future

from mixfit.arrays import raise_mmap_threshold
from mixfit.progress import Progress, ignore_progress
lazy from mixfit.execution.dask_client import ClusterConnection, connect_to_cluster
lazy from mixfit.execution.process_pool import ProcessPool

MIN_POOL_WORK_SECONDS = 1.5  # less work than this does not repay the start of a pool
MAX_PROCESSES = 61  # the limit of ProcessPoolExecutor on Windows
MAX_PENDING_TASKS_PER_WORKER = 3
MAX_BATCH_SIZE = 48
TARGET_BATCH_SECONDS = 0.5


class TaskExecutor:
    """Maps functions over tasks. Leaving its context stops every task that is still running.

    Parameters
    ----------
    jobs : int or None
        The number of processes. None is one for each usable CPU, if there is enough work.
    scheduler : str, optional
        The address of a Dask scheduler, to use instead of local processes.
    progress : callable
        Receives the status messages of the code that uses this executor.
    """

    def __init__(
        self,
        jobs: int | None = 1,
        scheduler: str | None = None,
        progress: Progress = ignore_progress,
    ) -> None:
        self.worker_count = min(jobs or os.process_cpu_count() or 1, MAX_PROCESSES)
        self.report_progress = progress
        self._is_pool_optional = jobs is None
        self._scheduler_address = scheduler
        self._backend: ProcessPool | ClusterConnection | None = None
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        if self._scheduler_address is not None:
            with ExitStack() as exit_stack:
                connection = exit_stack.enter_context(connect_to_cluster(self._scheduler_address))
                # Callers treat a count of 1 as serial execution, which would bypass the cluster.
                self.worker_count = max(2, connection.count_threads())
                self._backend = connection
                self._exit_stack = exit_stack.pop_all()
        return self

    def __exit__(self, *_exception_info: object) -> None:
        self._backend = None
        self._exit_stack.close()

    def map[T, R](
        self, function: Callable[[T], R], tasks: Iterable[T], estimated_seconds: float
    ) -> Iterator[R]:
        """Yield ``function(task)`` for each of `tasks`, in order.

        Only a few tasks for each worker are read ahead. `estimated_seconds` is the serial run time
        of all tasks, which decides whether an optional pool is started.
        """
        raise_mmap_threshold()
        backend = self._backend or self._create_pool(estimated_seconds)
        if backend is None:
            yield from map(function, tasks)
            return
        pending_futures: deque[Future[R]] = deque()
        for task in tasks:
            pending_futures.append(backend.submit_task(function, task))
            if len(pending_futures) > MAX_PENDING_TASKS_PER_WORKER * self.worker_count:
                yield backend.wait_for_result(pending_futures.popleft())
        while pending_futures:
            yield backend.wait_for_result(pending_futures.popleft())

    def start_workers(self, function: Callable[..., object], estimated_seconds: float) -> None:
        """Let a pool import `function` in the background, if a later `map` would start one."""
        if self._backend is None and (pool := self._create_pool(estimated_seconds)):
            for _ in range(self.worker_count):
                pool.submit_task(callable, function)

    def _create_pool(self, estimated_seconds: float) -> ProcessPool | None:
        """Create the process pool, unless `estimated_seconds` of work is better done serially."""
        is_too_short = self._is_pool_optional and estimated_seconds < MIN_POOL_WORK_SECONDS
        if self.worker_count == 1 or is_too_short:
            return None
        pool = ProcessPool(self.worker_count)
        self._exit_stack.callback(pool.terminate_workers)
        self._backend = pool
        return pool


SERIAL_EXECUTOR = TaskExecutor()


def split_into_batches[T](
    items: Sequence[T], seconds_per_item: float, worker_count: int = 1
) -> list[Sequence[T]]:
    """Split `items` into batches that can be vectorized, at least one for each of `worker_count`.

    `seconds_per_item` is the estimated run time of one item, which limits the size of a batch.
    """
    size_for_duration = int(TARGET_BATCH_SECONDS / seconds_per_item)
    batch_size = max(1, min(MAX_BATCH_SIZE, size_for_duration, len(items) // worker_count))
    return [items[start : start + batch_size] for start in range(0, len(items), batch_size)]
