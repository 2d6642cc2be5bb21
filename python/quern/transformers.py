"""Importing this lets Hugging Face Transformers take `attn_implementation="quern"`.

A model then gives the results of "eager", or raises `ValueError` when it loads. It can be trained.
"""

from collections.abc import Iterator
from functools import wraps
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.masking_utils import sdpa_mask

import quern.torch  # noqa: F401 - registers the operators
from quern._torch_kind import factor
from quern._transformers_survey import needs_no_causal_mask, objection_to

_NAME = "quern"

_knows_causality: dict[type, bool] = {}
"""For a class of configuration, whether all its models that were loaded need no causal mask."""


def _infers_causality(config: Any) -> bool:
    return _knows_causality.get(type(config), False)


def _mask(
    *,
    config: Any = None,
    dtype: torch.dtype = torch.float32,
    allow_is_causal_skip: bool = True,
    **options: Any,
) -> Tensor | None:
    """The additive mask of "eager", as a model may use it outside the attention function too.

    Only a plain causal mask is left out, and only for a model that does not need it.
    """
    may_skip = _infers_causality(config) and _infers_causality(config.get_text_config())
    visible = sdpa_mask(allow_is_causal_skip=allow_is_causal_skip and may_skip, **options)
    if visible is None:
        return None
    return torch.where(visible, visible.new_zeros((), dtype=dtype), torch.finfo(dtype).min)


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
    s_aux: Tensor | None = None,
    sinks: Tensor | None = None,
    output_attentions: bool | None = False,
    **options: Any,
) -> tuple[Tensor, None]:
    """From `[batch, heads, length, dim]` to `[batch, length, heads, dim]`, and no weights."""
    if output_attentions:
        raise ValueError('quern.transformers: output_attentions needs attn_implementation="eager"')

    # A mask has causality and any window in it. Transformers leaves it out for one query, which
    # sees all keys, and for queries that begin at the first key.
    if is_causal is None:
        gets_every_mask = hasattr(module, "config") and not _infers_causality(module.config)
        is_causal = not gets_every_mask and getattr(module, "is_causal", True)
    causal = "top_left" if is_causal and attention_mask is None and query.shape[2] > 1 else None
    mask, bias = attention_mask, position_bias
    if mask is not None and mask.dtype != torch.bool:
        bias = mask if bias is None else mask + bias
        mask = None
    if bias is not None and bias.dtype != query.dtype:
        bias = bias.to(torch.promote_types(query.dtype, torch.float32))

    arguments = query, key, value, factor("scaling", scaling), causal
    keywords = {
        "softcap": factor("softcap", softcap or 0.0),
        "bias": bias,
        "mask": mask,
        "dropout_p": dropout if getattr(module, "training", True) else 0.0,
    }
    if s_aux is not None:
        sinks = s_aux.reshape(-1, 1, 1)
    if sinks is None:
        out = torch.ops.quern.attention(*arguments, **keywords)
    else:
        # A sink is one more score of a head or a query, whose value is zero.
        out, lse = torch.ops.quern.attention_with_lse(*arguments, **keywords)
        out = (out * torch.sigmoid(lse[..., None] - sinks)).to(out.dtype)
    return out.transpose(1, 2).contiguous(), None


def _admit(model: PreTrainedModel) -> None:
    architecture = type(model)
    if objection := objection_to(architecture):
        raise ValueError(
            f"quern.transformers: {architecture.__name__} {objection}. Give it "
            'attn_implementation="eager"; a dict chooses for each part of a composite model'
        )
    kind = type(model.config)
    _knows_causality[kind] = _knows_causality.get(kind, True) and needs_no_causal_mask(architecture)


def _requests(config: Any, request: Any) -> Iterator[tuple[int, Any]]:
    """What a name, or a dict of them by sub-configuration, asks of each configuration."""
    yield id(config), request.get("") if isinstance(request, dict) else request
    for key in config.sub_configs:
        if (part := getattr(config, key, None)) is not None:
            yield from _requests(part, request.get(key) if isinstance(request, dict) else request)


def _check_models_as_they_load() -> None:
    """Transformers has no hook for this, so two methods of its models are wrapped."""
    resolve = PreTrainedModel.get_correct_attn_implementation
    switch = PreTrainedModel.set_attn_implementation

    @wraps(resolve)
    def checked_resolve(self: PreTrainedModel, *arguments: Any, **options: Any) -> Any:
        name = resolve(self, *arguments, **options)
        if name == _NAME:
            _admit(self)
        return name

    # The original skips some models with a warning, and changes others before it has seen all.
    @wraps(switch)
    def checked_switch(
        self: PreTrainedModel, attn_implementation: Any, *arguments: Any, **options: Any
    ) -> Any:
        requests = dict(_requests(self.config, attn_implementation))
        for part in self.modules():
            is_model = isinstance(part, PreTrainedModel)
            if is_model and requests.get(id(part.config), requests[id(self.config)]) == _NAME:
                _admit(part)
        return switch(self, attn_implementation, *arguments, **options)

    PreTrainedModel.get_correct_attn_implementation = checked_resolve
    PreTrainedModel.set_attn_implementation = checked_switch


AttentionInterface.register(_NAME, attention_forward)
AttentionMaskInterface.register(_NAME, _mask)
_check_models_as_they_load()
