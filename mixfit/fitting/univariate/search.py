"""A deterministic beam search over k = 1, 2, ... on coarse quadrature grids.

Samples whose grids have equal lengths are searched as one batch. No reduction runs across the
series axis, so no result depends on the batch.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from mixfit.arrays import FloatArray, iterate_chunks
from mixfit.distributions.batch import (
    INITIAL_DF,
    NEARLY_NORMAL_DF,
    MixtureBatch,
    concatenate_batches,
)
from mixfit.fitting.quadrature import WeightedPoints, compress_points, pad_points
from mixfit.fitting.standardization import StandardizedSample
from mixfit.fitting.univariate.beam import (
    BeamSearcher,
    CandidateBeam,
    ParentBatch,
    get_screening_dtype,
)
from mixfit.fitting.univariate.initialization import build_partition_starts
from mixfit.fitting.univariate.newton import COLD_START_DAMPING, run_newton
from mixfit.fitting.univariate.search_budget import (
    LOOKAHEAD_BUDGET,
    MAX_SMALL_NORMAL_K,
    RESCORING_BUDGET,
    get_search_budget,
)
from mixfit.progress import Progress, ignore_progress

# Larger batches would not fit in the CPU cache.
MAX_SMALL_K_BATCH_SERIES = 24
MAX_LARGE_K_BATCH_SERIES = 2
GRID_LENGTH_MULTIPLE = 16

type SearchersByBinCount = dict[int, BeamSearcher]


def run_beam_search(
    samples: Sequence[StandardizedSample],
    max_k: int,
    is_student: bool = False,
    equal_variance: bool = False,
    progress: Progress = ignore_progress,
) -> list[list[CandidateBeam]]:
    """Find the best local maxima of the likelihood of each of `samples`, to a coarse tolerance.

    Parameters
    ----------
    samples : sequence of StandardizedSample
        Each must have at least `max_k` distinct values.
    max_k : int
        The largest number of components.
    is_student : bool
        Whether the components are Student t and not normal.
    equal_variance : bool
        Whether the components share one scale.
    progress : callable
        Receives status messages.

    Returns
    -------
    list of list of CandidateBeam
        For each sample, the beams for k = 1 to `max_k`, in standardized units.
    """
    sample_beams: list[list[CandidateBeam]] = [[] for _ in samples]
    bin_counts = _get_bin_counts(max_k, is_student)
    for sample_indices, searchers in _batch_samples(samples, bin_counts, max_k, equal_variance):
        for beam in _iterate_beams(searchers, max_k, is_student):
            progress(f"searched k = {beam.mixtures.k} of {max_k}")
            for series_index, sample_index in enumerate(sample_indices):
                sample_beams[sample_index].append(beam.select_series(series_index))
    return sample_beams


def iterate_sample_beams(
    sample: StandardizedSample, max_k: int, is_student: bool, equal_variance: bool
) -> Iterator[CandidateBeam]:
    """Yield the beams of `run_beam_search` for one `sample`, searching each k on demand."""
    bin_counts = _get_bin_counts(max_k, is_student)
    ((_, searchers),) = _batch_samples([sample], bin_counts, max_k, equal_variance)
    for beam in _iterate_beams(searchers, max_k, is_student):
        yield beam.select_series(0)


def iterate_lookahead_beams(
    sample: StandardizedSample, beam: CandidateBeam, max_k: int, equal_variance: bool
) -> Iterator[CandidateBeam]:
    """Continue from `beam` of one `sample` up to `max_k` with a narrow, inexpensive search."""
    grid = _build_coarse_grid(sample, LOOKAHEAD_BUDGET.bin_count)
    searcher = BeamSearcher([sample], [grid], equal_variance)
    for k in range(beam.mixtures.k + 1, max_k + 1):
        mixtures = beam.mixtures.select_mixtures(np.s_[None, : LOOKAHEAD_BUDGET.beam_width])
        parents = ParentBatch(mixtures=mixtures, counts=np.array([mixtures.means.shape[1]]))
        starts = build_partition_starts(searcher.grid, k)
        if mixtures.is_student:
            starts = starts.replace_df(NEARLY_NORMAL_DF)
        beam = searcher.build_beam([starts], parents, LOOKAHEAD_BUDGET).select_series(0)
        yield beam


def rescore_beams(
    samples: Sequence[StandardizedSample],
    beam_groups: Sequence[Sequence[CandidateBeam]],
    equal_variance: bool,
) -> FloatArray:
    """Optimize the candidates of `beam_groups` on a finer grid than the search uses.

    Each group has one k, and one beam for each of `samples`. Returns each beam's highest
    non-degenerate log-likelihood, or -inf, with shape (groups, samples).
    """
    best = np.full((len(beam_groups), len(samples)), -np.inf)
    bin_count = RESCORING_BUDGET.bin_count
    for sample_indices, searchers in _batch_samples(samples, {bin_count}, 1, equal_variance):
        for group_best, group in zip(best, beam_groups, strict=True):
            beams = [group[index] for index in sample_indices]
            series_indices = np.arange(len(beams)).repeat([beam.candidate_counts for beam in beams])
            _, log_likelihoods = searchers[bin_count].find_local_maxima(
                series_indices,
                concatenate_batches([beam.mixtures for beam in beams]),
                RESCORING_BUDGET,
            )
            np.maximum.at(group_best, np.array(sample_indices)[series_indices], log_likelihoods)
    return best


def replay_search_path(
    sample: StandardizedSample, start: MixtureBatch, equal_variance: bool
) -> MixtureBatch:
    """Return `start` (k,) and the search's EM and Newton iterates from it, as (iterations, k)."""
    budget = get_search_budget(start.k, start.is_student)
    grid = _build_coarse_grid(sample, budget.bin_count)
    searcher = BeamSearcher([sample], [grid], equal_variance)
    path = [start]
    for _ in range(budget.screening_em_steps + budget.shortlist_em_steps):
        batch, _ = searcher.run_em_step(path[-1].select_mixtures(np.s_[None, None]))
        path.append(batch.select_mixtures((0, 0)))
    result = run_newton(
        grid,
        path[-1],
        sample.get_constraints(equal_variance),
        tol=budget.tol,
        max_iter=budget.max_newton_steps,
        damping=COLD_START_DAMPING,
    )
    path.extend(iterate.parameters for iterate in result.iterates)
    return concatenate_batches([parameters.select_mixtures(None) for parameters in path])


