"""The cases and their targets, and the notation that describes one."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

UNLISTED_SPEEDUP = 0.8
"""The target of a shape that targets.csv does not list."""

_NOTATION = {
    "axpby": r"(\d+)",
    "softmax": r"\d+(x\d+)* dim=-?\d+( LayoutLeft)?",
    "transpose": r"\d+(x\d+)+",
    "matmul": r"m\d+ n\d+ k\d+( LayoutLeft)?",
    "attention": r"b\d+ h\d+/\d+ q\d+ k\d+ d\d+( causal)?",
}


@dataclass(frozen=True)
class Case:
    """Such as `softmax f32 4096x4096 dim=-1 LayoutLeft`: operation, type, sizes, flag."""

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
        return [int(n) for n in re.findall(r"-?\d+", self.name.split(maxsplit=2)[2])]

    @property
    def layout_left(self) -> bool:
        return self.name.endswith("LayoutLeft")

    @property
    def causal(self) -> bool:
        return self.name.endswith("causal")

    @property
    def exists(self) -> bool:
        """Whether quern has the operation."""
        return self.operation in _NOTATION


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
