"""Chooses between the extension and PyTorch's operators for a call of a plain function."""

import sys
from collections.abc import Callable
from typing import Any

from quern._core import torch_may_watch


def run(function: Callable[..., Any], *arguments: Any, also: tuple[str, ...] = ()) -> Any:
    """Call that function of the extension, or its twin over `torch.ops.quern`.

    The extension works on memory, behind the back of PyTorch's dispatcher. So the twin stands in
    whenever autograd, a tracer, a mode, a transform, autocast or a subclass would want to see it.

    Args:
        also: The outputs to return after the result.
    """
    torch = sys.modules.get("torch")
    if torch is not None and (torch.compiler.is_dynamo_compiling() or torch_may_watch(arguments)):
        from quern._torch_twins import needs_twin, twin

        if needs_twin(function.__name__, arguments):
            return twin(function.__name__, arguments, also)
    return function(*arguments, also) if also else function(*arguments)
