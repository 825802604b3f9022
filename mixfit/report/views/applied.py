"""Views of a saved model, and of the eval command."""

from collections.abc import Iterator, Sequence
from copy import deepcopy

lazy from matplotlib.figure import Figure

from mixfit.analysis.apply import Evaluation
from mixfit.analysis.model import MixtureModel, SavedModel
from mixfit.analysis.summaries import get_component_weights
from mixfit.distributions.multivariate import AnyMixture, MultivariateMixture
from mixfit.report.blocks import Block, SummaryRow, TableBlock, TableColumn, View
from mixfit.report.formatting import (
    format_percent,
    make_formatter,
)
from mixfit.report.labels import make_sd_formatter, make_value_formatter
from mixfit.report.views import common
from mixfit.serialization import Document
from mixfit.serialization.inspections import encode_evaluation
lazy from mixfit.report.figures.models import draw_model


def build_moment_columns(mixture: AnyMixture) -> list[TableColumn]:
    """Build the columns of the means and sds of `mixture`; none for a joint model."""
    if isinstance(mixture, MultivariateMixture):
        return []
    return [
        common.build_number_column("mean", mixture.means, make_value_formatter(mixture)),
        common.build_number_column("sd", mixture.sds, make_sd_formatter(mixture)),
    ]


def _build_model_blocks(models: Sequence[SavedModel]) -> Iterator[Block]:
    (model,) = models
    yield common.build_title(model.method or "mixture", model.provenance)
    if isinstance(model, MixtureModel):
        mixture = model.components
        weight_name = "weight" if model.occupancy is None else "occupancy"
        columns = [
            common.build_index_column("component", mixture.k),
            common.build_number_column(weight_name, get_component_weights(model), format_percent),
            *build_moment_columns(mixture),
        ]
        yield TableBlock("", columns, is_summary=True)
    yield from common.format_warnings(model.warnings)


def _copy_model_document(model: SavedModel) -> Document:
    document: Document = deepcopy(model.document)
    return document


def _build_evaluation_blocks(results: Sequence[Evaluation]) -> Iterator[Block]:
    (result,) = results
    min_sd = float(result.model.mixture.sds.min())
    yield common.build_title("eval", result.model.provenance)
    columns = [
        TableColumn(result.quantity, [make_formatter(min_sd, [x], 6)(x) for x in result.x]),
        TableColumn("density", [f"{density:.6g}" for density in result.pdf]),
        TableColumn("CDF", [f"{p:.6g}" if p < 0.9999 else f"{p:.15g}" for p in result.cdf]),
    ]
    yield TableBlock("", columns, is_summary=True)
    yield from common.format_warnings(result.warnings)


def _build_evaluation_row(result: Evaluation) -> SummaryRow:
    cells = {"quantity": result.quantity}
    for number, (x, probability) in enumerate(zip(result.x, result.cdf, strict=True), 1):
        cells[f"point {number} (CDF)"] = f"{x:.6g} ({probability:.4g})"
    return common.build_summary_row(result.model.provenance, cells)


def _draw_evaluation_figure(results: Sequence[Evaluation]) -> Figure:
    return draw_model("density", results[0].model, None)


MODEL_VIEW = View(build_blocks=_build_model_blocks, encode_document=_copy_model_document)
EVALUATION_VIEW = View(
    build_blocks=_build_evaluation_blocks,
    build_summary_row=_build_evaluation_row,
    encode_document=encode_evaluation,
    figures={"density": _draw_evaluation_figure},
)
