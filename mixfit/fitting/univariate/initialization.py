"""Starting points for the search: contiguous partitions, and splits and removals.

A parent is a mixture from which starts with one more component are derived. Batches have shape
(series, mixtures, k), and grids (series, 1, n).
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.distributions.batch import MixtureBatch
from mixfit.fitting.quadrature import WeightedPoints


class SplitRule(NamedTuple):
    """How one component becomes two. Offsets and scales are multiples of its scale."""

    first_weight_fraction: float
    mean_offset: float  # subtracted from the first mean, and added to the second
    first_scale: float
    second_scale: float


MEAN_SPLIT = SplitRule(
    first_weight_fraction=0.5, mean_offset=0.7, first_scale=0.7, second_scale=0.7
)
SCALE_SPLIT = SplitRule(
    first_weight_fraction=0.7, mean_offset=0.0, first_scale=0.65, second_scale=1.55
)
IDENTICAL_SPLIT = SplitRule(
    first_weight_fraction=0.5, mean_offset=0.0, first_scale=1.0, second_scale=1.0
)


def split_components(parents: MixtureBatch, *rules: SplitRule) -> MixtureBatch:
    """Split each component of each of `parents` by each of `rules`.

    The result has shape (series, rules * parents * k, k + 1).
    """
    k = parents.k
    parent_indices, split_indices, rule_values = _enumerate_splits(parents.means.shape[1], k, rules)
    first_fractions, mean_offsets, first_scales, second_scales = rule_values
    # Every child gets a copy of its split component in the last column.
    fields = np.array(parents[:3])[:, :, parent_indices[:, None], split_indices]
    weights, means, scales = fields[..., k]
    offsets = mean_offsets * scales
    child_indices = np.arange(parent_indices.size)
    fields[:, :, child_indices, split_indices[:, k]] = (
        first_fractions * weights,
        means - offsets,
        first_scales * scales,
    )
    weights *= 1 - first_fractions
    means += offsets
    scales *= second_scales
    return MixtureBatch(fields[0], fields[1], fields[2], parents.df[:, parent_indices])


@cache
def _enumerate_splits(
    parent_count: int, k: int, rules: tuple[SplitRule, ...]
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the parent, the k + 1 source components and the rule's fields of each child."""
    rule_indices, parent_indices, components = np.indices((len(rules), parent_count, k)).reshape(
        3, -1
    )
    source_components = np.column_stack([np.tile(np.arange(k), (components.size, 1)), components])
    return parent_indices, source_components, np.array(rules)[rule_indices].T


def duplicate_largest_component(parents: MixtureBatch) -> MixtureBatch:
    """Restate each series' first parent with k + 1 components, as (series, 1, k + 1)."""
    first_parents = parents.select_mixtures(np.s_[:, :1])
    largest_indices = first_parents.weights.argmax(axis=-1)
    return split_components(first_parents, IDENTICAL_SPLIT).select_starts(largest_indices)


def remove_components(batch: MixtureBatch) -> MixtureBatch:
    """Remove each component from each mixture of `batch`, as (series, mixtures * k, k - 1)."""
    k = batch.k
    _, off_diagonal_columns = np.nonzero(1 - np.eye(k))
    other_indices = off_diagonal_columns.reshape(k, k - 1)

    def select_others(field: FloatArray) -> FloatArray:
        return field[..., other_indices].reshape(len(field), -1, k - 1)

    weights = select_others(batch.weights)
    return MixtureBatch(
        weights=weights / weights.sum(axis=-1, keepdims=True),
        means=select_others(batch.means),
        scales=select_others(batch.scales),
        df=batch.df.repeat(k, axis=1),
    )


def build_partition_starts(grid: WeightedPoints, k: int) -> MixtureBatch:
    """Fit `k` components to contiguous ranges of `grid` of equal, rising and falling length."""
    point_count = grid.values.shape[-1]
    range_starts, range_lengths = _get_partition_ranges(point_count, k)
    # The partitions are laid end to end, each on its own copy of the grid.
    partition_count = range_starts.size // k
    values = np.concatenate([grid.values] * partition_count, axis=-1)
    weights = np.concatenate([grid.weights] * partition_count, axis=-1)
    counts = np.add.reduceat(weights, range_starts, axis=-1)
    means = np.add.reduceat(weights * values, range_starts, axis=-1) / counts
    squares = weights * (values - means.repeat(range_lengths, axis=-1)) ** 2
    sds = np.sqrt(np.add.reduceat(squares, range_starts, axis=-1) / counts)
    shape = (*counts.shape[:-2], partition_count, k)
    counts = counts.reshape(shape)
    return MixtureBatch.from_normal_parameters(
        weights=counts / counts.sum(axis=-1, keepdims=True),
        means=means.reshape(shape),
        sds=sds.reshape(shape),
    )


@cache
def _get_partition_ranges(point_count: int, k: int) -> tuple[IntArray, IntArray]:
    """Return the starts and lengths of the `k` ranges of consecutive partitions of a grid."""
    uniform = np.linspace(0, 1, k + 1)
    cut_fractions = [uniform, uniform**2, 1 - (1 - uniform) ** 2] if k > 1 else [uniform]
    # Every range gets one point, and the fractions divide the rest.
    cuts = np.arange(k + 1) + ((point_count - k) * np.array(cut_fractions)).astype(np.int64)
    lengths = np.diff(cuts).ravel()
    return lengths.cumsum() - lengths, lengths
