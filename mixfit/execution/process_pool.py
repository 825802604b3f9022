"""A pool of worker processes that never outlives or delays its parent."""

import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context, parent_process
from threading import Thread

from mixfit.arrays import raise_mmap_threshold
from mixfit.errors import MixfitError


class ProcessPool:
    """Runs tasks in up to `process_count` processes, which are started on demand."""

    def __init__(self, process_count: int) -> None:
        # A forked worker would inherit the model's lock, and could hold it after the parent died.
        self._executor = ProcessPoolExecutor(
            process_count, mp_context=get_context("spawn"), initializer=_initialize_worker
        )

    def submit_task[T, R](self, function: Callable[[T], R], argument: T) -> Future[R]:
        """Schedule ``function(argument)`` in a worker process."""
        with _translate_broken_pool(), _block_interrupts():
            return self._executor.submit(function, argument)

    def wait_for_result[R](self, future: Future[R]) -> R:
        """Return the result of `future`, or raise the exception of its task."""
        with _translate_broken_pool():
            return future.result()

    def terminate_workers(self) -> None:
        """Stop the worker processes without waiting for their tasks."""
        result_queue = self._executor._result_queue
        self._executor.terminate_workers()
        # A worker may be terminated halfway through sending a result. The executor's thread, which
        # the interpreter joins at exit, would wait for the rest while this process holds the write
        # end of the pipe open. There is no public way to close it.
        result_queue._writer.close()  # type: ignore[attr-defined]


@contextmanager
def _translate_broken_pool() -> Iterator[None]:
    try:
        yield
    except BrokenExecutor:
        raise MixfitError(
            "A worker process died: it ran out of memory, or the calling script lacks a __main__ "
            "guard. Try `--jobs 1`.",
            parameter="jobs",
        ) from None


@contextmanager
def _block_interrupts() -> Iterator[None]:
    """Defer SIGINT. A new worker inherits the mask, so Ctrl-C cannot interrupt its imports."""
    if not hasattr(signal, "pthread_sigmask"):  # Windows
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _initialize_worker() -> None:
    """Leave SIGINT to the parent process, and exit if the parent is killed."""
    raise_mmap_threshold()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The calling script is imported again here, and may install a handler that delays termination.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := parent_process():
        parent.join()
        os._exit(1)
