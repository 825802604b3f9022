"""The view of the compare command."""

from collections.abc import Iterator, Sequence

lazy from matplotlib.figure import Figure

from mixfit.analysis.compare import DensityComparison, RankedCandidate, ValidationRanking
from mixfit.options.compare import split_candidate_name
from mixfit.options.plot import DEFAULT_DENSITY_OPTIONS, DensityOptions
from mixfit.report.blocks import Block, SummaryRow, TableBlock, TableColumn, TextBlock, View
from mixfit.report.formatting import format_count
from mixfit.report.labels import DEFAULT_GMM_CANDIDATE
from mixfit.report.views import common
from mixfit.serialization.compare import encode_comparison
lazy from mixfit.report.figures.compare import draw_comparison

MAX_ROWS_PER_MIXTURE_KIND = 2
MIN_DISPLAYED_WEIGHT = 0.05  # a mixture with this stacking weight always has a row
MAX_LISTED_TIES = 6
MAX_UNREPORTED_DIVERGENCE = 0.02  # nats
MIN_SCIENTIFIC_SCORE = 1e4
_QUESTIONS = {"blocked": "describes another period", "random": "traces this histogram"}


def _build_blocks(results: Sequence[DensityComparison]) -> Iterator[Block]:
    (result,) = results
    yield common.build_title("compare", result.data.provenance)
    for ranking in result.rankings:
        yield TextBlock(_describe_verdict(result, ranking), "strong", is_summary=True)
    candidates = _select_displayed_candidates(result)
    yield _build_validation_table(result, candidates)
    yield TextBlock(_describe_stack(result), is_summary=True)
    if result.mixture_divergence > MAX_UNREPORTED_DIVERGENCE:
        text = (
            f"Normal components fit the stack poorly, losing {result.mixture_divergence:.2f} nats "
            "a value. If the values span orders of magnitude, try `--transform log`."
        )
        yield TextBlock(text, "bad", is_summary=True)
    yield _build_in_sample_table(result, candidates)
    yield from (TextBlock(note, "aside") for note in _iter_notes(result, len(candidates)))
    yield from common.format_warnings(result.warnings)


def _describe_verdict(result: DensityComparison, ranking: ValidationRanking) -> str:
    name = ranking.winner.name
    text = f"{name} predicts held-out values best."
    if len(result.rankings) > 1:
        text = f"{name} best {_QUESTIONS[ranking.scheme]} ({ranking.scheme} folds)."
    if len(ranking.candidates) == 1:
        return f"{text} It is the only candidate."
    tied_names = ranking.tied_names
    if not tied_names:
        return f"{text} Every other candidate is significantly worse."
    if len(tied_names) == len(ranking.candidates) - 1:
        return f"{text} Every other candidate is statistically tied with it."
    if len(tied_names) > MAX_LISTED_TIES + 1:
        tied_names[MAX_LISTED_TIES:] = [f"{len(tied_names) - MAX_LISTED_TIES} more"]
    listing = " and ".join(filter(None, [", ".join(tied_names[:-1]), tied_names[-1]]))
    return f"{text} It cannot be told apart from {listing}."


def _describe_stack(result: DensityComparison) -> str:
    components = format_count(result.mixture.k, "normal component")
    text = f"The result is the stack: the candidates averaged by weight, as {components}."
    for other in result.rankings[1:]:
        text += (
            f" The weights are from {result.ranking.scheme} folds; for the stack that "
            f"{_QUESTIONS[other.scheme]}, pass `--validation {other.scheme}`."
        )
    return text


def _select_displayed_candidates(result: DensityComparison) -> list[RankedCandidate]:
    """Return the candidates, less those mixtures that trail others of their kind."""
    names = {DEFAULT_GMM_CANDIDATE}
    for ranking in result.rankings:
        kinds = []
        for candidate in ranking.candidates:
            kind, _ = split_candidate_name(candidate.name)
            kinds.append(kind)
            is_leading = kinds.count(kind) <= MAX_ROWS_PER_MIXTURE_KIND // len(result.rankings)
            if is_leading or candidate.stacking_weight >= MIN_DISPLAYED_WEIGHT:
                names.add(candidate.name)
    names.update(result.ranking.tied_names[: MAX_LISTED_TIES + 1], result.requested_names)
    return [candidate for candidate in result.ranking.candidates if candidate.name in names]


