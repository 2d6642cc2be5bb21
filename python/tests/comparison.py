"""What the tests of the operations share."""

from functools import partial

import ml_dtypes
import numpy as np
import torch
from torch.nn import functional

ACTIVATIONS = {
    None: torch.positive,
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "softplus": partial(functional.softplus, threshold=50),
    "elu": functional.elu,
    "leaky_relu": functional.leaky_relu,
}

# Each carries an array to a library with that library's `put`.
LAYOUTS = {
    "row-major": lambda put, x: put(x),
    "column-major": lambda put, x: put(np.asfortranarray(x)),
    "stepped": lambda put, x: put(x.repeat(2, 0).repeat(3, -1))[1::2, ..., ::3],
}


def assert_close(result, expected, dtype, terms=1):
    """Two roundings to the type, and the drift of a sum of so many terms in float or double."""
    computed_in = np.float64 if dtype == np.float64 else np.float32
    relative = float(ml_dtypes.finfo(dtype).eps) + 8 * np.sqrt(terms) * np.finfo(computed_in).eps
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, rtol=0, atol=relative * np.abs(expected).max())


def run(library, operation, *arrays, **options):
    """Returns the result in float64, having checked its kind, type and device."""
    inputs = [library.put(array) for array in arrays]
    result = operation(*inputs, **options)
    assert type(result) is type(inputs[0])
    assert result.dtype == inputs[0].dtype
    assert result.device == inputs[0].device
    return library.get(result)


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def numpy_softmax(x, dim):
    weights = np.exp(x - x.max(dim, keepdims=True))
    return weights / weights.sum(dim, keepdims=True)
