"""`allocate`, and its result."""

from collections.abc import Mapping
from typing import Literal, Unpack

lazy import pandas as pd

from mixfit.analysis.model import AnalysisInput
from mixfit.api.book_keywords import BookKeywords
from mixfit.api.forecast import Fraction, NamedNumbers, WindowKeywords
from mixfit.api.keywords import ExecutionKeywords, PathLike, define_public_function
from mixfit.api.results import Result
from mixfit.api.run import Values, run_function


class AllocateKeywords(WindowKeywords, BookKeywords, ExecutionKeywords, total=False):
    """
    objective : {"es", "variance", "risk-parity", "utility"}, default "es"
        The least expected shortfall or variance, equal component ES, or the highest utility.
    level : float, default 0.975
        The confidence level of expected shortfall.
    min_weight, max_weight : float or str, default 0 and 1
        The bounds on each weight, as 0.4 or "40%". A negative minimum allows short positions.
    bounds : mapping, str or path
        The minimum and maximum weight of single series, as {"A": (0, 0.1)} or "A=0:10%". A side
        that is None or empty keeps `min_weight` or `max_weight`.
    risk_aversion : float, default 3
        The coefficient of the exponential utility.
    expected_returns : mapping, Series or path
        Annual expected returns, by series. By default, no drift.
    current : mapping, Series, DataFrame, path or result
        The money now held. The result lists the trades that reach the new weights.
    cost : float
        The transaction cost, in basis points of the amount traded.
    rebalance : int
        Add a walk-forward test that rebalances after this many rows.
    """

    objective: Literal["es", "variance", "risk-parity", "utility"]
    level: Fraction
    min_weight: Fraction
    max_weight: Fraction
    bounds: Mapping[str, tuple[Fraction | None, Fraction | None] | str] | PathLike | None
    risk_aversion: float | None
    expected_returns: NamedNumbers
    current: NamedNumbers
    cost: float | None
    rebalance: int | None


@define_public_function(AllocateKeywords)
def allocate(data: Values, **keywords: Unpack[AllocateKeywords]) -> AllocateResult:
    """Optimize portfolio weights that sum to 1, under the joint forecast.

    Parameters
    ----------
    data : DataFrame, array_like, path or result
        Prices of several series, or a joint model of their returns.

    Returns
    -------
    AllocateResult
        With `weights`, `risk`, `trades` and `strategies`.

    Examples
    --------
    >>> market = mixfit.read("sample_data/market.csv", all_columns=True)
    >>> round(float(mixfit.allocate(market, max_weight=0.4).weights.sum()), 9)
    1.0
    """
    return AllocateResult(run_function("allocate", data, keywords))


class AllocateResult(Result):
    """The result of `allocate`."""

    @property
    def weights(self) -> pd.Series[float]:
        """The portfolio weights, by series."""
        return self._get_table("weights", "series")["weight"]

    @property
    def risk(self) -> pd.DataFrame:
        """Value at risk and expected shortfall over one period, as fractions, by level."""
        return self._get_table("risk", "level").drop(columns="contributions")

    @property
    def trades(self) -> pd.DataFrame:
        """With `current`, the money to spend on each series, and the quantity; negative to sell."""
        return self._get_table("trades", "series")

    @property
    def strategies(self) -> pd.DataFrame:
        """With `rebalance`, the walk-forward results of this objective and of two baselines."""
        return self._get_table("strategies", "name")

    def _to_analysis_input(self) -> AnalysisInput:
        return self._run.analysis_input._replace(model=self._result.model)
