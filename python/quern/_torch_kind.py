"""What the extension needs to know of PyTorch, and which tensors it can read."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import compute_required_storage_length
from torch.autograd import forward_ad

from quern._kinds import Kind, Shape

NO_FORWARD_MODE = "has a tangent, and quern has no forward-mode derivatives"

is_jit_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]

_ORDINARY = frozenset([Tensor, torch.nn.Parameter])

# The allocations that compiled programs use, which go past the dispatcher and take half the time.
_guards: Any = torch._C._dynamo.guards
_empty_on_host, _empty_on_current_gpu = _guards._empty_strided_cpu, _guards._empty_strided_cuda
_current_gpu: Any = getattr(torch._C, "_cuda_getDevice", None)


def needs_gradient(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled()


def has_tangent(value: object) -> bool:
    if forward_ad._current_level < 0 or not isinstance(value, Tensor):
        return False
    return forward_ad.unpack_dual(value).tangent is not None


def _refuse_derivatives(tensor: Tensor) -> None:
    """For a tensor that autograd cannot follow from here."""
    if has_tangent(tensor):
        raise ValueError(NO_FORWARD_MODE)
    if needs_gradient(tensor):
        raise ValueError(
            "requires grad, but only the arrays of a call on PyTorch's tensors alone get a"
            " gradient: detach() it"
        )


def is_causal_bias(tensor: object) -> bool:
    # By name, as importing that class would load the whole compiler.
    return any(base.__name__ == "CausalBias" for base in type(tensor).__mro__)


def _has_own_dispatch(tensor: Tensor) -> bool:
    """Whether its class gives the operators their meaning, as that of a DTensor or a fake does."""
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def _end_of_memory(tensor: Tensor) -> int:
    """The address at which the storage ends. Raises unless the elements are to be found there."""
    if type(tensor) not in _ORDINARY:
        if _has_own_dispatch(tensor):
            raise TypeError(f"is a {type(tensor).__name__}, which has no memory of its own")
        if is_causal_bias(tensor):
            raise TypeError("is a CausalBias, whose elements mean nothing: use causal=")
    if tensor.is_nested:
        raise TypeError("is a nested tensor: attention_varlen takes its values and offsets")
    try:
        storage = tensor.untyped_storage()
        start = storage.data_ptr()
    except RuntimeError:
        raise TypeError("has no memory of its own, as a sparse or a zero tensor") from None
    if not start:
        if tensor.is_meta:
            raise ValueError("is on the meta device, which holds no data")
        if tensor.numel():
            raise ValueError("has no memory: its storage was freed, or never allocated")
    return start + storage.nbytes()


def _check_memory(tensor: Tensor) -> None:
    """What the extension checks of its arrays, for a tensor that PyTorch is about to read."""
    _end_of_memory(tensor)
    needed = compute_required_storage_length(
        tensor.shape, tensor.stride(), int(tensor.storage_offset())
    )
    if needed * tensor.element_size() > tensor.untyped_storage().nbytes():
        raise ValueError("has no memory for some elements: its storage is too small")


def check_memory_if_real(name: str, tensor: Tensor) -> None:
    """The same, unless the tensor stands for another: then no kernel of PyTorch's reads it."""
    if (
        torch.compiler.is_compiling()
        or is_jit_tracing()
        or _has_own_dispatch(tensor)
        or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    ):
        return
    try:
        _check_memory(tensor)
    except (TypeError, ValueError) as error:
        raise type(error)(f"quern: {name} {error}") from None


def factor(name: str, number: Any) -> Any:
    """A number of any library, or None, as an operator takes it."""
    if number is None or isinstance(number, (int, float, torch.SymInt, torch.SymFloat)):
        return number
    if isinstance(number, Tensor):
        try:
            _refuse_derivatives(number)
        except ValueError as error:
            raise ValueError(f"quern: {name} {error}") from None
        if is_jit_tracing():
            raise TypeError(f"quern: {name} is a tensor, which a trace would take for a constant")
        check_memory_if_real(name, number)
    if not hasattr(number, "__float__"):
        raise TypeError(f"quern: {name} must be a real number, not {number!r}")
    return float(number)


def new_offset(like: Tensor) -> Tensor:
    """For dropout. PyTorch's generator draws anew in a traced program and a replayed graph too."""
    return torch.randint(2**62, (1,), device=like.device)


class PyTorch(Kind):
    has_streams = True
    may_export_copies = False
    # The public way, torch.cuda.current_stream, takes as long as a small kernel's launch.
    stream: Any = getattr(torch._C, "_cuda_getCurrentRawStream", None)

    def admit(self, array: Any, written: bool) -> int:
        if array.requires_grad or forward_ad._current_level >= 0:
            _refuse_derivatives(array)
        if array.is_neg():
            raise ValueError("is a lazily negated view: resolve_neg() it")
        return _end_of_memory(array)

    def admit_factor(self, array: Any) -> None:
        self.admit(array, False)
        _check_memory(array)

    def export(self, array: Any, stream: int | None, **options: bool) -> object:
        with torch.cuda.device_of(array):  # PyTorch exports only from the current GPU
            return super().export(array.detach(), stream, **options)

    def draw_dropout(self, like: Any) -> tuple[None, Tensor]:
        return None, new_offset(like)

    def empty(self, like: Any, shape: Shape, strides: Shape, dtype: str | None) -> Any:
        element = getattr(torch, dtype) if dtype else like.dtype
        device = like.get_device()
        if device < 0:
            return _empty_on_host(shape, strides, element)
        if device == _current_gpu():
            return _empty_on_current_gpu(shape, strides, element)
        return like.new_empty(shape, dtype=element)

    def empty_like(self, like: Any, dtype: str | None) -> Any:
        return torch.empty_like(like, dtype=getattr(torch, dtype) if dtype else None)

    def note_write(self, array: Any) -> None:
        # So that autograd notices if it had saved the old values.
        torch.autograd.graph.increment_version(array)
