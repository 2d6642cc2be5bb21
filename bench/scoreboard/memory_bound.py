"""The workloads of the memory-bound operations."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import quern
from bench.scoreboard.cases import Case
from bench.scoreboard.workload import (
    Contender,
    Results,
    Workload,
    compiled,
    layout_left,
    pytorch_peers,
)


def axpby_workload(case: Case, on_gpu: bool) -> Workload:
    alpha, beta = 0.5, 0.7
    shapes = [tuple(case.integers("x") or case.numbers), tuple(case.numbers)]
    return Workload(
        shapes=shapes,
        exact=lambda x, y: alpha * x + beta * y,
        orders=layout_left(shapes) if case.layout_left else {},
        reads_output=True,
        memory_bound=shapes[0] == shapes[1],
        contenders={
            "quern": lambda x, y: quern.axpby(alpha, x, beta, y),
            "eager": lambda x, y: y.mul_(beta).add_(x, alpha=alpha),
            "compile": compiled(lambda x, y: y.copy_(alpha * x + beta * y)),
        },
    )


def softmax_workload(case: Case, on_gpu: bool) -> Workload:
    shape, (dim,) = tuple(case.numbers), case.integers("dim")
    masked, p = bool(case.option("mask")), case.dropout
    mask_shape = case.integers("mask")
    mask_shapes = [(*[1] * (len(shape) - len(mask_shape)), *mask_shape)] if masked else []
    theirs = getattr(torch, case.operation)

    def weights(x: Tensor, mask: Tensor | None = None) -> Tensor:
        result: Tensor = theirs(x if mask is None else x.masked_fill(~mask, -math.inf), dim)
        return result

    def formula(x: Tensor, mask: Tensor | None = None) -> Tensor:
        return functional.dropout(weights(x, mask), p) if p else weights(x, mask)

    def plain(x: Tensor, y: Tensor) -> Tensor:
        result: Tensor = theirs(x, dim, out=y)
        return result

    operation = quern.softmax if case.operation == "softmax" else quern.log_softmax
    offset = torch.zeros(1, dtype=torch.int64, device="cuda" if on_gpu else "cpu")

    def ours(*tensors: Tensor) -> Tensor:
        x, mask, y = tensors[0], tensors[1] if masked else None, tensors[-1]
        if not p:
            return operation(x, dim, y, mask=mask)
        # The peers draw a new mask in every call, so quern pays for that too.
        return quern.softmax(x, dim, y, mask=mask, dropout=quern.Dropout(p, 1, offset.add_(1)))

    fused = masked or p > 0
    contenders: dict[str, Contender] = {"quern": ours}
    contenders |= pytorch_peers(formula, on_gpu, None if fused else plain)
    along_rows = dim in (-1, len(shape) - 1) and not case.layout_left
    if on_gpu and along_rows and case.operation == "softmax" and not fused:
        from bench.scoreboard import triton_softmax

        for warps in triton_softmax.warp_counts(shape[-1]):
            contenders[f"triton/{warps} warps"] = partial(triton_softmax.softmax, warps=warps)
    shapes = [shape, *mask_shapes, shape]
    return Workload(
        shapes=shapes,
        exact=lambda *tensors: weights(*tensors[:-1]),
        contenders=contenders,
        terms=shape[dim],
        orders=layout_left(shapes) if case.layout_left else {},
        masks={1: dim} if masked else {},
        dropout=p,
        memory_bound=True,
    )


def norm_workload(case: Case, on_gpu: bool) -> Workload:
    """Of x, any residual, a weight and for layer_norm a bias; into y and any sum."""
    shape, eps = tuple(case.numbers), 1e-5
    row = shape[-1:]
    centred = case.operation == "layer_norm"
    operation = quern.layer_norm if centred else quern.rms_norm
    outputs = 2 if case.residual else 1

    def normalised(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if centred:
            return functional.layer_norm(x, row, weight, bias, eps)
        return functional.rms_norm(x, row, weight, eps)

    def added(x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor | None = None) -> Results:
        total = x + residual
        return normalised(total, weight, bias), total

    def ours(*tensors: Tensor) -> Results:
        x, weight, y = tensors[0], tensors[outputs], tensors[-outputs]
        bias = tensors[outputs + 1] if centred else None
        if not case.residual:
            return operation(x, weight, bias, eps, out=y)
        residual, total = tensors[1], tensors[-1]
        return operation(x, weight, bias, eps, residual=residual, sum=total, out=y), total

    formula: Contender = added if case.residual else normalised
    shapes = [*[shape] * outputs, *[row] * (2 if centred else 1), *[shape] * outputs]
    return Workload(
        shapes=shapes,
        exact=lambda *tensors: formula(*tensors[:-outputs]),
        contenders={"quern": ours, **pytorch_peers(formula, on_gpu, outputs=outputs)},
        terms=shape[-1],
        orders=layout_left(shapes) if case.layout_left else {},
        outputs=outputs,
        memory_bound=True,
    )


def transpose_workload(case: Case, on_gpu: bool) -> Workload:
    *batches, rows, cols = case.numbers
    peers = pytorch_peers(lambda x: x.mT.contiguous(), on_gpu, lambda x, y: y.copy_(x.mT))
    return Workload(
        shapes=[(*batches, rows, cols), (*batches, cols, rows)],
        exact=lambda x, _: x.mT,
        contenders={"quern": quern.transpose, **peers},
        memory_bound=True,
    )


def permute_workload(case: Case, on_gpu: bool) -> Workload:
    shape, order = tuple(case.numbers), case.integers("order")
    peers = pytorch_peers(
        # Unlike contiguous(), this copies even where the order moves nothing.
        lambda x: x.permute(order).clone(memory_format=torch.contiguous_format),
        on_gpu,
        lambda x, y: y.copy_(x.permute(order)),
    )
    return Workload(
        shapes=[shape, tuple(shape[dim] for dim in order)],
        exact=lambda x, _: x.permute(order),
        contenders={"quern": lambda x, y: quern.permute(x, order, y), **peers},
        memory_bound=True,
    )
