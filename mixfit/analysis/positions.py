"""A book as it was understood, and other numbers keyed by series name."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import NamedTuple, override

import numpy as np

from mixfit.analysis.model import SavedModel
from mixfit.arrays import FloatArray
from mixfit.data.currencies import CurrencyConversion
from mixfit.data.positions import SeriesMatcher
from mixfit.errors import MixfitError
from mixfit.limits import MAX_ABSOLUTE_VALUE

MAX_AMOUNT = MAX_ABSOLUTE_VALUE**0.25
MAX_LISTED_NAMES = 12
MIN_SUGGESTION_SIMILARITY = 0.6
WEIGHT_SUM_TOLERANCE = 1e-3


class BookPosition(NamedTuple):
    """The net holding in one series. Foreign cash is a holding in its currency's series."""

    series: str
    amount: float  # signed, in the base currency
    quantity: float | None = None  # signed
    price: float | None = None  # of one unit of `quantity`, in the base currency
    currency: str | None = None  # that the series is quoted in


class ExclusionReason(StrEnum):
    """Why a row of a position file is not part of the risk."""

    UNPRICED = auto()
    CASH = auto()
    PENDING = auto()
    TOTAL = auto()
    EMPTY = auto()


class ExcludedPosition(NamedTuple):
    name: str
    amount: float | None  # in the base currency; None if unknown
    reason: ExclusionReason


@dataclass(frozen=True, kw_only=True, eq=False)
class ResolvedBook(Mapping[str, float]):
    """Positions matched to series and valued. As a mapping, the amount in each series."""

    positions: tuple[BookPosition, ...]
    excluded: tuple[ExcludedPosition, ...] = ()
    base_currency: str | None = None
    conversion: CurrencyConversion | None = None
    is_weights: bool = False  # the amounts are fractions of the capital
    description: str = ""  # how a position file was read; empty for any other source

    @classmethod
    def from_amounts(cls, amounts: Mapping[str, float]) -> ResolvedBook:
        """Return a book of `amounts` by series name, or `amounts` itself if it is a book."""
        if isinstance(amounts, ResolvedBook):
            return amounts
        return cls(positions=tuple(BookPosition(*item) for item in amounts.items()))

    @cached_property
    def _amounts(self) -> dict[str, float]:
        return {position.series: position.amount for position in self.positions}

    @override
    def __getitem__(self, series: str) -> float:
        return self._amounts[series]

    @override
    def __iter__(self) -> Iterator[str]:
        return iter(self._amounts)

    @override
    def __len__(self) -> int:
        return len(self.positions)

    def get_amounts(self, names: Sequence[str]) -> FloatArray:
        """Return the amount in each series of `names`, which is zero where there is none."""
        return np.array([self._amounts.get(name, 0.0) for name in names])

    @property
    def unpriced(self) -> list[ExcludedPosition]:
        return [item for item in self.excluded if item.reason == ExclusionReason.UNPRICED]

    @property
    def unpriced_share(self) -> float:
        """The unpriced positions of known amount, as a fraction of the gross value with cash."""
        unpriced = sum(abs(item.amount or 0) for item in self.unpriced)
        cash = sum(
            abs(item.amount or 0) for item in self.excluded if item.reason == ExclusionReason.CASH
        )
        priced = sum(abs(position.amount) for position in self.positions)
        return unpriced / (priced + cash + unpriced) if unpriced else 0.0


def resolve_series_names(
    numbers: Mapping[str, float], names: Sequence[str], option: str
) -> dict[str, float]:
    """Return `numbers` keyed by the matching series in `names`. Errors mention `option`."""
    matcher = SeriesMatcher(names)
    totals: dict[str, float] = {}
    for key, number in numbers.items():
        name = matcher.find_series(key)
        if name is None:
            message = describe_unknown_name(key, names, option)
            raise MixfitError(message, parameter=_get_keyword(option))
        check_amount(number, key, option)
        totals[name] = totals.get(name, 0.0) + number
    return totals


def check_amount(number: float, name: str, option: str) -> None:
    """Raise if `number`, which `option` gives for `name`, is not finite or would overflow."""
    if not abs(number) <= MAX_AMOUNT:
        raise MixfitError(
            f"`{option}` has no readable number for {name!r}: got {number:g}, expected a "
            f"magnitude of at most {MAX_AMOUNT:g}.",
            parameter=_get_keyword(option),
        )


def align_with_series(
    numbers: Mapping[str, float], names: Sequence[str], option: str
) -> FloatArray:
    """Return `numbers` in the order of `names`, with zero for each series that is absent."""
    numbers_by_name = resolve_series_names(numbers, names, option)
    return np.array([numbers_by_name.get(name, 0.0) for name in names])


def resolve_book_amounts(
    book: Mapping[str, float] | None,
    model: SavedModel | None,
    names: Sequence[str],
    position: float | None,
) -> FloatArray | None:
    """Return the amounts of `book`, or else of the book saved in `model`, ordered as `names`.

    If `position` is given, the book must hold weights, which are multiplied by it.
    """
    if isinstance(book, ResolvedBook):
        return book.get_amounts(names)
    if not book and model and model.metadata.book:
        book = dict(model.metadata.book)
    amounts = None if book is None else align_with_series(book, names, "--book")
    if amounts is not None and not amounts.any():
        raise MixfitError(
            "`--book` holds nothing: expected a non-zero amount, as in A=5000,B=-2000.",
            parameter="book",
        )
    if position is None:
        return amounts
    if amounts is None or abs(amounts.sum() - 1) > WEIGHT_SUM_TOLERANCE:
        raise MixfitError(
            f"`--position {position:g}` is for one series, or for weights that add up to 1. Give "
            "each series its own amount with `--book`.",
            parameter="position",
        )
    return amounts * position


def _get_keyword(option: str) -> str:
    return option.removeprefix("--").replace("-", "_")


def describe_unknown_name(key: str, names: Sequence[str], option: str) -> str:
    """Return the error message for a `key` of `option` that matches none of `names`."""
    message = f"`{option}` names {key!r}, and there is no such series."
    folded_names = [name.casefold() for name in names]
    if close_matches := difflib.get_close_matches(
        key.casefold(), folded_names, n=1, cutoff=MIN_SUGGESTION_SIMILARITY
    ):
        message += f" Did you mean {names[folded_names.index(close_matches[0])]!r}?"
    listed_names = list(names[:MAX_LISTED_NAMES])
    if len(names) > MAX_LISTED_NAMES:
        listed_names.append("...")
    return f"{message} There are: {', '.join(listed_names)}."
