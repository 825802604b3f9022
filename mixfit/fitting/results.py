"""The settings and result types of a fit, and model selection by BIC."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from mixfit.arrays import FloatArray, as_vector
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.multivariate import AnyMixture
from mixfit.errors import MixfitError
from mixfit.fitting.optimizers.result import Iterate, OptimizationResult, StopReason


@dataclass(frozen=True)
class OptimizerSettings:
    """The model variant, and the stopping rule of the final optimization."""

    is_student: bool = False
    equal_variance: bool = False
    max_iter: int = 1_000
    tol: float = 1e-8  # the predicted log-likelihood gain, in nats, below which a fit has converged


class StandardizedData[M: AnyMixture](Protocol):
    """A standardized sample of one or several series, which converts fits to the original units."""

    @property
    def sample_size(self) -> float:
        """The effective number of observations."""

    @property
    def total_weight(self) -> float:
        """The sum of the original weights, or the number of observations."""

    @property
    def unstandardized_min_sd(self) -> float:
        """The lower bound on every scale, in the original units."""

    def unstandardize_mixture(self, parameters: Any, /) -> M:
        """Convert the standardized `parameters` of one mixture to the original units."""

    def unstandardize_log_likelihood(self, log_likelihood: float, /) -> float:
        """Convert a standardized `log_likelihood` to the original units and weights."""

    def count_parameters(self, k: int, equal_variance: bool, /) -> int:
        """Return the number of free parameters of a mixture of `k` normal components."""


class TraceStep[M: AnyMixture](NamedTuple):
    """The mixture after one iteration and its log-likelihood, in the original units."""

    mixture: M
    log_likelihood: float


class SearchSummary(NamedTuple):
    """The outcome of the multi-start search for one number of components."""

    k: int
    start_count: int
    maximum_count: int  # distinct non-degenerate local maxima
    best_log_likelihood: float  # the highest log-likelihood
    runner_up_margin: float | None  # its margin over the second highest, in nats


class TransitionEstimates(NamedTuple):
    """The estimates that a hidden Markov model adds to its emission mixture."""

    transition: FloatArray  # (k, k)
    filtered_probabilities: (
        FloatArray  # (k,): the filtered state probabilities at the last observation
    )
    occupancy: FloatArray  # (k,): the expected fraction of the observations in each state
    exit_counts: FloatArray  # (k,): the expected number of transitions out of each state


@dataclass(frozen=True)
class ConvergenceStatus:
    """The number of iterations of a fit, and why they stopped."""

    iterations: int
    stop_reason: StopReason

    @property
    def converged(self) -> bool:
        return self.stop_reason.is_converged


@dataclass(frozen=True)
class LikelihoodSummary(ConvergenceStatus):
    """The maximized log-likelihood of a model and its information criteria."""

    log_likelihood: float
    parameter_count: int
    effective_n: float  # Kish's effective sample size
    total_weight: float

    @property
    def aic(self) -> float:
        return self._deviance + 2 * self.parameter_count

    @property
    def bic(self) -> float:
        return self._deviance + float(np.log(self.effective_n)) * self.parameter_count

    @property
    def _deviance(self) -> float:
        return -2 * self.log_likelihood * (self.effective_n / self.total_weight)


@dataclass(frozen=True)
class MixtureFit[M: AnyMixture](LikelihoodSummary):
    """A fitted mixture or hidden Markov model. All fields share one arbitrary component order."""

    mixture: M
    trace: tuple[TraceStep[M], ...]  # the final optimization
    min_sd: float
    search_summaries: tuple[SearchSummary, ...] = ()
    # Computes on demand the initial mixture and the iterations that precede `trace`.
    compute_search_path: Callable[[], Sequence[TraceStep[M]]] = field(
        default=tuple, compare=False, repr=False
    )
    transition_estimates: TransitionEstimates | None = (
        None  # None unless the model is a hidden Markov model
    )

    @property
    def chain(self) -> HiddenMarkovModel[M] | None:
        if self.transition_estimates is None:
            return None
        return HiddenMarkovModel(
            self.mixture,
            self.transition_estimates.transition,
            self.transition_estimates.filtered_probabilities,
        )


def select_best_fit[Fit: LikelihoodSummary](
    candidate_fits: Sequence[Fit], warm_started_fit: Fit | None, margin: float
) -> Fit:
    """Return the fit of `candidate_fits` with the lowest BIC, or else `warm_started_fit`.

    `warm_started_fit` is preferred unless it is more than `margin` nats worse, or has failed to
    converge where the best candidate has. This keeps a stored model stable across updates.
    """
    best_fit = min(candidate_fits, key=lambda fit: fit.bic)
    if warm_started_fit is None or (best_fit.converged and not warm_started_fit.converged):
        return best_fit
    return warm_started_fit if warm_started_fit.bic - 2 * margin <= best_fit.bic else best_fit


def unstandardize_iterates[M: AnyMixture](
    sample: StandardizedData[M], iterates: Iterable[Iterate[Any]]
) -> tuple[TraceStep[M], ...]:
    """Convert standardized `iterates` to the original units of `sample`."""
    return tuple(
        TraceStep(
            mixture=sample.unstandardize_mixture(parameters),
            log_likelihood=sample.unstandardize_log_likelihood(log_likelihood),
        )
        for parameters, log_likelihood in iterates
    )


def build_mixture_fit[M: AnyMixture](
    sample: StandardizedData[M], result: OptimizationResult[Any], settings: OptimizerSettings
) -> MixtureFit[M]:
    """Build a fit in the original units of `sample` from an optimizer's `result`."""
    trace = unstandardize_iterates(sample, result.iterates)
    mixture, log_likelihood = trace[-1]
    normal_parameter_count = sample.count_parameters(mixture.k, settings.equal_variance)
    return MixtureFit(
        iterations=len(trace),
        stop_reason=result.stop_reason,
        log_likelihood=log_likelihood,
        parameter_count=normal_parameter_count + mixture.component_family.shape_parameter_count,
        effective_n=sample.sample_size,
        total_weight=sample.total_weight,
        mixture=mixture,
        trace=trace,
        min_sd=sample.unstandardized_min_sd,
    )


def validate_initial_means(means: ArrayLike, k: int, parameter: str) -> None:
    """Raise unless `means`, which came from the keyword `parameter`, are `k` finite numbers."""
    vector = as_vector(means, parameter)
    if vector.size != k or not np.isfinite(vector).all():
        raise MixfitError(
            f"The start must have k = {k} components, each with a finite mean; "
            f"received the means {vector.tolist()}.",
            parameter=parameter,
        )