def _build_validation_table(
    result: DensityComparison, candidates: Sequence[RankedCandidate]
) -> TableBlock:
    names = [candidate.name for candidate in candidates]
    ranking = result.ranking
    scores = [ranking.stack_score, *(candidate.score for candidate in candidates)]
    cells = {
        "se": [_format_score(score.standard_error) for score in scores],
        "vs best": [_format_score(score.difference) for score in scores],
        "paired\nse": [_format_score(score.difference_standard_error) for score in scores],
        "weight": ["", *(f"{candidate.stacking_weight:.0%}" for candidate in candidates)],
    }
    columns = [
        TableColumn("candidate", ["stack", *names], is_left_aligned=True),
        _build_score_column(ranking, names),
        *(TableColumn(title, texts) for title, texts in cells.items()),
        *(_build_score_column(other, names) for other in result.rankings[1:]),
    ]
    return TableBlock("Held-out log scores", columns, is_summary=True)


def _build_score_column(ranking: ValidationRanking, names: Sequence[str]) -> TableColumn:
    """Build the log scores of the stack and of `names`, with a star if tied with the best."""
    cells = [f"  {_format_score(ranking.stack_score.log_score)}"]
    for name in names:
        score = ranking.get_candidate(name).score
        cells.append(f"{'*' if score.is_tied else ' '} {_format_score(score.log_score)}")
    return TableColumn(f"{ranking.scheme}\nlog score", cells)


def _build_in_sample_table(
    result: DensityComparison, candidates: Sequence[RankedCandidate]
) -> TableBlock:
    fits = [result.mixture_fit, *(result.in_sample_fits[item.name] for item in candidates)]
    cells = {
        "parameters": ["", *(f"{item.parameter_count:.0f}" for item in candidates)],
        "log-likelihood": [f"{fit.log_likelihood:,.2f}" for fit in fits],
        "BIC": ["", *(f"{result.compute_bic(item):,.1f}" for item in candidates)],
        "KS": [f"{fit.ks:.4f}" for fit in fits],
        "Anderson-\nDarling": [f"{fit.anderson_darling:,.2f}" for fit in fits],
    }
    names = ["stack", *(item.name for item in candidates)]
    columns = [TableColumn(title, texts) for title, texts in cells.items()]
    return TableBlock(
        "Goodness of fit, in sample",
        [TableColumn("in sample", names, is_left_aligned=True), *columns],
    )


def _iter_notes(result: DensityComparison, displayed_count: int) -> Iterator[str]:
    yield (
        f"A log score is the mean log density of held-out values in nats, over {result.fold_count} "
        "folds; higher is better. * marks the best and those tied with it."
    )
    if result.is_dependent and result.ranking.scheme == "blocked":
        yield (
            "The values are serially dependent, so they were held out in "
            f"{result.ranking.block_count} consecutive blocks."
        )
    elif result.is_dependent:
        yield "The values are serially dependent, so random folds understate the standard errors."
    if result.tied_count:
        yield f"{result.tied_count:,} tied values were spread out, so that spikes gain nothing."
    if hidden_count := len(result.ranking.candidates) - displayed_count:
        yield f"The JSON document has {format_count(hidden_count, 'more mixture')}."


def _format_score(score: float) -> str:
    return f"{score:z.4f}" if abs(score) < MIN_SCIENTIFIC_SCORE else f"{score:.2e}"


def _build_summary_row(result: DensityComparison) -> SummaryRow:
    ranking = result.ranking
    cells = common.build_sample_cells(result.data.provenance) | {
        "validation": ranking.scheme,
        "best": ranking.winner.name,
        "tied": str(len(ranking.tied_names)),
        "log score": _format_score(ranking.winner.score.log_score),
        "stack": _format_score(ranking.stack_score.log_score),
    }
    return common.build_summary_row(result.data.provenance, cells)


def _draw_figure(
    results: Sequence[DensityComparison], options: DensityOptions = DEFAULT_DENSITY_OPTIONS
) -> Figure:
    options.check_unset("compare draws several densities", supported=("bins",))
    return draw_comparison(results[0], options.bins)


COMPARISON_VIEW = View(
    build_blocks=_build_blocks,
    build_summary_row=_build_summary_row,
    encode_document=encode_comparison,
    figures={"comparison": _draw_figure},
    density_figures={"comparison": _draw_figure},
)
