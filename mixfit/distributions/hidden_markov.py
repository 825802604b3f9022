"""A hidden Markov model as a distribution over paths."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, cast

import numpy as np

from mixfit.arrays import FloatArray, IntArray, iterate_chunks
from mixfit.distributions.multivariate import AnyMixture

# A positive floor keeps every chain irreducible and products of probabilities from underflowing.
MIN_TRANSITION_PROBABILITY = 1e-30


@dataclass(frozen=True)
class HiddenMarkovModel[M: AnyMixture]:
    """A hidden Markov model with k states.

    Attributes
    ----------
    mixture : Mixture or MultivariateMixture
        The emission distribution of each state, weighted by the stationary distribution.
    transition : ndarray of shape (k, k)
        The probability of a transition from the state of the row to the state of the column.
    filtered_probabilities : ndarray of shape (k,), optional
        The state probabilities at the last observation, if known.
    """

    mixture: M
    transition: FloatArray
    filtered_probabilities: FloatArray | None = None

    @staticmethod
    def from_transition_matrix[Emissions: AnyMixture](
        emissions: Emissions,
        transition: FloatArray,
        filtered_probabilities: FloatArray | None = None,
    ) -> HiddenMarkovModel[Emissions]:
        """Normalize `transition`, and weight `emissions` by its stationary distribution."""
        transition = normalize_transition_matrix(transition)
        mixture = cast(
            Emissions, emissions.replace_weights(compute_stationary_distribution(transition))
        )
        return HiddenMarkovModel(
            mixture=mixture, transition=transition, filtered_probabilities=filtered_probabilities
        )

    @staticmethod
    def from_static_mixture[Emissions: AnyMixture](
        mixture: Emissions,
    ) -> HiddenMarkovModel[Emissions]:
        """Represent `mixture` as a chain whose next state is independent of the current one."""
        transition = np.tile(mixture.weights, (mixture.k, 1))
        return HiddenMarkovModel(
            mixture=mixture, transition=transition, filtered_probabilities=mixture.weights
        )

    @property
    def durations(self) -> FloatArray:
        """The expected sojourn time of each state, in observations, with shape (k,)."""
        off_diagonal = self.transition * (1 - np.eye(self.mixture.k))
        return np.asarray(1 / np.maximum(off_diagonal.sum(axis=1), MIN_TRANSITION_PROBABILITY))

    @property
    def predicted_probabilities(self) -> FloatArray:
        """The predicted probability of each state at the next observation, with shape (k,)."""
        weights = (
            self.mixture.weights
            if self.filtered_probabilities is None
            else self.filtered_probabilities @ self.transition
        )
        return np.asarray(weights / weights.sum())

    def reorder_states(self, order: IntArray) -> HiddenMarkovModel[M]:
        """Return the same model with its states permuted by `order`."""
        return HiddenMarkovModel(
            mixture=cast(M, self.mixture.select_components(order)),
            transition=self.transition[np.ix_(order, order)],
            filtered_probabilities=None
            if self.filtered_probabilities is None
            else self.filtered_probabilities[order],
        )

    def sample_next_states(self, states: IntArray, uniform_draws: FloatArray) -> IntArray:
        """Return the successors of `states` by inverse transform sampling. The arrays broadcast."""
        k = self.mixture.k
        cumulative = self.transition.cumsum(axis=1)
        # The CDF of row i is shifted to [i, i + 1], so that one binary search serves every state.
        edges = (cumulative / cumulative[:, -1:] + np.arange(k)[:, None]).ravel()
        return np.asarray(edges.searchsorted(states + uniform_draws, side="right") % k)

    def sample_path(
        self, length: int, rng: np.random.Generator
    ) -> Iterator[tuple[FloatArray, IntArray]]:
        """Yield chunks of the values and states of one stationary path of `length` observations."""
        k = self.mixture.k
        last_state = int(rng.choice(k, p=self.mixture.weights))
        for chunk in iterate_chunks(length):
            # Vectorize the successor of every state at every step; the loop only looks them up.
            uniform_draws = rng.random((chunk.stop - chunk.start, 1))
            successor_table = self.sample_next_states(np.arange(k), uniform_draws).tolist()
            state_sequence = accumulate(
                successor_table, lambda state, successors: successors[state], initial=last_state
            )
            states = np.fromiter(state_sequence, dtype=np.int64)[1:]
            last_state = int(states[-1])
            yield self.mixture.sample_components(states, rng), states

    def iterate_future_states(
        self, path_count: int, rng: np.random.Generator
    ) -> Iterator[IntArray]:
        """Yield the states (path_count,) of future paths, one step at a time, indefinitely."""
        states = rng.choice(self.mixture.k, size=path_count, p=self.predicted_probabilities)
        while True:
            yield states
            states = self.sample_next_states(states, rng.random(path_count))

    def to_normal_emissions(self) -> HiddenMarkovModel[Any]:
        """Expand each t state into normal substates, which are drawn independently at each step."""
        if self.mixture.df is None:
            return self
        node_weights = self.mixture.component_family.to_scale_mixture().weights
        return HiddenMarkovModel(
            mixture=self.mixture.to_normal_mixture(),
            transition=np.kron(self.transition, np.tile(node_weights, (node_weights.size, 1))),
            filtered_probabilities=None
            if self.filtered_probabilities is None
            else np.kron(self.filtered_probabilities, node_weights),
        )


def normalize_transition_matrix(transition: FloatArray) -> FloatArray:
    """Return `transition` (..., k, k) with positive entries and rows that sum to 1."""
    floored = np.maximum(transition, MIN_TRANSITION_PROBABILITY)
    return np.asarray(floored / floored.sum(axis=-1, keepdims=True))


def compute_stationary_distribution(transition: FloatArray) -> FloatArray:
    """Return the stationary distribution (..., k) of `transition` (..., k, k).

    This is the Grassmann-Taksar-Heyman algorithm. It never subtracts, so it stays accurate for
    nearly reducible chains.
    """
    k = transition.shape[-1]
    reduced = transition.copy()
    for last in range(k - 1, 0, -1):
        reduced[..., :last, last] /= reduced[..., last, :last].sum(axis=-1, keepdims=True)
        reduced[..., :last, :last] += reduced[..., :last, last, None] * reduced[..., [last], :last]
    weights = np.ones(transition.shape[:-1])
    for state in range(1, k):
        weights[..., state] = np.vecdot(weights[..., :state], reduced[..., :state, state])
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
