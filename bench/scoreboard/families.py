"""A run's speedups by kind of work, for the chart and the README's headline."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.scoreboard.cases import Case
from bench.scoreboard.results import Outcome, Run
from bench.scoreboard.table import range_text

_DECODE_QUERIES = 16
"""Attention with up to so many queries is bound by reading its cache."""

_SHARED_NAMES = {
    "log_softmax": "softmax",
    "layer_norm": "norms",
    "rms_norm": "norms",
    "permute": "transpose",
    **dict.fromkeys(["copy", "activate", "gate", "rope"], "elementwise"),
    **dict.fromkeys(["gather", "scatter_add"], "gather and scatter"),
    **dict.fromkeys(["sum", "mean", "max", "argmax", "cross_entropy"], "reductions"),
}


@dataclass(frozen=True)
class Family:
    name: str
    speedups: dict[str, float]
    """Of each case."""

    @property
    def slowest(self) -> str:
        return min(self.speedups, key=self.speedups.__getitem__)

    @property
    def span(self) -> str:
        return range_text(list(self.speedups.values()))


def _family_name(outcome: Outcome) -> str:
    if outcome.group == "call":
        return "a small call from Python"
    case = Case(outcome.case)
    if case.order:
        return "gradients"
    width = "16-bit" if case.type in ("f16", "bf16") else "float and double"
    if case.operation == "matmul":
        return f"{width} matmul"
    if case.operation.startswith("attention"):
        is_decode = case.operation != "attention_varlen" and case.numbers[3] <= _DECODE_QUERIES
        return "decode attention" if is_decode else f"{width} attention"
    return _SHARED_NAMES.get(case.operation, case.operation)


def families_of(run: Run) -> list[Family]:
    """Of the open cases: those with neither a forced schedule nor a chosen peer."""
    found: dict[str, dict[str, float]] = {}
    for outcome in run.outcomes:
        if outcome.speedup is not None and Case(outcome.case).is_open:
            found.setdefault(_family_name(outcome), {})[outcome.case] = outcome.speedup
    return [Family(name, speedups) for name, speedups in found.items()]


def headline_of(runs: Sequence[Run]) -> str:
    """A Markdown table of the ranges of speedups, with a column for each run."""
    columns = [{family.name: family.span for family in families_of(run)} for run in runs]
    names = dict.fromkeys(name for column in columns for name in column)
    rows = [
        ["Work", *(run.hardware for run in runs)],
        ["---"] * (1 + len(runs)),
        *([name, *(column.get(name, "") for column in columns)] for name in names),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
