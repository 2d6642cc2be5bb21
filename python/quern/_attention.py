"""The attentions' signatures and documentation."""

from typing import Literal, overload

from quern import _core
from quern._dropout import Dropout, fields_of
from quern._operations import Array, Precision
from quern._routing import run

Causal = Literal["top_left", "bottom_right"]
Window = tuple[int | None, int | None]

_LSE = ("lse",)


@overload
def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    causal: Causal | None = None,
    window: Window | None = None,
    softcap: float = 0.0,
    bias: Array | None = None,
    mask: Array | None = None,
    kv_lengths: Array | None = None,
    dropout: Dropout | None = None,
    lse: Array | None = None,
    return_lse: Literal[False] = False,
    precision: Precision = "full",
    out: Array | None = None,
) -> Array: ...
@overload
def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    causal: Causal | None = None,
    window: Window | None = None,
    softcap: float = 0.0,
    bias: Array | None = None,
    mask: Array | None = None,
    kv_lengths: Array | None = None,
    dropout: Dropout | None = None,
    lse: Array | None = None,
    return_lse: Literal[True],
    precision: Precision = "full",
    out: Array | None = None,
) -> tuple[Array, Array]: ...
def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    scale: float | None = None,
    causal: Causal | None = None,
    window: Window | None = None,
    softcap: float = 0.0,
    bias: Array | None = None,
    mask: Array | None = None,
    kv_lengths: Array | None = None,
    dropout: Dropout | None = None,
    lse: Array | None = None,
    return_lse: bool = False,
    precision: Precision = "full",
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Return `softmax(scale * q @ k.mT) @ v`, with no score matrix in memory.

    Arrays are `[batch, heads, length, dim]`, and leading dimensions may be left out. A rank-1 `q`
    is one query over rank-2 `k` and `v`. `q` may have a multiple of the heads of `k` and `v`, and
    `v` a dimension of its own. Scores are scaled, capped, given the bias, and then masked. A query
    that sees no key gives 0, and a log-sum-exp of `-inf`.

    Args:
        scale: The scores' factor; by default `1 / sqrt(dim)`.
        causal: With "top_left", query `i` sees keys 0 to `i`. With "bottom_right", the last query
            sees all keys of its sequence, and each query before it one fewer.
        window: `(left, right)`: how many keys a query sees on each side of its own position, or
            None for all. Positions align as with "bottom_right", unless `causal` is "top_left".
        softcap: Unless it is zero, a score `s` becomes `softcap * tanh(s / softcap)`.
        bias: Broadcast to `[batch, heads, queries, keys]`. It may be float32 for a 16-bit `q`.
        mask: Booleans, broadcast likewise: true where a key is visible.
        kv_lengths: int32 or int64, `[batch]`: how many keys each sequence has. What lies beyond
            has no effect. A length out of range makes that sequence's result NaN.
        dropout: Applied to the weights.
        lse: Gets the natural log-sum-exp of each query's scores. It is float32, or float64 for a
            float64 `q`, and has the result's shape less the last dimension.
        return_lse: Return `(result, lse)`, with a new `lse` unless one is given.
        precision: With "tf32", float32 factors may be rounded to 11 bits. Other types ignore it.
        out: Where to write the result.
    """
    result: Array | tuple[Array, Array] = run(
        _core.attention, q, k, v,
        scale, causal, window, softcap, bias, mask, kv_lengths, fields_of(dropout), precision,
        out, lse, also=_LSE if return_lse else (),
    )  # fmt: skip
    return result


@overload
def attention_varlen(
    q: Array,
    k: Array,
    v: Array,
    q_offsets: Array,
    kv_offsets: Array,
    *,
    scale: float | None = None,
    causal: Causal | None = None,
    window: Window | None = None,
    softcap: float = 0.0,
    bias: Array | None = None,
    mask: Array | None = None,
    kv_lengths: Array | None = None,
    dropout: Dropout | None = None,
    lse: Array | None = None,
    return_lse: Literal[False] = False,
    precision: Precision = "full",
    out: Array | None = None,
) -> Array: ...
@overload
def attention_varlen(
    q: Array,
    k: Array,
    v: Array,
    q_offsets: Array,
    kv_offsets: Array,
    *,
    scale: float | None = None,
    causal: Causal | None = None,
    window: Window | None = None,
    softcap: float = 0.0,
    bias: Array | None = None,
    mask: Array | None = None,
    kv_lengths: Array | None = None,
    dropout: Dropout | None = None,
    lse: Array | None = None,
    return_lse: Literal[True],
    precision: Precision = "full",
    out: Array | None = None,
) -> tuple[Array, Array]: ...
def attention_varlen(
    q: Array,
    k: Array,
    v: Array,
    q_offsets: Array,
    kv_offsets: Array,
    *,
    scale: float | None = None,
    causal: Causal | None = None,
    window: Window | None = None,
    softcap: float = 0.0,
    bias: Array | None = None,
    mask: Array | None = None,
    kv_lengths: Array | None = None,
    dropout: Dropout | None = None,
    lse: Array | None = None,
    return_lse: bool = False,
    precision: Precision = "full",
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Return the attention within each of a batch of sequences that are packed end to end.

    Arrays are `[tokens, heads, dim]`, and `lse` is `[tokens, heads]`. The other options are those
    of `attention`, with positions counted within a sequence.

    Args:
        q_offsets: int32 or int64, `[batch + 1]`: sequence `i` has the queries from `q_offsets[i]`
            up to `q_offsets[i + 1]`. Offsets that fall or are out of range raise `ValueError`, or
            on a GPU make the whole result NaN. Tokens that no sequence covers get 0, and an `lse`
            of `-inf`, but stay as they are in arrays that you pass.
        kv_offsets: The same for `k` and `v`.
        bias: For each key, broadcast to `[heads, key tokens]`.
        mask: Likewise.
    """
    result: Array | tuple[Array, Array] = run(
        _core.attention_varlen, q, k, v, q_offsets, kv_offsets,
        scale, causal, window, softcap, bias, mask, kv_lengths, fields_of(dropout), precision,
        out, lse, also=_LSE if return_lse else (),
    )  # fmt: skip
    return result


