"""Select the series that a book holds, and resolve the book on their panel."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mixfit.analysis.model import AnalysisInput, FittedModel
from mixfit.analysis.positions import MAX_LISTED_NAMES, ResolvedBook, describe_unknown_name
from mixfit.analysis.positions_valuation import (
    BookValuation,
    RateTable,
    list_quote_currencies,
    plan_conversion,
    scale_book,
)
from mixfit.data.currency_codes import parse_currency_pair
from mixfit.data.panel import Panel
from mixfit.data.positions import HoldingKind, HoldingList
from mixfit.data.series import RawSeries
from mixfit.errors import MixfitError, SeriesFailure
from mixfit.options.book import BookOptions
from mixfit.pipeline.matching import Match, MatchOutcome, get_member_name
from mixfit.pipeline.positions_source import BookSource, load_saved_book
from mixfit.pipeline.request import Job, Request


class BookSelection:
    """The inputs that a book selects, with its holdings and their currency conversion.

    A forecast takes only the series that are held. An allocation takes all but the exchange rates.
    """

    def __init__(self, matches: Sequence[MatchOutcome], source: BookSource) -> None:
        self._matches = matches
        self._source = source
        self._is_allocation = source.keyword == "current"
        self._indices = _index_names(matches)
        self._names = [get_member_name(match) for match in matches]
        self.holding_list = self._match_holdings()
        held = {holding.series for holding in self.holding_list.holdings}
        rate_names = self._find_rate_names()
        base = source.options.base_currency
        for index, name in rate_names.items():
            if self._names[index] not in held and (base or not self._is_allocation):
                self._names[index] = name
        renamed = [*map(_rename_match, matches, self._names, strict=True)]
        is_selected = [
            name in held or (self._is_allocation and not (base and index in rate_names))
            for index, name in enumerate(self._names)
        ]
        self.members = [match for match, flag in zip(renamed, is_selected, strict=True) if flag]
        self.other_series = tuple(
            raw
            for match, flag in zip(renamed, is_selected, strict=True)
            if not flag and isinstance(match, Match)
            for raw in match.raw_series
        )
        self.conversion = None
        if base:
            for index in rate_names:
                if isinstance(failure := renamed[index], SeriesFailure):
                    raise failure.error.with_prefix(f"series {failure.name}: ")
            all_series = [
                raw for item in renamed if isinstance(item, Match) for raw in item.raw_series
            ]
            self.conversion = plan_conversion(
                self.holding_list.holdings,
                [name for name in map(get_member_name, self.members) if name not in held],
                base,
                _index_rates(all_series),
                lists_all_currencies=not self._is_allocation,
            )

    def _match_holdings(self) -> HoldingList:
        """Match the holdings. Unless all series are used, each takes the name in the book."""
        holding_list = self._source.match_holdings(list(self._indices))
        failures = [match for match in self._matches if isinstance(match, SeriesFailure)]
        check_unpriced(holding_list, self._source, self._names, failures)
        if not self._is_allocation:
            for name, index in self._indices.items():
                if self._names[index].endswith(f"/{name}"):
                    self._names[index] = name
            for holding in reversed(holding_list.holdings):
                if holding.series:
                    self._names[self._indices[holding.series]] = holding.series
        holdings = [
            holding._replace(series=holding.series and self._names[self._indices[holding.series]])
            for holding in holding_list.holdings
        ]
        return holding_list._replace(holdings=holdings)

    def _find_rate_names(self) -> dict[int, str]:
        return {index: name for name, index in self._indices.items() if parse_currency_pair(name)}


def check_unpriced(
    holding_list: HoldingList,
    source: BookSource,
    names: Sequence[str],
    failures: Sequence[SeriesFailure] = (),
) -> None:
    """Raise if a holding has no price series, unless `--exclude-unpriced` allows that."""
    securities = [item for item in holding_list.holdings if item.kind is HoldingKind.SECURITY]
    unpriced = [holding for holding in securities if holding.series is None]
    is_any_priced = len(unpriced) < len(securities)
    if not unpriced or (source.options.exclude_unpriced and is_any_priced):
        return
    unpriced_names = list(dict.fromkeys(holding.name for holding in unpriced))
    message = describe_unknown_name(unpriced_names[0], names, source.option)
    if others := unpriced_names[1:]:
        listed = [*map(repr, others[:MAX_LISTED_NAMES])]
        if len(others) > MAX_LISTED_NAMES:
            listed.append(f"{len(others) - MAX_LISTED_NAMES:,} more")
        message += f" Also without prices: {', '.join(listed)}."
    if bond := next((holding for holding in unpriced if holding.bond_class), None):
        message += f" {bond.name!r} was taken as a bond; if it is a fund, add 'ETF' to its type."
    if failures:
        message += f" {failures[0].name or 'A series'} was not read: {failures[0].error.message}"
    parameter = source.keyword
    if is_any_priced:
        message += " Add the prices, or pass `--exclude-unpriced`."
        parameter = "exclude_unpriced" if source.tables else parameter
    lines = [
        source.locator.get_line_number(holding.line_number)
        for holding in unpriced
        if holding.line_number is not None
    ]
    raise MixfitError(message, parameter=parameter, line_numbers=lines)


def attach_book(job: Job, request: Request, holding_list: HoldingList | None = None) -> Job:
    """Return `job` with the book of `request`, or else that of its model.

    `holding_list` is the book, if it has been matched to the series already.
    """
    analysis_input = job.analysis_input
    source = request.book_source
    panel = analysis_input.data if isinstance(analysis_input.data, Panel) else None
    conversion = panel.conversion if panel else None
    model = analysis_input.model
    if model and (source is None or (source.is_empty and model.metadata.book)):
        options = source.options if source else BookOptions()
        source = load_saved_book(source.keyword if source else "book", model, options, conversion)
        holding_list = None
    assert source is not None
    if conversion and source.options.base_currency is None:
        source = replace(source, options=replace(source.options, base_currency=conversion.base))
    if holding_list is None:
        holding_list = _match_to_existing_series(analysis_input, source)
    all_series = [*(member.raw for member in panel.members), *panel.other_series] if panel else []
    for legs in conversion.legs.values() if conversion else ():
        all_series += [leg.raw for leg in legs]
    valuation = BookValuation(
        holding_list=holding_list,
        panel=panel,
        requested_base=source.options.base_currency,
        rates=_index_rates(all_series),
        option=source.option,
    )
    book = valuation.build_book()
    if source.keyword == "book":
        book = _apply_position(book, request.options.position)
    if panel and (warnings := valuation.list_warnings()):
        panel = replace(panel, join_warnings=(*warnings, *panel.join_warnings))
        analysis_input = analysis_input._replace(data=panel)
    return job._replace(analysis_input=analysis_input, book=book)


def check_nonzero_amounts(amounts: Mapping[str, float]) -> None:
    if not any(amounts.values()):
        raise MixfitError(
            "`--book` holds nothing with risk: expected a non-zero amount in a series, as in "
            "A=5000,B=-2000.",
            parameter="book",
        )


def _apply_position(book: ResolvedBook, position: float | None) -> ResolvedBook:
    check_nonzero_amounts(book)
    return book if position is None else scale_book(book, position)


def _match_to_existing_series(analysis_input: AnalysisInput, source: BookSource) -> HoldingList:
    """Match `source` to the series of a model or an earlier result, whose currency is fixed."""
    model = analysis_input.model
    panel = analysis_input.data if isinstance(analysis_input.data, Panel) else None
    names = model.series_names if model else ()
    if panel:
        names = panel.names
    conversion = panel.conversion if panel else None
    asset_names = [name for name in names if not (conversion and name in conversion.legs)]
    holding_list = source.match_holdings(asset_names)
    check_unpriced(holding_list, source, names)
    if base := source.options.base_currency:
        existing = {conversion.base, *conversion.legs} if conversion else {base}
        needed = list_quote_currencies(holding_list.holdings)
        if (conversion and conversion.base != base) or not needed <= existing:
            origin = "a fitted model" if isinstance(model, FittedModel) else "an earlier result"
            raise MixfitError(
                f"`--base-currency {base}` cannot convert the series of {origin}. Pass the tables "
                "of prices and exchange rates themselves.",
                parameter="base_currency",
            )
    return holding_list


def _index_names(matches: Sequence[MatchOutcome]) -> dict[str, int]:
    """Return the index of the series under each name that a book may use.

    Those are its own name and, if they are unique, its name without the file's, its column's
    heading and its file's stem.
    """
    indices = {get_member_name(match): index for index, match in enumerate(matches)}
    taken = set(map(str.casefold, indices))
    aliases = []
    for index, match in enumerate(matches):
        if isinstance(match, Match) and len(match.raw_series) == 1:
            (raw,) = match.raw_series
            stem = Path(raw.path or "").name.removesuffix(".gz").rpartition(".")[0]
            short_name = (match.name or "").removeprefix(f"{stem}/")
            by_spelling = {name.casefold(): name for name in (stem, raw.column.label, short_name)}
            aliases += [(name, index) for name in by_spelling.values() if name]
    counts = Counter(name.casefold() for name, _ in aliases)
    return indices | {
        name: index
        for name, index in aliases
        if counts[name.casefold()] == 1 and name.casefold() not in taken
    }


def _rename_match(match: MatchOutcome, name: str) -> MatchOutcome:
    if isinstance(match, SeriesFailure) or name == get_member_name(match):
        return match
    return match._replace(name=name, raw_series=(replace(match.raw_series[0], name=name),))


def _index_rates(all_series: Sequence[RawSeries]) -> RateTable:
    pairs = ((parse_currency_pair(raw.name or raw.column.label), raw) for raw in all_series)
    return {pair: raw for pair, raw in pairs if pair}
