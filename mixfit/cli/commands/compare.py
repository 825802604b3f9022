"""compare."""

from typing import Any

from mixfit.cli import options
from mixfit.cli.options import define_command, define_option
from mixfit.options.compare import CANDIDATE_NAMES, DEFAULT_FOLD_COUNT, VALIDATION_SCHEMES
lazy from mixfit.cli.run import run_command


@define_command("compare", "Find the best density, by cross-validation.")
@options.INPUTS
@define_option(
    "--validation",
    "|".join(VALIDATION_SCHEMES),
    "Hold out consecutive blocks, or values at random.  [default: blocked if they are serially "
    "dependent]",
    choices=VALIDATION_SCHEMES,
)
@define_option("--folds", "N", f"The number of folds.  [default: {DEFAULT_FOLD_COUNT}]")
@define_option(
    "--candidates",
    "NAME,...",
    f"Only these: {', '.join(CANDIDATE_NAMES)}. Add -K to a mixture for K components, as gmm-3.  "
    "[default: all that suit the values]",
    choices=CANDIDATE_NAMES,
)
@options.OUTPUTS
@options.BINS
@options.TABLE
def compare(inputs: tuple[str, ...], **keywords: Any) -> None:
    """\b
    Examples:
      mixfit compare sample_data/coin.csv --validation random --plot best.png
      mixfit compare sample_data/wti.csv --transform log-return | mixfit forecast
      mixfit compare sample_data/wti.csv --transform return --candidates normal,nig,gmm-3

    Fit mixtures, an adaptive kernel estimate and the textbook families, and rank them by their
    out-of-sample log score. The result is their stacked density, as a Gaussian mixture.

    Price levels get two scores. Random folds measure how well a density traces this histogram,
    and blocked folds how well it describes another period.

    INPUT is a table or a model document; by default, standard input.
    """
    run_command("compare", inputs, keywords)
