"""The operations in PyTorch's own arithmetic, for the derivatives that no kernel gives.

Each takes an operator's arguments by name, and returns its outputs by name. They compute in float32
or float64, and the attentions take memory for all their scores.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Named = dict[str, Any]
Definition = Callable[[Named], Named]

_FAR = 1000
"""Beyond it the smooth rectifiers equal `relu`, even in float64."""


def _relu_when_far(rectifier: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """PyTorch's derivatives multiply a power of `x`, which may overflow, by a density of zero."""
    is_far = x.abs() > _FAR
    return torch.where(is_far, x.relu(), rectifier(x.masked_fill(is_far, 0)))


_ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: torch.clone,
    "relu": torch.relu,
    "gelu": partial(_relu_when_far, functional.gelu),
    "gelu_tanh": partial(_relu_when_far, partial(functional.gelu, approximate="tanh")),
    "silu": partial(_relu_when_far, functional.silu),
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "softplus": partial(functional.softplus, threshold=40),
    "elu": functional.elu,
    "leaky_relu": functional.leaky_relu,
}


def _wide(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _activate(named: Named) -> Named:
    return {"out": _ACTIVATIONS[named["activation"]](_wide(named["x"]))}


def _gate(named: Named) -> Named:
    return {"out": named["x"] * _ACTIVATIONS[named["activation"]](_wide(named["g"]))}


def _rope(named: Named) -> Named:
    """With frequencies."""
    x, frequencies = _wide(named["x"]), named["frequencies"]
    pairs, interleaved = len(frequencies), named["interleaved"]
    angles = named["positions"][..., None] * frequencies.double()
    cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
    axis = -1 if interleaved else -2
    a, b = x[..., : 2 * pairs].unflatten(-1, (pairs, 2) if interleaved else (2, pairs)).unbind(axis)
    turned = torch.stack([a * cos - b * sin, b * cos + a * sin], axis).flatten(-2)
    return {"out": torch.cat([turned, x[..., 2 * pairs :]], -1)}


def _with_options(scores: Tensor, named: Named) -> Tensor:
    if named["bias"] is not None:
        scores = scores + named["bias"]
    return scores if named["mask"] is None else scores.where(named["mask"], -torch.inf)


def _without_empty_rows(scores: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Zeros in the rows with no finite score, so that no derivative is NaN; and which those are."""
    is_empty = scores.isneginf().all(dim, keepdim=True)
    return scores.masked_fill(is_empty, 0), is_empty


def _weights_and_lse(scores: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    scores, is_empty = _without_empty_rows(scores, dim)
    lse = scores.logsumexp(dim, keepdim=True).masked_fill(is_empty, -torch.inf)
    return scores.softmax(dim).masked_fill(is_empty, 0), lse.squeeze(dim)


def _dropped(weights: Tensor, named: Named) -> Tensor:
    if not named.get("dropout_p"):
        return weights
    draw = {name: named[name] for name in ("dropout_p", "seed", "offset")}
    # The softmax of a row of one element is 1, which leaves dropout's factor.
    rows = torch.zeros(weights.numel(), 1, dtype=weights.dtype, device=weights.device)
    factors: Tensor = torch.ops.quern.softmax(rows, **draw)
    return weights * factors.view(weights.shape)


def _softmax(function: Callable[[Tensor, int], Tensor], hidden: float, named: Named) -> Named:
    x, dim = _wide(named["x"]), named["dim"]
    scores = _with_options(x if named["scale"] == 1 else named["scale"] * x, named)
    scores, is_hidden = _without_empty_rows(scores, dim)
    is_hidden = is_hidden if named["mask"] is None else is_hidden | ~named["mask"]
    return {"out": _dropped(function(scores, dim).masked_fill(is_hidden, hidden), named)}


def _cross_entropy(named: Named) -> Named:
    is_ignored = (named["targets"] == named["ignore_index"])[..., None]
    logits = _wide(named["logits"]).masked_fill(is_ignored, 0)
    targets = named["targets"][..., None].long().masked_fill(is_ignored, 0)
    return {"out": -logits.log_softmax(-1).gather(-1, targets).masked_fill(is_ignored, 0)[..., 0]}


def _max(named: Named) -> Named:
    return {"out": _wide(named["x"]).amax(named["dim"], named["keepdim"])}


def _norm(centred: bool, named: Named) -> Named:
    total = _wide(named["x"])
    if named.get("residual") is not None:
        total = total + named["residual"]
    mean = total.mean(-1, keepdim=True)
    deviation = total - mean if centred else total
    rstd = (deviation.square().mean(-1, keepdim=True) + named["eps"]).rsqrt()
    out = deviation * rstd
    if named["weight"] is not None:
        out = out * named["weight"]
    if named["bias"] is not None:
        out = out + named["bias"]
    return {"out": out, "sum": total, "mean": mean[..., 0], "rstd": rstd[..., 0]}


def _merge_attention(named: Named) -> Named:
    lses = named["partial_lses"]
    weights, lse = _weights_and_lse(lses, 0)
    outs = named["partial_outs"].masked_fill(lses.isneginf()[..., None], 0)
    return {"out": (weights[..., None] * outs).sum(0), "lse": lse}


def _attend(q: Tensor, k: Tensor, v: Tensor, ahead: Tensor, is_key: Tensor, named: Named) -> Named:
    """Tensors are `[..., heads, tokens, dim]`. What `is_key` is so far `ahead` of a query."""
    is_used = is_key.any(-2)[..., None]
    group = q.shape[-3] // max(k.shape[-3], 1)
    k, v = (_wide(each).where(is_used, 0).repeat_interleave(group, -3) for each in (k, v))
    scale = q.shape[-1] ** -0.5 if named["scale"] is None else named["scale"]
    scores = scale * _wide(q) @ k.mT
    if cap := named["softcap"]:
        scores = cap * (scores / cap).tanh()
    is_seen = is_key
    if (left := named["window_left"]) is not None:
        is_seen = is_seen & (ahead >= -left)
    if (right := 0 if named["causal"] else named["window_right"]) is not None:
        is_seen = is_seen & (ahead <= right)
    weights, lse = _weights_and_lse(_with_options(scores, named).where(is_seen, -torch.inf), -1)
    return {"out": _dropped(weights, named) @ v, "lse": lse}


def _attention(named: Named) -> Named:
    operands = [named[name] for name in "qkv"]
    rank = 1 if named["q"].dim() == 1 else max(each.dim() for each in operands)
    q, k, v = (each[(None,) * (4 - each.dim())] for each in operands)
    q = q.expand(*torch.broadcast_shapes(q.shape[:1], k.shape[:1], v.shape[:1]), -1, -1, -1)
    queries, keys = (torch.arange(each.shape[-2], device=q.device) for each in (q, k))
    length = len(keys) if named["kv_lengths"] is None else named["kv_lengths"].reshape(-1, 1, 1, 1)
    origin = 0 if named["causal"] == "top_left" else length - len(queries)
    outputs = _attend(q, k, v, keys - queries[:, None] - origin, keys[None] < length, named)
    return {name: output[(0,) * (4 - rank)] for name, output in outputs.items()}


def _attention_varlen(named: Named) -> Named:
    q, k, v = (named[name].transpose(0, 1) for name in "qkv")
    q_offsets, kv_offsets = (named[name].long() for name in ("q_offsets", "kv_offsets"))
    queries, keys = (torch.arange(each.shape[1], device=q.device) for each in (q, k))
    lengths = kv_offsets.diff()
    if named["kv_lengths"] is not None:
        lengths = named["kv_lengths"].expand_as(lengths)

    # A query that no sequence covers belongs to one more, which has no keys.
    sequence = (torch.bucketize(queries, q_offsets.contiguous(), right=True) - 1)[:, None]
    length, count = (functional.pad(each, (0, 1))[sequence] for each in (lengths, q_offsets.diff()))
    places = keys - kv_offsets[sequence]
    origin = 0 if named["causal"] == "top_left" else length - count
    ahead = places - (queries[:, None] - q_offsets[sequence]) - origin
    options = {name: named[name] for name in ("bias", "mask") if named[name] is not None}
    for_every_query = {name: torch.atleast_1d(each).unsqueeze(-2) for name, each in options.items()}
    outputs = _attend(q, k, v, ahead, (places >= 0) & (places < length), named | for_every_query)
    return {name: output.transpose(0, 1) for name, output in outputs.items()}


DEFINITIONS: dict[str, Definition] = {
    "activate": _activate,
    "gate": _gate,
    "rope": _rope,
    "softmax": partial(_softmax, torch.softmax, 0),
    "log_softmax": partial(_softmax, torch.log_softmax, -torch.inf),
    "cross_entropy": _cross_entropy,
    "max": _max,
    "layer_norm": partial(_norm, True),
    "rms_norm": partial(_norm, False),
    "merge_attention": _merge_attention,
    "attention": _attention,
    "attention_varlen": _attention_varlen,
}
