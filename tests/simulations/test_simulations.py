"""Builds each project in a folder of its own against an installed quern, and runs it."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import ase.build
import ase.io
import ase.neighborlist
import numpy as np
import onnx
import pytest
import torch

from examples.md.pet import Pet

ROOT = Path(__file__).parents[2]

MODELS = {
    "scaled": """(float[N,3] x) => (float[N,3] y) <float[3] w = {1, 2, 3}> {
        s = Mul(x, x) y = Mul(s, w) }""",
    "picked": """(float[?,?,?,?,K] x, int64[2] i, float factor, bool[K] flag)
        => (float[?,?,?,?,K] y) <float zero = {0}> {
        g = Gather(x, i) s = Mul(g, factor) y = Where(flag, s, zero) }""",
}


def call(*command, cwd, status=0):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=1200)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def build(folder):
    options = f"-DCMAKE_PREFIX_PATH={os.environ['QUERN_PREFIX']}", "-DCMAKE_BUILD_TYPE=Release"
    call("cmake", "-B", "build", f"-DKokkos_DIR={os.environ['QUERN_KOKKOS']}", *options, cwd=folder)
    call("cmake", "--build", "build", cwd=folder)
    return folder


def copy_of(project, folder):
    return Path(shutil.copytree(ROOT / project, folder / "project"))


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = copy_of("tests/simulations", tmp_path_factory.mktemp("programs"))
    for name, graph in MODELS.items():
        model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 20]> g ' + graph)
        onnx.save(model, folder / f"{name}.onnx")
    return build(folder)


@pytest.mark.parametrize("name", ["from_c", "from_fortran", "beside_kokkos"])
def test_a_program(name, programs):
    call(f"build/{name}", cwd=programs)


def test_fortran_stops_with_the_message_unless_it_takes_a_status(programs):
    assert "none.onnx" in call("build/from_fortran", "fail", cwd=programs, status=1).stderr


def samples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(samples("guide.md", "python")[0], names)
    program, *arguments = samples("guide.md", "sh")[0].split()
    prefix = Path(os.environ["QUERN_PREFIX"].split(";")[0])
    assert (
        "silu'"
        in call(prefix / Path(program).relative_to("~/quern"), *arguments, cwd=tmp_path).stdout
    )
    for name, language in ("main.cpp", "cpp"), ("CMakeLists.txt", "cmake"):
        (tmp_path / name).write_text(samples("guide.md", language)[0])
    result = float(call("build/simulation", cwd=build(tmp_path)).stdout)

    r = torch.zeros(3, requires_grad=True)
    for _ in range(10):
        r = r - 0.1 * torch.autograd.grad(names["network"](r), r)[0]
    assert result == pytest.approx(r[0].item(), rel=1e-4, abs=1e-6)


def test_the_samples_for_fortran_and_c(tmp_path):
    call(sys.executable, "-c", samples("guide.md", "python")[0], cwd=tmp_path)
    for name, language in ("app.f90", "fortran"), ("app.c", "c"), ("CMakeLists.txt", "cmake"):
        (tmp_path / name).write_text(samples("fortran.md", language)[0])
    with (tmp_path / "CMakeLists.txt").open("a") as project:
        project.write("enable_language(C)\nadd_executable(in_c app.c)\n")
        project.write("target_link_libraries(in_c PRIVATE quern::c)\n")
    build(tmp_path)
    in_fortran, in_c = (float(call(f"build/{n}", cwd=tmp_path).stdout) for n in ("app", "in_c"))
    assert in_c == pytest.approx(in_fortran, rel=1e-5)
    assert in_c != 0


def test_the_column_model_agrees_with_pytorch(tmp_path):
    folder = build(copy_of("examples/column", tmp_path))
    call(sys.executable, "export.py", "emulator.onnx", cwd=folder)
    call("build/column", "emulator.onnx", "results", cwd=folder)
    arrays = np.split(np.fromfile(folder / "results"), [37 * 60 * 12, 37 * 60 * 17])
    state, tendency, sensitivity = (torch.tensor(a.reshape(37, 60, -1, order="F")) for a in arrays)

    expected = runpy.run_path(folder / "export.py")["Emulator"]().double()(state.requires_grad_())
    expected[..., 0].mean().backward()
    torch.testing.assert_close(tendency, expected, rtol=0, atol=1e-13)
    torch.testing.assert_close(sensitivity, state.grad, rtol=0, atol=1e-12 * state.grad.abs().max())


@pytest.fixture(scope="module")
def md(tmp_path_factory):
    """Runs the example on a model of 40 slots."""
    folder = build(copy_of("examples/md", tmp_path_factory.mktemp("md")))
    call(sys.executable, "pet.py", "pet.onnx", cwd=folder)

    def run(*arguments, options=(), cutoff=Pet.CUTOFF, status=0):
        return call(
            "build/md", *options, "pet.onnx", str(cutoff), *arguments, cwd=folder, status=status
        )

    with pytest.MonkeyPatch.context() as patch:
        # One rank of Open MPI, with no daemon and no network.
        patch.setenv("OMPI_MCA_ess_singleton_isolated", "1")
        patch.setenv("OMPI_MCA_btl", "self")
        patch.setenv("OMPI_MCA_pml", "ob1")
        run.folder = folder
        yield run


def thermo(output):
    rows = output.split("Step")[1].split("Loop time")[0].splitlines()[1:]
    return np.loadtxt(rows, ndmin=2)


def by_metatrain(atoms):
    """The energy, the forces, and the virial in LAMMPS' order."""
    pet = Pet("XS").double().eval()
    pairs = map(torch.tensor, ase.neighborlist.neighbor_list("ijS", atoms, Pet.CUTOFF))
    centres, neighbours, shifts = pairs
    positions = torch.tensor(atoms.positions, requires_grad=True)
    strain = torch.eye(3, dtype=torch.float64, requires_grad=True)
    cell, species = (torch.tensor(atoms.cell[:]) @ strain)[None], torch.tensor(atoms.numbers)
    system = torch.zeros_like(species)
    batch = pet.pet.preprocess(
        positions @ strain, centres, neighbours, species, cell, shifts, system, 1.0
    )
    energy = pet(*(batch[name] for name in Pet.ARRAYS)).sum()
    forces, virial = torch.autograd.grad(-energy, [positions, strain])
    return (
        energy.item(),
        forces.numpy(),
        ((virial + virial.T) / 2)[[0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]],
    )


