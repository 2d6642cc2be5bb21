"""The derivative of each operation.

A rule takes a call's arguments, the upstream gradients of its outputs, and the names of the inputs
whose gradients are wanted. It calls only what has a derivative itself, so rules nest:

    a linear operation       the library's forward operators
    any other                its fused backward operator
    attention's backward     the fused double backward, in float32 for 16-bit types
    any other backward       autograd, on the operation's definition
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from quern._descriptions import DESCRIPTIONS
from quern._torch_definitions import DEFINITIONS, Definition, Named
from quern._torch_schemas import OPERATORS, Operator, input_of

ops: Any = torch.ops.quern
_unwrap_if_dead = torch._C._functorch.unwrap_if_dead

_RESULT_NAMES = ("y", "losses")
"""What a backward call may name the result, besides "out"."""


class Rule(NamedTuple):
    apply: Callable[[Named, Named, list[str]], Named]
    saves: tuple[str, ...] = ()
    """The outputs that it finds among the arguments."""
    skips: tuple[str, ...] = ()
    """The inputs of which it needs only the shape and the type."""


@cache
def _backward_of(operation: str) -> Operator | None:
    stem = operation.removesuffix("_backward")
    name = f"{stem}_backward" if stem == operation else f"{stem}_double_backward"
    return next(iter(OPERATORS.get(name, {}).values()), None)


@cache
def _output_of(parameter: str) -> str:
    name = input_of(parameter)
    return "out" if name in _RESULT_NAMES else name


def _unwrapped(value: Any) -> Any:
    """Without the wrappers of transforms that have returned, which a saved tensor still has."""
    while isinstance(value, Tensor) and (inner := _unwrap_if_dead(value)) is not value:
        value = inner
    return value


def _by_autograd(function: Definition, inputs: Named, upstream: Named) -> Named:
    """What `torch.func.vjp` gives, which refuses to run under saved-tensor hooks."""
    is_nested = torch.is_grad_enabled()
    with torch.enable_grad():
        # Each input gets a node of its own, as one may be another, or be computed from it.
        own = {
            name: each.view_as(each) if each.requires_grad else each.detach().requires_grad_()
            for name, each in inputs.items()
        }
        outputs = {name: each for name, each in function(own).items() if each.requires_grad}
    if not outputs:
        return {name: torch.zeros_like(each) for name, each in inputs.items()}
    gradients = torch.autograd.grad(
        list(outputs.values()),
        list(own.values()),
        [upstream[name] for name in outputs],
        create_graph=is_nested,
        materialize_grads=True,
    )
    return dict(zip(own, gradients, strict=True))


def pull_back(definition: Definition, named: Named, upstream: Named, wanted: list[str]) -> Named:
    named = {name: _unwrapped(value) for name, value in named.items()}
    upstream = {name: _unwrapped(gradient) for name, gradient in upstream.items()}

    def chosen_outputs(inputs: Named) -> Named:
        outputs = definition(named | inputs)
        return {name: outputs[name].to(gradient.dtype) for name, gradient in upstream.items()}

    inputs = {name: named[name] for name in wanted}
    if not torch._C._are_functorch_transforms_active():
        return _by_autograd(chosen_outputs, inputs, upstream)
    gradients: Named = torch.func.vjp(chosen_outputs, inputs)[1](upstream)[0]
    return gradients


def _definition_of(operation: str) -> Definition:
    """That of a backward call is autograd on the definition before it."""
    if operation in DEFINITIONS:
        return DEFINITIONS[operation]
    earlier = (
        operation.replace("_double", "")
        if "_double" in operation
        else operation.removesuffix("_backward")
    )
    description = DESCRIPTIONS[operation]
    own = {argument.name for argument in description.of_kind("input", "optional_input")}
    theirs = {each.name for each in DESCRIPTIONS[earlier].of_kind("input", "optional_input")}
    upstreams = sorted(name for name in own - theirs if name.startswith("grad_"))
    inputs = [input_of(output.name) for output in description.of_kind("output")]

    def definition(named: Named) -> Named:
        upstream = {_output_of(name): named[name] for name in upstreams if named[name] is not None}
        given = [name for name in inputs if named[name] is not None]
        gradients = pull_back(_definition_of(earlier), named, upstream, given)
        return {f"grad_{name}": gradient for name, gradient in gradients.items()}

    return definition


def _by_definition(operation: str, named: Named, upstream: Named, wanted: list[str]) -> Named:
    return pull_back(_definition_of(operation), named, upstream, wanted)


def _call_backward(backward: Operator, named: Named, upstream: Named, wanted: list[str]) -> Named:
    def argument(name: str) -> Any:
        if name == "wanted":
            return [input_of(gradient) in wanted for gradient in backward.results]
        if name in named or not name.startswith("grad_"):
            return named.get("out" if name in _RESULT_NAMES else name)
        return upstream.get(_output_of(name))

    results = getattr(ops, backward.name)(*map(argument, backward.names))
    results = results if isinstance(results, tuple) else (results,)
    return dict(zip(map(input_of, backward.results), results, strict=True))


def _fused(operation: str, named: Named, upstream: Named, wanted: list[str]) -> Named:
    backward = _backward_of(operation)
    assert backward is not None
    if "mean" in upstream or "rstd" in upstream:
        return _by_definition(operation, named, upstream, wanted)
    if "out" not in upstream:
        like = upstream["sum"] if "sum" in upstream else named.get("out")
        if like is None:
            return _by_definition(operation, named, upstream, wanted)
        upstream = upstream | {"out": like.new_zeros(()).expand_as(like)}
    gradients = _call_backward(backward, named, upstream, wanted + ["x"] * ("residual" in wanted))
    return gradients | {"residual": gradients.get("x")}


def _fused_twice(operation: str, named: Named, upstream: Named, wanted: list[str]) -> Named:
    def widened(values: Named) -> Named:
        narrow = (torch.float16, torch.bfloat16)
        return {
            name: value.float()
            if getattr(value, "dtype", None) in narrow and name != "out"
            else value
            for name, value in values.items()
        }

    backward = _backward_of(operation)
    assert backward is not None
    return _call_backward(backward, widened(named), widened(upstream), wanted)


def _summed(terms: Tensor, shape: torch.Size) -> Tensor:
    """As `sum_to_size`, but a sum is at least float32. Autograd rounds it to its input's type."""
    padded = (1,) * (terms.dim() - len(shape)) + tuple(shape)
    dims = [dim for dim, size in enumerate(padded) if size == 1 and terms.shape[dim] != 1]
    if dims:
        terms = terms.sum(dims, dtype=torch.promote_types(terms.dtype, torch.float32))
    return terms.reshape(shape)


