"""An operator's results without any data, for tracing."""

from itertools import compress
from typing import Any

import torch
from torch import Tensor

from quern import _core
from quern._descriptions import Description
from quern._torch_schemas import Operator, input_of

_FIRST_LABEL = 2**40


def name_of(dtype: torch.dtype | None) -> str | None:
    return None if dtype is None else str(dtype).removeprefix("torch.")


def _result_shape(operation: Description, named: dict[str, Any]) -> list[Any]:
    """The library only copies extents, so a number that is no true extent can stand for a symbol.

    With symbols, the extents are checked when the operator runs.
    """
    symbols: dict[int, torch.SymInt] = {}

    def label(size: Any) -> int:
        if isinstance(size, int):
            return size
        number = _FIRST_LABEL + len(symbols)
        symbols[number] = size
        return number

    def outline(value: Any, kind: str) -> Any:
        if isinstance(value, Tensor):
            return [label(size) for size in value.shape], name_of(value.dtype)
        return value if kind in ("flag", "integer", "dims", "choice") else None

    outlines = tuple(outline(named.get(each.name), each.kind) for each in operation.arguments)
    shape = _core.result_shape(operation.name, outlines, not symbols)
    return [symbols.get(size, size) for size in shape]


def new_gradients(operator: Operator, named: dict[str, Any]) -> dict[str, Tensor]:
    """Those that are wanted of a backward operator, each in the memory order of its input."""
    if len(named["wanted"]) != len(operator.results):
        raise ValueError(
            f"quern::{operator.name}: wanted needs a flag for each of {operator.results}"
        )
    wanted = list(compress(operator.results, named["wanted"]))
    for name in wanted:
        if named[input_of(name)] is None:
            raise ValueError(f"quern::{operator.name}: {name} needs {input_of(name)}")
    return {name: torch.empty_like(named[input_of(name)]) for name in wanted}


def fake_results(operation: Description, named: dict[str, Any], also: tuple[str, ...] = ()) -> Any:
    """The result and the outputs named `also`, as the extension would make them."""
    tensors = [value for value in named.values() if isinstance(value, Tensor)]
    # One tensor on the meta device is enough to bring a real call here.
    if len({tensor.device for tensor in tensors}) > 1:
        raise ValueError(f"quern::{operation.name}: the tensors must share a device")
    first, shape = tensors[0], _result_shape(operation, named)

    def like_result(dtype: torch.dtype | None) -> Tensor:
        if operation.keeps_layout:
            return torch.empty_like(first, dtype=dtype)
        return first.new_empty(shape, dtype=dtype)

    holdings = {argument.name: argument.holds for argument in operation.arguments}
    real = torch.promote_types(first.dtype, torch.float32)
    fixed = {"statistics": real, "integers": torch.int64}
    result = like_result(fixed.get(operation.of_kind("result")[0].holds, named.get("dtype")))
    further = [
        first.new_empty(shape[:-1], dtype=real)
        if holdings[name] == "statistics"
        else like_result(None)
        for name in also
    ]
    return (result, *further) if also else result
