"""Atomic replacement of files, and the lock on a model file."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self
lazy import glob
lazy import shutil

lazy from filelock import FileLock, Timeout, lock_descriptor

from mixfit.errors import MixfitError, ModelLockedError

_DESCRIPTOR_PATH = re.compile(r"/dev/(stdout|stderr|fd/\d+)")
_RANDOM_SUFFIX_BYTES = 4
_MAX_STEM_LENGTH = 60  # keeps the name of a hidden sibling within the file system's limit


@contextmanager
def translate_write_errors(path: str, outcome: str = "Nothing was replaced.") -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise MixfitError(
            f"Cannot write {path}: {error.strerror or error}. {outcome} "
            "Check that its directory exists, is writable and has free space."
        ) from error


def resolve_path(path: str) -> Path:
    """Follow symbolic links, so that a link's target is replaced and the link stays."""
    return Path(os.path.realpath(path))


def is_stream(path: str) -> bool:
    """Return whether `path` is a device or a pipe, which is written to and never replaced."""
    target = Path(path)
    is_special = target.exists() and not target.is_file() and not target.is_dir()
    return is_special or bool(_DESCRIPTOR_PATH.fullmatch(path))


def _get_hidden_sibling(target: Path, suffix: str) -> Path:
    stem = target.name
    if len(stem) > _MAX_STEM_LENGTH:
        # The checksum keeps the locks of two names with one prefix apart.
        stem = f"{stem[: _MAX_STEM_LENGTH - 8]}{zlib.crc32(os.fsencode(stem)):08x}"
    return target.with_name(f".{stem}.{suffix}")


def _make_temporary_path(target: Path) -> Path:
    return _get_hidden_sibling(target, f"{os.urandom(_RANDOM_SUFFIX_BYTES).hex()}.tmp")


def check_writable(path: str) -> None:
    """Raise now if `path` cannot be written, rather than after a long fit."""
    with translate_write_errors(path):
        if is_stream(path):
            return
        target = resolve_path(path)
        if target.is_dir() or path.endswith(("/", os.sep)):
            raise MixfitError(f"Cannot write {path!r}: it is a directory. Name a file in it.")
        if target.exists():
            target.open("ab").close()
        probe = _make_temporary_path(target)
        probe.touch()
        probe.unlink(missing_ok=True)


class StagedFiles:
    """Temporary files beside their targets, which they replace together on `commit_all`."""

    def __init__(self) -> None:
        self._targets_by_temporary: dict[Path, Path] = {}
        self._streams: list[tuple[str, Iterable[bytes]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for temporary in self._targets_by_temporary:
            with suppress(OSError):
                temporary.unlink()

    def add_file(self, path: str, content: Iterable[bytes]) -> None:
        with translate_write_errors(path):
            if is_stream(path):
                self._streams.append((path, content))
                return
            target = resolve_path(path)
            temporary = _make_temporary_path(target)
            self._targets_by_temporary[temporary] = target
            with temporary.open("xb") as file:
                if target.exists():
                    _copy_permissions(target, temporary)
                file.writelines(content)
                file.flush()
                os.fsync(file.fileno())

    def commit_all(self) -> None:
        for path, content in self._streams:
            with translate_write_errors(path), Path(path).open("ab") as stream:
                stream.writelines(content)
        outcome = "Nothing was replaced."
        for temporary, target in self._targets_by_temporary.items():
            with translate_write_errors(str(target), outcome):
                temporary.replace(target)
            outcome = f"The outputs before it, up to {target.name}, were written."
        for directory in {target.parent for target in self._targets_by_temporary.values()}:
            sync_directory(directory)
        self._targets_by_temporary.clear()


def sync_directory(directory: Path) -> None:
    """Make a rename in `directory` durable, on the systems that support it."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def set_owner_from_directory(path: str) -> None:
    """Give a file that root created to its directory's owner, whose next run must replace it."""
    with suppress(OSError, AttributeError):
        target = resolve_path(path)
        if os.geteuid() == 0 == target.stat().st_uid:
            directory_status = target.parent.stat()
            os.chown(target, directory_status.st_uid, directory_status.st_gid)


def _copy_permissions(source: Path, destination: Path) -> None:
    status = source.stat()
    with suppress(PermissionError, AttributeError):  # only root may change the owner
        os.chown(destination, status.st_uid, status.st_gid)
    shutil.copymode(source, destination)


@contextmanager
def lock_file(path: str) -> Iterator[None]:
    """Hold an exclusive lock for `path`. The system releases it if the process dies."""
    target = resolve_path(path)
    with ExitStack() as stack:
        with translate_write_errors(path):
            if not _acquire_lock(_get_hidden_sibling(target, "lock"), stack):
                raise ModelLockedError(f"Another run is updating {path}, so this one did nothing.")
            _remove_stale_temporary_files(target)
        yield


def _acquire_lock(lock_path: Path, stack: ExitStack) -> bool:
    """Lock `lock_path` until `stack` closes. Return False if another process holds it.

    The file is never removed: a new one could be locked while the old one is still held.
    """
    if lock_path.exists() and not os.access(lock_path, os.W_OK):
        # FileLock opens the file for writing, but a read-only descriptor takes the same lock.
        try:
            file = stack.enter_context(lock_path.open("rb"))
            return lock_descriptor(file.fileno(), blocking=False)
        except OSError as error:
            raise MixfitError(
                f"Cannot lock {lock_path}: {error.strerror or error}. Nothing was replaced. Make "
                "it writable for this user, or delete it when no update is running."
            ) from error
    try:
        stack.enter_context(FileLock(lock_path, mode=0o666, blocking=False))
    except Timeout:
        return False
    return True


def _remove_stale_temporary_files(target: Path) -> None:
    """Remove the temporary files of `target` that a killed run left behind."""
    prefix = glob.escape(_get_hidden_sibling(target, "").name)
    for path in target.parent.glob(f"{prefix}{'??' * _RANDOM_SUFFIX_BYTES}.tmp"):
        path.unlink(missing_ok=True)
