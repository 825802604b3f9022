"""Multi-start maximum likelihood, shared by multivariate mixtures and hidden Markov models.

Rounds of batched EM prune the starts, BFGS takes the survivors to a coarse tolerance, and the
caller has the best one refined. Long series are searched on a subsample, and refined on
increasingly large subsamples, the stages, of which the last holds every row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from mixfit.arrays import FloatArray, IntArray
from mixfit.fitting.optimizers.bfgs import (
    InverseHessian,
    LogLikelihoodObjective,
    estimate_inverse_hessian,
    maximize_bfgs,
)
from mixfit.fitting.optimizers.result import Iterate, OptimizationResult
from mixfit.progress import Progress

COARSE_TOLERANCE = 0.1  # nats; also the least difference between two distinct local maxima


class ModelBatch(Protocol):
    """The parameters of several models, indexed by start on the first axis."""

    @property
    def start_count(self) -> int: ...
    def select_starts(self, index: Any) -> Self: ...


class ScreeningRound(NamedTuple):
    """`em_iterations` of every remaining start, after which `survivor_count` of them are kept."""

    em_iterations: int
    survivor_count: int


class IntermediateStageSettings(NamedTuple):
    """How BFGS runs on the stages between the search subsample and the full data."""

    tol: float  # nats
    resumes_search: bool  # whether it inherits the search's inverse Hessian and iteration count


class MultiStartProblem[Batch: ModelBatch](Protocol):
    """The model-specific steps. Those without a `stage` use the search subsample, stage 0."""

    @property
    def stage_count(self) -> int: ...
    @property
    def intermediate_settings(self) -> IntermediateStageSettings: ...

    def run_em_step(self, batch: Batch) -> tuple[Batch, FloatArray]:
        """Return `batch` after one EM iteration, and its log-likelihoods before it."""

    def rank_starts(self, batch: Batch, log_likelihoods: FloatArray) -> IntArray:
        """Return the indices of the distinct starts of `batch`, best first."""

    def is_nondegenerate(self, model: Batch) -> bool:
        """Return whether `model`, a batch of one, has no degenerate component."""

    def build_objective(self, model: Batch, stage: int) -> LogLikelihoodObjective[Batch]:
        """Return the log-likelihood of the rows of `stage`, with `model` at the origin."""


class _ScreeningIterate[Batch](NamedTuple):
    start_indices: IntArray  # of the remaining starts, in the initial batch
    batch: Batch
    log_likelihoods: FloatArray


@dataclass(frozen=True)
class CoarseMaximum[Batch: ModelBatch]:
    """A local maximum on the search subsample, to `COARSE_TOLERANCE`."""

    result: OptimizationResult[Batch]
    inverse_hessian: InverseHessian | None = None
    start_index: int = 0
    screening_history: Sequence[_ScreeningIterate[Batch]] = ()

    @property
    def model(self) -> Batch:
        return self.result.parameters

    @property
    def log_likelihood(self) -> float:
        return self.result.log_likelihood


class MultiStartOptimizer[Batch: ModelBatch](NamedTuple):
    """Maximizes `problem`. `max_iter` limits each BFGS run, and `tol` (nats) ends the last."""

    problem: MultiStartProblem[Batch]
    max_iter: int
    tol: float
    progress: Progress

    def find_maxima(
        self, starts: Batch, schedule: Sequence[ScreeningRound]
    ) -> list[CoarseMaximum[Batch]]:
        """Prune `starts` by the rounds of `schedule`, and return the maximum of each survivor."""
        batch = starts
        start_indices = np.arange(starts.start_count)
        history = []
        for em_iterations, survivor_count in schedule:
            for _ in range(em_iterations):
                next_batch, log_likelihoods = self.problem.run_em_step(batch)
                history.append(_ScreeningIterate(start_indices, batch, log_likelihoods))
                batch = next_batch
            survivors = self.problem.rank_starts(batch, log_likelihoods)[:survivor_count]
            batch = batch.select_starts(survivors)
            start_indices = start_indices[survivors]
        maxima = []
        for index, start_index in enumerate(start_indices.tolist()):
            result, inverse_hessian = self._run_bfgs(batch.select_starts([index]))
            maxima.append(
                CoarseMaximum(
                    result=result,
                    inverse_hessian=inverse_hessian,
                    start_index=start_index,
                    screening_history=history,
                )
            )
        return maxima

    def optimize_start(self, start: Batch) -> CoarseMaximum[Batch] | None:
        """Return the maximum that BFGS reaches from `start`, or None if it is degenerate."""
        result, inverse_hessian = self._run_bfgs(start)
        if not self.problem.is_nondegenerate(result.parameters):
            return None
        return CoarseMaximum(result=result, inverse_hessian=inverse_hessian)

    def refine_maximum(self, maximum: CoarseMaximum[Batch]) -> OptimizationResult[Batch]:
        """Continue from `maximum` to `tol` on every row. All iterates are on the full data."""
        model = maximum.model
        iterates = maximum.result.iterates
        inverse_hessian = maximum.inverse_hessian
        last_stage = self.problem.stage_count - 1
        if last_stage > 0:
            # A close start and an accurate Hessian save most of the passes over the full data.
            model = self._run_intermediate_stages(maximum)
            objective = self.problem.build_objective(model, last_stage - 1)
            inverse_hessian = estimate_inverse_hessian(objective)
            iterates = []
        final, _ = self._run_bfgs(model, last_stage, self.tol, inverse_hessian, len(iterates))
        # Recentering the coordinates adds rounding error, which must not make the trace decrease.
        increasing = [
            iterate
            for iterate in final.iterates
            if not iterates or iterate.log_likelihood >= maximum.log_likelihood
        ]
        return final._replace(iterates=(iterates + increasing)[: self.max_iter])

    def get_screening_iterates(self, maximum: CoarseMaximum[Batch]) -> list[Iterate[Batch]]:
        """Return the EM iterates that led to `maximum`, or none if they were on a subsample."""
        if self.problem.stage_count > 1:
            return []
        iterates = []
        for start_indices, batch, log_likelihoods in maximum.screening_history:
            index = np.flatnonzero(start_indices == maximum.start_index)
            iterates.append(Iterate(batch.select_starts(index), log_likelihoods[index].item()))
        return iterates

    def _run_intermediate_stages(self, maximum: CoarseMaximum[Batch]) -> Batch:
        settings = self.problem.intermediate_settings
        inverse_hessian = maximum.inverse_hessian if settings.resumes_search else None
        iteration_count = len(maximum.result.iterates) if settings.resumes_search else 0
        model = maximum.model
        for stage in range(1, self.problem.stage_count - 1):
            result, _ = self._run_bfgs(model, stage, settings.tol, inverse_hessian, iteration_count)
            model = result.parameters
        return model

    def _run_bfgs(
        self,
        model: Batch,
        stage: int = 0,
        tol: float = COARSE_TOLERANCE,
        inverse_hessian: InverseHessian | None = None,
        completed_iterations: int = 0,
    ) -> tuple[OptimizationResult[Batch], InverseHessian]:
        return maximize_bfgs(
            self.problem.build_objective(model, stage),
            max_iter=self.max_iter - completed_iterations,
            tol=tol,
            inverse_hessian=inverse_hessian,
            progress=self.progress,
        )
