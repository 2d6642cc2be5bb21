"""PyTorch's own spelling of attention, over `torch.ops.quern`."""

from typing import Any

import torch
from torch import Tensor

from quern._torch_kind import factor, is_causal_bias


def _heads_of(tensor: Tensor) -> int:
    return tensor.shape[-3] if tensor.dim() > 2 else 1


def _causal_of(bias: Any, query: Tensor, key: Tensor) -> str:
    """What a `CausalBias` stands for. Its elements mean nothing."""
    if (bias.seq_len_q, bias.seq_len_kv) != (query.shape[-2], key.shape[-2]):
        raise ValueError("quern: the CausalBias is for other lengths than those of query and key")
    return "top_left" if bias.variant.name == "UPPER_LEFT" else "bottom_right"


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """As the function of `torch.nn.functional`, for up to 4 dimensions, with second derivatives.

    A tensor as `attn_mask` may go with `is_causal`. Dropout draws from PyTorch's generator, so
    `torch.manual_seed` repeats it and a replayed graph draws anew. Its mask is not PyTorch's.
    """
    if not enable_gqa and _heads_of(key) not in (1, _heads_of(query)):
        raise ValueError("quern: query and key differ in their heads, which needs enable_gqa=True")
    causal = "top_left" if is_causal else None
    if is_causal_bias(attn_mask):
        if is_causal:
            raise ValueError("quern: a CausalBias cannot go with is_causal")
        causal, attn_mask = _causal_of(attn_mask, query, key), None
    is_mask = attn_mask is not None and attn_mask.dtype == torch.bool
    result: Tensor = torch.ops.quern.attention(
        query,
        key,
        value,
        factor("scale", scale),
        causal,
        bias=None if is_mask else attn_mask,
        mask=attn_mask if is_mask else None,
        dropout_p=factor("dropout_p", dropout_p),
    )
    return result
