"""The signatures and documentation of the operations on single elements, or pairs of them."""

from quern import _core
from quern._operations import Activation, Array
from quern._routing import run


def axpby(alpha: float, x: Array, beta: float, y: Array) -> Array:
    """Set `y = alpha * x + beta * y` in one pass, and return `y`.

    `x` is broadcast to `y`, and may be `y`. An array whose factor is zero is not read.
    """
    result: Array = run(_core.axpby, alpha, x, beta, y)
    return result


def copy(x: Array, out: Array) -> Array:
    """Set `out = x`, and return `out`.

    `x` is broadcast to `out`. The two may have any floating types, and an element is rounded once.
    """
    result: Array = run(_core.copy, x, out)
    return result


def activate(x: Array, activation: Activation | None, out: Array | None = None) -> Array:
    """Return `activation(x)`, in the memory order of `x`.

    Args:
        activation: "gelu" is the exact one, and "gelu_tanh" its approximation by `tanh`. "elu" has
            an alpha of 1, and "leaky_relu" a slope of 0.01. None is the identity.
        out: Where to write the result. It may be `x`.
    """
    result: Array = run(_core.activate, x, activation, out)
    return result


def gate(
    x: Array, g: Array, activation: Activation | None = "silu", out: Array | None = None
) -> Array:
    """Return `x * activation(g)`, rounded once, in the memory order of `x`.

    Args:
        g: Broadcast to `x`. The two may be the halves of one array.
        out: Where to write the result. It may be `x` or `g`.
    """
    result: Array = run(_core.gate, x, g, activation, out)
    return result


def rope(
    x: Array,
    positions: Array,
    base: float = 10000.0,
    interleaved: bool = False,
    frequencies: Array | None = None,
    out: Array | None = None,
) -> Array:
    """Return `x` with pair `i` of its last dimension turned by `position * frequency[i]`.

    The angles are computed in float64. A new result has the memory order of `x`.

    Args:
        positions: Integers, broadcast to `x.shape[:-1]`.
        base: Gives the frequencies `base ** (-2 * i / x.shape[-1])`.
        interleaved: Pairs are neighbours, and not an element from each half.
        frequencies: float32 or float64 radians, in place of `base`. If they are fewer than the
            pairs, only twice as many leading elements turn.
        out: Where to write the result. It may be `x`.
    """
    result: Array = run(_core.rope, x, positions, base, interleaved, frequencies, out)
    return result
