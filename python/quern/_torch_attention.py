"""The operators of attention and its merge: with and without the log-sum-exp, and `_into`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from quern import _core
from quern._torch_autocast import Policy, lower_precision
from quern._torch_library import DROPOUT, dropout_of, register

_OPTIONS = (
    "Scalar? scale=None, str? causal=None, SymInt? window_left=None, SymInt? window_right=None, "
    "Scalar softcap=0.0, Tensor? bias=None, Tensor? mask=None, Tensor? kv_lengths=None, "
    f'{DROPOUT}, str precision="full"'
)
_WRITTEN = "Tensor(a!) out, Tensor(b!)? lse=None"


def _check_operands(name: str, q: Tensor, k: Tensor, v: Tensor, length_dim: int) -> None:
    torch._check(q.shape[-1] == k.shape[-1], lambda: f"quern::{name}: q and k differ in dimension")
    torch._check(
        k.shape[length_dim] == v.shape[length_dim],
        lambda: f"quern::{name}: k and v differ in length",
    )


def dense_result(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> Tensor:
    _check_operands("attention", q, k, v, -2)
    batch = torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3])
    heads = q.shape[-3:-2] or ((1,) if max(k.dim(), v.dim()) > 2 else ())
    return q.new_empty((*batch, *heads, *q.shape[-2:-1], v.shape[-1]))


def packed_result(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> Tensor:
    _check_operands("attention_varlen", q, k, v, 0)
    return q.new_empty((*q.shape[:-1], v.shape[-1]))


def paged_result(q: Tensor, k: Tensor, v: Tensor, table: Tensor, *_: Any) -> Tensor:
    _check_operands("attention_paged", q, k, v, -2)
    batch = torch.broadcast_shapes(q.shape[:-3], table.shape[:-1])
    return q.new_empty((*batch, *(q.shape[-3:-2] or (1,)), q.shape[-2], v.shape[-1]))


def merged_result(outs: Tensor, lses: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    torch._check(
        outs.shape[:-1] == lses.shape,
        lambda: "quern::merge_attention: partial_lses must have one element for each partial row",
    )
    return outs.new_empty(outs.shape[1:], dtype=dtype)


def lse_result(out: Tensor) -> Tensor:
    return out.new_empty(out.shape[:-1], dtype=torch.promote_types(out.dtype, torch.float32))


def _register_both(
    name: str,
    parameters: str,
    run: Callable[..., Any],
    result: Callable[..., Tensor],
    autocast: Policy | None = None,
) -> None:
    """`run` takes `return_lse` first."""

    def result_and_lse(*arguments: Any) -> tuple[Tensor, Tensor]:
        out = result(*arguments)
        return out, lse_result(out)

    register(f"{name}({parameters}) -> Tensor", partial(run, False), result, autocast)
    schema = f"{name}_with_lse({parameters}) -> (Tensor, Tensor)"
    register(schema, partial(run, True), result_and_lse, autocast)


def _register_attention(name: str, tensors: list[str], result: Callable[..., Tensor]) -> None:
    """`tensors` come before the options, and so are no options."""
    count = len(tensors)

    def attend(inputs: Any, options: Any, lse: Any, return_lse: bool, out: Any) -> Any:
        scale, causal, left, right, softcap, bias, mask, *lengths, p, seed, offset, precision = (
            options
        )
        q, k, v, first, second = (*inputs, None, None)[:5]
        kv_lengths = lengths[0] if lengths else None
        return getattr(_core, name)(
            q, k, v, first, second, scale, causal, (left, right), softcap,
            bias, mask, kv_lengths, dropout_of(p, seed, offset), lse, return_lse, precision, out,
        )  # fmt: skip

    def run(return_lse: bool, *arguments: Any) -> Any:
        return attend(arguments[:count], arguments[count:], None, return_lse, None)

    def run_into(*arguments: Any) -> None:
        out, lse, *options = arguments[count:]
        attend(arguments[:count], options, lse, False, out)

    inputs = ", ".join(f"Tensor {tensor}" for tensor in tensors)
    options = _OPTIONS
    if "kv_lengths" in tensors:
        options = options.replace("Tensor? kv_lengths=None, ", "")
    _register_both(name, f"{inputs}, {options}", run, result, lower_precision)
    register(f"{name}_into({inputs}, {_WRITTEN}, {options}) -> ()", run_into)


def _merge(return_lse: bool, outs: Tensor, lses: Tensor, dtype: torch.dtype | None) -> Any:
    out = outs.new_empty(outs.shape[1:], dtype=dtype)
    return _core.merge_attention(outs, lses, None, return_lse, out)


def register_attentions() -> None:
    _register_attention("attention", ["q", "k", "v"], dense_result)
    packed = ["q", "k", "v", "q_offsets", "kv_offsets"]
    _register_attention("attention_varlen", packed, packed_result)
    paged = ["q", "k_pages", "v_pages", "page_table", "kv_lengths"]
    _register_attention("attention_paged", paged, paged_result)
    parts = "Tensor partial_outs, Tensor partial_lses"
    _register_both("merge_attention", f"{parts}, ScalarType? dtype=None", _merge, merged_result)
    register(
        f"merge_attention_into({parts}, {_WRITTEN}) -> ()",
        lambda outs, lses, out, lse: _core.merge_attention(outs, lses, lse, False, out),
    )
