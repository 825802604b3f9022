"""`describe`, and its result."""

from typing import Unpack

lazy import pandas as pd

from mixfit.api.keywords import JointKeywords, TableKeywords, define_public_function
from mixfit.api.results import Result
from mixfit.api.run import Values, run_function


class DescribeKeywords(TableKeywords, JointKeywords, total=False):
    pass


@define_public_function(DescribeKeywords)
def describe(data: Values, **keywords: Unpack[DescribeKeywords]) -> DescribeResult:
    """Compute moments, quantiles and the data checks; of several series, correlations.

    Parameters
    ----------
    data : array_like, DataFrame, path or result
        One series, or several.

    Returns
    -------
    DescribeResult

    Examples
    --------
    >>> prices = mixfit.read("sample_data/wti.csv")
    >>> round(mixfit.describe(prices, transform="log-return").to_dict()["moments"]["sd"], 3)
    0.025
    """
    return DescribeResult(run_function("describe", data, keywords))


class DescribeResult(Result):
    """The result of `describe`."""

    @property
    def quantiles(self) -> pd.DataFrame:
        """The quantiles of the data beside those of a normal, by probability."""
        return self._get_table("quantiles", "p")
