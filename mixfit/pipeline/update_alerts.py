"""`--max-var`: the alert on a forecast's value at risk."""

from mixfit.data.transforms import TRANSFORMS
from mixfit.errors import MixfitError
from mixfit.options.parsers import Percentage
from mixfit.report.formatting import format_amount, format_level, format_percent
from mixfit.serialization import Document


def list_var_alerts(document: Document, name: str | None, max_var: float) -> list[str]:
    """Return an alert if the first VaR in `document`, a forecast of `name`, exceeds `max_var`.

    The limit is money for a book or a position, and otherwise in the units of the VaR itself.
    """
    risk = document["risk"][0]
    if "series" in risk:
        raise MixfitError(
            "`--max-var` needs one VaR, and a joint forecast has one for each series. Pass a "
            "`--book`, or omit `--joint`.",
            parameter="max_var",
        )
    is_amount = risk.get("var_amount") is not None
    is_fraction = not is_amount and TRANSFORMS[document["forecast"]["transform"]].is_relative
    is_percentage = isinstance(max_var, Percentage)
    if is_fraction and max_var >= 1 and not is_percentage:
        raise MixfitError(
            f"Invalid `--max-var {max_var:g}`: this VaR is a fraction of the position. Pass a "
            "limit such as 5%, or the amount held as `--position`.",
            parameter="max_var",
        )
    if is_percentage and not is_fraction:
        raise MixfitError(
            f"Invalid `--max-var {format_level(max_var)}`: expected an amount, as this VaR is one.",
            parameter="max_var",
        )
    var = risk["var_amount" if is_amount else "var"]
    if var <= max_var:
        return []
    var_text = format_percent(var, 2) if is_fraction else format_amount(var)
    limit_text = format_level(max_var) if is_fraction else f"{max_var:,.12g}"
    subject = f"{name} has a" if name else "the forecast has a"
    horizon = document["forecast"]["horizon"]
    period = "" if horizon == 1 else f" over {horizon:,g} periods"
    alert = (
        f"VaR: {subject} {format_level(risk['level'])} VaR of {var_text}{period}, more than "
        f"--max-var {limit_text}."
    )
    return [alert]
