"""Chooses between the extension and PyTorch's operators for a call of a plain function."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def route(function: Function, *arrays: object) -> Function:
    """That function of the extension, or its twin over `torch.ops.quern`.

    The extension works on memory, behind the back of PyTorch's dispatcher. So the twin stands in
    whenever a tracer, a mode, a transform, autocast or a subclass would want to see the call.
    """
    torch = sys.modules.get("torch")
    if torch is None:
        return function
    state = torch._C
    if (
        torch.compiler.is_dynamo_compiling()
        or state._has_torch_function(arrays)
        or state._len_torch_dispatch_stack()
        or state._is_any_autocast_enabled()
        or state._are_functorch_transforms_active()
        or state._is_tracing()
    ):
        from quern._torch_twins import twin_of

        return twin_of(function, arrays)
    return function
