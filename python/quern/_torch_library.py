"""Defines an operator under `torch.ops.quern`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from quern._dropout import Dropout
from quern._kinds import NO_GRADIENTS, needs_gradient

_library = torch.library.Library("quern", "DEF")

_OF_OTHER_TYPES = {
    "weight",
    "bias",
    "mask",
    "offset",
    "out",
    "kv_lengths",
    "q_offsets",
    "kv_offsets",
    "page_table",
    "partial_lses",
}
"""Arguments that need not have the data's type."""

DROPOUT = "float dropout_p=0.0, SymInt seed=0, Tensor? offset=None"
"""The option in a schema, which has no unsigned integers."""


def dropout_of(p: float, seed: int, offset: Tensor | None) -> Dropout | None:
    return Dropout(p, seed % 2**64, offset) if p else None


def register(schema: str, run: Callable[..., Any], shape: Callable[..., Any]) -> None:
    """Define an operator. `shape` makes its result without any data, for tracing."""
    name = schema.partition("(")[0]
    # A result may follow its input's strides, so a compiler must keep those as it traced them.
    torch.library.define(
        f"quern::{name}", schema[len(name) :], lib=_library, tags=[torch.Tag.needs_exact_strides]
    )
    operator = getattr(torch.ops.quern, name).default

    def refuse_gradients(*arguments: Any) -> Any:
        if any(isinstance(a, Tensor) and needs_gradient(torch, a) for a in arguments):
            raise RuntimeError(f"an input requires grad, and quern::{name} has {NO_GRADIENTS}")
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    def trace(*arguments: Any) -> Any:
        # One tensor on the meta device is enough to bring a real call here.
        named = zip(operator._schema.arguments, arguments, strict=False)
        tensors = {p.name: a for p, a in named if isinstance(a, Tensor)}
        if len({tensor.device for tensor in tensors.values()}) > 1:
            raise ValueError(f"quern::{name}: the tensors must share a device")
        data = {key: t.dtype for key, t in tensors.items() if key not in _OF_OTHER_TYPES}
        if len(set(data.values())) > 1:
            raise ValueError(f"quern::{name}: {' and '.join(data)} must share a type")
        return shape(*arguments)

    torch.library.impl(f"quern::{name}", "CompositeExplicitAutograd", run, lib=_library)
    torch.library.impl(f"quern::{name}", "Autograd", refuse_gradients, lib=_library)
    torch.library.register_fake(f"quern::{name}", trace, lib=_library)
