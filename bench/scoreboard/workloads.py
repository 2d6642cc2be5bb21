"""For each operation: its tensors, its exact result, and the contenders that compute it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import quern
from bench.scoreboard.cases import Case

Contender = Callable[..., Tensor]
"""Takes the inputs and then a ready output, and returns that output or one of its own."""

DTYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


@dataclass
class Workload:
    shapes: list[tuple[int, ...]]
    """Of the inputs, and then the output."""

    exact: Callable[..., Tensor]
    """The sample of the result, from the tensors in float64."""

    contenders: dict[str, Contender]
    """A name may end in the tuning of that variant, after a slash."""

    terms: int = 1
    """In the longest sum."""

    column_major: tuple[int, ...] = ()
    """Which of the tensors are."""

    reads_output: bool = False
    sample: Callable[[Tensor], Tensor] = lambda result: result


def _pytorch(
    formula: Callable[[Tensor], Tensor], into: Contender, on_gpu: bool
) -> dict[str, Contender]:
    """A formula of one input, eager and compiled.

    In a GPU's graph a new result costs nothing, so there PyTorch may choose its layout.
    """
    if on_gpu:
        compiled = torch.compile(formula, dynamic=False)
        return {"eager": lambda x, _: formula(x), "compile": lambda x, _: compiled(x)}
    return {
        "eager": into,
        "compile": torch.compile(lambda x, y: y.copy_(formula(x)), dynamic=False),
    }


def _axpby(case: Case, on_gpu: bool) -> Workload:
    alpha, beta = 0.5, 0.7
    return Workload(
        shapes=[tuple(case.numbers)] * 2,
        exact=lambda x, y: alpha * x + beta * y,
        reads_output=True,
        contenders={
            "quern": lambda x, y: quern.axpby(alpha, x, beta, y),
            "eager": lambda x, y: y.mul_(beta).add_(x, alpha=alpha),
            "compile": torch.compile(lambda x, y: y.copy_(alpha * x + beta * y), dynamic=False),
        },
    )


def _softmax(case: Case, on_gpu: bool) -> Workload:
    *shape, dim = case.numbers
    contenders: dict[str, Contender] = {"quern": lambda x, y: quern.softmax(x, dim, y)}
    contenders |= _pytorch(
        lambda x: torch.softmax(x, dim), lambda x, y: torch.softmax(x, dim, out=y), on_gpu
    )
    if on_gpu and dim in (-1, len(shape) - 1) and not case.layout_left:
        from bench.scoreboard import triton_softmax

        for warps in triton_softmax.warp_counts(shape[-1]):
            contenders[f"triton/{warps} warps"] = partial(triton_softmax.softmax, warps=warps)
    return Workload(
        shapes=[tuple(shape)] * 2,
        exact=lambda x, _: torch.softmax(x, dim),
        contenders=contenders,
        terms=shape[dim],
        column_major=(0, 1) if case.layout_left else (),
    )


def _transpose(case: Case, on_gpu: bool) -> Workload:
    *batches, rows, cols = case.numbers
    peers = _pytorch(lambda x: x.mT.contiguous(), lambda x, y: y.copy_(x.mT), on_gpu)
    return Workload(
        shapes=[(*batches, rows, cols), (*batches, cols, rows)],
        exact=lambda x, _: x.mT,
        contenders={"quern": quern.transpose, **peers},
    )


def _matmul(case: Case, on_gpu: bool) -> Workload:
    m, n, k = case.numbers
    return Workload(
        shapes=[(m, k), (k, n), (m, n)],
        exact=lambda a, b, _: a @ b,
        contenders={
            "quern": quern.matmul,
            "cublas" if on_gpu else "eager": lambda a, b, c: torch.matmul(a, b, out=c),
        },
        terms=k,
        column_major=(0, 1, 2) if case.layout_left else (1,),
    )


def _attention(case: Case, on_gpu: bool) -> Workload:
    batch, heads, key_heads, queries, keys, dim = case.numbers
    some_batches = slice(None, None, max(batch - 1, 1))
    some_queries = slice((queries - 1) % 97, None, 97)

    def exact(q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
        k, v = (t[some_batches].repeat_interleave(heads // key_heads, 1) for t in (k, v))
        scores = q[some_batches, :, some_queries] @ k.mT / math.sqrt(dim)
        if case.causal:
            query, key = (torch.arange(n, device=q.device) for n in (queries, keys))
            scores.masked_fill_(key > query[some_queries, None], -math.inf)
        return scores.softmax(-1) @ v

    def ours(q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> Tensor:
        return quern.attention(q, k, v, causal="top_left" if case.causal else None, out=out)

    def pytorch(backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(
                q, k, v, is_causal=case.causal, enable_gqa=heads != key_heads
            )

    backends = {"flash": SDPBackend.FLASH_ATTENTION, "unfused": SDPBackend.MATH}
    if on_gpu:
        backends["cudnn"] = SDPBackend.CUDNN_ATTENTION
        backends["efficient"] = SDPBackend.EFFICIENT_ATTENTION
    query_shape, key_shape = (batch, heads, queries, dim), (batch, key_heads, keys, dim)
    return Workload(
        shapes=[query_shape, key_shape, key_shape, query_shape],
        exact=exact,
        contenders={"quern": ours} | {name: partial(pytorch, b) for name, b in backends.items()},
        terms=keys + dim,
        sample=lambda result: result[some_batches, :, some_queries],
    )


_BUILDERS = {
    "axpby": _axpby,
    "softmax": _softmax,
    "transpose": _transpose,
    "matmul": _matmul,
    "attention": _attention,
}


def workload_of(case: Case, device: str) -> Workload:
    torch.compiler.reset()  # or the cases would use up one function's recompilations
    return _BUILDERS[case.operation](case, device == "cuda")
