"""The derivative of each operation.

A rule takes a call's arguments, the upstream gradients of its outputs, and the names of the inputs
whose gradients are wanted. It calls only what has a derivative itself, so rules nest:

    a linear operation       the library's forward operators
    any other                its fused backward operator
    attention's backward     the fused double backward, in float32 for 16-bit types
    any other backward       autograd, on the operation's definition
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from quern._descriptions import DESCRIPTIONS
from quern._torch_definitions import DEFINITIONS, Definition, Named
from quern._torch_schemas import OPERATORS, Operator, input_of

ops: Any = torch.ops.quern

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


def pull_back(definition: Definition, named: Named, upstream: Named, wanted: list[str]) -> Named:
    def chosen_outputs(inputs: Named) -> Named:
        outputs = definition(named | inputs)
        return {name: outputs[name].to(gradient.dtype) for name, gradient in upstream.items()}

    pull = torch.func.vjp(chosen_outputs, {name: named[name] for name in wanted})[1]
    gradients: Named = pull(upstream)[0]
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


def _product(a: Tensor, b: Tensor, like: Tensor, **options: Any) -> Tensor:
    """`a @ b`, summed over the batches that `like` lacks."""
    if like.dim() == 2 and a.dim() == b.dim() > 2 and a.shape[:-2] == b.shape[:-2]:
        a, b = a.mT.flatten(0, -2).mT, b.flatten(0, -2)
    product: Tensor = ops.matmul(a, b, **options)
    return product.sum_to_size(like.shape)


def _matmul(named: Named, upstream: Named, wanted: list[str]) -> Named:
    """Without an activation."""
    a, b, gradient = named["a"], named["b"], upstream["out"]
    gradients = {"bias": gradient.sum_to_size(named["bias"].shape)} if "bias" in wanted else {}
    gradient = gradient.to(a.dtype)
    if b.dim() == 1:
        b, gradient = b[:, None], gradient[..., None]
    if a.dim() == 1:
        a, gradient = a[None], gradient[..., None, :]
    options = {"alpha": named["alpha"], "precision": named["precision"]}
    if "a" in wanted:
        gradients["a"] = _product(gradient, b.mT, a, **options).reshape(named["a"].shape)
    if "b" in wanted:
        gradients["b"] = _product(a.mT, gradient, b, **options).reshape(named["b"].shape)
    return gradients


def _linear(of_x: Callable[[Named, Tensor], Tensor]) -> Rule:
    return Rule(lambda named, upstream, _: {"x": of_x(named, upstream["out"])}, skips=("x",))


def _rope(named: Named, gradient: Tensor) -> Any:
    options = [named[name] for name in ("base", "interleaved", "frequencies")]
    return ops.rope(gradient, -named["positions"], *options)


def _gather(named: Named, gradient: Tensor) -> Tensor:
    table = gradient.new_zeros(named["x"].shape)
    ops.scatter_add(gradient, named["indices"], table)
    return table


def _sum(is_mean: bool, named: Named, gradient: Tensor) -> Tensor:
    shape, dim = named["x"].shape, named["dim"]
    if not shape:
        return gradient
    gradient = gradient / shape[dim] if is_mean else gradient
    return (gradient if named["keepdim"] else gradient.unsqueeze(dim)).expand(shape)


def _permute(named: Named, gradient: Tensor) -> Tensor:
    return gradient.movedim(tuple(range(gradient.dim())), tuple(named["order"]))


def _axpby(named: Named, upstream: Named, _: list[str]) -> Named:
    gradient = upstream["out"]
    of_x = gradient.sum_to_size(named["x"].shape)
    return {"x": named["alpha"] * of_x, "y": named["beta"] * gradient}


def _copy(named: Named, upstream: Named, _: list[str]) -> Named:
    x = named["x"]
    return {
        "x": upstream["out"]
        .to(torch.promote_types(x.dtype, upstream["out"].dtype))
        .sum_to_size(x.shape)
    }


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
