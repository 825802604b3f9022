"""`backtest`, and its result."""

from typing import Any, Unpack, overload

lazy import pandas as pd

from mixfit.api.forecast import Horizons, OneHorizon, RiskKeywords, split_by_horizon
from mixfit.api.keywords import ExecutionKeywords, define_public_function
from mixfit.api.results import Result, build_indexed_frame
from mixfit.api.run import Values, run_function
lazy from mixfit.report.views.backtests import build_daily_columns


class BacktestKeywords(RiskKeywords, ExecutionKeywords, total=False):
    """
    refit : int, default 60
        The number of rows between refits.
    """

    refit: int


@overload
def backtest(
    data: Values, horizon: OneHorizon = 1, **keywords: Unpack[BacktestKeywords]
) -> BacktestResult: ...


@overload
def backtest(
    data: Values, horizon: Horizons, **keywords: Unpack[BacktestKeywords]
) -> list[BacktestResult]: ...


@define_public_function(BacktestKeywords)
def backtest(
    data: Values, horizon: OneHorizon | Horizons = 1, **keywords: Unpack[BacktestKeywords]
) -> Any:
    """Run a walk-forward test of the forecasts of a position, a book or several series.

    Parameters
    ----------
    data : array_like, DataFrame, path or result
        Prices of one series or several. A result of `gmm`, `em` or `hmm` is refitted on each
        window with its k and family, and is judged first.
    horizon : int, str or list of these, default 1
        A number of periods, or a calendar time such as "30d".

    Returns
    -------
    BacktestResult or list of BacktestResult
        A list if `horizon` is one. `daily` holds each row's loss and forecasts.

    Examples
    --------
    >>> result = mixfit.backtest(mixfit.read("sample_data/wti.csv"), level=0.99)
    >>> len(result.daily)
    7320
    """
    run = run_function("backtest", data, {**keywords, "horizon": horizon})
    return split_by_horizon(BacktestResult, run, horizon)


class BacktestResult(Result):
    """The result of `backtest`."""

    @property
    def daily(self) -> pd.DataFrame:
        """The loss and the forecasts of each row, on the index of the input."""
        result = self._result
        return build_indexed_frame(
            build_daily_columns(result), result.data, result.origins, self._run.input_index
        )
