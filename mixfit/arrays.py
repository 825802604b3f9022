"""Array types, chunked iteration and in-place log-sum-exp."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mixfit.errors import MixfitError

FloatArray = NDArray[np.floating[Any]]  # float64, except where float32 is documented
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
DateArray = NDArray[np.datetime64]

CHUNK_SIZE = 16_384  # elements; keeps the work arrays of one pass in the CPU cache
# Lower limits on an exponent. exp is many times slower where its result is subnormal, and so are
# later products with that result.
MIN_FLOAT64_EXPONENT = -300.0
MIN_FLOAT32_EXPONENT = -50.0
MMAP_THRESHOLD_BYTES = 16_000_000  # below glibc's limit of 32 MiB on the dynamic threshold


def as_vector(values: ArrayLike, parameter: str) -> FloatArray:
    """Convert `values` to a one-dimensional float64 array. Errors name `parameter`."""
    try:
        vector = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise MixfitError(
            f"The {parameter} must be numbers: {error}.", parameter=parameter
        ) from None
    if vector.ndim != 1:
        raise MixfitError(
            f"The {parameter} must be one-dimensional, not of shape {vector.shape}.",
            parameter=parameter,
        )
    return vector


def iterate_chunks(length: int, size: int = CHUNK_SIZE) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` elements that cover range(`length`)."""
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def select_rows[Array: NDArray[Any]](array: Array, rows: IntArray) -> Array:
    """Return `array[rows]` for distinct `rows`, as a view if they are consecutive."""
    if rows.size and rows[-1] - rows[0] == rows.size - 1 and (rows[1:] > rows[:-1]).all():
        return cast(Array, array[rows[0] : rows[-1] + 1])
    return cast(Array, array[rows])


def sort_distinct(indices: IntArray) -> IntArray:
    """Return `np.unique(indices)`, with a tenth of its overhead. Sorts `indices` in place."""
    indices.sort()
    is_first = np.empty(indices.size, bool)
    is_first[:1] = True
    np.not_equal(indices[1:], indices[:-1], out=is_first[1:])
    return indices[is_first]


def sum_records(records: Iterable[Iterable[FloatArray]]) -> Iterable[FloatArray]:
    """Return the field-by-field sum of one or more `records`, such as per-chunk statistics."""
    iterator = iter(records)
    totals = next(iterator)
    for record in iterator:
        totals = [total + field for total, field in zip(totals, record, strict=True)]
    return totals


def exponentiate_in_place(
    logs: FloatArray, min_exponent: float = MIN_FLOAT64_EXPONENT
) -> FloatArray:
    """Replace `logs` (..., k, n) by exp(logs - maximum over k), and return the maxima (..., n).

    In float64, exponents are clipped from below at `min_exponent`.
    """
    maxima: FloatArray = np.maximum.reduce(logs, axis=-2)
    logs -= maxima[..., None, :]
    np.maximum(logs, min_exponent if logs.itemsize == 8 else MIN_FLOAT32_EXPONENT, out=logs)
    np.exp(logs, out=logs)
    return maxima


def normalize_log_weights(log_joint: FloatArray) -> FloatArray:
    """Replace `log_joint` (..., k, n) by its softmax over k; return its log-sum-exp (..., n)."""
    log_sums = exponentiate_in_place(log_joint)
    sums = np.add.reduce(log_joint, axis=-2)
    log_joint *= np.reciprocal(sums)[..., None, :]
    log_sums += np.log(sums)
    return log_sums


@cache
def raise_mmap_threshold() -> None:
    """Allocate and free one large block, which raises glibc's dynamic mmap threshold.

    Below the threshold, freed work arrays are reused and not returned to the operating system.
    The page faults that this avoids are a fifth of the time of many small fits.
    """
    np.empty(MMAP_THRESHOLD_BYTES, dtype=np.uint8)
