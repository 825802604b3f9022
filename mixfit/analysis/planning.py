"""Resolves fit options, data and any earlier model into a complete specification of a fit."""

from typing import NamedTuple

from mixfit.analysis.fit_methods import FIT_METHOD_TRAITS, FitMethodTraits
from mixfit.analysis.model import FittedModel
from mixfit.data.checks import reject_jumps_in_changes
from mixfit.data.panel import Panel, PreparedData
from mixfit.errors import MixfitError, ResultWarning, WarningCode
from mixfit.fitting.results import OptimizerSettings
from mixfit.fitting.size_selection import AutoRange
from mixfit.limits import AUTO_K, DEFAULT_K, MAX_AUTO_K
from mixfit.options.fit import FitOptions

# Nats by which the search must beat the maximum reached from the start model to replace it.
REFIT_MARGIN = 3.0
WARM_START_MARGIN = 1e-3


class FitPlan(NamedTuple):
    """What will be fitted, with every default and inherited setting resolved."""

    options: FitOptions
    data: PreparedData
    component_counts: tuple[int, ...]
    families: tuple[str, ...]
    equal_variance: bool
    start: FittedModel | None
    is_refit: bool  # `start` is the model stored by `--update`, or the previous rolling window's
    warnings: tuple[ResultWarning, ...]

    @property
    def traits(self) -> FitMethodTraits:
        return FIT_METHOD_TRAITS[self.options.method]

    @property
    def replacement_margin(self) -> float:
        return REFIT_MARGIN if self.is_refit else WARM_START_MARGIN

    @property
    def auto_range(self) -> AutoRange | None:
        """The sizes of `-k auto` for one series, or None to fit all of `component_counts`."""
        method = self.options.method
        if self.options.k != "auto" or isinstance(self.data, Panel):
            return None
        if self.component_counts != tuple(AUTO_K[method]):
            return None  # a derived plan with its own sizes, such as a bootstrap replicate's
        return AutoRange(
            required_k=self.start.components.k if self.start else 1,
            default_k=self.component_counts[-1],
            max_k=MAX_AUTO_K[method],
        )

    def build_optimizer_settings(self, family: str = "normal") -> OptimizerSettings:
        return OptimizerSettings(
            is_student=family == "t",
            equal_variance=self.equal_variance,
            max_iter=self.options.max_iter or self.traits.max_iter,
            tol=self.traits.tol if self.options.tol is None else self.options.tol,
        )

    def with_previous_model(self, previous_model: FittedModel) -> FitPlan:
        """Return the plan of a rolling window that refits `previous_model` in the same family."""
        families = (previous_model.components.family,)
        return self._replace(start=previous_model, is_refit=True, families=families, warnings=())


def build_fit_plan(
    options: FitOptions,
    data: PreparedData,
    initial_model: FittedModel | None = None,
    stored_model: FittedModel | None = None,
) -> FitPlan:
    """Return the plan for fitting `data` under `options`.

    `stored_model`, the model that `--update` replaces, takes precedence over `initial_model`. That
    model is the start, and supplies k, the family and `equal_variance` where `options` omits them.
    """
    traits = FIT_METHOD_TRAITS[options.method]
    is_joint = isinstance(data, Panel)
    if is_joint and not traits.is_global_search:
        raise MixfitError(
            f"{options.method} fits one series at a time. For a joint model use gmm or hmm.",
            parameter="joint",
        )
    if is_joint and options.errors:
        raise MixfitError(
            "`--errors` is for one series: a joint model has no standard errors.",
            parameter="errors",
        )
    if stored_model is None:
        _validate_units(data)
    model = stored_model or initial_model
    component_counts = options.get_component_counts(
        is_joint, model.components.k if model else DEFAULT_K
    )
    family = options.family or traits.family
    inherits_family = options.family is None or (stored_model is not None and family == "auto")
    if model and model.method == options.method and inherits_family:
        family = model.components.family
    equal_variance = options.equal_variance
    if equal_variance is None:
        equal_variance = bool(model and model.equal_variance)
    warnings: tuple[ResultWarning, ...] = ()
    eligible_counts = component_counts
    if options.k == "auto" and not is_joint:
        eligible_counts = tuple(range(1, MAX_AUTO_K[options.method] + 1))
    if model and (mismatch := _describe_start_mismatch(model, data, eligible_counts)):
        message = f"The earlier model was not used as a start: {mismatch}."
        warnings = (ResultWarning(WarningCode.START_UNUSED, message),)
        model = None
    return FitPlan(
        options=options,
        data=data,
        component_counts=component_counts,
        families=("normal", "t") if family == "auto" else (family,),
        equal_variance=equal_variance,
        start=model,
        is_refit=bool(model and stored_model),
        warnings=warnings,
    )


def _validate_units(data: PreparedData) -> None:
    if not isinstance(data, Panel):
        reject_jumps_in_changes(data)
        return
    for name, series in zip(data.names, data.members, strict=True):
        try:
            reject_jumps_in_changes(series)
        except MixfitError as error:
            raise error.with_prefix(f"series {name}: ") from None


def _describe_start_mismatch(
    model: FittedModel, data: PreparedData, component_counts: tuple[int, ...]
) -> str | None:
    """Return why `model` cannot initialize a fit of `data`, or None if it can."""
    if model.components.k not in component_counts:
        return f"it has {model.components.k} components"
    if model.has_transform and model.provenance.transform.name != data.transform.name:
        return f"it was fitted with `--transform {model.provenance.transform.name}`"
    if model.series_names != (data.names if isinstance(data, Panel) else ()):
        return "it was fitted to other series"
    return None
