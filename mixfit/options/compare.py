"""Options of `compare`."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from mixfit.options.parsers import make_choice_parser, make_integer_parser, make_list_parser
from mixfit.options.record import OptionRecord

VALIDATION_SCHEMES = ("blocked", "random")
DEFAULT_FOLD_COUNT = 5
MAX_FOLD_COUNT = 50
MAX_CANDIDATE_K = 20
TEXTBOOK_NAMES = (
    *("normal", "student-t", "skew-t", "laplace", "ged", "nig", "johnson-su"),
    *("lognormal", "gamma"),
)
KERNEL_NAME = "kde"
MIXTURE_NAMES = ("gmm", "t-mixture", "lognormal-mixture")  # a candidate's name ends in "-K"
CANDIDATE_NAMES = (*TEXTBOOK_NAMES, KERNEL_NAME, *MIXTURE_NAMES)


def split_candidate_name(name: str) -> tuple[str, int | None]:
    """Return the kind of candidate in `name`, and its number of components if it has one."""
    if match := re.fullmatch(r"(.+)-([0-9]{1,6})", name):
        return match[1], int(match[2])
    return name, None


def _parse_candidate_name(value: Any) -> str:
    kind, k = split_candidate_name(str(value).strip().lower())
    if k is None and kind in CANDIDATE_NAMES:
        return kind
    if k is not None and kind in MIXTURE_NAMES and 1 <= k <= MAX_CANDIDATE_K:
        return f"{kind}-{k}"
    raise ValueError(
        f"expected names from {', '.join(CANDIDATE_NAMES)}. A mixture's name may end in its number "
        f"of components, from 1 to {MAX_CANDIDATE_K}, as in gmm-3."
    )


def _parse_candidate_names(value: Any) -> tuple[str, ...]:
    if not (names := make_list_parser(_parse_candidate_name)(value)):
        raise ValueError("expected at least one name.")
    return tuple(dict.fromkeys(names))


@dataclass(frozen=True, kw_only=True)
class CompareOptions(OptionRecord):
    """None leaves a choice to the data."""

    validation: Annotated[str | None, make_choice_parser(VALIDATION_SCHEMES)] = None
    folds: Annotated[int, make_integer_parser(2, MAX_FOLD_COUNT)] = DEFAULT_FOLD_COUNT
    candidates: Annotated[tuple[str, ...] | None, _parse_candidate_names] = None
