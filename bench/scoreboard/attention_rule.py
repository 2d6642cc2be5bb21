"""Which keys a query sees, and the attention that follows from that in float64."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bench.scoreboard.cases import Case


@dataclass(frozen=True)
class Band:
    """Causality, aligned at the top left, and a window."""

    causal: bool
    left: int | None = None
    right: int | None = None

    @staticmethod
    def of(case: Case) -> "Band":
        return Band(case.has("causal"), *case.integers("window"))

    @property
    def has_window(self) -> bool:
        return self.left is not None

    def keywords(self) -> dict[str, Any]:
        """As quern takes it."""
        window = (self.left, self.right) if self.has_window else None
        return {"causal": "top_left" if self.causal else None, "window": window}

    def visible(
        self, queries: int, keys: int, device: torch.device, rows: slice = slice(None)
    ) -> Tensor:
        """For those rows of `[queries, keys]`."""
        positions = torch.arange(queries, device=device)[rows, None]
        if not self.causal:
            positions = positions + keys - queries
        right = 0 if self.causal else self.right
        first = -queries if self.left is None else positions - self.left
        last = keys if right is None else positions + right
        key = torch.arange(keys, device=device).expand(len(positions), keys)
        return (key >= first) & (key <= last)


def additive(visible: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    """What to add to the scores."""
    shown = torch.zeros((), dtype=dtype, device=visible.device) if bias is None else bias
    return torch.where(visible, shown, -math.inf)


def weighted_sum(q: Tensor, k: Tensor, v: Tensor, terms: Tensor, power: int = 1) -> Tensor:
    """Of `(weight * value) ** power`, for `[..., heads, length, dim]`. `terms` join the scores."""
    k, v = (t.repeat_interleave(q.shape[-3] // k.shape[-3], -3) for t in (k, v))
    weights = (q @ k.mT / math.sqrt(q.shape[-1]) + terms).softmax(-1).nan_to_num()
    return weights**power @ v**power
