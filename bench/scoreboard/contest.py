"""Runs one case: checks each contender's result, then times those that were right."""

import math
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor

import quern
from bench.scoreboard import timing
from bench.scoreboard.cases import Case
from bench.scoreboard.results import Outcome
from bench.scoreboard.workloads import DTYPES, Contender, Workload, workload_of

_MOST_SETS = 512


def _make_ring(work: Workload, dtype: torch.dtype, device: str) -> list[list[Tensor]]:
    """Sets of random tensors: on a GPU, enough to outgrow its cache."""
    set_bytes = sum(map(math.prod, work.shapes)) * dtype.itemsize
    sets = min(math.ceil(timing.RING_BYTES / set_bytes), _MOST_SETS) if device == "cuda" else 1

    def make(index: int, shape: tuple[int, ...]) -> Tensor:
        if index not in work.column_major:
            return torch.randn(shape, dtype=dtype, device=device)
        backwards = torch.randn(shape[::-1], dtype=dtype, device=device)
        return backwards.permute(*reversed(range(len(shape))))

    return [[make(i, shape) for i, shape in enumerate(work.shapes)] for _ in range(sets)]


def _fault(work: Workload, contender: Contender, tensors: Sequence[Tensor], exact: Tensor) -> str:
    """What is wrong with the contender's result, if anything."""
    *inputs, output = tensors
    output = output.clone() if work.reads_output else torch.full_like(output, math.nan)
    error = float((work.sample(contender(*inputs, output)).double() - exact).norm() / exact.norm())
    # Two roundings to the type, and the drift of a sum.
    summed_in = torch.float64 if output.dtype == torch.float64 else torch.float32
    allowed = 2 * torch.finfo(output.dtype).eps + 4 * work.terms**0.5 * torch.finfo(summed_in).eps
    return "" if error <= allowed else f"wrong: relative error {error:.2g}, above {allowed:.2g}"


def run_case(case: Case, device: str) -> Outcome:
    work = workload_of(case, device)
    ring = _make_ring(work, DTYPES[case.type], device)
    exact = work.exact(*(tensor.double() for tensor in ring[0]))
    evictor = torch.ones(timing.RING_BYTES // 4 if device == "cuda" else 0, device=device)

    # Timing changes an output that is also read, so the checks start from a copy.
    pristine = [*ring[0][:-1], ring[0][-1].clone()]
    clocks: dict[str, timing.Clock] = {}
    excluded: dict[str, str] = {}
    for name, contender in work.contenders.items():
        try:
            with warnings.catch_warnings():  # each attention back end says why it declines
                warnings.simplefilter("ignore")
                fault = _fault(work, contender, pristine, exact)
            if fault:
                excluded[name] = fault
            elif device == "cuda":
                clocks[name] = timing.graph_clock(contender, ring, evictor)
            else:
                clocks[name] = timing.host_clock(contender, ring[0])
        except RuntimeError as error:
            excluded[name] = f"cannot run: {str(error).splitlines()[0][:100]}"
    times = timing.median_microseconds(clocks)
    return Outcome(
        case.name, case.group, case.required_speedup, times, excluded, case.expected_peer
    )


def run_call_cost(device: str) -> Outcome:
    """A softmax so small that the call is all its cost, which may be 1.5 times PyTorch's."""
    edge = 256 if device == "cuda" else 4
    x = torch.randn(edge, edge, device=device)
    calls = {"quern": lambda: quern.softmax(x, -1), "eager": lambda: torch.softmax(x, -1)}
    torch.testing.assert_close(calls["quern"](), calls["eager"]())
    times = timing.median_microseconds({n: timing.python_clock(c) for n, c in calls.items()})
    return Outcome(f"Python call: softmax f32 {edge}x{edge}", "call", round(1 / 1.5, 3), times, {})
