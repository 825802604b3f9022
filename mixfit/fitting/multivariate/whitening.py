"""Validates and whitens several series, so that a fit is invariant to each column's units."""

import math
from dataclasses import dataclass

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray
from mixfit.distributions.families import LOG_SQRT_2PI, NORMAL_FAMILY
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.errors import MixfitError
from mixfit.fitting.diagnostics import find_repeated_value, subsample_evenly
from mixfit.fitting.multivariate.batch import MultivariateMixtureBatch
from mixfit.fitting.standardization import estimate_tick_size, validate_weights
from mixfit.limits import MAX_ABSOLUTE_VALUE, MAX_JOINT_SERIES

# In units of each column's robust scale.
MIN_DIRECTION_SD = 1e-4  # a principal direction with a lower sd belongs to the null space
NULL_SPACE_SD = 3e-3  # the sd assigned to such a direction, so that no covariance is singular
REPEATED_VALUE_SD_FLOOR = 0.25  # for a column with a frequently repeated value
WINSORIZATION_LIMIT = 20.0  # applies only to the estimate of the whitening matrix

ROBUST_SCALE_FACTOR = 1.5
CONSTANT_COLUMN_RELATIVE_SCALE = 1e-3
MIN_NULL_SPACE_LOADING = 0.05  # of a column that is reported as collinear
MAX_WHITENED_MAGNITUDE = 1e4  # of an initial model's means and variances
MIN_INITIAL_WEIGHT = 1e-100


@dataclass(frozen=True)
class WhitenedSample:
    """Observations of `p` series, as `d` <= `p` uncorrelated coordinates of unit variance.

    Row i of the data is ``center + inverse_whitening_matrix @ coordinates[:, i]``.
    """

    coordinates: FloatArray  # (d, n)
    weights: FloatArray  # (n,), summing to the effective sample size
    center: FloatArray  # (p,)
    whitening_matrix: FloatArray  # (d, p)
    inverse_whitening_matrix: FloatArray  # (p, d)
    covariance_floor: FloatArray  # (d, d): the lower bound on every scale matrix
    null_space_covariance: FloatArray  # (p, p): added to every scale matrix in the data's units
    log_jacobian: float  # subtracted from a whitened log density to give the data's
    total_weight: float
    collinear_columns: IntArray  # constant, or linear combinations of other columns
    repeated_value_columns: IntArray
    unstandardized_min_sd: float = 0.0  # the floor is a matrix, so there is no scalar to report

    @property
    def dimension(self) -> int:
        return len(self.coordinates)

    @property
    def sample_size(self) -> float:
        """The effective sample size."""
        return float(self.weights.sum())

    def count_parameters(self, k: int, equal_variance: bool) -> int:
        """Return the number of free parameters of a normal mixture of `k` components."""
        return NORMAL_FAMILY.count_parameters(k, self.dimension, equal_variance=equal_variance)

    def standardize_mixture(self, mixture: MultivariateMixture) -> MultivariateMixtureBatch:
        """Convert `mixture` to whitened coordinates, as a batch without a leading axis."""
        means = (mixture.means - self.center) @ self.whitening_matrix.T
        scale_matrices = self.whitening_matrix @ mixture.scale_matrices @ self.whitening_matrix.T
        # A model of other data can be too ill-conditioned in these coordinates to invert.
        eigenvalues, eigenvectors = np.linalg.eigh(scale_matrices)
        eigenvalues = eigenvalues.clip(MIN_DIRECTION_SD**2, MAX_WHITENED_MAGNITUDE)
        return MultivariateMixtureBatch(
            weights=np.maximum(mixture.weights, MIN_INITIAL_WEIGHT),
            means=means.clip(-MAX_WHITENED_MAGNITUDE, MAX_WHITENED_MAGNITUDE),
            scale_matrices=eigenvectors * eigenvalues[:, None] @ eigenvectors.mT,
            df=np.array([] if mixture.df is None else [mixture.df], float),
        )

    def unstandardize_mixture(self, model: MultivariateMixtureBatch) -> MultivariateMixture:
        """Convert `model`, a batch without a leading axis, to the data's units."""
        inverse = self.inverse_whitening_matrix
        scale_matrices = inverse @ model.scale_matrices @ inverse.T + self.null_space_covariance
        return MultivariateMixture(
            model.weights,
            self.center + model.means @ inverse.T,
            (scale_matrices + scale_matrices.mT) / 2,
            model.df.item() if model.is_student else None,
        )

    def unstandardize_log_likelihood(self, log_likelihood: float, /) -> float:
        """Convert a whitened `log_likelihood` to the data's units and weights."""
        return self.total_weight * (log_likelihood / self.sample_size - self.log_jacobian)


