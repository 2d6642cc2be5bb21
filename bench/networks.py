"""Networks with random weights, as their users would export them, and inputs for each."""

import itertools
import warnings
from dataclasses import dataclass
from pathlib import Path

import ase.build
import ase.neighborlist
import torch
from torch import Tensor, nn

from examples.md.pet import Pet

Tensors = dict[str, Tensor]


@dataclass
class Network:
    module: nn.Module
    """It takes the inputs in their order, and gives one output."""
    inputs: Tensors
    wrt: list[str]

    def export(self, path: Path, opset: int = 23) -> Path:
        """The output is "y", and the first extent of every input may change."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            inputs = tuple(self.inputs.values())
            torch.onnx.export(
                _Positional(self.module).eval(),
                inputs,
                path,
                opset_version=opset,
                input_names=list(self.inputs),
                output_names=["y"],
                dynamic_shapes=(tuple({0: torch.export.Dim.DYNAMIC} for _ in inputs),),
                verbose=False,
            )
        return path

    def with_gradients(self, inputs: Tensors, upstream: Tensor) -> Tensors:
        """By PyTorch, under the names that `quern.Model.gradient` gives."""
        inputs = {n: x.detach().requires_grad_(n in self.wrt) for n, x in inputs.items()}
        y = self.module(*inputs.values())
        gradients = torch.autograd.grad(y, [inputs[name] for name in self.wrt], upstream)
        return {"y": y.detach()} | {
            f"grad_{n}": g for n, g in zip(self.wrt, gradients, strict=True)
        }


class _Positional(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *inputs: Tensor) -> Tensor:
        y: Tensor = self.module(*inputs)
        return y


def diamond(module: Pet, cells: int) -> Tensors:
    """The arrays of a rattled cube, with 8 atoms in each of its `cells` cubed."""
    atoms = ase.build.bulk("C", "diamond", 3.57, cubic=True).repeat(cells)
    atoms.rattle(0.1, seed=1)
    pairs = ase.neighborlist.neighbor_list("ijS", atoms, module.CUTOFF)
    centres, neighbours, shifts = map(torch.tensor, pairs)
    positions, cell = (torch.tensor(x).float() for x in (atoms.positions, atoms.cell[:]))
    species = torch.tensor(atoms.numbers)
    batch = module.pet.preprocess(
        positions,
        centres,
        neighbours,
        species,
        cell[None],
        shifts,
        torch.zeros_like(species),
        1.0,
    )
    return {name: batch[name] for name in module.ARRAYS}


class Column(nn.Module):
    """An emulator of a column of air: from `[columns, 12, 60 levels]` to 5 tendencies a level."""

    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Sequential(
            nn.Conv1d(12, 32, 3, padding=1),
            nn.GroupNorm(4, 32),
            nn.LeakyReLU(),
            nn.Conv1d(32, 32, 3, stride=2, padding=2, dilation=2, groups=4),
        )
        self.memory = nn.LSTM(32, 24, batch_first=True, bidirectional=True)
        self.decode = nn.Sequential(
            nn.Upsample(scale_factor=2), nn.Conv1d(48, 5, 5, padding=2, padding_mode="reflect")
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.decode(self.memory(self.encode(x).transpose(1, 2))[0].transpose(1, 2))
        return y


def pet(size: str, cells: int) -> Network:
    module = Pet(size).eval().requires_grad_(False)
    return Network(
        module, diamond(module, cells), ["edge_vectors", "edge_distances", "cutoff_factors"]
    )


def mlp(rows: int) -> Network:
    """Its input is column-major, as a LayoutLeft View is."""
    torch.manual_seed(0)
    widths = [124, 768, 640, 512, 640, 128]
    layers: list[nn.Module] = []
    for depth, width in itertools.pairwise(widths):
        layers += [nn.Linear(depth, width), nn.LeakyReLU()]
    module = nn.Sequential(*layers[:-1]).eval().requires_grad_(False)
    return Network(module, {"x": torch.randn(widths[0], rows).T}, ["x"])


def column(columns: int) -> Network:
    torch.manual_seed(0)
    return Network(
        Column().eval().requires_grad_(False), {"x": torch.randn(columns, 12, 60)}, ["x"]
    )
