"""Walk-forward evaluation: refit on a rolling window, and predict only the rows after it."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from mixfit.arrays import FloatArray, IntArray, iterate_chunks
from mixfit.errors import MixfitError
from mixfit.forecasting.horizon import check_horizon
from mixfit.forecasting.windows import MIN_HORIZONS_PER_WINDOW, History, check_window_size
from mixfit.progress import Progress

MAX_FITTED_VALUES = 100_000_000  # refit count times window size: about a minute
SIMULATED_VALUES_PER_FITTED_VALUE = 5  # at equal cost
SIMULATION_BUDGET = 30_000_000  # simulated values in one walk-forward run
MIN_PATHS_PER_REFIT = 2_000
MAX_PATHS_PER_REFIT = 40_000


class WalkForwardSchedule(NamedTuple):
    """The rolling windows of a walk-forward run. All fields are row counts."""

    row_count: int
    window: int
    refit_interval: int
    horizon: int

    @classmethod
    def create(
        cls,
        size: int,
        window: int,
        refit: int,
        horizon: int,
        series_count: int = 1,
        refit_parameter: str = "refit",
    ) -> WalkForwardSchedule:
        """Validate and build a schedule. Errors call `refit` by the name `refit_parameter`."""
        check_window_size(window)
        check_horizon(horizon)
        if refit < 1:
            raise MixfitError(
                f"Invalid `--{refit_parameter} {refit}`: expected a row count of at least 1.",
                parameter=refit_parameter,
            )
        origin_count = size - window - horizon + 1
        if origin_count < 1:
            raise MixfitError(
                f"A window of {window:,} leaves none of the {size:,} values to forecast. "
                "Use a shorter `--window`, or a longer history.",
                parameter="window",
            )
        if window < (min_window := MIN_HORIZONS_PER_WINDOW * horizon):
            raise MixfitError(
                f"A window of {window:,} rows is too short to backtest a horizon of {horizon:,} "
                f"rows. Pass `--window {min_window}` or more.",
                parameter="window",
            )
        simulation_cost = MIN_PATHS_PER_REFIT * (horizon - 1) // SIMULATED_VALUES_PER_FITTED_VALUE
        cost = origin_count * max(window, simulation_cost) * series_count
        if cost > MAX_FITTED_VALUES * refit:
            raise MixfitError(
                f"Refitting {window:,} rows every {refit:,} through {size:,} values would take too "
                f"long. Try `--{refit_parameter} {cost // MAX_FITTED_VALUES + 1}` or more, or "
                "fewer rows with `--last`.",
                parameter=refit_parameter,
            )
        return cls(
            row_count=size, window=window, refit_interval=min(refit, origin_count), horizon=horizon
        )

    @property
    def origin_count(self) -> int:
        """The number of rows after the first window on which a complete horizon begins."""
        return self.row_count - self.window - self.horizon + 1

    @property
    def window_starts(self) -> IntArray:
        """The index of the first row of each window."""
        return np.arange(0, self.origin_count, self.refit_interval)

    @property
    def path_count(self) -> int:
        """The number of Monte Carlo paths to simulate at each refit."""
        path_count = SIMULATION_BUDGET // (self.window_starts.size * self.horizon)
        return min(max(path_count, MIN_PATHS_PER_REFIT), MAX_PATHS_PER_REFIT)


class WalkForwardTask(NamedTuple):
    """Consecutive refits and the data they need: one job for a worker.

    An origin is a row on which a forecast horizon begins. `history` starts at the task's first
    window and ends just before its last origin.
    """

    history: History  # values: (..., window + origin_count - 1)
    outcomes: FloatArray  # (origin_count, ...): the realized outcome from each origin
    first_origin: int  # the index of the first origin in the whole series
    schedule: WalkForwardSchedule

    @property
    def window_starts(self) -> IntArray:
        """The index in `history` of the first row of each window."""
        return np.arange(0, len(self.outcomes), self.schedule.refit_interval)

    @property
    def origins(self) -> IntArray:
        """The index of each origin in the whole series."""
        return self.first_origin + np.arange(len(self.outcomes))


class WalkForwardExecutor(Protocol):
    """The part of `TaskExecutor` that a walk-forward run needs."""

    report_progress: Progress

    def map[T, R](
        self, function: Callable[[T], R], tasks: Iterable[T], estimated_seconds: float, /
    ) -> Iterator[R]: ...


def run_walk_forward[R](
    evaluate_task: Callable[[WalkForwardTask], R],
    history: History,
    outcomes: FloatArray,
    schedule: WalkForwardSchedule,
    executor: WalkForwardExecutor,
    *,
    seconds_per_refit: float,
    refits_per_task: int = 1,
) -> Iterator[R]:
    """Evaluate a model out of sample on rolling windows, and yield the results in time order.

    Parameters
    ----------
    evaluate_task : callable
        Fits each window of a task and evaluates it on the task's outcomes. It must be picklable.
    history : History
        The predictors. `values` has shape (n,) for one series, or (series, n).
    outcomes : ndarray of shape (n - horizon + 1, ...)
        The realized outcome of the horizon that begins on each row.
    schedule : WalkForwardSchedule
        The window size, refit interval and horizon.
    executor : WalkForwardExecutor
        Runs the tasks and receives progress messages.
    seconds_per_refit : float
        The estimated cost of one refit, which decides whether a process pool is started.
    refits_per_task : int, default 1
        The number of consecutive windows in a task, for models that fit windows in a batch.

    Yields
    ------
    result
        The return value of `evaluate_task` for each task.
    """
    refit_count = schedule.window_starts.size
    tasks = _generate_tasks(history, outcomes, schedule, refits_per_task)
    results = executor.map(evaluate_task, tasks, refit_count * seconds_per_refit)
    for task_number, result in enumerate(results, start=1):
        completed_count = min(task_number * refits_per_task, refit_count)
        executor.report_progress(f"refit {completed_count:,} of {refit_count:,}")
        yield result


def _generate_tasks(
    history: History, outcomes: FloatArray, schedule: WalkForwardSchedule, refits_per_task: int
) -> Iterator[WalkForwardTask]:
    for origin_slice in iterate_chunks(
        schedule.origin_count, refits_per_task * schedule.refit_interval
    ):
        first_origin = schedule.window + origin_slice.start
        origin_count = origin_slice.stop - origin_slice.start
        task_history = history.extract_segments(
            np.array([origin_slice.start]), schedule.window + origin_count - 1, schedule.horizon
        )
        yield WalkForwardTask(
            history=task_history.take(0),
            outcomes=outcomes[first_origin : first_origin + origin_count],
            first_origin=first_origin,
            schedule=schedule,
        )
