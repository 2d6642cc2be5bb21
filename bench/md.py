"""Times a step of examples/md beside the wheel of pet-kokkos, in float on the host.

Both find neighbours, and give the energy, the forces and the virial of a rattled diamond, on the
same random weights. They take turns, and each figure is the median over the rounds.
"""

import argparse
import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import ase.build
import ase.io
import numpy as np
import pet_kokkos
from safetensors.torch import save_file

from examples.md.pet import Pet

SLOTS = 32  # the most neighbours are 30 or 31
SETUP = "units metal\nread_data atoms\nmass * 1\npair_style zero 1\npair_coeff * *\n"
DUMP = "write_dump all custom forces fx fy fz modify sort id format float %.9g"


def load_into_peer(pet: Pet, folder: Path) -> pet_kokkos.Calculator:
    """It reads metatrain's names for the weights and the hyperparameters."""
    hypers = pet.hypers | {
        "head_dim": pet.hypers["d_pet"] // pet.hypers["num_heads"],
        "num_readout_layers": 1,
        "long_range_enabled": False,
    }
    description = {
        "format_version": 1,
        "architecture": "pet",
        "hypers": hypers,
        "length_unit": "angstrom",
        "energy_unit": "eV",
        "energy_scale": 1.0,
        "n_species": 3,
        "atomic_types": [1, 6, 8],
        "species_to_index": pet.pet.species_to_species_index.tolist(),
        "composition_energies": [0.0] * 3,
    }
    (folder / "peer.json").write_text(json.dumps(description))
    weights = {n: w.contiguous() for n, w in pet.pet.state_dict().items() if w.is_floating_point()}
    save_file(weights, folder / "peer.safetensors")
    return pet_kokkos.Calculator(str(folder / "peer"), cache_neighbors=True)


def row_for(program: Path, size: str, cells: int, rounds: int, folder: Path) -> str:
    pet = Pet(size)
    pet.export(str(folder / "pet.onnx"), SLOTS)
    peer = load_into_peer(pet, folder)
    atoms = ase.build.bulk("C", "diamond", 3.57, cubic=True).repeat(cells)
    atoms.rattle(0.08, seed=1)
    ase.io.write(folder / "atoms", atoms, "lammps-data", specorder=["H", "C", "O"])
    (folder / "setup.in").write_text(SETUP)
    steps = max(2, 1000 // len(atoms))

    def ours() -> float:
        command = [str(program), "--float", "pet.onnx", str(Pet.CUTOFF), "setup.in"]
        command += [f"run {steps}", DUMP]
        log = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
        return float(re.findall(r"Loop time of (\S+)", log)[0]) / steps

    def theirs() -> float:
        start = time.perf_counter()
        for _ in range(steps):
            peer.compute(atoms.numbers, atoms.positions, atoms.cell[:])
        return (time.perf_counter() - start) / steps

    expected = peer.compute(atoms.numbers, atoms.positions, atoms.cell[:])["forces"]
    times = [(ours(), theirs()) for _ in range(rounds)]
    forces = np.loadtxt(folder / "forces", skiprows=9)
    assert np.abs(forces - expected).max() < 1e-4 * np.abs(expected).max()
    own, other = (1e3 * statistics.median(each) for each in zip(*times, strict=True))
    return f"| PET {size}, {len(atoms):,} atoms | {own:,.1f} | {other:,.1f} | {other / own:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="examples/md, built for the host")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases = ("XS", 2), ("XS", 6), ("S", 3)
        rows = [row_for(args.program.resolve(), *case, args.rounds, Path(folder)) for case in cases]
    print("| A step of | quern, ms | pet-kokkos, ms | Speed-up |\n|---|--:|--:|--:|")
    print(*rows, sep="\n")


if __name__ == "__main__":
    main()
