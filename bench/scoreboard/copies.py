"""Plain copies on a GPU: the ceiling of memory-bound work, and never a peer."""

import triton
import triton.language as tl
from torch import Tensor

from bench.scoreboard.workload import Contender

_BLOCK_BYTES = 4096


@triton.jit  # type: ignore[untyped-decorator]
def _copy_block(x: tl.tensor, y: tl.tensor, count: tl.constexpr, block: tl.constexpr) -> None:
    first = tl.program_id(0).to(tl.int64) * block
    places = first + tl.arange(0, block)
    if first + block <= count:  # with an odd count, a mask would make every load narrow
        tl.store(y + places, tl.load(x + places))
    else:
        tl.store(y + places, tl.load(x + places, mask=places < count), mask=places < count)


def in_memory_order(dense: Tensor) -> Tensor:
    return dense.as_strided((dense.numel(),), (1,))


def _by_torch(*tensors: Tensor) -> Tensor:
    return in_memory_order(tensors[-1]).copy_(in_memory_order(tensors[0]))


def _by_triton(*tensors: Tensor) -> Tensor:
    x, y = in_memory_order(tensors[0]), in_memory_order(tensors[-1])
    block = _BLOCK_BYTES // x.element_size()
    _copy_block[(triton.cdiv(x.numel(), block),)](x, y, x.numel(), block, num_warps=4)
    return y


COPIES: dict[str, Contender] = {"copy/torch": _by_torch, "copy/triton": _by_triton}
"""Each copies its first tensor to its last, and returns that in memory order."""
