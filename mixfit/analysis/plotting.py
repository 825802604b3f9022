"""Validation of a request for a figure of a saved model."""

from collections.abc import Sequence
from typing import NamedTuple

from mixfit.analysis.model import (
    AnalysisInput,
    FittedModel,
    ForecastModel,
    MixtureModel,
    check_model_against_data,
)
from mixfit.data.panel import PreparedData
from mixfit.distributions.mixture import Mixture
from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.limits import MAX_K
from mixfit.options.plot import DensityOptions

_KINDS_WITHOUT_DATA = (None, "density", "trace", "selection")
_BAND_KINDS = ("fit", "density", "report")
_HISTOGRAM_KINDS = (*_BAND_KINDS, "zones", "trace")
_BAND_METHODS = ("em", "gmm", "hmm")


class FigureRequest(NamedTuple):
    """A validated request for a figure of one model, or of the windows of a rolling fit."""

    kind: str
    models: Sequence[MixtureModel]
    data: PreparedData | None = None
    warnings: tuple[ResultWarning, ...] = ()
    is_fitted_data: bool = True  # `data` is what the model was fitted to, or an extension of it


def resolve_figure_request(
    analysis_input: AnalysisInput, kind: str | None, windows: Sequence[MixtureModel] = ()
) -> FigureRequest:
    """Check that the model of `analysis_input` has a figure of `kind`, or choose its default.

    `windows` are the models of a rolling fit.
    """
    assert analysis_input.model is not None
    model = analysis_input.model.require_distribution()
    data = analysis_input.data
    if windows:
        if kind is not None:
            raise MixfitError(
                f"`--kind {kind}` does not apply to a rolling fit, which has one figure. Omit it.",
                parameter="kind",
            )
        return FigureRequest(kind="windows", models=windows)
    if isinstance(model, ForecastModel):
        available_kinds = ("fan", "density") if model.fan else ("density",)
        kind = kind or available_kinds[0]
        if kind not in available_kinds:
            raise MixfitError(
                f"`--kind {kind}` is not available for this forecast: expected "
                f"{' or '.join(available_kinds)}.",
                parameter="kind",
            )
        return FigureRequest(kind=kind, models=[model], data=data if kind == "fan" else None)
    if kind == "fan":
        raise MixfitError(
            "`--kind fan` requires a forecast. Pipe the model through mixfit forecast first.",
            parameter="kind",
        )
    check_recorded_history(model, kind)
    if data is None and kind in _KINDS_WITHOUT_DATA:
        return FigureRequest(kind=kind or "density", models=[model])
    warnings = check_model_against_data(
        model, analysis_input.required_data, analysis_input.is_data_explicit
    )
    new_warnings = tuple(warning for warning in warnings if warning not in model.warnings)
    has_other_values = any(warning.code == WarningCode.OTHER_DATA for warning in warnings)
    return FigureRequest(
        kind=kind or "density",
        models=[model],
        data=data,
        warnings=new_warnings,
        is_fitted_data=not (has_other_values and analysis_input.is_data_explicit),
    )


def check_recorded_history(model: MixtureModel, kind: str | None) -> None:
    """Raise if the figure of `kind` needs iterations or criteria that `model` does not record."""
    if kind == "trace" and not (isinstance(model, FittedModel) and model.iterations):
        raise MixfitError(
            f"{model.label} has no iterations for `--kind trace`. Fit it with `--trace`.",
            parameter="kind",
        )
    if kind == "selection" and not (isinstance(model, FittedModel) and model.selection):
        raise MixfitError(
            f"`--kind selection` needs several values of k, and {model.label} has one. Fit it by "
            "gmm or hmm with `-k auto`.",
            parameter="kind",
        )


def check_density_options(
    options: DensityOptions, kind: str, model: MixtureModel, data: PreparedData | None
) -> None:
    """Raise if the figure of `kind`, of `model` over `data`, cannot use one of the `options`."""
    if kind not in _HISTOGRAM_KINDS:
        options.check_unset(f"`--kind {kind}` has no histogram")
    elif not isinstance(model.components, Mixture):
        options.check_unset("this is a joint model, and not one of a single series")
    elif data is None:
        options.check_unset("the model is drawn without data")
    elif kind not in _BAND_KINDS:
        options.check_unset(f"`--kind {kind}` has no confidence band", supported=("bins",))
    elif model.method not in _BAND_METHODS or model.components.k > MAX_K["gmm"]:
        reason = f"it needs a fit by gmm, em or hmm, of at most {MAX_K['gmm']} components"
        options.check_unset(reason, supported=("bins",))
