"""The command registry, and the request that both front ends build from keywords."""

from collections.abc import Callable, Mapping
from typing import Any

from mixfit.options.run import ExecutionOptions
from mixfit.options.table import InputOptions
from mixfit.pipeline.named_numbers import load_named_numbers
from mixfit.pipeline.request import Command, Request
lazy from mixfit.pipeline.allocation_bounds import load_bounds_option
lazy from mixfit.pipeline.commands import (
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

# Each value loads its command on first use, so that a run imports only its own.
COMMAND_LOADERS: Mapping[str, Callable[[], Command]] = frozendict(
    kmeans=lambda: fit.KMEANS_COMMAND,
    em=lambda: fit.EM_COMMAND,
    gmm=lambda: fit.GMM_COMMAND,
    hmm=lambda: fit.HMM_COMMAND,
    compare=lambda: compare.COMPARE_COMMAND,
    describe=lambda: inspect.DESCRIBE_COMMAND,
    plot=lambda: inspect.PLOT_COMMAND,
    eval=lambda: apply.EVAL_COMMAND,
    score=lambda: apply.SCORE_COMMAND,
    sample=lambda: sample.SAMPLE_COMMAND,
    forecast=lambda: forecast.FORECAST_COMMAND,
    backtest=lambda: backtest.BACKTEST_COMMAND,
    option=lambda: pricing.OPTION_COMMAND,
    implied=lambda: implied.IMPLIED_COMMAND,
    allocate=lambda: allocate.ALLOCATE_COMMAND,
)


def build_request(name: str, keywords: Mapping[str, Any], returns_object: bool = False) -> Request:
    """Validate the `keywords` of the command `name`, and load the files that they name."""
    command = COMMAND_LOADERS[name]()
    inputs = InputOptions.from_keywords(keywords)
    execution = ExecutionOptions.from_keywords(keywords)
    numbers, option_paths, book_source = load_named_numbers(keywords)
    bounds, bounds_paths = load_bounds_option(keywords) if "bounds" in keywords else ({}, {})
    positional = {"method": name} if command.is_fit else {}
    options = command.options_type.from_keywords({**keywords, **numbers, **bounds}, **positional)
    if command.select_variant:
        command = command.select_variant(options) or command
    return Request(
        command=command,
        options=options,
        inputs=inputs,
        execution=execution,
        book=numbers.get("book"),
        book_source=book_source,
        option_paths=option_paths | bounds_paths,
        exog=_list_tables(keywords.get("exog")),
        returns_object=returns_object,
    )


def _list_tables(value: Any) -> tuple[Any, ...] | None:
    """Return `value`, one table or a list of them, as a tuple; None if it names no table."""
    if isinstance(value, list | tuple):
        return tuple(value) or None
    return None if value is None else (value,)
