"""Judges an architecture of Transformers by how its source uses the attention interface.

Transformers lets any model load with any registered attention, and its flags speak only of its own
implementations. It reads a model's source itself to learn whether the interface is used at all.
"""

import ast
import inspect
import sys
from dataclasses import dataclass
from functools import cache

from transformers import PreTrainedModel

_HONOURED = {
    *("query", "key", "value", "attention_mask", "dropout", "scaling", "is_causal"),
    *("softcap", "position_bias", "s_aux", "sinks", "output_attentions"),
}
_IN_THE_MASK = {
    *("sliding_window", "indices", "position_ids"),
    *("cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k"),
}
"""Hints for kernels that take no mask. Eager attention ignores them too."""

_UNDERSTOOD = _HONOURED | _IN_THE_MASK | {"deterministic"}


@dataclass
class Survey:
    """What a modelling file does about attention."""

    has_attention: bool
    uses_interface: bool
    keywords: set[str]
    """Of its calls through the interface."""
    singled_out: list[set[str]]
    """For each comparison of the implementation's name, what that is compared with."""
    looks_up_classes: bool
    """Whether it has a table of its own with a class for each implementation."""
    reworks_masks: bool
    """Whether a layer gives the interface another mask than the one that it was given."""


def _name_of(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _mentions_implementation(node: ast.AST) -> bool:
    return any(_name_of(part) == "_attn_implementation" for part in ast.walk(node))


def _strings_in(node: ast.AST) -> set[str]:
    constants = [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]
    return {value for value in constants if isinstance(value, str)}


def _interface_calls(node: ast.AST) -> list[ast.Call]:
    calls = [part for part in ast.walk(node) if isinstance(part, ast.Call)]
    return [call for call in calls if _name_of(call.func) == "attention_interface"]


def _reworks_mask(function: ast.FunctionDef) -> bool:
    as_given = (ast.Name, ast.Constant)
    computed = {
        target.id
        for node in ast.walk(function)
        if isinstance(node, ast.Assign) and not isinstance(node.value, as_given)
        for targets in node.targets
        for target in ast.walk(targets)
        if isinstance(target, ast.Name)
    }
    for call in _interface_calls(function):
        keywords = [word.value for word in call.keywords if word.arg == "attention_mask"]
        for mask in call.args[4:5] + keywords:
            if not isinstance(mask, as_given) or _name_of(mask) in computed:
                return True
    return False


@cache
def _survey(module: str) -> Survey | None:
    """None if there is no source, as in a notebook."""
    try:
        tree = ast.parse(inspect.getsource(sys.modules[module]))
    except (KeyError, OSError, TypeError):
        return None
    nodes = list(ast.walk(tree))
    layers = [
        node.name
        for node in nodes
        if isinstance(node, ast.ClassDef) and "Module" in map(_name_of, node.bases)
    ]
    comparisons = [node for node in nodes if isinstance(node, ast.Compare)]
    tables = [
        _name_of(node.value)
        for node in nodes
        if isinstance(node, ast.Subscript) and _mentions_implementation(node.slice)
    ]
    return Survey(
        has_attention=any("Attention" in layer for layer in layers),
        uses_interface="ALL_ATTENTION_FUNCTIONS" in map(_name_of, nodes),
        keywords={k.arg for call in _interface_calls(tree) for k in call.keywords if k.arg},
        singled_out=[_strings_in(node) for node in comparisons if _mentions_implementation(node)],
        looks_up_classes=any(not table.endswith("ATTENTION_FUNCTIONS") for table in tables),
        reworks_masks=any(_reworks_mask(n) for n in nodes if isinstance(n, ast.FunctionDef)),
    )


def _surveys(architecture: type) -> list[Survey]:
    """Of its own file, and of those of the models that it derives from."""
    models = [base for base in architecture.__mro__ if PreTrainedModel in base.__mro__[1:]]
    return [survey for model in models if (survey := _survey(model.__module__))]


def objection_to(architecture: type) -> str | None:
    """Why quern cannot stand in for this architecture's eager attention, if it cannot."""
    surveys = _surveys(architecture)
    if any(s.has_attention for s in surveys) and not any(s.uses_interface for s in surveys):
        return "computes attention itself, not through the attention interface"
    for survey in surveys:
        if survey.looks_up_classes:
            return "has a class of its own for each attention implementation"
        if any({"eager", "sdpa"} <= names for names in survey.singled_out):
            return 'builds its mask only for "eager" and "sdpa"'
        if unknown := survey.keywords - _UNDERSTOOD:
            return f"gives its attention {', '.join(sorted(unknown))}, which quern does not take"
    return None


def needs_no_causal_mask(architecture: type[PreTrainedModel]) -> bool:
    """Whether its layers know if they are causal, and it copes with a mask that is left out.

    A model promises that by supporting SDPA or FlashAttention. That is not relied on if it looks
    for the name "sdpa", or builds one mask from another.
    """
    promises = architecture._supports_sdpa or architecture._supports_flash_attn
    return promises and not any(
        survey.reworks_masks or any("sdpa" in names for names in survey.singled_out)
        for survey in _surveys(architecture)
    )
