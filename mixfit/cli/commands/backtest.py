"""backtest."""

from typing import Any

from mixfit.cli import options
from mixfit.cli.commands.forecast import COMMON, RISK
from mixfit.cli.options import FILE, define_command, define_option
from mixfit.limits import DEFAULT_REFIT
lazy from mixfit.cli.run import run_command


@define_command("backtest", "Test forecasts and value at risk out of sample.")
@RISK
@define_option("--refit", "ROWS", f"The interval between refits.  [default: {DEFAULT_REFIT}]")
@COMMON
@options.define_output_option(
    "--daily csv", "FILE", "Also write each row's forecasts as CSV.", type=FILE
)
@options.JOINT
def backtest(inputs: tuple[str, ...], **keywords: Any) -> None:
    """\b
    Examples:
      mixfit backtest sample_data/wti.csv --plot breaches.png
      mixfit backtest sample_data/coin.csv --window 500 --position -1 --daily days.csv
      mixfit backtest sample_data/market.csv --book BANK=5000,OIL=-2000 --window 500
      mixfit hmm sample_data/coin.csv --transform log-return -k 2 | mixfit backtest

    Run a walk-forward test: forecast each value from those before it. The default forecaster is
    compared with a static mixture, a normal and historical simulation. A gmm, em or hmm model as
    INPUT is refitted with its k and family, and is judged first.
    """
    run_command("backtest", inputs, keywords)
