"""Transformer kernels for NumPy, PyTorch, CuPy and JAX arrays.

Arrays come in through DLPack, with any strides and without a copy. They hold float64, float32,
float16 or bfloat16, and those of one call share a type and a device. A result is of the first
input's kind, unless `out` is given: that is written in place and returned. Work on a GPU is only
enqueued, on the current stream of the first input's library.
"""

from quern import _core
from quern._operations import attention, axpby, matmul, softmax, transpose

__all__ = ["attention", "axpby", "matmul", "softmax", "spaces", "transpose"]

__version__: str = _core.version

spaces: tuple[str, ...] = _core.spaces
"""The Kokkos execution spaces of this build, best first, such as `("Cuda", "OpenMP")`."""