@pytest.mark.parametrize("repeats", [(1, 1, 1), (3, 1, 2)], ids=["its own images", "several bins"])
def test_forces_and_the_virial_agree_with_metatrain(repeats, md):
    atoms = ase.build.bulk("C", "diamond", 3.57, cubic=True).repeat(repeats)
    shear = [[1.0, 0, 0], [0.08, 0.9, 0], [-0.05, 0.11, 1.1]]
    atoms.set_cell(atoms.cell[:] @ shear, scale_atoms=True)
    atoms.rattle(0.15, seed=3)
    atoms.numbers[::3], atoms.numbers[1::5] = 1, 8
    ase.io.write(md.folder / "atoms", atoms, "lammps-data", specorder=["H", "C", "O"])
    (md.folder / "point.in").write_text(
        "units metal\nread_data atoms\nmass * 1\npair_style zero 1\npair_coeff * *\n"
        "thermo_style custom step pe vol pxx pyy pzz pxy pxz pyz\n"
        "thermo_modify format float %.17g\n"
    )
    dump = "write_dump all custom forces fx fy fz modify sort id format float %.17g"
    ((_, energy, volume, *pressure),) = thermo(md("point.in", "run 0", dump).stdout)
    bars = 1.6021765e6  # in LAMMPS' electronvolt per cubic angstrom
    results = (
        energy,
        np.loadtxt(md.folder / "forces", skiprows=9),
        np.array(pressure) * volume / bars,
    )
    for result, expected in zip(results, by_metatrain(atoms), strict=True):
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-9)
        assert np.abs(result).max() > 1e-2


@pytest.mark.parametrize("options", [[], ["--float"]], ids=["double", "float"])
def test_lammps_conserves_energy(options, md):
    steps, _, potential, total, _ = thermo(md("diamond.in", "run 200", options=options).stdout).T
    assert steps[-1] == 200
    assert np.ptp(total) < 1e-3 * np.ptp(potential)


def test_too_many_neighbours(md):
    message = md("diamond.in", "run 0", cutoff=4.2, status=1).stderr
    assert "an atom has 46 neighbours, but the model has 40 slots" in message
