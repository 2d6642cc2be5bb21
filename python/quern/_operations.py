"""The signatures and documentation of the softmaxes, norms, permutes and matmul."""

from collections.abc import Sequence
from typing import Literal, TypeVar

from quern import _core
from quern._dropout import Dropout, fields_of
from quern._routing import run

Array = TypeVar("Array")
Activation = Literal[
    "relu", "gelu", "gelu_tanh", "silu", "sigmoid", "tanh", "softplus", "elu", "leaky_relu"
]
Precision = Literal["full", "tf32"]


def softmax(
    x: Array,
    dim: int = -1,
    out: Array | None = None,
    *,
    scale: float = 1.0,
    bias: Array | None = None,
    mask: Array | None = None,
    dropout: Dropout | None = None,
) -> Array:
    """Return `exp(s) / sum(exp(s))`, summed along `dim`, where `s = scale * x + bias`.

    A new result has the type and memory order of `x`.

    Args:
        out: Where to write the result. It may be `x`, or float32 for a 16-bit `x`.
        bias: Broadcast to `x`. It may be float32 for a 16-bit `x`.
        mask: Booleans, broadcast to `x`: true where an element is visible. A hidden element gives
            0, and so does a whole row with nothing visible.
        dropout: Applied to the result.
    """
    result: Array = run(_core.softmax, x, dim, scale, bias, mask, out, fields_of(dropout))
    return result


def log_softmax(
    x: Array,
    dim: int = -1,
    out: Array | None = None,
    *,
    scale: float = 1.0,
    bias: Array | None = None,
    mask: Array | None = None,
) -> Array:
    """Return `s - log(sum(exp(s)))`, summed along `dim`, where `s = scale * x + bias`.

    The arguments are those of `softmax`. A hidden element gives `-inf`.
    """
    result: Array = run(_core.log_softmax, x, dim, scale, bias, mask, out)
    return result


def layer_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    residual: Array | None = None,
    sum: Array | None = None,
    mean: Array | None = None,
    rstd: Array | None = None,
    out: Array | None = None,
) -> Array:
    """Return `(s - mean(s)) / sqrt(var(s) + eps) * weight + bias`, where `s = x + residual`.

    The mean and the variance are over the last dimension, and `s` is not rounded first. A new
    result has the memory order of `x`.

    Args:
        weight: Broadcast to `x`. It may be float32 for a 16-bit `x`, and so may `bias`.
        residual: Of the shape and type of `x`.
        sum: Gets `s`. It needs `residual`, and may be `residual`.
        mean: Gets each row's mean. It is float32, or float64 for a float64 `x`, and has the shape
            `x.shape[:-1]`, with or without a trailing 1.
        rstd: Gets each row's `1 / sqrt(var(s) + eps)`, in the type and shape of `mean`.
        out: Where to write the result. It may be `x`.
    """
    result: Array = run(_core.layer_norm, x, weight, bias, eps, residual, out, sum, mean, rstd)
    return result


def rms_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
    *,
    residual: Array | None = None,
    sum: Array | None = None,
    rstd: Array | None = None,
    out: Array | None = None,
) -> Array:
    """Return `s / sqrt(mean(s * s) + eps) * weight + bias`, where `s = x + residual`.

    The arguments are those of `layer_norm`, and `rstd` gets `1 / sqrt(mean(s * s) + eps)`.
    """
    result: Array = run(_core.rms_norm, x, weight, bias, eps, residual, out, sum, rstd)
    return result


def transpose(x: Array, out: Array | None = None) -> Array:
    """Return a copy of `x` with its last two dimensions swapped."""
    result: Array = run(_core.transpose, x, out)
    return result


def permute(x: Array, order: Sequence[int], out: Array | None = None) -> Array:
    """Return a copy of `x` whose dimension `i` is dimension `order[i]` of `x`.

    A negative entry counts from the last dimension. A new result is row-major.
    """
    result: Array = run(_core.permute, x, order, out)
    return result


def matmul(
    a: Array,
    b: Array,
    out: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: Array | None = None,
    activation: Activation | None = None,
    precision: Precision = "full",
    preactivation: Array | None = None,
) -> Array:
    """Return `activation(alpha * (a @ b) + beta * out + bias)`.

    Vectors and batches follow NumPy's rules for `@`. Sums are in float32, or float64 for float64,
    and are rounded once, after the activation.

    Args:
        out: Where to write the result. It may be float32 for a 16-bit `a`. A nonzero `beta` needs
            it; with a zero `beta` it is not read.
        bias: Broadcast to the result. It may be float32 for a 16-bit `a`.
        activation: "gelu" is the exact one, and "gelu_tanh" its approximation by `tanh`.
        precision: With "tf32", float32 factors may be rounded to 11 bits. Other types ignore it.
        preactivation: Gets the value before the activation, in the result's shape and type.
    """
    result: Array = run(
        _core.matmul, a, b, alpha, beta, bias, activation, precision, out, preactivation
    )
    return result


def release_workspace() -> None:
    """Wait for all queued work, and free the memory that quern keeps for each stream.

    A captured graph keeps its own until it is destroyed.
    """
    _core.release_workspace()
