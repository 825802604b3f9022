"""Batches of Monte Carlo paths, as cumulative changes with shape (paths, rows, series).

A batch always has the same size, so memory does not depend on the number of paths requested, and
the first paths of a larger request are those of a smaller one.
"""

from dataclasses import dataclass
from itertools import islice
from typing import Protocol

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.forecasting.horizon import MAX_HORIZON, PathSimulator

MAX_BATCH_PATHS = 4_096
# `PathSimulator` centers each row on the mean of its paths, which takes about a thousand of them.
MAX_BATCH_CELLS = 1_000 * MAX_HORIZON


class PathGenerator(Protocol):
    """A model of the rows that follow the last observed one."""

    def simulate_batch(self, rng: np.random.Generator) -> FloatArray:
        """Return the additive change up to each row, with shape (paths, rows, series)."""


@dataclass(frozen=True, kw_only=True)
class SeriesPathGenerator:
    """The paths of `simulator` over `row_count` rows.

    If the simulator's steps are days and the rows are intraday bars, a Brownian bridge divides
    each day's change among its bars.
    """

    simulator: PathSimulator
    row_count: int

    def simulate_batch(self, rng: np.random.Generator) -> FloatArray:
        simulator = self.simulator._replace(seed=int(rng.integers(2**63)))
        path_count = _choose_batch_size(self.row_count)
        stops = np.arange(1, simulator.horizon + 1)
        if simulator.horizon != self.row_count:
            rows_per_step = self.row_count / (simulator.horizon - 1 + simulator.last_row_fraction)
            stops = np.minimum(np.rint(stops * rows_per_step).astype(np.int64), self.row_count)
        changes = np.zeros((self.row_count, path_count))
        start = 0
        for stop, step in zip(stops.tolist(), simulator.simulate_steps(path_count), strict=True):
            bar_count = stop - start
            if bar_count > 1:
                noise = rng.standard_normal((bar_count, path_count))
                noise -= noise.mean(axis=0)
                changes[start:stop] = step.values / bar_count + noise * step.sds / bar_count**0.5
            else:
                changes[stop - 1] += step.values
            start = stop
        return changes.cumsum(axis=0, out=changes).T[..., None]


@dataclass(frozen=True, kw_only=True)
class JointChainPathGenerator:
    """The paths of a joint `chain` from its current state.

    `row_means` has each series' mean change per row, or None where it keeps the model's.
    """

    chain: HiddenMarkovModel[MultivariateMixture]
    row_count: int
    row_means: tuple[float | None, ...]
    is_compounded: bool  # the states are of simple returns, and the totals are log returns

    def simulate_batch(self, rng: np.random.Generator) -> FloatArray:
        mixture = self.chain.mixture
        path_count = _choose_batch_size(self.row_count * mixture.dimension)
        future_states = self.chain.iterate_future_states(path_count, rng)
        states = np.column_stack(list(islice(future_states, self.row_count)))
        changes = mixture.sample_components(states.ravel(), rng).reshape(*states.shape, -1)
        state_means = mixture.means
        if self.is_compounded:
            convexities = mixture.sds**2 / 2
            changes -= convexities[states]
            state_means = state_means - convexities
        is_replaced = np.array([mean is not None for mean in self.row_means])
        requested_means = np.array([mean or 0.0 for mean in self.row_means])
        probabilities = self.chain.predicted_probabilities
        for row_index in range(self.row_count):
            changes[:, row_index] += is_replaced * (requested_means - probabilities @ state_means)
            probabilities = probabilities @ self.chain.transition
        return changes.cumsum(axis=1, out=changes)


@dataclass(frozen=True, kw_only=True)
class JointTotalPathGenerator:
    """Paths whose change over `period_count` rows has the distribution `total`.

    Each path is a correlated Brownian motion with the mean and covariance of one component.
    """

    total: MultivariateMixture
    row_count: int
    period_count: float

    def simulate_batch(self, rng: np.random.Generator) -> FloatArray:
        path_count = _choose_batch_size(self.row_count * self.total.dimension)
        components = rng.choice(self.total.k, size=path_count, p=self.total.weights)
        changes = self.total.sample_components(components.repeat(self.row_count), rng)
        changes = changes.reshape(path_count, self.row_count, -1)
        row_ends = np.minimum(np.arange(self.row_count + 1), self.period_count)
        fractions = np.diff(row_ends)[:, None] / self.period_count
        means = self.total.means[components, None]
        changes -= means
        changes *= np.sqrt(fractions)
        changes += fractions * means
        return changes.cumsum(axis=1, out=changes)


def _choose_batch_size(cells_per_path: int) -> int:
    return min(max(MAX_BATCH_CELLS // cells_per_path, 1), MAX_BATCH_PATHS)
