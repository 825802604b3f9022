"""forecast, and the options that it shares with other commands."""

from typing import Any

from mixfit.cli import options
from mixfit.cli.book_options import BOOK_READING
from mixfit.cli.options import FILE, compose_decorators, define_command, define_option
from mixfit.limits import (
    DEFAULT_LEVELS,
    DEFAULT_WINDOW,
)
lazy from mixfit.cli.run import run_command

HORIZON_METAVAR = "PERIODS|TIME,..."
EXOG = define_option(
    "--exog",
    "FILE",
    "Dated predictors of volatility, such as VIX, or 0/1 for scheduled events; repeatable.",
    type=FILE,
    multiple=True,
)
RISK = compose_decorators(
    define_option(
        "--level",
        "P,...",
        f"Confidence levels.  [default: {','.join(map(str, DEFAULT_LEVELS))}]",
        multiple=True,
    ),
    define_option(
        "--horizon",
        HORIZON_METAVAR,
        "Periods such as 10, or calendar time such as 30d.  [default: 1]",
        multiple=True,
    ),
    define_option(
        "--position", "AMOUNT", "The money held, or under diff the units; negative if short."
    ),
    define_option("--book", "FILE|A=N,...", "A position file, or money by series.", type=FILE),
    BOOK_READING,
    EXOG,
)
COMMON = compose_decorators(
    options.INPUTS,
    define_option("--window", "ROWS", f"The estimation window.  [default: {DEFAULT_WINDOW}]"),
    define_option("--close-only", None, "Ignore the open, the high, the low and the volume."),
    options.OUTPUTS,
    options.TABLE,
)


@define_command("forecast", "Forecast prices, value at risk and expected shortfall.")
@RISK
@define_option(
    "--above", "PRICE", "Give the probability of ending above this; repeatable.", multiple=True
)
@define_option("--below", "PRICE", "The same, of ending below it.", multiple=True)
@define_option("--touch", "PRICE", "The same, of reaching it at any time.", multiple=True)
@define_option(
    "--drift", "RATE|fitted", "An annual drift, as 0.05 or 5%, or the fitted one.  [default: none]"
)
@define_option(
    "--replay", "START:END", "Apply a past period's moves to the book; repeatable.", multiple=True
)
@define_option(
    "--shock",
    "A=MOVE,...",
    "Fix moves, as SPY=-10%, and infer the rest; repeatable.",
    multiple=True,
)
@options.SEED
@COMMON
@options.JOINT
@options.UNATTENDED
@options.define_update_option(
    "--max-var", "AMOUNT", "Exit 4 if VaR at the first level and horizon is higher."
)
def forecast(inputs: tuple[str, ...], **keywords: Any) -> None:
    """\b
    Examples:
      mixfit forecast sample_data/wti.csv --position 100000
      mixfit forecast sample_data/wti.csv --horizon 30d --touch 55 --plot fan.png
      mixfit forecast sample_data/market.csv --book BANK=5000,OIL=-2000 --horizon 1,10
      mixfit forecast sample_data/market.csv --book BANK=5000,OIL=-2000 --shock TECH=-10%
      mixfit forecast sample_data/market.csv --book sample_data/holdings.csv --report risk.html

    Forecast the price as a Gaussian mixture of log returns, with the value at risk (VaR) and the
    expected shortfall (ES). Both are losses: a fraction of the position, or money for a book.

    INPUT is a table, to which a volatility model with mixture innovations is fitted; or a gmm, em
    or hmm model of returns or differences, which is used as it is.
    """
    run_command("forecast", inputs, keywords)
