"""The keyword arguments that several functions share."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from functools import cache, wraps
from typing import Any, Literal, TypedDict

lazy from numpy.typing import ArrayLike

from mixfit.errors import MixfitError, format_for_python

type PathLike = str | os.PathLike[str]
type Weights = ArrayLike | str | None

_SECTION_HEADING = "Other Parameters\n----------------\n"


class TableKeywords(TypedDict, total=False):
    """
    column : str, int or list of these
        The name or number (from 1) of the column of values. By default, the close.
    all_columns : bool
        Take one series from each column of values.
    by : str
        Take one series for each value in this column.
    where : str, list of str or mapping
        Use only the rows that match ``"COLUMN=VALUE"``.
    transform : {"none", "log", "diff", "return", "log-return"}
        The function of the prices to use. By default "none", or a return in a forecast.
    holds : {"prices", "returns", "percent", "log-returns", "pnl"}
        What the column contains. By default, prices.
    resample : str
        Aggregate to longer bars, such as "4h", "1d", "1w" or "1mo".
    since, until : str or date
        Inclusive bounds on the dates.
    last : int
        Use only this many of the most recent values.
    outliers : {"keep", "drop"}
        The treatment of a suspected bad print or unadjusted split.
    gaps : {"drop", "keep"}
        The treatment of changes across gaps in the dates and in closed markets.
    strict : bool
        Raise at an unreadable row. By default it is skipped, with a warning.
    date_column : str or int
        The column of dates, or "none" to use the order of the rows.
    date_format : str
        A strptime format, "serial" or "epoch".
    delimiter, decimal, encoding : str
        The field separator, the decimal mark and the text encoding of a file.
    sheet : str or int
        The name or number (from 1) of a workbook's sheet.
    """

    column: str | int | Sequence[str | int] | None
    all_columns: bool
    by: str | None
    where: str | Sequence[str] | Mapping[str, object] | None
    transform: Literal["none", "log", "diff", "return", "log-return"] | None
    holds: Literal["prices", "returns", "percent", "log-returns", "pnl"] | None
    resample: str | None
    since: str | date | None
    until: str | date | None
    last: int | None
    outliers: Literal["keep", "drop"] | None
    gaps: Literal["keep", "drop"] | None
    strict: bool
    date_column: str | int | None
    date_format: str | None
    delimiter: str | None
    decimal: str | None
    encoding: str | None
    sheet: str | int | None


class JointKeywords(TypedDict, total=False):
    """
    joint : bool
        Require several series. A function joins them by date in any case.
    """

    joint: bool


class WeightKeywords(TypedDict, total=False):
    """
    weights : array_like or str
        A frequency weight >= 0 for each row, or the name of the column that holds them.
    half_life : float
        Halve the weights every `half_life` rows into the past.
    """

    weights: Weights
    half_life: float | None


class ExecutionKeywords(TypedDict, total=False):
    """
    jobs : int or None, default 1
        The number of processes; None is one for each core. The script needs a ``__main__`` guard.
    scheduler : str
        The address of a Dask scheduler to send the work to.
    """

    jobs: int | None
    scheduler: str | None


@contextmanager
def translate_error_messages() -> Iterator[None]:
    """Make the message of a MixfitError name keywords instead of command-line options."""
    try:
        yield
    except MixfitError as error:
        raise error.with_message(format_for_python(error.message)) from None


def define_public_function[**P, T](
    keywords_type: type | None = None,
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Decorate a public function whose `**keywords` are those of the TypedDict `keywords_type`.

    The function refuses other keywords, raises errors that name keywords, and gets the
    descriptions of its keywords appended to its docstring.
    """

    def decorate_function(function: Callable[P, T]) -> Callable[P, T]:
        @wraps(function)
        def call_function(*args: P.args, **kwargs: P.kwargs) -> T:
            for name in kwargs.keys() - get_keyword_names(function, keywords_type):
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {name!r}"
                )
            with translate_error_messages():
                return function(*args, **kwargs)

        call_function.__dict__["keywords_type"] = keywords_type
        if keywords_type is not None and function.__doc__:
            section = _SECTION_HEADING + "".join(dict.fromkeys(_iter_descriptions(keywords_type)))
            head, heading, examples = inspect.cleandoc(function.__doc__).partition("Examples\n---")
            call_function.__doc__ = f"{head.rstrip()}\n\n{section}\n{heading}{examples}"
        return call_function

    return decorate_function


@cache
def get_keyword_names(function: Callable[..., Any], keywords_type: Any) -> frozenset[str]:
    """Return the names of the parameters of `function`, and the keys of `keywords_type`."""
    code = function.__code__
    names = frozenset(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    return names if keywords_type is None else names | frozenset(keywords_type.__optional_keys__)


def _iter_descriptions(keywords_type: Any) -> Iterator[str]:
    """Yield the docstring of the TypedDict `keywords_type`, and then those of its bases."""
    if keywords_type.__doc__:
        yield inspect.cleandoc(keywords_type.__doc__) + "\n"
    for base in keywords_type.__orig_bases__:
        if base is not TypedDict:
            yield from _iter_descriptions(base)
