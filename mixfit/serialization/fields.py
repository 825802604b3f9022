"""Validated access to the fields of a document. An error names the path of its field."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NoReturn

import numpy as np

from mixfit.arrays import FloatArray
from mixfit.data.calendar import format_iso_date
from mixfit.errors import MixfitError
from mixfit.limits import MAX_ABSOLUTE_VALUE

MIN_POSITIVE_VALUE = MAX_ABSOLUTE_VALUE**-1.5  # its square does not underflow
MAX_EXACT_INTEGER = 2**53
# No path can contain these. The surrogates that are allowed stand for bytes that are not UTF-8.
_INVALID_CHARACTERS = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")


def is_number(value: Any) -> bool:
    """Return whether the JSON `value` is a number. `isinstance` would accept a boolean."""
    return type(value) in (int, float)


@dataclass(frozen=True)
class DocumentField:
    """A JSON value with its location. It is false if the value is null or absent."""

    value: Any
    path: str  # such as "components[0].sd"
    label: str  # of the document

    def __getitem__(self, key: str) -> DocumentField:
        """Return the member `key`, whose value is None if it or this object is absent."""
        if self.value is not None and not isinstance(self.value, dict):
            self.raise_invalid("an object")
        member = (self.value or {}).get(key)
        return DocumentField(member, f"{self.path}.{key}".lstrip("."), self.label)

    def __bool__(self) -> bool:
        return self.value is not None

    def raise_invalid(self, expected: str) -> NoReturn:
        received = "missing" if self.value is None else json.dumps(self.value)[:60]
        raise MixfitError(
            f"{self.label}: {self.path or 'the document'} must be {expected}, but is {received}. "
            "Correct the field, or fit again."
        )

    def get_validated(self, expected: str, is_valid: Callable[[Any], bool]) -> Any:
        if not is_valid(self.value):
            self.raise_invalid(expected)
        return self.value

    def get_optional[T](self, getter: Callable[[DocumentField], T]) -> T | None:
        return getter(self) if self else None

    def get_items(self, length: int | None = None) -> list[DocumentField]:
        if not isinstance(self.value, list) or length not in (None, len(self.value)):
            self.raise_invalid("a list" if length is None else f"a list of {length}")
        return [
            DocumentField(item, f"{self.path}[{index}]", self.label)
            for index, item in enumerate(self.value)
        ]

    def get_optional_items(self) -> list[DocumentField]:
        return self.get_items() if self else []

    def get_text(self) -> str:
        if not isinstance(self.value, str) or _INVALID_CHARACTERS.search(self.value):
            self.raise_invalid("text")
        return self.value

    def get_choice(self, choices: tuple[str, ...]) -> str:
        return str(self.get_validated(f"one of {', '.join(choices)}", choices.__contains__))

    def get_flag(self) -> bool:
        if not isinstance(self.value, bool):
            self.raise_invalid("true or false")
        return self.value

    def get_count(self) -> int:
        if type(self.value) is not int or not 0 <= self.value < MAX_EXACT_INTEGER:
            self.raise_invalid("a whole number")
        return self.value

    def get_number(
        self,
        expected: str = "a finite number",
        minimum: float = -MAX_ABSOLUTE_VALUE,
        maximum: float = MAX_ABSOLUTE_VALUE,
    ) -> float:
        if not (is_number(self.value) and minimum <= self.value <= maximum):
            self.raise_invalid(expected)
        return float(self.value)

    def get_positive(self) -> float:
        return self.get_number("a finite number above zero", MIN_POSITIVE_VALUE)

    def get_probability(self) -> float:
        return self.get_number("from 0 to 1", 0, 1)

    def get_array(self, *shape: int | None) -> FloatArray:
        """Return nested lists of numbers with `shape`, in which None stands for any length."""
        length, *item_shape = shape
        items = self.get_items(length)
        if item_shape:
            return np.array([item.get_array(*item_shape) for item in items])
        return np.array([item.get_number() for item in items])

    def get_date(self) -> str:
        try:
            timestamp = datetime.fromisoformat(self.value)
        except TypeError, ValueError:
            timestamp = None
        if timestamp is None or timestamp.tzinfo is not None:
            self.raise_invalid("an ISO 8601 date")
        return format_iso_date(np.datetime64(timestamp))

    def check_finite(self) -> None:
        """Raise if the value cannot be written out again, because JSON has no NaN or Infinity."""
        try:
            json.dumps(self.value, allow_nan=False)
        except RecursionError:
            DocumentField("nested too deeply", self.path, self.label).raise_invalid("a model")
        except ValueError:
            if isinstance(self.value, float):
                self.raise_invalid("a finite number")
            is_list = isinstance(self.value, list)
            for member in self.get_items() if is_list else [self[key] for key in self.value]:
                member.check_finite()
