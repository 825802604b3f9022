"""Open a local file or a stream. This module imports neither NumPy nor pyarrow."""

import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any
lazy import tempfile

from mixfit.errors import MixfitError
from mixfit.readers.size_limits import MAX_STREAM_BYTES

HEAD_BYTES = 1 << 22

# These paths name a descriptor of this process, and so another file in the next process.
_DESCRIPTOR_PATTERN = r"/dev/stdin|/dev/fd/\d+|/proc/[^/]+/fd/\d+"


class InputSource:
    """An open input whose first bytes can be inspected without consuming them.

    Attributes
    ----------
    path : str or None
        The absolute path. None for a stream, which a later run cannot reopen.
    label : str
        The input's name in messages.
    head : bytes
        The first HEAD_BYTES bytes.
    identity : tuple of int, or None
        The result of `get_file_identity`.
    """

    def __init__(self, file: IO[bytes], path: str | None, label: str, stack: ExitStack) -> None:
        self.path = path
        self.label = label
        self.head = file.read(HEAD_BYTES)
        self.identity = get_file_identity(file)
        self._file = file
        self._stack = stack
        self._is_seekable = path is not None

    def rewind(self) -> IO[bytes]:
        """Return the input at its first byte. A stream is first copied to a temporary file."""
        if not self._is_seekable:
            self._file = self._copy_stream()
            self._is_seekable = True
        self._file.seek(0)
        return self._file

    def check_not_empty(self) -> None:
        """Raise if the input has no bytes."""
        if not self.head:
            hint = "Did the download fail?" if self.path else "Did the step before it fail?"
            raise MixfitError(f"{self.label} is empty: there are no rows. {hint}")

    def _copy_stream(self) -> IO[bytes]:
        copy = self._stack.enter_context(tempfile.SpooledTemporaryFile(HEAD_BYTES))  # noqa: SIM115
        try:
            copy.write(self.head)
            while chunk := self._file.read(HEAD_BYTES):
                copy.write(chunk)
                if copy.tell() > MAX_STREAM_BYTES:
                    raise MixfitError(
                        f"{self.label}: the stream is longer than the limit of "
                        f"{MAX_STREAM_BYTES >> 30} GiB. Save it, and pass the file."
                    )
        except OSError as error:
            raise MixfitError(
                f"{self.label}: cannot write a temporary copy: {error.strerror}. "
                "Set TMPDIR to a directory with free space, or pass a file."
            ) from error
        return copy


@contextmanager
def open_source(path: str) -> Iterator[InputSource]:
    """Open the local file `path`, or standard input for "-". A URL is never fetched."""
    with ExitStack() as stack:
        try:
            source = _open_path(path, stack)
        except (OSError, ValueError) as error:
            raise MixfitError(f"{path}: {_describe_open_error(path, error)}") from error
        yield source


def get_file_identity(file: IO[Any] | None) -> tuple[int, int] | None:
    """Return the device and inode of `file`, or None unless it is an open regular file."""
    if not file:
        return None
    try:
        status = os.fstat(file.fileno())
    except OSError, ValueError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def derive_series_names(paths: Sequence[str]) -> Sequence[str | None]:
    """Return a series name for each of `paths`: its stem if unique, or None for a single path."""
    if len(paths) == 1:
        return [None]
    stems = [Path(path.removesuffix(".gz").removesuffix(".zst")).stem for path in paths]
    counts = Counter(stems)
    return [stem if counts[stem] == 1 else path for stem, path in zip(stems, paths, strict=True)]


def join_series_names(file_name: str | None, series_name: str | None) -> str | None:
    """Return "`file_name`/`series_name`", omitting a part that is None."""
    parts = [part for part in (file_name, series_name) if part is not None]
    return "/".join(parts) if parts else None


def _open_path(path: str, stack: ExitStack) -> InputSource:
    if path == "-":
        if sys.stdin is None:
            raise ValueError("standard input is closed")
        return InputSource(sys.stdin.buffer, path=None, label="standard input", stack=stack)
    absolute_path = Path(path).absolute()
    file = stack.enter_context(absolute_path.open("rb"))
    is_descriptor = re.fullmatch(_DESCRIPTOR_PATTERN, str(absolute_path))
    can_reopen = absolute_path.is_file() and not is_descriptor
    return InputSource(
        file, path=str(absolute_path) if can_reopen else None, label=path, stack=stack
    )


def _describe_open_error(path: str, error: Exception) -> str:
    if isinstance(error, FileNotFoundError) and "://" in path:
        return "no such file. mixfit never fetches a URL: download it first, or pipe it in."
    if isinstance(error, FileNotFoundError):
        return "no such file. Check the name and the working directory."
    if isinstance(error, IsADirectoryError):
        return "this is a directory. Name a file in it."
    return f"cannot be read: {getattr(error, 'strerror', None) or error}."
