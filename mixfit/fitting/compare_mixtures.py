"""Mixtures with k = 1, 2, ... for all folds of a cross-validation, by one narrow beam search."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from mixfit.distributions.batch import INITIAL_DF, MixtureBatch
from mixfit.fitting.degeneracy import is_nondegenerate
from mixfit.fitting.quadrature import WeightedPoints, compress_points
from mixfit.fitting.standardization import StandardizedSample
from mixfit.fitting.univariate.beam import BeamSearcher, ParentBatch, get_screening_dtype
from mixfit.fitting.univariate.initialization import build_partition_starts
from mixfit.fitting.univariate.newton import run_newton
from mixfit.fitting.univariate.search_budget import MAX_SMALL_NORMAL_K, SMALL_K_BUDGET

SMOOTH_BIN_COUNT = 48
DETAILED_BIN_COUNT = 96  # for price levels, whose histograms have many modes
GRID_LENGTH_PER_BIN = 2.25
NARROW_BUDGET = SMALL_K_BUDGET._replace(
    beam_width=2, insertion_count=8, newton_batch_size=2, max_newton_steps=30, tol=0.2
)
TOLERANCE_PER_OBSERVATION = 2e-5  # nats
REFINEMENT_BIN_COUNT = 256
REFINEMENT_TOLERANCE = 1e-3  # nats
MAX_REFINEMENT_STEPS = 30


def iterate_mixture_fits(
    samples: Sequence[StandardizedSample], *, is_student: bool, is_detailed: bool
) -> Iterator[list[MixtureBatch]]:
    """Yield the best mixture that is found for each of `samples`, for k = 1, 2 and so on.

    Parameters
    ----------
    samples : sequence of StandardizedSample
        They are searched as a batch. No start or result depends on the other samples.
    is_student : bool
        Whether the components are Student t and not normal.
    is_detailed : bool
        Whether to search on finer grids.

    Yields
    ------
    list of MixtureBatch
        One mixture for each sample, in its standardized units.
    """
    bin_count = DETAILED_BIN_COUNT if is_detailed else SMOOTH_BIN_COUNT
    grids = [_build_search_grid(sample, bin_count) for sample in samples]
    groups = defaultdict(list)
    for index, (sample, grid) in enumerate(zip(samples, grids, strict=True)):
        groups[get_screening_dtype(sample), grid.values.size].append(index)
    searches = [
        _search_group([samples[i] for i in group], [grids[i] for i in group], is_student)
        for group in groups.values()
    ]
    sample_order = np.argsort(np.concatenate(list(groups.values())))
    for group_fits in zip(*searches, strict=True):
        fits = [fit for group in group_fits for fit in group]
        yield [fits[index] for index in sample_order]


def refine_mixture_fit(start: MixtureBatch, sample: StandardizedSample) -> MixtureBatch:
    """Optimize `start` (k,) on a finer grid of `sample`, unless that makes it degenerate."""
    constraints = sample.get_constraints(equal_variance=False)
    result = run_newton(
        compress_points(sample.fine_grid, REFINEMENT_BIN_COUNT),
        start,
        constraints,
        tol=REFINEMENT_TOLERANCE,
        max_iter=MAX_REFINEMENT_STEPS,
    )
    return result.parameters if is_nondegenerate(result.parameters, constraints) else start


def _search_group(
    samples: Sequence[StandardizedSample], grids: Sequence[WeightedPoints], is_student: bool
) -> Iterator[list[MixtureBatch]]:
    searcher = BeamSearcher(samples, grids, equal_variance=False)
    min_tol = TOLERANCE_PER_OBSERVATION * max(sample.sample_size for sample in samples)
    parents = None
    for k in range(1, grids[0].values.size):
        starts = build_partition_starts(searcher.grid, k)
        budget = NARROW_BUDGET if is_student or k > MAX_SMALL_NORMAL_K else SMALL_K_BUDGET
        budget = budget._replace(tol=max(budget.tol, min_tol))
        if is_student:
            beam = searcher.build_beam([starts.replace_df(INITIAL_DF)], parents, budget)
        elif k == 1:
            beam = searcher.build_single_normal_beam(starts)
        else:
            beam = searcher.build_beam([starts], parents, budget)
        yield [beam.mixtures.select_mixtures((index, 0)) for index in range(len(samples))]
        parents = ParentBatch(mixtures=beam.mixtures, counts=beam.candidate_counts)


def _build_search_grid(sample: StandardizedSample, bin_count: int) -> WeightedPoints:
    """Compress `sample`, and repeat the heaviest points to reach a length that folds share."""
    grid = compress_points(sample.fine_grid, bin_count)
    point_count = grid.values.size
    length = max(point_count, int(GRID_LENGTH_PER_BIN * bin_count))
    repeats = np.full(point_count, length // point_count)
    repeats[np.argsort(-grid.weights, kind="stable")[: length % point_count]] += 1
    return WeightedPoints(grid.values.repeat(repeats), (grid.weights / repeats).repeat(repeats))
