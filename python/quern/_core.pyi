import os
from collections.abc import Sequence
from typing import Any

def activate_backward(
    x: object,
    grad_y: object,
    activation: str | None,
    grad_x: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def activate(
    x: object,
    activation: str | None,
    out: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def attention_backward(
    q: object,
    k: object,
    v: object,
    out: object,
    grad_out: object,
    scale: float | None,
    causal: str | None,
    window: tuple[int | None, int | None] | None,
    softcap: float,
    bias: object,
    mask: object,
    kv_lengths: object,
    dropout: tuple[float, int | None, object] | None,
    precision: str,
    lse: object,
    grad_lse: object,
    grad_q: object,
    grad_k: object,
    grad_v: object,
    grad_bias: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def attention_double_backward(
    q: object,
    k: object,
    v: object,
    grad_out: object,
    scale: float | None,
    causal: str | None,
    window: tuple[int | None, int | None] | None,
    softcap: float,
    bias: object,
    mask: object,
    kv_lengths: object,
    dropout: tuple[float, int | None, object] | None,
    precision: str,
    grad_lse: object,
    grad_grad_q: object,
    grad_grad_k: object,
    grad_grad_v: object,
    grad_grad_bias: object,
    grad_q: object,
    grad_k: object,
    grad_v: object,
    grad_bias: object,
    grad_grad_out: object,
    grad_grad_lse: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def attention_varlen_backward(
    q: object,
    k: object,
    v: object,
    q_offsets: object,
    kv_offsets: object,
    out: object,
    grad_out: object,
    scale: float | None,
    causal: str | None,
    window: tuple[int | None, int | None] | None,
    softcap: float,
    bias: object,
    mask: object,
    kv_lengths: object,
    dropout: tuple[float, int | None, object] | None,
    precision: str,
    lse: object,
    grad_lse: object,
    grad_q: object,
    grad_k: object,
    grad_v: object,
    grad_bias: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def attention_varlen_double_backward(
    q: object,
    k: object,
    v: object,
    q_offsets: object,
    kv_offsets: object,
    grad_out: object,
    scale: float | None,
    causal: str | None,
    window: tuple[int | None, int | None] | None,
    softcap: float,
    bias: object,
    mask: object,
    kv_lengths: object,
    dropout: tuple[float, int | None, object] | None,
    precision: str,
    grad_lse: object,
    grad_grad_q: object,
    grad_grad_k: object,
    grad_grad_v: object,
    grad_grad_bias: object,
    grad_q: object,
    grad_k: object,
    grad_v: object,
    grad_bias: object,
    grad_grad_out: object,
    grad_grad_lse: object,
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
def cross_entropy_backward(
    logits: object,
    targets: object,
    grad_losses: object,
    ignore_index: int,
    grad_logits: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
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
def gate_backward(
    x: object,
    g: object,
    grad_y: object,
    activation: str,
    grad_x: object,
    grad_g: object,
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
def gather_backward(
    grad_y: object,
    indices: object,
    grad_x: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def gather(
    x: object, indices: object, out: object, also: tuple[str, ...] = (), dtype: str | None = None, /
) -> Any: ...
def matmul_backward(
    a: object,
    b: object,
    grad_c: object,
    alpha: float,
    beta: float,
    bias: object,
    activation: str | None,
    precision: str,
    preactivation: object,
    grad_a: object,
    grad_b: object,
    grad_bias: object,
    grad_old_c: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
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
def merge_attention_backward(
    partial_outs: object,
    partial_lses: object,
    grad_out: object,
    grad_lse: object,
    grad_partial_outs: object,
    grad_partial_lses: object,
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
def layer_norm_backward(
    x: object,
    grad_y: object,
    weight: object,
    bias: object,
    eps: float,
    residual: object,
    grad_sum: object,
    mean: object,
    rstd: object,
    grad_x: object,
    grad_weight: object,
    grad_bias: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def rms_norm_backward(
    x: object,
    grad_y: object,
    weight: object,
    bias: object,
    eps: float,
    residual: object,
    grad_sum: object,
    rstd: object,
    grad_x: object,
    grad_weight: object,
    grad_bias: object,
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
def sum_backward(
    grad_y: object,
    dim: int,
    grad_x: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def mean_backward(
    grad_y: object,
    dim: int,
    grad_x: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def max_backward(
    x: object,
    y: object,
    grad_y: object,
    dim: int,
    keepdim: bool,
    grad_x: object,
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
def rope_backward(
    grad_y: object,
    positions: object,
    base: float,
    interleaved: bool,
    frequencies: object,
    grad_x: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def scatter_add_backward(
    grad_y: object,
    indices: object,
    grad_x: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def scatter_add(
    x: object, indices: object, out: object, also: tuple[str, ...] = (), dtype: str | None = None, /
) -> Any: ...
def softmax_backward(
    x: object,
    grad_y: object,
    dim: int,
    scale: float,
    bias: object,
    mask: object,
    dropout: tuple[float, int | None, object] | None,
    grad_x: object,
    grad_bias: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
) -> Any: ...
def log_softmax_backward(
    x: object,
    grad_y: object,
    dim: int,
    scale: float,
    bias: object,
    mask: object,
    grad_x: object,
    grad_bias: object,
    also: tuple[str, ...] = (),
    dtype: str | None = None,
    /,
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

class Model:
    def __init__(
        self, file: str | os.PathLike[str], gpu: int | None, dtype: str | None, precision: str
    ) -> None: ...
    def inputs(self) -> list[Any]: ...
    def outputs(self) -> list[Any]: ...
    def gradient(self, arg0: list[bytes], arg1: list[bytes], arg2: bytes, /) -> Model: ...
    def shapes(self, arg0: object, arg1: dict[bytes, Any], /) -> list[Any]: ...
    def run(self, arg0: object, arg1: dict[bytes, Any], arg2: dict[bytes, Any], /) -> list[Any]: ...
