"""The cases and their targets, and the notation that describes one."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

UNLISTED_SPEEDUP = 0.9
"""The target of a shape that targets.csv does not list."""

UNLISTED_GRADIENT_SPEEDUP = 0.8

_SHAPE = r"\d+(x\d+)*"
_MASK, _DROPOUT, _WINDOW = f"mask={_SHAPE}", r"dropout=0\.\d+", r"window=\d+(,\d+)?"
_TYPE = "(f64|f32|f16|bf16)"
_ACTIVATION = "(relu|gelu|gelu_tanh|silu|sigmoid|tanh|softplus|elu|leaky_relu)"
_INDEXED = r"\d+x\d+ indices=\d+"

# What follows the type, and then the options, which come in any order.
_NOTATION = {
    "axpby": [_SHAPE, f"x={_SHAPE}", "LayoutLeft"],
    "softmax": [rf"{_SHAPE} dim=-?\d+", _MASK, _DROPOUT, "LayoutLeft"],
    "log_softmax": [rf"{_SHAPE} dim=-?\d+", _MASK, "LayoutLeft"],
    "layer_norm": [_SHAPE, "residual", "LayoutLeft"],
    "rms_norm": [_SHAPE, "residual", "LayoutLeft"],
    "permute": [rf"{_SHAPE} order=\d+(,\d+)*"],
    "transpose": [r"\d+(x\d+)+"],
    "copy": [_SHAPE, f"to={_TYPE}", "LayoutLeft|major=[rc]{2}"],
    "activate": [f"{_SHAPE} {_ACTIVATION}", "LayoutLeft"],
    "gate": [f"{_SHAPE} {_ACTIVATION}", "halves", "LayoutLeft"],
    "rope": [r"b\d+ t\d+ h\d+ d\d+", "interleaved", "heads=outer", "LayoutLeft"],
    "gather": [_INDEXED, "LayoutLeft"],
    "scatter_add": [_INDEXED, r"equal=0\.\d+", "LayoutLeft"],
    **{name: [rf"{_SHAPE} dim=-?\d+", "LayoutLeft"] for name in ("sum", "mean", "max", "argmax")},
    "cross_entropy": [r"\d+x\d+", "LayoutLeft"],
    "matmul": [
        r"(b\d+ )?m\d+ n\d+ k\d+",
        "bias",
        "relu|gelu|gelu_tanh|silu",
        "tf32",
        "LayoutLeft|major=[rc]{3}",
    ],
    "attention": [
        r"b\d+ h\d+/\d+ q\d+ k\d+ d\d+(/\d+)?",
        "causal",
        _WINDOW,
        _MASK,
        f"bias={_SHAPE}",
        _DROPOUT,
        "tf32",
        "LayoutLeft|order=blhd",
    ],
    "attention_varlen": [
        r"b\d+ h\d+/\d+ d\d+ lengths=\d+\.\.\d+",
        "causal",
        _WINDOW,
        "bias",
        "tf32",
    ],
    "attention_cached": [r"b\d+ h\d+/\d+ q\d+ k\d+ d\d+", r"page=[1-9]\d*", r"long=\d+x\d+"],
}
_NOTATION |= {
    "grad2? (softmax|log_softmax|layer_norm|rms_norm|cross_entropy)": [r"\d+x\d+", "LayoutLeft"],
    "grad2? attention": [r"b\d+ h\d+/\d+ q\d+ k\d+ d\d+", f"causal|bias={_SHAPE}", "LayoutLeft"],
}
_ORDERS = {"grad": 1, "grad2": 2}
_OPTIONS_OF_ALL = [r"schedule=\S+", r"peer=\w+"]

NOTATION_HELP = """\
cases for --case, with options in any order:
  axpby f32 100x3 [x=100x1] [LayoutLeft]    x: the extents that are broadcast
  softmax f32 100x77 dim=-1 [mask=1x77] [dropout=0.1] [LayoutLeft]
  copy f32 100x77 [to=bf16] [LayoutLeft|major=rc]    r or c for the source and the result
  activate f32 100x77 silu [LayoutLeft]
  gate f32 100x77 silu [halves] [LayoutLeft]    halves: x and g are those of a tensor of 100x154
  rope f32 b2 t100 h8 d64 [interleaved] [heads=outer] [LayoutLeft]
      x is [batch, tokens, heads, dim], or with heads=outer [batch, heads, tokens, dim]
  gather f32 1000x128 indices=500 [LayoutLeft]    from a table of that shape, at random
  scatter_add f32 1000x128 indices=500 [equal=0.9] [LayoutLeft]    equal: this share names one row
  sum|mean|max|argmax f32 100x77 dim=-1 [LayoutLeft]
  cross_entropy f32 100x77 [LayoutLeft]
  matmul bf16 [b64] m100 n77 k512 [bias] [relu|gelu|gelu_tanh|silu] [tf32]
      [LayoutLeft|major=rcr]    r or c for each of A, B and C: row- or column-major
  attention bf16 b4 h32/8 q999 k999 d128[/64] [causal] [window=LEFT[,RIGHT]] [mask=4x1x1x999]
      [bias=32x999x999] [dropout=0.1] [tf32] [LayoutLeft|order=blhd]    /64: the values' dimension
  attention_varlen bf16 b64 h16/16 d64 lengths=16..512 [causal] [window=LEFT[,RIGHT]] [tf32]
      [bias]    one for each key
  attention_cached bf16 b64 h32/8 q1 k2048 d128 [page=16] [long=3x32768]
      page: the cache is in shuffled pages of this size. long: so many sequences have nearly this
      length, and the others share the rest, for a mean of k. The peers are quern itself:
      `contiguous` without the pages, and `even` with k keys in every sequence.
  grad|grad2 softmax|log_softmax|layer_norm|rms_norm|cross_entropy f32 100x77 [LayoutLeft]
  grad|grad2 attention f32 b4 h8/8 q48 k48 d32 [causal|bias=4x1x1x48] [LayoutLeft]
      grad: the call and all its gradients. grad2: also the gradients of a product with those.
  and the others as in targets.csv. Any case takes:
  schedule=NAME                 force this schedule of quern's
  peer=NAME                     time this peer alone; for attention, `contiguous` is quern itself
