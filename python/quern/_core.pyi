from collections.abc import Sequence
from typing import Any

def activate(
    x: object,
    activation: str | None,
    out: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def attention(
    q: object,
    k: object,
    v: object,
    scale: float | None,
    causal: str | None,
    window: tuple[int | None, int | None] | None,
    softcap: float,
    bias: object,
    mask: object,
    kv_lengths: object,
    dropout: tuple[float, int | None, object] | None,
    precision: str,
    out: object,
    lse: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def attention_varlen(
    q: object,
    k: object,
    v: object,
    q_offsets: object,
    kv_offsets: object,
    scale: float | None,
    causal: str | None,
    window: tuple[int | None, int | None] | None,
    softcap: float,
    bias: object,
    mask: object,
    kv_lengths: object,
    dropout: tuple[float, int | None, object] | None,
    precision: str,
    out: object,
    lse: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def attention_paged(
    q: object,
    k_pages: object,
    v_pages: object,
    page_table: object,
    kv_lengths: object,
    scale: float | None,
    causal: str | None,
    window: tuple[int | None, int | None] | None,
    softcap: float,
    bias: object,
    mask: object,
    dropout: tuple[float, int | None, object] | None,
    precision: str,
    out: object,
    lse: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def axpby(
    alpha: float,
    x: object,
    beta: float,
    y: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def copy(
    x: object, out: object, also: tuple[str, ...] = (), dtype: str | None = None, /
) -> Any: ...
def cross_entropy(
    logits: object,
    targets: object,
    ignore_index: int,
    out: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def gate(
    x: object,
    g: object,
    activation: str,
    out: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def gather(
    x: object, indices: object, out: object, also: tuple[str, ...] = (), dtype: str | None = None, /
) -> Any: ...
def matmul(
    a: object,
    b: object,
    alpha: float,
    beta: float,
    bias: object,
    activation: str | None,
    precision: str,
    out: object,
    preactivation: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def merge_attention(
    partial_outs: object,
    partial_lses: object,
    out: object,
    lse: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def layer_norm(
    x: object,
    weight: object,
    bias: object,
    eps: float,
    residual: object,
    out: object,
    sum: object,
    mean: object,
    rstd: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def rms_norm(
    x: object,
    weight: object,
    bias: object,
    eps: float,
    residual: object,
    out: object,
    sum: object,
    rstd: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def transpose(
    x: object, out: object, also: tuple[str, ...] = (), dtype: str | None = None, /
) -> Any: ...
def permute(
    x: object,
    order: Sequence[int],
    out: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def sum(
    x: object,
    dim: int,
    keepdim: bool,
    out: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def mean(
    x: object,
    dim: int,
    keepdim: bool,
    out: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def max(
    x: object,
    dim: int,
    keepdim: bool,
    out: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def argmax(
    x: object,
    dim: int,
    keepdim: bool,
    out: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def rope(
    x: object,
    positions: object,
    base: float,
    interleaved: bool,
    frequencies: object,
    out: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def scatter_add(
    x: object, indices: object, out: object, also: tuple[str, ...] = (), dtype: str | None = None, /
) -> Any: ...
def softmax(
    x: object,
    dim: int,
    scale: float,
    bias: object,
    mask: object,
    out: object,
    dropout: tuple[float, int | None, object] | None,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def log_softmax(
    x: object,
    dim: int,
    scale: float,
    bias: object,
    mask: object,
    out: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def descriptions() -> list[tuple[str, bool, list[Any]]]: ...
def result_shape(
    name: str, arguments: tuple[object, ...], checks_extents: bool
) -> tuple[int, ...]: ...
def torch_may_watch(arguments: tuple[object, ...], /) -> bool: ...
def force_schedule(name: str) -> None: ...
def release_workspace() -> None: ...
def spaces() -> list[str]: ...
def version() -> str: ...
