"""option."""

from typing import Any

from mixfit.cli import options
from mixfit.cli.commands.forecast import COMMON, EXOG, HORIZON_METAVAR
from mixfit.cli.options import define_command, define_option
lazy from mixfit.cli.run import run_command


@define_command("option", "Price European options, with implied volatilities and Greeks.")
@define_option(
    "--strike", "K|LOW:HIGH:STEP,...", "Strikes, or ranges of them.  [required]", multiple=True
)
@define_option("--horizon", HORIZON_METAVAR, "The time to expiry, as 21 or 30d.", multiple=True)
@define_option("--rate", "RATE", "The annual interest rate, as 0.04 or 4%.  [default: 0]")
@define_option("--yield yield_", "RATE", "The asset's annual yield.  [default: 0]")
@define_option("--spot", "PRICE", "The current price.  [default: the last]")
@define_option("--periods-per-year", "N", "Rows in a year.  [default: from the dates]")
@options.SEED
@EXOG
@COMMON
def option(inputs: tuple[str, ...], **keywords: Any) -> None:
    """\b
    Examples:
      mixfit option sample_data/wti.csv --strike 40:50:5 --horizon 30d --rate 0.03

    Price European calls and puts under the forecast distribution, shifted so that the expected
    price is the forward. These are model values from history, not market quotes. Rates are
    continuously compounded.

    INPUT is a table, or a gmm, em or hmm model of returns, and then --horizon is required. Or it
    is a model from implied, which has the market's own expiry, forward and rate.
    """
    run_command("option", inputs, keywords)
