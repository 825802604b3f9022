"""Univariate k-means by Lloyd's algorithm, compared with the exact optimum."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mixfit.arrays import FloatArray
from mixfit.distributions.mixture import Mixture
from mixfit.fitting.kmeans.clusters import (
    compute_cluster_moments,
    compute_prefix_sums,
    merge_duplicates,
)
from mixfit.fitting.kmeans.lloyd import run_lloyd
from mixfit.fitting.kmeans.partition import find_optimal_cuts
from mixfit.fitting.optimizers.result import StopReason
from mixfit.fitting.results import ConvergenceStatus, validate_initial_means
from mixfit.fitting.standardization import StandardizedSample, compute_sd_floor, standardize_sample

RELATIVE_INERTIA_TOLERANCE = 1e-12  # rounding error


class LloydStep(NamedTuple):
    """The cluster centers (k,) after one iteration, and their inertia."""

    centers: FloatArray
    inertia: float


@dataclass(frozen=True)
class KMeansFit(ConvergenceStatus):
    """A k-means partition in the original units, with its clusters in ascending order."""

    mixture: Mixture  # each cluster's weight, mean and sd
    initial_step: LloydStep
    inertia: float  # the weighted within-cluster sum of squares
    best_inertia: float  # the global minimum
    breaks: FloatArray  # (k - 1,): the midpoints between adjacent centers
    cluster_minima: FloatArray  # (k,): the minimum of each cluster
    cluster_maxima: FloatArray  # (k,): the maximum of each cluster
    trace: tuple[LloydStep, ...]

    @property
    def optimal(self) -> bool:
        """Whether the partition attains the global minimum of the inertia."""
        return self.inertia <= self.best_inertia * (1 + RELATIVE_INERTIA_TOLERANCE)


def fit_kmeans(
    values: ArrayLike,
    k: int,
    *,
    weights: ArrayLike | None = None,
    centers: ArrayLike | None = None,
    start: FloatArray | None = None,
    max_iter: int = 10_000,
    tol: float = 0.0,
) -> KMeansFit:
    """Partition `values` into `k` clusters.

    Parameters
    ----------
    values : array_like of shape (n,)
    k : int
    weights : array_like of shape (n,), optional
        Non-negative observation weights.
    centers : array_like of shape (k,), optional
        If given, the result is that of Lloyd's algorithm from these centers. Otherwise it is the
        global optimum, which is appended to a trace of Lloyd's algorithm.
    start : ndarray of shape (k,), optional
        The initial centers of that trace, if `centers` is None. The default is quantiles.
    max_iter : int
        The limit on Lloyd's iterations.
    tol : float
        Lloyd's algorithm stops when no center changes by more than `tol` sds of `values`.
    """
    sample = standardize_sample(values, k, weights, min_sd=0.0)  # the floor is rarely needed
    points = merge_duplicates(sample.points)
    prefix_sums = compute_prefix_sums(points)
    cuts = find_optimal_cuts(points, prefix_sums, k)
    clusters = compute_cluster_moments(points, cuts)
    best_inertia = clusters.inertia
    sum_of_squares = best_inertia + float(clusters.weights @ clusters.means**2)
    mean = float(clusters.weights @ clusters.means) / sample.sample_size
    sd = math.sqrt(max(sum_of_squares / sample.sample_size - mean**2, 0.0))

    if centers is not None:
        initial_centers = _standardize_centers(sample, centers, k, "centers")
    elif start is not None:
        initial_centers = _standardize_centers(sample, start, k, "start")
    else:
        initial_centers = points.values[
            [int((index + 0.5) / k * points.values.size) for index in range(k)]
        ]
    path = run_lloyd(points.values, prefix_sums, initial_centers.tolist(), max_iter, tol * sd)
    inertias = [max(sum_of_squares - reduction, best_inertia) for reduction in path.reductions]
    inertias[0] = max(inertias[:2])
    center_history = path.centers
    stop_reason = StopReason.OPTIMAL
    if centers is not None:
        # Recompute the last iteration without the cancellation error of prefix sums.
        stop_reason = path.stop_reason
        cuts = np.array(path.cuts)
        clusters = compute_cluster_moments(points, cuts)
        del center_history[-1], inertias[-1]
    center_history.append(clusters.means.tolist())
    inertias.append(clusters.inertia)

    sds = np.sqrt(clusters.variances)
    if np.count_nonzero(sds) < k:
        # A cluster of equal values needs a positive sd to be a density.
        sds[sds == 0] = compute_sd_floor(sample.points.values)
    mixture = Mixture.build_unchecked(
        weights=clusters.weights / clusters.weights.sum(), means=clusters.means, scales=sds
    )
    inertia_unit = sample.scale**2 * sample.total_weight / sample.sample_size
    initial_step, *trace = map(
        LloydStep,
        sample.center + sample.scale * np.array(center_history),
        [inertia * inertia_unit for inertia in inertias],
        strict=True,
    )
    final_centers, final_inertia = trace[-1]
    return KMeansFit(
        mixture=mixture.apply_affine_transform(sample.center, sample.scale),
        initial_step=initial_step,
        iterations=len(trace),
        stop_reason=stop_reason,
        inertia=final_inertia,
        best_inertia=best_inertia * inertia_unit,
        breaks=0.5 * (final_centers[:-1] + final_centers[1:]),
        cluster_minima=sample.center + sample.scale * points.values[cuts[:-1]],
        cluster_maxima=sample.center + sample.scale * points.values[cuts[1:] - 1],
        trace=tuple(trace),
    )


def sample_initial_centers(values: FloatArray, k: int, seed: int) -> FloatArray:
    """Sample `k` of `values` without replacement.

    The legacy generator reproduces scripts that call `np.random.seed(seed)` and `np.random.choice`.
    """
    standardize_sample(values, k)  # validates `values` and `k`
    return values[np.random.RandomState(seed).choice(values.size, k, replace=False)]


def _standardize_centers(
    sample: StandardizedSample, centers: ArrayLike, k: int, parameter: str
) -> FloatArray:
    validate_initial_means(centers, k, parameter)
    return np.sort(sample.standardize_values(centers))
