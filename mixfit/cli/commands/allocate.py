"""allocate."""

from typing import Any

from mixfit.cli.book_options import BOOK_READING
from mixfit.cli.commands.forecast import COMMON
from mixfit.cli.options import FILE, define_command, define_option
from mixfit.limits import DEFAULT_RISK_AVERSION, OBJECTIVES
lazy from mixfit.cli.run import run_command


@define_command("allocate", "Optimize portfolio weights for the least risk.")
@define_option(
    "--objective", "GOAL", f"One of {', '.join(OBJECTIVES)}.  [default: es]", choices=OBJECTIVES
)
@define_option("--level", "P", "The confidence level of ES.  [default: 0.975]")
@define_option("--min-weight", "WEIGHT", "Negative to allow short positions.  [default: 0]")
@define_option("--max-weight", "WEIGHT", "The cap on each series, as 0.4 or 40%.  [default: 1]")
@define_option(
    "--bounds", "FILE|A=MIN:MAX,...", "Bounds on the weights of single series.", type=FILE
)
@define_option(
    "--expected-returns", "FILE|A=R,...", "Annual, by series.  [default: no drift]", type=FILE
)
@define_option("--risk-aversion", "N", f"For utility.  [default: {DEFAULT_RISK_AVERSION:g}]")
@define_option("--current", "FILE|A=N,...", "The positions now held; lists the trades.", type=FILE)
@BOOK_READING
@define_option("--cost", "BPS", "The transaction cost, in basis points.")
@define_option("--rebalance", "ROWS", "Add a walk-forward test that rebalances this often.")
@COMMON
def allocate(inputs: tuple[str, ...], **keywords: Any) -> None:
    """\b
    Examples:
      mixfit allocate sample_data/market.csv --all-columns --max-weight 0.4
      mixfit allocate sample_data/market.csv --all-columns --current BANK=5000,OIL=5000 --cost 10

    Choose weights that sum to 1 under the joint forecast, and show their risk beside that of
    equal weights. forecast --book takes the document.

    INPUT is several series, or a joint gmm or hmm model of returns.
    """
    run_command("allocate", inputs, keywords)
