"""The E and M steps of multivariate mixtures, and the ranking of their starts.

A log density is a function of a linear combination of each row's quadratic features: 1, the
coordinates and their pairwise products. The E step of every start and component is therefore one
matrix product, and the sufficient statistics are another.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
lazy from scipy.special import digamma

from mixfit.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    iterate_chunks,
    normalize_log_weights,
    sum_records,
)
from mixfit.distributions.families import LOG_SQRT_2PI, StudentTFamily
from mixfit.fitting.multivariate.batch import MultivariateMixtureBatch
from mixfit.fitting.multivariate.whitening import MIN_DIRECTION_SD, WhitenedSample

MAX_CACHED_FEATURE_VALUES = 32_000_000  # beyond this, features are recomputed on every pass
FEATURE_VALUES_PER_BLOCK = 2_000_000
MIN_BLOCK_ROWS = 512
MAX_BLOCK_ROWS = 8_192
COUNT_EPSILON = 1e-10  # keeps the M step finite for an empty component
FLOAT32_RIDGE = 3e-6  # of the second moment; exceeds the rounding error of float32 sums
MIN_RELATIVE_SD = 0.03  # of the pooled sd in the same direction, for a low-count component
MIN_TIED_COMPONENT_COUNT = 0.5  # observations
DUPLICATE_WEIGHT_TOLERANCE = 0.01
DUPLICATE_LOG_DETERMINANT_TOLERANCE = 0.05  # per dimension


class FeatureStatistics(NamedTuple):
    """The sufficient statistics of a batch: responsibility-weighted sums of the features."""

    log_likelihood: FloatArray  # (starts,)
    component_counts: FloatArray  # (starts, k)
    feature_sums: FloatArray  # (starts, k, features); under a t, times the precision weights
    log_df_gradient: FloatArray  # (starts,)

    def unpack_moments(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the sums of 1 (starts, k), of the coordinates, and of their outer products."""
        dimension = int((2 * self.feature_sums.shape[-1]) ** 0.5) - 1
        rows, columns = _get_feature_indices(dimension)
        moments = np.empty((*self.component_counts.shape, dimension + 1, dimension + 1))
        moments[..., rows, columns] = self.feature_sums
        moments[..., columns, rows] = self.feature_sums
        return moments[..., 0, 0], moments[..., 0, 1:], moments[..., 1:, 1:]


@cache
def _get_feature_indices(dimension: int) -> tuple[IntArray, IntArray]:
    """Return the two entries of (1, coordinates) whose product is each feature."""
    rows, columns = np.triu_indices(dimension + 1)
    return rows, columns


