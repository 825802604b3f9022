"""Read one series or many from a file or a DataFrame."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

lazy import pandas as pd

from mixfit.data.series import RawSeries
from mixfit.data.transforms import resolve_transform
from mixfit.errors import MixfitError, SeriesFailure
from mixfit.options.table import TableOptions
from mixfit.readers import queries
from mixfit.readers.files.containers import DEFAULT_ENCODING, get_sheet_name, open_table
from mixfit.readers.files.source import InputSource
from mixfit.readers.files.text import TextTable
from mixfit.readers.files.typed_table import TypedTable
from mixfit.readers.layout.columns import ColumnSelector
from mixfit.readers.layout.head import detect_layout
from mixfit.readers.locator import SourceLocator
from mixfit.readers.rows.assemble import SeriesQuery, assemble_series
from mixfit.readers.rows.scan import scan_table
from mixfit.readers.rows.selection import LabelIndex
lazy from mixfit.readers.files.frames import DataFrameTable

# Optional fields of a series' rows.
HIGH_LOW_VOLUME_FIELDS = ("opens", "highs", "lows", "volumes")
CORPORATE_ACTION_FIELDS = ("adjusted", "splits", "payouts")

# The first row of a DataFrame is row 0, and is on the line below its header.
_FRAME_LOCATOR = SourceLocator(name="the data", line_word="row", line_offset=-2)


class SeriesSplitOptions(NamedTuple):
    """How one table yields several series for each request."""

    by: str | None = None  # one series for each label in this column
    all_columns: bool = False  # one series for each numeric column
    detect_single_bar: bool = (
        False  # with `all_columns`, the bar of one instrument yields its close
    )


_NO_SPLIT = SeriesSplitOptions()


def read_raw_series(
    source: InputSource,
    requests: Sequence[TableOptions],
    split: SeriesSplitOptions = _NO_SPLIT,
    extras: Collection[str] = (),
) -> list[RawSeries | SeriesFailure]:
    """Read series from a file, in one pass.

    Parameters
    ----------
    source : InputSource
        Delimited text, which may be compressed, a workbook or a Parquet file.
    requests : sequence of TableOptions
        One for each series. All use the sheet, encoding, delimiter and formats of the first.
    split : SeriesSplitOptions
        Expands the requests over groups or columns.
    extras : collection of str
        Fields from HIGH_LOW_VOLUME_FIELDS and CORPORATE_ACTION_FIELDS to fill even if the
        requests do not need them.

    Returns
    -------
    list of RawSeries or SeriesFailure
        One for each request; with `split.by`, for each group and then each request.

    Raises
    ------
    MixfitError
        If the whole file is invalid. An error in one series is returned as its SeriesFailure.
    """
    with open_table(source, requests[0]) as table:
        results = _read_table_series(table, SourceLocator(source.label), requests, split, extras)
    return [
        replace(result, path=source.path) if isinstance(result, RawSeries) else result
        for result in results
    ]


def read_frame(
    frame: pd.DataFrame,
    requests: Sequence[TableOptions],
    split: SeriesSplitOptions = _NO_SPLIT,
    extras: Collection[str] = (),
) -> list[RawSeries | SeriesFailure]:
    """Read series from `frame`, with the other parameters as for a file.

    Messages and line numbers give row positions from 0. A request without a column takes the
    only column of `frame`, if it has just one.
    """
    table = DataFrameTable(frame)
    if frame.shape[1] == 1:
        key = str(len(table.headings))
        requests = [replace(request, column=request.column or key) for request in requests]
        split = split._replace(all_columns=False)
    return _read_table_series(table, _FRAME_LOCATOR, requests, split, extras)


def _read_table_series(
    table: TextTable | TypedTable,
    locator: SourceLocator,
    requests: Sequence[TableOptions],
    split: SeriesSplitOptions,
    extra_fields: Collection[str],
) -> list[RawSeries | SeriesFailure]:
    file_options = requests[0]
    layout = detect_layout(table, file_options, locator)
    selector = ColumnSelector(layout.columns, locator)
    group_column = None if split.by is None else selector.find_column(split.by, "by")
    if split.all_columns:
        requests = queries.expand_all_columns(
            file_options, selector, group_column, locator, detect_single_bar=split.detect_single_bar
        )
    is_named = len({request.column for request in requests}) > 1
    series_queries = []
    for request in requests:
        options = replace(
            request,
            encoding=file_options.encoding or DEFAULT_ENCODING,
            delimiter=layout.delimiter,
            sheet=get_sheet_name(table),
        )
        fields = (
            (*extra_fields, *CORPORATE_ACTION_FIELDS)
            if resolve_transform(options).lag
            else extra_fields
        )
        series_queries.append(queries.resolve_query(options, selector, fields, is_named=is_named))
    valid_queries = [query for query in series_queries if isinstance(query, SeriesQuery)]
    scans = {
        plan.dates: scan_table(table, layout, plan, file_options, locator)
        for plan in queries.build_read_plans(valid_queries, selector, group_column, locator)
    }
    label_indexes = {dates: LabelIndex(scan.table, locator) for dates, scan in scans.items()}
    if group_column is not None and valid_queries:
        label_index = label_indexes[valid_queries[0].dates]
        series_queries = queries.expand_groups(series_queries, group_column, label_index, locator)

    def run_query(query: SeriesQuery | SeriesFailure) -> RawSeries | SeriesFailure:
        if isinstance(query, SeriesFailure):
            return query
        try:
            return assemble_series(query, scans[query.dates], label_indexes[query.dates])
        except MixfitError as error:
            return SeriesFailure(name=query.name, error=error)

    return [*map(run_query, series_queries)]
