"""What a case comes to: its tensors, its exact result, and the contenders that compute it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

Results = Tensor | tuple[Tensor, ...]

Contender = Callable[..., Results]
"""Takes the inputs and then ready outputs, and returns those outputs or ones of its own."""

Preparation = Callable[..., list[Tensor]]
"""From a set of tensors to those that one contender takes in their place, outputs last."""

Order = tuple[int, ...]
"""A tensor's dimensions as they lie in memory, from the longest stride to the shortest."""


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
    """If so, the first tensor and the last are of one size and type."""

    sample: Callable[[Tensor], Tensor] = lambda result: result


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
