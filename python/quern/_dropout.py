"""The dropout option."""

import operator
from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Dropout:
    """Zero each element with probability `p`, and divide the others by `1 - p`.

    With neither `seed` nor `offset`, each call draws anew. Otherwise the other counts as 0, and
    the mask depends on the two and the element's row-major index alone, not on the device or the
    strides.

    Attributes:
        p: From 0 to 1.
        seed: From 0 to `2**64 - 1`.
        offset: An int32 or int64 array of one element, on the data's device. The kernel reads it
            when it runs, so that a replayed graph can draw anew.
    """

    p: float
    seed: int | None = None
    offset: object = None


Fields = tuple[float, int | None, object]


def fields_of(dropout: Dropout | None) -> Fields | None:
    """The option as the extension takes it, which checks `p` and `offset`."""
    if dropout is None:
        return None
    if not isinstance(dropout, Dropout):
        raise TypeError(f"quern: dropout must be a quern.Dropout or None, not {dropout!r}")
    if dropout.seed is None:
        return dropout.p, None, dropout.offset
    try:
        seed = operator.index(dropout.seed)
    except TypeError:
        raise TypeError(f"quern: dropout.seed must be an integer, not {dropout.seed!r}") from None
    if not 0 <= seed < 2**64:
        raise ValueError(f"quern: dropout.seed = {seed} must be from 0 to 2**64 - 1")
    return dropout.p, seed, dropout.offset
