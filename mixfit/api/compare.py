"""`compare`, and its result."""

from collections.abc import Sequence
from typing import Literal, Unpack

lazy import pandas as pd

from mixfit.api.keywords import TableKeywords, define_public_function
from mixfit.api.models import ModelResult
from mixfit.api.run import Values, run_function
from mixfit.options.compare import DEFAULT_FOLD_COUNT


@define_public_function(TableKeywords)
def compare(
    values: Values,
    *,
    validation: Literal["blocked", "random"] | None = None,
    folds: int = DEFAULT_FOLD_COUNT,
    candidates: str | Sequence[str] | None = None,
    **keywords: Unpack[TableKeywords],
) -> CompareResult:
    """Rank mixtures, a kernel estimate and textbook families by cross-validation, and stack them.

    Parameters
    ----------
    values : array_like, DataFrame, path or result
        One series, in time order.
    validation : {"blocked", "random"}, optional
        Hold out consecutive blocks, or values at random. By default, blocks if the values are
        serially dependent. For price levels, "random" gives the density that traces the histogram.
    folds : int, default 5
        The number of folds.
    candidates : str or sequence of str, optional
        Names such as "normal", "student-t", "kde", "gmm-3", or "gmm" for every k. By default, all
        that suit the values.

    Returns
    -------
    CompareResult
        With the ranking in `candidates`, and the stacked density in `mixture`.

    Examples
    --------
    >>> prices = mixfit.read("sample_data/wti.csv")
    >>> mixfit.compare(prices, transform="log-return", candidates=["normal", "student-t"]).winner
    'student-t'
    """
    options = {**keywords, "validation": validation, "folds": folds, "candidates": candidates}
    return CompareResult(run_function("compare", values, options))


class CompareResult(ModelResult):
    """The result of `compare`. Its distribution is the stacked density."""

    @property
    def candidates(self) -> pd.DataFrame:
        """The scores and statistics of each candidate by name, best first."""
        table = self._get_table("candidates", "name")
        return table.drop(columns=["parameters", "components"], errors="ignore")

    @property
    def winner(self) -> str:
        """The name of the candidate with the highest cross-validated log score."""
        return str(self._result.ranking.winner.name)

    @property
    def tied(self) -> list[str]:
        """The names of the other candidates that cannot be told apart from `winner`."""
        return list(self._result.ranking.tied_names)

    @property
    def validation(self) -> str:
        """How values were held out for `candidates` and `mixture`: "blocked" or "random"."""
        return str(self._result.ranking.scheme)
