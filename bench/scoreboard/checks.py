"""Whether a contender's results are right."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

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


def _is_near(estimates: Tensor, wanted: float) -> bool:
    """Whether the mean is, within 10% and five standard errors over the rows."""
    rows = estimates.nanmean(-1).flatten()
    rows = rows[~rows.isnan()]
    standard_error = rows.std(correction=0) / math.sqrt(len(rows))
    outlier = 10 / len(rows)  # a row that has lost its one large weight
    return bool((rows.mean() - wanted).abs() <= 0.1 + 5 * standard_error + outlier)


def _noise_fault(result: Tensor, exact: Tensor, variance: Tensor) -> str:
    """Dropout before a sum scatters each element about its exact value, by a known amount."""
    noise = result.double() - exact
    if not result.isfinite().all() or not _is_near(noise * noise / variance, 1):
        return "wrong: not the variance of this dropout"
    return "" if _is_near(noise * exact / variance, 0) else "wrong: not the mean of this dropout"


def _relative_error(result: Tensor, exact: Tensor) -> float:
    # Equal infinities, as of a masked log_softmax, count for nothing.
    finite = exact.isfinite()
    difference = torch.where(result == exact, 0, result.double() - exact)
    return float(difference.norm() / torch.where(finite, exact, 0).norm().clamp(min=1e-300))


def _allowed_error(work: Workload, dtype: torch.dtype) -> float:
    """Two roundings to the type, any of the factors, and the drift of a sum."""
    if not dtype.is_floating_point:
        return 0
    summed_in = torch.float64 if dtype == torch.float64 else torch.float32
    drift = 4 * math.sqrt(work.terms) * torch.finfo(summed_in).eps
    return 2 * (torch.finfo(dtype).eps + work.factor_epsilon) + drift


def _spoilt_like(output: Tensor) -> Tensor:
    return torch.full_like(output, math.nan if output.is_floating_point() else -1)


@dataclass
class Verdict:
    fault: str = ""
    """What is wrong with the results, if anything."""

    error: float = 0.0
    """The norm of the last result's error, over that of the exact one."""


class Judge:
    """Holds the exact results of one set of tensors."""

    def __init__(self, work: Workload, tensors: Sequence[Tensor]) -> None:
        wide = [t.double() if t.is_floating_point() else t for t in tensors]
        self.work = work
        self.exact = as_tuple(work.exact(*wide))
        self.variance = work.variance(*wide) if work.variance else None
        # Timing changes an output that is also read, so the checks start from a copy.
        self.first_output = tensors[-1].clone() if work.reads_output else None

    def verdict(self, contender: Contender, tensors: Sequence[Tensor]) -> Verdict:
        """For that set, or what was prepared from it. The tensors are left as they are."""
        work = self.work
        outputs = [_spoilt_like(output) for output in tensors[-work.outputs :]]
        if self.first_output is not None:
            outputs[-1].copy_(self.first_output)
        results = as_tuple(contender(*tensors[: -work.outputs], *outputs))
        for result, wanted in zip(map(work.sample, results), self.exact, strict=True):
            if self.variance is not None:
                return Verdict(_noise_fault(result, wanted, self.variance))
            if work.dropout:
                if fault := _rate_fault(result, wanted, work.dropout):
                    return Verdict(fault)
                wanted = torch.where(result == 0, 0, wanted / (1 - work.dropout))
            error, allowed = _relative_error(result, wanted), _allowed_error(work, result.dtype)
            if not error <= allowed:
                return Verdict(f"wrong: relative error {error:.2g}, above {allowed:.2g}")
        return Verdict(error=error)
