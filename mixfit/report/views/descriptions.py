"""Views of the describe command."""

from collections.abc import Iterator, Sequence

lazy from matplotlib.figure import Figure

from mixfit.analysis.describe import JointDescription, SeriesDescription
from mixfit.analysis.summaries import SIGNIFICANCE_LEVEL, compute_mean_correlations
from mixfit.options.plot import DEFAULT_DENSITY_OPTIONS, DensityOptions
from mixfit.report.blocks import Block, SummaryRow, TableBlock, TableColumn, TextBlock, View
from mixfit.report.formatting import (
    format_level,
    format_number,
    format_p_value,
    format_percent,
    make_formatter,
)
from mixfit.report.views import common
from mixfit.report.views.text_histogram import build_distribution_blocks
from mixfit.serialization.inspections import encode_description, encode_joint_description
lazy from mixfit.report.figures.joint import draw_joint_description
lazy from mixfit.report.figures.models import draw_description

_NO_FINDINGS = TextBlock(
    "No gaps in the dates, stale prices, bad prints or splits were found.", "good", is_summary=True
)


def _build_blocks(results: Sequence[SeriesDescription]) -> Iterator[Block]:
    (result,) = results
    moments = result.moments
    quantiles = result.quantiles
    format_value = make_formatter(moments.sd, [result.minimum, result.maximum])
    yield common.build_title("describe", result.data.provenance)
    statistics = {
        "mean": format_value(moments.mean),
        "sd": format_value(moments.sd),
        "min": format_value(result.minimum),
        "max": format_value(result.maximum),
        "skewness": f"{moments.skewness:z,.3f}",
        "excess kurtosis": f"{moments.excess_kurtosis:z,.3f}",
    }
    yield TableBlock(
        "", [TableColumn(name, [text]) for name, text in statistics.items()], is_summary=True
    )
    quantile_columns = [
        TableColumn("quantile", [format_level(quantile.probability) for quantile in quantiles]),
        TableColumn("sample", [format_value(quantile.observed) for quantile in quantiles]),
        TableColumn("normal", [format_value(quantile.normal) for quantile in quantiles]),
    ]
    yield TableBlock("Quantiles", quantile_columns)
    yield from build_distribution_blocks(result.data.values)
    decision = "rejected" if moments.jarque_bera_p < SIGNIFICANCE_LEVEL else "not rejected"
    test = f"Jarque-Bera {moments.jarque_bera:,.2f}, p {format_p_value(moments.jarque_bera_p)}"
    yield TextBlock(f"{test}: normality is {decision}.", "strong", is_summary=True)
    yield TextBlock(f"{format_percent(result.zero_return_fraction)} of the returns are zero.")
    if not result.findings:
        yield _NO_FINDINGS
    yield from common.format_warnings(result.warnings)


def _build_summary_row(result: SeriesDescription) -> SummaryRow:
    provenance = result.data.provenance
    cells = common.build_sample_cells(provenance) | _build_moment_cells(result)
    return common.build_summary_row(provenance, cells)


def _build_moment_cells(result: SeriesDescription) -> dict[str, str]:
    moments = result.moments
    return {
        "mean": format_number(moments.mean),
        "sd": format_number(moments.sd),
        "skewness": f"{moments.skewness:.2f}",
        "excess\nkurtosis": f"{moments.excess_kurtosis:,.2f}",
        "Jarque-\nBera p": format_p_value(moments.jarque_bera_p),
    }


def _build_joint_blocks(results: Sequence[JointDescription]) -> Iterator[Block]:
    (result,) = results
    names = result.data.names
    member_cells = [_build_moment_cells(member) for member in result.members]
    yield common.build_title("describe", result.data.provenance)
    columns = [
        TableColumn(name, [cells[name] for cells in member_cells]) for name in member_cells[0]
    ]
    yield TableBlock(
        "", [TableColumn("series", names, is_left_aligned=True), *columns], is_summary=True
    )
    if len(names) > 1:
        table = common.build_correlation_table("Correlation", names, result.correlation)
        yield TableBlock(table.heading, table.columns, is_summary=True)
    if not any(member.findings for member in result.members):
        yield _NO_FINDINGS
    yield from common.format_warnings(result.warnings)


def _build_joint_summary_row(result: JointDescription) -> SummaryRow:
    mean_correlation = float(compute_mean_correlations(result.correlation).mean())
    cells = {"mean correlation": common.format_correlation(mean_correlation)}
    return common.build_summary_row(result.data.provenance, cells)


def _draw_figure(
    results: Sequence[SeriesDescription], options: DensityOptions = DEFAULT_DENSITY_OPTIONS
) -> Figure:
    options.check_unset("describe fits no model", supported=("bins",))
    return draw_description(results[0].data, options.bins)


def _draw_joint_figure(results: Sequence[JointDescription]) -> Figure:
    return draw_joint_description(results[0].data)


DESCRIPTION_VIEW = View(
    build_blocks=_build_blocks,
    build_summary_row=_build_summary_row,
    encode_document=encode_description,
    figures={"density": _draw_figure},
    density_figures={"density": _draw_figure},
)
JOINT_DESCRIPTION_VIEW = View(
    build_blocks=_build_joint_blocks,
    build_summary_row=_build_joint_summary_row,
    encode_document=encode_joint_description,
    figures={"density": _draw_joint_figure},
)
