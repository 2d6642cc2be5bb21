"""Neural-network kernels for NumPy, PyTorch, CuPy and JAX arrays.

Arrays come in through DLPack, with any strides and without a copy. They hold float64, float32,
float16 or bfloat16, and those of one call share a device and, unless the function says otherwise,
a type. A result is of the first input's kind, unless `out` is given: that is written in place and
returned. Work on a GPU is only enqueued, on the current stream of the first input's library.
"""

# The first call needs _kinds. A child that was forked while that imported it would wait for good.
from quern import _core, _kinds  # noqa: F401
from quern._attention import attention, attention_paged, attention_varlen, merge_attention
from quern._dropout import Dropout
from quern._elementwise import activate, axpby, copy, gate, rope
from quern._indexing import gather, scatter_add
from quern._model import Model, Port
from quern._operations import (
    layer_norm,
    log_softmax,
    matmul,
    permute,
    release_workspace,
    rms_norm,
    softmax,
    transpose,
)
from quern._reductions import argmax, cross_entropy, max, mean, sum

__all__ = [
    "Dropout",
    "Model",
    "Port",
    "activate",
    "argmax",
    "attention",
    "attention_paged",
    "attention_varlen",
    "axpby",
    "copy",
    "cross_entropy",
    "gate",
    "gather",
    "layer_norm",
    "log_softmax",
    "matmul",
    "max",
    "mean",
    "merge_attention",
    "permute",
    "release_workspace",
    "rms_norm",
    "rope",
    "scatter_add",
    "softmax",
    "spaces",
    "sum",
    "transpose",
]

__version__: str = _core.version()

spaces: tuple[str, ...] = tuple(_core.spaces())
"""The Kokkos execution spaces of this build, best first, such as `("Cuda", "OpenMP")`."""
