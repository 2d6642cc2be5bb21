"""The signatures and documentation of gather and scatter_add."""

from quern import _core
from quern._operations import Array
from quern._routing import run


def gather(x: Array, indices: Array, out: Array | None = None) -> Array:
    """Return `x[indices]`, for 32- or 64-bit integers of any shape. A new result is row-major.

    An index that is negative or too large raises `ValueError` on the host, and gives a row of NaN
    on a GPU.
    """
    result: Array = run(_core.gather, x, indices, out)
    return result


def scatter_add(x: Array, indices: Array, out: Array) -> Array:
    """Add each `x[i]` to `out[indices[i]]`, with the same bits each time, and return `out`.

    `x` has the shape `indices.shape + out.shape[1:]`. An index that is negative or too large raises
    `ValueError` on the host, and makes all of `out` NaN on a GPU.
    """
    result: Array = run(_core.scatter_add, x, indices, out)
    return result
