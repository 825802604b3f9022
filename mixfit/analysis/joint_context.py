"""The model behind a forecast of several series: the default forecaster, or a given model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from mixfit.analysis.forecast_context import (
    apply_fitted_model,
    build_short_history_warnings,
    resolve_estimation_window,
    screen_changes,
    select_estimation_sample,
)
from mixfit.analysis.forecast_history import aggregate_to_daily, build_history
from mixfit.analysis.horizons import Horizon, resolve_drift_per_row
from mixfit.analysis.model import AnalysisInput, FittedModel
from mixfit.arrays import FloatArray, IntArray
from mixfit.data.panel import Panel
from mixfit.data.series import Provenance
from mixfit.data.transforms import Transform
from mixfit.distributions.factor_mixture import FactorMixture
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.errors import MixfitError, ResultWarning
from mixfit.forecasting.forecaster import get_model_name, select_last_window
from mixfit.forecasting.joint import JointForecaster, fit_joint_forecaster
from mixfit.forecasting.joint_collinearity import detect_constant_series
from mixfit.forecasting.windows import MIN_WINDOW_SIZE, History
from mixfit.options.forecast import DriftOption, EstimationWindowOptions

STATE_PATH_COUNT = 20_000
MAX_COVARIANCE_ENTRIES = 5_000_000  # of all components of a given model's multi-period total


class _VisitModel(NamedTuple):
    """Conditional on the number of visits to each state of `chain`, the total change is normal."""

    chain: HiddenMarkovModel[MultivariateMixture]
    horizon: int
    state_means: FloatArray  # (k, d): of the additive changes
    offset: FloatArray  # (d,): gives the total its requested drift

    def sample_visit_counts(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Return the visits to each state on `count` paths, shape (count, k)."""
        visit_counts = np.zeros((count, self.chain.mixture.k))
        for path_states in islice(self.chain.iterate_future_states(count, rng), self.horizon):
            visit_counts[np.arange(count), path_states] += 1
        return visit_counts


