"""Importing this registers the operations as `torch.ops.quern.*`, which `torch.compile` can trace.

They have no gradients: a call raises if an input needs one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from quern import _core
from quern._torch_attention import register_attentions
from quern._torch_autocast import like_norm, like_softmax, lower_precision
from quern._torch_drop_in import scaled_dot_product_attention
from quern._torch_library import DROPOUT, dropout_of, register

__all__ = ["scaled_dot_product_attention"]


def _register_softmax(name: str, more: str, run_into: Callable[..., Tensor]) -> None:
    """`more` declares the parameters that come last."""

    def result(x: Tensor, dim: int, scale: float, bias: Any, mask: Any, dtype: Any, *_: Any) -> Any:
        return torch.empty_like(x, dtype=dtype)

    def run(x: Tensor, dim: int, scale: float, bias: Any, mask: Any, dtype: Any, *rest: Any) -> Any:
        return run_into(x, torch.empty_like(x, dtype=dtype), dim, scale, bias, mask, *rest)

    options = "int dim=-1, Scalar scale=1.0, Tensor? bias=None, Tensor? mask=None"
    schema = f"{name}(Tensor x, {options}, ScalarType? dtype=None{more}) -> Tensor"
    register(schema, run, result, like_softmax)
    register(f"{name}_into(Tensor x, Tensor(a!) out, {options}{more}) -> ()", run_into)


def _softmax_into(
    x: Tensor, out: Tensor, dim: int, scale: float, bias: Any, mask: Any, *dropout: Any
) -> Tensor:
    return _core.softmax(x, dim, out, scale, bias, mask, dropout_of(*dropout))


def _log_softmax_into(x: Tensor, out: Tensor, dim: int, *options: Any) -> Tensor:
    return _core.log_softmax(x, dim, out, *options)


def _register_norm(name: str, statistics: list[str]) -> None:
    """With and without a residual, with and without the statistics, and into given tensors."""
    options = "Tensor? weight=None, Tensor? bias=None, Scalar eps=1e-5"

    def run_into(x: Tensor, out: Tensor, *rest: Any) -> None:
        *leading, rstd = rest
        mean = [] if "mean" in statistics else [None]
        getattr(_core, name)(x, *leading, *mean, rstd, out)

    def register_variant(adds: bool, count: int) -> None:
        def results(x: Tensor, *_: Any) -> Any:
            dtype = torch.promote_types(x.dtype, torch.float32)
            made = [torch.empty_like(x) for _ in range(1 + adds)]
            made += [x.new_empty(x.shape[:-1], dtype=dtype) for _ in range(count)]
            return tuple(made) if len(made) > 1 else made[0]

        def run(x: Tensor, *rest: Any) -> Any:
            made = results(x)
            out, *others = made if adds or count else [made]
            addition = (rest[0], others[0]) if adds else (None, None)
            run_into(x, out, *rest[adds:], *addition, *(others[adds:] or [None] * len(statistics)))
            return made

        variant = f"{'add_' * adds}{name}{'_with_statistics' if count else ''}"
        inputs = "Tensor x, Tensor residual" if adds else "Tensor x"
        outputs = ", ".join(["Tensor"] * (1 + adds + count))
        schema = f"{variant}({inputs}, {options}) -> ({outputs})"
        register(schema, run, results, partial(like_norm, name))

    for adds in (False, True):
        for count in (0, len(statistics)):
            register_variant(adds, count)
    written = ", ".join(f"Tensor({key}!)? {key}=None" for key in ["sum", *statistics])
    parameters = f"Tensor x, Tensor(a!) out, {options}, Tensor? residual=None, {written}"
    register(f"{name}_into({parameters}) -> ()", run_into)


def _matmul(
    a: Tensor, b: Tensor, alpha: float, bias: Any, activation: Any, precision: str, dtype: Any
) -> Tensor:
    out = None if dtype is None else _matmul_result(a, b, dtype)
    return _core.matmul(a, b, out, alpha, 0.0, bias, activation, precision)


def _matmul_result(a: Tensor, b: Tensor, *options: Any) -> Tensor:
    """The last option is the result's type."""
    depth = b.shape[-min(b.dim(), 2)]
    torch._check(
        a.shape[-1] == depth, lambda: "quern::matmul: a must have as many columns as b has rows"
    )
    batches = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    columns = b.shape[-1:] if b.dim() > 1 else ()
    return a.new_empty((*batches, *a.shape[-2:-1], *columns), dtype=options[-1])


_MATMUL = 'Tensor? bias=None, str? activation=None, str precision="full"'

register("axpby(Scalar alpha, Tensor x, Scalar beta, Tensor(a!) y) -> ()", _core.axpby)
_register_softmax("softmax", f", {DROPOUT}", _softmax_into)
_register_softmax("log_softmax", "", _log_softmax_into)
_register_norm("layer_norm", ["mean", "rstd"])
_register_norm("rms_norm", ["rstd"])
register(
    "permute(Tensor x, int[] order) -> Tensor",
    lambda x, order: _core.permute(x, order, None),
    lambda x, order: x.new_empty(x.permute(order).shape),
)
register(
    "permute_into(Tensor x, Tensor(a!) out, int[] order) -> ()",
    lambda x, out, order: _core.permute(x, order, out),
)
register(
    "transpose(Tensor x) -> Tensor",
    lambda x: _core.transpose(x, None),
    lambda x: x.new_empty(x.mT.shape),
)
register("transpose_into(Tensor x, Tensor(a!) out) -> ()", _core.transpose)
register(
    f"matmul(Tensor a, Tensor b, Scalar alpha=1.0, {_MATMUL}, ScalarType? dtype=None) -> Tensor",
    _matmul,
    _matmul_result,
    lower_precision,
)
register(
    "matmul_into(Tensor a, Tensor b, Tensor(a!) out, Scalar alpha=1.0, Scalar beta=0.0, "
    f"{_MATMUL}) -> ()",
    _core.matmul,
)
register_attentions()
