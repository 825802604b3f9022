"""`--shock`: some moves are fixed, and the others follow from the joint forecast."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixfit.analysis.horizons import Horizon
from mixfit.analysis.joint_context import JointForecastContext
from mixfit.analysis.joint_variants import extend_context
from mixfit.analysis.positions import ResolvedBook, resolve_series_names
from mixfit.analysis.scenario_results import Scenario, ScenarioKind
from mixfit.arrays import FloatArray
from mixfit.data.currency_codes import parse_currency_pair
from mixfit.distributions.multivariate import MultivariateMixture
from mixfit.errors import MixfitError
from mixfit.forecasting.joint_collinearity import detect_constant_series
from mixfit.limits import MAX_ABSOLUTE_VALUE
from mixfit.options.forecast import ForecastOptions
from mixfit.options.parsers import Percentage, parse_fraction
from mixfit.options.scenarios import Shock
from mixfit.risk.scenarios import (
    ConditionalPnl,
    calibrate_betas,
    compute_conditional_pnl,
    condition_mixture,
    project_mixture,
)

# Moves contradict each other if their joint Mahalanobis distance is this many times the length of
# their z-scores, as for two funds on one index. Other moves cannot be extrapolated from that.
MAX_DISTANCE_RATIO = 10.0
PROJECTION_TOLERANCE = 1e-9
MAX_MOVE = MAX_ABSOLUTE_VALUE**0.25


class _Constraint(NamedTuple):
    """A quoted `move`, as a sum of the modeled series' log returns with `coefficients` by name."""

    coefficients: dict[str, float]
    move: float


def apply_shocks(
    context: JointForecastContext,
    horizon: Horizon,
    book: ResolvedBook,
    options: ForecastOptions,
) -> list[Scenario]:
    """Return the P&L of `book` over `horizon`, conditional on each shock in `options`.

    A shock may name an input outside the book, unless `context` has a given model. The series is
    then joined in a model of its own, so that it has no effect on the book's VaR.
    """
    other_series = context.panel.other_series if context.panel and context.chain is None else ()
    others_by_name = {raw.name or raw.column.label: raw for raw in other_series}
    names = list(dict.fromkeys([*context.names, *others_by_name]))
    contexts: dict[tuple[str, ...], JointForecastContext] = {(): context}
    scenarios = []
    for shock in options.scenarios.shocks:
        constraints = [_resolve_move(name, move, names, context) for name, move in shock.moves]
        shocked_names = {name for item in constraints for name in item.coefficients}
        added_names = tuple(sorted(shocked_names - set(context.names)))
        if added_names not in contexts:
            added_series = [others_by_name[name] for name in added_names]
            contexts[added_names] = extend_context(context, added_series)
        scenario = _apply_shock(contexts[added_names], horizon, book, options, shock, constraints)
        held = [contexts[added_names].names.index(name) for name in context.names]
        scenarios.append(
            scenario._replace(
                changes=scenario.changes[held],
                contributions=scenario.contributions[held],
                is_estimated=scenario.is_estimated[held],
            )
        )
    return scenarios


def _resolve_move(
    name: str, move: float, names: Sequence[str], context: JointForecastContext
) -> _Constraint:
    """Express `move` of `name`, a price as quoted or an exchange rate, in the base currency."""
    _check_move(name, move, is_relative=context.provenance.transform.is_relative)
    conversion = context.panel and context.panel.conversion
    pair = parse_currency_pair(name)
    if conversion and pair and set(pair) <= {conversion.base, *conversion.listed_currencies}:
        signs = {pair[0]: 1.0, pair[1]: -1.0}
        signs.pop(conversion.base, None)
        return _Constraint(coefficients=signs, move=move)
    (series,) = resolve_series_names({name: 0.0}, names, "--shock")
    coefficients = {series: 1.0}
    if (currency := context.series_currencies.get(series, series)) != series:
        coefficients[currency] = -1.0
    return _Constraint(coefficients=coefficients, move=move)


def _check_move(name: str, move: float, *, is_relative: bool) -> None:
    try:
        if is_relative:
            parse_fraction(move)
        elif isinstance(move, Percentage):
            raise ValueError("expected a difference without %, as the series are differences.")
        if abs(move) > MAX_MOVE:
            raise ValueError(f"expected a magnitude of at most {MAX_MOVE:g}.")
    except ValueError as error:
        raise MixfitError(f"Invalid `--shock` for {name}: {error}", parameter="shock") from None