def whiten_values(values: FloatArray, weights: FloatArray | None = None) -> WhitenedSample:
    """Whiten `values` by robust scaling and principal component analysis.

    Parameters
    ----------
    values : ndarray of shape (n, p)
        One column for each series.
    weights : ndarray of shape (n,), optional
        Observation weights. They are rescaled to sum to Kish's effective sample size.

    Returns
    -------
    WhitenedSample
        Directions without variance are projected out.
    """
    _validate_values(values)
    row_count, column_count = values.shape
    row_weights = np.ones(row_count) if weights is None else validate_weights(weights, row_count)
    subsample = subsample_evenly(values)
    if not np.ptp(subsample, axis=0).all():
        subsample = values
    center = np.median(subsample, axis=0)
    is_constant = np.ptp(subsample, axis=0) == 0
    if is_constant.all():
        raise MixfitError(
            "Every series is constant: expected at least one with a positive variance. "
            "Check the columns, or use more rows."
        )
    scales = _estimate_robust_scales(subsample, center, is_constant)
    winsorized = (subsample - center) / scales
    winsorized /= np.maximum(np.abs(winsorized).max(axis=1, keepdims=True) / WINSORIZATION_LIMIT, 1)
    variances, eigenvectors = np.linalg.eigh(np.atleast_2d(np.cov(winsorized.T, bias=True)))
    has_variance = variances > MIN_DIRECTION_SD**2
    if row_count <= has_variance.sum() + 1 and not has_variance.all():
        raise MixfitError(
            f"{row_count:,} rows are too few for {column_count:,} series: expected more rows "
            "than series. Use more rows or fewer series."
        )
    sds = np.sqrt(variances[has_variance])
    principal_axes = eigenvectors[:, has_variance]
    null_axes = eigenvectors[:, ~has_variance]
    whitening_matrix = (principal_axes / sds).T / scales
    null_space_factor = NULL_SPACE_SD * scales[:, None] * null_axes

    has_repeated_value = [find_repeated_value(column).size > 0 for column in subsample.T]
    repeated = np.flatnonzero(has_repeated_value & ~is_constant)
    # Rounding to a tick adds a uniform error, whose sd is the tick over the square root of 12.
    sd_floors = np.array(
        [estimate_tick_size(np.sort(column)) for column in subsample.T]
    ) / math.sqrt(12)
    sd_floors[repeated] = np.maximum(
        sd_floors[repeated], REPEATED_VALUE_SD_FLOOR * scales[repeated]
    )
    whitened_floor = whitening_matrix * sd_floors**2 @ whitening_matrix.T
    null_space_log_volume = null_axes.shape[1] * (math.log(NULL_SPACE_SD) + LOG_SQRT_2PI)
    total_weight = float(row_weights.sum())
    if weights is not None:
        row_weights = row_weights / (total_weight * np.square(row_weights / total_weight).sum())
    null_space_loadings = np.linalg.norm(null_axes, axis=1)
    return WhitenedSample(
        coordinates=whitening_matrix @ (values - center).T,
        weights=row_weights,
        center=center,
        whitening_matrix=whitening_matrix,
        inverse_whitening_matrix=scales[:, None] * principal_axes * sds,
        covariance_floor=whitened_floor + MIN_DIRECTION_SD**2 * np.eye(sds.size),
        null_space_covariance=null_space_factor @ null_space_factor.T,
        log_jacobian=float(np.log(scales).sum() + np.log(sds).sum() + null_space_log_volume),
        total_weight=total_weight,
        collinear_columns=np.flatnonzero(null_space_loadings > MIN_NULL_SPACE_LOADING),
        repeated_value_columns=repeated,
    )


def _validate_values(values: FloatArray) -> None:
    row_count, column_count = values.shape
    if column_count > MAX_JOINT_SERIES:
        raise MixfitError(
            f"A joint fit takes at most {MAX_JOINT_SERIES} series, not {column_count:,}. "
            "Select fewer with `-c`.",
            parameter="column",
        )
    if not row_count:
        raise MixfitError("There are no values to fit.")
    if not -MAX_ABSOLUTE_VALUE < values.min() <= values.max() < MAX_ABSOLUTE_VALUE:
        raise MixfitError(
            f"The values include NaN, infinity or a magnitude above {MAX_ABSOLUTE_VALUE:g}. "
            "Remove those rows."
        )


def _estimate_robust_scales(
    values: FloatArray, center: FloatArray, is_constant: BoolArray
) -> FloatArray:
    """Return each column's scale from the median of its nonzero deviations from `center`.

    Unlike the median absolute deviation, this is positive when most `values` are equal.
    """
    deviations = np.abs(values - center)
    medians = [np.median(column[column > 0]) if column.any() else 0 for column in deviations.T]
    scales = np.array(medians) * ROBUST_SCALE_FACTOR
    magnitudes = np.where(center == 0, CONSTANT_COLUMN_RELATIVE_SCALE, np.abs(center))
    scales[is_constant] = CONSTANT_COLUMN_RELATIVE_SCALE * magnitudes[is_constant]
    return scales
