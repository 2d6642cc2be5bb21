"""The dropout option."""

import operator
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Dropout:
    """Zero each element with probability `p`, and divide the others by `1 - p`.

    Which ones are zeroed depends on `seed`, `offset` and the element's row-major index alone, not
    on the device or the strides. So two calls draw the same mask unless one of the two changes.

    Attributes:
        p: From 0 to 1.
        seed: From 0 to `2**64 - 1`.
        offset: An int32 or int64 array of one element, on the data's device; None counts as 0.
            The kernel reads it when it runs, so that a replayed graph can draw anew.
    """

    p: float
    seed: int = 0
    offset: object = None


def fields_of(dropout: Dropout | None) -> tuple[float, int, object] | None:
    """The option as the extension takes it, which checks `p` and `offset`."""
    if dropout is None:
        return None
    if not isinstance(dropout, Dropout):
        raise TypeError(f"quern: dropout must be a quern.Dropout or None, not {dropout!r}")
    try:
        seed = operator.index(dropout.seed)
    except TypeError:
        raise TypeError(f"quern: dropout.seed must be an integer, not {dropout.seed!r}") from None
    if not 0 <= seed < 2**64:
        raise ValueError(f"quern: dropout.seed = {seed} must be from 0 to 2**64 - 1")
    return dropout.p, seed, dropout.offset
