"""describe and plot."""

from typing import Any

from mixfit.cli import options
from mixfit.cli.options import FILE, define_command, define_option
from mixfit.options.plot import PLOT_KINDS
lazy from mixfit.cli.run import run_command, run_model_command


@define_command("describe", "Moments, a test of normality, and data checks.")
@options.INPUTS
@options.OUTPUTS
@options.BINS
@options.TABLE
@options.JOINT
def describe(inputs: tuple[str, ...], **keywords: Any) -> None:
    """\b
    Examples:
      mixfit describe sample_data/wti.csv --transform log-return --plot look.png
      mixfit describe sample_data/coin.csv --last 100

    Show the moments, a test of normality, the quantiles beside a normal's, and a histogram. Check
    the file for gaps in the dates, stale prices, bad prints and unadjusted splits.

    INPUT is a table or a model document; by default, standard input.
    """
    run_command("describe", inputs, keywords)


@define_command("plot", "Draw a saved model, without refitting.")
@options.MODEL_AND_TABLES
@define_option(
    "-o --output plot", "FILE", "The figure: .png, .svg or .pdf.", type=FILE, required=True
)
@define_option(
    "--kind", "KIND", "What to draw.  [default: density, or a forecast's fan]", choices=PLOT_KINDS
)
@options.BINS
@options.BAND
@options.QUIET
@options.TABLE
def plot(model: str | None, tables: tuple[str, ...], **keywords: Any) -> None:
    """\b
    Examples:
      mixfit gmm sample_data/wti.csv | mixfit plot -o fit.png
      mixfit hmm sample_data/coin.csv | mixfit plot --kind report -o report.pdf
      mixfit gmm sample_data/wti.csv --transform log-return | mixfit plot --band 200 -o band.png

    \b
    Draw MODEL against its own data, or against TABLE.
      density    the histogram and the model, also on a log scale for the tails
      qq         the data's quantiles against the model's and against a normal's
      regimes    the series over time, colored by regime
      report     those three in one figure
      zones      a model of levels, as bands across the price chart
      trace      the iterations of a fit that was made with --trace
      selection  BIC against k, for a fit that was made with -k auto or a range
      fan        a forecast's quantiles over time
    """
    run_model_command("plot", model, tables, keywords)
