"""Times contenders in turn, round after round, so that drift in the clocks hits all alike."""

import gc
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor

from bench.scoreboard.workload import Contender

ROUNDS = 9

RING_BYTES = 256 << 20
"""Several times a GPU's L2."""

_SHORTEST_REPLAY = 2e-3
"""Seconds. In a shorter graph its own launch would show."""

Clock = Callable[[], float]
"""Runs some calls, and returns the seconds that one took."""


def host_clock(contender: Contender, tensors: Sequence[Tensor]) -> Clock:
    def clock() -> float:
        start = time.perf_counter()
        contender(*tensors)
        return time.perf_counter() - start

    return clock


def _gpu_seconds(work: Callable[[], object]) -> float:
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) * 1e-3


def graph_clock(contender: Contender, ring: Sequence[Sequence[Tensor]], evictor: Tensor) -> Clock:
    """Replays a graph of calls that go round the ring, on the current stream."""

    def capture(laps: int) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        gc.disable()  # to free an old graph would end the capture
        graph.capture_begin()
        try:
            for _ in range(laps):
                # Held for a lap, so that a peer's own results form a ring too.
                results = [contender(*tensors) for tensors in ring]
                results.clear()
        finally:
            gc.enable()
            graph.capture_end()
        graph.replay()
        return graph

    graph = capture(1)
    # A ring that fits in the cache is cold only on its first lap.
    fits = sum(tensor.nbytes for tensors in ring for tensor in tensors) < RING_BYTES
    laps = 1 if fits else math.ceil(_SHORTEST_REPLAY / _gpu_seconds(graph.replay))
    if laps > 1:
        graph = capture(laps)

    def clock() -> float:
        evictor.sum()
        return _gpu_seconds(graph.replay) / (laps * len(ring))

    return clock


def python_clock(call: Callable[[], Tensor]) -> Clock:
    """The cost of one call among many, as a Python program sees it."""
    calls = 2000

    def clock() -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
        result.cpu()
        return (time.perf_counter() - start) / calls

    return clock


def median_microseconds(clocks: Mapping[str, Clock]) -> dict[str, float]:
    """After one round that warms up."""
    rounds = [{name: clock() for name, clock in clocks.items()} for _ in range(1 + ROUNDS)]
    return {name: round(1e6 * statistics.median(r[name] for r in rounds[1:]), 2) for name in clocks}
