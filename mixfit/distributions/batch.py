"""Batches of univariate mixtures with leading axes, so that one NumPy call processes them all."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.distributions.families import NORMAL_FAMILY, ComponentFamily, StudentTFamily
from mixfit.distributions.mixture import Mixture

MIN_DF = 2.05  # the variance of a t is infinite at 2 degrees of freedom
MAX_DF = 500.0  # a t with more is indistinguishable from a normal
INITIAL_DF = 5.0  # the initial df of a t fit
NEARLY_NORMAL_DF = 40.0  # the initial df of a t fit that starts from a normal fit


class MixtureBatch(NamedTuple):
    """Unvalidated parameters of mixtures of one family and one k, with any leading batch axes."""

    weights: FloatArray  # (..., k)
    means: FloatArray  # (..., k)
    scales: FloatArray  # (..., k)
    df: FloatArray  # (..., 1) for Student t components, and (..., 0) for normal ones

    @classmethod
    def from_normal_parameters(
        cls, weights: FloatArray, means: FloatArray, sds: FloatArray
    ) -> MixtureBatch:
        """Build a batch of normal mixtures from `weights`, `means` and `sds`, each (..., k)."""
        return cls(weights, means, sds, means[..., :0])

    @classmethod
    def from_mixture(cls, mixture: Mixture) -> MixtureBatch:
        """Convert `mixture` to a batch with no leading axis."""
        df = np.array([] if mixture.df is None else [mixture.df])
        return cls(weights=mixture.weights, means=mixture.means, scales=mixture.scales, df=df)

    @property
    def k(self) -> int:
        return int(self.means.shape[-1])

    @property
    def is_student(self) -> bool:
        return bool(self.df.shape[-1])

    @property
    def component_family(self) -> ComponentFamily:
        """The family, whose df broadcast against arrays of shape (..., k, n)."""
        return StudentTFamily(self.df[..., None]) if self.df.shape[-1] else NORMAL_FAMILY

    def to_mixture(self) -> Mixture:
        """Convert a batch with no leading axis to a `Mixture`."""
        df = float(self.df[0]) if self.is_student else None
        return Mixture.build_unchecked(self.weights, self.means, self.scales, df)

    def select_mixtures(self, index: Any) -> MixtureBatch:
        """Apply the NumPy `index` to the leading axes. An `index` of None adds an axis."""
        return MixtureBatch(
            self.weights[index], self.means[index], self.scales[index], self.df[index]
        )

    def select_starts(self, start_indices: IntArray) -> MixtureBatch:
        """From a batch (series, starts, k), select each series' `start_indices` (series, m)."""
        return self.select_mixtures((np.arange(len(start_indices))[:, None], start_indices))

    def map_fields(self, function: Callable[[FloatArray], FloatArray]) -> MixtureBatch:
        """Apply `function` to every field."""
        return MixtureBatch(*map(function, self))

    def replace_df(self, df: float | None) -> MixtureBatch:
        """Return the same components as Student t with `df`, or as normal if `df` is None."""
        df_count = 0 if df is None else 1
        return self._replace(df=np.full((*self.means.shape[:-1], df_count), df, float))


def concatenate_batches(batches: Sequence[MixtureBatch]) -> MixtureBatch:
    """Concatenate `batches` along their last leading axis, which indexes the starts."""
    return MixtureBatch(*(np.concatenate(fields, axis=-2) for fields in zip(*batches, strict=True)))


class FitConstraints(NamedTuple):
    """The constraints on a fit.

    For several series, `sample_size` and `min_sd` are arrays whose last axis has length 1.
    """

    sample_size: Any  # the effective number of observations
    min_sd: Any  # the lower bound on every scale
    equal_variance: bool = False
    degeneracy_slack: float = 1.0  # the factor by which a count or a scale may miss its threshold

    def select_series(self, index: Any) -> FitConstraints:
        """Apply the NumPy `index` to the leading axes. Scalar constraints are returned as is."""
        if isinstance(self.sample_size, np.ndarray):
            return FitConstraints(
                self.sample_size[index],
                self.min_sd[index],
                self.equal_variance,
                self.degeneracy_slack,
            )
        return self

    def constrain_parameters(self, batch: MixtureBatch) -> MixtureBatch:
        """Return `batch` with its scales pooled if they are tied, and every bound enforced."""
        scales = batch.scales
        if self.equal_variance:
            scales = np.sqrt(np.vecdot(batch.weights, scales**2))[..., None].repeat(batch.k, -1)
        return MixtureBatch(
            weights=batch.weights,
            means=batch.means,
            scales=np.maximum(scales, self.min_sd),
            df=batch.df.clip(MIN_DF, MAX_DF) if batch.is_student else batch.df,
        )
