"""The workloads of attention, dense and packed. A sample of each result is checked."""

import random
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

import quern
from bench.scoreboard import attention_peers as peers
from bench.scoreboard.attention_rule import Band, additive, weighted_sum
from bench.scoreboard.cases import Case
from bench.scoreboard.workload import Order, Workload


def _some_queries(count: int) -> slice:
    return slice((count - 1) % 97, None, 97)


def _is_16_bit(case: Case) -> bool:
    return case.type in ("f16", "bf16")


def _yardsticks(case: Case) -> tuple[str, ...]:
    return peers.FUSED if _is_16_bit(case) and not case.dropout else ()


def _orders(case: Case, shapes: list[tuple[int, ...]]) -> dict[int, Order]:
    """Of q, k, v and the output."""
    if not case.layout_left and not case.option("order"):
        return {}
    order = (3, 2, 1, 0) if case.layout_left else (0, 2, 1, 3)
    return dict.fromkeys((0, 1, 2, len(shapes) - 1), order)


def dense_workload(case: Case, on_gpu: bool) -> Workload:
    """Of q, k, v, any mask and any bias."""
    batch, heads, key_heads, queries, keys, dim = case.numbers[:6]
    value_dim = case.numbers[-1]
    band, p = Band.of(case), case.dropout
    terms = [name for name in ("mask", "bias") if case.option(name)]
    some_batches, some_queries = slice(None, None, max(batch - 1, 1)), _some_queries(queries)
    options: dict[str, Any] = {**band.keywords(), "precision": case.precision}
    offset = torch.zeros(1, dtype=torch.int64, device="cuda" if on_gpu else "cpu")

    def arrange(
        q: Tensor, k: Tensor, v: Tensor, *rest: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None]:
        given = dict(zip(terms, rest, strict=True))
        return q, k, v, given.get("mask"), given.get("bias")

    def sample(tensor: Tensor) -> Tensor:
        return tensor.expand(batch, heads, queries, -1)[some_batches, :, some_queries]

    def exact(*tensors: Tensor, power: int = 1) -> Tensor:
        q, k, v, mask, bias = arrange(*tensors[:-1])
        visible = band.visible(queries, keys, q.device, some_queries)
        if mask is not None:
            visible = visible & sample(mask)
        added = additive(visible, None if bias is None else sample(bias), q.dtype)
        return weighted_sum(sample(q), k[some_batches], v[some_batches], added, power)

    def ours(*tensors: Tensor) -> Tensor:
        q, k, v, mask, bias = arrange(*tensors[:-1])
        # The peers draw a new mask in every call, so quern pays for that too.
        dropout = quern.Dropout(p, 1, offset.add_(1)) if p else None
        result: Tensor = quern.attention(
            q, k, v, bias=bias, mask=mask, dropout=dropout, out=tensors[-1], **options
        )
        return result

    query_rows, key_rows = (batch, heads, queries), (batch, key_heads, keys)
    term_shapes = [(*[1] * (4 - len(shape)), *shape) for shape in map(case.integers, terms)]
    shapes = [
        (*query_rows, dim),
        (*key_rows, dim),
        (*key_rows, value_dim),
        *term_shapes,
        (*query_rows, value_dim),
    ]
    work = Workload(
        shapes=shapes,
        exact=exact,
        contenders={"quern": ours},
        terms=keys + dim,
        orders=_orders(case, shapes),
        masks={3: -1} if "mask" in terms else {},
        variance=(lambda *tensors: exact(*tensors, power=2) * p / (1 - p)) if p else None,
        yardsticks=_yardsticks(case),
        sample=sample,
    )
    peers.add_back_ends(work, peers.back_ends(on_gpu), arrange, band, bool(terms), p)
    if on_gpu and _is_16_bit(case) and band.has_window and not terms:
        work.contenders["flash/window"] = peers.windowed_flash(band, p)
    if case.option("peer") == "contiguous":
        work.contenders["contiguous"] = ours
        work.preparations["contiguous"] = lambda *tensors: [t.contiguous() for t in tensors]
    return work


def packed_workload(case: Case, on_gpu: bool) -> Workload:
    """Self-attention within sequences whose lengths are drawn evenly from a range.

    Of q, k, v and any bias.
    """
    batch, heads, key_heads, dim = case.numbers
    band, draws, biased = Band.of(case), random.Random(0), case.has("bias")
    lengths = [draws.randint(*case.integers("lengths")) for _ in range(batch)]
    starts, longest = [0, *accumulate(lengths)], max(lengths)
    offsets = torch.tensor(starts, dtype=torch.int32, device="cuda" if on_gpu else "cpu")
    positions = torch.arange(longest, device=offsets.device)
    present = (positions < offsets.diff()[:, None])[:, None, None]
    padded_tokens = (offsets[:-1, None] + positions).clamp(max=starts[-1] - 1)
    some_sequences = sorted({0, lengths.index(longest), batch - 1})
    options: dict[str, Any] = {**band.keywords(), "precision": case.precision}

    def sequence(tensor: Tensor, i: int) -> Tensor:
        """As `[heads, length, dim]`, from a packed or a padded tensor."""
        if tensor.dim() == 4:
            return tensor[i, :, : lengths[i]]
        return tensor[starts[i] : starts[i + 1]].transpose(0, 1)

    def sample(result: Tensor) -> Tensor:
        parts = [sequence(result, i)[:, _some_queries(lengths[i])] for i in some_sequences]
        return torch.cat(parts, 1)

    def exact_of(i: int, *tensors: Tensor) -> Tensor:
        q, k, v = (sequence(tensor, i) for tensor in tensors[:3])
        rows = _some_queries(lengths[i])
        visible = band.visible(lengths[i], lengths[i], q.device, rows)
        bias = tensors[3][starts[i] : starts[i + 1]] if biased else None
        return weighted_sum(q[:, rows], k, v, additive(visible, bias, q.dtype))

    def ours(q: Tensor, k: Tensor, v: Tensor, *rest: Tensor) -> Tensor:
        bias = rest[0] if biased else None
        result: Tensor = quern.attention_varlen(
            q, k, v, offsets, offsets, bias=bias, out=rest[-1], **options
        )
        return result

    # No causal query looks at the padding after its sequence.
    needs_mask = not band.causal and min(lengths) < longest

    def pad(*tensors: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None]:
        q, k, v = (tensor[padded_tokens].transpose(1, 2) for tensor in tensors[:3])
        bias = tensors[3][padded_tokens][:, None, None] if biased else None
        return q, k, v, present if needs_mask else None, bias

    query_shape, key_shape = (starts[-1], heads, dim), (starts[-1], key_heads, dim)
    work = Workload(
        shapes=[query_shape, key_shape, key_shape, *[(starts[-1],)] * biased, query_shape],
        exact=lambda *tensors: torch.cat([exact_of(i, *tensors) for i in some_sequences], 1),
        contenders={"quern": ours},
        terms=longest + dim,
        yardsticks=_yardsticks(case),
        sample=sample,
    )
    peers.add_back_ends(work, peers.back_ends(on_gpu), pad, band, needs_mask or biased)
    if on_gpu and not biased:
        takes_it = {
            "flash/packed": _is_16_bit(case),
            "cudnn/packed": _is_16_bit(case) and not band.has_window,
            "efficient/packed": case.type != "f64" and heads == key_heads and not band.has_window,
        }
        packed = peers.packed_peers(band, offsets, longest)
        work.contenders |= {name: call for name, call in packed.items() if takes_it[name]}
    return work
