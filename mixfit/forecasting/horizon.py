"""The distribution of the total change over a horizon: exact, or by Monte Carlo simulation."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray, sort_distinct
from mixfit.distributions.empirical import compute_sorted_quantiles
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError
from mixfit.fitting.univariate.approximation import fit_mixture_approximation
from mixfit.forecasting.predictor import PathStep, Predictor

MAX_HORIZON = 2_600  # rows: ten years of trading days
SIMULATION_BUDGET = 10_000_000  # paths times rows
MIN_PATH_COUNT = 10_000
MAX_PATH_COUNT = 200_000
FAN_PROBABILITIES = np.array([0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99])
MAX_FAN_STEPS = 30
MIN_SIMPLE_RETURN = -0.99  # a normal draw can be below -1, and a price cannot be below 0


class QuantileFan(NamedTuple):
    """The quantiles of the total change at selected rows of the horizon."""

    steps: IntArray  # (m,): rows ahead, from 1 to the horizon
    probabilities: FloatArray  # (q,)
    quantiles: FloatArray  # (m, q)


class HorizonDistribution(NamedTuple):
    """The distribution of a total. Simple returns of several rows total to a log return."""

    mixture: Mixture
    path_count: int  # the number of simulated paths; 0 if `mixture` is exact
    fan: QuantileFan


class PathSimulator(NamedTuple):
    """Extends `model` over `horizon` rows."""

    model: Predictor
    horizon: int
    compounds: bool = False  # the model is of simple returns
    trend: float | None = None  # the mean change per row; None keeps the model's mean
    seed: int = 0
    last_row_fraction: float = 1.0  # in (0, 1]: how much of the last row is within the horizon

    @property
    def path_count(self) -> int:
        """The number of paths in a simulation of the horizon."""
        return min(max(SIMULATION_BUDGET // self.horizon, MIN_PATH_COUNT), MAX_PATH_COUNT)

    def predict_total(self) -> HorizonDistribution:
        """Return the distribution of the total, exactly where that is tractable."""
        steps = select_fan_steps(self.horizon)
        is_compounded = self.compounds and self.horizon > 1
        totals = None if is_compounded else self.model.predict_exact_totals(self.horizon)
        if totals is None:
            return self._simulate_distribution(steps)
        if self.trend is not None:
            totals = [
                total.apply_affine_transform(step * self.trend - total.mean, 1)
                for step, total in enumerate(totals, start=1)
            ]
        if self.last_row_fraction < 1:
            totals[-1] = _interpolate_last_total(totals, self.last_row_fraction)
        quantiles = np.array([totals[step - 1].quantile(FAN_PROBABILITIES) for step in steps])
        fan = QuantileFan(steps=steps, probabilities=FAN_PROBABILITIES, quantiles=quantiles)
        return HorizonDistribution(mixture=totals[-1], path_count=0, fan=fan)

    def compute_touch_probabilities(self, barriers: FloatArray) -> FloatArray:
        """Return the probability that the total reaches each of `barriers` at any time.

        Within a row, the path is a Brownian bridge.
        """
        path_count = self.path_count
        totals = np.zeros(path_count)
        survival = np.ones((barriers.size, path_count))
        directions = np.sign(barriers)[:, None]
        for step in self.simulate_steps(path_count):
            start_distance = np.maximum(directions * (barriers[:, None] - totals), 0)
            totals += step.values
            end_distance = np.maximum(directions * (barriers[:, None] - totals), 0)
            exponent = 2 * start_distance * end_distance / (step.sds * step.sds + 1e-300)
            survival *= -np.expm1(-np.minimum(exponent, 50))
        return np.asarray(1 - survival.mean(axis=1))

    def _simulate_distribution(self, steps: IntArray) -> HorizonDistribution:
        """Sum simulated paths, and fit a mixture to their totals."""
        path_count = self.path_count
        totals = np.zeros(path_count)
        quantiles = []
        for row_number, step in enumerate(self.simulate_steps(path_count), start=1):
            totals += step.values
            if row_number in steps[:-1]:
                quantiles.append(compute_sorted_quantiles(np.sort(totals), FAN_PROBABILITIES))
        mixture = fit_mixture_approximation(totals)
        quantiles.append(mixture.quantile(FAN_PROBABILITIES))
        fan = QuantileFan(
            steps=steps, probabilities=FAN_PROBABILITIES, quantiles=np.array(quantiles)
        )
        return HorizonDistribution(mixture=mixture, path_count=path_count, fan=fan)

    def simulate_steps(self, path_count: int) -> Iterator[PathStep]:
        """Yield the additive change of each row of the horizon."""
        steps = self.model.simulate_paths(path_count, np.random.default_rng(self.seed))
        for row_number, (values, sds) in enumerate(islice(steps, self.horizon), start=1):
            if self.compounds:
                values = np.log1p(np.maximum(values, MIN_SIMPLE_RETURN))
            if self.trend is not None:
                values = values + (self.trend - values.mean())
            if row_number == self.horizon and (fraction := self.last_row_fraction) < 1:
                mean = values.mean()
                values = fraction * mean + math.sqrt(fraction) * (values - mean)
                sds = math.sqrt(fraction) * sds
            yield PathStep(values=values, sds=sds)


def check_horizon(horizon: int) -> None:
    if not 1 <= horizon <= MAX_HORIZON:
        raise MixfitError(
            f"The horizon must be from 1 to {MAX_HORIZON:,} rows, not {horizon:,}. "
            "To look further, use longer rows, as with `--resample 1w`.",
            parameter="horizon",
        )


def _interpolate_last_total(totals: list[Mixture], fraction: float) -> Mixture:
    """Rescale the last of `totals` to the mean and variance at `fraction` of its last row."""
    last = totals[-1]
    mean = fraction * last.mean
    variance = fraction * last.sd**2
    if len(totals) > 1:
        mean += (1 - fraction) * totals[-2].mean
        variance += (1 - fraction) * totals[-2].sd ** 2
    factor = math.sqrt(variance) / last.sd
    return last.apply_affine_transform(mean - factor * last.mean, factor)


def select_fan_steps(horizon: int) -> IntArray:
    """Return rows from 1 to `horizon`, evenly spaced in the square root of time."""
    check_horizon(horizon)
    roots = np.linspace(1, math.sqrt(horizon), MAX_FAN_STEPS)
    return sort_distinct(np.rint(roots**2).astype(np.int64))
