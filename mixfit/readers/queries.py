"""Resolve table options to columns, and plan the passes over a table."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from mixfit.data.date_range import parse_date_range
from mixfit.errors import MixfitError, SeriesFailure
from mixfit.options.table import NO_DATE_COLUMN, TableOptions
from mixfit.readers.layout import names
from mixfit.readers.layout.column_contents import detect_percent_signs
from mixfit.readers.layout.columns import ColumnSelector
from mixfit.readers.layout.head import InputColumn
from mixfit.readers.locator import SourceLocator
from mixfit.readers.rows.assemble import SeriesQuery
from mixfit.readers.rows.block import ReadPlan
from mixfit.readers.rows.selection import LabelCondition, LabelIndex, split_condition


def expand_all_columns(
    options: TableOptions,
    selector: ColumnSelector,
    group_column: InputColumn | None,
    locator: SourceLocator,
    *,
    detect_single_bar: bool,
) -> list[TableOptions]:
    """Return `options` for each numeric column or, in a table of several bars, for each close.

    If `detect_single_bar`, the bar of a single instrument also yields only its close.
    """
    keys = [options.weights, options.date_column]
    keys += [key for key, _ in map(split_condition, options.where)]
    reserved_columns = {
        selector.find_column(key, "column") for key in keys if key and key != NO_DATE_COLUMN
    }
    closes = selector.find_close_columns()
    has_bars = len(closes) >= (1 if detect_single_bar else 2) and any(
        selector.find_related_column(closes[0], field) for field in names.ROLES
    )
    columns = [
        column
        for column in (closes if has_bars else selector.find_numeric_columns())
        if column not in reserved_columns and column is not group_column
    ]
    if not columns:
        raise locator.make_error(
            "`--all-columns` finds no column of numbers.", parameter="all_columns"
        )
    return [replace(options, column=column.key, adjust=has_bars) for column in columns]


def resolve_query(
    options: TableOptions,
    selector: ColumnSelector,
    extra_fields: Collection[str],
    *,
    is_named: bool,
) -> SeriesQuery | SeriesFailure:
    """Find the columns that `options` name, and record their keys in the query's options.

    If `is_named`, the series is one of several columns, and takes its column's label as its name.
    """
    date_range = parse_date_range(options.since, options.until)
    conditions = tuple(
        LabelCondition(column=selector.find_column(key, "where"), text=text)
        for key, text in map(split_condition, options.where)
    )
    weights = None
    try:
        values = selector.find_value_column(options.column)
        if options.weights is not None:
            weights = selector.find_column(options.weights, "weights")
    except MixfitError as error:
        return SeriesFailure(name=options.column if is_named else None, error=error)
    name = values.label if is_named else None
    dates = selector.find_date_column(options.date_column, values)
    try:
        holds = _resolve_percent_returns(options.holds, values)
    except MixfitError as error:
        return SeriesFailure(name=name, error=error)
    adjust = _should_adjust(options, values)
    extra_columns = {}
    for field in names.ROLES:
        is_needed = field in extra_fields and (adjust or field != "adjusted")
        if is_needed and (column := selector.find_related_column(values, field)):
            extra_columns[field] = column
    return SeriesQuery(
        options=replace(
            options,
            column=values.key,
            adjust=adjust,
            holds=holds,
            weights=weights.key if weights else None,
            date_column=dates.key if dates else options.date_column,
        ),
        name=name,
        values=values,
        weights=weights,
        extra_columns=extra_columns,
        dates=dates,
        contracts=selector.find_contract_column(values),
        conditions=conditions,
        date_range=date_range,
        is_newest_first=options.date_column is None and selector.is_newest_first(),
    )


def build_read_plans(
    queries: Sequence[SeriesQuery],
    selector: ColumnSelector,
    group_column: InputColumn | None,
    locator: SourceLocator,
) -> list[ReadPlan]:
    """Return one plan for each date column of `queries`. Only side-by-side tables have several."""
    return [
        _build_read_plan(
            [query for query in queries if query.dates is dates], selector, group_column, locator
        )
        for dates in _drop_duplicates(query.dates for query in queries)
    ]


def expand_groups(
    queries: Sequence[SeriesQuery | SeriesFailure],
    group_column: InputColumn,
    label_index: LabelIndex,
    locator: SourceLocator,
) -> list[SeriesQuery | SeriesFailure]:
    """Return `queries` for each label of `group_column`, in order of first appearance."""
    condition_sets = _drop_duplicates(q.conditions for q in queries if isinstance(q, SeriesQuery))
    labels = _drop_duplicates(
        label
        for conditions in condition_sets
        for label in label_index.list_labels(group_column, conditions)
    )
    if not labels:
        raise locator.make_error(
            f"no rows are left to group by {group_column.label!r}. Check `--where`.",
            parameter="where",
        )
    key = str(group_column.index + 1) if "=" in group_column.key else group_column.key

    def restrict_query(
        query: SeriesQuery | SeriesFailure, label: str
    ) -> SeriesQuery | SeriesFailure:
        if isinstance(query, SeriesFailure):
            return query._replace(name=label)
        return query._replace(
            options=query.options.replace_fields(where=(*query.options.where, f"{key}={label}")),
            name=label,
            conditions=(*query.conditions, LabelCondition(column=group_column, text=label)),
        )

    return [restrict_query(query, label) for label in labels for query in queries]


def _should_adjust(options: TableOptions, values: InputColumn) -> bool:
    """Return whether changes may come from an adjusted close instead of from `values`."""
    if options.adjust is not None:
        return options.adjust
    if options.column is None:
        return True
    # A ticker names an instrument, which leaves the choice of its column open.
    headings = map(names.normalize_name, values.headings)
    is_heading = names.normalize_name(options.column) in headings
    return is_heading and names.rank_close_name(options.column) is None


def _resolve_percent_returns(holds: str | None, values: InputColumn) -> str | None:
    """Return "percent" if `holds` declares returns and `values` has percent signs, else `holds`."""
    if holds not in ("returns", "log-returns"):
        return holds
    percent_signs = detect_percent_signs(values)
    if True not in percent_signs:
        return holds
    if holds == "log-returns" or False in percent_signs:
        raise MixfitError(
            f"{values.label!r} has cells in percent. If all are, pass `--holds percent`.",
            parameter="holds",
        )
    return "percent"


def _build_read_plan(
    queries: Sequence[SeriesQuery],
    selector: ColumnSelector,
    group_column: InputColumn | None,
    locator: SourceLocator,
) -> ReadPlan:
    """Return the plan for `queries`, which share their date column."""
    dates = queries[0].dates
    numbers = _drop_duplicates(column for query in queries for column in query.required_numbers)
    times = None if dates is None else selector.find_time_column(dates)
    if times in numbers:
        times = None
    selectors = [condition.column for query in queries for condition in query.conditions]
    if group_column:
        selectors.append(group_column)
    extras = _drop_duplicates(
        column for query in queries for column in query.extra_columns.values()
    )
    parsed_columns = {*numbers, *extras, dates, times}
    conflicts = [column for column in selectors if column in parsed_columns]
    if dates is not None and dates in numbers:
        conflicts.append(dates)
    if conflicts:
        raise locator.make_error(
            f"column {conflicts[0].label!r} cannot serve as two of the values, the dates and the "
            "labels for `--where` or `--by`. To choose by date, use `--since` and `--until`."
        )
    tickers = [column for column in selector.find_ticker_columns() if column not in parsed_columns]
    contracts = _drop_duplicates(query.contracts for query in queries if query.contracts)
    return ReadPlan(
        required_numbers=numbers,
        optional_numbers=[column for column in extras if column not in numbers],
        dates=dates,
        times=times,
        tickers=_drop_duplicates([*tickers, *selectors]),
        selectors=_drop_duplicates(selectors),
        contracts=[column for column in contracts if column not in parsed_columns],
    )


def _drop_duplicates[T](items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))
