"""The extension's functions once more, over `torch.ops.quern`, for calls that PyTorch must see.

A call that is given nothing to write takes a functional operator, and any other an `_into`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._device import DeviceContext

import quern.torch  # noqa: F401 - registers the operators
from quern._descriptions import ARRAYS, DESCRIPTIONS, WRITTEN, Description
from quern._torch_kind import factor, is_jit_tracing, needs_gradient
from quern._torch_schemas import OPERATORS

# For each operation: its operators' names and parameters, by the further outputs that they return.
_OPERATORS = {
    name: {also: (each.name, each.names) for also, each in operators.items()}
    for name, operators in OPERATORS.items()
}


def _spread(operation: Description, arguments: Sequence[Any]) -> dict[str, Any]:
    """An operator's arguments, from the extension's."""
    named: dict[str, Any] = {"dtype": None}
    for argument, value in zip(operation.arguments, arguments, strict=True):
        if argument.kind == "choice" and not (value is None or isinstance(value, str)):
            raise ValueError(f"quern.{operation.name}: {argument.name} cannot be {value!r}")
        if argument.kind == "window":
            if not (value is None or (isinstance(value, (tuple, list)) and len(value) == 2)):
                raise TypeError(f"quern.{operation.name}: window must be (left, right)")
            named["window_left"], named["window_right"] = (None, None) if value is None else value
        elif argument.kind == "dropout":
            p, seed, named["offset"] = (0.0, None, None) if value is None else value
            named["dropout_p"] = factor("dropout.p", p)
            named["seed"] = seed - 2**64 if seed is not None and seed >= 2**63 else seed
        elif argument.kind == "factor":
            named[argument.name] = factor(argument.name, value)
        else:
            named[argument.name] = list(value) if argument.kind == "dims" else value
    return named


def _call(operator: tuple[str, list[str]], named: dict[str, Any], prefix: str = "") -> Any:
    name, parameters = operator
    return getattr(torch.ops.quern, prefix + name)(*[named[each] for each in parameters])


def twin(name: str, arguments: Sequence[Any], also: tuple[str, ...]) -> Any:
    operation, operators = DESCRIPTIONS[name], _OPERATORS[name]
    named = _spread(operation, arguments)
    result = operation.result
    absent = [output for output in operation.of_kind(*WRITTEN) if named[output.name] is None]
    if named[result] is None:
        if () not in operators:
            raise TypeError(f"quern.{name}: {result} must be an array, not None")
        for argument in operation.arguments:
            if argument.use == "scales_result" and named[argument.name] != 0:
                raise ValueError(
                    f"quern.{name}: {argument.name} scales the old values of out, so it needs out"
                )
        if len(absent) == len(operation.of_kind(*WRITTEN)):
            if named.get("residual") is None:
                return _call(operators[also], named)
            return _call(operators[("sum",)], named)[0]
        if operation.keeps_layout:
            named[result] = torch.empty_like(arguments[0])
        else:
            named[result] = _call(operators[()], named, "_empty_")

    out = named[result]
    for statistic in also:
        if named[statistic] is None:
            real = torch.promote_types(out.dtype, torch.float32)
            named[statistic] = out.new_empty(out.shape[:-1], dtype=real)
    for output in absent:
        if output.is_partial and named[output.name] is not None:
            named[output.name].fill_(-torch.inf if output.holds == "statistics" else 0)
    _call(operators[None], named)
    return (out, *[named[statistic] for statistic in also]) if also else out


def _is_watched(tensors: Sequence[object]) -> bool:
    """Whether more than autograd, autocast or a default device is interested in a call."""
    modes = torch.overrides._get_current_function_mode_stack()
    return (
        any(type(tensor) not in (Tensor, torch.nn.Parameter) for tensor in tensors)
        or any(not isinstance(mode, DeviceContext) for mode in modes)
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
        or is_jit_tracing()
    )


def needs_twin(name: str, arguments: Sequence[Any]) -> bool:
    """Whether a call with these arguments must go through the operators, in the present state."""
    given = []
    for argument, value in zip(DESCRIPTIONS[name].arguments, arguments, strict=True):
        array = value[2] if argument.kind == "dropout" and value is not None else value
        if argument.kind in (*ARRAYS, "dropout") and array is not None:
            given.append(array)
    tensors = [array for array in given if isinstance(array, (Tensor, torch.fx.Proxy))]
    is_mixed = len(tensors) < len(given)
    if not tensors:
        return False
    if torch.compiler.is_dynamo_compiling():
        # The extension breaks the graph, and so gets the real arrays.
        return not is_mixed
    if not _is_watched(tensors):
        is_wanted = torch._C._is_any_autocast_enabled() or any(map(needs_gradient, tensors))
        return is_wanted and not is_mixed
    if is_mixed:
        raise TypeError(
            f"quern.{name}: under tracing, or with a tensor subclass, all arrays must be PyTorch's"
        )
    return True
