"""Detect the container format of an input, and open the table inside it."""

import io
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import PurePosixPath
from typing import IO, Any, cast, override
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zipfile
lazy from compression import zstd

from mixfit.errors import MixfitError
from mixfit.options.table import TableOptions
from mixfit.readers.files.source import InputSource
from mixfit.readers.files.text import TextTable
from mixfit.readers.files.typed_table import TypedTable
from mixfit.readers.size_limits import check_expanded_size, compute_max_expanded_bytes
lazy from mixfit.readers.files.parquet import ParquetTable
lazy from mixfit.readers.files.workbooks import read_worksheet

DEFAULT_ENCODING = "utf-8"

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh\d1AY&SY",
    "xz": rb"\xfd7zXZ",
    "Zstandard": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # a data or a skippable frame
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "Parquet": rb"PAR1[\x00-\x08\x0e-\x1f]",
    "Excel": rb"\xd0\xcf\x11\xe0",
    "tar": rb"(?s).{257}ustar[\0 ]",
    "LZ4": rb"\x04\x22\x4d\x18",
    "7-Zip": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a",
    "Feather": rb"ARROW1\0|FEA1\0",
    "HDF5": rb"\x89HDF",
    "SQLite": rb"SQLite format 3\0",
    "NumPy": rb"\x93NUMPY",
    "pickle": rb"\x80[\x04\x05]\x95",
}
_SIGNATURE_BYTES = 512
_COMPRESSED_CHUNK_BYTES = 1 << 16
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}


@contextmanager
def open_table(source: InputSource, options: TableOptions) -> Iterator[TextTable | TypedTable]:
    """Open the table in `source`, under the `encoding` and `sheet` of `options`.

    The first bytes determine the format, so this also works on a pipe.
    """
    encoding = options.encoding or DEFAULT_ENCODING
    container = _detect_container(source.head)
    if source.path is None and container is None:
        # Validate the head before a stream that may never end is copied.
        list(TextTable(io.BytesIO(source.head), encoding, source.label).iter_blocks())
    file = source.rewind()
    max_bytes = compute_max_expanded_bytes(file.seek(0, io.SEEK_END)) if container else None
    file.seek(0)
    with ExitStack() as stack:
        try:
            table: TextTable | TypedTable
            if container == "Parquet":
                table = ParquetTable(file, source.label)
            elif container == "Excel":
                table = read_worksheet(file, None, options.sheet, source.label)
            elif container == "zip" and _is_workbook(archive := _open_zip(file, source, stack)):
                expanded_bytes = sum(member.file_size for member in archive.infolist())
                check_expanded_size(expanded_bytes, max_bytes, source.label)
                table = read_worksheet(file, archive, options.sheet, source.label)
            else:
                content = _open_decompressed(file, container, source, stack)
                _check_not_container(content, container, source.label)
                table = TextTable(content, encoding, source.label, max_bytes)
            if options.sheet is not None and get_sheet_name(table) is None:
                raise MixfitError(
                    f"{source.label}: `--sheet {options.sheet!r}` applies only to a workbook, "
                    "and this file is not one. Remove the option.",
                    parameter="sheet",
                )
            yield table
        except MixfitError:
            raise
        except (
            OSError,
            EOFError,
            zlib.error,
            lzma.LZMAError,
            zstd.ZstdError,
            zipfile.BadZipFile,
        ) as error:
            raise MixfitError(
                f"{source.label}: damaged or cut short ({error}). Download or save it again."
            ) from error


def get_sheet_name(table: TextTable | TypedTable) -> str | None:
    """Return the name of the sheet that `table` is, or None if it is not in a workbook."""
    return None if isinstance(table, TextTable) else table.sheet_name


def _detect_container(head: bytes) -> str | None:
    return next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, head)), None)


def _check_not_container(content: IO[bytes], outer_container: str | None, source_name: str) -> None:
    container = _detect_container(content.read(_SIGNATURE_BYTES))
    if container is not None:
        nesting = "" if container == outer_container else " inside another"
        raise MixfitError(
            f"{source_name}: a {container} file{nesting} is not supported. Unpack it, or save "
            "the table as CSV, Parquet or a workbook."
        )


def _open_decompressed(
    file: IO[bytes], container: str | None, source: InputSource, stack: ExitStack
) -> IO[bytes]:
    match container:
        case "gzip":
            return cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "rb", fileobj=file)))
        case "bzip2":
            return io.BufferedReader(_MultiStreamReader(file, bz2.BZ2Decompressor))
        case "xz":
            return io.BufferedReader(_MultiStreamReader(file, lzma.LZMADecompressor))
        case "Zstandard":
            return io.BufferedReader(_MultiStreamReader(file, zstd.ZstdDecompressor))
        case "zip":
            archive = _open_zip(file, source, stack)
            with _translate_zip_errors(source.label):
                return stack.enter_context(archive.open(_find_only_member(archive, source.label)))
    return file


class _MultiStreamReader(io.RawIOBase):
    """Decompresses every stream of a file.

    `lzma.open` and `bz2.open` stop without an error at padding or at a damaged later stream.
    """

    def __init__(self, file: IO[bytes], make_decompressor: Callable[[], Any]) -> None:
        self._file = file
        self._make_decompressor = make_decompressor
        self.seek(0)

    @override
    def readable(self) -> bool:
        return True

    @override
    def seekable(self) -> bool:
        return True

    @override
    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Rewind for SEEK_SET, and return the position. `offset` must be 0."""
        if whence == io.SEEK_SET:
            self._file.seek(0)
            self._decompressor = self._make_decompressor()
            self._position = 0
        return self._position

    @override
    def readinto(self, buffer: Any) -> int:
        while True:
            compressed = b""
            if self._decompressor.eof:
                compressed = self._skip_padding()
                if not compressed:
                    return 0
                self._decompressor = self._make_decompressor()
            elif self._decompressor.needs_input:
                compressed = self._file.read(_COMPRESSED_CHUNK_BYTES)
                if not compressed:
                    raise EOFError("the file ends within a compressed stream")
            if data := self._decompressor.decompress(compressed, len(buffer)):
                buffer[: len(data)] = data
                self._position += len(data)
                return len(data)

    def _skip_padding(self) -> bytes:
        """Return the first bytes of the next stream, or none at the end of the file."""
        compressed: bytes = self._decompressor.unused_data.lstrip(b"\0")
        while not compressed and (chunk := self._file.read(_COMPRESSED_CHUNK_BYTES)):
            compressed = chunk.lstrip(b"\0")
        return compressed


@contextmanager
def _translate_zip_errors(source_name: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, UnicodeError) as error:  # a password, or an unsupported compression
        raise MixfitError(f"{source_name}: {error}. Unzip it first.") from error


def _open_zip(file: IO[bytes], source: InputSource, stack: ExitStack) -> zipfile.ZipFile:
    with _translate_zip_errors(source.label):
        return stack.enter_context(zipfile.ZipFile(file))


def _is_workbook(archive: zipfile.ZipFile) -> bool:
    return not _WORKBOOK_MEMBERS.isdisjoint(archive.namelist())


def _find_only_member(archive: zipfile.ZipFile, source_name: str) -> str:
    # macOS adds a hidden metadata file for each file that it zips.
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not PurePosixPath(name).name.startswith(".")
    ]
    if len(names) != 1:
        raise MixfitError(
            f"{source_name}: the archive holds {len(names)} files {names[:5]}; expected one. "
            "Unzip it and name one, or pipe one in with `unzip -p`."
        )
    return names[0]