def _product(a: Tensor, b: Tensor, like: Tensor, **options: Any) -> Tensor:
    """`a @ b`, summed over the batches that `like` lacks."""
    if like.dim() == 2 and a.dim() == b.dim() > 2 and a.shape[:-2] == b.shape[:-2]:
        depth = math.prod(b.shape[:-1])
        a, b = a.mT.reshape(depth, a.shape[-2]).mT, b.reshape(depth, b.shape[-1])
    is_summed = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]) != like.shape[:-2]
    dtype = torch.promote_types(a.dtype, torch.float32) if is_summed else None
    return _summed(ops.matmul(a, b, dtype=dtype, **options), like.shape)


def _matmul(named: Named, upstream: Named, wanted: list[str]) -> Named:
    """Without an activation."""
    a, b, gradient = named["a"], named["b"], upstream["out"]
    gradients = {"bias": _summed(gradient, named["bias"].shape)} if "bias" in wanted else {}
    options = {"alpha": named["alpha"], "precision": named["precision"]}
    if (a.dtype, gradient.dtype) == (torch.float16, torch.float32):
        # TF32 has the precision of float16, and the range that this gradient may need.
        a, b, options["precision"] = a.float(), b.float(), "tf32"
    gradient = gradient.to(a.dtype)
    if b.dim() == 1:
        b, gradient = b[:, None], gradient[..., None]
    if a.dim() == 1:
        a, gradient = a[None], gradient[..., None, :]
    if "a" in wanted:
        gradients["a"] = _product(gradient, b.mT, a, **options).reshape(named["a"].shape)
    if "b" in wanted:
        gradients["b"] = _product(a.mT, gradient, b, **options).reshape(named["b"].shape)
    return gradients


def _linear(of_x: Callable[[Named, Tensor], Tensor]) -> Rule:
    return Rule(lambda named, upstream, _: {"x": of_x(named, upstream["out"])}, skips=("x",))


def _rope(named: Named, gradient: Tensor) -> Any:
    options = [named[name] for name in ("base", "interleaved", "frequencies")]
    return ops.rope(gradient, -named["positions"].long(), *options)


def _gather(named: Named, gradient: Tensor) -> Any:
    zeros = gradient.new_zeros(()).expand(named["x"].shape)
    return ops._scatter_add_on_copy(gradient, named["indices"], zeros)


def _sum(is_mean: bool, named: Named, gradient: Tensor) -> Tensor:
    shape, dim = named["x"].shape, named["dim"]
    if not shape:
        return gradient
    gradient = gradient / shape[dim] if is_mean else gradient
    return (gradient if named["keepdim"] else gradient.unsqueeze(dim)).expand(shape)


def _permute(named: Named, gradient: Tensor) -> Tensor:
    return gradient.movedim(tuple(range(gradient.dim())), tuple(named["order"]))


def _axpby(named: Named, upstream: Named, wanted: list[str]) -> Named:
    factors = {"x": named["alpha"], "y": named["beta"]}
    return {name: factors[name] * _summed(upstream["out"], named[name].shape) for name in wanted}


def _copy(named: Named, upstream: Named, _: list[str]) -> Named:
    x, gradient = named["x"], upstream["out"]
    return {"x": _summed(gradient.to(torch.promote_types(x.dtype, gradient.dtype)), x.shape)}


def _scatter_add(named: Named, upstream: Named, wanted: list[str]) -> Named:
    gradient = upstream["out"]
    return {"x": ops.gather(gradient, named["indices"]) if "x" in wanted else None, "out": gradient}


def _rule_for(operation: str) -> Rule | None:
    backward = _backward_of(operation)
    if DESCRIPTIONS[operation].is_backward:
        is_fused = backward is not None and backward.name != operation
        return Rule(partial(_fused_twice if is_fused else _by_definition, operation))
    if backward is None:
        return None
    outputs = {each.name for each in DESCRIPTIONS[operation].of_kind("result", "output")}
    read = ["out" if name in _RESULT_NAMES else name for name in backward.names]
    return Rule(partial(_fused, operation), saves=tuple(name for name in read if name in outputs))


RULES = {name: rule for name in DESCRIPTIONS if (rule := _rule_for(name))} | {
    "matmul": Rule(_matmul, skips=("bias",)),
    "rope": _linear(_rope),
    "gather": _linear(_gather),
    "sum": _linear(partial(_sum, False)),
    "mean": _linear(partial(_sum, True)),
    "transpose": _linear(lambda _, gradient: gradient.mT),
    "permute": _linear(_permute),
    "axpby": Rule(_axpby, skips=("x", "y")),
    "copy": Rule(_copy, skips=("x", "out")),
    "scatter_add": Rule(_scatter_add, skips=("x", "out")),
}
