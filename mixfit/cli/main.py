"""The `mixfit` command group."""

import gc
import os
import signal
import sys
from collections import UserDict
from collections.abc import Callable
from typing import Any, override

import click

from mixfit.errors import MixfitError, OptionError
from mixfit.version import __version__
lazy from mixfit.cli.commands import (
    allocate,
    apply,
    backtest,
    compare,
    fit,
    forecast,
    implied,
    inspect,
    pricing,
    sample,
)
lazy from mixfit.report.formatting import sanitize_text

# By section of `--help`. Each value loads its command on first use.
COMMAND_SECTIONS: dict[str, dict[str, Callable[[], click.Command]]] = {
    "Fit": {
        "kmeans": lambda: fit.kmeans,
        "em": lambda: fit.em,
        "gmm": lambda: fit.gmm,
        "hmm": lambda: fit.hmm,
        "compare": lambda: compare.compare,
    },
    "Inspect": {
        "describe": lambda: inspect.describe,
        "plot": lambda: inspect.plot,
    },
    "Use a model": {
        "eval": lambda: apply.evaluate,
        "score": lambda: apply.score,
        "sample": lambda: sample.sample,
    },
    "Forecast": {
        "forecast": lambda: forecast.forecast,
        "backtest": lambda: backtest.backtest,
        "option": lambda: pricing.option,
        "implied": lambda: implied.implied,
        "allocate": lambda: allocate.allocate,
    },
}


class _LazyCommands(UserDict[str, Any]):
    """Commands by name. click can list the names, to suggest one, without importing any."""

    @override
    def __getitem__(self, name: str) -> Any:
        return self.data[name]()


class _MixfitGroup(click.Group):
    @override
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, loaders in COMMAND_SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:8}", load().short_help or "") for name, load in loaders.items()]
                )

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MixfitError as error:
            click.echo(f"Error: {sanitize_text(str(error))}", err=True)
            if isinstance(error, OptionError):
                click.echo(f"Try 'mixfit {ctx.invoked_subcommand} --help' for help.", err=True)
            ctx.exit(error.exit_code)
        except MemoryError:
            message = "Out of memory. Use fewer rows or series, or a machine with more memory."
            raise click.ClickException(message) from None


@click.group(
    "mixfit",
    cls=_MixfitGroup,
    commands=_LazyCommands({**loaders for loaders in COMMAND_SECTIONS.values()}),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="mixfit")
def cli() -> None:
    """Fit probability densities to price series.

    \b
    Examples:
      mixfit gmm sample_data/wti.csv --plot fit.png
      mixfit kmeans sample_data/wti.csv | mixfit em | mixfit gmm -o model.json
      mixfit forecast sample_data/wti.csv --position 100000

    To fit a mixture, use gmm: it searches many starts for the highest likelihood. em runs textbook
    EM from a single start, and may end on a local maximum.

    Tables go to standard error, and JSON to standard output unless that is a terminal.
    """


def main() -> None:
    # The matrices are small, so BLAS threads cost start-up time and gain nothing.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Unwind the stack on SIGTERM, so that partial temporary files are removed.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    # Imports create many objects and no garbage. Collecting, also at exit, is a fifth of a run.
    gc.set_threshold(200_000)
    try:
        cli(prog_name="mixfit")
    finally:
        gc.freeze()
