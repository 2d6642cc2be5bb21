"""metatrain's PET potential on quern's attention, against its own unfused form."""

import ase.build
import ase.neighborlist
import pytest
import torch
from metatrain.pet.modules.backend import PETBackend
from metatrain.utils.architectures import get_default_hypers

import quern.torch

DEVICE = "cuda" if quern.spaces[0] in ("Cuda", "HIP") else "cpu"
CUTOFF = 3.35  # about 28 neighbours in diamond


def forces_and_gradients(pet, dtype):
    """The gradients are those of the weights, of a loss on the forces."""
    atoms = ase.build.bulk("C", "diamond", 3.57, cubic=True).repeat((2, 1, 1))
    atoms.rattle(0.1, seed=1)
    pairs = ase.neighborlist.neighbor_list("ijS", atoms, CUTOFF)
    centres, neighbours, shifts = (torch.tensor(each, device=DEVICE) for each in pairs)
    positions = torch.tensor(atoms.positions, dtype=dtype, device=DEVICE, requires_grad=True)
    cell = torch.tensor(atoms.cell[:], dtype=dtype, device=DEVICE)[None]
    species = torch.tensor(atoms.numbers, device=DEVICE)
    system = torch.zeros_like(species)

    batch = pet.preprocess(positions, centres, neighbours, species, cell, shifts, system, 1.0)
    outputs = pet.predict(*pet.calculate_features(batch), batch, cell, system, ["energy"])
    (forces,) = torch.autograd.grad(-outputs[0]["energy"][0].sum(), positions, create_graph=True)
    gradients = torch.autograd.grad(
        forces.square().sum(), list(pet.parameters()), materialize_grads=True
    )
    return forces.detach(), torch.cat([gradient.flatten() for gradient in gradients])


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-4)], ids=str
)
def test_training_on_forces(dtype, tolerance, monkeypatch):
    torch.manual_seed(0)
    pet = PETBackend(dict(get_default_hypers("pet")["model"], cutoff=CUTOFF), [1, 6, 8])
    pet.add_output("energy", {"energy___0": [1]})
    pet.to(DEVICE, dtype)
    unfused = forces_and_gradients(pet.train(), dtype)

    # Outside training it calls PyTorch's function, whose fused kernels have no second derivative.
    monkeypatch.setattr(
        torch.nn.functional,
        "scaled_dot_product_attention",
        quern.torch.scaled_dot_product_attention,
    )
    fused_twice, calls = quern._core.attention_double_backward, []
    monkeypatch.setattr(
        quern._core, "attention_double_backward", lambda *a: calls.append(a) or fused_twice(*a)
    )
    fused = forces_and_gradients(pet.eval(), dtype)

    assert calls
    for result, expected in zip(fused, unfused, strict=True):
        assert 0 < (result - expected).norm() < tolerance * expected.norm()
