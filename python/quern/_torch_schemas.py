"""The operators that stand for an operation under `torch.ops.quern`, and their schemas.

    name                     returns the result
    name_with_statistics     and the statistics; `name_with_lse` where that is the only one
    add_name...              takes a residual, and returns the sum after the result
    name_into                writes the tensors that it is given

An operation that must be given its result has only the last, under its own name, and for autograd
and `vmap` a private `_name_on_copy`. A backward call has one operator, which returns a tensor for
each gradient: an empty one unless it is `wanted`.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from quern._descriptions import DESCRIPTIONS, Argument, Description

_SPREAD = {
    "window": ["SymInt? window_left=None", "SymInt? window_right=None"],
    "dropout": ["Scalar dropout_p=0.0", "SymInt? seed=None", "Tensor? offset=None"],
}


@dataclass(frozen=True)
class Operator:
    name: str
    operation: Description
    parameters: list[str]
    also: tuple[str, ...] | None
    """The outputs that it returns after the result, or None if it returns nothing."""

    @cached_property
    def names(self) -> list[str]:
        return [parameter.split()[1].partition("=")[0] for parameter in self.parameters]

    @cached_property
    def results(self) -> tuple[str, ...]:
        if self.also is None:
            return ()
        return self.also if self.operation.is_backward else ("out", *self.also)

    @property
    def schema(self) -> str:
        return f"({', '.join(self.parameters)}) -> ({', '.join(['Tensor'] * len(self.results))})"


def _declare(argument: Argument) -> list[str]:
    name, default = argument.name, argument.default
    if argument.kind in _SPREAD:
        return _SPREAD[argument.kind]
    required = {"input": "Tensor", "result": "Tensor(a!)", "dims": "int[]"}
    if argument.kind in required:
        return [f"{required[argument.kind]} {name}"]
    # A factor is a Scalar, which refuses a tensor. As a float, PyTorch would convert one before
    # quern could see that it needs a gradient.
    optional = {
        "optional_input": "Tensor",
        "output": f"Tensor({name}!)",
        "flag": "bool",
        "integer": "int",
        "factor": "Scalar",
        "choice": "str",
    }
    if default is None:
        return [f"{optional[argument.kind]}? {name}=None"]
    if argument.kind == "choice":  # the extension decides whether None is among them
        return [f"str? {name}={json.dumps(default)}"]
    return [f"{optional[argument.kind]} {name}={default}"]


def _functional(operation: Description, adds: bool, statistics: list[str]) -> Operator:
    parameters = [f"Tensor {argument.name}" for argument in operation.of_kind("input")]
    parameters += ["Tensor residual"] * adds
    for argument in operation.arguments:
        if argument.kind == "result":
            parameters += ["ScalarType? dtype=None"] * argument.holds.startswith("data_or")
        elif argument.kind not in ("input", "output"):
            is_left_out = argument.name == "residual" or argument.use == "scales_result"
            parameters += [] if is_left_out else _declare(argument)
    suffix = "_with_lse" if statistics == ["lse"] else "_with_statistics" * bool(statistics)
    name = f"{'add_' * adds}{operation.name}{suffix}"
    return Operator(name, operation, parameters, (*["sum"] * adds, *statistics))


def input_of(gradient: str) -> str:
    return gradient.removeprefix("grad_")


def _of_backward(operation: Description) -> list[Operator]:
    """None where a gradient's input is no argument. Forward operators give those gradients."""
    gradients = tuple(output.name for output in operation.of_kind("output"))
    if not {input_of(name) for name in gradients} <= {each.name for each in operation.arguments}:
        return []
    parameters = [f"Tensor {argument.name}" for argument in operation.of_kind("input")]
    parameters.append("bool[] wanted")
    for argument in operation.arguments:
        parameters += [] if argument.kind in ("input", "output") else _declare(argument)
    return [Operator(operation.name, operation, parameters, gradients)]


def operators_of(operation: Description) -> list[Operator]:
    """The first is the one with the operation's name."""
    if operation.is_backward:
        return _of_backward(operation)
    first = operation.of_kind("input") + operation.of_kind("result")
    if first[-1].use in ("updated", "given"):
        parameters = [_declare(argument)[0].partition("=")[0] for argument in operation.arguments]
        return [Operator(operation.name, operation, parameters, None)]

    ordered = first + [argument for argument in operation.arguments if argument not in first]
    into = [parameter for argument in ordered for parameter in _declare(argument)]
    statistics = [out.name for out in operation.of_kind("output") if out.holds == "statistics"]
    has_residual = any(argument.name == "residual" for argument in operation.arguments)
    return [
        _functional(operation, adds, returned)
        for adds in ([False, True] if has_residual else [False])
        for returned in ([[], statistics] if statistics else [[]])
    ] + [Operator(f"{operation.name}_into", operation, into, None)]


OPERATORS = {
    name: {operator.also: operator for operator in operators_of(operation)}
    for name, operation in DESCRIPTIONS.items()
}
"""By operation, and then by `also`."""


def _on_copy(updating: Operator) -> Operator:
    parameters = [each.replace("Tensor(a!)", "Tensor") for each in updating.parameters]
    return Operator(f"_{updating.name}_on_copy", updating.operation, parameters, ())


ON_COPY = {name: _on_copy(each[None]) for name, each in OPERATORS.items() if list(each) == [None]}
"""For each operation that updates a tensor, an operator that returns an updated copy of it."""


def gathered(operation: Description, named: dict[str, Any]) -> list[Any]:
    """The extension's arguments, from an operator's."""
    arguments: list[Any] = []
    for argument in operation.arguments:
        if argument.kind == "window":
            arguments.append((named["window_left"], named["window_right"]))
        elif argument.kind == "dropout":
            p, seed, offset = named["dropout_p"], named["seed"], named["offset"]
            # A schema has no unsigned integers.
            arguments.append((p, None if seed is None else seed % 2**64, offset) if p else None)
        else:
            arguments.append(named.get(argument.name, argument.default))
    return arguments
