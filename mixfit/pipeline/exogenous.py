"""Reads the tables of `--exog`, or those that an earlier forecast used, and gives them to jobs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mixfit.analysis.exogenous import attach_predictors
from mixfit.analysis.forecast import resolve_horizons
from mixfit.analysis.forecast_context import resolve_estimation_window
from mixfit.analysis.model import AnalysisInput
from mixfit.data.exogenous import ExogenousSeries, ExogenousSource, Timestamps
from mixfit.data.panel import get_members, prefix_warning
from mixfit.data.series import Predictors, RawSeries
from mixfit.errors import MixfitError, SeriesFailure, WarningCode
from mixfit.options.forecast import EstimationWindowOptions
from mixfit.options.parsers import to_tuple
from mixfit.options.run import STANDARD_STREAM
from mixfit.options.table import TableOptions
from mixfit.pipeline.memory import is_pandas_object
from mixfit.pipeline.request import Job, Request
from mixfit.readers.files.source import InputSource, open_source
from mixfit.readers.layout import names
from mixfit.readers.read import SeriesSplitOptions, read_frame, read_raw_series

MAX_PREDICTOR_COUNT = 20
_EVERY_COLUMN = SeriesSplitOptions(all_columns=True)
_EXPECTED_TABLE = "a column of dates and columns of numbers, with one row for each date"


def attach_to_jobs(
    jobs: Sequence[Job | SeriesFailure],
    request: Request,
    previous: AnalysisInput | None,
    record_file: Callable[[InputSource], None],
) -> list[Job | SeriesFailure]:
    """Give each of `jobs` the predictors of `request`, or else those of the result it continues.

    `previous` is the input if it is a result in memory. `record_file` receives each opened file.
    """
    loader = _PredictorLoader(record_file=record_file)
    requested = tuple(item for table in request.exog or () for item in loader.load_table(table))
    if len(requested) > MAX_PREDICTOR_COUNT:
        raise MixfitError(
            f"`--exog` gives {len(requested):,} columns, and the limit is {MAX_PREDICTOR_COUNT}. "
            "Keep only the predictors in the table.",
            parameter="exog",
        )
    inherits = request.exog is None and (
        request.command.forecasts or request.requirements.uses_bars
    )
    outcomes: list[Job | SeriesFailure] = []
    for job in jobs:
        if isinstance(job, SeriesFailure):
            outcomes.append(job)
            continue
        try:
            predictors = loader.load_inherited(job, previous) if inherits else requested
            outcomes.append(_attach_to_job(job, predictors, request))
        except MixfitError as error:
            outcomes.append(SeriesFailure(job.name, error))
    return outcomes


@dataclass(kw_only=True)
class _PredictorLoader:
    """Reads each file once, however many jobs use it."""

    record_file: Callable[[InputSource], None]
    predictors_by_path: dict[str, Predictors] = field(default_factory=dict)

    def load_table(self, table: Any) -> Predictors:
        """Return the predictors in `table`: a path, a Series or a DataFrame."""
        try:
            if is_pandas_object(table):
                return _read_pandas_object(table)
            if not isinstance(table, str | os.PathLike):
                raise MixfitError(
                    f"expected a path, or a dated Series or DataFrame, not {type(table).__name__}."
                )
            return self._load_file(os.fspath(table))
        except MixfitError as error:
            message = error.message
            if error.parameter == "all_columns":
                message = f"the table has no column of numbers: expected {_EXPECTED_TABLE}."
            elif error.parameter or "`--" in message:
                message += f" Table options do not apply here: expected {_EXPECTED_TABLE}."
            raise MixfitError(
                f"Invalid `--exog`: {message}", parameter="exog", line_numbers=error.line_numbers
            ) from error

    def load_inherited(self, job: Job, previous: AnalysisInput | None) -> Predictors:
        """Return the predictors of the result in memory, or those that the job's model records."""
        analysis_input = job.analysis_input
        if analysis_input.fitted_model or analysis_input.data is None:
            return ()
        if previous and previous.data and (kept := get_members(previous.data)[0].exogenous):
            return kept
        if (model := analysis_input.model) is None:
            return ()
        return tuple(self._load_recorded(source, model.label) for source in model.provenance.exog)

    def _load_recorded(self, source: ExogenousSource, model_label: str) -> ExogenousSeries:
        if source.path and Path(source.path).is_file():
            for predictor in self.load_table(source.path):
                if predictor.column == source.column:
                    return predictor
        raise MixfitError(
            f"{model_label} used the predictor {source.column!r} from "
            f"{source.path or 'a pipe or Python'}, which cannot be read again. Pass `--exog`.",
            parameter="exog",
        )

    def _load_file(self, path: str) -> Predictors:
        if path == STANDARD_STREAM:
            raise MixfitError("standard input is for the prices. Name a file.")
        if path not in self.predictors_by_path:
            with open_source(path) as source:
                self.record_file(source)
                source.check_not_empty()
                outcomes = read_raw_series(source, [TableOptions()], _EVERY_COLUMN)
            self.predictors_by_path[path] = _convert_columns(outcomes, Path(path).name)
        return self.predictors_by_path[path]


