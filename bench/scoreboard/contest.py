"""Runs one case: checks each contender's result, then times those that were right."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

import quern
from bench.scoreboard import timing
from bench.scoreboard.cases import Case
from bench.scoreboard.checks import Judge
from bench.scoreboard.results import Outcome, peer_of
from bench.scoreboard.workload import DTYPES, Contender, Preparation, Workload, as_tuple
from bench.scoreboard.workloads import workload_of

_MOST_SETS = 512
_VISIBLE_SHARE = 0.75


def _make_ring(work: Workload, dtype: torch.dtype, device: str) -> list[list[Tensor]]:
    """Sets of random tensors: on a GPU, enough to outgrow its cache."""

    def make(index: int, shape: tuple[int, ...]) -> Tensor:
        order = work.orders.get(index, range(len(shape)))
        stored = [shape[dim] for dim in order]
        logical = [order.index(dim) for dim in range(len(shape))]
        if index in work.indices:
            return work.indices[index].draw(stored, device).permute(logical)
        if index not in work.masks:
            own_type = work.types.get(index, dtype)
            drawn_type = own_type if own_type.is_floating_point else dtype
            drawn = torch.randn(stored, dtype=drawn_type, device=device)
            return drawn.to(own_type).permute(logical)
        mask = (torch.rand(stored, device=device) < _VISIBLE_SHARE).permute(logical)
        mask.select(work.masks[index], 0).fill_(True)  # PyTorch gives NaN for a hidden row
        return mask

    def make_set() -> list[Tensor]:
        return [make(index, shape) for index, shape in enumerate(work.shapes)]

    first = make_set()
    set_bytes = max(sum(tensor.nbytes for tensor in first), 1)
    sets = min(math.ceil(timing.RING_BYTES / set_bytes), _MOST_SETS) if device == "cuda" else 1
    return [first, *(make_set() for _ in range(sets - 1))]


def _cannot_run(error: Exception) -> str:
    return f"cannot run: {(str(error).strip() or repr(error)).splitlines()[0][:100]}"


@contextmanager
def _excluding(name: str, excluded: dict[str, str]) -> Iterator[None]:
    """A failure inside becomes the reason why that contender is left out."""
    try:
        with warnings.catch_warnings():  # each attention back end says why it declines
            warnings.simplefilter("ignore")
            yield
    except Exception as error:
        excluded[name] = _cannot_run(error)


def _copy_operands(*tensors: Tensor) -> list[Tensor]:
    largest = max(tensors, key=lambda tensor: tensor.nbytes)
    return [largest, torch.empty_like(largest)]


def _copy_clocks(
    x: Tensor, clock: Callable[[Contender], timing.Clock], excluded: dict[str, str]
) -> dict[str, timing.Clock]:
    clocks = {}
    with _excluding("copy", excluded):
        from bench.scoreboard.copies import COPIES, in_memory_order

        for name, copy in COPIES.items():
            with _excluding(name, excluded):
                (result,) = as_tuple(copy(x, torch.zeros_like(x)))
                if torch.equal(result, in_memory_order(x)):
                    clocks[name] = clock(copy)
                else:
                    excluded[name] = "wrong: not a copy"
    return clocks


def _measure(case: Case, device: str, outcome: Outcome) -> None:
    work = workload_of(case, device)
    ring = _make_ring(work, DTYPES[case.type], device)
    first = ring[0]
    judge = Judge(work, first)
    evictor = torch.ones(timing.RING_BYTES // 4, device=device) if device == "cuda" else None

    @cache  # which also keeps the tensors that the graphs use
    def ring_for(prepare: Preparation | None) -> list[list[Tensor]]:
        return ring if prepare is None else [prepare(*tensors) for tensors in ring]

    def clock(contender: Contender, sets: list[list[Tensor]] = ring) -> timing.Clock:
        if evictor is None:
            return timing.host_clock(contender, sets[0])
        return timing.graph_clock(contender, sets, evictor)

    contenders = {}
    for name, contender in work.contenders.items():
        is_timed = case.option("peer") in ("", peer_of(name)) or name == "quern"
        if not is_timed and peer_of(name) not in work.yardsticks[:1]:
            continue
        with _excluding(name, outcome.excluded):
            sets = ring_for(work.preparations.get(name))
            exact = work.other_exacts.get(name)
            own_judge = Judge(replace(work, exact=exact), first) if exact else judge
            verdict = own_judge.verdict(contender, sets[0])
            if verdict.fault:
                outcome.excluded[name] = verdict.fault
                continue
            if work.yardsticks and peer_of(name) in ("quern", *work.yardsticks):
                outcome.errors[name] = float(f"{verdict.error:.4g}")
            if is_timed:
                contenders[name] = clock(contender, sets)

    copies = {}
    if device == "cuda" and work.memory_bound:
        pairs = ring_for(_copy_operands)
        source = pairs[0][0]
        copies = _copy_clocks(source, lambda copy: clock(copy, pairs), outcome.excluded)
        outcome.traffic = work.least_bytes(first) / max(2 * source.nbytes, 1)
    times = timing.median_microseconds(contenders | copies)
    outcome.microseconds = {name: times[name] for name in contenders}
    outcome.copy_microseconds = {name: times[name] for name in copies}


def run_case(case: Case, device: str) -> Outcome:
    """A failure that is no one contender's counts as quern's, so that it fails the run."""
    outcome = Outcome(case.name, case.group, case.required_speedup, {}, {}, case.expected_peer)
    outcome.required_copy_share = case.required_copy_share
    try:
        _measure(case, device, outcome)
    except Exception as error:
        outcome.excluded.setdefault("quern", f"the case {_cannot_run(error)}")
    return outcome


def run_call_cost(device: str) -> Outcome:
    """A softmax so small that the call is all its cost, which may be 1.5 times PyTorch's."""
    edge = 256 if device == "cuda" else 4
    outcome = Outcome(f"Python call: softmax f32 {edge}x{edge}", "call", round(1 / 1.5, 3), {}, {})
    x = torch.randn(edge, edge, device=device)
    calls = {"quern": lambda: quern.softmax(x, -1), "eager": lambda: torch.softmax(x, -1)}
    try:
        torch.testing.assert_close(calls["quern"](), calls["eager"]())
        clocks = {name: timing.python_clock(call) for name, call in calls.items()}
        outcome.microseconds = timing.median_microseconds(clocks)
    except Exception as error:
        outcome.excluded["quern"] = _cannot_run(error)
    return outcome
