"""Out-of-sample scores: each row is scored by a model that was fitted to earlier rows only."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from mixfit.analysis.backtest_refits import (
    RefitSpecification,
    WindowFit,
    build_convergence_warnings,
)
from mixfit.analysis.model import FittedModel
from mixfit.arrays import FloatArray, IntArray
from mixfit.data.bars import compute_ranges
from mixfit.data.panel import Panel, PreparedData
from mixfit.distributions.comparison import match_component_indices
from mixfit.distributions.multivariate import AnyMixture
from mixfit.distributions.scoring import ObservationScores, score_observations
from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.execution.executor import TaskExecutor
from mixfit.forecasting.range_regimes import filter_states_by_range
from mixfit.forecasting.walk_forward import WalkForwardSchedule, WalkForwardTask
from mixfit.forecasting.windows import History
from mixfit.limits import DEFAULT_REFIT, DEFAULT_WINDOW
from mixfit.options.apply import ScoreOptions

MAX_INVERTED_SD_RATIO = 1.25  # by which a state's sd may exceed that of a state with a higher id


class WalkForwardSummary(NamedTuple):
    """How a walk-forward run was made."""

    method: str
    window: int
    refit_interval: int
    refit_count: int
    range_refit_count: int  # the refits whose states were filtered from the high and low
    last_mixture: AnyMixture  # in the order of the state ids


class WalkForwardScores(NamedTuple):
    rows: IntArray  # the index in the data of each scored row
    scores: ObservationScores
    summary: WalkForwardSummary
    warnings: tuple[ResultWarning, ...]


class _BlockScores(NamedTuple):
    """The scores of the rows between two refits."""

    mixture: AnyMixture
    converged: bool
    uses_ranges: bool
    rows: IntArray
    log_density: FloatArray
    percentile: FloatArray
    probabilities: FloatArray  # (k, rows)


def score_walk_forward(
    model: FittedModel, data: PreparedData, options: ScoreOptions, executor: TaskExecutor
) -> WalkForwardScores:
    """Refit the specification of `model` on a rolling window, and score the rows after each.

    Parameters
    ----------
    model : FittedModel
        Supplies the method, k, the family and the constraints. Its parameters are not used.
    data : PreparedSeries or Panel
        The rows. Those of the first window are not scored.
    options : ScoreOptions
        The window, the refit interval and `close_only`.
    executor : TaskExecutor
        Runs the refits.

    Returns
    -------
    WalkForwardScores
    """
    window = options.window or DEFAULT_WINDOW
    refit_interval = options.refit or DEFAULT_REFIT
    schedule = WalkForwardSchedule.create(
        len(data.values), window, refit_interval, 1, data.values[0].size
    )
    specification = RefitSpecification.from_model(model, data, window)
    ranges = _select_ranges(model, data, options.close_only)
    history = History(data.values.T, ranges=ranges)
    # A row's label uses that row's own range, so the range is part of its outcome.
    outcomes = data.values if ranges is None else np.column_stack([data.values, ranges])
    task_results = specification.run_refits(
        partial(_score_task, specification), history, outcomes, schedule, executor
    )
    blocks = list(chain.from_iterable(task_results))
    if not blocks:
        raise specification.make_unfitted_error(window)
    if data.transform.is_change:  # states of levels keep the order of their means
        blocks = list(_match_state_ids(blocks))
    rows = np.concatenate([block.rows for block in blocks])
    probabilities = np.hstack([block.probabilities for block in blocks])
    warnings = build_convergence_warnings(sum(not block.converged for block in blocks))
    if skipped_count := schedule.origin_count - rows.size:
        message = f"{skipped_count:,} rows were not scored, because their windows were flat."
        warnings += (ResultWarning(WarningCode.FLAT_WINDOWS, message),)
    return WalkForwardScores(
        rows=rows,
        scores=ObservationScores(
            log_density=np.concatenate([block.log_density for block in blocks]),
            percentile=np.concatenate([block.percentile for block in blocks]),
            probabilities=probabilities,
            regimes=probabilities.argmax(axis=0),
        ),
        summary=WalkForwardSummary(
            method=specification.method,
            window=window,
            refit_interval=refit_interval,
            refit_count=len(blocks),
            range_refit_count=sum(block.uses_ranges for block in blocks),
            last_mixture=blocks[-1].mixture,
        ),
        warnings=warnings,
    )


def match_state_order(previous: AnyMixture, current: AnyMixture) -> IntArray:
    """Return the index in `current`, which is ordered by sd, of each state of `previous`.

    States of similar sd are matched by their parameters. Any others keep the order of their sds,
    so that one mismatch cannot make the first id the volatile state for the rest of a run.
    """
    matches = match_component_indices(previous, current)
    order = np.argsort([matches[index] for index in range(current.k)])
    log_sds = np.log(current.sds.reshape(current.k, -1)).mean(axis=1)[order]
    max_inversion = (np.maximum.accumulate(log_sds) - log_sds).max()
    return order if max_inversion <= np.log(MAX_INVERTED_SD_RATIO) else np.arange(current.k)


def _select_ranges(model: FittedModel, data: PreparedData, close_only: bool) -> FloatArray | None:
    """Return the range of each row, if `model` has hidden states that differ in volatility."""
    has_volatility_states = model.chain and data.transform.is_change and not model.equal_variance
    if isinstance(data, Panel) or not has_volatility_states:
        if close_only:
            raise MixfitError(
                f"`--close-only` has no effect on {model.label}: only an hmm of one series' "
                "changes, with unequal variances, uses the high and low. Omit it.",
                parameter="close_only",
            )
        return None
    ranges = None if close_only else compute_ranges(data.rows, data.transform.is_relative)
    if ranges is None or model.components.k == 1:
        return None
    # An opening gap can make the change larger than the high minus the low.
    row_ranges: FloatArray = ranges[data.row_selector]
    absolute_changes: FloatArray = np.abs(data.values)
    extended_ranges: FloatArray = np.maximum(row_ranges, absolute_changes)
    return extended_ranges


def _score_task(specification: RefitSpecification, task: WalkForwardTask) -> list[_BlockScores]:
    return [_score_block(fit, task.schedule.window) for fit in specification.fit_windows(task)]


def _score_block(fit: WindowFit, window: int) -> _BlockScores:
    """Score the outcomes of `fit`. Hidden states are filtered from the start of its window."""
    model = fit.model
    mixture = model.components
    row_count = len(fit.outcomes)
    values = fit.outcomes if fit.history.ranges is None else fit.outcomes[:, 0]
    if model.chain:
        values = np.concatenate([fit.history.values.T[:window], values])
    scores = score_observations(values, mixture, model.transition, hard_assignment=model.is_kmeans)
    filtered = None
    if model.chain and fit.history.ranges is not None:
        ranges = np.append(fit.history.ranges[:window], fit.outcomes[:, 1])
        filtered = filter_states_by_range(
            mixture.compute_log_densities(values), model.chain.transition, ranges, window
        )
    probabilities = scores.probabilities if filtered is None else filtered
    return _BlockScores(
        mixture=mixture,
        converged=fit.converged,
        uses_ranges=filtered is not None,
        rows=fit.first_origin + np.arange(row_count),
        log_density=scores.log_density[-row_count:].copy(),  # a view would retain the window
        percentile=scores.percentile[-row_count:].copy(),
        probabilities=probabilities[:, -row_count:].copy(),
    )


def _match_state_ids(blocks: Iterable[_BlockScores]) -> Iterator[_BlockScores]:
    """Permute the states of each of `blocks` to continue those of the one before."""
    previous = None
    for block in blocks:
        if previous is not None:
            order = match_state_order(previous, block.mixture)
            block = block._replace(
                mixture=block.mixture.select_components(order),
                probabilities=block.probabilities[order],
            )
        previous = block.mixture
        yield block
