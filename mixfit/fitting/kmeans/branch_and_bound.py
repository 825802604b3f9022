"""Dynamic programming with branch and bound over the cuts of a univariate k-means partition.

With cumulative weight N and cumulative weighted sum S, minimizing the inertia is maximizing the
objective, the sum of (ΔS)² / ΔN over the clusters. The curve (N, S) is convex, and its slope at an
optimal cut is the midpoint of the two adjacent centers.

The possible cuts are grouped into blocks of consecutive indices. The tangents at a block's two ends
meet in its apex, and moving an optimal cut to the apex of its block cannot lower the objective.
Dynamic programming over the apexes therefore gives an upper bound for each cut in each block.
Blocks whose bound is below the objective of a real partition are discarded, and the rest are
subdivided. The apex of a block of one cut is on the curve, so the last round is exact.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mixfit.arrays import BoolArray, FloatArray, IntArray, sort_distinct
from mixfit.fitting.kmeans.clusters import CurvePoints, PrefixSums, replace_empty_clusters
from mixfit.fitting.quadrature import WeightedPoints

INITIAL_BLOCK_COUNT = 64
INITIAL_BLOCKS_PER_CLUSTER = 3
TARGET_BLOCKS_PER_CUT = 64
MAX_EXHAUSTIVE_CANDIDATES = 112  # per cut; with no more, trying all costs less than bounding them
MAX_TABLE_SIZE = 60_000  # entries in one dense dynamic programming step
MIN_BLOCK_WIDTH = 1e-200  # keeps a block of equal values divisible


class _Blocks(NamedTuple):
    """The ranges of indices, in ascending order, that may still contain an optimal cut."""

    starts: IntArray  # (blocks,)
    stops: IntArray  # (blocks,): exclusive
    is_feasible: BoolArray  # (k - 1, blocks): whether each interior cut may lie in each block


class _Transition(NamedTuple):
    """The candidates for the two ends of one cluster."""

    previous: CurvePoints
    current: CurvePoints
    table: FloatArray | None  # the result of `_tabulate_clusters`, unless it is too large


def run_branch_and_bound(
    points: WeightedPoints, prefix_sums: PrefixSums, k: int
) -> tuple[IntArray, float]:
    """Return the cuts of `points` into `k` clusters that maximize the objective, and its value."""
    values = points.values
    cuts = np.zeros(k + 1, np.int64)
    cuts[-1] = values.size
    if k == 1:
        return cuts, 0.0
    curve_ends = prefix_sums.get_points(cuts[::k])
    origin = curve_ends.select_points(slice(1))
    destination = curve_ends.select_points(slice(1, None))
    blocks = _build_initial_blocks(values, k)
    while True:
        starts, stops, is_feasible = blocks
        apexes = _compute_apexes(values, prefix_sums, blocks)
        layers = [origin, *map(apexes.select_points, is_feasible), destination]
        transitions = [_build_transition(*pair) for pair in pairwise(layers)]
        forward_bounds, best_path = _run_forward_pass(transitions)
        best_blocks = is_feasible.nonzero()[1][best_path]
        cuts[1:-1] = (starts[best_blocks] + stops[best_blocks]) // 2
        cuts.sort()
        objective = _compute_objective(prefix_sums.get_points(cuts))
        if (stops - starts).max() == 1:
            # A cluster is empty only if rounding hides the gain from splitting another.
            return replace_empty_clusters(values, cuts), objective
        is_retained = forward_bounds + _run_backward_pass(transitions) >= objective
        is_retained[best_path] = True  # even if rounding puts its bound below `objective`
        is_feasible[is_feasible] = is_retained
        blocks = _subdivide_blocks(values, blocks)


def _build_initial_blocks(values: FloatArray, k: int) -> _Blocks:
    """Divide the interior cuts of `values` at evenly spaced indices and evenly spaced values."""
    if values.size <= MAX_EXHAUSTIVE_CANDIDATES:
        edges = np.arange(1, values.size + 1)
    else:
        interval_count = (INITIAL_BLOCK_COUNT + INITIAL_BLOCKS_PER_CLUSTER * k) // 2
        steps = np.arange(interval_count + 1)
        equal_count_edges = 1 + steps * (values.size - 1) // interval_count
        thresholds = values[0] + (values[-1] - values[0]) / interval_count * steps[:-1]
        equal_width_edges = values.searchsorted(thresholds, side="right")
        edges = sort_distinct(np.concatenate([equal_count_edges, equal_width_edges]))
    return _Blocks(
        starts=edges[:-1], stops=edges[1:], is_feasible=np.ones((k - 1, edges.size - 1), bool)
    )


def _compute_apexes(values: FloatArray, prefix_sums: PrefixSums, blocks: _Blocks) -> CurvePoints:
    """Intersect the tangents at the first and the last cut of each of `blocks`."""
    last_cuts = blocks.stops - 1
    left_weights, left_sums = prefix_sums.get_points(blocks.starts)
    right_weights, right_sums = prefix_sums.get_points(last_cuts)
    left_slopes = values[blocks.starts - 1]
    right_slopes = values[last_cuts]
    slope_differences = right_slopes - left_slopes
    slope_differences[slope_differences == 0] = np.inf
    block_weights = right_weights - left_weights
    offsets = (right_slopes * block_weights - (right_sums - left_sums)) / slope_differences
    offsets = np.minimum(np.maximum(offsets, 0), block_weights)  # against rounding
    return CurvePoints(left_weights + offsets, left_sums + left_slopes * offsets)


def _compute_objective(cut_points: CurvePoints) -> float:
    """Return the objective of the partition with `cut_points` (k + 1,)."""
    weights, sums = (cumulative[1:] - cumulative[:-1] for cumulative in cut_points)
    weights[weights == 0] = np.inf
    return float(sums @ (sums / weights))


def _build_transition(previous: CurvePoints, current: CurvePoints) -> _Transition:
    if previous.cumulative_sums.size * current.cumulative_sums.size > MAX_TABLE_SIZE:
        return _Transition(previous, current, None)
    return _Transition(previous, current, _tabulate_clusters(previous, current))


def _tabulate_clusters(previous: CurvePoints, current: CurvePoints) -> FloatArray:
    """Return (ΔS)² / ΔN from each of `previous` to each of `current`, as (current, previous).

    An empty cluster has 0, and reversed cuts have -inf.
    """
    cluster_weights = current.cumulative_weights[:, None] - previous.cumulative_weights
    cluster_weights[cluster_weights == 0] = np.inf
    table = current.cumulative_sums[:, None] - previous.cumulative_sums
    table *= table
    table /= cluster_weights
    table[cluster_weights < 0] = -np.inf
    return table


def _run_forward_pass(transitions: list[_Transition]) -> tuple[FloatArray, IntArray]:
    """Return the best objective up to each candidate, and the candidates of the best partition.

    The candidates of all interior cuts are concatenated, and the second result indexes them.
    """
    objectives: FloatArray = np.zeros(1)
    layer_objectives = []
    backpointers = []
    for transition in transitions:
        objectives, predecessors = _add_cluster(objectives, transition)
        layer_objectives.append(objectives)
        backpointers.append(predecessors)
    concatenated = np.concatenate(layer_objectives[:-1])
    best_path = []
    layer_start = concatenated.size
    choice = 0
    for layer_index in reversed(range(len(transitions) - 1)):
        choice = backpointers[layer_index + 1][choice]
        layer_start -= layer_objectives[layer_index].size
        best_path.append(layer_start + choice)
    return concatenated, np.array(best_path[::-1])


def _run_backward_pass(transitions: list[_Transition]) -> FloatArray:
    """Return the best objective after each candidate, in the order of `_run_forward_pass`."""
    objectives: FloatArray = np.zeros(1)
    layer_objectives = []
    for previous, current, table in transitions[:0:-1]:
        if table is None:
            mirrored = _Transition(current.reverse_direction(), previous.reverse_direction(), None)
            objectives = _add_cluster(objectives[::-1], mirrored)[0][::-1]
        else:
            table += objectives[:, None]
            objectives = np.maximum.reduce(table)
        layer_objectives.append(objectives)
    return np.concatenate(layer_objectives[::-1])


def _add_cluster(objectives: FloatArray, transition: _Transition) -> tuple[FloatArray, IntArray]:
    """Extend the partitions that end at `transition.previous`, with `objectives`, by one cluster.

    Returns, for each point of `transition.current`, the best objective and the index of its
    predecessor.
    """
    previous, current, table = transition
    if table is not None:
        totals = table + objectives
        predecessors = totals.argmax(axis=1)
        return totals[np.arange(predecessors.size), predecessors], predecessors

    def solve_subtable(rows: slice, columns: slice) -> tuple[FloatArray, IntArray]:
        subtable = _build_transition(previous.select_points(columns), current.select_points(rows))
        return _add_cluster(objectives[columns], subtable)

    # Divide and conquer: the best predecessor is monotonic in the row.
    middle = current.cumulative_sums.size // 2
    (totals,) = _tabulate_clusters(previous, current.select_points(slice(middle, middle + 1)))
    totals += objectives
    pivot = int(totals.argmax())
    lower_objectives, lower_predecessors = solve_subtable(slice(middle), slice(pivot + 1))
    upper_objectives, upper_predecessors = solve_subtable(
        slice(middle + 1, None), slice(pivot, None)
    )
    return (
        np.concatenate([lower_objectives, [totals[pivot]], upper_objectives]),
        np.concatenate([lower_predecessors, [pivot], upper_predecessors + pivot]),
    )


def _subdivide_blocks(values: FloatArray, blocks: _Blocks) -> _Blocks:
    """Split the `blocks` of `values` that a cut may lie in, and discard the rest."""
    (retained_indices,) = np.logical_or.reduce(blocks.is_feasible).nonzero()
    is_feasible = blocks.is_feasible.take(retained_indices, axis=1)
    starts = blocks.starts[retained_indices]
    stops = blocks.stops[retained_indices]
    lengths = stops - starts
    part_counts = lengths
    if (is_feasible @ lengths).max() > MAX_EXHAUSTIVE_CANDIDATES:
        branching_factor = max(TARGET_BLOCKS_PER_CUT / is_feasible.sum(axis=1).max(), 2)
        # An apex's distance from the curve is about length * width, and falls as 1 / parts².
        widths = values[stops - 1] - values[starts - 1] + MIN_BLOCK_WIDTH
        shares = np.sqrt((lengths - 1) * widths + MIN_BLOCK_WIDTH / 2)
        shares *= branching_factor * shares.size / shares.sum()
        part_counts = np.minimum(shares.astype(np.int64) + 1, lengths)
    parents = np.arange(starts.size).repeat(part_counts)
    part_indices = np.arange(parents.size) - parents.searchsorted(parents)
    starts, lengths, part_counts = np.array([starts, lengths, part_counts]).take(parents, axis=1)
    return _Blocks(
        starts=starts + lengths * part_indices // part_counts,
        stops=starts + lengths * (part_indices + 1) // part_counts,
        is_feasible=is_feasible.take(parents, axis=1),
    )
