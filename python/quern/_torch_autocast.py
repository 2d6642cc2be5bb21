"""How the operators behave under autocast: as their counterparts in PyTorch do on that device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from quern._torch_kind import check_memory_if_real

DISPATCH_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}

Arguments = dict[str, Any]
Policy = Callable[[Callable[..., Any], Arguments, str], Any]
"""Calls an operator, given all its arguments by name and the type of device that autocasts."""


def _is_eligible(tensor: Tensor | None, device: str) -> bool:
    if tensor is None or tensor.device.type != device:
        return False
    return tensor.is_floating_point() and tensor.dtype != torch.float64


def _runs_in_float32(counterpart: str, device: str) -> bool:
    key = DISPATCH_KEYS[device]
    return torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{counterpart}", key)


def _cast(arguments: Arguments, names: list[str], dtype: torch.dtype, device: str) -> None:
    for name in names:
        tensor = arguments.get(name)
        if tensor is not None and _is_eligible(tensor, device) and tensor.dtype != dtype:
            check_memory_if_real(name, tensor)
            arguments[name] = tensor.to(dtype)


def _call(operator: Callable[..., Any], arguments: Arguments, device: str) -> Any:
    """A weight or a bias that is not of the data's type becomes float32, which goes with any."""
    data = next(iter(arguments.values()))
    given = [name for name in ("weight", "bias") if arguments.get(name) is not None]
    unlike = [name for name in given if arguments[name].dtype != data.dtype]
    _cast(arguments, unlike, torch.float32, device)
    return operator(*arguments.values())


def _lower_precision(operator: Callable[..., Any], arguments: Arguments, device: str) -> Any:
    factors = ["a", "b", "q", "k", "v", "k_pages", "v_pages"]
    _cast(arguments, factors, torch.get_autocast_dtype(device), device)
    return _call(operator, arguments, device)


def _widens_result(
    counterpart: str, operator: Callable[..., Any], arguments: Arguments, device: str
) -> Any:
    is_free = arguments["dtype"] is None and _is_eligible(arguments["x"], device)
    if is_free and _runs_in_float32(counterpart, device):
        arguments["dtype"] = torch.float32
    return _call(operator, arguments, device)


def _like_activation(operator: Callable[..., Any], arguments: Arguments, device: str) -> Any:
    """A gate has the type of `x * activation(g)`."""
    x, g = arguments["x"], arguments.get("g")
    widest = x.dtype if g is None else torch.promote_types(x.dtype, g.dtype)
    if arguments["activation"] == "softplus" and _runs_in_float32("softplus", device):
        widest = torch.promote_types(widest, torch.float32)
    _cast(arguments, ["x", "g"], widest, device)
    return _call(operator, arguments, device)


def _like_norm(
    counterpart: str, operator: Callable[..., Any], arguments: Arguments, device: str
) -> Any:
    """The sum with a residual, which is the second result, has the type of `x + residual`."""
    x, residual = arguments["x"], arguments.get("residual")
    of_sum = x.dtype if residual is None else torch.promote_types(x.dtype, residual.dtype)
    is_widened = of_sum != torch.float64 and _runs_in_float32(counterpart, device)
    _cast(arguments, ["x", "residual"], torch.float32 if is_widened else of_sum, device)
    results = _call(operator, arguments, device)
    return results if residual is None else (results[0], results[1].to(of_sum), *results[2:])


POLICIES: dict[str, Policy] = {
    "activate": _like_activation,
    "gate": _like_activation,
    "sum": partial(_widens_result, "sum.dim_IntList"),
    "softmax": partial(_widens_result, "softmax.int"),
    "log_softmax": partial(_widens_result, "softmax.int"),
    "layer_norm": partial(_like_norm, "layer_norm"),
    "rms_norm": partial(_like_norm, "rms_norm"),
    "matmul": _lower_precision,
    "attention": _lower_precision,
    "attention_varlen": _lower_precision,
    "attention_paged": _lower_precision,
}
"""By operation. Autocast leaves the others alone, and any operator that writes a given tensor."""
