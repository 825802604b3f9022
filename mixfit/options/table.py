"""Options that select and transform the values of a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from mixfit.errors import OptionError
from mixfit.options.parsers import (
    make_choice_parser,
    make_repeatable_parser,
    parse_conditions,
    parse_count,
    parse_date,
    parse_flag,
    parse_positive,
    parse_text,
)
from mixfit.options.record import OptionRecord, get_option_fields

TRANSFORM_NAMES = ("none", "log", "diff", "return", "log-return")
COLUMN_CONTENTS = ("prices", "returns", "percent", "log-returns", "pnl")
NO_DATE_COLUMN = "none"  # a value of --date-column
POLICIES = ("keep", "drop")
DECIMAL_MARKS = (".", ",")


@dataclass(frozen=True, kw_only=True)
class TableOptions(OptionRecord):
    """How to read one series. Each field has the same name in a document's `data`.

    None means "infer it". The reader returns the options with every inference filled in, and
    reading with those gives the same values again.
    """

    column: str | None = None  # one of `InputOptions.columns`
    adjust: bool | None = None  # use an adjusted close for changes; by default unless `column`
    holds: Annotated[str | None, make_choice_parser(COLUMN_CONTENTS)] = None
    transform: Annotated[str, make_choice_parser(TRANSFORM_NAMES)] = "none"
    date_column: Annotated[str | None, parse_text] = None
    date_format: Annotated[str | None, parse_text] = None
    delimiter: Annotated[str | None, parse_text] = None
    decimal: Annotated[str | None, make_choice_parser(DECIMAL_MARKS)] = None
    encoding: Annotated[str | None, parse_text] = None
    sheet: Annotated[str | None, parse_text] = None  # of a workbook: a name, or a number from 1
    where: Annotated[tuple[str, ...], parse_conditions] = ()
    since: Annotated[str | None, parse_date] = None
    until: Annotated[str | None, parse_date] = None
    last: Annotated[int | None, parse_count] = None
    resample: Annotated[str | None, parse_text] = None
    weights: Annotated[str | None, parse_text] = None
    half_life: Annotated[float | None, parse_positive] = None
    strict: Annotated[bool, parse_flag] = False
    # None leaves the treatment of suspected bad prints and splits to the analysis.
    outliers: Annotated[str | None, make_choice_parser(POLICIES)] = None
    gaps: Annotated[str, make_choice_parser(POLICIES)] = "drop"
    window: tuple[int, int] | None = None  # of a rolling fit: a slice of the selected values

    def get_inheritable(self) -> TableOptions:
        """Return the options that a model carries over to another table."""
        return TableOptions(
            column=self.column,
            adjust=self.adjust,
            holds=self.holds,
            transform=self.transform,
            resample=self.resample,
        )

    def with_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return a copy with `overrides` applied, and the fields that they invalidate reset."""
        if not overrides:
            return self
        resets: dict[str, Any] = {}
        if "column" in overrides:
            resets["adjust"] = None
        if overrides.get("holds") not in (None, "prices"):
            resets["transform"] = "none"  # a column of changes is used as it is
        if overrides.keys() & {"since", "until", "last", "resample"}:
            resets["window"] = None
        return replace(self, **{**resets, **overrides})


@dataclass(frozen=True, kw_only=True)
class InputOptions(OptionRecord):
    """Which series to take from the inputs, and whether to join them."""

    columns: Annotated[tuple[str, ...], make_repeatable_parser(parse_text), "column"] = ()
    by: Annotated[str | None, parse_text] = None
    all_columns: Annotated[bool, parse_flag] = False
    joint: Annotated[bool | None, parse_flag] = None
    # The fields of TableOptions that the user passed. They override those recorded in a model.
    overrides: frozendict[str, Any] = frozendict()

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any], **values: Any) -> Self:
        table_options = TableOptions.from_keywords(keywords)
        overrides = frozendict(
            (field.name, getattr(table_options, field.name))
            for field in get_option_fields(TableOptions)
            if keywords.get(field.keyword) is not None
        )
        return super().from_keywords(keywords, overrides=overrides, **values)

    def validate_combination(self) -> None:
        if self.all_columns and self.columns:
            raise OptionError("Pass `-c` or `--all-columns`, not both.", parameter="all_columns")
        has_no_dates = (self.overrides.get("date_column") or "").casefold() == NO_DATE_COLUMN
        if has_no_dates and "date_format" in self.overrides:
            message = "`--date-format` has no effect with `--date-column none`. Omit one."
            raise OptionError(message, parameter="date_format")

    @property
    def splits_table(self) -> bool:
        """Whether one table gives several series."""
        return self.by is not None or len(self.columns) > 1 or self.all_columns

    @property
    def selects_values(self) -> bool:
        """Whether the options select other values than those that a model records."""
        selectors = self.overrides.keys() - {"transform", "holds", "outliers"}
        return bool(selectors or self.columns or self.splits_table)
