"""Defines an operation's operators under `torch.ops.quern`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from quern import _core
from quern._descriptions import Description
from quern._torch_autocast import DISPATCH_KEYS, POLICIES, Policy
from quern._torch_autograd import with_gradients, write_by_copying
from quern._torch_fakes import fake_results, name_of, new_gradients
from quern._torch_kind import NO_FORWARD_MODE, has_tangent, needs_gradient, new_offset
from quern._torch_schemas import ON_COPY, OPERATORS, Operator, gathered

_library = torch.library.Library("quern", "DEF")


def _define(name: str, schema: str, tags: list[torch.Tag]) -> tuple[Any, Callable[..., Any]]:
    """The new operator, and a function that gives all its arguments by name, defaults too."""
    torch.library.define(f"quern::{name}", schema, lib=_library, tags=tags)
    overload = getattr(torch.ops.quern, name).default
    names = [parameter.name for parameter in overload._schema.arguments]
    defaults = [parameter.default_value for parameter in overload._schema.arguments]

    def by_name(arguments: tuple[Any, ...]) -> dict[str, Any]:
        return dict(zip(names, (*arguments, *defaults[len(arguments) :]), strict=True))

    return overload, by_name


def _register_operator(operator: Operator) -> None:
    operation, also = operator.operation, operator.also
    qualified = f"quern::{operator.name}"
    has_dropout = bool(operation.of_kind("dropout")) and not operation.is_backward
    # A result may follow its input's strides, so a compiler must keep those as it traced them.
    tags = [torch.Tag.needs_exact_strides] + [torch.Tag.nondeterministic_seeded] * has_dropout
    overload, by_name = _define(operator.name, operator.schema, tags)
    is_on_copy = operator is ON_COPY.get(operation.name)

    def all_gradients(wanted: dict[str, torch.Tensor], like: torch.Tensor) -> Any:
        results = [
            wanted[name] if name in wanted else like.new_empty(0) for name in operator.results
        ]
        return tuple(results) if len(results) > 1 else results[0]

    def compute(*arguments: Any) -> Any:
        named = by_name(arguments)
        function = getattr(_core, operation.name)
        if operation.is_backward:
            if named.get("dropout_p") and named["seed"] is None and named["offset"] is None:
                raise ValueError(f"{qualified}: dropout needs the forward call's seed or offset")
            gradients = new_gradients(operator, named)
            function(*gathered(operation, named | gradients))
            return all_gradients(gradients, arguments[0])
        if is_on_copy:
            named[operation.result] = named[operation.result].clone()
        results = function(*gathered(operation, named), also or (), name_of(named.get("dtype")))
        return None if also is None else results

    def before_tracers(*arguments: Any) -> Any:
        if any(map(has_tangent, arguments)):
            raise NotImplementedError(f"an input of {qualified} {NO_FORWARD_MODE}")
        if has_dropout:
            named = by_name(arguments)
            if named["dropout_p"] and named["seed"] is None and named["offset"] is None:
                # Drawn where a compiler sees it, which would otherwise merge two equal calls.
                arguments = (*(named | {"offset": new_offset(arguments[0])}).values(),)
        if any(map(needs_gradient, arguments)):
            return with_gradients(operator, by_name(arguments))
        with torch._C._AutoDispatchBelowAutograd():
            return overload(*arguments)

    def trace(*arguments: Any) -> Any:
        if operation.is_backward:
            return all_gradients(new_gradients(operator, by_name(arguments)), arguments[0])
        named = by_name(arguments)
        results = fake_results(operation, named, also or ())
        if is_on_copy:
            return torch.empty_like(named[operation.result])
        return None if also is None else results

    def cast(policy: Policy, device: str, *arguments: Any) -> Any:
        key = getattr(torch._C.DispatchKey, DISPATCH_KEYS[device])
        with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(key)):
            return policy(overload, by_name(arguments), device)

    def under_vmap(*arguments: Any) -> None:
        """PyTorch loops over a batch by itself, but only for an operator that writes nothing."""
        write_by_copying(operator, by_name(arguments))

    torch.library.impl(qualified, "CompositeExplicitAutograd", compute, lib=_library)
    torch.library.impl(qualified, "Autograd", before_tracers, lib=_library)
    torch.library.register_fake(qualified, trace, lib=_library)
    if also is None:
        torch.library.impl(qualified, "FuncTorchBatched", under_vmap, lib=_library)
    elif operation.name in POLICIES:
        for device, key in DISPATCH_KEYS.items():
            under_autocast = partial(cast, POLICIES[operation.name], device)
            torch.library.impl(qualified, key, under_autocast, lib=_library)


def _register_empty_result(plain: Operator) -> None:
    """`_empty_<name>`: a compiler can trace an operator, but not the extension's function."""
    name = f"_empty_{plain.name}"
    _, by_name = _define(name, plain.schema, [])

    def make(*arguments: Any) -> Any:
        return fake_results(plain.operation, by_name(arguments))

    torch.library.impl(f"quern::{name}", "CompositeImplicitAutograd", make, lib=_library)


def register(operation: Description) -> None:
    operators = list(OPERATORS[operation.name].values())
    for operator in operators:
        _register_operator(operator)
    if operation.name in ON_COPY:
        _register_operator(ON_COPY[operation.name])
    if operation.of_kind("output") and not (operation.keeps_layout or operation.is_backward):
        _register_empty_result(operators[0])