@overload
def attention_paged(
    q: Array,
    k_pages: Array,
    v_pages: Array,
    page_table: Array,
    kv_lengths: Array,
    *,
    scale: float | None = None,
    causal: Causal | None = None,
    window: Window | None = None,
    softcap: float = 0.0,
    bias: Array | None = None,
    mask: Array | None = None,
    dropout: Dropout | None = None,
    lse: Array | None = None,
    return_lse: Literal[False] = False,
    precision: Precision = "full",
    out: Array | None = None,
) -> Array: ...
@overload
def attention_paged(
    q: Array,
    k_pages: Array,
    v_pages: Array,
    page_table: Array,
    kv_lengths: Array,
    *,
    scale: float | None = None,
    causal: Causal | None = None,
    window: Window | None = None,
    softcap: float = 0.0,
    bias: Array | None = None,
    mask: Array | None = None,
    dropout: Dropout | None = None,
    lse: Array | None = None,
    return_lse: Literal[True],
    precision: Precision = "full",
    out: Array | None = None,
) -> tuple[Array, Array]: ...
def attention_paged(
    q: Array,
    k_pages: Array,
    v_pages: Array,
    page_table: Array,
    kv_lengths: Array,
    *,
    scale: float | None = None,
    causal: Causal | None = None,
    window: Window | None = None,
    softcap: float = 0.0,
    bias: Array | None = None,
    mask: Array | None = None,
    dropout: Dropout | None = None,
    lse: Array | None = None,
    return_lse: bool = False,
    precision: Precision = "full",
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Return the attention over a cache whose keys and values lie in pages of any one size.

    `q`, the result and the other options are those of `attention`.

    Args:
        k_pages: `[page, key heads, slot, dim]`. Unused slots may hold anything.
        v_pages: Likewise.
        page_table: int32 or int64, `[batch, pages]`: the pages that each sequence's keys fill, in
            order. Entries beyond its length are not read. A page that does not exist makes that
            sequence's result NaN.
        kv_lengths: int32 or int64, `[batch]`: how many keys each sequence has.
        bias: Broadcast to `[batch, heads, queries, pages * slots]`, with the keys in their order.
        mask: Likewise.
    """
    result: Array | tuple[Array, Array] = run(
        _core.attention_paged, q, k_pages, v_pages, page_table, kv_lengths,
        scale, causal, window, softcap, bias, mask, fields_of(dropout), precision,
        out, lse, also=_LSE if return_lse else (),
    )  # fmt: skip
    return result


@overload
def merge_attention(
    partial_outs: Array,
    partial_lses: Array,
    *,
    lse: Array | None = None,
    return_lse: Literal[False] = False,
    out: Array | None = None,
) -> Array: ...
@overload
def merge_attention(
    partial_outs: Array,
    partial_lses: Array,
    *,
    lse: Array | None = None,
    return_lse: Literal[True],
    out: Array | None = None,
) -> tuple[Array, Array]: ...
def merge_attention(
    partial_outs: Array,
    partial_lses: Array,
    *,
    lse: Array | None = None,
    return_lse: bool = False,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Return the attention over all keys, from the results of attention over separate sets of them.

    Args:
        partial_outs: Those results, stacked as `[parts, ..., dim]`.
        partial_lses: Their log-sum-exps, `[parts, ...]`. A part with `-inf` has no effect.
        lse: Gets the log-sum-exp over all parts. Both are float32, or float64 for float64 results.
        return_lse: Return `(result, lse)`, with a new `lse` unless one is given.
        out: Where to write the result. It may be float16 or bfloat16 for float32 parts.
    """
    result: Array | tuple[Array, Array] = run(
        _core.merge_attention, partial_outs, partial_lses, out, lse, also=_LSE if return_lse else ()
    )
    return result
