"""python -m benchmarks [NAME]...: print the named benchmarks, or all of them, as Markdown tables.

The name `quick` runs the headline benchmarks on fewer cases.
"""

import sys
from importlib import import_module

from benchmarks.measure import report_missing_peer

HEADLINE_NAMES = ("quality", "fits", "states", "joint", "forecasting", "portfolios", "processes")
OTHER_NAMES = ("bootstrap", "books", "release", "reading", "commands", "growth", "priors")
FEATURE_NAMES = (
    "selection",
    "compare",
    "density_bands",
    "regimes",
    "range_models",
    "exogenous",
    "implied",
    "scenarios",
)
BENCHMARK_NAMES = (*HEADLINE_NAMES, *OTHER_NAMES, *FEATURE_NAMES)
PEER_MODULES = {
    "arch",
    "ckwrap",
    "hmmlearn",
    "jumpmodels",
    "oipd",
    "ckmeans",
    "multiarch",
    "skfolio",
    "sklearn",
    "statsmodels",
}


def run_benchmark(name: str, **options: bool) -> None:
    """Call `main(**options)` of the module `name`, unless it requires a peer that is missing."""
    try:
        import_module(f"benchmarks.{name}").main(**options)
    except ModuleNotFoundError as error:
        package_name = (error.name or "").partition(".")[0]
        if package_name not in PEER_MODULES:
            raise
        report_missing_peer(package_name, f"the rest of `{name}`")


def main(names: list[str]) -> None:
    if unknown_names := sorted(set(names) - {*BENCHMARK_NAMES, "quick"}):
        raise SystemExit(
            f"Unknown benchmark {', '.join(unknown_names)}: expected quick or any of "
            f"{', '.join(BENCHMARK_NAMES)}."
        )
    for name in names or BENCHMARK_NAMES:
        if name == "quick":
            for headline_name in HEADLINE_NAMES:
                run_benchmark(headline_name, quick=True)
        else:
            run_benchmark(name)


if __name__ == "__main__":
    main(sys.argv[1:])
