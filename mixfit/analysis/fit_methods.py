"""The properties of the four fit methods."""

from typing import NamedTuple


class FitMethodTraits(NamedTuple):
    """The defaults of one method, and the coefficients of its running time."""

    max_iter: int
    base_seconds: float  # for one series and k <= 3
    tol: float = 1e-8
    family: str = "normal"
    is_clustering: bool = False  # it minimizes inertia, and has no likelihood
    is_global_search: bool = False  # it has many starts, and also fits several series jointly
    is_hmm: bool = False
    seconds_per_search_row: float = 0.0
    cost_factor_per_component: float = 0.0  # for each component beyond 3; 0 if k does not matter
    joint_cost_factor: float = 1.0


FIT_METHOD_TRAITS = {
    "kmeans": FitMethodTraits(max_iter=10_000, base_seconds=0.002, tol=0.0, is_clustering=True),
    "em": FitMethodTraits(max_iter=100_000, base_seconds=0.1, cost_factor_per_component=5),
    "gmm": FitMethodTraits(
        max_iter=1_000,
        base_seconds=0.005,
        is_global_search=True,
        cost_factor_per_component=60,
        joint_cost_factor=30,
    ),
    "hmm": FitMethodTraits(
        max_iter=2_000,
        base_seconds=0.05,
        family="auto",
        is_global_search=True,
        is_hmm=True,
        seconds_per_search_row=6e-5,
        cost_factor_per_component=5,
    ),
}
