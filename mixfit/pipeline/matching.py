"""Pair series with models. Explicit options override recorded ones, which override defaults."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mixfit.analysis.model import SavedModel
from mixfit.data.panel import OptionalConversion
from mixfit.data.series import Provenance, RawSeries
from mixfit.errors import MixfitError, SeriesFailure
from mixfit.options.table import TableOptions
from mixfit.pipeline.request import Request
from mixfit.pipeline.tables import FileTable, InputTable, ReadOutcome
from mixfit.readers.files.source import join_series_names, open_source
lazy from mixfit.data.currencies import CurrencyConversion, RateLeg
lazy from mixfit.serialization.positions_decoding import decode_exchange_rates


class Match(NamedTuple):
    """Raw series, with the model that applies to them."""

    name: str | None
    raw_series: tuple[RawSeries, ...]  # several for a joint model; none if its table is unavailable
    model: SavedModel | None = None
    is_table_explicit: bool = False  # the user named the table, rather than the model
    conversion: OptionalConversion = None
    other_series: tuple[RawSeries, ...] = ()  # inputs that a book does not hold


type MatchOutcome = Match | SeriesFailure


def match_table(
    table: InputTable,
    table_name: str | None,
    initial_models: Sequence[SavedModel],
    stored_models: Sequence[SavedModel],
    request: Request,
) -> list[MatchOutcome]:
    """Read the series of `table`, inheriting the column and transform of `initial_models`."""
    provenances = [item for model in initial_models for item in _get_series_provenances(model)]
    inputs = request.inputs
    is_selected = inputs.splits_table or inputs.columns or table_name or not table.inherits_column
    if len(provenances) > 1 and not is_selected:
        # Each model selects its own series.
        inherited = [
            replace(item.settings.get_inheritable(), where=item.settings.where)
            for item in provenances
        ]
        selections = [build_selections(options, request)[0] for options in inherited]
        outcomes = table.read_series(selections, request)
        names = [item.name for item in provenances]
    else:
        options = _get_inherited_options(table, table_name, initial_models, request)
        outcomes = _read_with_fallback(table, table_name, options, stored_models, request)
        names = [join_series_names(table_name, outcome.name) for outcome in outcomes]
    return [
        attach_initial_model(_build_match(outcome, name, None), initial_models)
        for outcome, name in zip(outcomes, names, strict=True)
    ]


def _get_inherited_options(
    table: InputTable,
    table_name: str | None,
    initial_models: Sequence[SavedModel],
    request: Request,
) -> TableOptions:
    provenances = [item for model in initial_models for item in _get_series_provenances(model)]
    if not provenances:
        return TableOptions(transform=request.requirements.default_transform)
    provenance = next((item for item in provenances if item.name == table_name), provenances[0])
    options = provenance.settings.get_inheritable()
    return options if table.inherits_column else replace(options, column=None, adjust=None)


def _read_with_fallback(
    table: InputTable,
    table_name: str | None,
    options: TableOptions,
    stored_models: Sequence[SavedModel],
    request: Request,
) -> list[ReadOutcome]:
    """Read the requested columns. If none was requested and that fails, try the next best guess."""
    outcomes = table.read_series(build_selections(options, request), request)
    inputs = request.inputs
    if inputs.columns or inputs.all_columns or isinstance(outcomes[0], RawSeries):
        return outcomes
    if options.column and not request.command.requires_model:
        # A starting point may come from a table whose columns have other names.
        options = replace(options, column=None, adjust=None)
        return table.read_series(build_selections(options, request), request)
    stored = [
        model.provenance.settings for model in stored_models if model.provenance.path == table.path
    ]
    if stored:
        options = replace(options, column=stored[0].column, adjust=stored[0].adjust)
        retried = table.read_series(build_selections(options, request), request)
        return retried if isinstance(retried[0], RawSeries) else outcomes
    if request.book is not None and not inputs.splits_table:
        # The book selects among the columns of a wide table.
        request = replace(request, inputs=replace(inputs, all_columns=True))
        retried = table.read_series(build_selections(options, request), request)
        return retried if any(isinstance(outcome, RawSeries) for outcome in retried) else outcomes
    return outcomes


def match_models(
    models: Sequence[SavedModel], file_name: str | None, request: Request
) -> list[MatchOutcome]:
    """Read the series that each of `models` records. Each table is read once."""
    if not request.command.reads_data or is_rolling_plot(models, request):
        return [Match(_get_model_name(model, file_name), (), model) for model in models]
    models = _keep_longest_horizons(models)
    if request.inputs.splits_table and any(model.series_names for model in models):
        raise MixfitError(
            "A joint model names its own series. Omit `-c`, `--by` and `--all-columns`."
        )
    provenances = [
        item for model in models for item in model.provenance.members or [model.provenance]
    ]
    recorded = iter(_read_recorded_series(provenances, request))
    matches: list[MatchOutcome] = []
    for model in models:
        name = _get_model_name(model, file_name)
        member_outcomes = [next(recorded) for _ in model.provenance.members or [model.provenance]]
        if not all(member_outcomes):
            matches.append(Match(name, (), model))
        elif model.provenance.members:
            first_outcomes = [outcomes[0] for outcomes in member_outcomes]
            joint_match = _build_joint_match(first_outcomes, name, model)
            matches.append(_attach_recorded_conversion(joint_match, model, request))
        else:
            for outcome in member_outcomes[0]:
                if not _is_another_series(outcome, model):
                    suffix = outcome.name if request.inputs.splits_table else None
                    matches.append(_build_match(outcome, join_series_names(name, suffix), model))
                elif len(models) == 1:
                    matches.append(_build_match(outcome, outcome.name, model))
    if not matches:
        raise MixfitError("None of the models is of the series that `-c` or `--where` selects.")
    return matches


def is_rolling_plot(models: Sequence[SavedModel], request: Request) -> bool:
    """Return whether `models` are the windows of rolling fits, to be drawn as one figure each."""
    is_plot = request.command.output_format == "figure"
    return is_plot and len(models) > 1 and all(model.provenance.settings.window for model in models)


def attach_initial_model(match: MatchOutcome, initial_models: Sequence[SavedModel]) -> MatchOutcome:
    """Give `match` the only model in `initial_models`, or else the one of the same name."""
    if isinstance(match, SeriesFailure) or not initial_models:
        return match
    for model in reversed(initial_models):
        if len(initial_models) == 1 or model.name == match.name:
            return match._replace(model=model, is_table_explicit=True)
    return SeriesFailure(match.name, MixfitError("None of the models is of this series."))


def build_selections(base: TableOptions, request: Request) -> list[TableOptions]:
    """Apply the options of `request` to `base`, once for each requested column."""
    if base.window and getattr(request.options, "rolling", None):
        base = replace(base, window=None)
    if not request.command.uses_weights:
        base = replace(base, weights=None, half_life=None)
    overrides = request.inputs.overrides
    if not request.inputs.columns:
        return [base.with_overrides(overrides)]
    return [base.with_overrides({**overrides, "column": name}) for name in request.inputs.columns]


def get_member_name(match: MatchOutcome) -> str:
    """Return the name that the series of `match` has in a panel."""
    if not match.name and isinstance(match, Match) and match.raw_series:
        return match.raw_series[0].column.label
    return match.name or ""


def _attach_recorded_conversion(
    match: MatchOutcome, model: SavedModel, request: Request
) -> MatchOutcome:
    """Read the exchange rates that converted the series of `model`, if there were any."""
    if isinstance(match, SeriesFailure) or not (model.document or {}).get("exchange_rates"):
        return match
    base, currencies = decode_exchange_rates(model)
    legs: dict[str, tuple[RateLeg, ...]] = defaultdict(tuple)
    for currency in currencies:
        for provenance, exponent in currency.legs:
            (outcomes,) = _read_recorded_series([provenance], request)
            if not outcomes or isinstance(raw := outcomes[0], SeriesFailure):
                raise MixfitError(
                    f"{model.label} was converted through {provenance.name}, which cannot be read "
                    f"again from {provenance.path}. Pass the tables themselves."
                )
            legs[currency.code] += (RateLeg(replace(raw, name=provenance.name), exponent),)
    conversion = CurrencyConversion(
        base=base,
        series_currencies={name: item.code for item in currencies for name in item.series_names},
        legs=dict(legs),
        listed_currencies=tuple(name for name in model.series_names if name in legs),
    )
    return match._replace(conversion=conversion)


def _get_model_name(model: SavedModel, file_name: str | None) -> str | None:
    return file_name if model.name is None else model.name


def _keep_longest_horizons(models: Sequence[SavedModel]) -> Sequence[SavedModel]:
    """Keep one of the forecasts that differ only in horizon, since they record the same data."""
    kept: dict[Hashable, SavedModel] = {}
    for index, model in enumerate(models):
        key = (model.name, model.provenance.checksum) if model.metadata.horizon else index
        if (model.metadata.horizon or 0) >= (kept.get(key, model).metadata.horizon or 0):
            kept[key] = model
    return list(kept.values())


def _is_another_series(outcome: ReadOutcome, model: SavedModel) -> bool:
    """Return whether `-c` or `--where` replaced the selector that gave `model` its name."""
    if model.name is None or isinstance(outcome, SeriesFailure):
        return False

    def is_model_name(text: str) -> bool:
        return f"/{model.name}".endswith(f"/{text.strip()}")

    recorded = model.provenance.settings
    label = model.provenance.column.label if model.provenance.column else ""
    is_named_by_column = any(map(is_model_name, (recorded.column or "", label, *label.split())))
    if is_named_by_column and recorded.column != outcome.settings.column:
        return True
    conditions = [text for text in recorded.where if is_model_name(text.partition("=")[2])]
    return not all(map(outcome.has_condition, conditions))


def _read_recorded_series(
    provenances: Sequence[Provenance], request: Request
) -> list[list[ReadOutcome]]:
    """Return the series that each provenance records; none if its file is unavailable."""
    splits_table = request.inputs.splits_table
    indices_by_pass: dict[Hashable, list[int]] = defaultdict(list)
    for index, provenance in enumerate(provenances):
        if provenance.path and Path(provenance.path).is_file():
            key = index if splits_table else (provenance.path, _get_dialect(provenance.settings))
            indices_by_pass[key].append(index)
    results: list[list[ReadOutcome]] = [[] for _ in provenances]
    for indices in indices_by_pass.values():
        selections = [
            selection
            for index in indices
            for selection in build_selections(provenances[index].settings, request)
        ]
        try:
            with open_source(provenances[indices[0]].path or "") as source:
                outcomes = FileTable(source).read_series(selections, request)
        except MixfitError as error:
            outcomes = [SeriesFailure(None, error)] * len(indices)
        if splits_table:
            results[indices[0]] = outcomes
        else:
            for index, outcome in zip(indices, outcomes, strict=True):
                results[index] = [outcome]
    return results


def _get_dialect(options: TableOptions) -> Hashable:
    """Return the options that must be equal for two selections to share a pass over a file."""
    return (
        options.delimiter,
        options.decimal,
        options.encoding,
        options.sheet,
        options.date_column,
        options.date_format,
    )


def _get_series_provenances(model: SavedModel) -> Sequence[Provenance]:
    """Return a provenance for each series. A hand-written joint model records only names."""
    data = model.provenance
    if data.members or not model.series_names:
        return data.members or [data]
    return [
        data._replace(name=name, settings=replace(data.settings, column=name))
        for name in model.series_names
    ]


def _build_joint_match(
    outcomes: Sequence[ReadOutcome], name: str | None, model: SavedModel
) -> MatchOutcome:
    raw_series = []
    for member_name, outcome in zip(model.series_names, outcomes, strict=True):
        if isinstance(outcome, SeriesFailure):
            return SeriesFailure(name, outcome.error.with_prefix(f"series {member_name}: "))
        raw_series.append(replace(outcome, name=member_name))
    return Match(name, tuple(raw_series), model)


def _build_match(outcome: ReadOutcome, name: str | None, model: SavedModel | None) -> MatchOutcome:
    if isinstance(outcome, SeriesFailure):
        return SeriesFailure(name, outcome.error)
    return Match(name, (outcome if outcome.name == name else replace(outcome, name=name),), model)
