"""The click declarations of shared options.

They supply names, help text and shell completion. Values reach the option records as text, and
the records hold every default and all validation.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, override

import click

from mixfit.options.table import COLUMN_CONTENTS, DECIMAL_MARKS, POLICIES, TRANSFORM_NAMES

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

# Existence is not checked here: a missing file is bad input (exit 1), not wrong usage (exit 2).
FILE = click.Path(readable=False, allow_dash=True)


class SectionOption(click.Option):
    """An option that `--help` lists under the heading `section`."""

    def __init__(self, *args: Any, section: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.section = section


class SectionCommand(click.Command):
    @override
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records_by_section: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                section = getattr(parameter, "section", "Options")
                records_by_section.setdefault(section, []).append(record)
        for section, records in records_by_section.items():
            with formatter.section(section):
                formatter.write_dl(records, col_max=22)


def define_command(name: str, summary: str) -> Callable[[Callable[..., Any]], SectionCommand]:
    return click.command(name, cls=SectionCommand, short_help=summary)


def compose_decorators(*decorators: Decorator) -> Decorator:
    def apply_decorators(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def define_option(
    names: str,
    metavar: str | None,
    help_text: str,
    *,
    section: str = "Options",
    choices: tuple[str, ...] = (),
    **attributes: Any,
) -> Decorator:
    """Declare an option with the space-separated `names`; without a `metavar`, a flag.

    An option that is not passed has the value None. `choices` serve shell completion.
    """
    if metavar is None:
        attributes |= {"is_flag": True, "default": None}
    if attributes.get("multiple"):
        attributes["callback"] = lambda _context, _parameter, values: values or None
    if choices:
        attributes["shell_complete"] = lambda _context, _parameter, prefix: [
            choice for choice in choices if choice.startswith(prefix)
        ]
    return click.option(
        *names.split(),
        cls=SectionOption,
        section=section,
        metavar=metavar,
        help=help_text,
        **attributes,
    )


define_output_option = partial(define_option, section="Output")
_define_selection_option = partial(define_option, section="Which values")
_define_dialect_option = partial(define_option, section="If the file is misread")
_define_batch_option = partial(define_option, section="Many series")
define_update_option = partial(define_option, section="Unattended runs")

SEED = define_option("--seed", "N", "The seed of the random draws.  [default: 0]")
INPUTS = click.argument("inputs", nargs=-1, type=FILE, metavar="[INPUT]...")
MODEL = click.argument("model", required=False, type=FILE)
MODEL_AND_TABLES = compose_decorators(
    MODEL, click.argument("tables", nargs=-1, type=FILE, metavar="[TABLE]...")
)

QUIET = define_output_option("-q --quiet", None, "Show nothing but errors and alerts.")
JSON_OUTPUT = define_output_option(
    "-o --output json", "FILE", "Write the JSON here; - for standard output.", type=FILE
)
CSV_OUTPUT = define_output_option(
    "-o --output csv", "FILE", "Write the CSV here; - for standard output.", type=FILE
)
REPORT = define_output_option(
    "--report", "FILE.html", "Write the tables and figures as one HTML page.", type=FILE
)
OUTPUTS = compose_decorators(
    JSON_OUTPUT,
    define_output_option("--plot", "FILE", "Draw a figure: .png, .svg or .pdf.", type=FILE),
    REPORT,
    QUIET,
)
BINS = define_output_option(
    "--bins", "N", "The number of histogram bins.  [default: enough to show every component]"
)
BAND = define_output_option(
    "--band", "DRAWS", "Draw a 95% confidence band from this many bootstrap draws, as 200."
)

DIALECT = compose_decorators(
    _define_dialect_option("--date-format", "FORMAT", "How dates are written, as %d/%m/%Y."),
    _define_dialect_option("--delimiter", "CHARACTER", "The field separator."),
    _define_dialect_option("--decimal", ".|,", "The decimal mark.", choices=DECIMAL_MARKS),
    _define_dialect_option("--encoding", "NAME", "The text encoding.  [default: utf-8]"),
    _define_dialect_option("--sheet", "NAME|NUMBER", "The sheet of a workbook."),
)
EXECUTION = compose_decorators(
    _define_batch_option(
        "--jobs", "N", "The number of processes.  [default: one for each core, on long runs]"
    ),
    _define_batch_option("--scheduler", "ADDRESS", "Send the work to this Dask cluster."),
)
TABLE = compose_decorators(
    _define_selection_option(
        "-c --column",
        "NAME|NUMBER",
        "The column of values; repeat it for several series.  [default: the close]",
        multiple=True,
    ),
    _define_selection_option(
        "--transform",
        "KIND",
        f"The function of the prices to use: {', '.join(TRANSFORM_NAMES)}.",
        choices=TRANSFORM_NAMES,
    ),
    _define_selection_option(
        "--holds",
        "KIND",
        f"What the column contains: {', '.join(COLUMN_CONTENTS)}.",
        choices=COLUMN_CONTENTS,
    ),
    _define_selection_option("--resample", "LENGTH", "Use longer bars, as 4h, 1d, 1w or 1mo."),
    _define_selection_option(
        "--where", "COLUMN=VALUE", "Only the rows that match; repeatable.", multiple=True
    ),
    _define_selection_option("--since", "DATE", "Only rows on or after this date, as 2024-01-31."),
    _define_selection_option("--until", "DATE", "Only rows on or before this date."),
    _define_selection_option("--last", "N", "Only the last N values."),
    _define_selection_option(
        "--outliers",
        "|".join(POLICIES),
        "The treatment of a suspected bad print or unadjusted split.",
        choices=POLICIES,
    ),
    _define_selection_option(
        "--gaps",
        "|".join(POLICIES),
        "The treatment of changes across gaps and in closed markets.  [default: drop]",
        choices=POLICIES,
    ),
    _define_selection_option("--strict", None, "Stop at an unreadable row; by default, skip it."),
    _define_dialect_option("--date-column", "NAME|NUMBER", "The column of dates."),
    DIALECT,
    _define_batch_option(
        "--by", "COLUMN", "One series for each value in this column. Name plots {series}.png."
    ),
    _define_batch_option("--all-columns", None, "One series for each column of values."),
    EXECUTION,
)
JOINT = _define_batch_option("--joint", None, "One model of all the series, joined by date.")
ROLLING = compose_decorators(
    _define_batch_option("--rolling", "ROWS", "Refit a rolling window of this many values."),
    _define_batch_option("--every", "ROWS", "The step between windows.  [default: a tenth]"),
)
UNATTENDED = compose_decorators(
    define_update_option(
        "--update", "FILE", "Refit the model in FILE, and replace it atomically.", type=FILE
    ),
    define_update_option("--history", "FILE", "Append a line to FILE for each refit.", type=FILE),
    define_update_option("--max-age", "AGE", "Exit 3 if the last row is older, as 4d."),
    define_update_option(
        "--max-drift", "DISTANCE", "Exit 4 if the CDF has moved further than this, as 0.05."
    ),
    define_update_option("--force", None, "Update although the data shrank or an option changed."),
)
