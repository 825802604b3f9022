"""Errors and warnings, shared by every layer.

A message names an option in backticks, as in "Pass `--outliers drop`". Each front end formats
that markup in its own syntax: as the option, or as the keyword `outliers="drop"`.
"""

import re
from collections.abc import Callable, Iterable
from enum import StrEnum, auto
from typing import NamedTuple, Self

_OPTION_MARKUP = re.compile(r"`(--[a-z][a-z-]*|-[a-z])(?: ([^`]+))?`")
_KEYWORDS_BY_OPTION = frozendict({"-c": "column", "--yield": "yield_"})


def get_option_name(keyword: str) -> str:
    """Return the command-line spelling of a Python `keyword`, such as "--max-iter"."""
    prefix = "-" if len(keyword) == 1 else "--"
    return prefix + keyword.rstrip("_").replace("_", "-")


def format_for_cli(message: str) -> str:
    """Render the option markup in `message` as command-line options."""
    return _OPTION_MARKUP.sub(lambda markup: markup[0].strip("`"), message)


def format_for_python(message: str) -> str:
    """Render the option markup in `message` as keyword arguments."""
    return _OPTION_MARKUP.sub(_format_keyword_argument, message)


def _format_keyword_argument(markup: re.Match[str]) -> str:
    option, value = markup.groups(default="")
    keyword = _KEYWORDS_BY_OPTION.get(option, option.lstrip("-").replace("-", "_"))
    if bounds := re.fullmatch(r"(\d+)-(\d+)", value):
        return f"{keyword}=range({bounds[1]}, {int(bounds[2]) + 1})"
    is_literal = re.fullmatch(r"|-?[\d.]+(e[-+]?\d+)?|True|False|['\"(\[].*['\")\]]", value)
    return f"{keyword}={value}" if is_literal else f'{keyword}="{value}"'


class MixfitError(ValueError):
    """Invalid input or a failed operation. The message gives the location, cause and remedy.

    Attributes
    ----------
    parameter : str or None
        The keyword whose value is invalid, or that resolves the error, such as ``"column"``.
    line_numbers : tuple of int
        The lines of the input file that caused the error.
    """

    exit_code = 1

    def __init__(
        self, message: str, *, parameter: str | None = None, line_numbers: Iterable[int] = ()
    ) -> None:
        super().__init__(message)
        self.parameter = parameter
        self.line_numbers = tuple(map(int, line_numbers))

    @property
    def message(self) -> str:
        """The message with its option markup, for use inside another message."""
        return super().__str__()

    def with_message(self, message: str) -> Self:
        """Return a copy with the same type and attributes, and another `message`."""
        return type(self)(message, parameter=self.parameter, line_numbers=self.line_numbers)

    def with_prefix(self, prefix: str) -> Self:
        """Return a copy whose message starts with `prefix`, such as the name of a series."""
        return self.with_message(prefix + self.message)

    def __str__(self) -> str:
        return format_for_cli(self.message)


class OptionError(MixfitError):
    """An option, or a combination of options, is invalid whatever the data."""

    exit_code = 2


class StaleDataError(MixfitError):
    """The last row is older than `--max-age`."""

    exit_code = 3


class ModelLockedError(MixfitError):
    """Another process holds the lock on the model file."""

    exit_code = 75


class StatisticUnavailableError(Exception):
    """A statistic is undefined or unreliable for this fit. The message gives the reason."""


class WarningCode(StrEnum):
    """The `code` of a warning or a finding. Scripts depend on these values."""

    # Reading
    SKIPPED_ROWS = auto()
    AMBIGUOUS_NUMBERS = auto()
    FILE_ORDER = auto()
    DUPLICATE_ROWS = auto()
    REPEATED_DATES = auto()
    TICKER_CHANGES = auto()
    OTHER_TABLE = auto()

    # Data preparation
    ADJUSTED_CLOSE = auto()
    ADJUSTED_CLOSE_UNUSED = auto()
    LISTED_SPLIT = auto()
    CONTRACT_ROLLS = auto()
    FLAT_START = auto()
    HOLES = auto()
    MARKET_CLOSED = "market_shut"
    FREQUENCY_CHANGE = "pace_change"
    LIVE_ROW = auto()
    PARTIAL_BAR = auto()
    OUTLIERS_KEPT = auto()
    OUTLIERS_DROPPED = auto()

    # Data checks
    DATE_GAP = auto()
    STALE_PRICE = auto()
    ZERO_RETURNS = auto()
    BAD_PRINT = auto()
    SPLIT = auto()

    # Joins
    JOINED_ROWS = auto()
    IMPUTED_HISTORY = auto()
    LATE_SERIES = auto()
    CONSTANT_SERIES = auto()
    ASSUMED_TIME_ZONE = auto()

    # Books
    CURRENCY_RISK_OMITTED = auto()
    PRICE_MISMATCH = auto()

    # Fits
    LOCAL_OPTIMUM = auto()
    OUTLIER = auto()
    REPEATED_VALUE = auto()
    DEPENDENT_COLUMNS = auto()
    TIED_COLUMNS = auto()
    NOT_CONVERGED = auto()
    SD_AT_FLOOR = auto()
    DEGENERATE_COMPONENT = "sliver"
    DUPLICATE_COMPONENTS = auto()
    DF_AT_FLOOR = auto()
    FLEETING_STATES = auto()
    STATE_NEVER_LEFT = auto()
    K_AT_EDGE = auto()
    PERSISTENT_SERIES = auto()
    NEW_SOLUTION = auto()
    START_UNUSED = auto()
    ERRORS_WITHHELD = auto()
    BOOTSTRAP_WITHHELD = auto()

    # Option chains
    ASSUMED_TERMS = auto()
    OTHER_QUOTES = auto()
    SKIPPED_EXPIRIES = auto()
    CONVERTED_PRICES = auto()
    AMERICAN_EXERCISE = auto()
    PARITY_VIOLATED = auto()
    NARROW_STRIKES = auto()
    POOR_FIT = auto()

    # Saved models and forecasts
    OTHER_DATA = auto()
    SHORT_HISTORY = auto()
    FLAT_WINDOWS = auto()
    UNSTABLE_ES = auto()
    STALE_EXOG = auto()
    MISSING_EXOG = auto()


class ResultWarning(NamedTuple):
    """A warning attached to a result: a stable `code` for scripts, and a `message` to display."""

    code: str  # a WarningCode, unless it comes from a hand-written or newer document
    message: str


class SeriesFailure(NamedTuple):
    """The error of one series in a run of several."""

    name: str | None
    error: MixfitError


def call_capturing_error[**P, T](
    function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
) -> T | MixfitError:
    """Return the result of `function` or its MixfitError, so that other series can continue."""
    try:
        return function(*args, **kwargs)
    except MixfitError as error:
        return error
