"""Runs an operator so that autograd follows it, by the rules of `_torch_rules`."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.function import _SingleLevelFunction

from quern._descriptions import WRITTEN
from quern._torch_definitions import DEFINITIONS, Named
from quern._torch_kind import check_memory_if_real, needs_gradient
from quern._torch_rules import RULES, Rule, ops
from quern._torch_schemas import ON_COPY, OPERATORS, Operator

_SAVED = ("out", "y", "lse", "mean", "rstd")
"""To a backward operator these stand for the inputs from which the forward call computed them."""

_is_alias_of = torch._C._is_alias_of  # type: ignore[attr-defined]


class _Outline(NamedTuple):
    shape: torch.Size
    dtype: torch.dtype


class _Plan(NamedTuple):
    rule: Rule
    operator: Operator
    inputs: list[str]


def _is_needed(node: Any) -> bool:
    """Forces need no gradient of a weight, though the weight requires one."""
    try:
        return torch._C._will_engine_execute_node(node)
    except RuntimeError:  # its answer for a leaf that `autograd.grad` asks for
        return True


class _Call(_SingleLevelFunction):
    """Inside the dispatcher, each level of `torch.func` reaches this by itself."""

    @staticmethod
    def forward(ctx: Any, plan: _Plan, *values: Any) -> tuple[Tensor, ...]:
        named = dict(zip(plan.inputs, values, strict=True))
        has_levels = torch._C._are_functorch_transforms_active()
        with (
            torch.set_grad_enabled(has_levels),
            torch.autograd.forward_ad._set_fwd_grad_enabled(has_levels),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            results = _call(plan.operator, named)
        ctx.edges = [name for name, value in named.items() if isinstance(value, Tensor)]
        for name in plan.rule.skips:
            if named[name] is not None:
                named[name] = _Outline(named[name].shape, named[name].dtype)
        outputs = zip(plan.operator.results, results, strict=True)
        named |= {name: result for name, result in outputs if name in plan.rule.saves}
        ctx.plan = plan
        ctx.saved_names = [name for name, value in named.items() if isinstance(value, Tensor)]
        ctx.save_for_backward(*[named.pop(name) for name in ctx.saved_names])
        ctx.others = named
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        plan = ctx.plan
        named = ctx.others | dict(zip(ctx.saved_names, ctx.saved_tensors, strict=True))
        named |= {name: named[name].detach() for name in plan.rule.saves}
        is_there = named.get("wanted", [True] * len(gradients))
        outputs = zip(plan.operator.results, gradients, is_there, strict=True)
        upstream = {name: each for name, each, exists in outputs if exists and each is not None}
        edges = zip(ctx.edges, ctx.next_functions, strict=True)
        nodes = {name: node for name, (node, _) in edges if node is not None}
        wanted = [name for name, node in nodes.items() if len(nodes) == 1 or _is_needed(node)]
        with torch._C._DisableAutocast():  # a rule chooses its own types
            found = plan.rule.apply(named, upstream, wanted) if upstream and wanted else {}
        return None, *[found.get(name) if name in wanted else None for name in plan.inputs]


def _call(operator: Operator, named: Named) -> tuple[Tensor, ...]:
    results = getattr(ops, operator.name)(*[named.get(name) for name in operator.names])
    return results if isinstance(results, tuple) else (results,)


def _functional(operator: Operator, named: Named) -> Named:
    """All the outputs of an operator that has these arguments and saves what its rule needs."""
    name = operator.operation.name
    if name == "matmul" and (activation := named["activation"]) is not None:
        (linear,) = _call(operator, named | {"activation": None})
        return {"out": ops.activate(linear, activation)}
    if name == "rope" and needs_gradient(named["frequencies"]):
        checked = _call(
            operator, {n: v.detach() if needs_gradient(v) else v for n, v in named.items()}
        )
        return {"out": checked[0].copy_(DEFINITIONS[name](named)["out"])}
    if name == "argmax":
        return {"out": _call(operator, named | {"x": named["x"].detach()})[0]}
    if name not in RULES:
        raise RuntimeError(
            f"an input requires grad, and quern::{name} is forward only: use torch.no_grad()"
        )
    rule = RULES[name]
    if operator.operation.is_backward:
        named |= {each: named[each].detach() for each in _SAVED if named.get(each) is not None}
    elif rule.saves:
        further = {*operator.results, *rule.saves} - {"out"}
        operator = next(
            each for also, each in OPERATORS[name].items() if set(also or ()) == further
        )
    plan = _Plan(rule, operator, list(named))
    with enable_single_level_autograd_function():
        results = _Call.apply(plan, *named.values())  # type: ignore[attr-defined]
    return dict(zip(operator.results, results, strict=True))


def _misfit(operator: Operator, name: str) -> ValueError:
    return ValueError(f"quern::{operator.name}: {name} does not fit the inputs")


def _outputs_for(operator: Operator, named: Named, targets: Named) -> Named:
    """What an `_into` operator would write."""
    name, out = operator.operation.name, targets["out"]
    named = named | {"dtype": out.dtype}
    if name == "matmul":
        (linear,) = _call(OPERATORS[name][()], named | {"activation": None})
        if linear.shape != out.shape:  # the sum would broadcast
            raise _misfit(operator, "out")
        linear = linear.add(out, alpha=named["beta"]) if named["beta"] else linear
        return {"preactivation": linear, "out": ops.activate(linear, named["activation"])}
    adds = named.get("residual") is not None
    fullest = [
        each
        for also, each in OPERATORS[name].items()
        if also is not None and ("sum" in also) == adds
    ][-1]
    return dict(zip(fullest.results, _call(fullest, named), strict=True))


def _write_into(operator: Operator, named: Named) -> None:
    arguments = [
        each for each in operator.operation.of_kind(*WRITTEN) if named[each.name] is not None
    ]
    targets = {argument.name: named[argument.name] for argument in arguments}
    # A rule may need an input that is about to be overwritten. The wrappers of `torch.func` hide
    # which tensors share their memory.
    is_wrapped = torch._C._are_functorch_transforms_active()
    for name, value in named.items():
        if isinstance(value, Tensor) and name not in targets:
            shares = (_is_alias_of(value, target) for target in targets.values())
            named[name] = value.clone() if is_wrapped or any(shares) else value
    with torch._C._DisableAutocast():  # which leaves a call with a given output alone
        outputs = _outputs_for(operator, named, targets)

    for argument in arguments:
        target, output = targets[argument.name], outputs.get(argument.name)
        if output is not None and argument.use == "column" and target.dim() > output.dim():
            output = output[..., None]
        is_integer = argument.holds == "integers" and target.dtype in (torch.int32, torch.int64)
        if (
            output is None
            or output.shape != target.shape
            or not (is_integer or output.dtype == target.dtype)
        ):
            raise _misfit(operator, argument.name)
        if argument.is_partial:
            tokens, offsets = torch.arange(len(target), device=target.device), named["q_offsets"]
            is_covered = (tokens >= offsets[0]) & (tokens < offsets[-1])
            output = output.where(is_covered.view(-1, *[1] * (target.dim() - 1)), target)
        outputs[argument.name] = output
    for name, target in targets.items():
        target.copy_(outputs[name])


def write_by_copying(operator: Operator, named: Named) -> None:
    """Stand in for an operator that writes tensors, with functional ones and `copy_`."""
    for name, value in named.items():
        if isinstance(value, Tensor):
            check_memory_if_real(name, value)
    if operator.name in ON_COPY:
        named[operator.operation.result].copy_(*_call(ON_COPY[operator.name], named))
    else:
        _write_into(operator, named)


def with_gradients(operator: Operator, named: Named) -> Any:
    """Call an operator, one of whose arguments requires grad."""
    if operator.also is None:
        write_by_copying(operator, named)
        return None
    outputs = _functional(operator, named)
    results = tuple(outputs[name] for name in operator.results)
    return results if len(results) > 1 else results[0]
