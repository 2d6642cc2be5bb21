"""The workloads of gather and scatter_add: a table, and a list with a row for each index."""

import torch
from torch import Tensor

import quern
from bench.scoreboard.cases import Case
from bench.scoreboard.workload import Indices, Workload, compiled, layout_left, pytorch_peers


def _indices_of(case: Case) -> tuple[int, Indices]:
    (count,) = case.integers("indices")
    return count, Indices(below=case.numbers[0], equal=float(case.option("equal") or 0))


def gather_workload(case: Case, on_gpu: bool) -> Workload:
    (rows, width), (count, indices) = case.numbers, _indices_of(case)
    shapes = [(rows, width), (count,), (count, width)]

    def into(x: Tensor, at: Tensor, y: Tensor) -> Tensor:
        return torch.index_select(x, 0, at, out=y)

    def transposed(x: Tensor, at: Tensor, y: Tensor) -> Tensor:
        return torch.index_select(x.T, 1, at, out=y.T).T

    peers = pytorch_peers(lambda x, at: x.index_select(0, at), on_gpu, into)
    if case.layout_left:
        peers["eager/transposed"] = transposed
    return Workload(
        shapes=shapes,
        exact=lambda x, at, _: x[at],
        contenders={"quern": quern.gather, **peers},
        orders=layout_left(shapes) if case.layout_left else {},
        indices={1: indices},
        memory_bound=True,
        touched={0: min(count / rows, 1)},
    )


def scatter_add_workload(case: Case, on_gpu: bool) -> Workload:
    (rows, width), (count, indices) = case.numbers, _indices_of(case)
    shapes = [(count, width), (count,), (rows, width)]

    def theirs(x: Tensor, at: Tensor, y: Tensor) -> Tensor:
        return y.index_add_(0, at, x)

    peers = {"eager": theirs, "compile": compiled(theirs)}
    if case.layout_left:
        peers["eager/transposed"] = lambda x, at, y: y.T.index_add_(1, at, x.T).T
    return Workload(
        shapes=shapes,
        exact=lambda x, at, y: y.index_add(0, at, x),
        contenders={"quern": quern.scatter_add, **peers},
        terms=count if indices.equal else 1 + count // rows,
        orders=layout_left(shapes) if case.layout_left else {},
        indices={1: indices},
        reads_output=True,
        memory_bound=True,
        touched={2: indices.share_named(count)},
    )
