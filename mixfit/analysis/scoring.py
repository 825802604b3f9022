"""The analysis behind score: each row's log density, percentile and regime."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixfit.analysis.model import (
    AnalysisInput,
    FittedModel,
    MixtureModel,
    check_model_against_data,
)
from mixfit.analysis.regime_statistics import (
    RegimeStatistics,
    RowChanges,
    compute_regime_statistics,
    compute_row_changes,
)
from mixfit.analysis.regimes import apply_hysteresis
from mixfit.arrays import DateArray, FloatArray, IntArray
from mixfit.data.panel import Panel, PreparedData
from mixfit.distributions.multivariate import AnyMixture
from mixfit.distributions.scoring import ObservationScores, score_observations
from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.execution.executor import SERIAL_EXECUTOR, TaskExecutor
from mixfit.options.apply import ScoreOptions
lazy from mixfit.analysis.walk_forward_scores import WalkForwardSummary, score_walk_forward

type _OptionalWalkForward = WalkForwardSummary | None  # an alias keeps the import lazy


@dataclass(frozen=True, kw_only=True)
class ScoringResult:
    """The `scores` of `data.values[rows]`: under `model`, or under its walk-forward refits."""

    options: ScoreOptions
    model: MixtureModel
    data: PreparedData
    rows: slice | IntArray
    scores: ObservationScores
    warnings: tuple[ResultWarning, ...]
    walk_forward: _OptionalWalkForward = None

    @property
    def row_count(self) -> int:
        return self.scores.regimes.size

    @property
    def row_indices(self) -> IntArray:
        return np.arange(len(self.data.values))[self.rows]

    @property
    def dates(self) -> DateArray | None:
        return None if self.data.dates is None else self.data.dates[self.rows]

    @property
    def mixture(self) -> AnyMixture:
        """The components that scored the last row."""
        return self.walk_forward.last_mixture if self.walk_forward else self.model.components

    @cached_property
    def changes(self) -> RowChanges:
        return compute_row_changes(self.data)

    @cached_property
    def statistics(self) -> RegimeStatistics:
        return compute_regime_statistics(
            self.scores.regimes,
            self.mixture.k,
            self.row_indices,
            self.changes,
            self.data.provenance.periods_per_year,
        )

    @property
    def regime_frequencies(self) -> FloatArray:
        counts = np.array([outcomes.row_count for outcomes in self.statistics.outcomes])
        return counts / self.row_count

    @property
    def mean_log_density(self) -> float:
        return float(self.scores.log_density.mean())

    @property
    def in_sample_count(self) -> int:
        """The number of rows whose model was fitted to them, or to later rows."""
        if self.walk_forward or self.model.is_hand_written:
            return 0
        last_date = self.model.provenance.last_date
        if self.data.dates is not None and last_date:
            return int(self.data.dates.searchsorted(np.datetime64(last_date), side="right"))
        # Without dates, other values may or may not include those of the fit.
        return self.row_count

    @property
    def has_prices(self) -> bool:
        """Whether `levels` are the prices of one series."""
        return not isinstance(self.data, Panel) and self.data.has_prices

    @property
    def levels(self) -> FloatArray:
        """The price at each scored row, or else the sum of the changes up to it."""
        if isinstance(self.data, Panel) or not self.has_prices:
            return np.cumsum(self.changes.values[self.rows])
        return self.data.rows.prices[self.data.row_selector][self.rows]


def score_data(
    model: MixtureModel,
    analysis_input: AnalysisInput,
    options: ScoreOptions,
    executor: TaskExecutor = SERIAL_EXECUTOR,
) -> ScoringResult:
    """Compute each row's log density, PIT value and regime probabilities.

    Parameters
    ----------
    model : MixtureModel
        A fitted model, not a forecast.
    analysis_input : AnalysisInput
        Holds the rows to score, under the model's transform.
    options : ScoreOptions
        Selects filtered, smoothed or walk-forward probabilities, and the hysteresis.
    executor : TaskExecutor
        Runs the refits of a walk-forward run.

    Returns
    -------
    ScoringResult
    """
    data = analysis_input.required_data
    if not isinstance(model, FittedModel):
        raise MixfitError(
            f"{model.label} is a forecast of the next value only. To score past values, use "
            "backtest."
        )
    warnings = check_model_against_data(model, data, analysis_input.is_data_explicit)
    _check_options(model, options)
    rows: slice | IntArray = slice(None)
    summary = None
    if options.walk_forward:
        rows, scores, summary, refit_warnings = score_walk_forward(model, data, options, executor)
        # The refits do not use the model's parameters, so the rows that it saw do not matter.
        warnings = tuple(item for item in warnings if item.code != WarningCode.OTHER_DATA)
        warnings += refit_warnings
    else:
        scores = score_observations(
            data.values, model.components, model.transition, options.smoothed, model.is_kmeans
        )
    if options.hysteresis is not None:
        scores = scores._replace(regimes=apply_hysteresis(scores.probabilities, options.hysteresis))
    return ScoringResult(
        options=options,
        model=model,
        data=data,
        rows=rows,
        scores=scores,
        warnings=warnings,
        walk_forward=summary,
    )


def _check_options(model: FittedModel, options: ScoreOptions) -> None:
    if options.smoothed and model.chain is None:
        raise MixfitError(
            f"`--smoothed` requires hidden states, and {model.label} has none. Omit it.",
            parameter="smoothed",
        )
    if options.hysteresis is not None and model.is_kmeans:
        raise MixfitError(
            "`--hysteresis` requires probabilities, and k-means gives each row to one cluster. "
            "Omit it, or pipe the clusters through mixfit gmm.",
            parameter="hysteresis",
        )
