"""The hyperparameters of the beam search for each number of components.

They were tuned on the tuning series of `python -m benchmarks quality`. Run it after any change.
"""

from typing import NamedTuple


class SearchBudget(NamedTuple):
    """The hyperparameters of the search for one k."""

    bin_count: int  # of the quadrature grid
    beam_width: int  # the candidates retained as parents for k + 1
    insertion_count: int  # the starts made by insertion, over all parents
    score_insertion_count: int  # further insertions, which a score test places
    screening_em_steps: int
    shortlist_size: int  # the starts that get more EM steps, which exposes duplicates; may be 0
    shortlist_em_steps: int
    newton_batch_size: int  # the starts that Newton's method optimizes together
    max_newton_steps: int
    merge_distance: float  # at which two Newton iterates are merged, as defined in `ranking`
    tol: float  # nats
    degeneracy_slack: float  # for the grid's error; the final optimization allows none
    reinsertion_rounds: int  # of removing one component from each candidate and adding one


SMALL_K_BUDGET = SearchBudget(
    bin_count=48,
    beam_width=3,
    insertion_count=21,
    score_insertion_count=9,
    screening_em_steps=6,
    shortlist_size=0,
    shortlist_em_steps=0,
    newton_batch_size=12,
    max_newton_steps=40,
    merge_distance=0.7,
    tol=0.05,
    degeneracy_slack=1.0,
    reinsertion_rounds=0,
)
TWO_NORMALS_BUDGET = SMALL_K_BUDGET._replace(
    score_insertion_count=4, screening_em_steps=4, newton_batch_size=6
)
MEDIUM_K_BUDGET = SearchBudget(
    bin_count=160,
    beam_width=24,
    insertion_count=192,
    score_insertion_count=96,
    screening_em_steps=6,
    shortlist_size=300,
    shortlist_em_steps=20,
    newton_batch_size=60,
    max_newton_steps=60,
    merge_distance=0.15,
    tol=1e-3,
    degeneracy_slack=1.15,
    reinsertion_rounds=1,
)
WIDE_BEAM_BUDGET = MEDIUM_K_BUDGET._replace(
    beam_width=48,
    insertion_count=336,
    score_insertion_count=192,
    shortlist_size=480,
    newton_batch_size=90,
)
LARGE_K_BUDGET = SearchBudget(
    bin_count=160,
    beam_width=4,
    insertion_count=48,
    score_insertion_count=0,
    screening_em_steps=8,
    shortlist_size=0,
    shortlist_em_steps=0,
    newton_batch_size=24,
    max_newton_steps=40,
    merge_distance=0.15,
    tol=1e-2,
    degeneracy_slack=1.0,
    reinsertion_rounds=0,
)
LOOKAHEAD_BUDGET = LARGE_K_BUDGET._replace(
    beam_width=3, insertion_count=21, newton_batch_size=7, tol=0.1
)
RESCORING_BUDGET = MEDIUM_K_BUDGET._replace(bin_count=192, tol=0.01, degeneracy_slack=1.0)

# Up to this k there are few local maxima. One t component fits what takes two normal ones.
MAX_SMALL_NORMAL_K = 3
MAX_SMALL_STUDENT_K = 1
_BUDGETS_BY_K = {4: MEDIUM_K_BUDGET, 5: MEDIUM_K_BUDGET, 6: WIDE_BEAM_BUDGET}


def get_search_budget(k: int, is_student: bool) -> SearchBudget:
    """Return the budget for `k` components, which are Student t if `is_student`.

    Beyond k = 6, the local maxima are too many and too close in likelihood to repay a wide beam.
    """
    if k == 2 and not is_student:
        return TWO_NORMALS_BUDGET
    if k <= (MAX_SMALL_STUDENT_K if is_student else MAX_SMALL_NORMAL_K):
        return SMALL_K_BUDGET
    return _BUDGETS_BY_K.get(k, LARGE_K_BUDGET)
