"""Limits on the size of an input table. docs/input.md states each of them."""

from mixfit.errors import MixfitError

MAX_ROWS = 50_000_000
MAX_SMALL_TABLE_ROWS = 500_000  # of a table that is held as Python strings, such as a book
MAX_SMALL_TABLE_BYTES = 64 << 20
MAX_COLUMNS = 20_000
MAX_LINE_BYTES = 1 << 20
MAX_BLANK_LINES = 3_000_000  # a spreadsheet can export a million
MAX_SHEET_CELLS = 50_000_000
MAX_STREAM_BYTES = 8 << 30

# Price tables compress by a factor of 3 to 50. The ratio is not checked for small results.
MAX_COMPRESSION_RATIO = 250
UNCHECKED_EXPANDED_BYTES = 64 << 20


def compute_max_expanded_bytes(compressed_bytes: int) -> int:
    """Return the size to which a file of `compressed_bytes` may expand."""
    return max(UNCHECKED_EXPANDED_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes)


def check_expanded_size(byte_count: int, max_bytes: int | None, source_name: str) -> None:
    """Raise if `byte_count` decompressed bytes exceed `max_bytes`. None is no limit."""
    if max_bytes is not None and byte_count > max_bytes:
        raise MixfitError(
            f"{source_name}: the content expands beyond the limit of {max_bytes >> 20:,} MiB for "
            "a compressed file of this size. If that is expected, pass it as uncompressed CSV."
        )


def check_row_count(row_count: int, max_rows: int, source_name: str) -> None:
    """Raise if `row_count` exceeds `max_rows`."""
    if row_count > max_rows:
        raise MixfitError(
            f"{source_name}: the table has more rows than the limit of {max_rows:,}. "
            "Split the file, or remove rows before reading it."
        )
