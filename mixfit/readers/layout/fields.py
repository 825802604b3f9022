"""Detect the delimiter, split single lines into fields, and repair quotes."""

import csv
import re
from collections.abc import Sequence

from mixfit.errors import MixfitError
from mixfit.readers.cells.kinds import CellKind, classify_cell
from mixfit.readers.files.text import MAX_QUOTED_LINES

_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
_CANDIDATE_DELIMITERS = "\t;|,"
_DELIMITER_SAMPLE_LINES = 30
_MIN_DATE_DIGITS = 6


def split_fields(line: str, delimiter: str) -> list[str]:
    """Return the fields of `line` without padding. A space as `delimiter` means runs of spaces."""
    if delimiter == " ":
        line = line.strip()
    if '"' not in line:
        fields = re.split(" +", line) if delimiter == " " else line.split(delimiter)
    else:
        try:
            fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error:  # a field beyond the module's size limit
            return [line]
    return [field.strip() for field in fields]


def resolve_delimiter(lines: Sequence[str], delimiter: str | None, decimal: str | None) -> str:
    """Return the character that the option `delimiter` names, or else infer one from `lines`."""
    if delimiter is None:
        return _infer_delimiter(lines, decimal)
    character = _NAMED_DELIMITERS.get(delimiter.lower(), delimiter)
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise MixfitError(
            f"`--delimiter` must be one ASCII character, tab or space, not {delimiter!r}.",
            parameter="delimiter",
        )
    return character


def repair_quotes(lines: Sequence[str], delimiter: str) -> list[str]:
    """Return `lines` with an even number of quotes on each, and their numbering unchanged.

    A quoted cell that spans lines is joined onto its first line, which leaves the others blank.
    An unpaired quote is replaced, so that it affects no other line.
    """
    repaired = list(lines)
    separator = re.escape(delimiter)
    field_pattern = rf'(?: *"(?:[^"]|"")*+" *|[^"{separator}]*+)'
    for start, line in enumerate(repaired):
        if line.count('"') % 2 == 0:
            continue
        following = range(start + 1, min(start + MAX_QUOTED_LINES, len(repaired)))
        stop = next((i + 1 for i in following if repaired[i].count('"') % 2), start + 1)
        joined_line = " ".join(repaired[start:stop])
        if re.fullmatch(rf"{field_pattern}(?:{separator}{field_pattern})*+", joined_line):
            repaired[start:stop] = [joined_line] + [""] * (stop - start - 1)
            continue
        prefix, _, suffix = line.rpartition('"')
        if prefix.rstrip(" ")[-1:] in ("", delimiter):  # an opening quote: the rest is one cell
            suffix = suffix.replace(delimiter, " ")
        repaired[start] = f"{prefix}\u201d{suffix}"
    return repaired


def _infer_delimiter(lines: Sequence[str], decimal: str | None) -> str:
    """Return the delimiter that leaves the most characters of `lines` in numbers and dates."""
    declaration = r'"?sep=(?P<delimiter>[!#-/:-@^|~\t])"?[,;\t]*'
    if match := re.fullmatch(declaration, lines[0], re.IGNORECASE):
        return match["delimiter"]
    filled_lines = [line for line in lines if line.strip()]
    sample = [line for line in filled_lines if re.search(r"\d", line)]
    sample = sample[:: len(sample) // _DELIMITER_SAMPLE_LINES + 1]
    candidates = [
        candidate
        for candidate in _CANDIDATE_DELIMITERS
        if 3 * sum(candidate in line for line in sample) > len(sample)
    ]
    if sample and candidates in ([], [","]) and _is_single_column(filled_lines, decimal):
        return ";" if any("," in line for line in sample) else ","
    return max(
        candidates or ", ", key=lambda candidate: _count_parsed_characters(sample, candidate)
    )


def _count_parsed_characters(lines: Sequence[str], delimiter: str) -> int:
    cells = (cell for line in lines for cell in split_fields(line, delimiter))
    unparsed_kinds = (CellKind.TEXT, CellKind.EMPTY)
    return sum(len(cell) for cell in cells if classify_cell(cell) not in unparsed_kinds)


def _is_single_column(lines: Sequence[str], decimal: str | None) -> bool:
    """Return whether `lines` such as "101,5" are one number each."""
    stripped_lines = [line.strip() for line in lines]
    numbers = [line for line in stripped_lines if classify_cell(line) is CellKind.NUMBER]
    if 2 * len(numbers) < len(lines):
        return False
    if first_index := stripped_lines.index(numbers[0]):
        return "," not in lines[first_index - 1]
    if decimal == "," or not all("," in number for number in numbers):
        return True
    # Without a header, "1,100" and "20240102,101" may begin with a row number or a date.
    prefixes = [number.split(",")[0] for number in numbers]
    if not all(prefix.isdecimal() for prefix in prefixes):
        return True
    integers = [*map(int, prefixes)]
    return len(prefixes[0]) < _MIN_DATE_DIGITS and integers != sorted(set(integers))
