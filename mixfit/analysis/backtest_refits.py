"""Refits of a given model's specification on the rolling windows of a walk-forward run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixfit.analysis.fit import FitResult, run_fits
from mixfit.analysis.model import FIT_METHODS, FittedModel
from mixfit.analysis.planning import FitPlan, build_fit_plan
from mixfit.analysis.search import SearchProblem, estimate_fit_seconds
from mixfit.arrays import FloatArray
from mixfit.data.panel import Panel, PreparedData, get_members
from mixfit.errors import MixfitError, ResultWarning, WarningCode, call_capturing_error
from mixfit.execution.executor import TaskExecutor
from mixfit.forecasting.joint_collinearity import detect_constant_series
from mixfit.forecasting.walk_forward import WalkForwardSchedule, WalkForwardTask, run_walk_forward
from mixfit.forecasting.windows import History, has_spread
from mixfit.options.fit import FitOptions

SEARCHES_PER_WINDOW = 3  # global searches in the time that it takes to renew every row of a window
REFITS_PER_BATCH = 32  # of the methods that search every window
WARM_START_COST_RATIO = 0.1  # to the cost of a global search
MAX_ESTIMATED_SECONDS = 1_800


class WindowFit(NamedTuple):
    """The model of one window, and the rows that are evaluated with it."""

    model: FittedModel
    converged: bool
    history: History  # from the first row of the window to the row before the last origin
    outcomes: FloatArray  # from each origin
    first_origin: int  # the index in the whole series of the row after the window


class RefitSpecification(NamedTuple):
    """The method, k, family and constraints of a model, without its fitted parameters."""

    plan: FitPlan  # of the first window

    @classmethod
    def from_model(cls, model: FittedModel, data: PreparedData, window: int) -> RefitSpecification:
        """Return the specification of `model`, for windows of `window` rows of `data`."""
        recorded = (model.provenance.members or [model.provenance])[0].settings
        if recorded.weights:
            raise MixfitError(
                f"{model.label} was fitted with `--weights {recorded.weights}`, which a "
                "walk-forward refit does not read. Fit it without weights.",
                parameter="weights",
            )
        method = "hmm" if model.chain else "gmm"
        if model.method in FIT_METHODS:
            method = model.method
        options = FitOptions(
            method,
            k=model.components.k,
            family=model.components.family,
            equal_variance=bool(model.equal_variance),
        )
        first_window = data.slice_values(0, window)
        first_window = _replace_values(first_window, first_window.values.T, recorded.half_life)
        return cls(build_fit_plan(options, first_window))

    @property
    def method(self) -> str:
        return self.plan.options.method

    @property
    def uses_warm_starts(self) -> bool:
        """Whether a search is too slow to run on every window. The other searches are batched."""
        return self.plan.traits.is_hmm or isinstance(self.plan.data, Panel)

    def run_refits[R](
        self,
        evaluate_task: Callable[[WalkForwardTask], R],
        history: History,
        outcomes: FloatArray,
        schedule: WalkForwardSchedule,
        executor: TaskExecutor,
    ) -> Iterator[R]:
        """Call `run_walk_forward` with tasks of the size that `fit_windows` expects.

        Tasks are counted from the first row, so appending rows changes no earlier fit.
        """
        refit_count = schedule.window_starts.size
        refits_per_task = REFITS_PER_BATCH
        seconds_per_refit = estimate_fit_seconds(
            self.method, self.plan.data.values.shape, self.plan.component_counts[0]
        )
        if self.uses_warm_starts:
            search_interval = schedule.window // SEARCHES_PER_WINDOW
            refits_per_task = max(1, search_interval // schedule.refit_interval)
            seconds_per_refit *= max(1 / refits_per_task, WARM_START_COST_RATIO)
        if (excess := refit_count * seconds_per_refit / MAX_ESTIMATED_SECONDS) > 1:
            raise MixfitError(
                f"{refit_count:,} refits of this {self.method} model would take too long. Try "
                f"`--refit {int(schedule.refit_interval * excess) + 1}` or more, or fewer rows "
                "with `--last`.",
                parameter="refit",
            )
        return run_walk_forward(
            evaluate_task,
            history,
            outcomes,
            schedule,
            executor,
            seconds_per_refit=seconds_per_refit,
            refits_per_task=refits_per_task,
        )

    def fit_windows(self, task: WalkForwardTask) -> Iterator[WindowFit]:
        """Fit each window of `task`. One that is flat, or cannot be fitted, is left out."""
        window = task.schedule.window
        half_life = get_members(self.plan.data)[0].settings.half_life
        windows = {
            start: task.history.values[..., start : start + window]
            for start in task.window_starts.tolist()
        }
        starts = [start for start in windows if _is_fittable(np.atleast_2d(windows[start]))]
        plans = (
            self.plan._replace(data=_replace_values(self.plan.data, windows[start], half_life))
            for start in starts
        )
        results = _fit_with_warm_starts(plans) if self.uses_warm_starts else run_fits([*plans])
        for start, result in zip(starts, results, strict=True):
            if isinstance(result, MixfitError):
                continue
            outcomes = task.outcomes[start : start + task.schedule.refit_interval]
            history = task.history.extract_segments(
                np.array([start]), window + len(outcomes) - 1, task.schedule.horizon
            )
            yield WindowFit(
                model=result.warm_start_model,
                converged=result.converged,
                history=history.take(0),
                outcomes=outcomes,
                first_origin=task.first_origin + start,
            )

    def make_unfitted_error(self, window: int) -> MixfitError:
        """Return the error for a run in which `fit_windows` left out every window."""
        return MixfitError(
            f"No window of {window:,} rows varies enough to fit {self.method} with "
            f"k = {self.plan.component_counts[0]}. Check the column, or try a longer `--window`.",
            parameter="window",
        )


def build_convergence_warnings(unconverged_count: int) -> tuple[ResultWarning, ...]:
    """Return the warning that `unconverged_count` refits stopped early, if any did."""
    if not unconverged_count:
        return ()
    message = f"{unconverged_count:,} of the refits did not converge; their last iterate was used."
    return (ResultWarning(WarningCode.NOT_CONVERGED, message),)


def _is_fittable(values: FloatArray) -> bool:
    """Return whether each series in `values` (d, n) varies enough, or is cash beside others."""
    is_varying = has_spread(values)
    return bool(is_varying.any() and (is_varying | detect_constant_series(values)).all())


def _fit_with_warm_starts(plans: Iterable[FitPlan]) -> Iterator[FitResult | MixfitError]:
    """Start each of `plans` from the previous fit. Search if there is none, or if that fails."""
    result: FitResult | MixfitError | None = None
    for plan in plans:
        if isinstance(result, FitResult):
            result = call_capturing_error(_fit_from_start, plan, result.warm_start_model)
        if not isinstance(result, FitResult):
            (result,) = run_fits([plan])
        yield result


def _fit_from_start(plan: FitPlan, start: FittedModel) -> FitResult | None:
    fit = SearchProblem(plan).fit_from_start(start, plan.families[0])
    return FitResult(plan=plan, fit=fit) if fit and fit.converged else None


def _replace_values(
    data: PreparedData, values: FloatArray, half_life: float | None
) -> PreparedData:
    """Return `data` with other `values`, (n,) or (series, n), weighted by `half_life`."""
    members = tuple(
        replace(member, values=column, settings=replace(member.settings, half_life=half_life))
        for member, column in zip(get_members(data), np.atleast_2d(values), strict=True)
    )
    return replace(data, members=members) if isinstance(data, Panel) else members[0]
