"""An unconstrained coordinate for the degrees of freedom of a Student t."""

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.distributions.batch import MAX_DF, MIN_DF

INVERSE_DF_RANGE = 1 / MIN_DF - 1 / MAX_DF
RADIANS_PER_UNIT = 2.0
BOUNDARY_MARGIN = 1e-5  # of the range; the gradient vanishes exactly on a bound


class DfParameterization:
    """Maps an angle to 1 / df through sin², so that both bounds on df are interior points.

    `df` is the value at the origin, with shape (1,), or (0,) for the normal family. The angle is
    the last coordinate of a point.
    """

    def __init__(self, df: FloatArray) -> None:
        fraction = (1 / df - 1 / MAX_DF) / INVERSE_DF_RANGE
        self._origin = np.arcsin(np.sqrt(fraction.clip(BOUNDARY_MARGIN, 1 - BOUNDARY_MARGIN)))
        self.dimension = df.size

    def compute_df(self, point: FloatArray) -> FloatArray:
        sine = np.sin(self._compute_angle(point))
        return np.asarray(1 / (1 / MAX_DF + INVERSE_DF_RANGE * sine**2))

    def compute_gradient(self, point: FloatArray, log_df_gradient: FloatArray) -> FloatArray:
        """Convert `log_df_gradient` to the gradient with respect to this coordinate of `point`."""
        sine = np.sin(2 * self._compute_angle(point))
        derivative = -self.compute_df(point) * INVERSE_DF_RANGE * sine * RADIANS_PER_UNIT
        return np.ravel(derivative * log_df_gradient)

    def _compute_angle(self, point: FloatArray) -> FloatArray:
        return np.asarray(self._origin + RADIANS_PER_UNIT * point[point.size - self.dimension :])
