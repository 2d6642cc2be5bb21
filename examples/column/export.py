"""Writes a column emulator of random weights to the ONNX file that is its argument."""

import sys

import torch
from torch import Tensor, nn


class Emulator(nn.Module):
    """From `[columns, 60 levels, 12 fields]` to 5 tendencies at each level."""

    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.neighbours = nn.Conv1d(12, 32, 3, padding=1)
        self.sweep = nn.LSTM(32, 24, batch_first=True, bidirectional=True)
        self.rates = nn.Linear(48, 5)

    def forward(self, state: Tensor) -> Tensor:
        features = self.neighbours(state.mT).mT.tanh()
        tendency: Tensor = self.rates(self.sweep(features)[0])
        return tendency


if __name__ == "__main__":
    torch.onnx.export(
        Emulator().eval(),
        (torch.zeros(2, 60, 12),),
        sys.argv[1],
        input_names=["state"],
        output_names=["tendency"],
        dynamic_shapes=[{0: "columns"}],
    )
