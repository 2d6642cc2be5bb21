"""Chooses between the extension and PyTorch's operators for a call of a plain function."""

import sys
from collections.abc import Callable
from typing import Any


def run(function: Callable[..., Any], *arguments: Any, also: tuple[str, ...] = ()) -> Any:
    """Call that function of the extension, or its twin over `torch.ops.quern`.

    The extension works on memory, behind the back of PyTorch's dispatcher. So the twin stands in
    whenever a tracer, a mode, a transform, autocast or a subclass would want to see the call.

    Args:
        also: The outputs to return after the result.
    """
    torch = sys.modules.get("torch")
    if torch is not None:
        state = torch._C
        if (
            torch.compiler.is_dynamo_compiling()
            or state._has_torch_function(arguments)
            or state._len_torch_dispatch_stack()
            or state._is_any_autocast_enabled()
            or state._are_functorch_transforms_active()
            or state._is_tracing()
        ):
            from quern._torch_twins import needs_twin, twin

            if needs_twin(function.__name__, arguments):
                return twin(function.__name__, arguments, also)
    return function(*arguments, also, None)
