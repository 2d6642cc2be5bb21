"""What the extension needs to know of each array library. None of them is imported here."""

import sys
from typing import Any

Shape = tuple[int, ...]


class Kind:
    """Any library that follows the array API standard."""

    has_streams = False
    """Whether the library orders its GPU work on a current stream. If not, a call waits."""

    def __init__(self, library: Any = None) -> None:
        self.library = library

    def admit(self, array: Any, written: bool) -> Exception | None:
        """What keeps the array from being used, if anything. Its text follows the name."""
        return None

    def stream(self, device: int) -> int:
        """The handle of the current stream."""
        return 0

    def export(self, array: Any, stream: int | None) -> object:
        """A DLPack capsule of the array, ready for work on the stream."""
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # from before DLPack 1.0
            return array.__dlpack__(stream=stream)

    def empty(self, like: Any, shape: Shape | None, dtype: str | None = None) -> Any:
        """A new array on the device of `like`, and by default of its shape and type too."""
        if not hasattr(like, "__array_namespace__"):
            name = "lse" if dtype else "out"
            raise TypeError(f"quern cannot make a new {type(like).__name__}: pass {name}=")
        shape = like.shape if shape is None else shape
        library = like.__array_namespace__()
        element = getattr(library, dtype) if dtype else like.dtype
        return library.empty(shape, dtype=element, device=like.device)

    def note_write(self, array: Any) -> None:
        """Tell the library that an array of the caller's has changed."""


class NumPy(Kind):
    def export(self, array: Any, stream: int | None) -> object:
        is_bfloat16 = array.dtype.kind == "V" and array.dtype.name == "bfloat16"
        return super().export(array.view("uint16") if is_bfloat16 else array, stream)

    def admit(self, array: Any, written: bool) -> Exception | None:
        dtype = array.dtype
        if not (dtype.isnative and (dtype.char in "fde?bBhHiIlLqQFD" or dtype.name == "bfloat16")):
            return TypeError(f"has dtype {dtype}, which DLPack cannot carry")
        if type(array) is not self.library.ndarray and hasattr(array, "mask"):
            return TypeError("is a masked array, whose mask would be ignored")
        return ValueError("is read-only") if written and not array.flags.writeable else None

    def empty(self, like: Any, shape: Shape | None, dtype: str | None = None) -> Any:
        if shape is None:
            return self.library.empty_like(like, dtype, subok=False)
        return self.library.empty(shape, dtype or like.dtype)


class CuPy(Kind):
    has_streams = True

    def stream(self, device: int) -> int:
        return int(self.library.cuda.get_current_stream(device).ptr)

    def empty(self, like: Any, shape: Shape | None, dtype: str | None = None) -> Any:
        with like.device:
            if shape is None:
                return self.library.empty_like(like, dtype)
            return self.library.empty(shape, dtype or like.dtype)


NO_GRADIENTS = "no gradients: use torch.no_grad() or detach() it"


def needs_gradient(torch: Any, tensor: Any) -> bool:
    """Whether autograd, backward or forward, would want to follow this tensor through a call."""
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    forward = torch.autograd.forward_ad
    return forward._current_level >= 0 and forward.unpack_dual(tensor).tangent is not None


class PyTorch(Kind):
    has_streams = True

    def __init__(self, library: Any) -> None:
        super().__init__(library)
        # Looked up once, as that would show in a small call's time.
        self._forward_ad = library.autograd.forward_ad
        self._has_storage = library._C._has_storage
        self._empty_like = library.empty_like

    def admit(self, array: Any, written: bool) -> Exception | None:
        may_need_gradient = array.requires_grad or self._forward_ad._current_level >= 0
        if may_need_gradient and needs_gradient(self.library, array):
            return ValueError(f"requires grad, and quern has {NO_GRADIENTS}")
        if array.is_neg():
            return ValueError("is a lazily negated view: resolve_neg() it")
        if array.is_meta:
            return ValueError("is on the meta device, which holds no data")
        if not self._has_storage(array):
            return TypeError("has no memory of its own, as a sparse tensor or one under vmap")
        return None

    def stream(self, device: int) -> int:
        # The public way, torch.cuda.current_stream, takes as long as a small kernel's launch.
        stream: int = self.library._C._cuda_getCurrentRawStream(device)
        return stream

    def export(self, array: Any, stream: int | None) -> object:
        return super().export(array.detach(), stream)

    def empty(self, like: Any, shape: Shape | None, dtype: str | None = None) -> Any:
        if dtype is None:
            return self._empty_like(like) if shape is None else like.new_empty(shape)
        shape = like.shape if shape is None else shape
        return like.new_empty(shape, dtype=getattr(self.library, dtype))

    def note_write(self, array: Any) -> None:
        # So that autograd notices if it had saved the old values.
        self.library.autograd.graph.increment_version(array)


class Jax(Kind):
    def admit(self, array: Any, written: bool) -> Exception | None:
        if isinstance(array, self.library.core.Tracer):
            return ValueError("is being traced by JAX, and quern needs concrete arrays")
        return ValueError("is read-only, as JAX arrays are") if written else None

    def empty(self, like: Any, shape: Shape | None, dtype: str | None = None) -> Any:
        # JAX may share the buffer of a constant, but not that of a copy.
        with self.library.ensure_compile_time_eval():
            return super().empty(like, shape, dtype).copy()


_LIBRARIES: list[tuple[str, str, type[Kind]]] = [
    ("torch", "Tensor", PyTorch),
    ("numpy", "ndarray", NumPy),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
]


_kinds: dict[str, Kind] = {}


def kind_of(array: object) -> Kind | None:
    """The same object for every array of a known library, and None if this is no array."""
    for name, array_type, kind in _LIBRARIES:
        library = sys.modules.get(name)
        if library is not None and isinstance(array, getattr(library, array_type)):
            return _kinds.setdefault(name, kind(library))
    return Kind() if hasattr(array, "__dlpack__") else None
