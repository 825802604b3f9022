"""The interface of the densities that `compare` ranks, and its implementations for mixtures."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mixfit.arrays import FloatArray, iterate_chunks, normalize_log_weights
from mixfit.distributions.mixture import Mixture

MAX_WORK_ARRAY_SIZE = 65_536  # components times values; a kernel estimate has many components


class CandidateDensity(Protocol):
    """A univariate density. Each method maps `values` (n,) to an array of that shape."""

    def log_pdf(self, values: FloatArray, /) -> FloatArray:
        """Return the log density, which is -inf outside the support."""

    def cdf(self, values: FloatArray, /) -> FloatArray:
        """Return the probability of a lower value."""

    def sf(self, values: FloatArray, /) -> FloatArray:
        """Return the probability of a higher value, accurately in the upper tail."""


class MixtureDensity(NamedTuple):
    """The density of X, where `mixture` is the distribution of X or, if `is_log`, of log(X)."""

    mixture: Mixture
    is_log: bool = False

    @property
    def scipy_parameters(self) -> dict[str, float]:
        """The keywords of `scipy.stats.norm` or `lognorm`, for one normal component."""
        (mean,) = self.mixture.means.tolist()
        (sd,) = self.mixture.sds.tolist()
        if self.is_log:
            return {"s": sd, "loc": 0.0, "scale": math.exp(mean)}
        return {"loc": mean, "scale": sd}

    def log_pdf(self, values: FloatArray) -> FloatArray:
        arguments = self._transform_values(values)
        chunks = iterate_chunks(values.size, max(1, MAX_WORK_ARRAY_SIZE // self.mixture.k))
        log_densities = np.concatenate([self.mixture.log_pdf(arguments[chunk]) for chunk in chunks])
        if self.is_log:
            log_densities = np.where(values > 0, log_densities - arguments, -np.inf)
        return np.asarray(log_densities)

    def cdf(self, values: FloatArray) -> FloatArray:
        return self.mixture.cdf(self._transform_values(values))

    def sf(self, values: FloatArray) -> FloatArray:
        return self.mixture.apply_affine_transform(0, -1).cdf(-self._transform_values(values))

    def _transform_values(self, values: FloatArray) -> FloatArray:
        return np.log(np.maximum(values, np.finfo(float).tiny)) if self.is_log else values


class StackedDensity(NamedTuple):
    """The average of `members` with positive `weights` that sum to 1."""

    members: Sequence[CandidateDensity]
    weights: FloatArray

    def log_pdf(self, values: FloatArray) -> FloatArray:
        """Return the log density at `values` (n,)."""
        log_densities = np.array([member.log_pdf(values) for member in self.members])
        log_densities = np.maximum(log_densities, np.finfo(float).min / 2)
        return normalize_log_weights(log_densities + np.log(self.weights)[:, None])
