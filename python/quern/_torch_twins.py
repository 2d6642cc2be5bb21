"""The extension's functions once more, over `torch.ops.quern`, for calls that PyTorch must see.

A call that is given nothing to write takes a functional operator, and any other an `_into`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils._device import DeviceContext

import quern.torch  # noqa: F401 - registers the operators
from quern._dropout import Fields
from quern._routing import Function
from quern._torch_attention import (
    dense_result,
    lse_result,
    merged_result,
    packed_result,
    paged_result,
)
from quern._torch_library import factor

ops = torch.ops.quern


def _dropout(fields: Fields | None) -> tuple[Any, ...]:
    if fields is None:
        return 0.0, None, None
    p, seed, offset = fields
    if seed is not None and seed >= 2**63:
        seed -= 2**64
    return factor("dropout.p", p), seed, offset


def _axpby(alpha: Any, x: Tensor, beta: Any, y: Tensor) -> Tensor:
    ops.axpby(factor("alpha", alpha), x, factor("beta", beta), y)
    return y


def _softmax(x: Tensor, dim: int, out: Any, scale: Any, bias: Any, mask: Any, dropout: Any) -> Any:
    options = dim, factor("scale", scale), bias, mask
    if out is None:
        return ops.softmax(x, *options, None, *_dropout(dropout))
    ops.softmax_into(x, out, *options, *_dropout(dropout))
    return out


def _log_softmax(x: Tensor, dim: int, out: Any, scale: Any, bias: Any, mask: Any) -> Any:
    options = dim, factor("scale", scale), bias, mask
    if out is None:
        return ops.log_softmax(x, *options)
    ops.log_softmax_into(x, out, *options)
    return out


def _norm(
    name: str, x: Tensor, weight: Any, bias: Any, eps: Any, residual: Any,
    total: Any, mean: Any, rstd: Any, out: Any,
) -> Any:  # fmt: skip
    options = weight, bias, factor("eps", eps)
    if total is None and mean is None and rstd is None and out is None:
        if residual is None:
            return getattr(ops, name)(x, *options)
        return getattr(ops, f"add_{name}")(x, residual, *options)[0]
    out = torch.empty_like(x) if out is None else out
    statistics = (mean, rstd) if name == "layer_norm" else (rstd,)
    getattr(ops, f"{name}_into")(x, out, *options, residual, total, *statistics)
    return out


def _transpose(x: Tensor, out: Any) -> Any:
    if out is None:
        return ops.transpose(x)
    ops.transpose_into(x, out)
    return out


def _permute(x: Tensor, order: Sequence[int], out: Any) -> Any:
    if out is None:
        return ops.permute(x, list(order))
    ops.permute_into(x, out, list(order))
    return out


def _matmul(a: Tensor, b: Tensor, out: Any, alpha: Any, beta: Any, *options: Any) -> Any:
    alpha, beta = factor("alpha", alpha), factor("beta", beta)
    if out is not None:
        ops.matmul_into(a, b, out, alpha, beta, *options)
        return out
    if beta != 0:
        raise ValueError("quern.matmul: beta scales the old values of out, so it needs out")
    return ops.matmul(a, b, alpha, *options)


def _with_optional_lse(
    name: str, result: Callable[..., Tensor], inputs: Any, options: Any,
    lse: Any, return_lse: bool, out: Any,
) -> Any:  # fmt: skip
    if lse is None and out is None:
        return getattr(ops, f"{name}_with_lse" if return_lse else name)(*inputs, *options)
    out = result(*inputs) if out is None else out
    lse = lse_result(out) if lse is None and return_lse else lse
    getattr(ops, f"{name}_into")(*inputs, out, lse, *options)
    return (out, lse) if return_lse else out


def _attention(
    name: str, result: Callable[..., Tensor], q: Tensor, k: Tensor, v: Tensor,
    first: Any, second: Any, scale: Any, causal: Any, window: Any, softcap: Any,
    bias: Any, mask: Any, kv_lengths: Any, dropout: Any,
    lse: Any, return_lse: bool, precision: str, out: Any,
) -> Any:  # fmt: skip
    inputs = (q, k, v) if name == "attention" else (q, k, v, first, second)
    left, right = (None, None) if window is None else window
    scores = factor("scale", scale), causal, left, right, factor("softcap", softcap), bias, mask
    lengths = () if name == "attention_paged" else (kv_lengths,)
    options = *scores, *lengths, *_dropout(dropout), precision
    return _with_optional_lse(name, result, inputs, options, lse, return_lse, out)


def _merge_attention(outs: Tensor, lses: Tensor, *written: Any) -> Any:
    return _with_optional_lse("merge_attention", merged_result, (outs, lses), (), *written)


_TWINS: dict[str, Callable[..., Any]] = {
    "axpby": _axpby,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "layer_norm": partial(_norm, "layer_norm"),
    "rms_norm": partial(_norm, "rms_norm"),
    "transpose": _transpose,
    "permute": _permute,
    "matmul": _matmul,
    "attention": partial(_attention, "attention", dense_result),
    "attention_varlen": partial(_attention, "attention_varlen", packed_result),
    "attention_paged": partial(_attention, "attention_paged", paged_result),
    "merge_attention": _merge_attention,
}


def _is_watched(tensors: Sequence[object]) -> bool:
    """Whether more than autocast or a default device is interested in a call."""
    modes = torch.overrides._get_current_function_mode_stack()
    return (
        any(type(tensor) not in (Tensor, torch.nn.Parameter) for tensor in tensors)
        or any(not isinstance(mode, DeviceContext) for mode in modes)
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._are_functorch_transforms_active()
        or torch.jit.is_tracing()
    )


def twin_of(function: Function, arrays: tuple[object, ...]) -> Function:
    """Or `function` itself, if these arrays and the present state turn out not to need a twin."""
    name = function.__name__
    given = [array for array in arrays if array is not None]
    tensors = [array for array in given if isinstance(array, (Tensor, torch.fx.Proxy))]
    is_mixed = len(tensors) < len(given)
    if not tensors:
        return function
    if torch.compiler.is_dynamo_compiling():
        # The extension breaks the graph, and so gets the real arrays.
        return function if is_mixed else cast(Function, _TWINS[name])
    if not _is_watched(tensors) and (is_mixed or not torch._C._is_any_autocast_enabled()):
        return function
    if is_mixed:
        raise TypeError(
            f"quern.{name}: under tracing, or with a tensor subclass, all arrays must be PyTorch's"
        )
    return cast(Function, _TWINS[name])
