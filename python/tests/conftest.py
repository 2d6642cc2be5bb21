"""Fixtures that run a test for each array library, on each device that this build serves."""

import importlib.util
import os
from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest
import torch

import quern

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_ENABLE_X64", "true")

HAS_GPU = quern.spaces[0] in ("Cuda", "HIP") and torch.cuda.is_available()
DTYPES = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16]


@dataclass
class Library:
    """Carries NumPy arrays to one library's device, and back."""

    name: str
    put: Callable
    get: Callable


def through_torch(device):
    def put(array):
        dtype = getattr(torch, array.dtype.name)
        return torch.from_numpy(array.astype(np.float64)).to(device, dtype)

    return Library("torch", put, lambda tensor: tensor.cpu().double().numpy())


def through_cupy():
    cupy = pytest.importorskip("cupy")
    return Library("cupy", cupy.asarray, lambda array: array.get().astype(np.float64))


def through_jax(platform):
    jax = pytest.importorskip("jax")
    device = jax.devices(platform)[0]
    return Library("jax", lambda a: jax.device_put(a, device), lambda a: np.array(a, np.float64))


LIBRARIES = {
    "numpy": lambda: Library("numpy", np.copy, lambda array: array.astype(np.float64)),
    "torch-cpu": lambda: through_torch("cpu"),
    "jax-cpu": lambda: through_jax("cpu"),
}
if HAS_GPU:
    LIBRARIES |= {"torch-gpu": lambda: through_torch("cuda"), "cupy": through_cupy}
    if importlib.util.find_spec("jax_plugins"):
        LIBRARIES["jax-gpu"] = lambda: through_jax("gpu")


@pytest.fixture(params=LIBRARIES)
def library(request):
    return LIBRARIES[request.param]()


@pytest.fixture(params=[name for name in LIBRARIES if "jax" not in name])
def mutable_library(request):
    return LIBRARIES[request.param]()


@pytest.fixture(params=DTYPES, ids=lambda dtype: dtype.__name__)
def dtype(request):
    return request.param


@pytest.fixture(params=["cpu", "cuda"] if HAS_GPU else ["cpu"])
def device(request):
    return request.param


@pytest.fixture
def gpu():
    if not HAS_GPU:
        pytest.skip("needs a GPU and a build for it")


@pytest.fixture
def draw():
    """Makes normal random NumPy arrays."""
    generator = np.random.default_rng(7)
    return lambda *shape, dtype=np.float32: np.asarray(generator.normal(size=shape)).astype(dtype)
