"""The exact gradient and Hessian of the log-likelihood of a batch of mixtures.

There are p = 3k coordinates: k log weights, then k means in units of their scales, then k log
scales. A Student t mixture has one more, log(df).

The weights are not constrained to sum to 1. Instead, their sum times the sample size is subtracted
from the log-likelihood. The maximum is the same, and the Hessian is simpler and not singular.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
lazy from scipy.special import polygamma

from mixfit.arrays import FloatArray, IntArray, sum_records
from mixfit.distributions.batch import MixtureBatch
from mixfit.distributions.families import StudentTFamily
from mixfit.fitting.quadrature import WeightedPoints
from mixfit.fitting.univariate.steps import SQRT_2, DensityTerms, compute_density_terms


class LogLikelihoodDerivatives(NamedTuple):
    """The log-likelihood of each mixture of a batch, with its first two derivatives."""

    log_likelihood: FloatArray  # (starts,)
    gradient: FloatArray  # (starts, p)
    negative_hessian: FloatArray  # (starts, p, p)


class _StudentSecondDerivatives(NamedTuple):
    """Responsibility-weighted sums of each t density's second derivatives over that density."""

    mean_mean: FloatArray  # (starts, k)
    mean_scale: FloatArray  # (starts, k)
    scale_scale: FloatArray  # (starts, k)
    df_row: FloatArray  # (starts, p): with respect to log(df) and each coordinate


def compute_scores(density_terms: DensityTerms, batch: MixtureBatch) -> FloatArray:
    """Return the gradient of the log density of `batch` at each point, with shape (..., p, n)."""
    *batch_shape, k, point_count = density_terms.scaled_z.shape
    half_squares = density_terms.half_squares
    scores = np.empty((*batch_shape, 3 * k + batch.df.shape[-1], point_count))
    responsibilities = scores[..., :k, :]  # these are the scores of the log weights
    mean_scores = scores[..., k : 2 * k, :]
    scale_scores = scores[..., 2 * k : 3 * k, :]
    normalizers = np.reciprocal(density_terms.joint_sums)[..., None, :]
    np.multiply(density_terms.joint_densities, normalizers, out=responsibilities)
    point_weights: FloatArray = responsibilities
    if isinstance(family := batch.component_family, StudentTFamily):
        point_weights = responsibilities * family.compute_precision_weights(half_squares)
        df_scores = responsibilities * family.compute_df_scores(half_squares)
        scores[..., -1, :] = df_scores.sum(axis=-2)
    np.multiply(point_weights, density_terms.scaled_z, out=mean_scores)
    mean_scores *= SQRT_2
    np.multiply(point_weights, half_squares, out=scale_scores)
    scale_scores *= 2
    scale_scores -= responsibilities
    return scores


def compute_derivatives(points: WeightedPoints, batch: MixtureBatch) -> LogLikelihoodDerivatives:
    """Differentiate the log-likelihood of `points` under `batch` (starts, k), in one pass."""
    return LogLikelihoodDerivatives(
        *sum_records(
            _differentiate_chunk(values, weights, batch)
            for values, weights in points.iterate_chunks()
        )
    )


