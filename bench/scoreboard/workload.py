"""What a case comes to: its tensors, its exact result, and the contenders that compute it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

DTYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}

Results = Tensor | tuple[Tensor, ...]

Contender = Callable[..., Results]
"""Takes the inputs and then ready outputs, and returns those outputs or ones of its own."""

Preparation = Callable[..., list[Tensor]]
"""From a set of tensors to those that one contender takes in their place, outputs last."""

Order = tuple[int, ...]
"""A tensor's dimensions as they lie in memory, from the longest stride to the shortest."""


@dataclass(frozen=True)
class Indices:
    """Drawn evenly, but for a share that are all 0."""

    below: int
    equal: float = 0.0

    def draw(self, shape: Sequence[int], device: str) -> Tensor:
        drawn = torch.randint(self.below, shape, device=device)
        return drawn.masked_fill_(torch.rand(shape, device=device) < self.equal, 0)

    def share_named(self, count: int) -> float:
        """Of the values, the share that so many indices are expected to include."""
        return -math.expm1(-count * (1 - self.equal) / self.below)


@dataclass
class Workload:
    shapes: list[tuple[int, ...]]
    """Of the inputs, and then the outputs."""

    exact: Callable[..., Results]
    """The sample of the results before any dropout, from the tensors in float64."""

    contenders: dict[str, Contender]
    """A name may end in the tuning of that variant, after a slash."""

    other_exacts: dict[str, Callable[..., Results]] = field(default_factory=dict)
    """In place of `exact`, for a contender that solves another problem of the same size."""

    terms: int = 1
    """In the longest sum."""

    factor_epsilon: float = 0.0
    """Of the factors of a product, where they may be rounded first."""

    orders: dict[int, Order] = field(default_factory=dict)
    """Of the tensors that are not row-major."""

    types: dict[int, torch.dtype] = field(default_factory=dict)
    """Of the tensors that do not have the case's."""

    indices: dict[int, Indices] = field(default_factory=dict)
    """Which of the tensors hold indices."""

    preparations: dict[str, Preparation] = field(default_factory=dict)
    """What is done for a contender before it is timed."""

    masks: dict[int, int] = field(default_factory=dict)
    """Which of the tensors are masks, and the dimension along which each leaves one visible."""

    outputs: int = 1
    reads_output: bool = False
    dropout: float = 0.0
    """Of the results."""

    variance: Callable[..., Tensor] | None = None
    """Where dropout comes before a sum: the variance of each element of `exact`."""

    yardsticks: tuple[str, ...] = ()
    """The peers whose error quern's is held against. The first is checked even if not timed."""

    memory_bound: bool = False
    """If so, a GPU also times a copy of the largest tensor."""

    touched: dict[int, float] = field(default_factory=dict)
    """The share of a tensor that the work reads or writes, where that is not all of it."""

    sample: Callable[[Tensor], Tensor] = lambda result: result

    def least_bytes(self, tensors: Sequence[Tensor]) -> float:
        """That the work must move."""
        sizes = [tensor.nbytes * self.touched.get(i, 1) for i, tensor in enumerate(tensors)]
        return sum(sizes) + self.reads_output * sizes[-1]


def as_tuple(results: Results) -> tuple[Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


def layout_left(shapes: Sequence[tuple[int, ...]]) -> dict[int, Order]:
    return {index: tuple(range(len(shape)))[::-1] for index, shape in enumerate(shapes)}


def compiled(formula: Contender) -> Contender:
    torch.compiler.reset()  # or the cases would use up one function's recompilations
    # Without the option, the cache may return a host kernel for another number of threads.
    return torch.compile(formula, dynamic=False, options={"cpp.threads": torch.get_num_threads()})


def pytorch_peers(
    formula: Callable[..., Results], on_gpu: bool, into: Contender | None = None, outputs: int = 1
) -> dict[str, Contender]:
    """A formula of the inputs, eager and compiled. `into` is an eager form that takes the outputs.

    In a GPU's graph a new result costs nothing, so there PyTorch may choose its layout.
    """

    def eager(*tensors: Tensor) -> Results:
        return formula(*tensors[:-outputs])

    def copied(*tensors: Tensor) -> Results:
        pairs = zip(tensors[-outputs:], as_tuple(eager(*tensors)), strict=True)
        return tuple(output.copy_(result) for output, result in pairs)

    if on_gpu:
        fused = compiled(formula)
        return {"eager": eager, "compile": lambda *tensors: fused(*tensors[:-outputs])}
    return {"eager": into or eager, "compile": compiled(copied)}
