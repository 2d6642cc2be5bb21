"""The workload of matmul: A, B, any bias for each column, and C."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import quern
from bench.scoreboard.cases import Case
from bench.scoreboard.workload import Contender, Order, Workload, layout_left, pytorch_peers

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}


def _orders(case: Case, shapes: list[tuple[int, ...]]) -> dict[int, Order]:
    if case.layout_left:
        return layout_left(shapes)
    *batches, rows, columns = range(len(shapes[0]))
    majors = zip((0, 1, len(shapes) - 1), case.option("major") or "rcr", strict=True)
    return {index: (*batches, columns, rows) for index, major in majors if major == "c"}


def _formula(activation: str | None, a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    if bias is None:
        product = a @ b
    else:  # on a GPU, addmm adds the bias in the product's own kernel
        product = torch.addmm(bias, a, b) if a.dim() == 2 else (a @ b).add_(bias)
    return product if activation is None else _ACTIVATIONS[activation](product)


def _in_epilogue(use_gelu: bool) -> Contender:
    """cuBLASLt's own bias and activation. Its GELU is the approximation by `tanh`."""

    @cache
    def zeros(columns: int, dtype: torch.dtype, device: torch.device) -> Tensor:
        return torch.zeros(columns, dtype=dtype, device=device)

    def call(a: Tensor, b: Tensor, *rest: Tensor) -> Tensor:
        bias = rest[0] if len(rest) == 2 else zeros(b.shape[1], b.dtype, b.device)
        return torch._addmm_activation(bias, a, b, use_gelu=use_gelu)

    return call


def _peers(case: Case, activation: str | None, on_gpu: bool) -> dict[str, Contender]:
    name = "cublas" if on_gpu else "eager"
    if activation is None and not case.has("bias"):
        return {name: lambda a, b, c: torch.matmul(a, b, out=c)}
    formula = partial(_formula, activation)
    peers: dict[str, Contender] = {name: lambda *tensors: formula(*tensors[:-1])}
    is_batched = len(case.numbers) > 3
    if activation in ("relu", "gelu", "gelu_tanh") and not is_batched:
        peers[f"{name}/epilogue"] = _in_epilogue(use_gelu=activation != "relu")
    # Elsewhere at most one pass follows the product, so the compiler has nothing to fuse.
    if is_batched and activation is not None and case.has("bias"):
        peers["compile"] = pytorch_peers(formula, on_gpu)["compile"]
    return peers


def matmul_workload(case: Case, on_gpu: bool) -> Workload:
    *batches, m, n, k = case.numbers
    biased = case.has("bias")
    activation = next((name for name in _ACTIVATIONS if case.has(name)), None)
    options: dict[str, Any] = {"activation": activation, "precision": case.precision}

    def ours(a: Tensor, b: Tensor, *rest: Tensor) -> Tensor:
        return quern.matmul(a, b, rest[-1], bias=rest[0] if biased else None, **options)

    shapes = [(*batches, m, k), (*batches, k, n), *[(n,)] * biased, (*batches, m, n)]
    return Workload(
        shapes=shapes,
        exact=lambda *tensors: _formula(activation, *tensors[:-1]),
        contenders={"quern": ours, **_peers(case, activation, on_gpu)},
        terms=k,
        orders=_orders(case, shapes),
    )
