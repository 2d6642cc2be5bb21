"""A one-pass row softmax in Triton: a program holds one whole row in registers."""

import triton
import triton.language as tl
from torch import Tensor

_LONGEST_ROW = 32768


@triton.jit  # type: ignore[untyped-decorator]
def _row_softmax(x: tl.tensor, y: tl.tensor, length: tl.constexpr, block: tl.constexpr) -> None:
    columns = tl.arange(0, block)
    places = tl.program_id(0).to(tl.int64) * length + columns
    row = tl.load(x + places, mask=columns < length, other=-float("inf"))
    if row.dtype != tl.float64:
        row = row.to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + places, weights / tl.sum(weights, 0), mask=columns < length)


def warp_counts(length: int) -> list[int]:
    """Those that give a thread 4 to 32 elements, and none if the row cannot fit."""
    if length > _LONGEST_ROW:
        return []
    block = triton.next_power_of_2(length)
    return sorted({min(max(block // (32 * each), 1), 32) for each in (4, 8, 16, 32)})


def softmax(x: Tensor, y: Tensor, warps: int) -> Tensor:
    length = x.shape[-1]
    _row_softmax[(x.numel() // length,)](
        x, y, length, triton.next_power_of_2(length), num_warps=warps
    )
    return y
