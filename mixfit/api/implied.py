"""`implied`, and its result."""

import datetime
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, Unpack

lazy import pandas as pd

from mixfit.api.keywords import PathLike, define_public_function
from mixfit.api.models import ModelResult
from mixfit.api.run import Values, run_function, to_sources
from mixfit.options.implied import PriceHistoryInput

type DateLike = str | datetime.date
type Thresholds = float | str | Iterable[float | str] | None


class ImpliedKeywords(TypedDict, total=False):
    """
    above, below : float, str or list of these
        Prices, or changes from the spot such as "-10%", whose probability at expiry is computed.
    k : int
        The number of lognormals. By default, chosen by cross-validation.
    root : str
        Use only the contracts with this root, such as "SPXW".
    date : str or date
        The date of the quotes, if the chain does not give it.
    spot, forward : float
        The price of the underlying, and its forward. By default, from the chain.
    rate : float or str
        The annual interest rate, continuously compounded. By default, from put-call parity.
    exercise : {"european", "american"}
        The exercise style, if the chain does not give it.
    prices : Series, DataFrame, path or result
        The history of the underlying, whose forecast is set beside the implied density.
    column, where, outliers : str
        The table options of `prices`, as in `forecast`.
    date_format : str
        A strptime format for the dates of the chain.
    delimiter, decimal, encoding : str
        The field separator, the decimal mark and the text encoding of the chain's file.
    sheet : str or int
        The name or number (from 1) of a workbook's sheet.
    """

    above: Thresholds
    below: Thresholds
    k: int | None
    root: str | None
    date: DateLike | None
    spot: float | None
    forward: float | None
    rate: float | str | None
    exercise: Literal["european", "american"] | None
    prices: Values | None
    column: str | int | None
    where: str | Sequence[str] | Mapping[str, object] | None
    outliers: Literal["keep", "drop"] | None
    date_format: str | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    sheet: str | int | None


@define_public_function(ImpliedKeywords)
def implied(
    data: pd.DataFrame | PathLike,
    expiry: DateLike | Sequence[DateLike] | None = None,
    **keywords: Unpack[ImpliedKeywords],
) -> Any:
    """Fit the risk-neutral density of the price at each expiry of an option chain.

    Parameters
    ----------
    data : DataFrame or path
        Option quotes: a row for each contract, or calls and puts on either side of the strike.
    expiry : str, date or list of these, optional
        The expiries to fit. By default, each one that has enough quotes.

    Returns
    -------
    ImpliedResult or list of ImpliedResult
        A list if `expiry` is one, or if it is omitted and the chain has several.

    Examples
    --------
    >>> fit = mixfit.implied("sample_data/chain.csv", "2019-02-15", below="-10%")
    >>> round(fit.forward, 1), fit.chances.index.tolist()
    (47.1, ['below'])
    """
    options: dict[str, Any] = {**keywords, "expiry": expiry}
    prices = keywords.get("prices")
    if prices is not None and not isinstance(prices, str | os.PathLike):
        options["prices"] = PriceHistoryInput(to_sources(prices, None))
    run = run_function("implied", data, options)
    results = [ImpliedResult(run._replace(results=[result])) for result in run.results]
    is_list = isinstance(expiry, Iterable) and not isinstance(expiry, str)
    return results if is_list or len(results) > 1 else results[0]


class ImpliedResult(ModelResult):
    """The result of `implied`: a mixture of the log price at one expiry."""

    @property
    def expiry(self) -> str:
        """The expiry, in ISO 8601."""
        return str(self._get_summary()["expiry"])

    @property
    def forward(self) -> float:
        """The forward price, which is the mean price at expiry."""
        return float(self._get_summary()["forward"])

    @property
    def discount_factor(self) -> float:
        """The value now of 1 at expiry."""
        return float(self._get_summary()["discount_factor"])

    @property
    def volatility(self) -> float:
        """The annualized standard deviation of the log price."""
        return float(self._get_summary()["volatility"])

    @property
    def price_quantiles(self) -> pd.DataFrame:
        """Quantiles of the price at expiry, by probability."""
        return self._get_table("price_quantiles", "p")

    @property
    def chances(self) -> pd.DataFrame:
        """The probabilities of `above` and `below`."""
        return self._get_table("chances", "kind")

    @property
    def quotes(self) -> pd.DataFrame:
        """The side, bid, ask and fitted price of each quote that was used, by strike."""
        return self._get_table("quotes", "strike")

    def _get_summary(self) -> dict[str, Any]:
        summary: dict[str, Any] | None = self.to_dict().get("implied")
        if summary is None:
            raise AttributeError("This is not an implied model.")
        return summary
