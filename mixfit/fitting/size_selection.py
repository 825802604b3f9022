"""The stopping rule of `-k auto`, which fits k = 1, 2, ... until BIC has clearly turned."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from mixfit.fitting.results import MixtureFit

# Beyond the default range, the search stops after this many sizes that do not improve BIC.
MAX_REJECTED_SIZE_COUNT = 2

MIN_HMM_STOPPING_K = 3  # two states can gain nothing on a symmetric series where three do
HMM_PARAMETER_COUNT_GROWTH = 2  # the second difference in k of k * (k - 1) transition parameters
HMM_GAIN_MARGIN = 10.0  # nats by which a state may gain more than the one before


class AutoRange(NamedTuple):
    """The values of k that an automatic selection considers."""

    required_k: int  # every k up to this one is fitted
    default_k: int  # every k up to this one is fitted, unless it is ruled out
    max_k: int  # the limit while BIC improves


def fit_until_bic_minimum[Fit: MixtureFit[Any]](
    fits_by_k: Iterable[Sequence[Fit]],
    auto_range: AutoRange,
    is_larger_k_plausible: Callable[[Sequence[Fit], int], bool],
) -> list[Fit]:
    """Consume `fits_by_k` until no larger k is likely to have the lowest BIC.

    Parameters
    ----------
    fits_by_k : iterable of sequence of MixtureFit
        Lazily computes the fits of each family for k = 1, 2, ..., up to `auto_range.max_k`.
    auto_range : AutoRange
    is_larger_k_plausible : callable
        Receives the fits so far and a limit on k. Returns whether a larger k within that limit
        could have a lower BIC than they have.

    Returns
    -------
    list of MixtureFit
        The consumed fits. They include the k after the best one, if `fits_by_k` has it.
    """
    fits: list[Fit] = []
    for k, size_fits in enumerate(fits_by_k, 1):
        fits += size_fits
        best_k = min(fits, key=lambda fit: fit.bic).mixture.k
        if k == best_k or k < auto_range.required_k:
            continue
        last_k = min(max(auto_range.default_k, best_k + MAX_REJECTED_SIZE_COUNT), auto_range.max_k)
        if k >= last_k or not is_larger_k_plausible(fits, last_k):
            break
    return fits


def is_larger_hmm_plausible(fits: Sequence[MixtureFit[Any]], last_k: int) -> bool:
    """Return whether one more state than the last of `fits` could give the lowest BIC.

    Each state adds more parameters than the one before, and usually gains less. If the next state
    cannot win with the gain of the last one and a margin, no k up to `last_k` is likely to.
    """
    k = fits[-1].mixture.k
    if k < MIN_HMM_STOPPING_K:
        return True
    best_bic = min(fit.bic for fit in fits)
    for family in {fit.mixture.family for fit in fits}:
        *_, previous, last = (fit for fit in fits if fit.mixture.family == family)
        penalty_growth = HMM_PARAMETER_COUNT_GROWTH * math.log(last.effective_n)
        next_bic = last.bic + (last.bic - previous.bic) + penalty_growth
        if next_bic - 2 * HMM_GAIN_MARGIN < best_bic:
            return True
    return False
