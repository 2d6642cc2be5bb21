"""The operations' signatures and documentation."""

from typing import Literal, TypeVar

from quern import _core

Array = TypeVar("Array")


def axpby(alpha: float, x: Array, beta: float, y: Array) -> Array:
    """Set `y = alpha * x + beta * y` in one pass, and return `y`.

    `x` is broadcast to `y`, and may be `y`. An array whose factor is zero is not read.
    """
    return _core.axpby(alpha, x, beta, y)


def softmax(x: Array, dim: int = -1, out: Array | None = None) -> Array:
    """Return `exp(x) / sum(exp(x))`, summed along `dim`.

    `out` may be `x`. A new result has the memory order of `x`.
    """
    return _core.softmax(x, dim, out)


def transpose(x: Array, out: Array | None = None) -> Array:
    """Return a copy of `x` with its last two dimensions swapped."""
    return _core.transpose(x, out)


def matmul(
    a: Array, b: Array, out: Array | None = None, *, alpha: float = 1.0, beta: float = 0.0
) -> Array:
    """Return `alpha * (a @ b) + beta * out`.

    Vectors and batches follow NumPy's rules for `@`. A nonzero `beta` needs `out`; with a zero
    `beta`, `out` is not read. Sums are in float32, or float64 for float64, and never in TF32.
    """
    return _core.matmul(a, b, out, alpha, beta)


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    causal: Literal["top_left", "bottom_right"] | None = None,
    out: Array | None = None,
) -> Array:
    """Return `softmax(scale * q @ k.mT) @ v`, with no score matrix in memory.

    Arrays are `[batch, heads, length, dim]`, and leading dimensions may be left out. A rank-1 `q`
    is one query over rank-2 `k` and `v`. `q` may have a multiple of the heads of `k` and `v`, and
    `v` a dimension of its own. A query that sees no key gives 0.

    Args:
        scale: The scores' factor; by default `1 / sqrt(dim)`.
        causal: With "top_left", query `i` sees keys 0 to `i`. With "bottom_right", the last query
            sees all keys, and each query before it one fewer.
        out: Where to write the result.
    """
    return _core.attention(q, k, v, scale, causal, out)
