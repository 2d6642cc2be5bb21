"""Importing this lets Hugging Face Transformers take `attn_implementation="quern"`.

It has no gradients, so run the model under `torch.no_grad()`, as `generate` does.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

import quern.torch  # noqa: F401 - registers the operators

_UNSUPPORTED = ("output_attentions", "head_mask", "s_aux", "sinks", "indices", "block_indices")
"""What a model may pass on, and would get a wrong result without."""


def attention_forward(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    position_bias: Tensor | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """From `[batch, heads, length, dim]` to `[batch, length, heads, dim]`, and no weights."""
    for name in _UNSUPPORTED:
        if options.get(name) is not None and options[name] is not False:
            raise ValueError(f'quern.transformers: {name} needs attn_implementation="eager"')

    # A mask has causality and any window in it. Transformers leaves it out for one query, which
    # sees all keys, and for queries that begin at the first key.
    if is_causal is None:
        is_causal = getattr(module, "is_causal", True)
    causal = "top_left" if is_causal and attention_mask is None and query.shape[2] > 1 else None
    mask, bias = attention_mask, position_bias
    if mask is not None and mask.dtype != torch.bool:
        bias = mask if bias is None else mask + bias
        mask = None

    out = torch.ops.quern.attention(
        query,
        key,
        value,
        scaling,
        causal,
        softcap=softcap or 0.0,
        bias=bias,
        mask=mask,
        dropout_p=dropout,
        offset=torch.randint(2**62, (1,), device=query.device) if dropout else None,
    )
    return out.transpose(1, 2).contiguous(), None


AttentionInterface.register("quern", attention_forward)
AttentionMaskInterface.register("quern", sdpa_mask)
