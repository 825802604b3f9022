"""The options that say how to read `--book` or `--current`."""

from mixfit.cli.options import compose_decorators, define_option

BOOK_READING = compose_decorators(
    define_option("--book-column", "NAME", "The position file's column of amounts."),
    define_option(
        "--book-units",
        "UNITS",
        "What the amounts are: money, quantity or weight. With quantity, a position file is "
        "revalued at the latest prices.",
        choices=("money", "quantity", "weight"),
    ),
    define_option("--book-sheet", "NAME", "The position workbook's sheet, or its number."),
    define_option("--book-encoding", "NAME", "The position file's encoding.  [default: utf-8]"),
    define_option("--exclude-unpriced", None, "Omit positions that have no price series."),
    define_option("--base-currency", "CODE", "Convert through inputs named like EURUSD."),
)
