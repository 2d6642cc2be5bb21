"""The workloads that give one number for each row."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

import quern
from bench.scoreboard.cases import Case
from bench.scoreboard.workload import Indices, Workload, layout_left, pytorch_peers

_COUNTERPARTS: dict[str, Callable[..., Tensor]] = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "argmax": torch.argmax,
}


def reduction_workload(case: Case, on_gpu: bool) -> Workload:
    (dim,), kept = case.integers("dim"), case.numbers
    length = kept.pop(dim)
    shapes = [tuple(case.numbers), tuple(kept)]
    ours, theirs = getattr(quern, case.operation), _COUNTERPARTS[case.operation]
    peers = pytorch_peers(lambda x: theirs(x, dim), on_gpu, lambda x, y: theirs(x, dim, out=y))
    return Workload(
        shapes=shapes,
        exact=lambda x, _: theirs(x, dim).double(),
        contenders={"quern": lambda x, y: ours(x, dim, out=y), **peers},
        terms=length if case.operation in ("sum", "mean") else 0,
        orders=layout_left(shapes) if case.layout_left else {},
        types={1: torch.int64} if case.operation == "argmax" else {},
        memory_bound=True,
    )


def cross_entropy_workload(case: Case, on_gpu: bool) -> Workload:
    rows, classes = case.numbers
    shapes = [(rows, classes), (rows,), (rows,)]
    real = torch.float64 if case.type == "f64" else torch.float32

    def formula(logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits, targets, reduction="none")

    def with_scratch(logits: Tensor, targets: Tensor, losses: Tensor) -> list[Tensor]:
        return [logits, targets, torch.empty_like(logits), losses]

    def in_scratch(logits: Tensor, targets: Tensor, scratch: Tensor, _: Tensor) -> Tensor:
        """PyTorch's two steps, with no new memory for the first, and no change of layout."""
        if case.layout_left:
            torch.log_softmax(logits.T, 0, out=scratch.T)
        else:
            torch.log_softmax(logits, 1, out=scratch)
        return scratch.gather(1, targets[:, None]).neg_()[:, 0]

    # Widening is free where it is fused, and would cost eager PyTorch a pass.
    peers = pytorch_peers(lambda logits, targets: formula(logits.to(real), targets), on_gpu)
    return Workload(
        shapes=shapes,
        exact=lambda logits, targets, _: formula(logits, targets),
        contenders={
            "quern": lambda logits, targets, y: quern.cross_entropy(logits, targets, out=y),
            "compile": peers["compile"],
            "eager": lambda logits, targets, _: formula(logits, targets),
            "eager/scratch": in_scratch,
        },
        terms=classes,
        orders=layout_left(shapes) if case.layout_left else {},
        preparations={"eager/scratch": with_scratch},
        types={2: real},
        indices={1: Indices(below=classes)},
        memory_bound=True,
    )
