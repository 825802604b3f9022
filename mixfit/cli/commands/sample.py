"""sample."""

from typing import Any

from mixfit.cli import options
from mixfit.cli.options import define_command, define_option
from mixfit.options.sample import DEFAULT_DRAW_COUNT
lazy from mixfit.cli.run import run_model_command


@define_command("sample", "Draw random values, or Monte Carlo price paths.")
@options.MODEL_AND_TABLES
@define_option("-n", "N", f"The number of draws.  [default: {DEFAULT_DRAW_COUNT}]")
@define_option("--paths", "N", "Simulate this many price paths from the last row instead.")
@define_option(
    "--horizon", "PERIODS|TIME", "The length of a path, as 10 or 30d.  [default: the forecast's]"
)
@define_option(
    "--drift", "RATE|fitted", "The annual drift of the paths.  [default: as in the forecast]"
)
@options.SEED
@options.CSV_OUTPUT
@options.QUIET
@options.TABLE
def sample(model: str | None, tables: tuple[str, ...], csv: str | None, **keywords: Any) -> None:
    """\b
    Examples:
      mixfit gmm sample_data/wti.csv | mixfit sample -n 5
      mixfit hmm sample_data/coin.csv | mixfit sample -n 365 --seed 7 -o path.csv
      mixfit forecast sample_data/wti.csv | mixfit sample --paths 1000 --horizon 30d -o paths.csv

    Write CSV of independent draws from MODEL or, from an hmm, of one sequence with its regimes.

    With --paths, write the path, step, date and price of Monte Carlo paths, whose quantiles are
    those of mixfit forecast. MODEL is a forecast, or a gmm, em or hmm model of returns or
    differences. The paths start from the last row of its own data, or of TABLE.
    """
    run_model_command("sample", model, tables, keywords | {"csv": "-" if csv is None else csv})
