"""The result type shared by Newton's method, BFGS and EM."""

from enum import StrEnum
from typing import NamedTuple


class StopReason(StrEnum):
    """Why an optimizer terminated. The values are those of the JSON field `stop_reason`."""

    TOLERANCE = "tolerance"  # the predicted log-likelihood gain is below `tol`
    OPTIMAL = "optimal"  # an exact algorithm returned the global optimum
    MAX_ITER = "max_iter"  # the iteration limit was reached
    STALLED = "stalled"  # no step increased the log-likelihood

    @property
    def is_converged(self) -> bool:
        return self in (StopReason.TOLERANCE, StopReason.OPTIMAL)


class Iterate[Parameters](NamedTuple):
    """The parameters after one iteration and their log-likelihood, both in standardized units."""

    parameters: Parameters
    log_likelihood: float


class OptimizationResult[Parameters](NamedTuple):
    """The iterates of one optimizer run, in order, and the reason that it terminated."""

    iterates: list[Iterate[Parameters]]
    stop_reason: StopReason

    @property
    def parameters(self) -> Parameters:
        """The parameters of the last iterate."""
        return self.iterates[-1].parameters

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood of the last iterate."""
        return self.iterates[-1].log_likelihood

    def shift_log_likelihoods(self, offset: float) -> OptimizationResult[Parameters]:
        """Return a copy with `offset` nats added to the log-likelihood of every iterate."""
        shifted = [Iterate(parameters, value + offset) for parameters, value in self.iterates]
        return self._replace(iterates=shifted)
