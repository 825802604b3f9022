"""The parameters of many multivariate mixtures, stacked so that one NumPy call updates them all."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mixfit.arrays import FloatArray


class MultivariateMixtureBatch(NamedTuple):
    """Mixtures in whitened coordinates. The leading axis, if there is one, indexes the starts."""

    weights: FloatArray  # (..., k)
    means: FloatArray  # (..., k, d)
    scale_matrices: FloatArray  # (..., k, d, d)
    df: FloatArray  # (..., 1) for Student t components, and (..., 0) for normal ones

    @property
    def k(self) -> int:
        return int(self.weights.shape[-1])

    @property
    def start_count(self) -> int:
        return len(self.weights)

    @property
    def is_student(self) -> bool:
        return bool(self.df.shape[-1])

    def select_starts(self, index: Any) -> MultivariateMixtureBatch:
        """Apply the NumPy `index` to the leading axis. None adds the axis."""
        return MultivariateMixtureBatch(*(field[index] for field in self))

    def replace_df(self, df: float | None) -> MultivariateMixtureBatch:
        """Return the same components as Student t with `df`, or as normals if `df` is None."""
        shape = (*self.weights.shape[:-1], int(df is not None))
        return self._replace(df=np.full(shape, df, float))


def concatenate_starts(batches: Sequence[MultivariateMixtureBatch]) -> MultivariateMixtureBatch:
    """Return one batch that holds the starts of all `batches`."""
    return MultivariateMixtureBatch(*map(np.concatenate, zip(*batches, strict=True)))
