"""Models as later steps see them, whether just computed or decoded from a document."""

import math
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mixfit.arrays import DateArray, FloatArray, IntArray
from mixfit.data.panel import Panel, PreparedData, get_members
from mixfit.data.series import PreparedSeries, Provenance
from mixfit.distributions.hidden_markov import HiddenMarkovModel
from mixfit.distributions.mixture import Mixture
from mixfit.distributions.multivariate import AnyMixture, MultivariateMixture
from mixfit.errors import MixfitError, ResultWarning, WarningCode

FIT_METHODS = ("kmeans", "em", "gmm", "hmm")
# Relative differences within which data still counts as the series that a model was fitted to.
MAX_PRICE_REVISION = 0.1
MAX_SD_REVISION = 0.005
_NO_PROVENANCE = Provenance()


class Iteration(NamedTuple):
    """The state of a fit. Under k-means only the means count, and the objective is the inertia."""

    mixture: AnyMixture
    objective: float


class SelectionRow(NamedTuple):
    """The information criteria of the best fit with `k` components."""

    k: int
    family: str
    aic: float
    bic: float


class FanChart(NamedTuple):
    """Forecast quantiles over time: of prices, or else of total changes."""

    steps: IntArray
    probabilities: FloatArray
    quantiles: FloatArray  # (steps, probabilities)
    origin: float | None  # the last price, if the quantiles are prices
    dates: DateArray | None  # of the steps
    var: tuple[float, float] | None  # the highest confidence level, and its quantile


class ForecastMetadata(NamedTuple):
    """The options of a forecast, backtest or allocation that later steps need."""

    horizon: int | None = None
    period_count: float | None = None  # of a saved horizon that ends within its last row
    drift: float | str | None = None  # annual, or "fitted"
    has_source_model: bool = False  # the forecast is not the default forecaster's
    value_count: int | None = None  # the values that the forecaster was fitted to
    levels: tuple[float, ...] = ()
    window: int | None = None
    close_only: bool = False
    transform_name: str | None = None  # the transform of the components, if it is not the data's
    book: tuple[tuple[str, float], ...] = ()
    other_options: tuple[
        object, ...
    ] = ()  # whatever else distinguishes two forecasts from the same data


_NO_METADATA = ForecastMetadata()


@dataclass(frozen=True, kw_only=True)
class SavedModel:
    """What every document records. That of `describe`, `backtest` or `option` has no more."""

    has_series: ClassVar[bool] = True  # False if its data is an option chain

    method: str | None  # None for hand-written components
    label: str = "the model"  # for messages
    provenance: Provenance = _NO_PROVENANCE
    has_transform: bool = True  # a hand-written model may not say what it measures
    series_names: tuple[str, ...] = ()  # of the series of a joint model or a book
    metadata: ForecastMetadata = _NO_METADATA
    warnings: tuple[ResultWarning, ...] = ()
    document: Any = None  # the JSON that it was decoded from

    @property
    def name(self) -> str | None:
        return self.provenance.name

    @property
    def is_hand_written(self) -> bool:
        return self.provenance.n is None

    def with_default_transform(self, transform: str) -> Self:
        """Return the model with `transform`, unless it records one."""
        if self.has_transform:
            return self
        settings = replace(self.provenance.settings, transform=transform)
        return replace(self, provenance=self.provenance._replace(settings=settings))

    def require_distribution(self) -> MixtureModel:
        """Return this model, or raise if it has no components."""
        if not isinstance(self, MixtureModel):
            raise MixfitError(
                f"{self.label}: a document from {self.method} has no components. "
                "Pass one from gmm, em, kmeans, hmm or forecast."
            )
        return self


@dataclass(frozen=True, kw_only=True)
class MixtureModel(SavedModel):
    """A model with a distribution: a mixture, possibly of hidden Markov states."""

    components: AnyMixture
    ids: tuple[int, ...] = ()  # stable across refits
    chain: HiddenMarkovModel[Any] | None = None
    occupancy: FloatArray | None = None  # the fraction of the sample in each state
    state_names: tuple[str, ...] = ()

    @property
    def is_kmeans(self) -> bool:
        return self.method == "kmeans"

    @property
    def regime_names(self) -> list[str]:
        numbers = range(1, self.components.k + 1)
        if self.chain is None:
            return [f"regime {number}" for number in numbers]
        return [
            f"{number} {name}"
            for number, name in zip_longest(numbers, self.state_names, fillvalue="state")
        ]

    @property
    def transition(self) -> FloatArray | None:
        return None if self.chain is None else self.chain.transition

    @property
    def mixture(self) -> Mixture:
        """The components, for an operation that is defined for one series only."""
        if isinstance(self.components, MultivariateMixture):
            raise MixfitError(
                f"{self.label} is a joint model, and this needs a model of one series. "
                "For a weighted sum of its series, use forecast with `--book`."
            )
        return self.components


