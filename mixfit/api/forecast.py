"""`forecast`, its result, and the keywords that it shares with other functions."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, Unpack, overload

lazy import pandas as pd

from mixfit.api.book_keywords import BookKeywords
from mixfit.api.keywords import (
    JointKeywords,
    PathLike,
    TableKeywords,
    define_public_function,
)
from mixfit.api.models import ModelResult
from mixfit.api.results import CompletedRun, Result
from mixfit.api.run import Values, run_function

type NamedNumbers = (
    Mapping[str, float | str] | pd.Series[float] | pd.DataFrame | Result | PathLike | None
)
type PredictorTable = PathLike | pd.Series[Any] | pd.DataFrame
type Numbers = float | Iterable[float]
type Fraction = float | str  # such as 0.05 or "5%"
type Period = str | tuple[date | str, date | str]
type Moves = str | Mapping[str, Fraction]
type OneHorizon = int | str
type Horizons = list[int] | list[str] | list[OneHorizon] | tuple[OneHorizon, ...] | range


class WindowKeywords(TableKeywords, total=False):
    """
    window : int, default 1000
        The number of most recent values that the forecaster is fitted to.
    close_only : bool
        Ignore the open, the high, the low and the volume.
    """

    window: int | None
    close_only: bool


class PredictorKeywords(WindowKeywords, total=False):
    """
    exog : path, Series, DataFrame or list of these
        Dated predictors of volatility. A level, such as VIX, is used from the next row on. A
        column of 0 and 1 marks events that are known in advance, such as earnings days.
    """

    exog: PredictorTable | list[PredictorTable] | tuple[PredictorTable, ...] | None


class RiskKeywords(PredictorKeywords, JointKeywords, BookKeywords, total=False):
    """
    level : float or list of float, default (0.99, 0.975)
        The confidence levels of value at risk and expected shortfall.
    position : float
        The money held, or under ``transform="diff"`` the units; negative if short.
    book : mapping, Series, DataFrame, path or result
        The money held in each of several series, by name; or a table of positions.
    """

    level: Numbers | str
    position: float | None
    book: NamedNumbers


class ForecastKeywords(RiskKeywords, total=False):
    """
    drift : float or "fitted"
        An annual drift, or the past one. By default, none beyond one period.
    above, below : float or list of float
        Prices whose probability of being exceeded, or undercut, at the horizon is computed.
    touch : float or list of float
        Prices whose probability of being reached at any time is computed.
    replay : str, pair of dates, or a list or mapping of these
        Past periods whose moves are applied to the book, as "2020-02-19:2020-03-23".
    shock : str, mapping, or a list of these
        Moves to fix, as {"SPY": -0.1} or "SPY=-10%". The others are conditional on them.
    seed : int, default 0
        The seed of the Monte Carlo simulation.
    """

    drift: Fraction | None
    above: Numbers | None
    below: Numbers | None
    touch: Numbers | None
    replay: Period | Iterable[Period] | Mapping[str, Period] | None
    shock: Moves | Iterable[Moves] | None
    seed: int


@overload
def forecast(
    data: Values, horizon: OneHorizon = 1, **keywords: Unpack[ForecastKeywords]
) -> ForecastResult: ...
@overload
def forecast(
    data: Values, horizon: Horizons, **keywords: Unpack[ForecastKeywords]
) -> list[ForecastResult]: ...
@define_public_function(ForecastKeywords)
def forecast(
    data: Values, horizon: OneHorizon | Horizons = 1, **keywords: Unpack[ForecastKeywords]
) -> Any:
    """Forecast the distribution of the total change, with value at risk and expected shortfall.

    Parameters
    ----------
    data : array_like, DataFrame, path or result
        Prices, or a model of returns. Several columns are forecast jointly.
    horizon : int, str or list of these, default 1
        A number of periods, or a calendar time such as "30d".

    Returns
    -------
    ForecastResult or list of ForecastResult
        A list if `horizon` is one. With `risk`, `chances`, `mixture` and `contributions`.

    Examples
    --------
    >>> prices = mixfit.read("sample_data/wti.csv")
    >>> mixfit.forecast(prices, horizon=10, level=0.99).risk.index.tolist()
    [0.99]
    """
    run = run_function("forecast", data, {**keywords, "horizon": horizon})
    return split_by_horizon(ForecastResult, run, horizon)


def split_by_horizon(result_type: type[Result], run: CompletedRun, horizon: object) -> Any:
    """Return one `result_type` for each horizon: as a list, unless `horizon` is a single one."""
    results = [result_type(run._replace(results=[result])) for result in run.results]
    is_list = isinstance(horizon, Iterable) and not isinstance(horizon, str)
    return results if is_list or len(results) > 1 else results[0]


class ForecastResult(ModelResult):
    """The result of `forecast`: a mixture of the total change or, for a book, of its P&L."""

    @property
    def risk(self) -> pd.DataFrame:
        """Value at risk and expected shortfall, by confidence level."""
        return self._get_table("risk", "level").drop(columns="contributions", errors="ignore")

    @property
    def positions(self) -> pd.DataFrame:
        """The positions of a book as they were understood, by series."""
        return self._get_table("positions", "series")

    @property
    def excluded(self) -> pd.DataFrame:
        """The rows of a position table that are not part of the risk, with the reason."""
        return self._get_table("excluded", "name")

    @property
    def chances(self) -> pd.DataFrame:
        """The probabilities of `above`, `below` and `touch`."""
        return self._get_table("chances", "kind")

    @property
    def scenarios(self) -> pd.DataFrame:
        """A book's P&L in each `replay` and `shock`, and in its worst historical periods."""
        return self._get_table("scenarios", "name").drop(columns="contributions", errors="ignore")

    @property
    def scenario_contributions(self) -> pd.DataFrame:
        """The P&L of each position of a book, with a column for each of the `scenarios`."""
        return pd.DataFrame(
            {
                row["name"]: {item["series"]: item["pnl"] for item in row["contributions"]}
                for row in self.to_dict().get("scenarios", ())
            }
        )

    @property
    def contributions(self) -> pd.DataFrame:
        """The component ES of each position of a book, with a column for each level."""
        return pd.DataFrame(
            {
                row["level"]: {item["series"]: item["es_amount"] for item in row["contributions"]}
                for row in self.to_dict().get("risk", ())
                if "contributions" in row
            }
        )
