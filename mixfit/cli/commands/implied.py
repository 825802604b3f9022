"""implied."""

from typing import Any

import click

from mixfit.cli import options
from mixfit.cli.options import FILE, define_command, define_option
from mixfit.options.implied import EXERCISE_STYLES
from mixfit.options.table import POLICIES
lazy from mixfit.cli.run import run_command

TERMS_SECTION = "If the chain does not give them"
HISTORY_SECTION = "Beside history"


@define_command("implied", "Fit the risk-neutral density in an option chain.")
@click.argument("chains", nargs=-1, type=FILE, metavar="[CHAIN]...")
@define_option("--expiry", "DATE", "Fit this expiry; repeatable.  [default: each]", multiple=True)
@define_option(
    "--above",
    "PRICE|+N%",
    "Give the probability of ending above this price or change; repeatable.",
    multiple=True,
)
@define_option("--below", "PRICE|-N%", "The same, of ending below it.", multiple=True)
@define_option("-k", "N", "The number of lognormals.  [default: by cross-validation]")
@define_option("--root", "NAME", "Use only the contracts with this root, as SPXW.")
@define_option("--date", "DATE", "The date of the quotes.", section=TERMS_SECTION)
@define_option("--spot", "PRICE", "The price of the underlying.", section=TERMS_SECTION)
@define_option("--rate", "RATE", "The annual interest rate, as 0.04 or 4%.", section=TERMS_SECTION)
@define_option("--forward", "PRICE", "The forward or futures price.", section=TERMS_SECTION)
@define_option(
    "--exercise",
    "|".join(EXERCISE_STYLES),
    "The exercise style.",
    choices=EXERCISE_STYLES,
    section=TERMS_SECTION,
)
@define_option(
    "--prices", "FILE", "Add the forecast from this history.", type=FILE, section=HISTORY_SECTION
)
@define_option(
    "-c --column", "NAME|NUMBER", "Its column.  [default: the close]", section=HISTORY_SECTION
)
@define_option(
    "--where", "COLUMN=VALUE", "Only its rows that match.", multiple=True, section=HISTORY_SECTION
)
@define_option(
    "--outliers",
    "|".join(POLICIES),
    "The treatment of a suspected bad print in it.",
    choices=POLICIES,
    section=HISTORY_SECTION,
)
@options.OUTPUTS
@options.DIALECT
@options.EXECUTION
def implied(chains: tuple[str, ...], **keywords: Any) -> None:
    """\b
    Examples:
      mixfit implied sample_data/chain.csv --below -10% --prices sample_data/wti.csv
      mixfit implied sample_data/chain.csv --expiry 2019-02-15 | mixfit option --strike 40:55:5

    Fit a mixture of lognormals to the quotes of each expiry, with its mean at the forward from
    put-call parity. Its probabilities are risk-neutral: they include the price of risk.

    CHAIN is a table of option quotes as downloaded: a row for each contract, or calls and puts on
    either side of the strike, with bids and asks or with one price.
    """
    run_command("implied", chains, keywords)