def _read_pandas_object(table: Any) -> Predictors:
    frame = (
        table if table.ndim > 1 else table.to_frame("exog" if table.name is None else table.name)
    )
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("bool").columns, float))
    return _convert_columns(read_frame(frame, [TableOptions()], _EVERY_COLUMN), "the exog data")


def _convert_columns(outcomes: Sequence[RawSeries | SeriesFailure], table_name: str) -> Predictors:
    """Return a predictor for each numeric column. Of a bar's columns, only the close is one."""
    columns = []
    for outcome in outcomes:
        if isinstance(outcome, SeriesFailure):
            raise outcome.error
        columns.append(outcome)
    if any(names.rank_close_name(raw.column.label) is not None for raw in columns):
        columns = [raw for raw in columns if not _is_bar_detail(raw.column.label)] or columns
    predictors = []
    for raw in columns:
        if raw.rows.dates is None:
            raise MixfitError(f"{raw.label} has no dates: expected {_EXPECTED_TABLE}.")
        if (repeated_rows := np.flatnonzero(raw.rows.dates[1:] == raw.rows.dates[:-1])).size:
            lines = raw.rows.lines[repeated_rows[0] : repeated_rows[0] + 2]
            raise MixfitError(
                f"{raw.label}, {raw.format_lines(lines)}: the date is repeated; expected "
                f"{_EXPECTED_TABLE}.",
                line_numbers=lines,
            )
        label = f"{raw.column.label} of {table_name}"
        # Rows without a value are reported where they matter, as missing.
        warnings = (item for item in raw.warnings if item.code != WarningCode.SKIPPED_ROWS)
        predictors.append(
            ExogenousSeries(
                label=label,
                path=raw.path,
                column=raw.column.label,
                timestamps=Timestamps(dates=raw.rows.dates, utc_offsets=raw.rows.utc_offsets),
                values=raw.rows.prices,
                warnings=tuple(prefix_warning(label, warning) for warning in warnings),
            )
        )
    return tuple(predictors)


def _is_bar_detail(label: str) -> bool:
    return any(names.find_instruments_for_role((label,), role) for role in names.ROLES)


def _attach_to_job(job: Job, predictors: Predictors, request: Request) -> Job:
    analysis_input = job.analysis_input
    forecasts_future = request.requirements.value_count is not None
    if predictors and analysis_input.fitted_model and forecasts_future:
        raise MixfitError(
            "`--exog` is for the default forecaster, and a given model is used as it is. "
            "Pass the table itself.",
            parameter="exog",
        )
    if analysis_input.data is None:
        return job
    window = None
    row_count = 0
    if predictors and forecasts_future:
        keywords = dict(request.options.iter_keywords())
        estimation = EstimationWindowOptions.from_keywords(keywords)
        window, _ = resolve_estimation_window(estimation, analysis_input)
        requested = to_tuple(keywords.get("horizon") or 1)
        horizons = resolve_horizons(analysis_input, requested, allow_fraction=True)
        row_count = max(horizon.row_count for horizon in horizons)
    data = attach_predictors(analysis_input.data, predictors, window, row_count)
    return job._replace(analysis_input=analysis_input._replace(data=data))
