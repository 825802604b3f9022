"""The callback through which a long computation reports its status."""

from collections.abc import Callable

type Progress = Callable[[str], None]


def ignore_progress(_status: str) -> None:
    """Discard `_status`. This is the default progress callback."""
