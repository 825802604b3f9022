"""The interface shared by the default forecaster and fitted models, and the latter's adapter."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
lazy from scipy.special import logsumexp

from mixfit.arrays import FloatArray
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.mixture import Mixture

MAX_EXACT_COMPONENTS = 100


class PathStep(NamedTuple):
    """One future row of every simulated path. Both fields have shape (path_count,)."""

    values: FloatArray
    sds: FloatArray  # of the normal component that each value was drawn from


class Predictor(Protocol):
    """A model of the values that follow the last observed row."""

    def predict_distribution(self) -> Mixture:
        """Return the distribution of the next value."""

    def predict_exact_totals(self, horizon: int) -> list[Mixture] | None:
        """Return the distributions of the totals of 1 to `horizon` rows, if they are tractable."""

    def simulate_paths(self, path_count: int, rng: np.random.Generator) -> Iterator[PathStep]:
        """Yield the future rows of `path_count` Monte Carlo paths, one row at a time."""

    def to_martingale(self) -> Predictor:
        """Return the model of log returns that leaves the expected price unchanged on each row."""


@dataclass(frozen=True)
class MarkovPredictor:
    """A hidden Markov model in its current state. A static mixture is a memoryless `chain`."""

    chain: HiddenMarkovModel[Mixture]

    def predict_distribution(self) -> Mixture:
        return self.chain.mixture.replace_weights(self.chain.predicted_probabilities)

    def predict_exact_totals(self, horizon: int) -> list[Mixture] | None:
        if horizon == 1:
            return [self.predict_distribution()]
        if math.comb(horizon + self.chain.mixture.k - 1, horizon) > MAX_EXACT_COMPONENTS:
            return None
        return list(islice(self._enumerate_totals(), horizon))

    def simulate_paths(self, path_count: int, rng: np.random.Generator) -> Iterator[PathStep]:
        mixture = self.chain.mixture
        for states in self.chain.iterate_future_states(path_count, rng):
            yield PathStep(values=mixture.sample_components(states, rng), sds=mixture.sds[states])

    def to_martingale(self) -> MarkovPredictor:
        states = self.chain.mixture
        transition = self.chain.transition
        if not np.allclose(transition, transition[0], rtol=0, atol=1e-12):
            # States persist, so different means would make the price predictable. Without memory
            # they only skew the return, and are kept.
            states = states.replace_means(np.zeros(states.k))
        return MarkovPredictor(replace(self.chain, mixture=remove_growth(states)))

    def _enumerate_totals(self) -> Iterator[Mixture]:
        """Yield the total after each row, with one normal per vector of state visit counts."""
        states = self.chain.mixture
        transition = self.chain.transition / self.chain.transition.sum(axis=1, keepdims=True)
        # Maps visit counts to the joint probabilities of those counts and of each next state.
        probabilities: dict[tuple[int, ...], FloatArray] = {
            (0,) * states.k: self.chain.predicted_probabilities
        }
        while True:
            previous_probabilities = probabilities
            probabilities = defaultdict(partial(np.zeros, states.k))
            for visits, state_probabilities in previous_probabilities.items():
                for state in np.flatnonzero(state_probabilities):
                    next_visits = (*visits[:state], visits[state] + 1, *visits[state + 1 :])
                    probabilities[next_visits] += state_probabilities[state] * transition[state]
            visit_counts = np.array(list(probabilities))
            yield Mixture.build_unchecked(
                np.sum(list(probabilities.values()), axis=1),
                visit_counts @ states.means,
                np.sqrt(visit_counts @ states.sds**2),
            )


def remove_growth(log_return: Mixture) -> Mixture:
    """Shift the components of `log_return` so that E[exp(x)] = 1.

    Each component is first given the convexity correction of its own variance, so that a rare
    wide component does not displace the others.
    """
    log_growth = logsumexp(log_return.means, b=log_return.weights)
    means = log_return.means - log_growth - log_return.sds**2 / 2
    return log_return.replace_means(means)
