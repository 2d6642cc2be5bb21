"""Fails if a file of the library includes one that its layer must not know."""

import re
import sys
from pathlib import Path

BASE = ["core/include/", "core/base/"]
BELOW_PATTERNS = [*BASE, "core/math/", "core/tile/", "core/runtime/"]
PRIMITIVES = [*BASE, "backends/portable/"]
GPU_PRIMITIVES = [*PRIMITIVES, "backends/gpu_"]
# A tier has kernels and schedules of its own for the same problems and formulas.
PROBLEMS = r"core/(?:ops|patterns)/(?!.*(?:kernel|schedules|launch))"

# The first pattern that matches the start of a path is its layer. A file may include those of its
# own layer, and of the ones listed.
LAYERS = {
    "core/include/": [],
    "core/base/": BASE,
    "core/math/": BASE,
    "core/tile/": [*BASE, "core/math/"],
    "core/runtime/": BASE,
    "core/patterns/": BELOW_PATTERNS,
    "core/ops/": [*BELOW_PATTERNS, "core/patterns/"],
    "core/model/": [*BELOW_PATTERNS, "core/patterns/"],
    r"backends/(?:openmp/)?(?:instantiate|queue|select)\.hpp": ["core/", "backends/(?!serial)"],
    "backends/serial/": [*BASE, "core/runtime/", "core/ops/attention/offsets"],
    "backends/portable/": BASE,
    "backends/gpu_": PRIMITIVES,
    "backends/cuda/hopper/": [*GPU_PRIMITIVES, "backends/cuda/", *BELOW_PATTERNS, PROBLEMS],
    "backends/cuda/(?!hopper)": GPU_PRIMITIVES,
    "backends/hip/": GPU_PRIMITIVES,
    "backends/openmp/simd/": [*PRIMITIVES, "backends/openmp/work", *BELOW_PATTERNS, PROBLEMS],
    "backends/openmp/(?!simd|instantiate)": PRIMITIVES,
}


def faults_of(path: str) -> list[str]:
    layer = next((layer for layer in LAYERS if re.match(layer, path)), None)
    if layer is None:
        return [f"{path} is in no layer"]
    allowed = "|".join([layer, *LAYERS[layer]])
    included = re.findall(r'^\s*#\s*include "(.*)"', Path(path).read_text(), re.MULTILINE)
    return [
        f"{path} must not include {other}" for other in included if not re.match(allowed, other)
    ]


def main() -> int:
    faults = [fault for path in sys.argv[1:] for fault in faults_of(path)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