class QuadraticFeatures:
    """The features of `coordinates` (d, n), in their dtype, with the row `weights` (n,).

    Iteration yields each block's slice of rows and its features, of shape (features, rows).
    """

    def __init__(self, coordinates: FloatArray, weights: FloatArray) -> None:
        self.coordinates = coordinates
        self.weights = weights.astype(coordinates.dtype)
        dimension = len(coordinates)
        self._feature_count = (dimension + 1) * (dimension + 2) // 2
        block_rows = min(MAX_BLOCK_ROWS, FEATURE_VALUES_PER_BLOCK // self._feature_count)
        self._row_slices = list(iterate_chunks(weights.size, max(MIN_BLOCK_ROWS, block_rows)))
        self._cached_blocks = None
        if self._feature_count * weights.size <= MAX_CACHED_FEATURE_VALUES:
            self._cached_blocks = [self._compute_block(rows) for rows in self._row_slices]

    def __iter__(self) -> Iterator[tuple[slice, FloatArray]]:
        blocks = self._cached_blocks or map(self._compute_block, self._row_slices)
        return zip(self._row_slices, blocks, strict=True)

    def _compute_block(self, rows: slice) -> FloatArray:
        coordinates = self.coordinates[:, rows]
        dimension, row_count = coordinates.shape
        block = np.empty((self._feature_count, row_count), coordinates.dtype)
        block[0] = 1
        block[1 : dimension + 1] = coordinates
        offset = dimension + 1
        for axis in range(dimension):
            end = offset + dimension - axis
            np.multiply(coordinates[axis], coordinates[axis:], out=block[offset:end])
            offset = end
        return block


class FeatureDensities:
    """The component log densities of `batch`, plus the log of `weights`, computed in `dtype`.

    The linear form of the features is the log density of a normal component. For a Student t it
    is the kernel 1 + (squared Mahalanobis distance) / df.
    """

    def __init__(
        self, batch: MultivariateMixtureBatch, weights: FloatArray | float, dtype: type = float
    ) -> None:
        self._batch = batch
        self._dimension = dimension = batch.means.shape[-1]
        precisions = np.linalg.inv(batch.scale_matrices)
        precision_times_mean = np.matvec(precisions, batch.means)
        quadratic_form = np.empty((*batch.weights.shape, dimension + 1, dimension + 1))
        quadratic_form[..., 0, 0] = np.vecdot(precision_times_mean, batch.means)
        quadratic_form[..., 0, 1:] = -precision_times_mean
        quadratic_form[..., 1:, 1:] = precisions
        rows, columns = _get_feature_indices(dimension)
        coefficients = quadratic_form[..., rows, columns] * np.where(rows == columns, 1, 2)
        log_factors = np.log(weights) - np.linalg.slogdet(batch.scale_matrices).logabsdet / 2
        if batch.is_student:
            coefficients /= batch.df[..., None]
            coefficients[..., 0] += 1
            family = StudentTFamily(batch.df)
            log_normalizers = log_factors + family.compute_log_normalizer(dimension)
            self._log_normalizers = log_normalizers.astype(dtype)[..., None]
            exponent = family.compute_kernel_exponent(dimension)
            self._exponent: FloatArray = np.asarray(exponent, dtype)[..., None]
        else:
            coefficients *= -0.5
            coefficients[..., 0] += log_factors - dimension * LOG_SQRT_2PI
        self._coefficients: FloatArray = coefficients.reshape(-1, rows.size).astype(dtype)

    def compute_log_densities(self, block: FloatArray) -> FloatArray:
        """Return the log densities at a `block` of features, with shape (starts, k, rows)."""
        linear_form = self._compute_linear_form(block)
        if not self._batch.is_student:
            return linear_form
        kernels = np.maximum(linear_form, 1, out=linear_form)
        return np.asarray(self._exponent * np.log(kernels) + self._log_normalizers)

    def compute_statistics(
        self, block: FloatArray, responsibilities: FloatArray, log_likelihood: FloatArray
    ) -> FeatureStatistics:
        """Sum `block` by `responsibilities` (starts, k, rows), which include the row weights."""
        counts = None
        log_df_gradient = np.zeros(len(responsibilities))
        weights = responsibilities
        if self._batch.is_student:
            df = self._batch.df
            kernels = np.maximum(self._compute_linear_form(block), 1)
            counts = responsibilities.sum(axis=-1, dtype=float)
            log_kernel_sums = np.vecdot(responsibilities, np.log(kernels))
            max_precision_weight = -2 * self._exponent / df.astype(kernels.dtype)[..., None]
            weights = responsibilities * max_precision_weight / kernels
            digamma_term = digamma((df + self._dimension) / 2) - digamma(df / 2) + 1
            df_scores = counts * digamma_term - log_kernel_sums - weights.sum(axis=-1)
            log_df_gradient = (df / 2 * df_scores).sum(axis=1)
        flat_sums = weights.reshape(len(self._coefficients), -1) @ block.T
        feature_sums = flat_sums.reshape(*self._batch.weights.shape, -1).astype(float)
        return FeatureStatistics(
            log_likelihood=log_likelihood,
            component_counts=feature_sums[..., 0] if counts is None else counts,
            feature_sums=feature_sums,
            log_df_gradient=log_df_gradient,
        )

    def _compute_linear_form(self, block: FloatArray) -> FloatArray:
        return np.asarray(self._coefficients @ block).reshape(*self._batch.weights.shape, -1)


def run_e_step(features: QuadraticFeatures, batch: MultivariateMixtureBatch) -> FeatureStatistics:
    """Return the log-likelihood and sufficient statistics of each start of `batch`."""
    densities = FeatureDensities(batch, batch.weights, features.coordinates.dtype.type)

    def compute_block_statistics(rows: slice, block: FloatArray) -> FeatureStatistics:
        row_weights = features.weights[rows]
        responsibilities = densities.compute_log_densities(block)  # normalized in place
        log_likelihood = np.vecdot(
            normalize_log_weights(responsibilities), row_weights, dtype=float
        )
        responsibilities *= row_weights
        return densities.compute_statistics(block, responsibilities, log_likelihood)

    return FeatureStatistics(
        *sum_records(compute_block_statistics(rows, block) for rows, block in features)
    )


def run_m_step(
    statistics: FeatureStatistics, df: FloatArray, sample: WhitenedSample, equal_variance: bool
) -> MultivariateMixtureBatch:
    """Return the mixtures that maximize the expected log-likelihood of `statistics` at fixed `df`.

    The covariance floor of `sample` is added instead of imposed as a constraint. The bias is
    harmless, because EM only initializes BFGS.
    """
    precision_weighted_counts, first_moments, second_moments = statistics.unpack_moments()
    counts = statistics.component_counts + COUNT_EPSILON
    means = first_moments / (precision_weighted_counts[..., None] + COUNT_EPSILON)
    scatter = second_moments - first_moments[..., :, None] * means[..., None, :]
    scale_matrices = scatter / counts[..., None, None]
    ridge = FLOAT32_RIDGE * np.trace(second_moments, axis1=-2, axis2=-1) / counts
    if equal_variance:
        scale_matrices[:] = (scatter.sum(axis=1) / counts.sum(axis=1)[:, None, None])[:, None]
        ridge = ridge.max(axis=1, keepdims=True)
    scale_matrices += sample.covariance_floor + ridge[..., None, None] * np.eye(sample.dimension)
    return MultivariateMixtureBatch(
        weights=counts / counts.sum(axis=1, keepdims=True),
        means=means,
        scale_matrices=scale_matrices,
        df=df,
    )


def mask_nondegenerate_starts(
    batch: MultivariateMixtureBatch,
    sample: WhitenedSample,
    sample_size: float,
    equal_variance: bool,
) -> BoolArray:
    """Return, for each start of `batch`, whether none of its components is degenerate.

    A component is degenerate if its share of `sample_size` observations is too few for a
    covariance matrix, if it is singular, or if it is narrow and holds under sqrt(`sample_size`).
    """
    counts = batch.weights * sample_size
    if batch.k == 1 or equal_variance:
        return np.asarray((counts > MIN_TIED_COMPONENT_COUNT).all(axis=-1))
    scale_matrices = batch.scale_matrices
    pooled = (batch.weights[..., None, None] * scale_matrices).sum(axis=-3, keepdims=True)
    whitening = np.linalg.inv(np.linalg.cholesky(pooled))
    min_relative_variances = np.linalg.eigvalsh(whitening @ scale_matrices @ whitening.mT)[..., 0]
    is_narrow = (min_relative_variances < MIN_RELATIVE_SD**2) & (counts < np.sqrt(sample_size))
    is_singular = np.linalg.eigvalsh(scale_matrices)[..., 0] < 4 * MIN_DIRECTION_SD**2
    min_count = 1.5 * (sample.dimension + 1) + 2
    return np.asarray(~(is_narrow | is_singular | (counts < min_count)).any(axis=-1))


def rank_distinct_starts(
    batch: MultivariateMixtureBatch, log_likelihoods: FloatArray, is_nondegenerate: BoolArray
) -> IntArray:
    """Order the starts of `batch` by `is_nondegenerate`, then by decreasing `log_likelihoods`.

    A start is dropped if its sorted weights and log determinants match those of a better one.
    """
    order = np.lexsort((-log_likelihoods, ~is_nondegenerate))
    log_determinants = np.linalg.slogdet(batch.scale_matrices[order]).logabsdet
    weight_distances = _compute_sorted_distances(batch.weights[order])
    determinant_distances = _compute_sorted_distances(log_determinants)
    is_duplicate = (weight_distances < DUPLICATE_WEIGHT_TOLERANCE) & (
        determinant_distances < DUPLICATE_LOG_DETERMINANT_TOLERANCE * batch.means.shape[-1]
    )
    return np.compress(~np.triu(is_duplicate, 1).any(axis=0), order)


def _compute_sorted_distances(values: FloatArray) -> FloatArray:
    """Return the pairwise Chebyshev distances between the sorted rows of `values`."""
    sorted_values = np.sort(values)
    return np.asarray(np.abs(sorted_values[:, None] - sorted_values).max(axis=2))
