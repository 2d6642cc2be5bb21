"""Whether a contender's results are right."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from bench.scoreboard.workload import Contender, Workload, as_tuple


def _rate_fault(result: Tensor, exact: Tensor, p: float) -> str:
    """Each contender draws its own dropout mask, so only the share of zeros can be compared."""
    countable = exact > torch.finfo(result.dtype).tiny
    count = max(int(countable.sum()), 1)
    rate = int((countable & (result == 0)).sum()) / count
    # A peer may round p to 16 bits; and five standard deviations.
    allowed = 0.02 * p + 5 * math.sqrt(p * (1 - p) / count)
    return "" if abs(rate - p) <= allowed else f"wrong: drops {rate:.3g} of the elements, not {p}"


def _value_fault(result: Tensor, exact: Tensor, terms: int) -> str:
    # Equal infinities, as of a masked log_softmax, count for nothing.
    finite = exact.isfinite()
    difference = torch.where(result == exact, 0, result.double() - exact)
    error = float(difference.norm() / torch.where(finite, exact, 0).norm().clamp(min=1e-300))
    # Two roundings to the type, and the drift of a sum.
    summed_in = torch.float64 if result.dtype == torch.float64 else torch.float32
    allowed = 2 * torch.finfo(result.dtype).eps + 4 * terms**0.5 * torch.finfo(summed_in).eps
    return "" if error <= allowed else f"wrong: relative error {error:.2g}, above {allowed:.2g}"


def fault_of(
    work: Workload, contender: Contender, tensors: Sequence[Tensor], exact: Sequence[Tensor]
) -> str:
    """What is wrong with the contender's results, if anything. The tensors are left as they are."""
    outputs = [
        output.clone() if work.reads_output else torch.full_like(output, math.nan)
        for output in tensors[-work.outputs :]
    ]
    results = as_tuple(contender(*tensors[: -work.outputs], *outputs))
    for result, wanted in zip(map(work.sample, results), exact, strict=True):
        if work.dropout:
            if fault := _rate_fault(result, wanted, work.dropout):
                return fault
            wanted = torch.where(result == 0, 0, wanted / (1 - work.dropout))
        if fault := _value_fault(result, wanted, work.terms):
            return fault
    return ""
