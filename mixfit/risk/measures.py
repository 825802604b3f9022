"""Value at risk (VaR) and expected shortfall (ES), in closed form under a Gaussian mixture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtr

from mixfit.arrays import FloatArray
from mixfit.distributions.batch import MixtureBatch
from mixfit.distributions.families import LOG_SQRT_2PI
from mixfit.distributions.mixture import Mixture
from mixfit.distributions.normal_quantiles import solve_normal_quantiles
from mixfit.errors import MixfitError

MAX_LOG_RETURN = 300.0  # its exponential, times any price, is finite
MAX_RELATIVE_ES_ERROR = 0.05  # the Monte Carlo standard error of a reported ES
MIN_TAIL_PATHS = 5  # simulated paths beyond a reported VaR


class Position(NamedTuple):
    """Converts values to losses: fractions of the position, or price units."""

    is_log: bool = False  # the values are log returns
    side: int = 1  # -1 for a short position

    def compute_loss(self, values: FloatArray) -> FloatArray:
        gain = np.expm1(np.minimum(values, MAX_LOG_RETURN)) if self.is_log else values
        return -self.side * gain

    def compute_shortfall(self, mixtures: MixtureBatch, quantiles: FloatArray) -> FloatArray:
        """Return the mean loss beyond `quantiles` (..., m) under `mixtures` (..., k)."""
        weights, means, sds = _expand_components(mixtures)
        z = self.side * (quantiles[..., None] - means) / sds
        tail_masses = ndtr(z)
        if self.is_log:
            growth = np.exp(np.minimum(means + sds**2 / 2, MAX_LOG_RETURN))
            gains = growth * ndtr(z - self.side * sds) - tail_masses
        else:
            gains = means * tail_masses - self.side * sds * np.exp(-0.5 * z**2 - LOG_SQRT_2PI)
        return np.asarray(-self.side * np.vecdot(weights, gains) / np.vecdot(weights, tail_masses))


class RiskMeasures(NamedTuple):
    """VaR and ES at one confidence level. A gain is a negative loss."""

    level: float
    quantile: float  # of the change, or of a book's P&L, where the loss is `var`
    var: float
    es: float  # the mean loss beyond `var`
    var_error: float  # the Monte Carlo standard error of `var`
    is_es_reliable: bool = True  # if False, `es` depends on the seed and must not be reported


def compute_risk_measures(
    mixture: Mixture,
    position: Position,
    levels: Sequence[float],
    path_count: int = 0,
) -> list[RiskMeasures]:
    """Compute VaR and ES at each confidence level.

    Parameters
    ----------
    mixture : Mixture
        The Gaussian mixture of the change in value.
    position : Position
        Converts a change to a loss.
    levels : sequence of float
        Confidence levels in [0.5, 1).
    path_count : int, default 0
        The number of simulated paths that `mixture` summarizes, or 0 if it is exact.

    Returns
    -------
    list of RiskMeasures
        One for each of `levels`.
    """
    probabilities = compute_tail_probabilities(levels)
    if path_count and probabilities.min() * path_count < MIN_TAIL_PATHS:
        raise MixfitError(
            f"`--level {max(levels):.10g}` is too extreme for {path_count:,} simulated paths: "
            f"fewer than {MIN_TAIL_PATHS} of them lie beyond its VaR. Use `--level 0.999` or "
            "lower.",
            parameter="level",
        )
    side = position.side
    quantiles = side * mixture.apply_affine_transform(0, side).quantile(probabilities)
    var = position.compute_loss(quantiles)
    es = np.maximum(position.compute_shortfall(MixtureBatch.from_mixture(mixture), quantiles), var)
    var_error: FloatArray = np.zeros(probabilities.size)
    is_es_reliable = np.ones(probabilities.size, bool)
    if path_count:
        var_error = np.sqrt(probabilities * (1 - probabilities) / path_count) / mixture.pdf(
            quantiles
        )
        if position.is_log:
            var_error *= 1 - side * var
        if position.is_log and side < 0:  # the only case in which losses grow exponentially
            es_error = _compute_excess_rms(mixture, quantiles) / (probabilities * path_count**0.5)
            is_es_reliable = es_error <= MAX_RELATIVE_ES_ERROR * np.maximum(np.abs(es), 1)
    return [
        RiskMeasures(
            level=float(level),
            quantile=float(quantiles[index]),
            var=float(var[index]),
            es=float(es[index]),
            var_error=float(var_error[index]),
            is_es_reliable=bool(is_es_reliable[index]),
        )
        for index, level in enumerate(levels)
    ]


def compute_tail_probabilities(levels: Sequence[float]) -> FloatArray:
    """Return 1 - level for each of the confidence `levels`."""
    probabilities = 1 - np.asarray(levels, dtype=np.float64)
    if not (probabilities.size and np.all((probabilities > 0) & (probabilities <= 0.5))):
        raise MixfitError(
            f"Invalid `--level {','.join(f'{level:g}' for level in levels)}`: expected confidence "
            "levels from 0.5 to below 1, such as 0.95 or 0.99.",
            parameter="level",
        )
    return probabilities


def compute_batch_quantiles(mixtures: MixtureBatch, probabilities: FloatArray) -> FloatArray:
    """Return the quantiles (..., m) of normal `mixtures` (..., k) at `probabilities` (m,).

    In a gap between components, a quantile is any point of the gap.
    """
    weights, means, sds, _ = mixtures
    return solve_normal_quantiles(weights, means, sds, probabilities).quantiles


def _compute_excess_rms(log_return: Mixture, quantiles: FloatArray) -> FloatArray:
    """Return the root mean square of max(exp(x) - exp(q), 0) for each q in `quantiles`."""
    weights, means, sds = _expand_components(MixtureBatch.from_mixture(log_return))
    thresholds = quantiles[:, None]

    def compute_partial_moment(power: int) -> FloatArray:
        """Return E[exp(power * (x - q)); x > q]."""
        log_moments = power * (means - thresholds) + (power * sds) ** 2 / 2
        tail_masses = ndtr((means - thresholds) / sds + power * sds)
        moments = np.exp(np.minimum(log_moments, MAX_LOG_RETURN)) * tail_masses
        return np.asarray(np.vecdot(weights, moments))

    mean_square = (
        compute_partial_moment(2) - 2 * compute_partial_moment(1) + compute_partial_moment(0)
    )
    return np.exp(np.minimum(quantiles, MAX_LOG_RETURN)) * np.sqrt(np.maximum(mean_square, 0))


def _expand_components(mixtures: MixtureBatch) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the weights, means and sds of `mixtures` with shape (..., 1, k)."""
    return (
        mixtures.weights[..., None, :],
        mixtures.means[..., None, :],
        mixtures.scales[..., None, :],
    )
