"""`option`, and its result."""

from typing import Any, Unpack, overload

lazy import pandas as pd

from mixfit.api.forecast import (
    Fraction,
    Horizons,
    Numbers,
    OneHorizon,
    PredictorKeywords,
    split_by_horizon,
)
from mixfit.api.keywords import define_public_function
from mixfit.api.results import Result
from mixfit.api.run import Values, run_function

type Strikes = Numbers | str


class PricingKeywords(PredictorKeywords, total=False):
    """
    rate, yield_ : float or str, default 0
        The annual interest rate and the asset's yield, continuously compounded: 0.04 or "4%".
    spot : float
        The current price. By default, the last one.
    periods_per_year : float
        The number of rows in a year. By default, inferred from the dates.
    seed : int, default 0
        The seed of the Monte Carlo simulation.
    """

    rate: Fraction
    yield_: Fraction
    spot: float | None
    periods_per_year: float | None
    seed: int


@overload
def option(
    data: Values,
    strike: Strikes,
    horizon: OneHorizon | None = None,
    **keywords: Unpack[PricingKeywords],
) -> OptionResult: ...


@overload
def option(
    data: Values, strike: Strikes, horizon: Horizons, **keywords: Unpack[PricingKeywords]
) -> list[OptionResult]: ...


@define_public_function(PricingKeywords)
def option(
    data: Values,
    strike: Strikes,
    horizon: OneHorizon | Horizons | None = None,
    **keywords: Unpack[PricingKeywords],
) -> Any:
    """Price European calls and puts under a forecast from history, or an implied density.

    Parameters
    ----------
    data : array_like, DataFrame, path or result
        Prices, a model of returns, or a result of `implied`, which takes only `strike`.
    strike : float, str or list of these
        The strike prices. "40:60:5" is a range that includes both ends.
    horizon : int, str or list of these
        The time to expiry: a number of periods, or a calendar time such as "30d". Required,
        unless `data` is a result of `implied`.

    Returns
    -------
    OptionResult or list of OptionResult
        A list if `horizon` is one. `options` holds the prices and Greeks by strike.

    Examples
    --------
    >>> prices = mixfit.read("sample_data/wti.csv")
    >>> mixfit.option(prices, strike=[40, 50], horizon="30d", rate=0.03).options.index.tolist()
    [40.0, 50.0]
    """
    run = run_function("option", data, {**keywords, "strike": strike, "horizon": horizon})
    return split_by_horizon(OptionResult, run, horizon)


class OptionResult(Result):
    """The result of `option`."""

    @property
    def options(self) -> pd.DataFrame:
        """The call, the put, the implied volatility and the Greeks, by strike."""
        return self._get_table("options", "strike")
