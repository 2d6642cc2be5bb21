"""Fails if a compiled GPU kernel lacks the instructions that it was written for, or spills."""

import argparse
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from listings import Kernel, amd_kernels, nvidia_kernels

MATRIX_KERNELS = [
    "TiledMatmul",
    "TiledAttention",
    "GroupAttention",
    "TiledGradients",
    "WholeGradients",
]
HOPPER_KERNELS = ["WarpgroupMatmul", "ThreeTermMatmul", "WarpgroupAttention", "WarpgroupGradients"]
# NVIDIA's matrix units take float only in the last four kinds of atom.
UNLESS_PLAIN_FLOAT = r"(?:(?!<Backend, float,)|.*\(AtomKind\)[2345])"
# The row kernels' first two fits, and the map's widest packs.
ALIGNED_STREAMS = [
    *(rf"{name}<.*\(Fit\)[01]," for name in ("RowsInRegisters", "RowSpans")),
    r"InRounds<RowsInRegisters<.*\(Fit\)[01],",
    r"StreamedRows<.*\(Fit\)[01], \(Direction\)[01], [248],",
    r"Elementwise<.*LineWalk<Backend, \w+, [248],",
    r"FoldedRows<.*, [248], LineTile",
    r"GatherRows<.*, [248], LineTile",
    "FoldedSpans",
    "FoldedStrips",
    "SegmentSums",
    "RotatePairs",
    "TiledTranspose",
    "VectorMatmul",
    "VectorAcrossMatmul",
]
# RDNA has half of CDNA's registers, which is too few in any tile for double's general attention,
# and for its second order.
RDNA_TUNED_KERNELS = (
    r"(?!\w+Attention<Backend, double,.*(?:, true>|AttentionForm\{true.*)$)"
    r"(?!TiledGradients<Backend, double,.*\}, 2,)"
)

# One tile of double's second order spills, as slices of its dimensions would be slower.
NVIDIA_TUNED_KERNELS = r"(?!TiledGradients<Backend, double, AttentionTile\{64, 16, 64,.*\}, 2,)"

NVIDIA_WIDE_LOAD = r"ld\.global\S*\.(?:v4\.[bfsu]32|v2\.[bfsu]64)|cp\.async\.cg.*\], 16"
AMD_WIDE_LOAD = r"(?:global|flat)_load_(?:dwordx4|b128)"
FLOAT_ATOMIC = (
    r"\b(?:atom|red)\.\S*\.b?f\d\d|\b(?:\w+_atomic|ds)_(?:pk_)?(?:add|min|max)\w*_b?f\d\d"
)


@dataclass(frozen=True)
class Rule:
    claim: str
    families: list[str]  # patterns for the start of the names that it is about
    holds: Callable[[Kernel], bool]


def has(instruction: str) -> Callable[[Kernel], bool]:
    return lambda kernel: re.search(instruction, kernel.code) is not None


def spills_nothing(kernel: Kernel) -> bool:
    """A program may call the C library's sine, which reduces a huge argument in private memory."""
    return kernel.private_bytes <= (48 if kernel.name.startswith("Interpreter") else 0)


def rules_for(arch: str) -> list[Rule]:
    is_nvidia = arch.startswith("sm_")
    wide_load = NVIDIA_WIDE_LOAD if is_nvidia else AMD_WIDE_LOAD
    on_amd = "" if arch.startswith("gfx9") else RDNA_TUNED_KERNELS
    tuned = NVIDIA_TUNED_KERNELS if is_nvidia else on_amd
    rules = [
        Rule("keep all their values in registers", [tuned], spills_nothing),
        Rule("load 16 bytes at a time", ALIGNED_STREAMS, has(wide_load)),
        Rule("have no floating-point atomic", [""], lambda kernel: not has(FLOAT_ATOMIC)(kernel)),
    ]
    if is_nvidia:
        families = [name + UNLESS_PLAIN_FLOAT for name in MATRIX_KERNELS]
        rules.append(Rule("use the matrix units", families, has(r"mma\.sync")))
        if arch == "sm_90a":
            rules.append(Rule("use wgmma", HOPPER_KERNELS, has(r"wgmma\.mma_async")))
    elif arch.startswith("gfx9"):
        rules.append(Rule("use the matrix units", MATRIX_KERNELS, has("v_mfma")))
    return rules


def report(arch: str, rule: Rule, kernels: list[Kernel]) -> bool:
    """A family with no kernel fails too, as its name has then changed."""
    members = {name: [k for k in kernels if re.match(name, k.name)] for name in rule.families}
    subjects = [kernel for family in members.values() for kernel in family]
    faults = [f"not {kernel.name}" for kernel in subjects if not rule.holds(kernel)]
    print(f"{arch}: {len(subjects) - len(faults)} of {len(subjects)} kernels {rule.claim}")
    faults += [f"there is no {name}" for name, family in members.items() if not family]
    for fault in faults:
        print(f"  {fault}")
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llvm", type=Path, help="the folder of LLVM's programs, for an AMD GPU")
    parser.add_argument("arch")
    parser.add_argument("objects", type=Path, nargs="+")
    args = parser.parse_args()

    kernels: list[Kernel] = []
    for path in args.objects:
        is_nvidia = args.arch.startswith("sm_")
        kernels += nvidia_kernels(path) if is_nvidia else amd_kernels(path, args.arch, args.llvm)
    verdicts = [report(args.arch, rule, kernels) for rule in rules_for(args.arch)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
