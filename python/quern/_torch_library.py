"""Defines an operator under `torch.ops.quern`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from quern._dropout import Fields
from quern._torch_autocast import DISPATCH_KEYS, Policy
from quern._torch_kind import NO_GRADIENTS, check_memory_if_real, needs_gradient, new_offset

_library = torch.library.Library("quern", "DEF")

_OF_OTHER_TYPES = {
    "weight",
    "bias",
    "mask",
    "offset",
    "out",
    "mean",
    "rstd",
    "lse",
    "kv_lengths",
    "q_offsets",
    "kv_offsets",
    "page_table",
    "partial_lses",
}
"""Arguments that need not have the data's type."""

DROPOUT = "Scalar dropout_p=0.0, SymInt? seed=None, Tensor? offset=None"
"""The option in a schema, which has no unsigned integers."""


def dropout_of(p: float, seed: int | None, offset: Tensor | None) -> Fields | None:
    return (p, None if seed is None else seed % 2**64, offset) if p else None


def factor(name: str, number: Any) -> Any:
    """A number of any library, or None, as an operator takes it.

    The schemas call a factor `Scalar`, which refuses a tensor. As a `float`, PyTorch would convert
    one before quern could see that it needs a gradient.
    """
    if number is None or isinstance(number, (int, float, torch.SymInt, torch.SymFloat)):
        return number
    if isinstance(number, Tensor):
        if needs_gradient(number):
            raise ValueError(f"quern: {name} requires grad, and quern has {NO_GRADIENTS}")
        if torch.jit.is_tracing():
            raise TypeError(f"quern: {name} is a tensor, which a trace would take for a constant")
        check_memory_if_real(name, number)
    if not hasattr(number, "__float__"):
        raise TypeError(f"quern: {name} must be a real number, not {number!r}")
    return float(number)


def register(
    schema: str,
    run: Callable[..., Any],
    shape: Callable[..., Any] | None = None,
    autocast: Policy | None = None,
) -> None:
    """Define an operator. `run` and `shape` get all its arguments in order, defaults too.

    Args:
        shape: Makes the result, if there is one, without any data, for tracing.
        autocast: Calls the operator under autocast, which otherwise leaves it alone.
    """
    name = schema.partition("(")[0]
    qualified = f"quern::{name}"
    # A result may follow its input's strides, so a compiler must keep those as it traced them.
    tags = [torch.Tag.needs_exact_strides]
    if DROPOUT in schema:
        tags.append(torch.Tag.nondeterministic_seeded)
    torch.library.define(qualified, schema[len(name) :], lib=_library, tags=tags)
    operator = getattr(torch.ops.quern, name).default
    names = [parameter.name for parameter in operator._schema.arguments]
    defaults = [parameter.default_value for parameter in operator._schema.arguments]

    def by_name(arguments: tuple[Any, ...]) -> dict[str, Any]:
        return dict(zip(names, (*arguments, *defaults[len(arguments) :]), strict=True))

    def compute(*arguments: Any) -> Any:
        result = run(*arguments, *defaults[len(arguments) :])
        return result if shape else None

    def before_tracers(*arguments: Any) -> Any:
        if any(isinstance(a, Tensor) and needs_gradient(a) for a in arguments):
            raise RuntimeError(f"an input requires grad, and {qualified} has {NO_GRADIENTS}")
        if "dropout_p" in names[: len(arguments)]:
            named = by_name(arguments)
            if named["dropout_p"] and named["seed"] is None and named["offset"] is None:
                # Drawn where a compiler sees it, which would otherwise merge two equal calls.
                arguments = (*(named | {"offset": new_offset(arguments[0])}).values(),)
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    def trace(*arguments: Any) -> Any:
        # One tensor on the meta device is enough to bring a real call here.
        named = by_name(arguments)
        tensors = {key: a for key, a in named.items() if isinstance(a, Tensor)}
        if len({tensor.device for tensor in tensors.values()}) > 1:
            raise ValueError(f"{qualified}: the tensors must share a device")
        data = {key: t.dtype for key, t in tensors.items() if key not in _OF_OTHER_TYPES}
        if len(set(data.values())) > 1:
            raise ValueError(f"{qualified}: {' and '.join(data)} must share a type")
        return shape(*named.values()) if shape else None

    def cast(policy: Policy, device: str, *arguments: Any) -> Any:
        key = getattr(torch._C.DispatchKey, DISPATCH_KEYS[device])
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(key)):
            return policy(operator, by_name(arguments), device)

    torch.library.impl(qualified, "CompositeExplicitAutograd", compute, lib=_library)
    torch.library.impl(qualified, "Autograd", before_tracers, lib=_library)
    torch.library.register_fake(qualified, trace, lib=_library)
    if autocast:
        for device, key in DISPATCH_KEYS.items():
            torch.library.impl(qualified, key, partial(cast, autocast, device), lib=_library)
