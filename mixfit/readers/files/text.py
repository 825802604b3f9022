"""Read text as UTF-8 blocks of whole lines, so that memory use does not grow with the file."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from mixfit.errors import MixfitError
from mixfit.readers.size_limits import MAX_LINE_BYTES, check_expanded_size

BLOCK_BYTES = 1 << 21
MAX_QUOTED_LINES = 50  # that one quoted cell may span

ENCODING_HINT = "If the file is not UTF-8, name its encoding, such as `--encoding cp1252`."

_SIGNATURE_BYTES = 2_000
_MAX_CONTROL_FRACTION = 0.04  # of the characters of a text file
_NON_TABLE_SIGNATURES = {
    r"<(!doctype|html|head|body|table|\?xml)\b": "an HTML or XML page, not a table. "
    "If it was downloaded, the download probably failed: open it and check",
    r'\{\s*"|\[\s*[\[{]': "JSON, not a table. Convert it to CSV",
    r"%pdf-": "a PDF, not a table. Export the data as CSV",
}


class TextTable(NamedTuple):
    """Delimited text in a file that can be read again from its start."""

    file: IO[bytes]
    encoding: str
    source_name: str
    max_bytes: int | None = None  # of decompressed content

    def iter_blocks(self) -> Iterator[bytes]:
        """Yield the file from its start as valid UTF-8, each block ending with a line feed.

        Every line ending becomes a line feed. No block ends inside a quoted cell.
        """
        for index, block in enumerate(_align_to_lines(_normalize_newlines(self._iter_chunks()))):
            if index == 0:
                self._check_signature(block)
            if _has_long_line(block):
                raise MixfitError(
                    f"{self.source_name}: a line is longer than the limit of {MAX_LINE_BYTES:,} "
                    "bytes. A table has one row on each line."
                )
            if not block.isascii() or b"\0" in block:
                # Concatenated files have a byte-order mark each, and NumPy pads cells with NUL.
                text = block.decode(errors="replace")
                block = text.replace("\ufeff", "").replace("\0", "\ufffd").encode()
            yield block if block.endswith(b"\n") else block + b"\n"

    def _iter_chunks(self) -> Iterator[bytes]:
        """Yield the content transcoded to UTF-8. UTF-8 input is passed through unvalidated."""
        decoder = self._make_decoder()
        self.file.seek(0)
        byte_count = 0
        try:
            while chunk := self.file.read(BLOCK_BYTES):
                byte_count += len(chunk)
                check_expanded_size(byte_count, self.max_bytes, self.source_name)
                yield decoder.decode(chunk).encode(errors="replace") if decoder else chunk
            if decoder:
                yield decoder.decode(b"", final=True).encode(errors="replace")
        except UnicodeError as error:
            raise MixfitError(
                f"{self.source_name}: not {self.encoding} ({error}). Try another `--encoding`.",
                parameter="encoding",
            ) from error

    def _make_decoder(self) -> codecs.IncrementalDecoder | None:
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)  # rejects codecs that are not for text
            codec = codecs.lookup(self.encoding)
        except (LookupError, ValueError) as error:
            raise MixfitError(
                f"`--encoding {self.encoding!r}` is not a known encoding. "
                "Try utf-8, utf-16 or cp1252.",
                parameter="encoding",
            ) from error
        return None if codec.name == "utf-8" else codec.incrementaldecoder("replace")

    def _check_signature(self, first_block: bytes) -> None:
        prefix = first_block[:_SIGNATURE_BYTES].decode(errors="replace")
        if len(re.findall(r"[\x00-\x08\x0e-\x19]", prefix)) > _MAX_CONTROL_FRACTION * len(prefix):
            raise MixfitError(
                f"{self.source_name}: binary data, not a table. If it is text saved as Unicode, "
                "pass `--encoding utf-16`.",
                parameter="encoding",
            )
        for pattern, description in _NON_TABLE_SIGNATURES.items():
            if re.match(pattern, prefix.lstrip("\ufeff \t\n"), re.IGNORECASE):
                raise MixfitError(f"{self.source_name}: {description}.")


def _normalize_newlines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield `chunks` with CRLF and CR replaced by LF."""
    follows_return = False
    for chunk in filter(None, chunks):
        if follows_return:
            chunk = chunk.removeprefix(b"\n")
        follows_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            characters = np.frombuffer(chunk, np.uint8)
            is_bare_return = (characters[:-1] == ord("\r")) & (characters[1:] != ord("\n"))
            if is_bare_return.any():
                chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            else:  # deleting one byte is several times faster than replacing two
                chunk = chunk.replace(b"\r", b"") + (b"\n" if follows_return else b"")
        yield chunk


def _align_to_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield each of `chunks` extended to the end of its last line, or of its last quoted cell."""
    pending = memoryview(next(chunks, b""))
    for chunk in chunks:
        stream = io.BytesIO(chunk)
        block = b"".join((pending, stream.readline()))
        if b'"' in block and block.count(b'"') % 2:
            block += _read_to_closing_quote(stream)
        if block.endswith(b"\n") or _has_long_line(block):
            yield block
            pending = memoryview(chunk)[stream.tell() :]
        else:
            pending = memoryview(block)
    if pending:
        yield bytes(pending)


def _read_to_closing_quote(stream: io.BytesIO) -> bytes:
    lines = []
    for _ in range(MAX_QUOTED_LINES):
        lines.append(stream.readline())
        if lines[-1].count(b'"') % 2:
            break
    return b"".join(lines)


def _has_long_line(block: bytes) -> bool:
    start = 0
    while len(block) - start > MAX_LINE_BYTES:
        start = block.rfind(b"\n", start, start + MAX_LINE_BYTES + 1) + 1
        if not start:
            return True
    return False
