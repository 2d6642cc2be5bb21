"""Writes a PET potential of random weights to an ONNX file."""

import argparse
from typing import ClassVar

import torch
from metatrain.pet.modules.backend import PETBackend
from metatrain.utils.architectures import get_default_hypers
from torch import Tensor, nn


class Pet(nn.Module):
    """metatrain's PET for hydrogen, carbon and oxygen, from padded neighbour arrays to energies."""

    SIZES: ClassVar = {"XS": (128, 2), "S": (256, 3)}
    CUTOFF = 3.35  # about 28 neighbours in diamond
    ARRAYS = (
        "element_indices_nodes",
        "element_indices_neighbors",
        "edge_vectors",
        "edge_distances",
        "padding_mask",
        "reverse_neighbor_index",
        "cutoff_factors",
    )

    def __init__(self, size: str) -> None:
        super().__init__()
        torch.manual_seed(0)
        width, layers = self.SIZES[size]
        self.hypers = get_default_hypers("pet")["model"] | {
            "cutoff": self.CUTOFF,
            "num_neighbors_adaptive": None,
            "d_pet": width,
            "d_head": width,
            "d_node": 4 * width,
            "d_feedforward": 2 * width,
            "num_attention_layers": 1,
            "num_gnn_layers": layers,
        }
        self.pet = PETBackend(self.hypers, [1, 6, 8])
        self.pet.add_output("energy", {"energy___0": [1]})
        for layer in self.modules():
            if isinstance(layer, nn.RMSNorm):  # by default, double would have another
                layer.eps = torch.finfo(torch.float32).eps

    def forward(self, *arrays: Tensor) -> Tensor:
        batch = dict(zip(self.ARRAYS, arrays, strict=True))
        features = self.pet.calculate_features(batch)
        cell, system = torch.zeros(1, 3, 3), torch.zeros_like(arrays[0])
        energies: Tensor = self.pet.predict(*features, batch, cell, system, ["energy"])[0][
            "energy"
        ][0]
        return energies

    def export(self, path: str, slots: int) -> None:
        """The number of atoms may change, but metatrain's code fixes that of the slots."""
        edges = torch.zeros(5, slots)
        species, vectors = torch.zeros(5).long(), torch.zeros(5, slots, 3)
        arrays = species, edges.long(), vectors, edges + 1, edges.bool(), edges.long(), edges + 1
        torch.onnx.export(
            self.eval(),
            arrays,
            path,
            opset_version=23,
            input_names=self.ARRAYS,
            output_names=["energy"],
            dynamic_shapes=(tuple({0: torch.export.Dim.DYNAMIC} for _ in arrays),),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--size", choices=Pet.SIZES, default="XS")
    parser.add_argument("--slots", type=int, default=40, help="the most neighbours of an atom")
    args = parser.parse_args()
    Pet(args.size).export(args.file, args.slots)
