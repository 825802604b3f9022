"""The results of `kmeans`, `em`, `gmm` and `hmm`."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from mixfit.analysis.model import AnalysisInput
from mixfit.api.models import HiddenStateResult, ModelResult
from mixfit.arrays import FloatArray
lazy from mixfit.fitting.results import TraceStep
lazy from mixfit.report.views.fits import FIT_VIEW


class FittedResult(ModelResult):
    """A fit. Components are in order of mean or, for returns and differences, of sd."""

    @property
    def mixture(self) -> Any:
        """The distribution: `pdf` and `sample`, and for one series `cdf` and `quantile`."""
        return self._result.mixture  # `_model` would first compute the warnings

    @property
    def iterations(self) -> int:
        """The number of iterations of the final optimization."""
        return int(self._result.fit.iterations)

    @property
    def converged(self) -> bool:
        """Whether the optimizer met its tolerance."""
        return bool(self._result.converged)

    @property
    def stop_reason(self) -> str:
        """One of "tolerance", "optimal", "max_iter" and "stalled"."""
        return str(self._result.fit.stop_reason)

    @property
    def windows(self) -> list[Self]:
        """With `rolling`, the fit of each window. This result is that of the last."""
        return [self._with_result(FIT_VIEW, result) for result in self._run.results]

    def _to_analysis_input(self) -> AnalysisInput:
        return super()._to_analysis_input()._replace(data=self._result.data)


class KMeansResult(FittedResult):
    """The result of `kmeans`."""

    @property
    def inertia(self) -> float:
        """The sum of squared distances to the nearest center."""
        return float(self._result.fit.inertia)

    @property
    def optimal(self) -> bool:
        """Whether no partition has less inertia."""
        return bool(self._result.fit.optimal)

    @property
    def breaks(self) -> FloatArray:
        """The midpoints between adjacent centers, with shape (k - 1,)."""
        return np.asarray(self._result.fit.breaks)

    @property
    def trace(self) -> Sequence[Any]:
        """The `centers` and the `inertia` after each iteration."""
        return tuple(self._result.fit.trace)


class MixtureResult(FittedResult):
    """The result of `em` or `gmm`."""

    @property
    def log_likelihood(self) -> float:
        """The total log-likelihood, in nats."""
        return float(self._result.fit.log_likelihood)

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better."""
        return float(self._result.fit.aic)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. Lower is better."""
        return float(self._result.fit.bic)

    @property
    def effective_n(self) -> float:
        """The sample size behind AIC and BIC, which unequal weights reduce."""
        return float(self._result.fit.effective_n)

    @property
    def min_sd(self) -> float:
        """The lower bound on every sd."""
        return float(self._result.fit.min_sd)

    @property
    def trace(self) -> Sequence[TraceStep[Any]]:
        """The `mixture` and the `log_likelihood` after each iteration."""
        return tuple(TraceStep(*iteration) for iteration in self._result.trace)

    @property
    def selection(self) -> list[Self]:
        """The best fit at each k that was tried."""
        return [self._with_result(FIT_VIEW, result) for result in self._result.split_by_k()]

    @property
    def tests(self) -> pd.DataFrame:
        """With `bootstrap`, the likelihood-ratio test of each k against k + 1."""
        return self._get_table("tests", "k")


class HmmResult(MixtureResult, HiddenStateResult):
    """The result of `hmm`."""

    @property
    def durations(self) -> FloatArray:
        """The expected number of rows in a visit; infinite for a state that was never left."""
        return np.array([state.duration or np.inf for state in self._result.states])
