"""What the extension needs to know of each array library. None of them is imported here."""

import os
import sys
from collections.abc import Callable
from typing import Any

Shape = tuple[int, ...]


class Kind:
    """Any library that follows the array API standard.

    A `TypeError` or a `ValueError` from these methods has a text that follows the argument's name.
    """

    has_streams = False
    """Whether the library orders its GPU work on a current stream. If not, a call waits."""

    may_export_copies = True
    """Whether `export_in_place` may give a copy without saying so."""

    def __init__(self, library: Any = None) -> None:
        self.library = library

    def admit(self, array: Any, written: bool) -> int | None:
        """Raise if the array cannot be used.

        Returns the address at which its memory ends, if its elements could reach beyond that.
        """
        return None

    def admit_factor(self, array: Any) -> None:
        """Raise if the array cannot be converted to a number."""
        self.admit(array, False)

    def stream(self, device: int) -> int:
        """The handle of the current stream."""
        return 0

    def export(self, array: Any, stream: int | None, **options: bool) -> object:
        """A DLPack capsule of the array, ready for work on the stream."""
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0), **options)
        except TypeError:  # from before DLPack 1.0
            return array.__dlpack__(stream=stream)

    def export_in_place(self, array: Any, stream: int | None) -> object:
        """The same for an array that will be written."""
        try:
            return self.export(array, stream, copy=False)
        except BufferError as error:
            raise ValueError(f"cannot be exported without a copy: {error}") from error

    def draw_dropout(self, like: Any) -> tuple[int | None, Any]:
        """A new seed, or a new offset on the device of `like`."""
        # A generator's state would be copied into forked processes.
        return int.from_bytes(os.urandom(8), "little"), None

    def empty(self, like: Any, shape: Shape, strides: Shape, dtype: str | None) -> Any:
        """A new row-major array, on the device of `like` and by default of its type.

        Returns None if the library cannot make one.
        """
        if not hasattr(like, "__array_namespace__"):
            return None
        library = like.__array_namespace__()
        element = getattr(library, dtype) if dtype else like.dtype
        return library.empty(shape, dtype=element, device=like.device)

    def empty_like(self, like: Any, dtype: str | None) -> Any:
        """The same with the shape of `like`, and if possible in its memory order."""
        return self.empty(like, getattr(like, "shape", ()), (), dtype)

    def note_write(self, array: Any) -> None:
        """Tell the library that an array of the caller's has changed."""


class NumPy(Kind):
    may_export_copies = False

    def export(self, array: Any, stream: int | None, **options: bool) -> object:
        is_bfloat16 = array.dtype.kind == "V" and array.dtype.name == "bfloat16"
        return super().export(array.view("uint16") if is_bfloat16 else array, stream, **options)

    def admit(self, array: Any, written: bool) -> None:
        dtype = array.dtype
        if not (dtype.isnative and (dtype.char in "fde?bBhHiIlLqQFD" or dtype.name == "bfloat16")):
            raise TypeError(f"has dtype {dtype}, which DLPack cannot carry")
        if type(array) is not self.library.ndarray and hasattr(array, "mask"):
            raise TypeError("is a masked array, whose mask would be ignored")
        if written and not array.flags.writeable:
            raise ValueError("is read-only")

    def empty(self, like: Any, shape: Shape, strides: Shape, dtype: str | None) -> Any:
        return self.library.empty(shape, dtype or like.dtype)

    def empty_like(self, like: Any, dtype: str | None) -> Any:
        return self.library.empty_like(like, dtype, subok=False)


class CuPy(Kind):
    has_streams = True
    may_export_copies = False

    def stream(self, device: int) -> int:
        return int(self.library.cuda.get_current_stream(device).ptr)

    def draw_dropout(self, like: Any) -> tuple[int | None, Any]:
        if self.library.cuda.get_current_stream(like.device.id).is_capturing():
            raise ValueError("needs an offset in a graph, or each replay would draw the same mask")
        return super().draw_dropout(like)

    def empty(self, like: Any, shape: Shape, strides: Shape, dtype: str | None) -> Any:
        with like.device:
            return self.library.empty(shape, dtype or like.dtype)

    def empty_like(self, like: Any, dtype: str | None) -> Any:
        with like.device:
            return self.library.empty_like(like, dtype)


class Jax(Kind):
    may_export_copies = False

    def admit(self, array: Any, written: bool) -> None:
        if isinstance(array, self.library.core.Tracer):
            raise ValueError("is being traced by JAX, and quern needs concrete arrays")
        if written:
            raise ValueError("is read-only, as JAX arrays are")

    def empty(self, like: Any, shape: Shape, strides: Shape, dtype: str | None) -> Any:
        if dtype == "int64":
            dtype = self.library.dtypes.canonicalize_dtype(dtype).name
        # JAX may share the buffer of a constant, but not that of a copy.
        with self.library.ensure_compile_time_eval():
            return super().empty(like, shape, strides, dtype).copy()


def _pytorch(library: Any) -> Kind:
    from quern._torch_kind import PyTorch

    return PyTorch(library)


_LIBRARIES: list[tuple[str, str, Callable[[Any], Kind]]] = [
    ("torch", "Tensor", _pytorch),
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
