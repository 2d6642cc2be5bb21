"""PyTorch's own spelling of attention, over `torch.ops.quern`."""

import torch
from torch import Tensor


def _heads_of(tensor: Tensor) -> int:
    return tensor.shape[-3] if tensor.dim() > 2 else 1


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
    """As the function of `torch.nn.functional`, for up to 4 dimensions and without gradients.

    `attn_mask` may go with `is_causal`. Dropout takes one number from PyTorch's generator, so
    `torch.manual_seed` repeats it and a replayed graph draws anew. Its mask is not PyTorch's.
    """
    if not enable_gqa and _heads_of(key) not in (1, _heads_of(query)):
        raise ValueError("quern: query and key differ in their heads, which needs enable_gqa=True")
    causal = "top_left" if is_causal else None
    # By name, as importing that class would load the whole compiler. Its elements mean nothing.
    if type(attn_mask).__name__ == "CausalBias":
        raise TypeError("quern: for a CausalBias, call torch.ops.quern.attention with causal=")
    is_mask = attn_mask is not None and attn_mask.dtype == torch.bool
    result: Tensor = torch.ops.quern.attention(
        query,
        key,
        value,
        scale,
        causal,
        bias=None if is_mask else attn_mask,
        mask=attn_mask if is_mask else None,
        dropout_p=dropout_p,
        offset=torch.randint(2**62, (1,), device=query.device) if dropout_p else None,
    )
    return result
