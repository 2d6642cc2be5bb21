"""Whole networks as their exporters write them, beside ONNX Runtime and PyTorch."""

import networks
import numpy as np
import onnxruntime
import pytest
import torch
from huggingface_hub import hf_hub_download
from running import DEVICE, assert_close, check_derivatives, load, run, steps_of
from torch import nn


def arrays(tensors):
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def in_double(tensors):
    return {name: x.double() if x.is_floating_point() else x for name, x in tensors.items()}


def check_network(network, path, tolerance=2e-5):
    """In float against ONNX Runtime, and in double against PyTorch and finite differences."""
    inputs = arrays(network.inputs)
    (expected,) = onnxruntime.InferenceSession(path).run(None, inputs)
    assert_close(run(load(path), inputs)["y"], expected, tolerance)

    upstream = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0))
    network.module.double()
    exact = network.with_gradients(in_double(network.inputs), upstream.double())
    network.module.float()
    given = network.inputs | {"grad_y": upstream}
    # The file holds epsilons and scales as floats, so double agrees to about their digits.
    for dtype, tensors, limit in (None, given, 5 * tolerance), ("float64", in_double(given), 1e-6):
        outputs = run(load(path, dtype=dtype).gradient("y", network.wrt), arrays(tensors))
        assert outputs.keys() == exact.keys()
        for name, result in outputs.items():
            assert_close(result, exact[name], limit)


@pytest.mark.parametrize("opset", [20, 23])
def test_pet(opset, tmp_path):
    network = networks.pet("XS", cells=2)
    path = network.export(tmp_path / "pet.onnx", opset)
    check_network(network, path)

    # Fewer atoms, whose neighbours have other numbers.
    inputs = {name: x[:9] for name, x in network.inputs.items()}
    inputs["reverse_neighbor_index"] = inputs["reverse_neighbor_index"] % (9 * 30)
    inputs["cutoff_factors"] = inputs["cutoff_factors"] + 0.01  # off the kink of a clip
    check_derivatives(load(path, dtype="float64"), arrays(in_double(inputs)), network.wrt)

    steps = steps_of(path, "--of", "y", "--wrt", "edge_vectors")
    assert [steps.count(name) for name in ("attention", "attention_backward")] == [2, 2]
    assert [steps.count(name) for name in ("rms_norm", "layer_norm", "softmax")] == [6, 2, 0]


@pytest.mark.skipif(DEVICE == "cpu", reason="only a GPU has graphs")
def test_a_graph_replays_pet_and_its_gradients(tmp_path):
    network = networks.pet("XS", cells=2)
    forces = load(network.export(tmp_path / "pet.onnx")).gradient("y", network.wrt)
    inputs = network.inputs | {"grad_y": torch.ones_like(network.module(*network.inputs.values()))}
    inputs = {name: x.to(DEVICE) for name, x in inputs.items()}
    outputs = forces.run(inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        forces.run(inputs, outputs)
    inputs["edge_vectors"] *= 1.01
    graph.replay()
    torch.testing.assert_close(outputs, forces.run(inputs), rtol=0, atol=0)


def test_an_mlp_on_columns(tmp_path):
    network = networks.mlp(rows=131)
    path = network.export(tmp_path / "mlp.onnx")
    check_network(network, path)
    assert steps_of(path) == ["matmul bias leaky_relu"] * 4 + ["matmul bias"]


@pytest.mark.parametrize("opset", [18, 23])
def test_a_column_model(opset, tmp_path):
    network = networks.column(columns=7)
    check_network(network, network.export(tmp_path / "column.onnx", opset))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(32, 96)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, 4, 8)).permute(2, 0, 3, 1, 4)
        causal = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        hidden = x[:, None, None, :, 0] > 1
        by_hand = (q @ k.mT / 3).masked_fill(hidden, -torch.inf).softmax(-1) @ v
        y = (causal + by_hand).transpose(1, 2).flatten(2)
        y = y * torch.rsqrt(y.pow(2).mean(-1, keepdim=True) + 1e-6)
        y = 0.5 * y * (1 + torch.tanh(0.7978845608028654 * (y + 0.044715 * y**3)))
        return nn.functional.gelu(y)


class Messages(nn.Module):
    def forward(self, x):
        neighbours = (torch.arange(x.shape[0]) * 7 + 3) % 5
        spread = neighbours[:, None].expand_as(x)
        y = torch.zeros_like(x).scatter_add(0, spread, x.gather(0, spread) * x)
        y[:, 1:3] = x[neighbours, :2].exp()
        y[x > 1] = 2.0
        return y.cumsum(1) + x.norm(dim=1, keepdim=True) + x.logsumexp(0) + x.amax(1, keepdim=True)


def images():
    return nn.Sequential(
        nn.Conv2d(3, 8, (3, 2), stride=(2, 1), padding=1),
        nn.BatchNorm2d(8),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(8, 8, 3, padding="same", groups=8, dilation=2),
        nn.InstanceNorm2d(8, affine=True),
        nn.AvgPool2d(2, ceil_mode=True),
        nn.ELU(),
        nn.Upsample(scale_factor=1.5),
        nn.Flatten(),
    )


class Gru(nn.GRU):
    def forward(self, x):
        return super().forward(x)[0]


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (Encoder, (3, 21, 32)),
        (Messages, (70, 6)),
        (images, (2, 3, 19, 20)),
        (lambda: Gru(6, 9, num_layers=2, batch_first=True, bidirectional=True), (3, 11, 6)),
    ],
    ids=["encoder", "messages", "images", "gru"],
)
def test_other_layers(make, shape, tmp_path):
    torch.manual_seed(0)
    network = networks.Network(make().eval(), {"x": torch.randn(shape)}, ["x"])
    path = network.export(tmp_path / "model.onnx", opset=18)
    check_network(network, path)
    if make is Encoder:
        steps = steps_of(path)
        assert [steps.count(name) for name in ("attention", "rms_norm", "softmax")] == [2, 1, 0]
        assert steps[-1] == "map gelu_tanh gelu"


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.atan2(x[:, 0], x[:, 1]),
        lambda x: x.std(-1),
        lambda x: torch.cdist(x, x, compute_mode="use_mm_for_euclid_dist"),
    ],
    ids=["atan2", "std", "cdist"],
)
def test_functions_whose_steps_have_infinite_slopes(function, tmp_path):
    x = torch.tensor([[2, 0], [-3, 0], [0, 1], [4, 4], [1, -2], [-0.5, 8]])
    network = networks.Network(Function(function), {"x": x}, ["x"])
    check_network(network, network.export(tmp_path / "model.onnx"))


def test_minilm():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session, model = onnxruntime.InferenceSession(path), load(path)
    for lengths in [37, 5, 20], [1]:
        mask = (np.arange(lengths[0]) < np.array(lengths)[:, None]).astype(np.int64)
        ids = np.random.default_rng(0).integers(1000, 30000, mask.shape) * mask
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": mask * 0}
        (expected,) = session.run(None, inputs)
        assert_close(run(model, inputs)["last_hidden_state"], expected, 1e-5)
        for dtype, tolerance in ("float16", 1e-2), ("bfloat16", 1e-1):
            result = run(load(path, dtype=dtype), inputs)["last_hidden_state"]
            assert_close(result.astype(np.float32), expected, tolerance)
    steps = steps_of(path)
    fused = "attention", "layer_norm", "matmul bias gelu", "matmul bias residual", "copy"
    assert [steps.count(name) for name in fused] == [6, 13, 6, 12, 0]