@dataclass(frozen=True)
class JointForecastContext:
    """Several series and their model: `chain` if one was given, else the default forecaster."""

    names: tuple[str, ...]
    provenance: Provenance
    fitted_provenances: tuple[Provenance, ...]  # of each series' values in the fit
    panel: Panel | None
    warnings: tuple[ResultWarning, ...]
    chain: HiddenMarkovModel[MultivariateMixture] | None = None
    is_hmm: bool = False
    source_model: FittedModel | None = None  # that `chain` comes from
    window: int | None = None
    close_only: bool = False
    is_resampled: bool = False  # `panel` holds daily totals of the intraday `data`
    _windows_by_horizon: dict[int, History] = field(default_factory=dict)
    _forecasters_by_horizon: dict[int, JointForecaster] = field(default_factory=dict)

    @property
    def sample_size(self) -> int | None:
        """The default forecaster's sample size."""
        return self.fitted_provenances[0].n if self.chain is None else None

    @property
    def periods_per_year(self) -> float | None:
        """The frequency of the rows that are modeled."""
        return (self.provenance if self.panel is None else self.panel.provenance).periods_per_year

    @property
    def model_name(self) -> str:
        """The model's name in the JSON document."""
        if self.chain is None:
            return get_model_name(self.sample_size or 0)
        return "hmm" if self.is_hmm else "static-mixture"

    @property
    def converged(self) -> bool:
        """Whether every joint forecaster fitted so far converged."""
        return all(forecaster.converged for forecaster in self._forecasters_by_horizon.values())

    @property
    def series_currencies(self) -> Mapping[str, str]:
        """The currency of each converted series, where that currency is a series too."""
        conversion = self.panel and self.panel.conversion
        currencies = conversion.series_currencies if conversion else {}
        return {name: code for name, code in currencies.items() if code in self.names}

    @property
    def currency_indices(self) -> IntArray:
        """The index of each converted series' currency, and of any other series itself."""
        indices = {name: index for index, name in enumerate(self.names)}
        currencies = self.series_currencies
        return np.array([indices[currencies.get(name, name)] for name in self.names])

    @cached_property
    def log_return_context(self) -> JointForecastContext:
        """The default forecaster of the log returns, given one of simple returns."""
        assert self.panel is not None
        members = tuple(
            replace(
                member,
                settings=replace(member.settings, transform="log-return"),
                values=np.log1p(member.values),
            )
            for member in self.panel.members
        )
        return self.replace_panel(replace(self.panel, members=members))

    def replace_panel(self, panel: Panel) -> JointForecastContext:
        """Return the default forecaster of `panel`, with the same settings."""
        assert self.window is not None
        return _build_forecaster_context(panel, self.window, self.close_only)

    def get_total_transform(self, horizon: int) -> Transform:
        """Return the transform of the total over `horizon` rows."""
        return (
            self.provenance.transform
            if horizon == 1
            else self.provenance.transform.additive_transform
        )

    def get_window(self, horizon: int) -> History:
        """Return the estimation window of all series, shape (d, n), as `get_total_transform`."""
        if horizon not in self._windows_by_horizon:
            self._windows_by_horizon[horizon] = self._select_window(horizon)
        return self._windows_by_horizon[horizon]

    def get_forecaster(self, horizon: int) -> JointForecaster:
        """Return the joint forecaster for `horizon` rows, which is fitted on first use."""
        if horizon not in self._forecasters_by_horizon:
            window = self.get_window(horizon)
            if detect_constant_series(window.values).all():
                raise MixfitError(
                    f"All {len(self.names):,} series are constant, so there is no spread to "
                    "forecast. Check the columns, or try a longer `--window`."
                )
            self._forecasters_by_horizon[horizon] = fit_joint_forecaster(
                window, window.values.shape[1], horizon
            )
        return self._forecasters_by_horizon[horizon]

    def predict_total(self, horizon: Horizon, drift: DriftOption) -> FactorMixture:
        """Return the default forecaster's distribution of the total over `horizon`."""
        forecast = self.get_forecaster(horizon.row_count).next_distribution
        means = self._resolve_row_means(horizon.row_count, drift, forecast.drift)
        return forecast._replace(
            drift=horizon.period_count * means,
            scales=forecast.scales * (horizon.period_count / horizon.row_count) ** 0.5,
        )

    def predict_fitted_model_total(
        self, horizon: int, drift: DriftOption
    ) -> MultivariateMixture | None:
        """Return the given model's distribution of the total; None if it has no closed form."""
        assert self.chain is not None
        if horizon > 1:
            return None
        mixture = self.chain.mixture.replace_weights(self.chain.predicted_probabilities)
        means = self._resolve_row_means(horizon, drift, mixture.mean)
        return replace(mixture, means=mixture.means + means - mixture.mean)

    def make_sampler(
        self, horizon: int, drift: DriftOption, seed: int
    ) -> Callable[[int], FloatArray]:
        """Return a function from n to n draws of the given model's total change, shape (n, d)."""
        chain = self.chain
        assert chain is not None
        rng = np.random.default_rng(seed)
        total = self.predict_fitted_model_total(horizon, drift)
        if total is not None:
            return lambda count: total.sample(count, rng)
        visit_model = self._build_visit_model(horizon, drift)
        cholesky_factors = np.linalg.cholesky(chain.mixture.scale_matrices)

        def sample_totals(count: int) -> FloatArray:
            visit_counts = visit_model.sample_visit_counts(count, rng)
            totals = visit_counts @ visit_model.state_means + visit_model.offset
            for visits, cholesky_factor in zip(visit_counts.T, cholesky_factors, strict=True):
                paths = np.flatnonzero(visits)
                normals = rng.standard_normal((paths.size, len(cholesky_factor)))
                totals[paths] += np.sqrt(visits[paths, None]) * normals @ cholesky_factor.T
            return np.asarray(totals)

        return sample_totals

    def approximate_fitted_model_total(
        self, horizon: int, drift: DriftOption, seed: int
    ) -> MultivariateMixture:
        """Return the given model's total as a mixture over simulated counts of state visits."""
        if (total := self.predict_fitted_model_total(horizon, drift)) is not None:
            return total
        visit_model = self._build_visit_model(horizon, drift)
        paths = visit_model.sample_visit_counts(STATE_PATH_COUNT, np.random.default_rng(seed))
        visit_counts, frequencies = np.unique(paths, axis=0, return_counts=True)
        max_component_count = MAX_COVARIANCE_ENTRIES // len(self.names) ** 2
        if frequencies.size > max_component_count:
            visit_counts, frequencies = np.unique(
                paths[:max_component_count], axis=0, return_counts=True
            )
        return MultivariateMixture(
            weights=frequencies / frequencies.sum(),
            means=visit_counts @ visit_model.state_means + visit_model.offset,
            scale_matrices=np.tensordot(visit_counts, visit_model.chain.mixture.scale_matrices, 1),
        )

    def _build_visit_model(self, horizon: int, drift: DriftOption) -> _VisitModel:
        chain = self.chain
        assert chain is not None
        states = chain.mixture
        state_means = states.means
        if self.provenance.transform.is_compounding:
            state_means = state_means - states.sds**2 / 2
        probabilities = chain.predicted_probabilities
        expected_total = np.zeros(len(self.names))
        for _ in range(horizon):
            expected_total += probabilities @ state_means
            probabilities = probabilities @ chain.transition
        row_means = self._resolve_row_means(horizon, drift, expected_total / horizon)
        return _VisitModel(
            chain=chain,
            horizon=horizon,
            state_means=state_means,
            offset=horizon * row_means - expected_total,
        )

    def resolve_drifts(self, horizon: int, drift: DriftOption) -> list[float | None]:
        """Return each series' mean change per row, or None where it keeps its fitted mean."""
        samples = (
            provenance._replace(periods_per_year=self.periods_per_year)
            for provenance in self.fitted_provenances
        )
        return [
            resolve_drift_per_row(drift, horizon, sample, sample.n is None) for sample in samples
        ]

    def _resolve_row_means(
        self, horizon: int, drift: DriftOption, fitted_means: FloatArray
    ) -> FloatArray:
        pairs = zip(self.resolve_drifts(horizon, drift), fitted_means, strict=True)
        return np.array([fitted if requested is None else requested for requested, fitted in pairs])

    def _select_window(self, horizon: int) -> History:
        assert self.panel is not None
        assert self.window is not None
        histories = build_histories(self.panel, horizon, self.close_only, self.window)
        windows = []
        for name, history in zip(self.names, histories, strict=True):
            row_count = history.values.size
            size = min(self.window, row_count)
            if size >= MIN_WINDOW_SIZE and detect_constant_series(history.values[None, -size:])[0]:
                windows.append(
                    history.extract_segments(np.array([row_count - size]), size, horizon)
                )
                continue
            try:
                windows.append(select_last_window(history, self.window, horizon))
            except MixfitError as error:
                if row_count >= MIN_WINDOW_SIZE:
                    raise error.with_prefix(f"series {name}: ") from error
                causes = "".join(f"{warning.message} " for warning in self.panel.join_warnings)
                raise error.with_prefix(causes) from error
        return History.concatenate(windows)


