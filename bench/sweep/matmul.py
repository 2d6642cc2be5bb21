"""Calibrates the model of time by which Hopper's matmul chooses its tiles, layers and parts.

For each schedule it times four products that fill the device exactly, and prints the entry of
`warpgroup_shapes` that follows from them.
"""

import math
import sys
from dataclasses import dataclass

import torch

import quern
from bench.scoreboard.cases import unlisted_case
from bench.scoreboard.contest import run_case

_STEP_BYTES = 128


@dataclass(frozen=True)
class _Shape:
    schedule: str
    rows: int
    cols: int
    type: str = "bf16"


_SHAPES = [
    _Shape("warpgroups", 128, 256),
    _Shape("square_warpgroups", 192, 192),
    _Shape("medium_warpgroups", 128, 192),
    _Shape("small_warpgroups", 128, 128),
    _Shape("narrow_warpgroups", 128, 64),
    _Shape("short_warpgroups", 64, 128),
    _Shape("smallest_warpgroups", 64, 64),
    _Shape("float_warpgroups", 128, 128, "f32"),
    _Shape("small_float_warpgroups", 64, 64, "f32"),
]


def _microseconds(shape: _Shape, tiles: int, steps: int, layers: int = 1) -> float:
    """Of so many tiles, in a grid that is as square as it can be."""
    down = max(d for d in range(1, math.isqrt(tiles) + 1) if tiles % d == 0)
    depth = layers * steps * _STEP_BYTES // (4 if shape.type == "f32" else 2)
    extents = f"m{down * shape.rows} n{tiles // down * shape.cols} k{depth}"
    name = f"matmul {shape.type} {extents} schedule={shape.schedule}/{layers} peer=quern"
    outcome = run_case(unlisted_case(name), "cuda")
    if "quern" in outcome.excluded:
        sys.exit(f"{name}: {outcome.excluded['quern']}")
    return outcome.microseconds["quern"]


def _entry(shape: _Shape, processors: int) -> str:
    few, many, waves = 12, 48, 4
    shallow = _microseconds(shape, processors, few)
    step = (_microseconds(shape, processors, many) - shallow) / (many - few)
    tile = (_microseconds(shape, waves * processors, few) - shallow) / (waves - 1) - few * step
    layers = _microseconds(shape, processors // 2, few, layers=2) - shallow
    times = ", ".join(f"{max(time, 0):.3g}" for time in (shallow - few * step, step, tile, layers))
    return f"{shape.schedule}: .rows = {shape.rows}, .cols = {shape.cols}, .times = {{{times}}}"


def main() -> None:
    has_gpu = quern.spaces[0] == "Cuda" and torch.cuda.is_available()
    if not has_gpu or torch.cuda.get_device_capability() != (9, 0):
        sys.exit("the sweep of matmul needs a Hopper GPU, and a build for it")
    torch.cuda.set_stream(torch.cuda.Stream())  # the default one cannot be captured
    for shape in _SHAPES:
        print(_entry(shape, torch.cuda.get_device_properties().multi_processor_count), flush=True)


if __name__ == "__main__":
    main()
