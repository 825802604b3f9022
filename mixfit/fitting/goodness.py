"""Goodness of fit: distances between a fitted CDF and the empirical one."""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.distributions.compared import CandidateDensity

MAX_EVALUATED_RANKS = 8_192
MIN_SUBTRACTED_TAIL = 1e-3  # a smaller upper tail probability is not computed as 1 - CDF
MIN_TAIL_PROBABILITY = 1e-300


class GoodnessOfFit(NamedTuple):
    """The Kolmogorov-Smirnov statistic D and the Anderson-Darling statistic A²."""

    ks: float
    anderson_darling: float


def compute_goodness_of_fit(density: CandidateDensity, sorted_values: FloatArray) -> GoodnessOfFit:
    """Compute the distances of `density` from the empirical CDF of `sorted_values` (n,).

    They are exact for up to `MAX_EVALUATED_RANKS` values. For more, the CDF is evaluated at that
    many ranks, which are densest in the tails.
    """
    size = sorted_values.size
    ranks = np.arange(size)
    if size > MAX_EVALUATED_RANKS:
        fractions = np.sin(np.linspace(0, np.pi / 2, MAX_EVALUATED_RANKS)) ** 2
        ranks = np.unique(np.rint((size - 1) * fractions).astype(np.int64))
    values = sorted_values[ranks]
    lower_tails = density.cdf(values)
    upper_tails = 1 - lower_tails
    is_extreme = upper_tails < MIN_SUBTRACTED_TAIL
    upper_tails[is_extreme] = density.sf(values[is_extreme])
    ks = max(((ranks + 1) / size - lower_tails).max(), (lower_tails - ranks / size).max())

    # The integral of (F_n - F)² / (F (1 - F)) dF, with F_n at its mean between evaluated ranks.
    levels = (ranks[1:] + ranks[:-1] + 1) / (2 * size)
    log_lower = np.log(np.maximum(lower_tails, MIN_TAIL_PROBABILITY))
    log_upper = np.log(np.maximum(upper_tails, MIN_TAIL_PROBABILITY))
    integral = levels**2 @ np.diff(log_lower) - (1 - levels) ** 2 @ np.diff(log_upper)
    integral -= log_upper[0] + log_lower[-1] + 1
    return GoodnessOfFit(ks=float(ks), anderson_darling=float(size * integral))
