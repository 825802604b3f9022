"""The `--history` file: JSON Lines, with one line for each refit on new data."""

import hashlib
import json
import mmap
import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from mixfit.analysis.model import FittedModel, MixtureModel
from mixfit.errors import MixfitError
from mixfit.limits import MAX_MODEL_BYTES
from mixfit.serialization import Document, storage
from mixfit.serialization.codec import encode_document

# The fingerprint ends its line, so a partially written line does not match.
_FINGERPRINT_PATTERN = rb'"fingerprint": "([0-9a-f]{16})"\}\r?\n'


def compute_fingerprint(model: MixtureModel) -> str:
    """Return a hash that is equal for reruns of the same kind of model on the same data.

    Existing history files hold these hashes, so the hashed structure must not change.
    """
    provenance = model.provenance
    terms = model.metadata
    column_key = provenance.column and provenance.column.key
    equal_variance = model.equal_variance if isinstance(model, FittedModel) else None
    identity: list[object] = [
        [
            provenance.name,
            column_key,
            provenance.settings.half_life,
            provenance.last_date,
            provenance.checksum,
        ],
        [model.method, model.components.k, equal_variance],
        [terms.horizon, terms.value_count],
        terms.levels,
    ]
    if terms.book:
        identity.append(terms.book)
    identity += terms.other_options
    identity += [[source.path, source.column] for source in provenance.exog]
    if model.components.family == "t":
        identity.append("t")
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]


def check_history_file(path: str) -> None:
    """Refuse to append to a file at `path` that holds anything but a history."""
    if not Path(path).is_file():
        return
    with storage.translate_write_errors(path), Path(path).open("rb") as file:
        first_line = file.readline(MAX_MODEL_BYTES).strip(b"\0 \t\r\n")
    # A partially written line lacks `run_at`, but it also lacks its closing brace.
    is_complete = first_line.endswith(b"}") and first_line.count(b"{") == first_line.count(b"}")
    is_model_line = is_complete and b'"format"' in first_line and b'"run_at"' not in first_line
    if first_line == b"{" or is_model_line or first_line[:1] not in b"{":
        message = f"{path} is not a history of fits. Name another file."
        raise MixfitError(message, parameter="history")


def append_history(path: str, entries: Iterable[tuple[Document, str]]) -> None:
    """Append each (document, fingerprint) of `entries` whose fingerprint is not yet in `path`."""
    with storage.translate_write_errors(path):
        recorded = _read_fingerprints(Path(path))
        run_at = datetime.now(UTC).isoformat(timespec="seconds")
        lines = b"".join(
            encode_document(document | {"run_at": run_at, "fingerprint": fingerprint})
            for document, fingerprint in entries
            if fingerprint.encode() not in recorded
        )
        if lines:
            _append_lines(path, lines)


def _read_fingerprints(path: Path) -> set[bytes]:
    if not path.is_file() or not path.stat().st_size:
        return set()
    # A memory map, because a history grows without bound.
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return set(re.findall(_FINGERPRINT_PATTERN, content))


def _append_lines(path: str, lines: bytes) -> None:
    """Append all of `lines` or none, on a new line even if the last one is incomplete."""
    with Path(path).open("a+b", buffering=0) as file:
        original_size = file.seek(0, os.SEEK_END)
        file.seek(max(original_size - 1, 0))
        separator = b"" if file.read(1) in b"\n" else b"\n"
        remaining = memoryview(separator + lines)
        try:
            while remaining:
                remaining = remaining[file.write(remaining) :]
            if not storage.is_stream(path):
                os.fsync(file.fileno())
        except OSError:
            file.truncate(original_size)
            raise
    storage.sync_directory(storage.resolve_path(path).parent)
