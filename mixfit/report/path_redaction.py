"""Removal of directories from the file paths in text, for reports that are sent to others."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

# A path starts the text, or follows white space, a quote, a parenthesis or an equals sign.
_PATH_START = r"""(?<![^\s"'`(=])"""
_WORD = r"""[^\s/\\"'`]+"""
# A directory name may have spaces, but not after a file suffix or punctuation, which end a path.
_DIRECTORY = rf"(?:(?!\S*(?:[:;,.]|\.[A-Za-z]\w*) ){_WORD} )*{_WORD}[/\\]+"
_ROOT = r"(?:~|\.\.?|[A-Za-z]:)?[/\\]+"
_DATA_SUFFIXES = "csv|tsv|txt|dat|jsonl?|xls[xmb]?|ods|parquet|gz|bz2|xz|zst|zip|html|png|svg|pdf"

# These find paths that the run does not know, such as those in a saved model's warnings. Without
# a root or a data suffix, text such as BTC/USD or 01/02/2024 is not taken for a path.
_ROOTED_DIRECTORY = rf"{_ROOT}(?:{_DIRECTORY})+"
_DATA_FILE_DIRECTORY = rf"(?:{_ROOT})?(?:{_WORD}[/\\]+)+(?={_WORD}\.(?i:{_DATA_SUFFIXES})\b)"


def remove_directories(text: str) -> str:
    """Reduce each path in `text` that is absolute or has a data suffix to its file name."""
    if "/" not in text and "\\" not in text:
        return text
    return re.sub(rf"{_PATH_START}(?:{_ROOTED_DIRECTORY}|{_DATA_FILE_DIRECTORY})", "", text)


def label_duplicates(names: Sequence[str]) -> list[str]:
    """Append (1), (2) and so on to each of `names` that occurs more than once."""
    totals = Counter(names)
    seen_counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        seen_counts[name] += 1
        unique_names.append(f"{name} ({seen_counts[name]})" if totals[name] > 1 else name)
    return unique_names


def make_path_redactor(paths: Iterable[str | os.PathLike[str] | None]) -> Callable[[str], str]:
    """Return a function that reduces each file path in a text to its file name.

    `paths` are matched exactly, whatever characters they have, in their given, absolute and
    resolved forms; different files with one name are numbered. Any other path is left to
    `remove_directories`.
    """
    forms_by_file: dict[Path, list[str]] = {}
    for original_path in dict.fromkeys(os.fspath(path) for path in paths if path and path != "-"):
        path = Path(original_path)
        resolved_path = Path(os.path.realpath(path))
        forms = [original_path, str(path), str(path.absolute()), str(resolved_path)]
        forms_by_file.setdefault(resolved_path, []).extend(forms)
    file_names = label_duplicates([Path(forms[0]).name for forms in forms_by_file.values()])
    file_name_by_path = {
        form: file_name
        for forms, file_name in zip(forms_by_file.values(), file_names, strict=True)
        for form in forms
        if Path(form).name != form
    }
    longest_first = sorted(file_name_by_path, key=len, reverse=True)

    def redact_paths(text: str) -> str:
        if "/" in text or os.sep in text:
            for form in longest_first:
                if form in text:
                    pattern = rf"{_PATH_START}{re.escape(form)}"
                    text = file_name_by_path[form].join(re.split(pattern, text))
        return remove_directories(text)

    return redact_paths
