"""Distances between two mixtures, and the matching of their components across a refit."""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from mixfit.arrays import FloatArray
from mixfit.distributions.mixture import Mixture
from mixfit.distributions.multivariate import AnyMixture, MultivariateMixture

GRID_HALF_WIDTH = 7  # in scales of each component
GRID_REFINEMENT_COUNT = 3
_GRID_OFFSETS = np.linspace(-GRID_HALF_WIDTH, GRID_HALF_WIDTH, 141)


def compute_bhattacharyya_distances(old: AnyMixture, new: AnyMixture) -> FloatArray:
    """Return the Bhattacharyya distances between components, with shape (new.k, old.k).

    Components are treated as normal. For several series, the distance is the mean over the
    marginals.
    """
    old_scales = _get_marginal_scales(old).reshape(old.k, -1)
    new_scales = _get_marginal_scales(new).reshape(new.k, 1, -1)
    mean_differences = new.means.reshape(new.k, 1, -1) - old.means.reshape(old.k, -1)
    variance_sums = new_scales**2 + old_scales**2
    location_terms = mean_differences**2 / (4 * variance_sums)
    scale_terms = 0.5 * np.log(variance_sums / (2 * new_scales * old_scales))
    return np.asarray((location_terms + scale_terms).mean(axis=2))


def match_component_indices(old: AnyMixture, new: AnyMixture) -> dict[int, int]:
    """Map the component indices of `new` to those of `old`, by minimum-cost assignment.

    If `new` has more components than `old`, the unmatched ones are omitted.
    """
    # The log keeps one distant pair from dominating the assignment.
    costs = np.log1p(compute_bhattacharyya_distances(old, new))
    costs += (np.sqrt(new.weights[:, None]) - np.sqrt(old.weights)) ** 2 / 4
    new_indices, old_indices = linear_sum_assignment(costs)
    return dict(zip(new_indices.tolist(), old_indices.tolist(), strict=True))


def compute_kolmogorov_distance(old: AnyMixture, new: AnyMixture) -> float:
    """Return the Kolmogorov distance, the largest difference between the CDFs of `old` and `new`.

    For several series, it is the maximum over the marginals and the inverse-sd weighted sum.
    """
    if isinstance(old, MultivariateMixture) and isinstance(new, MultivariateMixture):
        directions = [*np.eye(old.dimension), 1 / old.sds.mean(axis=0)]
        return max(
            _maximize_cdf_difference(old.project_onto(direction), new.project_onto(direction))
            for direction in directions
        )
    assert isinstance(old, Mixture) and isinstance(new, Mixture)
    return _maximize_cdf_difference(old, new)


def _get_marginal_scales(mixture: AnyMixture) -> FloatArray:
    if isinstance(mixture, MultivariateMixture):
        return np.sqrt(np.diagonal(mixture.scale_matrices, axis1=1, axis2=2))
    return mixture.scales


def _maximize_cdf_difference(old: Mixture, new: Mixture) -> float:
    """Search a grid around every component, then finer grids around the largest difference."""
    means = np.append(old.means, new.means)
    scales = np.append(old.scales, new.scales)
    grid = np.unique(means[:, None] + scales[:, None] * _GRID_OFFSETS)
    for _ in range(GRID_REFINEMENT_COUNT):
        differences = np.abs(
            old.weights @ old.compute_component_cdfs(grid)
            - new.weights @ new.compute_component_cdfs(grid)
        )
        max_index = int(differences.argmax())
        lower = grid[max(max_index - 2, 0)]
        upper = grid[min(max_index + 2, grid.size - 1)]
        grid = lower + (upper - lower) * (_GRID_OFFSETS / (2 * GRID_HALF_WIDTH) + 0.5)
    return min(float(differences[max_index]), 1.0)
