"""What a case comes to: its tensors, its exact result, and the contenders that compute it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

Results = Tensor | tuple[Tensor, ...]

Contender = Callable[..., Results]
"""Takes the inputs and then ready outputs, and returns those outputs or ones of its own."""


@dataclass
class Workload:
    shapes: list[tuple[int, ...]]
    """Of the inputs, and then the outputs."""

    exact: Callable[..., Results]
    """The sample of the results before any dropout, from the tensors in float64."""

    contenders: dict[str, Contender]
    """A name may end in the tuning of that variant, after a slash."""

    terms: int = 1
    """In the longest sum."""

    column_major: tuple[int, ...] = ()
    """Which of the tensors are."""

    masks: dict[int, int] = field(default_factory=dict)
    """Which of the tensors are masks, and the dimension along which each leaves one visible."""

    outputs: int = 1
    reads_output: bool = False
    dropout: float = 0.0
    memory_bound: bool = False
    """If so, the first tensor and the last are of one size and type."""

    sample: Callable[[Tensor], Tensor] = lambda result: result


def as_tuple(results: Results) -> tuple[Tensor, ...]:
    return results if isinstance(results, tuple) else (results,)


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
        compiled = torch.compile(formula, dynamic=False)
        return {"eager": eager, "compile": lambda *tensors: compiled(*tensors[:-outputs])}
    return {"eager": into or eager, "compile": torch.compile(copied, dynamic=False)}
