"""Whether regime labels are of use: how long they last, and what the next row does in each."""

from typing import Literal, NamedTuple

import numpy as np

from mixfit.analysis.regimes import MIN_REGIME_DURATION
from mixfit.arrays import BoolArray, FloatArray, IntArray
from mixfit.data.panel import PreparedData
from mixfit.data.transforms import DIFF, LOG_RETURN, Transform
from mixfit.risk.score_comparison import (
    SIGNIFICANCE_LEVEL,
    choose_lag_count,
    compute_normal_p_value,
    estimate_hac_standard_error,
)

TAIL_LEVEL = 0.99
MIN_TAIL_ROWS = 100  # for a quantile at TAIL_LEVEL
MIN_SEPARATION_ROWS = 20  # in each of the two regimes that are compared
MIN_USEFUL_SEPARATION = 1.2

type RegimeVerdict = Literal["useful", "short_lived", "not_separated", "inconclusive"]


class RowChanges(NamedTuple):
    """The change into each row. For several series, it is their average."""

    values: FloatArray  # the first is zero if the data holds levels
    transform: Transform


class RegimeOutcomes(NamedTuple):
    """The rows of one regime, and the changes that followed them. None means too few rows."""

    row_count: int
    spell_count: int
    mean_duration: float | None  # rows
    next_volatility: float | None  # the sd of the next change, annualized if the rows are dated
    next_mean_size: float | None  # the mean absolute next change
    next_var: float | None  # the TAIL_LEVEL quantile of a long position's next loss
    worst_next_loss: float | None


class RegimeSeparation(NamedTuple):
    """The mean absolute next change in one regime, over that in another."""

    ratio: float
    p_value: float  # two-sided, for equal means, with a Newey-West standard error
    calm_index: int
    volatile_index: int


class RegimeStatistics(NamedTuple):
    outcomes: tuple[RegimeOutcomes, ...]
    switch_count: int
    switches_per_year: float | None
    current_duration: int  # the rows since the last switch
    separation: RegimeSeparation | None
    is_relative: bool  # the changes are returns

    @property
    def verdict(self) -> RegimeVerdict:
        separation = self.separation
        if separation is None:
            return "inconclusive"
        if separation.ratio < MIN_USEFUL_SEPARATION or separation.p_value > SIGNIFICANCE_LEVEL:
            return "not_separated"
        durations = (
            self.outcomes[index].mean_duration or 0.0
            for index in (separation.calm_index, separation.volatile_index)
        )
        return "short_lived" if min(durations) < MIN_REGIME_DURATION else "useful"


def compute_row_changes(data: PreparedData) -> RowChanges:
    """Return the values of `data` if they are changes, and otherwise the changes of its levels."""
    values = data.values.reshape(len(data.values), -1)
    transform = data.transform
    if not transform.is_change:
        if not transform.is_log and (values > 0).all():
            values = np.log(values)
            transform = LOG_RETURN
        transform = LOG_RETURN if transform.is_log else DIFF
        values = np.diff(values, axis=0, prepend=values[:1])
    return RowChanges(values=values.mean(axis=1), transform=transform)


def compute_regime_statistics(
    regimes: IntArray, k: int, rows: IntArray, changes: RowChanges, periods_per_year: float | None
) -> RegimeStatistics:
    """Summarize regime labels by the changes that followed them.

    Parameters
    ----------
    regimes : ndarray of shape (n,)
        The regime of each labeled row, from 0 to `k` - 1.
    k : int
        The number of regimes.
    rows : ndarray of shape (n,)
        The index in `changes` of each labeled row, ascending.
    changes : RowChanges
        The change into every row, labeled or not.
    periods_per_year : float or None
        Annualizes the volatilities and the number of switches.

    Returns
    -------
    RegimeStatistics
        Its separation is of the last regime over the first, among those with enough rows. The
        order is the model's, and is not chosen by the outcomes.
    """
    spell_starts = np.flatnonzero(np.diff(regimes, prepend=-1))
    row_counts = np.bincount(regimes, minlength=k)
    spell_counts = np.bincount(regimes[spell_starts], minlength=k)
    followed_count = int(rows.searchsorted(changes.values.size - 1))
    next_changes = changes.values[rows[:followed_count] + 1]
    previous_regimes = regimes[:followed_count]
    outcomes = tuple(
        _summarize_outcomes(
            int(row_counts[index]),
            int(spell_counts[index]),
            changes._replace(values=next_changes[previous_regimes == index]),
            periods_per_year or 1.0,
        )
        for index in range(k)
    )
    switch_count = spell_starts.size - 1
    switch_rate = switch_count / regimes.size
    return RegimeStatistics(
        outcomes=outcomes,
        switch_count=switch_count,
        switches_per_year=switch_rate * periods_per_year if periods_per_year else None,
        current_duration=regimes.size - int(spell_starts[-1]),
        separation=_measure_separation(previous_regimes, np.abs(next_changes)),
        is_relative=changes.transform.is_relative,
    )


def _summarize_outcomes(
    row_count: int, spell_count: int, next_changes: RowChanges, periods_per_year: float
) -> RegimeOutcomes:
    values = next_changes.values
    losses = next_changes.transform.make_position().compute_loss(values)
    volatility = None
    if values.size > 1:
        volatility = float(values.std(ddof=1)) * periods_per_year**0.5
    return RegimeOutcomes(
        row_count=row_count,
        spell_count=spell_count,
        mean_duration=row_count / spell_count if spell_count else None,
        next_volatility=volatility,
        next_mean_size=float(np.abs(values).mean()) if values.size else None,
        next_var=float(np.quantile(losses, TAIL_LEVEL)) if values.size >= MIN_TAIL_ROWS else None,
        worst_next_loss=float(losses.max()) if values.size else None,
    )


def _measure_separation(regimes: IntArray, sizes: FloatArray) -> RegimeSeparation | None:
    """Compare the `sizes` that followed the first and the last of `regimes`."""
    frequent_indices = np.flatnonzero(np.bincount(regimes) >= MIN_SEPARATION_ROWS).tolist()
    if len(frequent_indices) < 2:
        return None
    is_calm = regimes == frequent_indices[0]
    is_volatile = regimes == frequent_indices[-1]
    calm_size = float(sizes[is_calm].mean())
    volatile_size = float(sizes[is_volatile].mean())
    influences = _compute_influences(sizes, is_volatile) - _compute_influences(sizes, is_calm)
    standard_error = estimate_hac_standard_error(influences, choose_lag_count(sizes.size))
    if not (calm_size and standard_error):
        return None
    return RegimeSeparation(
        ratio=volatile_size / calm_size,
        p_value=compute_normal_p_value((volatile_size - calm_size) / standard_error),
        calm_index=frequent_indices[0],
        volatile_index=frequent_indices[-1],
    )


def _compute_influences(values: FloatArray, is_member: BoolArray) -> FloatArray:
    """Return the influence function of the mean of `values[is_member]` at each row."""
    return np.where(is_member, values - values[is_member].mean(), 0.0) / float(is_member.mean())
