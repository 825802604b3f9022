"""Runs the single-start methods, and chooses between a search's fits and the start model's."""

from dataclasses import replace
from typing import Any, NamedTuple

from mixfit.analysis.planning import FitPlan
from mixfit.analysis.search import CandidateFits, SearchProblem
from mixfit.distributions.comparison import compute_bhattacharyya_distances
from mixfit.errors import ResultWarning, WarningCode
from mixfit.fitting.results import MixtureFit, select_best_fit
from mixfit.fitting.standardization import standardize_sample
from mixfit.progress import Progress
lazy from mixfit.fitting.kmeans.fit import KMeansFit, fit_kmeans, sample_initial_centers
lazy from mixfit.fitting.univariate.em import fit_em

# A refit whose components are all within this Bhattacharyya distance is the same local maximum.
SAME_MAXIMUM_DISTANCE = 2e-3
SAME_MAXIMUM_TOLERANCE = 1e-7  # nats


class FitSelection(NamedTuple):
    """The selected fit, and the best fit for each k and family, among which it appears."""

    best: MixtureFit[Any]
    candidates: tuple[MixtureFit[Any], ...]
    warnings: tuple[ResultWarning, ...]


def run_kmeans(plan: FitPlan) -> KMeansFit:
    """Return the k-means fit of `plan`: exact, or by Lloyd's algorithm if it has a start."""
    (k,) = plan.component_counts
    settings = plan.build_optimizer_settings()
    random_seed = plan.options.random_start
    values = plan.data.values
    centers = (
        plan.options.centers
        if random_seed is None
        else sample_initial_centers(values, k, random_seed)
    )
    return fit_kmeans(
        values,
        k,
        weights=plan.data.weights,
        centers=centers,
        start=plan.start.mixture.means if plan.start else None,
        max_iter=settings.max_iter,
        tol=settings.tol,
    )


def select_fit(plan: FitPlan, candidates: CandidateFits, progress: Progress) -> FitSelection:
    """Select by BIC among `candidates`, but prefer the maximum reached from `plan.start`.

    EM has no search, so its `candidates` are empty and are fitted here.
    """
    if plan.traits.is_global_search:
        candidates = [fit for fit in candidates if fit.mixture.family in plan.families]
        warm_fit = _fit_from_start(plan, candidates, progress)
    else:
        candidates, warm_fit = _run_em(plan, progress)
    best = select_best_fit(candidates, warm_fit, plan.replacement_margin)
    warnings = []
    if plan.is_refit and best is not warm_fit:
        message = (
            "The search found a clearly higher maximum than the one reached from the previous "
            "model, and replaced it."
        )
        warnings.append(ResultWarning(WarningCode.NEW_SOLUTION, message))
    counterpart = next(
        (
            fit
            for fit in candidates
            if fit.mixture.k == best.mixture.k and fit.mixture.family == best.mixture.family
        ),
        best,
    )
    is_same_maximum = counterpart.log_likelihood > best.log_likelihood - SAME_MAXIMUM_TOLERANCE
    if is_same_maximum and counterpart.converged and not plan.is_refit:
        best = counterpart  # its trace starts at the search's own initial values
    best = replace(best, search_summaries=counterpart.search_summaries)
    return FitSelection(
        best=best,
        candidates=tuple(best if fit is counterpart else fit for fit in candidates),
        warnings=tuple(warnings),
    )


def _fit_from_start(
    plan: FitPlan, candidates: CandidateFits, progress: Progress
) -> MixtureFit[Any] | None:
    """Return the maximum that continues `plan.start`, which may be one of `candidates`."""
    if plan.start is None:
        return None
    start_mixture = plan.start.components
    same_size_fits = [fit for fit in candidates if fit.mixture.k == start_mixture.k]
    if not same_size_fits:
        return None
    candidate = min(same_size_fits, key=lambda fit: fit.bic)
    distances = compute_bhattacharyya_distances(start_mixture, candidate.mixture)
    hausdorff_distance = max(distances.min(axis=0).max(), distances.min(axis=1).max())
    if plan.is_refit and hausdorff_distance < SAME_MAXIMUM_DISTANCE:
        return candidate
    warm_fit = SearchProblem(plan).fit_from_start(plan.start, candidate.mixture.family, progress)
    if warm_fit is None and plan.is_refit:
        return candidate
    return warm_fit


def _run_em(plan: FitPlan, progress: Progress) -> tuple[CandidateFits, MixtureFit[Any] | None]:
    """Return EM's one candidate, and its fit from `plan.start`. A refit also runs a cold start."""
    (k,) = plan.component_counts
    sample = standardize_sample(plan.data.values, k, plan.data.weights)
    settings = plan.build_optimizer_settings()
    start = plan.start
    centers = plan.options.centers
    if start is None or (centers and not plan.is_refit):
        return [fit_em(sample, k, settings, centers, None, progress)], None
    if start.is_kmeans:
        return [fit_em(sample, k, settings, start.mixture.means, None, progress)], None
    warm_fit = fit_em(sample, k, settings, None, start.mixture, progress)
    if plan.is_refit:
        cold_fit = fit_em(sample, k, settings, centers, None, progress)
        if cold_fit.converged:
            return [cold_fit], warm_fit
    return [warm_fit], warm_fit
