"""Fits one specification to rolling windows of a series."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

from mixfit.analysis.fit import FitResult, finalize_fit, search_plans
from mixfit.analysis.model import FittedModel
from mixfit.analysis.planning import build_fit_plan
from mixfit.analysis.search import estimate_fit_seconds
from mixfit.data.panel import PreparedData, get_members
from mixfit.errors import MixfitError
from mixfit.execution.executor import SERIAL_EXECUTOR, TaskExecutor, split_into_batches
from mixfit.limits import MAX_WINDOWS
from mixfit.options.fit import FitOptions
from mixfit.progress import ignore_progress

DEFAULT_STEPS_PER_WINDOW = 10


def fit_rolling_windows(
    options: FitOptions,
    data: PreparedData,
    initial_model: FittedModel | None,
    window_size: int,
    requested_step_size: int | None,
    executor: TaskExecutor = SERIAL_EXECUTOR,
) -> Iterator[FitResult]:
    """Yield a fit for each window of `window_size` rows of `data`, `requested_step_size` apart.

    The windows are searched independently, by `executor`. Each is then treated as a refit of the
    previous window's model, and the first starts from `initial_model`.
    """
    base_plan = build_fit_plan(options, data, initial_model)
    step_size = requested_step_size or max(1, window_size // DEFAULT_STEPS_PER_WINDOW)
    window_ends = _compute_window_ends(len(data.values), window_size, step_size)
    plans = [
        base_plan._replace(data=data.select_window(end - window_size, end)) for end in window_ends
    ]
    window_shape = plans[0].data.values.shape
    seconds_per_fit = estimate_fit_seconds(
        options.method, window_shape, base_plan.component_counts[-1]
    )
    search_seconds = seconds_per_fit * len(plans) if base_plan.traits.is_global_search else 0.0
    search_batch = partial(search_plans, progress=ignore_progress)
    searches = chain.from_iterable(
        executor.map(search_batch, split_into_batches(plans, seconds_per_fit), search_seconds)
    )
    previous_model = None
    for number, (window_plan, candidates) in enumerate(zip(plans, searches, strict=True), 1):
        executor.report_progress(f"window {number:,} of {len(plans):,}")
        if previous_model is not None:
            window_plan = window_plan.with_previous_model(previous_model)
        try:
            if isinstance(candidates, MixfitError):
                raise candidates
            result = finalize_fit(window_plan, candidates).track_components(previous_model)
        except MixfitError as error:
            location = get_members(window_plan.data)[0].raw.format_lines(window_plan.data.lines[-1])
            raise error.with_prefix(f"In the window that ends on {location}: ") from error
        previous_model = result.warm_start_model
        yield result


def _compute_window_ends(row_count: int, window_size: int, step_size: int) -> range:
    """Return each window's exclusive end index, aligned so that the last is `row_count`."""
    window_ends = range(row_count, window_size - 1, -step_size)[::-1]
    if not window_ends:
        raise MixfitError(
            f"`--rolling {window_size}` is more than the {row_count:,} values. "
            "Use a shorter window.",
            parameter="rolling",
        )
    if len(window_ends) > MAX_WINDOWS:
        raise MixfitError(
            f"`--every {step_size}` makes {len(window_ends):,} windows, and the limit is "
            f"{MAX_WINDOWS:,}. Raise `--every`.",
            parameter="every",
        )
    return window_ends
