"""The workloads of copy, activate, gate and rope."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import quern
from bench.scoreboard.cases import Case
from bench.scoreboard.workload import (
    DTYPES,
    Contender,
    Indices,
    Workload,
    compiled,
    layout_left,
    pytorch_peers,
)

_aten = torch.ops.aten

ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "relu": partial(torch.clamp_min, min=0),
    "gelu": _aten.gelu,
    "gelu_tanh": partial(_aten.gelu, approximate="tanh"),
    "silu": _aten.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "softplus": _aten.softplus,
    "elu": _aten.elu,
    "leaky_relu": _aten.leaky_relu,
}
"""In the forms that take `out`."""


def _activation_of(case: Case) -> tuple[Any, Callable[..., Tensor]]:
    return next((name, function) for name, function in ACTIVATIONS.items() if case.has(name))


def copy_workload(case: Case, on_gpu: bool) -> Workload:
    shapes = [tuple(case.numbers)] * 2
    majors = "cc" if case.layout_left else case.option("major") or "rr"

    def theirs(x: Tensor, y: Tensor) -> Tensor:
        return y.copy_(x)

    return Workload(
        shapes=shapes,
        exact=lambda x, _: x,
        contenders={"quern": quern.copy, "eager": theirs, "compile": compiled(theirs)},
        orders={i: order for i, order in layout_left(shapes).items() if majors[i] == "c"},
        types={1: DTYPES[case.option("to") or case.type]},
        memory_bound=True,
    )


def activate_workload(case: Case, on_gpu: bool) -> Workload:
    shapes = [tuple(case.numbers)] * 2
    name, activation = _activation_of(case)
    peers = pytorch_peers(lambda x: activation(x), on_gpu, lambda x, y: activation(x, out=y))
    return Workload(
        shapes=shapes,
        exact=lambda x, _: activation(x),
        contenders={"quern": lambda x, y: quern.activate(x, name, y), **peers},
        orders=layout_left(shapes) if case.layout_left else {},
        memory_bound=True,
    )


def gate_workload(case: Case, on_gpu: bool) -> Workload:
    """Of x and g, or with `halves` of one tensor that has both."""
    *rows, width = case.numbers
    shape, in_halves = (*rows, width), case.has("halves")
    shapes = [(*rows, 2 * width), shape] if in_halves else [shape] * 3
    name, activation = _activation_of(case)

    def operands(*inputs: Tensor) -> tuple[Tensor, ...]:
        return inputs[0].chunk(2, -1) if in_halves else inputs

    def formula(*inputs: Tensor) -> Tensor:
        x, g = operands(*inputs)
        return x * activation(g)

    def into(*tensors: Tensor) -> Tensor:
        x, g = operands(*tensors[:-1])
        return activation(g, out=tensors[-1]).mul_(x)

    def ours(*tensors: Tensor) -> Tensor:
        x, g = operands(*tensors[:-1])
        return quern.gate(x, g, name, tensors[-1])

    return Workload(
        shapes=shapes,
        exact=lambda *tensors: formula(*tensors[:-1]),
        contenders={"quern": ours, **pytorch_peers(formula, on_gpu, into)},
        orders=layout_left(shapes) if case.layout_left else {},
        memory_bound=True,
    )


def rope_workload(case: Case, on_gpu: bool) -> Workload:
    """The peers get cosines and sines ready-made, as a model's layers share them."""
    batch, tokens, heads, dim = case.numbers
    interleaved, heads_outer = case.has("interleaved"), case.option("heads") == "outer"
    shape = (batch, heads, tokens, dim) if heads_outer else (batch, tokens, heads, dim)
    shapes = [shape, (1, 1, tokens) if heads_outer else (1, tokens, 1), shape]

    def with_tables(x: Tensor, positions: Tensor, y: Tensor) -> list[Tensor]:
        exponents = torch.arange(0, dim, 2, dtype=torch.float64, device=x.device) / dim
        angles = positions[..., None] * 10000**-exponents
        if case.layout_left:
            angles = angles.permute(3, 2, 1, 0).contiguous().permute(3, 2, 1, 0)
        return [x, angles.cos().to(x.dtype), angles.sin().to(x.dtype), y]

    def pairs(x: Tensor) -> tuple[Tensor, ...]:
        return x.unflatten(-1, (-1, 2)).unbind(-1) if interleaved else x.chunk(2, -1)

    def formula(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        a, b = pairs(x)
        turned = [a * cos - b * sin, b * cos + a * sin]
        return torch.stack(turned, -1).flatten(-2) if interleaved else torch.cat(turned, -1)

    def into(x: Tensor, cos: Tensor, sin: Tensor, y: Tensor) -> Tensor:
        (a, b), (first, second) = pairs(x), pairs(y)
        torch.mul(a, cos, out=first).addcmul_(b, sin, value=-1)
        torch.mul(b, cos, out=second).addcmul_(a, sin)
        return y

    def with_complex_table(*tensors: Tensor) -> list[Tensor]:
        x, cos, sin, y = with_tables(*tensors)
        return [x, torch.complex(cos, sin), y]

    def as_complex(x: Tensor, turns: Tensor, y: Tensor) -> Tensor:
        torch.mul(x.view(turns.dtype), turns, out=y.view(turns.dtype))
        return y

    peers: dict[str, Contender] = pytorch_peers(formula, on_gpu, into)
    preparations = dict.fromkeys(peers, with_tables) | {"eager/complex": with_complex_table}
    if interleaved and case.type in ("f32", "f64") and not case.layout_left:
        peers["eager/complex"] = as_complex
    return Workload(
        shapes=shapes,
        exact=lambda *tensors: formula(*with_tables(*tensors)[:-1]),
        contenders={
            "quern": lambda x, at, y: quern.rope(x, at, interleaved=interleaved, out=y),
            **peers,
        },
        terms=tokens**2,  # an angle's error grows with its position
        orders=layout_left(shapes) if case.layout_left else {},
        preparations=preparations,
        indices={1: Indices(below=tokens)},
        memory_bound=True,
    )