def _apply_shock(
    context: JointForecastContext,
    horizon: Horizon,
    book: ResolvedBook,
    options: ForecastOptions,
    shock: Shock,
    constraints: Sequence[_Constraint],
) -> Scenario:
    matrix = np.array(
        [[item.coefficients.get(name, 0.0) for name in context.names] for item in constraints]
    )
    if np.linalg.matrix_rank(matrix) < len(matrix):
        raise MixfitError(
            f"`--shock {shock}` fixes a move twice: one follows from the others. Omit it.",
            parameter="shock",
        )
    moves = np.array([item.move for item in constraints])
    amounts = book.get_amounts(context.names)
    is_estimated = np.diagonal(np.linalg.pinv(matrix) @ matrix) < 1 - PROJECTION_TOLERANCE
    transform = context.get_total_transform(horizon.row_count)
    # A conversion between currencies is linear only in log returns.
    is_log = transform.is_log or any(
        list(item.coefficients.values()) != [1] for item in constraints
    )

    def compute_pnl(*, is_log: bool) -> ConditionalPnl:
        model = _get_log_context(context, shock) if is_log and not transform.is_log else context
        targets = np.log1p(moves) if is_log else moves
        joint = _predict_joint_mixture(model, horizon, options, matrix, targets)
        if (is_estimated & (amounts != 0)).any():
            _check_variation(model, horizon, matrix, shock)
            _check_consistency(project_mixture(joint, matrix), targets, shock)
        conditional = condition_mixture(joint, matrix, targets)
        return compute_conditional_pnl(conditional, amounts, is_log=is_log, seed=options.seed)

    result = compute_pnl(is_log=is_log)
    if transform.is_compounding and not is_log and result.changes.min() <= -1:
        result = compute_pnl(is_log=True)  # simple returns have predicted a negative price
    return Scenario(
        name=shock.name,
        kind=ScenarioKind.SHOCK,
        changes=result.changes,
        contributions=result.changes * amounts,
        is_estimated=is_estimated,
        pnl_range=result.pnl_range,
    )


def _get_log_context(context: JointForecastContext, shock: Shock) -> JointForecastContext:
    if context.chain is not None:
        raise MixfitError(
            f"`--shock {shock}` is beyond a given model of simple returns. Fit the model with "
            "`--transform log-return`, or pass the tables in its place.",
            parameter="shock",
        )
    return context.log_return_context


def _predict_joint_mixture(
    context: JointForecastContext,
    horizon: Horizon,
    options: ForecastOptions,
    constraints: FloatArray,
    targets: FloatArray,
) -> MultivariateMixture:
    """Return the distribution of the total changes, to be conditioned on `targets`."""
    row_count = horizon.row_count
    if context.chain is not None:
        return context.approximate_fitted_model_total(row_count, options.drift, options.seed)
    joint = context.predict_total(horizon, options.drift).to_dense()
    changes = context.get_window(row_count).values
    return calibrate_betas(joint, constraints, targets, changes, row_count)


def _check_variation(
    context: JointForecastContext, horizon: Horizon, constraints: FloatArray, shock: Shock
) -> None:
    """Raise if one of `constraints` has been constant, as the return of cash is."""
    if context.chain is not None:
        return
    is_constant = detect_constant_series(constraints @ context.get_window(horizon.row_count).values)
    if is_constant.any():
        name, _ = shock.moves[int(is_constant.argmax())]
        raise MixfitError(
            f"`--shock {shock}`: {name} has had no volatility, so its move says nothing about the "
            "other series. Omit it, or fix the move of every position.",
            parameter="shock",
        )


def _check_consistency(marginal: MultivariateMixture, targets: FloatArray, shock: Shock) -> None:
    """Raise if `targets` break a close relation among the shocked series of `marginal`."""
    covariance = marginal.covariance
    sds = np.sqrt(covariance.diagonal())
    z = (targets - marginal.mean) / sds
    distance = np.sqrt(z @ np.linalg.solve(covariance / np.outer(sds, sds), z))
    if distance > MAX_DISTANCE_RATIO * max(float(np.linalg.norm(z)), 1.0):
        raise MixfitError(
            f"The moves of `--shock {shock}` are {distance:,.0f} standard deviations from how "
            "these series move together, so they say nothing about the others. Omit one of the "
            "series that track each other, or fix the move of every position.",
            parameter="shock",
        )
