"""The best hidden Markov model with a stationary initial state, for any emission model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.distributions.forward_backward import BlockLayout, compute_posterior
from mixfit.distributions.hidden_markov import (
    compute_stationary_distribution,
    normalize_transition_matrix,
)
from mixfit.distributions.multivariate import AnyMixture
from mixfit.fitting.optimizers.bfgs import LogLikelihoodObjective, ObjectiveValue
from mixfit.fitting.optimizers.multistart import (
    COARSE_TOLERANCE,
    CoarseMaximum,
    IntermediateStageSettings,
    MultiStartOptimizer,
    ScreeningRound,
)
from mixfit.fitting.optimizers.result import Iterate, OptimizationResult
from mixfit.fitting.results import (
    MixtureFit,
    OptimizerSettings,
    SearchSummary,
    StandardizedData,
    TraceStep,
    TransitionEstimates,
    build_mixture_fit,
    unstandardize_iterates,
)
from mixfit.progress import Progress

# More states have more local maxima. `python -m benchmarks states` compares with hmmlearn.
MAX_SMALL_K = 3
SMALL_K_SCHEDULE = (
    ScreeningRound(em_iterations=5, survivor_count=6),
    ScreeningRound(em_iterations=6, survivor_count=3),
)
LARGE_K_SCHEDULE = (
    ScreeningRound(em_iterations=8, survivor_count=12),
    ScreeningRound(em_iterations=12, survivor_count=6),
)
SEARCH_ROWS = 16_000
SUBSAMPLE_SEGMENT_COUNT = 32
MIN_SUBSAMPLING_RATIO = 1.5  # of all rows to the rows of a subsample
INTERMEDIATE_STAGE_RATIO = 10  # of all rows to the rows of the intermediate stage
TRANSITION_PSEUDO_COUNT = 1e-3  # in Baum-Welch, where a zero probability would be permanent
MIN_INITIAL_TRANSITION_PROBABILITY = 1e-8  # in BFGS, where the gradient vanishes at zero
MIN_SCALING_WEIGHT = 1e-4  # bounds the step unit of a rarely visited state
MIN_OCCUPANCY = 1e-100
DEFAULT_PERSISTENCE = 0.95  # of the starts of a search
MIXTURE_START_PERSISTENCE = 0.9  # of a warm start that has no transition matrix
MIN_STUDENT_GAIN = 1.0  # nats; with less, the t model is also fitted from the normal one


class StateBatch(Protocol):
    """The emission parameters of several models: a univariate or multivariate mixture batch."""

    @property
    def weights(self) -> FloatArray: ...
    def _replace(self, *, weights: FloatArray) -> Self: ...


class EmissionParameterization[States](Protocol):
    """Unconstrained coordinates centered on the states of one model."""

    @property
    def dimension(self) -> int: ...
    def build_model(self, point: FloatArray) -> States: ...
    def compute_state_gradient(
        self, point: FloatArray, states: States, smoothed: FloatArray
    ) -> FloatArray: ...


class EmissionModel[States](Protocol):
    """The observations of one stage, and the operations on the states that emit them.

    Log densities and `smoothed` probabilities have shape (block_length, starts, k, block_count).
    """

    @property
    def layout(self) -> BlockLayout: ...
    def compute_log_densities(self, states: States) -> FloatArray: ...
    def run_m_step(self, states: States, smoothed: FloatArray) -> States: ...
    def build_parameterization(self, states: States) -> EmissionParameterization[States]: ...
    def is_nondegenerate(self, states: States) -> bool: ...
    def rank_starts(self, states: States, log_likelihoods: FloatArray) -> IntArray: ...


class HmmBatch[States: StateBatch](NamedTuple):
    """Several models. The weights of the states are their occupancies."""

    states: States
    transition: FloatArray  # (starts, k, k)
    estimates: TransitionEstimates | None = None  # of a batch of one, as evaluated by BFGS

    @property
    def start_count(self) -> int:
        return len(self.transition)

    def select_starts(self, index: Any) -> HmmBatch[States]:
        """Apply the NumPy `index` to the leading axis."""
        return HmmBatch(_index_fields(self.states, index), self.transition[index])

    def to_stationary_mixture(self) -> States:
        """Return the states of a batch of one, weighted by the stationary distribution."""
        return _index_fields(
            self.states._replace(weights=compute_stationary_distribution(self.transition)), 0
        )


def _index_fields[States: StateBatch](states: States, index: Any) -> States:
    fields: Any = states  # every batch is a named tuple of arrays
    indexed: States = fields._make(field[index] for field in fields)
    return indexed


def build_persistent_chains[States: StateBatch](
    states: States, persistence: float | FloatArray
) -> HmmBatch[States]:
    """Return chains that keep their state with probability `persistence`, and otherwise redraw it.

    `persistence` is a scalar or has one value per start. A redraw follows the `states`' weights.
    """
    persistence = np.asarray(persistence)[..., None, None]
    identity = np.eye(states.weights.shape[-1])
    transition = persistence * identity + (1 - persistence) * states.weights[..., None, :]
    return HmmBatch(states, normalize_transition_matrix(transition))


class HmmData[Distribution: AnyMixture, States: StateBatch](Protocol):
    """Standardized observations in time order, with the starts of their search."""

    @property
    def sample(self) -> StandardizedData[Distribution]: ...
    @property
    def stages(self) -> Sequence[EmissionModel[States]]:
        """One emission model for each subsample of `select_subsamples`."""

    def generate_starts(self, k: int, is_student: bool) -> HmmBatch[States]: ...
    def standardize_start(self, mixture: Distribution, is_student: bool) -> States:
        """Return `mixture` as a batch of one, in the requested family and within constraints."""


def select_subsamples(values: FloatArray) -> list[slice | IntArray]:
    """Return increasingly large sets of rows of `values` (n,). The last set is every row."""
    row_counts = [
        row_count
        for row_count in (SEARCH_ROWS, values.size // INTERMEDIATE_STAGE_RATIO)
        if SEARCH_ROWS <= row_count < values.size / MIN_SUBSAMPLING_RATIO
    ]
    subsamples = [
        _select_segments(values, row_count // SUBSAMPLE_SEGMENT_COUNT) for row_count in row_counts
    ]
    return [*subsamples, slice(None)]


def _select_segments(values: FloatArray, segment_length: int) -> IntArray:
    """Return the rows of evenly spaced segments, and of segments around the extreme `values`.

    An extreme value can occupy a state of its own, so the search must include it.
    """
    last_offset = values.size - segment_length
    even_offsets = np.linspace(0, last_offset, SUBSAMPLE_SEGMENT_COUNT).astype(np.int64)
    extreme_offsets = np.array([values.argmin(), values.argmax()]) - segment_length // 2
    offsets = np.append(even_offsets, extreme_offsets.clip(0, last_offset))
    is_selected = np.zeros(values.size, bool)
    is_selected[offsets[:, None] + np.arange(segment_length)] = True
    return np.flatnonzero(is_selected)


class _HmmProblem[States: StateBatch]:
    """The `MultiStartProblem` of a hidden Markov model. Its EM step is Baum-Welch."""

    intermediate_settings = IntermediateStageSettings(
        tol=30 * COARSE_TOLERANCE, resumes_search=True
    )

    def __init__(self, stages: Sequence[EmissionModel[States]]) -> None:
        self._stages = stages
        self._emissions = stages[0]
        self.stage_count = len(stages)

    def run_em_step(self, batch: HmmBatch[States]) -> tuple[HmmBatch[States], FloatArray]:
        log_densities = self._emissions.compute_log_densities(batch.states)
        posterior = compute_posterior(self._emissions.layout, log_densities, batch.transition)
        next_batch = HmmBatch(
            states=self._emissions.run_m_step(batch.states, posterior.smoothed),
            transition=normalize_transition_matrix(
                posterior.transition_counts + TRANSITION_PSEUDO_COUNT
            ),
        )
        return next_batch, posterior.log_likelihood

    def rank_starts(self, batch: HmmBatch[States], log_likelihoods: FloatArray) -> IntArray:
        return self._emissions.rank_starts(batch.states, log_likelihoods)

    def is_nondegenerate(self, model: HmmBatch[States]) -> bool:
        return self._emissions.is_nondegenerate(model.states)

    def build_objective(
        self, model: HmmBatch[States], stage: int
    ) -> LogLikelihoodObjective[HmmBatch[States]]:
        """Return the objective over k * k transition coordinates, then those of the states.

        A transition coordinate is the square root of an unnormalized probability, so a maximum
        with a zero probability is an interior point.
        """
        emissions = self._stages[stage]
        parameterization = emissions.build_parameterization(model.states)
        k = model.transition.shape[1]
        initial_roots = np.sqrt(np.maximum(model.transition[0], MIN_INITIAL_TRANSITION_PROBABILITY))
        units = 0.5 / np.sqrt(np.maximum(model.states.weights[0], MIN_SCALING_WEIGHT))[:, None]

        def evaluate_point(point: FloatArray) -> ObjectiveValue[HmmBatch[States]]:
            roots = initial_roots + units * point[: k * k].reshape(k, k)
            transition = normalize_transition_matrix(roots**2)
            state_point = point[k * k :]
            states = parameterization.build_model(state_point)
            log_densities = emissions.compute_log_densities(states)
            posterior = compute_posterior(emissions.layout, log_densities, transition[None])
            entry_gradient = posterior.transition_gradient[0]
            entry_gradient = entry_gradient - np.vecdot(entry_gradient, transition)[:, None]
            root_gradient = 2 * units * roots * entry_gradient / np.vecdot(roots, roots)[:, None]
            state_gradient = parameterization.compute_state_gradient(
                state_point, states, posterior.smoothed
            )
            counts = posterior.transition_counts[0]
            occupancy = counts.sum(axis=0) / counts.sum() + MIN_OCCUPANCY
            estimates = TransitionEstimates(
                transition=transition,
                filtered_probabilities=posterior.last_filtered[0],
                occupancy=occupancy,
                exit_counts=counts.sum(axis=1) - counts.diagonal(),
            )
            trial = HmmBatch(states._replace(weights=occupancy[None]), transition[None], estimates)
            return ObjectiveValue(
                log_likelihood=float(posterior.log_likelihood[0]),
                gradient=np.append(root_gradient, state_gradient),
                parameters=trial,
            )

        return LogLikelihoodObjective(
            evaluate=evaluate_point,
            dimension=k * k + parameterization.dimension,
            sample_size=emissions.layout.row_count,
        )


class HmmSearch[Distribution: AnyMixture, States: StateBatch]:
    """Fits hidden Markov models to `data` under `settings`."""

    def __init__(
        self, data: HmmData[Distribution, States], settings: OptimizerSettings, progress: Progress
    ) -> None:
        self._data = data
        self._settings = settings
        self._progress = progress
        self._problem = _HmmProblem(data.stages)
        self._optimizer = MultiStartOptimizer[HmmBatch[States]](
            problem=self._problem, max_iter=settings.max_iter, tol=settings.tol, progress=progress
        )

    def fit_families(self, k: int) -> list[MixtureFit[Distribution]]:
        """Return the best model of `k` normal states, then of t states if the settings ask."""
        if not self._settings.is_student:
            return [self._search_starts(k)]
        normal_settings = replace(self._settings, is_student=False)
        (normal,) = HmmSearch(self._data, normal_settings, self._progress).fit_families(k)
        student = self._search_starts(k)
        # The normal is a limit of the t, so the t model must not have the lower likelihood.
        if (
            student.log_likelihood < normal.log_likelihood + MIN_STUDENT_GAIN
            and normal.transition_estimates
        ):
            candidate = self.fit_from_start(normal.mixture, normal.transition_estimates.transition)
            if candidate and candidate.log_likelihood > student.log_likelihood:
                student = replace(candidate, search_summaries=student.search_summaries)
        return [normal, student]

    def fit_from_start(
        self, mixture: Distribution, transition: FloatArray | None
    ) -> MixtureFit[Distribution] | None:
        """Return the maximum reached from `mixture` and `transition`, or None if degenerate."""
        states = self._data.standardize_start(mixture, self._settings.is_student)
        if transition is None:
            start = build_persistent_chains(states, MIXTURE_START_PERSISTENCE)
        else:
            start = HmmBatch(states, transition[None])
        maximum = self._optimizer.optimize_start(start)
        return None if maximum is None else self._refine_maximum(maximum)

    def _search_starts(self, k: int) -> MixtureFit[Distribution]:
        starts = self._data.generate_starts(k, self._settings.is_student)
        self._progress(f"searching {k} states")
        schedule = SMALL_K_SCHEDULE if k <= MAX_SMALL_K else LARGE_K_SCHEDULE
        maxima = self._optimizer.find_maxima(starts, schedule)
        nondegenerate = [
            maximum for maximum in maxima if self._problem.is_nondegenerate(maximum.model)
        ]
        best = max(nondegenerate or maxima, key=lambda maximum: maximum.log_likelihood)
        fit = self._refine_maximum(best)
        ordered = sorted((maximum.log_likelihood for maximum in nondegenerate), reverse=True)
        gaps = [float(gap) for gap in -np.diff(ordered) if gap > COARSE_TOLERANCE]
        summary = SearchSummary(
            k=k,
            start_count=starts.start_count,
            maximum_count=len(gaps) + 1,
            best_log_likelihood=fit.log_likelihood,
            runner_up_margin=gaps[0] if gaps else None,
        )
        iterates = self._optimizer.get_screening_iterates(best)
        get_steps = partial(_unstandardize_iterates, self._data.sample, iterates)
        return replace(fit, search_summaries=(summary,), compute_search_path=get_steps)

    def _refine_maximum(self, maximum: CoarseMaximum[HmmBatch[States]]) -> MixtureFit[Distribution]:
        result = self._optimizer.refine_maximum(maximum)
        mixtures = OptimizationResult(_to_mixture_iterates(result.iterates), result.stop_reason)
        fit = build_mixture_fit(self._data.sample, mixtures, self._settings)
        # k * (k - 1) free transition probabilities replace k - 1 free weights.
        parameter_count = fit.parameter_count + (fit.mixture.k - 1) ** 2
        return replace(
            fit, parameter_count=parameter_count, transition_estimates=result.parameters.estimates
        )


def _to_mixture_iterates[States: StateBatch](
    iterates: Sequence[Iterate[HmmBatch[States]]],
) -> list[Iterate[States]]:
    return [Iterate(model.to_stationary_mixture(), value) for model, value in iterates]


def _unstandardize_iterates[Distribution: AnyMixture, States: StateBatch](
    sample: StandardizedData[Distribution], iterates: Sequence[Iterate[HmmBatch[States]]]
) -> tuple[TraceStep[Distribution], ...]:
    return unstandardize_iterates(sample, _to_mixture_iterates(iterates))