@dataclass(frozen=True, kw_only=True)
class FittedModel(MixtureModel):
    """A description of the series, which can start a fit or replace the default forecaster."""

    equal_variance: bool | None = None
    regime: int | None = None  # the id of the state that was last reported
    iterations: tuple[Iteration, ...] = ()  # from the initial parameters on
    selection: tuple[SelectionRow, ...] = ()  # if k was selected from a range


@dataclass(frozen=True, kw_only=True)
class ForecastModel(MixtureModel):
    """The distribution of the total change over one horizon, or of a book's P&L."""

    fan: FanChart | None = None
    source_model: FittedModel | None = None  # what it was made from, if not the default forecaster


@dataclass(frozen=True, kw_only=True)
class AllocationModel(SavedModel):
    """Portfolio weights, which are the `book` of its metadata."""


class AnalysisInput(NamedTuple):
    """Data, an earlier model, or both."""

    data: PreparedData | None
    model: SavedModel | None = None
    is_data_explicit: bool = False  # the user named this data for the model, or other rows of it
    missing_data_message: str = "There is no data."

    @property
    def fitted_model(self) -> FittedModel | None:
        """The model, if it describes the series."""
        return self.model if isinstance(self.model, FittedModel) else None

    @property
    def is_joint(self) -> bool:
        return isinstance(self.data, Panel) or bool(self.model and self.model.series_names)

    @property
    def required_data(self) -> PreparedData:
        """The data, for an analysis that cannot do without it."""
        if self.data is None:
            raise MixfitError(self.missing_data_message)
        return self.data

    @property
    def provenance(self) -> Provenance:
        return (
            self.model.provenance
            if self.data is None and self.model
            else self.required_data.provenance
        )


def check_model_against_data(
    model: MixtureModel, data: PreparedData, is_data_explicit: bool
) -> tuple[ResultWarning, ...]:
    """Raise if `model` does not apply to `data`; otherwise return the warnings of both.

    Unless `is_data_explicit`, the data must be what the model was fitted to, or an extension of it.
    """
    recorded = model.provenance
    if model.has_transform and recorded.transform.name != data.transform.name:
        raise MixfitError(
            f"{model.label} was fitted with `--transform {recorded.transform.name}`, and says "
            f"nothing about `--transform {data.transform.name}`. Omit the option, or fit again.",
            parameter="transform",
        )
    names = data.names if isinstance(data, Panel) else ()
    if model.series_names != names and (names or isinstance(model.components, MultivariateMixture)):
        raise MixfitError(
            f"{model.label} is of {', '.join(model.series_names) or 'one series'}, and the data of "
            f"{', '.join(names) or 'one series'}. Pass the same series, in the same order."
        )
    warnings = [*data.warnings, *model.warnings]
    if not _has_same_values(recorded, data.provenance):
        for provenance, series in zip(
            recorded.members or [recorded], get_members(data), strict=False
        ):
            if not is_data_explicit and not _is_same_asset(provenance, series):
                raise MixfitError(
                    f"{series.raw.label} no longer holds the series that {model.label} was "
                    "fitted to: it has other values on the same dates. Fit again, or name the "
                    "table to apply the model to it regardless."
                )
        ending = f", which ended on {recorded.last_date}" if recorded.last_date else ""
        message = f"The model was fitted to other values{ending}."
        warnings.append(ResultWarning(WarningCode.OTHER_DATA, message))
    return tuple(dict.fromkeys(warnings))


def _has_same_values(previous: Provenance, current: Provenance) -> bool:
    if previous.checksum in (None, current.checksum):
        return True
    # The checksum also covers weights, which a later step may not read.
    has_same_moments = all(
        first is not None and second is not None and math.isclose(first, second, rel_tol=1e-12)
        for first, second in ((previous.mean, current.mean), (previous.sd, current.sd))
    )
    return has_same_moments and (previous.n, previous.last_date) == (current.n, current.last_date)


def _is_same_asset(previous: Provenance, series: PreparedSeries) -> bool:
    """Return whether `series` has the last price of `previous` or, if rescaled, its returns."""
    rows = series.raw.rows
    if rows.dates is None or previous.last_date is None or not previous.last_price:
        return True
    prices = rows.prices[rows.dates == np.datetime64(previous.last_date)]
    if not prices.size or abs(prices[-1] / previous.last_price - 1) < MAX_PRICE_REVISION:
        return True
    bounds = series.find_date_range(previous.first_date or "", previous.last_date)
    if bounds is None or not series.transform.is_relative:
        return False
    sd = series.values[slice(*bounds)].std()
    return math.isclose(sd, previous.sd or 0, rel_tol=MAX_SD_REVISION)
