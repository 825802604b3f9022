"""The analysis behind compare: candidate densities, ranked and stacked by cross-validation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mixfit.analysis.compare_candidates import (
    MIN_VALUES_PER_COMPONENT,
    POSITIVE_KINDS,
    CandidateFit,
    SchemeTrainingSets,
    TrainingSet,
    build_training_set,
    compute_log_likelihood,
    fit_candidates,
)
from mixfit.analysis.fit_warnings import generate_data_warnings
from mixfit.analysis.model import FittedModel
from mixfit.arrays import FloatArray, IntArray, normalize_log_weights
from mixfit.data.panel import PreparedData
from mixfit.data.series import PreparedSeries
from mixfit.distributions.compared import CandidateDensity, MixtureDensity, StackedDensity
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError, ResultWarning
from mixfit.fitting.goodness import compute_goodness_of_fit
from mixfit.fitting.stacking import fit_grouped_stacking_weights
from mixfit.fitting.stacking_reduction import reduce_stack
from mixfit.fitting.standardization import check_spread
from mixfit.fitting.validation import (
    MIN_BLOCK_LENGTH,
    HeldOutPoints,
    SerialDependence,
    assign_blocks,
    build_held_out_points,
    detect_serial_dependence,
)
from mixfit.fitting.validation_ties import dequantize_values
from mixfit.options.compare import (
    CANDIDATE_NAMES,
    VALIDATION_SCHEMES,
    CompareOptions,
    split_candidate_name,
)
from mixfit.progress import Progress, ignore_progress

MIN_VALUE_COUNT = 20
MAX_VALUES_TIMES_FOLDS = 50_000_000  # every training set is held in memory
MIN_LOG_DENSITY = -1e6  # nats; keeps the score of a value outside a fit's support finite


class ValidationScore(NamedTuple):
    """A mean held-out log density in nats, and its paired `difference` from the best candidate."""

    log_score: float
    standard_error: float
    difference: float
    difference_standard_error: float
    is_tied: bool  # with the best candidate


class InSampleFit(NamedTuple):
    """The statistics of a density on the values that it was fitted to."""

    log_likelihood: float
    ks: float
    anderson_darling: float


class RankedCandidate(NamedTuple):
    """One candidate under one validation scheme."""

    name: str
    density: CandidateDensity  # the member of the stack, fitted to values whose ties are spread
    reported_density: CandidateDensity  # the one that the in-sample statistics describe
    parameter_count: float
    score: ValidationScore
    stacking_weight: float


class ValidationRanking(NamedTuple):
    """The `candidates`, best first, under one validation `scheme`, and the score of their stack."""

    scheme: str
    block_count: int
    candidates: tuple[RankedCandidate, ...]
    stack_score: ValidationScore

    @property
    def winner(self) -> RankedCandidate:
        return self.candidates[0]

    @property
    def tied_names(self) -> list[str]:
        """The other candidates that cannot be distinguished from the winner."""
        return [candidate.name for candidate in self.candidates[1:] if candidate.score.is_tied]

    @property
    def stack(self) -> StackedDensity:
        members = [candidate for candidate in self.candidates if candidate.stacking_weight]
        return StackedDensity(
            members=[member.density for member in members],
            weights=np.array([member.stacking_weight for member in members]),
        )

    def get_candidate(self, name: str) -> RankedCandidate:
        """Return the candidate with `name`."""
        return next(candidate for candidate in self.candidates if candidate.name == name)


@dataclass(frozen=True, kw_only=True)
class DensityComparison:
    """The result of `compare`. `mixture` is the stack of the first of `rankings`."""

    data: PreparedSeries
    fold_count: int
    is_dependent: bool
    tied_count: int
    requested_names: tuple[str, ...]  # from `--candidates`
    rankings: tuple[ValidationRanking, ...]
    in_sample_fits: dict[str, InSampleFit]  # by candidate name
    mixture: Mixture
    mixture_fit: InSampleFit
    mixture_divergence: float  # from the exact stack, in nats

    @property
    def ranking(self) -> ValidationRanking:
        return self.rankings[0]

    @cached_property
    def warnings(self) -> tuple[ResultWarning, ...]:
        return (*self.data.warnings, *generate_data_warnings(self.data))

    @property
    def model(self) -> FittedModel:
        return FittedModel(
            method="compare",
            components=self.mixture,
            label="the stacked density",
            provenance=self.data.provenance,
            ids=tuple(range(1, self.mixture.k + 1)),
            warnings=self.warnings,
        )

    def compute_bic(self, candidate: RankedCandidate) -> float:
        """Return the Bayesian information criterion of `candidate`, from `ranking`."""
        penalty = candidate.parameter_count * math.log(self.data.values.size)
        return penalty - 2 * self.in_sample_fits[candidate.name].log_likelihood


def compare_densities(
    data: PreparedData, options: CompareOptions, progress: Progress = ignore_progress
) -> DensityComparison:
    """Rank candidate densities of one series by cross-validation, and stack them.

    Parameters
    ----------
    data : PreparedSeries
        The transformed values, in time order. A panel is an error.
    options : CompareOptions
    progress : callable
        Receives status messages.

    Returns
    -------
    DensityComparison
        With two rankings if the values are persistent, as price levels are, and otherwise one.
    """
    if not isinstance(data, PreparedSeries):
        raise MixfitError(
            f"compare takes one series, and the input has {len(data.names):,}. "
            "Select one with `--column`.",
            parameter="column",
        )
    values = data.values
    order = np.argsort(values, kind="stable")  # ties stay in time order
    sorted_values = values[order]
    _check_sample_size(sorted_values, options.folds)
    names = _select_candidate_names(data, options, float(sorted_values[0]))
    is_dependent, is_persistent = _detect_dependence(data, sorted_values)
    schemes = [options.validation or ("blocked" if is_dependent else "random")]
    if is_persistent:
        schemes += [scheme for scheme in VALIDATION_SCHEMES if scheme not in schemes]

    block_indices = {
        scheme: assign_blocks(values, options.folds, scheme == "blocked")[order]
        for scheme in schemes
    }
    training_sets = {
        scheme: _build_training_sets(sorted_values, indices, options.folds)
        for scheme, indices in block_indices.items()
    }
    dequantized = dequantize_values(sorted_values)
    whole = training_sets[schemes[0]].whole
    observed = None
    if dequantized.tied_count:
        observed = TrainingSet(sorted_values, block_indices[schemes[0]], dequantized.tick_size)
    fits = fit_candidates(
        names, training_sets, observed, is_detailed=not data.transform.is_change, progress=progress
    )

    progress("stacking")
    rankings = tuple(
        _rank_candidates(
            scheme,
            fits[scheme],
            build_held_out_points(dequantized.values, indices, options.folds, scheme == "blocked"),
        )
        for scheme, indices in block_indices.items()
    )
    mixture, divergence = reduce_stack(rankings[0].stack, whole.sample)
    sort_keys = mixture.sds if data.transform.is_change else mixture.means
    return DensityComparison(
        data=data,
        fold_count=options.folds,
        is_dependent=is_dependent,
        tied_count=dequantized.tied_count,
        requested_names=options.candidates or (),
        rankings=rankings,
        in_sample_fits={
            candidate.name: _evaluate_in_sample(candidate.reported_density, observed or whole)
            for candidate in rankings[0].candidates
        },
        mixture=mixture.select_components(np.argsort(sort_keys)),
        mixture_fit=_evaluate_in_sample(MixtureDensity(mixture), observed or whole),
        mixture_divergence=divergence,
    )


def _detect_dependence(series: PreparedSeries, sorted_values: FloatArray) -> SerialDependence:
    """Test `series` for dependence, unless it is a sorted list without dates, and so not a path."""
    values = series.values
    is_sorted = any(np.array_equal(order, sorted_values) for order in (values, values[::-1]))
    if is_sorted and series.dates is None:
        return SerialDependence(is_dependent=False, is_persistent=False)
    return detect_serial_dependence(values)


def _check_sample_size(sorted_values: FloatArray, fold_count: int) -> None:
    value_count = sorted_values.size
    check_spread(sorted_values)
    if value_count < MIN_VALUE_COUNT:
        raise MixfitError(
            f"There are only {value_count} values: cross-validation needs at least "
            f"{MIN_VALUE_COUNT}. Use more rows."
        )
    if fold_count > (max_fold_count := value_count // MIN_BLOCK_LENGTH):
        raise MixfitError(
            f"Invalid `--folds {fold_count}` for {value_count} values: expected at most "
            f"{max_fold_count}.",
            parameter="folds",
        )
    if value_count * fold_count > MAX_VALUES_TIMES_FOLDS:
        raise MixfitError(
            f"{value_count:,} values times {fold_count} folds exceeds the limit of "
            f"{MAX_VALUES_TIMES_FOLDS:,}. Lower `--folds`, or select fewer values with `--last`.",
            parameter="folds",
        )


def _select_candidate_names(
    series: PreparedSeries, options: CompareOptions, minimum: float
) -> Sequence[str]:
    """Return the names that suit `series`, or validate those of `options`."""
    if options.candidates is None:
        is_positive_level = minimum > 0 and series.transform.name == "none"
        return [name for name in CANDIDATE_NAMES if is_positive_level or name not in POSITIVE_KINDS]
    value_count = series.values.size
    max_k = (value_count - math.ceil(value_count / options.folds)) // MIN_VALUES_PER_COMPONENT
    for name in options.candidates:
        kind, k = split_candidate_name(name)
        if kind in POSITIVE_KINDS and minimum <= 0:
            raise MixfitError(
                f"{name} needs values above 0, and the lowest is {minimum:.6g}. "
                "Remove it from `--candidates`.",
                parameter="candidates",
            )
        if k is not None and k > max_k:
            raise MixfitError(
                f"{name} has too many components for {value_count} values: expected at most "
                f"{max_k} in `--candidates`.",
                parameter="candidates",
            )
    return options.candidates


def _build_training_sets(
    sorted_values: FloatArray, block_indices: IntArray, fold_count: int
) -> SchemeTrainingSets:
    folds = []
    for fold_index in range(fold_count):
        is_training = block_indices % fold_count != fold_index
        values = sorted_values[is_training]
        if values[0] == values[-1]:
            raise MixfitError(
                f"Every value outside fold {fold_index + 1} is {values[0]:.12g}, so there is no "
                "spread to fit. Check the column, or use more rows."
            )
        folds.append(build_training_set(values, block_indices[is_training]))
    return SchemeTrainingSets(whole=build_training_set(sorted_values, block_indices), folds=folds)


def _rank_candidates(
    scheme: str, fits: Sequence[CandidateFit], held_out: HeldOutPoints
) -> ValidationRanking:
    """Score each of `fits` on the `held_out` points of each fold, and find the stacking weights."""
    fold_count = len(fits[0].fold_densities)
    fold_values = [held_out.values[held_out.fold_indices == fold] for fold in range(fold_count)]
    log_densities = np.array(
        [
            np.concatenate(
                [
                    density.log_pdf(values)
                    for density, values in zip(fit.fold_densities, fold_values, strict=True)
                ]
            )
            for fit in fits
        ]
    ).clip(MIN_LOG_DENSITY)

    # The stack is scored on each fold with weights from the others. The last row uses all folds.
    is_included = held_out.fold_indices != np.arange(fold_count + 1)[:, None]
    _, kind_indices = np.unique(
        [split_candidate_name(fit.name)[0] for fit in fits], return_inverse=True
    )
    weights = np.array(
        [
            fit_grouped_stacking_weights(
                log_densities[:, mask], held_out.weights[mask], kind_indices
            )
            for mask in is_included
        ]
    )
    with np.errstate(divide="ignore"):
        log_weights = np.log(weights[held_out.fold_indices].T)
    rows = np.vstack([log_densities, normalize_log_weights(log_densities + log_weights)])

    means = held_out.compute_means(rows)
    ranked_indices = np.argsort(-means[:-1], kind="stable").tolist()
    best_index = ranked_indices[0]
    scores = [
        ValidationScore(
            log_score=mean,
            standard_error=error,
            difference=mean - float(means[best_index]),
            difference_standard_error=paired_error,
            is_tied=held_out.is_indistinguishable(mean - means[best_index], paired_error),
        )
        for mean, error, paired_error in zip(
            means.tolist(),
            held_out.compute_standard_errors(rows).tolist(),
            held_out.compute_standard_errors(rows - rows[best_index]).tolist(),
            strict=True,
        )
    ]
    candidates = tuple(
        RankedCandidate(
            name=fits[index].name,
            density=fits[index].density,
            reported_density=fits[index].observed_density or fits[index].density,
            parameter_count=fits[index].parameter_count,
            score=scores[index],
            stacking_weight=float(weights[-1, index]),
        )
        for index in ranked_indices
    )
    return ValidationRanking(
        scheme=scheme,
        block_count=int(held_out.block_indices.max()) + 1,
        candidates=candidates,
        stack_score=scores[-1],
    )


def _evaluate_in_sample(density: CandidateDensity, training: TrainingSet) -> InSampleFit:
    ks, anderson_darling = compute_goodness_of_fit(density, training.values)
    log_likelihood = compute_log_likelihood(density, training.sample)
    return InSampleFit(
        log_likelihood=max(log_likelihood, MIN_LOG_DENSITY * training.values.size),
        ks=ks,
        anderson_darling=anderson_darling,
    )
