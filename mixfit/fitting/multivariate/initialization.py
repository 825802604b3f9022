"""Starts for multivariate mixtures: partitions of the rows, and splits, insertions and removals."""

import numpy as np

from mixfit.arrays import FloatArray, IntArray, sum_records
from mixfit.fitting.multivariate.batch import MultivariateMixtureBatch
from mixfit.fitting.multivariate.steps import FeatureStatistics, QuadraticFeatures
from mixfit.fitting.optimizers.partitions import (
    QuantilePartition,
    build_volatility_partitions,
    compute_upper_tail_quantiles,
)

LABEL_SMOOTHING = 1e-3  # added to every responsibility, so that no group is empty or singular
INSERTION_RIDGE = 1e-4  # a variance, in whitened units


def generate_partition_labels(
    coordinates: FloatArray, k: int, random_count: int, rng: np.random.Generator
) -> IntArray:
    """Partition the columns of `coordinates` (d, n) into `k` groups in several ways.

    Returns labels of shape (starts, n). The deterministic partitions are by norm, by local
    volatility and by time. Of the `random_count` others, two in three are by the nearest of `k`
    random rows, and the rest are by random time segments, which suit non-stationary prices.
    """
    norms = np.linalg.norm(coordinates, axis=0)
    row_count = norms.size
    partitions = [
        QuantilePartition(norms, compute_upper_tail_quantiles(k, 2)),
        QuantilePartition(norms, compute_upper_tail_quantiles(k, 4)),
        *build_volatility_partitions(norms, k),
        QuantilePartition(np.arange(row_count, dtype=float), np.linspace(0, 1, k + 1)),
    ]
    labels = np.empty((len(partitions) + random_count, row_count), np.int64)
    for start_index, partition in enumerate(partitions):
        for label, rows in enumerate(partition.split_rows()):
            labels[start_index, rows] = label
    for index, start_labels in enumerate(labels[len(partitions) :]):
        if index % 3:
            centers = coordinates[:, rng.choice(row_count, k, replace=False)]
            proximities = centers.T @ coordinates - np.square(centers).sum(axis=0)[:, None] / 2
            start_labels[:] = proximities.argmax(axis=0)
        else:
            segment_count = 2 * k if index % 2 else k
            boundaries = np.sort(rng.integers(row_count, size=segment_count - 1))
            start_labels[:] = boundaries.searchsorted(np.arange(row_count)) % k
    return labels


def compute_partition_statistics(
    features: QuadraticFeatures, labels: IntArray, k: int
) -> FeatureStatistics:
    """Return the sufficient statistics of the `k` groups of each row of `labels` (starts, n)."""

    def sum_block(rows: slice, block: FloatArray) -> list[FloatArray]:
        is_member = labels[:, None, rows] == np.arange(k)[:, None]
        responsibilities = (is_member + LABEL_SMOOTHING) * features.weights[rows]
        return [responsibilities.astype(block.dtype) @ block.T]

    (feature_sums,) = sum_records(sum_block(rows, block) for rows, block in features)
    return FeatureStatistics(
        log_likelihood=np.zeros(len(labels)),
        component_counts=feature_sums[..., 0].astype(float),
        feature_sums=feature_sums.astype(float),
        log_df_gradient=np.zeros(0),
    )


def split_components(
    parents: MultivariateMixtureBatch,
    *,
    shift: float = 0.0,
    axis: int = -1,
    scale_factors: tuple[float, float] = (1, 1),
) -> MultivariateMixtureBatch:
    """Return one start for each component of `parents`, with that component split in two.

    The two means move `shift` sds each way along principal `axis` (-1 has the largest variance),
    and the two scales are multiplied by `scale_factors`. The new component gets half of the
    weight if the factors are equal, and a quarter otherwise.
    """
    k = parents.k
    children = MultivariateMixtureBatch(*(field.repeat(k, axis=0) for field in parents))
    start_indices = np.arange(children.start_count)
    selected = (start_indices, start_indices % k)
    eigenvalues, eigenvectors = np.linalg.eigh(children.scale_matrices[selected])
    offsets = shift * np.sqrt(eigenvalues[:, axis, None]) * eigenvectors[..., axis]
    means = children.means[selected]
    scale_matrices = children.scale_matrices[selected] - offsets[:, :, None] * offsets[:, None]
    old_factor, new_factor = scale_factors
    new_weights = children.weights[selected] * (0.5 if old_factor == new_factor else 0.25)
    children.weights[selected] -= new_weights
    children.means[selected] = means - offsets
    children.scale_matrices[selected] = old_factor**2 * scale_matrices
    return _append_component(children, new_weights, means + offsets, new_factor**2 * scale_matrices)


def insert_components(
    parents: MultivariateMixtureBatch,
    coordinates: FloatArray,
    start_count: int,
    rng: np.random.Generator,
) -> MultivariateMixtureBatch:
    """Return `start_count` starts, each one of `parents` with a component added.

    The new component is fitted to the neighbors of a random column of `coordinates` (d, n),
    alternately in time and in space. The neighborhood is a log-uniform 0.8% to 30% of the rows.
    """
    dimension, row_count = coordinates.shape
    fractions = 0.3 ** rng.uniform(1, 4, start_count)
    neighbor_counts = np.minimum(np.maximum(row_count * fractions, 3 * (dimension + 1)), row_count)
    neighbor_counts = neighbor_counts.astype(int)
    means = np.empty((start_count, dimension))
    scale_matrices = np.empty((start_count, dimension, dimension))
    squared_norms = np.square(coordinates).sum(axis=0)
    for index, row in enumerate(rng.integers(row_count, size=start_count)):
        if index % 2:
            distances = squared_norms - 2 * coordinates[:, row] @ coordinates
        else:
            distances = np.abs(np.arange(row_count) - row)
        neighbor_count = neighbor_counts[index]
        neighbors = coordinates[:, np.argpartition(distances, neighbor_count - 1)[:neighbor_count]]
        means[index] = neighbors.mean(axis=1)
        scale_matrices[index] = np.cov(neighbors, bias=True) + INSERTION_RIDGE * np.eye(dimension)
    new_weights = neighbor_counts / row_count / 2
    children = parents.select_starts(np.arange(start_count) % parents.start_count)
    children = children._replace(weights=children.weights * (1 - new_weights)[:, None])
    return _append_component(children, new_weights, means, scale_matrices)


def remove_components(parents: MultivariateMixtureBatch) -> MultivariateMixtureBatch:
    """Return one start for each component of `parents`, with that component removed."""
    k = parents.k
    _, columns = np.nonzero(1 - np.eye(k))
    retained = columns.reshape(k, k - 1)

    def select_retained(field: FloatArray) -> FloatArray:
        return field[:, retained].reshape(-1, k - 1, *field.shape[2:])

    weights = select_retained(parents.weights)
    return MultivariateMixtureBatch(
        weights=weights / weights.sum(axis=1, keepdims=True),
        means=select_retained(parents.means),
        scale_matrices=select_retained(parents.scale_matrices),
        df=parents.df.repeat(k, axis=0),
    )


def _append_component(
    batch: MultivariateMixtureBatch,
    weights: FloatArray,
    means: FloatArray,
    scale_matrices: FloatArray,
) -> MultivariateMixtureBatch:
    return MultivariateMixtureBatch(
        weights=np.concatenate([batch.weights, weights[:, None]], axis=1),
        means=np.concatenate([batch.means, means[:, None]], axis=1),
        scale_matrices=np.concatenate([batch.scale_matrices, scale_matrices[:, None]], axis=1),
        df=batch.df,
    )
