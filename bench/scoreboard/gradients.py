"""The workloads with derivatives, which every contender takes through PyTorch's autograd.

`grad` is the forward call and the gradients of all its inputs. `grad2` goes on to differentiate the
product of those gradients with given tensors, as training on forces does.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

import quern
from bench.scoreboard import attention_peers
from bench.scoreboard.cases import Case
from bench.scoreboard.workload import DTYPES, Contender, Indices, Workload, compiled, layout_left

Forward = Callable[..., Tensor]
Shape = tuple[int, ...]


def _differentiated(forward: Forward, inputs: int, order: int) -> Contender:
    """It takes the inputs, the upstream gradient, and for the second order the given tensors."""

    def contender(*tensors: Tensor) -> tuple[Tensor, ...]:
        given = [t.detach().requires_grad_(t.is_floating_point()) for t in tensors[:inputs]]
        leaves = [tensor for tensor in given if tensor.requires_grad]
        result = forward(*given)
        upstream = tensors[inputs].to(result.dtype)
        gradients = torch.autograd.grad(result, leaves, upstream, create_graph=order == 2)
        if order == 1:
            return gradients
        directions = tensors[inputs + 1 :][: len(leaves)]
        pairs = zip(gradients, directions, strict=True)
        product = torch.stack([(gradient * way).sum() for gradient, way in pairs]).sum()
        return torch.autograd.grad(product, leaves, materialize_grads=True)

    return contender


def _workload(
    case: Case,
    inputs: Sequence[Shape],
    result: Shape,
    forwards: dict[str, Forward],
    exact: Forward,
    terms: int,
) -> Workload:
    leaves = inputs[:1] if case.operation == "cross_entropy" else inputs
    shapes = [*inputs, result, *list(leaves) * case.order]
    return Workload(
        shapes=shapes,
        exact=_differentiated(exact, len(inputs), case.order),
        contenders={
            name: _differentiated(f, len(inputs), case.order) for name, f in forwards.items()
        },
        terms=terms,
        factor_epsilon=case.order * torch.finfo(DTYPES[case.type]).eps,
        orders=layout_left(shapes) if case.layout_left else {},
        outputs=len(leaves),
    )


def _rows(case: Case) -> Workload:
    shape = tuple(case.numbers)
    row = shape[-1:]
    operations: dict[str, tuple[list[Shape], Forward]] = {
        "softmax": ([], lambda x: x.softmax(-1)),
        "log_softmax": ([], lambda x: x.log_softmax(-1)),
        "layer_norm": ([row, row], lambda x, *rest: functional.layer_norm(x, row, *rest)),
        "rms_norm": ([row], lambda x, weight: functional.rms_norm(x, row, weight, 1e-5)),
        "cross_entropy": ([shape[:-1]], partial(functional.cross_entropy, reduction="none")),
    }
    others, theirs = operations[case.operation]
    forwards = {"quern": getattr(quern, case.operation), "eager": theirs}
    if case.order == 1:  # a compiled program has no second derivatives
        forwards["compile"] = compiled(lambda *tensors: theirs(*tensors))
    is_loss = case.operation == "cross_entropy"
    work = _workload(
        case, [shape, *others], shape[:-1] if is_loss else shape, forwards, theirs, max(shape)
    )
    work.indices = {1: Indices(below=shape[-1])} if is_loss else {}
    return work


def _attention(case: Case, on_gpu: bool) -> Workload:
    batch, heads, key_heads, queries, keys, dim = case.numbers
    is_causal = case.has("causal")

    def ours(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
        return quern.attention(q, k, v, bias=bias, causal="top_left" if is_causal else None)

    def theirs(
        backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        with sdpa_kernel(backend):
            return functional.scaled_dot_product_attention(
                q, k, v, bias, is_causal=is_causal, enable_gqa=heads != key_heads
            )

    peers = {
        name: partial(theirs, each) for name, each in attention_peers.back_ends(on_gpu).items()
    }
    of_queries, of_keys = (batch, heads, queries, dim), (batch, key_heads, keys, dim)
    bias = [tuple(case.integers("bias"))] if case.option("bias") else []
    inputs = [of_queries, of_keys, of_keys, *bias]
    work = _workload(
        case, inputs, of_queries, {"quern": ours, **peers}, peers["unfused"], queries + keys + dim
    )
    work.yardsticks = attention_peers.FUSED if case.type in ("f16", "bf16") else ()
    return work


def gradient_workload(case: Case, on_gpu: bool) -> Workload:
    return _attention(case, on_gpu) if case.operation == "attention" else _rows(case)
