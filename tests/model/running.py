"""What the tests of models share: a device, and ways to make a file and to run it."""

import itertools
import os
import subprocess

import numpy as np
import onnx
import torch

import quern

DEVICE = "cuda" if quern.spaces[0] in ("Cuda", "HIP") and torch.cuda.is_available() else "cpu"

_numbers = itertools.count()


def saved(model, folder):
    """`model` is a ModelProto, or its graph in ONNX's text syntax."""
    if isinstance(model, str):
        model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 23]> g ' + model)
    path = folder / f"{next(_numbers)}.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def load(path, **options):
    return quern.Model(path, device=DEVICE, **options)


def run(model, inputs):
    """On NumPy arrays, whatever the device."""
    if DEVICE == "cpu":
        return model.run(inputs)

    def put(name, array):
        if model.inputs[name].decides_extents:
            return array
        if array.dtype.name == "bfloat16":
            return torch.tensor(array.astype(np.float32)).to(DEVICE, torch.bfloat16)
        return torch.tensor(array.copy(), device=DEVICE)

    def get(name, tensor):
        dtype = model.outputs[name].dtype
        return (tensor.float() if dtype == "bfloat16" else tensor).cpu().numpy().astype(dtype)

    outputs = model.run({name: put(name, array) for name, array in inputs.items()})
    return {name: get(name, tensor) for name, tensor in outputs.items()}


def assert_close(result, expected, tolerance):
    """Relative to the largest element."""
    expected = np.asarray(expected.detach() if isinstance(expected, torch.Tensor) else expected)
    assert result.shape == expected.shape
    scale = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance * scale)


def check_derivatives(model, inputs, wrt, of=None, step=1e-6):
    """Of a model in double, and of its gradient, each along one random direction."""
    random = np.random.default_rng(1)
    of = of or [name for name, port in model.outputs.items() if port.dtype == "float64"]
    for prefix in "d_", "dd_":
        outputs = run(model, inputs)
        upstream = {name: random.standard_normal(outputs[name].shape) for name in of}
        direction = {name: random.standard_normal(inputs[name].shape) for name in wrt}
        ends = [
            run(model, inputs | {n: np.asarray(inputs[n] + way * direction[n]) for n in wrt})
            for way in (step, -step)
        ]
        changes = [(ends[0][name] - ends[1][name]) * upstream[name] / (2 * step) for name in of]
        noise = sum(np.abs(outputs[name]).sum() for name in of) * 1e-14 / step

        model = model.gradient(of, wrt, prefix)
        inputs = inputs | {prefix + name: np.asarray(upstream[name]) for name in of}
        gradients = run(model, inputs)
        slope = sum((gradients[prefix + name] * direction[name]).sum() for name in wrt)
        tolerance = 1e-6 * sum(np.abs(change).sum() for change in changes) + noise + 1e-9
        assert abs(slope - sum(change.sum() for change in changes)) <= tolerance, prefix
        of, wrt = [prefix + name for name in wrt], wrt + [prefix + name for name in of]


def command(*arguments, is_capped=False):
    """quern-model, perhaps with one thread and 1 GiB of memory."""
    cap = ["env", "OMP_NUM_THREADS=1", "prlimit", f"--as={2**30}"] if is_capped else []
    program = [*cap, os.environ["QUERN_MODEL_COMMAND"]]
    return subprocess.run([*program, *map(str, arguments)], capture_output=True, text=True)


def steps_of(path, *options):
    """The names of those in its plan."""
    result = command(path, *options)
    assert result.returncode == 0, result.stderr
    plan = result.stdout.split("\nPlan of")[1].split("\nMemory")[0]
    return [line.split(":")[0].strip() for line in plan.splitlines()[1:]]