def build_histories(
    panel: Panel, horizon: int, close_only: bool, window: int | None = None
) -> list[History]:
    """Return the history of each series of `panel`, all with the same calendar features.

    If `horizon` is more than one row, simple returns are converted to log returns.
    """
    first = build_history(panel.members[0], horizon, close_only, window)
    histories = [first]
    for member in panel.members[1:]:
        histories.append(
            build_history(member, horizon, close_only, window, first.calendar_features)
        )
    if horizon > 1 and panel.transform.is_compounding:
        return [history._replace(values=np.log1p(history.values)) for history in histories]
    return histories


def build_joint_forecast_context(
    analysis_input: AnalysisInput, estimation: EstimationWindowOptions
) -> JointForecastContext:
    """Validate the data or the model of `analysis_input`, and return its forecast context."""
    panel = analysis_input.data if isinstance(analysis_input.data, Panel) else None
    if model := analysis_input.fitted_model:
        estimation.check_unset()
        if not model.series_names:
            raise MixfitError(
                f"{model.label} is a model of one series; expected a joint model. Fit the series "
                "together with `--joint`."
            )
        chain, model, warnings = apply_fitted_model(analysis_input, model)
        provenances = model.provenance.members or (model.provenance._replace(n=None),) * len(
            model.series_names
        )
        return JointForecastContext(
            names=model.series_names,
            provenance=analysis_input.provenance,
            fitted_provenances=provenances,
            panel=panel,
            warnings=warnings,
            chain=chain,
            is_hmm=model.chain is not None,
            source_model=model,
        )
    assert panel is not None
    return _build_forecaster_context(panel, *resolve_estimation_window(estimation, analysis_input))


def adapt_context_to_horizon(
    context: JointForecastContext,
    horizon: Horizon,
    estimation: EstimationWindowOptions,
    analysis_input: AnalysisInput,
) -> tuple[JointForecastContext, Horizon]:
    """Apply `select_estimation_sample` to all series, and return `horizon` in the model's rows."""
    panel = context.panel
    if context.chain is not None or panel is None:
        return context, horizon
    sample = select_estimation_sample(panel.members[0], horizon, estimation, analysis_input)
    if sample.is_resampled:
        panel = aggregate_panel_to_daily(panel)
    elif sample.window == context.window:
        return context, horizon
    adapted = _build_forecaster_context(panel, sample.window, sample.close_only)
    return replace(
        adapted, provenance=context.provenance, is_resampled=sample.is_resampled
    ), sample.horizon


def aggregate_panel_to_daily(panel: Panel) -> Panel:
    """Return the daily totals of an intraday `panel` of changes."""
    members = tuple(aggregate_to_daily(member) for member in panel.members)
    if len({member.values.size for member in members}) > 1:
        raise MixfitError(
            "A horizon of several days is modeled on daily totals, and the series' days differ. "
            "Pass `--resample 1d`.",
            parameter="resample",
        )
    return replace(panel, members=members)


def _build_forecaster_context(panel: Panel, window: int, close_only: bool) -> JointForecastContext:
    window_panel = screen_changes(panel, window)
    return JointForecastContext(
        names=panel.names,
        provenance=panel.provenance,
        fitted_provenances=window_panel.provenance.members,
        panel=panel,
        warnings=(*panel.warnings, *build_short_history_warnings(len(window_panel.values))),
        window=window,
        close_only=close_only,
    )