"""


def _integers(text: str) -> list[int]:
    return [int(n) for n in re.findall(r"-?\d+", text)]


@dataclass(frozen=True)
class Case:
    """Such as `softmax f32 4096x4096 dim=-1 LayoutLeft`: operation, type, sizes, options."""

    name: str
    group: str = "unlisted"
    required_speedup: float = UNLISTED_SPEEDUP
    expected_peer: str | None = None
    """The fastest when the target was set."""

    required_copy_share: float | None = None
    """Of a copy's bandwidth, where the target asks for that beside the speedup."""

    @property
    def order(self) -> int:
        """Of its derivatives."""
        return _ORDERS.get(self.name.split()[0], 0)

    @property
    def _words(self) -> list[str]:
        return self.name.split()[bool(self.order) :]

    @property
    def operation(self) -> str:
        return self._words[0]

    @property
    def type(self) -> str:
        return self._words[1]

    @property
    def numbers(self) -> list[int]:
        """The sizes, outside the options."""
        words = self._words[2:]
        return _integers(" ".join(word for word in words if re.match(r"[a-z]?\d", word)))

    def option(self, name: str) -> str:
        """What follows `name=`, if anything."""
        found = re.search(rf" {name}=(\S+)", self.name)
        return found[1] if found else ""

    def integers(self, name: str) -> list[int]:
        return _integers(self.option(name))

    def has(self, word: str) -> bool:
        return word in self.name.split()

    @property
    def layout_left(self) -> bool:
        return self.has("LayoutLeft")

    @property
    def residual(self) -> bool:
        return self.has("residual")

    @property
    def dropout(self) -> float:
        return float(self.option("dropout") or 0)

    @property
    def precision(self) -> str:
        return "tf32" if self.has("tf32") else "full"

    @property
    def is_open(self) -> bool:
        """Whether quern does its best against every peer."""
        return not (self.option("schedule") or self.option("peer"))


def listed_cases(device: str) -> list[Case]:
    with Path(__file__).with_name("targets.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["device"] == device]
    return [
        Case(
            row["case"],
            row["group"],
            float(row["required_speedup"]),
            row["fastest_peer"] or None,
            float(row["required_copy_share"]) if row["required_copy_share"] else None,
        )
        for row in rows
    ]


def unlisted_case(name: str) -> Case:
    for operation, (sizes, *options) in _NOTATION.items():
        if start := re.match(f"{operation} {_TYPE} {sizes}( |$)", name):
            words = name[start.end() :].split()
            uses = [
                sum(re.fullmatch(option, word) is not None for word in words)
                for option in options + _OPTIONS_OF_ALL
            ]
            if sum(uses) == len(words) and max(uses) <= 1:
                return (
                    Case(name, required_speedup=UNLISTED_GRADIENT_SPEEDUP)
                    if Case(name).order
                    else Case(name)
                )
    raise ValueError(f"'{name}' is not written like a case; --help has the notation")
