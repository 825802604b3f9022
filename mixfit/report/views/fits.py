"""Views of the kmeans, em, gmm and hmm commands: the fitted parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
lazy from matplotlib.figure import Figure

from mixfit.analysis import summaries
from mixfit.analysis.fit import FitResult
from mixfit.analysis.fit_warnings import is_nonstationary, is_too_smooth
from mixfit.analysis.model import SelectionRow
from mixfit.arrays import FloatArray
from mixfit.data.panel import Panel
from mixfit.distributions.mixture import Mixture
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.fitting.results import MixtureFit
from mixfit.options.plot import DEFAULT_DENSITY_OPTIONS, DensityOptions
from mixfit.report.blocks import Block, SummaryRow, TableBlock, TableColumn, TextBlock, View
from mixfit.report.formatting import NumberFormatter, format_number, format_percent, get_period_name
from mixfit.report.labels import make_sd_formatter, make_value_formatter
from mixfit.report.views import common, fit_trace
from mixfit.report.views.common import build_number_column, format_correlation
from mixfit.serialization.fits import encode_fit
lazy from mixfit.report.figures.models import draw_model, draw_rolling_fit

FIGURE_KINDS = ("fit", "density", "qq", "regimes", "report", "trace", "selection", "zones")
_COMPONENT_NOUNS = {"kmeans": "cluster", "hmm": "state"}
_NONSTATIONARY_NOTE = (
    "The series is non-stationary, so these components describe only its histogram. "
    "For regimes and risk, use `--transform log-return`."
)


def _build_blocks(results: Sequence[FitResult]) -> Iterator[Block]:
    (result,) = results
    mixture = result.mixture
    yield common.build_title(result.method, result.data.provenance)
    yield from fit_trace.build_search_blocks(result)
    yield from fit_trace.build_iteration_blocks(result)
    yield from fit_trace.build_selection_blocks(result)
    format_change: NumberFormatter = format_number
    if isinstance(mixture, MultivariateMixture):
        yield from _build_joint_tables(result, mixture)
    else:
        yield _build_component_table(result, mixture)
        format_change = make_value_formatter(mixture, 5)
    current_probabilities = result.chain.filtered_probabilities if result.chain else None
    if result.chain and current_probabilities is not None:
        yield _build_transition_table(result, result.chain.transition, current_probabilities)
    yield from common.build_drift_blocks(result.component_tracking, format_change)
    if current_probabilities is not None:
        index = int(current_probabilities.argmax())
        state = f"{index + 1}, {result.states[index].name}"
        text = f"Current state: {state} (probability {current_probabilities[index]:.0%})."
        yield TextBlock(text, "strong", is_summary=True)
    yield from fit_trace.build_convergence_blocks(result)
    if not (result.plan.traits.is_clustering or result.plan.traits.is_hmm) and is_nonstationary(
        result.data
    ):
        yield TextBlock(_NONSTATIONARY_NOTE, "aside", is_summary=True)
    if is_too_smooth(result.plan, mixture):
        remedy = "`-k auto`" if result.plan.traits.is_global_search else "gmm with `-k auto`"
        comparison = "compare"
        if not result.data.transform.is_change:
            comparison += " with `--validation random`"  # blocked folds favor a smooth density
        text = f"{mixture.k} components are too smooth for this histogram. "
        text += f"Try {remedy}, or mixfit {comparison}."
        yield TextBlock(text, "strong", is_summary=True)
    yield from common.format_warnings(result.warnings)


def _get_component_noun(result: FitResult) -> str:
    return _COMPONENT_NOUNS.get(result.method, "component")


def _get_weights(result: FitResult) -> FloatArray:
    """Return the component weights; for hidden states, their occupancy in the sample."""
    if result.states:
        return np.array([state.occupancy for state in result.states])
    return result.mixture.weights


def _build_weight_column(result: FitResult) -> TableColumn:
    name = "occupancy" if result.states else "weight"
    return build_number_column(name, _get_weights(result), format_percent)


def _build_label_columns(result: FitResult) -> list[TableColumn]:
    columns = [common.build_index_column(_get_component_noun(result), result.mixture.k)]
    if result.component_tracking:
        columns.append(TableColumn("id", [*map(str, result.component_tracking.ids)]))
    if result.states:
        columns.append(
            TableColumn("", [state.name for state in result.states], is_left_aligned=True)
        )
    return columns


def _build_volatility_columns(result: FitResult) -> list[TableColumn]:
    volatilities = [state.volatility for state in result.states if state.volatility is not None]
    if not volatilities:
        return []
    format_value = format_percent if result.data.transform.is_relative else format_number
    return [build_number_column("annual\nvolatility", volatilities, format_value)]


def _build_component_table(result: FitResult, mixture: Mixture) -> TableBlock:
    fit = result.fit
    order = result.component_order
    format_value = make_value_formatter(mixture)
    format_sd = make_sd_formatter(mixture)
    mean_name = "mean" if isinstance(fit, MixtureFit) else "center"
    parameter_columns = [
        _build_weight_column(result),
        build_number_column(mean_name, mixture.means, format_value),
        build_number_column("sd", mixture.sds, format_sd),
    ]
    columns = _build_label_columns(result)
    if errors := result.standard_errors:
        error_columns = [
            build_number_column("± se", errors.weights[order], format_percent),
            build_number_column("± se", errors.means[order], format_value),
            build_number_column("± se", errors.sds[order], format_sd),
        ]
        for column_pair in zip(parameter_columns, error_columns, strict=True):
            columns.extend(column_pair)
    else:
        columns.extend(parameter_columns)
    columns.extend(_build_volatility_columns(result))
    if not isinstance(fit, MixtureFit):
        bounds = {"min": fit.cluster_minima[order], "max": fit.cluster_maxima[order]}
    else:
        lower, upper = summaries.compute_component_quantiles(mixture)
        bounds = {"2.5%\nquantile": lower, "97.5%\nquantile": upper}
    for name, values in bounds.items():
        columns.append(build_number_column(name, values, format_value))
    return TableBlock("", columns, is_summary=True)


def _build_joint_tables(result: FitResult, mixture: MultivariateMixture) -> Iterator[Block]:
    assert isinstance(result.data, Panel)
    names = result.data.names
    provenance = result.data.provenance
    noun = _get_component_noun(result)
    mean_correlations = summaries.compute_mean_correlations(mixture.correlations)
    columns = [
        *_build_label_columns(result),
        _build_weight_column(result),
        *_build_volatility_columns(result),
        build_number_column("mean correlation", mean_correlations.mean(axis=1), format_correlation),
    ]
    yield TableBlock("", columns, is_summary=True)

    columns = [TableColumn("series", names, is_left_aligned=True)]
    if provenance.transform.is_relative and provenance.periods_per_year:
        volatilities = mixture.sds * provenance.periods_per_year**0.5
        columns += fit_trace.build_component_columns("annual\nvol.", volatilities, format_percent)
    else:
        columns += fit_trace.build_component_columns("mean", mixture.means, format_number)
        columns += fit_trace.build_component_columns("sd", mixture.sds, format_number)
    if len(names) > common.MAX_MATRIX_SERIES:
        columns += fit_trace.build_component_columns(
            "mean\ncorr.", mean_correlations, format_correlation
        )
    yield TableBlock(f"Each series, by {noun}", columns, is_summary=True)
    if 1 < len(names) <= common.MAX_MATRIX_SERIES:
        for number, matrix in enumerate(mixture.correlations, 1):
            yield common.build_correlation_table(f"Correlation in {number}", names, matrix)


def _build_transition_table(
    result: FitResult, transition: FloatArray, current_probabilities: FloatArray
) -> TableBlock:
    period_name = get_period_name(result.data.provenance.periods_per_year)
    durations = [
        "never left" if state.duration is None else format_number(state.duration, 3)
        for state in result.states
    ]
    columns = [
        common.build_index_column("state", len(transition)),
        *fit_trace.build_component_columns("to", transition.T, "{:.4f}".format),
        TableColumn(f"mean duration\n({period_name}s)", durations),
        build_number_column("current\nprobability", current_probabilities, "{:.1%}".format),
    ]
    return TableBlock("Transition probabilities", columns, is_summary=True)


def _build_summary_row(result: FitResult) -> SummaryRow:
    mixture = result.mixture
    provenance = result.data.provenance
    cells = common.build_sample_cells(provenance) | fit_trace.build_objective_cell(result.fit)
    if isinstance(mixture, MultivariateMixture):
        correlations = summaries.compute_mean_correlations(mixture.correlations).mean(axis=1)
        cells["mean correlations"] = " ".join(map(format_correlation, correlations))
    elif provenance.transform.is_change:
        cells["sds"] = " ".join(format_number(sd, 3) for sd in mixture.sds.tolist())
    else:
        cells["means"] = " ".join(map(make_value_formatter(mixture, 3), mixture.means.tolist()))
    cells["weights (%)"] = " ".join(f"{100 * weight:2.0f}" for weight in _get_weights(result))
    if result.chain and result.chain.filtered_probabilities is not None:
        cells["family"] = mixture.family
        cells["current"] = result.states[int(result.chain.filtered_probabilities.argmax())].name
    return common.build_summary_row(
        provenance, cells | common.build_drift_cell(result.component_tracking)
    )


def _build_rolling_blocks(results: Sequence[FitResult]) -> Iterator[Block]:
    rows = [_build_summary_row(result) for result in results]
    yield from common.build_summary_blocks(results[0].method, rows, common.MAX_TERMINAL_ROWS)
    yield from common.format_series_warnings(
        (row.name, result.warnings) for row, result in zip(rows, results, strict=True)
    )


def _draw_figure(
    kind: str, results: Sequence[FitResult], options: DensityOptions = DEFAULT_DENSITY_OPTIONS
) -> Figure:
    (result,) = results
    iterations = result.search_trace + result.trace if kind == "trace" else ()
    selection = tuple(
        SelectionRow(k=fit.mixture.k, family=fit.mixture.family, aic=fit.aic, bic=fit.bic)
        for fit in result.best_fits_by_k
        if result.plan.options.is_k_selected_by_bic
    )
    model = replace(result.model, iterations=iterations, selection=selection)
    return draw_model(kind, model, result.data, options)


def _draw_rolling_figure(results: Sequence[FitResult]) -> Figure:
    return draw_rolling_fit([result.warm_start_model for result in results])


FIT_VIEW = View(
    build_blocks=_build_blocks,
    build_summary_row=_build_summary_row,
    encode_document=encode_fit,
    figures={kind: partial(_draw_figure, kind) for kind in FIGURE_KINDS},
    density_figures={kind: partial(_draw_figure, kind) for kind in FIGURE_KINDS},
)
ROLLING_FIT_VIEW = View(
    build_blocks=_build_rolling_blocks,
    build_summary_row=_build_summary_row,
    encode_document=encode_fit,
    figures={"windows": _draw_rolling_figure},
)
