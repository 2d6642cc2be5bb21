"""The signatures and documentation of the operations that give one number for each row."""

from quern import _core
from quern._operations import Array
from quern._routing import run


def sum(x: Array, dim: int = -1, keepdim: bool = False, out: Array | None = None) -> Array:
    """Return the sums along `dim`, whose error does not grow with its length.

    Args:
        keepdim: Whether the result keeps that dimension, as 1.
        out: Where to write the result. It may be float32 for a 16-bit `x`.
    """
    result: Array = run(_core.sum, x, dim, keepdim, out)
    return result


def mean(x: Array, dim: int = -1, keepdim: bool = False, out: Array | None = None) -> Array:
    """Return the means along `dim`. The arguments are those of `sum`."""
    result: Array = run(_core.mean, x, dim, keepdim, out)
    return result


def max(x: Array, dim: int = -1, keepdim: bool = False, out: Array | None = None) -> Array:
    """Return the largest elements along `dim`, or NaN where there is one. See `sum`."""
    result: Array = run(_core.max, x, dim, keepdim, out)
    return result


def argmax(x: Array, dim: int = -1, keepdim: bool = False, out: Array | None = None) -> Array:
    """Return the position of the first largest element, or of the first NaN, along `dim`.

    A new result is int64, or int32 in JAX's 32-bit mode. `out` may be either.
    """
    result: Array = run(_core.argmax, x, dim, keepdim, out)
    return result


def cross_entropy(
    logits: Array, targets: Array, ignore_index: int = -100, out: Array | None = None
) -> Array:
    """Return each row's `-log_softmax(logits)[target]`, with the classes in the last dimension.

    The losses are float32, or float64 for float64 logits.

    Args:
        targets: Integers of the shape `logits.shape[:-1]`. One that is no class raises `ValueError`
            on the host, and gives NaN on a GPU.
        ignore_index: A row with this target has the loss 0.
    """
    result: Array = run(_core.cross_entropy, logits, targets, ignore_index, out)
    return result
