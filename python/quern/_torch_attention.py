"""The operators of attention and its merge, each with and without the log-sum-exp."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import quern
from quern._torch_library import DROPOUT, dropout_of, register

_OPTIONS = (
    "float? scale=None, str? causal=None, SymInt? window_left=None, SymInt? window_right=None, "
    "float softcap=0.0, Tensor? bias=None, Tensor? mask=None, Tensor? kv_lengths=None, "
    f'{DROPOUT}, str precision="full"'
)


def _keywords(
    scale: float | None = None,
    causal: str | None = None,
    window_left: int | None = None,
    window_right: int | None = None,
    softcap: float = 0.0,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    kv_lengths: Tensor | None = None,
    dropout_p: float = 0.0,
    seed: int = 0,
    offset: Tensor | None = None,
    precision: str = "full",
) -> dict[str, Any]:
    return {
        "scale": scale,
        "causal": causal,
        "window": (window_left, window_right),
        "softcap": softcap,
        "bias": bias,
        "mask": mask,
        "kv_lengths": kv_lengths,
        "dropout": dropout_of(dropout_p, seed, offset),
        "precision": precision,
    }


def _check_operands(name: str, q: Tensor, k: Tensor, v: Tensor, length_dim: int) -> None:
    torch._check(q.shape[-1] == k.shape[-1], lambda: f"quern::{name}: q and k differ in dimension")
    torch._check(
        k.shape[length_dim] == v.shape[length_dim],
        lambda: f"quern::{name}: k and v differ in length",
    )


def _dense_result(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> Tensor:
    _check_operands("attention", q, k, v, -2)
    batch = torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3])
    heads = q.shape[-3:-2] or ((1,) if max(k.dim(), v.dim()) > 2 else ())
    return q.new_empty((*batch, *heads, *q.shape[-2:-1], v.shape[-1]))


def _packed_result(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> Tensor:
    _check_operands("attention_varlen", q, k, v, 0)
    return q.new_empty((*q.shape[:-1], v.shape[-1]))


def _paged_result(q: Tensor, k: Tensor, v: Tensor, table: Tensor, *_: Any) -> Tensor:
    _check_operands("attention_paged", q, k, v, -2)
    batch = torch.broadcast_shapes(q.shape[:-3], table.shape[:-1])
    return q.new_empty((*batch, *(q.shape[-3:-2] or (1,)), q.shape[-2], v.shape[-1]))


def _merged_result(outs: Tensor, lses: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    torch._check(
        outs.shape[:-1] == lses.shape,
        lambda: "quern::merge_attention: partial_lses must have one element for each partial row",
    )
    return outs.new_empty(outs.shape[1:], dtype=dtype)


def _merge(outs: Tensor, lses: Tensor, dtype: torch.dtype | None = None, **options: Any) -> Any:
    out = outs.new_empty(outs.shape[1:], dtype=dtype)
    return quern.merge_attention(outs, lses, out=out, **options)


def _register_both(
    name: str, parameters: str, run: Callable[..., Any], result: Callable[..., Tensor]
) -> None:
    """`run` also takes `return_lse`."""

    def result_and_lse(*arguments: Any) -> tuple[Tensor, Tensor]:
        out = result(*arguments)
        dtype = torch.promote_types(out.dtype, torch.float32)
        return out, out.new_empty(out.shape[:-1], dtype=dtype)

    register(f"{name}({parameters}) -> Tensor", run, result)
    with_lse = partial(run, return_lse=True)
    register(f"{name}_with_lse({parameters}) -> (Tensor, Tensor)", with_lse, result_and_lse)


def _register(
    function: Callable[..., Any], names: list[str], result: Callable[..., Tensor]
) -> None:
    """`names` are those of the tensors that come before the options, and so are no options."""
    declared = {text.split()[1].partition("=")[0]: text for text in _OPTIONS.split(", ")}
    options = {name: text for name, text in declared.items() if name not in names}

    def run(*arguments: Any, return_lse: bool = False) -> Any:
        keywords = _keywords(**dict(zip(options, arguments[len(names) :], strict=False)))
        keywords |= zip(names, arguments, strict=False)
        return function(**keywords, return_lse=return_lse)

    parameters = ", ".join([*(f"Tensor {name}" for name in names), *options.values()])
    _register_both(function.__name__, parameters, run, result)


def register_attentions() -> None:
    _register(quern.attention, ["q", "k", "v"], _dense_result)
    _register(quern.attention_varlen, ["q", "k", "v", "q_offsets", "kv_offsets"], _packed_result)
    paged = ["q", "k_pages", "v_pages", "page_table", "kv_lengths"]
    _register(quern.attention_paged, paged, _paged_result)
    merged = "Tensor partial_outs, Tensor partial_lses, ScalarType? dtype=None"
    _register_both("merge_attention", merged, _merge, _merged_result)
