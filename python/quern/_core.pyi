from collections.abc import Sequence
from typing import TypeVar

_Array = TypeVar("_Array")

spaces: tuple[str, ...]
version: str

def axpby(alpha: float, x: object, beta: float, y: _Array) -> _Array: ...
def softmax(
    x: _Array,
    dim: int,
    out: _Array | None,
    scale: float,
    bias: object,
    mask: object,
    dropout: tuple[float, int | None, object] | None,
) -> _Array: ...
def log_softmax(
    x: _Array, dim: int, out: _Array | None, scale: float, bias: object, mask: object
) -> _Array: ...
def layer_norm(
    x: _Array,
    weight: object,
    bias: object,
    eps: float,
    residual: object,
    sum: object,
    mean: object,
    rstd: object,
    out: _Array | None,
) -> _Array: ...
def rms_norm(
    x: _Array,
    weight: object,
    bias: object,
    eps: float,
    residual: object,
    sum: object,
    mean: None,
    rstd: object,
    out: _Array | None,
) -> _Array: ...
def transpose(x: _Array, out: _Array | None) -> _Array: ...
def permute(x: _Array, order: Sequence[int], out: _Array | None) -> _Array: ...
def matmul(
    a: _Array,
    b: _Array,
    out: _Array | None,
    alpha: float,
    beta: float,
    bias: object,
    activation: str | None,
    precision: str,
) -> _Array: ...
def attention(
    q: _Array,
    k: _Array,
    v: _Array,
    first: None,
    second: None,
    scale: float | None,
    causal: str | None,
    window: tuple[int | None, int | None] | None,
    softcap: float,
    bias: object,
    mask: object,
    kv_lengths: object,
    dropout: tuple[float, int | None, object] | None,
    lse: _Array | None,
    return_lse: bool,
    precision: str,
    out: _Array | None,
) -> _Array | tuple[_Array, _Array]: ...
def attention_varlen(
    q: _Array,
    k: _Array,
    v: _Array,
    first: object,
    second: object,
    scale: float | None,
    causal: str | None,
    window: tuple[int | None, int | None] | None,
    softcap: float,
    bias: object,
    mask: object,
    kv_lengths: object,
    dropout: tuple[float, int | None, object] | None,
    lse: _Array | None,
    return_lse: bool,
    precision: str,
    out: _Array | None,
) -> _Array | tuple[_Array, _Array]: ...
def attention_paged(
    q: _Array,
    k: _Array,
    v: _Array,
    first: object,
    second: object,
    scale: float | None,
    causal: str | None,
    window: tuple[int | None, int | None] | None,
    softcap: float,
    bias: object,
    mask: object,
    kv_lengths: None,
    dropout: tuple[float, int | None, object] | None,
    lse: _Array | None,
    return_lse: bool,
    precision: str,
    out: _Array | None,
) -> _Array | tuple[_Array, _Array]: ...
def merge_attention(
    partial_outs: _Array,
    partial_lses: object,
    lse: _Array | None,
    return_lse: bool,
    out: _Array | None,
) -> _Array | tuple[_Array, _Array]: ...
def force_schedule(name: str) -> None: ...
def release_workspace() -> None: ...
