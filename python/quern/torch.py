"""Importing this registers the operations as `torch.ops.quern.*`, which `torch.compile` can trace.

They have no gradients: a call raises if an input needs one.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import quern
from quern._kinds import NO_GRADIENTS, needs_gradient

_library = torch.library.Library("quern", "DEF")


def _register(schema: str, run: Callable[..., Any], shape: Callable[..., Any]) -> None:
    """Define an operator. `shape` makes its result without any data, for tracing."""
    name = schema.partition("(")[0]
    # A result may follow its input's strides, so a compiler must keep those as it traced them.
    torch.library.define(
        f"quern::{name}", schema[len(name) :], lib=_library, tags=[torch.Tag.needs_exact_strides]
    )
    operator = getattr(torch.ops.quern, name).default

    def refuse_gradients(*arguments: Any) -> Any:
        if any(isinstance(a, Tensor) and needs_gradient(torch, a) for a in arguments):
            raise RuntimeError(f"an input requires grad, and quern::{name} has {NO_GRADIENTS}")
        with torch._C._AutoDispatchBelowAutograd():
            return operator(*arguments)

    def trace(*arguments: Any) -> Any:
        # One tensor on the meta device is enough to bring a real call here.
        if len({(a.device, a.dtype) for a in arguments if isinstance(a, Tensor)}) > 1:
            raise ValueError(f"quern::{name}: the tensors must share a device and a type")
        return shape(*arguments)

    torch.library.impl(f"quern::{name}", "CompositeExplicitAutograd", run, lib=_library)
    torch.library.impl(f"quern::{name}", "Autograd", refuse_gradients, lib=_library)
    torch.library.register_fake(f"quern::{name}", trace, lib=_library)


def _axpby(alpha: float, x: Tensor, beta: float, y: Tensor) -> None:
    quern.axpby(alpha, x, beta, y)


def _matmul(a: Tensor, b: Tensor, alpha: float = 1.0) -> Tensor:
    return quern.matmul(a, b, alpha=alpha)


def _matmul_into(a: Tensor, b: Tensor, out: Tensor, alpha: float = 1.0, beta: float = 0.0) -> None:
    quern.matmul(a, b, out, alpha=alpha, beta=beta)


def _attention(
    q: Tensor, k: Tensor, v: Tensor, scale: float | None = None, causal: Any = None
) -> Tensor:
    return quern.attention(q, k, v, scale=scale, causal=causal)


def _no_result(*_: Any) -> None:
    return None


def _softmax_result(x: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(x)


def _transpose_result(x: Tensor) -> Tensor:
    return x.new_empty(x.mT.shape)


def _matmul_result(a: Tensor, b: Tensor, *_: Any) -> Tensor:
    depth = b.shape[-min(b.dim(), 2)]
    torch._check(
        a.shape[-1] == depth, lambda: "quern::matmul: a must have as many columns as b has rows"
    )
    batches = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    columns = b.shape[-1:] if b.dim() > 1 else ()
    return a.new_empty((*batches, *a.shape[-2:-1], *columns))


def _attention_result(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> Tensor:
    torch._check(
        q.shape[-1] == k.shape[-1], lambda: "quern::attention: q and k differ in dimension"
    )
    torch._check(k.shape[-2] == v.shape[-2], lambda: "quern::attention: k and v differ in length")
    batch = torch.broadcast_shapes(q.shape[:-3], k.shape[:-3], v.shape[:-3])
    heads = q.shape[-3:-2] or ((1,) if max(k.dim(), v.dim()) > 2 else ())
    return q.new_empty((*batch, *heads, *q.shape[-2:-1], v.shape[-1]))


_register("axpby(float alpha, Tensor x, float beta, Tensor(a!) y) -> ()", _axpby, _no_result)
_register("softmax(Tensor x, int dim=-1) -> Tensor", quern.softmax, _softmax_result)
_register("transpose(Tensor x) -> Tensor", quern.transpose, _transpose_result)
_register("matmul(Tensor a, Tensor b, float alpha=1.0) -> Tensor", _matmul, _matmul_result)
_register(
    "matmul_into(Tensor a, Tensor b, Tensor(a!) out, float alpha=1.0, float beta=0.0) -> ()",
    _matmul_into,
    _no_result,
)
_register(
    "attention(Tensor q, Tensor k, Tensor v, float? scale=None, str? causal=None) -> Tensor",
    _attention,
    _attention_result,
)
