"""The base class of the option records.

A field is declared as `Annotated[TYPE, parser]`, or as `Annotated[TYPE, parser, "keyword"]` if its
public keyword differs from its name. A field that is itself a record is built from the same
keywords.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cache
from typing import Any, NamedTuple, Self, cast

from mixfit.errors import OptionError, get_option_name
from mixfit.options.parsers import Parser

MAX_DISPLAYED_LENGTH = 60  # characters of an invalid value in a message


class OptionField(NamedTuple):
    name: str
    keyword: str
    parser: Parser[Any]
    default: Any


@dataclass(frozen=True, kw_only=True)
class OptionRecord:
    """Options that are parsed and validated on construction."""

    def __post_init__(self) -> None:
        for field in get_option_fields(type(self)):
            value = getattr(self, field.name)
            if value is not field.default:
                parsed = parse_option(field.keyword, value, field.parser)
                object.__setattr__(self, field.name, parsed)
        self.validate_combination()

    def validate_combination(self) -> None:
        """Raise OptionError if the fields are valid one by one but not in combination."""

    def replace_fields(self, **values: Any) -> Self:
        """Return a copy with `values`, which must be parsed and valid already.

        Unlike `dataclasses.replace`, this is fast enough to call for each of many series.
        """
        record = object.__new__(type(self))
        vars(record).update(vars(self), **values)
        return record

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any], **values: Any) -> Self:
        """Build the record from the `keywords` that belong to it. None selects the default."""
        for field in get_option_fields(cls):
            if keywords.get(field.keyword) is not None:
                values[field.name] = keywords[field.keyword]
            elif field.default is MISSING:
                option = get_option_name(field.keyword)
                raise OptionError(f"`{option}` is required.", parameter=field.keyword)
        for name, record_type in _get_nested_records(cls):
            values[name] = record_type.from_keywords(keywords)
        return cls(**values)

    @classmethod
    def get_keywords(cls) -> set[str]:
        """Return the public keywords of the record, including those of nested records."""
        keywords = {field.keyword for field in get_option_fields(cls)}
        return keywords.union(*(nested.get_keywords() for _, nested in _get_nested_records(cls)))

    def iter_keywords(self) -> Iterator[tuple[str, Any]]:
        """Yield each public keyword with its value, including those of nested records."""
        for field in get_option_fields(type(self)):
            yield field.keyword, getattr(self, field.name)
        for name, _ in _get_nested_records(type(self)):
            yield from getattr(self, name).iter_keywords()


def parse_option[T](keyword: str, value: Any, parser: Parser[T]) -> T:
    """Return `parser(value)`, or raise an OptionError that names `keyword` and `value`."""
    try:
        return parser(value)
    except ValueError as error:
        raise make_invalid_value_error(keyword, value, str(error)) from None


def make_invalid_value_error(keyword: str, value: Any, expectation: str) -> OptionError:
    if isinstance(value, tuple) and all(isinstance(item, str) for item in value):
        value = ",".join(value)  # a repeatable command-line option
    text = " ".join(str(value).replace("`", "'").split())[:MAX_DISPLAYED_LENGTH] or "''"
    message = f"Invalid `{get_option_name(keyword)} {text}`: {expectation}"
    return OptionError(message, parameter=keyword)


def _cache_by_type[T](
    function: Callable[[type[OptionRecord]], T],
) -> Callable[[type[OptionRecord]], T]:
    """`functools.cache` with a signature: mypy takes a dataclass type for unhashable."""
    return cast("Callable[[type[OptionRecord]], T]", cache(function))


@_cache_by_type
def get_option_fields(record_type: type[OptionRecord]) -> tuple[OptionField, ...]:
    """Return the fields of `record_type` that have a public keyword."""
    option_fields = []
    for field in fields(record_type):
        if metadata := getattr(field.type, "__metadata__", None):
            parser, *aliases = metadata
            keyword = next(iter(aliases), field.name)
            option_fields.append(
                OptionField(name=field.name, keyword=keyword, parser=parser, default=field.default)
            )
    return tuple(option_fields)


@_cache_by_type
def _get_nested_records(
    record_type: type[OptionRecord],
) -> tuple[tuple[str, type[OptionRecord]], ...]:
    return tuple(
        (field.name, field.type)
        for field in fields(record_type)
        if isinstance(field.type, type) and issubclass(field.type, OptionRecord)
    )
