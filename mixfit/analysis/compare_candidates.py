"""Fits every candidate of `compare` to the whole series and to each training set."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.distributions import parametric
from mixfit.distributions.compared import CandidateDensity, MixtureDensity
from mixfit.fitting.compare_mixtures import iterate_mixture_fits, refine_mixture_fit
from mixfit.fitting.kernel import fit_kernel_density
from mixfit.fitting.parametric import (
    fit_family,
    fit_gamma,
    fit_laplace,
    fit_normal,
    refine_family_fit,
    select_uniform_limit,
)
from mixfit.fitting.standardization import StandardizedSample, standardize_sample
from mixfit.fitting.validation_ties import dequantize_values
from mixfit.options.compare import KERNEL_NAME, MIXTURE_NAMES, split_candidate_name
from mixfit.progress import Progress

POSITIVE_KINDS = ("lognormal", "gamma", "lognormal-mixture")
MAX_AUTOMATIC_K = frozendict({"gmm": 16, "t-mixture": 4, "lognormal-mixture": 16})
MAX_STEPS_WITHOUT_IMPROVEMENT = frozendict({"gmm": 2, "t-mixture": 1, "lognormal-mixture": 2})
MIN_VALUES_PER_COMPONENT = 3
MAX_RELATIVE_PEAK = 0.5  # a density times the sd floor; a higher peak is narrower than one tick

_ITERATED_FAMILIES = frozendict(
    {
        "student-t": parametric.StudentFamily(),
        "skew-t": parametric.SkewStudentFamily(),
        "ged": parametric.GeneralizedErrorFamily(),
        "nig": parametric.NormalInverseGaussianFamily(),
        "johnson-su": parametric.JohnsonSuFamily(),
    }
)


@dataclass(frozen=True)
class TrainingSet:
    """Ascending `values` with their `block_indices`. No scale is fitted below half `tick_size`."""

    values: FloatArray
    block_indices: IntArray
    tick_size: float

    @cached_property
    def sample(self) -> StandardizedSample:
        return _standardize_with_floor(self.values, self.tick_size / 2)

    @cached_property
    def log_sample(self) -> StandardizedSample:
        return _standardize_with_floor(np.log(self.values), self.tick_size / 2 / self.values[-1])


class CandidateFit(NamedTuple):
    """One candidate, fitted to the whole series and to each training set of each scheme."""

    name: str
    parameter_count: float
    density: CandidateDensity
    fold_densities: Sequence[CandidateDensity]
    observed_density: CandidateDensity | None = None  # the maximum likelihood fit, ties included


class SchemeTrainingSets(NamedTuple):
    """The training sets of one validation scheme: the `whole` series, and it less each fold."""

    whole: TrainingSet
    folds: Sequence[TrainingSet]


def build_training_set(sorted_values: FloatArray, block_indices: IntArray) -> TrainingSet:
    """Spread the ties of `sorted_values`, using no other values."""
    values, tied_count, tick_size = dequantize_values(sorted_values)
    if tied_count:
        order = np.argsort(values)
        values = values[order]
        block_indices = block_indices[order]
    return TrainingSet(values=values, block_indices=block_indices, tick_size=tick_size)


def fit_candidates(
    names: Sequence[str],
    schemes: Mapping[str, SchemeTrainingSets],
    observed: TrainingSet | None,
    *,
    is_detailed: bool,
    progress: Progress,
) -> dict[str, list[CandidateFit]]:
    """Fit the candidates with `names` to all training sets of `schemes`.

    Parameters
    ----------
    names : sequence of str
        A mixture's name without K stands for each K until BIC stops improving.
    schemes : mapping of str to SchemeTrainingSets
    observed : TrainingSet or None
        The whole series with its ties, if it has any. The textbook families are refitted to it.
    is_detailed : bool
        Whether the histogram is expected to have many modes.
    progress : callable
        Receives status messages.

    Returns
    -------
    dict of str to list of CandidateFit
        For each scheme, the same candidates in the same order.
    """
    whole = next(iter(schemes.values())).whole
    training_sets = [whole, *(fold for scheme in schemes.values() for fold in scheme.folds)]
    shared_fits: list[CandidateFit] = []
    for kind in dict.fromkeys(split_candidate_name(name)[0] for name in names):
        progress(f"fitting {kind}")
        if kind in MIXTURE_NAMES:
            shared_fits += _fit_mixtures(kind, names, training_sets, is_detailed)
        elif kind != KERNEL_NAME:
            shared_fits.append(_fit_textbook_family(kind, training_sets, observed))
    fits = {}
    for index, (scheme_name, scheme) in enumerate(schemes.items()):
        folds = slice(index * len(scheme.folds), (index + 1) * len(scheme.folds))
        fits[scheme_name] = [
            fit._replace(fold_densities=fit.fold_densities[folds]) for fit in shared_fits
        ]
        if KERNEL_NAME in names:
            fits[scheme_name].append(_fit_kernel_estimates(scheme))
    return fits


def compute_log_likelihood(density: CandidateDensity, sample: StandardizedSample) -> float:
    """Return the log-likelihood of `density` on the fine grid of `sample`."""
    grid = sample.fine_grid
    return float(density.log_pdf(sample.center + sample.scale * grid.values) @ grid.weights)


def _standardize_with_floor(values: FloatArray, min_sd: float) -> StandardizedSample:
    sample = standardize_sample(values, 1)
    return replace(sample, min_sd=max(sample.min_sd, min_sd / sample.scale))


_CLOSED_FORM_FITS: Mapping[str, Callable[[TrainingSet], CandidateDensity]] = frozendict(
    {
        "normal": lambda training: fit_normal(training.sample),
        "laplace": lambda training: fit_laplace(training.sample),
        "lognormal": lambda training: fit_normal(training.log_sample, is_log=True),
        "gamma": lambda training: fit_gamma(training.values),
    }
)


def _fit_textbook_family(
    name: str, training_sets: Sequence[TrainingSet], observed: TrainingSet | None
) -> CandidateFit:
    if fit_closed_form := _CLOSED_FORM_FITS.get(name):
        density, *fold_densities = map(fit_closed_form, training_sets)
        return CandidateFit(
            name=name,
            parameter_count=2,
            density=density,
            fold_densities=fold_densities,
            observed_density=fit_closed_form(observed) if observed else None,
        )
    family = _ITERATED_FAMILIES[name]
    start, *fold_fits = fit_family(family, [training.sample for training in training_sets])
    sample = (observed or training_sets[0]).sample
    refined = refine_family_fit(start, sample)
    maximum = select_uniform_limit(refined, sample)
    # The likelihood of tied values is unbounded, so a fit may collapse onto one of them.
    peak_density = math.exp(maximum.log_pdf(np.array([maximum.location]))[0])
    is_collapsed = peak_density * training_sets[0].sample.unstandardized_min_sd > MAX_RELATIVE_PEAK
    return CandidateFit(
        name=name,
        parameter_count=2 + len(family.shape_bounds),
        density=start if observed else refined,
        fold_densities=fold_fits,
        observed_density=None if is_collapsed else maximum,
    )


def _fit_kernel_estimates(scheme: SchemeTrainingSets) -> CandidateFit:
    whole_fit, *fold_fits = (
        fit_kernel_density(training.sample, training.block_indices)
        for training in (scheme.whole, *scheme.folds)
    )
    return CandidateFit(
        name=KERNEL_NAME,
        parameter_count=whole_fit.effective_parameter_count,
        density=whole_fit.density,
        fold_densities=[fit.density for fit in fold_fits],
    )


def _fit_mixtures(
    kind: str, names: Sequence[str], training_sets: Sequence[TrainingSet], is_detailed: bool
) -> Iterator[CandidateFit]:
    """Yield the mixtures of `kind` that `names` selects. The first training set is the series."""
    is_log = kind in POSITIVE_KINDS
    samples = [training.log_sample if is_log else training.sample for training in training_sets]
    explicit_counts = {k for other, k in map(split_candidate_name, names) if other == kind and k}
    max_automatic_k = 0
    if kind in names:
        min_size = min(training.values.size for training in training_sets)
        max_automatic_k = min(MAX_AUTOMATIC_K[kind], min_size // MIN_VALUES_PER_COMPONENT)
    best_bic = math.inf
    best_k = 0
    fits = iterate_mixture_fits(samples, is_student=kind == "t-mixture", is_detailed=is_detailed)
    for k, batches in enumerate(fits, 1):
        batches[0] = refine_mixture_fit(batches[0], samples[0])
        density, *fold_densities = (
            MixtureDensity(sample.unstandardize_mixture(batch), is_log)
            for sample, batch in zip(samples, batches, strict=True)
        )
        parameter_count = density.mixture.component_family.count_parameters(k)
        if k in explicit_counts or 1 < k <= max_automatic_k:
            yield CandidateFit(
                name=f"{kind}-{k}",
                parameter_count=parameter_count,
                density=density,
                fold_densities=fold_densities,
            )
        bic = parameter_count * math.log(samples[0].sample_size)
        bic -= 2 * compute_log_likelihood(density, training_sets[0].sample)
        if bic < best_bic:
            best_bic = bic
            best_k = k
        if k - best_k >= MAX_STEPS_WITHOUT_IMPROVEMENT[kind]:
            max_automatic_k = min(max_automatic_k, k)
        if k >= max([max_automatic_k, *explicit_counts]):
            return
