"""How messages refer to an input and to its lines."""

from collections.abc import Iterable
from typing import NamedTuple, SupportsInt

from mixfit.errors import MixfitError


class SourceLocator(NamedTuple):
    """Converts the reader's line indices, in which a header is line 1, to the user's numbers."""

    name: str
    line_word: str = "line"
    line_offset: int = 0  # added to a line index

    def get_line_number(self, line: SupportsInt) -> int:
        """Return the number by which the user knows the line index `line`."""
        return int(line) + self.line_offset

    def format_line(self, line: SupportsInt) -> str:
        """Return text such as "line 7" for the line index `line`."""
        return f"{self.line_word} {self.get_line_number(line)}"

    def make_error(
        self, message: str, *, lines: Iterable[SupportsInt] = (), parameter: str | None = None
    ) -> MixfitError:
        """Return an error that starts with the input's name and the first of `lines`."""
        line_numbers = [self.get_line_number(line) for line in lines]
        location = self.name
        if line_numbers:
            location += f", {self.line_word} {line_numbers[0]}"
        return MixfitError(f"{location}: {message}", parameter=parameter, line_numbers=line_numbers)
