"""PyTorch's attention kernels. Masks and padding are made for them before they are timed."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.scoreboard.attention_rule import Band, additive
from bench.scoreboard.workload import Contender, Preparation, Workload

FUSED = ("flash", "cudnn", "efficient")

Arrangement = Callable[..., tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None]]
"""From a workload's inputs to 4-d queries, keys and values, any mask, and any bias."""


def back_ends(on_gpu: bool) -> dict[str, SDPBackend]:
    on_host = {"flash": SDPBackend.FLASH_ATTENTION, "unfused": SDPBackend.MATH}
    more = {"cudnn": SDPBackend.CUDNN_ATTENTION, "efficient": SDPBackend.EFFICIENT_ATTENTION}
    return on_host | more if on_gpu else on_host


def _with_dense_rows(*tensors: Tensor) -> list[Tensor]:
    """The fused kernels take nothing else, so for them this is part of the work."""
    return [t if t.stride(-1) == 1 else t.contiguous() for t in tensors]


def _scaled_dot_product(backend: SDPBackend, causal: bool, p: float, *tensors: Tensor) -> Tensor:
    q, k, v = _with_dense_rows(*tensors[:3])
    terms = tensors[3] if len(tensors) == 5 else None
    with sdpa_kernel(backend):
        return functional.scaled_dot_product_attention(
            q, k, v, terms, p, causal, enable_gqa=q.shape[1] != k.shape[1]
        )


def _preparation(arrange: Arrangement, band: Band | None) -> Preparation:
    """To q, k, v, one additive mask if anything calls for it, and the output."""

    @cache
    def visible(band: Band, queries: int, keys: int, device: torch.device) -> Tensor:
        return band.visible(queries, keys, device)[None, None]

    shared_terms = cache(additive)  # by identity, so a mask that all sets share stays one tensor

    def prepare(*tensors: Tensor) -> list[Tensor]:
        q, k, v, mask, bias = arrange(*tensors[:-1])
        if band is not None:
            in_band = visible(band, q.shape[2], k.shape[2], q.device)
            mask = in_band if mask is None else mask & in_band
        terms = bias if mask is None else shared_terms(mask, bias, q.dtype)
        return [q, k, v, *([] if terms is None else [terms]), tensors[-1]]

    return prepare


def add_back_ends(
    work: Workload,
    backends: dict[str, SDPBackend],
    arrange: Arrangement,
    band: Band,
    has_terms: bool,
    p: float = 0.0,
) -> None:
    """Beside a mask, causality is given both ways: as the flag, and folded into the mask."""
    flagged = _preparation(arrange, band if band.has_window else None)
    folded = _preparation(arrange, band)
    both_ways = band.causal and (has_terms or band.has_window)
    for name, backend in backends.items():
        if not (both_ways and backend == SDPBackend.MATH):  # which refuses a flag beside a mask
            work.contenders[name] = partial(_scaled_dot_product, backend, band.causal, p)
            work.preparations[name] = flagged
        if both_ways:
            work.contenders[f"{name}/folded"] = partial(_scaled_dot_product, backend, False, p)
            work.preparations[f"{name}/folded"] = folded


def _flash(
    band: Band, p: float, offsets: Tensor | None, queries: int, keys: int, *tensors: Tensor
) -> Tensor:
    """The kernel behind the `flash` back end, which skips what a window hides."""
    left, right = (-1 if side is None else side for side in (band.left, band.right))
    results: tuple[Tensor, ...] = torch.ops.aten._flash_attention_forward(
        *tensors[:3],
        cum_seq_q=offsets,
        cum_seq_k=offsets,
        max_q=queries,
        max_k=keys,
        dropout_p=p,
        is_causal=band.causal,
        return_debug_mask=False,
        window_size_left=left,
        window_size_right=0 if band.causal else right,
    )
    return results[0]


def windowed_flash(band: Band, p: float) -> Contender:
    def call(*tensors: Tensor) -> Tensor:
        q, k, v = (t.transpose(1, 2) for t in _with_dense_rows(*tensors[:3]))
        return _flash(band, p, None, q.shape[1], k.shape[1], q, k, v).transpose(1, 2)

    return call


def packed_peers(band: Band, offsets: Tensor, longest: int) -> dict[str, Contender]:
    """The GPU kernels that take `[tokens, heads, dim]`. They are told the longest length."""

    def cudnn(q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
        results: tuple[Tensor, ...] = torch.ops.aten._cudnn_attention_forward(
            q, k, v, None, offsets, offsets, longest, longest, True, 0.0, band.causal
        )
        return results[0]

    def efficient(q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
        results: tuple[Tensor, ...] = torch.ops.aten._efficient_attention_forward(
            q[None],
            k[None],
            v[None],
            None,
            offsets,
            offsets,
            longest,
            longest,
            0.0,
            int(band.causal),
        )
        return results[0][0]

    return {
        "flash/packed": partial(_flash, band, 0.0, offsets, longest, longest),
        "cudnn/packed": cudnn,
        "efficient/packed": efficient,
    }
