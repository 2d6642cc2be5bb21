"""Trained networks from ONNX files, and their gradients."""

import importlib
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from quern import _core


class Port(NamedTuple):
    """An input or an output, as the file declares it."""

    dtype: str
    shape: tuple[int | str | None, ...] | None
    """An extent that may change is its name, or None. So is the shape, if the rank may."""
    decides_extents: bool
    """Whether a run reads the input's values, which must then be on the host."""


def _encode(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"quern.Model: a name must be a str, not {type(name).__name__}")
    return name.encode(errors="surrogateescape")


def _decode(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def _encode_all(names: str | Iterable[str]) -> list[bytes]:
    return [_encode(name) for name in ([names] if isinstance(names, str) else names)]


def _ports(fields: list[Any]) -> dict[str, Port]:
    def shape_of(extents: list[tuple[int, bytes]]) -> tuple[int | str | None, ...]:
        return tuple(size if size >= 0 else _decode(name) or None for size, name in extents)

    return {
        _decode(name): Port(dtype, None if extents is None else shape_of(extents), decides)
        for name, dtype, extents, decides in fields
    }


def _gpu_of(device: object) -> int | None:
    if str(device) == "cpu":
        return None
    match = re.fullmatch(r"(?:cuda|hip)(?::(\d+))?", str(device))
    if match is None:
        raise ValueError(f"quern.Model: device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    if not {"Cuda", "HIP"} & set(_core.spaces()):
        raise ValueError(f"quern.Model: this build ({', '.join(_core.spaces())}) has no GPU")
    return int(match[1] or 0)


class Model:
    """A network from an ONNX file, with its weights on `device`: "cpu", "cuda" or "cuda:N".

    `dtype`, such as "float64", takes the place of every floating type in the file. `precision` is
    as for `matmul`. A file that is damaged, or needs what is not supported, raises `ValueError`.
    """

    def __init__(
        self,
        file: str | os.PathLike[str],
        device: object = "cpu",
        dtype: object = None,
        precision: str = "full",
    ) -> None:
        if not hasattr(_core, "Model"):
            raise ImportError("quern was built without models: install protozero, and then quern")
        name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
        gpu = _gpu_of(device)
        self._adopt(_core.Model(file, gpu, None if dtype is None else name, precision), gpu)

    def _adopt(self, model: "_core.Model", gpu: int | None) -> None:
        self._model, self._gpu = model, gpu
        self.inputs = _ports(model.inputs())
        self.outputs = _ports(model.outputs())

    def gradient(
        self, of: str | Iterable[str], wrt: str | Iterable[str], prefix: str = "grad_"
    ) -> "Model":
        """A model with the same weights, and with gradients.

        It also takes `prefix + name` for each output in `of`, and also gives `prefix + name` for
        each input in `wrt`. With another prefix, it can be differentiated again.
        """
        result = object.__new__(type(self))
        model = self._model.gradient(_encode_all(of), _encode_all(wrt), _encode(prefix))
        result._adopt(model, self._gpu)
        return result

    def output_shapes(self, inputs: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        """The shapes that a run on these inputs gives."""
        return dict(zip(self.outputs, self._model.shapes(*self._arrays(inputs)), strict=True))

    def run(
        self, inputs: Mapping[str, Any], outputs: Iterable[str] | Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The outputs, as arrays of the first input's kind, or PyTorch's if the GPU has none.

        `outputs` names those to compute, by default all. It may map them to arrays to write.
        """
        if isinstance(outputs, Mapping):
            wanted = {_encode(name): array for name, array in outputs.items()}
        else:
            wanted = dict.fromkeys(_encode_all(self.outputs if outputs is None else outputs))
        arrays = self._model.run(*self._arrays(inputs, wanted.values()), wanted)
        return dict(zip(map(_decode, wanted), arrays, strict=True))

    def _arrays(
        self, inputs: Mapping[str, Any], outputs: Iterable[Any] = ()
    ) -> tuple[Any, dict[bytes, Any]]:
        """The array that decides the device and the kind of the results, and all by name."""
        given = [(inputs[name], port) for name, port in self.inputs.items() if name in inputs]
        candidates = [array for array, port in given if not port.decides_extents]
        candidates += [array for array in outputs if array is not None]
        if self._gpu is None:
            candidates += [array for array, _ in given]
        like = candidates[0] if candidates else self._empty()
        return like, {_encode(name): array for name, array in inputs.items()}

    def _empty(self) -> Any:
        if self._gpu is None:
            return importlib.import_module("numpy").empty(0)
        return importlib.import_module("torch").empty(0, device=f"cuda:{self._gpu}")
