"""eval and score."""

from typing import Any

from mixfit.cli import options
from mixfit.cli.options import FILE, define_command, define_option
from mixfit.limits import DEFAULT_REFIT, DEFAULT_WINDOW
lazy from mixfit.cli.run import run_model_command


@define_command("eval", "Evaluate the density, the CDF and quantiles.")
@options.MODEL
@define_option("--at", "X,...", "The values to evaluate at.", multiple=True)
@define_option("--quantile", "P,...", "The probabilities of the quantiles.", multiple=True)
@options.JSON_OUTPUT
@options.REPORT
@options.QUIET
def evaluate(model: str | None, **keywords: Any) -> None:
    """\b
    Examples:
      mixfit gmm sample_data/wti.csv | mixfit eval --at 20,50,100
      mixfit forecast sample_data/wti.csv | mixfit eval --quantile 0.001,0.01

    Give the density and the CDF of MODEL at each value, and then at each quantile. With neither
    option, give the usual quantiles.
    """
    run_model_command("eval", model, (), keywords)


@define_command("score", "Give each row a log density, a percentile and a regime.")
@options.MODEL_AND_TABLES
@define_option("--smoothed", None, "Use later rows too for each hidden state: in-sample only.")
@define_option(
    "--hysteresis", "P", "Change the regime only when another state's probability reaches P."
)
@define_option("--walk-forward", None, "Score out of sample: refit the model on earlier rows only.")
@define_option("--window", "ROWS", f"The values in each refit.  [default: {DEFAULT_WINDOW}]")
@define_option("--refit", "ROWS", f"The interval between refits.  [default: {DEFAULT_REFIT}]")
@define_option("--close-only", None, "Do not use the high and low in walk-forward regimes.")
@options.CSV_OUTPUT
@options.define_output_option("--plot", "FILE", "Draw the regimes: .png, .svg or .pdf.", type=FILE)
@options.REPORT
@options.QUIET
@options.TABLE
def score(model: str | None, tables: tuple[str, ...], **keywords: Any) -> None:
    """\b
    Examples:
      mixfit gmm sample_data/coin.csv | mixfit score -o scores.csv
      mixfit hmm sample_data/coin.csv --last 500 | mixfit score - sample_data/coin.csv
      mixfit hmm sample_data/coin.csv --transform log-return -k 2 | mixfit score --walk-forward

    Write CSV with date, value, log_density, percentile, regime and p1 to pk for each row of
    MODEL's own data, or of TABLE read with the model's column and transform. Hidden states are
    filtered, but the parameters have seen every row of the fit. With --walk-forward, MODEL gives
    only its method, k and family, and no label depends on a later row.
    """
    run_model_command("score", model, tables, keywords)
