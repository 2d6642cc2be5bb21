"""The cases and their targets, and the notation that describes one."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

UNLISTED_SPEEDUP = 0.8
"""The target of a shape that targets.csv does not list."""

_SHAPE = r"\d+(x\d+)*"
_NOTATION = {
    "axpby": r"(\d+)",
    "softmax": rf"{_SHAPE} dim=-?\d+( mask={_SHAPE})?( dropout=0\.\d+)?( LayoutLeft)?",
    "log_softmax": rf"{_SHAPE} dim=-?\d+( mask={_SHAPE})?( LayoutLeft)?",
    "layer_norm": rf"{_SHAPE}( residual)?( LayoutLeft)?",
    "rms_norm": rf"{_SHAPE}( residual)?( LayoutLeft)?",
    "permute": rf"{_SHAPE} order=\d+(,\d+)*",
    "transpose": r"\d+(x\d+)+",
    "matmul": r"m\d+ n\d+ k\d+( LayoutLeft)?",
    "attention": r"b\d+ h\d+/\d+ q\d+ k\d+ d\d+( causal)?",
}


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

    @property
    def operation(self) -> str:
        return self.name.split()[0]

    @property
    def type(self) -> str:
        return self.name.split()[1]

    @property
    def numbers(self) -> list[int]:
        """Those outside the `name=value` options."""
        return _integers(" ".join(word for word in self.name.split()[2:] if "=" not in word))

    def option(self, name: str) -> str:
        """What follows `name=`, if anything."""
        found = re.search(rf" {name}=(\S+)", self.name)
        return found[1] if found else ""

    def integers(self, name: str) -> list[int]:
        return _integers(self.option(name))

    @property
    def layout_left(self) -> bool:
        return self.name.endswith("LayoutLeft")

    @property
    def causal(self) -> bool:
        return self.name.endswith("causal")

    @property
    def residual(self) -> bool:
        return "residual" in self.name.split()


def listed_cases(device: str) -> list[Case]:
    with Path(__file__).with_name("targets.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["device"] == device]
    return [
        Case(row["case"], row["group"], float(row["required_speedup"]), row["fastest_peer"])
        for row in rows
    ]


def unlisted_case(name: str) -> Case:
    for operation, sizes in _NOTATION.items():
        if re.fullmatch(f"{operation} (f64|f32|f16|bf16) {sizes}", name):
            return Case(name)
    raise ValueError(f"'{name}' is not written like the cases of targets.csv")