def _differentiate_chunk(
    values: FloatArray, weights: FloatArray, batch: MixtureBatch
) -> LogLikelihoodDerivatives:
    """Apply -(log f)'' = (f' / f)(f' / f)ᵀ - f'' / f to the mixture density f at `values`.

    Apart from df, each parameter belongs to one component, so f'' is block diagonal.
    """
    k = batch.k
    density_terms = compute_density_terms(values, batch)
    scores = compute_scores(density_terms, batch)
    weighted_scores = scores * weights[..., None, :]
    gradient = np.vecdot(scores, weights[..., None, :])
    negative_hessian = weighted_scores @ scores.swapaxes(1, 2)

    weight_gradient = gradient[:, :k]
    mean_gradient = gradient[:, k : 2 * k]
    scale_gradient = gradient[:, 2 * k : 3 * k]
    if batch.is_student:
        mean_mean, mean_scale, scale_scale, df_row = _sum_student_second_derivatives(
            weighted_scores[:, :k], density_terms, batch
        )
        negative_hessian[:, -1] -= df_row
        negative_hessian[:, :-1, -1] = negative_hessian[:, -1, :-1]
    else:
        # The derivatives of a normal density over that density are Hermite polynomials in z.
        half_squares = density_terms.half_squares
        mean_mean = scale_gradient
        mean_scale = 2 * np.vecdot(weighted_scores[:, k : 2 * k], half_squares) - 3 * mean_gradient
        scale_scale = (
            2 * np.vecdot(weighted_scores[:, 2 * k :], half_squares)
            - 3 * scale_gradient
            - 2 * weight_gradient
        )
    # The penalty on the sum of the weights. This updates `gradient` in place.
    weight_gradient -= batch.weights * np.add.reduce(weights, axis=-1, keepdims=True)
    block_entries = [
        weight_gradient, mean_gradient, scale_gradient,
        mean_gradient,   mean_mean,     mean_scale,
        scale_gradient,  mean_scale,    scale_scale,
    ]  # fmt: skip
    rows, columns = _get_block_indices(k)
    negative_hessian[:, rows, columns] -= np.concatenate(block_entries, axis=1)
    log_likelihood = np.vecdot(density_terms.log_density, weights)
    return LogLikelihoodDerivatives(log_likelihood, gradient, negative_hessian)


def _sum_student_second_derivatives(
    responsibilities: FloatArray, density_terms: DensityTerms, batch: MixtureBatch
) -> _StudentSecondDerivatives:
    """Sum f'' / f of each t component f, weighted by `responsibilities` (starts, k, n)."""
    df = batch.df[..., None]
    family = StudentTFamily(df)
    z = SQRT_2 * density_terms.scaled_z
    squared_z = 2 * density_terms.half_squares
    precisions = family.compute_precision_weights(density_terms.half_squares)
    weighted_squares = precisions * squared_z
    tail_ratios = squared_z / (df + squared_z)

    # First derivatives of log f, and of the precision weights with respect to log(df).
    mean_scores = precisions * z
    scale_scores = weighted_squares - 1
    df_scores = family.compute_df_scores(density_terms.half_squares)
    precision_derivatives = df * (squared_z - 1) / (df + squared_z) / (df + squared_z)
    normalizer_term = df**2 / 4 * (polygamma(1, (df + 1) / 2) - polygamma(1, df / 2)) + 0.5
    df_score_derivatives = (
        df_scores
        + normalizer_term
        + (df * tail_ratios + squared_z * precision_derivatives - weighted_squares) / 2
    )

    def sum_points(point_terms: FloatArray) -> FloatArray:
        return np.asarray(np.vecdot(responsibilities, point_terms))

    df_row = [
        sum_points(df_scores),
        sum_points(df_scores * mean_scores + precision_derivatives * z),
        sum_points(df_scores * scale_scores + precision_derivatives * squared_z),
        sum_points(df_scores**2 + df_score_derivatives).sum(axis=1, keepdims=True),
    ]
    return _StudentSecondDerivatives(
        mean_mean=sum_points(mean_scores**2 + precisions * (2 * tail_ratios - 1)),
        mean_scale=sum_points(mean_scores * (scale_scores + 2 * tail_ratios - 2)),
        scale_scale=sum_points(scale_scores**2 + 2 * weighted_squares * (tail_ratios - 1)),
        df_row=np.concatenate(df_row, axis=1),
    )


@cache
def _get_block_indices(k: int) -> tuple[IntArray, IntArray]:
    """Return the Hessian's row and column indices of the 3 by 3 blocks of the `k` components."""
    block_rows, block_columns, components = np.indices((3, 3, k)).reshape(3, -1)
    return block_rows * k + components, block_columns * k + components