def _get_bin_counts(max_k: int, is_student: bool) -> set[int]:
    """Return the sizes of the grids that a search up to `max_k` uses."""
    return {
        get_search_budget(k, is_student_search).bin_count
        for k in range(1, max_k + 1)
        for is_student_search in (False, is_student)
    }


def _build_coarse_grid(sample: StandardizedSample, bin_count: int) -> WeightedPoints:
    return pad_points(compress_points(sample.fine_grid, bin_count), GRID_LENGTH_MULTIPLE)


def _batch_samples(
    samples: Sequence[StandardizedSample], bin_counts: set[int], max_k: int, equal_variance: bool
) -> Iterator[tuple[list[int], SearchersByBinCount]]:
    """Yield the indices of compatible `samples`, with a searcher for each of `bin_counts`."""
    grids = {
        bin_count: [_build_coarse_grid(sample, bin_count) for sample in samples]
        for bin_count in bin_counts
    }
    indices_by_layout = defaultdict(list)
    for index, sample in enumerate(samples):
        grid_lengths = tuple(grids[bin_count][index].values.size for bin_count in bin_counts)
        indices_by_layout[get_screening_dtype(sample), grid_lengths].append(index)

    is_small_k = max_k <= MAX_SMALL_NORMAL_K
    batch_size = MAX_SMALL_K_BATCH_SERIES if is_small_k else MAX_LARGE_K_BATCH_SERIES
    for compatible_indices in indices_by_layout.values():
        for chunk in iterate_chunks(len(compatible_indices), batch_size):
            indices = compatible_indices[chunk]
            batch_samples = [samples[index] for index in indices]
            searchers = {
                bin_count: BeamSearcher(
                    batch_samples, [grids[bin_count][index] for index in indices], equal_variance
                )
                for bin_count in bin_counts
            }
            yield indices, searchers


def _iterate_beams(
    searchers: SearchersByBinCount, max_k: int, is_student: bool
) -> Iterator[CandidateBeam]:
    """Yield the beams for k = 1 to `max_k`. Each provides the parents of the next."""
    # A t mixture also starts from the best normal mixtures with the same k.
    normal_beams = _iterate_beams(searchers, max_k, is_student=False) if is_student else None
    parents = None
    for k in range(1, max_k + 1):
        budget = get_search_budget(k, is_student)
        searcher = searchers[budget.bin_count]
        partition_starts = build_partition_starts(searcher.grid, k)
        if normal_beams is not None:
            starts = [
                partition_starts.replace_df(INITIAL_DF),
                next(normal_beams).mixtures.replace_df(NEARLY_NORMAL_DF),
            ]
            beam = searcher.build_beam(starts, parents, budget)
        elif k == 1:
            beam = searcher.build_single_normal_beam(partition_starts)
        else:
            beam = searcher.build_beam([partition_starts], parents, budget)
        for _ in range(budget.reinsertion_rounds):
            beam = searcher.remove_and_reinsert_components(beam, budget)
        yield beam
        parents = ParentBatch(mixtures=beam.mixtures, counts=beam.candidate_counts)
