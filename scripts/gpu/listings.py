"""Reads the kernels out of what a GPU compiler leaves."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Kernel:
    name: str  # from the class of the team kernel on
    code: str
    private_bytes: int  # of each thread in memory: spilled registers, and arrays that got none


def _run(*command: str | Path, text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def _team_kernels(code: dict[str, str], private_bytes: dict[str, int]) -> list[Kernel]:
    """Both are by mangled name. Kokkos' own kernels are left out."""
    names = _run("c++filt", "--no-recurse-limit", text="\n".join(private_bytes)).splitlines()
    kernels = []
    for symbol, name in zip(private_bytes, names, strict=True):
        if name == symbol:
            raise RuntimeError(f"c++filt cannot read {symbol}")
        if own := re.search(
            r"(?:run_teams<|TeamFunctor<[\w:]+, )(.*?) ?>(?:\(long,|, Kokkos::TeamPolicy)", name
        ):
            short = re.sub(r"quern::|detail::|cuda::|hip::|hopper::", "", own[1])
            kernels.append(Kernel(short, code[symbol], private_bytes[symbol]))
        elif "quern::detail" in name and "ViewValueFunctor" not in name:
            raise RuntimeError(f"there is no team kernel in {name}")
    return kernels


def nvidia_kernels(object_file: Path) -> list[Kernel]:
    """From the files that nvcc_launcher leaves beside an object."""
    entries = Path(f"{object_file}.ptx").read_text().split(".entry ")[1:]
    report = Path(f"{object_file}.ptxas").read_text()
    frames = re.findall(r"entry function '(\w+)'.*?(\d+) bytes stack frame", report, re.DOTALL)
    return _team_kernels(
        {entry.partition("(")[0]: entry for entry in entries},
        {symbol: int(size) for symbol, size in frames},
    )


def amd_kernels(object_file: Path, arch: str, llvm: Path) -> list[Kernel]:
    """From the code object within an object. `llvm` is the folder of LLVM's programs."""
    with tempfile.TemporaryDirectory() as folder:
        bundle, device = Path(folder, "bundle"), Path(folder, "device")
        _run(llvm / "llvm-objcopy", f"--dump-section=.hip_fatbin={bundle}", object_file, device)
        _run(
            llvm / "clang-offload-bundler",
            "--unbundle",
            "--type=o",
            f"--targets=hipv4-amdgcn-amd-amdhsa--{arch}",
            f"--input={bundle}",
            f"--output={device}",
        )
        listing = _run(llvm / "llvm-objdump", "--disassemble", "--no-leading-addr", device)
        notes = _run(llvm / "llvm-readelf", "--notes", device)
    pieces = re.split(r"^<(\w+)>:$", listing, flags=re.MULTILINE)
    segments = re.findall(r"\.name: +(\w+)\s+\.private_segment_fixed_size: +(\d+)", notes)
    code = dict(zip(pieces[1::2], pieces[2::2], strict=True))
    # The compiler may reserve private memory and then not need it.
    private_access = re.compile(r"\b(?:scratch|buffer)_(?:load|store)")
    return _team_kernels(
        code,
        {name: int(size) if private_access.search(code[name]) else 0 for name, size in segments},
    )
