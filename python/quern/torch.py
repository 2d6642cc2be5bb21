"""Importing this registers the operations as `torch.ops.quern.*`, which `torch.compile` can trace.

They have no gradients: a call raises if an input needs one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import quern
from quern._torch_attention import register_attentions
from quern._torch_drop_in import scaled_dot_product_attention
from quern._torch_library import DROPOUT, dropout_of, register

__all__ = ["scaled_dot_product_attention"]


def _axpby(alpha: float, x: Tensor, beta: float, y: Tensor) -> None:
    quern.axpby(alpha, x, beta, y)


def _softmax(
    x: Tensor,
    dim: int = -1,
    scale: float = 1.0,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    dtype: torch.dtype | None = None,
    dropout_p: float = 0.0,
    seed: int = 0,
    offset: Tensor | None = None,
) -> Tensor:
    dropout = dropout_of(dropout_p, seed, offset)
    out = torch.empty_like(x, dtype=dtype)
    return quern.softmax(x, dim, out, scale=scale, bias=bias, mask=mask, dropout=dropout)


def _log_softmax(
    x: Tensor,
    dim: int = -1,
    scale: float = 1.0,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    out = torch.empty_like(x, dtype=dtype)
    return quern.log_softmax(x, dim, out, scale=scale, bias=bias, mask=mask)


def _add_norm(
    norm: Callable[..., Tensor], x: Tensor, residual: Tensor, *parameters: Any
) -> tuple[Tensor, Tensor]:
    out, total = _add_norm_result(x)
    return norm(x, *parameters, residual=residual, sum=total, out=out), total


def _layer_norm_with_statistics(x: Tensor, *parameters: Any) -> tuple[Tensor, ...]:
    out, mean, rstd = _result_and_statistics(2, x)
    return quern.layer_norm(x, *parameters, mean=mean, rstd=rstd, out=out), mean, rstd


def _rms_norm_with_statistics(x: Tensor, *parameters: Any) -> tuple[Tensor, ...]:
    out, rstd = _result_and_statistics(1, x)
    return quern.rms_norm(x, *parameters, rstd=rstd, out=out), rstd


def _matmul(
    a: Tensor,
    b: Tensor,
    alpha: float = 1.0,
    bias: Tensor | None = None,
    activation: Any = None,
    precision: Any = "full",
    dtype: torch.dtype | None = None,
) -> Tensor:
    out = None if dtype is None else _matmul_result(a, b, dtype=dtype)
    return quern.matmul(
        a, b, out, alpha=alpha, bias=bias, activation=activation, precision=precision
    )


def _matmul_into(
    a: Tensor,
    b: Tensor,
    out: Tensor,
    alpha: float = 1.0,
    beta: float = 0.0,
    bias: Tensor | None = None,
    activation: Any = None,
    precision: Any = "full",
) -> None:
    quern.matmul(
        a, b, out, alpha=alpha, beta=beta, bias=bias, activation=activation, precision=precision
    )


def _no_result(*_: Any) -> None:
    return None


def _softmax_result(
    x: Tensor,
    dim: int = -1,
    scale: float = 1.0,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    dtype: torch.dtype | None = None,
    *_: Any,
) -> Tensor:
    return torch.empty_like(x, dtype=dtype)


def _norm_result(x: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(x)


def _add_norm_result(x: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return torch.empty_like(x), torch.empty_like(x)


def _result_and_statistics(count: int, x: Tensor, *_: Any) -> tuple[Tensor, ...]:
    dtype = torch.promote_types(x.dtype, torch.float32)
    return torch.empty_like(x), *(x.new_empty(x.shape[:-1], dtype=dtype) for _ in range(count))


def _permute_result(x: Tensor, order: list[int]) -> Tensor:
    return x.new_empty(x.permute(order).shape)


def _transpose_result(x: Tensor) -> Tensor:
    return x.new_empty(x.mT.shape)


def _matmul_result(
    a: Tensor,
    b: Tensor,
    alpha: float = 1.0,
    bias: Tensor | None = None,
    activation: str | None = None,
    precision: str = "full",
    dtype: torch.dtype | None = None,
) -> Tensor:
    depth = b.shape[-min(b.dim(), 2)]
    torch._check(
        a.shape[-1] == depth, lambda: "quern::matmul: a must have as many columns as b has rows"
    )
    batches = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    columns = b.shape[-1:] if b.dim() > 1 else ()
    return a.new_empty((*batches, *a.shape[-2:-1], *columns), dtype=dtype)


_SOFTMAX = (
    "Tensor x, int dim=-1, float scale=1.0, Tensor? bias=None, Tensor? mask=None, "
    "ScalarType? dtype=None"
)
_NORM = "Tensor? weight=None, Tensor? bias=None, float eps=1e-5"
_MATMUL = 'Tensor? bias=None, str? activation=None, str precision="full"'

register("axpby(float alpha, Tensor x, float beta, Tensor(a!) y) -> ()", _axpby, _no_result)
register(f"softmax({_SOFTMAX}, {DROPOUT}) -> Tensor", _softmax, _softmax_result)
register(f"log_softmax({_SOFTMAX}) -> Tensor", _log_softmax, _softmax_result)
for _norm in (quern.layer_norm, quern.rms_norm):
    register(f"{_norm.__name__}(Tensor x, {_NORM}) -> Tensor", _norm, _norm_result)
    register(
        f"add_{_norm.__name__}(Tensor x, Tensor residual, {_NORM}) -> (Tensor, Tensor)",
        partial(_add_norm, _norm),
        _add_norm_result,
    )
register(
    f"layer_norm_with_statistics(Tensor x, {_NORM}) -> (Tensor, Tensor, Tensor)",
    _layer_norm_with_statistics,
    partial(_result_and_statistics, 2),
)
register(
    f"rms_norm_with_statistics(Tensor x, {_NORM}) -> (Tensor, Tensor)",
    _rms_norm_with_statistics,
    partial(_result_and_statistics, 1),
)
register("permute(Tensor x, int[] order) -> Tensor", quern.permute, _permute_result)
register("transpose(Tensor x) -> Tensor", quern.transpose, _transpose_result)
register(
    f"matmul(Tensor a, Tensor b, float alpha=1.0, {_MATMUL}, ScalarType? dtype=None) -> Tensor",
    _matmul,
    _matmul_result,
)
register(
    "matmul_into(Tensor a, Tensor b, Tensor(a!) out, float alpha=1.0, float beta=0.0, "
    f"{_MATMUL}) -> ()",
    _matmul_into,
    _no_result,
)
register_attentions()
