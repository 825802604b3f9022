"""Names and summaries of hidden states, and the detection of a regime change."""

from typing import Any, NamedTuple

import numpy as np

from mixfit.analysis.model import FittedModel
from mixfit.arrays import FloatArray, IntArray
from mixfit.data.panel import PreparedData
from mixfit.distributions.hidden_markov import HiddenMarkovModel

MIN_REGIME_DURATION = 5.0  # rows; a shorter state models a fat tail instead of a regime
MIN_EXIT_COUNT = 0.5  # expected exits from a state, below which its duration is not estimable
_NAMES_BY_SD = {
    1: ("steady",),
    2: ("calm", "wild"),
    3: ("calm", "choppy", "wild"),
    4: ("calm", "steady", "choppy", "wild"),
    5: ("calm", "steady", "choppy", "stormy", "wild"),
}
_NAMES_BY_MEAN = {
    1: ("level",),
    2: ("low", "high"),
    3: ("low", "middle", "high"),
    4: ("low", "lower middle", "upper middle", "high"),
    5: ("low", "lower middle", "middle", "upper middle", "high"),
}


class StateSummary(NamedTuple):
    name: str
    occupancy: float  # the fraction of the rows spent in the state
    duration: float | None  # expected rows per visit; None if the state was never left
    volatility: float | None  # annualized, for dated changes; averaged over a joint model's series

    @property
    def is_short_lived(self) -> bool:
        return self.duration is not None and self.duration < MIN_REGIME_DURATION


def get_state_names(k: int, is_ordered_by_sd: bool) -> tuple[str, ...]:
    """Return the names of `k` states in order of increasing sd, or else of increasing mean."""
    names = _NAMES_BY_SD if is_ordered_by_sd else _NAMES_BY_MEAN
    if k in names:
        return names[k]
    first, middle, last = names[3]
    return (first, *(f"{middle} {number}" for number in range(1, k - 1)), last)


def summarize_states(
    chain: HiddenMarkovModel[Any],
    data: PreparedData,
    *,
    occupancy: FloatArray,
    exit_counts: FloatArray,
    is_ordered_by_sd: bool,
) -> tuple[StateSummary, ...]:
    """Summarize each state of `chain`, given its `occupancy` and `exit_counts` in `data`."""
    k = chain.mixture.k
    periods_per_year = data.provenance.periods_per_year if data.transform.is_change else None
    sds = chain.mixture.sds.reshape(k, -1).mean(axis=1).tolist()
    durations = chain.durations.tolist()
    return tuple(
        StateSummary(
            name=name,
            occupancy=float(occupancy[index]),
            duration=durations[index] if exit_counts[index] > MIN_EXIT_COUNT else None,
            volatility=sds[index] * periods_per_year**0.5 if periods_per_year else None,
        )
        for index, name in enumerate(get_state_names(k, is_ordered_by_sd))
    )


def apply_hysteresis(
    probabilities: FloatArray, threshold: float, initial_state: int | None = None
) -> IntArray:
    """Return the regime of each row, which changes only when another state reaches `threshold`.

    Parameters
    ----------
    probabilities : ndarray of shape (k, n)
        The probability of each state at each row.
    threshold : float
        The probability at which the most probable state becomes the regime.
    initial_state : int, optional
        The regime before the first row. By default, the most probable state at that row.

    Returns
    -------
    ndarray of shape (n,)
        State indices.
    """
    most_probable = probabilities.argmax(axis=0)
    candidates = np.append(
        most_probable[0] if initial_state is None else initial_state, most_probable
    )
    is_decisive = probabilities.max(axis=0) >= threshold
    row_numbers = np.arange(1, candidates.size)
    return np.asarray(candidates[np.maximum.accumulate(np.where(is_decisive, row_numbers, 0))])


def _get_reported_regime(model: FittedModel) -> int | None:
    """Return the id of the state last reported for `model`, or else of its most likely state."""
    if (
        model.regime is not None
        or model.chain is None
        or model.chain.filtered_probabilities is None
    ):
        return model.regime
    return model.ids[int(np.argmax(model.chain.filtered_probabilities))]


def detect_regime_change(
    model: FittedModel, stored_model: FittedModel | None, /, threshold: float
) -> tuple[int, str | None]:
    """Return the id of the current regime of `model`, and an alert message if it has changed.

    The regime of `stored_model` is kept until another state's probability reaches `threshold`.
    """
    assert model.chain is not None and model.chain.filtered_probabilities is not None
    probabilities = model.chain.filtered_probabilities
    previous_id = None if stored_model is None else _get_reported_regime(stored_model)
    if not previous_id:
        return model.ids[int(np.argmax(probabilities))], None
    ids = [*model.ids, previous_id]  # a refit with fewer states may have lost the previous one
    (index,) = apply_hysteresis(probabilities[:, None], threshold, ids.index(previous_id))
    current_id = ids[index]
    if current_id == previous_id:
        return current_id, None
    probability = probabilities[index]
    names = dict(zip(model.ids, model.state_names, strict=True))
    previous_name = names.get(previous_id, "another state")
    message = f"went from {previous_name} to {names[current_id]} ({probability:.0%})"
    if model.provenance.last_date:
        message += f" on {model.provenance.last_date}"
    return current_id, message
